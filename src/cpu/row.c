/* The parts of a row. Where the innermost loop runs along a row of memory, one calculation before it finds how many
 * leading lanes are in bounds for every access and pass every mask that is a range. Those are whole, and need neither
 * checks nor masks. Another finds from where on every access is masked off, and those are dead. The edge between them
 * is written in full generality. */
#include "cpu/emit.h"

#include <string.h>

/* Only a row of at least 2^this strips repays a second loop that exists just to drop its selects. */
enum { LONG_ROW_BITS = 4 };
/* With more, the rows' addresses are out of registers anyway, and the C compiler is slow to find that out. */
enum { MOST_ACCESSES = 32 };

/* A condition that holds for some leading lanes: for at least `whole`, and at most `live`. Each is C in two pieces,
 * between which goes the number of lanes that other conditions have left. */
typedef struct Cut {
    const char *whole[2], *live[2];
    int level;
    int masks;  /* how many accesses have it in theirs */
    Ref access; /* the last of them */
} Cut;

typedef struct Cuts {
    LIST(Cut) list;
    Ref access; /* whose mask is being visited, or 0 */
} Cuts;

static bool same_cut(const Cut *a, const Cut *b)
{
    return strcmp(a->live[0], b->live[0]) == 0 && strcmp(a->live[1], b->live[1]) == 0;
}

static void add_cut(Emitter *e, Cuts *cuts, Cut cut)
{
    uint32_t i = 0;

    while (i < cuts->list.count && !same_cut(&cuts->list.items[i], &cut))
        i++;
    if (i == cuts->list.count)
        PUSH(e->job, cuts->list, cut);
    if (cuts->access && cuts->list.items[i].access != cuts->access) {
        cuts->list.items[i].access = cuts->access;
        cuts->list.items[i].masks++;
    }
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

static Cut cut_of_flag(Emitter *e, Value flag)
{
    const char *test = job_format(e->job, "%s ? ", flag.text);

    return (Cut){{test, " : 0"}, {test, " : 0"}, flag.level};
}

static Cut cut_of_range(Emitter *e, const Inst *in, const IndexMap *start)
{
    Value first = evaluate_tile(e, in->args[0], start), limit = evaluate_tile(e, in->args[1], start);
    Value highest = constant(e, I64, low_mask(elem_width(first.elem) - is_signed(first.elem)));
    const char *range = job_format(e->job, ", %s, %s", first.text, limit.text);

    return (Cut){{"lanes_below(", job_format(e->job, "%s)", range)},
                 {"lanes_passing(", job_format(e->job, "%s, %d, %s)", range, in->op == OP_LE, highest.text)},
                 MAX(first.level, limit.level)};
}

/* Visits the terms of a mask that hold for some leading part of the row: ranges, and those that are the same all along
 * it. In the whole part they are assumed. Before that, each adds to `cuts`. */
static void visit_terms(Emitter *e, Ref ref, const IndexMap *map, Cuts *cuts)
{
    const Inst *in = inst(e->f, ref);
    IndexMap start = at_start(map, row_bits(e));

    if (in->op == OP_CONST || !e->plan.of[ref].is_free)
        return;
    if (is_same_along_row(e, ref, map)) {
        if (cuts)
            add_cut(e, cuts, cut_of_flag(e, evaluate_tile(e, ref, map)));
    } else if (is_range(e, in, map)) {
        if (cuts)
            add_cut(e, cuts, cut_of_range(e, in, &start));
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
        if (cuts)
            cuts->access = e->sites[ref].row ? ref : 0;
        if (e->sites[ref].row)
            visit_terms(e, in->args[ACCESS_MASK], &nest->order, cuts);
        else if (in->op == OP_SELECT && row_bits(e) >= nest->lanes + LONG_ROW_BITS &&
                 is_range(e, inst(e->f, in->args[0]), &nest->order))
            visit_terms(e, in->args[0], &nest->order, cuts);
    }
}

/* The least of the cuts, or with `masks` of those that so many accesses have. Outer levels go first, to be hoisted. */
static const char *least_of(Emitter *e, const Cuts *cuts, int masks)
{
    const char *least = NULL, *all = job_format(e->job, "%d", 1 << row_bits(e));

    for (int level = 0; level < e->nest.depth; level++)
        for (uint32_t i = 0; i < cuts->list.count; i++) {
            const Cut *cut = &cuts->list.items[i];
            const char *const *pieces = masks ? cut->live : cut->whole;
            if (cut->level == level && cut->masks >= masks)
                least =
                    declare(e, (Value){.elem = I64, .level = level}, "%s%s%s", pieces[0], least ?: all, pieces[1]).text;
        }
    return least;
}

void measure_row(Emitter *e)
{
    Nest *nest = &e->nest;
    Cuts cuts = {0};
    int accesses = 0;

    for (uint32_t i = 0; i < nest->stage->homed.count; i++)
        accesses += is_access(inst(e->f, nest->stage->homed.items[i])->op);
    if (!nest->depth || nest->loops[nest->depth].unit != 0 || accesses > MOST_ACCESSES)
        return;
    IndexMap start = at_start(&nest->order, row_bits(e));
    for (uint32_t i = 0; i < nest->stage->homed.count; i++) {
        Ref ref = nest->stage->homed.items[i];
        if (!is_contiguous(e, ref, row_bits(e)) || !is_known_early(e, pointer_of(e->f, ref)))
            continue;
        Value row = evaluate_tile(e, pointer_of(e->f, ref), &start);
        e->sites[ref].row = row.text;
        if (checked_param(e, ref) == NO_PARAM)
            continue;
        int size = elem_size(accessed_elem(e->f, ref));
        const char *bounds =
            job_format(e->job, ", storage%d, %s, %d, %d)", checked_param(e, ref), row.text, size, size << row_bits(e));
        PUSH(e->job, cuts.list, (Cut){{"lanes_inside(", bounds}, {"", ""}, row.level});
        if (inst(e->f, ref)->op == OP_STORE)
            decide_streaming(e, ref);
    }
    visit_masks(e, &cuts);
    nest->whole = least_of(e, &cuts, 0);
    nest->live = accesses ? least_of(e, &cuts, accesses) : NULL;
}

void assume_whole(Emitter *e)
{
    visit_masks(e, NULL);
}
