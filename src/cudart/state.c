/* What every call shares: the lock, the device, errors, and the text that kernels print.
 *
 * As in CUDA, an error stays with its thread until cudaGetLastError takes it, and a kernel's fault is found by a call
 * that waits and then fails every call that needs the device. */
#include "cudart/cudart.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

eft_device *sim;
_Thread_local cudaError_t last_error;
_Thread_local bool in_callback;

static pthread_mutex_t runtime_lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int lock_depth;
static cudaError_t fault;
static pid_t owner; /* the process that opened the device */
static char *unread_refusal;

static struct {
    pthread_mutex_t lock;
    FILE *file;
    char *text;
    size_t length;
} output = {PTHREAD_MUTEX_INITIALIZER};

int lock_runtime(void)
{
    if (lock_depth++ == 0)
        pthread_mutex_lock(&runtime_lock);
    return 0;
}

void unlock_runtime(const int *scope)
{
    (void)scope;
    if (--lock_depth == 0)
        pthread_mutex_unlock(&runtime_lock);
}

int compare_keys(const void *a, const void *b)
{
    uintptr_t left = (uintptr_t) * (void *const *)a, right = (uintptr_t) * (void *const *)b;
    return (left > right) - (left < right);
}

/* Messages */

/* From the C++ library, which nvcc links into every program. */
extern char *__cxa_demangle(const char *name, char *buffer, size_t *size, int *status) __attribute__((weak));

static void write_demangled(const char *text)
{
    static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";

    for (size_t length; *text; text += length) {
        length = MAX(strspn(text, letters), 1);
        char *name = __cxa_demangle && strncmp(text, "_Z", 2) == 0 ? strndup(text, length) : NULL;
        char *readable = name ? __cxa_demangle(name, NULL, NULL, NULL) : NULL;
        fwrite(readable ? readable : text, 1, readable ? strlen(readable) : length, stderr);
        free(readable);
        free(name);
    }
}

void explain(const char *format, ...)
{
    char *message;
    va_list arguments;

    va_start(arguments, format);
    int length = vasprintf(&message, format, arguments);
    va_end(arguments);
    if (length < 0)
        return;
    fflush(stdout);
    flockfile(stderr);
    fputs("eft: ", stderr);
    write_demangled(message);
    fputc('\n', stderr);
    funlockfile(stderr);
    free(message);
}

void note_refusal(const char *kernel, const char *reason)
{
    if (!unread_refusal && asprintf(&unread_refusal, "a launch of %s was refused: %s", kernel, reason) < 0)
        unread_refusal = NULL;
}

/* A GPU shows printed text when the host next waits, so that is when it appears here. */
void keep_output(const char *text, size_t length)
{
    pthread_mutex_lock(&output.lock);
    if (!output.file)
        output.file = open_memstream(&output.text, &output.length);
    fwrite(text, 1, length, output.file ? output.file : stdout);
    pthread_mutex_unlock(&output.lock);
}

void show_output(void)
{
    pthread_mutex_lock(&output.lock);
    if (output.file) {
        fclose(output.file);
        fwrite(output.text, 1, output.length, stdout);
        fflush(stdout);
        free(output.text);
        output.file = NULL;
    }
    pthread_mutex_unlock(&output.lock);
}

/* Points out the two mistakes that a GPU passes over in silence. */
__attribute__((destructor)) static void review_at_exit(void)
{
    /* Exiting must not wait for another thread's call, nor for one that a signal interrupted. */
    if (!is_owner() || pthread_mutex_trylock(&runtime_lock) != 0)
        return;
    if (unread_refusal)
        explain("%s. The program never asked; call cudaGetLastError() after a launch", unread_refusal);
    bool running = count_busy_streams() > 0;
    pthread_mutex_lock(&output.lock);
    bool unshown = output.file;
    pthread_mutex_unlock(&output.lock);
    if (!fault && (running || unshown))
        explain("the program ended without waiting for the device; call cudaDeviceSynchronize() first");
    pthread_mutex_unlock(&runtime_lock);
}

/* Errors */

static cudaError_t fault_error(void)
{
    switch (eft_device_fault(sim)) {
    case EFT_FAULT_ADDRESS: return cudaErrorIllegalAddress;
    case EFT_FAULT_ALIGNMENT: return cudaErrorMisalignedAddress;
    case EFT_FAULT_ASSERT: return cudaErrorAssert;
    default: return cudaErrorLaunchFailure;
    }
}

cudaError_t translate_outcome(eft_status status)
{
    if (status == EFT_OK || status == EFT_NOT_READY)
        return status == EFT_OK ? cudaSuccess : cudaErrorNotReady;
    if (!fault) {
        show_output();
        explain("%s", eft_error_message());
        fault = status == EFT_KERNEL_FAULT ? fault_error() : cudaErrorLaunchFailure;
    }
    return record(fault);
}

cudaError_t translate(eft_status status)
{
    if (status == EFT_OK)
        return cudaSuccess;
    REQUIRE(status != EFT_OUT_OF_MEMORY, cudaErrorMemoryAllocation);
    explain("%s", eft_error_message());
    switch (status) {
    case EFT_NOT_FOUND: return record(cudaErrorSymbolNotFound);
    case EFT_BAD_ARGUMENT: return record(cudaErrorInvalidValue);
    case EFT_COMPILE_ERROR: return record(cudaErrorInvalidPtx);
    case EFT_OUT_OF_RESOURCES: return record(cudaErrorLaunchOutOfResources);
    case EFT_TOOL_ERROR: return record(cudaErrorJitCompilerNotFound);
    default: return record(cudaErrorUnknown);
    }
}

void forget_fault(void)
{
    fault = last_error = cudaSuccess;
}

bool is_owner(void)
{
    return owner == getpid();
}

cudaError_t open_device(void)
{
    REQUIRE(!in_callback, cudaErrorNotPermitted);
    if (!sim) {
        CHECK_EFT(eft_device_open("sim", &sim));
        owner = getpid();
    }
    return cudaSuccess;
}

cudaError_t use_device(void)
{
    REQUIRE(!fault, fault);
    return open_device();
}

cudaError_t check_finished(void)
{
    show_output();
    collect_freed();
    /* The work may have waited for another queue, which alone reports its own fault. */
    count_busy_streams();
    return use_device();
}

cudaError_t wait_for(eft_status (*wait)(void *), void *argument)
{
    pthread_mutex_unlock(&runtime_lock);
    eft_status status = wait(argument);
    pthread_mutex_lock(&runtime_lock);
    CHECK(translate_outcome(status));
    return check_finished();
}

API cudaError_t cudaPeekAtLastError(void)
{
    LOCK();
    if (last_error) {
        free(unread_refusal);
        unread_refusal = NULL;
    }
    return fault ? fault : last_error;
}

API cudaError_t cudaGetLastError(void)
{
    cudaError_t error = cudaPeekAtLastError();
    last_error = cudaSuccess;
    return error;
}

API const char *cudaGetErrorName(cudaError_t error)
{
#define X(name, value, text) \
    if (error == (name)) \
        return #name;
    ERRORS(X)
#undef X
    return "unrecognized error code";
}

API const char *cudaGetErrorString(cudaError_t error)
{
#define X(name, value, text) \
    if (error == (name)) \
        return text;
    ERRORS(X)
#undef X
    return "unrecognized error code";
}
