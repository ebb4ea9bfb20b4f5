#include "opt/doubts.h"

#include "opt/interval.h"
#include "opt/rewrite.h"

#include <string.h>

typedef enum Verdict { UNPROVED, NATURAL, BELOW_DIVISOR } Verdict;

enum { VERDICT_BITS = 2, MAX_DOUBTS = 8 * sizeof(Verdicts) / VERDICT_BITS };

typedef struct Inquiry {
    const Func *f;
    const Affine *facts;
    uint8_t *places; /* for each value: 1 + its step */
    LIST(DoubtStep) steps;
    LIST(Ref) doubts;
    bool drops_remainders;
} Inquiry;

static bool is_division(const Func *f, Ref ref)
{
    const Inst *in = inst(f, ref);
    return (in->op == OP_DIV || in->op == OP_REM) && is_signed(in->elem) && lane_bits(f, ref) > 0;
}

/* An argument that may not select variants is never natural. */
static bool launch_knows(const Func *f, const bool *is_known, const Inst *in)
{
    if (in->elem != I32 && in->elem != I64)
        return false;
    for (uint32_t i = 0; i < in->count; i++)
        if (!is_known[in->args[i]])
            return false;
    if (in->op == OP_PARAM)
        return f->params.items[in->index].is_natural;
    return op_is(in->op, ELEMENTWISE) || in->op == OP_VIEW || (op_is(in->op, PURE) && !in->count);
}

/* Returns 1 + the step that has the range of `ref`, or 0 if there is no room for it. */
static uint8_t add_step(Inquiry *q, Ref ref, int depth)
{
    const Inst *in = inst(q->f, ref);
    DoubtStep step = {in->op, in->elem, .low = in->index};

    if (q->places[ref] || depth > MAX_DOUBT_STEPS)
        return q->places[ref];
    if (in->op == OP_VIEW || in->op == OP_MULTIPLE_OF)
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

/* Dropping a remainder is worth a variant where it lets a dot's tiles be fetched whole. */
static Inquiry inquire(const Func *f)
{
    Inquiry q = {f};
    bool *is_known = NEW_ARRAY(f->job, bool, f->insts.count);

    for (Ref ref = 1; ref < f->insts.count; ref++)
        q.drops_remainders |= inst(f, ref)->op == OP_DOT;
    for (Ref ref = 1; ref < f->insts.count && q.doubts.count < MAX_DOUBTS; ref++) {
        const Inst *in = inst(f, ref);
        if (!(is_known[ref] = launch_knows(f, is_known, in)) || !is_division(f, ref))
            continue;
        if (!q.facts) {
            q.facts = analyze(f);
            q.places = NEW_ARRAY(f->job, uint8_t, f->insts.count);
        }
        if (q.facts[in->args[0]].low >= 0 && q.facts[in->args[1]].low >= 0 && !(q.drops_remainders && in->op == OP_REM))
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
    return (Doubts){q.steps.items, q.steps.count, q.drops_remainders};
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

Verdicts judge_doubts(const Doubts *doubts, const void *values, size_t stride, const int64_t *grid)
{
    Interval ranges[MAX_DOUBT_STEPS + 1];
    Verdicts verdicts = 0;

    for (uint32_t i = 0, shift = 0; i < doubts->count; i++) {
        const DoubtStep *step = &doubts->steps[i];
        int64_t highest = step->elem == I32 ? INT32_MAX : INT64_MAX;
        Interval range = ranges[i + 1] = step_range(step, ranges, values, stride, grid);

        /* What may wrap might yet be widened, so nothing is claimed from there on. */
        if (range.low < -highest - 1 || range.high > highest)
            break;
        if (!step->is_doubt)
            continue;
        const Interval *dividend = &ranges[step->left], *divisor = &ranges[step->right];
        bool is_below = doubts->drops_remainders && step->op == OP_REM && dividend->high < divisor->low;
        if (dividend->low >= 0 && divisor->low >= 0)
            verdicts |= (Verdicts)(is_below ? BELOW_DIVISOR : NATURAL) << shift;
        shift += VERDICT_BITS;
    }
    return verdicts;
}

static Ref visit(Rewrite *rw, Ref ref)
{
    const Verdict *verdicts = rw->state;

    if (verdicts[ref] == UNPROVED)
        return rewrite_copy(rw, ref);
    return verdicts[ref] == BELOW_DIVISOR ? new_arg(rw, ref, 0) : divide_naturals(rw, ref);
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
