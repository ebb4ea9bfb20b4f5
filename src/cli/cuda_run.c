/* `eft run program.cu`: builds the program unless the cache has it, and becomes it.
 *
 * Each source and nvcc command has a folder in the cache, used under a lock. Beside the program lies its record: the
 * command, then the size, times and inode of each file that went into it and of the program itself. The program is
 * current if that record comes out the same when it is written afresh, so a build that is cut short matches nothing. */
#include "cuda_command.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* What else decides how nvcc and the host's compiler behave. They may hold relative paths. */
static const char *const settings[] = {"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "CPATH",
                                       "CPLUS_INCLUDE_PATH", "LIBRARY_PATH"};

typedef struct Entry {
    const char *key;
    char *program, *record, *rule; /* paths; the rule is nvcc's list of headers, in the form of a makefile */
} Entry;

static char *working_folder(void)
{
    char *folder = getcwd(NULL, 0);
    if (!folder)
        die("cannot find the current folder: %s", strerror(errno));
    return folder;
}

static bool is_absolute_list(const char *paths)
{
    const char *colon = strchr(paths, ':');
    return *paths == '/' && (!colon || is_absolute_list(colon + 1));
}

static char *describe_settings(void)
{
    char *text = "";

    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
        const char *value = getenv(settings[i]);
        if (value)
            text =
                format("%s%s=%s in %s\n", text, settings[i], value, is_absolute_list(value) ? "/" : working_folder());
    }
    return text;
}

static Words build_command(char *source, const eft_device *gpu)
{
    Words command = start_nvcc_command();
    char *words[] = {"--extended-lambda", "--expt-relaxed-constexpr", "-O2", source};
    const Words options = {words, sizeof words / sizeof *words};

    if (!gpu) {
        add_cpu_options(&command, &options);
        return command;
    }
    /* The nvcc of NVIDIA's packages looks in lib64, and they have only lib. */
    char *nvcc = checked_path(command.items[0]);
    add_word(&command, format("-L\"%.*s/../lib\"", (int)(strrchr(nvcc, '/') - nvcc), nvcc));
    add_word(&command, format("-arch=sm_%d", eft_device_describe(gpu)->capability));
    add_words(&command, &options);
    return command;
}

/* The record */

/* nvcc writes the target, then a file on each line, with a backslash before each space and at the end. */
static void add_inputs(Words *files, char *rule)
{
    char *rest = strstr(rule, " : ");

    for (rest = rest ? rest + 3 : NULL; rest;) {
        char *line = strsep(&rest, "\n"), *file = line += strspn(line, " "), *out = file;
        for (; *line && strcmp(line, " \\") != 0; line++)
            if (*line != '\\')
                *out++ = *line;
        *out = '\0';
        if (*file)
            add_word(files, file);
    }
}

static int64_t nanoseconds(struct timespec time)
{
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

/* NULL if a file is missing, or if an input was changed at or after `start`, when nvcc may have read it already. */
static char *make_record(const Entry *entry, char *nvcc, int64_t start)
{
    Words files = {0};
    char *rule = read_text(entry->rule), *record;
    size_t length;
    struct stat about;

    if (!rule)
        return NULL;
    add_word(&files, entry->program);
    add_word(&files, entry->rule);
    size_t outputs = files.count;
    add_word(&files, nvcc);
    add_inputs(&files, rule);

    FILE *out = open_memstream(&record, &length);
    if (!out)
        return NULL;
    fputs(entry->key, out);
    size_t i = 0;
    for (; i < files.count && stat(files.items[i], &about) == 0; i++) {
        if (i >= outputs && nanoseconds(about.st_ctim) >= start)
            break;
        fprintf(out, "%s %lld %lld %lld %llu\n", files.items[i], (long long)about.st_size,
                (long long)nanoseconds(about.st_mtim), (long long)nanoseconds(about.st_ctim),
                (unsigned long long)about.st_ino);
    }
    return fclose(out) == 0 && i == files.count ? record : NULL;
}

static bool is_current(const Entry *entry, char *nvcc)
{
    const char *kept = read_text(entry->record), *fresh = kept ? make_record(entry, nvcc, INT64_MAX) : NULL;
    return fresh && strcmp(kept, fresh) == 0;
}

/* Building */

/* Returns nvcc's exit status. The standard input and output belong to the program, so nvcc gets neither. */
static int build(const Entry *entry, Words *command)
{
    posix_spawn_file_actions_t actions;
    struct timespec start;
    pid_t child;
    int outcome;

    add_words(command, &(Words){(char *[]){"-MD", "-MT", "program", "-MF", entry->rule, "-o", entry->program}, 7});
    unlink(entry->program); /* it may be running */
    clock_gettime(CLOCK_REALTIME, &start);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    int error = posix_spawn(&child, command->items[0], &actions, NULL, command->items, environ);
    if (error || waitpid(child, &outcome, 0) < 0)
        die("cannot run %s: %s", command->items[0], strerror(error ? error : errno));
    if (outcome != 0)
        return WIFEXITED(outcome) ? WEXITSTATUS(outcome) : 128 + WTERMSIG(outcome);

    const char *record = make_record(entry, command->items[0], nanoseconds(start));
    FILE *file = record ? fopen(entry->record, "w") : NULL;
    if (file) {
        fputs(record, file);
        fclose(file);
    }
    return 0;
}

/* FNV-1a. The record holds the whole key, so two keys with one hash only take turns. */
static uint64_t hash_text(const char *text)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    return hash;
}

/* Makes the key's folder and locks it until the program starts. NULL if the cache cannot be used. */
static char *claim_cached_folder(const char *key)
{
    const char *cache = eft_cache_folder();
    if (!cache)
        return NULL;
    char *folder = format("%s/cuda/%016llx", cache, (unsigned long long)hash_text(key));
    mkdir(format("%s/cuda", cache), S_IRWXU);
    mkdir(folder, S_IRWXU);
    int lock = open(format("%s/lock", folder), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    return lock >= 0 && flock(lock, LOCK_EX) == 0 ? folder : NULL;
}

static char *make_temporary_folder(void)
{
    const char *parent = getenv("TMPDIR") ? getenv("TMPDIR") : P_tmpdir;
    char *folder = mkdtemp(format("%s/eft-XXXXXX", parent));
    if (!folder)
        die("cannot make a folder in %s: %s", parent, strerror(errno));
    return folder;
}

/* NULL means the CPU. */
static eft_device *choose_gpu(void)
{
    const char *name = getenv("EFT_DEVICE");
    eft_device *device;

    if (!name || !*name)
        name = eft_cuda_device_count() > 0 ? "cuda" : "cpu";
    if (eft_device_open(name, &device) != EFT_OK)
        die("%s", eft_error_message());
    const eft_device_info *info = eft_device_describe(device);
    if (info->kind == EFT_DEVICE_CUDA && info->index != 0)
        die("a CUDA program chooses its own GPU; use CUDA_VISIBLE_DEVICES=%d instead of %s", info->index, name);
    return info->kind == EFT_DEVICE_CUDA ? device : NULL;
}

int run_cuda(char **argv)
{
    if (access(argv[0], R_OK) != 0)
        die("cannot read %s: %s", argv[0], strerror(errno));
    char *source = checked_path(argv[0][0] == '/' ? argv[0] : format("%s/%s", working_folder(), argv[0]));
    if (strchr(strrchr(source, '/'), ','))
        die("nvcc cannot build %s, because of the comma in its name; rename it", argv[0]);
    char *key = format("%s\n%s", eft_version(), describe_settings());
    Words command = build_command(source, choose_gpu());
    for (size_t i = 0; i < command.count; i++)
        key = format("%s%s\n", key, command.items[i]);

    char *cached = claim_cached_folder(key);
    const char *folder = checked_path(cached ? cached : make_temporary_folder());
    Entry entry = {key, format("%s/program", folder), format("%s/record", folder), format("%s/rule", folder)};
    int status = is_current(&entry, command.items[0]) ? 0 : build(&entry, &command);
    int program = open(entry.program, O_RDONLY | O_CLOEXEC);
    if (!cached) {
        unlink(entry.program);
        unlink(entry.record);
        unlink(entry.rule);
        rmdir(folder);
    }
    if (status != 0)
        return status;
    argv[0] = entry.program;
    fexecve(program, argv, environ);
    die("cannot run the program built from %s: %s", source, strerror(errno));
}
