/* Packs 2^n neighbours along the grid's first axis into one program, where each is too small to be worth starting.
 * What depends on the program id gains a first axis with a lane for each of them; the rest is computed once.
 *
 * A region that the programs may take different ways through is flattened: all its arms run, each under a mask of the
 * programs that are in it, and its slots become selects. That is safe because pure ops never trap and masked lanes
 * touch nothing. Other regions stay, and a kernel in which a loop would have to be flattened is left alone. */
#include "opt/affine.h"
#include "opt/opt.h"
#include "opt/rewrite.h"

enum {
    PACKED_LANE_BITS = 10, /* what a packed program's largest tile grows to */
    LOOPING_LANE_BITS = 7, /* or with loops, where each lane may need a cache line of its own throughout */
    STEADY_PACK_BITS = 4,
    CPU_VECTOR_BITS = 4,
    CPU_LANE_BITS = 15, /* as PACKED_LANE_BITS, for tiles that fill a vector already */
    CPU_LONG_RUN = 2048 /* bytes */
};

typedef struct Packing {
    int bits;
    bool *varies;  /* for each value: it differs among the programs */
    bool *is_flat; /* for each region */
    Ref *parent;   /* for each instruction: the innermost region around it */
    Ref *reached;  /* for each flat region: the programs that have come to its END so far */
    Ref ids, count, launched;
} Packing;

/* Finding what varies */

static void find_parents(const Func *f, Ref *parent)
{
    Ref open = 0;

    for (Ref ref = 1; ref < f->insts.count; ref++) {
        const Inst *in = inst(f, ref);
        parent[ref] = open;
        open = op_is(in->op, OPENS) ? ref : in->op == OP_END ? parent[in->owner] : open;
    }
}

static bool set(bool *flag, bool value)
{
    bool is_new = value && !*flag;

    *flag |= value;
    return is_new;
}

/* The regions that a jump leaves are all flat if one is. Returns whether that is news. */
static bool flatten_path(Packing *p, const Func *f, Ref jump)
{
    Ref beyond = p->parent[inst(f, jump)->target];
    bool is_flat = false, changed = false;

    for (Ref region = p->parent[jump]; region != beyond; region = p->parent[region])
        is_flat |= p->is_flat[region];
    for (Ref region = p->parent[jump]; region != beyond; region = p->parent[region])
        changed |= set(&p->is_flat[region], is_flat);
    return changed;
}

/* Returns whether anything new was found. A load varies once some programs may not get to it, for it might not be
 * allowed for any. */
static bool sweep(Packing *p, const Func *f)
{
    bool changed = false, some_have_returned = false;

    for (Ref ref = 1; ref < f->insts.count; ref++) {
        const Inst *in = inst(f, ref);
        Ref region = region_set_by(f, ref);
        bool is_partial = some_have_returned, varies = in->op == OP_PROGRAM_ID && in->index == 0;

        for (Ref around = p->parent[ref]; around; around = p->parent[around])
            is_partial |= p->is_flat[around];
        for (uint32_t i = 0; i < in->count; i++)
            varies |= p->varies[in->args[i]];
        for (uint32_t slot = 0; region && slot < inst(f, region)->region.slots; slot++)
            changed |= set(&p->varies[result(f, region, slot)], p->varies[in->args[slot]] || p->is_flat[region]);

        if (is_jump(in->op)) {
            changed |= flatten_path(p, f, ref);
            some_have_returned |= !in->target && p->is_flat[p->parent[ref]];
        } else if (op_is(in->op, OPENS)) {
            /* A LOOP that no program was to enter might never end. */
            bool diverges = in->op == OP_FOR ? p->varies[trip_count(f, ref)] : in->op == OP_LOOP ? is_partial : varies;
            changed |= set(&p->is_flat[ref], diverges);
        } else if (in->op == OP_CARRIED) {
            p->varies[ref] = p->varies[result(f, in->owner, in->index)];
        } else if (in->op == OP_RESULT) {
            p->varies[ref] |= p->varies[in->owner];
        } else {
            p->varies[ref] = varies || (is_access(in->op) && (is_partial || in->op != OP_LOAD));
        }
    }
    return changed;
}

/* Building */

static Shape packed_shape(const Packing *p, Shape shape)
{
    Shape packed = {shape.rank + 1, {(uint8_t)p->bits}};

    for (int axis = 0; axis < shape.rank; axis++)
        packed.bits[axis + 1] = shape.bits[axis];
    return packed;
}

/* The new value of an old one, with a lane for each program. */
static Ref packed_value(Rewrite *rw, Ref ref)
{
    const Packing *p = rw->state;

    return p->varies[ref] ? rw->map[ref]
                          : ir_broadcast(rw->to, rw->map[ref], packed_shape(p, inst(rw->from, ref)->shape));
}

/* A mask of programs, over the lanes of a packed tile. */
static Ref spread(Rewrite *rw, Ref programs, Ref tile)
{
    const Packing *p = rw->state;
    IndexMap map = map_identity(0);

    for (int bit = 0; bit < p->bits; bit++)
        map.to[lane_bits(rw->to, tile) - p->bits + bit] = (int8_t)bit;
    return ir_view(rw->to, programs, inst(rw->to, tile)->shape, map);
}

static void pack_inst(Rewrite *rw, Ref ref, Ref active)
{
    const Packing *p = rw->state;
    Inst in = *inst(rw->from, ref);
    Ref *args = NEW_ARRAY(rw->to->job, Ref, in.count);

    for (uint32_t i = 0; i < in.count; i++)
        args[i] = packed_value(rw, in.args[i]);
    if (is_fold(in.op)) {
        Ref first = result(rw->from, ref, 0);
        ir_fold(rw->to, in.op, args, in.count, in.fold, packed_shape(p, inst(rw->from, first)->shape), &rw->map[first]);
        return;
    }
    /* The programs that are not here have promised nothing, so the promise is made true of them, or forgotten. */
    if (in.op == OP_MULTIPLE_OF && active != p->launched) {
        Ref upper = in.elem == PTR ? 0 : ir_integer_like(rw->to, args[0], (int64_t)~low_mask((int)in.index));
        rw->map[ref] = upper ? ir_binary(rw->to, OP_AND, args[0], upper) : args[0];
        return;
    }
    if (is_access(in.op))
        args[ACCESS_MASK] = ir_binary(rw->to, OP_AND, args[ACCESS_MASK], spread(rw, active, args[ACCESS_MASK]));
    for (int bit = 0; in.op == OP_VIEW && bit < p->bits; bit++)
        in.map.to[shape_bits(in.shape) + bit] = (int8_t)(lane_bits(rw->from, in.args[0]) + bit);
    in.args = args;
    in.shape = in.op == OP_STORE ? SCALAR : packed_shape(p, in.shape);
    rw->map[ref] = ir_build(rw->to, in);
}

static Ref *slot_values(Rewrite *rw, Ref region, const Inst *in)
{
    const Packing *p = rw->state;
    Ref *values = NEW_ARRAY(rw->to->job, Ref, in->count);

    for (uint32_t slot = 0; region && slot < inst(rw->from, region)->region.slots; slot++)
        values[slot] =
            p->varies[result(rw->from, region, slot)] ? packed_value(rw, in->args[slot]) : rw->map[in->args[slot]];
    return values;
}

static void pack_jump(Rewrite *rw, Ref ref, Ref active)
{
    const Packing *p = rw->state;
    const Inst *in = inst(rw->from, ref);
    const Ref *values = slot_values(rw, in->target, in);
    Ref *reached = &p->reached[in->target];

    if (!p->is_flat[p->parent[ref]]) {
        ir_jump(rw->to, in->op, rw->map[in->target], values, in->count);
        return;
    }
    for (uint32_t slot = 0; slot < in->count; slot++) {
        Ref *held = &rw->map[result(rw->from, in->target, slot)];
        *held = *reached ? ir_select(rw->to, spread(rw, active, *held), values[slot], *held) : values[slot];
    }
    *reached = *reached ? ir_binary(rw->to, OP_OR, *reached, active) : active;
}

static void pack_arm(Rewrite *rw, Ref begin, Ref end, Ref active);

/* No rounds, unless some program has come to the loop. */
static Ref rounds_for(Rewrite *rw, Ref loop, Ref active)
{
    const Packing *p = rw->state;
    Func *to = rw->to;
    Ref rounds = rw->map[trip_count(rw->from, loop)], flags = ir_cast(to, active, U32), any;

    if (active == p->launched)
        return rounds;
    Func *either = ir_function(to->job, "either");
    Ref left = ir_param(either, (Param){"left", U32}), right = ir_param(either, (Param){"right", U32});
    ir_jump(either, OP_LEAVE, 0, &(Ref){ir_binary(either, OP_OR, left, right)}, 1);
    ir_fold(to, OP_REDUCE, &flags, 1, (Fold){either, (uint32_t)low_mask(p->bits)}, SCALAR, &any);
    return ir_select(to, ir_cast(to, any, I1), rounds, ir_integer_like(to, rounds, 0));
}

static void keep_region(Rewrite *rw, Ref region, Ref active)
{
    const Inst *in = inst(rw->from, region);
    Func *to = rw->to;
    uint32_t slots = in->region.slots;
    Ref copy = in->op == OP_BLOCK ? ir_open_block(to)
               : in->op == OP_IF  ? ir_open_if(to, new_arg(rw, region, 0))
               : in->op == OP_LOOP
                   ? ir_open_loop(to, slot_values(rw, region, in), slots)
                   : ir_open_for(to, rounds_for(rw, region, active), slot_values(rw, region, in), slots);

    rw->map[region] = copy;
    for (uint32_t slot = 0; is_loop(in->op) && slot < slots + (in->op == OP_FOR); slot++)
        rw->map[carried(region, slot)] = carried(copy, slot);
    if (in->op == OP_IF) {
        pack_arm(rw, region + 1, in->region.otherwise, active);
        ir_else(to, copy);
    }
    pack_arm(rw, (in->op == OP_IF ? in->region.otherwise : region) + 1, in->region.end, active);
    ir_close(to, copy, &rw->map[result(rw->from, region, 0)]);
}

/* Returns the programs that go on after it, or 0. */
static Ref flatten_region(Rewrite *rw, Ref region, Ref active)
{
    const Packing *p = rw->state;
    const Inst *in = inst(rw->from, region);
    Func *to = rw->to;

    if (in->op == OP_IF) {
        Ref test = ir_reshape(to, packed_value(rw, in->args[0]), inst(to, active)->shape);
        pack_arm(rw, region + 1, in->region.otherwise, ir_binary(to, OP_AND, active, test));
        pack_arm(rw, in->region.otherwise + 1, in->region.end, ir_binary(to, OP_AND, active, ir_not(to, test)));
    } else {
        pack_arm(rw, region + 1, in->region.end, active);
    }
    for (Ref ref = region; ref < in->region.end; ref++)
        if (is_jump(inst(rw->from, ref)->op) && inst(rw->from, ref)->target < region)
            return p->reached[region];
    return active;
}

static void pack_arm(Rewrite *rw, Ref begin, Ref end, Ref active)
{
    const Packing *p = rw->state;

    for (Ref ref = begin; ref < end && active; ref++) {
        const Inst *in = inst(rw->from, ref);

        rw->to->loc = in->loc;
        if (op_is(in->op, OPENS)) {
            if (p->is_flat[ref])
                active = flatten_region(rw, ref, active);
            else
                keep_region(rw, ref, active);
            ref = in->region.end;
        } else if (is_jump(in->op)) {
            pack_jump(rw, ref, active);
        } else if ((in->op == OP_PROGRAM_ID || in->op == OP_PROGRAM_COUNT) && in->index == 0) {
            rw->map[ref] = in->op == OP_PROGRAM_ID ? p->ids : p->count;
        } else if (in->op == OP_NOP || is_frame(in->op)) {
            continue;
        } else if (p->varies[ref]) {
            pack_inst(rw, ref, active);
        } else {
            rw->map[ref] = rewrite_copy(rw, ref);
        }
    }
}

static const Func *build(Packing *p, const Func *f, bool is_count_aligned)
{
    Rewrite rw = {f, empty_copy(f), NEW_ARRAY(f->job, Ref, f->insts.count), p};
    Func *to = rw.to;
    Shape programs = packed_shape(p, SCALAR);

    /* The list is the caller's too, so it must move before it grows. */
    to->params.capacity = to->params.count;
    to->pack_bits = p->bits;
    p->count = ir_param(to, (Param){"programs", I32, .zeros = is_count_aligned ? MAX_ZEROS : 0, .is_natural = true});
    Ref first = ir_binary(to, OP_MUL, ir_grid(to, OP_PROGRAM_ID, 0), ir_const(to, I32, SCALAR, 1U << p->bits));
    p->ids = ir_binary(to, OP_ADD, ir_broadcast(to, first, programs), ir_iota(to, programs));
    p->launched = ir_binary(to, OP_LT, p->ids, ir_broadcast(to, p->count, programs));
    pack_arm(&rw, 1, f->insts.count, p->launched);
    return to;
}

/* Deciding */

static bool can_pack(const Inst *in)
{
    if (in->shape.rank == MAX_RANK || in->op == OP_ASM || in->op == OP_PRINT)
        return false;
    return in->count == 0 || op_is(in->op, ELEMENTWISE | OPENS) || in->op == OP_VIEW || is_access(in->op) ||
           is_fold(in->op) || is_jump(in->op);
}

/* How many accesses move along memory in short runs. Sets `is_checked` if all have their bounds checked. */
static int count_short_runs(const Func *f, bool *is_checked)
{
    const Affine *facts = analyze(f);
    const bool *is_live = find_live(f);
    int count = 0;

    *is_checked = true;
    for (Ref ref = 1; ref < f->insts.count; ref++) {
        const Inst *in = inst(f, ref);
        if (!is_access(in->op) || !is_live[ref])
            continue;
        Ref pointer = in->args[ACCESS_POINTER];
        int size = elem_size(inst(f, in->args[ACCESS_VALUE])->elem), bits = lane_bits(f, pointer);
        int length = find_run(f, facts, pointer, size).length;
        *is_checked &= facts[pointer].param != NO_PARAM && f->params.items[facts[pointer].param].has_extent;
        count += length < CPU_VECTOR_BITS || (length < bits && size << length < CPU_LONG_RUN);
    }
    return count;
}

/* A CPU starts programs for next to nothing. It gains only where neighbours join up in memory: into whole vectors, or
 * into rows that its prefetchers can follow. A fault must name the true program, which takes a checked access. */
static bool helps_cpu(const Func *f, const Func *packed)
{
    bool is_checked;
    int after = count_short_runs(packed, &is_checked);

    return is_checked && 2 * after < count_short_runs(f, &is_checked);
}

/* Packing changes the order in which floats are folded, and a program's result must not depend on how many others are
 * launched. So such a kernel is packed alike for every grid, which pays only if it is short. */
const Func *pack_programs(const Func *f, const GpuTarget *target)
{
    int largest = 0;
    bool folds_floats = false, has_loops = false;
    bool is_cpu = !target->capability;

    if ((is_cpu && !target->spare_program_bits) || programs_communicate(f))
        return f;
    for (Ref ref = 1; ref < f->insts.count; ref++) {
        const Inst *in = inst(f, ref);
        if (!can_pack(in))
            return f;
        largest = MAX(largest, shape_bits(in->shape));
        has_loops |= is_loop(in->op);
        folds_floats |= in->op == OP_RESULT && !is_slot(f, ref) && is_float(in->elem);
    }

    int limit = !folds_floats ? target->spare_program_bits : has_loops || is_cpu ? 0 : STEADY_PACK_BITS;
    int room = is_cpu && largest >= CPU_VECTOR_BITS ? CPU_LANE_BITS : has_loops ? LOOPING_LANE_BITS : PACKED_LANE_BITS;
    Packing p = {MIN(limit, room - largest), NEW_ARRAY(f->job, bool, f->insts.count),
                 NEW_ARRAY(f->job, bool, f->insts.count), NEW_ARRAY(f->job, Ref, f->insts.count),
                 NEW_ARRAY(f->job, Ref, f->insts.count)};
    if (p.bits <= 0)
        return f;
    find_parents(f, p.parent);
    while (sweep(&p, f))
        continue;
    for (Ref ref = 1; ref < f->insts.count; ref++)
        if (is_loop(inst(f, ref)->op) && p.is_flat[ref])
            return f;
    const Func *packed = build(&p, f, !folds_floats && target->is_grid_aligned);
    return is_cpu && !helps_cpu(f, packed) ? f : packed;
}
