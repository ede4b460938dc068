// Kernels that go wrong. The argument names one; the program prints the error that it gets.
// test_faults.py finds the lines by their comments.
#include <cstdio>
#include <map>
#include <string>

constexpr int COUNT = 1000;

enum Space { GIVEN, SHARED, LOCAL, HEAP, FREED_HEAP, FREED_TWICE, VARIABLE };

__device__ int earlier[COUNT], table[COUNT], later[COUNT];

__device__ __forceinline__ void count(int *counter)
{
    atomicAdd(counter, 1); // count
}

// Thread 5 of block 2 uses that index, and the others use their own.
__global__ void touch(int *given, Space space, int index, int *out)
{
    __shared__ int shared[COUNT];
    int local[16];
    bool is_chosen = blockIdx.x == 2 && threadIdx.x == 5;
    int i = is_chosen ? index : threadIdx.x % 16;

    for (int k = 0; k < 16; k++)
        local[k] = out[k];
    if (space == GIVEN) {
        given[i] = i; // given
    } else if (space == SHARED) {
        shared[i] = i; // shared
        *out = shared[0];
    } else if (space == LOCAL) {
        *out = local[i]; // local
    } else if (space == VARIABLE) {
        count(&table[i]); // variable
        *out = earlier[i] + later[i];
    } else if (is_chosen) {
        volatile int *own = (int *)malloc(COUNT * sizeof(int));
        if (space != HEAP)
            free((void *)own);
        if (space != FREED_TWICE)
            own[i] = i; // heap
        free((void *)own);
    }
}

// Each array ends where the next begins. The last way to one is known only as the kernel runs.
__global__ void use_neighbours(int which, int index, int *out)
{
    __shared__ int left[32], right[32];
    extern __shared__ int rest[];
    left[threadIdx.x] = right[threadIdx.x] = rest[threadIdx.x] = 1;
    __syncthreads();
    if (which == 0)
        atomicAdd(&left[index], 1);
    else if (which == 1)
        *out = rest[index];
    else
        (which == 2 ? left : right)[index] = 2;
    __syncthreads();
    out[1] = left[index & 31] + right[index & 31];
}

__global__ void read_four(const float4 *in, float *out)
{
    float4 four = *in; // four
    *out = four.x + four.y + four.z + four.w;
}

__device__ __noinline__ int descend(int depth)
{
    return depth ? descend(depth - 1) * 3 + depth : 0;
}

__global__ void recurse(int *out, int depth)
{
    *out = descend(threadIdx.x == 5 ? depth : 1);
}

__global__ void call(int (*function)(int), int *out)
{
    *out = (function ? function : descend)(1);
}

static int *given, *out;

static void run(Space space, int index)
{
    touch<<<4, 32>>>(given, space, index, out);
}

static void run_neighbours(int which, int index)
{
    use_neighbours<<<1, 32, 128>>>(which, index, out);
}

static void stay_within_bounds()
{
    for (Space space : {GIVEN, SHARED, HEAP, VARIABLE})
        run(space, COUNT - 1);
    run(LOCAL, 15);
    for (int which = 0; which < 4; which++)
        run_neighbours(which, 31);
    read_four<<<1, 1>>>((float4 *)(given + COUNT - 4), (float *)out);
    recurse<<<1, 32>>>(out, 20);
    cudaFreeAsync(given, 0);
    cudaMallocManaged(&given, COUNT * sizeof(int));
    run(GIVEN, COUNT - 1);
    cudaFree(given);
    cudaMallocHost(&given, COUNT * sizeof(int));
    run(GIVEN, COUNT - 1);
}

int main(int, char **argv)
{
    int *later;
    const std::map<std::string, void (*)()> faults = {
        {"none", stay_within_bounds},
        {"after", [] { run(GIVEN, COUNT); }},
        {"before", [] { run(GIVEN, -3); }},
        {"null", [] { given = nullptr, run(GIVEN, 0); }},
        {"freed", [] { cudaFree(given), cudaMalloc(&out, COUNT * sizeof(int)), run(GIVEN, 0); }},
        {"freed_async", [] { cudaFreeAsync(given, 0), run(GIVEN, 0); }},
        {"managed", [] { cudaMallocManaged(&given, 100), run(GIVEN, 25); }},
        {"shared", [] { run(SHARED, COUNT + 1); }},
        {"next_array", [] { run_neighbours(0, 32); }},
        {"dynamic_array", [] { run_neighbours(1, -1); }},
        {"either_array", [] { run_neighbours(2, 1000); }},
        {"local", [] { run(LOCAL, 16); }},
        {"variable", [] { run(VARIABLE, COUNT); }},
        {"heap", [] { run(HEAP, COUNT); }},
        {"freed_heap", [] { run(FREED_HEAP, 1); }},
        {"freed_twice", [] { run(FREED_TWICE, 0); }},
        {"misaligned", [] { read_four<<<1, 1>>>((float4 *)(given + 2), (float *)out); }},
        {"overflow", [] { recurse<<<1, 32>>>(out, 1000000); }},
        {"call", [] { call<<<1, 1>>>((int (*)(int))given, out); }},
    };
    cudaMalloc(&out, 16 * sizeof(int));
    cudaMalloc(&given, COUNT * sizeof(int));
    cudaMalloc(&later, COUNT * sizeof(int));
    faults.at(argv[1])();
    puts(cudaGetErrorName(cudaDeviceSynchronize()));
}
