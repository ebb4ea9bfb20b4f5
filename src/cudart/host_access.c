/* Explains the crash when host code follows a device pointer.
 *
 * The sim keeps those addresses inaccessible, as a GPU does, so the access raises SIGSEGV. The program still dies of
 * that signal. It comes from the program's own load or store, so the C library is in a state fit to call. */
#include "cudart/cudart.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_FRAMES = 24 };

static struct sigaction previous;

/* Asks addr2line, which comes with the compiler, for the innermost line at `code` that is not in a system header. */
static bool find_line(const char *code, char *line, int size)
{
    Dl_info info;
    struct link_map *object;
    posix_spawn_file_actions_t actions;
    char program[32], offset[32];
    int ends[2];
    pid_t child;
    bool found = false;

    if (!dladdr1(code, &info, (void **)&object, RTLD_DL_LINKMAP) || pipe2(ends, O_CLOEXEC) != 0)
        return false;
    snprintf(program, sizeof program, "/proc/%d/exe", getpid());
    snprintf(offset, sizeof offset, "%#zx", (size_t)code - object->l_addr);
    char *arguments[] = {"addr2line", "-i", "-e", *object->l_name ? object->l_name : program, offset, NULL};
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    bool started = posix_spawnp(&child, arguments[0], &actions, NULL, arguments, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);

    FILE *answer = fdopen(ends[0], "r");
    while (answer && !found && fgets(line, size, answer)) {
        /* It ends with ":LINE", and perhaps " (discriminator N)". */
        char *colon = strrchr(line, ':'), *end = NULL;
        if (colon && strtol(colon + 1, &end, 10) > 0) {
            *colon = '\0';
            found = line[0] == '/' && strncmp(line, "/usr/include/", strlen("/usr/include/")) != 0 &&
                    access(line, F_OK) == 0;
            *colon = ':';
            *end = '\0';
        }
    }
    if (answer)
        fclose(answer);
    if (started)
        waitpid(child, NULL, 0);
    return found;
}

/* Looks outward from the instruction that faulted, which may be in a library. */
static bool find_user_line(const ucontext_t *context, char *line, int size)
{
#ifdef __x86_64__
    uintptr_t instruction = context->uc_mcontext.gregs[REG_RIP];
#else
    uintptr_t instruction = context->uc_mcontext.pc;
#endif
    void *frames[MAX_FRAMES];
    int count = backtrace(frames, MAX_FRAMES), first = 0;

    while (first < count && (uintptr_t)frames[first] != instruction)
        first++;
    /* A caller's address is the one after its call. */
    for (int i = first; i < count; i++)
        if (find_line((char *)frames[i] - (i > first), line, size))
            return true;
    return false;
}

static void handle_fault(int number, siginfo_t *info, void *context)
{
    char line[4096];
    Block block = {0};

    if (info->si_code == SEGV_ACCERR) {
        LOCK();
        const Block *known = find_block(info->si_addr);
        if (known)
            block = *known;
    }
    if (block.type == cudaMemoryTypeDevice) {
        bool found = find_user_line(context, line, sizeof line);
        explain("%s%serror: host code touched device memory, at byte %td of a block of %zu. Only kernels can use it; "
                "copy it with cudaMemcpy, or allocate it with cudaMallocManaged",
                found ? line : "", found ? ": " : "", (char *)info->si_addr - block.start, block.size);
    }
    if (previous.sa_flags & SA_SIGINFO) {
        previous.sa_sigaction(number, info, context);
    } else if (previous.sa_handler != SIG_DFL && previous.sa_handler != SIG_IGN) {
        previous.sa_handler(number);
    } else {
        signal(number, SIG_DFL);
        raise(number);
    }
}

void watch_host_access(void)
{
    static bool watching;

    if (!watching)
        sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = handle_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK},
                  &previous);
    watching = true;
}
