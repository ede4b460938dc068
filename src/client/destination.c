#include "client/destination.h"

#include "base/file.h"
#include "base/hex.h"
#include "base/paths.h"
#include "client/private.h"
#include "client/saved.h"
#include "client/selection.h"

#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

/* Null if there can be none. Names are alike whatever their case. */
static char *note_path(const char *directory, const uint8_t session[OB_SESSION_ID_BYTES],
                       const char *name)
{
    char id[OB_HEX_SIZE(OB_SESSION_ID_BYTES)];
    ob_hex_encode(id, session, OB_SESSION_ID_BYTES);
    if (!directory || strchr(name, '/'))
        return NULL;
    char *path = ob_format("%s/move-%s-to-%s", directory, id, name);
    for (char *next = path ? strrchr(path, '/') : NULL; next && *next; next++)
        if (*next >= 'A' && *next <= 'Z')
            *next += 'a' - 'A';
    return path;
}

int ob_destination_allow(const uint8_t session[OB_SESSION_ID_BYTES], const char *name,
                         struct ob_error *error)
{
    char *directory = ob_path_user(OB_USER_STATE), *path = note_path(directory, session, name);
    int status = path ? ob_directory_create(directory, error)
                      : ob_fail(error, OB_ERR_NOT_FOUND, "this user has no home directory");
    if (!status)
        status = ob_file_replace(path, "", 0, false, error);
    free(path);
    free(directory);
    return status;
}

bool ob_destination_take_note(const uint8_t session[OB_SESSION_ID_BYTES], const char *name)
{
    char *directory = ob_path_user(OB_USER_STATE), *path = note_path(directory, session, name);
    bool was_there = path && unlink(path) == 0;
    free(path);
    free(directory);
    return was_there;
}

static bool find_in(const struct ob_server_list *list, const char *name, struct ob_server *server)
{
    const struct ob_server *found = ob_server_list_find(list, name);
    if (found)
        *server = *found;
    return found;
}

static bool find_given(const char *name, struct ob_server *server)
{
    struct ob_selection selection;
    struct ob_error ignored;
    bool found =
        !ob_selection_init(&selection, (struct ob_names){0}, (struct ob_names){0}, &ignored) &&
        find_in(&selection.plan.servers, name, server);
    ob_selection_fini(&selection);
    return found;
}

static int find_saved(const char *name, struct ob_server *server, struct ob_error *error)
{
    struct ob_saved saved = {0};
    int status = ob_saved_load(&saved, error);
    if (!status && !find_in(&saved.servers, name, server))
        status = ob_fail(error, OB_ERR_NOT_FOUND,
                         "the program was given no such server, and its user has saved none");
    ob_saved_fini(&saved);
    return status;
}

static int look_up(const char *name, const uint8_t session[OB_SESSION_ID_BYTES],
                   struct ob_server *server, struct ob_error *error)
{
    bool is_allowed = ob_destination_take_note(session, name), is_given = find_given(name, server);
    /* Whether the name is saved is none of the server's business. */
    if (!is_given && !is_allowed)
        return ob_fail(error, OB_ERR_DENIED,
                       "the program was not given that server, so only the program's own user, on "
                       "its own machine, can move it there");
    if (is_given && server->address.host[0])
        return 0;
    return strcasecmp(name, OB_LOCAL_NAME) == 0
               ? ob_private_start(OB_PRIVATE_LIBRARY, server, error)
               : find_saved(name, server, error);
}

static bool is_same(const struct ob_server *a, const struct ob_server *b)
{
    return ob_server_same_route(a, b) && strcmp(a->user, b->user) == 0 &&
           memcmp(a->pin, b->pin, sizeof(a->pin)) == 0;
}

int ob_destination_find(const char *name, const struct ob_server *source,
                        const uint8_t session[OB_SESSION_ID_BYTES], struct ob_server *server,
                        struct ob_error *error)
{
    int status = look_up(name, session, server, error);
    if (!status && is_same(server, source))
        status = ob_fail(error, OB_ERR_INPUT, "the session is there already");
    return status;
}
