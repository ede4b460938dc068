/* `outboard users` */
#include "cli/options.h"
#include "cli/output.h"
#include "cli/state_help.h"
#include "gateway/state.h"

#include <stdio.h>

static int print_json(const struct ob_user_record *user)
{
    json_t *list = json_array();
    for (; user; user = user->next)
        list = ob_json_append(list,
                              json_pack("{ss sb si si so so}", "name", user->name, "admin",
                                        user->admin, "tokens", (int)user->tokens, "sessions",
                                        (int)user->sessions, "created", ob_json_time(user->created),
                                        "last_login", ob_json_time(user->last_login)));
    return ob_json_print(list);
}

static int print_table(const struct ob_user_record *user, const char *state)
{
    if (!user) {
        fprintf(stderr, "There are no users in %s. Make one with: outboard invite USER\n", state);
        return 0;
    }
    struct ob_table table = {.headings = "USER\tROLE\tTOKENS\tSESSIONS\tINVITED\tLAST LOG-IN"};
    for (; user; user = user->next) {
        ob_table_add(&table, "%s", user->name);
        ob_table_add(&table, "%s", user->admin ? "admin" : "user");
        ob_table_add(&table, "%u", user->tokens);
        ob_table_add(&table, "%u", user->sessions);
        ob_table_add(&table, "%s", ob_time_text(user->created).text);
        ob_table_add(&table, "%s", ob_time_text(user->last_login).text);
    }
    return ob_table_print(&table);
}

static int run(int argc, char **argv)
{
    const char *path = NULL;
    bool json = false;
    const struct ob_option options[] = {
        {"--state", .value = &path}, {"--json", .flag = &json}, {0}};
    ob_options_parse(&(struct ob_syntax){.command = &ob_command_users, .options = options}, argc,
                     argv);

    struct ob_error error;
    struct ob_state state;
    struct ob_arena arena = {0};
    struct ob_user_record *users;
    int exit_status;
    if (ob_state_open(&state, path, OB_STATE_INSPECT, &error) ||
        ob_store_list_users(state.store, &arena, &users, &error))
        exit_status = ob_report(&error);
    else
        exit_status = json ? print_json(users) : print_table(users, state.path);
    ob_arena_fini(&arena);
    ob_state_close(&state);
    return exit_status;
}

const struct ob_command ob_command_users = {
    .name = "users",
    .summary = "List the users of this machine's server",
    .help = "Usage: outboard users [--state DIR] [--json]\n"
            "\n"
            "Lists the users who may log in, with their tokens and running sessions counted.\n"
            "\n" OB_STATE_HELP "  --json               Prints JSON.\n",
    .run = run,
};
