/* The values of limits, as an operator writes them. Each accepts "unlimited". */
#ifndef OB_GATEWAY_QUANTITY_H
#define OB_GATEWAY_QUANTITY_H

#include "base/error.h"
#include "gateway/limits.h"

int ob_parse_count(const char *text, uint64_t *count, struct ob_error *error);
int ob_parse_size(const char *text, uint64_t *bytes, struct ob_error *error);
int ob_parse_time(const char *text, uint64_t *ms, struct ob_error *error);
/* A size, or a percentage. */
int ob_parse_amount(const char *text, struct ob_amount *amount, struct ob_error *error);
int ob_parse_devices(const char *text, struct ob_device_choice *choice, struct ob_error *error);

#endif
