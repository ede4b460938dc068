/* What a driver and a generated kernel agree on. This file is both C and OpenCL C.
 *
 * A kernel for a CPU device takes one argument: the address of a struct ob_launch. It runs as one
 * work-item for each worker, and the workers take blocks until none is left. */
#ifndef OB_PTX_LAUNCH_H
#define OB_PTX_LAUNCH_H

#ifdef __OPENCL_C_VERSION__
#define uint32_t uint
#define uint64_t ulong
#else
#include <stdint.h>
#endif

enum ob_outcome {
    OB_OUTCOME_FINE,
    OB_OUTCOME_TRAPPED,
    OB_OUTCOME_ASSERTED,
    OB_OUTCOME_BAD_ADDRESS,
    OB_OUTCOME_MISALIGNED,
    OB_OUTCOME_BAD_CALL,
};

/* What a kernel asks the driver to do. The arguments are those of the function that PTX calls, laid
 * out as the members of a structure are. */
enum ob_service {
    OB_SERVICE_PRINTF,
    OB_SERVICE_ASSERT,
    OB_SERVICE_MALLOC,
    OB_SERVICE_FREE,
    OB_SERVICE_CLOCK,    /* nanoseconds */
    OB_SERVICE_CHECK,    /* whether a struct ob_access is allowed; if not, it reports it */
    OB_SERVICE_OVERFLOW, /* reports that the thread's stack is full */
    OB_SERVICE_YIELD,    /* lets another thread of the host have the core */
    OB_SERVICE_RUNTIME,  /* the first of those in device_runtime.h */
};

#define OB_REQUEST_ARGUMENTS 5

struct ob_request {
    uint64_t owner; /* of the launch */
    uint64_t arguments[OB_REQUEST_ARGUMENTS];
    uint32_t service;
    uint32_t block[3], thread[3];
};

struct ob_span {
    uint64_t start, size;
};

struct ob_access {
    uint64_t launch, address;
    uint32_t basic_block, instruction;          /* indices in the struct ob_kernel */
    struct ob_span shared_memory, local_memory; /* the first is the instruction's array, if any */
    struct ob_span allowed; /* in the answer: empty, or what needs no more asking in this launch */
};

struct ob_launch {
    uint64_t next_block;   /* atomic; starts at 0 */
    uint64_t next_scratch; /* atomic; starts at the number of workers, who have one each */
    uint64_t apart[6];     /* keeps the rest out of the cache line that the workers fight over */
    uint64_t number;       /* among all launches, for memory checking */
    uint64_t block_count;
    uint32_t blocks_at_once; /* how many a worker takes */
    uint32_t grid[3];
    uint32_t dynamic_shared_size, processor_count;
    /* Addresses. */
    uint64_t parameters, data;
    uint64_t outcome; /* of an atomic uint32_t; no block starts unless it is OB_OUTCOME_FINE */
    uint64_t serve;   /* of a uint64_t (const struct ob_request *) */
    uint64_t owner;   /* for the driver's own use */
    /* Of the 8 zeroed bytes in which cooperative groups synchronise the grid; 0 unless the launch
     * is cooperative. */
    uint64_t grid_workspace;
    /* Of memory for as many blocks as may have started and not ended. */
    uint64_t scratch, scratch_stride, scratch_count;
};

#endif
