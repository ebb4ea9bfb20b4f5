#include "runtime/thread.h"

#include <signal.h>
#include <string.h>
#include <time.h>

enum { STACK_SIZE = 8 << 20 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t unclaimed = PTHREAD_COND_INITIALIZER;
static unsigned generation = 1;

void runtime_lock(void)
{
    pthread_mutex_lock(&lock);
}

void runtime_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

void runtime_wait(pthread_cond_t *condition)
{
    pthread_cond_wait(condition, &lock);
}

static void enter_child(void)
{
    generation++;
    pthread_cond_init(&unclaimed, NULL);
    runtime_unlock();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(runtime_lock, runtime_unlock, enter_child);
}

unsigned process_generation(void)
{
    return generation;
}

void claim(Claim *claim)
{
    runtime_lock();
    while (claim->holder == generation)
        runtime_wait(&unclaimed);
    claim->holder = generation;
    runtime_unlock();
}

void unclaim(Claim *claim)
{
    runtime_lock();
    claim->holder = 0;
    pthread_cond_broadcast(&unclaimed);
    runtime_unlock();
}

eft_status start_thread(pthread_t *thread, void *(*work)(void *), void *argument)
{
    sigset_t blocked, callers;
    pthread_attr_t attributes;

    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_sigmask(SIG_SETMASK, &blocked, &callers);
    int error = pthread_create(thread, &attributes, work, argument);
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    pthread_attr_destroy(&attributes);
    return error ? set_error(EFT_OUT_OF_MEMORY, "cannot start a thread: %s", strerror(error)) : EFT_OK;
}

int64_t monotonic_nanoseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}
