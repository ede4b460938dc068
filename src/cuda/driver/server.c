/* A session with one server: its window of addresses, and what arrives from it. */
#include "cuda/driver/memory.h"

static void choose_window(struct ob_cu_server *server)
{
    server->window = ob_cu_window_choose(&server->description.message.cu_description);
    if (!server->window.size)
        ob_log(OB_LOG_INFO, "no addresses in common with %s, so allocations will wait for it",
               server->member->server.name);
    server->window_next = server->window.base;
    ob_cu_server_send(server, OB_CU_WINDOW_CHOOSE(server->window.base));
}

/* Null for a context that has been destroyed meanwhile. */
static struct ob_cu_context *find_context(struct ob_cu_server *server, uint64_t id)
{
    OB_LIST_FOR_EACH (node, &server->contexts) {
        struct ob_cu_context *context = OB_CONTAINER_OF(node, struct ob_cu_context, node);
        if (context->id == id)
            return context;
    }
    return NULL;
}

static void on_failed(struct ob_cu_server *server, const struct ob_msg_cu_failed *message)
{
    struct ob_cu_context *context = find_context(server, message->context);
    if (!context)
        return;
    CUresult *error = message->sticky ? &context->failure : &context->deferred;
    if (*error)
        return;
    *error = message->status ? message->status : CUDA_ERROR_UNKNOWN;
    /* The program hears of it from a later call, so the user needs to be told which it was. */
    if (*message->what) {
        const char *name = ob_cuda_error_name(*error);
        ob_log(OB_LOG_WARNING, "%s failed on %s: %s", message->what,
               ob_session_server(server->session).name, name ? name : "an unknown error");
    }
}

/* The server cannot tell which slabs are unused, and a move would copy them. What a step's thread
 * sends would overtake the work that is held behind the step. */
static void prepare_to_move(struct ob_cu_server *server)
{
    server->is_mobile = true;
    OB_LIST_FOR_EACH (node, &server->contexts) {
        struct ob_cu_context *context = OB_CU_CONTEXT_OF(node);
        context->must_ask = true;
        if (ob_cu_call.in_step || context->failure || context->is_destroyed)
            continue;
        ob_cu_retired_reclaim(context, false);
        ob_cu_heaps_trim(context);
    }
    ob_link_flush(server->link);
}

static int dispatch(struct ob_cu_server *server, const struct ob_message *message)
{
    struct ob_cu_context *context;
    switch (message->type) {
    case OB_MSG_CU_REACHED:
        return ob_cu_mark_reached(server, &message->cu_reached);
    case OB_MSG_CU_FAILED:
        on_failed(server, &message->cu_failed);
        return 0;
    case OB_MSG_CU_EVENT_TIMES:
        if ((context = find_context(server, message->cu_event_times.context)))
            ob_cu_events_note_times(context, &message->cu_event_times);
        return 0;
    case OB_MSG_CU_CREDIT:
        if ((context = find_context(server, message->cu_credit.context))) {
            context->credit = message->cu_credit.bytes;
            context->must_ask = false;
        }
        return 0;
    case OB_MSG_CU_LEAVING:
        prepare_to_move(server);
        return 0;
    default:
        return OB_ERR_PROTOCOL;
    }
}

static int on_message(void *argument, const struct ob_message *message)
{
    ob_cu_lock();
    int err = dispatch(argument, message);
    ob_cu_unlock();
    return err;
}

static CUresult loss_of(const struct ob_cu_server *server)
{
    /* Where kernels run inside the worker, a bad access takes the whole process with it. */
    return ob_session_fate(server->session) == OB_FATE_FAULTED ? CUDA_ERROR_ILLEGAL_ADDRESS
                                                               : CUDA_ERROR_DEVICE_UNAVAILABLE;
}

static void on_lost(void *argument)
{
    struct ob_cu_server *server = argument;
    ob_cu_lock();
    server->loss = loss_of(server);
    bool could_check = false;
    OB_LIST_FOR_EACH (node, &server->contexts) {
        struct ob_cu_context *context = OB_CONTAINER_OF(node, struct ob_cu_context, node);
        could_check |= context->device->is_cpu && !context->checks_memory;
        if (!context->failure)
            context->failure = server->loss;
        ob_cu_marks_fail(context);
    }
    if (could_check && server->loss == CUDA_ERROR_ILLEGAL_ADDRESS)
        ob_log(OB_LOG_WARNING, "to find a kernel's bad access, use outboard run --memcheck");
    ob_cu_unlock();
}

CUresult ob_cu_server_create(struct ob_fleet_member *member, struct ob_cu_server **out)
{
    struct ob_cu_server *server = calloc(1, sizeof(*server));
    if (!server)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (ob_parcel_init(&server->description, member->welcome.message.welcome.cuda) ||
        server->description.message.type != OB_MSG_CU_DESCRIPTION) {
        ob_log(OB_LOG_WARNING, "cannot read the CUDA devices of %s", member->server.name);
        ob_parcel_fini(&server->description);
        free(server);
        return CUDA_ERROR_DEVICE_UNAVAILABLE;
    }
    server->id = ob_new_id();
    server->member = member;
    server->session = member->session;
    server->link = ob_session_link(member->session);
    ob_list_init(&server->contexts);
    ob_list_init(&server->mirrors);
    ob_session_set_hooks(server->session, &(struct ob_session_hooks){server, on_message, on_lost});
    choose_window(server);
    *out = server;
    return CUDA_SUCCESS;
}

void ob_cu_server_retire(struct ob_cu_server *server)
{
    if (!server->is_replaced || !ob_list_empty(&server->contexts))
        return;
    ob_cu_unlock();
    ob_session_close(server->session);
    ob_cu_lock();
    ob_map_fini(&server->marks);
    ob_parcel_fini(&server->description);
    free(server);
}

void ob_cu_server_send(struct ob_cu_server *server, const struct ob_message *message)
{
    int err = ob_link_send(server->link, message);
    if (err && err != OB_ERR_LOST)
        ob_link_close(server->link, err);
}

static bool never(void *argument)
{
    (void)argument;
    return false;
}

CUresult ob_cu_server_error(struct ob_cu_server *server, int err)
{
    if (!err)
        return CUDA_SUCCESS;
    if (!ob_link_is_closed(server->link))
        return err == OB_ERR_PROTOCOL ? CUDA_ERROR_UNKNOWN : CUDA_ERROR_OUT_OF_MEMORY;
    /* Until its hooks have run, transfers may still touch the program's memory. */
    ob_cu_unlock();
    ob_link_wait(server->link, never, NULL);
    ob_cu_lock();
    return loss_of(server);
}

CUresult ob_cu_server_call(struct ob_cu_server *server, const struct ob_message *request,
                           enum ob_message_type expected, struct ob_parcel *answer)
{
    struct ob_request pending;
    int err = ob_session_ask(server->session, request, expected, &pending);
    if (!err) {
        ob_cu_unlock();
        err = ob_session_await(server->session, &pending, answer, ob_cu_call.name);
        ob_cu_lock();
    }
    return ob_cu_server_error(server, err);
}

CUresult ob_cu_server_ask(struct ob_cu_server *server, const struct ob_message *request,
                          uint64_t values[2])
{
    struct ob_parcel parcel;
    OB_TRY(ob_cu_server_call(server, request, OB_MSG_CU_ANSWER, &parcel));
    struct ob_msg_cu_answer answer = parcel.message.cu_answer;
    ob_parcel_fini(&parcel);
    if (values)
        memcpy(values, answer.values, sizeof(answer.values));
    return answer.status;
}

void ob_cu_server_throttle(struct ob_cu_server *server)
{
    if (ob_link_has_room(server->link))
        return;
    ob_cu_unlock();
    ob_session_throttle(server->session, ob_cu_call.name);
    ob_cu_lock();
}

void ob_cu_server_poll(struct ob_cu_server *server)
{
    ob_cu_unlock();
    ob_link_poll(server->link);
    ob_cu_lock();
}
