/* Quicker ways for loads and stores that are not known to be contiguous. Each is an `if` that tests that it applies and
 * is in bounds, with an `else` left open. Going lane by lane comes last, and handles edges and faults. */
#include "cpu/emit.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_WINDOW_BITS = 2 };

static const char *all_of(Emitter *e, Value mask)
{
    if (!mask.is_vector)
        return mask.text;
    return job_format(e->job, "mask_bits(%s) == %#x", mask.text, (unsigned)low_mask(1 << e->plan.vector_bits));
}

static const char *is_inside(Emitter *e, const Strip *strip, const char *address, int elements)
{
    return job_format(e->job, " && !IS_OUTSIDE(storage%d, %s, %d)", checked_param(e, strip->ref), address,
                      elements * elem_size(strip->value.elem));
}

static void open_case(Emitter *e, const char *condition)
{
    emit(e, e->nest.depth, "if (%s) {", condition);
    e->indent++;
}

static void close_case(Emitter *e)
{
    e->indent--;
    emit(e, e->nest.depth, "} else");
}

static Value lane_mask(Emitter *e, uint32_t lanes)
{
    return (Value){job_format(e->job, "mask_of_bits(%#x)", lanes), I1, e->nest.depth, true};
}

/* Windows: short rows, small strides, reversals and repeats. Lanes whose steps are small constants fall in a vector's
 * worth of memory, which is one masked move and a shuffle. The other lane bits say which window. */
typedef struct Windows {
    uint32_t selecting;         /* the lane bits that choose a window */
    uint32_t places[MAX_LANES]; /* of each lane, in its window */
    uint32_t used;              /* the places, as a set */
    int lowest;                 /* where a window starts, in elements from its first lane */
} Windows;

static bool find_windows(const Emitter *e, const Strip *strip, Windows *w)
{
    const Step *steps = e->plan.facts[pointer_of(e->f, strip->ref)].steps;
    int lanes = 1 << e->plan.vector_bits, size = elem_size(strip->value.elem), span = 0, strides[MAX_BITS] = {0};

    *w = (Windows){0};
    for (int bit = 0; bit < e->nest.lanes; bit++) {
        Step step = steps[e->nest.order.to[bit]];
        int64_t stride = step.size / size;
        if (step.kind != FIXED || step.size % size || stride <= span - lanes || stride >= lanes - span) {
            w->selecting |= 1U << bit;
            continue;
        }
        strides[bit] = (int)stride;
        span += abs(strides[bit]);
        w->lowest += MIN(strides[bit], 0);
    }
    for (int lane = 0; lane < lanes; lane++) {
        w->places[lane] = -w->lowest;
        FOR_EACH_BIT (bit, lane)
            w->places[lane] += strides[bit];
        w->used |= 1U << w->places[lane];
    }
    return count_ones(w->selecting) <= MIN(MAX_WINDOW_BITS, e->nest.lanes - 1);
}

static void move_window(Emitter *e, const Strip *strip, const Windows *w, uint32_t window, const char *address)
{
    Value value = spread(e, strip->value), used = lane_mask(e, w->used);
    uint32_t from[MAX_LANES] = {0};

    value.level = e->nest.depth;
    for (uint32_t lane = 0; lane < 1U << e->plan.vector_bits; lane++)
        if (!strip->result.text && (lane & w->selecting) == window)
            from[w->places[lane]] = lane;
        else if (strip->result.text)
            from[lane] = (lane & w->selecting) == window ? w->places[lane] : lane + (1U << e->plan.vector_bits);
    if (!strip->result.text) {
        emit(e, value.level, "%s(%s, %s, %s);", vector_helper(e, "store", value.elem), address, used.text,
             shuffle(e, value, value, from).text);
        return;
    }
    Value loaded = declare(e, value, "%s(%s, %s, %s)", vector_helper(e, "load", value.elem), address, used.text,
                           spread(e, constant(e, value.elem, 0)).text);
    emit(e, value.level, "%s = %s;", strip->result.text, shuffle(e, loaded, strip->result, from).text);
}

static bool try_windows(Emitter *e, const Strip *strip)
{
    const char *addresses[MAX_LANES] = {0};
    Text condition = {e->job};
    Windows w;

    if (elem_size(strip->value.elem) == 8 ||
        !vector_helper(e, strip->result.text ? "load" : "store", strip->value.elem) ||
        !is_known_early(e, pointer_of(e->f, strip->ref)) || !find_windows(e, strip, &w))
        return false;
    for (uint32_t window = 0; window <= w.selecting; window++) {
        if (window & ~w.selecting)
            continue;
        IndexMap first = at_start(&e->nest.order, e->nest.lanes);
        first.flip = map_index(&e->nest.order, window);
        Value address = evaluate_tile(e, pointer_of(e->f, strip->ref), &first);
        if (w.lowest)
            address = declare(e, address, "%s - %d", address.text, -w.lowest * elem_size(strip->value.elem));
        addresses[window] = address.text;
        text_add(&condition, is_inside(e, strip, address.text, bit_length(w.used)));
    }
    open_case(e, job_format(e->job, "%s%s", all_of(e, strip->mask), condition.chars));
    for (uint32_t window = 0; window <= w.selecting; window++)
        if (!(window & ~w.selecting))
            move_window(e, strip, &w, window, addresses[window]);
    close_case(e);
    return true;
}

/* Offsets that were worked out by division, as in `i % n`, mostly turn out to be consecutive. */
static void try_run(Emitter *e, const Strip *strip, Value base, Value offsets)
{
    IndexMap lanes = map_identity(e->nest.lanes);
    Value first = lane_of(e, offsets, "0"), run = apply(e, OP_ADD, I32, (Value[]){first, iota(e, &lanes)});
    Value is_run = apply(e, OP_AND, I1, (Value[]){strip->mask, apply(e, OP_EQ, I1, (Value[]){offsets, run})});
    const char *type = c_type(e, strip->value.elem, true);

    base.level = e->nest.depth;
    Value address = declare(e, base, "%s + (u64)%s * %d", base.text, first.text, elem_size(strip->value.elem));
    open_case(e, job_format(e->job, "%s%s", all_of(e, is_run), is_inside(e, strip, address.text, 1 << e->nest.lanes)));
    if (strip->result.text)
        emit(e, base.level, "%s = AT(%s, %s);", strip->result.text, type, address.text);
    else
        emit(e, base.level, "AT(%s, %s) = %s;", type, address.text, spread(e, strip->value).text);
    close_case(e);
}

/* Returns the condition, so that what it needs is declared before any `if`. */
static const char *can_gather(Emitter *e, const Strip *strip, Value base, Value offsets)
{
    Value like = {.elem = offsets.elem, .level = base.level};
    int param = checked_param(e, strip->ref);
    Value lowest = declare(e, like, "lowest_word(storage%d, %s)", param, base.text);
    Value highest = declare(e, like, "highest_word(storage%d, %s)", param, base.text);
    Value is_outside = apply(
        e, OP_OR, I1,
        (Value[]){apply(e, OP_LT, I1, (Value[]){offsets, lowest}), apply(e, OP_LT, I1, (Value[]){highest, offsets})});

    return job_format(e->job, "!mask_bits(%s)",
                      spread(e, apply(e, OP_AND, I1, (Value[]){strip->mask, is_outside})).text);
}

void emit_shortcuts(Emitter *e, const Strip *strip, const Address *address)
{
    Ref pointer = pointer_of(e->f, strip->ref);
    Elem elem = strip->value.elem;

    if (e->nest.lanes < e->plan.vector_bits || checked_param(e, strip->ref) == NO_PARAM || try_windows(e, strip) ||
        address->vectors != 1 || address->scale != elem_size(elem))
        return;
    Value base = declare(e, address->base, "%s", address->base.text);
    Value offsets = convert(e, address->offsets,
                            elem_width(address->offsets.elem) < 32 || address->offsets.elem == I32 ? I32 : I64);
    const char *gather = strip->result.text ? vector_helper(e, "gather", elem) : NULL;
    const char *condition = gather ? can_gather(e, strip, base, offsets) : NULL;

    if (offsets.elem == I32 && !e->plan.of[pointer].is_gathered &&
        e->plan.facts[pointer].steps[e->nest.order.to[0]].kind == VARYING)
        try_run(e, strip, base, offsets);
    if (gather) {
        open_case(e, condition);
        offsets.level = e->nest.depth;
        emit(e, offsets.level, "%s(%s, %s, %s, %s);", gather, strip->result.text, base.text,
             convert(e, offsets, I32).text, spread(e, strip->mask).text);
        close_case(e);
    }
}
