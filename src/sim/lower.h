/* The translator's inner form: a function as a list of steps, each a piece of C with the registers it reads and writes.
 * An instruction that waits is two steps, one that posts its operands and one, at a point, that takes its results. */
#pragma once

#include "ptx/emit.h"
#include "sim/program.h"

typedef enum Flow { FLOW_NEXT, FLOW_JUMP, FLOW_EXIT, FLOW_RETURN } Flow;

typedef struct Step {
    const PtxInstruction *instruction; /* NULL if the step is only part of one */
    u32 site;
    const char *condition; /* C; if it is false, the step is skipped. NULL for always. */
    const char *code;
    PtxRegisters reads, writes;
    Flow flow;
    u32 target; /* of a jump: a step */

    /* If `address` is set, `code` needs the pointer `p` to the bytes there. */
    const char *address;
    const PtxOperand *address_operand;

    bool is_pure;  /* it only computes, from registers and what all threads of a row share */
    bool is_plain; /* it is a load or store with no ordering */
    bool polls;    /* a loop around it may be waiting for another thread */
    bool is_target;

    PointKind point_kind; /* of the point just before it */
    u32 point;
} Step;

typedef LIST(Step) Steps;

typedef struct SharedVariable {
    const PtxVariable *variable;
    u32 offset;
} SharedVariable;

typedef struct Lowering {
    PtxEmitter emitter; /* whose job ends with the translation */
    Job *kept;          /* for the program */
    SimProgram *program;
    SimKernel *kernel;
    LIST(SharedVariable) shared;
    u32 dynamic_alignment;
    bool reserves_shared;
    /* For the vector path, by register of the kernel. */
    const s64 *guessed_strides;
    const bool *is_proven;

    Steps steps; /* of the current function */
    /* Of the current instruction. */
    Site site;
    Step step;
    u32 mail_words;
} Lowering;

/* Each of these emits the current instruction, or returns false if it is of another kind. */
bool lower_memory(Lowering *l);
bool lower_cooperation(Lowering *l);
bool lower_matrix(Lowering *l);

/* Ends the current step, and starts one that is at a point of this kind. */
void start_step(Lowering *l, PointKind kind);
/* Appends the operand to the mail, in as many words as it needs. */
void post_operand(Lowering *l, const PtxOperand *operand, PtxType type);
void post_value(Lowering *l, const char *value, int bits);
/* Has the library do the service, at once or at a point. Results are then received in order. */
void request_service(Lowering *l, Service service);
void receive_result(Lowering *l, const PtxOperand *operand, PtxType type);

/* The state space among the modifiers. */
PtxSpace take_space(PtxEmitter *e);
/* A u64 expression for an operand in brackets, as an address in `space`. */
const char *address_of(Lowering *l, const PtxOperand *operand, PtxSpace space);

/* Where a function's registers wait at its points. */
typedef struct Frame {
    Job *job;
    const u8 *register_bits;
    u64 **live; /* by step: the set of registers that are live before it, if it starts a basic block */
    u32 *slot;  /* by register: its offset */
    bool is_in_columns;
} Frame;

bool is_live(const Frame *frame, u32 step, u32 r);
/* C for thread i's copy of the register, in the frame `f`. */
const char *saved_register(const Frame *frame, u32 r);

/* Adds the function's points to the program, and their regions to `out`. */
void write_regions(Lowering *l, Routine *routine, Text *out);
/* If it can, adds a vectorised version of the region at this step, which takes that region's name. */
void write_vector_path(Lowering *l, const Frame *frame, u32 start, Text *out);
