/* Initialisation, and the devices of all servers. */
#include "cuda/driver/memory.h"

#include "base/hex.h"

#include <ctype.h>
#include <stdio.h>

static struct ob_fleet fleet;
static struct ob_cu_device *devices;
static int device_count;
static bool has_started;
static CUresult init_status = CUDA_ERROR_NOT_INITIALIZED;

/* What this library decides, whatever the device could do for a local program. */
static const struct {
    CUdevice_attribute attribute;
    int value;
} overrides[] = {
#define SET(name, value)                  \
    {                                     \
        CU_DEVICE_ATTRIBUTE_##name, value \
    }
    SET(UNIFIED_ADDRESSING, 1),
    SET(MANAGED_MEMORY, 1),
    SET(CAN_MAP_HOST_MEMORY, 1),
    SET(HOST_REGISTER_SUPPORTED, 1),
    SET(MEMORY_POOLS_SUPPORTED, 1),
    SET(INTEGRATED, 0),
    SET(CONCURRENT_MANAGED_ACCESS, 0),
    SET(PAGEABLE_MEMORY_ACCESS, 0),
    SET(PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES, 0),
    SET(DIRECT_MANAGED_MEM_ACCESS_FROM_HOST, 0),
    SET(HOST_NATIVE_ATOMIC_SUPPORTED, 0),
    SET(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 0),
    SET(READ_ONLY_HOST_REGISTER_SUPPORTED, 1),
    SET(HOST_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 0),
    SET(HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 0),
    SET(HOST_MEMORY_POOLS_SUPPORTED, 0),
    SET(HOST_NUMA_MEMORY_POOLS_SUPPORTED, 0),
    SET(MEMPOOL_SUPPORTED_HANDLE_TYPES, 0),
    SET(HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, 0),
    SET(HANDLE_TYPE_FABRIC_SUPPORTED, 0),
    SET(GENERIC_COMPRESSION_SUPPORTED, 0),
    SET(GPU_DIRECT_RDMA_SUPPORTED, 0),
    SET(DMA_BUF_SUPPORTED, 0),
    SET(IPC_EVENT_SUPPORTED, 0),
    SET(MULTICAST_SUPPORTED, 0),
    SET(TIMELINE_SEMAPHORE_INTEROP_SUPPORTED, 0),
    SET(SPARSE_CUDA_ARRAY_SUPPORTED, 0),
    SET(DEFERRED_MAPPING_CUDA_ARRAY_SUPPORTED, 0),
    SET(CAN_USE_64_BIT_STREAM_MEM_OPS, 1),
    SET(CAN_USE_STREAM_WAIT_VALUE_NOR, 1),
    SET(CAN_FLUSH_REMOTE_WRITES, 0),
    SET(COOPERATIVE_MULTI_DEVICE_LAUNCH, 0),
    SET(CLUSTER_LAUNCH, 0),
    SET(TENSOR_MAP_ACCESS_SUPPORTED, 0),
    SET(UNIFIED_FUNCTION_POINTERS, 0),
#undef SET
};

static const struct ob_rec_cu_device *description_of(const struct ob_cu_server *server,
                                                     uint32_t index)
{
    const struct ob_msg_cu_description *description = &server->description.message.cu_description;
    return index < description->devices.count ? &description->devices.items[index] : NULL;
}

static int32_t attribute_of(const struct ob_rec_cu_device *about, CUdevice_attribute attribute)
{
    return (uint32_t)attribute < about->attributes.count ? about->attributes.items[attribute] : 0;
}

/* Of the portable driver's devices, only CPUs are integrated. */
static bool is_cpu(const struct ob_cu_server *server, const struct ob_rec_cu_device *about)
{
    return server->description.message.cu_description.is_portable &&
           attribute_of(about, CU_DEVICE_ATTRIBUTE_INTEGRATED);
}

static bool init_device(struct ob_cu_device *device, struct ob_cu_server *server, uint32_t index)
{
    const struct ob_rec_cu_device *about = server ? description_of(server, index) : NULL;
    if (!about)
        return false;
    *device = (struct ob_cu_device){.server = server,
                                    .index = index,
                                    .memory = about->memory,
                                    .granularity = about->granularity,
                                    .credit = about->credit};
    snprintf(device->name, sizeof(device->name), "%s", about->name);
    memcpy(device->uuid.bytes, about->uuid, sizeof(about->uuid));
    for (uint32_t i = 0; i < OB_MIN(about->attributes.count, CU_DEVICE_ATTRIBUTE_MAX); i++)
        device->attributes[i] = about->attributes.items[i];
    device->is_cpu = is_cpu(server, about);
    for (size_t i = 0; i < OB_COUNT_OF(overrides); i++)
        device->attributes[overrides[i].attribute] = overrides[i].value;
    device->attributes[CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED] =
        ob_cu_has_window(device);
    return true;
}

/* Whether `word` is "GPU-" and the start of the UUID, with or without its dashes. */
static bool names_uuid(const char *word, size_t length, const CUuuid *uuid)
{
    char text[OB_HEX_SIZE(sizeof(uuid->bytes))];
    const char *digit = ob_hex_encode(text, (const uint8_t *)uuid->bytes, sizeof(uuid->bytes));
    if (length <= 4 || strncmp(word, "GPU-", 4) != 0)
        return false;
    for (size_t i = 4; i < length; i++)
        if (word[i] != '-' && tolower((unsigned char)word[i]) != *digit++)
            return false;
    return true;
}

/* The place of the device that a word of CUDA_VISIBLE_DEVICES names, or -1. */
static int find_visible(const char *word, size_t length, const struct ob_cu_device *all, int count)
{
    if (isdigit((unsigned char)*word)) {
        long place = strtol(word, NULL, 10);
        return place < count ? (int)place : -1;
    }
    for (int i = 0; i < count; i++)
        if (names_uuid(word, length, &all[i].uuid))
            return i;
    return -1;
}

/* CUDA's rule: the list ends at the first word that names no device. */
static CUresult choose_visible(struct ob_cu_device *all, int count)
{
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    if (!list) {
        memcpy(devices, all, count * sizeof(*all));
        device_count = count;
    }
    while (list && *(list += strspn(list, " "))) {
        size_t length = strcspn(list, ",");
        int place = find_visible(list, length, all, count);
        if (place < 0)
            break;
        if (!all[place].server)
            return CUDA_ERROR_INVALID_DEVICE;
        devices[device_count++] = all[place];
        all[place].server = NULL;
        list += length + (list[length] == ',');
    }
    return device_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

static CUresult find_devices(void)
{
    /* Never freed: hooks refer to the servers of hidden devices too. */
    static struct ob_cu_server **servers;
    ob_fleet_open(&fleet, OB_API_CUDA);
    if (!fleet.device_count)
        return CUDA_ERROR_NO_DEVICE;
    servers = calloc(fleet.member_count, sizeof(*servers));
    devices = calloc(fleet.device_count, sizeof(*devices));
    struct ob_cu_device *all = calloc(fleet.device_count, sizeof(*all));
    if (!servers || !devices || !all) {
        free(all);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }

    for (size_t i = 0; i < fleet.member_count; i++)
        ob_cu_server_create(&fleet.members[i], &servers[i]);
    int count = 0;
    for (size_t i = 0; i < fleet.device_count; i++)
        count += init_device(&all[count], servers[fleet.devices[i].member - fleet.members],
                             fleet.devices[i].index);
    CUresult status = choose_visible(all, count);
    free(all);
    return status;
}

static CUresult start(void)
{
    OB_TRY(find_devices());
    for (int i = 0; i < device_count; i++) {
        struct ob_cu_device *device = &devices[i];
        device->ordinal = i;
        device->primary.device = device;
        device->primary.handle = ob_cu_handle_create(OB_CU_CONTEXT, &device->primary);
        if (!device->primary.handle)
            return CUDA_ERROR_OUT_OF_MEMORY;
    }
    return CUDA_SUCCESS;
}

CUresult ob_cuInit(unsigned flags)
{
    if (flags)
        return CUDA_ERROR_INVALID_VALUE;
    if (!has_started) {
        has_started = true;
        init_status = start();
    }
    return init_status;
}

CUresult ob_cu_init_status(void)
{
    return init_status ? CUDA_ERROR_NOT_INITIALIZED : CUDA_SUCCESS;
}

void ob_cu_devices_abandon(void)
{
    init_status = CUDA_ERROR_NOT_INITIALIZED;
}

CUresult ob_cu_device_find(CUdevice ordinal, struct ob_cu_device **out)
{
    if (ordinal < 0 || ordinal >= device_count)
        return CUDA_ERROR_INVALID_DEVICE;
    *out = &devices[ordinal];
    return CUDA_SUCCESS;
}

static bool shares_attribute(const struct ob_cu_device *device,
                             const struct ob_rec_cu_device *about, CUdevice_attribute attribute)
{
    return attribute_of(about, attribute) == device->attributes[attribute];
}

/* How well the fresh session's device with that index would stand in. The first test weighs most.
 */
static unsigned fitness(const struct ob_cu_device *device, const struct ob_cu_server *fresh,
                        uint32_t index)
{
    const struct ob_rec_cu_device *about = description_of(fresh, index);
    bool is_free = true;
    for (int i = 0; i < device_count; i++)
        is_free &= devices[i].server != fresh || devices[i].index != index;
    const bool tests[] = {
        shares_attribute(device, about, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) &&
            shares_attribute(device, about, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
        is_cpu(fresh, about) == device->is_cpu,
        is_free,
        !memcmp(about->uuid, device->uuid.bytes, sizeof(about->uuid)),
        !strcmp(about->name, device->name),
        index == device->index,
    };
    unsigned sum = 0;
    for (size_t i = 0; i < OB_COUNT_OF(tests); i++)
        sum = 2 * sum + tests[i];
    return sum;
}

/* After a move it is another server, with other numbers and limits. */
static void rehome(struct ob_cu_device *device, struct ob_cu_server *fresh)
{
    uint32_t best = 0;
    for (uint32_t index = 1; description_of(fresh, index); index++)
        if (fitness(device, fresh, index) > fitness(device, fresh, best))
            best = index;
    const struct ob_rec_cu_device *about = description_of(fresh, best);
    device->server = fresh;
    device->index = best;
    device->credit = about ? about->credit : 0;
}

CUresult ob_cu_device_revive(struct ob_cu_device *device)
{
    struct ob_cu_server *old = device->server, *fresh;
    if (!old->is_spent)
        return CUDA_SUCCESS;
    if (ob_fleet_renew(old->member))
        return CUDA_ERROR_DEVICE_UNAVAILABLE;
    OB_TRY(ob_cu_server_create(old->member, &fresh));
    rehome(device, fresh);
    for (int i = 0; i < device_count; i++)
        if (devices[i].server == old)
            rehome(&devices[i], fresh);
    old->is_replaced = true;
    ob_cu_server_retire(old);
    return description_of(fresh, device->index) ? CUDA_SUCCESS : CUDA_ERROR_DEVICE_UNAVAILABLE;
}

/* The start of most queries. */
static CUresult find_for(const void *result, CUdevice ordinal, struct ob_cu_device **out)
{
    return result ? ob_cu_device_find(ordinal, out) : CUDA_ERROR_INVALID_VALUE;
}

CUresult ob_cuDeviceGetCount(int *count)
{
    if (!count)
        return CUDA_ERROR_INVALID_VALUE;
    *count = device_count;
    return CUDA_SUCCESS;
}

CUresult ob_cuDeviceGet(CUdevice *result, int ordinal)
{
    struct ob_cu_device *device;
    OB_TRY(find_for(result, ordinal, &device));
    *result = ordinal;
    return CUDA_SUCCESS;
}

CUresult ob_cuDeviceGetName(char *name, int size, CUdevice ordinal)
{
    struct ob_cu_device *device;
    OB_TRY(find_for(size > 0 ? name : NULL, ordinal, &device));
    snprintf(name, size, "%s", device->name);
    return CUDA_SUCCESS;
}

CUresult ob_cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice ordinal)
{
    struct ob_cu_device *device;
    OB_TRY(find_for(uuid, ordinal, &device));
    *uuid = device->uuid;
    return CUDA_SUCCESS;
}

CUresult ob_cuDeviceTotalMem_v2(size_t *bytes, CUdevice ordinal)
{
    struct ob_cu_device *device;
    OB_TRY(find_for(bytes, ordinal, &device));
    *bytes = device->memory;
    return CUDA_SUCCESS;
}

CUresult ob_cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice ordinal)
{
    struct ob_cu_device *device;
    OB_TRY(find_for(value, ordinal, &device));
    if (attribute < 1 || attribute >= CU_DEVICE_ATTRIBUTE_MAX)
        return CUDA_ERROR_INVALID_VALUE;
    *value = device->attributes[attribute];
    return CUDA_SUCCESS;
}

CUresult ob_cuDeviceComputeCapability(int *major, int *minor, CUdevice ordinal)
{
    OB_TRY(ob_cuDeviceGetAttribute(major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, ordinal));
    return ob_cuDeviceGetAttribute(minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, ordinal);
}

CUresult ob_cuDeviceGetPCIBusId(char *text, int size, CUdevice ordinal)
{
    struct ob_cu_device *device;
    OB_TRY(find_for(size > 0 ? text : NULL, ordinal, &device));
    snprintf(text, size, "%04X:%02X:%02X.0", device->attributes[CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID],
             device->attributes[CU_DEVICE_ATTRIBUTE_PCI_BUS_ID],
             device->attributes[CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID]);
    return CUDA_SUCCESS;
}

/* [domain:]bus:device[.function], in hexadecimal. */
CUresult ob_cuDeviceGetByPCIBusId(CUdevice *result, const char *text)
{
    if (!result || !text)
        return CUDA_ERROR_INVALID_VALUE;
    long domain = 0, bus = 0, slot = 0;
    int fields = 0;
    for (char *end;; text = end + 1) {
        domain = bus, bus = slot, slot = strtol(text, &end, 16);
        if (end == text || ++fields > 3)
            return CUDA_ERROR_INVALID_VALUE;
        if (*end != ':')
            break;
    }
    for (int i = 0; i < device_count && fields > 1; i++) {
        const int *attributes = devices[i].attributes;
        if (attributes[CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID] == domain &&
            attributes[CU_DEVICE_ATTRIBUTE_PCI_BUS_ID] == bus &&
            attributes[CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID] == slot)
            return ob_cuDeviceGet(result, i);
    }
    return fields > 1 ? CUDA_ERROR_INVALID_DEVICE : CUDA_ERROR_INVALID_VALUE;
}

CUresult ob_cuDeviceGetProperties(CUdevprop *properties, CUdevice ordinal)
{
    struct ob_cu_device *device;
    OB_TRY(find_for(properties, ordinal, &device));
#define GET(name) device->attributes[CU_DEVICE_ATTRIBUTE_##name]
    *properties = (CUdevprop){
        .maxThreadsPerBlock = GET(MAX_THREADS_PER_BLOCK),
        .maxThreadsDim = {GET(MAX_BLOCK_DIM_X), GET(MAX_BLOCK_DIM_Y), GET(MAX_BLOCK_DIM_Z)},
        .maxGridSize = {GET(MAX_GRID_DIM_X), GET(MAX_GRID_DIM_Y), GET(MAX_GRID_DIM_Z)},
        .sharedMemPerBlock = GET(MAX_SHARED_MEMORY_PER_BLOCK),
        .totalConstantMemory = GET(TOTAL_CONSTANT_MEMORY),
        .SIMDWidth = GET(WARP_SIZE),
        .memPitch = GET(MAX_PITCH),
        .regsPerBlock = GET(MAX_REGISTERS_PER_BLOCK),
        .clockRate = GET(CLOCK_RATE),
        .textureAlign = GET(TEXTURE_ALIGNMENT),
    };
#undef GET
    return CUDA_SUCCESS;
}

/* The host and a device have a copy each, so no operation is atomic between them. */
CUresult ob_cuDeviceGetHostAtomicCapabilities(unsigned *capabilities,
                                              const CUatomicOperation *operations, unsigned count,
                                              CUdevice ordinal)
{
    struct ob_cu_device *device;
    OB_TRY(find_for(operations && count ? capabilities : NULL, ordinal, &device));
    for (unsigned i = 0; i < count; i++) {
        if (operations[i] >= CU_ATOMIC_OPERATION_MAX)
            return CUDA_ERROR_INVALID_VALUE;
        capabilities[i] = 0;
    }
    return CUDA_SUCCESS;
}
