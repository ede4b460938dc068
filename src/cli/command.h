/* The commands of `outboard`, one file each. */
#ifndef OB_CLI_COMMAND_H
#define OB_CLI_COMMAND_H

#include "base/util.h"

enum { OB_EXIT_FAILURE = 1, OB_EXIT_USAGE = 2, OB_EXIT_RUN_FAILURE = 125 };

struct ob_command {
    const char *name;
    const char *summary; /* its line in `outboard --help`; null to hide it */
    const char *help;    /* all of `outboard NAME --help` */
    /* argv[0] is the command's name. Returns the exit status. */
    int (*run)(int argc, char **argv);
};

extern const struct ob_command ob_command_devices, ob_command_doctor, ob_command_env,
    ob_command_invite, ob_command_join, ob_command_kill, ob_command_leave, ob_command_move,
    ob_command_revoke, ob_command_run, ob_command_serve, ob_command_servers, ob_command_sessions,
    ob_command_sitter, ob_command_tunnel, ob_command_usage, ob_command_users;

#endif
