#include "gateway/config.h"

#include "base/file.h"
#include "gateway/quantity.h"

#include <ctype.h>
#include <ini.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define HOUR_MS (60 * 60 * UINT64_C(1000))
enum { LONGEST_LEASE_DAYS = 30, LINE_BYTES = 200 };

struct reader {
    struct ob_config *config;
    const char *next;      /* the text that inih has yet to see */
    int line, failed_line; /* the second is 0 until `error` is set */
    struct ob_config_section *section;
    bool is_in_limits; /* so the server's own settings are out of place */
    struct ob_error error;
};

static int set_address(struct reader *reader, const char *value, void *field)
{
    return ob_address_parse(field, value, &reader->error);
}

/* A relative path starts from the file, so it means the same wherever the server is started. */
static int set_path(struct reader *reader, const char *value, void *field)
{
    const char *file = reader->config->path, *slash = strrchr(file, '/'), *home = getenv("HOME");
    int base = slash && value[0] != '/' ? (int)(slash + 1 - file) : 0;
    int length = home && strncmp(value, "~/", 2) == 0
                     ? snprintf(field, PATH_MAX, "%s%s", home, value + 1)
                     : snprintf(field, PATH_MAX, "%.*s%s", base, file, value);
    return length < PATH_MAX ? 0 : ob_fail(&reader->error, OB_ERR_INPUT, "the path is too long");
}

static int set_lease(struct reader *reader, const char *value, void *field)
{
    uint64_t ms;
    int status = ob_parse_time(value, &ms, &reader->error);
    if (status)
        return status;
    if (ms > 24 * HOUR_MS * LONGEST_LEASE_DAYS)
        return ob_fail(&reader->error, OB_ERR_INPUT, "a lease is at most %d days",
                       LONGEST_LEASE_DAYS);
    *(uint32_t *)field = (uint32_t)ms;
    return 0;
}

static int set_devices(struct reader *reader, const char *value, void *field)
{
    return ob_parse_devices(value, field, &reader->error);
}

static int set_size(struct reader *reader, const char *value, void *field)
{
    return ob_parse_size(value, field, &reader->error);
}

/* Elsewhere 0 often means no limit. Here it would allow nothing, so it is not guessed at. */
static int refuse_zero(struct reader *reader, uint64_t value)
{
    return value ? 0
                 : ob_fail(&reader->error, OB_ERR_INPUT,
                           "0 would allow nothing; write 'unlimited' for no limit, or 'devices = "
                           "none' to keep a user out");
}

static int set_amount(struct reader *reader, const char *value, void *field)
{
    struct ob_amount *amount = field;
    int status = ob_parse_amount(value, amount, &reader->error);
    return status ? status : refuse_zero(reader, amount->bytes | amount->percent);
}

static int set_count(struct reader *reader, const char *value, void *field)
{
    int status = ob_parse_count(value, field, &reader->error);
    return status ? status : refuse_zero(reader, *(uint64_t *)field);
}

static int set_time(struct reader *reader, const char *value, void *field)
{
    int status = ob_parse_time(value, field, &reader->error);
    return status ? status : refuse_zero(reader, *(uint64_t *)field);
}

#define SERVER(field) false, offsetof(struct ob_config, field), 0
#define LIMIT(field) true, offsetof(struct ob_limits, field), sizeof(((struct ob_limits *)0)->field)

static const struct setting {
    const char *name;
    int (*set)(struct reader *reader, const char *value, void *field);
    bool is_limit;
    size_t offset, size;
} settings[] = {
    {"listen", set_address, SERVER(listen)},
    {"state", set_path, SERVER(state)},
    {"max_lease", set_lease, SERVER(max_lease_ms)},
    {"certificate", set_path, SERVER(certificate)},
    {"key", set_path, SERVER(key)},
    {"devices", set_devices, LIMIT(devices)},
    {"device_memory", set_amount, LIMIT(device_memory)},
    {"host_memory", set_amount, LIMIT(host_memory)},
    {"sessions", set_count, LIMIT(sessions)},
    {"objects", set_count, LIMIT(objects)},
    {"kernel_time", set_time, LIMIT(kernel_time)},
    {"compile_time", set_time, LIMIT(compile_time)},
    {"cpu_time", set_time, LIMIT(cpu_time)},
    {"cache_size", set_size, LIMIT(cache_size)},
    {"disk_space", set_size, LIMIT(disk_space)},
};

static uint64_t bit_of(const struct setting *setting)
{
    return UINT64_C(1) << (setting - settings);
}

/* inih leaves quotes, and comments that start with '#', in a value. */
static const char *unwrap(char *value)
{
    char *end = value[0] == '"' || value[0] == '\'' ? strrchr(value + 1, value[0]) : NULL;
    if (end) {
        *end = '\0';
        return value + 1;
    }
    size_t length = 0;
    for (size_t i = 0; value[i]; i++) {
        if (value[i] == '#' && (i == 0 || isspace((unsigned char)value[i - 1])))
            break;
        if (!isspace((unsigned char)value[i]))
            length = i + 1;
    }
    value[length] = '\0';
    return value;
}

static int fail_unknown(struct reader *reader, const char *name)
{
    struct ob_buf names = {0};
    for (size_t i = 0; i < OB_COUNT_OF(settings); i++)
        if (settings[i].is_limit || !reader->is_in_limits)
            ob_buf_printf(&names, "%s%s", names.size ? ", " : "", settings[i].name);
    ob_error_set(&reader->error, "unknown setting '%s'; there are %s", name, ob_buf_text(&names));
    ob_buf_fini(&names);
    return OB_ERR_INPUT;
}

static int apply(struct reader *reader, const char *name, const char *value)
{
    struct ob_error *error = &reader->error;
    const struct setting *setting = settings;
    while (strcasecmp(name, setting->name) != 0)
        if (++setting == settings + OB_COUNT_OF(settings))
            return fail_unknown(reader, name);

    if (!setting->is_limit && reader->is_in_limits)
        return ob_fail(error, OB_ERR_INPUT, "'%s' belongs in [server]", name);
    if (reader->section->given & bit_of(setting))
        return ob_fail(error, OB_ERR_INPUT, "'%s' is set twice", name);
    if (!*value)
        return ob_fail(error, OB_ERR_INPUT, "'%s' has no value", name);
    reader->section->given |= bit_of(setting);
    char *base = setting->is_limit ? (char *)&reader->section->limits : (char *)reader->config;
    return setting->set(reader, value, base + setting->offset);
}

static int take_setting(void *context, const char *section, const char *name, const char *value)
{
    (void)section;
    struct reader *reader = context;
    char copy[LINE_BYTES];
    snprintf(copy, sizeof(copy), "%s", value);
    if (apply(reader, name, unwrap(copy)))
        reader->failed_line = reader->line;
    return !reader->failed_line;
}

static struct ob_config_section *find_section(const struct ob_config *config, const char *user)
{
    struct ob_config_section *section = config->everyone.next;
    while (section && strcmp(section->user, user) != 0)
        section = section->next;
    return section;
}

static int open_user(struct reader *reader, const char *user)
{
    int status = ob_user_check_name(user, &reader->error);
    if (status || (reader->section = find_section(reader->config, user)))
        return status;
    if (!(reader->section = calloc(1, sizeof(*reader->section))))
        return ob_fail_memory(&reader->error);
    snprintf(reader->section->user, sizeof(reader->section->user), "%s", user);
    reader->section->next = reader->config->everyone.next;
    reader->config->everyone.next = reader->section;
    return 0;
}

/* inih would cut a long user's name short, and tells nothing of a section that is empty. */
static int open_section(struct reader *reader, const char *line)
{
    char title[LINE_BYTES];
    const char *start = line + 1 + strspn(line + 1, " \t");
    snprintf(title, sizeof(title), "%.*s", (int)strcspn(start, "]"), start);
    unwrap(title);

    reader->section = &reader->config->everyone;
    reader->is_in_limits = strcasecmp(title, "server") != 0;
    if (!reader->is_in_limits || strcasecmp(title, "limits") == 0)
        return 0;
    size_t word = strlen("user");
    if (strncasecmp(title, "user", word) == 0 && isblank((unsigned char)title[word]))
        return open_user(reader, unwrap(title + word + strspn(title + word, " \t")));
    return ob_fail(&reader->error, OB_ERR_INPUT,
                   "unknown section [%s]; there are [server], [limits] and [user NAME]", title);
}

static char *give_line(char *line, int room, void *context)
{
    struct reader *reader = context;
    if (reader->failed_line || !*reader->next)
        return NULL;
    reader->line++;

    /* inih would take an indented line to continue the one before. */
    const char *start = reader->next + strspn(reader->next, " \t");
    int length = (int)strcspn(start, "\r\n");
    const char *end = start + length;
    reader->next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : end[0] != '\0');

    room = OB_MIN(room, LINE_BYTES);
    if (length >= room && !strchr("#;", start[0])) {
        ob_error_set(&reader->error, "the line is longer than %d characters", room - 1);
        reader->failed_line = reader->line;
        return NULL;
    }
    snprintf(line, room, "%.*s", length, start);
    if (*line == '[' && open_section(reader, line)) {
        reader->failed_line = reader->line;
        return NULL;
    }
    return line;
}

/* Text that is copied from a web page has these. */
static const char *replace_no_break_spaces(char *text)
{
    char *out = text;
    for (const char *in = text; *in; in++) {
        bool no_break = strncmp(in, "\xc2\xa0", 2) == 0;
        in += no_break;
        *out++ = no_break ? ' ' : *in;
    }
    *out = '\0';
    return text;
}

static int parse(struct ob_config *config, const char *path, const char *text,
                 struct ob_error *error)
{
    text += strncmp(text, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
    struct reader reader = {.config = config, .next = text, .section = &config->everyone};
    int first_bad_line = ini_parse_stream(give_line, &reader, take_setting, &reader);
    if (first_bad_line < 0)
        return ob_fail_memory(error);
    if (first_bad_line && first_bad_line != reader.failed_line)
        return ob_fail(error, OB_ERR_INPUT, "%s:%d: expected NAME = VALUE or [SECTION]", path,
                       first_bad_line);
    if (reader.failed_line)
        return ob_fail(error, OB_ERR_INPUT, "%s:%d: %s", path, reader.failed_line,
                       reader.error.text);
    return 0;
}

void ob_config_init(struct ob_config *config)
{
    *config = (struct ob_config){.listen = {"127.0.0.1", OB_DEFAULT_PORT}, .max_lease_ms = HOUR_MS};
}

void ob_config_fini(struct ob_config *config)
{
    for (struct ob_config_section *section; (section = config->everyone.next); free(section))
        config->everyone.next = section->next;
}

int ob_config_read(struct ob_config *config, const char *path, struct ob_error *error)
{
    struct ob_buf file = {0};
    snprintf(config->path, sizeof(config->path), "%s", path);
    int status = ob_file_read(path, OB_MIB, &file, error);
    if (!status && strlen(ob_buf_text(&file)) != file.size)
        status = ob_fail(error, OB_ERR_INPUT, "%s is not UTF-8 text", path);
    if (!status)
        status = parse(config, path, replace_no_break_spaces((char *)file.data), error);
    if (!status && *config->key && !*config->certificate)
        status = ob_fail(error, OB_ERR_INPUT, "%s: there is a 'key' but no 'certificate'", path);
    if (status)
        ob_config_fini(config);
    ob_buf_fini(&file);
    return status;
}

int ob_config_reload(struct ob_config *config, struct ob_error *error)
{
    struct ob_config fresh;
    ob_config_init(&fresh);
    int status = ob_config_read(&fresh, config->path, error);
    if (status)
        return status;
    ob_config_fini(config);
    config->everyone = fresh.everyone;
    config->max_lease_ms = fresh.max_lease_ms;
    return 0;
}

static void overlay(struct ob_limits *limits, const struct ob_config_section *section)
{
    for (size_t i = 0; section && i < OB_COUNT_OF(settings); i++)
        if (section->given & bit_of(&settings[i]))
            memcpy((char *)limits + settings[i].offset,
                   (const char *)&section->limits + settings[i].offset, settings[i].size);
}

struct ob_limits ob_config_limits(const struct ob_config *config, const char *user,
                                  enum ob_company company)
{
    struct ob_limits limits = ob_limits_built_in(company);
    overlay(&limits, &config->everyone);
    overlay(&limits, find_section(config, user));
    return limits;
}
