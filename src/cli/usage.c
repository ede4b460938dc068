/* `outboard usage` */
#include "cli/options.h"
#include "cli/output.h"
#include "cli/state_help.h"
#include "gateway/roster.h"

#include <stdio.h>
#include <stdlib.h>

#define USAGE_HEADINGS "CPU\tPEAK MEMORY\tIN\tOUT"

struct request {
    const char *state, *user, *days;
    bool totals, json;
    int64_t since;
};

/* Takes the reference to `object`. */
static json_t *with_usage(json_t *object, const struct ob_usage *usage)
{
    json_t *more = json_pack("{sf sI sI sI sI}", "cpu_seconds", (double)usage->cpu_ms / 1000,
                             "peak_memory_bytes", (json_int_t)usage->peak_memory, "bytes_in",
                             (json_int_t)usage->bytes_in, "bytes_out", (json_int_t)usage->bytes_out,
                             "resumes", (json_int_t)usage->resumes);
    if (json_object_update_new(object, more) == 0)
        return object;
    json_decref(object);
    return NULL;
}

static void add_usage(struct ob_table *table, const struct ob_usage *usage)
{
    ob_table_add(table, "%.1fs", (double)usage->cpu_ms / 1000);
    ob_table_add(table, "%s", ob_size_text(usage->peak_memory).text);
    ob_table_add(table, "%s", ob_size_text(usage->bytes_in).text);
    ob_table_add(table, "%s", ob_size_text(usage->bytes_out).text);
}

static json_t *devices_json(const char *places)
{
    json_t *list = json_array();
    for (char *end; *places; places = *end ? end + 1 : end)
        list = ob_json_append(list, json_integer(strtol(places, &end, 10)));
    return list;
}

static json_t *session_json(const struct ob_session_record *session)
{
    return with_usage(
        json_pack("{ss ss ss so so so so ss so}", "id", ob_label_of(session->id).text, "user",
                  session->user, "address", session->peer, "program",
                  ob_json_text(session->program), "devices", devices_json(session->devices),
                  "started", ob_json_time(session->started), "ended", ob_json_time(session->ended),
                  "cause", ob_end_name(session->end), "reason", ob_json_text(session->reason)),
        &session->usage);
}

static void add_session(struct ob_table *table, const struct ob_session_record *session)
{
    ob_table_add(table, "%s", ob_label_of(session->id).text);
    ob_table_add(table, "%s", session->user);
    ob_table_add(table, "%s", session->peer);
    ob_table_add(table, "%s", session->program);
    ob_table_add(table, "%s", *session->devices ? session->devices : "-");
    ob_table_add(table, "%s", ob_time_text(session->started).text);
    ob_table_add(table, "%s", ob_duration_text(OB_MAX(session->ended - session->started, 0)).text);
    ob_table_add(table, "%s", ob_end_name(session->end));
    add_usage(table, &session->usage);
}

static int print_nothing(const struct ob_state *state)
{
    fprintf(stderr, "No such session has ended in %s.\n", state->path);
    return 0;
}

static int print_sessions(struct ob_state *state, const struct request *request,
                          struct ob_arena *arena)
{
    struct ob_error error;
    struct ob_session_record *session;
    if (ob_store_list_ended(state->store, request->user, request->since, arena, &session, &error))
        return ob_report(&error);
    if (request->json) {
        json_t *list = json_array();
        for (; session; session = session->next)
            list = ob_json_append(list, session_json(session));
        return ob_json_print(list);
    }
    struct ob_table table = {
        .headings = "ID\tUSER\tADDRESS\tPROGRAM\tDEVICES\tSTARTED\tLASTED\tEND\t" USAGE_HEADINGS};
    for (; session; session = session->next)
        add_session(&table, session);
    return table.cells.size || table.cells.failed ? ob_table_print(&table) : print_nothing(state);
}

static json_t *totals_json(const struct ob_user_totals *totals)
{
    return with_usage(json_pack("{ss sI sI}", "user", totals->user, "sessions",
                                (json_int_t)totals->sessions, "seconds",
                                (json_int_t)totals->seconds),
                      &totals->usage);
}

static int print_totals(struct ob_state *state, const struct request *request,
                        struct ob_arena *arena)
{
    struct ob_error error;
    struct ob_user_totals *totals;
    if (ob_store_list_totals(state->store, request->user, arena, &totals, &error))
        return ob_report(&error);
    if (request->json) {
        json_t *list = json_array();
        for (; totals; totals = totals->next)
            list = ob_json_append(list, totals_json(totals));
        return ob_json_print(list);
    }
    if (!totals)
        return print_nothing(state);
    struct ob_table table = {.headings = "USER\tSESSIONS\tLASTED\t" USAGE_HEADINGS};
    for (; totals; totals = totals->next) {
        ob_table_add(&table, "%s", totals->user);
        ob_table_add(&table, "%lld", (long long)totals->sessions);
        ob_table_add(&table, "%s", ob_duration_text(totals->seconds).text);
        add_usage(&table, &totals->usage);
    }
    return ob_table_print(&table);
}

static int64_t days_ago(const char *text)
{
    char *end;
    long days = strtol(text, &end, 10);
    if (*end || days < 1 || days > OB_SESSION_RECORD_DAYS)
        ob_usage_error(&ob_command_usage, "--days takes a whole number from 1 to %d",
                       OB_SESSION_RECORD_DAYS);
    return time(NULL) - days * 24 * 60 * 60;
}

static int run(int argc, char **argv)
{
    struct request request = {0};
    const struct ob_option options[] = {
        {"--state", .value = &request.state}, {"--user", .value = &request.user},
        {"--days", .value = &request.days},   {"--totals", .flag = &request.totals},
        {"--json", .flag = &request.json},    {0},
    };
    ob_options_parse(&(struct ob_syntax){.command = &ob_command_usage, .options = options}, argc,
                     argv);
    if (request.days && request.totals)
        ob_usage_error(&ob_command_usage, "give --days or --totals, not both");
    if (request.days)
        request.since = days_ago(request.days);

    struct ob_error error;
    struct ob_state state;
    struct ob_arena arena = {0};
    int exit_status;
    if (ob_state_open(&state, request.state, OB_STATE_INSPECT, &error))
        exit_status = ob_report(&error);
    else
        exit_status = (request.totals ? print_totals : print_sessions)(&state, &request, &arena);
    ob_arena_fini(&arena);
    ob_state_close(&state);
    return exit_status;
}

const struct ob_command ob_command_usage = {
    .name = "usage",
    .summary = "List who has used what on this machine's server",
    .help = "Usage: outboard usage [--state DIR] [--user USER] [--days N | --totals] [--json]\n"
            "\n"
            "Lists the sessions that have ended, oldest first, with what each used and why it\n"
            "ended. They are kept for 400 days.\n"
            "\n" OB_STATE_HELP "  --user USER          Only this user's.\n"
            "  --days N             Only those that ended in the last N days.\n"
            "  --totals             One line for each user, over the server's whole life.\n"
            "  --json               Prints JSON.\n",
    .run = run,
};
