#include "worker/cuda/machine.h"

#include "base/clock.h"

#include <stdio.h>
#include <stdlib.h>

/* The kernel counts in ticks of 10 ms, so a shorter look says little. */
#define SHORTEST_SAMPLE (100 * OB_MILLISECOND)
#define LONGEST_SAMPLE (5 * OB_SECOND)
#define NO_INSTANCE 0xffffffff

struct ticks {
    int64_t taken; /* when; 0 if they could not be read */
    uint64_t busy, all;
};

static struct ticks read_ticks(void)
{
    enum { IDLE = 3, WAITING = 4, STOLEN = 7, COLUMNS };
    char line[256];
    FILE *file = fopen("/proc/stat", "re");
    char *next = file ? fgets(line, sizeof(line), file) : NULL;
    if (file)
        fclose(file);
    if (!next || strncmp(line, "cpu ", 4) != 0)
        return (struct ticks){0};

    struct ticks ticks = {.taken = ob_now()};
    next += 4;
    for (int column = 0; column < COLUMNS; column++) {
        uint64_t count = strtoull(next, &next, 10);
        ticks.all += count;
        ticks.busy += column == IDLE || column == WAITING ? 0 : count;
    }
    return ticks;
}

/* The share of the processors' time that was in use since the last sample. */
static nvmlReturn_t read_utilization(nvmlUtilization_t *rates)
{
    static struct ticks before, latest;
    if (!latest.taken || ob_now() - latest.taken > LONGEST_SAMPLE) {
        latest = read_ticks();
        ob_sleep(SHORTEST_SAMPLE);
    }
    if (ob_now() - latest.taken >= SHORTEST_SAMPLE) {
        before = latest;
        latest = read_ticks();
    }
    if (!before.taken || latest.all <= before.all || latest.busy < before.busy)
        return NVML_ERROR_NOT_SUPPORTED;
    rates->gpu = OB_MIN(100 * (latest.busy - before.busy) / (latest.all - before.all), 100);
    return NVML_SUCCESS;
}

static nvmlReturn_t read_memory(struct ob_cuda *cuda, uint32_t device, nvmlMemory_t *memory)
{
    size_t total;
    if (OB_DRIVER(cuDeviceTotalMem, &total, cuda->devices[device]))
        return NVML_ERROR_UNKNOWN;
    struct ob_device_use uses[OB_NVML_MAX_PROCESSES];
    size_t count = ob_worker_list_uses(cuda->worker, &ob_cuda_executor, cuda->offered_as[device],
                                       uses, OB_COUNT_OF(uses));
    uint64_t used = 0;
    for (size_t i = 0; i < count; i++)
        used += OB_MIN(uses[i].bytes, total - used);
    *memory = (nvmlMemory_t){.total = total, .free = total - used, .used = used};
    return NVML_SUCCESS;
}

static nvmlReturn_t read_memory_v2(struct ob_cuda *cuda, uint32_t device, nvmlMemory_v2_t *memory)
{
    nvmlMemory_t plain = {0};
    nvmlReturn_t status = read_memory(cuda, device, &plain);
    memory->version = nvmlMemory_v2;
    memory->total = plain.total;
    memory->free = plain.free;
    memory->used = plain.used;
    return status;
}

static size_t list_processes(struct ob_cuda *cuda, uint32_t device, nvmlProcessInfo_t *processes)
{
    struct ob_device_use uses[OB_NVML_MAX_PROCESSES];
    size_t count = ob_worker_list_uses(cuda->worker, &ob_cuda_executor, cuda->offered_as[device],
                                       uses, OB_COUNT_OF(uses));
    size_t listed = 0;
    for (size_t i = 0; i < count; i++)
        if (uses[i].pid)
            processes[listed++] = (nvmlProcessInfo_t){.pid = uses[i].pid,
                                                      .usedGpuMemory = uses[i].bytes,
                                                      .gpuInstanceId = NO_INSTANCE,
                                                      .computeInstanceId = NO_INSTANCE};
    return listed * sizeof(*processes);
}

nvmlReturn_t ob_machine_read(struct ob_cuda *cuda, uint32_t device, const char *function,
                             void *value, size_t *size)
{
#define IS(name) (strcmp(function, #name) == 0)
    bool is_processor = cuda->attributes[device][CU_DEVICE_ATTRIBUTE_INTEGRATED];
    if (IS(nvmlDeviceGetUtilizationRates) && is_processor)
        return read_utilization(value);
    if (IS(nvmlDeviceGetMemoryInfo))
        return read_memory(cuda, device, value);
    if (IS(nvmlDeviceGetMemoryInfo_v2))
        return read_memory_v2(cuda, device, value);

    if (IS(nvmlDeviceGetComputeRunningProcesses_v3))
        *size = list_processes(cuda, device, value);
    else if (IS(nvmlDeviceGetGraphicsRunningProcesses_v3) && is_processor)
        *size = 0;
    else if (IS(nvmlDeviceGetComputeMode))
        *(nvmlComputeMode_t *)value = NVML_COMPUTEMODE_DEFAULT;
    else if (IS(nvmlSystemGetDriverVersion))
        snprintf(value, *size, "%s", OB_VERSION);
    else if (IS(nvmlSystemGetNVMLVersion))
        snprintf(value, *size, "%d.%s", NVML_API_VERSION, OB_VERSION);
    else
        return NVML_ERROR_NOT_SUPPORTED;
    return NVML_SUCCESS;
#undef IS
}
