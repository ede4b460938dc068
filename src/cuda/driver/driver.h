/* The driver library's servers, devices and contexts.
 *
 * One lock guards all its objects. Every API function runs with it held, and drops it only while it
 * waits; a function that may do so says "waits". As in CUDA, a program must not destroy an object
 * that another of its threads is using. */
#ifndef OB_CUDA_DRIVER_DRIVER_H
#define OB_CUDA_DRIVER_DRIVER_H

#include "base/map.h"
#include "base/range.h"
#include "client/fleet.h"
#include "cuda/private.h"
#include "cuda/support.h"
#include "wire/cuda.h"

#include <pthread.h>
#include <stdlib.h>

#include "driver_api.h"

/* ---- call.c: entering the library ---- */

/* What the calling thread is doing. */
struct ob_cu_call {
    const char *name; /* of the function that the program called */
    unsigned depth;
    bool per_thread;       /* the null stream is the thread's own */
    bool in_step;          /* see step.c */
    uint64_t step_serial;  /* that step's place in its context */
    bool in_host_function; /* where CUDA forbids calls */
};

extern _Thread_local struct ob_cu_call ob_cu_call;

/* For cuGetProcAddress(). Generated, in rising order of version, and ends with a null name. */
extern const struct ob_cu_procedure {
    const char *name;
    int version;
    void *legacy, *per_thread;
} ob_cu_procedures[];

/* Takes the lock, and returns why no call can be made now, if so. */
CUresult ob_cu_enter(const char *name, bool per_thread);
CUresult ob_cu_leave(CUresult status);
void ob_cu_lock(void);
void ob_cu_unlock(void);
/* Waits for a condition that is signalled under the lock. */
void ob_cu_sleep(pthread_cond_t *condition);

/* ---- handle.c: what programs hold in place of our pointers ---- */

enum ob_cu_kind {
    OB_CU_CONTEXT = 1,
    OB_CU_STREAM,
    OB_CU_EVENT,
    OB_CU_ARRAY,
    OB_CU_MIPMAP,
    OB_CU_MODULE,
    OB_CU_FUNCTION,
    OB_CU_LIBRARY,
    OB_CU_LINKER,
    OB_CU_KERNEL,
    OB_CU_POOL,
    OB_CU_GRAPH,
    OB_CU_NODE,
    OB_CU_EXEC,
    OB_CU_USER_OBJECT,
    OB_CU_PHYSICAL,
};

/* A handle is never used twice, so a stale one is always noticed. Null if memory ran out. */
void *ob_cu_handle_create(enum ob_cu_kind kind, void *object);
void *ob_cu_handle_find(enum ob_cu_kind kind, const void *handle);
void ob_cu_handle_destroy(const void *handle);

/* ---- server.c: one session ---- */

struct ob_cu_server {
    uint64_t id;
    struct ob_fleet_member *member;
    struct ob_session *session;
    struct ob_link *link;
    struct ob_parcel description;
    struct ob_range window; /* reserved at both ends; may be empty */
    uint64_t window_next;   /* where to look for room */
    struct ob_list contexts;
    struct ob_map marks;
    CUresult loss;    /* why the session is over */
    bool is_spent;    /* the next context should get a new session */
    bool is_replaced; /* and has got it */
    bool is_mobile;   /* it may have moved, so the credits of its description no longer hold */

    struct ob_list mirrors;
    uint64_t pushes, pushes_arrived; /* counts; see push.c */
    uint64_t pulls, pull_conflicts;  /* see pull.c */
    unsigned pulls_under_way;
    bool is_refreshing;
};

CUresult ob_cu_server_create(struct ob_fleet_member *member, struct ob_cu_server **out);
/* Ends the session if it has been replaced, and has no contexts left. Waits. */
void ob_cu_server_retire(struct ob_cu_server *server);
/* A message that cannot be sent ends the session, which then fails everything. */
void ob_cu_server_send(struct ob_cu_server *server, const struct ob_message *message);
/* What to tell the program when a function of the session has failed. */
CUresult ob_cu_server_error(struct ob_cu_server *server, int err);
/* A round trip. On success the caller owns *answer. Waits. */
CUresult ob_cu_server_call(struct ob_cu_server *server, const struct ob_message *request,
                           enum ob_message_type expected, struct ob_parcel *answer);
/* The same, for a request that `cu_answer` answers. `values` may be null. */
CUresult ob_cu_server_ask(struct ob_cu_server *server, const struct ob_message *request,
                          uint64_t values[2]);
/* Holds the caller back while the server is far behind. Waits. */
void ob_cu_server_throttle(struct ob_cu_server *server);
/* Handles what has already arrived. Drops the lock. */
void ob_cu_server_poll(struct ob_cu_server *server);

/* ---- device.c ---- */

/* Where a context's handle leads. A primary context keeps its handle through resets. */
struct ob_cu_context_slot {
    CUcontext handle;
    struct ob_cu_device *device;
    struct ob_cu_context *context; /* null while a primary context is inactive */
    unsigned flags, retains;
};

/* A number of bytes, and its high-water mark. */
struct ob_cu_gauge {
    uint64_t current, high;
};

static inline void ob_cu_gauge_add(struct ob_cu_gauge *gauge, int64_t change)
{
    gauge->current += change;
    gauge->high = OB_MAX(gauge->high, gauge->current);
}

struct ob_cu_device {
    CUdevice ordinal;
    struct ob_cu_server *server;
    uint32_t index; /* on that server */
    char name[256];
    CUuuid uuid;
    uint64_t memory, granularity, credit;
    bool is_cpu;
    int attributes[CU_DEVICE_ATTRIBUTE_MAX];
    struct ob_cu_context_slot primary;
    CUmemoryPool default_pool, current_pool;
    struct ob_cu_gauge graph_used, graph_reserved;
};

/* For sets of one server's devices. */
static inline uint64_t ob_cu_device_bit(const struct ob_cu_device *device)
{
    return UINT64_C(1) << device->index % 64;
}

/* What cuInit() returned, or that it has not been called. */
CUresult ob_cu_init_status(void);
/* In the child of a fork, which CUDA does not serve once the parent has initialised it. */
void ob_cu_devices_abandon(void);
CUresult ob_cu_device_find(CUdevice ordinal, struct ob_cu_device **out);
/* Gets the device a new session if its own is spent. Waits. */
CUresult ob_cu_device_revive(struct ob_cu_device *device);

/* ---- context.c ---- */

enum { OB_CU_SIZE_CLASSES = 48 };

/* Slabs, and the blocks in them that are not in use. */
struct ob_cu_heap {
    struct ob_list slabs;
    struct ob_cu_slab *open; /* from which small blocks are being cut */
    struct ob_list small[OB_CU_SIZE_CLASSES], large;
};

/* Everything that joins one of a context's streams gets the next serial number. */
struct ob_cu_context {
    struct ob_list node;        /* in its server */
    struct ob_list global_node; /* in ob_cu_contexts */
    uint64_t id;
    struct ob_cu_context_slot *slot;
    struct ob_cu_device *device;
    struct ob_cu_server *server;
    CUresult failure;  /* sticky */
    CUresult deferred; /* a refusal by the server, for the next synchronisation to return */
    bool is_destroyed; /* on the server; only this side is left to free */
    bool checks_memory;
    CUfunc_cache cache_config;
    bool knows_priorities;
    int least_priority, greatest_priority;

    struct ob_list streams, events, modules, marks;
    struct ob_cu_stream *legacy, *for_guests;
    uint64_t serial;
    uint64_t joined; /* the legacy stream's later work follows all work up to this */
    struct ob_cu_event *join_event, *fence_event;
    uint64_t fence; /* every stream's next work must follow fence_event, recorded at this */
    uint64_t legacy_held_in, blocking_held_in; /* see queue.c */
    unsigned steps;
    struct ob_buf times;           /* the latest list of `cu_event_time`s */
    _Atomic size_t download_bytes; /* asked for, and not here yet */

    struct ob_cu_heap device_heap, managed_heap, pinned_heap;
    struct ob_list allocations, retired; /* the latter were freed in stream order */
    size_t retired_count;
    struct ob_range_set globals;
    struct ob_list arrays, spare_textures;
    size_t spare_texture_count;
    struct ob_map textures, surfaces; /* by the handles that kernels use */
    uint64_t credit, slab_bytes, used_bytes;
    bool must_ask; /* whatever its credit */

    bool uses_mirrors;
    uint64_t mirrors_written, mirrors_pulled; /* serials */
    struct ob_map noticed;                    /* see share.c */

    struct ob_list loans;  /* other contexts' slabs that have memory here too */
    bool has_lent;         /* other contexts use its managed or host memory */
    struct ob_map peers;   /* by id: those to which the program has enabled access */
    uint64_t reachable_by; /* the devices whose kernels can use its memory */
    uint64_t visited;      /* the devices whose memory or events its work may use */
};

/* Whether it may take that much more memory without asking. */
static inline bool ob_cu_has_credit(const struct ob_cu_context *context, uint64_t bytes)
{
    return !context->must_ask && context->slab_bytes + bytes <= context->credit;
}

#define OB_CU_CONTEXT_OF(link) OB_CONTAINER_OF(link, struct ob_cu_context, node)

extern struct ob_list ob_cu_contexts;

/* Goes through all contexts, from null to null. The caller may wait in between. */
struct ob_cu_context *ob_cu_context_next(const struct ob_cu_context *context);
/* The calling thread's context. These two also return its sticky error. They may wait. */
CUresult ob_cu_context_current(struct ob_cu_context **out);
CUresult ob_cu_context_find(CUcontext handle, struct ob_cu_context **out);
/* The current context if it is on that device, else the device's primary one. */
CUresult ob_cu_context_on(CUdevice ordinal, struct ob_cu_context **out);
CUresult ob_cu_sticky_error(void);
/* The sticky error, or else the deferred one, which it clears. */
CUresult ob_cu_context_report(struct ob_cu_context *context);

#endif
