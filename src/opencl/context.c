#include "opencl/context.h"

#include "base/log.h"

static struct ob_cl_site *find_site(cl_context context, cl_device_id device)
{
    for (unsigned i = 0; i < context->site_count; i++) {
        cl_device_id first = context->sites[i].first_device;
        if (first && ob_cl_devices_share_a_driver(first, device))
            return &context->sites[i];
    }
    return NULL;
}

static bool lists(cl_context context, cl_device_id device)
{
    for (cl_uint i = 0; i < context->device_count; i++)
        if (context->devices[i] == device)
            return true;
    return false;
}

struct ob_cl_site *ob_cl_context_site(cl_context context, cl_device_id device)
{
    if (!ob_cl_is(device, OB_CL_KIND_DEVICE))
        return NULL;
    for (cl_device_id whole = device; whole; whole = whole->parent) {
        struct ob_cl_site *site = lists(context, whole) ? find_site(context, whole) : NULL;
        if (site && (!device->parent || device->connection == site->connection))
            return site;
    }
    return NULL;
}

uint64_t ob_cl_context_most(cl_context context, cl_device_info name)
{
    uint64_t most = 0;
    for (cl_uint i = 0; i < context->device_count; i++) {
        uint64_t number = ob_cl_device_number(context->devices[i], name);
        most = OB_MAX(most, number);
    }
    return most;
}

bool ob_cl_context_is_gated(cl_context context)
{
    pthread_mutex_lock(&ob_cl_lock);
    bool is_gated = context->open_user_events;
    pthread_mutex_unlock(&ob_cl_lock);
    return is_gated;
}

cl_int ob_cl_context_take_failure(cl_context context)
{
    return atomic_exchange(&context->late_failure, CL_SUCCESS);
}

static void run_notify(const struct ob_cl_callback *callback)
{
    cl_context context = callback->subject;
    context->notify(callback->text, NULL, 0, context->user_data);
}

static void report(cl_context context, const struct ob_cl_site *site,
                   const struct ob_msg_cl_failed *failed)
{
    char *text = ob_format("%s could not %s: OpenCL error %d",
                           ob_session_server(site->connection->session).name, failed->action,
                           failed->status);
    /* One failure tends to bring many more, so the user hears only of the first. */
    bool is_first =
        atomic_compare_exchange_strong(&context->late_failure, &(int){0}, failed->status);
    if (text)
        ob_log(is_first ? OB_LOG_WARNING : OB_LOG_INFO, "%s", text);

    struct ob_cl_callback *callback = text && context->notify ? malloc(sizeof(*callback)) : NULL;
    if (!callback) {
        free(text);
        return;
    }
    *callback = (struct ob_cl_callback){
        .run = run_notify, .subject = ob_cl_retain(context), .retains_subject = true, .text = text};
    struct ob_list callbacks;
    ob_list_init(&callbacks);
    ob_list_append(&callbacks, &callback->node);
    ob_cl_callbacks_run(&callbacks);
}

int ob_cl_context_on_failed(struct ob_cl_connection *connection,
                            const struct ob_msg_cl_failed *failed)
{
    if (failed->status >= 0)
        return OB_ERR_PROTOCOL;
    pthread_mutex_lock(&ob_cl_lock);
    struct ob_cl_site *site = ob_map_get(&connection->contexts, failed->context);
    bool is_alive = site && ob_cl_try_retain(site->context);
    pthread_mutex_unlock(&ob_cl_lock);
    if (is_alive) {
        report(site->context, site, failed);
        ob_cl_release(site->context);
    }
    return 0;
}

cl_int ob_cl_site_confirm(struct ob_cl_site *site)
{
    if (!ob_cl_platform.is_strict)
        return CL_SUCCESS;
    struct ob_parcel answer;
    if (ob_session_call(site->connection->session, OB_ECHO(0), OB_MSG_ECHOED, &answer, ob_cl_call))
        return OB_CL_LOST;
    ob_parcel_fini(&answer);
    return ob_cl_context_take_failure(site->context);
}

struct allowance {
    const atomic_size_t *tally;
    size_t most;
};

static bool is_within(void *argument)
{
    const struct allowance *allowance = argument;
    return *allowance->tally <= allowance->most;
}

cl_int ob_cl_site_hold_back(struct ob_cl_site *site, const atomic_size_t *tally, size_t most)
{
    struct allowance allowance = {tally, most - most / 4};
    if (*tally <= most || ob_cl_context_is_gated(site->context))
        return CL_SUCCESS;
    int err = ob_session_wait(site->connection->session, is_within, &allowance, ob_cl_call);
    return err ? OB_CL_LOST : CL_SUCCESS;
}

void ob_cl_site_release(struct ob_cl_site *site, uint64_t id)
{
    ob_cl_connection_send(site->connection, OB_CL_RELEASE(ob_cl_site_id(site, id)));
}

void ob_cl_sites_release(const struct ob_cl_object *object, uint64_t sites)
{
    for (unsigned i = 0; i < object->context->site_count; i++)
        if (sites >> i & 1)
            ob_cl_site_release(&object->context->sites[i], object->id);
}

static void context_fini(void *object)
{
    cl_context context = object;
    for (unsigned i = 0; i < context->site_count; i++) {
        struct ob_cl_site *site = &context->sites[i];
        pthread_mutex_lock(&ob_cl_lock);
        ob_map_remove(&site->connection->contexts, ob_cl_site_id(site, context->object.id));
        pthread_mutex_unlock(&ob_cl_lock);
        ob_cl_site_release(site, context->object.id);
        ob_parcel_fini(&site->formats);
    }
    pthread_mutex_destroy(&context->planning);
    ob_map_fini(&context->memories);
    for (cl_uint i = 0; i < context->device_count; i++)
        ob_cl_release(context->devices[i]);
    free(context->sites);
    free(context->devices);
}

static cl_int keep_properties(cl_context context, const cl_context_properties *properties)
{
    size_t count = 0;
    for (; properties && properties[count]; count += 2) {
        cl_context_properties name = properties[count], value = properties[count + 1];
        if (count == 4 || (count && name == properties[0]))
            return CL_INVALID_PROPERTY;
        if (name == CL_CONTEXT_PLATFORM) {
            if ((cl_platform_id)value != &ob_cl_platform)
                return CL_INVALID_PLATFORM;
        } else if (name != CL_CONTEXT_INTEROP_USER_SYNC ||
                   (value != CL_TRUE && value != CL_FALSE)) {
            return CL_INVALID_PROPERTY;
        }
        context->properties[count] = name;
        context->properties[count + 1] = value;
    }
    context->property_count = properties ? count + 1 : 0;
    return CL_SUCCESS;
}

static cl_int add_device(cl_context context, cl_device_id device)
{
    if (lists(context, device))
        return CL_SUCCESS; /* the specification has duplicates ignored */
    struct ob_cl_connection *connection = ob_cl_device_connect(device);
    if (!connection)
        return CL_DEVICE_NOT_AVAILABLE;
    context->devices[context->device_count++] = ob_cl_retain(device);
    if (find_site(context, device))
        return CL_SUCCESS;
    if (context->site_count == OB_CL_MAX_SITES) {
        ob_log(OB_LOG_WARNING, "a context can span at most %d drivers", OB_CL_MAX_SITES);
        return CL_OUT_OF_RESOURCES;
    }
    context->sites[context->site_count] = (struct ob_cl_site){
        .connection = connection,
        .context = context,
        .first_device = device,
        .index = context->site_count,
    };
    context->site_count++;
    return CL_SUCCESS;
}

static cl_int open_site(cl_context context, struct ob_cl_site *site)
{
    uint64_t id = ob_cl_site_id(site, context->object.id);
    uint64_t *devices = calloc(context->device_count, sizeof(*devices));
    uint32_t count = 0;
    if (!devices)
        return CL_OUT_OF_HOST_MEMORY;
    for (cl_uint i = 0; i < context->device_count; i++)
        if (ob_cl_devices_share_a_driver(context->devices[i], site->first_device))
            devices[count++] = context->devices[i]->id;

    pthread_mutex_lock(&ob_cl_lock);
    cl_int status = ob_map_put(&site->connection->contexts, id, site) ? CL_OUT_OF_HOST_MEMORY : 0;
    pthread_mutex_unlock(&ob_cl_lock);
    if (!status)
        status =
            ob_cl_connection_send(site->connection, OB_CL_CREATE_CONTEXT(id, {devices, count}));
    free(devices);
    return status ? status : ob_cl_site_confirm(site);
}

static cl_int open_devices(cl_context context, cl_uint count, const cl_device_id *devices)
{
    if (!count || !devices)
        return CL_INVALID_VALUE;
    for (cl_uint i = 0; i < count; i++)
        if (!ob_cl_is(devices[i], OB_CL_KIND_DEVICE))
            return CL_INVALID_DEVICE;
    context->device_count = context->site_count = 0;
    context->devices = calloc(count, sizeof(cl_device_id));
    context->sites = calloc(count, sizeof(*context->sites));
    cl_int status = context->devices && context->sites ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY;
    for (cl_uint i = 0; i < count && !status; i++)
        status = add_device(context, devices[i]);
    for (unsigned i = 0; i < context->site_count && !status; i++)
        status = open_site(context, &context->sites[i]);
    return status;
}

static cl_int create(const cl_context_properties *properties,
                     void(CL_CALLBACK *notify)(const char *, const void *, size_t, void *),
                     void *user_data, cl_context *out)
{
    cl_context context = *out =
        ob_cl_object_create(OB_CL_KIND_CONTEXT, sizeof(**out), NULL, context_fini);
    if (!context)
        return CL_OUT_OF_HOST_MEMORY;
    pthread_mutex_init(&context->planning, NULL);
    ob_list_init(&context->reads);
    context->notify = notify;
    context->user_data = user_data;

    cl_int status = keep_properties(context, properties);
    if (status)
        return status;
    return notify ? ob_cl_callbacks_start() : user_data ? CL_INVALID_VALUE : CL_SUCCESS;
}

cl_context clCreateContext(const cl_context_properties *properties, cl_uint count,
                           const cl_device_id *devices,
                           void(CL_CALLBACK *notify)(const char *, const void *, size_t, void *),
                           void *user_data, cl_int *status_out)
{
    OB_CL_ENTER();
    cl_context context;
    cl_int status = create(properties, notify, user_data, &context);
    return ob_cl_created(context, status ? status : open_devices(context, count, devices),
                         status_out);
}

cl_context clCreateContextFromType(const cl_context_properties *properties, cl_device_type type,
                                   void(CL_CALLBACK *notify)(const char *, const void *, size_t,
                                                             void *),
                                   void *user_data, cl_int *status_out)
{
    OB_CL_ENTER();
    cl_context context;
    cl_uint count = ob_cl_platform.device_count;
    cl_device_id *devices = calloc(count + 1, sizeof(cl_device_id));
    cl_int status = create(properties, notify, user_data, &context);
    if (!status)
        status =
            devices ? ob_cl_platform_select(type, count, devices, &count) : CL_OUT_OF_HOST_MEMORY;
    if (!status)
        status = open_devices(context, count, devices);
    free(devices);
    return ob_cl_created(context, status, status_out);
}

cl_int clGetContextInfo(cl_context context, cl_context_info name, size_t size, void *value,
                        size_t *needed)
{
    OB_CL_ENTER();
    struct ob_cl_out out = {size, value, needed};
    if (!ob_cl_is(context, OB_CL_KIND_CONTEXT))
        return CL_INVALID_CONTEXT;

    switch (name) {
    case CL_CONTEXT_REFERENCE_COUNT:
        return OB_CL_GIVE(out, cl_uint, context->object.references);
    case CL_CONTEXT_NUM_DEVICES:
        return OB_CL_GIVE(out, cl_uint, context->device_count);
    case CL_CONTEXT_DEVICES:
        return ob_cl_give(out, context->devices, context->device_count * sizeof(cl_device_id));
    case CL_CONTEXT_PROPERTIES:
        return ob_cl_give(out, context->properties,
                          context->property_count * sizeof(*context->properties));
    default:
        return CL_INVALID_VALUE;
    }
}

static void run_destructor(const struct ob_cl_callback *callback)
{
    callback->function.context(callback->subject, callback->user_data);
}

cl_int clSetContextDestructorCallback(cl_context context,
                                      void(CL_CALLBACK *function)(cl_context, void *),
                                      void *user_data)
{
    OB_CL_ENTER();
    if (!ob_cl_is(context, OB_CL_KIND_CONTEXT))
        return CL_INVALID_CONTEXT;
    if (!function)
        return CL_INVALID_VALUE;
    return ob_cl_add_destructor(&context->object, (struct ob_cl_callback){
                                                      .run = run_destructor,
                                                      .function.context = function,
                                                      .user_data = user_data,
                                                  });
}
