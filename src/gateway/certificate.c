#include "gateway/certificate.h"

#include "base/file.h"
#include "base/hex.h"
#include "base/log.h"
#include "wire/identity.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

struct pin_path {
    char text[PATH_MAX + 32];
};

static struct pin_path pin_path(const struct ob_state *state)
{
    struct pin_path path;
    snprintf(path.text, sizeof(path.text), "%s/pin.sha256", state->path);
    return path;
}

int ob_certificate_use(struct ob_state *state, const struct ob_config *config,
                       struct ob_error *error)
{
    if (!*config->certificate)
        return 0;
    const char *key_path = *config->key ? config->key : config->certificate;
    struct ob_buf chain = {0}, key = {0};
    int status = ob_file_read(config->certificate, OB_MIB, &chain, error);
    if (!status)
        status = ob_file_read(key_path, OB_MIB, &key, error);
    if (!status) {
        ob_buf_fini(&state->identity);
        status = ob_identity_import((struct ob_pem){config->certificate, ob_buf_text(&chain)},
                                    (struct ob_pem){key_path, ob_buf_text(&key)}, &state->identity,
                                    state->pin, error);
    }
    ob_buf_fini(&chain);
    ob_buf_fini(&key);
    return status;
}

int ob_certificate_recall(struct ob_state *state, struct ob_error *error)
{
    struct pin_path path = pin_path(state);
    struct ob_buf text = {0};
    int status = ob_file_read(path.text, OB_KIB, &text, error);
    if (!status && !ob_hex_decode(state->pin, sizeof(state->pin), ob_buf_text(&text)))
        status =
            ob_fail(error, OB_ERR_INPUT, "%s is damaged; start the server to mend it", path.text);
    ob_buf_fini(&text);
    return status == OB_ERR_NOT_FOUND ? 0 : status;
}

static int record_pin(const struct ob_state *state, bool is_operators, struct ob_error *error)
{
    struct pin_path path = pin_path(state);
    char text[OB_HEX_SIZE(OB_PIN_BYTES)];
    ob_hex_encode(text, state->pin, sizeof(state->pin));
    if (is_operators)
        return ob_file_replace(path.text, text, strlen(text), true, error);
    return unlink(path.text) && errno != ENOENT
               ? ob_fail_errno(error, "cannot remove %s", path.text)
               : 0;
}

int ob_certificate_serve(struct ob_state *state, const struct ob_config *config,
                         struct ob_error *error)
{
    struct ob_state earlier = *state;
    ob_certificate_recall(&earlier, NULL);
    int status = ob_certificate_use(state, config, error);
    if (status)
        return status;
    int64_t users = 0;
    if (memcmp(earlier.pin, state->pin, sizeof(state->pin)) != 0 &&
        !ob_store_count_users(state->store, &users, NULL) && users)
        ob_log(OB_LOG_WARNING, "the server's key has changed, so links that pin the old one fail");
    return record_pin(state, *config->certificate, error);
}
