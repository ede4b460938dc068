/* `outboard sessions` */
#include "cli/census.h"
#include "cli/output.h"
#include "gateway/roster.h"

#include <stdio.h>

static uint64_t memory_of(const struct ob_rec_session_summary *summary)
{
    uint64_t total = 0;
    for (uint32_t i = 0; i < summary->devices.count; i++)
        total += summary->devices.items[i].memory;
    return total;
}

static json_t *sighting_json(const struct ob_sighting *sighting)
{
    const struct ob_rec_session_summary *summary = sighting->summary;
    json_t *devices = json_array();
    for (uint32_t i = 0; i < summary->devices.count; i++)
        devices = ob_json_append(devices, json_integer(summary->devices.items[i].device));
    return json_pack("{ss so so so so so sI sI sb}", "id", ob_label_of(summary->session).text,
                     "server",
                     sighting->server ? ob_json_text(sighting->server->name) : json_null(), "user",
                     ob_json_text(summary->user), "address", ob_json_text(summary->address),
                     "program", ob_json_text(summary->program), "devices", devices, "memory_bytes",
                     (json_int_t)memory_of(summary), "age_seconds", (json_int_t)summary->age,
                     "connected", summary->connected);
}

static int print_json(const struct ob_census *census)
{
    json_t *list = json_array();
    for (size_t i = 0; i < census->count; i++)
        list = ob_json_append(list, sighting_json(&census->sightings[i]));
    return ob_json_print(list);
}

static void add_row(struct ob_table *table, const struct ob_sighting *sighting)
{
    const struct ob_rec_session_summary *summary = sighting->summary;
    struct ob_buf devices = {0};
    for (uint32_t i = 0; i < summary->devices.count; i++)
        ob_buf_printf(&devices, i ? ",%u" : "%u", summary->devices.items[i].device);

    ob_table_add(table, "%s", ob_label_of(summary->session).text);
    ob_table_add(table, "%s", sighting->server ? sighting->server->name : "-");
    ob_table_add(table, "%s", summary->user);
    ob_table_add(table, "%s", summary->program);
    ob_table_add(table, "%s", devices.size ? ob_buf_text(&devices) : "-");
    ob_table_add(table, "%s", ob_size_text(memory_of(summary)).text);
    ob_table_add(table, "%s", ob_duration_text(summary->age).text);
    ob_table_add(table, "%s", summary->connected ? "yes" : "no");
    ob_buf_fini(&devices);
}

static int print_table(const struct ob_census *census, const char *state)
{
    if (census->count == 0) {
        if (state)
            fprintf(stderr, "No sessions are running in %s.\n", state);
        else if (census->servers.count)
            fputs("No sessions are running.\n", stderr);
        else
            fputs("No sessions are running, and no servers are saved. For the sessions of this "
                  "machine's server, give --state DIR.\n",
                  stderr);
        return 0;
    }
    struct ob_table table = {.headings =
                                 "ID\tSERVER\tUSER\tPROGRAM\tDEVICES\tMEMORY\tAGE\tCONNECTED"};
    for (size_t i = 0; i < census->count; i++)
        add_row(&table, &census->sightings[i]);
    return ob_table_print(&table);
}

static int run(int argc, char **argv)
{
    bool json = false;
    struct ob_choice choice = {0};
    const struct ob_option options[] = {{"--server", .list = &choice.servers},
                                        {"--state", .value = &choice.state},
                                        {"--json", .flag = &json},
                                        {0}};
    ob_options_parse(&(struct ob_syntax){.command = &ob_command_sessions, .options = options}, argc,
                     argv);
    if (choice.state && choice.servers.count)
        ob_usage_error(&ob_command_sessions, "give --server or --state, not both");

    struct ob_error error;
    struct ob_census census;
    int exit_status = OB_EXIT_FAILURE;
    if (ob_census_take(&census, &choice, &error))
        ob_report(&error);
    else if (!census.unanswered || census.unanswered < census.servers.count)
        exit_status = json ? print_json(&census) : print_table(&census, choice.state);
    ob_census_fini(&census);
    return exit_status;
}

const struct ob_command ob_command_sessions = {
    .name = "sessions",
    .summary = "List the running programs",
    .help = "Usage: outboard sessions [--server NAME]... [--state DIR] [--json]\n"
            "\n"
            "Lists your running programs, or for a server's administrator, everyone's. MEMORY is\n"
            "what a program holds of the devices' memory.\n"
            "\n" OB_CENSUS_SERVER_HELP OB_CENSUS_STATE_HELP "  --json          print JSON\n",
    .run = run,
};
