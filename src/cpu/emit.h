/* What the files that write C share.
 *
 * Code is written to levels. Level 0 is the program itself, and levels 1 to `depth` are the bodies of the open nest's
 * loops, from the outermost in. A value is declared at the deepest level of its operands, which hoists all that can be.
 */
#pragma once

#include "cpu/cpu.h"
#include "cpu/library.h"
#include "cpu/plan.h"

typedef struct Value {
    const char *text; /* a name or a literal, or anything else that binds as tightly */
    Elem elem;
    int level;
    bool is_vector; /* otherwise it is the same in every lane, and a C scalar */
    bool is_constant;
    uint64_t bits;
} Value;

/* A loop over the bits of a nest's index from `low` up to `high`. */
typedef struct Loop {
    int low, high;
    int unit; /* the bit that is 1 in the counter: 0 if the loop carries on from the lanes, else `low` */
} Loop;

typedef struct Nest {
    const Stage *stage;
    uint32_t index;
    IndexMap order; /* the stage's, with the folded counters innermost */
    int lanes;      /* log2 of those in use */
    int depth;
    int fold_level; /* the outermost loop that is folded, or depth + 1 */
    Loop loops[MAX_BITS + 1];
    bool is_whole;    /* the strips being written are known to be in bounds, and under full masks where that is plain */
    uint32_t version; /* of the innermost body */
    double cost;
} Nest;

typedef struct Emitter {
    Job *job;
    const Func *f;
    Plan plan;
    Library library;
    Text code[MAX_BITS + 1];
    int indent; /* of level 0 */
    uint32_t names;
    int max_depth;
    Nest nest;
    Value *values;       /* by Ref: the scalars, and the tiles that the open nest is home to */
    struct Memo **memos; /* by Ref: what the open nest has of the others */
    struct Row *rows;    /* by Ref */
    Value **totals;      /* by Ref: the accumulators of a fold */
    LIST(CpuSite) sites;
    bool has_unchecked, has_streams, may_stream;
} Emitter;

/* arithmetic.c */

void emit(Emitter *e, int level, const char *format, ...) PRINTF_LIKE(3, 4);
const char *c_type(Emitter *e, Elem elem, bool is_vector);
/* Declares a variable with the type and level of `like`. */
Value declare(Emitter *e, Value like, const char *format, ...) PRINTF_LIKE(3, 4);
Value constant(Emitter *e, Elem elem, uint64_t bits);
/* An element-wise op whose result is an `elem`. */
Value apply(Emitter *e, Op op, Elem elem, const Value *operands);
Value apply_instruction(Emitter *e, const Inst *in, const Value *operands);
Value convert(Emitter *e, Value x, Elem elem);
Value reinterpret(Emitter *e, Value x, Elem elem);
Value spread(Emitter *e, Value x);
/* One lane, by an index in C. */
Value lane_of(Emitter *e, Value x, const char *lane);
/* Lane i is lane from[i] of `a` followed by `b`. */
Value shuffle(Emitter *e, Value a, Value b, const uint32_t *from);
/* The library's helper for `verb` on vectors of `elem`, or of its width; NULL if there is none. */
const char *vector_helper(Emitter *e, const char *verb, Elem elem);

/* tile.c */

/* The lanes of `ref` that `map` gives for the strip in hand. */
Value evaluate_tile(Emitter *e, Ref ref, const IndexMap *map);
/* Makes evaluate_tile give `value` for the rest of this version of the innermost body. */
void assume(Emitter *e, Ref ref, const IndexMap *map, Value value);
/* `map` with the lowest `bits` bits of the nest's index held at zero. */
IndexMap at_start(const IndexMap *map, int bits);
/* What `map` makes of the loop counters, with the lanes at zero. */
Value index_of(Emitter *e, const IndexMap *map);
const char *buffer_name(Emitter *e, const Buffer *buffer);
/* Writes the first 2^lanes lanes of `x` to the positions that `positions` gives, of which the lanes are the lowest. */
void write_buffer(Emitter *e, const Buffer *buffer, const IndexMap *positions, Value x, int lanes, int level);

/* nest.c and dot.c: each returns the stage's cost in nanoseconds */

double emit_nest(Emitter *e, uint32_t index);
double emit_dot(Emitter *e, const Stage *stage);

/* access.c */

/* If it pays to run the leading strips of each row without masks or checks, declares `whole`, the lanes that allow it,
 * and returns true. */
bool measure_row(Emitter *e);
/* For those strips. */
void assume_whole(Emitter *e);
void emit_access(Emitter *e, Ref ref);
struct Row *new_rows(Job *job, uint32_t count);

/* fold.c */

void begin_fold(Emitter *e, Ref ref);
void continue_fold(Emitter *e, Ref ref);
void end_fold(Emitter *e, Ref ref);
