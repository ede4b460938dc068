/* The servers that the user has joined: the file `servers` in the configuration directory.
 *
 *     outboard servers 1
 *     # A comment.
 *     NAME LINK
 *     NAME LINK ssh=DESTINATION
 *
 * Only a file with the last kind of line is written as version 2.
 */
#ifndef OB_CLIENT_SAVED_H
#define OB_CLIENT_SAVED_H

#include "client/server_list.h"

/* Zeroed memory is an empty list. Call ob_saved_fini() whatever the other functions return. */
struct ob_saved {
    struct ob_server_list servers;
    struct ob_buf comments; /* whole lines, which move to the top when the file is written */
};

/* A missing file is an empty list. */
int ob_saved_load(struct ob_saved *saved, struct ob_error *error);
void ob_saved_fini(struct ob_saved *saved);

/* Reads the list, lets `edit` change it and, if that returns 0, writes it back. Other processes'
 * edits wait their turn. A file that cannot be read is left as it is. */
typedef int ob_saved_editor(struct ob_server_list *servers, void *context, struct ob_error *error);
int ob_saved_edit(ob_saved_editor *edit, void *context, struct ob_error *error);

/* The format itself. Parsing changes `text`, and its errors start with the line's number. */
int ob_saved_parse(struct ob_saved *saved, char *text, struct ob_error *error);
void ob_saved_format(struct ob_buf *out, const struct ob_saved *saved);

#endif
