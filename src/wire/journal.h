/* The data frames that have been sent and not yet acknowledged, kept to be sent again. */
#ifndef OB_WIRE_JOURNAL_H
#define OB_WIRE_JOURNAL_H

#include "base/list.h"
#include "wire/protocol.h"

struct ob_frame {
    struct ob_list node;
    uint64_t number, channel;
    enum ob_packing packing;
    size_t size;
    int64_t sent_at;
    const void *data; /* `storage`, or memory borrowed from a transfer */
    void *storage;
};

struct ob_journal {
    struct ob_list frames;
    struct ob_list *unsent; /* the first frame not yet written to this connection */
    uint64_t last_number;
    size_t bytes;         /* what the frames cost */
    size_t message_bytes; /* the share of channel 0 */
    size_t shared_frames; /* those that hold a slot of the ring */
    void *spare;          /* a chain of full-size storage: fresh memory costs a fault per page */
};

void ob_journal_init(struct ob_journal *journal);
/* After the structure has been copied here from `old`. */
void ob_journal_rehome(struct ob_journal *journal, const struct ob_journal *old);
/* Leaves it empty. */
void ob_journal_fini(struct ob_journal *journal);

/* Numbers a new frame, which holds a copy of the payload unless it may `borrow` it. Returns 0 or
 * OB_ERR_MEMORY. */
int ob_journal_add(struct ob_journal *journal, uint64_t channel, enum ob_packing packing,
                   struct ob_bytes payload, bool borrow);
/* Copies whatever the channel's frames still borrow. Returns 0 or OB_ERR_MEMORY. */
int ob_journal_keep(struct ob_journal *journal, uint64_t channel);
bool ob_journal_borrows(const struct ob_journal *journal);
/* Drops the frames up to `number`. OB_ERR_PROTOCOL if that one was never sent. Sets *sent_at to the
 * time of the newest among them, if there is one. */
int ob_journal_acknowledge(struct ob_journal *journal, uint64_t number, int64_t *sent_at);

/* The next frame to write, or null. After a rewind, that is all of them again. */
const struct ob_frame *ob_journal_next(struct ob_journal *journal);
void ob_journal_rewind(struct ob_journal *journal);

static inline bool ob_journal_has_unsent(const struct ob_journal *journal)
{
    return journal->unsent != &journal->frames;
}

#endif
