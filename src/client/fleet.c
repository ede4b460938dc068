#include "client/fleet.h"

#include "client/survey.h"
#include "wire/handover.h"

#include <stdlib.h>

static void take_up_session(const struct ob_fleet_member *member)
{
    ob_run_note_session(&member->server, member->welcome.message.welcome.session);
    ob_session_allow_moves(member->session, member->api);
}

/* The first of a server's devices takes its welcome and session over from the survey. */
static struct ob_fleet_member *enlist(struct ob_fleet *fleet, struct ob_contact *contact,
                                      enum ob_api api)
{
    for (size_t i = 0; i < fleet->member_count; i++)
        if (strcmp(fleet->members[i].server.name, contact->server.name) == 0)
            return &fleet->members[i];

    struct ob_fleet_member *member = &fleet->members[fleet->member_count++];
    *member = (struct ob_fleet_member){contact->server, contact->welcome, contact->session, api};
    contact->welcome = (struct ob_parcel){0};
    contact->session = NULL;
    take_up_session(member);
    return member;
}

static void assemble(struct ob_fleet *fleet, struct ob_survey *survey, enum ob_api api)
{
    const struct ob_lineup *lineup = &survey->lineup;
    fleet->members = calloc(survey->contact_count, sizeof(*fleet->members));
    fleet->devices = calloc(lineup->count + 1, sizeof(*fleet->devices));
    if (!fleet->members || !fleet->devices) {
        ob_log(OB_LOG_ERROR, "out of memory");
        return;
    }
    for (size_t i = 0; i < lineup->count; i++) {
        int32_t place = ob_device_place(lineup->devices[i].description, api);
        if (place < 0)
            continue;
        struct ob_fleet_member *member =
            enlist(fleet, &survey->contacts[lineup->devices[i].server], api);
        fleet->devices[fleet->device_count++] = (struct ob_fleet_device){member, (uint32_t)place};
    }
}

void ob_fleet_open(struct ob_fleet *fleet, enum ob_api api)
{
    *fleet = (struct ob_fleet){0};
    if (getenv(OB_WORKER_VARIABLE))
        return;

    struct ob_selection selection;
    struct ob_survey survey = {
        .selection = &selection,
        .private_owner = OB_PRIVATE_LIBRARY,
        .open_sessions = true,
        .fleet_api = 1u << api,
    };
    struct ob_error error;
    if (ob_selection_init(&selection, (struct ob_names){0}, (struct ob_names){0}, &error))
        ob_log(OB_LOG_ERROR, "%s", error.text);
    else if (ob_survey_take(&survey) == 0)
        assemble(fleet, &survey, api);
    ob_survey_fini(&survey);
    ob_selection_fini(&selection);
}

int ob_fleet_renew(struct ob_fleet_member *member)
{
    struct ob_parcel welcome = {0};
    struct ob_session *session;
    struct ob_error error;
    struct ob_server server = ob_session_server(member->session);
    int status = ob_server_connect(&server, NULL, &welcome, &session, &error);
    if (status) {
        ob_server_report(OB_LOG_ERROR, &server, &error);
        return status;
    }
    ob_parcel_fini(&member->welcome);
    member->server = server;
    member->welcome = welcome;
    member->session = session;
    take_up_session(member);
    return 0;
}
