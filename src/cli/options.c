#include "cli/options.h"

#include "base/log.h"
#include "cli/output.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void ob_usage_error(const struct ob_command *command, const char *format, ...)
{
    char text[512];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    ob_log(OB_LOG_ERROR, "%s; see `outboard %s%s--help`", text, command ? command->name : "",
           command ? " " : "");
    exit(OB_EXIT_USAGE);
}

int ob_quotable_length(const char *word)
{
    const char *colon = strchr(word, ':');
    bool may_hold_token = colon && (strchr(colon, '@') || strncmp(colon, "://", 3) == 0);
    return (int)(may_hold_token ? (size_t)(colon - word) + 1 : strlen(word));
}

static const struct ob_option *find_option(const struct ob_syntax *syntax, const char *word)
{
    size_t length = strcspn(word, "=");
    for (const struct ob_option *option = syntax->options; option && option->name; option++)
        if (strlen(option->name) == length && strncmp(option->name, word, length) == 0)
            return option;
    ob_usage_error(syntax->command, "unknown option %.*s",
                   OB_MIN((int)length, ob_quotable_length(word)), word);
}

static void store_value(const struct ob_command *command, const struct ob_option *option,
                        const char *value)
{
    if (!value || !*value)
        ob_usage_error(command, "%s needs a value", option->name);
    if (option->value ? *option->value != NULL
                      : option->list->count == OB_COUNT_OF(option->list->items))
        ob_usage_error(command, "%s is given too many times", option->name);
    if (option->value)
        *option->value = value;
    else
        option->list->items[option->list->count++] = value;
}

/* Returns how many words the option took. */
static int take_option(const struct ob_syntax *syntax, char **words)
{
    if (strcmp(words[0], "--help") == 0 || strcmp(words[0], "-h") == 0) {
        fputs(syntax->command->help, stdout);
        exit(ob_output_finish(0));
    }
    const struct ob_option *option = find_option(syntax, words[0]);
    const char *equals = strchr(words[0], '=');
    if (option->flag) {
        if (equals)
            ob_usage_error(syntax->command, "%s takes no value", option->name);
        *option->flag = true;
        return 1;
    }
    store_value(syntax->command, option, equals ? equals + 1 : words[1]);
    return equals ? 1 : 2;
}

static void check_operands(const struct ob_syntax *syntax, char **operands, int count)
{
    bool are_many = syntax->operands == OB_OPERANDS_SOME || syntax->operands == OB_OPERANDS_PROGRAM;
    if ((are_many || syntax->operands == OB_OPERANDS_ONE) && count == 0)
        ob_usage_error(syntax->command, "%s is missing", syntax->operand_name);
    int most = syntax->operands == OB_OPERANDS_NONE ? 0 : 1;
    if (!are_many && count > most)
        ob_usage_error(syntax->command, "unexpected argument '%.*s'",
                       ob_quotable_length(operands[most]), operands[most]);
}

char **ob_options_parse(const struct ob_syntax *syntax, int argc, char **argv)
{
    char **operands = argv + 1;
    int count = 0;
    bool options_over = false;
    for (int i = 1; i < argc;) {
        if (options_over || argv[i][0] != '-' || argv[i][1] == '\0') {
            operands[count++] = argv[i++];
            options_over |= syntax->operands == OB_OPERANDS_PROGRAM;
        } else if (strcmp(argv[i], "--") == 0) {
            options_over = true;
            i++;
        } else {
            i += take_option(syntax, argv + i);
        }
    }
    operands[count] = NULL;
    check_operands(syntax, operands, count);
    return operands;
}
