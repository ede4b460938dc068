/* Devices of several servers, in the order that a program sees them. */
#ifndef OB_CLIENT_LINEUP_H
#define OB_CLIENT_LINEUP_H

#include "client/server.h"

struct ob_lineup_device {
    const char *server_name;
    const struct ob_rec_device *description;
    uint32_t server; /* its server's place in the selection */
    uint32_t index;  /* its own among that server's devices; its id is SERVER_NAME:INDEX */
};

/* Owns the array and borrows what its members point to. Zeroed memory is an empty line-up. */
struct ob_lineup {
    struct ob_lineup_device *devices;
    size_t count;
};

int ob_lineup_add(struct ob_lineup *lineup, struct ob_lineup_device device);
/* GPUs first and CPUs last; within a kind the least loaded first, then as the servers are listed.
 */
void ob_lineup_sort(struct ob_lineup *lineup);
/* Keeps the devices that `names` ask for, in that order. A name is an id, else a server's name,
 * else a kind, else a part of a device's name. One that matches nothing is an error. */
int ob_lineup_choose(struct ob_lineup *lineup, const char *const *names, size_t count,
                     struct ob_error *error);
void ob_lineup_fini(struct ob_lineup *lineup);

const char *ob_lineup_kind_name(uint8_t kind);
/* False for the place of a device that the server keeps from this user. */
bool ob_lineup_is_offered(const struct ob_rec_device *device);

#endif
