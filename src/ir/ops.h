/* The op table: one row per op, with its name, operand count (-1 for any) and traits.
 *
 * ELEMENTWISE  operands and result have one shape, and each lane depends on that lane alone
 * PURE         no effect and no dependence on memory: may be merged, recomputed, speculated or dropped
 * READS        reads memory; may be dropped if unused
 * EFFECT       stays even if unused
 * COMMUTES     the first two operands may swap
 * COMPARES     gives i1
 * OPENS        starts a region
 *
 * Arithmetic takes operands of the result's type, whose signedness selects the operation. Nothing traps, and every
 * result is defined, so all devices agree:
 *   integers wrap; x / 0 is 0 and x % 0 is x; division truncates; INT_MIN / -1 is INT_MIN
 *   a shift count is read as unsigned, and from the width up shifts everything out
 *   a float becomes an integer by truncating and saturating, and NaN becomes 0
 *   floats round to nearest even, keep subnormals, and are never contracted by a back end
 * The FAST ops are for f32. They may be 2 ulp off, and their square roots and EXP2 may flush subnormals. So may a DOT
 * of bf16 or 8-bit floats, in its operands and its sums. */
#pragma once

#include <stdbool.h>

/* clang-format off */
#define OPS(X) \
    X(NOP,           "nop",           0, 0) \
    /* Leaves */ \
    X(CONST,         "const",         0, PURE)   /* .bits in every lane */ \
    X(IOTA,          "iota",          0, PURE)   /* each lane's index, as i32 */ \
    X(PARAM,         "param",         0, PURE)   /* parameter .index */ \
    X(PROGRAM_ID,    "program_id",    0, PURE)   /* on axis .index, as i32 */ \
    X(PROGRAM_COUNT, "program_count", 0, PURE) \
    /* Integers and floats */ \
    X(ADD,           "add",           2, LANES | COMMUTES) \
    X(SUB,           "sub",           2, LANES) \
    X(MUL,           "mul",           2, LANES | COMMUTES) \
    X(DIV,           "div",           2, LANES) \
    X(MIN,           "min",           2, LANES | COMMUTES) /* NaN only if both are; either zero for -0 and +0 */ \
    X(MAX,           "max",           2, LANES | COMMUTES) \
    X(NEG,           "neg",           1, LANES)  /* flips a float's sign bit */ \
    X(ABS,           "abs",           1, LANES) \
    X(EQ,            "eq",            2, LANES | COMPARES | COMMUTES) \
    X(NE,            "ne",            2, LANES | COMPARES | COMMUTES) /* the one comparison that NaN passes */ \
    X(LT,            "lt",            2, LANES | COMPARES) \
    X(LE,            "le",            2, LANES | COMPARES) \
    /* Integers. The builder leaves only AND, OR and XOR to work on i1. */ \
    X(REM,           "rem",           2, LANES) \
    X(MUL_HIGH,      "mul_high",      2, LANES | COMMUTES) /* the upper half of the product; u32 and u64 */ \
    X(AND,           "and",           2, LANES | COMMUTES) \
    X(OR,            "or",            2, LANES | COMMUTES) \
    X(XOR,           "xor",           2, LANES | COMMUTES) \
    X(SHL,           "shl",           2, LANES) \
    X(SHR,           "shr",           2, LANES) \
    /* Floats */ \
    X(FMA,           "fma",           3, LANES | COMMUTES) \
    X(SQRT,          "sqrt",          1, LANES) \
    X(FLOOR,         "floor",         1, LANES) \
    X(CEIL,          "ceil",          1, LANES) \
    X(TRUNC,         "trunc",         1, LANES) \
    X(RINT,          "rint",          1, LANES) \
    X(FAST_DIV,      "fast_div",      2, LANES) \
    X(FAST_SQRT,     "fast_sqrt",     1, LANES) \
    X(FAST_RSQRT,    "fast_rsqrt",    1, LANES) \
    X(FAST_EXP2,     "fast_exp2",     1, LANES) \
    X(GRADUAL_EXP2,  "gradual_exp2",  1, LANES)  /* FAST_EXP2, but never flushing */ \
    /* Mixed types */ \
    X(SELECT,        "select",        3, LANES)  /* an i1, the value if true, the value if false */ \
    X(CAST,          "cast",          1, LANES)  /* by value, between numbers; the builder makes those to i1 NE */ \
    X(BITCAST,       "bitcast",       1, LANES)  /* at one width; pointers are 64 bits wide */ \
    X(OFFSET,        "offset",        2, LANES)  /* pointer + .scale bytes * integer, extended by its own sign */ \
    X(MULTIPLE_OF,   "multiple_of",   1, LANES)  /* the operand, promised to be divisible by 2^.index */ \
    /* Across lanes */ \
    X(VIEW,          "view",          1, PURE)   /* lane i is the operand's lane map_index(.map, i) */ \
    X(REDUCE,        "reduce",       -1, PURE)   /* see Fold; one RESULT an operand */ \
    X(SCAN,          "scan",         -1, PURE)   /* inclusive, likewise */ \
    X(DOT,           "dot",           3, PURE)   /* a[..., M, K] times b[..., K, N], plus c; see Precision */ \
    X(GATHER,        "gather",        2, PURE)   /* a tile, and i32 numbers of its lanes, which wrap around */ \
    X(HISTOGRAM,     "histogram",     1, PURE)   /* lane i counts the lanes of an i32 tile that equal i */ \
    /* Memory. Operands have one shape, and no element is i1. Lanes that are masked off touch nothing. */ \
    X(LOAD,          "load",          3, READS)  /* pointer, mask, the value of masked lanes */ \
    X(STORE,         "store",         3, EFFECT) /* pointer, mask, value */ \
    X(ATOMIC,        "atomic",       -1, READS | EFFECT) /* the same and a swap's expected value; gives old or 0 */ \
    X(BARRIER,       "barrier",       0, EFFECT) /* orders the program's accesses, whatever they point to */ \
    /* Once for each lane of the instruction's shape, which its operands have too */ \
    X(PRINT,         "print",        -1, EFFECT) /* printf of .text, with f64 and integers of 32 and 64 bits */ \
    X(ASSERT,        "assert",        1, EFFECT) /* faults with .text where an i1 is false */ \
    X(ASM,           "asm",          -1, READS)  /* PTX, with one RESULT for each of .assembly.results */ \
    X(PURE_ASM,      "pure_asm",     -1, PURE)   /* PTX whose one result is its value; the GPU back end's own */ \
    X(NATIVE,        "native",       -1, EFFECT) /* a step that a back end adds for itself; see .native */ \
    /* Regions; see ir.h */ \
    X(BLOCK,         "block",         0, OPENS) \
    X(IF,            "if",            1, OPENS)  /* a scalar i1 */ \
    X(ELSE,          "else",          0, 0) \
    X(FOR,           "for",          -1, OPENS)  /* the slots' first values, then the trip count: u32 or u64 */ \
    X(LOOP,          "loop",         -1, OPENS)  /* the slots' first values */ \
    X(END,           "end",           0, 0) \
    X(LEAVE,         "leave",        -1, 0)      /* sets the slots of .target and goes past its END */ \
    X(REPEAT,        "repeat",       -1, 0)      /* sets the slots of .target and starts its next round */ \
    X(CARRIED,       "carried",       0, 0)      /* slot .index of .owner, at the top of a round */ \
    X(COUNTER,       "counter",       0, 0)      /* the rounds that the FOR .owner has finished */ \
    X(RESULT,        "result",        0, 0)      /* slot or result .index of .owner */
/* clang-format on */

typedef enum Op {
#define X(id, name, operands, traits) OP_##id,
    OPS(X)
#undef X
} Op;

enum Trait {
    ELEMENTWISE = 1 << 0,
    PURE = 1 << 1,
    READS = 1 << 2,
    EFFECT = 1 << 3,
    COMMUTES = 1 << 4,
    COMPARES = 1 << 5,
    OPENS = 1 << 6,
    LANES = ELEMENTWISE | PURE
};

typedef struct OpInfo {
    const char *name;
    int operands;
    unsigned traits;
} OpInfo;

extern const OpInfo op_info[];

static inline bool op_is(Op op, enum Trait trait)
{
    return op_info[op].traits & trait;
}
