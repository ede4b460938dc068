/* `outboard`: finds the command, and runs it. */
#include "cli/command.h"
#include "cli/options.h"
#include "cli/output.h"
#include "client/tunnel.h"

#include <stdio.h>
#include <string.h>

/* In the order that the help lists them. */
static const struct ob_command *const commands[] = {
    &ob_command_run,      &ob_command_env,    &ob_command_devices,
    &ob_command_sessions, &ob_command_kill,   &ob_command_move,
    &ob_command_doctor,   &ob_command_join,   &ob_command_servers,
    &ob_command_leave,    &ob_command_serve,  &ob_command_invite,
    &ob_command_users,    &ob_command_revoke, &ob_command_usage,
    &ob_command_sitter,   &ob_command_tunnel, NULL,
};

static int print_help(void)
{
    puts("Usage: outboard COMMAND [ARGUMENT...]\n"
         "\n"
         "Runs CUDA and OpenCL programs on other machines' devices.\n"
         "\n"
         "Commands:");
    for (const struct ob_command *const *command = commands; *command; command++)
        if ((*command)->summary)
            printf("  %-10s%s\n", (*command)->name, (*command)->summary);
    puts("\n"
         "`outboard COMMAND --help` describes one, and `outboard --version` gives the version.");
    return 0;
}

static const struct ob_command *find_command(const char *name)
{
    for (const struct ob_command *const *command = commands; *command; command++)
        if (strcmp((*command)->name, name) == 0)
            return *command;
    ob_usage_error(NULL, "unknown %s '%.*s'", name[0] == '-' ? "option" : "command",
                   ob_quotable_length(name), name);
}

static bool asks_for_help(const char *word)
{
    return strcmp(word, "help") == 0 || strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 1)
        ob_usage_error(NULL, "COMMAND is missing");
    if (strcmp(argv[0], "--version") == 0) {
        puts("outboard " OB_VERSION);
        return 0;
    }
    if (!asks_for_help(argv[0]))
        return find_command(argv[0])->run(argc, argv);
    if (argc == 1 || asks_for_help(argv[1]))
        return print_help();
    fputs(find_command(argv[1])->help, stdout);
    return 0;
}

int main(int argc, char **argv)
{
    int exit_status = ob_output_finish(dispatch(argc - 1, argv + 1));
    ob_tunnels_close();
    return exit_status;
}
