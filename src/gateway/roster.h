/* What is known of running sessions, from the database and their workers' figures. None of it needs
 * a gateway, so commands on the server's machine use it too. */
#ifndef OB_GATEWAY_ROSTER_H
#define OB_GATEWAY_ROSTER_H

#include "base/hex.h"
#include "gateway/state.h"
#include "wire/handover.h"

struct ob_label {
    char text[OB_HEX_SIZE(OB_LABEL_BYTES)];
};

struct ob_device_list {
    char text[OB_MAX_SERVER_DEVICES * sizeof("127")];
};

/* The name by which users know a session. */
struct ob_label ob_label_of(const uint8_t *session);
/* Such as "0,2". */
struct ob_device_list ob_device_list_of(const struct ob_figures *figures);
/* In nanoseconds, or 0 once it is gone. */
int64_t ob_cpu_time_of(const struct ob_process *worker);
/* `cpu_time` is in nanoseconds. The worker's own figure for it is not used. */
struct ob_usage ob_usage_of(const struct ob_figures *figures, int64_t cpu_time);

/* That user's running sessions, or with a null user, everyone's. They live in `arena`. */
int ob_roster_list(struct ob_state *state, const char *user, struct ob_arena *arena,
                   struct ob_msg_session_roster *roster, struct ob_error *error);
/* Records why a session ends, and kills its worker. A gateway settles it, now or later. */
int ob_roster_end(struct ob_store *store, const uint8_t *session, enum ob_end end,
                  const char *reason, struct ob_error *error);

#endif
