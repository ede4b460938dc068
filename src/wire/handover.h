/* What a gateway and the workers that it starts agree on.
 *
 * A worker starts in its session's own directory, with a `worker_start` message on its standard
 * input. It writes one `welcome` or `refusal` to OB_WORKER_ANSWER_FD and closes that. Then each
 * connection to OB_WORKER_LISTEN_FD, a Unix stream socket, passes it one socket: either a client's,
 * whose preamble has been read, or a control channel. It ends by itself, gateway or no gateway.
 *
 * The control channel is a SOCK_SEQPACKET socket with one message in each packet. An end that
 * cannot send at once breaks it, and the gateway, or the next gateway, then passes a new one. An
 * answer has its question's ticket. The worker's questions have odd ones, and the gateway's even.
 */
#ifndef OB_WIRE_HANDOVER_H
#define OB_WIRE_HANDOVER_H

#include <stdatomic.h>
#include <stdint.h>

enum { OB_WORKER_LISTEN_FD = 3, OB_WORKER_ANSWER_FD = 4, OB_WORKER_FIGURES_FD = 5 };
enum { OB_MAX_CONTROL_BYTES = 65536, OB_MAX_SERVER_DEVICES = 128 };

enum ob_worker_exit {
    OB_WORKER_CLOSED = 0,   /* the client left */
    OB_WORKER_FAILED = 1,   /* it could not start or go on */
    OB_WORKER_EXPIRED = 3,  /* the client stayed away for longer than the lease */
    OB_WORKER_PROTOCOL = 4, /* the client broke the protocol */
    /* The session passed one of its user's limits: */
    OB_WORKER_KERNEL_TIME = 20,
    OB_WORKER_COMPILE_TIME = 21,
    OB_WORKER_OBJECTS = 22,
    OB_WORKER_UNREAD = 23,
};

#define OB_UNLIMITED UINT64_MAX

/* The file at OB_WORKER_FIGURES_FD, which starts as zeros. The worker maps it and keeps it true, so
 * that it can be read at any time, also after a crash. A gateway may be newer than its workers, so
 * fields are only ever added, at the end, and those that a file is too short for read as zero. */
struct ob_figures {
    _Atomic uint64_t bytes_in, bytes_out, connections, peak_memory;
    _Atomic uint8_t is_connected;
    /* Its last words, for a gateway that is not its parent: siginfo_t's si_code and si_status. */
    _Atomic uint8_t death_code, death_status;
    _Atomic uint64_t cpu_time; /* in nanoseconds, at its death */
    /* By place in the welcome's devices. */
    _Atomic uint8_t uses[OB_MAX_SERVER_DEVICES];
    _Atomic uint64_t memory[OB_MAX_SERVER_DEVICES];
    /* Rises several times a second while a kernel or a build is being timed, and is odd then. */
    _Atomic uint64_t beats;
};

/* A worker sets this, so that our own client libraries stay inert if they are loaded into it. */
#define OB_WORKER_VARIABLE "OUTBOARD_WORKER"

#endif
