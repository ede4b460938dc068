/* Moves boxes of bytes between this process and a stream, in pieces that the server can stage. */
#include "cuda/driver/memory.h"

#include "base/clock.h"
#include "client/stats.h"

/* Up to this size, data rides inside a message. */
#define LARGEST_INLINE (64 * OB_KIB)
#define DOWNLOAD_WINDOW (128 * OB_MIB)

struct piece {
    struct ob_rec_cu_box device;
    struct ob_rec_cu_extent extent;
    struct ob_span host;
};

static struct piece next_piece(struct ob_rec_cu_box device, struct ob_rec_cu_box host,
                               struct ob_rec_cu_extent whole, uint64_t done, uint64_t limit)
{
    struct ob_rec_cu_extent extent = ob_cu_piece_extent(&whole, done, limit);
    struct ob_span span = {ob_cu_pointer(ob_cu_box_at(host, &whole, done).address),
                           extent.width,
                           extent.height,
                           extent.depth,
                           host.pitch,
                           host.pitch * host.rows};
    return (struct piece){ob_cu_box_at(device, &whole, done), extent, span};
}

static CUresult upload_inline(struct ob_cu_stream *stream, const struct piece *piece)
{
    size_t size = ob_span_size(&piece->host);
    void *packed = NULL;
    if (size != piece->extent.width) {
        if (!(packed = malloc(size)))
            return CUDA_ERROR_OUT_OF_MEMORY;
        ob_span_gather(&piece->host, 0, packed, size);
    }
    ob_cu_submit(stream, NULL,
                 OB_CU_UPLOAD(stream->id, piece->device, piece->extent,
                              .data = {packed ? packed : piece->host.base, size}));
    free(packed);
    return CUDA_SUCCESS;
}

/* The channels of the latest pieces, whose memory the link may still read. By the time that one is
 * taken back, the server has mostly acknowledged it, and the link need not make a copy. */
struct loans {
    uint64_t channels[8];
    size_t count;
};

static void take_back(struct ob_cu_server *server, uint64_t channel)
{
    if (channel)
        ob_link_take_back(server->link, &(struct ob_bulk){.channel = channel});
}

static CUresult upload_bulk(struct ob_cu_stream *stream, const struct piece *piece,
                            struct loans *loans)
{
    struct ob_cu_server *server = stream->context->server;
    uint64_t *loan = &loans->channels[loans->count++ % OB_COUNT_OF(loans->channels)];
    take_back(server, *loan);
    uint64_t channel = *loan = ob_new_id();
    ob_cu_submit(stream, NULL,
                 OB_CU_UPLOAD(stream->id, piece->device, piece->extent, .channel = channel));
    ob_cu_unlock();
    int err =
        ob_session_lend_data(server->session, channel, stream->id, piece->host, ob_cu_call.name);
    ob_cu_lock();
    /* The copy joins the stream only now, perhaps after another thread's mark. */
    ob_cu_stream_advance(stream);
    return ob_cu_server_error(server, err);
}

CUresult ob_cu_upload(struct ob_cu_stream *stream, struct ob_rec_cu_box to,
                      struct ob_rec_cu_box from, struct ob_rec_cu_extent extent)
{
    struct loans loans = {.count = 0};
    CUresult status = CUDA_SUCCESS;
    for (uint64_t done = 0; done < ob_cu_extent_bytes(&extent) && !status;) {
        struct piece piece = next_piece(to, from, extent, done, OB_CU_PIECE_BYTES);
        size_t size = ob_span_size(&piece.host);
        ob_cu_server_throttle(stream->context->server);
        bool is_inline = size <= LARGEST_INLINE || ob_cu_stream_is_held(stream);
        status = is_inline ? upload_inline(stream, &piece) : upload_bulk(stream, &piece, &loans);
        done += size;
    }
    for (size_t i = 0; i < OB_COUNT_OF(loans.channels); i++)
        take_back(stream->context->server, loans.channels[i]);
    return status ? status : stream->context->failure;
}

static bool has_download_room(void *argument)
{
    return ((struct ob_cu_context *)argument)->download_bytes < DOWNLOAD_WINDOW;
}

CUresult ob_cu_download_throttle(struct ob_cu_stream *stream)
{
    struct ob_cu_context *context = stream->context;
    /* Held downloads may be waiting for a host function, and that for this very thread. */
    if (has_download_room(context) || context->steps)
        return context->failure;
    int64_t started = ob_now();
    ob_cu_unlock();
    int err = ob_link_wait(context->server->link, has_download_room, context);
    ob_cu_lock();
    ob_stats_count_wait(ob_cu_call.name, 0, started);
    return ob_cu_server_error(context->server, err);
}

static void on_arrived(struct ob_bulk *bulk, int status)
{
    ob_cu_lock();
    OB_CONTAINER_OF(bulk, struct ob_cu_mark, download)->has_arrived = status == 0;
    ob_cu_unlock();
}

static CUresult download_piece(struct ob_cu_stream *stream, const struct piece *piece,
                               bool is_awaited)
{
    struct ob_link *link = stream->context->server->link;
    size_t size = ob_span_size(&piece->host);
    struct ob_cu_mark *mark;
    OB_TRY(ob_cu_mark_create(stream, &mark));
    stream->last_visible = stream->last;
    stream->context->download_bytes += size;
    mark->download.span = piece->host;
    if (size > LARGEST_INLINE) {
        mark->download.channel = mark->id;
        mark->download.done = on_arrived;
        int err = ob_link_expect_bulk(link, &mark->download);
        if (err)
            ob_link_close(link, err);
    }
    ob_cu_send_in_order(stream, NULL,
                        OB_CU_DOWNLOAD(stream->id, piece->device, piece->extent, mark->id,
                                       mark->download.channel, is_awaited));
    return CUDA_SUCCESS;
}

CUresult ob_cu_download(struct ob_cu_stream *stream, struct ob_rec_cu_box to,
                        struct ob_rec_cu_box from, struct ob_rec_cu_extent extent, bool is_awaited)
{
    /* Smaller than an upload's, so that the device copies one while the link sends another. */
    for (uint64_t done = 0; done < ob_cu_extent_bytes(&extent);) {
        struct piece piece = next_piece(from, to, extent, done, OB_CU_PIECE_BYTES / 2);
        OB_TRY(ob_cu_download_throttle(stream));
        OB_TRY(download_piece(stream, &piece, is_awaited));
        done += ob_span_size(&piece.host);
    }
    return CUDA_SUCCESS;
}

bool ob_cu_download_overlaps(const struct ob_cu_context *context, uint64_t address, uint64_t size)
{
    OB_LIST_FOR_EACH (node, &context->marks) {
        const struct ob_span *span = &OB_CONTAINER_OF(node, struct ob_cu_mark, node)->download.span;
        uint64_t start = (uintptr_t)span->base;
        if (start && start < address + size &&
            address < start + (span->slices - 1) * span->slice_pitch +
                          (span->rows - 1) * span->row_pitch + span->row_bytes)
            return true;
    }
    return false;
}
