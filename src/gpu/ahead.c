/* Starts a loop's loads early, where programs are too few to cover one another's waits for memory. A load can be early
 * if it is computed from the counter, from what the loop leaves alone and from other such loads, and nothing in the
 * loop may write what it reads. It is masked off for rounds past the last, so nothing more is touched than before.
 *
 * A loop that does little else takes several rounds at once, with all their loads first. A longer one is not worth
 * copying: it loads the next round's tiles, and works on those that the last round loaded. */
#include "gpu/kernel.h"
#include "gpu/profile.h"
#include "opt/rewrite.h"

enum {
    MAX_UNROLL_BITS = 4,
    MAX_UNROLLED_SIZE = 320, /* about so many instructions of a thread */
    GPU_REGISTER_BITS = 25,  /* log2 of the bytes in all of a large GPU's registers */
    MAX_THREAD_BYTES = 640,
    INDEX_BYTES = 48 /* what a thread holds besides tiles */
};

typedef struct Loop {
    Ref ref, first, repeat; /* the FOR, the start of its body, and the jump that ends it */
    LIST(Ref) loads;        /* the largest that can be early */
    int unroll_bits;
} Loop;

typedef struct Ahead {
    bool *is_early;
    Loop *loops; /* for each FOR; it stays as it is if `loads` is empty */
} Ahead;

static bool is_overwritten(const Kernel *k, const Loop *loop, Ref load)
{
    for (Ref ref = loop->first; ref < loop->repeat; ref++) {
        const Inst *in = inst(k->tiles, ref);
        if (is_write(in->op) &&
            may_alias(k->tiles, k->facts, in->args[ACCESS_POINTER], inst(k->tiles, load)->args[ACCESS_POINTER]))
            return true;
    }
    return false;
}

static Loop plan_loop(const Kernel *k, bool *is_early, Ref region, size_t room)
{
    const Func *f = k->tiles;
    Loop loop = {region, counter(f, region) + 1, inst(f, region)->region.end - 1};
    size_t size = 0, bytes = 0;
    int largest = 0;

    if (inst(f, loop.repeat)->op != OP_REPEAT || inst(f, loop.repeat)->target != region)
        return (Loop){0};
    is_early[counter(f, region)] = true;
    for (Ref ref = loop.first; ref < loop.repeat; ref++) {
        const Inst *in = inst(f, ref);

        if (!op_is(in->op, PURE) && !is_access(in->op) && in->op != OP_RESULT && in->op != OP_NOP)
            return (Loop){0};
        is_early[ref] = op_is(in->op, PURE) ? !is_fold(in->op) : in->op == OP_LOAD && !is_overwritten(k, &loop, ref);
        for (uint32_t i = 0; i < in->count; i++)
            is_early[ref] &= in->args[i] < region || is_early[in->args[i]];
        if (is_fold(in->op))
            size += MAX_UNROLLED_SIZE;
        else if (in->count && in->op != OP_VIEW)
            size += 1U << MAX(lane_bits(f, in->args[0]) - k->thread_bits, 0);
        if (is_early[ref] && in->op == OP_LOAD)
            largest = MAX(largest, lane_bits(f, ref));
    }
    for (Ref ref = loop.first; ref < loop.repeat; ref++)
        if (is_early[ref] && inst(f, ref)->op == OP_LOAD && (lane_bits(f, ref) == largest || !lane_bits(f, ref))) {
            PUSH(k->job, loop.loads, ref);
            bytes += (size_t)elem_size(inst(f, ref)->elem) << MAX(lane_bits(f, ref) - k->thread_bits, 0);
        }
    int limit = MIN(bit_length(k->facts[trip_count(f, region)].high - 1), MAX_UNROLL_BITS);
    while (loop.unroll_bits < limit && size << (loop.unroll_bits + 1) <= MAX_UNROLLED_SIZE &&
           bytes << (loop.unroll_bits + 1) <= room + bytes)
        loop.unroll_bits++;
    return bytes <= room ? loop : (Loop){0};
}

static Ref *own_map(const Rewrite *rw, const Loop *loop)
{
    Ref *map = job_copy(rw->to->job, rw->map, loop->repeat * sizeof *map);

    for (Ref ref = loop->first; ref < loop->repeat; ref++)
        map[ref] = 0;
    return map;
}

/* Builds what is early of round `number`, which counts only if `is_due`. Returns where its values are. */
static Rewrite start_round(const Rewrite *outer, const Loop *loop, Ref number, Ref is_due)
{
    const Ahead *ahead = outer->state;
    Rewrite rw = *outer;

    rw.map = own_map(outer, loop);
    rw.map[counter(rw.from, loop->ref)] = number;
    for (Ref ref = loop->first; ref < loop->repeat; ref++) {
        const Inst *in = inst(rw.from, ref);
        rw.to->loc = in->loc;
        if (ahead->is_early[ref] && in->op == OP_LOAD) {
            Ref mask = ir_binary(rw.to, OP_AND, new_arg(&rw, ref, ACCESS_MASK), ir_broadcast(rw.to, is_due, in->shape));
            Access access = in->access;
            access.is_early = true;
            rw.map[ref] =
                ir_load(rw.to, new_arg(&rw, ref, ACCESS_POINTER), mask, new_arg(&rw, ref, ACCESS_VALUE), access);
        } else if (ahead->is_early[ref]) {
            rw.map[ref] = rewrite_copy(&rw, ref);
        }
    }
    return rw;
}

/* Builds what the round still lacks, and takes `slots` from its start to its end. */
static void finish_round(Rewrite *rw, const Loop *loop, Ref *slots)
{
    uint32_t count = inst(rw->from, loop->ref)->region.slots;

    for (uint32_t slot = 0; slot < count; slot++)
        rw->map[carried(loop->ref, slot)] = slots[slot];
    for (Ref ref = loop->first; ref < loop->repeat; ref++) {
        rw->to->loc = inst(rw->from, ref)->loc;
        if (!rw->map[ref] && inst(rw->from, ref)->op != OP_NOP)
            rw->map[ref] = rewrite_copy(rw, ref);
    }
    for (uint32_t slot = 0; slot < count; slot++)
        slots[slot] = new_arg(rw, loop->repeat, (int)slot);
}

static Ref open_for(Func *f, Ref rounds, Ref *slots, uint32_t count)
{
    Ref region = ir_open_for(f, rounds, slots, count);

    for (uint32_t slot = 0; slot < count; slot++)
        slots[slot] = carried(region, slot);
    return region;
}

static void leave_unless(Func *f, Ref condition, Ref region, const Ref *slots, uint32_t count)
{
    Ref branch = ir_open_if(f, ir_not(f, condition));

    ir_jump(f, OP_LEAVE, region, slots, count);
    ir_else(f, branch);
    ir_jump(f, OP_LEAVE, branch, NULL, 0);
    ir_close(f, branch, NULL);
}

static void unroll(Rewrite *rw, const Loop *loop, Ref rounds, Ref *slots, uint32_t count)
{
    Func *f = rw->to;
    int copies = 1 << loop->unroll_bits;
    Ref has_rest = ir_cast(f, ir_with(f, OP_NE, ir_with(f, OP_AND, rounds, copies - 1), 0), inst(f, rounds)->elem);
    Ref region =
        open_for(f, ir_binary(f, OP_ADD, ir_with(f, OP_SHR, rounds, loop->unroll_bits), has_rest), slots, count);
    Rewrite *started = NEW_ARRAY(f->job, Rewrite, copies);
    Ref *is_due = NEW_ARRAY(f->job, Ref, copies);

    for (int i = 0; i < copies; i++) {
        Ref number = ir_with(f, OP_ADD, ir_with(f, OP_MUL, counter(f, region), copies), i);
        is_due[i] = i ? ir_binary(f, OP_LT, number, rounds) : ir_const(f, I1, SCALAR, 1);
        started[i] = start_round(rw, loop, number, is_due[i]);
    }
    for (int i = 0; i < copies; i++) {
        leave_unless(f, is_due[i], region, slots, count);
        finish_round(&started[i], loop, slots);
    }
    ir_jump(f, OP_REPEAT, region, slots, count);
    ir_close(f, region, slots);
}

static void load_round(const Rewrite *rw, const Loop *loop, Ref number, Ref rounds, Ref *tiles)
{
    Rewrite started = start_round(rw, loop, number, ir_binary(rw->to, OP_LT, number, rounds));

    for (uint32_t i = 0; i < loop->loads.count; i++)
        tiles[i] = started.map[loop->loads.items[i]];
}

/* The tiles are slots too, after the loop's own. */
static void load_a_round_ahead(Rewrite *rw, const Loop *loop, Ref rounds, Ref *slots, uint32_t count)
{
    Func *f = rw->to;
    Ref *tiles = slots + count;
    Rewrite present = *rw;

    load_round(rw, loop, ir_integer_like(f, rounds, 0), rounds, tiles);
    Ref region = open_for(f, rounds, slots, count + loop->loads.count);
    present.map = own_map(rw, loop);
    present.map[counter(rw->from, loop->ref)] = counter(f, region);
    for (uint32_t i = 0; i < loop->loads.count; i++)
        present.map[loop->loads.items[i]] = tiles[i];
    load_round(rw, loop, ir_with(f, OP_ADD, counter(f, region), 1), rounds, tiles);
    finish_round(&present, loop, slots);
    ir_jump(f, OP_REPEAT, region, slots, count + loop->loads.count);
    ir_close(f, region, slots);
}

static bool replace(Rewrite *rw, Ref region)
{
    const Ahead *ahead = rw->state;
    const Loop *loop = &ahead->loops[region];
    uint32_t count = inst(rw->from, region)->region.slots;

    if (!loop->loads.count)
        return false;
    Ref *slots = NEW_ARRAY(rw->to->job, Ref, count + loop->loads.count);
    for (uint32_t slot = 0; slot < count; slot++)
        slots[slot] = new_arg(rw, region, (int)slot);
    (loop->unroll_bits ? unroll : load_a_round_ahead)(rw, loop, new_arg(rw, region, (int)count), slots, count);
    for (uint32_t slot = 0; slot < count; slot++)
        rw->map[result(rw->from, region, slot)] = slots[slot];
    return true;
}

void load_ahead(Kernel *k, int program_bits)
{
    const Func *f = k->tiles;
    Ahead ahead = {NEW_ARRAY(k->job, bool, f->insts.count), NEW_ARRAY(k->job, Loop, f->insts.count)};
    bool found = false;

    if (!program_bits || programs_communicate(f))
        return;
    size_t share = MIN(1U << (GPU_REGISTER_BITS - program_bits - k->thread_bits), MAX_THREAD_BYTES);
    size_t room = share - MIN(share, (peak_bytes(f) >> k->thread_bits) + INDEX_BYTES);
    for (Ref ref = 1; ref < f->insts.count; ref++) {
        if (inst(f, ref)->op == OP_DOT)
            return;
        if (inst(f, ref)->op == OP_FOR)
            found |= (ahead.loops[ref] = plan_loop(k, ahead.is_early, ref, room)).loads.count > 0;
    }
    if (!found)
        return;
    k->tiles = rewrite(rewrite(f, &(Pass){.replace = replace}, &ahead), &(Pass){0}, NULL);
    k->facts = analyze(k->tiles);
}
