#include "wire/socket.h"

#include "base/clock.h"
#include "base/file.h"
#include "wire/resolve.h"
#include "wire/wait.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

enum { SOCKET_FLAGS = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, MAX_CANDIDATES = 8 };
enum { LONGEST_IDLE_SECONDS = 30 };

static int open_socket(int family)
{
    return ob_fd_lift(socket(family, SOCKET_FLAGS, 0));
}

static void close_keeping_errno(int fd)
{
    int saved = errno;
    if (fd >= 0)
        close(fd);
    errno = saved;
}

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof(value));
}

static void keep_alive(int fd, int idle_seconds)
{
    int interval = OB_MAX(idle_seconds / 6, 1);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, idle_seconds);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, interval);
    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, idle_seconds / interval);
}

void ob_socket_tune(int fd)
{
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    /* What the kernel has queued, an urgent message cannot overtake. */
    set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, 256 * 1024);
    /* An idle session sends nothing, so the kernel keeps NAT mappings and finds vanished peers. */
    keep_alive(fd, LONGEST_IDLE_SECONDS);
}

int64_t ob_idle_time_for(int64_t lease)
{
    return OB_MIN(OB_MAX(lease / 8 / OB_SECOND, 1), LONGEST_IDLE_SECONDS) * OB_SECOND;
}

/* With no lease a break is the session's end, so it is not hastened. */
void ob_socket_expect_peer(int fd, int64_t lease)
{
    if (lease)
        keep_alive(fd, (int)(ob_idle_time_for(lease) / OB_SECOND));
}

int64_t ob_socket_idle_time(int fd)
{
    int seconds = 0;
    getsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, &(socklen_t){sizeof(seconds)});
    return seconds * OB_SECOND;
}

/* TCP_USER_TIMEOUT would also drop a stopped program, whose window is full. Its machine answers
 * the probes of that window, though they come ever more rarely. */
bool ob_socket_is_deserted(int fd)
{
    struct tcp_info info;
    return !getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)}) &&
           (info.tcpi_retransmits > 1 || info.tcpi_probes > 1) &&
           info.tcpi_last_ack_recv * OB_MILLISECOND >= ob_socket_idle_time(fd);
}

void ob_socket_limit_silence(int fd, int seconds)
{
    keep_alive(fd, OB_MAX(seconds / 2, 1));
    set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, seconds * 1000);
}

bool ob_socket_has_input(int fd)
{
    return recv(fd, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) > 0;
}

/* With no host or port if this is not TCP. */
static struct ob_address end_of(int fd, bool is_own)
{
    /* The port lies at the same offset in both families. */
    struct sockaddr_in6 end = {0};
    struct sockaddr *generic = (struct sockaddr *)&end;
    socklen_t size = sizeof(end);
    struct ob_address address = {0};
    if (!(is_own ? getsockname(fd, generic, &size) : getpeername(fd, generic, &size)) &&
        end.sin6_family != AF_UNIX &&
        !getnameinfo(generic, size, address.host, sizeof(address.host), NULL, 0, NI_NUMERICHOST))
        address.port = ntohs(end.sin6_port);
    return address;
}

void ob_socket_find_peer(int fd, struct ob_address *address)
{
    *address = end_of(fd, false);
}

uint16_t ob_socket_own_port(int fd)
{
    return end_of(fd, true).port;
}

bool ob_socket_is_relayed(int fd, uint16_t clients_port)
{
    struct ob_address peer = end_of(fd, false);
    bool is_local =
        strcmp(peer.host, end_of(fd, true).host) == 0 || strcmp(peer.host, "127.0.0.1") == 0;
    return peer.port != clients_port && (is_local || !clients_port);
}

bool ob_socket_wait(int fd, short events, int64_t deadline)
{
    return ob_wait_poll(&(struct pollfd){.fd = fd, .events = events}, 1, deadline) > 0;
}

/* Opens a Unix socket and binds or connects it. A path that sun_path cannot hold is reached
 * through a descriptor of its directory. Returns the socket, or -1 with errno set. */
static int open_unix(const char *path, bool to_bind)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    int directory = -1;
    if (snprintf(name.sun_path, sizeof(name.sun_path), "%s", path) >= (int)sizeof(name.sun_path)) {
        const char *leaf = strrchr(path, '/');
        char parent[sizeof(((struct ob_address *)0)->host)];
        snprintf(parent, sizeof(parent), "%.*s/", (int)(leaf - path), path);
        if ((directory = open(parent, O_PATH | O_CLOEXEC)) < 0)
            return -1;
        snprintf(name.sun_path, sizeof(name.sun_path), "/proc/self/fd/%d%s", directory, leaf);
    }
    int fd = open_socket(AF_UNIX);
    const struct sockaddr *generic = (const struct sockaddr *)&name;
    if (fd >= 0 &&
        (to_bind ? bind(fd, generic, sizeof(name)) : connect(fd, generic, sizeof(name)))) {
        close_keeping_errno(fd);
        fd = -1;
    }
    close_keeping_errno(directory);
    return fd;
}

static int connect_failure(int cause, struct ob_error *error)
{
    if (cause == ECONNREFUSED || cause == ENOENT)
        return ob_fail(error, OB_ERR_DOWN, "connection refused: no server is running there");
    if (cause == ETIMEDOUT)
        return ob_fail(error, OB_ERR_NETWORK, "no answer");
    return ob_fail(error, OB_ERR_NETWORK, "%s", strerror(cause));
}

/* Returns the first socket to connect and takes it out of the race, or -1 with the cause. */
static int race(struct pollfd *runners, nfds_t count, int64_t deadline, int *cause)
{
    for (nfds_t running = count; running;) {
        int ready = ob_wait_poll(runners, count, deadline);
        if (ready <= 0) {
            *cause = ready ? errno : ETIMEDOUT;
            break;
        }
        for (nfds_t i = 0; i < count; i++) {
            int fd = runners[i].fd;
            if (!runners[i].revents)
                continue;
            runners[i].fd = -1;
            running--;
            if (!getsockopt(fd, SOL_SOCKET, SO_ERROR, cause, &(socklen_t){sizeof(*cause)}) &&
                !*cause)
                return fd;
            close(fd);
        }
    }
    return -1;
}

int ob_socket_connect(const struct ob_address *address, int64_t deadline, int *fd,
                      struct ob_error *error)
{
    if (ob_address_is_unix(address))
        return (*fd = open_unix(address->host, false)) < 0 ? connect_failure(errno, error) : 0;

    struct addrinfo *found;
    int status = ob_address_resolve(address, deadline, &found, error);
    if (status)
        return status;

    /* All at once, so that a dead IPv6 route costs nothing. */
    struct pollfd runners[MAX_CANDIDATES];
    nfds_t count = 0;
    int cause = EHOSTUNREACH;
    for (struct addrinfo *each = found; each && count < MAX_CANDIDATES; each = each->ai_next) {
        int runner = open_socket(each->ai_family);
        if (runner >= 0 &&
            (!connect(runner, each->ai_addr, each->ai_addrlen) || errno == EINPROGRESS)) {
            runners[count++] = (struct pollfd){.fd = runner, .events = POLLOUT};
        } else {
            cause = errno;
            close_keeping_errno(runner);
        }
    }
    freeaddrinfo(found);

    *fd = race(runners, count, deadline, &cause);
    for (nfds_t i = 0; i < count; i++)
        close_keeping_errno(runners[i].fd);
    if (*fd < 0)
        return connect_failure(cause, error);
    ob_socket_tune(*fd);
    return 0;
}

static int bind_tcp(const struct addrinfo *place, uint16_t *port)
{
    int fd = open_socket(place->ai_family);
    if (fd < 0)
        return -1;
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);

    /* The port lies at the same offset in both families. */
    struct sockaddr_in6 bound = {0};
    if (bind(fd, place->ai_addr, place->ai_addrlen) ||
        getsockname(fd, (struct sockaddr *)&bound, &(socklen_t){sizeof(bound)})) {
        close_keeping_errno(fd);
        return -1;
    }
    *port = ntohs(bound.sin6_port);
    return fd;
}

int ob_socket_listen(struct ob_address *address, int *fd, struct ob_error *error)
{
    if (ob_address_is_unix(address)) {
        *fd = open_unix(address->host, true);
    } else {
        struct addrinfo *found;
        int status = ob_address_resolve(address, ob_now() + 10 * OB_SECOND, &found, error);
        if (status)
            return status;
        *fd = bind_tcp(found, &address->port);
        freeaddrinfo(found);
    }
    if (*fd >= 0 && listen(*fd, SOMAXCONN) == 0)
        return 0;
    close_keeping_errno(*fd);
    *fd = -1;
    return ob_fail_errno(error, "cannot listen on %s", ob_address_format(address).text);
}

/* Bytes, and room for one descriptor. */
struct envelope {
    struct msghdr message;
    struct iovec data;
    _Alignas(struct cmsghdr) char control[CMSG_LEN(sizeof(int))];
};

static void envelope_init(struct envelope *envelope, const void *data, size_t size)
{
    *envelope = (struct envelope){
        .message = {.msg_iov = &envelope->data,
                    .msg_iovlen = 1,
                    .msg_control = envelope->control,
                    .msg_controllen = sizeof(envelope->control)},
        .data = {(void *)data, size},
    };
}

ssize_t ob_socket_send(int carrier, const void *data, size_t size, int fd)
{
    if (fd < 0)
        return send(carrier, data, size, MSG_NOSIGNAL | MSG_DONTWAIT);
    struct envelope envelope;
    envelope_init(&envelope, data, size);
    struct cmsghdr *header = CMSG_FIRSTHDR(&envelope.message);
    header->cmsg_len = CMSG_LEN(sizeof(fd));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), &fd, sizeof(fd));
    return sendmsg(carrier, &envelope.message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

ssize_t ob_socket_receive(int carrier, void *data, size_t size, int *fd)
{
    struct envelope envelope;
    envelope_init(&envelope, data, size);
    ssize_t got = recvmsg(carrier, &envelope.message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
    struct cmsghdr *header = got > 0 ? CMSG_FIRSTHDR(&envelope.message) : NULL;
    *fd = -1;
    if (header && header->cmsg_type == SCM_RIGHTS && header->cmsg_len == CMSG_LEN(sizeof(*fd)))
        memcpy(fd, CMSG_DATA(header), sizeof(*fd));
    return got;
}

bool ob_socket_send_fd(int carrier, int fd)
{
    return ob_socket_send(carrier, "", 1, fd) == 1;
}

int ob_socket_receive_fd(int carrier, int64_t deadline)
{
    int fd = -1;
    if (ob_socket_wait(carrier, POLLIN, deadline))
        ob_socket_receive(carrier, &(char){0}, 1, &fd);
    return fd;
}
