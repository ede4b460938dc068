#include "sandbox/private.h"

#include "base/buf.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char wanted[] =
    "PATH:LANG:LC_*:TZ:LD_LIBRARY_PATH:GLIBC_TUNABLES:MALLOC_*:*SAN_OPTIONS:OUTBOARD_*:"
    "OCL_*:OPENCL_*:CL_*:POCL_*:HWLOC_*:CUDA_*:NVIDIA_*:__NV_*:"
    "AMD_*:GPU_*:HIP_*:HSA_*:ROC_*:ROCM_*:ROCR_*:"
    "NEO*:IGC_*:ZE_*:ZES_*:OverrideDefaultFP64Settings:MESA_*:RUSTICL_*:MALI_*";
static const char secret[] = "OUTBOARD_SERVERS:*TOKEN*:*SECRET*:*PASSWORD*:*KEY*";

static bool is_listed(const char *patterns, const char *name)
{
    char pattern[256];
    while (ob_entry_next(&patterns, pattern, sizeof(pattern)))
        if (fnmatch(pattern, name, 0) == 0)
            return true;
    return false;
}

static bool stays(const char *variable)
{
    char name[256];
    snprintf(name, sizeof(name), "%.*s", (int)strcspn(variable, "="), variable);
    return is_listed(getenv(OB_SANDBOX_KEEP_VARIABLE), name) ||
           (is_listed(wanted, name) && !is_listed(secret, name));
}

int ob_environment_reduce(const char *home, struct ob_error *error)
{
    for (char **variable = environ; *variable; variable++)
        if (!stays(*variable))
            explicit_bzero(*variable, strlen(*variable));

    char **kept = environ;
    for (char **variable = environ; *variable; variable++)
        if (**variable)
            *kept++ = *variable;
    *kept = NULL;
    return setenv("HOME", home, 1) || setenv("TMPDIR", home, 1) ? ob_fail_memory(error) : 0;
}
