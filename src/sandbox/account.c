#include "sandbox/private.h"

#include "base/file.h"

#include <errno.h>
#include <ftw.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Above what distributions give to people and containers, and below what is negative as an int. */
enum { FIRST_UID = 0x70000000, UID_COUNT = 0x0FFE0000, MAX_GROUPS = 32 };

/* Those that concern us are all among the first 32. */
static uint32_t permitted_capabilities(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    syscall(SYS_capget, &header, sets);
    return sets[0].permitted;
}

static bool set_capabilities(uint32_t effective, uint32_t permitted)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {
        {.effective = effective, .permitted = permitted, .inheritable = effective}};
    return syscall(SYS_capset, &header, sets) == 0;
}

/* The root of a user namespace is an ordinary user outside it, with few uids or none to give. */
static bool is_in_user_namespace(void)
{
    struct ob_buf map = {0};
    bool is_inside = !ob_file_read("/proc/self/uid_map", 64 * OB_KIB, &map, NULL) &&
                     !strstr(ob_buf_text(&map), " 4294967295");
    ob_buf_fini(&map);
    return is_inside;
}

enum ob_account_kind ob_account_kind(void)
{
    const uint32_t needed = 1U << CAP_SETUID | 1U << CAP_SETGID | 1U << CAP_CHOWN;
    if (geteuid() != 0 || is_in_user_namespace())
        return OB_ACCOUNT_SHARED;
    return (permitted_capabilities() & needed) == needed ? OB_ACCOUNT_OWN : OB_ACCOUNT_ROOT;
}

/* It is here because nftw() passes no context. */
static uid_t own_uid;

static int give_entry(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
    (void)info, (void)kind, (void)walk;
    return lchown(path, own_uid, own_uid) && errno != ENOENT;
}

/* The directory itself goes last, so its owner tells whether the rest is done. */
static int take_over(const char *directory, struct ob_error *error)
{
    struct stat info;
    if (stat(directory, &info) == 0 && info.st_uid == own_uid)
        return 0;
    nftw(directory, give_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    return chown(directory, own_uid, own_uid) ? ob_fail_errno(error, "cannot take %s", directory)
                                              : 0;
}

/* Those that the devices are shared through, such as render and video. */
static size_t list_groups(const struct ob_grants *grants, gid_t groups[MAX_GROUPS])
{
    size_t count = 0;
    for (const struct ob_grant *grant = grants->first; grant; grant = grant->next) {
        struct stat info;
        if (stat(grant->path, &info) || !S_ISCHR(info.st_mode) || info.st_gid == 0)
            continue;
        size_t place = 0;
        while (place < count && groups[place] != info.st_gid)
            place++;
        if (place == count && count < MAX_GROUPS)
            groups[count++] = info.st_gid;
    }
    return count;
}

/* The uid comes from the inode of the cache. So no two users share one, nothing needs to be
 * recorded, and servers that share a cache agree. */
static int change_uid(const struct ob_grants *grants, struct ob_error *error)
{
    struct stat info;
    const char *anchor = grants->cache ? grants->cache : grants->home;
    if (stat(anchor, &info))
        return ob_fail_errno(error, "cannot find %s", anchor);
    own_uid = FIRST_UID + info.st_ino % UID_COUNT;
    int status = take_over(grants->home, error);
    if (!status && grants->cache)
        status = take_over(grants->cache, error);
    if (status)
        return status;

    /* Either keeps the capabilities for now; with the first, access() heeds them too. */
    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP))
        prctl(PR_SET_KEEPCAPS, 1);
    gid_t groups[MAX_GROUPS];
    if (setgroups(list_groups(grants, groups), groups) || setgid(own_uid) || setuid(own_uid))
        return ob_fail_errno(error, "cannot become uid %u", own_uid);
    return 0;
}

static bool reaches_all(const struct ob_grants *grants)
{
    for (const struct ob_grant *grant = grants->first; grant; grant = grant->next)
        if (strncmp(grant->path, "/dev/", 5) != 0 && access(grant->path, R_OK))
            return false;
    return true;
}

/* In a container root may not mount, and with a umask of 077 the files themselves are closed. Then
 * the process keeps the right to pass over their modes, and Landlock alone holds it back. */
static bool settle_capabilities(const struct ob_grants *grants, bool *reads_as_root)
{
    uint32_t permitted = permitted_capabilities();
    int key = permitted & 1U << CAP_DAC_READ_SEARCH ? CAP_DAC_READ_SEARCH : CAP_DAC_OVERRIDE;
    if (!set_capabilities(0, permitted))
        return false;
    *reads_as_root = permitted & 1U << key && !reaches_all(grants);
    if (!*reads_as_root)
        return set_capabilities(0, 0);
    if (!set_capabilities(1U << key, 1U << key))
        return false;
    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, key, 0, 0); /* for a compiler's linker */
    return true;
}

int ob_account_enter(enum ob_account_kind kind, const struct ob_grants *grants, bool *reads_as_root,
                     struct ob_error *error)
{
    *reads_as_root = kind == OB_ACCOUNT_ROOT;
    if (kind != OB_ACCOUNT_OWN)
        return set_capabilities(0, 0) ? 0 : ob_fail_errno(error, "cannot drop capabilities");

    int death_signal = 0;
    pid_t parent = getppid();
    prctl(PR_GET_PDEATHSIG, &death_signal);
    int status = change_uid(grants, error);
    if (!status && !settle_capabilities(grants, reads_as_root))
        status = ob_fail_errno(error, "cannot drop capabilities");

    /* A change of uid clears both. Without the first, /proc/self would belong to root. */
    prctl(PR_SET_DUMPABLE, 1);
    prctl(PR_SET_PDEATHSIG, death_signal);
    if (death_signal && getppid() != parent)
        raise(death_signal);
    return status;
}
