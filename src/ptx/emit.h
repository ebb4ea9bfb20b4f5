/* Writing PTX instructions as C.
 *
 * Register number 5 is the C variable `r5`, of the unsigned type of its width; a predicate is 0 or 1. The C needs
 * ptx_support() before it, and a compiler that contracts no floating-point operations. */
#pragma once

#include "ptx/ptx.h"

typedef LIST(uint32_t) PtxRegisters;

typedef struct PtxEmitter {
    Job *job;
    const PtxBody *body;
    /* Gives the C for a special register, or for the address of a variable or a function. */
    const char *(*symbol)(struct PtxEmitter *e, const PtxOperand *operand);
    /* Optional, by register. An emitter marks those whose bits it reads, rather than just their value as a float. With
     * `bits_are_known`, from an earlier pass over the body, the others may be left holding any NaN. */
    bool *bits_matter;
    bool bits_are_known;

    /* Of the current instruction. */
    const PtxInstruction *at;
    uint32_t taken; /* a bit for each modifier that has been understood */
    Text out;
    PtxRegisters reads, writes;
} PtxEmitter;

void ptx_support(Text *out);
/* "u32" for 32. */
const char *ptx_c_type(int bits);

void ptx_begin(PtxEmitter *e, const PtxInstruction *instruction);
/* Emits an instruction that only computes on registers, without its guard. False if it is of another kind. */
bool ptx_emit_arithmetic(PtxEmitter *e);
/* Fails if a modifier was not understood, since to ignore one would give wrong results. */
void ptx_end(PtxEmitter *e);

/* For emitting other instructions. */

_Noreturn void ptx_unsupported(PtxEmitter *e);
_Noreturn void ptx_refuse(PtxEmitter *e, const char *format, ...) PRINTF_LIKE(2, 3);
/* Marks every modifier that is among the words of `list` as understood. Returns the index there of the last, or -1. */
int ptx_choose(PtxEmitter *e, const char *list);
bool ptx_flag(PtxEmitter *e, const char *list);
/* Checks their number. */
const PtxOperand *ptx_operands(PtxEmitter *e, uint32_t least, uint32_t most);
/* The `count` items of a list; with a count of 1, a plain operand too. */
const PtxOperand *ptx_items(PtxEmitter *e, const PtxOperand *operand, uint32_t count);
/* The operand's bits, as the unsigned type of the width of `type`, or as u32 if that is narrower. */
const char *ptx_read_bits(PtxEmitter *e, const PtxOperand *operand, PtxType type);
/* Its value: a signed or unsigned integer, an f64, or for narrower floats an f32. */
const char *ptx_read(PtxEmitter *e, const PtxOperand *operand, PtxType type);
/* Assigns an integer expression. A wider register extends it by the signedness of `type`. */
void ptx_write(PtxEmitter *e, const PtxOperand *operand, PtxType type, const char *value);

/* Within src/ptx. */

/* The value of `bits` as `type`, which is not packed. */
const char *ptx_decode(PtxEmitter *e, const char *bits, PtxType type, bool flush);
/* The operand's value, or that of its low (0) or high (1) half if `type` is packed. */
const char *ptx_read_part(PtxEmitter *e, const PtxOperand *operand, PtxType type, int half, bool flush);
bool ptx_emit_conversion(PtxEmitter *e);
