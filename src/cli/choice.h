/* The options with which client commands choose servers and devices. */
#ifndef OB_CLI_CHOICE_H
#define OB_CLI_CHOICE_H

#include "cli/options.h"
#include "client/selection.h"

struct ob_choice {
    struct ob_option_list servers, devices;
    const char *state; /* for a census: a state directory, in place of servers */
};

#define OB_SERVER_HELP                                                                           \
    "  --server NAME   use this server: a saved name, a link, or `local`. Repeatable. Without\n" \
    "                  it: OUTBOARD_SERVERS, else the saved servers, else `local`\n"
#define OB_DEVICE_HELP                                                                        \
    "  --device NAME   use this device: an id such as lab:0, a server's name, a kind (gpu,\n" \
    "                  accelerator, cpu) or part of a name. Repeatable, and the order is kept\n"

static inline struct ob_names ob_option_names(const struct ob_option_list *list)
{
    return (struct ob_names){list->items, list->count};
}

/* Selects `local` if no server is known. Call ob_selection_fini() whatever the result. */
static inline int ob_choice_select(const struct ob_choice *choice, struct ob_selection *selection,
                                   struct ob_error *error)
{
    int status = ob_selection_init(selection, ob_option_names(&choice->servers),
                                   ob_option_names(&choice->devices), error);
    return status ? status : ob_selection_fall_back(selection, error);
}

#endif
