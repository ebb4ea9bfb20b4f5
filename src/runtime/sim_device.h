/* The sim as a device: what its memory, its modules and its launches share. */
#pragma once

#include "runtime/host_stream.h"
#include "runtime/thread.h"
#include "runtime/toolchain.h"
#include "sim/sim.h"

/* sim_memory.c */

eft_status sim_memory_init(DeviceOps *ops, size_t capacity);
/* Zeroed. */
eft_status sim_allocate(eft_memory_kind kind, size_t size, uint64_t *address, uint8_t **bytes);
/* Does not wait for queued work. */
void sim_release(uint64_t address);
/* These bracket a launch. Bytes that are freed meanwhile stay the sim's, since its windows may still point at them. */
void sim_pin_memory(void);
void sim_unpin_memory(void);

extern const SimMemory sim_memory;

/* sim_launch.c */

typedef enum Tier { TIER_QUICK, TIER_OPTIMISED, TIER_VECTORISED, TIER_COUNT } Tier;

typedef struct SimModule SimModule;

typedef struct SimEntry {
    eft_entry entry;
    SimModule *module;
    const PtxFunction *function;

    Claim building; /* guards the rest */
    Job job;
    const SimKernel *kernel; /* NULL until it is needed */
    NativeCode *code[TIER_COUNT];
    const void *regions[TIER_COUNT];
    /* These may be read at any time. */
    _Atomic Tier tier;      /* the best that has been built */
    _Atomic double seconds; /* that launches have spent in it */
} SimEntry;

struct SimModule {
    eft_ptx ptx;
    Job job;
    const PtxModule *parsed;
    uint64_t *variables; /* addresses, by index; 0 for one that has none */
    SimEntry *entries;   /* by a function's index */
};

eft_status sim_entry_describe(eft_entry *entry, eft_entry_info *info);
eft_status sim_entry_launch(eft_entry *entry, const eft_entry_config *config, void *const *parameters);
