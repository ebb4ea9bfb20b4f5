/* Whole strips. Where the innermost loop runs along a row of memory, one calculation before it finds how many leading
 * lanes are in bounds for every access and pass every mask that is a range. Those need neither checks nor masks. */
#include "cpu/emit.h"

#include <string.h>

/* Only a row of at least 2^this strips repays a second loop that exists just to drop its selects. */
enum { LONG_ROW_BITS = 4 };

/* Expressions that each give `whole` or less. */
typedef LIST(const char *) Cuts;

static void add_cut(Emitter *e, Cuts *cuts, const char *cut)
{
    for (uint32_t i = 0; i < cuts->count; i++)
        if (strcmp(cuts->items[i], cut) == 0)
            return;
    PUSH(e->job, *cuts, cut);
}

static int row_bits(const Emitter *e)
{
    return e->nest.loops[e->nest.depth].high;
}

bool is_known_early(const Emitter *e, Ref ref)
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

    return e->plan.of[ref].is_free && same_map(&essential, &start);
}

/* An index that rises along the row, below a limit that does not. */
static bool is_range(const Emitter *e, const Inst *in, const IndexMap *map)
{
    return (in->op == OP_LT || in->op == OP_LE) && is_integer(inst(e->f, in->args[0])->elem) &&
           inst(e->f, in->args[0])->elem != U64 && is_same_along_row(e, in->args[1], map) &&
           rises_by(&e->plan, in->args[0], map, row_bits(e), 1);
}

/* Visits the terms of a mask that hold for some leading part of the row: ranges, and those that are the same all along
 * it. While the nest is whole they are assumed. Before that, each adds to `cuts`. */
static void visit_terms(Emitter *e, Ref ref, const IndexMap *map, Cuts *cuts)
{
    const Inst *in = inst(e->f, ref);
    IndexMap start = at_start(map, row_bits(e));

    if (in->op == OP_CONST || !e->plan.of[ref].is_free)
        return;
    if (is_same_along_row(e, ref, map)) {
        if (cuts)
            add_cut(e, cuts, job_format(e->job, "%s ? whole : 0", evaluate_tile(e, ref, map).text));
    } else if (is_range(e, in, map)) {
        if (cuts) {
            const char *first = evaluate_tile(e, in->args[0], &start).text;
            const char *limit = evaluate_tile(e, in->args[1], &start).text;
            add_cut(e, cuts, job_format(e->job, "lanes_below(whole, %s, %s)", first, limit));
        }
    } else {
        IndexMap inner = in->op == OP_VIEW ? map_compose(map, &in->map) : *map;
        for (uint32_t i = 0; (in->op == OP_AND || in->op == OP_VIEW) && i < in->count; i++)
            visit_terms(e, in->args[i], &inner, cuts);
        return;
    }
    if (!cuts)
        assume(e, ref, map, constant(e, I1, 1));
}

static void visit_masks(Emitter *e, Cuts *cuts)
{
    const Nest *nest = &e->nest;

    for (uint32_t i = 0; i < nest->stage->homed.count; i++) {
        Ref ref = nest->stage->homed.items[i];
        const Inst *in = inst(e->f, ref);
        if (e->sites[ref].row)
            visit_terms(e, in->args[ACCESS_MASK], &nest->order, cuts);
        else if (in->op == OP_SELECT && row_bits(e) >= nest->lanes + LONG_ROW_BITS &&
                 is_range(e, inst(e->f, in->args[0]), &nest->order))
            visit_terms(e, in->args[0], &nest->order, cuts);
    }
}

bool measure_row(Emitter *e)
{
    const Nest *nest = &e->nest;
    Cuts cuts = {0};

    if (!nest->depth || nest->loops[nest->depth].unit != 0)
        return false;
    IndexMap start = at_start(&nest->order, row_bits(e));
    for (uint32_t i = 0; i < nest->stage->homed.count; i++) {
        Ref ref = nest->stage->homed.items[i];
        if (!is_contiguous(e, ref, row_bits(e)) || !is_known_early(e, pointer_of(e->f, ref)))
            continue;
        const char *row = e->sites[ref].row = evaluate_tile(e, pointer_of(e->f, ref), &start).text;
        if (checked_param(e, ref) == NO_PARAM)
            continue;
        add_cut(e, &cuts,
                job_format(e->job, "lanes_inside(whole, storage%d, %s, %d)", checked_param(e, ref), row,
                           elem_size(accessed_elem(e->f, ref))));
        if (inst(e->f, ref)->op == OP_STORE)
            e->sites[ref].streamed = decide_streaming(e, ref, row);
    }
    visit_masks(e, &cuts);
    if (cuts.count)
        emit(e, nest->depth - 1, "whole = %d;", 1 << row_bits(e));
    for (uint32_t i = 0; i < cuts.count; i++)
        emit(e, nest->depth - 1, "whole = %s;", cuts.items[i]);
    return cuts.count > 0;
}

void assume_whole(Emitter *e)
{
    visit_masks(e, NULL);
}
