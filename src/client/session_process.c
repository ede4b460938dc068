#include "client/move.h"

#include <openssl/crypto.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ob_list sessions = {&sessions, &sessions};

static struct ob_session *session_of(struct ob_list *node)
{
    return OB_CONTAINER_OF(node, struct ob_session, node);
}

static void lock_sessions(void)
{
    pthread_mutex_lock(&lock);
}

static void unlock_sessions(void)
{
    pthread_mutex_unlock(&lock);
}

/* The connections are the parent's: a byte from the child would corrupt their TLS, and a copy left
 * open would hide the parent's exit from the worker. */
static void abandon_sessions(void)
{
    for (struct ob_list *node; (node = ob_list_pop(&sessions));) {
        session_of(node)->fate = OB_FATE_ENDED;
        ob_link_abandon(session_of(node)->link);
    }
    ob_moves_after_fork();
    unlock_sessions();
}

/* Sessions stay usable after this, since other destructors may yet call us. */
__attribute__((destructor)) static void announce_exit(void)
{
    ob_moves_stop();
    lock_sessions();
    OB_LIST_FOR_EACH (node, &sessions)
        ob_session_say_leaving(session_of(node));
    unlock_sessions();
}

/* If the program set OpenSSL up before we could ask it to stay, it goes away during exit(). */
static void close_before_openssl_ends(void)
{
    announce_exit();
    lock_sessions();
    OB_LIST_FOR_EACH (node, &sessions)
        ob_link_close(session_of(node)->link, 0);
    unlock_sessions();
}

static void install_handlers(void)
{
    pthread_atfork(lock_sessions, unlock_sessions, abandon_sessions);
    OPENSSL_atexit(close_before_openssl_ends);
}

void ob_session_enrol(struct ob_session *session)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handlers);
    lock_sessions();
    ob_list_append(&sessions, &session->node);
    unlock_sessions();
}

void ob_session_withdraw(struct ob_session *session)
{
    lock_sessions();
    ob_list_remove(&session->node);
    unlock_sessions();
}
