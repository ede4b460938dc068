/* Programs that tests/move moves to another server whenever they say "ready". */
#include "checks.h"

#include "base/swap.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BYTES = LARGE * sizeof(cl_uint), HUGE = 5 * LARGE + 32 };

/* One program for all, since each server has to compile it. */
static const char source[] =
    "kernel void look(read_only image2d_t image, sampler_t sampler, global uint *out)"
    "{ out[get_global_id(0)] = read_imageui(image, sampler, (int2)(get_global_id(0), 3)).x; }"
    "kernel void follow(global ulong *at) { ((global uint *)*at)[get_global_id(0)] += 5; }"
    "kernel void spin(volatile global uint *go) { while (*go); }";

static void be_moved(void)
{
    puts("ready");
    assert_int_equal(getchar(), '\n');
}

static void launch(cl_kernel kernel)
{
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, XYZ(32), XYZ(32), NO_EVENTS));
}

static cl_mem new_image(cl_image_desc shape, cl_uint *words)
{
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT32};
    return keep_memory(
        clCreateImage(context, words ? CL_MEM_COPY_HOST_PTR : 0, &format, &shape, words, &status));
}

TEST(a_small_program_goes_on)
{
    cl_mem buffer = new_buffer(HUGE, new_words(HUGE, 4));
    add(queue, buffer, HUGE, 1, NO_EVENTS);
    OK(clFinish(queue));
    be_moved();
    add(queue, buffer, HUGE, 1, NO_EVENTS);
    assert_buffer_counts_from(queue, buffer, HUGE, 6);
}

TEST(a_sub_buffer_outlives_its_parent_and_a_mapping_stays)
{
    cl_mem whole =
        clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, BYTES, new_words(LARGE, 0), &status);
    cl_buffer_region region = {4096, SMALL * sizeof(cl_uint)};
    cl_mem part =
        keep_memory(clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &status));
    cl_mem twin =
        keep_memory(clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &status));
    OK(clReleaseMemObject(whole));
    cl_mem other = new_buffer(LARGE, new_words(LARGE, 0));
    cl_uint *mapped =
        clEnqueueMapBuffer(queue, other, CL_TRUE, CL_MAP_WRITE, 0, BYTES, NO_EVENTS, &status);
    be_moved();

    add(queue, part, SMALL, 1, NO_EVENTS);
    assert_buffer_counts_from(queue, twin, SMALL, 1025);
    for (size_t i = 0; i < LARGE; i++)
        mapped[i] += 9;
    OK(clEnqueueUnmapMemObject(queue, other, mapped, NO_EVENTS));
    assert_buffer_counts_from(queue, other, LARGE, 9);
}

TEST(images_samplers_and_arguments_are_kept)
{
    cl_image_desc box = {CL_MEM_OBJECT_IMAGE3D, 300, 250, .image_depth = 3};
    size_t words = 4 * box.image_width * box.image_height * box.image_depth;
    cl_mem volume = new_image(box, new_words(words, 7)), out = new_buffer(32, NULL);
    cl_mem flat =
        new_image((cl_image_desc){CL_MEM_OBJECT_IMAGE2D, 16, .image_height = 8}, new_words(512, 0));
    cl_sampler sampler =
        clCreateSampler(context, CL_FALSE, CL_ADDRESS_CLAMP_TO_EDGE, CL_FILTER_NEAREST, &status);
    cl_kernel kernel = new_kernel(source, "look");
    OK(clSetKernelArg(kernel, 0, sizeof(flat), &flat));
    OK(clSetKernelArg(kernel, 1, sizeof(sampler), &sampler));
    OK(clSetKernelArg(kernel, 2, sizeof(out), &out));
    be_moved();

    cl_uint *seen = new_words(words, 0);
    launch(kernel);
    OK(clEnqueueReadBuffer(queue, out, CL_TRUE, 0, 32 * sizeof(*seen), seen, NO_EVENTS));
    for (cl_uint x = 0; x < 32; x++)
        assert_int_equal(seen[x], 4 * (3 * 16 + OB_MIN(x, 15)));
    OK(clEnqueueReadImage(queue, volume, CL_TRUE, XYZ(0), XYZ(300, 250, 3), 0, 0, seen, NO_EVENTS));
    assert_counts_from(seen, words, 7);
    OK(clReleaseSampler(sampler));
}

TEST(shared_memory_keeps_its_addresses)
{
    cl_uint *words = clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 0);
    cl_ulong *place = clSVMAlloc(context, CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER, 8, 0);
    assert_true(words && place);
    OK(clEnqueueSVMMemcpy(queue, CL_TRUE, words, new_words(LARGE, 0), BYTES, NO_EVENTS));
    cl_mem over = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 128, words + 1024, &status);
    cl_kernel kernel = new_kernel(source, "follow");
    OK(clSetKernelArgSVMPointer(kernel, 0, place));
    OK(clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof(words), &words));
    *place = (uintptr_t)(words + 1024);
    launch(kernel);
    OK(clFinish(queue));
    be_moved();

    launch(kernel);
    assert_buffer_counts_from(queue, over, 32, 1034);
    assert_int_equal(*place, (uintptr_t)(words + 1024));
    OK(clReleaseMemObject(over));
    clSVMFree(context, place);
    clSVMFree(context, words);
}

static void CL_CALLBACK count_call(cl_event event, cl_int outcome, void *calls)
{
    (void)event;
    *(atomic_int *)calls += outcome == CL_COMPLETE;
}

static void *wait_for(void *event)
{
    return clWaitForEvents(1, event) ? NULL : event;
}

TEST(commands_and_a_thread_wait_behind_a_user_event)
{
    cl_mem buffer = new_buffer(LARGE, NULL);
    cl_mem gone =
        clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, BYTES, new_words(LARGE, 5), &status);
    cl_uint *early = new_words(LARGE, 0), *late = new_words(LARGE, 0), *input = new_words(LARGE, 0);
    cl_event gate = new_user_event(), *last = event_slot();
    atomic_int calls = 0;
    OK(clEnqueueCopyBuffer(queue, gone, buffer, 0, 0, BYTES, 1, &gate, NULL));
    OK(clReleaseMemObject(gone));
    add(queue, buffer, LARGE, 1, NO_EVENTS);
    OK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, BYTES, early, NO_EVENTS));
    OK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, BYTES, input, NO_EVENTS));
    add(queue, buffer, LARGE, 2, NO_EVENTS);
    OK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, BYTES, late, 0, NULL, last));
    OK(clSetEventCallback(*last, CL_COMPLETE, count_call, &calls));
    pthread_t waiter;
    assert_int_equal(pthread_create(&waiter, NULL, wait_for, last), 0);
    be_moved();

    assert_true(status_of(*last) > CL_COMPLETE);
    memcpy(input, new_words(LARGE, 100), BYTES);
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    void *result;
    pthread_join(waiter, &result);
    assert_ptr_equal(result, last);
    assert_counts_from(early, LARGE, 6);
    assert_counts_from(late, LARGE, 102);
    await_count(&calls, 1);
}

TEST(failures_are_remembered)
{
    cl_mem buffer = new_buffer(SMALL, new_words(SMALL, 0));
    cl_event failed = new_user_event(), gate = new_user_event();
    cl_event *first = event_slot(), *held = event_slot(), *after = event_slot();
    add(queue, buffer, SMALL, 1, 1, &failed, first);
    OK(clSetUserEventStatus(failed, -77));
    FAILS(clWaitForEvents(1, first), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    add(queue, buffer, SMALL, 2, 2, (cl_event[]){gate, failed}, held);
    OK(clFlush(queue));
    be_moved();

    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    add(queue, buffer, SMALL, 4, 1, first, after);
    FAILS(clWaitForEvents(1, held), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    FAILS(clWaitForEvents(1, after), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    assert_buffer_counts_from(queue, buffer, SMALL, 0);
}

static cl_ulong time_of(cl_event event, cl_profiling_info name)
{
    cl_ulong time;
    OK(clGetEventProfilingInfo(event, name, sizeof(time), &time, NULL));
    return time;
}

TEST(profiling_times_run_on)
{
    cl_command_queue timed = new_queue(devices[0], CL_QUEUE_PROFILING_ENABLE);
    cl_mem buffer = new_buffer(SMALL, new_words(SMALL, 0));
    cl_event *before = event_slot(), *after = event_slot();
    add(timed, buffer, SMALL, 1, 0, NULL, before);
    OK(clFinish(timed));
    cl_ulong ended = time_of(*before, CL_PROFILING_COMMAND_END);
    be_moved();

    add(timed, buffer, SMALL, 1, 0, NULL, after);
    OK(clFinish(timed));
    cl_ulong started = time_of(*after, CL_PROFILING_COMMAND_START);
    assert_int_equal(time_of(*before, CL_PROFILING_COMMAND_END), ended);
    assert_in_range(time_of(*after, CL_PROFILING_COMMAND_QUEUED), ended, started);
    assert_in_range(time_of(*after, CL_PROFILING_COMMAND_END), started + 1,
                    ended + UINT64_C(1200000000000));
}

static cl_program copy_through_binary(cl_program program)
{
    size_t size;
    OK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof(size), &size, NULL));
    unsigned char *binary = (unsigned char *)new_words(size, 0);
    OK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof(binary), &binary, NULL));
    program = clCreateProgramWithBinary(context, 1, devices, &size, (const unsigned char **)&binary,
                                        NULL, &status);
    OK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    return program;
}

TEST(programs_from_linking_and_binaries_are_built_again)
{
    cl_program parts[] = {new_program("uint step_by(void) { return 3; }"),
                          new_program("uint step_by(void); kernel void climb(global uint *words)"
                                      "{ words[get_global_id(0)] += step_by(); }")};
    for (size_t i = 0; i < OB_COUNT_OF(parts); i++)
        OK(clCompileProgram(parts[i], 0, NULL, NULL, 0, NULL, NULL, NULL, NULL));
    cl_program linked = clLinkProgram(context, 0, NULL, NULL, 2, parts, NULL, NULL, &status);
    cl_program programs[] = {linked, copy_through_binary(linked)};
    cl_mem buffer = new_buffer(32, new_words(32, 0));
    be_moved();

    for (size_t i = 0; i < OB_COUNT_OF(programs); i++) {
        cl_kernel kernel = kernel_of(programs[i], "climb");
        OK(clSetKernelArg(kernel, 0, sizeof(buffer), &buffer));
        launch(kernel);
        OK(clReleaseProgram(programs[i]));
    }
    assert_buffer_counts_from(queue, buffer, 32, 6);
}

TEST(a_sub_device_is_made_again)
{
    const cl_device_partition_property singly[] = {CL_DEVICE_PARTITION_BY_COUNTS, 1, 0, 0};
    cl_device_id part;
    OK(clCreateSubDevices(devices[0], singly, 1, &part, NULL));
    cl_context own = clCreateContext(NULL, 1, &part, NULL, NULL, &status);
    cl_command_queue on = clCreateCommandQueue(own, part, 0, &status);
    cl_mem buffer = clCreateBuffer(own, CL_MEM_COPY_HOST_PTR, BYTES, new_words(LARGE, 8), &status);
    OK(clReleaseDevice(part));
    OK(clFinish(on));
    be_moved();

    assert_buffer_counts_from(on, buffer, LARGE, 8);
    OK(clReleaseMemObject(buffer));
    OK(clReleaseCommandQueue(on));
    OK(clReleaseContext(own));
}

int check_moving(void)
{
    const struct CMUnitTest tests[] = {
        CHECK(a_small_program_goes_on),
        CHECK(a_sub_buffer_outlives_its_parent_and_a_mapping_stays),
        CHECK(images_samplers_and_arguments_are_kept),
        CHECK(shared_memory_keeps_its_addresses),
        CHECK(commands_and_a_thread_wait_behind_a_user_event),
        CHECK(failures_are_remembered),
        CHECK(profiling_times_run_on),
        CHECK(programs_from_linking_and_binaries_are_built_again),
        CHECK(a_sub_device_is_made_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The kernel is on a queue that has been released, and nothing waits for it. Only a write to
 * fine-grained memory can reach it. */
TEST(a_kernel_does_not_end_until_it_is_told_to)
{
    volatile cl_uint *go =
        clSVMAlloc(context, CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER, sizeof(*go), 0);
    cl_kernel kernel = new_kernel(source, "spin");
    cl_command_queue own = clCreateCommandQueue(context, devices[0], 0, &status);
    OK(clSetKernelArgSVMPointer(kernel, 0, (void *)go));
    *go = 1;
    OK(clEnqueueTask(own, kernel, NO_EVENTS));
    OK(clReleaseCommandQueue(own));
    OK(clGetSupportedImageFormats(context, 0, CL_MEM_OBJECT_IMAGE2D, 0, NULL, &(cl_uint){0}));
    be_moved();

    *go = 0;
    assert_buffer_counts_from(queue, new_buffer(SMALL, new_words(SMALL, 2)), SMALL, 2);
    be_moved();
}

/* Only the main thread may use cmocka's assertions. */
struct traveller {
    pthread_t thread;
    cl_command_queue queue;
    cl_kernel kernel;
    cl_mem buffer;
    cl_uint *words, *result, added;
    bool (*step)(struct traveller *traveller);
    bool has_failed;
};

static atomic_bool is_travelling;

static bool add_one(struct traveller *t, cl_mem buffer, size_t words, const cl_event *wait)
{
    t->added++;
    return !clSetKernelArg(t->kernel, 0, sizeof(buffer), &buffer) &&
           !clEnqueueNDRangeKernel(t->queue, t->kernel, 1, NULL, &words, XYZ(32), wait != NULL,
                                   wait, NULL);
}

static bool read_back(struct traveller *t, cl_mem buffer, size_t words)
{
    bool is_right = !clEnqueueReadBuffer(t->queue, buffer, CL_TRUE, 0, words * sizeof(cl_uint),
                                         t->result, NO_EVENTS);
    for (size_t i = 0; is_right && i < words; i++)
        is_right = t->result[i] == i + t->added;
    OB_SWAP(t->words, t->result);
    return is_right;
}

static bool queue_deeply(struct traveller *t)
{
    for (int i = 0; i < 500; i++)
        if (!add_one(t, t->buffer, SMALL, NULL))
            return false;
    return read_back(t, t->buffer, SMALL);
}

/* The fill makes a write that is lost, or cut short, show. */
static bool stream_data(struct traveller *t)
{
    size_t bytes = HUGE * sizeof(cl_uint);
    return !clEnqueueFillBuffer(t->queue, t->buffer, &(cl_uint){0}, 4, 0, bytes, NO_EVENTS) &&
           (t->added % 2 || !clFinish(t->queue)) &&
           !clEnqueueWriteBuffer(t->queue, t->buffer, CL_FALSE, 0, bytes, t->words, NO_EVENTS) &&
           add_one(t, t->buffer, HUGE, NULL) && read_back(t, t->buffer, HUGE);
}

static bool make_and_gate(struct traveller *t)
{
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, BYTES, t->words, NULL);
    cl_event gate = clCreateUserEvent(context, NULL);
    return add_one(t, buffer, LARGE, &gate) && !clFlush(t->queue) &&
           !clSetUserEventStatus(gate, CL_COMPLETE) && read_back(t, buffer, LARGE) &&
           !clReleaseEvent(gate) && !clReleaseMemObject(buffer);
}

static void *travel(void *argument)
{
    struct traveller *t = argument;
    do {
        t->has_failed = !t->step(t);
        usleep(10000);
    } while (is_travelling && !t->has_failed);
    return NULL;
}

TEST(three_threads_never_rest)
{
    struct traveller travellers[] = {
        {.step = queue_deeply}, {.step = stream_data}, {.step = make_and_gate}};
    const struct traveller *end = travellers + OB_COUNT_OF(travellers);
    cl_program program = new_program("kernel void one(global uint *w) { w[get_global_id(0)]++; }");
    OK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    is_travelling = true;
    for (struct traveller *t = travellers; t < end; t++) {
        t->queue = new_queue(devices[0], 0);
        t->kernel = kernel_of(program, "one");
        t->words = new_words(HUGE, 0);
        t->result = new_words(HUGE, 0);
        t->buffer = new_buffer(HUGE, t->words);
        assert_int_equal(pthread_create(&t->thread, NULL, travel, t), 0);
    }
    be_moved();

    is_travelling = false;
    for (const struct traveller *t = travellers; t < end; t++)
        pthread_join(t->thread, NULL);
    for (const struct traveller *t = travellers; t < end; t++)
        assert_false(t->has_failed);
}

TEST(a_child_has_a_session_of_its_own)
{
    cl_mem buffer = new_buffer(HUGE, new_words(HUGE, 4));
    assert_buffer_counts_from(queue, buffer, HUGE, 4);
    be_moved();

    pid_t child = fork();
    if (!child)
        _exit(!clCreateContext(NULL, 1, devices, NULL, NULL, NULL));
    int ending;
    assert_int_equal(waitpid(child, &ending, 0), child);
    assert_int_equal(ending, 0);
    be_moved();
    assert_buffer_counts_from(queue, buffer, HUGE, 4);
}

TEST(a_global_variable_counts_on)
{
    cl_program program = new_program("global uint n = 5; kernel void next(global uint *out)"
                                     "{ *out = ++n; }");
    OK(clBuildProgram(program, 0, NULL, "-cl-std=CL2.0", NULL, NULL));
    cl_kernel kernel = kernel_of(program, "next");
    cl_mem out = new_buffer(1, NULL);
    OK(clSetKernelArg(kernel, 0, sizeof(out), &out));
    for (cl_uint expected = 6; expected <= 7; expected++) {
        be_moved();
        OK(clEnqueueTask(queue, kernel, NO_EVENTS));
        assert_buffer_counts_from(queue, out, 1, expected);
    }
}

TEST(a_program_exits_without_a_word)
{
    assert_buffer_counts_from(queue, new_buffer(HUGE, new_words(HUGE, 4)), HUGE, 4);
    be_moved();
}

int check_travelling(void)
{
    const struct CMUnitTest tests[] = {
        CHECK(a_kernel_does_not_end_until_it_is_told_to),
        CHECK(three_threads_never_rest),
        CHECK(a_child_has_a_session_of_its_own),
        CHECK(a_global_variable_counts_on),
        CHECK(a_program_exits_without_a_word),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
