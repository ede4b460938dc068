/* A fuzzer's main(). It takes libFuzzer's arguments, after one of its own or none:
 *
 *   --seeds DIRECTORY   writes the seeds to DIRECTORY/NAME/, and does nothing else
 *   --blind             ignores coverage, which threads make vary, so that a run can be repeated
 *   --relay             for the client's --seeds
 *
 * After fuzzing it counts the handlers, and fails if one was never reached. */
#include "target.h"

#include "base/file.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_TRIES = 12 };

int LLVMFuzzerRunDriver(int *argc, char ***argv, int (*test)(const uint8_t *data, size_t size));
void __real_ob_message_trace(const char *peer, const char *arrow, const struct ob_message *message);

/* A blind run keeps each seed by giving it a feature of its own. */
__attribute__((used, section("__libfuzzer_extra_counters"))) static uint8_t seed_features[1024];
static bool is_blind, has_mutated;

static bool has_handler(unsigned type)
{
    const struct ob_message_info *info = ob_message_info(type);
    return info && target.handles(info);
}

static bool is_wanted(unsigned type)
{
    for (const uint16_t *step = target.steps; *step; step++)
        if (*step == type)
            return true;
    return has_handler(type);
}

/* Every message is traced on its way to its handler. */
void __wrap_ob_message_trace(const char *peer, const char *arrow, const struct ob_message *message)
{
    if (strcmp(arrow, "from") == 0)
        tally->reached[message->type]++;
    if (target.trace)
        target.trace(arrow, message);
    __real_ob_message_trace(peer, arrow, message);
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t limit, unsigned seed)
{
    struct ob_buf out = {0};
    has_mutated = true;
    input_mutate((struct ob_bytes){bytes, size}, is_wanted, seed, &out);
    if (out.size && out.size <= limit)
        memcpy(bytes, out.data, size = out.size);
    ob_buf_fini(&out);
    return size;
}

__attribute__((no_sanitize("address"))) static int test(const uint8_t *data, size_t size)
{
    static size_t seeds;
    trial_run(target.run, (struct ob_bytes){data, size});
    if (!is_blind) {
        trial_report_coverage();
        return 0;
    }
    trial_forget_coverage();
    if (!has_mutated)
        seed_features[seeds++ % sizeof(seed_features)] = 1;
    return 0;
}

static size_t list_missing(const atomic_uint *counts, const char *title)
{
    size_t missing = 0;
    for (const struct shape *const *shape = shapes; *shape; shape++)
        if (has_handler((*shape)->type) && !counts[(*shape)->type])
            printf("%s %s", missing++ ? "" : title, (*shape)->name);
    printf(missing ? "\n" : "");
    return missing;
}

static void count_handlers(void)
{
    if (!has_mutated)
        return;
    size_t all = 0;
    for (const struct shape *const *shape = shapes; *shape; shape++)
        all += has_handler((*shape)->type);
    size_t unreached = list_missing(tally->reached, "Never reached:");
    size_t failing = list_missing(tally->succeeded, "Never succeeded:");
    printf("%s: reached %zu of %zu handlers, and %zu ran to success\n", target.name,
           all - unreached, all, all - failing);
    fflush(stdout);
    if (unreached)
        _Exit(1);
}

void seed_write(const char *directory, const char *target_name, const char *name,
                const struct ob_buf *steps)
{
    char *folder = ob_format("%s/%s", directory, target_name);
    char *path = ob_format("%s/%s", folder, name);
    REQUIRE(!ob_directory_create(folder, NULL));
    REQUIRE(!ob_file_replace(path, steps->data, steps->size, false, NULL));
    free(path);
    free(folder);
}

/* Whether the session has a message of the same group, and so the objects that this one needs. */
static bool suits(struct ob_bytes session, unsigned type)
{
    for (struct ob_bytes step; step_take(&session, &step);)
        if (has_handler(step_type(step)) &&
            ob_message_info(step_type(step))->group == ob_message_info(type)->group)
            return true;
    return false;
}

/* Puts the message into one session after another, until its handler succeeds. */
static void invent_seed(const char *directory, const struct shape *shape,
                        const struct ob_buf *sessions, size_t count)
{
    struct ob_buf best = {0};
    for (unsigned try = 0, left = MOST_TRIES; left && try < MOST_TRIES * count; try++) {
        struct ob_bytes session = {sessions[try % count].data, sessions[try % count].size};
        if (tally->reached[shape->type] && !suits(session, shape->type))
            continue;
        left -= tally->reached[shape->type] > 0;
        struct ob_buf steps = {0};
        unsigned reached = tally->reached[shape->type];
        input_extend(session, shape, shape->type * 1000 + try, &steps);
        trial_run(target.run, (struct ob_bytes){steps.data, steps.size});
        bool is_better = tally->reached[shape->type] > reached;
        ob_buf_fini(is_better ? &best : &steps);
        best = is_better ? steps : best;
        if (tally->succeeded[shape->type])
            break;
    }
    if (best.size)
        seed_write(directory, target.name, shape->name, &best);
    ob_buf_fini(&best);
}

static void write_seeds(const char *directory)
{
    if (target.write_seeds)
        target.write_seeds(directory);
    memset(tally, 0, sizeof(*tally));

    glob_t found;
    struct ob_buf sessions[32] = {0};
    char *pattern = ob_format("%s/%s/session-*", directory, target.name);
    REQUIRE(!glob(pattern, 0, NULL, &found) && found.gl_pathc <= OB_COUNT_OF(sessions));
    for (size_t i = 0; i < found.gl_pathc; i++) {
        REQUIRE(!ob_file_read(found.gl_pathv[i], OB_MIB, &sessions[i], NULL));
        trial_run(target.run, (struct ob_bytes){sessions[i].data, sessions[i].size});
    }
    for (const struct shape *const *shape = shapes; *shape; shape++)
        if (has_handler((*shape)->type) && !tally->succeeded[(*shape)->type])
            invent_seed(directory, *shape, sessions, found.gl_pathc);
    for (size_t i = 0; i < found.gl_pathc; i++)
        ob_buf_fini(&sessions[i]);
    globfree(&found);
    free(pattern);
}

int __wrap_main(int argc, char **argv)
{
    const char *first = argc > 1 ? argv[1] : "";
    trials_prepare();
    target.prepare();
    if (strcmp(first, "--relay") == 0) {
        target.relay();
        return 0;
    }
    if (strcmp(first, "--seeds") == 0 && argc == 3) {
        char *directory = realpath(argv[2], NULL);
        REQUIRE(directory);
        write_seeds(directory);
        free(directory);
        return 0;
    }
    is_blind = strcmp(first, "--blind") == 0;
    /* libFuzzer would watch its memory from a thread, and a trial that is forked while that thread
     * holds one of the sanitizer's locks would hang. */
    static char **arguments;
    REQUIRE((arguments = calloc(argc + 2, sizeof(*arguments))));
    arguments[0] = argv[0];
    arguments[1] = "-rss_limit_mb=0";
    memcpy(arguments + 2, argv + 1 + is_blind, (argc - 1 - is_blind) * sizeof(*argv));
    argc += 1 - is_blind;
    argv = arguments;
    atexit(count_handlers);
    return LLVMFuzzerRunDriver(&argc, &argv, test);
}
