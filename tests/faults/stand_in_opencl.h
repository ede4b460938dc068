/* What the files of the stand-in OpenCL driver share. */
#ifndef OB_TESTS_STAND_IN_OPENCL_H
#define OB_TESTS_STAND_IN_OPENCL_H

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS

#include "base/list.h"
#include "stand_in.h"

#include <CL/cl.h>
#include <stdlib.h>
#include <string.h>

struct _cl_mem {
    struct stand_in_object object;
    char *data;
    size_t size;
    bool owns_data;
    struct ob_list node;
    cl_mem parent;
    size_t pixel_bytes, extent[3]; /* of an image */
    void(CL_CALLBACK *destructor)(cl_mem memory, void *argument);
    void *argument;
};

/* The status with which a call on that handle starts. */
cl_int cl_enter(const void *handle, const char *kind);
/* The same for a command, whose event it makes if all is well. */
cl_int cl_enqueue(cl_command_queue queue, bool is_valid, cl_uint count, const cl_event *waits,
                  cl_event *event);
/* A new object, or null after a failure. */
void *cl_create(cl_int status, cl_int *status_out, const char *kind, size_t size);
/* Frees the object even where it reports a failure, since nobody could do anything about that. */
cl_int cl_release(void *handle, const char *kind);
cl_int cl_give(const void *answer, size_t answer_size, size_t size, void *value, size_t *needed);
/* To the end of the buffer that the worker has laid over shared virtual memory. */
size_t cl_shared_bytes_after(const void *pointer);

/* For a query whose last parameters have those names. */
#define GIVE(type, ...) \
    cl_give((type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}), size, value, needed)
#define GIVE_TEXT(text) cl_give(text, strlen(text) + 1, size, value, needed)

#define ORDER_PARAMETERS cl_uint count, const cl_event *waits, cl_event *event
#define ORDER count, waits, event

#define TRY(call)                \
    do {                         \
        cl_int status_ = (call); \
        if (status_)             \
            return status_;      \
    } while (0)

#endif
