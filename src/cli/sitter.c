/* `outboard sitter`, which clients start for themselves: see client/sitter.h. */
#include "client/sitter.h"

#include "cli/options.h"

#include <sys/prctl.h>
#include <unistd.h>

static int sit(int argc, char **argv)
{
    struct ob_error error;
    ob_options_parse(
        &(struct ob_syntax){.command = &ob_command_sitter, .options = (struct ob_option[]){{0}}},
        argc, argv);
    prctl(PR_SET_NAME, "outboard-sitter");
    if (ob_sitter_sit(STDIN_FILENO, &error))
        ob_usage_error(&ob_command_sitter, "%s", error.text);
    return 0;
}

const struct ob_command ob_command_sitter = {
    .name = "sitter",
    .help = "Usage: outboard sitter\n"
            "\n"
            "Keeps a program's session while the program is stopped. Outboard starts it for a\n"
            "session that passes through ssh or a proxy; it is of no use by hand.\n",
    .run = sit,
};
