/* The options of the compiler and linker, and what they give back through them. */
#include "cuda/driver/module.h"

#include "base/clock.h"
#include "wire/cuda_jit.h"

#include <stdio.h>

static void set_option(struct ob_cu_jit *jit, CUjit_option option, uint32_t value)
{
    uint32_t i = 0;
    while (i < jit->count && jit->options[i].option != option)
        i++;
    jit->options[i] = (struct ob_rec_cu_jit_option){option, value};
    jit->count = OB_MAX(jit->count, i + 1);
}

static CUresult read_option(struct ob_cu_jit *jit, CUjit_option option, void **value)
{
    if (ob_cu_jit_option_travels(option))
        set_option(jit, option, (uintptr_t)*value);
    else if (option == CU_JIT_ERROR_LOG_BUFFER)
        jit->results.errors.text = *value;
    else if (option == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
        jit->results.errors.size = value;
    else if (option == CU_JIT_INFO_LOG_BUFFER)
        jit->results.information.text = *value;
    else if (option == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES)
        jit->results.information.size = value;
    else if (option == CU_JIT_WALL_TIME)
        jit->results.wall_time = value;
    else if (option == CU_JIT_GLOBAL_SYMBOL_COUNT && (unsigned)(uintptr_t)*value) {
        OB_SAY_UNSUPPORTED("CU_JIT_GLOBAL_SYMBOL_ADDRESSES");
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    return (unsigned)option < CU_JIT_NUM_OPTIONS ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* A size is given as the buffer's, and comes back as the text's. */
static void open_log(struct ob_cu_jit_log *log)
{
    log->capacity = log->text && log->size ? (unsigned)(uintptr_t)*log->size : 0;
    if (log->capacity)
        *log->text = '\0';
}

CUresult ob_cu_jit_init(struct ob_cu_jit *jit, unsigned count, const CUjit_option *options,
                        void **values)
{
    *jit = (struct ob_cu_jit){0};
    if (count && (!options || !values))
        return CUDA_ERROR_INVALID_VALUE;
    for (unsigned i = 0; i < count; i++)
        OB_TRY(read_option(jit, options[i], &values[i]));
    open_log(&jit->results.errors);
    open_log(&jit->results.information);
    return CUDA_SUCCESS;
}

static void append(const struct ob_cu_jit_log *log, const char *text)
{
    if (!log->capacity)
        return;
    size_t used = strnlen(log->text, log->capacity - 1);
    snprintf(log->text + used, log->capacity - used, "%s%s", used && *text ? "\n" : "", text);
    *log->size = (void *)strlen(log->text);
}

void ob_cu_jit_report(struct ob_cu_jit *jit, const struct ob_cu_server *server, int64_t started,
                      CUresult status, const char *errors, const char *information)
{
    append(&jit->results.errors, errors);
    append(&jit->results.information, information);
    jit->results.milliseconds += (float)(ob_now() - started) / OB_MILLISECOND;
    if (jit->results.wall_time)
        memcpy((void *)jit->results.wall_time, &jit->results.milliseconds, sizeof(float));
    if (status && *errors && !jit->results.errors.capacity)
        ob_log(OB_LOG_WARNING, "%s cannot load a module: %.*s",
               ob_session_server(server->session).name, (int)strcspn(errors, "\n"), errors);
}
