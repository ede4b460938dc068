/* A list in device memory whose nodes hold every kind of address and handle that a kernel can
 * store. Each round follows them all, and the host knows what must come out. */
#include "rounds.h"

#include <cstdint>
#include <cstring>
#include <sys/mman.h>
#include <vector>

enum { NODES = 64, TEXELS = 16, FREIGHT = 3 << 18, SHARED_BYTES = 50 << 10 };
enum { HEAP_BYTES = 12 << 20, LARGE_BLOCK = 600 << 10 };

__device__ unsigned tallies[NODES];
__constant__ unsigned stride;
__managed__ unsigned rounds_seen;

struct Shape {
    unsigned side;
    __device__ virtual unsigned area() const = 0;
};

struct Square : Shape {
    __device__ unsigned area() const override
    {
        return side * side;
    }
};

struct Strip : Shape {
    __device__ unsigned area() const override
    {
        return 3 * side;
    }
};

__device__ __noinline__ unsigned twice(unsigned x)
{
    return 2 * x;
}

__device__ __noinline__ unsigned thrice(unsigned x)
{
    return 3 * x;
}

struct Node {
    Node *next;
    unsigned *tally;        /* a variable */
    unsigned *calls;        /* a variable that the host cannot name */
    const unsigned *step;   /* a constant */
    unsigned *note;         /* from malloc(), anew in each round */
    unsigned *elsewhere[3]; /* managed, mapped, and from a pool */
    Shape *shape;
    unsigned (*scale)(unsigned);
    cudaTextureObject_t texture, linear;
    cudaSurfaceObject_t surface;
    const char *word;
};

__global__ void furnish(Node *node)
{
    static unsigned calls[NODES];
    for (unsigned i = 0; node; node = node->next, i++) {
        node->tally = &tallies[i];
        node->calls = &calls[i];
        node->step = &stride;
        node->note = (unsigned *)malloc(sizeof(unsigned));
        *node->note = 0;
        node->shape = i % 2 ? (Shape *)new Square : new Strip;
        node->shape->side = i;
        node->scale = i % 3 ? twice : thrice;
        node->word = "round";
    }
}

__global__ void visit(Node *node, const unsigned *freight, unsigned long long *sum)
{
    extern __shared__ unsigned room[];
    unsigned i = threadIdx.x, round = tallies[i] / stride + 1;
    for (unsigned k = 0; k < i; k++)
        node = node->next;
    room[SHARED_BYTES / sizeof(unsigned) - 1 - i] = *node->note + 1;
    free(node->note);
    node->note = (unsigned *)malloc(i ? 4 + (i + round) % 50 * 40 : LARGE_BLOCK);
    __syncthreads();
    *node->note = room[SHARED_BYTES / sizeof(unsigned) - 1 - i];

    *node->tally += *node->step;
    unsigned long long value = *node->note + tallies[i] + ++*node->calls;
    for (unsigned *counter : node->elsewhere)
        value += ++*counter;
    value += node->shape->area() + node->scale(i);
    value += tex2D<unsigned>(node->texture, i % TEXELS, i / TEXELS);
    value += tex1Dfetch<unsigned>(node->linear, i);
    unsigned texel = surf2Dread<unsigned>(node->surface, i % TEXELS * 4, i / TEXELS) + 1;
    surf2Dwrite(texel, node->surface, i % TEXELS * 4, i / TEXELS);
    for (unsigned k = i; k < FREIGHT; k += NODES)
        value += freight[k];
    atomicAdd(sum, value + texel);
    if (i == 0)
        printf("%s %u\n", node->word, ++rounds_seen);
}

static const unsigned STRIDE = 7;

static unsigned long long expected_sum(unsigned long long round)
{
    unsigned long long sum = (unsigned long long)FREIGHT * round;
    for (unsigned i = 0; i < NODES; i++)
        sum += round * (6 + STRIDE) + (i % 2 ? i * i : 3 * i) + i * (i % 3 ? 2 : 3) + 3 * (100 + i);
    return sum;
}

static cudaResourceDesc array_of(const unsigned *texels)
{
    cudaResourceDesc resource = {cudaResourceTypeArray};
    cudaChannelFormatDesc format = cudaCreateChannelDesc<unsigned>();
    cudaArray_t *array = &resource.res.array.array;
    CHECK(cudaMallocArray(array, &format, TEXELS, NODES / TEXELS, cudaArraySurfaceLoadStore));
    CHECK(cudaMemcpy2DToArray(*array, 0, 0, texels, TEXELS * 4, TEXELS * 4, NODES / TEXELS,
                              cudaMemcpyHostToDevice));
    return resource;
}

static cudaResourceDesc memory_of(const unsigned *texels, size_t size)
{
    cudaResourceDesc resource = {cudaResourceTypeLinear};
    resource.res.linear = {NULL, cudaCreateChannelDesc<unsigned>(), NODES * 4};
    CHECK(cudaMalloc(&resource.res.linear.devPtr, size));
    CHECK(cudaMemset(resource.res.linear.devPtr, 1, size));
    CHECK(cudaMemcpy(resource.res.linear.devPtr, texels, NODES * 4, cudaMemcpyHostToDevice));
    return resource;
}

static cudaTextureObject_t texture_of(const cudaResourceDesc &resource)
{
    cudaTextureObject_t texture;
    cudaTextureDesc sampler = {};
    CHECK(cudaCreateTextureObject(&texture, &resource, &sampler, NULL));
    return texture;
}

struct World {
    Node *head;
    unsigned *counters[3], *freight, *staged;
    unsigned long long *sum, *result;
    cudaTextureObject_t orphans[2];
    cudaStream_t stream;
    cudaGraphExec_t graph;
    unsigned host_calls;
};

/* Two textures outlive what they read, which is allowed as long as no kernel uses them. */
static Node first_node(World *w)
{
    unsigned texels[NODES];
    for (unsigned i = 0; i < NODES; i++)
        texels[i] = 100 + i;
    cudaResourceDesc array = array_of(texels), memory = memory_of(texels, 16 << 20);
    w->orphans[0] = texture_of(array);
    w->orphans[1] = texture_of(memory);
    CHECK(cudaFreeArray(array.res.array.array));
    CHECK(cudaFree(memory.res.linear.devPtr));

    Node node = {};
    node.texture = texture_of(array_of(texels));
    node.linear = texture_of(memory_of(texels, NODES * 4));
    array = array_of(texels);
    CHECK(cudaCreateSurfaceObject(&node.surface, &array));
    return node;
}

static void build_list(World *w)
{
    CHECK(cudaMallocManaged(&w->counters[0], NODES * 4));
    CHECK(cudaHostAlloc(&w->counters[1], NODES * 4, cudaHostAllocMapped));
    CHECK(cudaMallocAsync(&w->counters[2], NODES * 4, 0));
    unsigned *seen[3] = {w->counters[0], NULL, w->counters[2]};
    CHECK(cudaHostGetDevicePointer(&seen[1], w->counters[1], 0));
    for (unsigned *counters : seen)
        CHECK(cudaMemset(counters, 0, NODES * 4));

    Node node = first_node(w);
    for (unsigned i = NODES; i--; node.next = w->head) {
        for (int k = 0; k < 3; k++)
            node.elsewhere[k] = seen[k] + i;
        CHECK(cudaMalloc(&w->head, i % 16 ? sizeof(node) : 3 << 20));
        CHECK(cudaMemcpy(w->head, &node, sizeof(node), cudaMemcpyHostToDevice));
    }
    CHECK(cudaMemcpyToSymbol(stride, &STRIDE, sizeof(STRIDE)));
    furnish<<<1, 1>>>(w->head);
    CHECK(cudaDeviceSynchronize());
}

static void CUDART_CB count_call(void *calls)
{
    ++*(unsigned *)calls;
}

static void build_graph(World *w)
{
    cudaGraph_t graph;
    CHECK(cudaMalloc(&w->freight, FREIGHT * 4));
    CHECK(cudaMalloc(&w->sum, sizeof(*w->sum)));
    CHECK(cudaMallocHost(&w->staged, FREIGHT * 4));
    CHECK(cudaMallocHost(&w->result, sizeof(*w->result)));
    CHECK(cudaFuncSetAttribute(visit, cudaFuncAttributeMaxDynamicSharedMemorySize, SHARED_BYTES));
    CHECK(cudaStreamCreateWithFlags(&w->stream, cudaStreamNonBlocking));
    CHECK(cudaStreamBeginCapture(w->stream, cudaStreamCaptureModeGlobal));
    CHECK(cudaMemsetAsync(w->sum, 0, sizeof(*w->sum), w->stream));
    visit<<<1, NODES, SHARED_BYTES, w->stream>>>(w->head, w->freight, w->sum);
    CHECK(cudaLaunchHostFunc(w->stream, count_call, &w->host_calls));
    CHECK(cudaMemcpyAsync(w->result, w->sum, sizeof(*w->sum), cudaMemcpyDefault, w->stream));
    CHECK(cudaStreamEndCapture(w->stream, &graph));
    CHECK(cudaGraphInstantiate(&w->graph, graph, 0));
}

static void run_round(World *w, unsigned round)
{
    for (unsigned i = 0; i < FREIGHT; i++)
        w->staged[i] = round;
    CHECK(cudaMemcpyAsync(w->freight, w->staged, FREIGHT * 4, cudaMemcpyDefault, w->stream));
    CHECK(cudaGraphLaunch(w->graph, w->stream));
    CHECK(cudaDeviceSynchronize());
    REQUIRE(*w->result == expected_sum(round));
    REQUIRE(w->host_calls == round && rounds_seen == round);
    REQUIRE(w->counters[0][NODES - 1] == round && w->counters[1][NODES - 1] == round);

    unsigned copy[NODES];
    size_t limit;
    CHECK(cudaMemcpyFromSymbol(copy, tallies, sizeof(copy)));
    CHECK(cudaDeviceGetLimit(&limit, cudaLimitMallocHeapSize));
    REQUIRE(copy[NODES - 1] == round * STRIDE && limit >= HEAP_BYTES);
}

static void travel()
{
    World world = {};
    CHECK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, HEAP_BYTES));
    build_list(&world);
    build_graph(&world);
    unsigned round = 0;
    do
        run_round(&world, ++round);
    while (!input_ends_within(10));
    for (cudaTextureObject_t texture : world.orphans)
        CHECK(cudaDestroyTextureObject(texture));
}

/* The server's driver then chooses every address. */
static void take_all_windows()
{
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    mmap((void *)(32UL << 40), 12UL << 40, PROT_NONE, flags, -1, 0);
    mmap((void *)(64UL << 30), 256UL << 30, PROT_NONE, flags, -1, 0);
}

/* The rest wait once, with something amiss. */

enum Deed { TRAP, TAKE, GIVE, WRITE };

__global__ void act(Deed deed, unsigned **place, int index)
{
    if (deed == TRAP)
        __trap();
    else if (deed == TAKE)
        *place = (unsigned *)malloc(40);
    else if (deed == GIVE)
        free(*place);
    else
        (*place)[index] = 1;
}

static void pause_once()
{
    puts("round 1");
    REQUIRE(input_ends_within(-1));
}

static void stay_failed()
{
    unsigned *memory;
    cudaStream_t stream;
    CHECK(cudaMalloc(&memory, 4));
    CHECK(cudaStreamCreate(&stream));
    act<<<1, 1, 0, stream>>>(TRAP, NULL, 0);
    pause_once();
    EXPECT(cudaErrorLaunchFailure, cudaStreamSynchronize(stream));
    EXPECT(cudaErrorLaunchFailure, cudaMemset(memory, 0, 4));
    CHECK(cudaDeviceReset());
    CHECK(cudaMalloc(&memory, 4));
    CHECK(cudaMemset(memory, 0, 4));
    CHECK(cudaDeviceSynchronize());
}

/* For a server with less than 64 MiB. */
static void ask_too_much()
{
    void *memory;
    CHECK(cudaMalloc(&memory, 64 << 20));
    CHECK(cudaDeviceReset());
    pause_once();
    EXPECT(cudaErrorMemoryAllocation, cudaMalloc(&memory, 64 << 20));
    CHECK(cudaMalloc(&memory, 4));
    CHECK(cudaMemset(memory, 0, 4));
    CHECK(cudaDeviceSynchronize());
}

/* For --memcheck. */
static void write_astray(bool is_from_kernel, bool is_freed)
{
    unsigned **places, *blocks[2];
    CHECK(cudaMalloc(&places, sizeof(blocks)));
    for (unsigned *&block : blocks)
        CHECK(cudaMalloc(&block, 40));
    CHECK(cudaMemcpy(places, blocks, sizeof(blocks), cudaMemcpyHostToDevice));
    for (int i = 0; i < 2 && is_from_kernel; i++)
        act<<<1, 1>>>(TAKE, places + i, 0);
    if (is_freed && is_from_kernel)
        act<<<1, 1>>>(GIVE, places + 1, 0);
    else if (is_freed)
        CHECK(cudaFree(blocks[1]));
    CHECK(cudaDeviceSynchronize());
    pause_once();
    act<<<1, 1>>>(WRITE, places, 9);
    CHECK(cudaDeviceSynchronize());
    act<<<1, 1>>>(WRITE, places + 1, is_freed ? 0 : 10);
    EXPECT(cudaErrorIllegalAddress, cudaDeviceSynchronize());
}

int main(int argc, char **argv)
{
    bool is_windowless = argc > 1 && !strcmp(argv[1], "windowless");
    if (is_windowless)
        take_all_windows();
    if (argc < 2 || is_windowless)
        travel();
    else if (!strcmp(argv[1], "failed"))
        stay_failed();
    else if (!strcmp(argv[1], "greedy"))
        ask_too_much();
    else
        write_astray(strstr(argv[1], "heap"), strstr(argv[1], "freed"));
    return 0;
}
