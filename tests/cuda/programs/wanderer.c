/* What NVIDIA's driver can reproduce too, through the driver API: a list in memory of every kind
 * that the program places itself, on every device. Modules and contexts come and go meanwhile. */
#include "rounds.h"

#include <cuda.h>
#include <stdint.h>
#include <string.h>

enum { MOST_DEVICES = 2, NODES = 3, TEXELS = 1 << 17, ROWS = 3 };

/* Adds 1 to the second word of each node. The first is the address of the next. */
static const char ptx[] = ".version 7.0\n.target sm_52\n.address_size 64\n"
                          ".visible .entry walk(.param .u64 head)\n{\n"
                          "    .reg .u64 %node, %count;\n    .reg .pred %more;\n"
                          "    ld.param.u64 %node, [head];\n"
                          "again:\n"
                          "    ld.global.u64 %count, [%node + 8];\n"
                          "    add.u64 %count, %count, 1;\n"
                          "    st.global.u64 [%node + 8], %count;\n"
                          "    ld.global.u64 %node, [%node];\n"
                          "    setp.ne.u64 %more, %node, 0;\n"
                          "    @%more bra again;\n"
                          "    ret;\n}\n";

struct camp {
    CUdevice device;
    CUcontext context;
    CUstream stream;
    CUdeviceptr nodes[NODES], gate;
    size_t unit;
    /* These are left alone until the end: unmapped, and mapped with no access. */
    CUmemGenericAllocationHandle shelved;
    CUdeviceptr locked, spare_addresses;
    CUarray array;
    CUevent first, second, latest;
    double before_first;
    float interval, so_far;
};

static CUmemGenericAllocationHandle map_new(const struct camp *camp, CUdeviceptr address)
{
    CUmemAllocationProp memory = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                  .location = {CU_MEM_LOCATION_TYPE_DEVICE, camp->device}};
    CUmemGenericAllocationHandle handle;
    CHECK(cuMemCreate(&handle, camp->unit, &memory, 0));
    CHECK(cuMemMap(address, camp->unit, 0, handle, 0));
    return handle;
}

static void allow(const struct camp *camp, CUdeviceptr address, CUmemAccess_flags flags)
{
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, camp->device}, flags};
    CHECK(cuMemSetAccess(address, camp->unit, &access, 1));
}

static uint64_t read_word(CUdeviceptr address)
{
    uint64_t word;
    CHECK(cuMemcpyDtoH(&word, address, sizeof(word)));
    return word;
}

static void map_memory(struct camp *camp)
{
    CUmemAllocationProp memory = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                  .location = {CU_MEM_LOCATION_TYPE_DEVICE, camp->device}};
    CUdeviceptr base;
    CHECK(cuMemGetAllocationGranularity(&camp->unit, &memory, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    CHECK(cuMemCreate(&(CUmemGenericAllocationHandle){0}, 64 << 20, &memory, 0)); /* never used */
    CHECK(cuMemAddressReserve(&base, 4 * camp->unit, 0, 0, 0));
    CUmemGenericAllocationHandle handles[4];
    for (unsigned i = 0; i < 4; i++) {
        handles[i] = map_new(camp, base + i * camp->unit);
        allow(camp, base + i * camp->unit, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    }
    CHECK(cuMemsetD8(base, 0x5a, 4 * camp->unit));
    CHECK(cuCtxSynchronize());
    CHECK(cuMemRelease(handles[0]));
    camp->nodes[1] = base;
    camp->nodes[2] = base + 2 * camp->unit - 16;
    camp->locked = base + 2 * camp->unit;
    allow(camp, camp->locked, CU_MEM_ACCESS_FLAGS_PROT_NONE);
    camp->spare_addresses = base + 3 * camp->unit;
    camp->shelved = handles[3];
    CHECK(cuMemUnmap(camp->spare_addresses, camp->unit));
}

/* Its rows are wider than the pieces in which memory moves. */
static void exchange_texels(CUarray array, uint32_t *texels, int writes)
{
    CUDA_MEMCPY2D copy = {.srcArray = array,
                          .srcHost = texels,
                          .srcPitch = 16 * TEXELS,
                          .dstArray = array,
                          .dstHost = texels,
                          .dstPitch = 16 * TEXELS,
                          .WidthInBytes = 16 * TEXELS,
                          .Height = ROWS};
    copy.srcMemoryType = writes ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_ARRAY;
    copy.dstMemoryType = writes ? CU_MEMORYTYPE_ARRAY : CU_MEMORYTYPE_HOST;
    CHECK(cuMemcpy2D(&copy));
}

static uint32_t texels[4 * TEXELS * ROWS];

static void fill_array(struct camp *camp)
{
    CHECK(cuArrayCreate(&camp->array,
                        &(CUDA_ARRAY_DESCRIPTOR){TEXELS, ROWS, CU_AD_FORMAT_UNSIGNED_INT32, 4}));
    for (uint32_t i = 0; i < 4 * TEXELS * ROWS; i++)
        texels[i] = i;
    exchange_texels(camp->array, texels, 1);
}

static void start_clock(struct camp *camp)
{
    CHECK(cuEventCreate(&camp->first, 0));
    CHECK(cuEventCreate(&camp->second, 0));
    CHECK(cuEventCreate(&camp->latest, 0));
    camp->before_first = milliseconds_now();
    CHECK(cuEventRecord(camp->first, camp->stream));
    CHECK(cuEventSynchronize(camp->first));
    nanosleep(&(struct timespec){0, 5000000}, NULL);
    CHECK(cuEventRecord(camp->second, camp->stream));
    CHECK(cuEventSynchronize(camp->second));
    CHECK(cuEventElapsedTime(&camp->interval, camp->first, camp->second));
}

static void pitch(struct camp *camp)
{
    CHECK(cuDevicePrimaryCtxRetain(&camp->context, camp->device));
    CHECK(cuCtxSetCurrent(camp->context));
    CHECK(cuStreamCreateWithPriority(&camp->stream, CU_STREAM_NON_BLOCKING, -1));
    CHECK(cuMemAlloc(&camp->nodes[0], 16));
    CHECK(cuMemAlloc(&camp->gate, 4));
    CHECK(cuMemsetD32(camp->gate, 0, 1));
    map_memory(camp);
    for (unsigned i = 0; i < NODES; i++) {
        uint64_t node[] = {i + 1 < NODES ? camp->nodes[i + 1] : 0, 0};
        CHECK(cuMemcpyHtoD(camp->nodes[i], node, sizeof(node)));
    }
    fill_array(camp);
    start_clock(camp);
}

/* A move may lose the time that its first records are on their way, but never adds any. */
static void check_clock(struct camp *camp)
{
    float whole, first_part, second_part;
    CHECK(cuEventRecord(camp->latest, camp->stream));
    CHECK(cuEventSynchronize(camp->latest));
    CHECK(cuEventElapsedTime(&whole, camp->first, camp->latest));
    CHECK(cuEventElapsedTime(&first_part, camp->first, camp->second));
    CHECK(cuEventElapsedTime(&second_part, camp->second, camp->latest));
    REQUIRE(first_part > camp->interval * 0.99f - 0.1f &&
            first_part < camp->interval * 1.01f + 0.1f);
    REQUIRE(second_part > 0 && whole <= (milliseconds_now() - camp->before_first) * 1.01 + 1);
    REQUIRE(whole >= camp->so_far * 0.999f);
    camp->so_far = whole;
}

static CUfunction load_walk(CUmodule *module)
{
    CUfunction walk;
    CHECK(cuModuleLoadData(module, ptx));
    CHECK(cuModuleGetFunction(&walk, *module, "walk"));
    return walk;
}

static void launch(CUfunction walk, CUdeviceptr head, CUstream stream)
{
    CHECK(cuLaunchKernel(walk, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&head}, NULL));
}

/* For part of it, the stream waits for a value that the host has yet to write. */
static void run_round(struct camp *camp, unsigned round)
{
    CUcontext passing;
    CUmodule module;
    CUdeviceptr memory;
    CHECK(cuCtxCreate(&passing, NULL, 0, camp->device));
    CHECK(cuMemAlloc(&memory, 16));
    CHECK(cuMemsetD8(memory, 0, 16));
    launch(load_walk(&module), memory, NULL);
    REQUIRE(read_word(memory + 8) == 1);
    CHECK(cuCtxDestroy(passing));

    CHECK(cuCtxSetCurrent(camp->context));
    /* First, since NVIDIA's driver may wait for all streams to load it. */
    CUfunction walk = load_walk(&module);
    CHECK(cuStreamWaitValue32(camp->stream, camp->gate, round, CU_STREAM_WAIT_VALUE_GEQ));
    launch(walk, camp->nodes[0], camp->stream);
    REQUIRE(read_word(camp->nodes[NODES - 1] + 8) == round - 1);
    CHECK(cuMemsetD32(camp->gate, round, 1));
    check_clock(camp);
    CHECK(cuModuleUnload(module));
    for (unsigned i = 0; i < NODES; i++)
        REQUIRE(read_word(camp->nodes[i] + 8) == round);
}

static void strike(const struct camp *camp)
{
    CHECK(cuCtxSetCurrent(camp->context));
    CHECK(cuMemMap(camp->spare_addresses, camp->unit, 0, camp->shelved, 0));
    const CUdeviceptr untouched[] = {camp->locked, camp->spare_addresses};
    for (unsigned i = 0; i < 2; i++) {
        allow(camp, untouched[i], CU_MEM_ACCESS_FLAGS_PROT_READ);
        REQUIRE(read_word(untouched[i]) == 0x5a5a5a5a5a5a5a5a);
        REQUIRE(read_word(untouched[i] + camp->unit - 8) == 0x5a5a5a5a5a5a5a5a);
    }
    for (uint32_t i = 0; i < 4 * TEXELS * ROWS; i++)
        texels[i] = 0;
    exchange_texels(camp->array, texels, 0);
    for (uint32_t i = 0; i < 4 * TEXELS * ROWS; i++)
        REQUIRE(texels[i] == i);
}

/* Where the devices are no peers, the node has to lie in their server's own memory. */
static void walk_together(const struct camp *camps, int count, unsigned round)
{
    static CUdeviceptr node;
    if (!node) {
        CHECK(cuMemAllocManaged(&node, 16, CU_MEM_ATTACH_GLOBAL));
        memset((void *)node, 0, 16);
    }
    for (int i = 0; i < count; i++) {
        CUmodule module;
        CHECK(cuCtxSetCurrent(camps[i].context));
        launch(load_walk(&module), node, NULL);
        CHECK(cuCtxSynchronize());
        CHECK(cuModuleUnload(module));
    }
    REQUIRE(((const uint64_t *)node)[1] == (uint64_t)round * count);
}

int main(int argc, char **argv)
{
    const char *extra = argc > 1 ? argv[1] : "";
    struct camp camps[MOST_DEVICES] = {{0}};
    int count;
    CHECK(cuInit(0));
    CHECK(cuDeviceGetCount(&count));
    count = count < MOST_DEVICES ? count : MOST_DEVICES;
    for (int i = 0; i < count; i++) {
        CHECK(cuDeviceGet(&camps[i].device, i));
        pitch(&camps[i]);
    }
    unsigned round = 0;
    do {
        round++;
        for (int i = 0; i < count; i++)
            run_round(&camps[i], round);
        if (!strcmp(extra, "together"))
            walk_together(camps, count, round);
        printf("round %u\n", round);
    } while (!input_ends_within(50));
    for (int i = 0; i < count; i++)
        strike(&camps[i]);
    if (!strcmp(extra, "bad-module"))
        EXPECT(CUDA_ERROR_INVALID_PTX, cuModuleLoadData(&(CUmodule){0}, ".version 7.0\n.entry {"));
    return 0;
}
