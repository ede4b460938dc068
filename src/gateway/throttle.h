/* Slows down an address whose log-ins keep failing, and keeps it from filling the log. Only
 * failures come here, so a right token always works at once, whoever shares its address. */
#ifndef OB_GATEWAY_THROTTLE_H
#define OB_GATEWAY_THROTTLE_H

#include "gateway/channel.h"

#define OB_THROTTLE_REASON \
    "unknown user or token, and there have been too many failed log-ins from your address"

enum { OB_THROTTLE_ADDRESSES = 256 };

struct ob_throttle {
    struct ob_loop *loop;
    struct ob_offender {
        uint64_t network;
        int64_t forgiven; /* when all its failures will be */
        bool is_reported;
    } offenders[OB_THROTTLE_ADDRESSES];
    int64_t log_forgiven; /* likewise, for the lines about all addresses together */
    struct ob_list held;
    size_t held_count;
    bool stopped;
};

void ob_throttle_init(struct ob_throttle *throttle, struct ob_loop *loop);
/* Answers those that are held, and holds no more. */
void ob_throttle_stop(struct ob_throttle *throttle);

/* Counts a failure, and perhaps logs it. True if that address has had too many. */
bool ob_throttle_count(struct ob_throttle *throttle, const char *user, const char *peer,
                       int64_t now);
/* Refuses with OB_THROTTLE_REASON, after a pause. */
void ob_throttle_refuse(struct ob_throttle *throttle, struct ob_reply *reply);

#endif
