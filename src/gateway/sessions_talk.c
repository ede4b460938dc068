/* A kernel may own its worker, so nothing that a worker says is trusted. */
#include "gateway/sessions_private.h"

#include <unistd.h>

enum { MAX_LISTED_USES = 256 };

/* Other users' sessions are only summed, in the first entry. */
static void report_uses(struct session *asker, const struct ob_msg_uses_query *query)
{
    struct ob_rec_process_use uses[MAX_LISTED_USES] = {0};
    uint32_t count = 1;
    if (query->device >= OB_MAX_SERVER_DEVICES)
        return;

    struct session *session;
    for (size_t cursor = 0; (session = ob_map_next(&asker->owner->all, &cursor));) {
        struct ob_figures figures;
        ob_workers_read_figures(asker->owner->state->path, session->id, &figures);
        if (session->phase != RUNNING || !figures.uses[query->device])
            continue;
        uint64_t memory = figures.memory[query->device];
        if (count < OB_COUNT_OF(uses) && strcmp(session->user, asker->user) == 0)
            uses[count++] = (struct ob_rec_process_use){session->worker.pid, memory};
        else
            uses[0].memory += memory;
    }
    ob_channel_tell(&asker->channel, OB_USES_REPORT(query->ticket, {uses, count}));
}

void ob_sessions_hear(struct ob_channel *channel, const struct ob_message *message)
{
    struct session *session = OB_CONTAINER_OF(channel, struct session, channel);
    switch (message->type) {
    case OB_MSG_USES_QUERY:
        report_uses(session, &message->uses_query);
        break;
    default:
        break;
    }
}

void ob_sessions_open_channel(struct session *session)
{
    if (session->phase != RUNNING || ob_channel_is_open(&session->channel))
        return;
    int far_end = ob_channel_open(&session->channel);
    if (far_end < 0)
        return;
    if (ob_workers_pass(&session->owner->workers, session->id, far_end, NULL))
        ob_channel_close(&session->channel, "");
    close(far_end);
}

void ob_sessions_ask(struct ob_sessions *sessions, const uint8_t *id,
                     const struct ob_message *question, int64_t patience, struct ob_reply *reply)
{
    struct session *session = ob_sessions_find(sessions, id);
    if (!session || session->phase != RUNNING || sessions->stopped) {
        reply->send(reply, OB_REFUSAL(.cause = OB_REFUSAL_CAUSE_FAILURE,
                                      .reason = sessions->stopped ? "the server is stopping"
                                                                  : "the session is not running"));
        return;
    }
    ob_sessions_open_channel(session);
    ob_channel_ask(&session->channel, question, patience, reply);
}
