/* The addresses of the device memory that the driver places itself. Any thread may call these.
 *
 * Programs store such addresses, so a session can move only if another process can have the same
 * ones. The *lasting* ones therefore come from a zone that the system leaves empty. */
#ifndef OB_PORTABLE_SPACE_H
#define OB_PORTABLE_SPACE_H

#include "portable/driver.h"

/* Both give 0 on failure. Small pieces share pages. */
uint64_t ob_space_allocate(struct ob_device *device, size_t size, size_t align, bool is_lasting);
/* For what another process's ob_space_allocate() gave. The caller makes sure that it overlaps no
 * other piece. */
uint64_t ob_space_allocate_at(struct ob_device *device, uint64_t start, size_t size);
void ob_space_free(uint64_t start);

#endif
