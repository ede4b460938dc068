#include "client/saved.h"

#include "base/file.h"
#include "base/paths.h"
#include "client/invitation.h"
#include "client/tunnel.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/file.h>
#include <unistd.h>

#define BLANKS " \t"
#define SSH_WORD "ssh="

enum { FIRST_VERSION = 1, SSH_VERSION = 2, MAX_FILE_BYTES = 1024 * 1024 };

static const char *next_word(char **line)
{
    *line += strspn(*line, BLANKS);
    const char *word = *line;
    *line += strcspn(*line, BLANKS);
    if (**line)
        *(*line)++ = '\0';
    return word;
}

static int parse_heading(char *line, struct ob_error *error)
{
    bool ours = strcasecmp(next_word(&line), "outboard") == 0 &&
                strcasecmp(next_word(&line), "servers") == 0;
    unsigned long version = strtoul(line, &line, 10);
    if (ours && version > SSH_VERSION)
        return ob_fail(error, OB_ERR_UNSUPPORTED, "its format, version %lu, needs a newer Outboard",
                       version);
    if (!ours || version < FIRST_VERSION || *line)
        return ob_fail(error, OB_ERR_INPUT, "expected \"outboard servers %d\"", FIRST_VERSION);
    return 0;
}

/* Cuts a last word of ssh=DESTINATION from the line, and returns that destination, or null. */
static const char *cut_ssh(char *line)
{
    char *word = line + strlen(line);
    while (word > line && !strchr(BLANKS, word[-1]))
        word--;
    if (strncasecmp(word, SSH_WORD, strlen(SSH_WORD)) != 0)
        return NULL;
    *word = '\0';
    return word + strlen(SSH_WORD);
}

static int parse_entry(struct ob_server_list *servers, char *line, struct ob_error *error)
{
    struct ob_server server;
    const char *name = next_word(&line), *ssh = cut_ssh(line);
    if (!*line)
        return ob_fail(error, OB_ERR_INPUT, "expected a name, a space and a link");
    if (ob_server_check_name(name, error) || ob_invitation_parse(&server, line, error) ||
        (ssh && ob_server_set_ssh(&server, ssh, error)))
        return OB_ERR_INPUT;
    if (ob_server_list_find(servers, name))
        return ob_fail(error, OB_ERR_INPUT, "the name %s is used twice", name);
    snprintf(server.name, sizeof(server.name), "%s", name);
    return ob_server_list_add(servers, &server, error);
}

int ob_saved_parse(struct ob_saved *saved, char *text, struct ob_error *error)
{
    bool headed = false;
    for (unsigned number = 1; text; number++) {
        char *line = strsep(&text, "\n");
        size_t indent = strspn(line, BLANKS "\ufeff");
        if (line[indent] == '#') {
            ob_buf_printf(&saved->comments, "%.*s\n", (int)strcspn(line + indent, "\r"),
                          line + indent);
            continue;
        }
        line = ob_trim_pasted(line);
        if (!*line)
            continue;
        int status =
            headed ? parse_entry(&saved->servers, line, error) : parse_heading(line, error);
        if (status)
            return ob_fail(error, status, "line %u: %s", number, error->text);
        headed = true;
    }
    return saved->comments.failed ? ob_fail_memory(error) : 0;
}

void ob_saved_format(struct ob_buf *out, const struct ob_saved *saved)
{
    int version = FIRST_VERSION;
    for (size_t i = 0; i < saved->servers.count; i++)
        if (saved->servers.items[i].ssh[0])
            version = SSH_VERSION;
    ob_buf_printf(out, "outboard servers %d\n", version);
    ob_buf_append(out, saved->comments.data, saved->comments.size);
    for (size_t i = 0; i < saved->servers.count; i++) {
        const struct ob_server *server = &saved->servers.items[i];
        ob_buf_printf(out, "%s ", server->name);
        ob_invitation_format(out, server);
        if (server->ssh[0])
            ob_buf_printf(out, " " SSH_WORD "%s", server->ssh);
        ob_buf_puts(out, "\n");
    }
}

void ob_saved_fini(struct ob_saved *saved)
{
    ob_server_list_fini(&saved->servers);
    ob_buf_fini(&saved->comments);
}

static int load(struct ob_saved *saved, const char *path, struct ob_error *error)
{
    struct ob_buf contents = {0};
    int status = ob_file_read(path, MAX_FILE_BYTES, &contents, error);
    if (!status && strlen(ob_buf_text(&contents)) != contents.size)
        status = ob_fail(error, OB_ERR_INPUT, "%s is not UTF-8 text", path);
    if (!status && contents.size) {
        status = ob_saved_parse(saved, (char *)contents.data, error);
        if (status)
            ob_error_set(error, "%s, %s", path, error->text);
    }
    ob_buf_fini(&contents);
    return status == OB_ERR_NOT_FOUND ? 0 : status;
}

int ob_saved_load(struct ob_saved *saved, struct ob_error *error)
{
    char *directory = ob_path_user(OB_USER_CONFIG);
    if (!directory)
        return 0; /* a user with no home has saved nothing */
    char *path = ob_format("%s/servers", directory);
    int status = path ? load(saved, path, error) : ob_fail_memory(error);
    free(path);
    free(directory);
    return status;
}

static int store(const struct ob_saved *saved, const char *path, struct ob_error *error)
{
    struct ob_buf text = {0};
    ob_saved_format(&text, saved);
    /* Where the file is a symbolic link, it stays one. */
    char *target = realpath(path, NULL);
    int status = text.failed
                     ? ob_fail_memory(error)
                     : ob_file_replace(target ? target : path, text.data, text.size, true, error);
    free(target);
    ob_buf_fini(&text);
    return status;
}

/* The lock has a file of its own, because the list's file is replaced. */
static int edit_locked(const char *path, const char *lock_path, ob_saved_editor *edit,
                       void *context, struct ob_error *error)
{
    struct ob_saved saved = {0};
    int lock = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock < 0)
        return ob_fail_errno(error, "cannot write %s", lock_path);

    int status = flock(lock, LOCK_EX) ? ob_fail_errno(error, "cannot lock %s", lock_path) : 0;
    if (!status)
        status = load(&saved, path, error);
    if (!status)
        status = edit(&saved.servers, context, error);
    if (!status)
        status = store(&saved, path, error);
    ob_saved_fini(&saved);
    close(lock);
    return status;
}

int ob_saved_edit(ob_saved_editor *edit, void *context, struct ob_error *error)
{
    char *directory = ob_path_user(OB_USER_CONFIG);
    if (!directory)
        return ob_fail(error, OB_ERR_NOT_FOUND, "there is no home directory: set XDG_CONFIG_HOME");

    char *path = ob_format("%s/servers", directory);
    char *lock_path = ob_format("%s/servers.lock", directory);
    int status = path && lock_path ? ob_directory_create(directory, error) : ob_fail_memory(error);
    if (!status)
        status = edit_locked(path, lock_path, edit, context, error);
    free(lock_path);
    free(path);
    free(directory);
    return status;
}
