#include "wire/identity.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

static int crypto_failure(struct ob_error *error, int status, const char *action)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    ERR_clear_error();
    return ob_fail(error, status, "cannot %s: %s", action, reason ? reason : "unknown cause");
}

bool ob_certificate_pin(X509 *certificate, uint8_t pin[OB_PIN_BYTES])
{
    unsigned char *encoded = NULL;
    int size = i2d_X509_PUBKEY(X509_get_X509_PUBKEY(certificate), &encoded);
    bool made = size > 0 && EVP_Digest(encoded, (size_t)size, pin, NULL, EVP_sha256(), NULL);
    OPENSSL_free(encoded);
    return made;
}

/* Our clients go by the pin. Tools such as Prometheus insist on a name, and look for it here. */
static bool add_name(X509 *certificate)
{
    X509_EXTENSION *names = X509V3_EXT_conf_nid(NULL, NULL, NID_subject_alt_name, "DNS:outboard");
    bool added = names && X509_add_ext(certificate, names, -1);
    X509_EXTENSION_free(names);
    return added;
}

static bool sign_certificate(X509 *certificate, EVP_PKEY *key)
{
    X509_NAME *name = X509_get_subject_name(certificate);
    uint64_t serial;
    return RAND_bytes((unsigned char *)&serial, sizeof(serial)) == 1 &&
           X509_set_version(certificate, X509_VERSION_3) &&
           ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) &&
           X509_gmtime_adj(X509_getm_notBefore(certificate), -24L * 60 * 60) &&
           /* RFC 5280's date for a certificate that does not expire. */
           ASN1_TIME_set_string_X509(X509_getm_notAfter(certificate), "99991231235959Z") &&
           X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const unsigned char *)"Outboard",
                                      -1, -1, 0) &&
           X509_set_issuer_name(certificate, name) && X509_set_pubkey(certificate, key) &&
           add_name(certificate) && X509_sign(certificate, key, EVP_sha256());
}

int ob_identity_generate(struct ob_identity *identity, struct ob_error *error)
{
    *identity = (struct ob_identity){.key = EVP_EC_gen("P-256"), .certificate = X509_new()};
    if (!identity->key || !identity->certificate ||
        !sign_certificate(identity->certificate, identity->key) ||
        !ob_certificate_pin(identity->certificate, identity->pin))
        return crypto_failure(error, OB_ERR_SYSTEM, "make a certificate");
    return 0;
}

static EVP_PKEY *read_key(const char *pem)
{
    BIO *text = BIO_new_mem_buf(pem, -1);
    /* An empty passphrase, so that OpenSSL does not ask the terminal for one. */
    EVP_PKEY *key = text ? PEM_read_bio_PrivateKey(text, NULL, NULL, (char[]){""}) : NULL;
    BIO_free(text);
    return key;
}

static X509 *read_certificate(BIO *text)
{
    return text ? PEM_read_bio_X509(text, NULL, NULL, NULL) : NULL;
}

int ob_identity_from_pem(struct ob_identity *identity, const char *pem, struct ob_error *error)
{
    BIO *text = BIO_new_mem_buf(pem, -1);
    *identity = (struct ob_identity){.key = read_key(pem)};
    identity->certificate = identity->key ? read_certificate(text) : NULL;
    BIO_free(text);
    if (!identity->certificate || !X509_check_private_key(identity->certificate, identity->key) ||
        !ob_certificate_pin(identity->certificate, identity->pin))
        return crypto_failure(error, OB_ERR_INPUT, "read the key and its certificate");
    return 0;
}

/* Either may be null. */
static int append_pem(EVP_PKEY *key, X509 *certificate, struct ob_buf *pem, struct ob_error *error)
{
    BIO *text = BIO_new(BIO_s_mem());
    bool written = text &&
                   (!key || PEM_write_bio_PrivateKey(text, key, NULL, NULL, 0, NULL, NULL)) &&
                   (!certificate || PEM_write_bio_X509(text, certificate));
    if (written) {
        char *data;
        long size = BIO_get_mem_data(text, &data);
        ob_buf_append(pem, data, (size_t)size);
    }
    BIO_free(text);
    if (!written)
        return crypto_failure(error, OB_ERR_SYSTEM, "write the key and its certificate");
    return pem->failed ? ob_fail_memory(error) : 0;
}

int ob_identity_to_pem(const struct ob_identity *identity, struct ob_buf *pem,
                       struct ob_error *error)
{
    return append_pem(identity->key, identity->certificate, pem, error);
}

static int check_pair(struct ob_identity *identity, struct ob_pem chain, struct ob_pem key,
                      struct ob_error *error)
{
    enum { LEAST_SECURITY_BITS = 112 };
    if (!identity->certificate)
        return ob_fail(error, OB_ERR_INPUT, "%s holds no certificate in PEM form", chain.name);
    if (!identity->key && strstr(key.text, "ENCRYPTED"))
        return ob_fail(error, OB_ERR_INPUT,
                       "the key in %s has a passphrase; `openssl pkey` can remove it", key.name);
    if (!identity->key)
        return ob_fail(error, OB_ERR_INPUT, "%s holds no private key in PEM form", key.name);
    if (!X509_check_private_key(identity->certificate, identity->key))
        return ob_fail(error, OB_ERR_INPUT,
                       "the key in %s does not match the first certificate in %s", key.name,
                       chain.name);
    if (EVP_PKEY_get_security_bits(identity->key) < LEAST_SECURITY_BITS)
        return ob_fail(error, OB_ERR_INPUT, "the key in %s is too short; RSA needs 2048 bits",
                       key.name);
    if (!ob_certificate_pin(identity->certificate, identity->pin))
        return crypto_failure(error, OB_ERR_SYSTEM, "compute a pin");
    return 0;
}

static int append_issuers(BIO *text, const char *name, struct ob_buf *pem, struct ob_error *error)
{
    int status = 0;
    for (X509 *issuer; !status && (issuer = read_certificate(text)); X509_free(issuer))
        status = append_pem(NULL, issuer, pem, error);
    if (!status && ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
        return ob_fail(error, OB_ERR_INPUT, "a certificate in %s is damaged", name);
    return status;
}

int ob_identity_import(struct ob_pem chain, struct ob_pem key, struct ob_buf *pem,
                       uint8_t pin[OB_PIN_BYTES], struct ob_error *error)
{
    BIO *text = BIO_new_mem_buf(chain.text, -1);
    struct ob_identity identity = {.key = read_key(key.text), read_certificate(text)};
    int status = check_pair(&identity, chain, key, error);
    if (!status)
        status = ob_identity_to_pem(&identity, pem, error);
    if (!status)
        status = append_issuers(text, chain.name, pem, error);
    memcpy(pin, identity.pin, sizeof(identity.pin));
    ERR_clear_error();
    ob_identity_fini(&identity);
    BIO_free(text);
    return status;
}

void ob_identity_fini(struct ob_identity *identity)
{
    EVP_PKEY_free(identity->key);
    X509_free(identity->certificate);
    *identity = (struct ob_identity){0};
}
