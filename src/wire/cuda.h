/* What both ends must compute alike from the CUDA messages. */
#ifndef OB_WIRE_CUDA_H
#define OB_WIRE_CUDA_H

#include "wire/protocol.h"

/* For an extent that some box is known to hold. */
static inline uint64_t ob_cu_extent_bytes(const struct ob_rec_cu_extent *extent)
{
    return extent->width * extent->height * extent->depth;
}

/* The distance from the first byte to just past the last. 0 if the extent is empty, does not fit
 * the box's rows and slices, or overflows. */
static inline uint64_t ob_cu_box_reach(const struct ob_rec_cu_box *box,
                                       const struct ob_rec_cu_extent *extent)
{
    uint64_t rows, reach;
    if (!extent->width || !extent->height || !extent->depth || extent->width > box->pitch ||
        extent->height > box->rows || __builtin_mul_overflow(extent->depth - 1, box->rows, &rows) ||
        __builtin_add_overflow(rows, extent->height - 1, &rows) ||
        __builtin_mul_overflow(rows, box->pitch, &reach) ||
        __builtin_add_overflow(reach, extent->width, &reach))
        return 0;
    return reach;
}

/* Where the rest starts, after `done` packed bytes. */
static inline struct ob_rec_cu_box ob_cu_box_at(struct ob_rec_cu_box box,
                                                const struct ob_rec_cu_extent *whole, uint64_t done)
{
    uint64_t row = done / whole->width;
    box.address += (row / whole->height * box.rows + row % whole->height) * box.pitch;
    box.address += done % whole->width;
    return box;
}

/* The next piece after `done` packed bytes: whole slices, else whole rows, else part of a row. */
static inline struct ob_rec_cu_extent ob_cu_piece_extent(const struct ob_rec_cu_extent *whole,
                                                         uint64_t done, uint64_t limit)
{
    uint64_t width = whole->width, slice_bytes = width * whole->height;
    struct ob_rec_cu_extent extent = {OB_MIN(width - done % width, limit), 1, 1};
    if (width <= limit)
        extent.height = OB_MIN(whole->height - done % slice_bytes / width, limit / width);
    if (slice_bytes <= limit)
        extent.depth = OB_MIN(whole->depth - done / slice_bytes, limit / slice_bytes);
    return extent;
}

/* Bytes, rows and slices. */
struct ob_cu_origin {
    uint64_t x, y, z;
};

/* Where a box that reaches something starts in its array. */
static inline struct ob_cu_origin ob_cu_box_origin(const struct ob_rec_cu_box *box)
{
    uint64_t row = box->address / box->pitch;
    return (struct ob_cu_origin){box->address % box->pitch, row % box->rows, row / box->rows};
}

static inline size_t ob_cu_page_count(size_t size)
{
    return (size + OB_CU_PAGE_BYTES - 1) / OB_CU_PAGE_BYTES;
}

static inline size_t ob_cu_page_size(size_t size, size_t page)
{
    return OB_MIN(size - page * OB_CU_PAGE_BYTES, OB_CU_PAGE_BYTES);
}

/* One-to-one in each argument, so that a change to a single word always changes a page's hash. */
static inline uint64_t ob_cu_hash_step(uint64_t state, uint64_t word)
{
    state = (state ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    state = (state ^ (state >> 32)) * UINT64_C(0xd6e8feb86659fd93);
    return state ^ (state >> 29);
}

enum { OB_CU_HASH_LANES = 8 };

static inline void ob_cu_hash_stripe(uint64_t lanes[OB_CU_HASH_LANES], const uint8_t *stripe)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < OB_CU_HASH_LANES; i++) {
        uint64_t word;
        memcpy(&word, stripe + i * sizeof(word), sizeof(word));
        lanes[i] = ob_cu_hash_step(lanes[i], word);
    }
}

/* Tells accidental changes to a page apart. */
static inline uint64_t ob_cu_page_hash(const uint8_t *page, size_t size)
{
    uint64_t lanes[OB_CU_HASH_LANES] = {1, 2, 3, 4, 5, 6, 7, 8}, hash = 0;
    for (; size >= sizeof(lanes); page += sizeof(lanes), size -= sizeof(lanes))
        ob_cu_hash_stripe(lanes, page);
    if (size) {
        uint8_t padded[sizeof(lanes)] = {0};
        ob_cu_hash_stripe(lanes, memcpy(padded, page, size));
    }
    for (size_t i = 0; i < OB_COUNT_OF(lanes); i++)
        hash = ob_cu_hash_step(hash, lanes[i]);
    return hash;
}

#endif
