/* The servers that this process should use, with a session on each, and their devices in the
 * order that the program should see. This is where an API's front end starts. */
#ifndef OB_CLIENT_FLEET_H
#define OB_CLIENT_FLEET_H

#include "client/session.h"

struct ob_fleet_member {
    struct ob_server server;
    struct ob_parcel welcome;
    struct ob_session *session; /* it may since have moved to another server */
    enum ob_api api;
};

struct ob_fleet_device {
    struct ob_fleet_member *member;
    uint32_t index; /* in that server's description for the API */
};

struct ob_fleet {
    struct ob_fleet_member *members; /* only those with a device below */
    size_t member_count;
    struct ob_fleet_device *devices;
    size_t device_count;
};

/* Reaches all the servers at once, and tells the user in one line about each that is unusable.
 * The fleet may be empty. It is so, silently, inside a worker. It lasts as long as the process. */
void ob_fleet_open(struct ob_fleet *fleet, enum ob_api api);

/* Logs in again where a session was lost, replacing all three. The old session stays the caller's,
 * to close when no thread uses it. On failure the user is told, and nothing changes. */
int ob_fleet_renew(struct ob_fleet_member *member);

#endif
