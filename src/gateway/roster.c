#include "gateway/roster.h"

#include "base/clock.h"
#include "gateway/workers.h"

#include <stdio.h>

struct ob_label ob_label_of(const uint8_t *session)
{
    struct ob_label label;
    ob_hex_encode(label.text, session, OB_LABEL_BYTES);
    return label;
}

struct ob_device_list ob_device_list_of(const struct ob_figures *figures)
{
    struct ob_device_list list = {""};
    size_t size = 0;
    for (unsigned i = 0; i < OB_MAX_SERVER_DEVICES; i++)
        if (figures->uses[i])
            size += snprintf(list.text + size, sizeof(list.text) - size, size ? ",%u" : "%u", i);
    return list;
}

int64_t ob_cpu_time_of(const struct ob_process *worker)
{
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(worker->pid, &clock) || clock_gettime(clock, &used))
        return 0;
    return used.tv_sec * OB_SECOND + used.tv_nsec;
}

struct ob_usage ob_usage_of(const struct ob_figures *figures, int64_t cpu_time)
{
    return (struct ob_usage){
        .cpu_ms = cpu_time / OB_MILLISECOND,
        .peak_memory = (int64_t)figures->peak_memory,
        .bytes_in = (int64_t)figures->bytes_in,
        .bytes_out = (int64_t)figures->bytes_out,
        .resumes = figures->connections ? (int64_t)figures->connections - 1 : 0,
    };
}

static bool summarize(const char *state, const struct ob_session_record *record,
                      struct ob_arena *arena, struct ob_rec_session_summary *summary)
{
    struct ob_figures figures;
    ob_workers_read_figures(state, record->id, &figures);
    struct ob_rec_device_use uses[OB_MAX_SERVER_DEVICES];
    uint32_t count = 0;
    for (uint32_t i = 0; i < OB_MAX_SERVER_DEVICES; i++)
        if (figures.uses[i])
            uses[count++] = (struct ob_rec_device_use){i, figures.memory[i]};

    int64_t age = time(NULL) - record->started;
    *summary = (struct ob_rec_session_summary){
        .user = record->user,
        .program = record->program,
        .address = record->peer,
        .age = OB_MAX(age, 0),
        .connected = figures.is_connected,
        .devices = {ob_arena_copy(arena, uses, count * sizeof(*uses)), count},
    };
    memcpy(summary->session, record->id, sizeof(record->id));
    return summary->devices.items;
}

int ob_roster_list(struct ob_state *state, const char *user, struct ob_arena *arena,
                   struct ob_msg_session_roster *roster, struct ob_error *error)
{
    struct ob_session_record *first;
    int status = ob_store_list_running(state->store, user, arena, &first, error);
    if (status)
        return status;
    uint32_t count = 0;
    for (const struct ob_session_record *record = first; record; record = record->next)
        count++;
    struct ob_rec_session_summary *summaries = ob_arena_alloc(arena, count, sizeof(*summaries));
    if (!summaries)
        return ob_fail_memory(error);

    count = 0;
    for (const struct ob_session_record *record = first; record; record = record->next)
        if (ob_process_alive(&record->worker) &&
            !summarize(state->path, record, arena, &summaries[count++]))
            return ob_fail_memory(error);
    *roster = (struct ob_msg_session_roster){{summaries, count}};
    return 0;
}

int ob_roster_end(struct ob_store *store, const uint8_t *session, enum ob_end end,
                  const char *reason, struct ob_error *error)
{
    struct ob_arena arena = {0};
    struct ob_session_record *record = NULL;
    int status = ob_store_find_session(store, session, &arena, &record, error);
    if (!status && record) {
        status = ob_store_end_session(store, session, end, reason, error);
        ob_process_kill(&record->worker);
    }
    ob_arena_fini(&arena);
    return status;
}
