#include "puppet.h"

#include <cuda.h>
#include <inttypes.h>
#include <stdio.h>

static const char source[] =
    ".version 7.0\n.target sm_75\n.address_size 64\n"
    ".extern .func (.param .b32 r) vprintf(.param .b64 format, .param .b64 values);\n"
    ".global .b8 line[64] = {37, 57, 48, 48, 100, 10, 0};\n" /* %900d */
    ".entry count(.param .u64 counter, .param .u32 rounds) {\n"
    "    .reg .u64 %at, %text; .reg .u32 %rounds, %i, %value; .reg .pred %p;\n"
    "    ld.param.u64 %at, [counter]; ld.param.u32 %rounds, [rounds]; mov.u32 %i, 0;\n"
    "    setp.eq.u32 %p, %rounds, 1; @%p mov.u64 %at, 8;\n"
    "    setp.eq.u32 %p, %rounds, 2; @%p bra CHATTER;\n"
    "COUNT:\n"
    "    ld.volatile.global.u32 %value, [%at]; add.u32 %value, %value, 1;\n"
    "    st.volatile.global.u32 [%at], %value; add.u32 %i, %i, 1;\n"
    "    setp.lt.u32 %p, %i, %rounds; @%p bra COUNT;\n"
    "    setp.eq.u32 %p, %rounds, 0; @%p bra COUNT;\n"
    "    ret;\n"
    "CHATTER:\n"
    "    cvta.global.u64 %text, line;\n"
    "    { .param .b64 a; .param .b64 b; .param .b32 r;\n"
    "      st.param.b64 [a], %text; st.param.b64 [b], %at; call (r), vprintf, (a, b); }\n"
    "    bra CHATTER;\n"
    "}\n";

static CUstream aside;
static CUfunction kernel;
static CUdeviceptr counter, blocks[MAX_BLOCKS];
static size_t block_count;

static int start(uint64_t unused, uint64_t also_unused)
{
    (void)unused, (void)also_unused;
    CUcontext context;
    CUresult status = cuInit(0);
    status = status ? status : cuDevicePrimaryCtxRetain(&context, 0);
    status = status ? status : cuCtxSetCurrent(context);
    status = status ? status : cuStreamCreate(&aside, CU_STREAM_NON_BLOCKING);
    status = status ? status : cuMemAlloc(&counter, 4);
    status = status ? status : cuMemsetD32(counter, 0, 1);
    return (int)(status ? status : cuCtxSynchronize());
}

static int launch_on(CUstream stream, uint64_t count, uint32_t rounds)
{
    CUresult status = CUDA_SUCCESS;
    CUmodule module;
    if (!kernel && !(status = cuModuleLoadData(&module, source)))
        status = cuModuleGetFunction(&kernel, module, "count");
    for (uint64_t i = 0; i < count && !status; i++)
        status = cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&counter, &rounds},
                                NULL);
    return (int)status;
}

static int launch(uint64_t count, uint64_t rounds)
{
    return launch_on(NULL, count, (uint32_t)rounds);
}

static int launch_aside(uint64_t count, uint64_t rounds)
{
    return launch_on(aside, count, (uint32_t)rounds);
}

static int read_counter(uint64_t unused, uint64_t also_unused)
{
    (void)unused, (void)also_unused;
    uint32_t value = 0;
    CUresult status = cuMemcpyDtoH(&value, counter, sizeof(value));
    printf("%u ", value);
    return (int)status;
}

static int report_memory(uint64_t unused, uint64_t also_unused)
{
    (void)unused, (void)also_unused;
    size_t size = 0, total = 0, left = 0;
    CUresult status = cuDeviceTotalMem(&size, 0);
    status = status ? status : cuMemGetInfo(&left, &total);
    printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " ", size / MIB, total / MIB, left / MIB);
    return (int)status;
}

static int allocate(uint64_t mebibytes, uint64_t fills_all)
{
    CUresult status = cuMemAlloc(&blocks[block_count], mebibytes * MIB);
    if (status)
        return (int)status;
    status = cuMemsetD8(blocks[block_count++], 1, fills_all ? mebibytes * MIB : 1);
    /* A failure from here on must not pass for the allocation's. */
    return status || cuCtxSynchronize() ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}

static int allocate_array(uint64_t mebibytes, uint64_t unused)
{
    (void)unused;
    CUDA_ARRAY_DESCRIPTOR shape = {16384, mebibytes * 16, CU_AD_FORMAT_FLOAT, 1};
    CUarray array;
    return (int)cuArrayCreate(&array, &shape);
}

/* Keeps only the mapping, which keeps the memory. */
static int map_memory(uint64_t mebibytes, uint64_t unused)
{
    (void)unused;
    CUmemAllocationProp where = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address;
    CUresult status = cuMemCreate(&handle, mebibytes * MIB, &where, 0);
    status = status ? status : cuMemAddressReserve(&address, mebibytes * MIB, 0, 0, 0);
    status = status ? status : cuMemMap(address, mebibytes * MIB, 0, handle, 0);
    return (int)(status ? status : cuMemRelease(handle));
}

static int size_heap(uint64_t mebibytes, uint64_t unused)
{
    (void)unused;
    return (int)cuCtxSetLimit(CU_LIMIT_MALLOC_HEAP_SIZE, mebibytes * MIB);
}

static int free_all(uint64_t unused, uint64_t also_unused)
{
    (void)unused, (void)also_unused;
    while (block_count)
        cuMemFree(blocks[--block_count]);
    return (int)cuCtxSynchronize();
}

static int make_objects(uint64_t count, uint64_t keeps_them)
{
    CUresult status = CUDA_SUCCESS;
    for (uint64_t i = 0; i < count && !status; i++) {
        CUevent event;
        status = cuEventCreate(&event, 0);
        status = status ? status : cuEventRecord(event, NULL);
        if (!status && !keeps_them)
            cuEventDestroy(event);
    }
    return (int)status;
}

const struct order orders[] = {
    {"start", start},          {"launch", launch},        {"launch_aside", launch_aside},
    {"read", read_counter},    {"memory", report_memory}, {"allocate", allocate},
    {"array", allocate_array}, {"map", map_memory},       {"heap", size_heap},
    {"free", free_all},        {"objects", make_objects}, {0},
};
