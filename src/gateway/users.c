#include "gateway/users.h"

#include <openssl/rand.h>
#include <openssl/sha.h>

int ob_user_check_name(const char *name, struct ob_error *error)
{
    size_t length =
        strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-");
    if (name[length] || length == 0 || length > OB_USER_NAME_MAX || strchr("-.", name[0]))
        return ob_fail(error, OB_ERR_INPUT,
                       "'%.80s' is not a user name: use 1 to %d of A-Z, a-z, 0-9, '.', '_' and "
                       "'-', not starting with '.' or '-'",
                       name, OB_USER_NAME_MAX);
    return 0;
}

/* A token is random and long, so a salt or a slow hash would add nothing. */
static int hash_token(const char *token, uint8_t hash[OB_TOKEN_HASH_BYTES], struct ob_error *error)
{
    if (!SHA256((const unsigned char *)token, strlen(token), hash))
        return ob_fail(error, OB_ERR_SYSTEM, "OpenSSL cannot compute SHA-256");
    return 0;
}

int ob_user_invite(struct ob_store *store, const char *name, bool admin, struct ob_token *token,
                   struct ob_error *error)
{
    int status = ob_user_check_name(name, error);
    if (status)
        return status;

    uint8_t secret[OB_TOKEN_BYTES], hash[OB_TOKEN_HASH_BYTES];
    if (RAND_bytes(secret, sizeof(secret)) != 1)
        return ob_fail(error, OB_ERR_SYSTEM, "OpenSSL has no random numbers");
    status = hash_token(ob_hex_encode(token->text, secret, sizeof(secret)), hash, error);
    return status ? status : ob_store_add_token(store, name, admin, hash, error);
}

int ob_user_authenticate(struct ob_store *store, const struct ob_rec_credentials *credentials,
                         struct ob_error *error)
{
    uint8_t hash[OB_TOKEN_HASH_BYTES];
    int status = hash_token(credentials->token, hash, error);
    return status ? status : ob_store_check_token(store, credentials->user, hash, error);
}

int ob_user_revoke(struct ob_store *store, const char *name, unsigned *sessions_ended,
                   struct ob_error *error)
{
    struct ob_arena arena = {0};
    struct ob_session_record *session = NULL;
    *sessions_ended = 0;

    /* In this order, because no session can be added for a user who is gone. */
    int status = ob_store_remove_user(store, name, error);
    if (!status)
        status = ob_store_list_running(store, name, &arena, &session, error);
    for (; session; session = session->next) {
        if (ob_store_end_session(store, session->id, OB_END_REVOKED, "its user was revoked", error))
            status = OB_ERR_SYSTEM;
        *sessions_ended += ob_process_alive(&session->worker);
        ob_process_kill(&session->worker);
    }
    ob_arena_fini(&arena);
    return status;
}
