/* `outboard servers`. */
#include "base/hex.h"
#include "cli/choice.h"
#include "cli/output.h"
#include "client/saved.h"

static int print_json(const struct ob_server_list *servers)
{
    json_t *list = json_array();
    for (size_t i = 0; i < servers->count; i++) {
        const struct ob_server *server = &servers->items[i];
        char pin[OB_HEX_SIZE(OB_PIN_BYTES)];
        list = ob_json_append(
            list, json_pack("{ss ss so ss ss*}", "name", server->name, "user", server->user,
                            "address", ob_json_text(ob_address_format(&server->address).text),
                            "pin", ob_hex_encode(pin, server->pin, sizeof(server->pin)), "ssh",
                            server->ssh[0] ? server->ssh : NULL));
    }
    return ob_json_print(list);
}

static int print_table(const struct ob_server_list *servers)
{
    if (servers->count == 0) {
        fputs("No servers are saved, so programs run on this machine. "
              "`outboard join` adds one.\n",
              stderr);
        return 0;
    }
    bool has_ssh = false;
    for (size_t i = 0; i < servers->count; i++)
        has_ssh |= servers->items[i].ssh[0] != '\0';
    struct ob_table table = {.headings =
                                 has_ssh ? "NAME\tUSER\tADDRESS\tSSH" : "NAME\tUSER\tADDRESS"};
    for (size_t i = 0; i < servers->count; i++) {
        ob_table_add(&table, "%s", servers->items[i].name);
        ob_table_add(&table, "%s", servers->items[i].user);
        ob_table_add(&table, "%s", ob_address_format(&servers->items[i].address).text);
        if (has_ssh)
            ob_table_add(&table, "%s", servers->items[i].ssh[0] ? servers->items[i].ssh : "-");
    }
    return ob_table_print(&table);
}

static int pick(struct ob_server_list *picked, const struct ob_server_list *servers,
                const struct ob_option_list *names, struct ob_error *error)
{
    int status = 0;
    for (size_t i = 0; i < names->count && !status; i++) {
        const struct ob_server *server = ob_server_list_find(servers, names->items[i]);
        if (!server)
            status = ob_server_fail_unknown(names->items[i], error);
        else if (!ob_server_list_find(picked, server->name))
            status = ob_server_list_add(picked, server, error);
    }
    return status;
}

static int list_servers(int argc, char **argv)
{
    bool json = false;
    struct ob_option_list names = {0};
    const struct ob_option options[] = {
        {"--json", .flag = &json}, {"--server", .list = &names}, {0}};
    ob_options_parse(&(struct ob_syntax){.command = &ob_command_servers, .options = options}, argc,
                     argv);

    struct ob_saved saved = {0};
    struct ob_server_list picked = {0}, *shown = names.count ? &picked : &saved.servers;
    struct ob_error error;
    int exit_status;
    if (ob_saved_load(&saved, &error) || pick(&picked, &saved.servers, &names, &error))
        exit_status = ob_report(&error);
    else
        exit_status = json ? print_json(shown) : print_table(shown);
    ob_server_list_fini(&picked);
    ob_saved_fini(&saved);
    return exit_status;
}

const struct ob_command ob_command_servers = {
    .name = "servers",
    .summary = "List the saved servers",
    .help = "Usage: outboard servers [--server NAME]... [--json]\n"
            "\n"
            "Lists the saved servers, without their tokens and without contacting them.\n"
            "\n"
            "  --server NAME   list only this one. Repeatable\n"
            "  --json          print JSON, which includes each server's pin\n",
    .run = list_servers,
};
