/* getaddrinfo() takes as long as a silent name server likes, so names are looked up on a thread
 * that the caller can walk away from. */
#include "wire/resolve.h"

#include "base/clock.h"
#include "base/thread.h"
#include "wire/wait.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

struct lookup {
    atomic_int owners;
    sem_t finished;
    struct ob_address address;
    struct addrinfo *found;
    atomic_int result; /* publishes `found` in a way that ThreadSanitizer can see */
};

static int look_up(const struct ob_address *address, int flags, struct addrinfo **found)
{
    char port[8];
    snprintf(port, sizeof(port), "%u", address->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV | flags};
    return getaddrinfo(address->host, port, &hints, found);
}

static void release(struct lookup *lookup)
{
    if (--lookup->owners)
        return;
    if (lookup->found)
        freeaddrinfo(lookup->found);
    sem_destroy(&lookup->finished);
    free(lookup);
}

static void *run_lookup(void *argument)
{
    struct lookup *lookup = argument;
    lookup->result = look_up(&lookup->address, 0, &lookup->found);
    sem_post(&lookup->finished);
    release(lookup);
    return NULL;
}

static int await_lookup(struct lookup *lookup, int64_t deadline, struct addrinfo **found)
{
    struct timespec until;
    do {
        int64_t next_look = ob_wait_next_look(deadline);
        if (!next_look)
            return EAI_AGAIN;
        until = ob_timespec(next_look);
    } while (sem_clockwait(&lookup->finished, CLOCK_MONOTONIC, &until));
    int result = lookup->result;
    *found = lookup->found;
    lookup->found = NULL;
    return result;
}

int ob_address_resolve(const struct ob_address *address, int64_t deadline, struct addrinfo **found,
                       struct ob_error *error)
{
    if (look_up(address, AI_NUMERICHOST, found) == 0)
        return 0;

    struct lookup *lookup = calloc(1, sizeof(*lookup));
    if (!lookup)
        return ob_fail_memory(error);
    lookup->owners = 2;
    lookup->address = *address;
    sem_init(&lookup->finished, 0, 0);
    if (ob_thread_start(NULL, "outboard-lookup", run_lookup, lookup)) {
        free(lookup);
        return ob_fail(error, OB_ERR_SYSTEM, "cannot start a thread");
    }
    int result = await_lookup(lookup, deadline, found);
    release(lookup);
    if (result)
        return ob_fail(error, OB_ERR_NETWORK, "cannot find the host %s: %s", address->host,
                       gai_strerror(result));
    return 0;
}
