/* What the groups of opencl-checks share. Each test gets a fresh context on all the devices of the
 * first platform, and a queue on the first device. */
#ifndef OB_TESTS_OPENCL_CHECKS_H
#define OB_TESTS_OPENCL_CHECKS_H

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS

#include "base/util.h"
#include "unit.h"

#include <CL/cl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define OK(call) assert_int_equal((call), CL_SUCCESS)
#define FAILS(call, error) assert_int_equal((call), (error))
#define CHECK(name) cmocka_unit_test_setup_teardown(name, open_context, close_context)
#define NO_EVENTS 0, NULL, NULL
#define XYZ(...) ((size_t[3]){__VA_ARGS__})

/* Counts of words that travel inside a message, and as a bulk transfer. */
enum { SMALL = 256, LARGE = 1 << 18 };

extern cl_device_id devices[2];
extern cl_context context;
extern cl_command_queue queue;
extern cl_int status; /* for the functions that create things */

int open_context(void **state);
int close_context(void **state);
bool is_outboard(void);
/* The tests of what PoCL gets wrong, or of Outboard's own ways, start with this. */
void skip_unless_outboard(void);

/* Whatever these return is released when the test ends. */
cl_command_queue new_queue(cl_device_id device, cl_command_queue_properties properties);
cl_mem new_buffer(size_t words, const cl_uint *contents);
cl_mem keep_memory(cl_mem memory);
cl_program new_program(const char *source);
cl_kernel kernel_of(cl_program program, const char *name);
cl_kernel new_kernel(const char *source, const char *name);
cl_event new_user_event(void);
/* An event's place, for an enqueueing call to fill. */
cl_event *event_slot(void);
/* first, first + 1, and so on. */
cl_uint *new_words(size_t count, cl_uint first);

/* Adds to each word of the buffer, with a kernel. */
void add(cl_command_queue on, cl_mem buffer, size_t words, cl_uint amount, cl_uint wait_count,
         const cl_event *waits, cl_event *event);
void assert_counts_from(const cl_uint *words, size_t count, cl_uint first);
void assert_buffer_counts_from(cl_command_queue on, cl_mem buffer, size_t count, cl_uint first);
cl_int status_of(cl_event event);
/* Fails the test if it takes half a minute. */
void await_count(atomic_int *counter, int expected);

int check_memory(void);
int check_events(void);
int check_programs(void);
int check_svm(void);
int check_devices(void);
int check_bounds(void);
int check_neighbours(void);
int check_remote(void);
int check_spanning(void);
int check_dying_server(void);
int check_moving(void);
int check_travelling(void);

#endif
