/* Fails one call in one part of Outboard. The linker sends our own code's calls here, and no
 * library's. OUTBOARD_FAULT_PLAN names a file that holds a struct plan, shared with sweep.py. */
#include "base/clock.h"
#include "stand_in.h"
#include "wire/handover.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum part { CLIENT = 1, WORKER, GATEWAY };
enum kind { ALLOCATION = 1, SOCKET, DRIVER };

enum { PATIENCE = 10000 }; /* milliseconds */

static struct plan {
    atomic_int trial, part, kind, nth, usual_descriptors;
    /* What came of it. */
    atomic_int calls, client_descriptors, driver_objects, leaking_workers;
    char failed[32];
} * plan;

static enum part part;
static int trial;
static pid_t worker;

void *__real_mmap64(void *address, size_t size, int access, int flags, int fd, off_t offset);
void __real__exit(int status);
__attribute__((weak)) long stand_in_count_objects(void);
__attribute__((weak)) int __lsan_do_recoverable_leak_check(void);

/* Before a worker enters its sandbox. */
__attribute__((constructor)) static void read_plan(void)
{
    const char *path = getenv("OUTBOARD_FAULT_PLAN"), *name = program_invocation_short_name;
    if (!path)
        return;
    int fd = open(path, O_RDWR);
    plan = __real_mmap64(NULL, sizeof(*plan), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (plan == MAP_FAILED)
        abort();
    close(fd);
    part = !strcmp(name, "outboard") ? GATEWAY : !strcmp(name, "outboard-worker") ? WORKER : CLIENT;
    trial = plan->trial;
    worker = part == WORKER ? getpid() : 0;
}

/* A worker may outlast its trial, and the gateway serves them all. */
static bool is_current(void)
{
    return plan && (part == GATEWAY || plan->trial == trial);
}

static bool strikes(enum kind kind, const char *name)
{
    if (!is_current() || plan->part != (int)part || plan->kind != (int)kind ||
        ++plan->calls != plan->nth)
        return false;
    snprintf(plan->failed, sizeof(plan->failed), "%s", name);
    return true;
}

bool stand_in_refuses(void)
{
    return strikes(DRIVER, "the driver");
}

/* CMakeLists.txt finds the names here. */
#define WRAP(name, kind, type, failure, cause, parameters, arguments) \
    type __real_##name parameters;                                    \
    type __wrap_##name parameters                                     \
    {                                                                 \
        if (!strikes(kind, #name))                                    \
            return __real_##name arguments;                           \
        errno = cause;                                                \
        return failure;                                               \
    }

/* clang-format off */
WRAP(malloc, ALLOCATION, void *, NULL, ENOMEM, (size_t a), (a))
WRAP(calloc, ALLOCATION, void *, NULL, ENOMEM, (size_t a, size_t b), (a, b))
WRAP(realloc, ALLOCATION, void *, NULL, ENOMEM, (void *a, size_t b), (a, b))
WRAP(reallocarray, ALLOCATION, void *, NULL, ENOMEM, (void *a, size_t b, size_t c), (a, b, c))
WRAP(aligned_alloc, ALLOCATION, void *, NULL, ENOMEM, (size_t a, size_t b), (a, b))
WRAP(posix_memalign, ALLOCATION, int, ENOMEM, ENOMEM, (void **a, size_t b, size_t c), (a, b, c))
WRAP(strdup, ALLOCATION, char *, NULL, ENOMEM, (const char *a), (a))
WRAP(strndup, ALLOCATION, char *, NULL, ENOMEM, (const char *a, size_t b), (a, b))
WRAP(realpath, ALLOCATION, char *, NULL, ENOMEM, (const char *a, char *b), (a, b))
WRAP(mmap64, ALLOCATION, void *, MAP_FAILED, ENOMEM,
     (void *a, size_t b, int c, int d, int e, off_t f), (a, b, c, d, e, f))
WRAP(pthread_create, ALLOCATION, int, EAGAIN, EAGAIN,
     (pthread_t *a, const pthread_attr_t *b, void *(*c)(void *), void *d), (a, b, c, d))
WRAP(fork, ALLOCATION, pid_t, -1, ENOMEM, (void), ())

WRAP(getaddrinfo, SOCKET, int, EAI_MEMORY, ENOMEM,
     (const char *a, const char *b, const struct addrinfo *c, struct addrinfo **d), (a, b, c, d))
WRAP(socket, SOCKET, int, -1, EMFILE, (int a, int b, int c), (a, b, c))
WRAP(socketpair, SOCKET, int, -1, EMFILE, (int a, int b, int c, int *d), (a, b, c, d))
WRAP(bind, SOCKET, int, -1, ENOMEM, (int a, const void *b, socklen_t c), (a, b, c))
WRAP(listen, SOCKET, int, -1, EADDRINUSE, (int a, int b), (a, b))
WRAP(accept4, SOCKET, int, -1, EMFILE, (int a, void *b, socklen_t *c, int d), (a, b, c, d))
WRAP(connect, SOCKET, int, -1, ENETUNREACH, (int a, const void *b, socklen_t c), (a, b, c))
WRAP(getpeername, SOCKET, int, -1, ENOBUFS, (int a, void *b, socklen_t *c), (a, b, c))
WRAP(getsockname, SOCKET, int, -1, ENOBUFS, (int a, void *b, socklen_t *c), (a, b, c))
WRAP(getsockopt, SOCKET, int, -1, ENOBUFS,
     (int a, int b, int c, void *d, socklen_t *e), (a, b, c, d, e))
WRAP(setsockopt, SOCKET, int, -1, ENOBUFS,
     (int a, int b, int c, const void *d, socklen_t e), (a, b, c, d, e))
WRAP(send, SOCKET, ssize_t, -1, ECONNRESET, (int a, const void *b, size_t c, int d), (a, b, c, d))
WRAP(recv, SOCKET, ssize_t, -1, ECONNRESET, (int a, void *b, size_t c, int d), (a, b, c, d))
WRAP(sendmsg, SOCKET, ssize_t, -1, ENOBUFS, (int a, const struct msghdr *b, int c), (a, b, c))
WRAP(recvmsg, SOCKET, ssize_t, -1, ENOMEM, (int a, struct msghdr *b, int c), (a, b, c))
WRAP(pipe2, SOCKET, int, -1, EMFILE, (int *a, int b), (a, b))
WRAP(eventfd, SOCKET, int, -1, EMFILE, (unsigned a, int b), (a, b))
WRAP(timerfd_create, SOCKET, int, -1, EMFILE, (int a, int b), (a, b))
WRAP(epoll_create1, SOCKET, int, -1, EMFILE, (int a), (a))
/* clang-format on */

int __real_epoll_ctl(int epoll, int operation, int fd, struct epoll_event *event);

/* Only adding takes memory. */
int __wrap_epoll_ctl(int epoll, int operation, int fd, struct epoll_event *event)
{
    if (operation != EPOLL_CTL_ADD || !strikes(SOCKET, "epoll_ctl"))
        return __real_epoll_ctl(epoll, operation, fd, event);
    errno = ENOMEM;
    return -1;
}

/* The stopwatch lets go of its events only at its next tick. */
static int count_objects(void)
{
    for (int waits = 0; waits < PATIENCE && stand_in_count_objects(); waits++)
        ob_sleep(OB_MILLISECOND);
    return (int)stand_in_count_objects();
}

/* A worker whose client has released everything and left should hold nothing. */
void __wrap__exit(int status)
{
    if (plan && getpid() == worker) {
        if (status == OB_WORKER_CLOSED)
            plan->driver_objects += count_objects();
        if (__lsan_do_recoverable_leak_check)
            plan->leaking_workers += __lsan_do_recoverable_leak_check();
    }
    __real__exit(status);
}

static int count_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 256; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

/* Other threads may be about to close some. */
__attribute__((destructor)) static void note_descriptors(void)
{
    if (part != CLIENT)
        return;
    for (int waits = 0; waits < PATIENCE && count_descriptors() > plan->usual_descriptors; waits++)
        ob_sleep(OB_MILLISECOND);
    plan->client_descriptors = count_descriptors();
}
