#include "client/race.h"

#include "base/thread.h"
#include "client/gateway.h"
#include "client/tunnel.h"
#include "wire/wait.h"

#include <stdlib.h>

#define INTERVAL (300 * OB_MILLISECOND)
/* Where nothing is known to be wrong yet, or each attempt costs a process. */
#define CALM_INTERVAL (2 * OB_SECOND)
/* After a failure the next attempt comes sooner, and less so each time. */
#define FIRST_PAUSE (5 * OB_MILLISECOND)
#define ATTEMPT_TIME (4 * OB_SECOND)
/* A few attempts wait longer, for a congested link or a slow name server. */
#define PATIENT_ATTEMPT_TIME (15 * OB_SECOND)
enum { PATIENT_ONE_IN = 8, MAX_ATTEMPTS = 20 };

struct attempt {
    struct ob_race *race; /* null while this place is free */
    pthread_t thread;
    struct ob_server server;
    int64_t deadline;
    struct ob_outcome outcome;
    bool has_ended; /* under the race's lock */
};

struct ob_race {
    const struct ob_berth *berth;
    bool resumes;
    unsigned started;
    int64_t next_start, pause;
    atomic_bool is_over;
    pthread_mutex_t lock;
    pthread_cond_t ended;
    struct attempt attempts[MAX_ATTEMPTS];
};

static int shake_hands(struct attempt *attempt, int fd)
{
    const struct ob_berth *berth = attempt->race->berth;
    uint8_t preamble[OB_PREAMBLE_BYTES] = OB_PREAMBLE_MAGIC;
    memcpy(preamble + OB_PREAMBLE_MAGIC_BYTES, berth->id, sizeof(berth->id));
    ob_socket_expect_peer(fd, berth->lease);
    return ob_tls_connect(fd, (struct ob_bytes){preamble, sizeof(preamble)}, berth->pin,
                          attempt->deadline, &attempt->outcome.tls, &attempt->outcome.error);
}

/* Anyone on the path could hang up on us, so only the gateway's word, given over its pinned
 * connection, is taken for the session's end. */
static int ask_gateway(struct attempt *attempt)
{
    struct ob_outcome *outcome = &attempt->outcome;
    uint8_t fate;
    if (ob_gateway_query(&attempt->server, attempt->race->berth->id, &fate, &outcome->error))
        return OB_ERR_NETWORK;
    if (fate == OB_FATE_RUNNING)
        return ob_fail(&outcome->error, OB_ERR_NETWORK, "its worker does not answer");
    outcome->fate = fate == OB_FATE_FAULTED ? fate : OB_FATE_ENDED;
    return OB_ERR_LOST;
}

static int reach_worker(struct attempt *attempt)
{
    int fd, status = ob_server_dial(&attempt->server, attempt->race->resumes, &attempt->deadline,
                                    &fd, &attempt->outcome.error);
    if (status)
        return status;
    attempt->outcome.reached = true;
    status = shake_hands(attempt, fd);
    return !status || status == OB_ERR_NETWORK ? status : ask_gateway(attempt);
}

static void *run_attempt(void *argument)
{
    struct attempt *attempt = argument;
    struct ob_race *race = attempt->race;
    ob_waits_end_with(&race->is_over);
    attempt->outcome.status = reach_worker(attempt);
    pthread_mutex_lock(&race->lock);
    attempt->has_ended = true;
    pthread_cond_signal(&race->ended);
    pthread_mutex_unlock(&race->lock);
    return NULL;
}

static int64_t interval_of(const struct ob_race *race)
{
    return race->resumes && !race->berth->server.ssh[0] ? INTERVAL : CALM_INTERVAL;
}

/* Attempts take turns between the last address, which needs no name server, and the name, which
 * may have come to mean another. False if no thread can be had. */
static bool start_attempt(struct ob_race *race)
{
    race->next_start = ob_now() + interval_of(race);
    struct attempt *attempt = race->attempts;
    while (attempt->race)
        if (++attempt == race->attempts + MAX_ATTEMPTS)
            return true;

    unsigned number = race->started++;
    bool is_patient = race->resumes && number % PATIENT_ONE_IN == 1;
    *attempt = (struct attempt){
        .race = race,
        .server = race->berth->server,
        .deadline = ob_now() + (is_patient ? PATIENT_ATTEMPT_TIME : ATTEMPT_TIME),
    };
    if (number % 2 == 0 && race->berth->last_address.host[0])
        attempt->server.address = race->berth->last_address;
    if (ob_thread_start(&attempt->thread, "outboard-dial", run_attempt, attempt))
        attempt->race = NULL;
    return attempt->race;
}

static struct attempt *await_ending(struct ob_race *race, int64_t deadline)
{
    struct attempt *found = NULL;
    pthread_mutex_lock(&race->lock);
    do {
        for (size_t i = 0; i < MAX_ATTEMPTS && !found; i++)
            if (race->attempts[i].race && race->attempts[i].has_ended)
                found = &race->attempts[i];
    } while (!found && ob_cond_wait(&race->ended, &race->lock, deadline));
    pthread_mutex_unlock(&race->lock);
    return found;
}

static struct ob_outcome collect(struct attempt *attempt)
{
    pthread_join(attempt->thread, NULL);
    attempt->race = NULL;
    return attempt->outcome;
}

bool ob_race_await(struct ob_race *race, int64_t deadline, struct ob_outcome *outcome)
{
    struct attempt *ended = NULL;
    while (!ended && ob_now() < deadline) {
        if (ob_now() >= race->next_start && !start_attempt(race)) {
            *outcome = (struct ob_outcome){OB_ERR_SYSTEM, .error = {"cannot start a thread"}};
            return true;
        }
        ended = await_ending(race, OB_MIN(deadline, race->next_start));
    }
    if (!ended)
        return false;
    *outcome = collect(ended);
    race->next_start = OB_MIN(race->next_start, ob_now() + race->pause);
    race->pause = OB_MIN(2 * race->pause, interval_of(race));
    return true;
}

struct ob_race *ob_race_create(const struct ob_berth *berth)
{
    struct ob_race *race = calloc(1, sizeof(*race));
    if (!race)
        return NULL;
    race->berth = berth;
    race->resumes = berth->connections > 0;
    race->pause = FIRST_PAUSE;
    pthread_mutex_init(&race->lock, NULL);
    ob_cond_init(&race->ended);
    return race;
}

void ob_race_destroy(struct ob_race *race)
{
    race->is_over = true;
    for (size_t i = 0; i < MAX_ATTEMPTS; i++)
        if (race->attempts[i].race)
            ob_tls_destroy(collect(&race->attempts[i]).tls);
    pthread_cond_destroy(&race->ended);
    pthread_mutex_destroy(&race->lock);
    free(race);
}
