/* Running PTX on the CPU: a kernel becomes C, and workers run its blocks. The caller supplies the C compiler, the
 * threads and global memory. */
#pragma once

#include "ptx/ptx.h"
#include "ptx/tensor.h"

#include <pthread.h>

enum { SIM_MAX_THREADS = 1024 };

typedef struct SimProgram SimProgram;

typedef struct SimKernel {
    const SimProgram *program;
    /* Defines the table `regions`, and behaves the same at any optimisation level. Needs -fno-strict-aliasing and
     * -ffp-contract=off. */
    const char *source;
    uint32_t instructions;
    uint32_t shared_size, local_size; /* that it declares */
    uint32_t vector_loops;            /* that -DVECTORS adds to the source */
    bool has_loop;
} SimKernel;

/* The kernel lives in `job`, which must be zeroed, and is so again after a failure. */
eft_status sim_translate(Job *job, const PtxModule *module, const PtxFunction *entry, const SimKernel **kernel);
/* What a pointer to the function holds. */
uint64_t sim_function_address(const PtxFunction *function);

eft_status sim_map_tensor(const TensorShape *shape, TensorMap *map);

/* A range of global addresses. */
typedef struct SimSpan {
    uint64_t start, size;
    uint8_t *bytes;
    bool is_read_only;
    bool is_unchecked; /* it may not be mapped at all */
} SimSpan;

typedef struct SimLaunch SimLaunch;

typedef struct SimMemory {
    /* True if one span holds all `size` bytes. If not, `span` is the nearest, or empty. */
    bool (*find)(const SimLaunch *launch, uint64_t address, uint64_t size, SimSpan *span);
    /* For malloc and free in kernels. They give 0 and false if they fail. */
    uint64_t (*allocate)(uint64_t size);
    bool (*free)(uint64_t address);
} SimMemory;

struct SimLaunch {
    const SimKernel *kernel;
    const void *regions; /* the compiled table */
    eft_entry_config config;
    const SimMemory *memory;
    const uint8_t *parameters;
    const uint64_t *variables; /* the addresses of the module's */
    uint64_t workspace;        /* of a cooperative launch */
    uint64_t grain;            /* how many blocks a worker takes at once */
    double deadline;           /* by sim_seconds(); workers then leave the remaining blocks. 0 for none. */

    /* These start zeroed. */
    _Atomic uint64_t next_block;
    _Atomic bool has_failed;
    /* Of the lowest block that failed. The caller frees `message`, which is NULL if memory ran out. */
    pthread_mutex_t failure_lock;
    uint64_t failed_block;
    eft_fault fault;
    char *message;
};

double sim_seconds(void);

/* A worker runs blocks until none is left, in memory of this size that is aligned to 64. */
size_t sim_worker_size(const SimLaunch *launch);
void sim_worker_start(void *memory, SimLaunch *launch, uint32_t index);
void sim_worker_run(void *memory);
/* `crashed` says that a signal cut sim_worker_run short. */
void sim_worker_finish(void *memory, bool crashed);
