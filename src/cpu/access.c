/* Loads, stores and atomics, and the checks that keep them inside their arguments.
 *
 * A contiguous strip is one address and one vector move. Anything else goes lane by lane, if shortcut.c has
 * nothing better. Nothing is touched before its
 * check, and no masked-off byte is touched at all. */
#include "cpu/emit.h"

#include <inttypes.h>

static const char *const orderings[] = {"__ATOMIC_RELAXED", "__ATOMIC_ACQUIRE", "__ATOMIC_RELEASE", "__ATOMIC_ACQ_REL"};

int checked_param(const Emitter *e, Ref access)
{
    int param = e->plan.facts[pointer_of(e->f, access)].param;

    return param != NO_PARAM && e->f->params.items[param].has_extent ? param : NO_PARAM;
}

int site_number(Emitter *e, Ref ref)
{
    const Inst *in = inst(e->f, ref);
    CpuSite site = {in->loc, NO_PARAM, in->op};

    if (in->op == OP_ASSERT)
        site.text = in->text;
    else
        site.param = e->plan.facts[pointer_of(e->f, ref)].param;
    if (!e->sites[ref].number) {
        PUSH(e->job, e->fault_sites, site);
        e->sites[ref].number = (int)e->fault_sites.count;
    }
    return e->sites[ref].number - 1;
}

/* The site's number in C, which a check evaluates only when it has failed. Packed programs are the first axis of the
 * access's tile, and the one that is at fault takes the place of their pack. */
static const char *failing_site(Emitter *e, Ref access, const char *lane)
{
    int packed = e->f->pack_bits, own = lane_bits(e->f, pointer_of(e->f, access)) - packed;
    IndexMap programs = map_removing((uint32_t)low_mask(MAX(own, 0)));
    uint32_t offsets[MAX_LANES] = {0};

    if (!packed)
        return job_format(e->job, "%d", site_number(e, access));
    programs = map_compose(&e->nest.order, &programs);
    lane_offsets(e, &programs, offsets);
    return job_format(e->job, "(UNPACK(%d, %s + ((int[]){%s})[%s]), %d)", packed, index_of(e, &programs).text,
                      number_list(e, offsets, 1U << e->nest.lanes), lane, site_number(e, access));
}

bool is_contiguous(const Emitter *e, Ref access, int bits)
{
    const Inst *in = inst(e->f, access);

    return bits && (in->op == OP_LOAD || in->op == OP_STORE) && !in->access.is_volatile &&
           rises_by(&e->plan, pointer_of(e->f, access), &e->nest.order, bits, elem_size(accessed_elem(e->f, access)));
}

/* One strip */

static Value operand(Emitter *e, Ref access, int which)
{
    return evaluate_tile(e, inst(e->f, access)->args[which], &e->nest.order);
}

static bool is_true(Value mask)
{
    return mask.is_constant && mask.bits;
}

/* The mask, less the lanes that a narrow tile does not have. */
static Value active_lanes(Emitter *e, Ref access)
{
    Value mask = operand(e, access, ACCESS_MASK);

    if (e->nest.lanes == 0 || e->nest.lanes == e->plan.vector_bits)
        return mask;
    Value present = {job_format(e->job, "mask_of_bits(%#x)", (unsigned)low_mask(1 << e->nest.lanes)), I1,
                     .is_vector = true};
    return apply(e, OP_AND, I1, (Value[]){mask, present});
}

/* Tells the runtime which access is next, in case the hardware faults. */
static void announce(Emitter *e, Ref access)
{
    e->has_unchecked = true;
    emit(e, e->nest.depth, "ANNOUNCE(%d);", site_number(e, access));
}

const char *strip_address(Emitter *e, Ref access)
{
    IndexMap start = at_start(&e->nest.order, e->nest.lanes);

    if (!e->sites[access].row)
        return evaluate_tile(e, pointer_of(e->f, access), &start).text;
    return job_format(e->job, "%s + %s * %d", e->sites[access].row, counter_text(e, e->nest.depth),
                      elem_size(accessed_elem(e->f, access)));
}

const char *masked_store(Emitter *e, Elem elem)
{
    return vector_helper(e, "store", elem) ?: "STORE_MASKED";
}

static void emit_contiguous(Emitter *e, Ref ref)
{
    const Nest *nest = &e->nest;
    const Site *site = &e->sites[ref];
    Value mask = active_lanes(e, ref), value = spread(e, operand(e, ref, ACCESS_VALUE));
    Value like = {.elem = value.elem, .level = nest->depth, .is_vector = true};
    int size = elem_size(value.elem), param = checked_param(e, ref);
    const char *type = c_type(e, value.elem, true), *bits = spread(e, mask).text;
    const char *load = vector_helper(e, "load", value.elem);
    const char *address = strip_address(e, ref);

    emit_prefetch(e, ref, address);
    if (param == NO_PARAM)
        announce(e, ref);
    else if (!(nest->part == PART_WHOLE && site->row))
        emit(e, nest->depth, "CHECK_STRIP(%s, storage%d, %s, %d, %s);", failing_site(e, ref, "lane"), param, address,
             size, bits);
    e->nest.cost += 2;
    if (site->shift && !(nest->part == PART_WHOLE && is_true(mask)))
        emit(e, nest->depth, "%s", flush_tail(e, ref));
    if (inst(e->f, ref)->op == OP_LOAD)
        *value_of(e, ref) =
            is_true(mask) ? read_at(e, like, address)
                          : declare(e, like, "%s(%s, %s, %s)", load ? load : "LOAD_MASKED", address, bits, value.text);
    else if (!is_true(mask))
        emit(e, nest->depth, "%s(%s, %s, %s);", masked_store(e, value.elem), address, bits, value.text);
    else if (nest->part == PART_WHOLE && site->streamed)
        emit_streaming(e, ref, address, value);
    else
        emit(e, nest->depth, "AT(%s, %s) = %s;", type, address, value.text);
}

/* Lane by lane */

static bool depends_on_lanes(const Emitter *e, Ref ref, const IndexMap *map)
{
    IndexMap essential = essential_map(&e->plan, ref, map), start = at_start(&essential, e->nest.lanes);

    return !same_map(&essential, &start);
}

static void add_term(Emitter *e, Address *address, Value term, int64_t scale)
{
    const char *text = job_format(e->job, " + (u64)%s * %" PRId64, lane_of(e, term, "lane").text, scale);

    address->of_lane = job_format(e->job, "%s%s", address->of_lane, text);
    if (term.is_vector) {
        address->offsets = term;
        address->scale = scale;
        address->vectors++;
    } else {
        address->base.text = job_format(e->job, "%s%s", address->base.text, text);
        address->base.level = MAX(address->base.level, term.level);
    }
}

/* Offsets are added one lane at a time, which spares a vector of 64-bit pointers. */
static Address take_apart(Emitter *e, Ref ref, const IndexMap *map)
{
    const Inst *in = inst(e->f, ref);
    Address address = {"0", constant(e, PTR, 0)};

    if (!e->plan.of[ref].is_inline || !depends_on_lanes(e, ref, map) || (in->op != OP_VIEW && in->op != OP_OFFSET)) {
        Value pointer = evaluate_tile(e, ref, map);
        if (!pointer.is_vector)
            return (Address){pointer.text, pointer};
        add_term(e, &address, pointer, 1);
    } else if (in->op == OP_VIEW) {
        IndexMap source = map_compose(map, &in->map);
        address = take_apart(e, in->args[0], &source);
    } else {
        address = take_apart(e, in->args[0], map);
        add_term(e, &address, evaluate_tile(e, in->args[1], map), in->scale);
    }
    return address;
}

/* Returns the old value. What the processor has no instruction for is a compare-and-swap, tried until it holds. */
static Value emit_atomic(Emitter *e, Access access, Value value, Value expected)
{
    static const char *const builtins[] = {[ATOMIC_ADD] = "fetch_add",
                                           [ATOMIC_AND] = "fetch_and",
                                           [ATOMIC_OR] = "fetch_or",
                                           [ATOMIC_XOR] = "fetch_xor",
                                           [ATOMIC_EXCHANGE] = "exchange_n"};
    Elem elem = value.elem, raw = integer_elem(elem_width(elem), false);
    const char *target = job_format(e->job, "(%s *)address", c_type(e, raw, false));
    const char *ordering = orderings[access.ordering];
    int level = value.level = e->nest.depth;
    Value old = {.elem = raw, .level = level};

    if (access.atomic == ATOMIC_COMPARE_AND_SWAP) {
        old = declare(e, old, "%s", reinterpret(e, expected, raw).text);
        emit(e, level, "SWAP_IF_SAME(%s, %s, %s, %s);", target, old.text, reinterpret(e, value, raw).text, ordering);
    } else if (builtins[access.atomic] && !(access.atomic == ATOMIC_ADD && is_float(elem))) {
        old = declare(e, old, "__atomic_%s(%s, %s, %s)", builtins[access.atomic], target,
                      reinterpret(e, value, raw).text, ordering);
    } else {
        Op op = access.atomic == ATOMIC_ADD ? OP_ADD : access.atomic == ATOMIC_MIN ? OP_MIN : OP_MAX;
        Elem wide = elem_width(elem) == 16 ? F32 : elem;
        old = declare(e, old, "__atomic_load_n(%s, __ATOMIC_RELAXED)", target);
        emit(e, level, "for (;;) {");
        e->indent++;
        Value operands[] = {convert(e, reinterpret(e, old, elem), wide), convert(e, value, wide)};
        Value new = reinterpret(e, convert(e, apply(e, op, wide, operands), elem), raw);
        emit(e, level, "if (SWAP_IF_SAME(%s, %s, %s, %s))", target, old.text, new.text, ordering);
        emit(e, level, "    break;");
        e->indent--;
        emit(e, level, "}");
    }
    return reinterpret(e, old, elem);
}

/* Leaves an `else` open, for when other threads can reach the sum. */
static void emit_own_sum(Emitter *e, Ref ref, Value value)
{
    CpuSum sum = {checked_param(e, ref), summed_elem(&e->plan, ref)};
    uint32_t i = 0;

    while (i < e->sums.count && e->sums.items[i].param != sum.param)
        i++;
    if (i == e->sums.count)
        PUSH(e->job, e->sums, sum);
    if (is_first_part(&e->nest))
        e->additions += 1 << e->nest.stage->bits;
    emit(e, e->nest.depth, "if (has_own_sums) {");
    emit(e, e->nest.depth, "    AT(%s, address) += %s;", c_type(e, sum.elem, false), value.text);
    emit(e, e->nest.depth, "} else");
}

static void emit_by_lane(Emitter *e, Ref ref)
{
    const Inst *in = inst(e->f, ref);
    const Nest *nest = &e->nest;
    Value mask = active_lanes(e, ref), value = operand(e, ref, ACCESS_VALUE), old = {0};
    Value expected = in->count > ACCESS_EXPECTED ? operand(e, ref, ACCESS_EXPECTED) : value;
    Address address = take_apart(e, pointer_of(e->f, ref), &nest->order);
    const char *type =
        job_format(e->job, "%s%s", in->access.is_volatile ? "volatile " : "", c_type(e, value.elem, false));
    int level = nest->depth, param = checked_param(e, ref);
    bool has_lanes = nest->lanes && (in->op == OP_ATOMIC || mask.is_vector || value.is_vector ||
                                     depends_on_lanes(e, pointer_of(e->f, ref), &nest->order));

    if (in->op != OP_STORE) {
        old = in->op == OP_LOAD ? value : constant(e, value.elem, 0);
        old = has_lanes ? spread(e, old) : old;
        old.level = level;
        *value_of(e, ref) = old = declare(e, old, "%s", old.text);
    }
    if (param == NO_PARAM)
        announce(e, ref);
    if (has_lanes && in->op != OP_ATOMIC && !in->access.is_volatile)
        emit_shortcuts(e, &(Strip){ref, mask, value, old}, &address);
    if (has_lanes)
        emit(e, level, "FOR_LANES(%s) {", spread(e, mask).text);
    else
        emit(e, level, is_true(mask) ? "{" : "if (%s) {", mask.text);
    e->indent++;
    emit(e, level, "u64 address = %s;", address.of_lane);
    if (param != NO_PARAM)
        emit(e, level, "CHECK(%s, storage%d, address, %d);", failing_site(e, ref, has_lanes ? "lane" : "0"), param,
             elem_size(value.elem));
    if (in->op == OP_STORE) {
        emit(e, level, "AT(%s, address) = %s;", type, lane_of(e, value, "lane").text);
    } else if (in->op == OP_LOAD) {
        emit(e, level, "%s = AT(%s, address);", lane_of(e, old, "lane").text, type);
    } else {
        if (summed_elem(&e->plan, ref))
            emit_own_sum(e, ref, lane_of(e, value, "lane"));
        emit(e, level, "{");
        e->indent++;
        Value found = emit_atomic(e, in->access, lane_of(e, value, "lane"), lane_of(e, expected, "lane"));
        emit(e, level, "%s = %s;", lane_of(e, old, "lane").text, found.text);
        e->indent--;
        emit(e, level, "}");
    }
    e->indent--;
    emit(e, level, "}");
    e->nest.cost += (in->op == OP_ATOMIC ? 40 : 4) << (has_lanes ? nest->lanes : 0);
}

void emit_access(Emitter *e, Ref ref)
{
    if (e->nest.part == PART_DEAD)
        *value_of(e, ref) = operand(e, ref, ACCESS_VALUE);
    else if (is_contiguous(e, ref, e->nest.lanes))
        emit_contiguous(e, ref);
    else
        emit_by_lane(e, ref);
}
