/* Keeps offsets into large storage from wrapping. The i32 arithmetic that feeds such an address or its mask is done
 * again in i64 for them; its other users keep the i32 result. Where nothing overflows, nothing changes. One large
 * argument does this to every access, since the index of a small one, as in `bias + i % columns`, may follow from its.
 *
 * A hash that is used as an index relies on wrapping, and must not depend on the size of the table's storage. But a
 * hash has to be brought into range, by `%`, `&`, `>>` or the like. So all that reaches an address without such a step
 * is an index. Behind one, the search stops at XOR and at multiplication by a large odd constant, and it does not pass
 * the `%` or `&` of loaded data. */
#include "opt/affine.h"
#include "opt/rewrite.h"

enum { HASH_MULTIPLIER = 1 << 20 };

/* What a value is computed from. */
enum Origin { FROM_MEMORY = 1, FROM_HASH = 2 };

typedef struct Widening {
    uint8_t *origins;
    bool *is_index;
    Ref *wide; /* for an old i32 value, its new i64 twin */
} Widening;

static bool is_mixing(const Func *f, const Inst *in)
{
    const Inst *factor = in->op == OP_MUL ? inst(f, in->args[1]) : NULL;

    if (factor && factor->op == OP_CONST && factor->elem == I32) {
        int64_t value = bits_to_integer(I32, factor->bits);
        return (value & 1) && (value > HASH_MULTIPLIER || value < -HASH_MULTIPLIER);
    }
    return in->op == OP_XOR && in->elem != I1;
}

static uint8_t *find_origins(const Func *f)
{
    uint8_t *origins = NEW_ARRAY(f->job, uint8_t, f->insts.count);

    for (bool again = true; again;) {
        again = false;
        for (Ref ref = 1; ref < f->insts.count; ref++) {
            const Inst *in = inst(f, ref);
            Ref region = region_set_by(f, ref);

            for (uint32_t slot = 0; region && slot < inst(f, region)->region.slots; slot++) {
                uint8_t *held = &origins[result(f, region, slot)];
                again |= is_loop(inst(f, region)->op) && (origins[in->args[slot]] & ~*held);
                *held |= origins[in->args[slot]];
            }
            if (in->op == OP_CARRIED)
                origins[ref] = origins[result(f, in->owner, in->index)];
            else if (in->op == OP_RESULT && !is_slot(f, ref))
                origins[ref] = origins[in->owner];
            else if (op_is(in->op, READS))
                origins[ref] = FROM_MEMORY;
            else if (is_mixing(f, in))
                origins[ref] |= FROM_HASH;
            /* What a range has tamed is an index again. */
            for (uint32_t i = 0; i < in->count && op_is(in->op, PURE); i++)
                origins[ref] |= origins[in->args[i]] & (in->op == OP_REM || in->op == OP_AND ? FROM_MEMORY : 0xff);
        }
    }
    return origins;
}

static bool is_index_arithmetic(const Func *f, Ref ref, const Widening *w)
{
    const Inst *in = inst(f, ref);

    if (in->op != OP_VIEW && !op_is(in->op, ELEMENTWISE))
        return false;
    if (is_float(in->elem) || is_float(inst(f, in->args[0])->elem))
        return false;
    if (in->elem == I32 && (in->op == OP_REM || in->op == OP_AND))
        return !w->origins[in->args[0]] && !w->origins[in->args[1]];
    return true;
}

static bool keeps_upper_bits(const Func *f, Ref ref, uint32_t operand, void *state)
{
    const Inst *in = inst(f, ref);

    (void)state;
    switch (in->op) {
    case OP_VIEW:
    case OP_OFFSET:
    case OP_MULTIPLE_OF:
    case OP_ADD:
    case OP_SUB:
    case OP_NEG:
    case OP_MUL:
    case OP_OR:
    case OP_XOR: return true;
    case OP_BITCAST: return in->elem == PTR || inst(f, in->args[0])->elem == PTR;
    case OP_SHL: return operand == 0;
    case OP_SELECT: return operand > 0;
    case OP_CAST: return elem_width(in->elem) == 64 && is_integer(inst(f, in->args[0])->elem);
    default: return false;
    }
}

static bool is_index_that_may_overflow(const Func *f, const bool *is_index, Ref ref)
{
    const Inst *in = inst(f, ref);

    if (in->op == OP_VIEW || (in->op == OP_CAST && in->elem == I64))
        return is_index_that_may_overflow(f, is_index, in->args[0]);
    return is_index[ref] && in->elem == I32 && (in->count > 0 || in->op == OP_CARRIED || in->op == OP_RESULT) &&
           !op_is(in->op, READS);
}

static bool follows(const Func *f, Ref ref, uint32_t operand, void *state)
{
    const Widening *w = state;
    Ref value = inst(f, ref)->args[operand];
    bool is_hash = inst(f, value)->elem == I32 && (w->origins[value] & FROM_HASH);

    return is_index_arithmetic(f, ref, w) && (!is_hash || is_index_that_may_overflow(f, w->is_index, value));
}

/* A guard on an index, or the length of a loop whose counter is one, must agree with the addresses. */
static bool mark_guards(const Func *f, bool *is_index)
{
    bool found = false;

    for (Ref ref = 1; ref < f->insts.count; ref++) {
        const Inst *in = inst(f, ref);
        Ref guard = in->op == OP_COUNTER && is_index[ref] ? trip_count(f, in->owner) : 0;

        for (uint32_t i = 0; i < in->count && op_is(in->op, COMPARES); i++)
            if (is_index_that_may_overflow(f, is_index, in->args[i]))
                guard = ref;
        if (guard && !is_index[guard])
            found = is_index[guard] = true;
    }
    return found;
}

static Ref wide_value(Rewrite *rw, Ref ref)
{
    const Widening *w = rw->state;

    if (inst(rw->from, ref)->elem != I32)
        return rw->map[ref];
    return w->wide[ref] ?: ir_cast(rw->to, rw->map[ref], I64);
}

static Ref visit(Rewrite *rw, Ref ref)
{
    const Widening *w = rw->state;
    Inst in = *inst(rw->from, ref);
    Ref args[3] = {0};

    if (!w->is_index[ref] || !is_index_arithmetic(rw->from, ref, w))
        return rewrite_copy(rw, ref);
    for (uint32_t i = 0; i < in.count; i++)
        args[i] = wide_value(rw, in.args[i]);
    in.args = args;
    if (in.elem != I32)
        return ir_build(rw->to, in);
    /* A cast to i32 truncates on purpose, unless it is from a loop's counter. */
    if (in.op != OP_CAST || inst(rw->to, args[0])->op == OP_COUNTER) {
        in.elem = I64;
        w->wide[ref] = ir_build(rw->to, in);
    }
    return rewrite_copy(rw, ref);
}

static bool is_wide_slot(const Rewrite *rw, Ref slot)
{
    const Widening *w = rw->state;
    return w->is_index[slot] && inst(rw->from, slot)->elem == I32;
}

static Ref encode(Rewrite *rw, Ref slot, Ref value)
{
    return is_wide_slot(rw, slot) ? wide_value(rw, value) : rw->map[value];
}

static Ref decode(Rewrite *rw, Ref slot, Ref reader, Ref held)
{
    const Widening *w = rw->state;

    if (!is_wide_slot(rw, slot))
        return held;
    w->wide[reader] = held;
    return ir_cast(rw->to, held, I32);
}

/* Storage is small in elements of its own type, which says nothing of narrower ones. */
static bool may_reach_far(const Func *f, const Affine *facts, Ref access)
{
    int param = facts[pointer_of(f, access)].param;

    return param == NO_PARAM || elem_size(accessed_elem(f, access)) < elem_size(f->params.items[param].pointee);
}

const Func *widen_offsets(const Func *f)
{
    const Affine *facts = analyze(f);
    Widening w = {.is_index = NEW_ARRAY(f->job, bool, f->insts.count)};
    LIST(Ref) masks = {0};
    bool has_large = false;

    for (uint32_t i = 0; i < f->params.count; i++)
        has_large |= f->params.items[i].elem == PTR && !f->params.items[i].is_small;
    for (Ref ref = 1; ref < f->insts.count; ref++) {
        const Inst *in = inst(f, ref);
        if (is_access(in->op) && (has_large || may_reach_far(f, facts, ref))) {
            w.is_index[in->args[ACCESS_POINTER]] = true;
            PUSH(f->job, masks, in->args[ACCESS_MASK]);
        }
    }
    if (!masks.count)
        return f;

    mark_sources(f, w.is_index, keeps_upper_bits, NULL);
    for (uint32_t i = 0; i < masks.count; i++)
        w.is_index[masks.items[i]] = true;
    w.origins = find_origins(f);
    w.wide = NEW_ARRAY(f->job, Ref, f->insts.count);
    do
        mark_sources(f, w.is_index, follows, &w);
    while (mark_guards(f, w.is_index));
    return rewrite(f, &(Pass){visit, encode, decode}, &w);
}
