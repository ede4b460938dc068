/* What the three fuzzers share. Worker, client and gateway all keep state for as long as their
 * process lasts, so each input is a trial in a child process, which hands its coverage back.
 *
 * The real code is linked unchanged. The linker's --wrap puts the few hooks in. */
#ifndef OB_TESTS_TARGET_H
#define OB_TESTS_TARGET_H

#include "input.h"

#include <stdatomic.h>

/* Each fuzzer defines this. */
extern const struct target {
    const char *name;
    /* Each such message must be reached. */
    bool (*handles)(const struct ob_message_info *info);
    /* The steps that it acts on, and then 0. */
    uint16_t steps[8];
    /* Once, in the parent. */
    void (*prepare)(void);
    /* In a child, whose directory is empty. It may end with trial_end(). */
    void (*run)(struct ob_bytes input);
    /* Optional. Writes sessions that go well to DIRECTORY/NAME/. */
    void (*write_seeds)(const char *directory);
    /* Optional. Sees each message that is sent ("to") or received ("from"). */
    void (*trace)(const char *arrow, const struct ob_message *message);
    /* Optional. For the argument --relay. */
    void (*relay)(void);
} target;

/* For each type of message, over all trials. */
extern struct tally {
    atomic_uint reached[STEP_TYPES], succeeded[STEP_TYPES];
} * tally;

/* Runs it in a child, and aborts with the child's report unless all goes well. */
void trial_run(void (*run)(struct ob_bytes input), struct ob_bytes input);
_Noreturn void trial_end(void);

/* For what the harness itself needs. */
#define REQUIRE(condition) ((condition) ? (void)0 : trial_fail(#condition, __FILE__, __LINE__))
_Noreturn void trial_fail(const char *condition, const char *file, int line);

void seed_write(const char *directory, const char *target_name, const char *name,
                const struct ob_buf *steps);

/* Between target.c and trial.c: */

void trials_prepare(void);
/* Gives libFuzzer the last trial's coverage. */
void trial_report_coverage(void);
/* Gives it none, not even the parent's own. */
void trial_forget_coverage(void);

#endif
