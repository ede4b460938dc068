/* A program keeps what it was told of its devices, and the client checks its calls against that. So
 * a device can stand in for another only if it runs the same code, and can do all that was told. */
#include "worker/cuda/transit.h"

#include <stdio.h>

#define ATTRIBUTE(name) CU_DEVICE_ATTRIBUTE_##name

enum { WHY_BYTES = 128 };

/* The limits that can differ within one compute capability, on either driver. */
static const struct {
    CUdevice_attribute attribute;
    const char *noun;
} limits[] = {
    {ATTRIBUTE(MAX_THREADS_PER_BLOCK), "threads in a block"},
    {ATTRIBUTE(MAX_THREADS_PER_MULTIPROCESSOR), "threads on a multiprocessor"},
    {ATTRIBUTE(MAX_BLOCKS_PER_MULTIPROCESSOR), "blocks on a multiprocessor"},
    {ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK), "bytes of shared memory"},
    {ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN), "bytes of shared memory"},
    {ATTRIBUTE(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR), "bytes of shared memory"},
    {ATTRIBUTE(MULTIPROCESSOR_COUNT), "multiprocessors"},
    {ATTRIBUTE(COOPERATIVE_LAUNCH), "as its support for cooperative launches"},
};

void ob_cuda_describe_devices(const struct ob_cuda *cuda, struct ob_rec_cu_move_device *out)
{
    uint64_t used = ob_cuda_devices_with_physicals(cuda);
    const struct ob_cuda_context *context;
    for (size_t cursor = 0; (context = ob_map_next(&cuda->contexts, &cursor));)
        used |= UINT64_C(1) << context->number;
    for (uint32_t i = 0; i < cuda->device_count; i++) {
        const struct ob_cuda_told *told = &cuda->told[i];
        out[i] = (struct ob_rec_cu_move_device){
            told->name, told->granularity, told->peers, .is_used = used >> i & 1,
            .attributes = {told->attributes, CU_DEVICE_ATTRIBUTE_MAX}};
        while (cuda->devices[out[i].same_as] != cuda->devices[i])
            out[i].same_as++;
    }
}

/* A newer release may know more attributes, and an older one fewer. */
static int32_t attribute_of(const struct ob_rec_cu_move_device *device, uint32_t attribute)
{
    return attribute < device->attributes.count ? device->attributes.items[attribute] : 0;
}

static bool has_same_code(const int32_t *own, const struct ob_rec_cu_move_device *wanted, char *why)
{
    int major = attribute_of(wanted, ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR));
    int minor = attribute_of(wanted, ATTRIBUTE(COMPUTE_CAPABILITY_MINOR));
    int own_major = own[ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR)];
    int own_minor = own[ATTRIBUTE(COMPUTE_CAPABILITY_MINOR)];
    if (own_major != major || own_minor != minor)
        snprintf(why, WHY_BYTES, "has compute capability %d.%d, not %d.%d", own_major, own_minor,
                 major, minor);
    else if (ob_cuda_driver.is_portable &&
             own[ATTRIBUTE(INTEGRATED)] != attribute_of(wanted, ATTRIBUTE(INTEGRATED)))
        snprintf(why, WHY_BYTES, "%s",
                 own[ATTRIBUTE(INTEGRATED)] ? "is a CPU" : "has memory of its own, unlike a CPU");
    else
        return true;
    return false;
}

/* If not, `why` says what is wrong with the offered one. */
static bool can_stand_in(const struct ob_cuda *cuda, uint32_t offered,
                         const struct ob_rec_cu_move_device *wanted, char *why)
{
    const int32_t *own = cuda->attributes[offered];
    bool is_cpu = ob_cuda_driver.is_portable && own[ATTRIBUTE(INTEGRATED)];
    if (!has_same_code(own, wanted, why))
        return false;
    for (size_t i = 0; i < OB_COUNT_OF(limits); i++) {
        CUdevice_attribute attribute = limits[i].attribute;
        /* A CPU's processors take turns at any number of blocks. */
        if (own[attribute] < attribute_of(wanted, attribute) &&
            !(is_cpu && attribute == ATTRIBUTE(MULTIPROCESSOR_COUNT))) {
            snprintf(why, WHY_BYTES, "has %d %s, not %d", own[attribute], limits[i].noun,
                     attribute_of(wanted, attribute));
            return false;
        }
    }
    uint64_t granularity = cuda->told[offered].granularity;
    snprintf(why, WHY_BYTES, "cannot map memory in the same units");
    return !wanted->granularity || (granularity && wanted->granularity % granularity == 0);
}

/* Whether it or one that shares its real device is. */
static bool is_used(const struct ob_msg_cu_move_begin *m, uint32_t first)
{
    for (uint32_t i = first; i < m->devices.count; i++)
        if (m->devices.items[i].same_as == first && m->devices.items[i].is_used)
            return true;
    return false;
}

/* One that is not taken if possible, since two that share one cannot both be in use at a move. */
static int choose(struct ob_cuda *cuda, const struct ob_msg_cu_move_begin *m, uint32_t number,
                  uint64_t *taken)
{
    const struct ob_rec_cu_move_device *wanted = &m->devices.items[number];
    char why[WHY_BYTES];
    int choice = -1;
    for (uint32_t i = 0; i < cuda->device_count; i++) {
        uint32_t offered = (number + i) % cuda->device_count;
        if ((m->is_monitor || can_stand_in(cuda, offered, wanted, why)) &&
            (choice < 0 || (*taken >> choice & 1 && !(*taken >> offered & 1))))
            choice = (int)offered;
    }
    if (choice >= 0)
        *taken |= UINT64_C(1) << choice;
    else if (!can_stand_in(cuda, 0, wanted, why))
        OB_CUDA_REFUSE(cuda, "it has no device like %s: %s %s", wanted->name, cuda->told[0].name,
                       why);
    return choice;
}

static bool choose_all(struct ob_cuda *cuda, const struct ob_msg_cu_move_begin *m,
                       uint32_t *choices)
{
    uint64_t taken = 0;
    for (int wants_used = 1; wants_used >= 0; wants_used--) {
        for (uint32_t i = 0; i < m->devices.count; i++) {
            if (m->devices.items[i].same_as != i || is_used(m, i) != wants_used)
                continue;
            int choice = choose(cuda, m, i, &taken);
            if (choice < 0)
                return false;
            choices[i] = choice;
        }
    }
    for (uint32_t i = 0; i < m->devices.count; i++)
        choices[i] = choices[m->devices.items[i].same_as];
    return true;
}

static bool has_peers(struct ob_cuda *cuda, const struct ob_msg_cu_move_begin *m,
                      const uint32_t *choices)
{
    for (uint32_t from = 0; from < m->devices.count && !m->is_monitor; from++) {
        for (uint32_t to = 0; to < m->devices.count; to++) {
            if (m->devices.items[from].peers >> to & 1 && choices[from] != choices[to] &&
                !(cuda->told[choices[from]].peers >> choices[to] & 1)) {
                OB_CUDA_REFUSE(cuda, "its devices %u and %u are not peers, and the program's are",
                               choices[from], choices[to]);
                return false;
            }
        }
    }
    return true;
}

static void remember(struct ob_cuda_told *told, const struct ob_rec_cu_move_device *device)
{
    *told = (struct ob_cuda_told){.granularity = device->granularity, .peers = device->peers};
    snprintf(told->name, sizeof(told->name), "%s", device->name);
    for (uint32_t attribute = 0; attribute < CU_DEVICE_ATTRIBUTE_MAX; attribute++)
        told->attributes[attribute] = attribute_of(device, attribute);
}

static void renumber(struct ob_cuda *cuda, const struct ob_msg_cu_move_begin *m,
                     const uint32_t *choices)
{
    CUdevice devices[OB_MAX_DEVICES];
    int32_t attributes[OB_MAX_DEVICES][CU_DEVICE_ATTRIBUTE_MAX];
    memcpy(devices, cuda->devices, sizeof(devices));
    memcpy(attributes, cuda->attributes, sizeof(attributes));
    cuda->device_count = m->devices.count;
    for (uint32_t i = 0; i < cuda->device_count; i++) {
        cuda->offered_as[i] = choices[i];
        cuda->devices[i] = devices[choices[i]];
        memcpy(cuda->attributes[i], attributes[choices[i]], sizeof(*attributes));
        remember(&cuda->told[i], &m->devices.items[i]);
        if (ob_cuda_driver.is_portable && !m->is_monitor)
            OB_DRIVER(outboard_multiprocessors_set, cuda->devices[i],
                      cuda->told[i].attributes[ATTRIBUTE(MULTIPROCESSOR_COUNT)]);
    }
}

/* Each has a heap and limits of its own. */
static bool are_apart(struct ob_cuda *cuda, const struct ob_msg_cu_move_begin *m)
{
    for (uint32_t i = 0; i < cuda->device_count; i++) {
        for (uint32_t k = 0; k < i; k++) {
            if (cuda->devices[i] == cuda->devices[k] && is_used(m, i) && is_used(m, k)) {
                OB_CUDA_REFUSE(cuda, "it has fewer suitable devices than the program uses");
                return false;
            }
        }
    }
    return true;
}

static bool is_well_formed(const struct ob_cuda *cuda, const struct ob_msg_cu_move_begin *m)
{
    for (uint32_t i = 0; i < m->devices.count; i++) {
        uint32_t first = m->devices.items[i].same_as;
        if (first > i || m->devices.items[first].same_as != first)
            return false;
    }
    return cuda->move.has_devices ? m->devices.count == cuda->device_count
                                  : m->devices.count - 1 < OB_MAX_DEVICES &&
                                        !cuda->contexts.count && !cuda->physicals.count;
}

int ob_cuda_match_devices(struct ob_cuda *cuda, const struct ob_msg_cu_move_begin *m)
{
    static const char *const drivers[] = {"NVIDIA's CUDA driver", "the portable CUDA driver"};
    uint32_t choices[OB_MAX_DEVICES] = {0};
    if (!is_well_formed(cuda, m))
        return OB_ERR_PROTOCOL;
    if (m->is_portable != ob_cuda_driver.is_portable && !m->is_monitor) {
        OB_CUDA_REFUSE(cuda, "it has %s, and the program runs on %s",
                       drivers[ob_cuda_driver.is_portable], drivers[m->is_portable]);
        return OB_ERR_UNSUPPORTED;
    }
    if (!cuda->move.has_devices) {
        if (!choose_all(cuda, m, choices) || !has_peers(cuda, m, choices))
            return OB_ERR_UNSUPPORTED;
        renumber(cuda, m, choices);
        cuda->move.has_devices = true;
    }
    return are_apart(cuda, m) ? 0 : OB_ERR_UNSUPPORTED;
}
