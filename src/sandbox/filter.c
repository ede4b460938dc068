/* The system calls that are allowed. The first rule that fits decides, and a call that none fits is
 * denied. They are strict enough for the oldest Landlock that we accept, which knows nothing of
 * truncation, sockets or signals. */
#include "sandbox/private.h"

#include "base/buf.h"
#include "base/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__)
#define ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined(__aarch64__) && !defined(__AARCH64EB__)
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#define ARCHITECTURE 0
#endif

/* The headers of Linux 5.15 lack it. */
#ifndef PR_SET_VMA
#define PR_SET_VMA 0x53564d41
#endif

static const struct call {
    const char *name;
    int number;
} calls[] = {
#define CALL(name) {#name, SYS_##name},
#include "system_calls.inc"
#undef CALL
};

static int by_name(const void *name, const void *call)
{
    return strcmp(name, ((const struct call *)call)->name);
}

int ob_call_number(const char *name)
{
    const struct call *call = bsearch(name, calls, OB_COUNT_OF(calls), sizeof(*calls), by_name);
    return call ? call->number : -1;
}

const char *ob_call_name(int number)
{
    for (size_t i = 0; i < OB_COUNT_OF(calls); i++)
        if (calls[i].number == number)
            return calls[i].name;
    return NULL;
}

/* A rule fits if the argument, under the mask, has the value. Each argument that we look at is an
 * int to the kernel, so its upper half does not count. */
struct rule {
    int number;
    enum ob_ruling ruling;
    uint32_t argument, mask, value;
};

enum { MAX_RULES = 1024 };

static struct {
    struct rule items[MAX_RULES];
    size_t count;
} rules;

#define ALWAYS 0, 0, 0
#define ABOUT(argument) argument, 0, 0
#define IS(argument, value) argument, UINT32_MAX, value
#define LACKS(argument, flags) argument, flags, 0

static void add(enum ob_ruling ruling, const char *names, uint32_t argument, uint32_t mask,
                uint32_t value)
{
    char name[64];
    while (ob_entry_next(&names, name, sizeof(name)) && rules.count < MAX_RULES) {
        int number = ob_call_number(name);
        if (number >= 0)
            rules.items[rules.count++] = (struct rule){number, ruling, argument, mask, value};
    }
}

#define ALLOW(...) add(OB_RULING_ALLOW, __VA_ARGS__)
#define DENY(...) add(OB_RULING_DENY, __VA_ARGS__)

static void allow_values(const char *name, uint32_t argument, const uint32_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ALLOW(name, IS(argument, values[i]));
}

/* A worker is handed its sockets. Connecting one, or sending with Fast Open, would point it
 * elsewhere, and so would the options of IP. */
static void add_socket_rules(void)
{
    const uint32_t type = ~(uint32_t)(SOCK_CLOEXEC | SOCK_NONBLOCK);
    ALLOW("sendto", LACKS(3, MSG_FASTOPEN));
    ALLOW("sendmsg", LACKS(2, MSG_FASTOPEN));
    ALLOW("recvfrom:recvmsg:accept:accept4:shutdown:getsockopt:getsockname:getpeername", ALWAYS);
    ALLOW("setsockopt", IS(1, IPPROTO_TCP));
    /* Whoever closes a lingering socket last has to wait, and that can be made the gateway. */
    DENY("setsockopt", IS(2, SO_LINGER));
    ALLOW("setsockopt", IS(1, SOL_SOCKET));

    /* A rule has one condition, so the family's comes first, bit by bit. A datagram socket could
     * send to any address, even as one of a pair. */
    for (uint32_t bit = AF_UNIX << 1; bit <= AF_MAX; bit <<= 1)
        DENY("socket:socketpair", 0, bit, bit);
    ALLOW("socketpair", 1, type, SOCK_STREAM);
    ALLOW("socketpair", 1, type, SOCK_SEQPACKET);
    /* NVIDIA's driver does not start unless it can listen on an abstract name. */
    if (access("/dev/nvidiactl", F_OK) == 0) {
        ALLOW("socket", 1, type, SOCK_SEQPACKET);
        ALLOW("bind:listen", ALWAYS);
        add(OB_RULING_DENY_QUIETLY, "connect:socket:mknod:mknodat", ALWAYS);
    }
}

/* Landlock does not see a file that is opened only for ioctl(), nor, at first, one that is opened
 * for reading and truncated. */
static void add_opening_rules(const char *name, uint32_t flags, bool explains)
{
    DENY(name, flags, O_ACCMODE, O_ACCMODE);
    DENY(name, flags, O_ACCMODE | O_TRUNC, O_RDONLY | O_TRUNC);
    add(explains ? OB_RULING_EXPLAIN : OB_RULING_ALLOW, name, ABOUT(flags - 1));
}

/* Devices may be asked anything. Terminals, sockets and file systems may not: the owner of a file
 * needs only to have it open to change its attributes. */
static void add_control_rules(void)
{
    static const uint32_t requests[] = {FIONREAD, TIOCOUTQ, FIONBIO, FIOCLEX, TCGETS, TIOCGWINSZ};
    static const uint8_t kinds[] = {'T', 0x89, 'f', 'v', 'X', 'r', 0x94, 0xf5};
    allow_values("ioctl", 1, requests, OB_COUNT_OF(requests));
    for (size_t i = 0; i < OB_COUNT_OF(kinds); i++)
        DENY("ioctl", 1, 0xff00, (uint32_t)kinds[i] << 8);
    ALLOW("ioctl", ALWAYS);

    /* Not those that have signals sent, or make others wait to open a file. */
    static const uint32_t commands[] = {
        F_DUPFD,     F_DUPFD_CLOEXEC, F_GETFD,      F_SETFD,      F_GETFL,     F_SETFL,
        F_GETLK,     F_SETLK,         F_SETLKW,     F_OFD_GETLK,  F_OFD_SETLK, F_OFD_SETLKW,
        F_ADD_SEALS, F_GET_SEALS,     F_GETPIPE_SZ, F_SETPIPE_SZ,
    };
    allow_values("fcntl", 1, commands, OB_COUNT_OF(commands));
}

static void add_file_rules(bool explains)
{
    add_opening_rules("openat", 2, explains);
    add_opening_rules("open", 1, explains);
    add(explains ? OB_RULING_EXPLAIN : OB_RULING_ALLOW, "execve", ABOUT(0));
    ALLOW("creat:close:close_range:dup:dup2:dup3:pipe:pipe2:lseek:pread64:pwrite64:readv:writev:"
          "preadv:pwritev:preadv2:pwritev2:sendfile:copy_file_range:fsync:fdatasync:ftruncate:"
          "fadvise64:flock:getdents:getdents64:getcwd:chdir:fchdir:umask:"
          "stat:lstat:fstat:newfstatat:statx:statfs:fstatfs:access:faccessat:faccessat2:"
          "readlink:readlinkat:mkdir:mkdirat:rmdir:unlink:unlinkat:link:linkat:"
          "rename:renameat:renameat2",
          ALWAYS);
    /* Landlock does not cover these, so they cannot be allowed for some files only. */
    add(OB_RULING_DENY_QUIETLY, "chmod:fchmod:fchmodat:utime:utimes:utimensat", ALWAYS);
    add(OB_RULING_ABSENT, "openat2", ALWAYS);
    /* One call could reserve a whole disk between two of the gateway's looks. */
    ALLOW("fallocate", IS(1, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE));
    add(OB_RULING_UNSUPPORTED, "fallocate", ALWAYS);
}

/* With no setsid() or setpgid(), all that a worker starts stays in its process group. */
static void add_process_rules(void)
{
    const uint32_t usual = CSIGNAL | CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND |
                           CLONE_VFORK | CLONE_THREAD | CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PIDFD |
                           CLONE_PARENT_SETTID | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID;
    add(OB_RULING_NEW_TASK, "clone", LACKS(0, ~usual));
    add(OB_RULING_NEW_TASK, "fork:vfork", ALWAYS);
    add(OB_RULING_ABSENT, "clone3", ALWAYS);
    ALLOW("kill:tgkill:rt_sigqueueinfo:rt_tgsigqueueinfo:kcmp", IS(0, (uint32_t)getpid()));

    const char *aimed = "sched_setaffinity:sched_setscheduler:sched_setparam:sched_setattr:"
                        "prlimit64:move_pages";
    ALLOW(aimed, IS(0, 0));
    add(OB_RULING_OWN_TASK, aimed, ABOUT(0));
    DENY("setpriority", IS(0, PRIO_PGRP));
    DENY("setpriority", IS(0, PRIO_USER));
    ALLOW("setpriority", IS(1, 0));
    add(OB_RULING_OWN_TASK, "setpriority", ABOUT(1));

    static const uint32_t options[] = {
        PR_SET_NAME,     PR_GET_NAME,        PR_SET_VMA,         PR_GET_DUMPABLE,
        PR_CAPBSET_READ, PR_SET_TIMERSLACK,  PR_GET_TIMERSLACK,  PR_GET_NO_NEW_PRIVS,
        PR_SVE_GET_VL,   PR_SET_THP_DISABLE, PR_GET_THP_DISABLE, PR_GET_TAGGED_ADDR_CTRL,
    };
    allow_values("prctl", 0, options, OB_COUNT_OF(options));
    add(OB_RULING_DENY_QUIETLY, "prctl", ALWAYS);
}

/* These touch only the caller, and what it holds. */
static const char harmless[] =
    "futex:read:write:poll:ppoll:sched_yield:"
    "mmap:munmap:mremap:mprotect:madvise:brk:msync:mincore:mlock:mlock2:munlock:memfd_create:"
    "mbind:get_mempolicy:set_mempolicy:membarrier:"
    "select:pselect6:epoll_create:epoll_create1:epoll_ctl:epoll_wait:epoll_pwait:epoll_pwait2:"
    "eventfd:eventfd2:signalfd4:timerfd_create:timerfd_settime:timerfd_gettime:futex_waitv:"
    "nanosleep:clock_nanosleep:clock_gettime:clock_getres:gettimeofday:time:times:alarm:pause:"
    "getitimer:setitimer:timer_create:timer_settime:timer_gettime:timer_getoverrun:timer_delete:"
    "rt_sigaction:rt_sigprocmask:rt_sigreturn:rt_sigpending:rt_sigsuspend:rt_sigtimedwait:"
    "sigaltstack:restart_syscall:exit:exit_group:wait4:waitid:"
    "arch_prctl:rseq:set_robust_list:set_tid_address:getrandom:getcpu:uname:sysinfo:"
    "getpid:getppid:gettid:getpgrp:getuid:geteuid:getresuid:getgid:getegid:getresgid:getgroups:"
    "capget:getrlimit:setrlimit:getrusage:getpriority:sched_getaffinity:sched_getscheduler:"
    "sched_getparam:sched_getattr:sched_get_priority_max:sched_get_priority_min";

int ob_filter_prepare(bool explains, struct ob_error *error)
{
    rules.count = 0;
    ALLOW(getenv(OB_SANDBOX_CALLS_VARIABLE), ALWAYS);
    add_socket_rules();
    add_control_rules();
    add_file_rules(explains);
    add_process_rules();
    ALLOW(harmless, ALWAYS);
    return rules.count < MAX_RULES
               ? 0
               : ob_fail(error, OB_ERR_LIMIT, OB_SANDBOX_CALLS_VARIABLE " is too long");
}

struct ob_judgement ob_filter_judge(const struct seccomp_data *call)
{
    for (const struct rule *rule = rules.items; rule < rules.items + rules.count; rule++)
        if (rule->number == call->nr && (call->args[rule->argument] & rule->mask) == rule->value)
            return (struct ob_judgement){rule->ruling, rule->argument};
    return (struct ob_judgement){OB_RULING_DENY, 0};
}

static uint32_t action_of(enum ob_ruling ruling, bool has_warden)
{
    if (ruling == OB_RULING_ALLOW)
        return SECCOMP_RET_ALLOW;
    if (ruling == OB_RULING_ABSENT)
        return SECCOMP_RET_ERRNO | ENOSYS;
    if (ruling == OB_RULING_UNSUPPORTED)
        return SECCOMP_RET_ERRNO | EOPNOTSUPP;
    if (has_warden)
        return SECCOMP_RET_USER_NOTIF;
    bool is_allowed = ruling == OB_RULING_NEW_TASK || ruling == OB_RULING_EXPLAIN;
    return is_allowed ? SECCOMP_RET_ALLOW : SECCOMP_RET_ERRNO | EPERM;
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define LOAD_ARGUMENT(n) \
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args) + sizeof(uint64_t) * (n))
#define SKIP_UNLESS(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)
#define SKIP_IF(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, count, 0)
#define SKIP_FROM(value, count) BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, value, count, 0)
#define MASK(mask) BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define EMIT(code, ...)                                      \
    ob_buf_append(code, (struct sock_filter[]){__VA_ARGS__}, \
                  sizeof((struct sock_filter[]){__VA_ARGS__}))

/* The rules of one call. Every way through them returns. */
static void compile_call(struct ob_buf *code, int number, bool has_warden)
{
    for (const struct rule *rule = rules.items; rule < rules.items + rules.count; rule++) {
        if (rule->number != number)
            continue;
        if (rule->mask)
            EMIT(code, LOAD_ARGUMENT(rule->argument));
        if (rule->mask && rule->mask != UINT32_MAX)
            EMIT(code, MASK(rule->mask));
        if (rule->mask)
            EMIT(code, SKIP_UNLESS(rule->value, 1));
        EMIT(code, RETURN(action_of(rule->ruling, has_warden)));
        if (!rule->mask)
            return;
    }
    EMIT(code, RETURN(action_of(OB_RULING_DENY, has_warden)));
}

/* Neighbouring calls that are treated alike share their code, since a short filter is quicker both
 * to load and to run. */
static void compile(struct ob_buf *code, bool has_warden)
{
    int end = 0;
    for (size_t i = 0; i < rules.count; i++)
        end = OB_MAX(end, rules.items[i].number + 1);
    EMIT(code, LOAD(arch), SKIP_IF(ARCHITECTURE, 1), RETURN(SECCOMP_RET_ERRNO | ENOSYS), LOAD(nr));

    struct ob_buf run = {0}, next = {0};
    compile_call(&run, 0, has_warden);
    for (int number = 1; number <= end && !run.failed && !next.failed; number++) {
        next.size = 0;
        compile_call(&next, number, has_warden);
        if (next.size == run.size && memcmp(next.data, run.data, run.size) == 0)
            continue;
        EMIT(code, SKIP_FROM(number, run.size / sizeof(struct sock_filter)));
        ob_buf_append(code, run.data, run.size);
        run.size = 0;
        ob_buf_append(&run, next.data, next.size);
    }
    ob_buf_append(code, run.data, run.size);
    code->failed |= run.failed || next.failed;
    ob_buf_fini(&run);
    ob_buf_fini(&next);
}

/* Without the first flag, Linux before 5.16 slows the process down to spare it from Spectre. The
 * last does nothing here, but is refused by a Linux too old to let the warden allow a call. */
static int load(struct sock_filter *code, size_t count, bool with_listener)
{
    const struct sock_fprog program = {(unsigned short)count, code};
    unsigned flags = SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    if (with_listener)
        flags |= SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_TSYNC_ESRCH;
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
}

static bool has_action(uint32_t action)
{
    return ARCHITECTURE && syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &action) == 0;
}

static int load_rules(bool has_warden)
{
    struct ob_buf code = {0};
    compile(&code, has_warden);
    errno = ENOMEM;
    int result = code.failed ? -1
                             : load((struct sock_filter *)code.data,
                                    code.size / sizeof(struct sock_filter), has_warden);
    ob_buf_fini(&code);
    return result;
}

/* A process can have one listener only, and some container runtimes have taken it. */
int ob_filter_apply(int *listener, struct ob_error *error)
{
    *listener = -1;
    if (!has_action(SECCOMP_RET_ERRNO))
        return 0;
    bool can_ask = has_action(SECCOMP_RET_USER_NOTIF);
    if (can_ask && (*listener = load_rules(true)) >= 0)
        return 0;
    if ((can_ask && errno != EBUSY && errno != EINVAL) || load_rules(false))
        return ob_fail_errno(error, "cannot filter system calls");
    return 0;
}

/* On a thread of its own, which takes the filter with it. */
static void *try_listening(void *works)
{
    struct sock_filter everything = RETURN(SECCOMP_RET_ALLOW);
    int listener = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ? -1 : load(&everything, 1, true);
    *(bool *)works = listener >= 0;
    if (listener >= 0)
        close(listener);
    return NULL;
}

enum ob_filter_support ob_filter_support(void)
{
    if (!has_action(SECCOMP_RET_ERRNO))
        return OB_FILTER_NONE;
    pthread_t thread;
    bool works = false;
    if (has_action(SECCOMP_RET_USER_NOTIF) &&
        !ob_thread_start(&thread, "probe", try_listening, &works))
        pthread_join(thread, NULL);
    return works ? OB_FILTER_WHOLE : OB_FILTER_ALONE;
}
