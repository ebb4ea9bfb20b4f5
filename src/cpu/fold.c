/* Reductions and scans. The folded counters are the nest's innermost loops, and the folded lanes are combined by
 * shuffles: after those loops in a reduction, and for each strip in a scan.
 *
 * A reduction keeps several accumulators, so that one strip need not wait for the last. They take turns by moving up a
 * place for each strip, which processors do for free, and which keeps the loop from being unrolled. */
#include "cpu/emit.h"

#include <math.h>

enum { ACCUMULATOR_BITS = 1 };

/* Replaces `right` by left combined with right. */
static void combine(Emitter *e, const Inst *fold, const Value *left, Value *right)
{
    const Func *combiner = fold->fold.combiner;
    Value *values = NEW_ARRAY(e->job, Value, combiner->insts.count), operands[3];

    for (Ref ref = 1; ref < combiner->insts.count; ref++) {
        const Inst *in = inst(combiner, ref);
        if (in->op == OP_PARAM) {
            values[ref] = in->index < fold->count ? left[in->index] : right[in->index - fold->count];
        } else if (in->op == OP_CONST) {
            values[ref] = constant(e, in->elem, in->bits);
        } else if (in->op == OP_LEAVE) {
            for (uint32_t i = 0; i < in->count; i++)
                right[i] = values[in->args[i]];
        } else if (in->op != OP_NOP) {
            for (uint32_t i = 0; i < in->count; i++)
                operands[i] = values[in->args[i]];
            values[ref] = apply_instruction(e, in, operands);
        }
    }
}

/* Where the combiner is one plain op, the value that it leaves others unchanged by. */
static bool find_identity(const Inst *fold, uint64_t *bits)
{
    const Func *combiner = fold->fold.combiner;
    const Inst *in = inst(combiner, inst(combiner, combiner->insts.count - 1)->args[0]);

    if (fold->count != 1 || in->count != 2 || in->args[0] == in->args[1] ||
        inst(combiner, in->args[0])->op != OP_PARAM || inst(combiner, in->args[1])->op != OP_PARAM)
        return false;
    uint64_t ones = low_mask(elem_width(in->elem)), sign = is_signed(in->elem) ? ones / 2 + 1 : 0;
    bool is_real = is_float(in->elem);
    switch (in->op) {
    case OP_ADD: *bits = is_real ? real_to_bits(in->elem, -0.0) : 0; return true;
    case OP_MUL: *bits = is_real ? real_to_bits(in->elem, 1) : 1; return true;
    case OP_MIN: *bits = is_real ? real_to_bits(in->elem, NAN) : ones ^ sign; return true;
    case OP_MAX: *bits = is_real ? real_to_bits(in->elem, NAN) : sign; return true;
    case OP_AND: *bits = ones; return true;
    case OP_OR:
    case OP_XOR: *bits = 0; return true;
    default: return false;
    }
}

static int folded_counter_bits(const Nest *nest)
{
    return nest->fold_level > nest->depth ? 0 : nest->loops[nest->fold_level].high - nest->lanes;
}

static uint32_t accumulators(const Emitter *e, const Inst *fold)
{
    return fold->op == OP_REDUCE && folded_counter_bits(&e->nest) > ACCUMULATOR_BITS + 2 ? 1 << ACCUMULATOR_BITS : 1;
}

static uint32_t folded_lanes(const Nest *nest)
{
    uint32_t lanes = 0;

    for (int bit = 0; bit < nest->lanes; bit++)
        lanes |= (nest->stage->folded >> nest->order.to[bit] & 1) << bit;
    return lanes;
}

/* Lane i of the result is lane ((i & keep) | set) ^ flip of `x`. */
static Value move_lanes(Emitter *e, Value x, uint32_t keep, uint32_t set, uint32_t flip)
{
    uint32_t from[MAX_LANES];

    for (uint32_t lane = 0; lane < 1U << e->plan.vector_bits; lane++)
        from[lane] = ((lane & keep) | set) ^ flip;
    return shuffle(e, x, x, from);
}

void begin_fold(Emitter *e, Ref ref)
{
    const Inst *in = inst(e->f, ref);
    uint32_t count = accumulators(e, in) * in->count;
    uint64_t identity = 0;

    e->totals[ref] = NEW_ARRAY(e->job, Value, count);
    find_identity(in, &identity);
    for (uint32_t i = 0; i < count && folded_counter_bits(&e->nest); i++) {
        Value first = spread(e, constant(e, inst(e->f, in->args[i % in->count])->elem, identity));
        first.level = e->nest.fold_level - 1;
        e->totals[ref][i] = declare(e, first, "%s", first.text);
    }
}

/* Each step gives the upper half of every group of lanes the total of the lower half. */
static void scan_lanes(Emitter *e, const Inst *fold, Value *values)
{
    Value *lower = NEW_ARRAY(e->job, Value, fold->count), *combined = NEW_ARRAY(e->job, Value, fold->count);
    uint32_t lanes = folded_lanes(&e->nest);

    FOR_EACH_BIT (bit, lanes) {
        uint32_t upper = 0;
        for (uint32_t lane = 0; lane < 1U << e->plan.vector_bits; lane++)
            upper |= (lane >> bit & 1) << lane;
        Value mask = {job_format(e->job, "mask_of_bits(%#x)", upper), I1, .is_vector = true};
        for (uint32_t i = 0; i < fold->count; i++) {
            lower[i] = move_lanes(e, values[i], ~(1U << bit), lanes & (uint32_t)low_mask((int)bit), 0);
            combined[i] = values[i];
        }
        combine(e, fold, lower, combined);
        for (uint32_t i = 0; i < fold->count; i++)
            values[i] = apply(e, OP_SELECT, values[i].elem, (Value[]){mask, combined[i], values[i]});
    }
}

/* Combines the oldest accumulators with `values`, unless they have yet to take a strip. */
static void accumulate(Emitter *e, Ref ref, Value *values)
{
    const Inst *in = inst(e->f, ref);
    const Nest *nest = &e->nest;
    Value *totals = job_copy(e->job, e->totals[ref], in->count * sizeof(Value));
    Value *alone = job_copy(e->job, values, in->count * sizeof(Value));
    uint64_t identity;

    for (uint32_t i = 0; i < in->count; i++)
        totals[i].level = nest->depth;
    combine(e, in, totals, values);
    if (find_identity(in, &identity))
        return;
    IndexMap strips = map_identity(0);
    for (int bit = 0; bit < folded_counter_bits(nest); bit++)
        strips.to[nest->lanes + bit] = (int8_t)(nest->lanes + bit);
    Value is_first = declare(e, (Value){.elem = I1, .level = nest->depth}, "%s < %u", index_of(e, &strips).text,
                             accumulators(e, in) << nest->lanes);
    for (uint32_t i = 0; i < in->count; i++)
        values[i] = apply(e, OP_SELECT, values[i].elem, (Value[]){is_first, alone[i], values[i]});
}

void continue_fold(Emitter *e, Ref ref)
{
    const Inst *in = inst(e->f, ref);
    const Nest *nest = &e->nest;
    Value *totals = e->totals[ref], *values = NEW_ARRAY(e->job, Value, in->count);
    uint32_t lanes = folded_lanes(nest), older = (accumulators(e, in) - 1) * in->count;
    bool has_counters = folded_counter_bits(nest) > 0;

    for (uint32_t i = 0; i < in->count; i++)
        values[i] = evaluate_tile(e, in->args[i], &nest->order);
    if (in->op == OP_SCAN)
        scan_lanes(e, in, values);
    if (has_counters)
        accumulate(e, ref, values);
    for (uint32_t i = 0; i < in->count; i++) {
        if (in->op == OP_SCAN)
            *value_of(e, result(e->f, ref, i)) = values[i];
        if (!has_counters)
            totals[i] = values[i];
        else if (in->op == OP_SCAN && lanes)
            values[i] = move_lanes(e, values[i], ~0U, lanes, 0);
    }
    for (uint32_t i = 0; has_counters && i < older + in->count; i++)
        emit(e, nest->depth, "%s = %s;", totals[i].text,
             spread(e, i < older ? totals[i + in->count] : values[i - older]).text);
}

/* Writes out the lanes that have no folded bit. */
static void keep_result(Emitter *e, Ref ref, Value total)
{
    const Nest *nest = &e->nest;
    const Buffer *buffer = e->plan.of[ref].buffer;
    uint32_t lanes = folded_lanes(nest), from[MAX_LANES] = {0}, count = 0;
    IndexMap positions = map_identity(0);

    if (!buffer) {
        total = lane_of(e, total, "0");
        *value_of(e, ref) = declare(e, total, "%s", total.text);
        return;
    }
    for (uint32_t lane = 0; lane < 1U << nest->lanes; lane++)
        if (!(lane & lanes))
            from[count++] = lane;
    if (from[count - 1] != count - 1)
        total = shuffle(e, total, total, from);
    for (int bit = 0; bit < nest->stage->bits; bit++)
        if (!(nest->stage->folded >> nest->order.to[bit] & 1))
            positions.to[bit] = buffer->layout.to[count_ones(~nest->stage->folded & low_mask(nest->order.to[bit]))];
    write_buffer(e, buffer, &positions, total, trailing_zeros(count), nest->fold_level - 1);
}

void end_fold(Emitter *e, Ref ref)
{
    const Inst *in = inst(e->f, ref);
    Value *totals = e->totals[ref], *others = NEW_ARRAY(e->job, Value, in->count);

    if (in->op == OP_SCAN)
        return;
    for (uint32_t i = 1; i < accumulators(e, in); i++)
        combine(e, in, &totals[(size_t)i * in->count], totals);
    FOR_EACH_BIT (bit, folded_lanes(&e->nest)) {
        for (uint32_t i = 0; i < in->count; i++)
            others[i] = move_lanes(e, totals[i], ~0U, 0, 1U << bit);
        combine(e, in, others, totals);
    }
    for (uint32_t i = 0; i < in->count; i++)
        keep_result(e, result(e->f, ref, i), totals[i]);
}
