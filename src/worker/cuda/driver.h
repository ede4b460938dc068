/* The CUDA driver that this process has loaded: NVIDIA's, or the portable one. */
#ifndef OB_WORKER_CUDA_DRIVER_H
#define OB_WORKER_CUDA_DRIVER_H

#include "base/error.h"
#include "portable/private.h"

#include <cuda.h>
#include <stdbool.h>

/* cuda.h turns each of these into the versioned name that goes with its prototype. */
/* clang-format off */
#define OB_CUDA_FUNCTIONS(X) \
    X(cuInit) X(cuDriverGetVersion) X(cuGetErrorName) \
    X(cuDeviceGet) X(cuDeviceGetCount) X(cuDeviceGetName) X(cuDeviceGetUuid) X(cuDeviceTotalMem) \
    X(cuDeviceGetAttribute) X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease) \
    X(cuCtxPushCurrent) X(cuCtxPopCurrent) X(outboard_observe) \
    X(cuCtxSetCurrent) X(cuCtxGetLimit) X(cuCtxSetLimit) X(cuCtxGetStreamPriorityRange) \
    X(cuDeviceCanAccessPeer) X(cuDeviceGetP2PAttribute) X(cuCtxEnablePeerAccess) \
    X(cuMemGetInfo) X(cuMemAlloc) X(cuMemFree) X(cuMemHostAlloc) X(cuMemFreeHost) \
    X(cuMemGetAllocationGranularity) X(cuMemAddressReserve) X(cuMemAddressFree) X(cuMemCreate) \
    X(cuMemRelease) X(cuMemMap) X(cuMemUnmap) X(cuMemSetAccess) \
    X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync) X(cuMemcpyDtoDAsync) X(cuMemcpy3DAsync) \
    X(cuMemcpyPeerAsync) X(cuMemcpy3DPeerAsync) X(cuCtxSynchronize) \
    X(cuArray3DCreate) X(cuArrayDestroy) X(cuMipmappedArrayCreate) X(cuMipmappedArrayGetLevel) \
    X(cuMipmappedArrayDestroy) X(cuTexObjectCreate) X(cuTexObjectDestroy) X(cuSurfObjectCreate) \
    X(cuSurfObjectDestroy) \
    X(cuMemsetD8Async) X(cuMemsetD16Async) X(cuMemsetD32Async) \
    X(cuMemsetD2D8Async) X(cuMemsetD2D16Async) X(cuMemsetD2D32Async) \
    X(cuStreamCreate) X(cuStreamCreateWithPriority) X(cuStreamDestroy) X(cuStreamQuery) \
    X(cuStreamSynchronize) X(cuStreamWaitEvent) X(cuStreamAddCallback) \
    X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventQuery) X(cuEventElapsedTime) \
    X(cuEventSynchronize) \
    X(cuLinkCreate) X(cuLinkAddData) X(cuLinkComplete) X(cuLinkDestroy) \
    X(cuModuleLoadDataEx) X(cuModuleUnload) X(cuModuleGetGlobal) X(cuModuleGetFunction) \
    X(cuModuleGetFunctionCount) X(cuModuleEnumerateFunctions) \
    X(cuFuncLoad) X(cuFuncGetName) X(cuFuncGetParamInfo) X(cuFuncGetAttribute) \
    X(cuFuncSetAttribute) X(cuOccupancyMaxActiveBlocksPerMultiprocessor) \
    X(outboard_memcheck_start) X(outboard_memcheck_allocate) X(outboard_memcheck_free) \
    X(outboard_memcheck_next) X(outboard_place_next) X(outboard_module_describe) \
    X(outboard_function_list_blocks) X(outboard_function_compile) \
    X(outboard_heap_next) X(outboard_heap_add) X(outboard_heap_resume) \
    X(outboard_clock_get) X(outboard_clock_set) X(outboard_multiprocessors_set) \
    X(cuLaunchKernel) X(cuLaunchCooperativeKernel)
/* clang-format on */

/* Null where the driver lacks a function. Set once, before any thread starts. */
extern struct ob_cuda_driver {
#define OB_MEMBER(name) __typeof__(name) *(name);
    OB_CUDA_FUNCTIONS(OB_MEMBER)
#undef OB_MEMBER
    bool is_portable;
} ob_cuda_driver;

#define OB_DRIVER(name, ...) \
    (ob_cuda_driver.name ? ob_cuda_driver.name(__VA_ARGS__) : CUDA_ERROR_NOT_SUPPORTED)

/* Loads and initialises that library. OB_ERR_NOT_FOUND if it is absent or has no device. */
int ob_cuda_driver_load(const char *library, struct ob_error *error);
const char *ob_cuda_status_name(CUresult status);
/* Asks for what this thread creates to have that address or handle, until it is called with 0. Only
 * the portable driver can be asked, so the caller must check what it gets. */
void ob_cuda_place_next(CUdeviceptr address);

/* A window is a range of addresses that the client reserves too, so that it can allocate. */
struct ob_cuda_window {
    CUdeviceptr base;
    size_t size;
};

enum { OB_CUDA_MAX_WINDOWS = 16 };

/* Returns how many the driver granted. */
size_t ob_cuda_windows_reserve(struct ob_cuda_window windows[OB_CUDA_MAX_WINDOWS]);
/* 0 if the device cannot map memory into a window. */
size_t ob_cuda_granularity(CUdevice device);
CUresult ob_cuda_physical_create(CUdevice device, size_t size, CUmemGenericAllocationHandle *out);
CUresult ob_cuda_set_access(CUdevice device, CUdeviceptr address, size_t size,
                            CUmemAccess_flags flags);
/* Replaces that device's memory at those addresses with the host's, and keeps the contents. Only
 * the device has access afterwards. Its context must be current, and is waited for. */
CUresult ob_cuda_window_spill(CUdevice device, CUdeviceptr address, size_t size);
/* Puts new memory of that device behind reserved addresses. cuMemUnmap() frees it. */
CUresult ob_cuda_window_map(CUdevice device, CUdeviceptr address, size_t size);

#endif
