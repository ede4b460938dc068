/* Puts a link through to another peer, without its users noticing. */
#include "wire/link_private.h"

#include "base/swap.h"

#include <sys/epoll.h>

void ob_link_hold(struct ob_link *link)
{
    if (!ob_link_lock(link))
        return;
    link->hold.is_on = true;
    ob_link_unlock(link);
}

void ob_link_release(struct ob_link *link)
{
    if (!ob_link_lock(link))
        return;
    link->hold.is_on = false;
    ob_buf_append(&link->out.messages, link->hold.messages.data, link->hold.messages.size);
    ob_buf_fini(&link->hold.messages);
    if (link->out.messages.failed)
        ob_link_fail(link, OB_ERR_MEMORY);
    ob_link_write_messages(link);
    ob_link_hand_on(link);
    ob_link_unlock(link);
}

/* A pumping thread lets go of the lock only in a hook, or between frames' steps. */
static bool is_calm(const struct ob_link *link)
{
    return link->tls && link->has_heard && !link->broken && !link->in_hook &&
           !link->is_reconnecting && !link->disowned;
}

static void stop_watching(struct ob_link *link)
{
    if (link->watched)
        epoll_ctl(link->epoll_fd, EPOLL_CTL_DEL, link->socket_fd, NULL);
    link->watched = 0;
}

static void take_up_connection(struct ob_link *link)
{
    link->socket_fd = ob_tls_fd(link->tls);
    link->input_left = true;
    link->silent_ticks = 0;
    ob_link_interrupt_pump(link);
    ob_link_update_room(link);
    ob_link_start_ticking(link);
    ob_link_hand_on(link);
}

static void exchange(struct ob_link *a, struct ob_link *b)
{
    stop_watching(a);
    stop_watching(b);
    OB_SWAP(a->tls, b->tls);
    OB_SWAP(a->ring, b->ring);
    OB_SWAP(a->config.has_heartbeats, b->config.has_heartbeats);
    OB_SWAP(a->out, b->out);
    OB_SWAP(a->in, b->in);
    ob_journal_rehome(&a->out.journal, &b->out.journal);
    ob_journal_rehome(&b->out.journal, &a->out.journal);

    /* Transfers stay with their owners. */
    OB_SWAP(a->out.transfers, b->out.transfers);
    OB_SWAP(a->in.transfers, b->in.transfers);
    take_up_connection(a);
    take_up_connection(b);
}

/* Its transfer might not have room for the rest of such a frame. */
static bool is_amid_bulk_frame(const struct ob_link *link)
{
    return link->in.header_got == OB_FRAME_HEADER_BYTES && link->in.header.channel;
}

bool ob_link_exchange(struct ob_link *link, struct ob_link *other, void (*also)(void *argument),
                      void *argument)
{
    if (!ob_link_lock(link))
        return false;
    bool can = false;
    if (ob_link_lock(other)) {
        can = is_calm(link) && is_calm(other) && !is_amid_bulk_frame(link) &&
              !is_amid_bulk_frame(other) && !ob_journal_borrows(&link->out.journal) &&
              !ob_journal_borrows(&other->out.journal);
        if (can) {
            also(argument);
            exchange(link, other);
        }
        ob_link_unlock(other);
    }
    ob_link_unlock(link);
    return can;
}
