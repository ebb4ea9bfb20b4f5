/* Code is looked for in the process, then on disk, and only then compiled. It is loaded from a copy in memory, so the
 * bytes that run are those that were checked, whatever happens to the cache afterwards. */
#include "runtime/toolchain.h"

#include "base/text.h"
#include "runtime/cache.h"
#include "runtime/machine.h"
#include "runtime/thread.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <limits.h>
#include <link.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_IDLE = 256, MAX_LOG_SHOWN = 4000 };

/* Linking against libc and libm would add 40% to a small kernel's compile. The loader finds them in the process. */
static const char *const library_flags[] = {
    "-shared", "-fPIC", "-pipe", "-nostdlib", "-fno-stack-protector", "-fno-asynchronous-unwind-tables", NULL};

struct NativeCode {
    NativeCode *next;
    uint64_t hash;
    int users;
    Claim building;
    void *library;
    Pages pages;
    char recipe[]; /* the flags and the source */
};

/* The most recently used first. */
static NativeCode *loaded;

/* Running the compiler */

typedef struct Command {
    Job *job;
    LIST(const char *) words;
    const char *identity; /* changes when the compiler does */
} Command;

static bool is_program(const char *path)
{
    struct stat about;
    return stat(path, &about) == 0 && S_ISREG(about.st_mode) && access(path, X_OK) == 0;
}

static const char *find_program(Job *job, const char *name)
{
    const char *folders = setting("PATH");

    if (strchr(name, '/'))
        return is_program(name) ? name : NULL;
    for (char *rest = job_format(job, "%s", folders ? folders : "/usr/bin:/bin"); rest;) {
        const char *folder = strsep(&rest, ":"), *path = job_format(job, "%s/%s", *folder ? folder : ".", name);
        if (is_program(path))
            return path;
    }
    return NULL;
}

/* $CC is one program's path, which may have spaces, or else a command such as "ccache gcc -m64". */
static Command find_compiler(Job *job)
{
    const char *chosen = setting("CC"), *name = chosen ? chosen : "cc";
    Command command = {job};
    Text identity = {job};

    if (find_program(job, name))
        PUSH(job, command.words, name);
    else
        for (char *rest = job_format(job, "%s", name), *word; (word = strtok_r(rest, " \t", &rest));)
            PUSH(job, command.words, word);
    if (!command.words.count || !(command.words.items[0] = find_program(job, command.words.items[0])))
        fail(job, EFT_TOOL_ERROR,
             "running kernels on the CPU needs a C compiler, and '%s'%s was not found; install gcc or clang, or set CC "
             "to one",
             name, chosen ? " (from CC)" : "");

    for (uint32_t i = 0; i < command.words.count; i++) {
        const char *word = command.words.items[i], *program = *word == '-' ? NULL : find_program(job, word);
        char resolved[PATH_MAX];
        struct stat about;
        if (program && realpath(program, resolved) && stat(resolved, &about) == 0)
            text_format(&identity, "%s %lld %lld.%ld\n", resolved, (long long)about.st_size,
                        (long long)about.st_mtim.tv_sec, about.st_mtim.tv_nsec);
    }
    command.identity = text_string(&identity);
    return command;
}

static void add_words(Command *command, const char *const *words)
{
    for (; *words; words++)
        PUSH(command->job, command->words, *words);
}

/* Never a standard stream's number, which a process that has closed those would otherwise be given. */
static int memory_file(const void *data, size_t size)
{
    int first = memfd_create("eft", MFD_CLOEXEC);

    if (first < 0)
        return -1;
    int file = write_all(first, data, size) ? fcntl(first, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : -1;
    close(first);
    if (file >= 0)
        lseek(file, 0, SEEK_SET);
    return file;
}

/* Returns an errno value. `outcome` is as from waitpid, and stays as it is in a process that ignores SIGCHLD. */
static int spawn_and_wait(char *const *words, int input, int output, int *outcome)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t signals;
    pid_t child;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGCHLD);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    int error = posix_spawn(&child, words[0], &actions, &attributes, words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    while (!error && waitpid(child, outcome, 0) < 0 && errno == EINTR)
        continue;
    return error;
}

/* Runs the command on `text`. `log` receives what it printed, and is the caller's to free even after a failure. */
static eft_status run_command(const Command *command, const char *text, Bytes *log)
{
    const char *program = command->words.items[0];
    int input = memory_file(text, strlen(text)), output = memory_file(NULL, 0), outcome = 0;
    int error =
        input < 0 || output < 0 ? errno : spawn_and_wait((char *const *)command->words.items, input, output, &outcome);

    if (!error && !read_all(output, log))
        error = ENOMEM;
    if (input >= 0)
        close(input);
    if (output >= 0)
        close(output);
    if (error)
        return set_error(EFT_TOOL_ERROR, "cannot run the C compiler %s: %s; set CC to a working gcc or clang", program,
                         strerror(error));
    if (outcome)
        return set_error(EFT_TOOL_ERROR, "the C compiler %s %s %d; set CC to a working gcc or clang\n%.*s", program,
                         WIFEXITED(outcome) ? "failed with status" : "was ended by signal",
                         WIFEXITED(outcome) ? WEXITSTATUS(outcome) : WTERMSIG(outcome), MAX_LOG_SHOWN, log->data);
    return EFT_OK;
}

/* Fails by its result only, once the temporary folder exists. */
static eft_status compile(Command *command, const char *source, Bytes *library)
{
    const char *parent = setting("TMPDIR");
    char folder[PATH_MAX], path[PATH_MAX + 16];
    Bytes log = {0};

    add_words(command, (const char *[]){"-x", "c", "-", "-lgcc", "-o", path, NULL});
    PUSH(command->job, command->words, NULL);
    snprintf(folder, sizeof folder, "%s/eft-XXXXXX", parent ? parent : P_tmpdir);
    if (!mkdtemp(folder))
        return set_error(EFT_TOOL_ERROR, "cannot make a folder for the C compiler in %s: %s; set TMPDIR to another",
                         parent ? parent : P_tmpdir, strerror(errno));
    snprintf(path, sizeof path, "%s/kernel.so", folder);

    eft_status status = run_command(command, source, &log);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (status == EFT_OK && (file < 0 || !read_all(file, library)))
        status = set_error(EFT_TOOL_ERROR, "the C compiler %s wrote nothing; set CC to a working gcc or clang\n%.*s",
                           command->words.items[0], MAX_LOG_SHOWN, log.data);
    if (file >= 0)
        close(file);
    unlink(path);
    rmdir(folder);
    free(log.data);
    return status;
}

static void describe_compiler(Job *job, void *argument)
{
    static _Thread_local char description[256];
    Command command = find_compiler(job);
    Bytes log = {0};

    add_words(&command, (const char *[]){"--version", NULL});
    PUSH(job, command.words, NULL);
    eft_status status = run_command(&command, "", &log);
    if (status == EFT_OK && log.data)
        snprintf(description, sizeof description, "%s: %.*s", command.words.items[0], (int)strcspn(log.data, "\n"),
                 log.data);
    free(log.data);
    if (status != EFT_OK)
        fail(job, status, "%s", eft_error_message());
    *(const char **)argument = description;
}

eft_status eft_c_compiler(const char **description)
{
    Job job = {0};
    eft_status status = job_run(&job, describe_compiler, description);

    job_free(&job);
    return status;
}

/* Loading */

static void share_libm(void)
{
    dlopen(LIBM_SO, RTLD_NOW | RTLD_GLOBAL);
}

static eft_status open_library(Bytes bytes, void **library)
{
    static pthread_once_t libm_once = PTHREAD_ONCE_INIT;
    static _Atomic uint64_t count;
    char path[256], *end = stpcpy(path, "/proc/self/fd/");
    int file = memory_file(bytes.data, bytes.size);

    if (file < 0)
        return set_error(EFT_TOOL_ERROR, "cannot load compiled code: %s", strerror(errno));
    /* dlopen takes a path that it has seen for the same library, and descriptors are reused. So each load spells its
     * number into the path, in steps that lead nowhere. */
    for (uint64_t number = ++count; number; number >>= 1)
        end = stpcpy(end, number & 1 ? "./" : "/");
    snprintf(end, path + sizeof path - end, "%d", file);
    pthread_once(&libm_once, share_libm);
    *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    close(file);
    return *library ? EFT_OK : set_error(EFT_TOOL_ERROR, "cannot load what the C compiler built: %s", dlerror());
}

/* `bytes` are the file that `library` was loaded from. */
static Pages executable_pages(Bytes bytes, void *library)
{
    const ElfW(Ehdr) *header = (const void *)bytes.data;
    const ElfW(Phdr) *segments = (const void *)((const char *)header + header->e_phoff);
    struct link_map *map;

    dlinfo(library, RTLD_DI_LINKMAP, &map);
    for (int i = 0; i < header->e_phnum; i++)
        if (segments[i].p_type == PT_LOAD && segments[i].p_flags & PF_X) {
            uintptr_t start = map->l_addr + segments[i].p_vaddr, slack = start % getpagesize();
            return (Pages){(void *)(uintptr_t)(start - slack), segments[i].p_memsz + slack};
        }
    return (Pages){0};
}

typedef struct Request {
    const char *source;
    const char *const *flags;
    NativeCode *code;
} Request;

static void find_or_add(Job *job, void *argument)
{
    Request *request = argument;
    Text recipe = {job};
    NativeCode **link = &loaded, *code;

    for (const char *const *flag = request->flags; *flag; flag++)
        text_format(&recipe, "%s\n", *flag);
    text_format(&recipe, "\n%s", request->source);
    uint64_t hash = hash_bytes(recipe.chars, recipe.length, 0);

    runtime_lock();
    while ((code = *link) && (code->hash != hash || strcmp(code->recipe, recipe.chars) != 0))
        link = &code->next;
    if (code) {
        *link = code->next;
    } else if ((code = calloc(1, sizeof *code + recipe.length + 1))) {
        code->hash = hash;
        memcpy(code->recipe, recipe.chars, recipe.length);
    }
    if (code) {
        code->users++;
        code->next = loaded;
        request->code = loaded = code;
    }
    runtime_unlock();
    if (!code)
        fail(job, EFT_OUT_OF_MEMORY, "out of memory");
}

static void build(Job *job, void *argument)
{
    const Request *request = argument;
    Command command = find_compiler(job);
    Text key = {job};
    Bytes bytes = {0};

    add_words(&command, library_flags);
    text_add(&key, command.identity);
    add_words(&command, request->flags);
    for (uint32_t i = 0; i < command.words.count; i++) {
        const char *word = command.words.items[i];
        if (i > 0)
            text_format(&key, "%s\n", word);
        if (strstr(word, "=native"))
            text_format(&key, "%llx\n", (unsigned long long)machine_identity());
    }
    text_format(&key, "\n%s", request->source);

    bool is_hit = cache_read(key.chars, &bytes);
    eft_status status = is_hit ? EFT_OK : compile(&command, request->source, &bytes);
    if (status == EFT_OK)
        status = open_library(bytes, &request->code->library);
    if (status == EFT_OK)
        request->code->pages = executable_pages(bytes, request->code->library);
    if (status == EFT_OK && !is_hit)
        cache_write(key.chars, bytes.data, bytes.size);
    free(bytes.data);
    if (status != EFT_OK)
        fail(job, status, "%s", eft_error_message());
}

eft_status native_load(const char *source, const char *const *flags, NativeCode **code)
{
    Request request = {source, flags};
    Job job = {0};
    eft_status status = job_run(&job, find_or_add, &request);

    if (status == EFT_OK) {
        claim(&request.code->building);
        if (!request.code->library)
            status = job_run(&job, build, &request);
        unclaim(&request.code->building);
    }
    job_free(&job);
    if (status == EFT_OK)
        *code = request.code;
    else
        native_release(request.code);
    return status;
}

void *native_symbol(NativeCode *code, const char *name)
{
    return dlsym(code->library, name);
}

Pages native_pages(const NativeCode *code)
{
    return code->pages;
}

/* Code that nobody uses stays loaded for a while, since the same text tends to come again. */
void native_release(NativeCode *code)
{
    NativeCode **link = &loaded, *evicted;
    int idle = 0;

    if (!code)
        return;
    runtime_lock();
    code->users--;
    while ((evicted = *link) && (evicted->users || ++idle <= MAX_IDLE))
        link = &evicted->next;
    if (evicted)
        *link = evicted->next;
    runtime_unlock();
    if (evicted && evicted->library)
        dlclose(evicted->library);
    free(evicted);
}
