/* Answers NVML's queries, from NVIDIA's own library if that knows the device. They come on a
 * session that has no other work, so they may block. */
#include "worker/cuda/machine.h"

#include "base/log.h"

#include <dlfcn.h>

/* Null if it is absent or cannot start. */
static void *open_library(void)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    /* Our client library has the same name, and may be on the search path. */
    if (!library || dlsym(library, "outboard_nvml_server_of"))
        return NULL;
    nvmlReturn_t (*init)(void) = dlsym(library, "nvmlInit_v2");
    nvmlReturn_t status = init ? init() : NVML_ERROR_FUNCTION_NOT_FOUND;
    if (status)
        ob_log(OB_LOG_WARNING, "NVIDIA's NVML cannot start (error %d)", (int)status);
    return status ? NULL : library;
}

static void *find_function(const char *name)
{
    static void *library;
    static bool has_looked;
    if (!has_looked)
        library = open_library();
    has_looked = true;
    return library ? dlsym(library, name) : NULL;
}

/* By its UUID, since NVML numbers the cards in another order than CUDA. Null if it is unknown. */
static nvmlDevice_t find_card(CUdevice device)
{
    nvmlReturn_t (*find)(const char *, nvmlDevice_t *) = find_function("nvmlDeviceGetHandleByUUID");
    CUuuid uuid;
    if (!find || OB_DRIVER(cuDeviceGetUuid, &uuid, device))
        return NULL;
    nvmlDevice_t card;
    struct ob_nvml_uuid name = ob_nvml_uuid_text((const uint8_t *)uuid.bytes);
    if (!find(name.text, &card))
        return card;
    /* A slice of a card has a UUID of its own, which NVML knows under this prefix. */
    memcpy(name.text, "MIG", strlen("MIG"));
    return find(name.text, &card) ? NULL : card;
}

static nvmlReturn_t read_processes(nvmlReturn_t (*list)(nvmlDevice_t, unsigned *, void *),
                                   nvmlDevice_t card, void *value, size_t *size)
{
    unsigned count = OB_NVML_MAX_PROCESSES;
    nvmlReturn_t status = list(card, &count, value);
    *size = OB_MIN(*size, count * sizeof(nvmlProcessInfo_t));
    return status;
}

static nvmlReturn_t read_card(nvmlDevice_t card, const struct ob_nvml_query *query,
                              unsigned argument, char *value, size_t *size)
{
    void *function = find_function(query->function);
    if (!function)
        return NVML_ERROR_NOT_SUPPORTED;
#define CALL(...) ((nvmlReturn_t(*)(__VA_ARGS__))function)
    switch (query->form) {
    case OB_NVML_VALUE:
        return CALL(nvmlDevice_t, void *)(card, value);
    case OB_NVML_PAIR:
        return CALL(nvmlDevice_t, void *, void *)(card, value, value + *size / 2);
    case OB_NVML_CHOICE:
        return CALL(nvmlDevice_t, unsigned, void *)(card, argument, value);
    case OB_NVML_TEXT:
        return CALL(nvmlDevice_t, char *, unsigned)(card, value, *size);
    case OB_NVML_SYSTEM_TEXT:
        return CALL(char *, unsigned)(value, *size);
    case OB_NVML_MEMORY_V2:
        ((nvmlMemory_v2_t *)value)->version = nvmlMemory_v2;
        return CALL(nvmlDevice_t, void *)(card, value);
    case OB_NVML_ECC_COUNT:
        return CALL(nvmlDevice_t, unsigned, unsigned, void *)(card, argument / 2, argument % 2,
                                                              value);
    case OB_NVML_PROCESSES:
        return read_processes(function, card, value, size);
    }
#undef CALL
    return NVML_ERROR_NOT_SUPPORTED;
}

/* As CUDA reports it: a device of the limit's size, of which the user may have what is free. */
static void cut_to_limit(uint32_t device, const char *function, void *value)
{
    uint64_t limit = ob_quota_limit(&ob_cuda_executor, device);
    bool is_plain = strcmp(function, "nvmlDeviceGetMemoryInfo") == 0;
    if (limit == OB_UNLIMITED || (!is_plain && strcmp(function, "nvmlDeviceGetMemoryInfo_v2") != 0))
        return;
    nvmlMemory_t *plain = value;
    nvmlMemory_v2_t *newer = value;
    uint64_t room = ob_quota_room(&ob_cuda_executor, device);
    room = OB_MIN(room, is_plain ? plain->free : newer->free);
    if (is_plain)
        *plain = (nvmlMemory_t){.total = limit, .free = room, .used = limit - room};
    else
        *newer = (nvmlMemory_v2_t){newer->version, limit, .free = room, .used = limit - room};
}

static struct ob_rec_nvml_value take_reading(struct ob_cuda *cuda, uint32_t device,
                                             nvmlDevice_t card,
                                             const struct ob_rec_nvml_reading *reading,
                                             struct ob_arena *arena)
{
    const struct ob_nvml_query *query = ob_nvml_query_find(reading->function);
    if (!query || (!card && !ob_cuda_driver.is_portable))
        return (struct ob_rec_nvml_value){.status = NVML_ERROR_NOT_SUPPORTED};
    size_t size = query->size;
    void *value = ob_arena_alloc(arena, 1, size);
    if (!value)
        return (struct ob_rec_nvml_value){.status = NVML_ERROR_MEMORY};
    nvmlReturn_t status = card ? read_card(card, query, reading->argument, value, &size)
                               : ob_machine_read(cuda, device, query->function, value, &size);
    if (!status)
        cut_to_limit(device, query->function, value);
    return (struct ob_rec_nvml_value){status, {value, status ? 0 : size}};
}

int ob_serve_nvml_read(struct ob_cuda *cuda, const struct ob_msg_nvml_read *m)
{
    struct ob_rec_nvml_value values[OB_NVML_MAX_READINGS];
    if (m->device >= cuda->device_count || m->readings.count > OB_COUNT_OF(values))
        return OB_ERR_PROTOCOL;
    cuda->is_monitor = true;
    nvmlDevice_t card = find_card(cuda->devices[m->device]);
    struct ob_arena arena = {0};
    for (uint32_t i = 0; i < m->readings.count; i++)
        values[i] = take_reading(cuda, m->device, card, &m->readings.items[i], &arena);
    int err = ob_link_send(cuda->link, OB_NVML_REPORT(m->ticket, {values, m->readings.count}));
    ob_arena_fini(&arena);
    return err;
}
