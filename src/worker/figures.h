/* What the session has used, and how it ended, where the gateway can read it. */
#ifndef OB_WORKER_FIGURES_H
#define OB_WORKER_FIGURES_H

#include "wire/handover.h"

/* Never null. Any thread may use it. */
extern struct ob_figures *ob_figures;

/* Maps and closes OB_WORKER_FIGURES_FD, and has fatal signals leave their number there. */
void ob_figures_open(void);
/* For one thread at a time. */
void ob_figures_count_memory(uint32_t device, int64_t change);
void ob_figures_note_exit(enum ob_worker_exit status);

#endif
