#include "sandbox/private.h"

#include "base/file.h"
#include "base/paths.h"

#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* The lists hold patterns, separated by colons. */

static const char system_files[] =
    "/usr/{bin,include,lib,lib32,lib64,libexec,share}:/{bin,lib,lib32,lib64}:"
    "/usr/local/{bin,include,lib,lib64,share}:/etc/ld.so.conf.d:"
    "/usr/local/cuda*:/opt/rocm*:/opt/amdgpu*:/opt/intel:/nix/store:"
    "/etc/OpenCL:/etc/ld.so.cache:/etc/localtime:/etc/os-release:/etc/debian_version:"
    "/etc/ssl/openssl.cnf:/etc/crypto-policies:/etc/drirc:/etc/nvidia:/etc/nv_tegra_release:"
    "/dev/random:/dev/urandom:/dev/nvidia-caps";

static const char cards[] =
    "/dev/nvidiactl:/dev/nvidia-uvm:/dev/nvidia-uvm-tools:/dev/nvidia[0-9]*:" /* NVIDIA */
    "/dev/nvmap:/dev/nvgpu:/dev/nvhost-*gpu:/dev/nvhost-ctrl:"                /* its Jetsons */
    "/dev/kfd:"                                                               /* AMD's ROCm */
    "/dev/dri/renderD*:"                                                      /* AMD, Intel, Mesa */
    "/dev/mali*:/dev/dma_heap/system*:"                                       /* Arm's Mali */
    "/dev/dxg";                                                               /* any, in WSL */

static const char process_files[] =
    "/proc/cpuinfo:/proc/meminfo:/proc/stat:/proc/devices:/proc/modules:/proc/filesystems:"
    "/proc/version:/proc/driver/nvidia*:/proc/sys/vm:/proc/sys/dev/i915:/proc/sys/dev/xe:"
    "/proc/sys/kernel/osrelease";

static const char harmless_sys_files[] =
    "/sys/devices/system:/sys/devices/virtual/kfd:/sys/devices/soc0:/sys/kernel/mm:/sys/fs/cgroup:"
    "/sys/module/{amdgpu,nvidia*}:/sys/class/drm/*/gt_*_freq_mhz:/sys/bus/pci/devices/*/"
    "{class,device,vendor,revision,subsystem_device,subsystem_vendor,uevent,numa_node,local_cpus}";

/* What a driver in PREFIX/lib uses of the rest of PREFIX: its compiler, and that one's headers. */
static const char beside_libraries[] =
    "../{bin,include,lib,lib64,libexec,etc/OpenCL,share/pocl,share/clc,share/libdrm,*-linux-gnu}";

static bool is_within(const char *path, const char *directory)
{
    size_t length = strcmp(directory, "/") ? strlen(directory) : 0;
    return path && !strncmp(path, directory, length) && (!path[length] || path[length] == '/');
}

/* Beside our own directories lie the server's key and everybody else's. */
static bool holds_secrets(const struct ob_grants *grants, const char *real)
{
    return (is_within(grants->home, real) && strcmp(grants->home, real) != 0) ||
           (is_within(grants->cache, real) && strcmp(grants->cache, real) != 0);
}

static void append(struct ob_grants *grants, const char *path, enum ob_access access, bool is_alias)
{
    if (access == OB_ACCESS_READ && ob_grants_cover(grants, path, false))
        return;
    /* A directory comes before what is in it, and a link's target before the link. */
    size_t length = strlen(path), rank = length + (is_alias ? PATH_MAX : 0);
    struct ob_grant **place = &grants->first;
    for (; *place && (*place)->rank <= rank; place = &(*place)->next)
        if ((*place)->access == access && !strcmp((*place)->path, path))
            return;
    struct ob_grant *grant = ob_arena_alloc(&grants->arena, 1, sizeof(*grant));
    const char *copy = ob_arena_copy(&grants->arena, path, length);
    if (!grant || !copy) {
        grants->status = ob_fail_memory(&grants->error);
        return;
    }
    *grant = (struct ob_grant){*place, copy, access, rank};
    *place = grant;
}

void ob_grants_add(struct ob_grants *grants, const char *path, enum ob_access access)
{
    char real[PATH_MAX];
    if (path[0] != '/' || !realpath(path, real))
        return;
    if (access != OB_ACCESS_LIST && holds_secrets(grants, real)) {
        grants->status = ob_fail(&grants->error, OB_ERR_INPUT,
                                 "kernels can read %s, so the server's state and caches must lie "
                                 "outside it",
                                 path);
        return;
    }
    append(grants, real, access, false);
    if (!strstr(path, "/../") && strcmp(path, real) != 0)
        append(grants, path, access, true);
}

/* `base` is taken literally. */
static void match(const char *base, const char *pattern, glob_t *found)
{
    struct ob_buf whole = {0};
    for (const char *at = base; *at; at++) {
        ob_buf_append(&whole, "\\", *at != '/' && strchr("*?[]{},\\", *at));
        ob_buf_append(&whole, at, 1);
    }
    ob_buf_printf(&whole, "%s%s", *base ? "/" : "", pattern);
    if (whole.failed || glob(ob_buf_text(&whole), GLOB_BRACE | GLOB_NOSORT, NULL, found))
        *found = (glob_t){0};
    ob_buf_fini(&whole);
}

static void add_matches(struct ob_grants *grants, const char *base, const char *patterns,
                        enum ob_access access)
{
    char pattern[PATH_MAX];
    while (ob_entry_next(&patterns, pattern, sizeof(pattern))) {
        glob_t found;
        match(base, pattern, &found);
        for (size_t i = 0; i < found.gl_pathc; i++)
            ob_grants_add(grants, found.gl_pathv[i], access);
        globfree(&found);
    }
}

bool ob_grants_cover(const struct ob_grants *grants, const char *path, bool for_writing)
{
    for (const struct ob_grant *grant = grants->first; grant; grant = grant->next)
        if (grant->access >= (for_writing ? OB_ACCESS_DEVICE : OB_ACCESS_READ) &&
            is_within(path, grant->path))
            return true;
    return false;
}

/* A search path may well name a directory that is not only for libraries. */
static void add_library_directory(struct ob_grants *grants, const char *directory)
{
    char real[PATH_MAX];
    if (directory[0] != '/' || ob_grants_cover(grants, directory, false) ||
        !realpath(directory, real))
        return;
    char *name = strrchr(real, '/');
    if (!fnmatch("*/lib/*-linux-gnu", real, 0)) {
        *name = '\0';
        name = strrchr(real, '/');
    }
    if ((strcmp(name, "/lib") != 0 && strcmp(name, "/lib64") != 0) || holds_secrets(grants, real)) {
        add_matches(grants, directory, "*.so:*.so.*", OB_ACCESS_READ);
        return;
    }
    ob_grants_add(grants, directory, OB_ACCESS_READ);
    add_matches(grants, real, beside_libraries, OB_ACCESS_READ);
}

static void add_library(struct ob_grants *grants, const char *library)
{
    char real[PATH_MAX];
    if (library[0] != '/' || ob_grants_cover(grants, library, false) || !realpath(library, real))
        return;
    *strrchr(real, '/') = '\0';
    add_library_directory(grants, real);
    ob_grants_add(grants, library, OB_ACCESS_READ);
}

static int add_loaded_library(struct dl_phdr_info *object, size_t size, void *grants)
{
    (void)size;
    add_library(grants, object->dlpi_name);
    return 0;
}

typedef void path_adder(struct ob_grants *grants, const char *path);

/* Grants the files that match, and passes on each of their lines. */
static void add_named_in(struct ob_grants *grants, const char *base, const char *pattern,
                         path_adder *add)
{
    glob_t found;
    match(base, pattern, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct ob_buf text = {0};
        char *rest = NULL;
        if (!ob_file_read(found.gl_pathv[i], 64 * OB_KIB, &text, NULL) && ob_buf_text(&text))
            rest = (char *)text.data;
        for (const char *line; (line = strsep(&rest, "\r\n"));)
            add(grants, line);
        ob_grants_add(grants, found.gl_pathv[i], OB_ACCESS_READ);
        ob_buf_fini(&text);
    }
    globfree(&found);
}

/* As ocl-icd reads OCL_ICD_VENDORS: a directory of .icd files, one such file, or a library. */
static void add_vendors(struct ob_grants *grants, const char *path)
{
    struct stat info;
    char directory[PATH_MAX];
    const char *name = strrchr(path, '/'), *suffix = strrchr(path, '.');
    if (path[0] != '/' || stat(path, &info))
        return;
    if (S_ISDIR(info.st_mode)) {
        ob_grants_add(grants, path, OB_ACCESS_LIST);
        add_named_in(grants, path, "*.icd", add_library);
    } else if (suffix && !strcmp(suffix, ".icd")) {
        snprintf(directory, sizeof(directory), "%.*s", (int)(name - path), path);
        add_named_in(grants, directory, name + 1, add_library);
    } else {
        add_library(grants, path);
    }
}

/* A loader from a prefix of its own, such as conda's, looks for drivers there. */
static void add_search_directory(struct ob_grants *grants, const char *directory)
{
    add_library_directory(grants, directory);
    if (directory[0] == '/')
        add_named_in(grants, directory, "../etc/OpenCL/vendors/*.icd", add_library);
}

static void add_listed(struct ob_grants *grants, const char *variable, path_adder *add)
{
    char path[PATH_MAX];
    for (const char *list = getenv(variable); ob_entry_next(&list, path, sizeof(path));)
        add(grants, path);
}

static void add_drivers(struct ob_grants *grants)
{
    char *ours = ob_path_installed(OB_SERVER_DIR);
    if (ours)
        ob_grants_add(grants, ours, OB_ACCESS_READ);
    free(ours);
    dl_iterate_phdr(add_loaded_library, grants);
    add_named_in(grants, "", "/etc/ld.so.conf.d/*.conf", add_library_directory);
    add_vendors(grants, "/etc/OpenCL/vendors");
    add_listed(grants, "LD_LIBRARY_PATH", add_search_directory);
    add_listed(grants, "OCL_ICD_VENDORS", add_vendors);
    add_listed(grants, "OPENCL_VENDOR_PATH", add_vendors);
    add_listed(grants, "OCL_ICD_FILENAMES", add_library);
}

void ob_grants_find(struct ob_grants *grants, bool has_cards)
{
    ob_grants_add(grants, grants->home, OB_ACCESS_WRITE);
    add_matches(grants, "", system_files, OB_ACCESS_READ);
    add_matches(grants, "", "/dev/null:/dev/zero", OB_ACCESS_DEVICE);
    if (has_cards)
        add_matches(grants, "", cards, OB_ACCESS_DEVICE);
    ob_grants_add(grants, "/dev/dri", OB_ACCESS_LIST);
    add_drivers(grants);
    add_matches(grants, "", getenv(OB_SANDBOX_READ_VARIABLE), OB_ACCESS_READ);
    add_matches(grants, "", getenv(OB_SANDBOX_WRITE_VARIABLE), OB_ACCESS_WRITE);
}

void ob_grants_add_kernel_files(struct ob_grants *grants, bool reads_as_root)
{
    char self[32];
    snprintf(self, sizeof(self), "/proc/%d", (int)getpid());
    ob_grants_add(grants, self, OB_ACCESS_READ);
    /* NVIDIA's driver does not start unless it can name its threads there. */
    add_matches(grants, self, "task", OB_ACCESS_DEVICE);
    add_matches(grants, "", process_files, OB_ACCESS_READ);
    ob_grants_add(grants, "/sys", OB_ACCESS_LIST);
    add_matches(grants, "", reads_as_root ? harmless_sys_files : "/sys", OB_ACCESS_READ);
}
