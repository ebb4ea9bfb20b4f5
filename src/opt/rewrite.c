#include "opt/rewrite.h"
#include "opt/opt.h"

static bool mark(bool *is_marked, Ref ref)
{
    bool is_new = !is_marked[ref];

    is_marked[ref] = true;
    return is_new;
}

/* Sweeps backward, and again whenever a loop's CARRIED reveals a slot whose jumps the sweep has already passed. */
void mark_sources(const Func *f, bool *is_marked, bool (*follows)(const Func *, Ref, uint32_t, void *), void *state)
{
    for (bool again = true; again;) {
        again = false;
        for (Ref ref = f->insts.count; ref-- > 1;) {
            const Inst *in = inst(f, ref);
            Ref region = region_set_by(f, ref);

            for (uint32_t slot = 0; region && slot < inst(f, region)->region.slots; slot++)
                is_marked[in->args[slot]] |= is_marked[result(f, region, slot)];
            if (region || !is_marked[ref])
                continue;
            if (in->op == OP_CARRIED)
                again |= mark(is_marked, result(f, in->owner, in->index));
            else if (in->op == OP_RESULT && !is_slot(f, ref))
                is_marked[in->owner] = true;
            for (uint32_t i = 0; i < in->count; i++)
                is_marked[in->args[i]] |= !follows || follows(f, ref, i, state);
        }
    }
}

bool *find_live(const Func *f)
{
    bool *is_live = NEW_ARRAY(f->job, bool, f->insts.count);

    for (Ref ref = 1; ref < f->insts.count; ref++) {
        const Inst *in = inst(f, ref);
        if (in->op == OP_FOR)
            is_live[trip_count(f, ref)] = true;
        is_live[ref] = op_is(in->op, EFFECT) || in->op == OP_IF || (in->op == OP_LOAD && in->access.is_volatile) ||
                       (in->op == OP_ASM && in->assembly.has_effect) || (in->op == OP_LEAVE && !in->target);
    }
    mark_sources(f, is_live, NULL, NULL);
    return is_live;
}

static Ref *new_args(const Rewrite *rw, const Inst *in)
{
    Ref *args = NEW_ARRAY(rw->to->job, Ref, in->count);

    for (uint32_t i = 0; i < in->count; i++)
        args[i] = rw->map[in->args[i]];
    return args;
}

Ref rewrite_copy(Rewrite *rw, Ref ref)
{
    Inst in = *inst(rw->from, ref);
    Ref *args = new_args(rw, &in);

    if (is_fold(in.op)) {
        Ref first = result(rw->from, ref, 0);
        ir_fold(rw->to, in.op, args, in.count, in.fold, inst(rw->from, first)->shape, &rw->map[first]);
        return 0;
    }
    if (in.op == OP_ASM) {
        Elem *elems = NEW_ARRAY(rw->to->job, Elem, in.assembly.results);
        for (uint32_t i = 0; i < in.assembly.results; i++)
            elems[i] = inst(rw->from, result(rw->from, ref, i))->elem;
        ir_assembly(rw->to, in.assembly, in.shape, args, in.count, elems, &rw->map[result(rw->from, ref, 0)]);
        return 0;
    }
    in.args = args;
    return ir_build(rw->to, in);
}

Ref rewrite_early(Rewrite *rw, Ref ref)
{
    if (!rw->map[ref]) {
        for (uint32_t i = 0; i < inst(rw->from, ref)->count; i++)
            rewrite_early(rw, inst(rw->from, ref)->args[i]);
        rw->to->loc = inst(rw->from, ref)->loc;
        rw->map[ref] = rewrite_copy(rw, ref);
    }
    return rw->map[ref];
}

/* What `in`, a jump or a loop, puts in the slots of `region` that are still read. */
static Ref *encode_slots(Rewrite *rw, Ref region, const Inst *in, uint32_t *count)
{
    Ref *values = NEW_ARRAY(rw->to->job, Ref, in->count);

    *count = 0;
    for (uint32_t i = 0; i < inst(rw->from, region)->region.slots; i++) {
        Ref slot = result(rw->from, region, i);
        if (rw->is_live[slot])
            values[(*count)++] = rw->pass->encode ? rw->pass->encode(rw, slot, in->args[i]) : rw->map[in->args[i]];
    }
    return values;
}

static void decode_slots(Rewrite *rw, Ref region, Ref first_reader, const Ref *held)
{
    for (uint32_t i = 0; i < inst(rw->from, region)->region.slots; i++) {
        Ref slot = result(rw->from, region, i), reader = first_reader + i;
        if (rw->is_live[slot])
            rw->map[reader] = rw->pass->decode ? rw->pass->decode(rw, slot, reader, *held++) : *held++;
    }
}

static void copy_jump(Rewrite *rw, const Inst *in)
{
    Ref target = rw->map[in->target];
    uint32_t count = in->count;
    const Ref *values = in->target ? encode_slots(rw, in->target, in, &count) : new_args(rw, in);

    /* A loop of one round has become a block. */
    ir_jump(rw->to, is_loop(inst(rw->to, target)->op) ? in->op : OP_LEAVE, target, values, count);
}

static void copy_arm(Rewrite *rw, Ref begin, Ref end);

static void insert(Rewrite *rw, Ref ref)
{
    if (rw->pass->insert)
        rw->pass->insert(rw, ref);
}

static void copy_if(Rewrite *rw, Ref region)
{
    const Inst *in = inst(rw->from, region);
    Ref condition = new_arg(rw, region, 0);
    bool always = is_const(rw->to, condition, 1), never = is_const(rw->to, condition, 0);

    rw->map[region] = always || never ? ir_open_block(rw->to) : ir_open_if(rw->to, condition);
    if (!never)
        copy_arm(rw, region + 1, in->region.otherwise);
    if (!always && !never)
        ir_else(rw->to, rw->map[region]);
    if (!always)
        copy_arm(rw, in->region.otherwise + 1, in->region.end);
}

static void copy_loop(Rewrite *rw, Ref region)
{
    const Inst *in = inst(rw->from, region);
    Ref count = in->op == OP_FOR ? rw->map[trip_count(rw->from, region)] : 0;
    uint32_t slots;
    Ref *held = encode_slots(rw, region, in, &slots);

    insert(rw, region);
    if (count && (is_const(rw->to, count, 0) || is_const(rw->to, count, 1))) {
        rw->map[region] = ir_open_block(rw->to);
        if (is_const(rw->to, count, 0)) {
            ir_jump(rw->to, OP_LEAVE, rw->map[region], held, slots);
            return;
        }
        rw->map[counter(rw->from, region)] = ir_integer_like(rw->to, count, 0);
    } else {
        Ref loop = count ? ir_open_for(rw->to, count, held, slots) : ir_open_loop(rw->to, held, slots);
        rw->map[region] = loop;
        for (uint32_t slot = 0; slot < slots; slot++)
            held[slot] = carried(loop, slot);
        if (count)
            rw->map[counter(rw->from, region)] = counter(rw->to, loop);
    }
    decode_slots(rw, region, carried(region, 0), held);
    if (count)
        insert(rw, counter(rw->from, region));
    copy_arm(rw, region + 1, in->region.end);
}

/* Returns whether the code after the region can be reached. */
static bool copy_region(Rewrite *rw, Ref region)
{
    const Inst *in = inst(rw->from, region);

    if (in->op == OP_FOR && rw->pass->replace && rw->pass->replace(rw, region))
        return true;
    if (in->op == OP_IF) {
        copy_if(rw, region);
    } else if (is_loop(in->op)) {
        copy_loop(rw, region);
    } else {
        rw->map[region] = ir_open_block(rw->to);
        copy_arm(rw, region + 1, in->region.end);
    }

    Ref copy = rw->map[region], *held = NEW_ARRAY(rw->to->job, Ref, in->region.slots);
    bool is_left = is_loop(inst(rw->to, copy)->op) || next_jump(rw->to, copy, copy);
    rw->to->loc = in->loc;
    ir_close(rw->to, copy, held);
    if (is_left)
        decode_slots(rw, region, result(rw->from, region, 0), held);
    insert(rw, in->region.end);
    return is_left;
}

static void copy_arm(Rewrite *rw, Ref begin, Ref end)
{
    for (Ref ref = begin; ref < end; ref++) {
        const Inst *in = inst(rw->from, ref);

        rw->to->loc = in->loc;
        if (is_jump(in->op)) {
            insert(rw, ref);
            copy_jump(rw, in);
            return;
        }
        if (op_is(in->op, OPENS)) {
            if (!copy_region(rw, ref))
                return;
            ref = in->region.end;
        } else if (rw->is_live[ref] && !is_frame(in->op)) {
            rw->map[ref] = rw->pass->visit ? rw->pass->visit(rw, ref) : rewrite_copy(rw, ref);
        }
    }
}

Func *empty_copy(const Func *f)
{
    Func *copy = ir_function(f->job, f->name);

    copy->params = f->params;
    copy->has_small_grid = f->has_small_grid;
    copy->pack_bits = f->pack_bits;
    return copy;
}

Func *rewrite(const Func *f, const Pass *pass, void *state)
{
    Rewrite rw = {f, empty_copy(f), NEW_ARRAY(f->job, Ref, f->insts.count), state, pass, find_live(f)};

    copy_arm(&rw, 1, f->insts.count);
    return rw.to;
}
