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

int ob_identity_from_pem(struct ob_identity *identity, const char *pem, struct ob_error *error)
{
    *identity = (struct ob_identity){0};
    BIO *text = BIO_new_mem_buf(pem, -1);
    if (text) {
        /* An empty passphrase, so that OpenSSL does not ask the terminal for one. */
        identity->key = PEM_read_bio_PrivateKey(text, NULL, NULL, (char[]){""});
        (void)BIO_reset(text);
        identity->certificate = identity->key ? PEM_read_bio_X509(text, NULL, NULL, NULL) : NULL;
        BIO_free(text);
    }
    if (!identity->certificate || !X509_check_private_key(identity->certificate, identity->key) ||
        !ob_certificate_pin(identity->certificate, identity->pin))
        return crypto_failure(error, OB_ERR_INPUT, "read the key and its certificate");
    return 0;
}

int ob_identity_to_pem(const struct ob_identity *identity, struct ob_buf *pem,
                       struct ob_error *error)
{
    BIO *text = BIO_new(BIO_s_mem());
    bool written = text &&
                   PEM_write_bio_PrivateKey(text, identity->key, NULL, NULL, 0, NULL, NULL) &&
                   PEM_write_bio_X509(text, identity->certificate);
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

void ob_identity_fini(struct ob_identity *identity)
{
    EVP_PKEY_free(identity->key);
    X509_free(identity->certificate);
    *identity = (struct ob_identity){0};
}
