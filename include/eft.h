/* Eft: compile and launch Triton kernels on CPUs and NVIDIA GPUs.
 *
 * Every call that can fail returns a status, and leaves a message for eft_error_message(). The library never exits or
 * aborts. Calls are thread-safe, except that an object must not be destroyed while another thread uses it. */
#ifndef EFT_H
#define EFT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* Status */

typedef enum eft_status {
    EFT_OK,
    EFT_NOT_READY,        /* a query found work still running; not a failure */
    EFT_NOT_FOUND,        /* no kernel, variable or name is called that */
    EFT_BAD_ARGUMENT,     /* the call's own arguments: a grid, a type, a read-only array */
    EFT_COMPILE_ERROR,    /* the kernel's source; the message points at the line */
    EFT_KERNEL_FAULT,     /* a running kernel went wrong, as by an access outside its arrays */
    EFT_OUT_OF_MEMORY,    /* on the host or the device */
    EFT_OUT_OF_RESOURCES, /* the kernel needs more shared memory or registers than the device has */
    EFT_DEVICE_ERROR,     /* the driver is missing or failed */
    EFT_TOOL_ERROR,       /* the C compiler is missing or failed */
    EFT_STATIC_ASSERTION, /* a tl.static_assert refuses these constants */
    EFT_INTERRUPTED       /* eft_interrupt ended the launch */
} eft_status;

/* Describes this thread's latest failure. Valid until its next one. */
const char *eft_error_message(void);
const char *eft_version(void);

/* Devices */

typedef struct eft_device eft_device;

typedef enum eft_device_kind {
    EFT_DEVICE_CPU,
    EFT_DEVICE_CUDA,
    EFT_DEVICE_SIM /* runs PTX on the CPU */
} eft_device_kind;

typedef struct eft_device_info {
    eft_device_kind kind;
    int index;
    const char *name;     /* "NVIDIA H100", or the processor's model */
    const char *target;   /* what code is generated for: "sm_90", "avx512" */
    int capability;       /* 90 for sm_90; 0 on the CPU */
    int multiprocessors;  /* on the CPU, its threads */
    size_t memory;        /* in bytes */
    size_t shared_memory; /* the most that one block may use */
} eft_device_info;

/* `name` is "cpu", "sim", "cuda" or "cuda:N". NULL gives the device for host arrays: $EFT_DEVICE, or else the CPU.
 * Devices last as long as the process. */
eft_status eft_device_open(const char *name, eft_device **device);
const eft_device_info *eft_device_describe(const eft_device *device);
/* Waits for all of the device's streams. */
eft_status eft_device_synchronize(eft_device *device);

typedef enum eft_fault {
    EFT_FAULT_OTHER,
    EFT_FAULT_ADDRESS,
    EFT_FAULT_ALIGNMENT,
    EFT_FAULT_ASSERT,
    EFT_FAULT_TRAP,
    EFT_FAULT_DEADLOCK /* or a divergent barrier */
} eft_fault;

/* The kind of the latest EFT_KERNEL_FAULT on a GPU or the sim. */
eft_fault eft_device_fault(const eft_device *device);
/* 0 when there is no driver. */
int eft_cuda_device_count(void);

/* The C compiler that builds CPU code, and its version, as one line. */
eft_status eft_c_compiler(const char **description);
/* NULL when no folder is usable; kernels are then cached in memory only. */
const char *eft_cache_folder(void);
/* A caller's own finding, such as an autotuner's choice, kept with the cached code and evicted like it. Reading gives
 * EFT_NOT_FOUND if there is none, or if it does not fit in `size` bytes. */
eft_status eft_note_write(const char *key, const char *text);
eft_status eft_note_read(const char *key, char *text, size_t size);

/* Streams and events */

/* Work on one stream runs in order. On a GPU an eft_stream is a CUstream, so a caller's own may be passed, and NULL is
 * CUDA's default stream. On the other devices NULL means at once, on the calling thread. A fault in queued work is
 * reported by the next call that waits for it. */
typedef struct eft_stream eft_stream;
typedef struct eft_event eft_event;

eft_status eft_stream_create(eft_device *device, eft_stream **stream);
eft_status eft_stream_destroy(eft_device *device, eft_stream *stream);
eft_status eft_stream_synchronize(eft_device *device, eft_stream *stream);
eft_status eft_stream_query(eft_device *device, eft_stream *stream);
/* Whether the stream's work goes into a CUDA graph instead of running, so that it cannot be waited for. */
eft_status eft_stream_is_capturing(eft_device *device, eft_stream *stream, bool *is_capturing);
/* Holds later work on `stream` until the event's latest record is reached. */
eft_status eft_stream_wait(eft_device *device, eft_stream *stream, eft_event *event);
/* Calls `callback` on some thread, in stream order. It must not call Eft. */
eft_status eft_stream_call(eft_device *device, eft_stream *stream, void (*callback)(void *), void *argument);

eft_status eft_event_create(eft_device *device, eft_event **event);
eft_status eft_event_destroy(eft_device *device, eft_event *event);
eft_status eft_event_record(eft_device *device, eft_event *event, eft_stream *stream);
eft_status eft_event_synchronize(eft_device *device, eft_event *event);
eft_status eft_event_query(eft_device *device, eft_event *event);
eft_status eft_event_seconds(eft_device *device, eft_event *start, eft_event *end, double *seconds);

/* Memory */

typedef enum eft_memory_kind {
    EFT_MEMORY_DEVICE, /* for kernels and copies alone, except on the CPU */
    EFT_MEMORY_PINNED, /* host memory that kernels can reach */
    EFT_MEMORY_MANAGED /* moves to whichever side uses it */
} eft_memory_kind;

eft_status eft_allocate(eft_device *device, eft_memory_kind kind, size_t size, void **memory);
eft_status eft_free(eft_device *device, void *memory);
/* Either side may be in host or device memory. Both calls are queued on `stream`. */
eft_status eft_copy(eft_device *device, eft_stream *stream, void *to, const void *from, size_t size);
eft_status eft_fill(eft_device *device, eft_stream *stream, void *memory, uint8_t byte, size_t size);

typedef struct eft_memory_info {
    eft_memory_kind kind;
    void *start;
    size_t size;
} eft_memory_info;

/* Finds the allocation or PTX variable that holds `address`, on a GPU or the sim. Else gives EFT_NOT_FOUND. */
eft_status eft_memory_describe(eft_device *device, const void *address, eft_memory_info *info);

/* Values: the arguments of a launch, and what a host says of the names that a kernel uses */

typedef enum eft_scalar {
    EFT_VOID,
    EFT_INT1,
    EFT_INT8,
    EFT_INT16,
    EFT_INT32,
    EFT_INT64,
    EFT_UINT8,
    EFT_UINT16,
    EFT_UINT32,
    EFT_UINT64,
    EFT_FLOAT8E4,
    EFT_FLOAT8E5,
    EFT_FLOAT8E4B15, /* four exponent bits with a bias of 15, and neither infinity nor NaN */
    EFT_FLOAT16,
    EFT_BFLOAT16,
    EFT_FLOAT32,
    EFT_FLOAT64
} eft_scalar;

typedef struct eft_type {
    uint8_t scalar;      /* an eft_scalar */
    uint8_t indirection; /* 1 for a pointer to the scalar, 2 for a pointer to that */
} eft_type;

/* Triton's spelling: "fp32", "i64". NULL past the last scalar. */
const char *eft_scalar_name(eft_scalar scalar);

typedef enum eft_kind {
    EFT_NONE,
    EFT_BOOL,     /* .integer */
    EFT_INTEGER,  /* .integer */
    EFT_UNSIGNED, /* .integer, read as uint64_t: for values from 2^63 */
    EFT_REAL,     /* .real */
    EFT_ARRAY,    /* .array */
    EFT_TUPLE,    /* .tuple */
    EFT_STRING,   /* .string, in UTF-8 */
    EFT_TYPE,     /* .type */
    EFT_BUILTIN,  /* .string: one of eft_builtin_name()'s, or of Python's own, as "builtins.min" */
    EFT_FUNCTION, /* .function: written in the kernel language */
    EFT_OBJECT    /* .object: the host's own, such as a module, which kernels use through eft_host */
} eft_kind;

typedef struct eft_array {
    void *data;
    /* The allocation that `data` lies in. NULL if unknown, which costs speed and exact bounds errors. */
    void *storage;
    size_t storage_size;
    eft_type element;
    bool read_only;
} eft_array;

typedef struct eft_function {
    const char *source; /* from its first decorator or its `def`, indented as in the file */
    const char *path;   /* for messages */
    int first_line;
    void *scope; /* given back to eft_host.lookup */
} eft_function;

typedef struct eft_value {
    eft_kind kind;
    bool is_constexpr; /* compile this in, whatever the parameter's annotation */
    union {
        int64_t integer;
        double real;
        eft_array array;
        struct {
            const struct eft_value *items;
            size_t count;
            const char *const *names; /* of a named tuple's fields, or NULL */
        } tuple;
        const char *string;
        eft_type type;
        const eft_function *function; /* equal addresses mean equal functions, for as long as the kernel lives */
        void *object;                 /* likewise */
    };
} eft_value;

/* The dotted names that the language defines, as "language.load" or "cdiv". NULL past the last. */
const char *eft_builtin_name(size_t index);

/* Answers for the program around a kernel. What a callback returns must last until the call that asked is over.
 * EFT_NOT_FOUND means that there is no such name; with any other failure, `result` may hold a string that says why. */
typedef struct eft_host {
    /* A global or closure variable of the function with this scope. ":x" asks for the annotation of its parameter x,
     * which is otherwise read from the source. */
    eft_status (*lookup)(void *state, void *scope, const char *name, eft_value *result);
    eft_status (*attribute)(void *state, void *object, const char *name, eft_value *result);
    /* names[i] is NULL for a positional argument. */
    eft_status (*call)(void *state, void *object, const eft_value *arguments, const char *const *names, size_t count,
                       eft_value *result);
    /* Optional. They bracket long work that needs no callback, so that an interpreter can drop its lock. */
    void *(*pause)(void *state);
    void (*resume)(void *state, void *paused);
    void *state;
    /* Optional. Before a compile fails for using an integer as a pointer, this names each parameter that is a term of
     * it. The host may know the array at that address, and launch again with it. */
    void (*used_as_address)(void *state, const char *parameter);
} eft_host;

/* Kernels */

typedef struct eft_module eft_module;   /* a Python file */
typedef struct eft_kernel eft_kernel;   /* one function of it */
typedef struct eft_variant eft_variant; /* a kernel's code for one device and one kind of arguments */

/* Takes the file's imports, constants and @jit functions, and runs nothing. `source` is copied. */
eft_status eft_module_create(const char *source, const char *path, eft_module **module);
void eft_module_destroy(eft_module *module);
/* NULL past the last. */
const char *eft_module_kernel_name(const eft_module *module, size_t index);
/* The kernel belongs to the module. */
eft_status eft_module_kernel(eft_module *module, const char *name, eft_kernel **kernel);

/* For interpreters. `host` is copied; `function` must outlive the kernel. Nothing is parsed until the first use. If an
 * answer of the host changes, make a new kernel. */
eft_status eft_kernel_create(const eft_host *host, const eft_function *function, eft_kernel **kernel);
void eft_kernel_destroy(eft_kernel *kernel);
/* Stops a parameter's alignment, and unless `alignment_only` its sign and its being 1, from selecting a variant. */
eft_status eft_kernel_generalize(eft_kernel *kernel, size_t parameter, bool alignment_only);

/* All zero gives the defaults. */
typedef struct eft_options {
    int num_warps;
    int num_stages;
    int max_registers;
    int capability; /* generate PTX for this older GPU, as 75, instead of the device's own */
    bool no_fp_fusion;
    bool debug;          /* check the kernel's assertions, and its integers for overflow; as does TRITON_DEBUG=1 */
    bool allow_overflow; /* even then */
} eft_options;

typedef struct eft_launch_config {
    eft_device *device;
    eft_stream *stream;
    int64_t grid[3]; /* programs along each axis; unused axes are 1 */
    eft_options options;
} eft_launch_config;

/* Takes one value for each of the kernel's parameters, compiles if it must, and queues the programs.
 * `variant`, unless NULL, receives the code that ran. Variants belong to the kernel. */
eft_status eft_launch(eft_kernel *kernel, const eft_launch_config *config, const eft_value *arguments, size_t count,
                      eft_variant **variant);
/* Generates the code that eft_launch would run, without building, loading or running it. */
eft_status eft_compile(eft_kernel *kernel, const eft_launch_config *config, const eft_value *arguments, size_t count,
                       eft_variant **variant);

/* For a signal handler. Ends the launch that this thread is running on the CPU or the sim, if there is one, and leaves
 * its arrays partly written. */
void eft_interrupt(void);

typedef struct eft_variant_info {
    const char *name;
    const char *ir;
    const char *code; /* C for the CPU, otherwise PTX */
    int threads;      /* of one block; 0 on the CPU */
    int registers;    /* of one thread, once it has been loaded on a GPU */
    size_t shared_memory;
    size_t local_memory; /* of one thread, in bytes, once it has been loaded on a GPU */
    const uint8_t *uses; /* for each parameter, what the code may do to its arrays: EFT_READS | EFT_WRITES */
} eft_variant_info;

enum { EFT_READS = 1, EFT_WRITES = 2 };

/* Builds and loads the code, as its first launch would. Threads may do so for many variants at once. */
eft_status eft_variant_load(eft_variant *variant);
eft_status eft_variant_describe(eft_variant *variant, eft_variant_info *info);

/* PTX from any compiler, on a GPU or the sim */

typedef struct eft_ptx eft_ptx;
typedef struct eft_entry eft_entry; /* one of its kernels */

typedef struct eft_entry_info {
    int registers;
    int max_threads;
    int capability; /* of the PTX's .target */
    size_t static_shared_memory;
    size_t local_memory;
} eft_entry_info;

typedef struct eft_entry_config {
    eft_stream *stream;
    uint32_t grid[3];
    uint32_t block[3];
    size_t dynamic_shared_memory;
    /* For the sim: ordinary host memory that the kernel may reach too. An array with no storage allows all of it. */
    const eft_array *host_arrays;
    size_t host_array_count;
    /* For the sim: receives the text of each printf, on any thread. NULL writes it to standard output. */
    void (*print)(const char *text, size_t length);
    bool cooperative; /* the blocks may wait for each other */
} eft_entry_config;

eft_status eft_ptx_create(eft_device *device, const char *text, eft_ptx **ptx);
void eft_ptx_destroy(eft_ptx *ptx);
eft_status eft_ptx_variable(eft_ptx *ptx, const char *name, void **address, size_t *size);
/* The entry belongs to `ptx`. */
eft_status eft_ptx_entry(eft_ptx *ptx, const char *name, eft_entry **entry);
eft_status eft_entry_describe(eft_entry *entry, eft_entry_info *info);
/* `parameters` points at each parameter's value, as for cuLaunchKernel. */
eft_status eft_entry_launch(eft_entry *entry, const eft_entry_config *config, void *const *parameters);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
