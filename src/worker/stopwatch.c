#include "worker/stopwatch.h"

#include "base/clock.h"
#include "base/thread.h"
#include "base/units.h"
#include "worker/core.h"
#include "worker/figures.h"

#define LONGEST_TICK (250 * OB_MILLISECOND)
/* Launches clear finished probes away after this many, while those are still in the cache. */
enum { CLEAR_EVERY = 64 };

struct entry {
    const struct ob_probe_kind *kind; /* null once it is released */
    void *probe;
    const void *owner;
};

struct build {
    struct ob_list node;
    uint64_t serial;
    int64_t started;
    unsigned depth;
};

/* Ticks are counted, not the time of day, so a machine that is suspended costs nobody a session. */
struct timing {
    uint64_t subject; /* a serial number, or 0 */
    uint64_t ms;
};

static struct {
    struct ob_worker *worker;
    uint64_t kernel_ms, compile_ms;
    int64_t tick;

    pthread_mutex_t lock; /* guards all below */
    pthread_cond_t has_work;
    bool is_asleep;
    struct ob_buf entries; /* those before `first` are done with */
    size_t first;
    uint64_t added, builds_begun;
    struct ob_list builds;
    struct timing preparing, running, building;
} watch = {.lock = PTHREAD_MUTEX_INITIALIZER, .builds = {&watch.builds, &watch.builds}};

static _Thread_local struct build own_build;

static size_t entry_count(void)
{
    return watch.entries.size / sizeof(struct entry);
}

static struct entry *entry_at(size_t index)
{
    return (struct entry *)watch.entries.data + index;
}

static void release(struct entry *entry)
{
    if (entry->kind)
        entry->kind->release(entry->probe);
    *entry = (struct entry){0};
}

/* Returns the state of the first that is left. */
static enum ob_kernel_state clear_finished(uint32_t *kernels)
{
    enum ob_kernel_state state = OB_KERNEL_FINISHED;
    for (; watch.first < entry_count(); release(entry_at(watch.first++))) {
        const struct entry *entry = entry_at(watch.first);
        *kernels = 1;
        if (entry->kind && (state = entry->kind->look(entry->probe, kernels)) != OB_KERNEL_FINISHED)
            break;
    }
    if (watch.first && watch.first >= entry_count() / 2) {
        ob_buf_consume(&watch.entries, watch.first * sizeof(struct entry));
        watch.first = 0;
    }
    return state;
}

/* For how long the same subject has been seen. */
static uint64_t advance(struct timing *timing, uint64_t subject)
{
    bool is_same = subject && subject == timing->subject;
    *timing = (struct timing){subject, is_same ? timing->ms + watch.tick / OB_MILLISECOND : 0};
    return timing->ms;
}

static _Noreturn void end_session(enum ob_worker_exit status, const char *what, uint64_t limit,
                                  const char *name)
{
    struct ob_error reason;
    ob_error_set(&reason, "%s for longer than your limit of %s (%s)", what,
                 ob_units_time(limit).text, name);
    ob_worker_exit(watch.worker, status, reason.text);
}

static void time_kernels(void)
{
    uint32_t kernels = 1;
    enum ob_kernel_state state = clear_finished(&kernels);
    uint64_t serial = watch.added - (entry_count() - watch.first) + 1;
    uint64_t running = advance(&watch.running, state == OB_KERNEL_RUNNING ? serial : 0);
    uint64_t preparing = advance(&watch.preparing, state == OB_KERNEL_PREPARING ? serial : 0);

    if (running / kernels > watch.kernel_ms)
        end_session(OB_WORKER_KERNEL_TIME, "a kernel ran", watch.kernel_ms, "kernel_time");
    /* It may also be waiting for the processors that a later kernel has taken. */
    if (preparing > watch.kernel_ms && preparing > watch.compile_ms)
        end_session(OB_WORKER_COMPILE_TIME,
                    "a kernel waited for the compiler or for another kernel",
                    OB_MAX(watch.kernel_ms, watch.compile_ms), "compile_time and kernel_time");
}

/* Compilers often take turns, so here too only the oldest counts. */
static void time_builds(void)
{
    uint64_t serial = ob_list_empty(&watch.builds)
                          ? 0
                          : OB_CONTAINER_OF(watch.builds.next, struct build, node)->serial;
    if (advance(&watch.building, serial) > watch.compile_ms)
        end_session(OB_WORKER_COMPILE_TIME, "the compiler ran", watch.compile_ms, "compile_time");
}

static void *keep_time(void *unused)
{
    pthread_mutex_lock(&watch.lock);
    for (;;) {
        watch.is_asleep = watch.first == entry_count() && ob_list_empty(&watch.builds);
        ob_figures->beats += watch.is_asleep ? ob_figures->beats % 2 : 0;
        while (watch.is_asleep)
            pthread_cond_wait(&watch.has_work, &watch.lock);
        ob_figures->beats = (ob_figures->beats + 2) | 1;
        pthread_mutex_unlock(&watch.lock);
        ob_sleep(watch.tick);
        pthread_mutex_lock(&watch.lock);
        time_kernels();
        time_builds();
    }
    return unused;
}

static void wake(void)
{
    if (watch.is_asleep)
        pthread_cond_signal(&watch.has_work);
    watch.is_asleep = false;
}

int ob_stopwatch_start(struct ob_worker *worker, const struct ob_rec_quota *quota,
                       struct ob_error *error)
{
    watch.worker = worker;
    watch.kernel_ms = quota->kernel_ms;
    watch.compile_ms = quota->compile_ms;
    uint64_t shortest = OB_MIN(watch.kernel_ms, watch.compile_ms);
    if (shortest == OB_UNLIMITED)
        return 0;
    watch.tick = OB_MIN((int64_t)(shortest / 8 + 1) * OB_MILLISECOND, LONGEST_TICK);
    ob_cond_init(&watch.has_work);
    if (ob_thread_start(NULL, "stopwatch", keep_time, NULL))
        return ob_fail(error, OB_ERR_SYSTEM, "the server cannot start a thread");
    return 0;
}

bool ob_stopwatch_times_kernels(void)
{
    return watch.tick;
}

void ob_stopwatch_add(const struct ob_probe_kind *kind, void *probe, const void *owner)
{
    pthread_mutex_lock(&watch.lock);
    struct entry *entry = ob_buf_extend(&watch.entries, sizeof(*entry));
    if (!entry)
        ob_worker_exit(watch.worker, OB_WORKER_FAILED, "the server ran out of memory for a launch");
    *entry = (struct entry){kind, probe, owner};
    if (++watch.added % CLEAR_EVERY == 0)
        clear_finished(&(uint32_t){1});
    wake();
    pthread_mutex_unlock(&watch.lock);
}

void ob_stopwatch_forget(const void *owner)
{
    pthread_mutex_lock(&watch.lock);
    for (size_t i = watch.first; i < entry_count(); i++)
        if (entry_at(i)->owner == owner)
            release(entry_at(i));
    pthread_mutex_unlock(&watch.lock);
}

void ob_stopwatch_begin_build(void)
{
    if (own_build.depth++)
        return;
    pthread_mutex_lock(&watch.lock);
    own_build.serial = ++watch.builds_begun;
    own_build.started = ob_now();
    ob_list_append(&watch.builds, &own_build.node);
    wake();
    pthread_mutex_unlock(&watch.lock);
}

void ob_stopwatch_end_build(void)
{
    if (--own_build.depth)
        return;
    pthread_mutex_lock(&watch.lock);
    ob_list_remove(&own_build.node);
    pthread_mutex_unlock(&watch.lock);
    ob_cache_tend(&watch.worker->cache, ob_now() - own_build.started);
}
