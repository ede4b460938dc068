#include "puppet.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void answer(int status)
{
    printf("%d\n", status);
    fflush(stdout);
}

int main(void)
{
    answer(orders[0].obey(0, 0));
    for (char line[128]; fgets(line, sizeof(line), stdin);) {
        size_t length = strcspn(line, " \n");
        char *rest;
        uint64_t first = strtoull(line + length, &rest, 10), second = strtoull(rest, NULL, 10);
        line[length] = '\0';
        const struct order *order = orders;
        while (order->name && strcmp(order->name, line) != 0)
            order++;
        if (!order->name)
            return 2;
        answer(order->obey(first, second));
    }
    return 0;
}
