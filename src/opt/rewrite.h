/* A pass copies a function through the builder, changing what it is about on the way. So every pass also folds and
 * merges what it has exposed, drops what is unused or unreachable, and resolves the branches that have become constant.
 */
#pragma once

#include "ir/build.h"
#include "opt/opt.h"

typedef struct Rewrite Rewrite;

/* Each hook may be NULL. */
typedef struct Pass {
    /* The new value of an instruction that is not part of a region's frame. The default is rewrite_copy. */
    Ref (*visit)(Rewrite *, Ref ref);
    /* Between them these change what a slot holds. `slot` is its RESULT, `value` is about to be put in it, and
     * `reader`, a CARRIED or RESULT, has just been copied to `held`. All but `held` are old. */
    Ref (*encode)(Rewrite *, Ref slot, Ref value);
    Ref (*decode)(Rewrite *, Ref slot, Ref reader, Ref held);
    /* May build something just before a loop or a jump, at the top of a FOR (given its COUNTER), or after an END. */
    void (*insert)(Rewrite *, Ref ref);
    /* May build a whole FOR itself and set the new values of its RESULTs. Returns whether it did. */
    bool (*replace)(Rewrite *, Ref loop);
} Pass;

struct Rewrite {
    const Func *from;
    Func *to;
    Ref *map; /* from old values to new */
    void *state;
    const Pass *pass;
    bool *is_live;
};

Func *rewrite(const Func *f, const Pass *pass, void *state);
/* With the same name, Params and facts. */
Func *empty_copy(const Func *f);
/* Builds the same instruction on the new values of its operands. */
Ref rewrite_copy(Rewrite *rw, Ref ref);

/* Copies an instruction ahead of its turn, after whichever of its operands have not been copied yet. */
Ref rewrite_early(Rewrite *rw, Ref ref);

/* The new value of an old instruction's operand. */
static inline Ref new_arg(const Rewrite *rw, Ref ref, int index)
{
    return rw->map[inst(rw->from, ref)->args[index]];
}

/* Marks all that the marked instructions are computed from, through the operands that `follows` accepts (NULL for all).
 * A slot is marked at its RESULT, and then all that is ever put in it is marked. */
void mark_sources(const Func *f, bool *is_marked, bool (*follows)(const Func *, Ref, uint32_t operand, void *),
                  void *state);

/* The new value of a signed DIV or REM, neither of whose operands is negative. */
Ref divide_naturals(Rewrite *rw, Ref ref);

/* The passes, each described in its own file. */
const Func *specialize(const Func *f);
const Func *detach_invariants(const Func *f);
const Func *close_inductions(const Func *f);
const Func *widen_offsets(const Func *f);
const Func *pack_programs(const Func *f, const GpuTarget *target);
const Func *use_ranges(const Func *f);
const Func *contract(const Func *f);
const Func *legalize(const Func *f, const GpuTarget *target);
