/* The stand-in OpenCL driver's programs and kernels. */
#include "stand_in_opencl.h"

struct _cl_program {
    struct stand_in_object object;
    bool is_faulty;
};

static const struct signature {
    const char *name;
    cl_uint count;
    struct parameter {
        const char *type;
        cl_kernel_arg_address_qualifier address;
        size_t size;
    } parameters[3];
} signatures[] = {
    {"add",
     2,
     {{"uint*", CL_KERNEL_ARG_ADDRESS_GLOBAL, sizeof(cl_mem)},
      {"uint", CL_KERNEL_ARG_ADDRESS_PRIVATE, sizeof(cl_uint)}}},
    {"idle",
     3,
     {{"image2d_t", CL_KERNEL_ARG_ADDRESS_GLOBAL, sizeof(cl_mem)},
      {"sampler_t", CL_KERNEL_ARG_ADDRESS_PRIVATE, sizeof(cl_sampler)},
      {"uint*", CL_KERNEL_ARG_ADDRESS_LOCAL, 0}}},
};

struct _cl_kernel {
    struct stand_in_object object;
    const struct signature *signature;
    /* The arguments of `add`. */
    char *words;
    size_t room;
    cl_uint amount;
};

cl_program clCreateProgramWithIL(cl_context context, const void *code, size_t size, cl_int *status)
{
    cl_program program =
        cl_create(cl_enter(context, "context"), status, "program", sizeof(*program));
    stand_in_touch(code, size);
    if (program)
        program->is_faulty = size && memmem(code, size, "#error", strlen("#error"));
    return program;
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **texts,
                                     const size_t *sizes, cl_int *status)
{
    return clCreateProgramWithIL(context, *texts, *sizes ? *sizes : strlen(*texts), status);
}

cl_int clSetProgramSpecializationConstant(cl_program program, cl_uint id, size_t size,
                                          const void *value)
{
    stand_in_touch(value, size);
    return cl_enter(program, "program");
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                      const char *options, void(CL_CALLBACK *notify)(cl_program, void *),
                      void *argument)
{
    TRY(cl_enter(program, "program"));
    stand_in_check(*devices, "device");
    stand_in_touch(options, strlen(options));
    return program->is_faulty ? CL_BUILD_PROGRAM_FAILURE : CL_SUCCESS;
}

cl_int clCompileProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                        const char *options, cl_uint header_count, const cl_program *headers,
                        const char **names, void(CL_CALLBACK *notify)(cl_program, void *),
                        void *argument)
{
    return clBuildProgram(program, count, devices, options, notify, argument);
}

cl_program clLinkProgram(cl_context context, cl_uint count, const cl_device_id *devices,
                         const char *options, cl_uint object_count, const cl_program *objects,
                         void(CL_CALLBACK *notify)(cl_program, void *), void *argument,
                         cl_int *status)
{
    for (cl_uint i = 0; i < object_count; i++)
        stand_in_check(objects[i], "program");
    return clCreateProgramWithIL(context, options, strlen(options), status);
}

cl_int clGetProgramBuildInfo(cl_program program, cl_device_id device, cl_program_build_info name,
                             size_t size, void *value, size_t *needed)
{
    TRY(cl_enter(program, "program"));
    if (name == CL_PROGRAM_BUILD_LOG)
        return GIVE_TEXT(program->is_faulty ? "error" : "");
    return GIVE(size_t, 0);
}

cl_int clCreateKernelsInProgram(cl_program program, cl_uint room, cl_kernel *kernels,
                                cl_uint *count)
{
    TRY(cl_enter(program, "program"));
    for (cl_uint i = 0; i < OB_MIN(room, OB_COUNT_OF(signatures)); i++) {
        kernels[i] = stand_in_create("kernel", sizeof(*kernels[i]));
        kernels[i]->signature = &signatures[i];
    }
    if (count)
        *count = OB_COUNT_OF(signatures);
    return CL_SUCCESS;
}

cl_int clGetKernelInfo(cl_kernel kernel, cl_kernel_info name, size_t size, void *value,
                       size_t *needed)
{
    TRY(cl_enter(kernel, "kernel"));
    if (name == CL_KERNEL_NUM_ARGS)
        return GIVE(cl_uint, kernel->signature->count);
    return GIVE_TEXT(name == CL_KERNEL_FUNCTION_NAME ? kernel->signature->name : "");
}

static bool is_image(const struct parameter *parameter)
{
    return !strcmp(parameter->type, "image2d_t");
}

cl_int clGetKernelArgInfo(cl_kernel kernel, cl_uint index, cl_kernel_arg_info name, size_t size,
                          void *value, size_t *needed)
{
    TRY(cl_enter(kernel, "kernel"));
    const struct parameter *parameter = &kernel->signature->parameters[index];
    switch (name) {
    case CL_KERNEL_ARG_ADDRESS_QUALIFIER:
        return GIVE(cl_uint, parameter->address);
    case CL_KERNEL_ARG_ACCESS_QUALIFIER:
        return GIVE(cl_uint, is_image(parameter) ? CL_KERNEL_ARG_ACCESS_READ_ONLY
                                                 : CL_KERNEL_ARG_ACCESS_NONE);
    case CL_KERNEL_ARG_TYPE_QUALIFIER:
        return GIVE(cl_kernel_arg_type_qualifier, CL_KERNEL_ARG_TYPE_NONE);
    default:
        return GIVE_TEXT(parameter->type);
    }
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device,
                                cl_kernel_work_group_info name, size_t size, void *value,
                                size_t *needed)
{
    TRY(cl_enter(kernel, "kernel"));
    if (name == CL_KERNEL_COMPILE_WORK_GROUP_SIZE)
        return GIVE(size_t, 0, 0, 0);
    return GIVE(size_t, 256);
}

cl_int clGetKernelSubGroupInfo(cl_kernel kernel, cl_device_id device, cl_kernel_sub_group_info name,
                               size_t input_size, const void *input, size_t size, void *value,
                               size_t *needed)
{
    TRY(cl_enter(kernel, "kernel"));
    stand_in_touch(input, input_size);
    return GIVE(size_t, 32);
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    TRY(cl_enter(kernel, "kernel"));
    const struct parameter *parameter = &kernel->signature->parameters[index];
    if (parameter->address == CL_KERNEL_ARG_ADDRESS_LOCAL)
        return value ? CL_INVALID_ARG_VALUE : size ? CL_SUCCESS : CL_INVALID_ARG_SIZE;
    if (size != parameter->size)
        return CL_INVALID_ARG_SIZE;

    void *handle = NULL;
    if (value)
        memcpy(size == sizeof(handle) ? (void *)&handle : &kernel->amount, value, size);
    if (size != sizeof(handle))
        return value ? CL_SUCCESS : CL_INVALID_ARG_VALUE;
    if (parameter->address == CL_KERNEL_ARG_ADDRESS_PRIVATE)
        return stand_in_check(handle, "sampler") ? CL_SUCCESS : CL_INVALID_SAMPLER;
    cl_mem memory = stand_in_check(handle, "memory");
    kernel->words = memory ? memory->data : NULL;
    kernel->room = memory ? memory->size : 0;
    return memory || !is_image(parameter) ? CL_SUCCESS : CL_INVALID_MEM_OBJECT;
}

cl_int clSetKernelArgSVMPointer(cl_kernel kernel, cl_uint index, const void *pointer)
{
    TRY(cl_enter(kernel, "kernel"));
    kernel->words = (char *)pointer;
    kernel->room = cl_shared_bytes_after(pointer);
    return CL_SUCCESS;
}

cl_int clSetKernelExecInfo(cl_kernel kernel, cl_kernel_exec_info name, size_t size,
                           const void *value)
{
    stand_in_touch(value, size);
    return cl_enter(kernel, "kernel");
}

/* A kernel that overruns its memory is the user's own affair, so this one stops short. */
cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                              const size_t *offset, const size_t *global, const size_t *local,
                              ORDER_PARAMETERS)
{
    TRY(cl_enqueue(queue, stand_in_check(kernel, "kernel") && dimensions - 1 < 3, ORDER));
    stand_in_touch(global, dimensions * sizeof(*global));
    stand_in_touch(offset, offset ? dimensions * sizeof(*offset) : 0);
    stand_in_touch(local, local ? dimensions * sizeof(*local) : 0);
    if (kernel->signature == signatures)
        stand_in_add(kernel->words, OB_MIN(*global, kernel->room / sizeof(cl_uint)),
                     kernel->amount);
    return CL_SUCCESS;
}
