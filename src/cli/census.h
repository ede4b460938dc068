/* The running sessions that a user may see, on all of the chosen servers, and finding one by its
 * id. */
#ifndef OB_CLI_CENSUS_H
#define OB_CLI_CENSUS_H

#include "cli/choice.h"
#include "gateway/state.h"
#include "wire/message.h"

#define OB_CENSUS_SERVER_HELP                                                                \
    "  --server NAME   look on this server: a saved name, a link, or `local`. Repeatable.\n" \
    "                  Without it: OUTBOARD_SERVERS, else the saved servers; and also `local`\n"
#define OB_CENSUS_STATE_HELP \
    "  --state DIR     look in this state directory instead, as the operator of its server\n"

struct ob_sighting {
    const struct ob_server *server; /* null if it is from a state directory */
    const struct ob_rec_session_summary *summary;
};

struct ob_census {
    struct ob_sighting *sightings; /* server by server, oldest first */
    size_t count;
    size_t unanswered; /* servers, of which the user has been told */
    struct ob_server_list servers;
    struct ob_state state; /* open if the choice has one */

    /* Its own. */
    struct ob_arena arena;
    struct ob_inquiry *inquiries;
};

/* Asks the servers all at once. Here `local` stands for each of the user's private servers that
 * is running. With a state directory, it reads everyone's sessions there instead. Call
 * ob_census_fini() whatever the result. */
int ob_census_take(struct ob_census *census, const struct ob_choice *choice,
                   struct ob_error *error);
void ob_census_fini(struct ob_census *census);

/* OB_ERR_INPUT unless the word could be the start of an id. */
int ob_census_check_id(const char *id, struct ob_error *error);
/* `id` is any start of an id that only one program has. While that is moving it has two sessions,
 * and this finds the one that is connected, or else the older. */
int ob_census_find(const struct ob_census *census, const char *id, const struct ob_sighting **found,
                   struct ob_error *error);
bool ob_sighting_matches(const struct ob_sighting *sighting, const char *id);

#endif
