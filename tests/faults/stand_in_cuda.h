/* What the files of the stand-in CUDA driver share. The worker finds it as it would NVIDIA's. */
#ifndef OB_TESTS_STAND_IN_CUDA_H
#define OB_TESTS_STAND_IN_CUDA_H

#include "stand_in.h"

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <stdlib.h>
#include <string.h>

/* The status with which a call starts. */
CUresult cu_enter(bool is_valid);
/* The same, for work in a stream. */
CUresult cu_enqueue(CUstream stream, bool is_valid);
/* Frees the object even where it reports a failure, since nobody could do anything about that. */
CUresult cu_release(void *handle, const char *kind);

/* Device memory that the driver places, which cu_free() frees. 0 if there is none. */
CUdeviceptr cu_allocate(size_t size);
bool cu_free(CUdeviceptr address);
/* Where those bytes of device memory really are, or null. */
char *cu_locate(CUdeviceptr address, size_t size);

#define TRY(call)                  \
    do {                           \
        CUresult status_ = (call); \
        if (status_)               \
            return status_;        \
    } while (0)

#endif
