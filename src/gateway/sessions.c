#include "gateway/sessions_private.h"

#include "base/clock.h"
#include "base/log.h"
#include "gateway/roster.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#define CHECK_INTERVAL OB_SECOND
#define LONGEST_STOP (3 * OB_SECOND)

/* A label can be chosen, but the rest of an id is random. */
static uint64_t key_of(const uint8_t *id)
{
    uint64_t key;
    memcpy(&key, id + OB_LABEL_BYTES, sizeof(key));
    return key;
}

struct session *ob_sessions_find(struct ob_sessions *sessions, const uint8_t *id)
{
    struct session *session = ob_map_get(&sessions->all, key_of(id));
    return session && memcmp(session->id, id, sizeof(session->id)) == 0 ? session : NULL;
}

static void channel_broke(struct ob_channel *channel)
{
    struct session *session = OB_CONTAINER_OF(channel, struct session, channel);
    ob_timer_start(session->owner->loop, &session->timer, CHECK_INTERVAL / 10);
}

struct session *ob_sessions_add(struct ob_sessions *sessions, const uint8_t *id, const char *user)
{
    struct session *session = malloc(sizeof(*session));
    if (!session || ob_map_put(&sessions->all, key_of(id), session)) {
        free(session);
        return NULL;
    }
    *session = (struct session){.owner = sessions, .pipe.fd = -1};
    memcpy(session->id, id, sizeof(session->id));
    snprintf(session->user, sizeof(session->user), "%s", user ? user : "");
    ob_channel_init(&session->channel, sessions->loop);
    session->channel.hear = ob_sessions_hear;
    session->channel.broke = channel_broke;
    return session;
}

void ob_sessions_forget(struct session *session)
{
    ob_timer_stop(&session->timer);
    ob_map_remove(&session->owner->all, key_of(session->id));
    free(session);
}

int64_t ob_sessions_cpu_time(struct ob_sessions *sessions, const uint8_t *id)
{
    struct session *session = ob_sessions_find(sessions, id);
    if (!session)
        return 0;
    /* A child keeps its pid until it is reaped. */
    if (!session->adopted || ob_process_alive(&session->worker))
        session->cpu_time = OB_MAX(session->cpu_time, ob_cpu_time_of(&session->worker));
    return session->cpu_time;
}

const struct ob_sessions_counts *ob_sessions_counts(const struct ob_sessions *sessions)
{
    return &sessions->counts;
}

void ob_sessions_connect(struct ob_sessions *sessions, const uint8_t *id, int fd)
{
    struct ob_error error;
    const struct session *session = ob_sessions_find(sessions, id);
    if (session && session->phase == RUNNING && ob_workers_pass(&sessions->workers, id, fd, &error))
        ob_log(OB_LOG_DEBUG, "session %s takes no connection: %s", ob_label_of(id).text,
               error.text);
}

/* Ending */

static void record_end(struct ob_sessions *sessions, const uint8_t *id, enum ob_end end,
                       const char *reason)
{
    struct ob_error error;
    if (ob_store_end_session(sessions->state->store, id, end, reason, &error))
        ob_log(OB_LOG_ERROR, "%s", error.text);
}

void ob_sessions_dismiss(struct session *session, enum ob_end end, const char *reason)
{
    if (session->phase == ENDING)
        return;
    session->phase = ENDING;
    if (session->recorded)
        record_end(session->owner, session->id, end, reason);
    ob_process_kill(&session->worker);
    ob_channel_close(&session->channel, reason);
}

void ob_sessions_end(struct ob_sessions *sessions, const uint8_t *id, enum ob_end end,
                     const char *reason)
{
    struct session *session = ob_sessions_find(sessions, id);
    if (!session || session->phase == ENDING)
        return;
    ob_sessions_dismiss(session, end, reason);
    if (session->reply)
        ob_sessions_refuse(session, OB_REFUSAL_CAUSE_FAILURE, reason);
}

/* Adds what a session used to its record, once its worker is gone. */
static void settle(struct session *session, const struct ob_figures *figures)
{
    struct ob_sessions *sessions = session->owner;
    const uint8_t *id = session->id;
    struct ob_error error;
    struct ob_arena arena = {0};
    struct ob_session_record *record = NULL;
    struct ob_usage usage = ob_usage_of(figures, session->cpu_time);
    struct ob_device_list devices = ob_device_list_of(figures);

    /* The cause is read back, because a command may have given it first. */
    if (ob_store_settle_session(sessions->state->store, id, &usage, devices.text, &error) ||
        ob_store_find_session(sessions->state->store, id, &arena, &record, &error))
        ob_log(OB_LOG_ERROR, "%s", error.text);
    if (record) {
        sessions->counts.ends[record->end]++;
        ob_log(OB_LOG_INFO, "session %s ended: %s", ob_label_of(id).text, record->reason);
    }
    ob_arena_fini(&arena);
}

/* Only a parent learns how a process ended. With no `death`, the worker's last words are taken. */
static enum ob_end explain(const struct ob_figures *figures, const siginfo_t *death,
                           struct ob_error *reason)
{
    enum ob_end end = death
                          ? ob_workers_explain(death->si_code, death->si_status, reason)
                          : ob_workers_explain(figures->death_code, figures->death_status, reason);
    if (end == OB_END_EXPIRED && !figures->connections)
        return ob_fail(reason, OB_END_ABANDONED, "no program took up the log-in");
    return end;
}

/* For a session whose worker is gone. */
static void bury(struct session *session, const siginfo_t *death)
{
    struct ob_sessions *sessions = session->owner;
    struct ob_error reason;
    struct ob_figures figures;
    ob_workers_read_figures(sessions->state->path, session->id, &figures);
    enum ob_end end = explain(&figures, death, &reason);
    if (!death)
        session->cpu_time = OB_MAX(session->cpu_time, (int64_t)figures.cpu_time);
    ob_channel_drain(&session->channel);
    if (session->pipe.fd >= 0)
        ob_sessions_read_answer(session);
    if (session->phase == STARTING)
        ob_sessions_fail_start(session, reason.text);
    ob_sessions_dismiss(session, end, reason.text);
    if (session->recorded)
        settle(session, &figures);
    ob_workers_clean(&sessions->workers, session->id);
    ob_sessions_forget(session);
}

static struct session *find_child(struct ob_sessions *sessions, pid_t pid)
{
    struct session *session;
    for (size_t cursor = 0; (session = ob_map_next(&sessions->all, &cursor));)
        if (!session->adopted && session->worker.pid == pid)
            return session;
    return NULL;
}

static int64_t cpu_time_of_reaped(void)
{
    struct rusage used = {0};
    getrusage(RUSAGE_CHILDREN, &used);
    return (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * OB_SECOND +
           (used.ru_utime.tv_usec + used.ru_stime.tv_usec) * OB_MICROSECOND;
}

void ob_sessions_reap(struct ob_sessions *sessions)
{
    int64_t before = cpu_time_of_reaped();
    for (siginfo_t death; ob_process_reap(&death);) {
        int64_t after = cpu_time_of_reaped();
        struct session *session = find_child(sessions, death.si_pid);
        if (session) {
            session->cpu_time = OB_MAX(session->cpu_time, after - before);
            bury(session, &death);
        }
        before = after;
    }
}

/* Looks after an adopted worker for as long as it lives, and any other until it has a channel. */
static void check(struct ob_timer *timer)
{
    struct session *session = OB_CONTAINER_OF(timer, struct session, timer);
    if (session->adopted && !ob_process_alive(&session->worker)) {
        bury(session, NULL);
        return;
    }
    if (session->adopted)
        session->cpu_time = OB_MAX(session->cpu_time, ob_cpu_time_of(&session->worker));
    ob_sessions_open_channel(session);
    if (session->adopted || !ob_channel_is_open(&session->channel))
        ob_timer_start(session->owner->loop, timer, CHECK_INTERVAL);
}

void ob_sessions_attend(struct session *session)
{
    session->phase = RUNNING;
    session->timer.expired = check;
    ob_sessions_open_channel(session);
    ob_timer_start(session->owner->loop, &session->timer, CHECK_INTERVAL);
}

void ob_sessions_refresh(struct ob_sessions *sessions, const uint8_t *id)
{
    ob_sessions_reap(sessions);
    struct session *session = ob_sessions_find(sessions, id);
    if (session && session->adopted)
        check(&session->timer);
}

/* From one gateway to the next */

static int adopt(struct ob_sessions *sessions, const struct ob_session_record *record,
                 struct ob_error *error)
{
    struct session *session = ob_sessions_add(sessions, record->id, record->user);
    if (!session)
        return ob_fail_memory(error);
    session->worker = record->worker;
    session->recorded = session->adopted = true;
    ob_sessions_attend(session);
    if (!ob_process_alive(&record->worker))
        bury(session, NULL);
    else if (record->ended)
        ob_sessions_dismiss(session, record->end, record->reason);
    else
        ob_log(OB_LOG_INFO, "session %s goes on: %s runs %s (worker %d)",
               ob_label_of(record->id).text, record->user, record->program,
               (int)record->worker.pid);
    return 0;
}

static bool is_known(void *sessions, const uint8_t *id)
{
    return ob_sessions_find(sessions, id);
}

static int adopt_all(struct ob_sessions *sessions, struct ob_error *error)
{
    struct ob_arena arena = {0};
    struct ob_session_record *record;
    int status = ob_store_list_unsettled(sessions->state->store, &arena, &record, error);
    for (; !status && record; record = record->next)
        status = adopt(sessions, record, error);
    if (!status)
        ob_workers_sweep(&sessions->workers, is_known, sessions);
    ob_arena_fini(&arena);
    return status;
}

int ob_sessions_create(struct ob_loop *loop, struct ob_state *state, struct ob_sessions **sessions,
                       struct ob_error *error)
{
    struct ob_sessions *created = malloc(sizeof(*created));
    if (!created)
        return ob_fail_memory(error);
    *created = (struct ob_sessions){.loop = loop,
                                    .state = state,
                                    .counts.since = time(NULL),
                                    .private = state->use == OB_STATE_PRIVATE};

    int status = ob_workers_init(&created->workers, state->path, error);
    if (!status)
        status = adopt_all(created, error);
    if (status)
        ob_sessions_destroy(created);
    else
        *sessions = created;
    return status;
}

static bool has_dying_children(struct ob_sessions *sessions)
{
    struct session *session;
    for (size_t cursor = 0; (session = ob_map_next(&sessions->all, &cursor));)
        if (session->phase == ENDING && !session->adopted)
            return true;
    return false;
}

void ob_sessions_stop(struct ob_sessions *sessions)
{
    sessions->stopped = true;
    struct session *session;
    for (size_t cursor = 0; (session = ob_map_next(&sessions->all, &cursor));) {
        if (session->phase == STARTING)
            ob_sessions_refuse(session, OB_REFUSAL_CAUSE_BUSY, "the server is stopping");
        else if (sessions->private)
            ob_sessions_dismiss(session, OB_END_LEFT, "the private server stopped");
        ob_channel_close(&session->channel, "the server is stopping");
    }
    /* Bounded, because a process that is stuck in a driver may ignore even SIGKILL. */
    int64_t deadline = ob_now() + LONGEST_STOP;
    ob_sessions_reap(sessions);
    while (has_dying_children(sessions) && ob_now() < deadline) {
        nanosleep(&(struct timespec){.tv_nsec = OB_MILLISECOND / 2}, NULL);
        ob_sessions_reap(sessions);
    }
}

void ob_sessions_destroy(struct ob_sessions *sessions)
{
    if (!sessions)
        return;
    struct session *session;
    for (size_t cursor = 0; (session = ob_map_next(&sessions->all, &cursor));) {
        ob_timer_stop(&session->timer);
        ob_channel_close(&session->channel, "the server is stopping");
        free(session);
    }
    ob_parcel_fini(&sessions->counts.devices);
    ob_map_fini(&sessions->all);
    ob_workers_fini(&sessions->workers);
    free(sessions);
}
