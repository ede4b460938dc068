/* Another driver may list a program's kernels in another order, and allow them less. */
#include "base/swap.h"
#include "worker/opencl/move.h"

/* Null for want of memory. */
static const char *name_of(const struct ob_cl_kernel *kernel, struct ob_arena *arena)
{
    size_t size = 0;
    clGetKernelInfo(kernel->native, CL_KERNEL_FUNCTION_NAME, 0, NULL, &size);
    char *name = ob_arena_alloc(arena, size + 1, 1);
    return name && !clGetKernelInfo(kernel->native, CL_KERNEL_FUNCTION_NAME, size, name, NULL)
               ? name
               : NULL;
}

/* Either end may be the one that knows of them. */
static void check_variables(const struct ob_cl_program *program)
{
    for (uint32_t i = 0; i < program->kernel_count && program->has_variables; i++)
        if (program->kernels[i].most_group_items)
            ob_move_refuse(ob_cl.worker,
                           "a program has global variables, which OpenCL cannot copy");
}

void ob_cl_kernels_put(const struct ob_cl_program *program)
{
    struct ob_arena arena = {0};
    struct ob_rec_cl_kernel_use *uses =
        ob_arena_alloc(&arena, program->kernel_count, sizeof(*uses));
    bool is_whole = uses;
    for (uint32_t i = 0; is_whole && i < program->kernel_count; i++) {
        const struct ob_cl_kernel *kernel = &program->kernels[i];
        uses[i] = (struct ob_rec_cl_kernel_use){name_of(kernel, &arena),
                                                {kernel->kinds, kernel->parameter_count},
                                                kernel->most_group_items,
                                                kernel->most_local_bytes};
        is_whole = uses[i].name;
    }
    check_variables(program);
    if (!is_whole)
        ob_move_lack_memory(ob_cl.worker);
    else
        ob_move_put(ob_cl.worker,
                    OB_CL_MOVED_KERNELS(program->object.id, {uses, program->kernel_count}));
    ob_arena_fini(&arena);
}

/* Brings it to that place, from there or a later one. */
static bool bring_forward(struct ob_cl_program *program, uint32_t place, const char *wanted)
{
    struct ob_arena arena = {0};
    uint32_t found = place;
    for (; found < program->kernel_count; found++) {
        const char *name = name_of(&program->kernels[found], &arena);
        if (name && strcmp(name, wanted) == 0)
            break;
    }
    ob_arena_fini(&arena);
    if (found >= program->kernel_count)
        return false;
    OB_SWAP(program->kernels[place], program->kernels[found]);
    return true;
}

static void check_use(struct ob_cl_kernel *kernel, cl_device_id device,
                      const struct ob_rec_cl_kernel_use *use)
{
    size_t items = 0;
    cl_ulong bytes = 0;
    clGetKernelWorkGroupInfo(kernel->native, device, CL_KERNEL_WORK_GROUP_SIZE, sizeof(items),
                             &items, NULL);
    clGetDeviceInfo(device, CL_DEVICE_LOCAL_MEM_SIZE, sizeof(bytes), &bytes, NULL);
    kernel->most_group_items = use->group_items;
    kernel->most_local_bytes = use->local_bytes;

    if (use->kinds.size != kernel->parameter_count ||
        memcmp(use->kinds.data, kernel->kinds, use->kinds.size) != 0)
        ob_move_refuse(ob_cl.worker, "the kernel %s has other parameters there", use->name);
    else if (use->group_items > items)
        ob_move_refuse(ob_cl.worker, "the kernel %s runs in work-groups of %zu, and it allows %zu",
                       use->name, use->group_items, items);
    else if (use->local_bytes > bytes)
        ob_move_refuse(ob_cl.worker, "the kernel %s uses %zu bytes of local memory, and it has %zu",
                       use->name, use->local_bytes, bytes);
}

int ob_cl_kernels_match(const struct ob_msg_cl_moved_kernels *moved)
{
    struct ob_cl_program *program = ob_cl_object_find(moved->program, OB_CL_KIND_PROGRAM);
    if (!program || program->object.status || program->object.references > 1)
        return OB_ERR_PROTOCOL;
    for (uint32_t i = 0; i < moved->kernels.count; i++) {
        const struct ob_rec_cl_kernel_use *use = &moved->kernels.items[i];
        if (!bring_forward(program, i, use->name)) {
            ob_move_refuse(ob_cl.worker, "a program has no kernel %s there", use->name);
            break;
        }
        check_use(&program->kernels[i], program->device->native, use);
    }
    check_variables(program);
    return 0;
}
