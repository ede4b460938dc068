#include "gateway/gateway.h"

#include "base/log.h"
#include "gateway/certificate.h"
#include "gateway/port.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum { LOBBY_CAPACITY = 512 };

struct ob_gateway {
    struct ob_loop loop;
    struct ob_config *config;
    struct ob_lobby lobby;
    struct ob_admission admission;
    struct ob_throttle throttle;
    struct ob_calls calls;
    struct ob_port port;
    struct ob_watch signals, input;
    struct ob_reply device_report;
    bool private;
};

/* A section with a misspelt name would otherwise go unnoticed. */
static void warn_of_strangers(const struct ob_config *config, struct ob_store *store)
{
    struct ob_arena arena = {0};
    struct ob_user_record *users;
    const struct ob_config_section *section = config->everyone.next;
    if (section && ob_store_list_users(store, &arena, &users, NULL))
        section = NULL;
    for (; section; section = section->next) {
        const struct ob_user_record *user = users;
        while (user && strcmp(user->name, section->user) != 0)
            user = user->next;
        if (!user)
            ob_log(OB_LOG_WARNING, "%s has limits for '%s', who is not a user yet", config->path,
                   section->user);
    }
    ob_arena_fini(&arena);
}

static void reload(struct ob_gateway *gateway)
{
    struct ob_error error;
    if (!*gateway->config->path) {
        ob_log(OB_LOG_INFO, "there are no settings to read again, since --config was not given");
    } else if (ob_config_reload(gateway->config, &error)) {
        ob_log(OB_LOG_ERROR, "keeping the old settings: %s", error.text);
    } else {
        warn_of_strangers(gateway->config, gateway->calls.state->store);
        ob_log(OB_LOG_INFO, "read the settings in %s again, for the limits and max_lease",
               gateway->config->path);
        ob_watchdog_wake(gateway->admission.watchdog);
    }
}

static void take_signal(struct ob_watch *signals)
{
    struct ob_gateway *gateway = OB_CONTAINER_OF(signals, struct ob_gateway, signals);
    struct signalfd_siginfo info;
    if (read(signals->fd, &info, sizeof(info)) != sizeof(info))
        return;
    if (info.ssi_signo == SIGCHLD)
        ob_sessions_reap(gateway->calls.sessions);
    else if (info.ssi_signo == SIGHUP)
        reload(gateway);
    else
        gateway->loop.done = true;
}

/* This comes before any other thread starts, so that they all have the signals blocked. */
static int watch_signals(struct ob_gateway *gateway, struct ob_error *error)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    sigaddset(&wanted, SIGTERM);
    if (!gateway->private) {
        sigaddset(&wanted, SIGINT);
        sigaddset(&wanted, SIGHUP);
    }
    pthread_sigmask(SIG_BLOCK, &wanted, NULL);
    signal(SIGCHLD, SIG_DFL); /* if our parent ignored it, exit statuses would be discarded */
    signal(SIGPIPE, SIG_IGN);

    gateway->signals.fd = signalfd(-1, &wanted, SFD_NONBLOCK | SFD_CLOEXEC);
    if (gateway->signals.fd < 0 || !ob_watch_start(&gateway->loop, &gateway->signals))
        return ob_fail_errno(error, "cannot watch for signals");
    return 0;
}

static void read_input(struct ob_watch *input)
{
    char ignored[256];
    ssize_t got = read(input->fd, ignored, sizeof(ignored));
    if (got == 0 || (got < 0 && errno != EAGAIN))
        OB_CONTAINER_OF(input, struct ob_gateway, input)->loop.done = true;
}

/* A program that catches Ctrl-C must still have its devices, so only our input's end stops us. */
static int follow_input(struct ob_gateway *gateway, struct ob_error *error)
{
    static const int from_terminal[] = {SIGHUP, SIGINT, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU};
    for (size_t i = 0; i < OB_COUNT_OF(from_terminal); i++)
        signal(from_terminal[i], SIG_IGN);
    setsid();

    gateway->input = (struct ob_watch){STDIN_FILENO, read_input};
    if (!ob_watch_start(&gateway->loop, &gateway->input))
        return ob_fail(error, OB_ERR_INPUT, "a private server needs a pipe on its standard input");
    return 0;
}

/* Strangers get at most half of our descriptors. */
static size_t lobby_capacity(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files))
        return LOBBY_CAPACITY;
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) == 0)
        files.rlim_cur = files.rlim_max;
    return OB_MIN(files.rlim_cur / 2, LOBBY_CAPACITY);
}

static int listen_privately(struct ob_port *port, const char *directory, struct ob_error *error)
{
    int fd = open(directory, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return ob_fail_errno(error, "cannot open %s", directory);
    /* The directory's own path may be too long for a socket's. */
    struct ob_address address = {0};
    snprintf(address.host, sizeof(address.host), "/proc/self/fd/%d/socket", fd);
    int status = ob_port_open(port, &address, error);
    close(fd);
    return status;
}

static int listen_publicly(struct ob_port *port, struct ob_address *address, struct ob_store *store,
                           struct ob_error *error)
{
    int status = ob_port_open(port, address, error);
    return status ? status : ob_store_set_address(store, address, error);
}

static int assemble(struct ob_gateway *gateway, struct ob_config *config, struct ob_state *state,
                    struct ob_error *error)
{
    struct ob_port *port = &gateway->port;
    int status = ob_loop_init(&gateway->loop, error);
    ob_lobby_init(&gateway->lobby, &gateway->loop, lobby_capacity());
    ob_throttle_init(&gateway->throttle, &gateway->loop);
    if (!status && !gateway->private)
        status = ob_certificate_serve(state, config, error);
    if (!status)
        status = watch_signals(gateway, error);
    if (!status && gateway->private)
        status = follow_input(gateway, error);
    if (!status)
        status = gateway->private ? listen_privately(port, state->path, error)
                                  : listen_publicly(port, &config->listen, state->store, error);
    if (!status)
        status = ob_sessions_create(&gateway->loop, state, &port->sessions, error);
    ob_admission_init(&gateway->admission, &gateway->loop, state->store, port->sessions);
    gateway->calls = (struct ob_calls){
        .config = config, state, port->sessions, &gateway->admission, &gateway->throttle};
    if (!status && !gateway->private)
        status = ob_watchdog_create(&gateway->loop, config, state, port->sessions,
                                    &gateway->admission.watchdog, error);
    if (!status)
        status = ob_http_create(&gateway->lobby, &gateway->calls, ob_buf_text(&state->identity),
                                &port->http, error);
    return status;
}

int ob_gateway_create(struct ob_config *config, struct ob_state *state, struct ob_gateway **gateway,
                      struct ob_error *error)
{
    struct ob_gateway *created = malloc(sizeof(*created));
    if (!created)
        return ob_fail_memory(error);
    *created = (struct ob_gateway){.config = config,
                                   .port.lobby = &created->lobby,
                                   .signals = {-1, take_signal},
                                   .private = state->use == OB_STATE_PRIVATE};
    int status = assemble(created, config, state, error);
    if (status)
        ob_gateway_destroy(created);
    else
        *gateway = created;
    return status;
}

static void report_devices(struct ob_reply *reply, const struct ob_message *answer)
{
    if (OB_CONTAINER_OF(reply, struct ob_gateway, device_report)->loop.done)
        return;
    if (answer->type == OB_MSG_REFUSAL) {
        ob_log(OB_LOG_WARNING, "log-ins will be refused: %s", answer->refusal.reason);
        return;
    }
    for (uint32_t i = 0; i < answer->welcome.devices.count; i++) {
        const struct ob_rec_device *device = &answer->welcome.devices.items[i];
        const char *apis = device->cuda < 0     ? "OpenCL"
                           : device->opencl < 0 ? "CUDA"
                                                : "CUDA and OpenCL";
        ob_log(OB_LOG_INFO, "serving %s, for %s, as device %u", device->name, apis, i);
    }
}

void ob_gateway_run(struct ob_gateway *gateway)
{
    if (!gateway->private) {
        struct ob_session_request request = {.version = OB_PROTOCOL_VERSION,
                                             .limits = ob_limits_built_in(OB_COMPANY_ALONE)};
        gateway->device_report.send = report_devices;
        ob_sessions_start(gateway->calls.sessions, &request, &gateway->device_report);
    }
    warn_of_strangers(gateway->config, gateway->calls.state->store);
    ob_loop_run(&gateway->loop);
}

void ob_gateway_destroy(struct ob_gateway *gateway)
{
    if (!gateway)
        return;
    ob_port_close(&gateway->port);
    ob_throttle_stop(&gateway->throttle);
    ob_admission_stop(&gateway->admission);
    if (gateway->port.sessions)
        ob_sessions_stop(gateway->port.sessions);
    ob_http_destroy(gateway->port.http);
    ob_watchdog_destroy(gateway->admission.watchdog);
    ob_sessions_destroy(gateway->port.sessions);
    ob_watch_close(&gateway->loop, &gateway->signals);
    ob_loop_fini(&gateway->loop);
    free(gateway);
}
