/* Keeps the session within its user's limits on devices, memory and objects, and tells the user of
 * each refusal. A kernel on a CPU device can undo all this, so the gateway keeps watch as well.
 *
 * All of it belongs to the dispatcher. A device is an executor's, by its index in the offer. */
#ifndef OB_WORKER_QUOTA_H
#define OB_WORKER_QUOTA_H

#include "wire/handover.h"
#include "worker/worker.h"

/* Before the executors start. Nothing is opened later. */
int ob_quota_open(struct ob_worker *worker, const struct ob_rec_quota *rules,
                  struct ob_error *error);
/* False if the user may have nothing but processors. */
bool ob_quota_allows_cards(const struct ob_rec_quota *quota);

/* For each device that an executor finds, once it has filled in the offer's next entry. If the user
 * may have the device, this counts it in, with its memory cut to the limit. */
bool ob_quota_admit(const struct ob_executor *executor, struct ob_offer *offer);
/* Whether any was kept from the user. */
bool ob_quota_hides_devices(void);

/* Counts memory against the user, before it is allocated. False if that would pass the limit. */
bool ob_quota_take(const struct ob_executor *executor, uint32_t index, uint64_t bytes);
void ob_quota_give(const struct ob_executor *executor, uint32_t index, uint64_t bytes);
/* The most that the user may have, and what ob_quota_take() would grant now. Or OB_UNLIMITED. */
uint64_t ob_quota_limit(const struct ob_executor *executor, uint32_t index);
uint64_t ob_quota_room(const struct ob_executor *executor, uint32_t index);
/* Sets aside up to `wanted` more bytes, in place of any earlier promise, so that the client can
 * allocate them without asking. Returns how many. */
uint64_t ob_quota_promise(const struct ob_executor *executor, uint32_t index, uint64_t wanted);

/* The executor now has that many objects. Past the limit, this ends the session. */
void ob_quota_count_objects(const struct ob_executor *executor, uint64_t count);
/* Ends the session if its client has left too many answers unread. From any thread. */
void ob_quota_check_unread(void);

#endif
