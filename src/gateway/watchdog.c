#include "gateway/watchdog.h"

#include "base/clock.h"
#include "base/thread.h"
#include "base/units.h"
#include "gateway/footprint.h"
#include "gateway/priority.h"
#include "gateway/roster.h"
#include "gateway/workers.h"

#include <stdio.h>
#include <stdlib.h>

/* Rounds are counted, not the time of day, so a machine that is suspended costs nobody a session.
 * Between two, priorities are set as fast as the system lets an ordinary user. */
enum { STEP_MS = 101, STEPS_PER_ROUND = 5, ROUND_MS = STEP_MS * STEPS_PER_ROUND };
enum { SILENCE_GRACE_MS = 5000 };
/* A session is busy once it has worked in this many more rounds than it has rested. */
enum { BUSY_SCORE = 3, HIGHEST_SCORE = 6 };
/* Walking a user's files takes about this fraction of the time, unless they are very many. */
enum { WALK_SHARE = 50 };
#define LONGEST_REST (10 * OB_SECOND)

struct ward {
    struct ob_list node;
    uint8_t id[OB_SESSION_ID_BYTES];
    struct ob_process worker;
    bool is_listed, is_known;

    struct ob_footprint footprint;
    struct ob_nameless_files nameless;
    uint64_t cpu_ms, beats, silent_ms, disk;
    int64_t own_cpu_time;
    unsigned score;
    struct ob_priority priority;
    struct ob_error verdict; /* empty unless it is to be ended */
};

struct account {
    struct ob_list node, wards;
    char user[OB_USER_NAME_MAX + 1];
    struct ob_limits limits;
    bool may_have_written;
    int64_t next_walk;
    uint64_t cache_allowance;
};

struct ob_watchdog {
    struct ob_loop *loop;
    const struct ob_config *config;
    struct ob_state *state;
    struct ob_sessions *sessions;
    pthread_t thread;

    pthread_cond_t roused; /* the loop's lock guards the next two */
    bool is_woken, is_stopping;

    /* The thread's own. */
    struct ob_list accounts;
    bool is_shared;
};

static struct ward *ward_of(struct ob_list *node)
{
    return OB_CONTAINER_OF(node, struct ward, node);
}

static struct account *account_of(struct ob_list *node)
{
    return OB_CONTAINER_OF(node, struct account, node);
}

/* Who is there. These run with the loop's lock. */

static struct account *find_or_add_account(struct ob_watchdog *watchdog, const char *user)
{
    OB_LIST_FOR_EACH (node, &watchdog->accounts)
        if (strcmp(account_of(node)->user, user) == 0)
            return account_of(node);
    struct account *account = calloc(1, sizeof(*account));
    if (!account)
        return NULL;
    snprintf(account->user, sizeof(account->user), "%s", user);
    account->cache_allowance = OB_UNLIMITED;
    ob_list_init(&account->wards);
    ob_list_append(&watchdog->accounts, &account->node);
    return account;
}

static void mark_listed(struct account *account, const struct ob_session_record *record)
{
    OB_LIST_FOR_EACH (node, &account->wards) {
        if (memcmp(ward_of(node)->id, record->id, sizeof(record->id)) == 0) {
            ward_of(node)->is_listed = true;
            return;
        }
    }
    struct ward *ward = malloc(sizeof(*ward));
    if (!ward)
        return;
    *ward = (struct ward){.worker = record->worker, .is_listed = true};
    memcpy(ward->id, record->id, sizeof(ward->id));
    ob_list_append(&account->wards, &ward->node);
}

/* Also clears the marks. True if the account has gone too. */
static bool drop_unlisted(struct account *account)
{
    OB_LIST_FOR_EACH (node, &account->wards) {
        struct ward *ward = ward_of(node);
        if (ward->is_listed) {
            ward->is_listed = false;
        } else {
            ob_list_remove(node);
            free(ward);
        }
    }
    if (!ob_list_empty(&account->wards))
        return false;
    ob_list_remove(&account->node);
    free(account);
    return true;
}

static bool needs_watching(const struct ob_limits *limits)
{
    return ob_limits_host_memory(limits) != OB_UNLIMITED || limits->cpu_time != OB_UNLIMITED ||
           limits->disk_space != OB_UNLIMITED || limits->kernel_time != OB_UNLIMITED;
}

/* False if there is nothing to watch. If the database fails, the last roll stands. */
static bool take_roll(struct ob_watchdog *watchdog)
{
    struct ob_arena arena = {0};
    struct ob_session_record *record = NULL;
    int status = ob_store_list_running(watchdog->state->store, NULL, &arena, &record, NULL);
    for (; !status && record; record = record->next) {
        struct account *account = find_or_add_account(watchdog, record->user);
        if (account)
            mark_listed(account, record);
    }
    ob_arena_fini(&arena);
    if (status)
        return true;

    enum ob_company company = ob_company_of(watchdog->state);
    watchdog->is_shared = company == OB_COMPANY_SHARED;
    bool has_work = false;
    OB_LIST_FOR_EACH (node, &watchdog->accounts) {
        struct account *account = account_of(node);
        if (drop_unlisted(account))
            continue;
        account->limits = ob_config_limits(watchdog->config, account->user, company);
        has_work |= watchdog->is_shared || needs_watching(&account->limits);
    }
    return has_work;
}

static void carry_out_verdicts(struct ob_watchdog *watchdog, struct account *account)
{
    OB_LIST_FOR_EACH (node, &account->wards)
        if (*ward_of(node)->verdict.text)
            ob_sessions_end(watchdog->sessions, ward_of(node)->id, OB_END_LIMIT,
                            ward_of(node)->verdict.text);
}

/* What they take. These run without it. */

static void measure_groups(struct ob_watchdog *watchdog)
{
    struct ob_map groups = {0};
    OB_LIST_FOR_EACH (outer, &watchdog->accounts) {
        OB_LIST_FOR_EACH (node, &account_of(outer)->wards) {
            ward_of(node)->footprint = (struct ob_footprint){0};
            ob_map_put(&groups, ward_of(node)->worker.pid, &ward_of(node)->footprint);
        }
    }
    ob_footprint_of_groups(&groups);
    ob_map_fini(&groups);
}

/* True if it has used a processor since the last round. The group's time comes in steps of 10 ms,
 * which a crowded worker may not reach. */
static bool note_activity(struct ward *ward)
{
    int64_t own = ob_cpu_time_of(&ward->worker);
    bool has_worked = ward->footprint.cpu_ms > ward->cpu_ms ||
                      own > ward->own_cpu_time + OB_MILLISECOND || !ward->is_known;
    ward->cpu_ms = OB_MAX(ward->cpu_ms, ward->footprint.cpu_ms);
    ward->own_cpu_time = own;
    if (has_worked && ward->score < HIGHEST_SCORE)
        ward->score++;
    else if (!has_worked && ward->score)
        ward->score--;
    return has_worked;
}

static void note_beats(const struct ob_state *state, struct ward *ward)
{
    struct ob_figures figures;
    ob_workers_read_figures(state->path, ward->id, &figures);
    bool is_silent = figures.beats % 2 && figures.beats == ward->beats;
    ward->silent_ms = is_silent ? ward->silent_ms + ROUND_MS : 0;
    ward->beats = figures.beats;
}

static void examine(const struct ob_watchdog *watchdog, struct account *account, struct ward *ward)
{
    const struct ob_limits *limits = &account->limits;
    if (!ward->is_known)
        ob_priority_make_expendable(&ward->worker);
    if (note_activity(ward)) {
        account->may_have_written = true;
        ward->nameless = ob_footprint_of_nameless(ward->worker.pid);
    }
    note_beats(watchdog->state, ward);
    ward->is_known = true;

    if (ward->cpu_ms > limits->cpu_time)
        ob_error_set(&ward->verdict, "it used more processor time than your limit of %s (cpu_time)",
                     ob_units_time(limits->cpu_time).text);
    if (ward->silent_ms > SILENCE_GRACE_MS &&
        ward->silent_ms - SILENCE_GRACE_MS > limits->kernel_time)
        ob_error_set(&ward->verdict,
                     "its worker was silent in the middle of its work for longer than your limit "
                     "of %s (kernel_time)",
                     ob_units_time(limits->kernel_time).text);
}

/* A nameless file in memory is often mapped too. */
static uint64_t memory_of(const struct ward *ward)
{
    return ward->footprint.private_memory +
           OB_MAX(ward->footprint.shared_memory, ward->nameless.in_memory);
}

static void check_memory(struct account *account)
{
    uint64_t total = 0, limit = ob_limits_host_memory(&account->limits);
    OB_LIST_FOR_EACH (node, &account->wards)
        total += memory_of(ward_of(node));

    for (uint64_t left = total; left > limit;) {
        struct ward *largest = NULL;
        OB_LIST_FOR_EACH (node, &account->wards)
            if (!largest || memory_of(ward_of(node)) > memory_of(largest))
                largest = ward_of(node);
        if (!largest)
            return;
        ob_error_set(&largest->verdict,
                     "your sessions took %s of the server's memory, past their limit of %s "
                     "(host_memory)",
                     ob_units_size(total).text, ob_units_size(limit).text);
        left -= memory_of(largest);
        largest->footprint = (struct ob_footprint){0};
        largest->nameless.in_memory = 0;
    }
}

/* Frees the path, which may be null. */
static uint64_t measure_path(char *path, uint64_t enough)
{
    uint64_t bytes = path ? ob_footprint_on_disk(path, enough) : 0;
    free(path);
    return bytes;
}

/* Workers trim the cache themselves, so only its growth beyond its size is held against them. It
 * may be larger already, from before the size was lowered. */
static uint64_t measure_cache_excess(const struct ob_state *state, struct account *account)
{
    uint64_t size = account->limits.cache_size, limit = account->limits.disk_space;
    if (size == OB_UNLIMITED) {
        account->cache_allowance = OB_UNLIMITED;
        return 0;
    }
    uint64_t enough = OB_MIN(OB_MAX(account->cache_allowance, size), OB_FOOTPRINT_HUGE) + limit;
    uint64_t cache = measure_path(ob_limits_cache_path(state, account->user), enough);
    uint64_t found = cache < OB_FOOTPRINT_HUGE ? OB_MIN(cache, account->cache_allowance) : 0;
    account->cache_allowance = OB_MAX(found, size);
    return cache - OB_MIN(cache, account->cache_allowance);
}

/* Nothing says who wrote in the cache, so for that, all that have been working are ended. */
static void check_disk(const struct ob_state *state, struct account *account)
{
    uint64_t limit = account->limits.disk_space;
    int64_t started = ob_now();
    if (limit == OB_UNLIMITED || !account->may_have_written || started < account->next_walk)
        return;
    uint64_t shared = measure_cache_excess(state, account) +
                      measure_path(ob_limits_tally_path(state, account->user), limit);
    uint64_t total = shared;
    struct ward *largest = NULL;
    OB_LIST_FOR_EACH (node, &account->wards) {
        struct ward *ward = ward_of(node);
        ward->disk = ward->nameless.on_disk +
                     measure_path(ob_workers_directory(state->path, ward->id), limit);
        total += ward->disk;
        largest = !largest || ward->disk > largest->disk ? ward : largest;
    }
    account->may_have_written = total > limit;
    account->next_walk = ob_now() + OB_MIN((ob_now() - started) * WALK_SHARE, LONGEST_REST);

    OB_LIST_FOR_EACH (node, &account->wards) {
        struct ward *ward = ward_of(node);
        if (total > limit && (shared > total / 2 ? ward->score : ward == largest))
            ob_error_set(&ward->verdict,
                         "your files on the server passed their limit of %s (disk_space)",
                         ob_units_size(limit).text);
    }
}

static void share_processors(struct account *account)
{
    unsigned busy = 0;
    OB_LIST_FOR_EACH (node, &account->wards)
        busy += ward_of(node)->score >= BUSY_SCORE;
    OB_LIST_FOR_EACH (node, &account->wards)
        ward_of(node)->priority.wanted =
            ward_of(node)->score >= BUSY_SCORE ? ob_priority_for(busy) : 0;
}

static void make_round(struct ob_watchdog *watchdog)
{
    measure_groups(watchdog);
    OB_LIST_FOR_EACH (outer, &watchdog->accounts) {
        struct account *account = account_of(outer);
        OB_LIST_FOR_EACH (node, &account->wards)
            examine(watchdog, account, ward_of(node));
        check_memory(account);
        check_disk(watchdog->state, account);
        if (watchdog->is_shared)
            share_processors(account);
    }
}

static void apply_priorities(struct ob_watchdog *watchdog)
{
    OB_LIST_FOR_EACH (outer, &watchdog->accounts)
        OB_LIST_FOR_EACH (node, &account_of(outer)->wards)
            if (!ob_priority_apply(&ward_of(node)->priority, &ward_of(node)->worker))
                return;
}

/* The thread */

static void pause_until_next_round(struct ob_watchdog *watchdog)
{
    pthread_mutex_t *lock = &watchdog->loop->lock;
    for (int step = 0; step < STEPS_PER_ROUND && !watchdog->is_stopping; step++) {
        pthread_mutex_unlock(lock);
        apply_priorities(watchdog);
        pthread_mutex_lock(lock);
        int64_t deadline = ob_now() + STEP_MS * OB_MILLISECOND;
        while (!watchdog->is_stopping && ob_cond_wait(&watchdog->roused, lock, deadline))
            continue;
    }
}

static void *keep_watch(void *argument)
{
    struct ob_watchdog *watchdog = argument;
    pthread_mutex_t *lock = &watchdog->loop->lock;
    pthread_mutex_lock(lock);
    while (!watchdog->is_stopping) {
        if (take_roll(watchdog)) {
            pthread_mutex_unlock(lock);
            make_round(watchdog);
            pthread_mutex_lock(lock);
            OB_LIST_FOR_EACH (node, &watchdog->accounts)
                carry_out_verdicts(watchdog, account_of(node));
        } else {
            for (watchdog->is_woken = false; !watchdog->is_woken && !watchdog->is_stopping;)
                pthread_cond_wait(&watchdog->roused, lock);
        }
        pause_until_next_round(watchdog);
    }
    pthread_mutex_unlock(lock);
    return NULL;
}

int ob_watchdog_create(struct ob_loop *loop, const struct ob_config *config, struct ob_state *state,
                       struct ob_sessions *sessions, struct ob_watchdog **watchdog,
                       struct ob_error *error)
{
    struct ob_watchdog *created = malloc(sizeof(*created));
    if (!created)
        return ob_fail_memory(error);
    *created =
        (struct ob_watchdog){.loop = loop, .config = config, .state = state, .sessions = sessions};
    ob_list_init(&created->accounts);
    ob_cond_init(&created->roused);
    if (ob_thread_start(&created->thread, "watchdog", keep_watch, created)) {
        pthread_cond_destroy(&created->roused);
        free(created);
        return ob_fail(error, OB_ERR_SYSTEM, "cannot start a thread");
    }
    *watchdog = created;
    return 0;
}

void ob_watchdog_destroy(struct ob_watchdog *watchdog)
{
    if (!watchdog)
        return;
    watchdog->is_stopping = true;
    pthread_cond_signal(&watchdog->roused);
    pthread_mutex_unlock(&watchdog->loop->lock);
    pthread_join(watchdog->thread, NULL);
    pthread_mutex_lock(&watchdog->loop->lock);
    OB_LIST_FOR_EACH (node, &watchdog->accounts)
        drop_unlisted(account_of(node));
    pthread_cond_destroy(&watchdog->roused);
    free(watchdog);
}

void ob_watchdog_wake(struct ob_watchdog *watchdog)
{
    if (!watchdog || watchdog->is_woken)
        return;
    watchdog->is_woken = true;
    pthread_cond_signal(&watchdog->roused);
}
