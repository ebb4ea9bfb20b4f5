/* The tile IR: SSA in one flat array, with structured control flow. Definitions precede uses.
 *
 * A region is a run of instructions from an opener to its END. It has slots: values that jumps set, that a loop reads
 * through CARRIED, and that the code after it reads through RESULT. Conditions are scalars, so a program never
 * diverges.
 *
 *     BLOCK         IF c          FOR first..., count       LOOP first...
 *       ...           ...           CARRIED for each slot     CARRIED for each slot
 *                   ELSE            COUNTER                   ...
 *                     ...           ...
 *     END           END           END                       END
 *     RESULT for each slot
 *
 * An arm ends with a jump, LEAVE or REPEAT, to its own region or to any around it; that is all of `return`, `break` and
 * `continue` too. The end of an arm with no jump is never reached. A FOR leaves by itself, with its slots as they
 * stand, once it has gone round `count` times. Leaving region 0 ends the function. A value is visible to the end of its
 * arm. */
#pragma once

#include "ir/ops.h"
#include "ir/type.h"

/* An index into a function's instructions. 0 is none. */
typedef uint32_t Ref;

typedef struct Func Func;

typedef enum AtomicOp {
    ATOMIC_ADD, /* 32 and 64 bits, f16 and bf16 */
    ATOMIC_MIN, /* this and the next four: integers of 32 and 64 bits */
    ATOMIC_MAX,
    ATOMIC_AND,
    ATOMIC_OR,
    ATOMIC_XOR,
    ATOMIC_EXCHANGE,        /* 32 and 64 bits */
    ATOMIC_COMPARE_AND_SWAP /* 16, 32 and 64 bits, compared as bits */
} AtomicOp;

typedef enum Ordering { RELAXED, ACQUIRE, RELEASE, ACQUIRE_RELEASE } Ordering;
typedef enum Scope { SCOPE_GPU, SCOPE_BLOCK, SCOPE_SYSTEM } Scope;
/* Triton's cache modifiers and eviction policies, which change no value. */
typedef enum Caching { CACHE_DEFAULT, CACHE_CA, CACHE_CG, CACHE_CS, CACHE_CV, CACHE_WB, CACHE_WT } Caching;
typedef enum Eviction { EVICT_NORMAL, EVICT_FIRST, EVICT_LAST } Eviction;

typedef struct Access {
    uint8_t caching, eviction;
    uint8_t atomic, ordering, scope;
    bool is_volatile;
    bool is_early; /* a back end has started this load ahead of time, and wants it to stay there */
} Access;

/* The operands of LOAD, STORE and ATOMIC. */
enum { ACCESS_POINTER, ACCESS_MASK, ACCESS_VALUE, ACCESS_EXPECTED };

/* How REDUCE and SCAN combine n tiles of one shape. The combiner is a pure function of scalars with no branches: n on
 * the left, then n on the right, leaving with n. It is associative, and for REDUCE commutative. There is no initial
 * value. */
typedef struct Fold {
    const Func *combiner;
    uint32_t bits; /* the index bits to combine over, never none; for SCAN they are adjacent */
} Fold;

/* The least that a DOT of f32 may keep of its inputs; a device may keep more. Both inputs have one type. c and the
 * result are i32 for i8 inputs, f64 for f64, and otherwise f32. */
typedef enum Precision { PRECISION_IEEE, PRECISION_TF32 } Precision;

/* In the text, $0 and up are the results and then the operands, and $$ is a dollar sign. Each is a register: a
 * predicate for i1, a 16-bit one for f16, and otherwise one of the 32 or 64 bits that the type has. */
typedef struct Assembly {
    const char *text;
    uint32_t results;
    bool has_effect;
    bool is_in_place; /* the first operands are what the results' registers hold beforehand */
} Assembly;

typedef struct Inst {
    uint8_t op;   /* an Op */
    uint8_t elem; /* an Elem; VOID if there is no value */
    Shape shape;
    Loc loc;
    uint32_t count;
    const Ref *args;
    union {
        uint64_t bits;
        int64_t scale;
        IndexMap map;
        Fold fold;
        Access access;
        Precision precision;
        Assembly assembly;
        const char *text;
        struct {
            uint32_t kind, subject;
        } native;
        Ref target;
        struct {
            uint32_t index;
            Ref owner; /* also of ELSE and END */
        };
        struct {
            Ref otherwise; /* an IF's ELSE */
            Ref end;
            uint32_t slots;
        } region;
    };
} Inst;

typedef struct Param {
    const char *name;
    Elem elem;
    Elem pointee; /* of a pointer: what messages count in */

    /* What the launch has found, for passes and back ends. The front end leaves them zero, which promises nothing. */
    bool is_one;
    uint8_t zeros;      /* an integer, or an address, is divisible by 2^zeros */
    bool is_natural;    /* an integer that is not negative, and in the lower half of what is left */
    bool has_extent;    /* the pointer's storage is known, so its accesses can be checked */
    bool is_small;      /* and 32-bit offsets reach all of it */
    uint16_t alias_set; /* pointers in different non-zero sets have no written byte in common */
    uint16_t same_as;   /* 1 + an earlier parameter with this address and storage */
} Param;

/* No axis of a small grid has more programs than this, so that program_id times a usual block size cannot wrap. */
enum { SMALL_GRID = 1 << 19 };
/* A launch tells no more than this many zeros apart. */
enum { MAX_ZEROS = 4 };

struct Func {
    Job *job;
    const char *name;
    LIST(Param) params;
    bool has_small_grid;
    int pack_bits; /* if not 0, a program stands for 2^pack_bits along axis 0, and the last Param is their true count */
    LIST(Inst) insts;
    Loc loc; /* given to the instructions that are built next */
    struct Builder *builder;
};

static inline const Inst *inst(const Func *f, Ref ref)
{
    return &f->insts.items[ref];
}

static inline bool is_loop(Op op)
{
    return op == OP_FOR || op == OP_LOOP;
}

static inline bool is_jump(Op op)
{
    return op == OP_LEAVE || op == OP_REPEAT;
}

/* These get their values from their owner. */
static inline bool is_frame(Op op)
{
    return op == OP_CARRIED || op == OP_COUNTER || op == OP_RESULT;
}

/* Each lane follows from one lane of each operand, so any lane can be computed alone, and anywhere. */
static inline bool is_arithmetic(const Inst *in)
{
    return op_is(in->op, ELEMENTWISE) || in->op == OP_VIEW || (op_is(in->op, PURE) && in->count == 0);
}

static inline bool is_access(Op op)
{
    return op == OP_LOAD || op == OP_STORE || op == OP_ATOMIC;
}

static inline bool is_write(Op op)
{
    return op == OP_STORE || op == OP_ATOMIC;
}

static inline bool is_plain_load(const Inst *in)
{
    return in->op == OP_LOAD && !in->access.is_volatile;
}

/* An access that no other may pass, whatever they point to. */
static inline bool is_ordered(const Inst *in)
{
    return is_access(in->op) && (in->access.is_volatile || (in->op == OP_ATOMIC && in->access.ordering != RELAXED));
}

static inline Ref pointer_of(const Func *f, Ref access)
{
    return inst(f, access)->args[ACCESS_POINTER];
}

static inline Elem accessed_elem(const Func *f, Ref access)
{
    return inst(f, inst(f, access)->args[ACCESS_VALUE])->elem;
}

static inline bool is_fold(Op op)
{
    return op == OP_REDUCE || op == OP_SCAN;
}

static inline Ref carried(Ref loop, uint32_t slot)
{
    return loop + 1 + slot;
}

static inline Ref counter(const Func *f, Ref loop)
{
    return carried(loop, inst(f, loop)->region.slots);
}

static inline Ref trip_count(const Func *f, Ref loop)
{
    return inst(f, loop)->args[inst(f, loop)->region.slots];
}

/* Of a region, a REDUCE, a SCAN or an ASM. */
static inline Ref result(const Func *f, Ref owner, uint32_t index)
{
    return (op_is(inst(f, owner)->op, OPENS) ? inst(f, owner)->region.end : owner) + 1 + index;
}

/* Whether `ref` is a region's RESULT, which stands for its slot. */
static inline bool is_slot(const Func *f, Ref ref)
{
    return inst(f, ref)->op == OP_RESULT && op_is(inst(f, inst(f, ref)->owner)->op, OPENS);
}

/* The region whose slots the instruction's first operands are put in, or 0. */
static inline Ref region_set_by(const Func *f, Ref ref)
{
    const Inst *in = inst(f, ref);
    return is_jump(in->op) ? in->target : is_loop(in->op) ? ref : 0;
}

static inline int lane_bits(const Func *f, Ref ref)
{
    return shape_bits(inst(f, ref)->shape);
}

static inline bool is_const(const Func *f, Ref ref, uint64_t bits)
{
    return inst(f, ref)->op == OP_CONST && inst(f, ref)->bits == bits;
}

/* The first jump to `region` that comes after `after`, or 0. */
Ref next_jump(const Func *f, Ref region, Ref after);

const char *ir_text(const Func *f);
/* Fails, as an internal error, if `f` breaks a rule of this file or of ops.h. */
void ir_verify(const Func *f);
