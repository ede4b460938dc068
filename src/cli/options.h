/* Command lines. These functions exit, so call them before acquiring anything. */
#ifndef OB_CLI_OPTIONS_H
#define OB_CLI_OPTIONS_H

#include "base/error.h"
#include "cli/command.h"

#include <stdbool.h>

/* What a repeatable option was given, in order. The strings are argv's. */
struct ob_option_list {
    const char *items[256];
    size_t count;
};

/* One of the three pointers is set, and what it points to starts zeroed. */
struct ob_option {
    const char *name; /* with its dashes */
    bool *flag;
    const char **value;
    struct ob_option_list *list;
};

enum ob_operands {
    OB_OPERANDS_NONE,
    OB_OPERANDS_OPTIONAL,
    OB_OPERANDS_ONE,
    OB_OPERANDS_SOME,    /* one or more */
    OB_OPERANDS_PROGRAM, /* one or more; options after the first are the program's */
};

struct ob_syntax {
    const struct ob_command *command;
    const struct ob_option *options; /* ends with a null name; may be null */
    enum ob_operands operands;
    const char *operand_name; /* as the help writes it, such as USER */
};

/* Accepts `--name VALUE`, `--name=VALUE` and `--`, and answers `--help`. Returns the operands, a
 * null-terminated part of argv. */
char **ob_options_parse(const struct ob_syntax *syntax, int argc, char **argv);

/* Says what is wrong and where help is, then exits with OB_EXIT_USAGE. `command` may be null. */
_Noreturn void ob_usage_error(const struct ob_command *command, const char *format, ...)
    OB_PRINTF(2);

/* How much of a user's word a message may repeat, for "%.*s": a link's token must stay out. */
int ob_quotable_length(const char *word);

#endif
