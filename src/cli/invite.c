/* `outboard invite` */
#include "base/log.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/state_help.h"
#include "gateway/certificate.h"
#include "gateway/network.h"
#include "gateway/state.h"
#include "gateway/users.h"

#include <stdio.h>

static struct ob_address parse_address(const char *text)
{
    struct ob_error error;
    struct ob_address address;
    if (ob_address_parse(&address, text, &error))
        ob_usage_error(&ob_command_invite, "--address: %s", error.text);
    if (address.port == 0 || ob_address_reach(&address) == OB_REACH_WILDCARD)
        ob_usage_error(&ob_command_invite, "--address: nobody can connect to %s", text);
    return address;
}

static int find_address(struct ob_store *store, struct ob_address *address, struct ob_error *error)
{
    struct ob_config defaults;
    ob_config_init(&defaults);
    *address = defaults.listen;

    int status = ob_store_get_address(store, address, error);
    if (!status && ob_address_reach(address) == OB_REACH_WILDCARD) {
        ob_address_make_outward(address);
        ob_log(
            OB_LOG_WARNING,
            "the server listens on all addresses, and this link uses %s; --address gives another",
            address->host);
    }
    return status;
}

static int run(int argc, char **argv)
{
    const char *path = NULL, *given_address = NULL, *config_path = NULL;
    bool admin = false;
    const struct ob_option options[] = {
        {"--address", .value = &given_address},
        {"--state", .value = &path},
        {"--config", .value = &config_path},
        {"--admin", .flag = &admin},
        {0},
    };
    const char *user = *ob_options_parse(
        &(struct ob_syntax){&ob_command_invite, options, OB_OPERANDS_ONE, "USER"}, argc, argv);

    struct ob_error error;
    if (ob_user_check_name(user, &error))
        ob_usage_error(&ob_command_invite, "%s", error.text);
    struct ob_address address =
        given_address ? parse_address(given_address) : (struct ob_address){0};

    struct ob_config config;
    ob_config_init(&config);
    if (config_path && ob_config_read(&config, config_path, &error))
        return ob_report(&error);
    if (!path && *config.state)
        path = config.state;

    struct ob_state state;
    struct ob_token token;
    char pin[OB_HEX_SIZE(OB_PIN_BYTES)];
    int status = ob_state_open(&state, path, OB_STATE_INVITE, &error);
    if (!status)
        status = config_path ? ob_certificate_use(&state, &config, &error)
                             : ob_certificate_recall(&state, &error);
    if (!status && !given_address)
        status = find_address(state.store, &address, &error);
    if (!status)
        status = ob_user_invite(state.store, user, admin, &token, &error);
    if (!status)
        printf("outboard://%s:%s@%s/%s\n", user, token.text, ob_address_format(&address).text,
               ob_hex_encode(pin, state.pin, sizeof(state.pin)));
    ob_state_close(&state);
    ob_config_fini(&config);
    return status ? ob_report(&error) : 0;
}

const struct ob_command ob_command_invite = {
    .name = "invite",
    .summary = "Make a link with which a user can join this machine's server",
    .help = "Usage: outboard invite USER [--address HOST:PORT] [--state DIR] [--admin]\n"
            "                       [--config FILE]\n"
            "\n"
            "Prints a link for `outboard join`. It holds a secret token, and cannot be shown\n"
            "again. A second invite adds a token. The server need not be running.\n"
            "\n"
            "  --address HOST:PORT  Where the user reaches the server. The default is where it\n"
            "                       last listened.\n" OB_STATE_HELP
            "  --admin              Lets the user list and end everyone's sessions, and read "
            "metrics.\n"
            "  --config FILE        The server's settings, for its state and its certificate.\n"
            "                       The default is the certificate that it last ran with.\n",
    .run = run,
};
