/* Besides files, Landlock keeps a process from tracing or inspecting any outside its sandbox. */
#include "sandbox/private.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* What came after the oldest headers that we build with, and the version that brought it. */
#define FS_REFER (1ULL << 13)    /* 2 */
#define FS_TRUNCATE (1ULL << 14) /* 3 */
#define NET_TCP 3ULL             /* 4: binding and connecting */
#define SCOPES 3ULL              /* 6: abstract sockets and signals */

struct ruleset {
    uint64_t files, network, scopes;
};

#define READING (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define WRITING (LANDLOCK_ACCESS_FS_WRITE_FILE | FS_TRUNCATE)
#define FOR_FILES (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | WRITING)

/* Nowhere can a link, a pipe or a socket be made. So whoever later walks these directories from
 * outside is neither led astray nor made to wait. */
static const uint64_t rights[] = {
    [OB_ACCESS_LIST] = LANDLOCK_ACCESS_FS_READ_DIR,
    [OB_ACCESS_READ] = READING | LANDLOCK_ACCESS_FS_EXECUTE,
    [OB_ACCESS_DEVICE] = READING | WRITING,
    [OB_ACCESS_WRITE] = READING | WRITING | FS_REFER | LANDLOCK_ACCESS_FS_MAKE_REG |
                        LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_REMOVE_FILE |
                        LANDLOCK_ACCESS_FS_REMOVE_DIR,
};

static long version(void)
{
    return syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
}

/* Under the first version no file can move to another directory, as PoCL's compiled kernels do. */
bool ob_landlock_is_available(void)
{
    return version() >= 2;
}

static int add_rule(int ruleset, const struct ob_grant *grant, uint64_t known,
                    struct ob_error *error)
{
    struct landlock_path_beneath_attr rule = {.parent_fd = open(grant->path, O_PATH | O_CLOEXEC)};
    if (rule.parent_fd < 0)
        return errno == ENOENT || errno == EACCES
                   ? 0
                   : ob_fail_errno(error, "cannot open %s", grant->path);
    struct stat info;
    bool is_directory = fstat(rule.parent_fd, &info) == 0 && S_ISDIR(info.st_mode);
    rule.allowed_access = rights[grant->access] & known & (is_directory ? ~0ULL : FOR_FILES);
    int status = 0;
    if (rule.allowed_access &&
        syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0))
        status = ob_fail_errno(error, "cannot allow %s", grant->path);
    close(rule.parent_fd);
    return status;
}

int ob_landlock_apply(const struct ob_grants *grants, struct ob_error *error)
{
    long level = version();
    const struct ruleset handled = {.files = (2 * FS_REFER - 1) | (level >= 3 ? FS_TRUNCATE : 0),
                                    .network = level >= 4 ? NET_TCP : 0,
                                    .scopes = level >= 6 ? SCOPES : 0};
    int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
    if (ruleset < 0)
        return ob_fail_errno(error, "cannot start Landlock");
    int status = 0;
    for (const struct ob_grant *grant = grants->first; grant && !status; grant = grant->next)
        status = add_rule(ruleset, grant, handled.files, error);
    if (!status && syscall(SYS_landlock_restrict_self, ruleset, 0))
        status = ob_fail_errno(error, "cannot apply Landlock");
    close(ruleset);
    return status;
}
