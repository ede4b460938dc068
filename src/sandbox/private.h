/* The inside of the sandbox, in the order in which a process meets it:
 *
 *   sandbox.c      the steps, and what the system lacks
 *   grants.c       which files a driver needs
 *   environment.c  which variables it needs
 *   view.c         for root: a way to those files through directories that are closed to others
 *   account.c      the uid, and no capabilities
 *   warden.c       a process that stays outside: the log, the count of tasks, the clearing up
 *   landlock.c     no other files
 *   filter.c       no other system calls */
#ifndef OB_SANDBOX_PRIVATE_H
#define OB_SANDBOX_PRIVATE_H

#include "base/arena.h"
#include "sandbox/sandbox.h"

#include <linux/seccomp.h>
#include <sys/types.h>

/* Lists, separated by colons. */
#define OB_SANDBOX_READ_VARIABLE OB_SANDBOX_VARIABLE "_READ"
#define OB_SANDBOX_WRITE_VARIABLE OB_SANDBOX_VARIABLE "_WRITE"
#define OB_SANDBOX_KEEP_VARIABLE OB_SANDBOX_VARIABLE "_KEEP"
#define OB_SANDBOX_CALLS_VARIABLE OB_SANDBOX_VARIABLE "_CALLS"

/* Copies the next entry of such a list, and moves *list past it. False at the end, or for null. */
bool ob_entry_next(const char **list, char *entry, size_t room);

enum ob_access {
    OB_ACCESS_LIST,   /* the names in a directory */
    OB_ACCESS_READ,   /* and run */
    OB_ACCESS_DEVICE, /* read and write what is there */
    OB_ACCESS_WRITE,  /* also create and remove */
};

/* A file, or a directory with all that is below it. */
struct ob_grant {
    struct ob_grant *next;
    const char *path; /* absolute */
    enum ob_access access;
    size_t rank; /* rises along the list */
};

struct ob_grants {
    const char *home, *cache; /* the working directory, and the cache or null; free of links */
    struct ob_grant *first;
    struct ob_arena arena;
    struct ob_error error;
    int status; /* the first failure */
};

/* Does nothing if the path is missing. */
void ob_grants_add(struct ob_grants *grants, const char *path, enum ob_access access);
/* The working directory, and what drivers need outside /proc and /sys. Reads the environment. */
void ob_grants_find(struct ob_grants *grants, bool has_cards);
/* Less of them for a process that can read root's files, since a card's memory is among those. */
void ob_grants_add_kernel_files(struct ob_grants *grants, bool reads_as_root);
bool ob_grants_cover(const struct ob_grants *grants, const char *path, bool for_writing);

/* Also wipes the rest from memory. */
int ob_environment_reduce(const char *home, struct ob_error *error);

/* Does nothing unless it is needed and possible. */
void ob_view_open(const struct ob_grants *grants);

enum ob_account_kind {
    OB_ACCOUNT_SHARED, /* the ordinary user that runs the server */
    OB_ACCOUNT_OWN,
    OB_ACCOUNT_ROOT, /* which may not change its uid */
};

enum ob_account_kind ob_account_kind(void);
int ob_account_enter(enum ob_account_kind kind, const struct ob_grants *grants, bool *reads_as_root,
                     struct ob_error *error);

/* Starts it, and sends our standard error through it. The caller owns *carrier, and passes the
 * filter's listener over it, if there is one. */
int ob_warden_start(const struct ob_sandbox *sandbox, const struct ob_grants *grants, int *carrier,
                    struct ob_error *error);

bool ob_landlock_is_available(void);
int ob_landlock_apply(const struct ob_grants *grants, struct ob_error *error);

enum ob_filter_support {
    OB_FILTER_NONE,
    OB_FILTER_ALONE, /* the warden cannot be asked */
    OB_FILTER_WHOLE,
};

enum ob_ruling {
    OB_RULING_ALLOW,
    OB_RULING_ABSENT, /* ENOSYS, so that libc falls back on a call whose arguments we can see */
    OB_RULING_UNSUPPORTED, /* EOPNOTSUPP, as from a file system that cannot do it */
    /* The rest go to the warden. */
    OB_RULING_DENY,
    OB_RULING_DENY_QUIETLY, /* drivers try it, and do without */
    OB_RULING_NEW_TASK,     /* up to a limit */
    OB_RULING_OWN_TASK,     /* if the argument names a thread inside the sandbox */
    OB_RULING_EXPLAIN,      /* allowed; the argument is a path */
};

struct ob_judgement {
    enum ob_ruling ruling;
    unsigned argument;
};

/* Makes the rules for this process. */
int ob_filter_prepare(bool explains, struct ob_error *error);
struct ob_judgement ob_filter_judge(const struct seccomp_data *call);
/* The caller owns *listener, which is -1 unless the support is whole. */
int ob_filter_apply(int *listener, struct ob_error *error);
enum ob_filter_support ob_filter_support(void);

/* -1 and null for what this processor, or the headers that we were built with, lack. */
int ob_call_number(const char *name);
const char *ob_call_name(int number);

#endif
