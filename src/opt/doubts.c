#include "opt/doubts.h"

#include "opt/interval.h"
#include "opt/rewrite.h"

#include <string.h>

typedef enum Verdict { UNPROVED, NATURAL, BELOW_DIVISOR, ONE_ROUND } Verdict;
typedef enum Origin { UNKNOWN, FROM_GRID, FROM_ARGUMENTS } Origin;

enum { VERDICT_BITS = 2, MAX_DOUBTS = 8 * sizeof(Verdicts) / VERDICT_BITS };

typedef struct Inquiry {
    const Func *f;
    const Affine *facts;
    uint8_t *places; /* for each value: 1 + its step */
    LIST(DoubtStep) steps;
    LIST(Ref) doubts;
    bool has_dot;
} Inquiry;

/* An argument that may not select variants is never natural. */
static Origin find_origin(const Func *f, const Origin *origins, const Inst *in)
{
    Origin origin = in->op == OP_PROGRAM_ID || in->op == OP_PROGRAM_COUNT ? FROM_GRID : FROM_ARGUMENTS;

    if (!is_arithmetic(in) || !is_integer(in->elem) || elem_width(in->elem) < 32 ||
        (in->op == OP_PARAM && !f->params.items[in->index].is_natural))
        return UNKNOWN;
    for (uint32_t i = 0; i < in->count; i++)
        origin = MIN(origin, origins[in->args[i]]);
    return origin;
}

/* Returns 1 + the step that has the range of `ref`, or 0 if there is no room for it. */
static uint8_t add_step(Inquiry *q, Ref ref, int depth)
{
    const Inst *in = inst(q->f, ref);
    DoubtStep step = {in->op, in->elem, .low = in->index};

    if (q->places[ref] || depth > MAX_DOUBT_STEPS)
        return q->places[ref];
    if (in->op == OP_VIEW)
        return q->places[ref] = add_step(q, in->args[0], depth + 1);
    if (in->op == OP_CONST || in->op == OP_IOTA)
        step = (DoubtStep){OP_CONST, in->elem, .low = q->facts[ref].low, .high = q->facts[ref].high};
    if (in->count && !((step.left = add_step(q, in->args[0], depth + 1)) &&
                       (step.right = add_step(q, in->args[in->count - 1], depth + 1))))
        return 0;
    if (q->steps.count == MAX_DOUBT_STEPS)
        return 0;
    PUSH(q->f->job, q->steps, step);
    return q->places[ref] = (uint8_t)q->steps.count;
}

/* A dot gains from losing a remainder, since its tiles can then be fetched whole, and other code from losing a loop.
 * That may change the order of a reduction, so the grid has no say in it. */
static bool is_doubt(Inquiry *q, Ref ref, Origin origin, bool counts_rounds)
{
    const Inst *in = inst(q->f, ref);
    bool divides = (in->op == OP_DIV || in->op == OP_REM) && is_signed(in->elem) && lane_bits(q->f, ref) > 0;

    if (divides ? origin == UNKNOWN : !counts_rounds || origin != FROM_ARGUMENTS || q->has_dot || !in->count)
        return false;
    q->facts = q->facts ?: analyze(q->f);
    return !divides || q->facts[in->args[0]].low < 0 || q->facts[in->args[1]].low < 0 ||
           (q->has_dot && in->op == OP_REM);
}

static Inquiry inquire(const Func *f)
{
    Inquiry q = {f, .places = NEW_ARRAY(f->job, uint8_t, f->insts.count)};
    Origin *origins = NEW_ARRAY(f->job, Origin, f->insts.count);
    bool *counts_rounds = NEW_ARRAY(f->job, bool, f->insts.count);

    for (Ref ref = 1; ref < f->insts.count; ref++) {
        q.has_dot |= inst(f, ref)->op == OP_DOT;
        if (inst(f, ref)->op == OP_FOR)
            counts_rounds[trip_count(f, ref)] = true;
    }
    for (Ref ref = 1; ref < f->insts.count && q.doubts.count < MAX_DOUBTS; ref++) {
        origins[ref] = find_origin(f, origins, inst(f, ref));
        if (!is_doubt(&q, ref, origins[ref], counts_rounds[ref]))
            continue;
        if (!add_step(&q, ref, 0))
            break;
        q.steps.items[q.steps.count - 1].is_doubt = true;
        PUSH(f->job, q.doubts, ref);
    }
    return q;
}

Doubts find_doubts(const Func *f)
{
    Inquiry q = inquire(f);
    return (Doubts){q.steps.items, q.steps.count, q.has_dot};
}

static Interval step_range(const DoubtStep *step, const Interval *ranges, const char *values, size_t stride,
                           const int64_t *grid)
{
    uint64_t bits;

    switch (step->op) {
    case OP_CONST: return (Interval){step->low, step->high};
    case OP_PROGRAM_ID: return (Interval){0, MAX(grid[step->low] - 1, 0)};
    case OP_PROGRAM_COUNT: return (Interval){grid[step->low], grid[step->low]};
    case OP_PARAM: memcpy(&bits, values + step->low * stride, sizeof bits); return (Interval){bits, bits};
    default: return combine_ranges(step->op, ranges[step->left], ranges[step->right]);
    }
}

static Verdict judge(const DoubtStep *step, const Interval *ranges, Interval range, bool has_dot)
{
    if (!is_signed(step->elem))
        return range.low == 1 && range.high == 1 ? ONE_ROUND : UNPROVED;

    Interval dividend = ranges[step->left], divisor = ranges[step->right];
    if (dividend.low < 0 || divisor.low < 0)
        return UNPROVED;
    return has_dot && step->op == OP_REM && dividend.high < divisor.low ? BELOW_DIVISOR : NATURAL;
}

Verdicts judge_doubts(const Doubts *doubts, const void *values, size_t stride, const int64_t *grid)
{
    Interval ranges[MAX_DOUBT_STEPS + 1];
    Verdicts verdicts = 0;

    for (uint32_t i = 0, shift = 0; i < doubts->count; i++) {
        const DoubtStep *step = &doubts->steps[i];
        int64_t highest = elem_width(step->elem) == 32 ? INT32_MAX : INT64_MAX;
        Interval range = ranges[i + 1] = step_range(step, ranges, values, stride, grid);

        /* What may wrap might yet be widened, so nothing is claimed from there on. */
        if (range.low < (is_signed(step->elem) ? -highest - 1 : 0) || range.high > highest)
            break;
        if (!step->is_doubt)
            continue;
        verdicts |= (Verdicts)judge(step, ranges, range, doubts->has_dot) << shift;
        shift += VERDICT_BITS;
    }
    return verdicts;
}

static Ref visit(Rewrite *rw, Ref ref)
{
    const Verdict *verdicts = rw->state;

    switch (verdicts[ref]) {
    case NATURAL: return divide_naturals(rw, ref);
    case BELOW_DIVISOR: return new_arg(rw, ref, 0);
    case ONE_ROUND: return ir_const(rw->to, inst(rw->from, ref)->elem, SCALAR, 1);
    default: return rewrite_copy(rw, ref);
    }
}

const Func *apply_verdicts(const Func *f, Verdicts verdicts)
{
    if (!verdicts)
        return f;

    Inquiry q = inquire(f);
    Verdict *each = NEW_ARRAY(f->job, Verdict, f->insts.count);
    for (uint32_t i = 0; i < q.doubts.count; i++)
        each[q.doubts.items[i]] = verdicts >> (i * VERDICT_BITS) & low_mask(VERDICT_BITS);
    return rewrite(f, &(Pass){visit}, each);
}
