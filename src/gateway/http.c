#include "gateway/http.h"

#include "base/log.h"
#include "gateway/metrics.h"

#include <microhttpd.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define CALL_TYPE "application/x-outboard"
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3"

/* Bodies arrive before we know who sends them. Large ones share a budget, which small ones, such as
 * every log-in, never need. */
#define SMALL_BODY_BYTES (16 * OB_KIB)
#define LARGE_BODY_BUDGET (2 * (size_t)OB_MAX_CALL_BYTES)
#define CONNECTION_BYTES (16 * OB_KIB)

/* More than the lobby and the sessions that are starting can come to. */
enum { MAX_CONNECTIONS = 4096 };

struct ob_http {
    struct MHD_Daemon *daemon;
    pthread_mutex_t *lock;
    struct ob_lobby *lobby;
    struct ob_calls *calls;
    size_t budget_used;
};

struct rejection {
    unsigned status;
    const char *text;
};

static const struct rejection
    not_found = {MHD_HTTP_NOT_FOUND, "This is an Outboard server. Use `outboard join LINK`.\n"},
    wrong_method = {MHD_HTTP_METHOD_NOT_ALLOWED, "That path takes another method.\n"},
    not_admin = {MHD_HTTP_UNAUTHORIZED, "Give an administrator's name and token.\n"},
    too_often = {MHD_HTTP_TOO_MANY_REQUESTS, "There have been too many tries.\n"},
    broken = {MHD_HTTP_INTERNAL_SERVER_ERROR, "The server failed; its log says why.\n"},
    wrong_type = {MHD_HTTP_UNSUPPORTED_MEDIA_TYPE, "A call's type is " CALL_TYPE ".\n"},
    no_length = {MHD_HTTP_LENGTH_REQUIRED, "A call needs a Content-Length.\n"},
    too_large = {413, "The body is too large.\n"},
    malformed = {MHD_HTTP_BAD_REQUEST, "The body is not one message for a gateway.\n"},
    overloaded = {MHD_HTTP_SERVICE_UNAVAILABLE, "The server is short of memory.\n"};

struct client;

struct route {
    const char *path, *method, *answer_type;
    /* Looks at the headers, before the body is read. */
    const struct rejection *(*judge)(const struct client *client);
    /* Leaves the request answered or rejected, or has its client's `reply` called later. */
    void (*serve)(struct client *client);
};

struct request {
    enum { FRESH, RECEIVING, WAITING, ANSWERED } phase;
    const struct route *route;
    const struct rejection *rejection;
    size_t length, reserved; /* the body's, and how much of the budget that took */
    struct ob_buf body, answer;
};

/* A connection. It carries one request, so that the lobby's limit never cuts a later one short. */
struct client {
    struct ob_http *http;
    struct MHD_Connection *connection;
    int fd;
    struct ob_guest guest; /* in the lobby, except while it waits for a worker */
    struct ob_reply reply;
    struct request request;
};

static enum MHD_Result respond(struct client *client, unsigned status, const char *type,
                               const void *body, size_t size)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(size, (void *)body, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    enum MHD_Result result = MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    if (result)
        result = MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    if (result && status == MHD_HTTP_METHOD_NOT_ALLOWED)
        result =
            MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, client->request.route->method);
    if (result && status == MHD_HTTP_UNAUTHORIZED)
        result = MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE,
                                         "Basic realm=\"Outboard\"");
    if (result)
        result = MHD_queue_response(client->connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result reject(struct client *client, const struct rejection *rejection)
{
    return respond(client, rejection->status, "text/plain; charset=utf-8", rejection->text,
                   strlen(rejection->text));
}

static const char *header(const struct client *client, const char *name)
{
    return MHD_lookup_connection_value(client->connection, MHD_HEADER_KIND, name);
}

static bool is_call_type(const char *type)
{
    size_t length = strlen(CALL_TYPE);
    return type && strcspn(type, "; \t") == length && strncasecmp(type, CALL_TYPE, length) == 0;
}

static const struct rejection *judge_bodiless(const struct client *client)
{
    bool has_body = client->request.length || header(client, MHD_HTTP_HEADER_TRANSFER_ENCODING);
    return has_body ? &too_large : NULL;
}

static const struct rejection *judge_call(const struct client *client)
{
    if (!is_call_type(header(client, MHD_HTTP_HEADER_CONTENT_TYPE)))
        return &wrong_type;
    if (!header(client, MHD_HTTP_HEADER_CONTENT_LENGTH) ||
        header(client, MHD_HTTP_HEADER_TRANSFER_ENCODING))
        return &no_length;
    return client->request.length > OB_MAX_CALL_BYTES ? &too_large : NULL;
}

static void count_refusal(struct client *client, const struct ob_message *answer)
{
    if (answer->type == OB_MSG_REFUSAL && answer->refusal.cause < OB_REFUSAL_CAUSES)
        client->http->calls->refusals[answer->refusal.cause]++;
}

static void take_answer(struct ob_reply *reply, const struct ob_message *answer)
{
    struct client *client = OB_CONTAINER_OF(reply, struct client, reply);
    struct request *request = &client->request;
    ob_message_trace(client->guest.peer.name, "to", answer);
    count_refusal(client, answer);
    if (ob_message_encode(&request->answer, answer))
        request->rejection = &overloaded;
    if (request->phase == WAITING) {
        ob_lobby_enter(client->http->lobby, &client->guest);
        MHD_resume_connection(client->connection);
    }
    request->phase = ANSWERED;
}

static void make_call(struct client *client)
{
    struct request *request = &client->request;
    const char *peer = client->guest.peer.name;
    struct ob_bytes body = {request->body.data, request->body.size};
    struct ob_arena arena = {0};
    struct ob_message message;

    if (request->body.failed) {
        request->rejection = &overloaded;
    } else if (ob_message_decode(&message, body, &arena)) {
        request->rejection = &malformed;
    } else {
        ob_message_trace(peer, "from", &message);
        if (!ob_calls_answer(client->http->calls, &message, peer, &client->reply))
            request->rejection = &malformed;
    }
    ob_arena_fini(&arena);
}

static void turn_away(struct ob_reply *reply, const struct ob_message *answer)
{
    struct client *client = OB_CONTAINER_OF(reply, struct client, reply);
    count_refusal(client, answer);
    client->request.rejection = answer->refusal.cause == OB_REFUSAL_CAUSE_DENIED ? &not_admin
                                : answer->refusal.cause == OB_REFUSAL_CAUSE_BUSY ? &too_often
                                                                                 : &broken;
}

/* By HTTP's Basic scheme. If false, the request has been rejected. */
static bool is_from_admin(struct client *client)
{
    char *token = NULL, *user = MHD_basic_auth_get_username_password(client->connection, &token);
    client->reply.send = turn_away;
    if (!user || !token)
        client->request.rejection = &not_admin;
    else
        ob_calls_admit_admin(client->http->calls, &(struct ob_rec_credentials){user, token},
                             client->guest.peer.name, &client->reply);
    MHD_free(user);
    MHD_free(token);
    return !client->request.rejection;
}

static bool is_on_this_machine(const struct client *client)
{
    struct ob_address address = {0};
    snprintf(address.host, sizeof(address.host), "%s", client->guest.peer.name);
    return ob_address_reach(&address) == OB_REACH_LOCAL;
}

/* Whoever is on this machine can see its load in any case, but not who its users are. */
static void serve_metrics(struct client *client)
{
    struct request *request = &client->request;
    bool is_anonymous =
        !header(client, MHD_HTTP_HEADER_AUTHORIZATION) && is_on_this_machine(client);
    if (!is_anonymous && !is_from_admin(client))
        return;
    struct ob_error error;
    if (ob_metrics_write(client->http->calls, !is_anonymous, &request->answer, &error)) {
        ob_log(OB_LOG_ERROR, "%s", error.text);
        request->rejection = &broken;
    }
    request->phase = ANSWERED;
}

static const struct route routes[] = {
    {"/v1/call", MHD_HTTP_METHOD_POST, CALL_TYPE, judge_call, make_call},
    {"/metrics", MHD_HTTP_METHOD_GET, OB_METRICS_TYPE, judge_bodiless, serve_metrics},
};

static const struct rejection *judge(struct client *client, const char *url, const char *method)
{
    for (const struct route *route = routes; route < routes + OB_COUNT_OF(routes); route++) {
        if (strcmp(url, route->path) != 0)
            continue;
        client->request.route = route;
        if (strcmp(method, route->method) != 0)
            return &wrong_method;
        return route->judge(client);
    }
    return &not_found;
}

static enum MHD_Result take_headers(struct client *client, const char *url, const char *method)
{
    struct request *request = &client->request;
    const char *length = header(client, MHD_HTTP_HEADER_CONTENT_LENGTH);
    request->phase = RECEIVING;
    request->length = length ? strtoul(length, NULL, 10) : 0;
    request->rejection = judge(client, url, method);

    /* A small body is read even if it is unwanted. Closing on it would reset the connection, and
     * the client might never see why. */
    if (request->length <= SMALL_BODY_BYTES)
        return MHD_YES;
    if (request->rejection)
        return reject(client, request->rejection);
    if (request->length > LARGE_BODY_BUDGET - client->http->budget_used)
        return reject(client, &overloaded);
    request->reserved = request->length;
    client->http->budget_used += request->reserved;
    return MHD_YES;
}

/* Called when the body is whole, and again once a connection that had to wait is resumed. */
static enum MHD_Result conclude(struct client *client)
{
    struct request *request = &client->request;
    if (request->phase == RECEIVING && !request->rejection)
        request->route->serve(client);
    if (request->rejection)
        return reject(client, request->rejection);
    if (request->phase == ANSWERED)
        return respond(client, MHD_HTTP_OK, request->route->answer_type, request->answer.data,
                       request->answer.size);

    request->phase = WAITING;
    ob_lobby_leave(&client->guest);
    MHD_suspend_connection(client->connection);
    return MHD_YES;
}

static struct client *client_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *url,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, void **request_context)
{
    (void)version, (void)request_context;
    struct ob_http *http = context;
    struct client *client = client_of(connection);
    if (!client)
        return MHD_NO;

    enum MHD_Result result = MHD_YES;
    pthread_mutex_lock(http->lock);
    if (client->request.phase == FRESH)
        result = take_headers(client, url, method);
    else if (!*upload_size)
        result = conclude(client);
    else if (!client->request.rejection)
        ob_buf_append(&client->request.body, upload, *upload_size);
    pthread_mutex_unlock(http->lock);
    *upload_size = 0;
    return result;
}

/* libmicrohttpd then sees the stream end. It keeps the descriptor open until it has told us. */
static void hang_up(struct ob_guest *guest)
{
    shutdown(OB_CONTAINER_OF(guest, struct client, guest)->fd, SHUT_RDWR);
}

static struct client *create_client(struct ob_http *http, struct MHD_Connection *connection)
{
    int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    const struct sockaddr *peer =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    struct client *client = malloc(sizeof(*client));
    if (!client) {
        shutdown(fd, SHUT_RDWR);
        return NULL;
    }
    *client = (struct client){.http = http,
                              .connection = connection,
                              .fd = fd,
                              .guest = {.peer = ob_peer_from(peer), .evicted = hang_up},
                              .reply.send = take_answer};
    ob_lobby_enter(http->lobby, &client->guest);
    return client;
}

static void destroy_client(struct client *client)
{
    ob_lobby_leave(&client->guest);
    client->http->budget_used -= client->request.reserved;
    ob_buf_fini(&client->request.body);
    ob_buf_fini(&client->request.answer);
    free(client);
}

static void on_connection(void *context, struct MHD_Connection *connection, void **socket_context,
                          enum MHD_ConnectionNotificationCode event)
{
    struct ob_http *http = context;
    struct client *client = *socket_context;
    pthread_mutex_lock(http->lock);
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *socket_context = create_client(http, connection);
    } else if (client) {
        destroy_client(client);
    }
    pthread_mutex_unlock(http->lock);
}

static void on_log(void *context, const char *format, va_list args)
{
    (void)context;
    char line[512];
    vsnprintf(line, sizeof(line), format, args);
    ob_log(OB_LOG_DEBUG, "https: %.*s", (int)strcspn(line, "\n"), line);
}

int ob_http_create(struct ob_lobby *lobby, struct ob_calls *calls, const char *identity,
                   struct ob_http **http, struct ob_error *error)
{
    struct ob_http *created = malloc(sizeof(*created));
    if (!created)
        return ob_fail_memory(error);
    *created = (struct ob_http){.lock = &lobby->loop->lock, .lobby = lobby, .calls = calls};

    /* poll(), because with epoll libmicrohttpd spins while a TLS handshake waits for its peer. */
    unsigned flags = MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_NO_LISTEN_SOCKET | MHD_USE_ITC |
                     MHD_ALLOW_SUSPEND_RESUME | MHD_USE_TLS | MHD_USE_ERROR_LOG;
    /* clang-format off */
    created->daemon = MHD_start_daemon(flags, 0, NULL, NULL, on_request, created,
        MHD_OPTION_EXTERNAL_LOGGER, on_log, NULL,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, created,
        MHD_OPTION_HTTPS_MEM_KEY, identity,
        MHD_OPTION_HTTPS_MEM_CERT, identity,
        MHD_OPTION_HTTPS_PRIORITIES, TLS_PRIORITIES,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES,
        MHD_OPTION_END);
    /* clang-format on */
    if (!created->daemon) {
        free(created);
        return ob_fail(error, OB_ERR_SYSTEM, "cannot start HTTPS; OUTBOARD_LOG=debug shows why");
    }
    *http = created;
    return 0;
}

void ob_http_destroy(struct ob_http *http)
{
    if (!http)
        return;
    pthread_mutex_unlock(http->lock);
    MHD_stop_daemon(http->daemon);
    pthread_mutex_lock(http->lock);
    free(http);
}

void ob_http_serve(struct ob_http *http, int fd, const struct sockaddr *peer, socklen_t peer_size)
{
    /* It closes the socket if it fails. */
    MHD_add_connection(http->daemon, fd, peer, peer_size);
}
