/* What is particular to the CPU: when the pool and the host's pause are used, and faults. Needs EFT_NUM_THREADS=4. */
#include "check.h"

#include <dirent.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, BLOCK = 256, LARGE = 1 << 22 };

static const eft_function increment = {"def increment(x):\n"
                                       "    i = program_id(0) * 256 + arange(0, 256)\n"
                                       "    store(x + i, load(x + i) + 1)\n",
                                       "increment.py", 1};

/* Every program waits until all have arrived. */
static const eft_function meet = {"def meet(arrived, n):\n"
                                  "    atomic_add(arrived, 1)\n"
                                  "    while atomic_add(arrived, 0) < n:\n"
                                  "        pass\n",
                                  "meet.py", 1};

static _Thread_local int pauses, resumes;
static eft_device *cpu;

static eft_status look_up(void *state, void *scope, const char *name, eft_value *result)
{
    (void)state, (void)scope;
    for (size_t i = 0; (result->string = eft_builtin_name(i)); i++)
        if (!strncmp(result->string, "language.", 9) && !strcmp(result->string + 9, name)) {
            result->kind = EFT_BUILTIN;
            return EFT_OK;
        }
    return EFT_NOT_FOUND;
}

static void *on_pause(void *state)
{
    CHECK(pauses++ == resumes);
    return state;
}

static void on_resume(void *state, void *paused)
{
    CHECK(paused == state && ++resumes == pauses);
}

static eft_kernel *create(const eft_function *function)
{
    eft_kernel *kernel;

    OK(eft_kernel_create(&(eft_host){look_up, .pause = on_pause, .resume = on_resume, .state = &cpu}, function,
                         &kernel));
    return kernel;
}

static eft_status launch(eft_kernel *kernel, int64_t programs, const eft_value *arguments, size_t count)
{
    return eft_launch(kernel, &(eft_launch_config){cpu, NULL, {programs, 1, 1}}, arguments, count, NULL);
}

static int thread_count(void)
{
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;

    CHECK(tasks);
    for (struct dirent *entry; (entry = readdir(tasks));)
        count += *entry->d_name != '.';
    closedir(tasks);
    return count;
}

static void *increment_large(void *kernel)
{
    int32_t *x = allocate(cpu, EFT_MEMORY_DEVICE, LARGE * sizeof *x);

    memset(x, 0, LARGE * sizeof *x);
    for (int i = 0; i < 10; i++)
        OK(launch(kernel, LARGE / BLOCK, ARGUMENTS(INTS(x, LARGE))));
    for (int i = 0; i < LARGE; i++)
        CHECK(x[i] == 10);
    OK(eft_free(cpu, x));
    return NULL;
}

static void test_small_and_large(eft_kernel *kernel)
{
    _Alignas(16) int32_t x[BLOCK] = {0};
    int before = thread_count();

    OK(launch(kernel, 1, ARGUMENTS(INTS(x, BLOCK))));
    CHECK(pauses == 1);
    OK(launch(kernel, 1, ARGUMENTS(INTS(x, BLOCK))));
    CHECK(pauses == 1 && thread_count() == before && x[BLOCK - 1] == 2);
    increment_large(kernel);
    /* One is for loading the variant for large grids. */
    CHECK(pauses == 12 && resumes == 12 && thread_count() >= before + THREADS - 1);
}

static void *meet_often(void *kernel)
{
    for (int i = 0; i < 5; i++) {
        _Alignas(16) int32_t arrived = 0;
        OK(launch(kernel, THREADS, ARGUMENTS(INTS(&arrived, 1), INTEGER(THREADS))));
        CHECK(arrived == THREADS);
    }
    return NULL;
}

/* Some callers find the pool busy, and the process forks meanwhile. */
static void test_contention(eft_kernel *kernel)
{
    eft_kernel *meeting = create(&meet);
    pthread_t threads[4];
    int outcome;

    meet_often(meeting);
    for (size_t i = 0; i < COUNT(threads); i++)
        CHECK(!pthread_create(&threads[i], NULL, i % 2 ? meet_often : increment_large, i % 2 ? meeting : kernel));
    pid_t child = fork();
    if (child == 0) {
        increment_large(kernel);
        meet_often(meeting);
        _exit(0);
    }
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    CHECK(waitpid(child, &outcome, 0) == child && outcome == 0);
    eft_kernel_destroy(meeting);
}

static sigjmp_buf own_escape;

static void own_handler(int number)
{
    siglongjmp(own_escape, number);
}

static void test_faults(eft_kernel *kernel)
{
    size_t size = LARGE * sizeof(int32_t);
    int32_t *x = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    eft_value unknown = {EFT_ARRAY, .array = {x, .element = {EFT_INT32}}};

    CHECK(x != MAP_FAILED && mprotect(x + LARGE / 4, size / 4 * 3, PROT_NONE) == 0);
    for (int i = 0; i < 5; i++) {
        FAILS(launch(kernel, LARGE / BLOCK, ARGUMENTS(INTS(x, 1000))), EFT_KERNEL_FAULT, "increment.py:3:");
        SAYS("program (3, 0, 0) loads element 1000 of 'x', out of bounds: its storage holds elements 0 to 999");
        FAILS(launch(kernel, LARGE / BLOCK, &unknown, 1), EFT_KERNEL_FAULT, "increment.py:3:");
        SAYS("program (4096, 0, 0) loads element 1048576 of 'x'");
    }
    FAILS(launch(kernel, 1, ARGUMENTS(INTS(NULL, 0))), EFT_KERNEL_FAULT, "'x', which is empty");
    /* Storage that is not what it claims to be. */
    CHECK(launch(kernel, LARGE / BLOCK, ARGUMENTS(INTS(x, LARGE))) == EFT_KERNEL_FAULT);

    if (!sigsetjmp(own_escape, 1)) {
        *(volatile int32_t *)&x[LARGE - 1] = 1;
        CHECK(!"the program's own fault goes to its own handler");
    }
    munmap(x, size);
}

int main(void)
{
    signal(SIGSEGV, own_handler);
    cpu = open_device("cpu");
    CHECK(eft_device_describe(cpu)->multiprocessors == THREADS);
    eft_kernel *kernel = create(&increment);
    test_small_and_large(kernel);
    test_contention(kernel);
    test_faults(kernel);
    eft_kernel_destroy(kernel);
    return 0;
}
