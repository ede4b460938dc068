#include "worker/quota.h"

#include "base/units.h"
#include "worker/core.h"
#include "worker/tally.h"

#include <inttypes.h>
#include <stdio.h>

/* What is promised to a session is lost to the user's others, so promises stay small: one is at
 * most this fraction of the limit, and all together at most that. */
enum { ONE_PROMISE = 32, ALL_PROMISES = 8 };
#define PROMISE_UNIT (32 * OB_MIB)
/* The most objects that come or go before the tally hears of it. */
enum { OBJECT_SLACK = 1024 };

/* One of the machine's devices, which either API or both may reach. */
struct device {
    char name[sizeof((struct ob_offered_device){0}.name)];
    bool is_found_by[OB_EXECUTORS];
    uint64_t limit, held, promised;
    bool has_refused;
};

static struct {
    struct ob_worker *worker;
    struct ob_rec_quota rules;
    struct ob_tally tally;
    struct device devices[OB_EXECUTORS * OB_MAX_DEVICES];
    uint32_t device_count;
    bool hides_devices;
    struct device *offered[OB_EXECUTORS][OB_MAX_DEVICES];
    uint64_t objects[OB_EXECUTORS], objects_written, object_slack;
} quota;

static size_t api_of(const struct ob_executor *executor)
{
    return executor == &ob_cuda_executor ? OB_CUDA : OB_OPENCL;
}

static uint32_t place_of(const struct device *device)
{
    return (uint32_t)(device - quota.devices);
}

int ob_quota_open(struct ob_worker *worker, const struct ob_rec_quota *rules,
                  struct ob_error *error)
{
    quota.worker = worker;
    quota.rules = *rules;
    return *rules->tally ? ob_tally_open(&quota.tally, rules->tally, error) : 0;
}

/* Devices */

bool ob_quota_allows_cards(const struct ob_rec_quota *rules)
{
    return rules->device_numbers || rules->device_kinds & ~(1 << OB_DEVICE_KIND_CPU);
}

/* Both APIs give a card the same name, and list equal cards in the same order. */
static struct device *find_or_add(size_t api, const struct ob_offered_device *offered)
{
    struct device *device = quota.devices, *end = device + quota.device_count;
    while (device < end && (device->is_found_by[api] || strcmp(device->name, offered->name) != 0))
        device++;
    if (device == quota.devices + OB_COUNT_OF(quota.devices))
        return NULL;
    if (device == end) {
        uint8_t percent = quota.rules.device_percent;
        quota.device_count++;
        memcpy(device->name, offered->name, sizeof(device->name));
        device->limit =
            percent ? offered->memory / OB_MIB * percent / 100 * OB_MIB : quota.rules.device_bytes;
        if (percent == 100 || device->limit >= offered->memory)
            device->limit = OB_UNLIMITED;
    }
    device->is_found_by[api] = true;
    return device;
}

static bool is_allowed(uint32_t place, enum ob_device_kind kind)
{
    return quota.rules.device_kinds >> kind & 1 ||
           (place < 64 && quota.rules.device_numbers >> place & 1);
}

bool ob_quota_admit(const struct ob_executor *executor, struct ob_offer *offer)
{
    struct ob_offered_device *offered = &offer->devices[offer->device_count];
    struct device *device = find_or_add(api_of(executor), offered);
    if (!device || !is_allowed(place_of(device), offered->kind)) {
        quota.hides_devices = true;
        return false;
    }
    offered->place = place_of(device);
    offered->memory = OB_MIN(offered->memory, device->limit);
    quota.offered[api_of(executor)][offer->device_count++] = device;
    return true;
}

bool ob_quota_hides_devices(void)
{
    return quota.hides_devices;
}

/* Memory */

static uint64_t subtract(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

static void write_claim(const struct device *device, uint64_t more)
{
    ob_tally_write(&quota.tally, OB_TALLY_CLAIMED(place_of(device)), device->held + more);
    ob_tally_write(&quota.tally, OB_TALLY_PROMISED(place_of(device)), device->promised);
}

static uint64_t room_on(const struct device *device)
{
    uint64_t others = ob_tally_others(&quota.tally, OB_TALLY_CLAIMED(place_of(device)));
    return subtract(device->limit, others + device->held);
}

static uint64_t true_room_on(const struct device *device)
{
    ob_tally_sweep(&quota.tally);
    return room_on(device);
}

/* The claim comes before the look, so that two sessions cannot both take the last of the room. */
static bool claim(const struct device *device, uint64_t bytes)
{
    if (bytes <= device->promised)
        return true;
    if (bytes > device->limit)
        return false;
    write_claim(device, bytes);
    return bytes <= room_on(device) || bytes <= true_room_on(device);
}

/* Once, since programs probe for the most that they can get. */
static void tell_refusal(struct device *device, uint64_t bytes)
{
    if (device->has_refused)
        return;
    device->has_refused = true;
    struct ob_error notice;
    ob_error_set(&notice,
                 "refused %s of memory: your sessions have %s left of their limit of %s on that "
                 "device (device_memory)",
                 ob_units_size(bytes).text, ob_units_size(room_on(device)).text,
                 ob_units_size(device->limit).text);
    ob_link_send(quota.worker->link, OB_NOTICE(.text = notice.text));
}

bool ob_quota_take(const struct ob_executor *executor, uint32_t index, uint64_t bytes)
{
    struct device *device = quota.offered[api_of(executor)][index];
    bool is_granted = device->limit == OB_UNLIMITED || claim(device, bytes);
    if (is_granted) {
        device->held += bytes;
        device->promised = subtract(device->promised, bytes);
        ob_worker_count_memory(quota.worker, executor, index, (int64_t)bytes);
    } else {
        tell_refusal(device, bytes);
    }
    write_claim(device, device->promised);
    return is_granted;
}

void ob_quota_give(const struct ob_executor *executor, uint32_t index, uint64_t bytes)
{
    struct device *device = quota.offered[api_of(executor)][index];
    device->held -= bytes;
    write_claim(device, device->promised);
    ob_worker_count_memory(quota.worker, executor, index, (int64_t)-bytes);
}

uint64_t ob_quota_limit(const struct ob_executor *executor, uint32_t index)
{
    return quota.offered[api_of(executor)][index]->limit;
}

uint64_t ob_quota_room(const struct ob_executor *executor, uint32_t index)
{
    const struct device *device = quota.offered[api_of(executor)][index];
    return device->limit == OB_UNLIMITED ? OB_UNLIMITED : true_room_on(device);
}

uint64_t ob_quota_promise(const struct ob_executor *executor, uint32_t index, uint64_t wanted)
{
    struct device *device = quota.offered[api_of(executor)][index];
    if (device->limit == OB_UNLIMITED)
        return wanted;
    uint64_t room = true_room_on(device);
    uint64_t others = ob_tally_others(&quota.tally, OB_TALLY_PROMISED(place_of(device)));
    uint64_t share =
        OB_MIN(device->limit / ONE_PROMISE, subtract(device->limit / ALL_PROMISES, others));
    uint64_t bytes = OB_MIN(wanted, OB_MIN(share, room) / PROMISE_UNIT * PROMISE_UNIT);
    if (claim(device, bytes))
        device->promised = bytes;
    write_claim(device, device->promised);
    return device->promised;
}

/* Objects and answers */

static uint64_t objects_of_all(uint64_t own)
{
    return own + ob_tally_others(&quota.tally, OB_TALLY_OBJECTS);
}

void ob_quota_count_objects(const struct ob_executor *executor, uint64_t count)
{
    quota.objects[api_of(executor)] = count;
    uint64_t own = quota.objects[OB_OPENCL] + quota.objects[OB_CUDA], limit = quota.rules.objects;
    uint64_t written = quota.objects_written;
    if (limit == OB_UNLIMITED ||
        (own <= written + quota.object_slack && written <= own + quota.object_slack))
        return;

    ob_tally_write(&quota.tally, OB_TALLY_OBJECTS, quota.objects_written = own);
    if (objects_of_all(own) > limit)
        ob_tally_sweep(&quota.tally);
    uint64_t all = objects_of_all(own);
    quota.object_slack = OB_MIN(subtract(limit, all) / 64, OBJECT_SLACK);
    if (all <= limit || own < written)
        return;
    /* Dying takes a while, and meanwhile the user's other sessions must not be ended for these. */
    ob_tally_write(&quota.tally, OB_TALLY_OBJECTS, 0);
    struct ob_error reason;
    ob_error_set(&reason, "your sessions passed their limit of %" PRIu64 " objects (objects)",
                 limit);
    ob_worker_exit(quota.worker, OB_WORKER_OBJECTS, reason.text);
}

void ob_quota_check_unread(void)
{
    if (ob_link_queued_bytes(quota.worker->link) <= quota.rules.unread_bytes)
        return;
    struct ob_error reason;
    ob_error_set(&reason, "the program left more than %s of answers and output unread",
                 ob_units_size(quota.rules.unread_bytes).text);
    ob_worker_exit(quota.worker, OB_WORKER_UNREAD, reason.text);
}
