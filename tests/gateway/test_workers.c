#include "unit.h"

#include "base/file.h"
#include "gateway/workers.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_t gateway;
static sem_t may_remove, has_removed;

void __real_ob_directory_remove(const char *path);
void __wrap_ob_directory_remove(const char *path);

/* As slow as the test likes. */
void __wrap_ob_directory_remove(const char *path)
{
    if (!pthread_equal(pthread_self(), gateway))
        sem_wait(&may_remove);
    __real_ob_directory_remove(path);
    sem_post(&has_removed);
}

TEST(nobody_waits_while_a_sessions_files_are_removed)
{
    static const uint8_t session[OB_SESSION_ID_BYTES] = {1};
    char root[] = "/tmp/outboard-workers-XXXXXX";
    gateway = pthread_self();
    sem_init(&may_remove, 0, 0);
    sem_init(&has_removed, 0, 0);
    struct ob_workers workers = {.directory = ob_format("%s/sessions", mkdtemp(root)),
                                 .directory_fd = -1};
    char *home = ob_workers_directory(root, session), *hoard = ob_format("%s/hoard", home);
    assert_int_equal(ob_directory_create(hoard, NULL), 0);

    ob_workers_clean(&workers, session);
    assert_int_equal(access(hoard, F_OK), 0);
    sem_post(&may_remove);
    sem_wait(&has_removed);
    assert_int_equal(access(home, F_OK), -1);

    ob_directory_remove(root);
    free(hoard);
    free(home);
    ob_workers_fini(&workers);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nobody_waits_while_a_sessions_files_are_removed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
