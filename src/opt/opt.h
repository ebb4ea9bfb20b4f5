/* The passes between the front end and the code generators. */
#pragma once

#include "ir/ir.h"

/* What the passes know of the device and the grid. For the CPU, all but spare_program_bits is zero. */
typedef struct GpuTarget {
    int capability;             /* 90 for sm_90 */
    uint8_t spare_program_bits; /* 2^this many programs along axis 0 can become one and still fill the device */
    bool is_grid_aligned;       /* and 16 divides the length of that axis */
    uint8_t few_program_bits;   /* if not 0, there are at most 2^this many in all */
} GpuTarget;

/* Takes the front end's function, with the launch's facts filled into its Params, and returns one with the same Params,
 * and one more if it has `pack_bits`.
 * Code generators can count on the following.
 *   - Nothing is unused, and combiners are straight-line code: PARAMs, CONSTs and element-wise ops, then one LEAVE.
 *   - Floats of 8 and 16 bits are only moved, selected, bitcast, multiplied by DOT or added by ATOMIC, and f16 and bf16
 *     are cast to and from f32 alone. DOT has 8-bit floats only for sm_90. From sm_90 on, f32 is also cast to
 *     8-bit floats, and e4m3 to f16. Floats are cast to and from integers of 32 and 64 bits alone.
 *   - A tile of pointers or integers that a loop advances by a scalar is an invariant tile plus a carried scalar.
 *   - Offsets into large storage are 64 bits wide. */
Func *optimize(const Func *f, const eft_options *options, const GpuTarget *target);

/* For each instruction, whether an effect depends on it. A slot is live if its RESULT is. */
bool *find_live(const Func *f);

/* For each Param, an access that may write through it, or 0. Works before `optimize` too. */
Ref *find_writes(const Func *f);
Ref *find_reads(const Func *f);

/* Whether programs may wait for one another, by volatile accesses, ordered atomics, the results of atomics or inline
 * PTX. They must then start in index order; otherwise they may be reordered or packed. */
bool programs_communicate(const Func *f);
