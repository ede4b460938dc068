/* How an executor takes part in a move. All of this is for the dispatcher.
 *
 * The source describes its state as a list of records, which are messages of the executor's own
 * group. The target, a worker that has served nothing yet, is handed them in order. It must send
 * the client nothing until `arrive`: the client ignores it. */
#ifndef OB_WORKER_MOVE_H
#define OB_WORKER_MOVE_H

#include "worker/worker.h"

struct ob_mobility {
    /* At the source, in this order. */

    /* Puts the records that the target can act on while the program still runs. */
    void (*outline)(void *state);
    /* The client has stopped, perhaps in the middle of a transfer, and sends nothing more. True
     * once the device is idle and the client has been sent all that it will get from here, so
     * that outgoing transfers have had their `done`. It is asked again after every task, message
     * and `done`. */
    bool (*settle)(void *state);
    /* Puts the remaining records. Nothing changes from now on, unless `stay` is called. */
    void (*pack)(void *state);
    /* Reads the data of a record from ob_move_put_memory(). It may block on the idle device. */
    void (*fetch)(void *state, const struct ob_message *record, void *data, size_t size);
    /* The move is off, at any time after `outline`. */
    void (*stay)(void *state);

    /* At the target. */

    /* It may block on the idle device. An error refuses the move, as ob_move_refuse() does. */
    int (*unpack)(void *state, const struct ob_message *record, struct ob_bytes data);
    /* While this is true, the last record is not finished and the next one waits. It is asked as
     * `settle` is. */
    bool (*is_unpacking)(void *state);
    /* The session is here now, and the client's messages follow. */
    void (*arrive)(void *state);
};

/* Each of these copies the record, and calls the move off if it cannot. */
void ob_move_put(struct ob_worker *worker, const struct ob_message *record);
/* With data that `fetch` will be asked for: at most OB_MOVE_PIECE_BYTES. */
void ob_move_put_memory(struct ob_worker *worker, const struct ob_message *record, size_t size);
/* In `pack`, after a record that makes the target expect this incoming transfer: passes on all of
 * it that has arrived here. The client sends the rest after the move. If nothing is left, the
 * target's `done` is called before `arrive`. */
void ob_move_put_transfer(struct ob_worker *worker, const struct ob_bulk *bulk);

/* At either end: calls the move off. Only the first reason counts. The user reads it after
 * "cannot move SESSION to NAME: ", so "it" is the target. */
void ob_move_refuse(struct ob_worker *worker, const char *format, ...) OB_PRINTF(2);
/* The same, for a source that has run out of memory. */
void ob_move_lack_memory(struct ob_worker *worker);

#endif
