/* Which frames of an arena are taken, and the table that leads to them: see ptx/arena.h. This is
 * only bookkeeping, so it never waits for the device. Any thread may call these. */
#ifndef OB_PORTABLE_PAGING_H
#define OB_PORTABLE_PAGING_H

#include "base/buf.h"
#include "ptx/arena.h"

/* Enough for pages all over 4 TiB of addresses. */
#define OB_MAX_LEAVES 256
#define OB_TABLE_BYTES (sizeof(uint16_t) * OB_MAX_LEAVES * OB_LEAF_SIZE)
#define OB_MAX_FRAMES UINT16_MAX

struct ob_paging;

/* Frame 0 counts towards the limit. */
struct ob_paging *ob_paging_create(size_t frame_limit);

/* The numbers of `count` frames, or null if there are not that many. Giving frees the array. */
uint16_t *ob_paging_take(struct ob_paging *paging, size_t count);
void ob_paging_give(struct ob_paging *paging, uint16_t *frames, size_t count);
/* Null frames unmap the pages. False if the table is full. */
bool ob_paging_map(struct ob_paging *paging, uint64_t start, const uint16_t *frames, size_t count);

/* Frames of their own for addresses that the caller has. */
bool ob_paging_back(struct ob_paging *paging, uint64_t start, size_t size);
void ob_paging_unback(struct ob_paging *paging, uint64_t start, size_t size);

/* How many of the bytes lie together in the arena, from *offset on; 0 if the first is not mapped.
 */
size_t ob_paging_find(struct ob_paging *paging, uint64_t address, size_t size, size_t *offset);
/* The size that the arena must have, to hold the last frame that is taken. */
size_t ob_paging_reach(struct ob_paging *paging);
/* Appends the part of the table that has changed since the last call, and returns its offset in
 * bytes. *reach is that of the same moment. */
size_t ob_paging_take_changes(struct ob_paging *paging, struct ob_buf *out, size_t *reach);

#endif
