/* Checks the rules of ir.h and ops.h. */
#include "ir/ir.h"

#include <string.h>

typedef struct Verifier {
    const Func *f;
    Ref ref;
    bool *is_visible; /* a value in scope, or a region that is open */
} Verifier;

#define REQUIRE(condition) ((condition) ? (void)0 : reject(v, #condition))

static _Noreturn void reject(const Verifier *v, const char *rule)
{
    fail(v->f->job, EFT_COMPILE_ERROR, "internal error, please report: instruction %u (%s) breaks `%s` in\n%s", v->ref,
         op_info[inst(v->f, v->ref)->op].name, rule, ir_text(v->f));
}

static const Inst *operand(const Verifier *v, uint32_t index)
{
    return inst(v->f, inst(v->f, v->ref)->args[index]);
}

static bool same_type(const Inst *a, const Inst *b)
{
    return a->elem == b->elem && same_shape(a->shape, b->shape);
}

static void verify_shapes(const Verifier *v, const Inst *in)
{
    for (uint32_t i = 0; i < in->count; i++)
        REQUIRE(same_shape(operand(v, i)->shape, in->shape));
}

static void verify_elementwise(const Verifier *v, const Inst *in)
{
    Elem first = operand(v, 0)->elem;

    verify_shapes(v, in);
    switch (in->op) {
    case OP_SELECT: REQUIRE(first == I1 && same_type(operand(v, 1), in) && same_type(operand(v, 2), in)); return;
    case OP_CAST: REQUIRE(first != PTR && in->elem != PTR && in->elem != I1); return;
    case OP_BITCAST: REQUIRE(elem_width(first) == elem_width(in->elem)); return;
    case OP_OFFSET: REQUIRE(first == PTR && is_integer(operand(v, 1)->elem)); return;
    case OP_MULTIPLE_OF: REQUIRE(!is_float(first)); return;
    default: break;
    }
    REQUIRE(first != PTR && in->elem == (op_is(in->op, COMPARES) ? I1 : first));
    for (uint32_t i = 1; i < in->count; i++)
        REQUIRE(operand(v, i)->elem == first);
    if (in->op >= OP_REM && in->op <= OP_SHR)
        REQUIRE(is_integer(first) && (in->op != OP_MUL_HIGH || first == U32 || first == U64));
    if (in->op >= OP_FMA)
        REQUIRE(in->op >= OP_FAST_DIV ? first == F32 : is_float(first));
}

static void verify_view(const Verifier *v, const Inst *in)
{
    uint64_t reached = 0;

    for (int bit = 0; bit < MAX_BITS; bit++)
        if (in->map.to[bit] != IGNORED) {
            REQUIRE(bit < shape_bits(in->shape) && !(reached >> in->map.to[bit] & 1));
            reached |= UINT64_C(1) << in->map.to[bit];
        }
    REQUIRE(bit_length(reached | in->map.flip) <= shape_bits(operand(v, 0)->shape));
}

static void verify_fold(const Verifier *v, const Inst *in)
{
    const Func *combiner = in->fold.combiner;
    int bits = shape_bits(operand(v, 0)->shape);

    REQUIRE(in->fold.bits && bit_length(in->fold.bits) <= bits && combiner->params.count == 2 * in->count);
    REQUIRE(in->op == OP_REDUCE || is_power_of_two((in->fold.bits >> trailing_zeros(in->fold.bits)) + 1));
    for (uint32_t i = 0; i < in->count; i++) {
        REQUIRE(same_shape(operand(v, i)->shape, operand(v, 0)->shape));
        REQUIRE(combiner->params.items[i].elem == operand(v, i)->elem);
        REQUIRE(lane_bits(v->f, result(v->f, v->ref, i)) == bits - (in->op == OP_REDUCE) * count_ones(in->fold.bits));
    }
    ir_verify(combiner);
}

static void verify_dot(const Verifier *v, const Inst *in)
{
    const Inst *a = operand(v, 0), *b = operand(v, 1);
    int rank = in->shape.rank, row = rank - 2, column = rank - 1;

    REQUIRE(rank >= 2 && a->shape.rank == rank && b->shape.rank == rank);
    REQUIRE(memcmp(a->shape.bits, in->shape.bits, row + 1) == 0 && memcmp(b->shape.bits, in->shape.bits, row) == 0);
    REQUIRE(a->shape.bits[column] == b->shape.bits[row] && b->shape.bits[column] == in->shape.bits[column]);
    REQUIRE(a->elem == b->elem && in->elem == (a->elem == I8 ? I32 : a->elem == F64 ? F64 : F32));
}

static void verify_access(const Verifier *v, const Inst *in)
{
    REQUIRE(in->count == 3U + (in->op == OP_ATOMIC && in->access.atomic == ATOMIC_COMPARE_AND_SWAP));
    REQUIRE(operand(v, ACCESS_POINTER)->elem == PTR && operand(v, ACCESS_MASK)->elem == I1);
    REQUIRE(operand(v, ACCESS_VALUE)->elem != I1);
    for (uint32_t i = 1; i < in->count; i++)
        REQUIRE(same_shape(operand(v, i)->shape, operand(v, 0)->shape));
}

static void verify_jump(const Verifier *v, const Inst *in)
{
    const Func *f = v->f;
    Ref next = v->ref + 1;

    REQUIRE(next == f->insts.count || inst(f, next)->op == OP_ELSE || inst(f, next)->op == OP_END);
    REQUIRE(in->op == OP_LEAVE || is_loop(inst(f, in->target)->op));
    if (!in->target)
        return;
    REQUIRE(v->is_visible[in->target] && in->count == inst(f, in->target)->region.slots);
    for (uint32_t slot = 0; slot < in->count; slot++)
        REQUIRE(same_type(operand(v, slot), inst(f, result(f, in->target, slot))));
}

static void verify_inst(const Verifier *v, const Inst *in)
{
    REQUIRE(op_info[in->op].operands < 0 || in->count == op_info[in->op].operands);
    REQUIRE(shape_bits(in->shape) <= MAX_BITS);
    for (uint32_t i = 0; i < in->count; i++)
        REQUIRE(in->args[i] < v->ref && v->is_visible[in->args[i]] && operand(v, i)->elem != VOID);
    if (op_is(in->op, OPENS))
        REQUIRE(in->region.end > v->ref);

    if (op_is(in->op, ELEMENTWISE))
        verify_elementwise(v, in);
    else if (is_access(in->op))
        verify_access(v, in);
    else if (is_jump(in->op))
        verify_jump(v, in);
    else if (in->op == OP_VIEW)
        verify_view(v, in);
    else if (is_fold(in->op))
        verify_fold(v, in);
    else if (in->op == OP_DOT)
        verify_dot(v, in);
    else if (in->op == OP_GATHER)
        REQUIRE(operand(v, 1)->elem == I32 && same_shape(operand(v, 1)->shape, in->shape));
    else if (in->op == OP_HISTOGRAM)
        REQUIRE(operand(v, 0)->elem == I32);
    else if (in->op == OP_PRINT || in->op == OP_ASSERT || in->op == OP_ASM)
        verify_shapes(v, in);
    else if (in->op == OP_IF)
        REQUIRE(operand(v, 0)->elem == I1 && shape_bits(operand(v, 0)->shape) == 0 && in->region.otherwise);
    else if (in->op == OP_FOR)
        REQUIRE(operand(v, in->region.slots)->elem == U32 || operand(v, in->region.slots)->elem == U64);
}

void ir_verify(const Func *f)
{
    Verifier v = {f, .is_visible = NEW_ARRAY(f->job, bool, f->insts.count)};

    for (v.ref = 1; v.ref < f->insts.count; v.ref++) {
        const Inst *in = inst(f, v.ref);
        verify_inst(&v, in);
        v.is_visible[v.ref] = true;
        if (in->op == OP_ELSE || in->op == OP_END) {
            memset(&v.is_visible[in->owner], false, v.ref - in->owner);
            v.is_visible[in->owner] = in->op == OP_ELSE;
        }
    }
}
