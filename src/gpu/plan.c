/* Chooses layouts in two directions. Forward, each value gets a home from where it comes from: a load's is coalesced, a
 * dot's is the tensor cores', and arithmetic stays with its firmest operand. Backward, each user asks for its operands
 * in the layout that it works in. A request is met by computing the value there when that is cheap, which passes the
 * request on to the operands, and otherwise by converting from its home. */
#include "gpu/plan.h"

#include "gpu/coalesce.h"
#include "gpu/dot.h"

/* Past this many layouts a homeless value gets a home, or a chain of views could double the work at every link. */
enum { MAX_RECOMPUTED = 6 };

static bool adopt(ValuePlan *plan, const ValuePlan *source)
{
    bool is_firmer = source->firmness > plan->firmness;

    if (is_firmer) {
        plan->home = source->home;
        plan->firmness = source->firmness;
    }
    return is_firmer;
}

static bool settle(const Kernel *k, ValuePlan *plan, int bits)
{
    return adopt(plan, &(ValuePlan){default_layout(k, bits), DEFAULTED});
}

/* The home that `source` has once its index bits are renamed, or dropped, by `map`. */
static void follow(ValuePlan *plan, const ValuePlan *source, const IndexMap *map)
{
    plan->home = layout_through(&source->home, map);
    plan->firmness = source->firmness;
}

static void find_view_home(const Kernel *k, const Inst *in, ValuePlan *plan)
{
    IndexMap inverse = map_identity(0);

    for (int bit = 0; bit < shape_bits(in->shape); bit++) {
        if (in->map.to[bit] == IGNORED)
            return;
        inverse.to[in->map.to[bit]] = (int8_t)bit;
    }
    follow(plan, &k->plans[in->args[0]], &inverse);
}

static void find_access_home(const Kernel *k, Ref ref, ValuePlan *plan)
{
    const Inst *in = inst(k->tiles, ref);

    for (uint32_t i = in->count; i-- > 0;)
        adopt(plan, &k->plans[in->args[i]]);
    if (plan->firmness == HOMELESS || !suits_access(k, ref, &plan->home))
        plan->home = coalesced_layout(k, ref);
    plan->firmness = COALESCED;
}

static void find_buffer_home(const Kernel *k, const Inst *in, ValuePlan *plan)
{
    const Buffer *buffer = k->buffers.items[in->native.subject];
    int widest = MIN(trailing_zeros(MAX_VECTOR_BYTES / elem_size(buffer->elem)), MAX(buffer->bits - k->thread_bits, 0));

    adopt(plan, &k->plans[buffer->pipeline ? 0 : in->args[0]]);
    adopt(plan, &(ValuePlan){filling_layout(k, buffer, buffer->pipeline ? buffer->vector_bits : widest), DEFAULTED});
}

static bool is_for_each_lane(Op op)
{
    return op == OP_PRINT || op == OP_ASSERT || op == OP_ASM;
}

static ValuePlan find_home(const Kernel *k, Ref ref)
{
    const Inst *in = inst(k->tiles, ref);
    ValuePlan plan = {.is_reloadable = op_is(in->op, ELEMENTWISE) || in->op == OP_VIEW || is_plain_load(in)};

    for (uint32_t i = 0; i < in->count; i++)
        plan.is_reloadable &= k->plans[in->args[i]].is_reloadable || k->plans[in->args[i]].firmness == HOMELESS ||
                              lane_bits(k->tiles, in->args[i]) == 0;

    if (is_access(in->op)) {
        find_access_home(k, ref, &plan);
    } else if (in->op == OP_VIEW) {
        find_view_home(k, in, &plan);
    } else if (in->op == OP_DOT) {
        adopt(&plan, &(ValuePlan){accumulator_layout(k, ref), TENSOR_CORE});
    } else if (is_native(in, NATIVE_FILL) || is_native(in, NATIVE_COPY)) {
        find_buffer_home(k, in, &plan);
    } else if (is_native(in, NATIVE_SETTLE)) {
        adopt(&plan, &k->plans[in->args[0]]);
    } else if (in->op == OP_CARRIED) {
        adopt(&plan, &k->plans[result(k->tiles, in->owner, in->index)]);
    } else if (in->op == OP_RESULT) {
        const Inst *fold = inst(k->tiles, in->owner);
        IndexMap map = map_removing(fold->op == OP_REDUCE ? fold->fold.bits : 0);
        follow(&plan, &k->plans[in->owner], &map);
    } else if (in->op == OP_GATHER || in->op == OP_HISTOGRAM) {
        adopt(&plan, &k->plans[in->op == OP_GATHER ? in->args[1] : 0]);
        settle(k, &plan, shape_bits(in->shape));
    } else if (op_is(in->op, PURE) || is_for_each_lane(in->op)) {
        for (uint32_t i = 0; i < in->count; i++)
            adopt(&plan, &k->plans[in->args[i]]);
        if (is_fold(in->op))
            settle(k, &plan, lane_bits(k->tiles, in->args[0]));
        if (is_for_each_lane(in->op))
            settle(k, &plan, shape_bits(in->shape));
    }
    return plan;
}

/* The sum of a wgmma that has not been settled must not be touched, so its slot has to take it as it is. */
static bool is_unsettled(const Kernel *k, Ref value)
{
    return inst(k->tiles, value)->op == OP_DOT && describe_product(k, value).engine == BY_WARPGROUP;
}

/* A slot takes the firmest home of what is put in it. Returns whether one changed. */
static bool sweep_homes(Kernel *k, bool settles_slots)
{
    const Func *f = k->tiles;
    bool changed = false;

    for (Ref ref = 1; ref < f->insts.count; ref++) {
        Ref region = region_set_by(f, ref);
        for (uint32_t slot = 0; region && slot < inst(f, region)->region.slots; slot++) {
            Ref value = inst(f, ref)->args[slot];
            ValuePlan *plan = &k->plans[result(f, region, slot)];
            if (is_unsettled(k, value) && !same_layout(&plan->home, &k->plans[value].home))
                plan->firmness = HOMELESS;
            changed |= adopt(plan, &k->plans[value]);
            if (settles_slots)
                changed |= settle(k, plan, lane_bits(f, value));
        }
        if (!is_slot(f, ref))
            k->plans[ref] = find_home(k, ref);
    }
    return changed;
}

Placement *find_placement(const Kernel *k, Ref ref, const Layout *layout)
{
    Placement *placement = k->plans[ref].placements;

    while (placement && !same_layout(&placement->tile.layout, layout))
        placement = placement->next;
    return placement;
}

static void request(Kernel *k, Ref ref, Layout layout)
{
    if (find_placement(k, ref, &layout))
        return;
    Placement *placement = NEW(k->job, Placement);
    *placement = (Placement){{layout}, .next = k->plans[ref].placements};
    k->plans[ref].placements = placement;
}

Ref operand_value(const Kernel *k, Ref ref, uint32_t operand)
{
    if (inst(k->tiles, ref)->op != OP_DOT || operand == 2 || !input_buffer(k, ref, (int)operand))
        return inst(k->tiles, ref)->args[operand];

    const Inst *shared = inst(k->tiles, trace_input(k->tiles, ref, (int)operand).source);
    return shared->count ? shared->args[0] : 0;
}

Layout operand_layout(const Kernel *k, Ref ref, uint32_t operand, const Layout *layout)
{
    const Inst *in = inst(k->tiles, ref);
    Ref region = region_set_by(k->tiles, ref), value = operand_value(k, ref, operand);

    if (lane_bits(k->tiles, value) == 0)
        return scalar_layout();
    if (region)
        return k->plans[result(k->tiles, region, operand)].home;
    if (in->op == OP_VIEW)
        return layout_through(layout, &in->map);
    if (in->op == OP_DOT && operand == 0)
        return input_layout(k, ref, 0);
    /* These go through shared memory, from wherever they are. */
    if ((in->op == OP_GATHER || in->op == OP_HISTOGRAM) && operand == 0)
        return k->plans[value].firmness > HOMELESS ? k->plans[value].home
                                                   : default_layout(k, lane_bits(k->tiles, value));
    return *layout;
}

/* The source of a broadcast is small, and each thread does well to load just the part that it needs. */
static bool is_cheap_in(const Kernel *k, Ref ref, const Layout *layout)
{
    const ValuePlan *plan = &k->plans[ref];
    const Inst *in = inst(k->tiles, ref);

    if (plan->firmness == HOMELESS || in->op == OP_VIEW || same_layout(layout, &plan->home))
        return true;
    if (!plan->is_reloadable || stays_in_thread(&plan->home, layout))
        return false;
    return copy_bits(layout, k->thread_bits) || (in->op == OP_LOAD && suits_access(k, ref, layout));
}

static void meet_requests(Kernel *k, Ref ref)
{
    const Inst *in = inst(k->tiles, ref);
    ValuePlan *plan = &k->plans[ref];
    bool needs_home = !op_is(in->op, PURE) && !is_plain_load(in);
    int count = 0;

    for (Placement *placement = plan->placements; placement; placement = placement->next)
        count++;
    plan->is_used = count > 0;
    if (count > MAX_RECOMPUTED && op_is(in->op, ELEMENTWISE)) {
        settle(k, plan, shape_bits(in->shape));
        plan->is_reloadable = false;
    }
    if (plan->firmness == HOMELESS)
        plan->home = scalar_layout();
    for (Placement *placement = plan->placements; placement; placement = placement->next)
        needs_home |= placement->is_converted = !is_cheap_in(k, ref, &placement->tile.layout);
    if (needs_home)
        request(k, ref, plan->home);
    if (in->op == OP_RESULT && !is_slot(k->tiles, ref))
        request(k, in->owner, k->plans[in->owner].home);

    for (Placement *placement = plan->placements; placement; placement = placement->next)
        for (uint32_t i = 0; i < in->count && !placement->is_converted; i++)
            request(k, operand_value(k, ref, i), operand_layout(k, ref, i, &placement->tile.layout));
}

void plan_layouts(Kernel *k)
{
    k->plans = NEW_ARRAY(k->job, ValuePlan, k->tiles->insts.count);
    while (sweep_homes(k, false))
        continue;
    while (sweep_homes(k, true))
        continue;
    for (Ref ref = k->tiles->insts.count; ref-- > 1;)
        meet_requests(k, ref);
}
