/* Writes a nest: its loops, and inside them all that it is home to, in source order.
 *
 * The innermost loop often runs along a row of memory. It is then written once for each part that row.c finds. */
#include "cpu/emit.h"

/* The bits at which an axis of one of the nest's tiles starts. */
static uint32_t axis_starts(const Emitter *e, Ref ref)
{
    const Inst *in = inst(e->f, ref);
    Shape shape =
        (in->elem == VOID && in->count) || in->op == OP_HISTOGRAM ? inst(e->f, in->args[0])->shape : in->shape;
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

static void emit_instruction(Emitter *e, Ref ref)
{
    const Inst *in = inst(e->f, ref);
    Value operands[3];

    if (is_access(in->op)) {
        emit_access(e, ref);
    } else if (is_lanewise(in->op)) {
        emit_lanewise(e, ref);
    } else if (is_fold(in->op)) {
        continue_fold(e, ref);
        if (e->nest.fold_level > e->nest.depth)
            end_fold(e, ref);
    } else if (in->op == OP_VIEW) {
        *value_of(e, ref) = evaluate_tile(e, in->args[0], &in->map);
    } else {
        for (uint32_t i = 0; i < in->count; i++)
            operands[i] = evaluate_tile(e, in->args[i], &e->nest.order);
        *value_of(e, ref) = apply_instruction(e, in, operands);
    }
}

/* A write may replace what the strip reads, so all reads come first. */
static void emit_writes(Emitter *e)
{
    const Nest *nest = &e->nest;
    const Stage *stage = nest->stage;
    Value *values = NEW_ARRAY(e->job, Value, stage->writes.count);

    for (uint32_t i = 0; i < stage->writes.count; i++)
        values[i] = evaluate_tile(e, stage->writes.items[i].ref, &nest->order);
    for (uint32_t i = 0; i < stage->writes.count; i++) {
        const Buffer *buffer = stage->writes.items[i].buffer;
        IndexMap positions = map_compose(&nest->order, &buffer->layout);
        write_buffer(e, buffer, &positions, values[i], nest->lanes, nest->depth);
    }
}

static void emit_body(Emitter *e, int strips)
{
    Nest *nest = &e->nest;

    nest->cost = 0;
    if (nest->depth && is_first_part(nest)) {
        IndexMap identity = map_identity(nest->stage->bits);
        int step = strips << nest->lanes;
        emit_fetches(e, nest->index, job_format(e->job, "(u64)(%s) / %d", index_of(e, &identity).text, step),
                     (1 << nest->stage->bits) / step);
    }
    for (nest->strip = 0; nest->part == PART_WHOLE && nest->strip < strips; nest->strip++)
        assume_whole(e);
    for (uint32_t i = 0; i < nest->stage->homed.count; i++)
        for (nest->strip = 0; nest->strip < strips; nest->strip++)
            emit_instruction(e, nest->stage->homed.items[i]);
    for (nest->strip = 0; nest->strip < strips; nest->strip++)
        emit_writes(e);
    nest->strip = 0;
    nest->cost /= strips;
}

/* A long chain of dependent operations fills the processor's scheduler before the next strip can start, and a strip
 * that is only copied or summed costs less than its loop. A round then takes several strips side by side. Nothing else
 * is worth the compiler's time. */
static int strips_in_a_round(const Emitter *e)
{
    const Nest *nest = &e->nest;
    int operations = nest_operations(&e->plan, nest->stage), accesses = 0;

    for (uint32_t i = 0; i < nest->stage->homed.count; i++) {
        Ref ref = nest->stage->homed.items[i];
        const Inst *in = inst(e->f, ref);
        if (elem_width(in->elem) == 64 || is_lanewise(in->op) ||
            (is_access(in->op) && !is_contiguous(e, ref, nest->lanes)))
            return 1;
        accesses += is_access(in->op);
    }
    bool is_light = accesses <= 1 && (nest->stage->folded ? operations < 6 : nest->whole && operations < 3);
    if (!nest->depth || (operations < 12 && !is_light) || operations > 160)
        return 1;
    return MIN(operations > 60 ? 2 : MAX_STRIPS, 1 << (nest->loops[nest->depth].high - nest->loops[nest->depth].low));
}

/* Wraps the code of `level` in its loop, one level out. Each part of a row leaves its counter to the next. */
static void close_loop(Emitter *e, int level, int strips)
{
    const Nest *nest = &e->nest;
    const Loop *loop = &nest->loops[level];
    int step = strips << (loop->low - loop->unit), end = 1 << (loop->high - loop->unit);

    if (level < nest->depth || !nest->whole) {
        emit(e, level - 1, "for (i%d = 0; i%d < %d; i%d += %d) {", level, level, end, level, step);
    } else if (nest->part == PART_WHOLE && step == end) {
        emit(e, level - 1, "if (i%d = 0, __builtin_expect(%s == %d, 1)) {", level, nest->whole, end);
        emit(e, level, "i%d = %d;", level, end);
    } else if (nest->part == PART_WHOLE) {
        emit(e, level - 1, "for (i%d = 0; i%d <= %s - %d; i%d += %d) {", level, level, nest->whole, step, level, step);
    } else {
        const char *limit = nest->part == PART_EDGE && nest->live ? nest->live : job_format(e->job, "%d", end);
        emit(e, level - 1, "for (; i%d < %s; i%d += %d) {", level, limit, level, step);
    }
    text_add(&e->code[level - 1], text_string(&e->code[level]));
    emit(e, level - 1, "}");
    e->code[level] = (Text){e->job};
    e->scopes[level]++;
}

/* Whether anything is left to do in a strip that has no accesses. Lanes that would only go to a store under the same
 * mask as one of those need not be written. */
static bool has_dead_work(const Emitter *e)
{
    const Stage *stage = e->nest.stage;
    Ref mask = 0;

    for (uint32_t i = 0; i < stage->homed.count; i++) {
        const Inst *in = inst(e->f, stage->homed.items[i]);
        if (is_lanewise(in->op) || is_fold(in->op))
            return true;
        if (is_access(in->op))
            mask = in->args[ACCESS_MASK];
    }
    for (uint32_t i = 0; i < stage->writes.count; i++)
        if (e->plan.of[stage->writes.items[i].ref].wanted_under != mask)
            return true;
    return false;
}

static void emit_part(Emitter *e, Part part, int strips)
{
    e->nest.part = part;
    emit_body(e, strips);
    if (e->nest.depth)
        close_loop(e, e->nest.depth, strips);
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
        int stride = 1 << t->row_bit, lanes = 1 << e->plan.vector_bits;
        emit(e, 0, "for (i64 band = 0; band < %d; band += %d)", 1 << t->from->bits, lanes * stride);
        emit(e, 0, "    for (i64 corner = band; corner < band + %d; corner += %d)", stride, lanes);
        emit(e, 0, "        transpose_%d(%s + corner, %s + corner, %d, %d);", 8 * elem_size(t->from->elem),
             buffer_name(e, t->to), buffer_name(e, t->from), stride, stride);
    }
}

double emit_nest(Emitter *e, uint32_t index)
{
    const Stage *stage = e->plan.stages.items[index];
    Nest *nest = &e->nest;

    *nest = (Nest){stage, index, stage->order, nest_lanes(&e->plan, stage), .part = PART_EDGE};
    choose_loops(e);
    emit_transpositions(e, stage);
    e->max_depth = MAX(e->max_depth, nest->depth);
    if (prefetch_gathered_rows(e))
        for (int level = nest->depth; level > 0; level--)
            close_loop(e, level, 1);
    look_ahead(e);
    for_each_fold(e, begin_fold);

    measure_row(e);
    emit_part(e, nest->whole ? PART_WHOLE : PART_EDGE, strips_in_a_round(e));
    double cost = 0.1 * (nest->cost + 2) * (1 << (stage->bits - nest->lanes));
    if (nest->whole)
        emit_part(e, PART_EDGE, 1);
    if (nest->live && has_dead_work(e))
        emit_part(e, PART_DEAD, 1);
    for (int level = nest->depth; level > 0; level--) {
        if (level < nest->depth)
            close_loop(e, level, 1);
        if (level == nest->fold_level)
            for_each_fold(e, end_fold);
    }
    *nest = (Nest){0};
    return cost;
}
