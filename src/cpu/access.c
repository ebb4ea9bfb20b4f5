/* Loads, stores and atomics, and the checks that keep them inside their arguments.
 *
 * A contiguous strip is one address and one vector move. Anything else goes lane by lane. Where a whole row is
 * contiguous, one calculation finds how many of its leading lanes are both in bounds and under a full mask, and those
 * need neither a check nor a mask. Nothing is touched before its check, and no masked-off byte is touched at all. */
#include "cpu/emit.h"

#include <inttypes.h>

typedef struct Row {
    int site;             /* 1 + its index among the sites */
    const char *address;  /* of the row in hand, if the access is contiguous along it */
    const char *streamed; /* a flag: this row's stores bypass the cache */
} Row;

static const char *const orderings[] = {"__ATOMIC_RELAXED", "__ATOMIC_ACQUIRE", "__ATOMIC_RELEASE", "__ATOMIC_ACQ_REL"};

Row *new_rows(Job *job, uint32_t count)
{
    return NEW_ARRAY(job, Row, count);
}

static Ref pointer_of(const Emitter *e, Ref access)
{
    return inst(e->f, access)->args[ACCESS_POINTER];
}

/* The parameter whose storage an access is checked against, or NO_PARAM. */
static int checked_param(const Emitter *e, Ref access)
{
    int param = e->plan.facts[pointer_of(e, access)].param;

    return param != NO_PARAM && e->f->params.items[param].has_extent ? param : NO_PARAM;
}

static int site_of(Emitter *e, Ref access)
{
    const Inst *in = inst(e->f, access);

    if (!e->rows[access].site) {
        PUSH(e->job, e->sites, (CpuSite){in->loc, e->plan.facts[pointer_of(e, access)].param, in->op});
        e->rows[access].site = (int)e->sites.count;
    }
    return e->rows[access].site - 1;
}

static bool is_contiguous(const Emitter *e, Ref access, int bits)
{
    const Inst *in = inst(e->f, access);

    return bits && (in->op == OP_LOAD || in->op == OP_STORE) && !in->access.is_volatile &&
           rises_by(&e->plan, pointer_of(e, access), &e->nest.order, bits, elem_size(accessed_elem(e->f, access)));
}

/* Whole rows */

static int row_bits(const Emitter *e)
{
    return e->nest.loops[e->nest.depth].high;
}

/* Whether a tile can be had before the row starts, because none of it comes from this nest. */
static bool is_known_early(const Emitter *e, Ref ref)
{
    const Placement *placement = &e->plan.of[ref];

    if (!placement->is_inline)
        return placement->stage != e->nest.index;
    for (uint32_t i = 0; !placement->is_free && i < inst(e->f, ref)->count; i++)
        if (!is_known_early(e, inst(e->f, ref)->args[i]))
            return false;
    return true;
}

static bool is_same_along_row(const Emitter *e, Ref ref, const IndexMap *map)
{
    IndexMap essential = essential_map(&e->plan, ref, map), start = at_start(&essential, row_bits(e));

    return !lane_bits(e->f, ref) || (e->plan.of[ref].is_free && same_map(&essential, &start));
}

/* Visits the terms of a mask that hold for some leading part of the row: those that are the same all along it, and
 * comparisons of a rising index with a limit. While the nest is whole they are assumed; before that they cut `whole`.
 */
static void visit_terms(Emitter *e, Ref ref, const IndexMap *map)
{
    const Inst *in = inst(e->f, ref);
    IndexMap start = at_start(map, row_bits(e));
    int level = e->nest.depth - 1;

    if (in->op == OP_CONST || !e->plan.of[ref].is_free)
        return;
    if (is_same_along_row(e, ref, map)) {
        if (!e->nest.is_whole)
            emit(e, level, "whole = %s ? whole : 0;", evaluate_tile(e, ref, map).text);
    } else if ((in->op == OP_LT || in->op == OP_LE) && is_same_along_row(e, in->args[1], map) &&
               is_integer(inst(e->f, in->args[0])->elem) && inst(e->f, in->args[0])->elem != U64 &&
               rises_by(&e->plan, in->args[0], map, row_bits(e), 1)) {
        if (!e->nest.is_whole)
            emit(e, level, "whole = lanes_below(whole, %s, %s);", evaluate_tile(e, in->args[0], &start).text,
                 evaluate_tile(e, in->args[1], &start).text);
    } else {
        IndexMap inner = in->op == OP_VIEW ? map_compose(map, &in->map) : *map;
        for (uint32_t i = 0; (in->op == OP_AND || in->op == OP_VIEW) && i < in->count; i++)
            visit_terms(e, in->args[i], &inner);
        return;
    }
    if (e->nest.is_whole)
        assume(e, ref, map, constant(e, I1, 1));
}

/* Visits each mask of the nest's contiguous rows once. */
static void visit_masks(Emitter *e)
{
    const Stage *stage = e->nest.stage;
    Ref previous = 0;

    for (uint32_t i = 0; i < stage->homed.count; i++) {
        Ref ref = stage->homed.items[i];
        if (e->rows[ref].address && inst(e->f, ref)->args[ACCESS_MASK] != previous) {
            previous = inst(e->f, ref)->args[ACCESS_MASK];
            visit_terms(e, previous, &e->nest.order);
        }
    }
}

/* Bypassing the cache pays for an output that is too large to stay in it, and that the kernel does not read. */
static bool may_stream(Emitter *e, Ref store)
{
    int size = elem_size(accessed_elem(e->f, store));

    if (!e->may_stream || checked_param(e, store) == NO_PARAM || (size != 2 && size != 4) || size << row_bits(e) < 256)
        return false;
    for (Ref ref = 1; ref < e->f->insts.count; ref++)
        if (op_is(inst(e->f, ref)->op, READS) &&
            may_alias(e->f, e->plan.facts, pointer_of(e, ref), pointer_of(e, store)))
            return false;
    return true;
}

bool measure_row(Emitter *e)
{
    const Nest *nest = &e->nest;
    int level = nest->depth - 1;
    bool has_rows = false;

    if (!nest->depth || nest->loops[nest->depth].unit != 0)
        return false;
    IndexMap start = at_start(&nest->order, row_bits(e));
    for (uint32_t i = 0; i < nest->stage->homed.count; i++) {
        Ref ref = nest->stage->homed.items[i];
        if (!is_contiguous(e, ref, row_bits(e)) || !is_known_early(e, pointer_of(e, ref)))
            continue;
        Row *row = &e->rows[ref];
        int param = checked_param(e, ref), size = elem_size(accessed_elem(e->f, ref));
        row->address = evaluate_tile(e, pointer_of(e, ref), &start).text;
        if (!has_rows)
            emit(e, level, "whole = %d;", 1 << row_bits(e));
        has_rows = true;
        if (param != NO_PARAM)
            emit(e, level, "whole = lanes_inside(whole, storage%d, %s, %d);", param, row->address, size);
        if (inst(e->f, ref)->op == OP_STORE && may_stream(e, ref)) {
            e->has_streams = true;
            row->streamed =
                declare(e, (Value){.elem = I1, .level = level}, "should_stream(storage%d, programs, %d, %s)", param,
                        size << nest->stage->bits, row->address)
                    .text;
        }
    }
    visit_masks(e);
    return has_rows;
}

void assume_whole(Emitter *e)
{
    visit_masks(e);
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
    emit(e, e->nest.depth, "ANNOUNCE(%d);", site_of(e, access));
}

static void emit_contiguous(Emitter *e, Ref ref)
{
    const Nest *nest = &e->nest;
    const Row *row = &e->rows[ref];
    Value mask = active_lanes(e, ref), value = spread(e, operand(e, ref, ACCESS_VALUE));
    Value like = {.elem = value.elem, .level = nest->depth, .is_vector = true};
    IndexMap start = at_start(&nest->order, nest->lanes);
    int size = elem_size(value.elem), param = checked_param(e, ref);
    const char *type = c_type(e, value.elem, true), *bits = spread(e, mask).text;
    const char *load = vector_helper(e, "load", value.elem), *store = vector_helper(e, "store", value.elem);
    const char *address = row->address ? job_format(e->job, "%s + i%d * %d", row->address, nest->depth, size)
                                       : evaluate_tile(e, pointer_of(e, ref), &start).text;

    if (param == NO_PARAM)
        announce(e, ref);
    else if (!(nest->is_whole && row->address))
        emit(e, nest->depth, "CHECK_STRIP(%d, storage%d, %s, %d, %s);", site_of(e, ref), param, address, size, bits);
    e->nest.cost += 2;
    if (inst(e->f, ref)->op == OP_LOAD)
        e->values[ref] =
            is_true(mask) ? declare(e, like, "AT(%s, %s)", type, address)
                          : declare(e, like, "%s(%s, %s, %s)", load ? load : "LOAD_MASKED", address, bits, value.text);
    else if (!is_true(mask))
        emit(e, nest->depth, "%s(%s, %s, %s);", store ? store : "STORE_MASKED", address, bits, value.text);
    else if (nest->is_whole && row->streamed)
        emit(e, nest->depth, "STREAM_IF(%s, %s, %s);", row->streamed, address, value.text);
    else
        emit(e, nest->depth, "AT(%s, %s) = %s;", type, address, value.text);
}

/* Lane by lane */

static bool depends_on_lanes(const Emitter *e, Ref ref, const IndexMap *map)
{
    IndexMap essential = essential_map(&e->plan, ref, map), start = at_start(&essential, e->nest.lanes);

    return !same_map(&essential, &start);
}

/* The address of `lane`. Offsets are added one lane at a time, which spares a vector of 64-bit pointers. */
static const char *lane_address(Emitter *e, Ref ref, const IndexMap *map)
{
    const Inst *in = inst(e->f, ref);

    if (!e->plan.of[ref].is_inline || !depends_on_lanes(e, ref, map) || (in->op != OP_VIEW && in->op != OP_OFFSET))
        return lane_of(e, evaluate_tile(e, ref, map), "lane").text;
    if (in->op == OP_VIEW) {
        IndexMap source = map_compose(map, &in->map);
        return lane_address(e, in->args[0], &source);
    }
    const char *base = lane_address(e, in->args[0], map);
    return job_format(e->job, "%s + (u64)%s * %" PRId64, base,
                      lane_of(e, evaluate_tile(e, in->args[1], map), "lane").text, in->scale);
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

static void emit_by_lane(Emitter *e, Ref ref)
{
    const Inst *in = inst(e->f, ref);
    const Nest *nest = &e->nest;
    Value mask = active_lanes(e, ref), value = operand(e, ref, ACCESS_VALUE), old = {0};
    Value expected = in->count > ACCESS_EXPECTED ? operand(e, ref, ACCESS_EXPECTED) : value;
    const char *address = lane_address(e, pointer_of(e, ref), &nest->order);
    const char *type =
        job_format(e->job, "%s%s", in->access.is_volatile ? "volatile " : "", c_type(e, value.elem, false));
    int level = nest->depth, param = checked_param(e, ref);
    bool has_lanes = nest->lanes && (in->op == OP_ATOMIC || mask.is_vector || value.is_vector ||
                                     depends_on_lanes(e, pointer_of(e, ref), &nest->order));

    if (in->op != OP_STORE) {
        old = in->op == OP_LOAD ? value : constant(e, value.elem, 0);
        old = has_lanes ? spread(e, old) : old;
        old.level = level;
        e->values[ref] = old = declare(e, old, "%s", old.text);
    }
    if (param == NO_PARAM)
        announce(e, ref);
    if (has_lanes)
        emit(e, level, "FOR_LANES(%s) {", spread(e, mask).text);
    else
        emit(e, level, is_true(mask) ? "{" : "if (%s) {", mask.text);
    e->indent++;
    emit(e, level, "u64 address = %s;", address);
    if (param != NO_PARAM)
        emit(e, level, "CHECK(%d, storage%d, address, %d);", site_of(e, ref), param, elem_size(value.elem));
    if (in->op == OP_STORE) {
        emit(e, level, "AT(%s, address) = %s;", type, lane_of(e, value, "lane").text);
    } else if (in->op == OP_LOAD) {
        emit(e, level, "%s = AT(%s, address);", lane_of(e, old, "lane").text, type);
    } else {
        Value found = emit_atomic(e, in->access, lane_of(e, value, "lane"), lane_of(e, expected, "lane"));
        emit(e, level, "%s = %s;", lane_of(e, old, "lane").text, found.text);
    }
    e->indent--;
    emit(e, level, "}");
    e->nest.cost += (in->op == OP_ATOMIC ? 40 : 4) << (has_lanes ? nest->lanes : 0);
}

void emit_access(Emitter *e, Ref ref)
{
    if (is_contiguous(e, ref, e->nest.lanes))
        emit_contiguous(e, ref);
    else
        emit_by_lane(e, ref);
}
