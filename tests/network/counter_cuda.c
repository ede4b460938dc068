#include "counter.h"

#include <cuda.h>

static const char ptx[] =
    ".version 7.0\n.target sm_75\n.address_size 64\n"
    ".visible .entry count(.param .u64 words, .param .u64 tally, .param .u32 step) {\n"
    "  .reg .b32 %r<7>; .reg .b64 %rd<4>; .reg .pred %p;\n"
    "  ld.param.u64 %rd1, [words]; ld.param.u64 %rd2, [tally]; ld.param.u32 %r1, [step];\n"
    "  mov.u32 %r2, %ctaid.x; mov.u32 %r3, %ntid.x; mov.u32 %r4, %tid.x;\n"
    "  mad.lo.u32 %r5, %r2, %r3, %r4; mad.wide.u32 %rd3, %r5, 4, %rd1;\n"
    "  ld.global.u32 %r6, [%rd3]; add.u32 %r6, %r6, %r1; st.global.u32 [%rd3], %r6;\n"
    "  setp.ne.u32 %p, %r5, 0; @%p bra done;\n"
    "  ld.global.u32 %r6, [%rd2]; add.u32 %r6, %r6, 1; st.global.u32 [%rd2], %r6;\n"
    "  ld.global.u32 %r6, [%rd2+4]; mad.lo.u32 %r6, %r6, 31, %r1; st.global.u32 [%rd2+4], %r6;\n"
    "done:\n"
    "  ret;\n}\n";

static CUfunction kernel;
static CUdeviceptr device_words, device_counts;

void device_open(void)
{
    CUcontext context;
    CUmodule module;
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuModuleLoadData(&module, ptx));
    CHECK(cuModuleGetFunction(&kernel, module, "count"));
    CHECK(cuMemAlloc(&device_words, MAX_WORDS * sizeof(uint32_t)));
    CHECK(cuMemAlloc(&device_counts, sizeof(struct tally)));
    CHECK(cuMemsetD8(device_counts, 0, sizeof(struct tally)));
}

void device_launch(uint32_t step, size_t words)
{
    void *arguments[] = {&device_words, &device_counts, &step};
    CHECK(cuLaunchKernel(kernel, (unsigned)(words / GROUP_WORDS), 1, 1, GROUP_WORDS, 1, 1, 0, NULL,
                         arguments, NULL));
}

void device_upload(const uint32_t *from, size_t words)
{
    CHECK(cuMemcpyHtoD(device_words, from, words * sizeof(*from)));
}

void device_download(uint32_t *to, size_t words, bool waits)
{
    CHECK(cuMemcpyDtoHAsync(to, device_words, words * sizeof(*to), NULL));
    if (waits)
        CHECK(cuCtxSynchronize());
}

struct tally device_tally(void)
{
    struct tally tally;
    CHECK(cuMemcpyDtoH(&tally, device_counts, sizeof(tally)));
    return tally;
}
