#include "wire/wait.h"

#include "base/clock.h"
#include "base/util.h"

#include <errno.h>

#define LOOK_INTERVAL (50 * OB_MILLISECOND)

static _Thread_local const atomic_bool *called_off;

void ob_waits_end_with(const atomic_bool *flag)
{
    called_off = flag;
}

int64_t ob_wait_next_look(int64_t deadline)
{
    int64_t now = ob_now();
    if (now >= deadline || (called_off && *called_off))
        return 0;
    return called_off ? OB_MIN(deadline, now + LOOK_INTERVAL) : deadline;
}

int ob_wait_poll(struct pollfd *watched, nfds_t count, int64_t deadline)
{
    for (;;) {
        int64_t until = ob_wait_next_look(deadline);
        int ready = poll(watched, count, ob_poll_timeout(until));
        if (ready < 0 ? errno != EINTR : ready || !until)
            return ready;
    }
}
