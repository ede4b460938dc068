/* CUDA's part in a move: see worker/move.h.
 *
 *   departure.c    the source: which records there are, and their order
 *   arrival.c      the target: what each record does
 *   likeness.c     which of the target's devices can stand in for which
 *   contents.c     memory, at both ends
 *   module_move.c  modules, at both ends
 *
 * The other kinds of object put their own records, with the functions below. */
#ifndef OB_WORKER_CUDA_TRANSIT_H
#define OB_WORKER_CUDA_TRANSIT_H

#include "worker/cuda/executor.h"
#include "worker/move.h"

#include <inttypes.h>

#define OB_CUDA_PUT(cuda, ...) ob_move_put((cuda)->worker, __VA_ARGS__)
#define OB_CUDA_REFUSE(cuda, ...) ob_move_refuse((cuda)->worker, __VA_ARGS__)

/* departure.c */
void ob_cuda_outline(void *state);
bool ob_cuda_settle(void *state);
void ob_cuda_pack(void *state);

/* likeness.c */
void ob_cuda_describe_devices(const struct ob_cuda *cuda, struct ob_rec_cu_move_device *out);
/* From now on the client's numbers mean the devices that were chosen for them. */
int ob_cuda_match_devices(struct ob_cuda *cuda, const struct ob_msg_cu_move_begin *m);

/* contents.c */
/* Puts the records for a row of bytes, of which `place` gives the start. `seen_at` is 0, unless
 * this process can read them at that address and the target's start as zeros. */
void ob_cuda_put_bytes(struct ob_cuda *cuda, struct ob_msg_cu_move_memory place, uint64_t size,
                       uint64_t seen_at);
/* For a slab that this process can read, and that kernels may be writing. */
void ob_cuda_put_touches(struct ob_cuda_context *context, struct ob_range slab);
int ob_cuda_unpack_touch(struct ob_cuda *cuda, const struct ob_rec_cu_move_holding *part);
void ob_cuda_put_box(struct ob_cuda *cuda, struct ob_msg_cu_move_memory whole);
void ob_cuda_fetch(void *state, const struct ob_message *record, void *data, size_t size);
CUresult ob_cuda_store(struct ob_cuda *cuda, const struct ob_msg_cu_move_memory *m,
                       struct ob_bytes data);

/* copy.c */
/* Between the box and packed rows, on an idle device. It waits. */
CUresult ob_cuda_box_exchange(struct ob_cuda_context *context, const struct ob_rec_cu_box *box,
                              const struct ob_rec_cu_extent *extent, void *rows, bool to_device);
void ob_cuda_put_uploads(struct ob_cuda *cuda);

/* mapping.c */
void ob_cuda_put_physicals(struct ob_cuda *cuda);
/* As bits. */
uint64_t ob_cuda_devices_with_physicals(const struct ob_cuda *cuda);
/* Lets the current context copy to and from all of it that can still be seen, until the view is
 * closed or another is opened. */
CUresult ob_cuda_view_open(struct ob_cuda *cuda, uint64_t id, struct ob_range *out);
void ob_cuda_view_close(struct ob_cuda *cuda);

/* module_move.c */
/* Those that the target lacks, and in the first round, their kernels too. */
void ob_cuda_put_modules(struct ob_cuda_context *context, bool is_outline);
void ob_cuda_put_module_states(struct ob_cuda_context *context);
void ob_cuda_list_outlined_modules(const struct ob_cuda_context *context, struct ob_buf *ids);
void ob_cuda_keep_modules(struct ob_cuda_context *context, const struct ob_map *ids);
/* Empty unless it is that context's, on the portable driver. */
struct ob_range ob_cuda_module_data(const struct ob_cuda_context *context, uint64_t id);
int ob_cuda_unpack_module(struct ob_cuda *cuda, const struct ob_msg_cu_move_module *m);
int ob_cuda_unpack_global(struct ob_cuda *cuda, const struct ob_msg_cu_move_global *m);
int ob_cuda_unpack_kernel(struct ob_cuda *cuda, const struct ob_msg_cu_move_kernel *m);

/* raster.c and texture.c */
void ob_cuda_put_arrays(struct ob_cuda_context *context);
void ob_cuda_put_textures(struct ob_cuda_context *context);

/* slab.c */
void ob_cuda_put_forecasts(struct ob_cuda_context *context);
/* Appends a struct ob_rec_cu_move_holding for each. */
void ob_cuda_list_slabs(const struct ob_cuda_context *context, struct ob_buf *holdings);
/* The map has such records, by their addresses. */
void ob_cuda_keep_slabs(struct ob_cuda_context *context, const struct ob_map *holdings);
int ob_cuda_unpack_forecast(struct ob_cuda *cuda, const struct ob_rec_cu_move_holding *slab);
void ob_cuda_put_slabs(struct ob_cuda_context *context);
int ob_cuda_unpack_slab(struct ob_cuda *cuda, const struct ob_msg_cu_move_slab *m);

/* timing.c */
void ob_cuda_put_events(struct ob_cuda_context *context);
int ob_cuda_unpack_event(struct ob_cuda *cuda, const struct ob_msg_cu_move_event *m);

#endif
