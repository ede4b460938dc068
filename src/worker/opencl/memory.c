/* Creates buffers and images. */
#include "base/block.h"
#include "worker/opencl/move.h"

#include <stdlib.h>

enum { ACCESS_FLAGS = CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY };

struct upload {
    struct ob_cl_object object;
    struct ob_bulk bulk;
    bool has_arrived;
};

static void upload_fini(struct ob_cl_object *object)
{
    struct upload *upload = (struct upload *)object;
    ob_cl_staging_give(upload->bulk.span.base, upload->bulk.span.row_bytes);
}

static void upload_done(struct ob_bulk *bulk, int status)
{
    struct upload *upload = OB_CONTAINER_OF(bulk, struct upload, bulk);
    upload->has_arrived = !status;
    ob_cl_object_drop(&upload->object);
}

const struct ob_bulk *ob_cl_upload_transfer(const struct ob_cl_object *upload)
{
    return &((const struct upload *)upload)->bulk;
}

int ob_cl_serve_cl_upload(const struct ob_message *message)
{
    const struct ob_msg_cl_upload *announced = &message->cl_upload;
    struct ob_cl_object head = {announced->id, .kind = OB_CL_KIND_UPLOAD, .fini = upload_fini};
    struct upload *upload;
    int err = announced->size ? ob_cl_object_add(head, sizeof(*upload), (void **)&upload)
                              : OB_ERR_PROTOCOL;
    if (err)
        return err;

    upload->bulk = (struct ob_bulk){
        .channel = announced->id,
        .span = ob_span_linear(ob_cl_staging_take(announced->size), announced->size),
        .done = upload_done};
    if (!upload->bulk.span.base) {
        upload->object.status = CL_OUT_OF_RESOURCES;
        return 0;
    }
    err = ob_link_expect_bulk(ob_cl.link, &upload->bulk);
    upload->object.references += !err;
    return err;
}

/* Only the driver knows where a context of several devices keeps it. */
static uint32_t roomiest_device(const struct ob_cl_context *context)
{
    uint32_t best = context->devices[0]->index;
    for (uint32_t i = 1; i < context->device_count; i++)
        if (ob_quota_room(&ob_opencl_executor, context->devices[i]->index) >
            ob_quota_room(&ob_opencl_executor, best))
            best = context->devices[i]->index;
    return best;
}

cl_int ob_cl_memory_charge(struct ob_cl_memory *memory, const struct ob_cl_context *context,
                           uint64_t bytes)
{
    memory->charged_device = roomiest_device(context);
    if (!ob_quota_take(&ob_opencl_executor, memory->charged_device, bytes))
        return CL_MEM_OBJECT_ALLOCATION_FAILURE;
    memory->charge = bytes;
    return CL_SUCCESS;
}

void ob_cl_memory_refund(struct ob_cl_memory *memory)
{
    if (memory->charge)
        ob_quota_give(&ob_opencl_executor, memory->charged_device, memory->charge);
    memory->charge = 0;
}

static void memory_fini(struct ob_cl_object *object)
{
    struct ob_cl_memory *memory = (struct ob_cl_memory *)object;
    if (memory->native)
        clReleaseMemObject(memory->native);
    ob_cl_memory_refund(memory);
    ob_cl_object_drop((struct ob_cl_object *)memory->whole);
}

static int add_memory(uint64_t id, uint64_t context, struct ob_cl_memory **out)
{
    struct ob_cl_object head = {id, context, OB_CL_KIND_MEMORY, .fini = memory_fini};
    return ob_cl_object_add(head, sizeof(**out), (void **)out);
}

/* What a new buffer or image is made from. */
struct source {
    struct ob_cl_context *context;
    struct upload *upload;
    struct ob_cl_memory *whole; /* whose storage it shares */
    cl_mem_flags flags;
    void *data;
    cl_int status;
};

static int find_source(uint64_t context, cl_mem_flags flags,
                       const struct ob_rec_cl_contents *contents, size_t size, struct source *out)
{
    *out = (struct source){.context = ob_cl_object_find(context, OB_CL_KIND_CONTEXT),
                           .upload = ob_cl_object_find(contents->upload, OB_CL_KIND_UPLOAD),
                           .flags = flags & ACCESS_FLAGS};
    if (!out->context || (contents->upload && !out->upload))
        return OB_ERR_PROTOCOL;
    out->status = out->context->object.status;

    if (contents->shared) {
        out->flags |= CL_MEM_USE_HOST_PTR;
        out->whole = ob_cl_object_find(contents->shared, OB_CL_KIND_MEMORY);
        out->data = ob_cl_svm_pointer(out->whole, contents->offset, size);
        return out->data ? 0 : OB_ERR_PROTOCOL;
    }
    struct ob_bytes given = contents->data;
    if (out->upload && out->upload->object.status)
        out->status = out->upload->object.status;
    else if (out->upload && !out->upload->has_arrived)
        return OB_ERR_PROTOCOL;
    else if (out->upload)
        given = (struct ob_bytes){out->upload->bulk.span.base, out->upload->bulk.span.row_bytes};
    if (!given.size)
        return 0;
    out->flags |= CL_MEM_COPY_HOST_PTR;
    out->data = (void *)given.data;
    return given.size == size ? 0 : OB_ERR_PROTOCOL;
}

static void find_storage(struct ob_cl_memory *memory, struct source *source, size_t size)
{
    if (source->whole)
        memory->whole = ob_cl_object_hold(source->whole);
    else if (!source->status)
        source->status = ob_cl_memory_charge(memory, source->context, size);
}

static void settle(struct ob_cl_memory *memory, const struct source *source, const char *action)
{
    if (source->status)
        ob_cl_memory_refund(memory);
    if (source->upload)
        ob_cl_object_forget(&source->upload->object);
    ob_cl_object_settle(&memory->object, source->status, action);
}

int ob_cl_buffer_add(uint64_t id, uint64_t context, size_t size, struct ob_cl_memory **out)
{
    int err = add_memory(id, context, out);
    if (err)
        return err;
    (*out)->extent[0] = size;
    (*out)->extent[1] = (*out)->extent[2] = (*out)->pixel_bytes = 1;
    return 0;
}

static bool suits_huge_pages(const struct source *source, size_t size)
{
    return ob_cl_context_is_on_cpu(source->context) && !(source->flags & CL_MEM_USE_HOST_PTR) &&
           size >= OB_HUGE_PAGE_BYTES * 3 / 4 && size < SIZE_MAX / 2;
}

static void CL_CALLBACK free_block(cl_mem buffer, void *block)
{
    (void)buffer;
    free(block);
}

/* On a CPU, kernels and transfers alike are slowed by the misses and faults of small pages. */
static cl_mem create_in_huge_pages(struct source *source, size_t size)
{
    size_t whole = size + -size % OB_HUGE_PAGE_BYTES;
    char *block = malloc(whole + OB_HUGE_PAGE_BYTES);
    if (!block) {
        source->status = CL_MEM_OBJECT_ALLOCATION_FAILURE;
        return NULL;
    }
    char *start = block + -(uintptr_t)block % OB_HUGE_PAGE_BYTES;
    ob_block_advise(start, whole);
    if (source->data)
        memcpy(start, source->data, size);

    cl_mem_flags flags = (source->flags & ACCESS_FLAGS) | CL_MEM_USE_HOST_PTR;
    cl_mem buffer = clCreateBuffer(source->context->native, flags, size, start, &source->status);
    if (buffer && !(source->status = clSetMemObjectDestructorCallback(buffer, free_block, block)))
        return buffer;
    if (buffer)
        clReleaseMemObject(buffer);
    free(block);
    return NULL;
}

int ob_cl_serve_cl_create_buffer(const struct ob_message *message)
{
    const struct ob_msg_cl_create_buffer *create = &message->cl_create_buffer;
    struct source source;
    struct ob_cl_memory *memory;
    int err = find_source(create->context, create->flags, &create->contents, create->size, &source);
    if (err || (err = ob_cl_buffer_add(create->id, create->context, create->size, &memory)))
        return err;

    find_storage(memory, &source, create->size);
    if (!source.status && suits_huge_pages(&source, create->size))
        memory->native = create_in_huge_pages(&source, create->size);
    else if (!source.status)
        memory->native = clCreateBuffer(source.context->native, source.flags, create->size,
                                        source.data, &source.status);
    if (!source.status && !source.data)
        source.status = ob_cl_scrub(source.context, memory);
    settle(memory, &source, "create a buffer");
    return 0;
}

int ob_cl_serve_cl_create_sub_buffer(const struct ob_message *message)
{
    const struct ob_msg_cl_create_sub_buffer *create = &message->cl_create_sub_buffer;
    struct ob_cl_memory *parent = ob_cl_object_find(create->parent, OB_CL_KIND_MEMORY), *memory;
    if (!parent || parent->is_image || create->offset > parent->extent[0] ||
        create->size > parent->extent[0] - create->offset)
        return OB_ERR_PROTOCOL;
    int err = ob_cl_buffer_add(create->id, parent->object.context, create->size, &memory);
    if (err)
        return err;

    memory->whole = ob_cl_object_hold(parent);
    cl_int status = parent->object.status;
    if (!status)
        memory->native = clCreateSubBuffer(
            parent->native, create->flags & ACCESS_FLAGS, CL_BUFFER_CREATE_TYPE_REGION,
            &(cl_buffer_region){create->offset, create->size}, &status);
    ob_cl_object_settle(&memory->object, status, "create a sub-buffer");
    return 0;
}

static cl_image_desc describe_image(const struct ob_msg_cl_create_image *create)
{
    cl_image_desc description = {.image_type = create->type, .image_width = create->extent[0]};
    if (create->type == CL_MEM_OBJECT_IMAGE1D_ARRAY)
        description.image_array_size = create->extent[1];
    else
        description.image_height = create->extent[1];
    if (create->type == CL_MEM_OBJECT_IMAGE2D_ARRAY)
        description.image_array_size = create->extent[2];
    else
        description.image_depth = create->extent[2];
    return description;
}

/* The size of a pixel decides how much the driver reads and writes, so the client's word for it
 * is checked on a trial image before any data is handed over. */
static cl_int check_pixel(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                          cl_mem_object_type type, size_t pixel_bytes)
{
    cl_image_desc smallest = {
        .image_type = type == CL_MEM_OBJECT_IMAGE1D_BUFFER ? CL_MEM_OBJECT_IMAGE1D : type,
        .image_width = 2,
        .image_height = 2,
        .image_depth = 2,
        .image_array_size = 1};
    cl_int status;
    size_t actual = 0;
    cl_mem trial = clCreateImage(context, flags & ACCESS_FLAGS, format, &smallest, NULL, &status);
    if (status)
        return status;
    clGetImageInfo(trial, CL_IMAGE_ELEMENT_SIZE, sizeof(actual), &actual, NULL);
    clReleaseMemObject(trial);
    return actual == pixel_bytes ? CL_SUCCESS : CL_INVALID_IMAGE_FORMAT_DESCRIPTOR;
}

int ob_cl_serve_cl_create_image(const struct ob_message *message)
{
    const struct ob_msg_cl_create_image *create = &message->cl_create_image;
    struct ob_cl_memory *parent = ob_cl_object_find(create->parent, OB_CL_KIND_MEMORY), *memory;
    size_t size = create->pixel_bytes;
    for (int i = 0; i < 3; i++)
        if (__builtin_mul_overflow(size, create->extent[i], &size))
            return OB_ERR_PROTOCOL;
    if (!size || (create->parent && !parent))
        return OB_ERR_PROTOCOL;

    struct source source;
    int err = find_source(create->context, create->flags, &create->contents, size, &source);
    if (err || (err = add_memory(create->id, create->context, &memory)))
        return err;
    memory->is_image = true;
    memory->pixel_bytes = create->pixel_bytes;
    memcpy(memory->extent, create->extent, sizeof(memory->extent));

    cl_image_format format = {create->format.order, create->format.type};
    cl_image_desc description = describe_image(create);
    if (parent) {
        source.whole = parent;
        description.mem_object = parent->native;
        description.image_row_pitch = create->row_pitch;
        source.status = source.status ? source.status : parent->object.status;
    }
    find_storage(memory, &source, size);
    if (!source.status)
        source.status = check_pixel(source.context->native, source.flags, &format, create->type,
                                    create->pixel_bytes);
    if (!source.status)
        memory->native = clCreateImage(source.context->native, source.flags, &format, &description,
                                       source.data, &source.status);
    if (!source.status && !source.data && !parent)
        source.status = ob_cl_scrub(source.context, memory);
    settle(memory, &source, "create an image");
    return 0;
}

static struct ob_rec_cl_format_list list_formats(cl_context context, cl_mem_object_type type,
                                                 cl_mem_flags flags, struct ob_arena *arena)
{
    _Static_assert(sizeof(cl_image_format) == sizeof(struct ob_rec_cl_format), "laid out alike");
    cl_uint count = 0;
    void *formats = NULL;
    if (!clGetSupportedImageFormats(context, flags, type, 0, NULL, &count) && count)
        formats = ob_arena_alloc(arena, count, sizeof(cl_image_format));
    if (!formats || clGetSupportedImageFormats(context, flags, type, count, formats, NULL))
        count = 0;
    return (struct ob_rec_cl_format_list){type, flags, {formats, count}};
}

int ob_cl_serve_cl_get_formats(const struct ob_message *message)
{
    static const cl_mem_flags accesses[] = {CL_MEM_READ_WRITE, CL_MEM_READ_ONLY, CL_MEM_WRITE_ONLY,
                                            CL_MEM_KERNEL_READ_AND_WRITE};
    enum { TYPES = CL_MEM_OBJECT_IMAGE1D_BUFFER - CL_MEM_OBJECT_IMAGE2D + 1 };
    const struct ob_msg_cl_get_formats *get = &message->cl_get_formats;
    struct ob_cl_context *context = ob_cl_object_find(get->context, OB_CL_KIND_CONTEXT);
    if (!context)
        return OB_ERR_PROTOCOL;

    struct ob_arena arena = {0};
    struct ob_rec_cl_format_list lists[TYPES * OB_COUNT_OF(accesses)];
    uint32_t count = context->native ? OB_COUNT_OF(lists) : 0;
    for (uint32_t i = 0; i < count; i++)
        lists[i] = list_formats(context->native, CL_MEM_OBJECT_IMAGE2D + i % TYPES,
                                accesses[i / TYPES], &arena);
    ob_cl_send(OB_CL_FORMATS(.ticket = get->ticket, .lists = {lists, count}));
    ob_arena_fini(&arena);
    return 0;
}
