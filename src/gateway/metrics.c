#include "gateway/metrics.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "gateway/roster.h"
#include "gateway/workers.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum { SESSIONS, MEMORY, STARTED, SECONDS, CPU, BYTES_IN, BYTES_OUT, RESUMES, MEASURES };

/* Each is given for the whole server as outboard_NAME, and for each user as outboard_user_NAME. */
static const struct {
    const char *name, *help;
} measures[MEASURES] = {
    [SESSIONS] = {"sessions", "Sessions that are running."},
    [MEMORY] = {"memory_bytes", "Device memory that sessions hold."},
    [STARTED] = {"sessions_started_total", "Sessions that have been started."},
    [SECONDS] = {"session_seconds_total", "Time that sessions have lasted."},
    [CPU] = {"cpu_seconds_total", "Processor time that sessions have used."},
    [BYTES_IN] = {"received_bytes_total", "Bytes from programs, on their sessions' connections."},
    [BYTES_OUT] = {"sent_bytes_total", "Bytes to programs, on their sessions' connections."},
    [RESUMES] = {"resumes_total", "Connections that took the place of a broken one."},
};

struct account {
    const char *user;
    double values[MEASURES];
    struct account *next;
};

struct tally {
    struct ob_arena arena;
    struct account *accounts;
    double connected, sessions[OB_MAX_SERVER_DEVICES], memory[OB_MAX_SERVER_DEVICES];
};

/* Adding up */

static struct account *account_of(struct tally *tally, const char *user)
{
    struct account **place = &tally->accounts;
    while (*place && strcmp((*place)->user, user) != 0)
        place = &(*place)->next;
    if (!*place && (*place = ob_arena_alloc(&tally->arena, 1, sizeof(**place))))
        (*place)->user = user;
    return *place;
}

static void add_totals(struct account *account, const struct ob_user_totals *totals)
{
    account->values[STARTED] += (double)totals->sessions;
    account->values[SECONDS] += (double)totals->seconds;
    account->values[CPU] += (double)totals->usage.cpu_ms / 1000;
    account->values[BYTES_IN] += (double)totals->usage.bytes_in;
    account->values[BYTES_OUT] += (double)totals->usage.bytes_out;
    account->values[RESUMES] += (double)totals->usage.resumes;
}

static void add_session(struct tally *tally, struct account *account, const struct ob_calls *calls,
                        const struct ob_session_record *session)
{
    struct ob_figures figures;
    ob_workers_read_figures(calls->state->path, session->id, &figures);
    int64_t lasted = (session->ended ? session->ended : time(NULL)) - session->started;
    int64_t cpu_time = ob_sessions_cpu_time(calls->sessions, session->id);
    add_totals(account, &(struct ob_user_totals){.sessions = 1,
                                                 .seconds = OB_MAX(lasted, 0),
                                                 .usage = ob_usage_of(&figures, cpu_time)});
    if (session->ended)
        return;
    account->values[SESSIONS]++;
    tally->connected += figures.is_connected != 0;
    for (size_t i = 0; i < OB_MAX_SERVER_DEVICES; i++) {
        tally->sessions[i] += figures.uses[i] != 0;
        tally->memory[i] += (double)figures.memory[i];
        account->values[MEMORY] += (double)figures.memory[i];
    }
}

/* A session is either settled, and so in its user's totals, or not: no counter ever falls. */
static int add_up(struct tally *tally, const struct ob_calls *calls, struct ob_error *error)
{
    struct ob_user_totals *totals;
    struct ob_session_record *session;
    int status = ob_store_list_totals(calls->state->store, NULL, &tally->arena, &totals, error);
    if (!status)
        status = ob_store_list_unsettled(calls->state->store, &tally->arena, &session, error);
    if (status)
        return status;

    for (; totals; totals = totals->next) {
        struct account *account = account_of(tally, totals->user);
        if (!account)
            return ob_fail_memory(error);
        add_totals(account, totals);
    }
    for (; session; session = session->next) {
        struct account *account = account_of(tally, session->user);
        if (!account)
            return ob_fail_memory(error);
        add_session(tally, account, calls, session);
    }
    return 0;
}

/* The format */

struct family {
    struct ob_buf *out;
    char name[80];
};

static struct family begin(struct ob_buf *out, const char *prefix, const char *name,
                           const char *help)
{
    struct family family = {.out = out};
    snprintf(family.name, sizeof(family.name), "%s%s", prefix, name);
    ob_buf_printf(out, "# HELP %s %s\n# TYPE %s %s\n", family.name, help, family.name,
                  strstr(name, "_total") ? "counter" : "gauge");
    return family;
}

static void put_quoted(struct ob_buf *out, const char *value)
{
    char text[256];
    snprintf(text, sizeof(text), "%s", value);
    ob_buf_puts(out, "\"");
    for (const char *at = ob_text_tame(text); *at; at++)
        ob_buf_printf(out, *at == '"' || *at == '\\' ? "\\%c" : "%c", *at);
    ob_buf_puts(out, "\"");
}

/* `labels` are names and values in turn, up to a null. */
static void put(const struct family *family, double value, const char *const *labels)
{
    ob_buf_puts(family->out, family->name);
    for (const char *const *label = labels; label && *label; label += 2) {
        ob_buf_printf(family->out, "%c%s=", label == labels ? '{' : ',', label[0]);
        put_quoted(family->out, label[1]);
    }
    ob_buf_printf(family->out, "%s %.15g\n", labels ? "}" : "", value);
}

#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void put_alone(struct ob_buf *out, const char *name, const char *help, double value)
{
    struct family family = begin(out, "", name, help);
    put(&family, value, NULL);
}

/* The figures */

static void write_measures(struct ob_buf *out, const struct account *first, bool by_user)
{
    for (size_t i = 0; i < MEASURES; i++) {
        double sum = 0;
        for (const struct account *account = first; account; account = account->next)
            sum += account->values[i];
        struct family family = begin(out, "outboard_", measures[i].name, measures[i].help);
        put(&family, sum, NULL);
        if (!by_user)
            continue;
        family = begin(out, "outboard_user_", measures[i].name, measures[i].help);
        for (const struct account *account = first; account; account = account->next)
            put(&family, account->values[i], LABELS("user", account->user));
    }
}

static void write_events(struct ob_buf *out, const struct ob_calls *calls)
{
    static const char *const refusals[OB_REFUSAL_CAUSES] = {
        [OB_REFUSAL_CAUSE_FAILURE] = "failure", [OB_REFUSAL_CAUSE_DENIED] = "denied",
        [OB_REFUSAL_CAUSE_VERSION] = "version", [OB_REFUSAL_CAUSE_NO_DEVICES] = "no_devices",
        [OB_REFUSAL_CAUSE_BUSY] = "busy",
    };
    const struct ob_sessions_counts *counts = ob_sessions_counts(calls->sessions);
    put_alone(out, "outboard_logins_total", "Log-ins that were welcomed.", (double)counts->logins);
    struct family family =
        begin(out, "outboard_", "refusals_total", "Log-ins and other calls that were refused.");
    for (size_t i = 0; i < OB_REFUSAL_CAUSES; i++)
        put(&family, (double)calls->refusals[i], LABELS("cause", refusals[i]));
    family = begin(out, "outboard_", "session_ends_total", "Sessions that have ended.");
    for (enum ob_end end = 0; end < OB_END_COUNT; end++)
        put(&family, (double)counts->ends[end], LABELS("cause", ob_end_name(end)));
}

static void write_by_device(struct ob_buf *out, const char *name, const char *help,
                            const struct ob_msg_welcome *known, const double *values)
{
    struct family family = begin(out, "outboard_device_", name, help);
    for (uint32_t i = 0; i < OB_MIN(known->devices.count, OB_MAX_SERVER_DEVICES); i++) {
        char place[16];
        snprintf(place, sizeof(place), "%u", i);
        put(&family, values[i], LABELS("device", place, "name", known->devices.items[i].name));
    }
}

static void write_devices(struct ob_buf *out, const struct ob_msg_welcome *known,
                          const struct tally *tally)
{
    double capacities[OB_MAX_SERVER_DEVICES] = {0};
    for (uint32_t i = 0; i < OB_MIN(known->devices.count, OB_MAX_SERVER_DEVICES); i++)
        capacities[i] = (double)known->devices.items[i].memory;
    write_by_device(out, "sessions", "Sessions that use the device.", known, tally->sessions);
    write_by_device(out, "memory_bytes", "Its memory that sessions hold.", known, tally->memory);
    write_by_device(out, "capacity_bytes", "All of its memory.", known, capacities);
}

static double resident_bytes(void)
{
    struct ob_buf text = {0};
    ob_file_read("/proc/self/statm", OB_KIB, &text, NULL);
    const char *second = strchr(ob_buf_text(&text), ' ');
    double pages = second ? strtod(second, NULL) : 0;
    ob_buf_fini(&text);
    return pages * (double)sysconf(_SC_PAGESIZE);
}

static int open_descriptors(void)
{
    DIR *listing = opendir("/proc/self/fd");
    if (!listing)
        return 0;
    int count = -1; /* the listing's own */
    for (const struct dirent *entry; (entry = readdir(listing));)
        count += entry->d_name[0] != '.';
    closedir(listing);
    return count;
}

/* Under the names that every Prometheus client library gives them. */
static void write_process(struct ob_buf *out, time_t started)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    put_alone(out, "process_cpu_seconds_total", "Processor time that the gateway has used.",
              (double)ob_cpu_time_of(&(struct ob_process){.pid = getpid()}) / OB_SECOND);
    put_alone(out, "process_resident_memory_bytes", "The gateway's memory.", resident_bytes());
    put_alone(out, "process_open_fds", "The gateway's open descriptors.", open_descriptors());
    put_alone(out, "process_max_fds", "Its limit on them.", (double)files.rlim_cur);
    put_alone(out, "process_start_time_seconds", "When the gateway started.", (double)started);
}

int ob_metrics_write(const struct ob_calls *calls, bool by_user, struct ob_buf *out,
                     struct ob_error *error)
{
    const struct ob_sessions_counts *counts = ob_sessions_counts(calls->sessions);
    struct tally tally = {0};
    int status = add_up(&tally, calls, error);
    if (!status) {
        struct family family = begin(out, "outboard_", "build_info", "The gateway's release.");
        put(&family, 1, LABELS("version", OB_VERSION));
        write_measures(out, tally.accounts, by_user);
        put_alone(out, "outboard_sessions_connected", "Sessions whose program is connected.",
                  tally.connected);
        write_events(out, calls);
        write_devices(out, &counts->devices.message.welcome, &tally);
        write_process(out, counts->since);
    }
    ob_arena_fini(&tally.arena);
    return !status && out->failed ? ob_fail_memory(error) : status;
}
