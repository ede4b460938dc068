/* Waiting on the network, in a way that another thread can call off. */
#ifndef OB_WIRE_WAIT_H
#define OB_WIRE_WAIT_H

#include <poll.h>
#include <stdatomic.h>
#include <stdint.h>

/* Soon after *flag is set, this thread's waits for names, sockets and TLS end as though their
 * deadlines had passed. The flag must outlive the thread. */
void ob_waits_end_with(const atomic_bool *flag);

/* The time until which a wait may sleep before it asks again, or 0 if it is over. */
int64_t ob_wait_next_look(int64_t deadline);

/* poll(), to a deadline and through signals. */
int ob_wait_poll(struct pollfd *watched, nfds_t count, int64_t deadline);

#endif
