/* The far end of a data connection, which turns steps into frames and frames into steps. */
#ifndef OB_TESTS_PEER_H
#define OB_TESTS_PEER_H

#include "input.h"
#include "wire/tls.h"

struct peer {
    struct ob_tls *tls;
    /* Lets the other end get on, while the socket is full. */
    void (*yield)(struct peer *peer);
    struct ob_buf heard; /* steps, which the owner takes */
    bool is_over;

    uint64_t sent, received;
    struct ob_buf frames, messages; /* the parts that have yet to become whole */
    struct ob_rec_step_framing framing;
};

/* In the parent: does the handshakes of all the connections that a trial may need. */
void connections_prepare(void);
/* In a trial: the two ends of one of them, which wait for nothing. False if none is left. */
bool connection_take(struct ob_tls **client, struct ob_tls **server);

/* Takes in and acknowledges what has arrived. False if there was nothing. */
bool peer_listen(struct peer *peer);
/* Steps that are not about the connection are left out. */
void peer_play(struct peer *peer, struct ob_bytes step);
void peer_send(struct peer *peer, const struct ob_message *message);

/* Appends one step from a stream socket. False at its end. */
bool step_read(int fd, struct ob_buf *out);

#endif
