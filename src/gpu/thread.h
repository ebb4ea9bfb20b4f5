/* Building one thread's program. */
#pragma once

#include "gpu/kernel.h"

static inline Ref integer(Kernel *k, Elem elem, int64_t value)
{
    return ir_const(k->thread, elem, SCALAR, (uint64_t)value);
}

/* `op` with a constant on the right. */
static inline Ref with(Kernel *k, Op op, Ref x, int64_t constant)
{
    return ir_with(k->thread, op, x, constant);
}

/* An instruction of up to two operands; 0 stands for none. Equal ones are merged if `text` is a literal. */
Ref pure_ptx(Kernel *k, Elem elem, const char *text, Ref a, Ref b);

/* Any other instruction, with results of one type. */
void ptx(Kernel *k, Assembly assembly, const Ref *args, uint32_t count, Elem elem, Ref *results);

Ref shared_base(Kernel *k);
/* The XOR of terms[b] over the set bits b of an i32 that has no more than `bits`. */
Ref linear_function(Kernel *k, Ref number, int bits, const uint32_t *terms);
/* Of the thread's number. */
Ref thread_function(Kernel *k, const uint32_t *terms);
/* The index of the lane that this thread holds in a register. */
Ref lane_index(Kernel *k, const Layout *layout, uint32_t number);
/* Whether this thread has the first copy of its lanes. */
Ref is_owner(Kernel *k, const Layout *layout);

/* One lane of an element-wise instruction. `facts` are those of its first operand, or NULL. */
Ref compute_lane(Kernel *k, const Inst *in, const Ref *args, const Affine *facts);
/* DIV or REM, likewise. */
Ref divide_lane(Kernel *k, Op op, Ref a, Ref b, const Affine *facts);
/* Splits an integer or a pointer into a value, which it returns, plus a constant. */
Ref split_constant(Kernel *k, Ref x, int64_t *constant);

/* Up to 16 bytes of lanes, as the registers that one instruction moves. */
typedef struct Words {
    Ref values[4];
    int count;
    Elem elem;
} Words;

/* The count and type of the words that hold `count` lanes; the values are left to fill in. */
Words words_for(Elem elem, int count);
Words pack(Kernel *k, const Ref *lanes, int count);
void unpack(Kernel *k, const Words *words, Elem elem, Ref *lanes, int count);

/* Casts that work on whole words where lanes share them: f32 to an 8-bit float, e4m3 to f16, and bf16 to f32. */
Ref narrow_to_byte_float(Kernel *k, Ref x, Elem to);
Ref widen_byte_float(Kernel *k, Ref x);
Ref widen_bfloat16(Kernel *k, Ref x);

/* A load or store of words. `predicate` may be the constant 1. A load keeps what `words` held where it is false. */
typedef struct Transfer {
    const char *opcode; /* up to the vector and type suffixes */
    Ref predicate, address;
    bool is_volatile;
} Transfer;

void load_words(Kernel *k, Transfer transfer, Words *words);
void store_words(Kernel *k, Transfer transfer, const Words *words);
/* "[$n+16]" for the base and constant that `address` splits into. Leaves the base in `address`. */
const char *address_text(Kernel *k, Ref *address, int operand);
/* "{$3, $4}" */
const char *operand_list(Kernel *k, int first, int count);

/* The same, or "$3" for one word. */
const char *words_text(Kernel *k, const Words *words, int first);

static inline const char *vector_suffix(const Words *words)
{
    return words->count == 4 ? ".v4" : words->count == 2 ? ".v2" : "";
}

/* `mode` is "bfly" or "idx". */
Ref warp_shuffle(Kernel *k, const char *mode, Ref x, Ref source);

/* Says that the whole block is about to touch this memory, so that a barrier is put here if one is needed. */
void announce(Kernel *k, Footprint footprint);
