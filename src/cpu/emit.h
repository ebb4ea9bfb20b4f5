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

static inline bool is_pair(Value x)
{
    return x.is_vector && elem_width(x.elem) == 64;
}

/* A loop over the bits of a nest's index from `low` up to `high`. */
typedef struct Loop {
    int low, high;
    int unit; /* the bit that is 1 in the counter: 0 if the loop carries on from the lanes, else `low` */
} Loop;

enum { MAX_LANES = 16, MAX_STRIPS = 4 };

/* The versions of the innermost loop, in the order that they run along a row; see row.c. */
typedef enum Part { PART_WHOLE, PART_EDGE, PART_DEAD } Part;

typedef struct Nest {
    const Stage *stage;
    uint32_t index;
    IndexMap order; /* the stage's, with the folded counters innermost */
    int lanes;      /* log2 of those in use */
    int depth;
    int fold_level; /* the outermost loop that is folded, or depth + 1 */
    Loop loops[MAX_BITS + 1];
    const char *whole, *live; /* the lanes at which the first two parts end, or NULL if there is no such line */
    Part part;                /* that is being written */
    int strip;                /* which of the strips that a round of the innermost loop interleaves */
    double cost;
} Nest;

static inline bool is_first_part(const Nest *nest)
{
    return nest->part == (nest->whole ? PART_WHOLE : PART_EDGE);
}

/* A tile that a later stage prefetches while it computes. */
typedef struct Fetch {
    uint32_t stage;
    const char *start, *stride; /* of its rows */
    int lines, row_lines;
} Fetch;

/* What is known of a load, a store or an atomic while its nest is written. */
typedef struct Site {
    int number;           /* 1 + its index among the CpuSites */
    const char *row;      /* the address of the row in hand, if the access is contiguous along it */
    const char *streamed; /* true if this row's stores bypass the cache */
    const char *shift;    /* the lanes by which the row is not aligned, if that can be made up for */
    const char *ahead;    /* how far on to prefetch */
} Site;

typedef struct Emitter {
    Job *job;
    const Func *f;
    Plan plan;
    Library library;
    Text code[MAX_BITS + 1];
    Text state;  /* declarations that last from one program to the next */
    Text ending; /* what follows the last program */
    int indent;  /* of level 0 */
    uint32_t names;
    int max_depth;
    Nest nest;
    uint32_t scopes[MAX_BITS + 1]; /* a number for each level's C block, new whenever it closes */
    LIST(const char *) dots;       /* the micro-kernels, from their parameters on */
    LIST(CpuSite) fault_sites;
    LIST(Fetch) fetches;
    LIST(CpuSum) sums;
    double additions; /* to them, in the stage in hand */
    bool has_unchecked, has_streams, may_stream;

    /* Indexed by Ref */
    Value *values[MAX_STRIPS]; /* the scalars, and for each strip the tiles that the open nest is home to */
    struct Memo **memos;       /* what the open nest has of the other tiles */
    Value **totals;            /* the accumulators of a fold */
    Site *sites;
} Emitter;

static inline Value *value_of(const Emitter *e, Ref ref)
{
    return &e->values[lane_bits(e->f, ref) ? e->nest.strip : 0][ref];
}

/* arithmetic.c */

void emit(Emitter *e, int level, const char *format, ...) PRINTF_LIKE(3, 4);
const char *c_type(Emitter *e, Elem elem, bool is_vector);
/* Declares a variable with the type and level of `like`. */
Value declare(Emitter *e, Value like, const char *format, ...) PRINTF_LIKE(3, 4);
/* Declares the vector that is at `address`. */
Value read_at(Emitter *e, Value like, const char *address);
Value constant(Emitter *e, Elem elem, uint64_t bits);
/* An element-wise op whose result is an `elem`. */
Value apply(Emitter *e, Op op, Elem elem, const Value *operands);
Value apply_instruction(Emitter *e, const Inst *in, const Value *operands);
Value convert(Emitter *e, Value x, Elem elem);
Value reinterpret(Emitter *e, Value x, Elem elem);
Value spread(Emitter *e, Value x);
/* One lane, by an index in C. */
Value lane_of(Emitter *e, Value x, const char *lane);
const char *number_list(Emitter *e, const uint32_t *numbers, uint32_t count);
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
/* The counter of the loop at `level`, for the strip in hand. */
const char *counter_text(Emitter *e, int level);
/* What `map` makes of the loop counters, with the lanes at zero. */
Value index_of(Emitter *e, const IndexMap *map);
/* What each lane adds to that. Returns the bits that the lanes decide. */
uint32_t lane_offsets(const Emitter *e, const IndexMap *map, uint32_t *offsets);
/* Their sum. */
Value iota(Emitter *e, const IndexMap *map);
const char *buffer_name(Emitter *e, const Buffer *buffer);
/* Writes the first 2^lanes lanes of `x` to the positions that `positions` gives, of which the lanes are the lowest. */
void write_buffer(Emitter *e, const Buffer *buffer, const IndexMap *positions, Value x, int lanes, int level);

/* nest.c and dot.c: each returns the stage's cost in nanoseconds */

double emit_nest(Emitter *e, uint32_t index);
double emit_dot(Emitter *e, uint32_t index);

/* access.c */

/* Of an access or an assertion, among the CpuSites. */
int site_number(Emitter *e, Ref ref);
/* The parameter whose storage an access is checked against, or NO_PARAM. */
int checked_param(const Emitter *e, Ref access);
/* Whether the lowest `bits` bits of the nest's index run through consecutive addresses. */
bool is_contiguous(const Emitter *e, Ref access, int bits);
/* Of the first lane of a contiguous strip. */
const char *strip_address(Emitter *e, Ref access);
/* The helper that stores some lanes of a vector. */
const char *masked_store(Emitter *e, Elem elem);
void emit_access(Emitter *e, Ref ref);

/* shortcut.c */

/* One strip of a load or a store. */
typedef struct Strip {
    Ref ref;
    Value mask, value;
    Value result; /* a load's variable, which starts as `value` */
} Strip;

/* A pointer taken apart: `base` sums the terms that all lanes share, and `offsets` times `scale` is one of the others.
 */
typedef struct Address {
    const char *of_lane;
    Value base, offsets;
    int64_t scale;
    int vectors; /* how many others there are */
} Address;

void emit_shortcuts(Emitter *e, const Strip *strip, const Address *address);

/* lanewise.c */

void emit_lanewise(Emitter *e, Ref ref);

/* assembly.c */

/* Writes a function for each piece of inline PTX. */
void define_assembly(const Func *f, Text *out);
/* The statement that runs one for the lane `lane`. */
const char *assembly_call(Emitter *e, Ref ref);

/* row.c */

/* Whether a tile can be had before its strip comes, because none of it is from this nest. */
bool is_known_early(const Emitter *e, Ref ref);
/* Sets the nest's `whole` and `live`, where they pay. */
void measure_row(Emitter *e);
/* For a strip of the whole part. */
void assume_whole(Emitter *e);

/* cache.c */

/* Writes a body that only prefetches the rows that the nest gathers. False if there are none. */
bool prefetch_gathered_rows(Emitter *e);
/* Before the nest: finds where each access is likely to be next time. */
void look_ahead(Emitter *e);
void emit_prefetch(Emitter *e, Ref access, const char *address);
/* One `turn` out of `turns`, in C, of what the stage `index` prefetches for others. */
void emit_fetches(Emitter *e, uint32_t index, const char *turn, int64_t turns);
/* What a dot's function needs for that, as more parameters or more arguments. */
const char *fetch_list(Emitter *e, uint32_t index, bool as_parameters);
int tile_size(const Emitter *e, Ref access);

/* stream.c */

/* Before each row of a store: sets its Site's `streamed` and `shift`. */
void decide_streaming(Emitter *e, Ref store);
/* For a whole strip. */
void emit_streaming(Emitter *e, Ref store, const char *address, Value value);
/* The statement that must come before any other strip. */
const char *flush_tail(Emitter *e, Ref store);

/* fold.c */

void begin_fold(Emitter *e, Ref ref);
void continue_fold(Emitter *e, Ref ref);
void end_fold(Emitter *e, Ref ref);
