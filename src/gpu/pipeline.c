/* Rewrites the tile program so that dots take their inputs from shared memory and the loops around them are pipelines,
 * as buffer.h describes. A load can start early if its memory is never written and its address follows from the round
 * alone. */
#include "gpu/box.h"
#include "gpu/coalesce.h"
#include "gpu/dot.h"
#include "opt/opt.h"
#include "opt/rewrite.h"

enum { MIN_COPY_BYTES = 4, BARRIER_BYTES = 8, FEW_ROUNDS = 4 };

/* A buffer that a value of the old program is put in. */
typedef struct Copy {
    Ref source;
    uint32_t buffer;
    bool is_box;
    Bounds bounds;
    Ref shared; /* in the new program */
    struct Copy *next;
} Copy;

typedef struct Loop {
    uint32_t number; /* of its pipeline */
    bool may_use_boxes;
    LIST(Copy *) loads;
} Loop;

typedef struct Pipelining {
    Kernel *k;
    Copy **copies; /* by the old value */
    Loop **loops;  /* by the old FOR */
} Pipelining;

/* Choosing */

static Copy *add_copy(Pipelining *p, Ref source, uint32_t inner, Pipeline *pipeline)
{
    Kernel *k = p->k;
    Buffer buffer = {inst(k->tiles, source)->elem, lane_bits(k->tiles, source), inner, pipeline};
    Copy copy = {source, k->buffers.count, .next = p->copies[source]};

    buffer.lease.size = round_up(elem_size(buffer.elem) << buffer.bits, MAX_VECTOR_BYTES);
    PUSH(k->job, k->buffers, job_copy(k->job, &buffer, sizeof buffer));
    return p->copies[source] = job_copy(k->job, &copy, sizeof copy);
}

static bool is_ring(const Pipelining *p, const Copy *copy)
{
    return copy && p->k->buffers.items[copy->buffer]->pipeline;
}

/* The buffer that already serves, or could serve, a dot's input. */
static Copy *find_copy(const Pipelining *p, Ref dot, int side)
{
    const Func *f = p->k->tiles;
    DotInput input = trace_input(f, dot, side);
    uint32_t wanted = preferred_inner_axis(p->k, dot, side);

    for (Copy *copy = p->copies[input.source]; copy; copy = copy->next)
        if (is_ring(p, copy) ? is_const(f, inst(f, copy->source)->args[ACCESS_VALUE], 0)
                             : p->k->buffers.items[copy->buffer]->inner == wanted)
            return copy;
    return NULL;
}

static bool is_simple_loop(const Func *f, Ref loop)
{
    Ref end = inst(f, loop)->region.end;
    bool has_dot = false;

    for (Ref ref = loop + 1; ref < end - 1; ref++) {
        const Inst *in = inst(f, ref);
        if (is_loop(in->op) || (is_jump(in->op) && in->target <= loop))
            return false;
        has_dot |= in->op == OP_DOT;
    }
    return has_dot && inst(f, end - 1)->op == OP_REPEAT && inst(f, end - 1)->target == loop;
}

/* The lanes that one cp.async can move, as index bits; none if too few. */
static Run copied_together(const Kernel *k, Ref load, uint32_t *inner)
{
    const Inst *in = inst(k->tiles, load);
    Run run = find_run(k->tiles, k->facts, in->args[ACCESS_POINTER], elem_size(in->elem));

    *inner = 0;
    for (int axis = 0; axis < in->shape.rank; axis++)
        if (leading_along(&run, axis_bits(in->shape, axis)))
            *inner = axis_bits(in->shape, axis);
    return find_vector(k->tiles, k->facts, load, leading_along(&run, *inner), MAX_VECTOR_BYTES);
}

static void consider_load(Pipelining *p, Loop *loop, Pipeline *pipeline, Ref load, bool needs_loads)
{
    Kernel *k = p->k;
    uint32_t inner;
    Run vector = copied_together(k, load, &inner);
    GpuBox box;

    if (!inner || elem_size(inst(k->tiles, load)->elem) << vector.length < MIN_COPY_BYTES)
        return;
    Copy *copy = add_copy(p, load, inner, pipeline);
    Buffer *buffer = k->buffers.items[copy->buffer];
    buffer->vector_bits = vector.length;
    buffer->lease.begin = pipeline->stage_size;
    pipeline->stage_size += round_up(buffer->lease.size, BUFFER_ALIGNMENT);

    /* One warp works a box's address out, so no barrier may be needed on the way. */
    copy->is_box = loop->may_use_boxes && k->boxes.count < MAX_BOXES &&
                   !(needs_loads && programs_communicate(k->tiles)) && find_box(k, load, buffer, &box, &copy->bounds);
    if (copy->is_box) {
        buffer->box = (int)k->boxes.count;
        PUSH(k->job, k->boxes, box);
        pipeline->box_bytes += buffer->lease.size;
    }
    pipeline->has_copies |= !copy->is_box;
    PUSH(k->job, loop->loads, copy);
}

/* How a value of a loop depends on the round. */
enum Dependence { ON_COUNTER, ON_LOADS, ON_MORE };

static void find_early_loads(Pipelining *p, Ref region, Loop *loop, Pipeline *pipeline)
{
    const Func *f = p->k->tiles;
    uint8_t *depends = NEW_ARRAY(f->job, uint8_t, f->insts.count);

    for (Ref ref = region + 1; ref < inst(f, region)->region.end; ref++) {
        const Inst *in = inst(f, ref);
        bool is_early = is_plain_load(in) && is_never_written(f, p->k->facts, in->args[ACCESS_POINTER]);

        if (op_is(in->op, OPENS))
            ref = in->region.end;
        for (uint32_t i = 0; i < in->count; i++)
            depends[ref] = MAX(depends[ref], depends[in->args[i]]);
        if (is_early && depends[ref] != ON_MORE) {
            consider_load(p, loop, pipeline, ref, depends[ref] == ON_LOADS);
            depends[ref] = ON_LOADS;
        } else if (!is_arithmetic(in) && in->op != OP_COUNTER) {
            depends[ref] = ON_MORE;
        }
    }
}

/* 0 if there are none or several. */
static Ref only_user(const Func *f, Ref value)
{
    Ref user = 0;

    for (Ref ref = value + 1; ref < f->insts.count; ref++)
        for (uint32_t i = 0; i < inst(f, ref)->count; i++)
            if (inst(f, ref)->args[i] == value) {
                if (user)
                    return 0;
                user = ref;
            }
    return user;
}

static bool is_by_warpgroups(const Pipelining *p, Ref dot)
{
    return warpgroups_can_read(p->k, dot, 1, p->k->buffers.items[find_copy(p, dot, 1)->buffer]);
}

/* Whether a wgmma's input is in a buffer that nothing in the loop writes by hand. */
static bool is_undisturbed(const Pipelining *p, Ref loop, Ref dot, int side)
{
    const Copy *copy = find_copy(p, dot, side);

    return copy && (is_ring(p, copy) || (copy->source < loop && !is_frame(inst(p->k->tiles, copy->source)->op))) &&
           warpgroups_can_read(p->k, dot, side, p->k->buffers.items[copy->buffer]);
}

/* A wgmma can run on into the next round if only the same wgmma wants its result. */
static bool may_lag(const Pipelining *p, Ref loop, Ref dot)
{
    const Func *f = p->k->tiles;
    const Inst *sum = inst(f, inst(f, dot)->args[2]);
    Ref repeat = inst(f, loop)->region.end - 1;

    return is_undisturbed(p, loop, dot, 0) && is_undisturbed(p, loop, dot, 1) && sum->op == OP_CARRIED &&
           sum->owner == loop && inst(f, repeat)->args[sum->index] == dot && only_user(f, dot) == repeat &&
           only_user(f, inst(f, dot)->args[2]) == dot;
}

static int count_lagging(const Pipelining *p, Ref loop)
{
    int count = 0;

    for (Ref ref = loop; ref < inst(p->k->tiles, loop)->region.end; ref++)
        if (inst(p->k->tiles, ref)->op == OP_DOT) {
            if (!may_lag(p, loop, ref))
                return 0;
            count++;
        }
    return count;
}

static void plan_loop(Pipelining *p, Ref region, int stages)
{
    Kernel *k = p->k;
    Pipeline *pipeline = NEW(k->job, Pipeline);
    Loop *loop = NEW(k->job, Loop);

    /* Setting the TMA's barriers up, and its fetch of the map, take longer than a few rounds gain. */
    int64_t most_rounds = k->facts[trip_count(k->tiles, region)].high;
    loop->may_use_boxes = is_hopper(k) && most_rounds > FEW_ROUNDS;
    stages = (int)MIN(stages, MAX(most_rounds, 2));
    find_early_loads(p, region, loop, pipeline);
    if (!loop->loads.count)
        return;
    pipeline->stages = stages;
    pipeline->lease.size = stages * (pipeline->stage_size + (pipeline->box_bytes ? 2 * BARRIER_BYTES : 0));
    loop->number = k->pipelines.count;
    PUSH(k->job, k->pipelines, pipeline);
    p->loops[region] = loop;
}

/* Rewriting */

static Ref build_step(Rewrite *rw, Native kind, uint32_t subject, const Ref *args, uint32_t count)
{
    Elem elem = kind == NATIVE_IS_LEADER ? I1 : VOID;
    return ir_build(rw->to, (Inst){OP_NATIVE, elem, .count = count, .args = args, .native = {kind, subject}});
}

static Ref build_shared(Rewrite *rw, const Copy *copy, Ref round)
{
    const Inst *in = inst(rw->from, copy->source);
    return ir_build(rw->to, (Inst){OP_NATIVE, in->elem, in->shape, .count = round != 0, .args = &round,
                                   .native = {NATIVE_SHARED, copy->buffer}});
}

static void fill(Rewrite *rw, Copy *copy)
{
    build_step(rw, NATIVE_FILL, copy->buffer, &rw->map[copy->source], 1);
    copy->shared = build_shared(rw, copy, 0);
}

/* A Rewrite in which the loop's values, when they are copied early, are those of another round. */
static Rewrite begin_round(const Rewrite *rw, Ref loop, Ref round)
{
    Rewrite later = *rw;

    later.map = NEW_ARRAY(rw->to->job, Ref, inst(rw->from, loop)->region.end);
    for (Ref ref = 1; ref < loop; ref++)
        later.map[ref] = rw->map[ref];
    later.map[counter(rw->from, loop)] = round;
    return later;
}

/* One lane of such a value, from scalars alone: one warp cannot exchange lanes with the rest. The map has lane 0. */
static Ref lane_in_round(Rewrite *later, Ref ref, uint32_t lane)
{
    Inst in = *inst(later->from, ref);
    IndexMap pick = map_identity(0);
    Ref args[3], value;

    if (later->map[ref] && (lane == 0 || lane_bits(later->to, later->map[ref]) > 0)) {
        pick.flip = lane;
        return ir_view(later->to, later->map[ref], SCALAR, pick);
    }
    if (in.op == OP_IOTA)
        return ir_const(later->to, I32, SCALAR, lane);
    if (in.op == OP_VIEW)
        return lane_in_round(later, in.args[0], map_index(&in.map, lane));
    for (uint32_t i = 0; i < in.count; i++)
        args[i] = lane_in_round(later, in.args[i], lane);
    in.shape = SCALAR;
    in.args = args;
    later->to->loc = in.loc;
    value = ir_build(later->to, in);
    later->map[ref] = lane == 0 ? value : later->map[ref];
    return value;
}

/* How many lanes along an axis are not masked off. */
static Ref count_lanes(Rewrite *later, const Bounds *bounds, uint32_t axis)
{
    Func *f = later->to;
    Ref count = ir_const(f, I64, SCALAR, UINT64_C(1) << count_ones(axis)), none = ir_integer_like(f, count, 0);

    for (const Bound *bound = bounds->items; bound < bounds->items + bounds->count; bound++) {
        Ref limit = lane_in_round(later, bound->limit, 0);
        if (!bound->axis) {
            count = ir_select(f, limit, count, none);
        } else if (bound->axis == axis) {
            Ref start = lane_in_round(later, bound->start, 0);
            Ref room = ir_binary(f, OP_SUB, ir_cast(f, limit, I64), ir_cast(f, start, I64));
            /* The difference of two i64 may wrap. */
            if (inst(f, start)->elem == I64)
                room = ir_select(f, ir_binary(f, OP_LT, limit, start), ir_integer_like(f, room, -1),
                                 ir_cast(f, ir_with(f, OP_MIN, ir_cast(f, room, U64), INT32_MAX), I64));
            count = ir_binary(f, OP_MIN, count, ir_with(f, OP_ADD, room, bound->includes_limit));
        }
    }
    return ir_cast(f, ir_binary(f, OP_MAX, count, none), I32);
}

static void start_copy(Rewrite *later, const Buffer *buffer, const Copy *copy, Ref round)
{
    const Inst *load = inst(later->from, copy->source);
    Ref args[4] = {ir_cast(later->to, round, U32)};

    if (copy->is_box) {
        args[1] = lane_in_round(later, load->args[ACCESS_POINTER], 0);
        args[2] = count_lanes(later, &copy->bounds, low_mask(buffer->bits) & ~buffer->inner);
        args[3] = count_lanes(later, &copy->bounds, buffer->inner);
    } else {
        args[1] = rewrite_early(later, load->args[ACCESS_POINTER]);
        args[2] = rewrite_early(later, load->args[ACCESS_MASK]);
    }
    later->to->loc = load->loc;
    build_step(later, copy->is_box ? NATIVE_COPY_BOX : NATIVE_COPY, copy->buffer, args, copy->is_box ? 4 : 3);
}

static void start_copies(Rewrite *rw, Ref region, Ref round, bool of_boxes)
{
    const Pipelining *p = rw->state;
    const Loop *loop = p->loops[region];
    Func *f = rw->to;
    Ref condition = ir_binary(f, OP_LT, round, rw->map[trip_count(rw->from, region)]);

    if (of_boxes)
        condition = ir_binary(f, OP_AND, condition, build_step(rw, NATIVE_IS_LEADER, loop->number, NULL, 0));
    Ref branch = ir_open_if(f, condition);
    Rewrite later = begin_round(rw, region, round);
    if (of_boxes)
        build_step(rw, NATIVE_CLAIM, loop->number, &(Ref){ir_cast(f, round, U32)}, 1);
    for (uint32_t i = 0; i < loop->loads.count; i++)
        if (loop->loads.items[i]->is_box == of_boxes)
            start_copy(&later, p->k->buffers.items[loop->loads.items[i]->buffer], loop->loads.items[i], round);
    ir_close_without_else(f, branch);
}

static void refill(Rewrite *rw, Ref region, Ref round, bool is_ahead)
{
    const Pipelining *p = rw->state;
    const Pipeline *pipeline = p->k->pipelines.items[p->loops[region]->number];

    round = ir_binary(rw->to, OP_ADD, round, ir_integer_like(rw->to, round, is_ahead ? pipeline->stages - 1 : 0));
    if (pipeline->box_bytes)
        start_copies(rw, region, round, true);
    if (pipeline->has_copies) {
        start_copies(rw, region, round, false);
        build_step(rw, NATIVE_COMMIT, p->loops[region]->number, NULL, 0);
    }
}

static void insert(Rewrite *rw, Ref ref)
{
    const Pipelining *p = rw->state;
    const Inst *in = inst(rw->from, ref);
    Ref region = is_jump(in->op) ? in->target : is_loop(in->op) ? ref : in->owner;
    Func *f = rw->to;

    if (!p->loops[region])
        return;
    uint32_t number = p->loops[region]->number;
    const Pipeline *pipeline = p->k->pipelines.items[number];
    Ref round = rw->map[counter(rw->from, region)];

    if (in->op == OP_FOR) {
        build_step(rw, NATIVE_START, number, NULL, 0);
        Ref first_rounds =
            ir_open_for(f, ir_integer_like(f, rw->map[trip_count(rw->from, region)], pipeline->stages - 1), NULL, 0);
        refill(rw, region, counter(f, first_rounds), false);
        ir_jump(f, OP_REPEAT, first_rounds, NULL, 0);
        ir_close(f, first_rounds, NULL);
    } else if (in->op == OP_END) {
        build_step(rw, NATIVE_FINISH, number, NULL, 0);
    } else {
        build_step(rw, in->op == OP_COUNTER ? NATIVE_AWAIT : NATIVE_RELEASE, number, &(Ref){ir_cast(f, round, U32)}, 1);
        /* As soon as a stage is free: at the top, or once the lagging dots of the round before have ended. */
        if ((in->op == OP_REPEAT) == (pipeline->lagging_dots > 0))
            refill(rw, region, round, true);
    }
}

/* Of a load or a dot in a pipeline, which has no loop inside it. */
static Ref loop_around(const Func *f, Ref ref)
{
    while (ref && inst(f, ref)->op != OP_FOR)
        ref--;
    return ref;
}

static Ref read_ring(Rewrite *rw, Ref load, Copy *copy)
{
    Ref loop = loop_around(rw->from, load);

    copy->shared = build_shared(rw, copy, ir_cast(rw->to, rw->map[counter(rw->from, loop)], U32));
    Ref other = new_arg(rw, load, ACCESS_VALUE);
    return is_const(rw->to, other, 0) ? copy->shared
                                      : ir_select(rw->to, new_arg(rw, load, ACCESS_MASK), copy->shared, other);
}

static Ref copy_dot(Rewrite *rw, Ref dot)
{
    const Pipelining *p = rw->state;
    Ref region = loop_around(rw->from, dot);
    const Loop *loop = dot < inst(rw->from, region)->region.end ? p->loops[region] : NULL;
    const Inst *in = inst(rw->from, dot);
    Ref inputs[2];

    for (int side = 0; side < 2; side++) {
        Copy *copy = find_copy(p, dot, side);
        DotInput input = trace_input(rw->from, dot, side);
        if (copy && is_frame(inst(rw->from, copy->source)->op))
            fill(rw, copy);
        inputs[side] = copy ? ir_view(rw->to, copy->shared, inst(rw->from, in->args[side])->shape, input.map)
                            : new_arg(rw, dot, side);
    }
    Ref sum = ir_dot(rw->to, inputs[0], inputs[1], new_arg(rw, dot, 2), in->precision);
    if ((loop && p->k->pipelines.items[loop->number]->lagging_dots) || !is_by_warpgroups(p, dot))
        return sum;
    return ir_build(rw->to,
                    (Inst){OP_NATIVE, in->elem, in->shape, .count = 1, .args = &sum, .native = {NATIVE_SETTLE}});
}

/* A buffer is filled where its value is made, which keeps that out of loops and frees the registers. */
static Ref visit(Rewrite *rw, Ref ref)
{
    const Pipelining *p = rw->state;
    Copy *ring = p->copies[ref];

    while (ring && !is_ring(p, ring))
        ring = ring->next;
    rw->map[ref] = ring                                ? read_ring(rw, ref, ring)
                   : inst(rw->from, ref)->op == OP_DOT ? copy_dot(rw, ref)
                                                       : rewrite_copy(rw, ref);
    for (Copy *copy = p->copies[ref]; copy != ring; copy = copy->next)
        fill(rw, copy);
    return rw->map[ref];
}

void build_pipelines(Kernel *k, int stages)
{
    const Func *f = k->tiles;
    Pipelining p = {k, NEW_ARRAY(k->job, Copy *, f->insts.count), NEW_ARRAY(k->job, Loop *, f->insts.count)};

    for (Ref ref = 1; ref < f->insts.count; ref++)
        if (inst(f, ref)->op == OP_FOR && stages > 1 && k->capability >= 80 && is_simple_loop(f, ref))
            plan_loop(&p, ref, stages);
    for (Ref ref = 1; ref < f->insts.count; ref++)
        for (int side = 0; inst(f, ref)->op == OP_DOT && side < 2; side++)
            if (!find_copy(&p, ref, side) && !stays_in_registers(k, ref, side))
                add_copy(&p, trace_input(f, ref, side).source, preferred_inner_axis(k, ref, side), NULL);
    for (Ref ref = 1; ref < f->insts.count; ref++)
        if (p.loops[ref])
            k->pipelines.items[p.loops[ref]->number]->lagging_dots = count_lagging(&p, ref);
    if (k->buffers.count) {
        k->tiles = rewrite(rewrite(f, &(Pass){visit, .insert = insert}, &p), &(Pass){0}, NULL);
        k->facts = analyze(k->tiles);
    }
}
