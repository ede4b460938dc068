/* Moves a session to another server, when its worker passes on such a wish. The front end goes on
 * using the same session and link, and notices only a pause. protocol/move.protocol has the steps.
 *
 *   move.c        the steps, on a thread of the move's own
 *   move_relay.c  what the two workers say, and the items from one to the other */
#ifndef OB_CLIENT_MOVE_H
#define OB_CLIENT_MOVE_H

#include "client/session_private.h"

/* One lock guards all that changes here, and every session's `move`. It may be held while sending.
 */
struct ob_move {
    struct ob_list node;
    struct ob_session *session; /* the program's */
    struct ob_session *standby; /* on the target; after the commit, on the source */
    uint64_t number;
    char target[sizeof((struct ob_server){0}.name)];
    int64_t timeout;

    unsigned references; /* the thread's, and one for each piece that a link has */
    struct ob_list spares;
    uint64_t untaken; /* the cost of items on their way to the target */
    uint64_t bytes;
    bool is_round_over, is_committed, has_arrived, has_left, has_failed;
    struct ob_error failure, notice; /* the target may explain a refusal beforehand */
    int64_t progressed_at, held_at, settled_at;
};

/* For sessions. */

/* A message of the move's group from either worker, or any message to a standby. */
int ob_move_receive(struct ob_session *session, const struct ob_message *message);
void ob_move_on_lost(struct ob_session *session, const char *reason);
/* Calls off any move of the session, and returns once that has let go of it. */
void ob_move_forget(struct ob_session *session);
/* The process is ending: calls all moves off, and gives them a moment to clear up. */
void ob_moves_stop(void);
void ob_moves_after_fork(void);

/* Between the two files. All but the first need the lock. */

int ob_move_start(struct ob_session *session, const struct ob_msg_move_wanted *wanted);
void ob_moves_lock(void);
void ob_moves_unlock(void);
void ob_move_note_progress(struct ob_move *move);
/* Only the first reason counts. */
void ob_move_fail(struct ob_move *move, const char *format, ...) OB_PRINTF(2);
void ob_move_drop(struct ob_move *move);

#endif
