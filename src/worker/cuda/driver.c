#include "worker/cuda/driver.h"

#include <dlfcn.h>
#include <string.h>

struct ob_cuda_driver ob_cuda_driver;

#define QUOTE(name) #name

static void find_functions(void *library)
{
#define FIND(name) ob_cuda_driver.name = (__typeof__(name) *)dlsym(library, QUOTE(name));
    OB_CUDA_FUNCTIONS(FIND)
#undef FIND
    /* The second version came with CUDA 12.8, and has the same parameters. */
    if (!ob_cuda_driver.cuEventElapsedTime)
        ob_cuda_driver.cuEventElapsedTime =
            (__typeof__(cuEventElapsedTime) *)dlsym(library, "cuEventElapsedTime");
}

int ob_cuda_driver_load(const char *library, struct ob_error *error)
{
    void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return ob_fail(error, OB_ERR_NOT_FOUND, "%s", dlerror());
    /* Our client library has the same name as NVIDIA's, and may be on the search path. */
    if (dlsym(handle, "outboard_cuda_private"))
        return ob_fail(error, OB_ERR_NOT_FOUND, "%s is Outboard's client library", library);

    find_functions(handle);
    int count = 0;
    CUresult status = OB_DRIVER(cuInit, 0);
    if (!status)
        status = OB_DRIVER(cuDeviceGetCount, &count);
    if (status && status != CUDA_ERROR_NO_DEVICE && status != CUDA_ERROR_STUB_LIBRARY)
        return ob_fail(error, OB_ERR_SYSTEM, "%s cannot start (%s, error %d)", library,
                       ob_cuda_status_name(status), (int)status);
    if (count < 1)
        return ob_fail(error, OB_ERR_NOT_FOUND, "%s found no device", library);
    if (!ob_cuda_driver.cuFuncGetParamInfo)
        return ob_fail(error, OB_ERR_UNSUPPORTED, "%s is older than CUDA 12.4", library);
    return 0;
}

const char *ob_cuda_status_name(CUresult status)
{
    const char *name = NULL;
    return OB_DRIVER(cuGetErrorName, status, &name) || !name ? "an unknown error" : name;
}

void ob_cuda_place_next(CUdeviceptr address)
{
    if (ob_cuda_driver.is_portable)
        OB_DRIVER(outboard_place_next, address);
}
