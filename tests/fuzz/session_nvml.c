/* A third program for the client's fuzzer: it asks NVML for a reading of each form. */
#include "faults/session.h"
#include "wire/nvml.h"

static nvmlDevice_t card;

static void open_session(unsigned ordinal)
{
    unsigned count;
    if (CALL(nvmlInit_v2()) && CALL(nvmlDeviceGetCount_v2(&count)) && count)
        CALL(nvmlDeviceGetHandleByIndex_v2(ordinal % count, &card));
}

static void work(void)
{
    char text[OB_NVML_TEXT_BYTES];
    nvmlProcessInfo_t processes[2];
    nvmlDeviceGetMemoryInfo(card, &(nvmlMemory_t){0});
    nvmlDeviceGetUtilizationRates(card, &(nvmlUtilization_t){0});
    nvmlDeviceGetPciInfo_v3(card, &(nvmlPciInfo_t){0});
    nvmlDeviceGetPciInfo_v2(card, &(nvmlPciInfo_t){0});
    nvmlDeviceGetEncoderUtilization(card, &(unsigned){0}, &(unsigned){0});
    nvmlDeviceGetClockInfo(card, NVML_CLOCK_SM, &(unsigned){0});
    nvmlDeviceGetSerial(card, text, sizeof(text));
    nvmlDeviceGetName(card, text, sizeof(text));
    nvmlDeviceGetUUID(card, text, sizeof(text));
    nvmlSystemGetDriverVersion(text, sizeof(text));
    nvmlDeviceGetCudaComputeCapability(card, &(int){0}, &(int){0});
    nvmlDeviceGetMemoryInfo_v2(card, &(nvmlMemory_v2_t){.version = nvmlMemory_v2});
    nvmlDeviceGetComputeRunningProcesses_v3(card, &(unsigned){OB_COUNT_OF(processes)}, processes);
}

static void close_session(void)
{
    nvmlShutdown();
}

const struct session_api nvml_session = {"nvml", open_session, work, close_session};
