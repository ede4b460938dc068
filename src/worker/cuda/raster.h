/* A raster is an array, a texture or a surface. */
#ifndef OB_WORKER_CUDA_RASTER_H
#define OB_WORKER_CUDA_RASTER_H

#include "wire/cuda_array.h"
#include "worker/cuda/executor.h"

enum ob_cuda_raster_kind { OB_CUDA_ARRAY, OB_CUDA_TEXTURE, OB_CUDA_SURFACE };

struct ob_cuda_raster {
    struct ob_list node;
    struct ob_cuda_context *context;
    uint64_t id;
    enum ob_cuda_raster_kind kind;
    uint64_t handle;                         /* of a texture or surface */
    struct ob_msg_cu_texture_create request; /* a surface has only the resource */

    struct ob_array_shape shape;
    uint64_t bytes; /* that count against the user */
    CUmipmappedArray mipmap;
    CUarray levels[]; /* null where the driver gave none */
};

/* With room for that many levels. Returns OB_ERR_PROTOCOL if the id is taken. */
int ob_cuda_raster_add(struct ob_cuda_context *context, uint64_t id, enum ob_cuda_raster_kind kind,
                       unsigned levels, struct ob_cuda_raster **out);
/* Null unless the context has that array, and it has that level. */
struct ob_cuda_raster *ob_cuda_array_find(const struct ob_cuda_context *context, uint64_t id,
                                          uint32_t level);
/* Fills a new array with zeros. Its context must be current. */
CUresult ob_cuda_array_scrub(const struct ob_cuda_raster *array);

#endif
