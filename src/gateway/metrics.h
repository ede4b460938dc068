/* A server's figures, in version 0.0.4 of Prometheus's text format. docs/monitoring.md lists them.
 */
#ifndef OB_GATEWAY_METRICS_H
#define OB_GATEWAY_METRICS_H

#include "gateway/calls.h"

#define OB_METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Appends them to `out`. Without `by_user`, no user is named. */
int ob_metrics_write(const struct ob_calls *calls, bool by_user, struct ob_buf *out,
                     struct ob_error *error);

#endif
