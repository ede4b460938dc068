/* `outboard move`. It only asks: the program's own side looks the name up, and does the moving. */
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/census.h"
#include "cli/output.h"
#include "client/destination.h"
#include "client/gateway.h"
#include "gateway/roster.h"

#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_TIMEOUT_SECONDS = 60 };

struct wish {
    const char *id, *target;
    uint32_t timeout_ms;
};

static uint32_t parse_timeout(const char *text)
{
    char *end;
    double seconds = strtod(text, &end);
    if (end == text || *end || !(seconds >= 0.001 && seconds <= OB_MOVE_MOST_SECONDS))
        ob_usage_error(&ob_command_move, "--timeout takes a number of seconds, from 0.001 to %d",
                       OB_MOVE_MOST_SECONDS);
    return (uint32_t)(seconds * 1000 + 0.5);
}

static int ask(const struct ob_sighting *sighting, const struct wish *wish,
               struct ob_parcel *report, struct ob_error *error)
{
    const struct ob_server *server = sighting->server;
    const uint8_t *session = sighting->summary->session;
    struct ob_message request = *OB_SESSION_MOVE(.credentials = {server->user, server->token},
                                                 .target = wish->target, wish->timeout_ms);
    memcpy(request.session_move.session, session, OB_SESSION_ID_BYTES);

    /* A server that the program was given does without the note. */
    if (ob_destination_allow(session, wish->target, error))
        ob_log(OB_LOG_WARNING, "only the servers that the program was given will do: %s",
               error->text);
    int status = ob_gateway_call(server, &request, OB_MOVE_MOST_SECONDS * OB_SECOND,
                                 OB_MSG_MOVE_REPORT, report, error);
    ob_destination_take_note(session, wish->target);
    if (status)
        ob_error_set(error, "%s: %s; `outboard sessions` shows where the session is, if anywhere",
                     server->name, error->text);
    return status;
}

static void print_outcome(const struct ob_sighting *sighting, const struct wish *wish,
                          const struct ob_rec_move_outcome *outcome)
{
    printf("Moved %s from %s to %s: %.1f MiB, with a pause of %.3f s, of which %.3f s finished "
           "queued work.\n",
           ob_label_of(sighting->summary->session).text, sighting->server->name, wish->target,
           (double)outcome->bytes / OB_MIB, (double)outcome->pause_us / 1e6,
           (double)outcome->wait_us / 1e6);
}

static int move(const struct ob_census *census, const struct wish *wish, struct ob_error *error)
{
    const struct ob_sighting *sighting;
    int status = ob_census_find(census, wish->id, &sighting, error);
    if (status)
        return status;

    struct ob_parcel report = {0};
    const struct ob_rec_move_outcome *outcome = &report.message.move_report.outcome;
    status = ask(sighting, wish, &report, error);
    if (!status && *outcome->failure)
        status = ob_fail(error, OB_ERR_DENIED, "%s", outcome->failure);
    if (status) {
        ob_error_set(error, "cannot move %s to %s: %s",
                     ob_label_of(sighting->summary->session).text, wish->target, error->text);
        ob_text_tame(error->text);
    } else {
        /* The source is exiting. Once this returns, the next command finds only the target. */
        ob_gateway_end(sighting->server, sighting->summary->session, error);
        print_outcome(sighting, wish, outcome);
    }
    ob_parcel_fini(&report);
    return status;
}

static int run(int argc, char **argv)
{
    struct ob_choice choice = {0};
    struct wish wish = {0};
    const char *timeout = NULL;
    const struct ob_option options[] = {{"--to", .value = &wish.target},
                                        {"--timeout", .value = &timeout},
                                        {"--server", .list = &choice.servers},
                                        {0}};
    wish.id = ob_options_parse(
        &(struct ob_syntax){&ob_command_move, options, OB_OPERANDS_ONE, "SESSION"}, argc, argv)[0];
    wish.timeout_ms = timeout ? parse_timeout(timeout) : DEFAULT_TIMEOUT_SECONDS * 1000;
    struct ob_error error;
    if (ob_census_check_id(wish.id, &error))
        ob_usage_error(&ob_command_move, "%s", error.text);
    if (!wish.target || !*wish.target)
        ob_usage_error(&ob_command_move, "--to NAME is missing");
    /* The name passes through the session's server, which must not get to see a token. */
    if (strpbrk(wish.target, "@/"))
        ob_usage_error(&ob_command_move, "--to takes a server's name, not a link; `outboard join` "
                                         "gives a link a name");

    struct ob_census census;
    int status = ob_census_take(&census, &choice, &error);
    if (!status)
        status = move(&census, &wish, &error);
    ob_census_fini(&census);
    return status ? ob_report(&error) : 0;
}

const struct ob_command ob_command_move = {
    .name = "move",
    .summary = "Move a running program's session to another server",
    .help =
        "Usage: outboard move SESSION --to NAME [--timeout SECONDS] [--server NAME]...\n"
        "\n"
        "Moves all that a running program holds on its server to another, and the program\n"
        "carries on there. If it cannot be moved, it carries on where it is. SESSION is an id\n"
        "from `outboard sessions`, or its start.\n"
        "\n"
        "  --to NAME       a server that the program was given; for the program's own user on\n"
        "                  its machine, also any saved server, or `local`\n"
        "  --timeout SECONDS\n"
        "                  give up after this long without progress, as when a kernel does not\n"
        "                  end; 60 unless given\n" OB_CENSUS_SERVER_HELP,
    .run = run,
};
