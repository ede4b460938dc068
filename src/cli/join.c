/* `outboard join`. */
#include "base/file.h"
#include "cli/options.h"
#include "cli/output.h"
#include "client/invitation.h"
#include "client/saved.h"
#include "client/survey.h"
#include "client/tunnel.h"

#include <ctype.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_INPUT_BYTES = 4096 };

struct joining {
    const char *name, *address, *ssh; /* the options, or null */
    struct ob_server server;

    /* What became of it. */
    bool updated;
    char twin[sizeof((struct ob_server){0}.name)]; /* another entry with its pin or address */
};

static int read_link(struct ob_buf *text, struct ob_error *error)
{
    if (isatty(STDIN_FILENO)) {
        char line[MAX_INPUT_BYTES];
        fputs("Paste the link that `outboard invite` printed: ", stderr);
        ob_buf_puts(text, fgets(line, sizeof(line), stdin) ? line : "");
        return 0;
    }
    int status = ob_fd_read_all(STDIN_FILENO, "standard input", MAX_INPUT_BYTES, text, error);
    if (!status && text->size == 0)
        return ob_fail(error, OB_ERR_INPUT, "there is no link: give it as an argument or on stdin");
    if (!status && strlen(ob_buf_text(text)) != text->size)
        return ob_fail(error, OB_ERR_INPUT, "the link is malformed: it is not UTF-8 text");
    return status;
}

static int take_link(struct ob_server *server, const char *argument, struct ob_error *error)
{
    if (argument && strcmp(argument, "-") != 0)
        return ob_invitation_parse(server, argument, error);
    struct ob_buf text = {0};
    int status = read_link(&text, error);
    if (!status)
        status = ob_invitation_parse(server, ob_buf_text(&text), error);
    ob_buf_fini(&text);
    return status;
}

/* Seen through ssh, a server on loopback is the machine that ssh logs in to. */
static struct ob_address machine_of(const struct ob_server *server)
{
    const char *host = server->address.host, *end_of_user = strrchr(server->ssh, '@');
    const char *end_of_scheme = strrchr(server->ssh, '/');
    const char *before = end_of_user ? end_of_user : end_of_scheme;
    bool is_loopback =
        !strncmp(host, "127.", 4) || !strcmp(host, "::1") || !strcmp(host, "localhost");
    struct ob_address machine;
    return is_loopback && !ob_address_parse(&machine, before ? before + 1 : server->ssh, NULL)
               ? machine
               : server->address;
}

/* The first label of a host's name, or the whole of a numeric address. */
static void name_after_host(struct ob_server *server)
{
    enum { ROOM_FOR_A_NUMBER = 4 };
    struct ob_address machine = machine_of(server);
    const char *host = machine.host;
    bool numeric = strchr(host, ':') || strspn(host, "0123456789.") == strlen(host);
    size_t length = numeric ? strlen(host) : strcspn(host, ".");
    length = OB_MIN(length, OB_MAX_NAME_LENGTH - ROOM_FOR_A_NUMBER);
    for (size_t i = 0; i < length; i++)
        server->name[i] = isalnum((unsigned char)host[i]) || host[i] == '.' ? host[i] : '-';
    server->name[length] = '\0';
    if (ob_server_check_name(server->name, NULL))
        snprintf(server->name, sizeof(server->name), "server");
}

static bool same_pin(const struct ob_server *a, const struct ob_server *b)
{
    return memcmp(a->pin, b->pin, sizeof(a->pin)) == 0;
}

static bool same_account(const struct ob_server *a, const struct ob_server *b)
{
    return same_pin(a, b) && strcmp(a->user, b->user) == 0;
}

/* One account may be saved at several addresses. */
static struct ob_server *find_account(struct ob_server_list *servers,
                                      const struct ob_server *server)
{
    struct ob_server *found = NULL;
    for (struct ob_server *old = servers->items; old != servers->items + servers->count; old++)
        if (same_account(old, server) && (!found || ob_server_same_route(old, server)))
            found = old;
    return found;
}

/* Only a new link to the same account ever replaces an entry. */
static int enter(struct ob_server_list *servers, void *context, struct ob_error *error)
{
    struct joining *joining = context;
    struct ob_server *server = &joining->server;
    struct ob_server *old =
        joining->name ? ob_server_list_find(servers, joining->name) : find_account(servers, server);
    if (old && !same_account(old, server))
        return ob_fail(error, OB_ERR_INPUT,
                       "another %s is saved as %s: choose another name, or `outboard leave %s`",
                       same_pin(old, server) ? "user's link" : "server", old->name, old->name);
    if (old) {
        memcpy(server->name, old->name, sizeof(server->name));
        *old = *server;
        joining->updated = true;
        return 0;
    }
    if (!joining->name) {
        name_after_host(server);
        ob_server_list_distinguish(servers, server);
    }
    for (size_t i = 0; i < servers->count; i++)
        if (same_pin(&servers->items[i], server) ||
            ob_server_same_route(&servers->items[i], server))
            memcpy(joining->twin, servers->items[i].name, sizeof(joining->twin));
    return ob_server_list_add(servers, server, error);
}

/* A damaged list or a taken name should not cost a log-in. */
static int rehearse(struct joining joining, struct ob_error *error)
{
    struct ob_saved saved = {0};
    int status = ob_saved_load(&saved, error);
    if (!status)
        status = enter(&saved.servers, &joining, error);
    ob_saved_fini(&saved);
    return status;
}

static int announce(const struct joining *joining, const struct ob_msg_welcome *welcome)
{
    const struct ob_server *server = &joining->server;
    printf("%s %s (%s%s%s) as %s.\n", joining->updated ? "Updated" : "Joined", server->name,
           ob_address_format(&server->address).text, joining->ssh ? " through ssh to " : "",
           server->ssh, server->user);
    if (joining->twin[0])
        printf(
            "This server or its address is also saved as %s; `outboard leave %s` forgets that.\n",
            joining->twin, joining->twin);
    const char *override = getenv(OB_SERVERS_VARIABLE);
    if (override && *override)
        puts(OB_SERVERS_VARIABLE " is set, and takes precedence over the saved servers.");

    struct ob_table table = {.headings = "ID\tNAME\tKIND"};
    for (uint32_t i = 0; i < welcome->devices.count; i++) {
        if (!ob_lineup_is_offered(&welcome->devices.items[i]))
            continue;
        ob_table_add(&table, "%s:%u", server->name, i);
        ob_table_add(&table, "%s", welcome->devices.items[i].name);
        ob_table_add(&table, "%s", ob_lineup_kind_name(welcome->devices.items[i].kind));
    }
    return ob_table_print(&table);
}

/* A server with no devices has accepted the link, which is therefore worth keeping. */
static int verify_and_save(struct joining *joining)
{
    struct ob_parcel welcome = {0};
    struct ob_session *session;
    struct ob_error error, cause;
    int status = ob_server_connect(&joining->server, "outboard join", &welcome, &session, &cause);
    if (status && status != OB_ERR_NOT_FOUND) {
        ob_server_report(OB_LOG_ERROR, &joining->server, &cause);
        return OB_EXIT_FAILURE;
    }
    if (!status)
        ob_session_close(session);

    int exit_status = 0;
    if (ob_saved_edit(enter, joining, &error))
        exit_status = ob_report(&error);
    else if (status)
        ob_log(OB_LOG_WARNING, "saved %s, but cannot use it yet: %s", joining->server.name,
               cause.text);
    else
        exit_status = announce(joining, &welcome.message.welcome);
    ob_parcel_fini(&welcome);
    return exit_status;
}

static int join(int argc, char **argv)
{
    struct joining joining = {0};
    const struct ob_option options[] = {
        {"--name", .value = &joining.name},
        {"--address", .value = &joining.address},
        {"--ssh", .value = &joining.ssh},
        {0},
    };
    struct ob_syntax syntax = {&ob_command_join, options, OB_OPERANDS_OPTIONAL, "LINK"};
    const char *link = ob_options_parse(&syntax, argc, argv)[0];

    struct ob_error error;
    struct ob_address address = {0};
    if (joining.name && ob_server_check_name(joining.name, &error))
        ob_usage_error(&ob_command_join, "%s", error.text);
    if (joining.address && (ob_address_parse(&address, joining.address, NULL) || !address.port))
        ob_usage_error(&ob_command_join, "--address needs HOST:PORT, with IPv6 in brackets");
    struct ob_server route = {0}, *server = &joining.server;
    if (joining.ssh && ob_server_set_ssh(&route, joining.ssh, &error))
        ob_usage_error(&ob_command_join, "%s", error.text);

    if (take_link(server, link, &error))
        return ob_report(&error);
    if (joining.address)
        server->address = address;
    memcpy(server->ssh, route.ssh, sizeof(server->ssh));
    snprintf(server->name, sizeof(server->name), "%s",
             joining.name ? joining.name : ob_address_format(&server->address).text);
    return rehearse(joining, &error) ? ob_report(&error) : verify_and_save(&joining);
}

const struct ob_command ob_command_join = {
    .name = "join",
    .summary = "Save a server, from the link that `outboard invite` printed there",
    .help = "Usage: outboard join [LINK] [--name NAME] [--address HOST:PORT] [--ssh [USER@]HOST]\n"
            "\n"
            "Tries the link, and saves the server if it works. Without LINK it reads standard\n"
            "input, which keeps the token out of the shell's history and the process list.\n"
            "A new link for a server and user that are already saved replaces the old one.\n"
            "\n"
            "  --name NAME           what to call the server; by default, its host's name\n"
            "  --address HOST:PORT   reach it here instead of at the link's address\n"
            "  --ssh [USER@]HOST     go through your own ssh to HOST, and on from there to that\n"
            "                        address. Ports, keys and jump hosts go in ~/.ssh/config\n",
    .run = join,
};
