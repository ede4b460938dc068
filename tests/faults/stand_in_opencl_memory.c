/* The stand-in OpenCL driver's buffers and images. Commands move their data at once. */
#include "stand_in_opencl.h"

#include <stdio.h>
#include <sys/mman.h>

struct shared {
    struct stand_in_object object;
    size_t size;
};

void *__real_mmap64(void *address, size_t size, int access, int flags, int fd, off_t offset);

static const size_t zero[3];
/* Memory objects over memory that is not their own. */
static struct ob_list borrowers = {&borrowers, &borrowers};

/* Over `data`, or else in new memory that starts as `contents`. */
static cl_mem create(cl_int status, size_t size, char *data, const void *contents, cl_int *out)
{
    char *own = status || data ? NULL : stand_in_allocate(size);
    if (!status && (!size || !(data || own)))
        status = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    cl_mem memory = cl_create(status, out, "memory", sizeof(*memory));
    if (!memory)
        return NULL;
    memory->data = own ? own : data;
    memory->size = size;
    memory->owns_data = own;
    ob_list_init(&memory->node);
    if (own && contents)
        memcpy(own, contents, size);
    if (!own) {
        stand_in_borrow(data, size);
        ob_list_append(&borrowers, &memory->node);
    }
    return memory;
}

static cl_mem create_within(cl_int status, cl_mem parent, size_t offset, size_t size, cl_int *out)
{
    if (!status && (offset > parent->size || size > parent->size - offset))
        status = CL_INVALID_VALUE;
    cl_mem memory = create(status, size, status ? NULL : parent->data + offset, NULL, out);
    if (memory) {
        memory->parent = parent;
        parent->object.references++;
    }
    return memory;
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                      cl_int *status)
{
    return create(cl_enter(context, "context"), size, flags & CL_MEM_USE_HOST_PTR ? host : NULL,
                  host, status);
}

cl_mem clCreateSubBuffer(cl_mem parent, cl_mem_flags flags, cl_buffer_create_type type,
                         const void *info, cl_int *status)
{
    const cl_buffer_region *region = info;
    return create_within(cl_enter(parent, "memory"), parent, region->origin, region->size, status);
}

static const cl_image_format formats[] = {
    {CL_RGBA, CL_UNSIGNED_INT8}, {CL_RGBA, CL_UNSIGNED_INT16}, {CL_RGBA, CL_UNSIGNED_INT32}};

static size_t pixel_bytes_of(const cl_image_format *format)
{
    for (size_t i = 0; i < OB_COUNT_OF(formats); i++)
        if (!memcmp(format, &formats[i], sizeof(*format)))
            return (size_t)4 << i;
    return 0;
}

cl_int clGetSupportedImageFormats(cl_context context, cl_mem_flags flags, cl_mem_object_type type,
                                  cl_uint room, cl_image_format *list, cl_uint *count)
{
    TRY(cl_enter(context, "context"));
    if (count)
        *count = OB_COUNT_OF(formats);
    return cl_give(formats, sizeof(formats), room * sizeof(*list), list, NULL);
}

/* As a driver does, it ignores the dimensions that the type lacks. False for an unknown type. */
static bool measure(const cl_image_desc *description, size_t extent[3])
{
    cl_mem_object_type type = description->image_type;
    bool has_height = type >= CL_MEM_OBJECT_IMAGE2D && type <= CL_MEM_OBJECT_IMAGE2D_ARRAY;
    extent[0] = description->image_width;
    extent[1] = type == CL_MEM_OBJECT_IMAGE1D_ARRAY ? description->image_array_size
                : has_height                        ? description->image_height
                                                    : 1;
    extent[2] = type == CL_MEM_OBJECT_IMAGE2D_ARRAY ? description->image_array_size
                : type == CL_MEM_OBJECT_IMAGE3D     ? description->image_depth
                                                    : 1;
    return type >= CL_MEM_OBJECT_IMAGE2D && type <= CL_MEM_OBJECT_IMAGE1D_BUFFER &&
           (extent[0] | extent[1] | extent[2]) < 4096;
}

cl_mem clCreateImage(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                     const cl_image_desc *description, void *host, cl_int *out)
{
    size_t extent[3], pixel_bytes = pixel_bytes_of(format);
    cl_int status = cl_enter(context, "context");
    if (!measure(description, extent) || !pixel_bytes)
        status = CL_INVALID_IMAGE_DESCRIPTOR;
    size_t size = pixel_bytes * extent[0] * extent[1] * extent[2];
    cl_mem parent = stand_in_check(description->mem_object, "memory");
    cl_mem image = parent
                       ? create_within(status, parent, 0, size, out)
                       : create(status, size, flags & CL_MEM_USE_HOST_PTR ? host : NULL, host, out);
    if (image) {
        image->pixel_bytes = pixel_bytes;
        memcpy(image->extent, extent, sizeof(extent));
    }
    return image;
}

cl_int clGetImageInfo(cl_mem image, cl_image_info name, size_t size, void *value, size_t *needed)
{
    TRY(cl_enter(image, "memory"));
    return name == CL_IMAGE_ELEMENT_SIZE ? GIVE(size_t, image->pixel_bytes) : CL_INVALID_VALUE;
}

cl_int clSetMemObjectDestructorCallback(cl_mem memory,
                                        void(CL_CALLBACK *destructor)(cl_mem, void *),
                                        void *argument)
{
    TRY(cl_enter(memory, "memory"));
    memory->destructor = destructor;
    memory->argument = argument;
    return CL_SUCCESS;
}

static void drop(void *argument)
{
    cl_mem memory = argument;
    if (!stand_in_release(memory, "memory"))
        return;
    ob_list_remove(&memory->node);
    if (memory->destructor)
        memory->destructor(memory, memory->argument);
    if (memory->owns_data)
        stand_in_free(memory->data, memory->size);
    drop(memory->parent);
    free(memory);
}

cl_int clReleaseMemObject(cl_mem memory)
{
    cl_int status = cl_enter(memory, "memory");
    stand_in_later(drop, memory);
    return status;
}

/* Each is at the start of a slot. The addresses are the same in every run, and free in a client. */
#define FIRST_SLOT (UINT64_C(46) << 40)
#define SLOT_BYTES (2 * (uint64_t)STAND_IN_MOST_BYTES)

static struct shared *slots[64];

static struct shared **slot_of(const void *pointer)
{
    return &slots[((uintptr_t)pointer - FIRST_SLOT) / SLOT_BYTES];
}

void *clSVMAlloc(cl_context context, cl_svm_mem_flags flags, size_t size, cl_uint alignment)
{
    static size_t used;
    if (cl_enter(context, "context") || size > STAND_IN_MOST_BYTES || used == OB_COUNT_OF(slots))
        return NULL;
    void *wanted = (void *)(FIRST_SLOT + used++ * SLOT_BYTES);
    if (__real_mmap64(wanted, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != wanted)
        return NULL;
    *slot_of(wanted) = stand_in_create("allocation", sizeof(struct shared));
    (*slot_of(wanted))->size = size;
    return wanted;
}

size_t cl_shared_bytes_after(const void *pointer)
{
    size_t most = 0;
    OB_LIST_FOR_EACH (node, &borrowers) {
        cl_mem memory = OB_CONTAINER_OF(node, struct _cl_mem, node);
        size_t offset = (uintptr_t)pointer - (uintptr_t)memory->data;
        if (offset < memory->size)
            most = OB_MAX(most, memory->size - offset);
    }
    return most;
}

void clSVMFree(cl_context context, void *pointer)
{
    struct shared **slot = slot_of(pointer);
    stand_in_check(context, "context");
    stand_in_release(*slot, "allocation");
    munmap(pointer, (*slot)->size);
    free(*slot);
    *slot = NULL;
}

/* Some drivers check nothing here, so the worker must. */
static struct stand_in_rows in_buffer(cl_mem buffer, const size_t origin[3], const size_t region[3],
                                      size_t row_pitch, size_t slice_pitch)
{
    stand_in_check(buffer, "memory");
    row_pitch = row_pitch ? row_pitch : region[0];
    slice_pitch = slice_pitch ? slice_pitch : row_pitch * region[1];
    size_t first = origin[0] + origin[1] * row_pitch + origin[2] * slice_pitch;
    size_t reach = region[0] + (region[1] - 1) * row_pitch + (region[2] - 1) * slice_pitch;
    if (first > buffer->size || reach > buffer->size - first) {
        fprintf(stderr, "the driver was told to go beyond a memory object\n");
        abort();
    }
    return (struct stand_in_rows){buffer->data + first, row_pitch, slice_pitch};
}

static struct stand_in_rows in_run(cl_mem buffer, size_t offset, const size_t region[3])
{
    return in_buffer(buffer, (size_t[]){offset, 0, 0}, region, 0, 0);
}

static struct stand_in_rows in_host(const void *data, const size_t region[3])
{
    stand_in_borrow(data, region[0] * region[1] * region[2]);
    return (struct stand_in_rows){(char *)data, region[0], region[0] * region[1]};
}

static bool image_holds(cl_mem image, const size_t origin[3], const size_t region[3])
{
    for (int i = 0; i < 3; i++)
        if (!stand_in_check(image, "memory") || region[i] > image->extent[i] ||
            origin[i] > image->extent[i] - region[i])
            return false;
    return true;
}

#define IN_BYTES(image, pixels) \
    ((size_t[]){(pixels)[0] * (image)->pixel_bytes, (pixels)[1], (pixels)[2]})
#define RUN(size) ((size_t[]){size, 1, 1})

static struct stand_in_rows in_image(cl_mem image, const size_t origin[3], const size_t region[3])
{
    size_t row_pitch = image->extent[0] * image->pixel_bytes;
    return in_buffer(image, IN_BYTES(image, origin), IN_BYTES(image, region), row_pitch,
                     row_pitch * image->extent[1]);
}

cl_int clEnqueueReadBufferRect(cl_command_queue queue, cl_mem buffer, cl_bool blocks,
                               const size_t *origin, const size_t *host_origin,
                               const size_t *region, size_t row_pitch, size_t slice_pitch,
                               size_t host_row_pitch, size_t host_slice_pitch, void *data,
                               ORDER_PARAMETERS)
{
    TRY(cl_enqueue(queue, buffer, ORDER));
    stand_in_copy(in_host(data, region), in_buffer(buffer, origin, region, row_pitch, slice_pitch),
                  region);
    if (blocks)
        stand_in_finish();
    return CL_SUCCESS;
}

cl_int clEnqueueWriteBufferRect(cl_command_queue queue, cl_mem buffer, cl_bool blocks,
                                const size_t *origin, const size_t *host_origin,
                                const size_t *region, size_t row_pitch, size_t slice_pitch,
                                size_t host_row_pitch, size_t host_slice_pitch, const void *data,
                                ORDER_PARAMETERS)
{
    TRY(cl_enqueue(queue, buffer, ORDER));
    stand_in_copy(in_buffer(buffer, origin, region, row_pitch, slice_pitch), in_host(data, region),
                  region);
    if (blocks)
        stand_in_finish();
    return CL_SUCCESS;
}

cl_int clEnqueueCopyBufferRect(cl_command_queue queue, cl_mem from, cl_mem to,
                               const size_t *from_origin, const size_t *to_origin,
                               const size_t *region, size_t from_row_pitch, size_t from_slice_pitch,
                               size_t to_row_pitch, size_t to_slice_pitch, ORDER_PARAMETERS)
{
    TRY(cl_enqueue(queue, from && to, ORDER));
    stand_in_copy(in_buffer(to, to_origin, region, to_row_pitch, to_slice_pitch),
                  in_buffer(from, from_origin, region, from_row_pitch, from_slice_pitch), region);
    return CL_SUCCESS;
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset,
                           size_t size, void *data, ORDER_PARAMETERS)
{
    return clEnqueueReadBufferRect(queue, buffer, blocks, (size_t[]){offset, 0, 0}, zero, RUN(size),
                                   0, 0, 0, 0, data, ORDER);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset,
                            size_t size, const void *data, ORDER_PARAMETERS)
{
    return clEnqueueWriteBufferRect(queue, buffer, blocks, (size_t[]){offset, 0, 0}, zero,
                                    RUN(size), 0, 0, 0, 0, data, ORDER);
}

cl_int clEnqueueCopyBuffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset,
                           size_t to_offset, size_t size, ORDER_PARAMETERS)
{
    return clEnqueueCopyBufferRect(queue, from, to, (size_t[]){from_offset, 0, 0},
                                   (size_t[]){to_offset, 0, 0}, RUN(size), 0, 0, 0, 0, ORDER);
}

cl_int clEnqueueFillBuffer(cl_command_queue queue, cl_mem buffer, const void *pattern,
                           size_t pattern_size, size_t offset, size_t size, ORDER_PARAMETERS)
{
    TRY(cl_enqueue(queue, buffer && pattern_size, ORDER));
    stand_in_fill(in_run(buffer, offset, RUN(size)), RUN(size), pattern, pattern_size);
    return CL_SUCCESS;
}

void *clEnqueueMapBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, cl_map_flags flags,
                         size_t offset, size_t size, ORDER_PARAMETERS, cl_int *out)
{
    cl_int status = cl_enqueue(queue, buffer, ORDER);
    if (out)
        *out = status;
    if (blocks)
        stand_in_finish();
    return status ? NULL : in_run(buffer, offset, RUN(size)).start;
}

cl_int clEnqueueUnmapMemObject(cl_command_queue queue, cl_mem memory, void *mapped,
                               ORDER_PARAMETERS)
{
    stand_in_touch(mapped, 1);
    return cl_enqueue(queue, stand_in_check(memory, "memory"), ORDER);
}

cl_int clEnqueueReadImage(cl_command_queue queue, cl_mem image, cl_bool blocks,
                          const size_t *origin, const size_t *region, size_t row_pitch,
                          size_t slice_pitch, void *data, ORDER_PARAMETERS)
{
    TRY(cl_enqueue(queue, image_holds(image, origin, region), ORDER));
    const size_t *bytes = IN_BYTES(image, region);
    stand_in_copy(in_host(data, bytes), in_image(image, origin, region), bytes);
    return CL_SUCCESS;
}

cl_int clEnqueueWriteImage(cl_command_queue queue, cl_mem image, cl_bool blocks,
                           const size_t *origin, const size_t *region, size_t row_pitch,
                           size_t slice_pitch, const void *data, ORDER_PARAMETERS)
{
    TRY(cl_enqueue(queue, image_holds(image, origin, region), ORDER));
    const size_t *bytes = IN_BYTES(image, region);
    stand_in_copy(in_image(image, origin, region), in_host(data, bytes), bytes);
    return CL_SUCCESS;
}

cl_int clEnqueueFillImage(cl_command_queue queue, cl_mem image, const void *colour,
                          const size_t *origin, const size_t *region, ORDER_PARAMETERS)
{
    TRY(cl_enqueue(queue, image_holds(image, origin, region), ORDER));
    stand_in_fill(in_image(image, origin, region), IN_BYTES(image, region), colour,
                  sizeof(cl_uint4));
    return CL_SUCCESS;
}

cl_int clEnqueueCopyImage(cl_command_queue queue, cl_mem from, cl_mem to, const size_t *from_origin,
                          const size_t *to_origin, const size_t *region, ORDER_PARAMETERS)
{
    TRY(cl_enqueue(queue,
                   image_holds(from, from_origin, region) && image_holds(to, to_origin, region) &&
                       from->pixel_bytes == to->pixel_bytes,
                   ORDER));
    stand_in_copy(in_image(to, to_origin, region), in_image(from, from_origin, region),
                  IN_BYTES(to, region));
    return CL_SUCCESS;
}

cl_int clEnqueueCopyImageToBuffer(cl_command_queue queue, cl_mem image, cl_mem buffer,
                                  const size_t *origin, const size_t *region, size_t offset,
                                  ORDER_PARAMETERS)
{
    TRY(cl_enqueue(queue, buffer && image_holds(image, origin, region), ORDER));
    const size_t *bytes = IN_BYTES(image, region);
    stand_in_copy(in_run(buffer, offset, bytes), in_image(image, origin, region), bytes);
    return CL_SUCCESS;
}

cl_int clEnqueueCopyBufferToImage(cl_command_queue queue, cl_mem buffer, cl_mem image,
                                  size_t offset, const size_t *origin, const size_t *region,
                                  ORDER_PARAMETERS)
{
    TRY(cl_enqueue(queue, buffer && image_holds(image, origin, region), ORDER));
    const size_t *bytes = IN_BYTES(image, region);
    stand_in_copy(in_image(image, origin, region), in_run(buffer, offset, bytes), bytes);
    return CL_SUCCESS;
}
