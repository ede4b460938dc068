/* Shares the processors between users, and not between sessions, with no help from cgroups. */
#ifndef OB_GATEWAY_PRIORITY_H
#define OB_GATEWAY_PRIORITY_H

#include "gateway/process.h"

/* Zeroed memory is a worker as it starts. */
struct ob_priority {
    int wanted;
    int of_threads, of_group; /* as set so far */
};

/* The nice value at which that many workers together weigh about as much as one. */
int ob_priority_for(unsigned workers);
/* Brings it to the wanted value, as far as we are allowed. False if the system wants a pause of
 * 100 ms before this or any other is tried again. */
bool ob_priority_apply(struct ob_priority *priority, const struct ob_process *worker);
/* Makes it the first to be killed when the machine runs out of memory. */
void ob_priority_make_expendable(const struct ob_process *worker);

#endif
