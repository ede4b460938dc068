/* A server's settings. docs/limits.md describes the file that can hold them. */
#ifndef OB_GATEWAY_CONFIG_H
#define OB_GATEWAY_CONFIG_H

#include "gateway/limits.h"
#include "gateway/users.h"
#include "wire/socket.h"

#include <limits.h>

/* The limits that one section of the file sets. */
struct ob_config_section {
    char user[OB_USER_NAME_MAX + 1]; /* empty for everyone's */
    uint64_t given;                  /* a bit for each setting */
    struct ob_limits limits;
    struct ob_config_section *next;
};

/* An empty path is one that was not given. */
struct ob_config {
    char path[PATH_MAX]; /* of the file itself */
    struct ob_address listen;
    char state[PATH_MAX], certificate[PATH_MAX], key[PATH_MAX];
    uint32_t max_lease_ms;
    struct ob_config_section everyone; /* the users' sections follow it, and are owned */
};

/* Sets the defaults. */
void ob_config_init(struct ob_config *config);
void ob_config_fini(struct ob_config *config);
/* Changes the settings that the file names. An error gives the file and the line. */
int ob_config_read(struct ob_config *config, const char *path, struct ob_error *error);

/* Reads the same file again, and takes its limits and its lease. On failure nothing changes. */
int ob_config_reload(struct ob_config *config, struct ob_error *error);

/* The user's own section wins over everyone's, and that over the built-in limits. */
struct ob_limits ob_config_limits(const struct ob_config *config, const char *user,
                                  enum ob_company company);

#endif
