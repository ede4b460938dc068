/* `outboard kill` */
#include "base/clock.h"
#include "base/text.h"
#include "cli/census.h"
#include "cli/output.h"
#include "client/gateway.h"
#include "gateway/roster.h"

#include <stdio.h>

#define KILL_TIME (10 * OB_SECOND)

static int end_session(struct ob_census *census, const struct ob_sighting *sighting,
                       struct ob_error *error)
{
    const struct ob_server *server = sighting->server;
    if (!server)
        return ob_roster_end(census->state.store, sighting->summary->session, OB_END_KILLED,
                             "the server's operator ended it with `outboard kill`", error);

    struct ob_parcel answer;
    struct ob_message request = *OB_SESSION_KILL(.credentials = {server->user, server->token});
    memcpy(request.session_kill.session, sighting->summary->session, OB_SESSION_ID_BYTES);
    int status = ob_gateway_call(server, &request, KILL_TIME, OB_MSG_SESSION_STATE, &answer, error);
    if (!status)
        ob_parcel_fini(&answer);
    return status;
}

/* A program that is moving has a session on each of two servers. */
static int end_program(struct ob_census *census, const char *id, struct ob_error *error)
{
    const struct ob_sighting *found;
    int status = ob_census_find(census, id, &found, error);
    if (status)
        return status;
    for (size_t i = 0; i < census->count; i++)
        if (ob_sighting_matches(&census->sightings[i], id) &&
            end_session(census, &census->sightings[i], error))
            status = ob_fail(error, OB_ERR_SYSTEM, "cannot end %s: %s", id, error->text);
    if (status)
        return status;

    char line[512];
    snprintf(line, sizeof(line), "Ended %s: %s's %s", ob_label_of(found->summary->session).text,
             found->summary->user, found->summary->program);
    puts(ob_text_tame(line));
    return 0;
}

static int run(int argc, char **argv)
{
    struct ob_choice choice = {0};
    const struct ob_option options[] = {
        {"--server", .list = &choice.servers}, {"--state", .value = &choice.state}, {0}};
    char **ids = ob_options_parse(
        &(struct ob_syntax){&ob_command_kill, options, OB_OPERANDS_SOME, "SESSION"}, argc, argv);
    struct ob_error error;
    if (choice.state && choice.servers.count)
        ob_usage_error(&ob_command_kill, "give --server or --state, not both");
    for (char **id = ids; *id; id++)
        if (ob_census_check_id(*id, &error))
            ob_usage_error(&ob_command_kill, "%s", error.text);

    struct ob_census census;
    int exit_status = 0;
    if (ob_census_take(&census, &choice, &error))
        exit_status = ob_report(&error);
    else
        for (char **id = ids; *id; id++)
            if (end_program(&census, *id, &error))
                exit_status = ob_report(&error);
    ob_census_fini(&census);
    return exit_status;
}

const struct ob_command ob_command_kill = {
    .name = "kill",
    .summary = "End a running program's session",
    .help = "Usage: outboard kill SESSION... [--server NAME]... [--state DIR]\n"
            "\n"
            "Frees all that the program holds on its server. The program gets errors, and a line\n"
            "that says who did it. SESSION is an id from `outboard sessions`, or its start.\n"
            "\n" OB_CENSUS_SERVER_HELP OB_CENSUS_STATE_HELP,
    .run = run,
};
