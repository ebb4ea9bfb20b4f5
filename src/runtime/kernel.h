/* Kernels and their variants. A launch takes these steps, and on a hit allocates nothing and takes no lock:
 *
 *     bind.c       the arguments become a key, and the bits to pass
 *     kernel.c     the key finds a family, which knows the arguments that are written
 *     overlap.c    how those overlap the others picks one of the family's variants
 *     variant.c    a missing variant is compiled, and a new one is loaded
 *     launch.c     it runs, on the CPU through cpu_launch.c
 *
 * Families and variants are published whole, and last as long as their kernel. */
#pragma once

#include "cpu/cpu.h"
#include "cpu/support/abi.h"
#include "front/front.h"
#include "gpu/gpu.h"
#include "opt/doubts.h"
#include "opt/opt.h"
#include "runtime/device.h"
#include "runtime/thread.h"
#include "runtime/toolchain.h"

#include <stdatomic.h>

/* What outlasts a job */

/* Blocks that are freed together. */
typedef struct Kept Kept;

/* A copy of `bytes`, or zeros if that is NULL. */
void *keep(Job *job, Kept **kept, const void *bytes, size_t size) __attribute__((returns_nonnull));
const char *keep_string(Job *job, Kept **kept, const char *string);
void free_kept(Kept *kept);

/* A place in the source, as the text that goes round a message. */
typedef struct Spot {
    const char *before, *after;
} Spot;

Spot keep_spot(Job *job, Kept **kept, Loc loc);
eft_status error_at(eft_status status, Spot spot, const char *format, ...) PRINTF_LIKE(3, 4) __attribute__((cold));

/* Kernels */

/* What a launch knows of a run-time value, as in Param. */
enum { FACT_ZEROS = 7 /* a count */, FACT_ONE = 8, FACT_EXTENT = 16, FACT_SMALL = 32, FACT_NATURAL = 64 };

typedef struct Formal {
    const char *name;
    Spot spot;
    bool is_constexpr;
    eft_type declared;
    _Atomic uint8_t ignored_facts;
} Formal;

typedef struct Interface {
    Kept *kept;
    const char *name;
    Spot spot;
    size_t count;
    Formal formals[];
} Interface;

struct eft_kernel {
    eft_host host;
    const eft_function *function;
    Interface *_Atomic interface;
    struct FamilyTable *_Atomic table;
};

/* Reads the signature, unless that has been done. */
eft_status read_interface(eft_kernel *kernel);

static inline void *pause_host(const eft_host *host)
{
    return host->pause ? host->pause(host->state) : NULL;
}

static inline void resume_host(const eft_host *host, void *paused)
{
    if (host->resume)
        host->resume(host->state, paused);
}

/* One launch's arguments. Each run-time value among them, depth first, has a slot, and is one Param. */

typedef struct Slot {
    eft_type type;
    uint8_t facts;
    bool is_read_only;
} Slot;

/* As in Param. */
typedef struct Aliasing {
    uint16_t set, same_as;
} Aliasing;

/* Room for find_overlaps to work in. */
typedef struct Span {
    const CpuArgument *value;
    uint16_t slot, next_storage;
    bool is_written, is_joined;
} Span;

typedef struct Binding {
    const eft_launch_config *config;
    const eft_value *arguments;
    bool has_small_grid;
    GpuTarget target;

    uint64_t *key; /* the device, the options, the constants, and the slots' types and facts */
    size_t key_length;
    uint64_t hash;

    size_t count;
    Slot *slots;
    CpuArgument *values;
    Aliasing *aliasing;
    Verdicts verdicts;
    Span *spans;
    void **parameters; /* room for a pointer to each value, and MAX_BOXES more */
} Binding;

/* Sets `count` and `key_length` to upper bounds, and gives the bytes that bind_arguments needs for them. */
eft_status measure_binding(const Interface *interface, Binding *binding, size_t *size);
eft_status bind_arguments(const Interface *interface, Binding *binding, void *memory);
/* The same arguments, for compile_kernel. */
const Argument *describe_arguments(Job *job, const Interface *interface, const Binding *binding);

/* Families and variants */

typedef struct SlotUse {
    const char *name;
    Elem elem, pointee;
    bool is_written;
    Spot write;
} SlotUse;

/* The variants for one key. They differ in how their arguments overlap, and in their verdicts. */
typedef struct Family {
    Kept *kept;
    uint64_t hash;
    size_t key_length;
    const uint64_t *key;
    size_t count;
    const SlotUse *uses;
    Doubts doubts;
    eft_variant *_Atomic variants;
} Family;

typedef struct FaultSite {
    Spot spot;
    int slot;
    Op op;
    const char *text;
} FaultSite;

typedef struct CpuVariant {
    const char *const *flags;
    size_t scratch_size;
    const FaultSite *sites;
    size_t site_count;
    const CpuSum *sums;
    size_t sum_count;
    double additions;
    int pack_bits; /* as in Func */
    bool in_order, has_unknown_loops;
    _Atomic double cost;  /* of one program, in nanoseconds; with unknown loops, as last measured */
    atomic_int magnitude; /* of the integer arguments, at that measurement */
    NativeCode *native;
    CpuEntry *entry;
} CpuVariant;

typedef struct GpuVariant {
    const char *entry_name, *limited_code;
    int pack_bits;         /* as in Func */
    bool reaches_anywhere; /* some access is not through one known argument */
    const GpuBox *boxes;
    size_t box_count;
    bool is_persistent;
    eft_ptx *ptx;
    eft_entry *entry;
    int registers;
    size_t local_memory;
} GpuVariant;

struct eft_variant {
    Kept *kept;
    eft_variant *next;
    const Family *family;
    const Aliasing *aliasing;
    Verdicts verdicts;
    eft_device *device;
    eft_variant_info info;

    Claim loading;
    atomic_bool is_loaded;
    atomic_bool was_queued; /* on a host device's stream, which may hold it still */
    union {
        CpuVariant cpu;
        GpuVariant gpu;
    };
};

Family *find_family(const eft_kernel *kernel, const Binding *binding);
eft_variant *find_variant(const Family *family, const Binding *binding);
/* These two return the one to use: another thread's if it came first. add_family gives NULL if memory has run out. */
Family *add_family(eft_kernel *kernel, const Binding *binding, Family *family);
eft_variant *add_variant(Family *family, const Binding *binding, eft_variant *variant);

/* Fills in the binding's `aliasing`. */
void find_overlaps(const Family *family, Binding *binding);

/* Fills in all that picks one of the family's variants. */
static inline void examine(const Family *family, Binding *binding)
{
    find_overlaps(family, binding);
    if (family->doubts.count)
        binding->verdicts =
            judge_doubts(&family->doubts, &binding->values->bits, sizeof *binding->values, binding->config->grid);
}

eft_status compile_variant(eft_kernel *kernel, Binding *binding, eft_variant **variant);
void destroy_variant(eft_variant *variant, const eft_host *host);

eft_status launch_on_cpu(eft_variant *variant, const eft_host *host, const Binding *binding, int64_t programs);
