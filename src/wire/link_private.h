/* The inside of a link, shared by its files:
 *
 *   link.c          its life, and its connections
 *   link_send.c     messages and transfers into frames
 *   link_receive.c  frames into messages and transfers
 *   link_pump.c     which thread does the I/O, and how the others wait
 *   link_exchange.c holding back, and changing peers
 *   link_keeper.c   the link's own thread: delayed flushes, heartbeats, reconnecting
 *
 * Any thread may write. Only the one that is `pumping` reads and runs hooks. All functions here
 * are called with the lock held; those that run hooks drop it meanwhile. */
#ifndef OB_WIRE_LINK_PRIVATE_H
#define OB_WIRE_LINK_PRIVATE_H

#include "base/map.h"
#include "wire/compression.h"
#include "wire/journal.h"
#include "wire/link.h"
#include "wire/pace.h"
#include "wire/ring.h"
#include "wire/tls.h"

#include <pthread.h>
#include <stdatomic.h>

/* Enough for 1 Gbit at 130 ms. */
#define OB_JOURNAL_BYTES (16 * OB_MIB)
/* How far a producer may run ahead of the receiver's finished work. */
#define OB_WINDOW_BYTES (32 * OB_MIB)

struct ob_link {
    struct ob_link_config config;
    int wake_fd;  /* interrupts the pumping thread's sleep */
    int timer_fd; /* wakes the keeper */
    int epoll_fd; /* the keeper's: the timer, and the socket while no caller is pumping */
    bool has_keeper;
    pthread_t keeper;

    /* Read without the lock. */
    atomic_bool closed, abandoned, has_room, ticking, has_heard;
    atomic_int contenders; /* threads that want the lock */
    atomic_int pending;
    atomic_int socket_fd; /* or -1 */
    atomic_size_t queued_bytes;

    pthread_mutex_t lock; /* guards all below */
    pthread_cond_t changed;
    struct ob_tls *tls; /* null between connections */
    bool broken;        /* the keeper has yet to start reconnecting */
    bool is_reconnecting;
    int close_status;
    bool finished; /* closed, and the last hook has run */
    bool stopping;
    bool disowned; /* the host program has closed our descriptors */
    struct ob_ring ring;

    /* Apart from their transfers, `out` and `in` belong with the peer: see ob_link_exchange(). */
    struct {
        struct ob_buf messages; /* encoded; the first `framed` bytes are in the journal */
        size_t framed;
        struct ob_list transfers;
        struct ob_journal journal;
        struct ob_pace pace;
        struct ob_compressor compressor;
        struct ob_buf scratch;
        bool blocked; /* the socket is full */
        bool ack_due, ping_due;
        uint64_t peer_backlog;
    } out;

    struct {
        uint8_t raw_header[OB_FRAME_HEADER_BYTES];
        struct ob_rec_frame_header header;
        size_t header_got, payload_got;
        bool unwanted;          /* this frame's payload is dropped */
        struct ob_buf messages; /* the pumping thread's, even without the lock */
        struct ob_arena arena;  /* likewise */
        struct ob_map transfers;
        struct ob_buf packed, unpacked; /* a payload that cannot go straight to its place */
        struct ob_intake intake;
        int64_t header_time; /* 0 unless this frame is being timed */
        uint64_t last_number;
        size_t unacknowledged_bytes;
        int64_t backlog, reported_backlog;
    } in;

    struct {
        bool is_on;
        struct ob_buf messages;
    } hold;

    struct ob_list done; /* transfers whose hook is due */
    bool pumping, pump_asleep, pump_awaits_room, in_hook;
    unsigned spin_backoff, spins_to_skip; /* the pumping thread's, even without the lock */
    bool input_left;                      /* inside TLS, where epoll does not see it */
    int waiters;                          /* threads inside a wait */
    int sleepers;                         /* those of them that wait on `changed` */
    uint32_t watched;

    int64_t timer_at, tick_at, flush_delay;
    bool flush_scheduled;
    bool is_relayed;
    int silent_ticks;
    int64_t heard_at, pinged_at; /* a worker's, of its client */
};

/* link.c. Locking fails only in the child of a fork. */
bool ob_link_lock(struct ob_link *link);
void ob_link_unlock(struct ob_link *link);
void ob_link_disown_descriptors(struct ob_link *link);
/* Frees all that a finished link has no use for. */
void ob_link_shed(struct ob_link *link);
void ob_link_break(struct ob_link *link);
void ob_link_fail(struct ob_link *link, int status);
void ob_link_finish_transfer(struct ob_link *link, struct ob_bulk *bulk, int status);

/* link_send.c */
void ob_link_write_messages(struct ob_link *link);
bool ob_link_write_bulk_frame(struct ob_link *link);
bool ob_link_can_write_bulk(const struct ob_link *link);
bool ob_link_is_written(const struct ob_link *link);
void ob_link_update_room(struct ob_link *link);

/* link_receive.c. Takes in at most one frame, and says whether it did. */
bool ob_link_read_frame(struct ob_link *link);

/* link_pump.c */
void ob_link_begin_hooks(struct ob_link *link);
void ob_link_end_hooks(struct ob_link *link);
void ob_link_pump_what_is_there(struct ob_link *link);
/* Makes sure that some thread attends to whatever this one leaves undone. */
void ob_link_hand_on(struct ob_link *link);
void ob_link_interrupt_pump(struct ob_link *link);

/* link_keeper.c */
void *ob_link_keep(void *argument);
void ob_link_wake_keeper(struct ob_link *link, int64_t when);
void ob_link_schedule_flush(struct ob_link *link);
void ob_link_start_ticking(struct ob_link *link);
void ob_link_watch_socket(struct ob_link *link);

#endif
