/* A client's link and a worker's, in one process, joined by a relay that cuts them apart. */
#ifndef OB_TESTS_WIRE_PAIR_H
#define OB_TESTS_WIRE_PAIR_H

#include "wire/identity.h"
#include "wire/link.h"

#include <pthread.h>
#include <stdatomic.h>

typedef int receiver(void *context, const struct ob_message *message, struct ob_bytes encoded);

struct pair {
    /* Set before pair_open(). The hooks' context is the pair. */
    receiver *client_receives, *worker_receives;
    uint64_t seed;
    size_t bytes_between_cuts; /* at most; 0 for a connection that holds */
    bool shares_memory;
    bool is_patient; /* the client never takes silence for a break */

    struct ob_link *client, *worker;
    atomic_int connections, breaks_seen_by_worker, worker_close_status;
    struct ob_identity identity;
    pthread_t dispatcher;
};

void pair_open(struct pair *pair);
void pair_close(struct pair *pair);

/* Opens a connection to the worker's link, and returns the client's end. Null if it was cut. */
struct ob_tls *pair_dial(struct pair *pair);

#endif
