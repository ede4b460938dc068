/* A key with a self-signed certificate. Clients trust it by its pin, not by its name or dates. */
#ifndef OB_WIRE_IDENTITY_H
#define OB_WIRE_IDENTITY_H

#include "base/buf.h"
#include "base/error.h"
#include "wire/protocol.h"

#include <openssl/types.h>

struct ob_identity {
    EVP_PKEY *key;
    X509 *certificate;
    uint8_t pin[OB_PIN_BYTES];
};

/* After either of these, call ob_identity_fini() whatever the result. */
int ob_identity_generate(struct ob_identity *identity, struct ob_error *error);
int ob_identity_from_pem(struct ob_identity *identity, const char *pem, struct ob_error *error);
void ob_identity_fini(struct ob_identity *identity);

/* Appends the key, then the certificate. */
int ob_identity_to_pem(const struct ob_identity *identity, struct ob_buf *pem,
                       struct ob_error *error);

struct ob_pem {
    const char *name; /* for errors */
    const char *text;
};

/* Checks an operator's key and chain of certificates, and appends them in that order. */
int ob_identity_import(struct ob_pem chain, struct ob_pem key, struct ob_buf *pem,
                       uint8_t pin[OB_PIN_BYTES], struct ob_error *error);

bool ob_certificate_pin(X509 *certificate, uint8_t pin[OB_PIN_BYTES]);

#endif
