#include "session.h"

#include <cuda.h>

#define PTX                                                                             \
    ".version 7.0\n.target sm_75\n.address_size 64\n.visible .global .u32 total;\n"     \
    ".visible .entry add(.param .u64 words, .param .u32 amount) {\n"                    \
    "  .reg .b32 %r<6>; .reg .b64 %d<3>;\n"                                             \
    "  mov.u32 %r1, %ctaid.x; mov.u32 %r2, %ntid.x; mov.u32 %r3, %tid.x;\n"             \
    "  mad.lo.u32 %r1, %r1, %r2, %r3; mul.wide.u32 %d2, %r1, 4;\n"                      \
    "  ld.param.u64 %d1, [words]; add.u64 %d1, %d1, %d2; ld.param.u32 %r4, [amount];\n" \
    "  ld.global.u32 %r5, [%d1]; add.u32 %r5, %r5, %r4; st.global.u32 [%d1], %r5;\n  ret;\n}\n"

enum { SMALL_BYTES = 4 * SMALL_WORDS, LARGE_BYTES = 4 * LARGE_WORDS, BLOCK = 64 };

static CUdevice device;
static CUcontext context;
static CUmodule module;
static CUfunction kernel;

/* One thread's. */
struct bench {
    CUstream stream;
    CUdeviceptr small, large;
    uint32_t words[LARGE_WORDS];
};

static void link_and_load(void)
{
    CUlinkState state;
    CUmodule linked;
    void *image;
    size_t size;
    char log[16];
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)sizeof(log)};
    if (!CALL(cuLinkCreate(2, options, values, &state)))
        return;
    if (CALL(cuLinkAddData(state, CU_JIT_INPUT_PTX, PTX, sizeof(PTX), "add", 0, NULL, NULL)) &&
        CALL(cuLinkComplete(state, &image, &size)) && CALL(cuModuleLoadData(&linked, image)))
        CALL(cuModuleUnload(linked));
    CALL(cuLinkDestroy(state));
}

static void load(void)
{
    CUdeviceptr total;
    uint32_t word = 0;
    if (!CALL(cuModuleLoadData(&module, session_pad(PTX))) ||
        !CALL(cuModuleGetFunction(&kernel, module, "add")))
        return;
    CALL(cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 64));
    CALL(cuOccupancyMaxActiveBlocksPerMultiprocessor(&(int){0}, kernel, BLOCK, 0));
    CALL(cuOccupancyMaxPotentialBlockSize(&(int){0}, &(int){0}, kernel, NULL, 0, 0));
    if (CALL(cuModuleGetGlobal(&total, NULL, module, "total")) && CALL(cuMemsetD32(total, 7, 1)))
        CALL(cuMemcpyDtoH(&word, total, sizeof(word)));
    session_expect(&word, 1, 7, 0);
}

static void use_peer(CUdevice other)
{
    CUcontext peer;
    CUdeviceptr near = 0, far = 0;
    uint32_t words[SMALL_WORDS] = {0};
    int can = 0;
    if (other == device || !CALL(cuDeviceCanAccessPeer(&can, other, device)) || !can)
        return;
    CALL(cuMemAlloc(&near, SMALL_BYTES));
    CALL(cuMemsetD32(near, 8, SMALL_WORDS));
    CALL(cuCtxSynchronize());
    if (CALL(cuCtxCreate(&peer, NULL, 0, other))) {
        CALL(cuCtxEnablePeerAccess(context, 0));
        CALL(cuMemAlloc(&far, SMALL_BYTES));
        CALL(cuMemcpyPeer(far, peer, near, context, SMALL_BYTES));
        CALL(cuMemcpyDtoH(words, far, SMALL_BYTES));
        session_expect(words, SMALL_WORDS, 8, 0);
        CALL(cuCtxDestroy(peer));
    }
    CALL(cuMemFree(near));
}

static void open_session(unsigned ordinal)
{
    int count;
    char name[64];
    if (!CALL(cuInit(0)) || !CALL(cuDeviceGetCount(&count)) ||
        !CALL(cuDeviceGet(&device, ordinal % count)) ||
        !CALL(cuCtxCreate(&context, NULL, 0, device)))
        return;
    CALL(cuDeviceGetName(name, sizeof(name), device));
    CALL(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 2048));
    CALL(cuCtxGetLimit(&(size_t){0}, CU_LIMIT_STACK_SIZE));
    CALL(cuCtxGetStreamPriorityRange(&(int){0}, &(int){0}));
    CALL(cuMemGetInfo(&(size_t){0}, &(size_t){0}));
    link_and_load();
    load();
    use_peer((device + 1) % count);
}

static void add(struct bench *bench, CUdeviceptr words, size_t count, uint32_t amount)
{
    CALL(cuLaunchKernel(kernel, count / BLOCK, 1, 1, BLOCK, 1, 1, 0, bench->stream,
                        (void *[]){&words, &amount}, NULL));
}

static void expect(struct bench *bench, CUdeviceptr from, size_t count, uint32_t first,
                   uint32_t step)
{
    CALL(cuMemcpyDtoH(bench->words, from, 4 * count));
    session_expect(bench->words, count, first, step);
}

static void use_memory(struct bench *bench)
{
    CALL(cuMemcpyHtoD(bench->large, session_count_up(bench->words, LARGE_WORDS, 10), LARGE_BYTES));
    CALL(cuMemcpyDtoD(bench->small, bench->large + 4, SMALL_BYTES));
    add(bench, bench->small, SMALL_WORDS, 2);
    expect(bench, bench->large, LARGE_WORDS, 10, 1);
    expect(bench, bench->small, SMALL_WORDS, 13, 1);
    CALL(cuMemsetD2D32(bench->small, 64, 20, 16, SMALL_WORDS / 16));
    expect(bench, bench->small, SMALL_WORDS, 20, 0);

    /* Beyond the stand-in's credit. */
    CUdeviceptr vast;
    if (CALL(cuMemAlloc(&vast, 17 * OB_MIB)))
        CALL(cuMemFree(vast));
}

static void CUDA_CB count_up(void *words)
{
    session_count_up(words, SMALL_WORDS, 30);
}

static void use_events(struct bench *bench)
{
    CUevent start = NULL, end = NULL;
    void *pinned;
    if (!CALL(cuMemAllocHost(&pinned, SMALL_BYTES)))
        return;
    CALL(cuEventCreate(&start, 0));
    CALL(cuEventCreate(&end, 0));
    CALL(cuEventRecord(start, NULL));
    CALL(cuStreamWaitEvent(bench->stream, start, 0));
    if (session_has_callbacks)
        CALL(cuLaunchHostFunc(bench->stream, count_up, pinned));
    else
        count_up(pinned);
    CALL(cuMemcpyHtoDAsync(bench->small, pinned, SMALL_BYTES, bench->stream));
    add(bench, bench->small, SMALL_WORDS, 3);
    CALL(cuMemcpyDtoHAsync(pinned, bench->small, SMALL_BYTES, bench->stream));
    CALL(cuEventRecord(end, bench->stream));
    CUresult state = cuEventQuery(end);
    session_note(state == CUDA_ERROR_NOT_READY ? 0 : state, "cuEventQuery");
    CALL(cuEventSynchronize(end));
    session_expect(pinned, SMALL_WORDS, 33, 1);
    CALL(cuEventElapsedTime(&(float){0}, start, end));
    CALL(cuEventDestroy(start));
    CALL(cuEventDestroy(end));
    CALL(cuMemFreeHost(pinned));
}

static void use_graph(struct bench *bench)
{
    CUstream stream = bench->stream;
    CUgraph graph = NULL;
    CUgraphExec exec = NULL;
    if (!CALL(cuStreamCreate(&bench->stream, CU_STREAM_NON_BLOCKING))) {
        bench->stream = stream;
        return;
    }
    CALL(cuStreamBeginCapture(bench->stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    CALL(cuMemsetD32Async(bench->small, 40, SMALL_WORDS, bench->stream));
    add(bench, bench->small, SMALL_WORDS, 4);
    CALL(cuStreamEndCapture(bench->stream, &graph));
    CALL(cuStreamDestroy(bench->stream));
    bench->stream = stream;

    CALL(cuGraphInstantiate(&exec, graph, 0));
    CALL(cuGraphLaunch(exec, stream));
    expect(bench, bench->small, SMALL_WORDS, 44, 0);
    CALL(cuGraphExecDestroy(exec));
    CALL(cuGraphDestroy(graph));
}

static void use_array(struct bench *bench)
{
    const CUDA_ARRAY3D_DESCRIPTOR shape = {
        16, SMALL_WORDS / 16, 0, CU_AD_FORMAT_UNSIGNED_INT32, 1, CUDA_ARRAY3D_SURFACE_LDST};
    CUarray array;
    if (!CALL(cuArray3DCreate(&array, &shape)))
        return;
    CUDA_MEMCPY2D in = {.srcMemoryType = CU_MEMORYTYPE_HOST,
                        .srcHost = session_count_up(bench->words, SMALL_WORDS, 50),
                        .srcPitch = 64,
                        .dstMemoryType = CU_MEMORYTYPE_ARRAY,
                        .dstArray = array,
                        .WidthInBytes = 64,
                        .Height = shape.Height};
    CUDA_MEMCPY2D out = {.srcMemoryType = CU_MEMORYTYPE_ARRAY,
                         .srcArray = array,
                         .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                         .dstDevice = bench->small,
                         .dstPitch = 64,
                         .WidthInBytes = 64,
                         .Height = shape.Height};
    CALL(cuMemcpy2D(&in));
    CALL(cuMemcpy2D(&out));
    expect(bench, bench->small, SMALL_WORDS, 50, 1);

    const CUDA_RESOURCE_DESC resource = {CU_RESOURCE_TYPE_ARRAY, .res.array.hArray = array};
    CUtexObject texture;
    CUsurfObject surface;
    if (CALL(cuTexObjectCreate(&texture, &resource, &(CUDA_TEXTURE_DESC){0}, NULL)))
        CALL(cuTexObjectDestroy(texture));
    if (CALL(cuSurfObjectCreate(&surface, &resource)))
        CALL(cuSurfObjectDestroy(surface));
    CALL(cuArrayDestroy(array));
}

static void use_mapping(struct bench *bench)
{
    const CUmemAllocationProp memory = {CU_MEM_ALLOCATION_TYPE_PINNED,
                                        .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
    const CUmemAccessDesc access = {memory.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address;
    size_t size;
    int is_supported = 0;
    cuDeviceGetAttribute(&is_supported, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
                         device);
    if (!is_supported || !CALL(cuMemGetAllocationGranularity(&size, &memory, 0)) ||
        !CALL(cuMemCreate(&handle, size, &memory, 0)))
        return;
    if (CALL(cuMemAddressReserve(&address, size, 0, 0, 0))) {
        CALL(cuMemMap(address, size, 0, handle, 0));
        CALL(cuMemSetAccess(address, size, &access, 1));
        CALL(cuMemsetD32(address, 60, SMALL_WORDS));
        expect(bench, address, SMALL_WORDS, 60, 0);
        CALL(cuMemUnmap(address, size));
        CALL(cuMemAddressFree(address, size));
    }
    CALL(cuMemRelease(handle));
}

/* The host may not touch managed memory while any kernel runs, so only one thread uses it. */
static void use_managed(void)
{
    static struct bench bench;
    CUdeviceptr managed;
    if (!CALL(cuMemAllocManaged(&managed, 4 * SMALL_BYTES, CU_MEM_ATTACH_GLOBAL)))
        return;
    session_count_up((void *)(uintptr_t)managed, SMALL_WORDS, 70);
    add(&bench, managed, SMALL_WORDS, 7);
    CALL(cuCtxSynchronize());
    session_expect((void *)(uintptr_t)managed, SMALL_WORDS, 77, 1);
    CALL(cuMemFree(managed));
}

static void work(void)
{
    static _Thread_local struct bench bench;
    if (!context || !CALL(cuCtxSetCurrent(context)))
        return;
    bench.stream = NULL;
    bench.small = bench.large = 0;
    CALL(cuStreamCreate(&bench.stream, 0));
    CALL(cuMemAlloc(&bench.small, SMALL_BYTES));
    CALL(cuMemAlloc(&bench.large, LARGE_BYTES));
    use_memory(&bench);
    use_events(&bench);
    use_graph(&bench);
    use_array(&bench);
    use_mapping(&bench);
    CALL(cuMemFree(bench.large));
    CALL(cuMemFree(bench.small));
    CALL(cuStreamDestroy(bench.stream));
}

static void close_session(void)
{
    if (!context)
        return;
    use_managed();
    CALL(cuModuleUnload(module));
    CALL(cuCtxDestroy(context));
}

const struct session_api cuda_session = {"cuda", open_session, work, close_session};
