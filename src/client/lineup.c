#include "client/lineup.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum reading { AS_ID, AS_SERVER, AS_KIND, AS_PART_OF_NAME, READING_COUNT };

const char *ob_lineup_kind_name(uint8_t kind)
{
    static const char *const names[] = {
        [OB_DEVICE_KIND_GPU] = "gpu",
        [OB_DEVICE_KIND_ACCELERATOR] = "accelerator",
        [OB_DEVICE_KIND_CPU] = "cpu",
    };
    return kind < OB_COUNT_OF(names) ? names[kind] : "other";
}

bool ob_lineup_is_offered(const struct ob_rec_device *device)
{
    return device->opencl >= 0 || device->cuda >= 0;
}

int ob_lineup_add(struct ob_lineup *lineup, struct ob_lineup_device device)
{
    struct ob_lineup_device *devices =
        realloc(lineup->devices, (lineup->count + 1) * sizeof(*devices));
    if (!devices)
        return OB_ERR_MEMORY;
    lineup->devices = devices;
    devices[lineup->count++] = device;
    return 0;
}

void ob_lineup_fini(struct ob_lineup *lineup)
{
    free(lineup->devices);
    *lineup = (struct ob_lineup){0};
}

/* A kind that a newer server knows and we do not ranks with the accelerators. */
static uint32_t kind_rank(uint8_t kind)
{
    return kind == OB_DEVICE_KIND_GPU ? 0 : kind == OB_DEVICE_KIND_CPU ? 2 : 1;
}

static int compare_devices(const void *left, const void *right)
{
    const struct ob_lineup_device *a = left, *b = right;
    const uint32_t keys[][2] = {
        {kind_rank(a->description->kind), kind_rank(b->description->kind)},
        {a->description->load, b->description->load},
        {a->server, b->server},
        {a->index, b->index},
    };
    for (size_t i = 0; i < OB_COUNT_OF(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    return 0;
}

void ob_lineup_sort(struct ob_lineup *lineup)
{
    if (lineup->count)
        qsort(lineup->devices, lineup->count, sizeof(*lineup->devices), compare_devices);
}

static bool matches(const struct ob_lineup_device *device, const char *name, enum reading reading)
{
    char id[320];
    switch (reading) {
    case AS_ID:
        snprintf(id, sizeof(id), "%s:%u", device->server_name, device->index);
        return strcasecmp(id, name) == 0;
    case AS_SERVER:
        return strcasecmp(device->server_name, name) == 0;
    case AS_KIND:
        return strcasecmp(ob_lineup_kind_name(device->description->kind), name) == 0;
    default:
        return strcasestr(device->description->name, name) != NULL;
    }
}

static bool holds(const struct ob_lineup *lineup, const struct ob_lineup_device *device)
{
    for (size_t i = 0; i < lineup->count; i++)
        if (lineup->devices[i].server == device->server &&
            lineup->devices[i].index == device->index)
            return true;
    return false;
}

static int fail_with_choices(const struct ob_lineup *all, const char *name, struct ob_error *error)
{
    enum { ROOM = sizeof(error->text) - 200 };
    struct ob_buf choices = {0};
    size_t shown = 0;
    for (; shown < all->count && choices.size < ROOM; shown++) {
        const struct ob_lineup_device *device = &all->devices[shown];
        ob_buf_printf(&choices, "%s%s:%u (%s, %.60s)", shown ? ", " : "", device->server_name,
                      device->index, ob_lineup_kind_name(device->description->kind),
                      device->description->name);
    }
    if (shown < all->count)
        ob_buf_printf(&choices, " and %zu more", all->count - shown);
    /* A link given here by mistake must not be repeated. */
    ob_error_set(error, "no device matches '%.40s'; there %s %s", strchr(name, '@') ? "..." : name,
                 all->count == 1 ? "is" : "are", all->count ? ob_buf_text(&choices) : "none");
    ob_buf_fini(&choices);
    return OB_ERR_NOT_FOUND;
}

static int add_matches(struct ob_lineup *chosen, const struct ob_lineup *all, const char *name,
                       struct ob_error *error)
{
    bool found = false;
    for (enum reading reading = AS_ID; reading < READING_COUNT && !found; reading++) {
        for (size_t i = 0; i < all->count; i++) {
            if (!matches(&all->devices[i], name, reading))
                continue;
            found = true;
            if (!holds(chosen, &all->devices[i]) && ob_lineup_add(chosen, all->devices[i]))
                return ob_fail_memory(error);
        }
    }
    return found ? 0 : fail_with_choices(all, name, error);
}

int ob_lineup_choose(struct ob_lineup *lineup, const char *const *names, size_t count,
                     struct ob_error *error)
{
    if (count == 0)
        return 0;
    struct ob_lineup chosen = {0};
    int status = 0;
    for (size_t i = 0; i < count && !status; i++)
        status = add_matches(&chosen, lineup, names[i], error);
    ob_lineup_fini(status ? &chosen : lineup);
    if (!status)
        *lineup = chosen;
    return status;
}
