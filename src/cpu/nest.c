/* Writes a nest: its loops, and inside them all that it is home to, in source order.
 *
 * The innermost loop often runs along a row of memory. It is then written twice: first for the leading strips, where
 * masks are known to be full and addresses in bounds, then in general for whatever is left. */
#include "cpu/emit.h"

static bool is_fold(Op op)
{
    return op == OP_REDUCE || op == OP_SCAN;
}

/* The bits at which an axis of one of the nest's tiles starts. */
static uint32_t axis_starts(const Emitter *e, Ref ref)
{
    const Inst *in = inst(e->f, ref);
    Shape shape = in->elem == VOID ? inst(e->f, in->args[0])->shape : in->shape;
    uint32_t starts = 0;

    for (int axis = 0; axis < shape.rank; axis++)
        starts |= axis_bits(shape, axis) & -axis_bits(shape, axis);
    return starts;
}

/* Folded counters go innermost, so that accumulators stay in registers. There is a loop for each axis. */
static void choose_loops(Emitter *e)
{
    Nest *nest = &e->nest;
    const Stage *stage = nest->stage;
    int next = nest->lanes, folded_end = next;
    uint32_t starts = 0;

    for (int is_folded = 1; is_folded >= 0; is_folded--)
        for (int bit = nest->lanes; bit < stage->bits; bit++)
            if ((stage->folded >> stage->order.to[bit] & 1) == is_folded) {
                nest->order.to[next++] = stage->order.to[bit];
                folded_end += is_folded;
            }
    for (uint32_t i = 0; i < stage->homed.count; i++)
        starts |= axis_starts(e, stage->homed.items[i]);
    for (uint32_t i = 0; i < stage->writes.count; i++)
        starts |= axis_starts(e, stage->writes.items[i].ref);

    nest->fold_level = 1;
    for (int high = stage->bits, low = high - 1; low >= nest->lanes; low--) {
        bool carries_on = nest->order.to[low] == nest->order.to[low - 1] + 1 && !(starts >> nest->order.to[low] & 1);
        if (carries_on && low > nest->lanes && low != folded_end)
            continue;
        nest->loops[++nest->depth] = (Loop){low, high, carries_on && low == nest->lanes ? 0 : low};
        nest->fold_level += low >= folded_end;
        high = low;
    }
}

static void emit_body(Emitter *e)
{
    Nest *nest = &e->nest;
    const Stage *stage = nest->stage;

    for (uint32_t i = 0; i < stage->homed.count; i++) {
        Ref ref = stage->homed.items[i];
        const Inst *in = inst(e->f, ref);
        Value operands[3];

        if (is_access(in->op)) {
            emit_access(e, ref);
        } else if (is_fold(in->op)) {
            continue_fold(e, ref);
            if (nest->fold_level > nest->depth)
                end_fold(e, ref);
        } else if (in->op == OP_VIEW) {
            e->values[ref] = evaluate_tile(e, in->args[0], &in->map);
        } else {
            for (uint32_t j = 0; j < in->count; j++)
                operands[j] = evaluate_tile(e, in->args[j], &nest->order);
            e->values[ref] = apply_instruction(e, in, operands);
        }
    }
    /* A write may replace what the strip reads, so all reads come first. */
    Value *values = NEW_ARRAY(e->job, Value, stage->writes.count);
    for (uint32_t i = 0; i < stage->writes.count; i++)
        values[i] = evaluate_tile(e, stage->writes.items[i].ref, &nest->order);
    for (uint32_t i = 0; i < stage->writes.count; i++) {
        const Buffer *buffer = stage->writes.items[i].buffer;
        IndexMap positions = map_compose(&nest->order, &buffer->layout);
        write_buffer(e, buffer, &positions, values[i], nest->lanes, nest->depth);
    }
}

/* Wraps the code of `level` in its loop, one level out. */
static void close_loop(Emitter *e, int level, const char *start, const char *condition)
{
    const Loop *loop = &e->nest.loops[level];
    int step = 1 << (loop->low - loop->unit);

    if (!condition)
        condition = job_format(e->job, "i%d < %d", level, 1 << (loop->high - loop->unit));
    emit(e, level - 1, "for (%s; %s; i%d += %d) {", start, condition, level, step);
    text_add(&e->code[level - 1], text_string(&e->code[level]));
    emit(e, level - 1, "}");
    e->code[level] = (Text){e->job};
}

static void for_each_fold(Emitter *e, void (*action)(Emitter *, Ref))
{
    for (uint32_t i = 0; i < e->nest.stage->homed.count; i++)
        if (is_fold(inst(e->f, e->nest.stage->homed.items[i])->op))
            action(e, e->nest.stage->homed.items[i]);
}

static void emit_transpositions(Emitter *e, const Stage *stage)
{
    for (uint32_t i = 0; i < stage->transpositions.count; i++) {
        const Transposition *t = &stage->transpositions.items[i];
        emit(e, 0, "transpose_%d(%s, %s, %d, %d);", 8 * elem_size(t->from->elem), buffer_name(e, t->to),
             buffer_name(e, t->from), 1 << t->row_bit, 1 << t->from->bits);
    }
}

double emit_nest(Emitter *e, uint32_t index)
{
    const Stage *stage = e->plan.stages.items[index];
    Nest *nest = &e->nest;

    *nest = (Nest){stage, index, stage->order, nest_lanes(&e->plan, stage)};
    choose_loops(e);
    emit_transpositions(e, stage);
    for_each_fold(e, begin_fold);

    int depth = nest->depth;
    e->max_depth = MAX(e->max_depth, depth);
    bool has_whole = measure_row(e);
    if (has_whole) {
        nest->is_whole = true;
        assume_whole(e);
        emit_body(e);
        emit(e, depth - 1, "i%d = 0;", depth);
        close_loop(e, depth, "", job_format(e->job, "i%d <= whole - LANES", depth));
        nest->is_whole = false;
        nest->version++;
        nest->cost = 0;
    }
    emit_body(e);
    double cost = 0.1 * (nest->cost + 2) * (1 << (stage->bits - nest->lanes));
    for (int level = depth; level >= 0; level--) {
        if (level == nest->fold_level - 1 && level < depth)
            for_each_fold(e, end_fold);
        if (level)
            close_loop(e, level, has_whole && level == depth ? "" : job_format(e->job, "i%d = 0", level), NULL);
    }
    *nest = (Nest){0};
    return cost;
}
