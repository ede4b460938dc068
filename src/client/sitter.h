/* A process, `outboard sitter`, that keeps a session for a program while that is stopped.
 *
 * A worker tells a stopped program from a vanished one by whether its machine still answers TCP.
 * Behind a relay, such as ssh, it is the relay that answers. There the worker wants to hear from
 * the client itself, and the sitter speaks when Ctrl-Z or a debugger keeps the program from it. */
#ifndef OB_CLIENT_SITTER_H
#define OB_CLIENT_SITTER_H

#include "client/berth.h"

/* Does nothing if the berth has one. A failure is only logged, since it matters only to a program
 * that is stopped for longer than its lease. */
void ob_sitter_hire(struct ob_berth *berth);
/* Otherwise it ends with the program. */
void ob_sitter_dismiss(struct ob_berth *berth);

/* The sitter's own work, until its lifeline closes. */
int ob_sitter_sit(int lifeline, struct ob_error *error);

#endif
