#include "cli/census.h"

#include "base/clock.h"
#include "client/gateway.h"
#include "client/parallel.h"
#include "client/survey.h"
#include "gateway/roster.h"

#include <strings.h>

#define LIST_TIME (10 * OB_SECOND)

struct ob_inquiry {
    const struct ob_server *server;
    struct ob_parcel roster;
    int status;
    struct ob_error error;
};

static int choose_servers(struct ob_server_list *servers, const struct ob_choice *choice,
                          struct ob_error *error)
{
    struct ob_selection selection;
    int status = ob_selection_init(&selection, ob_option_names(&choice->servers),
                                   (struct ob_names){0}, error);
    bool with_private = choice->servers.count == 0;
    for (size_t i = 0; !status && i < selection.plan.servers.count; i++) {
        const struct ob_server *server = &selection.plan.servers.items[i];
        with_private |= strcmp(server->name, OB_LOCAL_NAME) == 0;
        if (server->address.host[0])
            status = ob_server_list_add(servers, server, error);
    }
    ob_selection_fini(&selection);
    return status || !with_private ? status : ob_private_list(servers, error);
}

static void *inquire(void *item)
{
    struct ob_inquiry *inquiry = item;
    const struct ob_server *server = inquiry->server;
    inquiry->status =
        ob_gateway_call(server, OB_SESSION_LIST(.credentials = {server->user, server->token}),
                        LIST_TIME, OB_MSG_SESSION_ROSTER, &inquiry->roster, &inquiry->error);
    return NULL;
}

/* One server may be known by two names, or to two of its users. */
static bool is_listed(const struct ob_census *census, const struct ob_rec_session_summary *summary)
{
    for (size_t i = 0; i < census->count; i++)
        if (!memcmp(census->sightings[i].summary->session, summary->session, OB_SESSION_ID_BYTES))
            return true;
    return false;
}

static int make_room(struct ob_census *census, size_t count, struct ob_error *error)
{
    census->sightings = ob_arena_alloc(&census->arena, count, sizeof(*census->sightings));
    return census->sightings ? 0 : ob_fail_memory(error);
}

static void add_roster(struct ob_census *census, const struct ob_server *server,
                       const struct ob_msg_session_roster *roster)
{
    for (uint32_t i = 0; i < roster->sessions.count; i++)
        if (!is_listed(census, &roster->sessions.items[i]))
            census->sightings[census->count++] =
                (struct ob_sighting){server, &roster->sessions.items[i]};
}

static int ask_servers(struct ob_census *census, const struct ob_choice *choice,
                       struct ob_error *error)
{
    int status = choose_servers(&census->servers, choice, error);
    if (status)
        return status;
    size_t count = census->servers.count, total = 0;
    struct ob_inquiry *inquiries = ob_arena_alloc(&census->arena, count, sizeof(*inquiries));
    if (!(census->inquiries = inquiries))
        return ob_fail_memory(error);
    for (size_t i = 0; i < count; i++)
        inquiries[i].server = &census->servers.items[i];
    ob_parallel_each(inquiries, count, sizeof(*inquiries), inquire);

    for (size_t i = 0; i < count; i++) {
        total += inquiries[i].roster.message.session_roster.sessions.count;
        /* A private server that does not answer has gone, with its programs. */
        if (inquiries[i].status && !ob_address_is_unix(&inquiries[i].server->address)) {
            ob_server_report(OB_LOG_WARNING, inquiries[i].server, &inquiries[i].error);
            census->unanswered++;
        }
    }
    status = make_room(census, total, error);
    for (size_t i = 0; !status && i < count; i++)
        add_roster(census, inquiries[i].server, &inquiries[i].roster.message.session_roster);
    return status;
}

static int read_state(struct ob_census *census, const char *path, struct ob_error *error)
{
    struct ob_msg_session_roster roster;
    int status = ob_state_open(&census->state, path, OB_STATE_INSPECT, error);
    if (!status)
        status = ob_roster_list(&census->state, NULL, &census->arena, &roster, error);
    if (!status)
        status = make_room(census, roster.sessions.count, error);
    if (!status)
        add_roster(census, NULL, &roster);
    return status;
}

int ob_census_take(struct ob_census *census, const struct ob_choice *choice, struct ob_error *error)
{
    *census = (struct ob_census){.state.lock = -1};
    return choice->state ? read_state(census, choice->state, error)
                         : ask_servers(census, choice, error);
}

void ob_census_fini(struct ob_census *census)
{
    for (size_t i = 0; census->inquiries && i < census->servers.count; i++)
        ob_parcel_fini(&census->inquiries[i].roster);
    ob_arena_fini(&census->arena);
    ob_server_list_fini(&census->servers);
    ob_state_close(&census->state);
}

int ob_census_check_id(const char *id, struct ob_error *error)
{
    size_t length = strspn(id, "0123456789abcdefABCDEF");
    if (id[length] || length == 0 || length >= OB_HEX_SIZE(OB_SESSION_ID_BYTES))
        return ob_fail(error, OB_ERR_INPUT,
                       "'%.*s' is not a session's id, as `outboard sessions` lists them",
                       OB_MIN(ob_quotable_length(id), 80), id);
    return 0;
}

struct whole_id {
    char text[OB_HEX_SIZE(OB_SESSION_ID_BYTES)];
};

static struct whole_id whole_id_of(const struct ob_sighting *sighting)
{
    struct whole_id id;
    ob_hex_encode(id.text, sighting->summary->session, OB_SESSION_ID_BYTES);
    return id;
}

bool ob_sighting_matches(const struct ob_sighting *sighting, const char *id)
{
    return strncasecmp(whole_id_of(sighting).text, id, strlen(id)) == 0;
}

/* A log-in can choose its label, so a label alone does not make two sessions one program's. Across
 * servers a user may have two names, and is then known by being the caller on both. */
static bool is_same_program(const struct ob_sighting *one, const struct ob_sighting *other)
{
    const struct ob_rec_session_summary *a = one->summary, *b = other->summary;
    bool both_ours = one->server && strcmp(a->user, one->server->user) == 0 &&
                     strcmp(b->user, other->server->user) == 0;
    return !memcmp(a->session, b->session, OB_LABEL_BYTES) &&
           (both_ours || strcmp(a->user, b->user) == 0);
}

/* A log-in that was cut, or a source that missed the end of a move, leaves one with no client. */
static bool comes_before(const struct ob_rec_session_summary *a,
                         const struct ob_rec_session_summary *b)
{
    return a->connected != b->connected ? a->connected : a->age > b->age;
}

int ob_census_find(const struct ob_census *census, const char *id, const struct ob_sighting **found,
                   struct ob_error *error)
{
    int status = ob_census_check_id(id, error);
    if (status)
        return status;
    const struct ob_sighting *best = NULL;
    for (size_t i = 0; i < census->count; i++) {
        const struct ob_sighting *each = &census->sightings[i];
        if (!ob_sighting_matches(each, id))
            continue;
        if (best && !is_same_program(best, each))
            return ob_fail(error, OB_ERR_INPUT,
                           "more than one session starts with %s: %s is %.64s's, and %s is %.64s's",
                           id, whole_id_of(best).text, best->summary->user, whole_id_of(each).text,
                           each->summary->user);
        if (!best || comes_before(each->summary, best->summary))
            best = each;
    }
    *found = best;
    if (!best)
        return ob_fail(error, OB_ERR_NOT_FOUND,
                       "there is no session %s; `outboard sessions` lists them", id);
    return 0;
}
