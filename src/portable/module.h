/* Modules and their kernels. Loading only parses; the rest waits until a kernel is asked for. */
#ifndef OB_PORTABLE_MODULE_H
#define OB_PORTABLE_MODULE_H

#include "base/map.h"
#include "portable/driver.h"
#include "ptx/program.h"

/* A kernel compiled for one size of block. */
struct ob_variant {
    uint32_t block_size[3];
    const struct ob_variant *older;
    cl_program program;
    cl_kernel kernel;
    enum ob_emitter_kind emitter;
    size_t scratch_size;
    struct ob_arena_needs needs;
};

struct CUfunc_st {
    CUmodule module;
    const struct ob_function *source;
    atomic_int max_dynamic_shared; /* -1 until the program sets it */
    atomic_int carveout;

    pthread_mutex_t lowering_lock; /* guards these three */
    struct ob_kernel *kernel;
    char *refusal; /* why it could not be lowered */
    CUresult refusal_status;
    atomic_bool has_explained;

    pthread_mutex_t variants_lock; /* also held from setting a kernel's argument to enqueuing it */
    struct ob_map variants;        /* by block size */
    const struct ob_variant *_Atomic newest; /* of those, for reading without the lock */
};

struct CUmod_st {
    struct ob_list link;
    CUcontext context;
    struct ob_module *source;
    CUdeviceptr data;
    struct CUfunc_st *functions; /* one for each of the source's kernels */
};

/* The buffer that a program has given for the compiler's errors, if `capacity` is not 0. */
struct ob_jit_log {
    char *text;
    size_t capacity;
    void **size;
};

/* jit.c */
CUresult ob_jit_log_init(struct ob_jit_log *log, unsigned count, const CUjit_option *options,
                         void **values);
/* With no buffer, it goes to standard error. */
void ob_jit_log_add(struct ob_jit_log *log, const char *line);
/* What to return after ob_image_extract_ptx(), and after parsing that text. */
CUresult ob_image_status(int failure);
CUresult ob_ptx_status(int failure, const char *text);

void ob_function_init(CUfunction function, CUmodule module, const struct ob_function *source);
void ob_function_fini(CUfunction function);
/* Says why on standard error, the first time, if the kernel cannot run. */
CUresult ob_function_prepare(CUfunction function, const struct ob_kernel **out);
size_t ob_function_max_threads(CUfunction function);
size_t ob_function_max_dynamic_shared(CUfunction function, const struct ob_kernel *kernel);
/* How many of its blocks a processor holds at once; 0 if such a block cannot run. */
size_t ob_function_occupancy(CUfunction function, size_t threads, size_t dynamic_shared_size);

/* Compiles it if need be; null, after saying why, on failure. The caller holds variants_lock. */
const struct ob_variant *ob_variant_find(CUfunction function, const uint32_t block_size[3]);
void ob_variant_destroy(struct ob_variant *variant);

#endif
