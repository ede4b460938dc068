/* The gateway's side of wire/handover.h: starting workers and reaching them.
 *
 * Under the state directory, a worker lives in sessions/ID, listens on sessions/ID.socket and keeps
 * its figures in sessions/ID.figures. Those two are outside its directory, so that a worker
 * confined to that cannot replace them. */
#ifndef OB_GATEWAY_WORKERS_H
#define OB_GATEWAY_WORKERS_H

#include "gateway/end.h"
#include "gateway/process.h"
#include "wire/handover.h"
#include "wire/message.h"

struct ob_workers {
    char *program;
    char *directory; /* sessions/ */
    int directory_fd;
};

/* Call ob_workers_fini() whatever the result. */
int ob_workers_init(struct ob_workers *workers, const char *state, struct ob_error *error);
void ob_workers_fini(struct ob_workers *workers);

/* On success the caller owns *answer_fd, from which the worker's answer can be read without
 * blocking, and calls ob_workers_clean() once the process has ended. */
int ob_workers_start(struct ob_workers *workers, const struct ob_msg_worker_start *start,
                     bool dies_with_us, struct ob_process *process, int *answer_fd,
                     struct ob_error *error);
/* Gives that session's worker a copy of a socket, without waiting. */
int ob_workers_pass(struct ob_workers *workers, const uint8_t *session, int fd,
                    struct ob_error *error);
/* As the worker tells them, or zeros. `state` is the state directory. It needs no gateway. */
void ob_workers_read_figures(const char *state, const uint8_t *session, struct ob_figures *figures);

/* Where that session's worker lives. The caller frees it. */
char *ob_workers_directory(const char *state, const uint8_t *session);

/* Says why a worker ended, in words for its user, from siginfo_t's si_code (0 if it is unknown) and
 * si_status. */
enum ob_end ob_workers_explain(int code, int status, struct ob_error *reason);

/* Removes one session's files. It does not wait for those that the worker made. */
void ob_workers_clean(struct ob_workers *workers, const uint8_t *session);
/* Removes the files of every session that `keep` does not want. */
void ob_workers_sweep(struct ob_workers *workers,
                      bool (*keep)(void *context, const uint8_t *session), void *context);

#endif
