/* Fusion. One walk in source order puts each instruction in a stage.
 *
 * Loads and the tiles computed from them wait until something needs them: a store, a fold, a dot, a view that moves
 * lanes, a write that may overlap the load, or the end of a run of straight-line code. All that waits behind that user
 * then goes into one nest with it. This is the nest of its latest operand where that is allowed, and a new one
 * otherwise, so a softmax becomes load and max, then exp and sum, then scale and store.
 * ordering.c says what the order of memory accesses allows. */
#include "cpu/planner.h"

#include <stdlib.h>
#include <string.h>

/* The most operations that an inline tile repeats at each use. */
enum { INLINE_COST = 24 };

/* A use of a tile that is already placed. A direct one takes each lane in the same strip as its user. */
typedef struct Read {
    Ref ref;
    IndexMap map;
    bool is_direct;
} Read;

/* An instruction and all that waits behind it. */
typedef struct Group {
    LIST(Ref) members;
    LIST(Read) reads;
    uint32_t ready; /* the first stage that could hold it */
} Group;

int nest_operations(const Plan *plan, const Stage *nest)
{
    int operations = 0;

    for (uint32_t i = 0; i < nest->homed.count; i++) {
        Op op = inst(plan->f, nest->homed.items[i])->op;
        operations += op == OP_FAST_EXP2 || op == OP_GRADUAL_EXP2 ? 10
                      : op == OP_DIV || op == OP_FAST_DIV         ? 4
                                                                  : op_is(op, ELEMENTWISE);
    }
    return operations;
}

bool rises_by(const Plan *plan, Ref ref, const IndexMap *map, int bits, int64_t unit)
{
    for (int bit = 0; bit < bits; bit++) {
        int8_t to = map->to[bit];
        if (to == IGNORED || map->flip >> to & 1)
            return false;
        const Step *step = &plan->facts[ref].steps[to];
        if (step->kind != FIXED || step->size != unit * (INT64_C(1) << bit))
            return false;
    }
    return true;
}

IndexMap essential_map(const Plan *plan, Ref ref, const IndexMap *map)
{
    uint32_t constant = plan->of[ref].is_free ? constant_bits(plan->f, plan->facts, ref) : 0;
    IndexMap essential = *map;

    for (int bit = 0; bit < MAX_BITS; bit++)
        if (map->to[bit] != IGNORED && constant >> map->to[bit] & 1)
            essential.to[bit] = IGNORED;
    essential.flip &= ~constant;
    return essential;
}

int column_bit(const Plan *plan, const Buffer *buffer, const IndexMap *positions)
{
    int8_t row_bit = positions->to[0];

    if (row_bit < plan->vector_bits || elem_size(buffer->elem) > 4)
        return 0;
    for (int bit = 0; bit < plan->vector_bits; bit++)
        if (positions->to[bit] != row_bit + bit || !memchr(positions->to, bit, MAX_BITS))
            return 0;
    return row_bit;
}

IndexMap invert_map(const IndexMap *permutation, int bits)
{
    IndexMap map = map_identity(0);

    for (int bit = 0; bit < bits; bit++)
        map.to[permutation->to[bit]] = (int8_t)bit;
    return map;
}

static Stage *stage_at(const Planner *p, uint32_t index)
{
    return p->plan->stages.items[index];
}

uint32_t append_stage(Planner *p, Stage stage)
{
    PUSH(p->job, p->plan->stages, job_copy(p->job, &stage, sizeof stage));
    return p->plan->stages.count - 1;
}

Buffer *add_buffer(Planner *p, Elem elem, int bits, IndexMap layout, uint32_t first)
{
    Buffer buffer = {elem, bits, layout, first, first | 1};

    PUSH(p->job, p->plan->buffers, job_copy(p->job, &buffer, sizeof buffer));
    return p->plan->buffers.items[p->plan->buffers.count - 1];
}

/* Classifying */

static bool keeps_lanes(const Func *f, Ref view)
{
    const Inst *in = inst(f, view);
    IndexMap identity = map_identity(lane_bits(f, view));

    return lane_bits(f, in->args[0]) == lane_bits(f, view) && same_map(&in->map, &identity);
}

static bool is_cheap(const Func *f, const Inst *in)
{
    if (in->op == OP_DIV || in->op == OP_REM)
        return is_integer(in->elem) && inst(f, in->args[1])->op == OP_CONST;
    return op_is(in->op, ELEMENTWISE) && (in->op < OP_SQRT || in->op > OP_GRADUAL_EXP2);
}

static void classify(Planner *p)
{
    const Func *f = p->f;
    Placement *of = p->plan->of;

    for (Ref ref = 1; ref < f->insts.count; ref++) {
        const Inst *in = inst(f, ref);
        uint32_t cost = in->op != OP_VIEW;
        bool is_free = true;

        of[ref].varies = !op_is(in->op, PURE) || in->op == OP_PROGRAM_ID;
        of[ref].is_gathered = in->op == OP_LOAD && lane_bits(f, ref);
        for (uint32_t i = 0; i < in->count; i++) {
            of[ref].varies |= of[in->args[i]].varies;
            of[ref].is_gathered |= of[in->args[i]].is_gathered;
        }
        if (!lane_bits(f, ref) || !op_is(in->op, PURE))
            continue;
        for (uint32_t i = 0; i < in->count; i++) {
            is_free &= of[in->args[i]].is_free;
            cost += p->notes[in->args[i]].cost;
        }
        if (in->op == OP_VIEW)
            is_free |= !keeps_lanes(f, ref);
        else if (in->count && in->op != OP_OFFSET)
            is_free &= is_cheap(f, in) && cost <= INLINE_COST;
        of[ref].is_free = is_free;
        of[ref].is_inline = is_free || in->op == OP_VIEW || in->op == OP_OFFSET;
        if (of[ref].is_inline && in->op != OP_CONST)
            p->notes[ref].cost = MIN(cost, INLINE_COST);
    }
    for (Ref ref = f->insts.count; --ref > 0;) {
        Ref use = of[ref].is_inline ? p->notes[ref].last_use : ref;
        for (uint32_t i = 0; i < inst(f, ref)->count; i++) {
            Notes *operand = &p->notes[inst(f, ref)->args[i]];
            operand->last_use = MAX(operand->last_use, use);
        }
    }
}

static void find_wanted_lanes(Planner *p)
{
    Placement *of = p->plan->of;
    bool *is_used = NEW_ARRAY(p->job, bool, p->f->insts.count);

    for (Ref ref = p->f->insts.count; --ref > 0;) {
        const Inst *in = inst(p->f, ref);
        for (uint32_t i = 0; i < in->count; i++) {
            Ref operand = in->args[i], mask = op_is(in->op, ELEMENTWISE) ? of[ref].wanted_under : 0;
            if (in->op == OP_STORE && i == ACCESS_VALUE)
                mask = in->args[ACCESS_MASK];
            of[operand].wanted_under = !is_used[operand] || of[operand].wanted_under == mask ? mask : 0;
            is_used[operand] = true;
        }
    }
}

/* Groups */

static bool is_homed(const Planner *p, Ref ref)
{
    const Inst *in = inst(p->f, ref);

    return stage_at(p, p->plan->of[ref].stage)->kind == STAGE_NEST && in->op != OP_HISTOGRAM &&
           (in->op != OP_RESULT || inst(p->f, in->owner)->op == OP_SCAN);
}

static void add_use(Planner *p, Group *group, Ref ref, const IndexMap *map, bool is_direct)
{
    const Inst *in = inst(p->f, ref);
    const Placement *placement = &p->plan->of[ref];

    if (placement->is_inline) {
        IndexMap inner = essential_map(p->plan, ref, map);
        if (in->op == OP_VIEW)
            inner = map_compose(&inner, &in->map);
        for (uint32_t i = 0; i < in->count; i++)
            add_use(p, group, in->args[i], &inner, is_direct && !placement->is_free);
    } else if (p->notes[ref].is_waiting) {
        if (p->notes[ref].visit != p->visit)
            PUSH(p->job, group->members, ref);
        p->notes[ref].visit = p->visit;
    } else {
        bool is_tile = lane_bits(p->f, ref) > 0;
        group->ready = MAX(group->ready, placement->stage + !(is_tile && is_direct && is_homed(p, ref)));
        if (is_tile)
            PUSH(p->job, group->reads, (Read){ref, *map, is_direct});
    }
}

/* With `is_value`, the group yields `ref`, whatever its kind. Otherwise it runs the instruction `ref`. */
static Group gather(Planner *p, Ref ref, int bits, bool is_value)
{
    IndexMap identity = map_identity(bits);
    Group group = {.ready = p->segment};

    p->visit++;
    if (is_value)
        add_use(p, &group, ref, &identity, true);
    else
        PUSH(p->job, group.members, ref);
    for (uint32_t m = 0; m < group.members.count; m++) {
        const Inst *in = inst(p->f, group.members.items[m]);
        const Buffer *table = p->plan->of[group.members.items[m]].table;
        bool picks_lane = in->op == OP_VIEW;
        if (table)
            group.ready = MAX(group.ready, table->first / 2 + 1);
        for (uint32_t i = table ? 1 : 0; i < in->count; i++)
            add_use(p, &group, in->args[i], picks_lane ? &in->map : &identity, !picks_lane);
    }
    return group;
}

/* Whether the group's accesses may move up into the stage `index`. */
static bool keeps_order(const Planner *p, const Group *group, uint32_t index)
{
    for (uint32_t m = 0; m < group->members.count; m++) {
        Ref member = group->members.items[m];
        for (uint32_t s = index; is_access(inst(p->f, member)->op) && s < p->plan->stages.count; s++)
            for (uint32_t i = 0; i < stage_at(p, s)->homed.count; i++) {
                Ref other = stage_at(p, s)->homed.items[i];
                if (s == index ? !may_share_nest(p->plan, member, other) : must_keep_order(p->plan, member, other))
                    return false;
            }
    }
    return true;
}

/* Choosing the lanes */

/* The order that makes an access contiguous: the bits of its run, then the others. False if the run is too short. */
static bool contiguous_order(const Planner *p, Ref ref, IndexMap *order)
{
    const Inst *in = inst(p->f, ref);

    if (in->op != OP_LOAD && in->op != OP_STORE)
        return false;
    int bits = lane_bits(p->f, in->args[ACCESS_POINTER]), next = 0;
    Run run = find_run(p->f, p->plan->facts, in->args[ACCESS_POINTER], elem_size(accessed_elem(p->f, ref)));
    uint32_t left = (uint32_t)low_mask(bits);

    if (run.length < MIN(bits, p->plan->vector_bits))
        return false;
    *order = map_identity(0);
    for (; next < run.length; next++) {
        order->to[next] = (int8_t)run.bits[next];
        left &= ~(1U << run.bits[next]);
    }
    FOR_EACH_BIT (bit, left)
        order->to[next++] = (int8_t)bit;
    return true;
}

static bool same_lanes(const Planner *p, const IndexMap *a, const IndexMap *b)
{
    return memcmp(a->to, b->to, p->plan->vector_bits) == 0;
}

/* Placing */

static int compare_refs(const void *a, const void *b)
{
    return (*(const Ref *)a > *(const Ref *)b) - (*(const Ref *)a < *(const Ref *)b);
}

static Buffer *add_write(Planner *p, uint32_t index, Ref ref, Elem elem, IndexMap layout)
{
    Buffer *buffer = add_buffer(p, elem, lane_bits(p->f, ref), layout, 2 * index + 1);

    PUSH(p->job, stage_at(p, index)->writes, (Write){ref, buffer});
    return buffer;
}

static void add_transposition(Planner *p, uint32_t index, const Buffer *from, int row_bit)
{
    Stage *nest = stage_at(p, index);
    IndexMap exchange = map_identity(from->bits);

    for (uint32_t i = 0; i < nest->transpositions.count; i++)
        if (nest->transpositions.items[i].from == from && nest->transpositions.items[i].row_bit == row_bit)
            return;
    for (int bit = 0; bit < p->plan->vector_bits; bit++) {
        exchange.to[bit] = (int8_t)(row_bit + bit);
        exchange.to[row_bit + bit] = (int8_t)bit;
    }
    Buffer *to = add_buffer(p, from->elem, from->bits, map_compose(&from->layout, &exchange), 2 * index);
    PUSH(p->job, nest->transpositions, (Transposition){from, to, row_bit});
}

static void add_read(Planner *p, uint32_t index, const Read *read)
{
    Placement *source = &p->plan->of[read->ref];

    if (source->stage == index)
        return;
    if (!source->buffer) {
        const Stage *home = stage_at(p, source->stage);
        source->buffer =
            add_write(p, source->stage, read->ref, inst(p->f, read->ref)->elem, invert_map(&home->order, home->bits));
    }
    IndexMap lanes = map_compose(&stage_at(p, index)->order, &read->map);
    IndexMap positions = map_compose(&lanes, &source->buffer->layout);
    int row_bit = column_bit(p->plan, source->buffer, &positions);
    if (row_bit)
        add_transposition(p, index, source->buffer, row_bit);
    touch(source->buffer, 2 * index + (row_bit || !read->is_direct));
}

/* The last nest whose tiles the group could take strip by strip, or NULL. */
static const Stage *latest_home(const Planner *p, const Group *group)
{
    uint32_t index = 0;

    for (uint32_t i = 0; i < group->reads.count; i++)
        if (group->reads.items[i].is_direct && is_homed(p, group->reads.items[i].ref))
            index = MAX(index, p->plan->of[group->reads.items[i].ref].stage);
    return index ? stage_at(p, index) : NULL;
}

/* Puts `ref` and all that waits behind it in a nest, with the lanes of `wanted` unless that is NULL. */
static uint32_t place(Planner *p, Ref ref, bool is_value, const IndexMap *wanted)
{
    const Inst *in = inst(p->f, ref);
    bool is_fold = in->op == OP_REDUCE || in->op == OP_SCAN, has_order = wanted != NULL;
    int bits =
        lane_bits(p->f, is_fold || in->op == OP_STORE || (in->op == OP_HISTOGRAM && !is_value) ? in->args[0] : ref);
    IndexMap order = wanted ? *wanted : map_identity(bits), run;
    Group group = gather(p, ref, bits, is_value);

    /* A load that is contiguous another way gets a nest of its own, and arrives transposed. */
    bool has_split = false;
    for (uint32_t m = 0; m < group.members.count; m++) {
        Ref member = group.members.items[m];
        if (!contiguous_order(p, member, &run) || (member != ref && !p->notes[member].is_waiting))
            continue;
        if (!has_order) {
            order = run, has_order = true;
        } else if (!same_lanes(p, &order, &run)) {
            place(p, member, true, NULL);
            has_split = true;
        }
    }
    if (has_split)
        group = gather(p, ref, bits, is_value);

    uint32_t index = group.ready, folded = is_fold ? in->fold.bits : 0;
    const Stage *home = latest_home(p, &group);
    bool joins = home && (is_value || !is_lanewise(in->op)) && index < p->plan->stages.count &&
                 home == stage_at(p, index) && (!has_order || same_lanes(p, &order, &home->order)) &&
                 (in->op != OP_SCAN || same_map(&order, &home->order)) &&
                 (!folded || !home->folded || folded == home->folded) && keeps_order(p, &group, index);
    if (!joins)
        index = append_stage(
            p, (Stage){.kind = STAGE_NEST, .bits = bits, .order = home && !has_order ? home->order : order});

    Stage *nest = stage_at(p, index);
    nest->folded |= folded;
    for (uint32_t m = 0; m < group.members.count; m++) {
        Ref member = group.members.items[m];
        p->notes[member].is_waiting = false;
        p->plan->of[member].stage = index;
        PUSH(p->job, nest->homed, member);
        if (p->plan->of[member].table)
            touch(p->plan->of[member].table, 2 * index + 1);
    }
    if (nest->homed.count)
        qsort(nest->homed.items, nest->homed.count, sizeof(Ref), compare_refs);
    for (uint32_t i = 0; i < group.reads.count; i++)
        add_read(p, index, &group.reads.items[i]);
    return index;
}

/* Places whatever `ref` is waiting for, so that any of its lanes can be read. */
static void settle(Planner *p, Ref ref)
{
    if (p->notes[ref].is_waiting)
        place(p, ref, true, NULL);
    else if (p->plan->of[ref].is_inline && !p->plan->of[ref].is_free)
        for (uint32_t i = 0; i < inst(p->f, ref)->count; i++)
            settle(p, inst(p->f, ref)->args[i]);
}

static void drop_placed(Planner *p)
{
    uint32_t kept = 0;

    for (uint32_t i = 0; i < p->waiting.count; i++)
        if (p->notes[p->waiting.items[i]].is_waiting)
            p->waiting.items[kept++] = p->waiting.items[i];
    p->waiting.count = kept;
}

/* Places the waiting tiles that are used after `here`. Later ones go first, and take their operands with them. */
static void settle_survivors(Planner *p, Ref here)
{
    for (uint32_t i = p->waiting.count; i-- > 0;)
        if (p->notes[p->waiting.items[i]].last_use > here)
            settle(p, p->waiting.items[i]);
    drop_placed(p);
}

static void place_access(Planner *p, Ref ref)
{
    int bits = lane_bits(p->f, inst(p->f, ref)->args[ACCESS_POINTER]);

    /* Placing one load may take another out of this access's group, which must then go first too. */
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        drop_placed(p);
        gather(p, ref, bits, false);
        for (uint32_t i = 0; !has_changed && i < p->waiting.count; i++) {
            Ref load = p->waiting.items[i];
            has_changed = p->notes[load].visit == p->visit ? !may_share_nest(p->plan, load, ref)
                                                           : must_keep_order(p->plan, load, ref);
            if (has_changed)
                settle(p, load);
        }
    }
    place(p, ref, false, NULL);
}

static void place_fold(Planner *p, Ref ref)
{
    const Inst *in = inst(p->f, ref);
    IndexMap identity = map_identity(lane_bits(p->f, in->args[0]));
    uint32_t index = place(p, ref, false, in->op == OP_SCAN ? &identity : NULL);
    const Stage *nest = stage_at(p, index);

    /* What a reduction leaves is laid out in the nest's order. */
    IndexMap layout = map_identity(0);
    int bits = 0;
    for (int bit = 0; bit < nest->bits; bit++)
        if (!(in->fold.bits >> nest->order.to[bit] & 1))
            layout.to[count_ones(~in->fold.bits & low_mask(nest->order.to[bit]))] = (int8_t)bits++;
    for (uint32_t i = 0; i < in->count; i++) {
        Placement *placement = &p->plan->of[result(p->f, ref, i)];
        placement->stage = index;
        if (in->op == OP_REDUCE && bits)
            placement->buffer = add_buffer(p, inst(p->f, in->args[i])->elem, bits, layout, 2 * index);
    }
}

Buffer *hold_tile(Planner *p, Ref ref, Elem elem, IndexMap layout, bool is_private, Ref here)
{
    Placement *placement = &p->plan->of[ref];
    bool may_share = elem == inst(p->f, ref)->elem && !(is_private && p->notes[ref].last_use > here);
    const Buffer *own = placement->buffer;

    if (own && may_share && same_map(&own->layout, &layout) &&
        !(is_private && (own->is_slot || placement->stage <= p->segment)))
        return placement->buffer;
    IndexMap order = invert_map(&layout, lane_bits(p->f, ref));
    uint32_t index = place(p, ref, true, &order);
    Buffer *buffer = add_write(p, index, ref, elem, layout);
    if (may_share && !placement->buffer && !placement->is_inline && placement->stage == index)
        placement->buffer = buffer;
    return buffer;
}

int leading_bit(Planner *p, Ref ref)
{
    Group group = gather(p, ref, lane_bits(p->f, ref), true);
    const Stage *home = latest_home(p, &group);
    IndexMap run;

    for (uint32_t m = 0; m < group.members.count; m++)
        if (contiguous_order(p, group.members.items[m], &run))
            return run.to[0];
    return home ? home->order.to[0] : 0;
}

/* Regions */

/* Sets the tiles among a region's slots, all at once: every value is finished before any slot is overwritten. A value
 * is computed straight into its slot if the old contents have had their last use by then. */
static void assign_slots(Planner *p, Ref here, Ref region, uint32_t count)
{
    const Func *f = p->f;
    const Ref *values = inst(f, here)->args;
    Buffer **sources = NEW_ARRAY(p->job, Buffer *, count);

    for (uint32_t i = 0; i < count; i++) {
        int bits = lane_bits(f, values[i]);
        if (bits && !(is_loop(inst(f, region)->op) && values[i] == carried(region, i)))
            sources[i] = hold_tile(p, values[i], inst(f, values[i])->elem, map_identity(bits), true, here);
    }
    for (uint32_t i = 0; i < count; i++) {
        Buffer *source = sources[i], **slot = &p->plan->of[result(f, region, i)].buffer;
        if (!source)
            continue;
        if (!*slot) {
            *slot = add_buffer(p, source->elem, source->bits, source->layout, UINT32_MAX);
            (*slot)->is_slot = true;
            (*slot)->last = 0;
        }
        uint32_t first = source->first;
        if (!source->merged && (*slot)->last < first) {
            source->merged = *slot;
        } else {
            first = 2 * append_stage(p, (Stage){.kind = STAGE_MOVE, .from = {source}, .to = *slot});
            touch(source->merged ? source->merged : source, first + 1);
        }
        (*slot)->first = MIN((*slot)->first, first);
        touch(*slot, 2 * p->plan->stages.count);
    }
}

/* What a loop reads from before its start must last until its end. */
static void extend_over_loop(Planner *p, Ref loop)
{
    uint32_t start = 2 * p->plan->of[loop].stage, end = 2 * p->plan->stages.count;

    for (uint32_t i = 0; i < p->plan->buffers.count; i++) {
        Buffer *buffer = p->plan->buffers.items[i];
        if (buffer->first < start && buffer->last >= start)
            touch(buffer, end);
    }
}

static void place_control(Planner *p, Ref ref)
{
    const Inst *in = inst(p->f, ref);

    settle_survivors(p, ref);
    if (is_loop(in->op))
        assign_slots(p, ref, ref, in->region.slots);
    else if (is_jump(in->op))
        assign_slots(p, ref, in->target, in->count);
    else if (in->op == OP_END && is_loop(inst(p->f, in->owner)->op))
        extend_over_loop(p, in->owner);
    /* A barrier has no user to take the loads that are left. */
    for (uint32_t i = p->waiting.count; i-- > 0;)
        settle(p, p->waiting.items[i]);
    p->plan->of[ref].stage = p->segment = append_stage(p, (Stage){.kind = STAGE_CONTROL, .ref = ref});
}

static void place_scalar(Planner *p, Ref ref)
{
    const Inst *in = inst(p->f, ref);
    uint32_t index = p->segment;

    for (uint32_t i = 0; i < in->count; i++)
        index = MAX(index, p->plan->of[in->args[i]].stage);
    p->plan->of[ref].stage = index;
    PUSH(p->job, stage_at(p, index)->scalars, ref);
}

static void place_assembly(Planner *p, Ref ref)
{
    const Inst *in = inst(p->f, ref);
    int bits = lane_bits(p->f, ref);
    IndexMap identity = map_identity(bits);

    if (in->assembly.has_effect)
        place_control(p, ref);
    uint32_t index = place(p, ref, false, &identity);
    for (Ref value = ref + 1; value <= ref + in->assembly.results; value++) {
        p->plan->of[value].stage = index;
        p->plan->of[value].buffer = add_buffer(p, inst(p->f, value)->elem, bits, identity, 2 * index);
        if (!bits)
            PUSH(p->job, stage_at(p, index)->scalars, value);
    }
    if (in->assembly.has_effect)
        place_control(p, ref);
}

static void place_instruction(Planner *p, Ref ref)
{
    const Func *f = p->f;
    const Inst *in = inst(f, ref);
    Placement *placement = &p->plan->of[ref];
    int bits = lane_bits(f, ref);
    IndexMap identity = map_identity(bits);
    bool is_tile = bits > 0;

    switch (in->op) {
    case OP_NOP: return;
    case OP_DOT: place_dot(p, ref); return;
    case OP_ASM: place_assembly(p, ref); return;
    case OP_HISTOGRAM:
        place(p, ref, false, NULL);
        placement->buffer = add_buffer(p, I32, bits, identity, 2 * placement->stage);
        if (!is_tile)
            PUSH(p->job, stage_at(p, placement->stage)->scalars, ref);
        return;
    case OP_PRINT:
    case OP_ASSERT:
        place(p, ref, false, &identity);
        place_control(p, ref);
        return;
    case OP_GATHER:
        placement->table = hold_tile(p, in->args[0], in->elem, map_identity(lane_bits(f, in->args[0])), false, ref);
        if (is_tile)
            break;
        place(p, ref, false, NULL);
        return;
    case OP_REDUCE:
    case OP_SCAN: place_fold(p, ref); return;
    case OP_STORE:
    case OP_ATOMIC: place_access(p, ref); return;
    case OP_LOAD:
        if (is_tile && !in->access.is_volatile)
            break;
        place_access(p, ref);
        return;
    case OP_VIEW:
        if (!is_tile || !keeps_lanes(f, ref))
            settle(p, in->args[0]);
        if (!is_tile)
            place(p, ref, false, NULL);
        return;
    case OP_CARRIED:
    case OP_RESULT:
        if (!op_is(inst(f, in->owner)->op, OPENS))
            return;
        placement->stage = p->segment;
        placement->buffer = p->plan->of[result(f, in->owner, in->index)].buffer;
        break;
    case OP_COUNTER: break;
    default:
        if (op_is(in->op, PURE))
            break;
        place_control(p, ref);
        return;
    }
    if (!is_tile) {
        place_scalar(p, ref);
    } else if (!placement->is_inline && !placement->buffer) {
        p->notes[ref].is_waiting = true;
        PUSH(p->job, p->waiting, ref);
    }
}

void make_plan(Plan *plan)
{
    const Func *f = plan->f;
    Planner p = {plan, f, f->job, NEW_ARRAY(f->job, Notes, f->insts.count)};

    plan->of = NEW_ARRAY(f->job, Placement, f->insts.count);
    classify(&p);
    find_wanted_lanes(&p);
    append_stage(&p, (Stage){.kind = STAGE_CONTROL});
    for (Ref ref = 1; ref < f->insts.count; ref++)
        place_instruction(&p, ref);
    allocate_scratch(plan);
}
