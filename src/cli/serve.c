/* `outboard serve` */
#include "base/log.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/state_help.h"
#include "client/environment.h"
#include "gateway/gateway.h"
#include "gateway/network.h"
#include "gateway/users.h"
#include "sandbox/sandbox.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define PRIVATE_USER "local"

struct arguments {
    const char *listen, *state, *config;
    bool private, insecure;
};

/* If one were closed, a socket or a lock would take its place and receive the log. */
static void open_standard_streams(void)
{
    int fd;
    while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
        continue;
    if (fd >= 0)
        close(fd);
}

/* `outboard run` waits for this line. */
static int announce_private(struct ob_state *state, struct ob_error *error)
{
    struct ob_token token;
    char pin[OB_HEX_SIZE(OB_PIN_BYTES)];
    int status = ob_user_invite(state->store, PRIVATE_USER, true, &token, error);
    if (!status)
        printf(PRIVATE_USER " %s %s\n", token.text, ob_hex_encode(pin, state->pin, OB_PIN_BYTES));
    return status;
}

static int announce_public(const struct ob_config *config, struct ob_state *state,
                           bool default_state, struct ob_error *error)
{
    struct ob_arena arena = {0};
    struct ob_user_record *users;
    int status = ob_store_list_users(state->store, &arena, &users, error);
    if (!status)
        printf("Listening on %s\n", ob_address_format(&config->listen).text);
    if (!status && !users) {
        printf("There are no users yet. Make a link for each with: outboard invite USER");
        printf(default_state ? "\n" : " --state '%s'\n", state->path);
    }
    ob_arena_fini(&arena);
    return status;
}

static int check_sandbox(const struct ob_address *listen, const struct arguments *given,
                         struct ob_error *error)
{
    int status = ob_sandbox_check_settings(error);
    if (status || given->private)
        return status;
    struct ob_sandbox_gap gaps[OB_SANDBOX_MAX_GAPS];
    size_t count = ob_sandbox_find_gaps(gaps);
    for (size_t i = 0; i < count; i++)
        ob_log(OB_LOG_WARNING, "%s; %s", gaps[i].text, gaps[i].advice);
    if (count && !given->insecure && ob_address_reach(listen) != OB_REACH_LOCAL)
        return ob_fail(error, OB_ERR_DENIED,
                       "will not listen on %s without the whole sandbox; give --insecure if you "
                       "trust every user with this account",
                       ob_address_format(listen).text);
    return 0;
}

static int serve(struct ob_config *config, const char *path, bool private)
{
    struct ob_error error;
    struct ob_state state;
    struct ob_gateway *gateway = NULL;
    int status = ob_state_open(&state, path, private ? OB_STATE_PRIVATE : OB_STATE_SERVE, &error);
    if (!status)
        status = ob_gateway_create(config, &state, &gateway, &error);
    if (!status)
        status = private ? announce_private(&state, &error)
                         : announce_public(config, &state, !path, &error);
    if (!status) {
        fflush(stdout);
        clearerr(stdout); /* a server is still of use when nobody reads that */
        ob_gateway_run(gateway);
    }
    ob_gateway_destroy(gateway);
    ob_state_close(&state);
    return status ? ob_report(&error) : 0;
}

static int run(int argc, char **argv)
{
    struct arguments given = {0};
    const struct ob_option options[] = {
        {"--listen", .value = &given.listen},  {"--state", .value = &given.state},
        {"--config", .value = &given.config},  {"--insecure", .flag = &given.insecure},
        {"--private", .flag = &given.private}, {0},
    };
    ob_options_parse(&(struct ob_syntax){.command = &ob_command_serve, .options = options}, argc,
                     argv);
    if (given.private && (!given.state || given.listen))
        ob_usage_error(&ob_command_serve, "--private takes --state DIR and no --listen");

    ob_environment_restore();
    open_standard_streams();
    if (!given.private)
        ob_log_set_default(OB_LOG_INFO);
    /* It is meant for the program, whose library would choose again among what the driver left. */
    if (given.private)
        unsetenv("CUDA_VISIBLE_DEVICES");

    struct ob_error error;
    struct ob_config config;
    ob_config_init(&config);
    if (given.config && ob_config_read(&config, given.config, &error))
        return ob_report(&error);
    if (given.listen && ob_address_parse(&config.listen, given.listen, &error))
        ob_usage_error(&ob_command_serve, "--listen: %s", error.text);
    if (!given.state && *config.state)
        given.state = config.state;
    int status = check_sandbox(&config.listen, &given, &error)
                     ? ob_report(&error)
                     : serve(&config, given.state, given.private);
    ob_config_fini(&config);
    return status;
}

const struct ob_command ob_command_serve = {
    .name = "serve",
    .summary = "Serve this machine's devices",
    .help =
        "Usage: outboard serve [--listen HOST:PORT] [--state DIR] [--config FILE] [--insecure]\n"
        "\n"
        "Serves this machine's devices to the users that `outboard invite` has made, until\n"
        "Ctrl-C or SIGTERM. Running sessions outlive it, and the next server takes them over.\n"
        "\n"
        "  --listen HOST:PORT   The default is 127.0.0.1:7655. To serve other machines, use\n"
        "                       0.0.0.0:7655. Port 0 picks a free one.\n" OB_STATE_HELP
        "  --insecure           Listen beyond loopback even if this system lacks a part of\n"
        "                       the sandbox that kernels run in.\n"
        "  --config FILE        An INI file of settings and users' limits. Options win over\n"
        "                       it, and SIGHUP reads it again.\n",
    .run = run,
};
