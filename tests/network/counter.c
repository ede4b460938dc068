/* A program whose results show any command that is lost, repeated or out of order. It obeys lines
 * on its standard input, and answers each with the launches so far:
 *
 *     work N    N rounds of an upload, some launches and a download
 *     tick N    N rounds of one launch
 *     fetch N   asks for N words, and does not wait for them
 *     fork 0    leaves a child, which lives until the standard input ends
 */
#define _GNU_SOURCE

#include "counter.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static struct tally expected;
static uint32_t sent[MAX_WORDS], returned[MAX_WORDS];
static volatile sig_atomic_t children_ended;

static uint32_t random_word(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(state >> 32);
}

static uint32_t launch(size_t words)
{
    uint32_t step = random_word();
    device_launch(step, words);
    expected.launches++;
    expected.history = expected.history * 31 + step;
    return step;
}

static void check_tally(void)
{
    struct tally tally = device_tally();
    REQUIRE(tally.launches == expected.launches && tally.history == expected.history);
}

/* From 256 bytes to 512 KiB, which is two frames. Half of the rounds' data compresses. */
static void work(void)
{
    size_t words = GROUP_WORDS << random_word() % 12;
    bool compresses = random_word() % 2;
    for (size_t i = 0; i < words; i++)
        sent[i] = compresses && i % 4096 >= 1024 ? sent[i - 1024] : random_word();
    device_upload(sent, words);
    uint32_t added = 0;
    for (uint32_t left = 1 + random_word() % 6; left; left--)
        added += launch(words);
    device_download(returned, words, true);
    for (size_t i = 0; i < words; i++)
        REQUIRE(returned[i] == sent[i] + added);
    check_tally();
}

static void tick(void)
{
    launch(GROUP_WORDS);
    check_tally();
}

static void leave_child(void)
{
    if (fork() == 0) {
        close(STDOUT_FILENO);
        close(STDERR_FILENO);
        poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, -1);
        _exit(0);
    }
}

static void obey(const char *verb, unsigned long count)
{
    if (strcmp(verb, "fetch") == 0)
        device_download(returned, count, false);
    else if (strcmp(verb, "fork") == 0)
        leave_child();
    else
        while (count--)
            strcmp(verb, "work") == 0 ? work() : tick();
}

static void note_signal(int number)
{
    children_ended += number == SIGCHLD;
}

int main(void)
{
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
    sigaction(SIGCHLD, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    device_open();
    for (char line[64]; fgets(line, sizeof(line), stdin);) {
        char *count = line;
        const char *verb = strsep(&count, " ");
        obey(verb, count ? strtoul(count, NULL, 10) : 0);
        printf("%u\n", expected.launches);
        fflush(stdout);
    }
    check_tally();
    REQUIRE(!children_ended && waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD);
    return 0;
}
