/* One forward sweep gives each value's steps from its operands'. A slot takes the join of what is put in it, and sweeps
 * repeat until no loop's slot changes; that ends because a join only ever forgets. */
#include "opt/affine.h"
#include "opt/interval.h"

#include <string.h>

enum { ALL_ZEROS = 64 };

/* An instruction's facts while they are worked out. */
typedef struct Draft {
    Affine value;
    Step steps[MAX_BITS];
    int bits, width;
} Draft;

static Step fixed(int64_t size, int width)
{
    size = (int64_t)((uint64_t)size << (64 - width)) >> (64 - width);
    return (Step){size, FIXED, (uint8_t)trailing_zeros(size)};
}

static Step unknown(StepKind kind, int zeros)
{
    return (Step){0, (uint8_t)kind, (uint8_t)MIN(MAX(zeros, 0), ALL_ZEROS)};
}

static const Step FLAT = {0, FIXED, ALL_ZEROS};

static bool is_flat(Step step)
{
    return step.kind == FIXED && step.size == 0;
}

static Step add_steps(Step a, Step b, int width)
{
    if (a.kind != FIXED || b.kind != FIXED)
        return unknown(MAX(a.kind, b.kind), MIN(a.zeros, b.zeros));
    Step sum = fixed((int64_t)((uint64_t)a.size + (uint64_t)b.size), width);
    /* Either may rest on the assumption that an i32 did not wrap, and a zero step has to be exact. */
    return width == 64 && is_flat(sum) && !is_flat(a) ? unknown(UNIFORM, a.zeros) : sum;
}

static Step scale_step(Step step, int64_t factor, int width)
{
    if (step.kind == FIXED)
        return fixed((int64_t)((uint64_t)step.size * (uint64_t)factor), width);
    return unknown(step.kind, step.zeros + trailing_zeros(factor));
}

/* The step is one of the two, and the same one throughout the tile. */
static Step join_steps(Step a, Step b)
{
    return a.kind == FIXED && b.kind == FIXED && a.size == b.size
               ? a
               : unknown(MAX(MAX(a.kind, b.kind), UNIFORM), MIN(a.zeros, b.zeros));
}

static int zeros_outside(const Affine *value, int bits, uint32_t left_out)
{
    int zeros = value->zeros;

    FOR_EACH_BIT (bit, low_mask(bits) & ~left_out)
        zeros = MIN(zeros, value->steps[bit].zeros);
    return zeros;
}

static uint32_t flat_bits(const Affine *value, int bits)
{
    uint32_t flat = 0;

    for (int bit = 0; bit < bits; bit++)
        flat |= (uint32_t)is_flat(value->steps[bit]) << bit;
    return flat;
}

static Run rising_run(const Affine *value, int bits, int64_t unit)
{
    Run run = {0};

    for (int bit = 0; bit < bits && run.length < bits; bit++)
        if (value->steps[bit].kind == FIXED && value->steps[bit].size == unit << run.length) {
            run.bits[run.length++] = (uint8_t)bit;
            bit = -1;
        }
    return run;
}

static Run aligned_start(const Affine *value, int bits, Run run, int64_t unit)
{
    while (run.length > 0 && run.length + trailing_zeros(unit) > zeros_outside(value, bits, run_bits(&run)))
        run.length--;
    return run;
}

/* The longest run whose index bits are the value's own lowest bits: nothing carries into it or out of it. */
static Run aligned_run(const Affine *value, int bits)
{
    return aligned_start(value, bits, rising_run(value, bits, 1), 1);
}

/* The rules. Each starts from a draft that is flat where all operands are, and otherwise knows nothing. */

static void add_scaled(Draft *d, const Affine *a, const Affine *b, int64_t factor)
{
    d->value.zeros = (uint8_t)MIN(a->zeros, b->zeros + trailing_zeros(factor));
    for (int bit = 0; bit < d->bits; bit++)
        d->steps[bit] = add_steps(a->steps[bit], scale_step(b->steps[bit], factor, d->width), d->width);
}

static void scale(Draft *d, const Affine *a, int64_t factor)
{
    d->value.zeros = (uint8_t)MIN(a->zeros + trailing_zeros(factor), ALL_ZEROS);
    for (int bit = 0; bit < d->bits; bit++)
        d->steps[bit] = scale_step(a->steps[bit], factor, d->width);
}

static void multiply(Draft *d, const Affine *a, const Affine *b)
{
    int a_zeros = zeros_outside(a, d->bits, 0), b_zeros = zeros_outside(b, d->bits, 0);
    bool by_scalar = flat_bits(a, d->bits) == low_mask(d->bits) || flat_bits(b, d->bits) == low_mask(d->bits);

    d->value.zeros = (uint8_t)MIN(a->zeros + b->zeros, ALL_ZEROS);
    for (int bit = 0; bit < d->bits; bit++) {
        Step s = a->steps[bit], t = b->steps[bit];
        if (!is_flat(d->steps[bit]))
            d->steps[bit] = unknown(by_scalar ? MAX(MAX(s.kind, t.kind), UNIFORM) : VARYING,
                                    MIN(s.zeros + b_zeros, t.zeros + a_zeros));
    }
}

/* Low bits in which the operands' lanes agree are low bits in which the result's lanes do. */
static void keep_zeros(Draft *d, const Affine *a, const Affine *b, int at_least)
{
    d->value.zeros = (uint8_t)MAX(MIN(a->zeros, b->zeros), at_least);
    for (int bit = 0; bit < d->bits; bit++)
        if (!is_flat(d->steps[bit]))
            d->steps[bit] = unknown(VARYING, MAX(MIN(a->steps[bit].zeros, b->steps[bit].zeros), at_least));
}

static void set_zeros(Draft *d, int zeros)
{
    d->value.zeros = (uint8_t)zeros;
    for (int bit = 0; bit < d->bits; bit++)
        if (!is_flat(d->steps[bit]))
            d->steps[bit] = unknown(VARYING, zeros);
}

static void shift_right(Draft *d, const Affine *a, int shift)
{
    Run run = aligned_run(a, d->bits);

    d->value.zeros = (uint8_t)MAX(a->zeros - shift, 0);
    for (int bit = 0; bit < d->bits; bit++)
        if (!is_flat(d->steps[bit]))
            d->steps[bit] = unknown(VARYING, MIN(a->steps[bit].zeros, d->width) - shift);
    for (int i = 0; i < run.length && i < d->width - 1; i++)
        d->steps[run.bits[i]] = i < shift ? FLAT : fixed(INT64_C(1) << (i - shift), d->width);
}

static void mask_with(Draft *d, const Affine *a, int64_t mask)
{
    Run run = aligned_run(a, d->bits);

    for (int bit = 0; bit < d->bits; bit++)
        if (a->steps[bit].zeros >= bit_length(mask))
            d->steps[bit] = FLAT;
    for (int i = 0; i < run.length; i++)
        d->steps[run.bits[i]] = fixed(mask & (INT64_C(1) << i), d->width);
}

/* An aligned run of `a` does not cross a multiple of 2^zeros, so along it a quotient or a comparison with such a
 * multiple stays the same, and a remainder rises with it. */
static void within_multiples(Draft *d, const Affine *a, const Affine *b, int zeros, bool rises)
{
    Run run = aligned_run(a, d->bits);

    /* The top bit is the sign, whose run would cross from the highest value to the lowest. */
    for (int i = 0; i < MIN(run.length, zeros) && a->steps[run.bits[i]].size > 0; i++)
        if (is_flat(b->steps[run.bits[i]]))
            d->steps[run.bits[i]] = rises ? a->steps[run.bits[i]] : FLAT;
}

static void divide(Draft *d, Op op, const Affine *a, const Affine *b)
{
    int zeros = zeros_outside(b, d->bits, 0);

    if (op == OP_REM) {
        d->value.zeros = (uint8_t)MIN(a->zeros, zeros);
        for (int bit = 0; bit < d->bits; bit++)
            if (!is_flat(d->steps[bit]))
                d->steps[bit] = unknown(VARYING, MIN(a->steps[bit].zeros, zeros));
    }
    /* Division truncates, which shifts the runs of negative numbers by one. */
    if (a->low >= 0)
        within_multiples(d, a, b, zeros, op == OP_REM);
}

/* `below < limit` flips only where `below` reaches `limit`, and `below <= limit` where it reaches the next number. */
static void compare(Draft *d, const Affine *below, const Affine *limit, bool includes_limit)
{
    int zeros = !includes_limit             ? zeros_outside(limit, d->bits, 0)
                : limit->low == limit->high ? trailing_zeros((uint64_t)limit->low + 1)
                                            : 0;
    within_multiples(d, below, limit, zeros, false);
}

static void choose(Draft *d, const Affine *condition, const Affine *a, const Affine *b)
{
    uint32_t decided = flat_bits(condition, d->bits);

    set_zeros(d, MIN(zeros_outside(a, d->bits, 0), zeros_outside(b, d->bits, 0)));
    d->value.zeros = MIN(a->zeros, b->zeros);
    d->value.param = a->param == b->param ? a->param : NO_PARAM;
    FOR_EACH_BIT (bit, decided) {
        d->steps[bit] = join_steps(a->steps[bit], b->steps[bit]);
        if (d->steps[bit].kind == UNIFORM && decided != low_mask(d->bits))
            d->steps[bit].kind = VARYING;
    }
}

/* Steps that hold modulo 2^width also hold in a wider type wherever no lane can have wrapped past another. */
static void resize(Draft *d, const Affine *a, Elem from)
{
    bool is_close = (uint64_t)a->high - (uint64_t)a->low < UINT64_C(1) << (elem_width(from) - 1);
    bool keeps_all = from != I1 && (elem_width(from) >= d->width || from == I32 || is_close);
    Run run = keeps_all || from == I1 ? (Run){0} : aligned_run(a, d->bits);

    d->value.zeros = a->zeros;
    for (int bit = 0; bit < d->bits; bit++)
        d->steps[bit] = keeps_all || is_flat(a->steps[bit]) ? scale_step(a->steps[bit], 1, d->width)
                                                            : unknown(VARYING, a->steps[bit].zeros);
    for (int i = 0; i < run.length; i++)
        d->steps[run.bits[i]] = a->steps[run.bits[i]];
}

static void view(Draft *d, const Affine *a, const IndexMap *map)
{
    d->value.param = a->param;
    d->value.zeros = a->zeros;
    FOR_EACH_BIT (bit, map->flip)
        d->value.zeros = MIN(d->value.zeros, a->steps[bit].zeros);
    for (int bit = 0; bit < d->bits; bit++)
        d->steps[bit] = map->to[bit] == IGNORED
                            ? FLAT
                            : scale_step(a->steps[map->to[bit]], map->flip >> map->to[bit] & 1 ? -1 : 1, d->width);
}

static bool fills_low_zeros(const Affine *low, const Affine *high, int bits)
{
    return low->low >= 0 && bit_length(low->high) <= zeros_outside(high, bits, 0);
}

static void apply_integer_rule(Draft *d, const Func *f, const Inst *in, const Affine *a, const Affine *b)
{
    const Inst *last = inst(f, in->args[in->count - 1]);
    bool is_known = last->op == OP_CONST, is_shift = is_known && last->bits < (uint64_t)d->width;
    int64_t constant = bits_to_integer(last->elem, last->bits);

    switch (in->op) {
    case OP_ADD: add_scaled(d, a, b, 1); break;
    case OP_SUB: add_scaled(d, a, b, -1); break;
    case OP_NEG: scale(d, a, -1); break;
    case OP_MUL: is_known ? scale(d, a, constant) : multiply(d, a, b); break;
    case OP_SHL:
        is_shift ? scale(d, a, (int64_t)(UINT64_C(1) << constant)) : set_zeros(d, zeros_outside(a, d->bits, 0));
        break;
    case OP_SHR: is_shift ? shift_right(d, a, (int)constant) : set_zeros(d, 0); break;
    case OP_DIV:
    case OP_REM: divide(d, in->op, a, b); break;
    case OP_ABS:
    case OP_MIN:
    case OP_MAX: set_zeros(d, MIN(zeros_outside(a, d->bits, 0), zeros_outside(b, d->bits, 0))); break;
    case OP_AND:
        keep_zeros(d, a, b, MAX(zeros_outside(a, d->bits, 0), zeros_outside(b, d->bits, 0)));
        if (is_known)
            mask_with(d, a, constant);
        break;
    case OP_OR:
    case OP_XOR:
        if (d->width > 1 && (fills_low_zeros(a, b, d->bits) || fills_low_zeros(b, a, d->bits)))
            add_scaled(d, a, b, 1);
        else
            keep_zeros(d, a, b, 0);
        break;
    case OP_LT:
    case OP_LE:
        compare(d, a, b, in->op == OP_LE);
        compare(d, b, a, in->op == OP_LT);
        break;
    case OP_CAST: resize(d, a, last->elem); break;
    default: break;
    }
}

static void apply_rule(Draft *d, const Func *f, const Affine *facts, const Inst *in)
{
    const Affine *a = &facts[in->count ? in->args[0] : 0], *b = &facts[in->count ? in->args[in->count - 1] : 0];
    Draft extended;

    switch (in->op) {
    case OP_CONST: d->value.zeros = (uint8_t)trailing_zeros(in->bits); break;
    case OP_IOTA:
        d->value.zeros = ALL_ZEROS;
        for (int bit = 0; bit < d->bits; bit++)
            d->steps[bit] = fixed(1 << bit, d->width);
        break;
    case OP_PARAM:
        d->value.zeros = f->params.items[in->index].zeros;
        d->value.param = in->elem == PTR ? (int)in->index : NO_PARAM;
        break;
    case OP_MULTIPLE_OF:
        d->value.zeros = (uint8_t)MAX(a->zeros, in->index);
        for (int bit = 0; bit < d->bits; bit++)
            d->steps[bit] = a->steps[bit].kind == FIXED
                                ? a->steps[bit]
                                : unknown(a->steps[bit].kind, (int)MAX(a->steps[bit].zeros, in->index));
        d->value.param = a->param;
        break;
    case OP_VIEW: view(d, a, &in->map); break;
    case OP_SELECT: choose(d, a, &facts[in->args[1]], b); break;
    case OP_BITCAST:
        if (!is_float(in->elem) && !is_float(inst(f, in->args[0])->elem))
            scale(d, a, 1);
        break;
    case OP_OFFSET:
        extended = *d;
        resize(&extended, b, inst(f, in->args[1])->elem);
        extended.value.steps = extended.steps;
        add_scaled(d, a, &extended.value, in->scale);
        d->value.param = a->param;
        break;
    default:
        if (op_is(in->op, ELEMENTWISE) && is_integer(in->elem) && is_integer(inst(f, in->args[0])->elem))
            apply_integer_rule(d, f, in, a, b);
    }
}

static void store_facts(Job *job, Affine *facts, Affine value, const Step *steps, int bits)
{
    value.steps = facts->steps ?: NEW_ARRAY(job, Step, bits);
    memcpy((Step *)value.steps, steps, bits * sizeof *steps);
    *facts = value;
}

static void analyze_value(const Func *f, Affine *facts, Ref ref)
{
    const Inst *in = inst(f, ref);
    Draft d = {.value.param = NO_PARAM, .bits = shape_bits(in->shape), .width = elem_width(in->elem)};
    bool is_lanewise = op_is(in->op, ELEMENTWISE) || in->op == OP_CONST || is_plain_load(in);
    uint32_t flat = is_lanewise ? UINT32_MAX : 0;

    for (uint32_t i = 0; flat && i < in->count; i++)
        flat &= flat_bits(&facts[in->args[i]], d.bits);
    for (int bit = 0; bit < d.bits; bit++)
        d.steps[bit] = flat >> bit & 1 ? FLAT : unknown(VARYING, 0);
    apply_rule(&d, f, facts, in);
    find_range(f, facts, in, &d.value);
    store_facts(f->job, &facts[ref], d.value, d.steps, d.bits);
}

/* Returns whether the slot has forgotten something. A loop's range that grows at all is given up on that side. */
static bool join_into(const Func *f, Affine *facts, Ref slot, const Affine *value)
{
    Affine *held = &facts[slot], joined = *held, limits = *value;
    int bits = lane_bits(f, slot);
    Step steps[MAX_BITS];

    if (!held->steps) {
        store_facts(f->job, held, *value, value->steps, bits);
        return false;
    }
    if (is_loop(inst(f, inst(f, slot)->owner)->op))
        set_full_range(&limits, inst(f, slot)->elem);
    joined.low = value->low < held->low ? limits.low : held->low;
    joined.high = value->high > held->high ? limits.high : held->high;
    joined.zeros = MIN(held->zeros, value->zeros);
    joined.param = held->param == value->param ? held->param : NO_PARAM;

    bool changed = joined.low != held->low || joined.high != held->high || joined.zeros != held->zeros ||
                   joined.param != held->param;
    for (int bit = 0; bit < bits; bit++) {
        steps[bit] = join_steps(held->steps[bit], value->steps[bit]);
        changed |= steps[bit].kind != held->steps[bit].kind || steps[bit].zeros != held->steps[bit].zeros;
    }
    store_facts(f->job, held, joined, steps, bits);
    return changed;
}

const Affine *analyze(const Func *f)
{
    Affine *facts = NEW_ARRAY(f->job, Affine, f->insts.count);

    for (bool again = true; again;) {
        again = false;
        for (Ref ref = 1; ref < f->insts.count; ref++) {
            const Inst *in = inst(f, ref);
            Ref region = region_set_by(f, ref);

            for (uint32_t slot = 0; region && slot < inst(f, region)->region.slots; slot++)
                again |= join_into(f, facts, result(f, region, slot), &facts[in->args[slot]]) && is_jump(in->op) &&
                         is_loop(inst(f, region)->op);
            if (in->op == OP_CARRIED) {
                const Affine *held = &facts[result(f, in->owner, in->index)];
                store_facts(f->job, &facts[ref], *held, held->steps, lane_bits(f, ref));
            } else if (in->elem != VOID && !is_slot(f, ref)) {
                analyze_value(f, facts, ref);
            }
        }
    }
    return facts;
}

uint32_t constant_bits(const Func *f, const Affine *facts, Ref ref)
{
    return flat_bits(&facts[ref], lane_bits(f, ref));
}

void extend_run(Run *run, uint32_t bits, int limit)
{
    FOR_EACH_BIT (bit, bits & ~run_bits(run))
        if (run->length < limit)
            run->bits[run->length++] = (uint8_t)bit;
}

Run leading_in(const Run *run, uint32_t bits)
{
    Run leading = *run;

    for (leading.length = 0; leading.length < run->length && bits >> run->bits[leading.length] & 1;)
        leading.length++;
    return leading;
}

uint32_t leading_along(const Run *run, uint32_t axis)
{
    int length = 0;

    while (length < run->length && run->bits[length] == trailing_zeros(axis) + length)
        length++;
    return scatter_bits((uint32_t)low_mask(length), axis);
}

Run find_run(const Func *f, const Affine *facts, Ref ref, int64_t unit)
{
    return rising_run(&facts[ref], lane_bits(f, ref), unit);
}

Run find_vector(const Func *f, const Affine *facts, Ref access, uint32_t available, int most_bytes)
{
    Ref pointer = pointer_of(f, access);
    int size = elem_size(accessed_elem(f, access));
    Run run = find_run(f, facts, pointer, size);

    run = leading_in(&run, available & constant_bits(f, facts, inst(f, access)->args[ACCESS_MASK]));
    run.length = MIN(run.length, trailing_zeros(MAX(most_bytes / size, 1)));
    return aligned_start(&facts[pointer], lane_bits(f, pointer), run, size);
}

int zeros_at_start(const Func *f, const Affine *facts, Ref ref, uint32_t bits)
{
    return zeros_outside(&facts[ref], lane_bits(f, ref), bits);
}

bool may_alias(const Func *f, const Affine *facts, Ref a, Ref b)
{
    if (facts[a].param == NO_PARAM || facts[b].param == NO_PARAM || facts[a].param == facts[b].param)
        return true;

    unsigned first = f->params.items[facts[a].param].alias_set, second = f->params.items[facts[b].param].alias_set;
    return !first || !second || first == second;
}

bool is_never_written(const Func *f, const Affine *facts, Ref pointer)
{
    for (Ref ref = 1; ref < f->insts.count; ref++) {
        const Inst *in = inst(f, ref);
        if (is_write(in->op) && may_alias(f, facts, pointer, in->args[ACCESS_POINTER]))
            return false;
        if (in->op == OP_ASM && in->assembly.has_effect)
            return false;
    }
    return true;
}
