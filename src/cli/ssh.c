#include "cli/ssh.h"

#include "base/clock.h"
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Relative, since ssh expands % in a control path and cannot take a long one. */
#define CONTROL_FILE "control"
#define MASTER_LOG "master.log"
#define ERRAND_LOG "errand.log"

/* How long a log-in that is in doubt may take to answer, and how long a fresh one. */
#define DOUBT_TIME (2 * OB_SECOND)
#define TRUST_TIME (15 * OB_SECOND)
#define QUICK_LOGIN_TIME (2 * OB_SECOND)
#define DRAIN_TIME OB_SECOND
enum { MAX_LOG_BYTES = 1024 * 1024, SSH_MISSING = 127, STILL_RUNNING = -1 };

/* Only the master may use the terminal, to ask for a password. It shares the program's process
 * group for that, so it has to ignore the keys that signal the group. */
static void become_ssh(const char *const *argv, int stream, const char *log, bool is_master)
{
    static const int keys[] = {SIGINT, SIGQUIT, SIGTSTP};
    for (size_t i = 0; i < OB_COUNT_OF(keys); i++)
        signal(keys[i], SIG_IGN);
    if (!is_master)
        setsid();
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);

    if (stream < 0)
        stream = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(stream, STDIN_FILENO);
    dup2(stream, STDOUT_FILENO);
    dup2(open(log, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600), STDERR_FILENO);
    execvp(argv[0], (char *const *)argv);
    dprintf(STDERR_FILENO, "cannot run ssh: %s\n", strerror(errno));
}

/* Returns 0 if there is no process to be had. */
static pid_t start(const char *const *argv, int stream, const char *log, bool is_master)
{
    pid_t pid = fork();
    if (pid == 0) {
        become_ssh(argv, stream, log, is_master);
        _exit(SSH_MISSING);
    }
    return OB_MAX(pid, 0);
}

/* ssh ends its proxy command if it is asked to go, but not if it is killed. */
static void stop(pid_t pid)
{
    kill(pid, SIGTERM);
    kill(pid, SIGCONT);
    for (int64_t deadline = ob_now() + DRAIN_TIME; !waitpid(pid, NULL, WNOHANG);) {
        if (ob_now() > deadline)
            kill(pid, SIGKILL);
        ob_sleep(OB_MILLISECOND);
    }
}

/* Returns the wait status, or STILL_RUNNING after stopping it. */
static int await_errand(const struct ob_ssh *ssh, pid_t pid, int64_t patience)
{
    int64_t deadline = ob_now() + patience;
    int ending = STILL_RUNNING;
    while (pid && !waitpid(pid, &ending, WNOHANG)) {
        if (ob_now() > deadline || !ssh->nap()) {
            stop(pid);
            return STILL_RUNNING;
        }
    }
    return ending;
}

/* If its master has gone, ssh would log in by itself; with ours, the proxy command prevents it. */
static pid_t start_forwarding(const struct ob_ssh *ssh, int stream, const char *log)
{
    const char *own[] = {
        "ssh", "-F",        "/dev/null", "-oProxyCommand=false", "-S", CONTROL_FILE,
        "-W",  ssh->target, "--",        ssh->destination,       NULL};
    const char *borrowed[] = {
        "ssh", "-oBatchMode=yes", "-oControlMaster=no", "-W", ssh->target, "--", ssh->destination,
        NULL};
    return start(ssh->borrows ? borrowed : own, stream, log, false);
}

/* The last line that a log holds. False if it has none. */
static bool read_complaint(const char *path, struct ob_error *error)
{
    struct ob_buf log = {0};
    ob_file_read(path, MAX_LOG_BYTES, &log, NULL);
    while (log.size && strchr("\r\n .", log.data[log.size - 1]))
        log.size--;
    const char *text = ob_buf_text(&log), *line = strrchr(text, '\n');
    line = line ? line + 1 : text;
    bool found = *line;
    if (found)
        ob_error_set(error, "%s%s", strstr(line, "ssh: ") ? "" : "ssh: ", line);
    ob_buf_fini(&log);
    return found;
}

static int fail_with_complaint(const struct ob_ssh *ssh, struct ob_error *error)
{
    if ((ssh->borrows || !read_complaint(MASTER_LOG, error)) && !read_complaint(ERRAND_LOG, error))
        ob_error_set(error, "ssh ended without saying why");
    if (strstr(error->text, "connect failed: Connection refused"))
        return ob_fail(error, OB_ERR_DOWN, "ssh works, but no server is running at %s from there",
                       ssh->target);
    bool is_denied = strstr(error->text, "Permission denied") || strstr(error->text, "Host key") ||
                     strstr(error->text, "authentication failures");
    return is_denied ? OB_ERR_DENIED : OB_ERR_NETWORK;
}

/* An empty connection, which the gateway closes as soon as we have. */
static int probe(const struct ob_ssh *ssh, int64_t patience, struct ob_error *error)
{
    if (!ssh->borrows && truncate(MASTER_LOG, 0))
        return ob_fail_errno(error, "cannot empty ssh's log");
    int ending = await_errand(ssh, start_forwarding(ssh, -1, ERRAND_LOG), patience);
    if (ending == STILL_RUNNING)
        return ob_fail(error, OB_ERR_NETWORK, "no answer from %s through ssh", ssh->target);
    return ending ? fail_with_complaint(ssh, error) : 0;
}

static void log_out(struct ob_ssh *ssh)
{
    if (ssh->master)
        stop(ssh->master);
    ssh->master = 0;
    ssh->borrows = false;
    unlink(CONTROL_FILE);
}

static bool has_terminal(void)
{
    int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC);
    return terminal >= 0 && !close(terminal);
}

/* A short time-out gets past TCP's back-off, but it also runs while a jump host asks for its
 * password. */
static const char *connect_timeout(const struct ob_ssh *ssh)
{
    if (ssh->is_quick)
        return "-oConnectTimeout=3";
    return has_terminal() ? "-oConnectTimeout=30" : "-oConnectTimeout=10";
}

/* The control socket appears once the user is in. */
static int start_master(struct ob_ssh *ssh, struct ob_error *error)
{
    const char *argv[] = {"ssh",
                          "-N",
                          "-S",
                          CONTROL_FILE,
                          "-oControlMaster=yes",
                          "-oControlPersist=no",
                          "-oForkAfterAuthentication=no",
                          "-oClearAllForwardings=yes",
                          "-oLogLevel=INFO",
                          "-oServerAliveInterval=30",
                          connect_timeout(ssh),
                          "--",
                          ssh->destination,
                          NULL};
    int64_t started = ob_now();
    unlink(ERRAND_LOG);
    if (!(ssh->master = start(argv, -1, MASTER_LOG, true)))
        return ob_fail_errno(error, "cannot run ssh");
    while (access(CONTROL_FILE, F_OK)) {
        if (!ob_ssh_is_logged_in(ssh) || !ssh->nap())
            return fail_with_complaint(ssh, error);
    }
    ssh->is_quick |= ob_now() - started < QUICK_LOGIN_TIME;
    return 0;
}

/* Somebody who needs a second factor to log in often keeps a master running. It is looked for only
 * the first time, since whatever broke a connection has most likely broken that too. */
static int log_in(struct ob_ssh *ssh, struct ob_error *error)
{
    const char *check[] = {"ssh", "-O", "check", "--", ssh->destination, NULL};
    log_out(ssh);
    ssh->borrows =
        !ssh->has_tried && !await_errand(ssh, start(check, -1, ERRAND_LOG, false), TRUST_TIME);
    ssh->has_tried = true;
    return ssh->borrows ? 0 : start_master(ssh, error);
}

int ob_ssh_verify(struct ob_ssh *ssh, struct ob_error *error)
{
    int status = ob_ssh_is_logged_in(ssh) ? probe(ssh, DOUBT_TIME, error) : OB_ERR_NETWORK;
    if (!status || status == OB_ERR_DOWN)
        return status;
    status = log_in(ssh, error);
    return status ? status : probe(ssh, TRUST_TIME, error);
}

void ob_ssh_forward(struct ob_ssh *ssh, int fd)
{
    ssh->connections += start_forwarding(ssh, fd, "/dev/null") != 0;
}

void ob_ssh_reap(struct ob_ssh *ssh)
{
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;) {
        if (pid == ssh->master)
            ssh->master = 0;
        else
            ssh->connections--;
    }
}

bool ob_ssh_is_logged_in(struct ob_ssh *ssh)
{
    ob_ssh_reap(ssh);
    return ssh->master || ssh->borrows;
}

static void drain(struct ob_ssh *ssh)
{
    int64_t deadline = ob_now() + DRAIN_TIME;
    for (ob_ssh_reap(ssh); ssh->connections && ob_now() < deadline; ob_ssh_reap(ssh))
        ob_sleep(OB_MILLISECOND);
}

void ob_ssh_finish(struct ob_ssh *ssh)
{
    drain(ssh);
    log_out(ssh);
    drain(ssh);
}
