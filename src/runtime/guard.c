/* A thread inside run_guarded has a place to jump to, and the signal handler jumps there. The handler blocks nothing,
 * so there is no signal mask to save or restore. A thread's first call gives it a stack for the handler, unless it has
 * one, so that running out of stack is survived too.
 *
 * An interrupt takes away the right to execute the kernel's code. Each of its threads then faults, and only in that
 * code, never in the C library with a lock held; and kernels need no checks. Other launches may share the code, so
 * they retry any fault that an interrupt may have caused. A real one happens again afterwards. */
#include "runtime/guard.h"

#include "base/float_mode.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { HANDLER_STACK_SIZE = 128 << 10 };

typedef struct Guard {
    sigjmp_buf *volatile escape;
    void *volatile address;
    const Interruptible *volatile working_for;
    Interruptible *volatile waiting_for; /* the launch that this thread made */
    volatile unsigned epoch;             /* when the work began, or last retried */
    char stack[HANDLER_STACK_SIZE];
} Guard;

/* A key, because the first use of a library's _Thread_local may allocate, which a handler must not. */
static pthread_key_t guard_key;
static pthread_once_t install_once = PTHREAD_ONCE_INIT;
static struct sigaction previous_segv, previous_bus;
/* Rises as an interrupt begins and as it ends, so it is odd during one. */
static atomic_uint epoch;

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
        unsigned now = epoch;
        if (!guard->working_for->is_interrupted && (now % 2 || now != guard->epoch)) {
            guard->epoch = now;
            return;
        }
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

__attribute__((constructor)) static void create_guard_key(void)
{
    pthread_key_create(&guard_key, free_guard);
}

static void install(void)
{
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK};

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
    guard->waiting_for = NULL;
    if (sigaltstack(NULL, &stack) == 0 && stack.ss_flags & SS_DISABLE)
        sigaltstack(&(stack_t){.ss_sp = guard->stack, .ss_size = sizeof guard->stack}, NULL);
    pthread_setspecific(guard_key, guard);
    return guard;
}

static bool run_with_escape(Guard *guard, void (*work)(void *), void *argument)
{
    sigjmp_buf escape;

    if (sigsetjmp(escape, 0)) {
        guard->escape = NULL;
        return false;
    }
    guard->escape = &escape;
    work(argument);
    guard->escape = NULL;
    return true;
}

bool run_guarded(const Interruptible *launch, void (*work)(void *), void *argument, void **fault_address)
{
    Guard *guard = thread_guard();
    uint64_t callers_mode = swap_float_mode(STANDARD_FLOAT_MODE);
    bool has_finished = true;

    if (guard) {
        guard->working_for = launch;
        guard->epoch = epoch;
        if (!(has_finished = run_with_escape(guard, work, argument)))
            *fault_address = guard->address;
    } else {
        work(argument);
    }
    swap_float_mode(callers_mode);
    return has_finished;
}

void begin_interruptible(Interruptible *launch, const NativeCode *code)
{
    Guard *guard = thread_guard();

    launch->code = native_pages(code);
    if (guard)
        guard->waiting_for = launch;
}

eft_status end_interruptible(Interruptible *launch, eft_status status)
{
    Guard *guard = pthread_getspecific(guard_key);

    if (guard)
        guard->waiting_for = NULL;
    if (!launch->is_interrupted)
        return status;
    launch->is_interrupted = false;
    mprotect(launch->code.start, launch->code.size, PROT_READ | PROT_EXEC);
    epoch++;
    return set_error(EFT_INTERRUPTED, "the kernel was interrupted");
}

void eft_interrupt(void)
{
    Guard *guard = pthread_getspecific(guard_key);
    Interruptible *launch = guard ? guard->waiting_for : NULL;
    unsigned between_interrupts = epoch & ~1u;

    if (launch && atomic_compare_exchange_strong(&epoch, &between_interrupts, between_interrupts + 1)) {
        launch->is_interrupted = true;
        mprotect(launch->code.start, launch->code.size, PROT_READ);
    }
}
