/* A thread inside run_guarded has a place to jump to, and the signal handler jumps there. The handler blocks nothing,
 * so there is no signal mask to save or restore. A thread's first call gives it a stack for the handler, unless it has
 * one, so that running out of stack is survived too. */
#include "runtime/guard.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>

enum { HANDLER_STACK_SIZE = 128 << 10 };

typedef struct Guard {
    sigjmp_buf *volatile escape;
    void *volatile address;
    char stack[HANDLER_STACK_SIZE];
} Guard;

/* A key, because the first use of a library's _Thread_local may allocate, which a handler must not. */
static pthread_key_t guard_key;
static pthread_once_t install_once = PTHREAD_ONCE_INIT;
static struct sigaction previous_segv, previous_bus;

static void pass_on(int number, siginfo_t *info, void *context)
{
    const struct sigaction *previous = number == SIGSEGV ? &previous_segv : &previous_bus;
    bool was_sent = info->si_code <= 0;

    if (previous->sa_handler == SIG_IGN && was_sent)
        return;
    if (previous->sa_handler == SIG_DFL || previous->sa_handler == SIG_IGN || previous->sa_flags & SA_RESETHAND) {
        /* A real fault happens again on return, now under the old action. */
        sigaction(number, previous, NULL);
        if (was_sent)
            raise(number);
    } else if (previous->sa_flags & SA_SIGINFO) {
        previous->sa_sigaction(number, info, context);
    } else {
        previous->sa_handler(number);
    }
}

static void on_fault(int number, siginfo_t *info, void *context)
{
    Guard *guard = pthread_getspecific(guard_key);
    bool is_real = info->si_code > 0;

    /* A handler installed after this one, such as Python's faulthandler, hands a fault on by raising it again. */
    if (guard && guard->escape && (is_real || info->si_code == SI_TKILL)) {
        guard->address = is_real ? info->si_addr : NULL;
        siglongjmp(*guard->escape, 1);
    }
    pass_on(number, info, context);
}

static void free_guard(void *argument)
{
    Guard *guard = argument;
    stack_t stack;

    if (sigaltstack(NULL, &stack) == 0 && stack.ss_sp == guard->stack)
        sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    free(guard);
}

static void install(void)
{
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK};

    pthread_key_create(&guard_key, free_guard);
    sigaction(SIGSEGV, &action, &previous_segv);
    sigaction(SIGBUS, &action, &previous_bus);
}

static Guard *thread_guard(void)
{
    stack_t stack;

    pthread_once(&install_once, install);
    Guard *guard = pthread_getspecific(guard_key);
    if (guard || !(guard = malloc(sizeof *guard)))
        return guard;
    guard->escape = NULL;
    if (sigaltstack(NULL, &stack) == 0 && stack.ss_flags & SS_DISABLE)
        sigaltstack(&(stack_t){.ss_sp = guard->stack, .ss_size = sizeof guard->stack}, NULL);
    pthread_setspecific(guard_key, guard);
    return guard;
}

bool run_guarded(void (*work)(void *), void *argument, void **fault_address)
{
    Guard *volatile guard = thread_guard();
    sigjmp_buf escape;

    if (!guard) {
        work(argument);
        return true;
    }
    sigjmp_buf *outer = guard->escape;
    if (sigsetjmp(escape, 0)) {
        guard->escape = outer;
        *fault_address = guard->address;
        return false;
    }
    guard->escape = &escape;
    work(argument);
    guard->escape = outer;
    return true;
}
