/* The client keeps the description that it got when it logged in. So a target renumbers its own
 * devices to match that, and one device may stand in for several. */
#include "base/clock.h"
#include "worker/opencl/move.h"

/* What the program was told, if the session came from elsewhere. */
static struct ob_parcel told;

static uint64_t number_of(const struct ob_cl_device *device, cl_uint name)
{
    uint64_t value = 0;
    return clGetDeviceInfo(device->native, name, sizeof(value), &value, NULL) ? 0 : value;
}

struct likeness {
    struct ob_rec_cl_seen_device facts;
    char name[256];
};

static void describe(const struct ob_cl_device *device, struct likeness *out)
{
    if (clGetDeviceInfo(device->native, CL_DEVICE_NAME, sizeof(out->name), out->name, NULL))
        out->name[0] = '\0';
    out->facts = (struct ob_rec_cl_seen_device){
        .name = out->name,
        .type = number_of(device, CL_DEVICE_TYPE) & ~(uint64_t)CL_DEVICE_TYPE_DEFAULT,
        .platform = device->platform,
        .address_bits = (uint32_t)number_of(device, CL_DEVICE_ADDRESS_BITS),
        .is_little_endian = number_of(device, CL_DEVICE_ENDIAN_LITTLE),
    };
}

void ob_cl_stand_ins_put(void)
{
    if (told.encoded.size) {
        ob_move_put(ob_cl.worker, &told.message);
        return;
    }
    struct likeness own[OB_MAX_DEVICES];
    struct ob_rec_cl_seen_device devices[OB_MAX_DEVICES];
    for (uint32_t i = 0; i < ob_cl.device_count; i++) {
        describe(&ob_cl.devices[i], &own[i]);
        devices[i] = own[i].facts;
    }
    ob_move_put(ob_cl.worker, OB_CL_MOVED_DEVICES(.devices = {devices, ob_cl.device_count}));
}

struct audition {
    const struct ob_rec_cl_seen_device *parts;
    uint32_t part_count, own_count;
    struct likeness own[OB_MAX_DEVICES];
    bool is_cast[OB_MAX_DEVICES];
};

/* 0 if the program's data would mean something else there. */
static unsigned score(const struct audition *audition, uint32_t part, uint32_t own)
{
    const struct ob_rec_cl_seen_device *a = &audition->parts[part], *b = &audition->own[own].facts;
    if (a->address_bits != b->address_bits || a->is_little_endian != b->is_little_endian)
        return 0;
    return 1 + !audition->is_cast[own] + 2 * (a->type == b->type) + 4 * !strcmp(a->name, b->name);
}

static uint32_t best_on(const struct audition *audition, uint32_t part, uint32_t platform,
                        unsigned *best_score)
{
    uint32_t best = 0;
    *best_score = 0;
    for (uint32_t own = 0; own < audition->own_count; own++) {
        if (audition->own[own].facts.platform == platform &&
            score(audition, part, own) > *best_score) {
            *best_score = score(audition, part, own);
            best = own;
        }
    }
    return best;
}

/* Devices that could share a context must still be able to, so they go to one platform. */
static uint32_t best_platform(const struct audition *audition, uint32_t seen_platform)
{
    uint32_t best = 0;
    unsigned best_total = 0;
    for (uint32_t own = 0; own < audition->own_count; own++) {
        uint32_t platform = audition->own[own].facts.platform;
        unsigned total = 0;
        for (uint32_t part = 0; part < audition->part_count; part++) {
            unsigned points = 0;
            if (audition->parts[part].platform == seen_platform)
                best_on(audition, part, platform, &points);
            total += points;
        }
        if (total > best_total) {
            best_total = total;
            best = platform;
        }
    }
    return best;
}

static void cast_platform(struct audition *audition, uint32_t first, struct ob_cl_device *cast)
{
    uint32_t seen = audition->parts[first].platform, platform = best_platform(audition, seen);
    for (uint32_t part = first; part < audition->part_count; part++) {
        if (audition->parts[part].platform != seen)
            continue;
        unsigned points;
        uint32_t own = best_on(audition, part, platform, &points);
        audition->is_cast[own] = true;
        cast[part] = ob_cl.devices[own];
        if (!points)
            ob_move_refuse(ob_cl.worker, "it has no device with the pointers and byte order of %s",
                           audition->parts[part].name);
    }
}

int ob_cl_stand_ins_choose(const struct ob_message *devices)
{
    struct audition audition = {.parts = devices->cl_moved_devices.devices.items,
                                .part_count = devices->cl_moved_devices.devices.count,
                                .own_count = ob_cl.device_count};
    if (told.encoded.size || audition.part_count > OB_MAX_DEVICES)
        return OB_ERR_PROTOCOL;
    for (uint32_t i = 0; i < audition.own_count; i++)
        describe(&ob_cl.devices[i], &audition.own[i]);

    struct ob_cl_device cast[OB_MAX_DEVICES] = {0};
    for (uint32_t part = 0; part < audition.part_count; part++)
        if (!cast[part].native)
            cast_platform(&audition, part, cast);
    memcpy(ob_cl.devices, cast, sizeof(cast));
    ob_cl.device_count = audition.part_count;
    return ob_parcel_copy(&told, devices);
}

uint64_t ob_cl_stand_ins_memory(void)
{
    bool is_counted[OB_MAX_DEVICES] = {0};
    uint64_t total = 0;
    for (uint32_t i = 0; i < ob_cl.device_count; i++) {
        const struct ob_cl_device *device = &ob_cl.devices[i];
        total += is_counted[device->index] ? 0 : number_of(device, CL_DEVICE_GLOBAL_MEM_SIZE);
        is_counted[device->index] = true;
    }
    return total;
}

static uint64_t time_on(const struct ob_cl_clock *clock)
{
    return clock->latest ? clock->latest + (uint64_t)(ob_now() - clock->latest_at) : 0;
}

void ob_cl_clocks_put(void)
{
    uint64_t times[OB_MAX_DEVICES];
    for (uint32_t i = 0; i < ob_cl.device_count; i++)
        times[i] = time_on(&ob_cl.devices[i].clock);
    ob_move_put(ob_cl.worker, OB_CL_MOVED_CLOCKS(.times = {times, ob_cl.device_count}));
}

int ob_cl_clocks_set(const struct ob_msg_cl_moved_clocks *clocks)
{
    if (clocks->times.count != ob_cl.device_count)
        return OB_ERR_PROTOCOL;
    for (uint32_t i = 0; i < ob_cl.device_count; i++) {
        uint64_t time = clocks->times.items[i];
        ob_cl.devices[i].clock = (struct ob_cl_clock){
            .latest = time, .latest_at = ob_now(), .earliest = time, .lacks_offset = time};
    }
    return 0;
}

/* The first command that is timed after a move shows how the new device's clock stands. */
void ob_cl_clock_adjust(struct ob_cl_device *device, uint64_t *times, uint32_t count)
{
    while (device->parent)
        device = device->parent;
    struct ob_cl_clock *clock = &device->clock;
    uint64_t last = 0;
    for (uint32_t i = 0; i < count; i++)
        last = OB_MAX(last, times[i]);
    if (!last)
        return;
    if (clock->lacks_offset)
        clock->offset = time_on(clock) - last;
    clock->lacks_offset = false;

    for (uint32_t i = 0; i < count; i++)
        times[i] = times[i] ? OB_MAX(times[i] + clock->offset, clock->earliest) : 0;
    if (last + clock->offset > clock->latest) {
        clock->latest = last + clock->offset;
        clock->latest_at = ob_now();
    }
}
