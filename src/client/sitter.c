#include "client/sitter.h"

#include "base/file.h"
#include "base/log.h"
#include "client/race.h"
#include "client/spawn.h"
#include "client/tunnel.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

/* A worker takes an attempt with this number for a sign of life, and keeps its connection. */
enum { NO_ATTEMPT = 0 };

void ob_sitter_hire(struct ob_berth *berth)
{
    if (berth->sitter)
        return;
    struct ob_helper helper = {.argv = {[1] = "sitter"}, .is_aloof = true};
    struct ob_error error;
    if (ob_helper_start(&helper, &error)) {
        ob_log(OB_LOG_INFO, "%s: the session will not outlast a long stop: %s", berth->server.name,
               error.text);
        return;
    }
    struct ob_berth copy;
    memset(&copy, 0, sizeof(copy));
    memcpy(&copy, berth, offsetof(struct ob_berth, connections));
    ob_tunnel_share(&copy.server);
    ob_socket_send(helper.lifeline, &copy, sizeof(copy), -1);
    berth->sitter = helper.lifeline;
}

void ob_sitter_dismiss(struct ob_berth *berth)
{
    if (berth->sitter)
        close(berth->sitter);
    berth->sitter = 0;
}

/* The letter that ps shows, or 0 once the process has gone. */
static char state_of(int stat_file)
{
    char text[512] = "";
    const char *end_of_name =
        pread(stat_file, text, sizeof(text) - 1, 0) > 0 ? strrchr(text, ')') : NULL;
    return end_of_name && end_of_name[1] ? end_of_name[2] : '\0';
}

/* False if the session is over. */
static bool vouch(const struct ob_berth *berth, int64_t deadline)
{
    struct ob_outcome outcome = {0};
    struct ob_race *race = ob_race_create(berth);
    if (!race)
        return true;
    if (ob_race_await(race, deadline, &outcome) && !outcome.status) {
        struct ob_message proof = *OB_ATTACH(.attempt = NO_ATTEMPT);
        memcpy(proof.attach.secret, berth->secret, sizeof(berth->secret));
        ob_tls_send_message(outcome.tls, &proof);
        ob_tls_destroy(outcome.tls);
    }
    ob_race_destroy(race);
    return outcome.status != OB_ERR_LOST;
}

int ob_sitter_sit(int lifeline, struct ob_error *error)
{
    struct ob_berth berth;
    pid_t owner = ob_helper_owner(lifeline);
    if (!owner || recv(lifeline, &berth, sizeof(berth), MSG_WAITALL) != sizeof(berth))
        return ob_fail(error, OB_ERR_INPUT, "this is for Outboard's clients to start");
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/stat", (int)owner);
    int stat_file = open(path, O_RDONLY | O_CLOEXEC);

    int64_t interval = ob_idle_time_for(berth.lease) / 2;
    for (char state = 'R'; state && !ob_socket_wait(lifeline, POLLIN, ob_now() + interval);) {
        state = state_of(stat_file);
        if ((state == 'T' || state == 't') && !vouch(&berth, ob_now() + berth.lease))
            break;
    }
    close(stat_file);
    return 0;
}
