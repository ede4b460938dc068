/* `outboard devices`. */
#include "base/clock.h"
#include "cli/choice.h"
#include "cli/output.h"
#include "client/parallel.h"
#include "client/survey.h"

#include <stdlib.h>

enum { ECHOES = 5 };

struct probe {
    struct ob_session *session; /* null if the server is unusable */
    double milliseconds;        /* the round trip, or 0 if the session was lost */
};

static int compare_times(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static void *measure(void *item)
{
    struct probe *probe = item;
    if (!probe->session)
        return NULL;
    int64_t times[ECHOES];
    for (size_t i = 0; i < ECHOES; i++) {
        struct ob_parcel answer;
        int64_t started = ob_now();
        if (ob_session_call(probe->session, OB_ECHO(.ticket = 0), OB_MSG_ECHOED, &answer, "echo"))
            return NULL;
        times[i] = ob_now() - started;
        ob_parcel_fini(&answer);
    }
    qsort(times, ECHOES, sizeof(*times), compare_times);
    int64_t median = times[ECHOES / 2];
    probe->milliseconds = (double)median / OB_MILLISECOND;
    return NULL;
}

static json_t *device_json(const struct ob_lineup_device *device, double milliseconds)
{
    const struct ob_rec_device *about = device->description;
    json_t *apis = json_array();
    if (about->cuda >= 0)
        apis = ob_json_append(apis, json_string("cuda"));
    if (about->opencl >= 0)
        apis = ob_json_append(apis, json_string("opencl"));
    char id[320];
    snprintf(id, sizeof(id), "%s:%u", device->server_name, device->index);
    return json_pack("{so so so ss sI so sI so}", "id", ob_json_text(id), "server",
                     ob_json_text(device->server_name), "name", ob_json_text(about->name), "kind",
                     ob_lineup_kind_name(about->kind), "memory_bytes", (json_int_t)about->memory,
                     "apis", apis, "load", (json_int_t)about->load, "round_trip_ms",
                     milliseconds > 0 ? json_real(milliseconds) : json_null());
}

static int print_json(const struct ob_lineup *lineup, const struct probe *probes)
{
    json_t *list = json_array();
    for (size_t i = 0; i < lineup->count; i++) {
        const struct ob_lineup_device *device = &lineup->devices[i];
        list = ob_json_append(list, device_json(device, probes[device->server].milliseconds));
    }
    return ob_json_print(list);
}

static void add_row(struct ob_table *table, const struct ob_lineup_device *device,
                    double milliseconds)
{
    static const char *const apis[2][2] = {{"-", "OpenCL"}, {"CUDA", "CUDA, OpenCL"}};
    const struct ob_rec_device *about = device->description;
    ob_table_add(table, "%s:%u", device->server_name, device->index);
    ob_table_add(table, "%s", about->name);
    ob_table_add(table, "%s", ob_lineup_kind_name(about->kind));
    ob_table_add(table, "%s", ob_size_text(about->memory).text);
    ob_table_add(table, "%s", apis[about->cuda >= 0][about->opencl >= 0]);
    ob_table_add(table, "%u", about->load);
    if (milliseconds > 0)
        ob_table_add(table, "%.*f ms", milliseconds < 1 ? 2 : 1, milliseconds);
    else
        ob_table_add(table, "-");
}

static int print_table(const struct ob_lineup *lineup, const struct probe *probes)
{
    struct ob_table table = {.headings = "ID\tNAME\tKIND\tMEMORY\tAPIS\tLOAD\tROUND TRIP"};
    for (size_t i = 0; i < lineup->count; i++)
        add_row(&table, &lineup->devices[i], probes[lineup->devices[i].server].milliseconds);
    return ob_table_print(&table);
}

static int measure_and_print(const struct ob_survey *survey, bool json)
{
    struct probe probes[OB_MAX_SERVERS] = {0};
    for (size_t i = 0; i < survey->contact_count; i++)
        probes[i].session = survey->contacts[i].session;
    ob_parallel_each(probes, survey->contact_count, sizeof(*probes), measure);
    return json ? print_json(&survey->lineup, probes) : print_table(&survey->lineup, probes);
}

static int list_devices(int argc, char **argv)
{
    bool json = false;
    struct ob_choice choice = {0};
    const struct ob_option options[] = {
        {"--device", .list = &choice.devices},
        {"--server", .list = &choice.servers},
        {"--json", .flag = &json},
        {0},
    };
    ob_options_parse(&(struct ob_syntax){.command = &ob_command_devices, .options = options}, argc,
                     argv);

    struct ob_selection selection;
    struct ob_survey survey = {
        .selection = &selection,
        .program = "outboard devices",
        .private_owner = OB_PRIVATE_COMMAND,
        .open_sessions = true,
    };
    struct ob_error error;
    int exit_status = OB_EXIT_FAILURE;
    if (ob_choice_select(&choice, &selection, &error))
        ob_report(&error);
    else if (ob_survey_take(&survey) == 0)
        exit_status = measure_and_print(&survey, json);
    ob_survey_fini(&survey);
    ob_private_stop();
    ob_selection_fini(&selection);
    return exit_status;
}

const struct ob_command ob_command_devices = {
    .name = "devices",
    .summary = "List the servers' devices, with their load and round-trip time",
    .help = "Usage: outboard devices [--device NAME]... [--server NAME]... [--json]\n"
            "\n"
            "Lists the devices in the order that a program would see them: the least loaded GPU\n"
            "first, and CPUs last. LOAD counts the sessions that are using a device.\n"
            "\n" OB_DEVICE_HELP OB_SERVER_HELP "  --json          print JSON\n",
    .run = list_devices,
};
