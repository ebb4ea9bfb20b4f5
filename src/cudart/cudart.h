/* The CUDA runtime API, answered by the sim through eft.h alone.
 *
 * One lock guards all of its state. A call holds the lock from ENTER until it returns, except while it waits for the
 * device, so threads wait side by side. Errors are recorded for cudaGetLastError where they arise. */
#pragma once

#include "base/status.h"
#include "base/util.h"
#include "cudart/abi.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#define API __attribute__((visibility("default")))
#define ALIAS(name, function) API __typeof__(function) name __attribute__((alias(#function)))

enum {
    MAX_THREADS = 1024,               /* of a block */
    DEFAULT_SHARED_MEMORY = 48 << 10, /* a block may use more once its kernel opts in */
    MAX_PITCH = INT32_MAX
};

// clang-format off
#define MAX_GRID {INT32_MAX, 65535, 65535}
#define MAX_BLOCK {MAX_THREADS, MAX_THREADS, 64}
// clang-format on

/* state.c */

extern eft_device *sim;
extern _Thread_local cudaError_t last_error;

int lock_runtime(void);
void unlock_runtime(const int *scope);
/* Ends a call that found some work complete: shows what kernels printed, and reports any fault. */
cudaError_t check_finished(void);
/* Runs `wait` with the lock released, and then check_finished. */
cudaError_t wait_for(eft_status (*wait)(void *), void *argument);
/* Opens the sim if this is the first call. */
cudaError_t open_device(void);
/* Likewise, and fails if a kernel has faulted. */
cudaError_t use_device(void);
/* CUDA's word for a status of Eft's. A failure that the code alone does not explain is printed. */
cudaError_t translate(eft_status status);
/* Likewise for what a wait or a query found. Any failure is a fault, since the work queued after it was skipped. */
cudaError_t translate_outcome(eft_status status);
void forget_fault(void);
/* Whether this process opened the device. A forked child has none of its threads. */
bool is_owner(void);
/* Prints a line for the user on the standard error stream, with C++ names made readable. */
void explain(const char *format, ...) PRINTF_LIKE(1, 2);
/* Says why a launch was refused. It is shown at exit unless the program has asked for the error by then. */
void note_refusal(const char *kernel, const char *reason);
void keep_output(const char *text, size_t length);
void show_output(void);
/* Set while a program's own callback runs, which may not call CUDA. */
extern _Thread_local bool in_callback;

/* Keeps `error` for the thread's cudaGetLastError, and gives it back. */
static inline cudaError_t record(cudaError_t error)
{
    return last_error = error;
}

#define CHECK(call) \
    do { \
        cudaError_t error_ = (call); \
        if (error_ != cudaSuccess) \
            return error_; \
    } while (0)
#define CHECK_EFT(call) CHECK(translate(call))
#define REQUIRE(condition, error) \
    do { \
        if (!(condition)) \
            return record(error); \
    } while (0)

/* Holds the lock until the end of the scope. It nests. */
#define LOCK() const int scope_ __attribute__((cleanup(unlock_runtime), unused)) = lock_runtime()
/* Starts a call that needs a working device. */
#define ENTER() \
    LOCK(); \
    CHECK(use_device())

/* Starts the definition of a call that uses the default stream. Under `--default-stream per-thread`, nvcc adds `suffix`
 * to the name, and that twin is defined here too. */
#define STREAM_API(name, suffix, arguments, ...) \
    API cudaError_t name(__VA_ARGS__); \
    API cudaError_t name##_##suffix(__VA_ARGS__) \
    { \
        default_is_per_thread = true; \
        cudaError_t error = name arguments; \
        default_is_per_thread = false; \
        return error; \
    } \
    API cudaError_t name(__VA_ARGS__)

/* For tsearch trees whose items start with the pointer that is their key. */
int compare_keys(const void *a, const void *b);

/* The item of a tsearch tree that equals `key`, or NULL. */
static inline void *tree_find(void *const *tree, const void *key, int (*compare)(const void *, const void *))
{
    void **node = tfind(key, tree, compare);
    return node ? *node : NULL;
}

/* device.c */

cudaError_t check_device(int device);
int device_capability(void);

/* stream.c */

extern _Thread_local bool default_is_per_thread;

/* The queue behind a stream, made to wait for all that CUDA orders before the stream's next piece of work. */
cudaError_t next_on_stream(cudaStream_t handle, eft_stream **queue);
cudaError_t wait_for_queue(eft_stream *queue);
cudaError_t wait_for_device(void);
/* Asking also finds any fault that a stream has met. */
int count_busy_streams(void);
void destroy_streams(void);

/* memory.c */

/* A range of memory that kernels can reach. */
typedef struct Block {
    char *start;
    size_t size;
    enum { ALLOCATED, FREED, REGISTERED, VARIABLE } origin;
    enum cudaMemoryType type;
    unsigned flags;
    struct CUmemPoolHandle_st *pool; /* of a stream-ordered allocation */
} Block;

static inline bool block_holds(const Block *block, const void *start, size_t size)
{
    return size <= block->size - (size_t)((const char *)start - block->start);
}

/* NULL for ordinary host memory. */
Block *find_block(const void *address);
cudaError_t add_block(Block block);
void remove_block(Block *block);
cudaError_t allocate_block(void **memory, size_t size, enum cudaMemoryType type, unsigned flags);
/* The host memory that cudaHostRegister has opened to kernels. */
const eft_array *registered_memory(size_t *count);
void free_blocks(void);

/* pool.c */

/* Takes a block out of its pool's count. */
void leave_pool(Block *block);
/* Frees the memory given to cudaFreeAsync, if the device is idle. */
void collect_freed(void);

/* module.c */

typedef struct Module Module;

/* A kernel or a variable, known to the program by the address of its stand-in on the host. */
typedef struct Symbol {
    const void *host;
    const char *name;
    Module *module;
    struct Symbol *next; /* in the module */
    enum { KERNEL, DEVICE_VARIABLE, MANAGED_VARIABLE } kind;

    /* The rest is set on first use. */
    void *address;
    size_t size;
    eft_entry *entry;
    eft_entry_info info;
    int max_dynamic_shared_memory, carveout;
    cudaError_t error; /* why the kernel cannot be built */
} Symbol;

/* As translate, and remembers a failure to build the kernel, so that it is explained once. */
cudaError_t translate_for(Symbol *kernel, eft_status status);
cudaError_t find_kernel(const void *host, Symbol **result);
cudaError_t find_variable(const void *host, Symbol **result);
/* The newest architecture that the program's PTX is written for, as 80. */
int program_capability(void);
/* Gives every variable its initial value again. */
cudaError_t reset_modules(void);

/* fatbin.c */

typedef struct Program {
    const char **texts; /* the PTX of each source file; the array is the caller's to free */
    size_t count;
    int capability; /* the newest that any text is for */
    size_t newest;  /* the index of such a text */
} Program;

/* Returns NULL, or why the wrapper that nvcc registered holds nothing that can be run. */
const char *read_fat_binary(const void *registered, Program *program);

/* link.c */

/* The files' PTX as one module, for the caller to free. NULL if memory runs out. */
char *link_ptx(const Program *program);

/* missing.c */

/* Says that Eft lacks `feature`, and fails. */
cudaError_t unsupported(const char *feature);

/* host_access.c */

/* From now on, host code that touches device memory is told so before it stops. */
void watch_host_access(void);
