/* Triton's rules for types and shapes: what a constant becomes, how types are promoted, casts and broadcasting.
 *
 * Types are always Triton's. A constant, though, goes straight to the type that it is used in, rounding once. */
#include "front/compiler.h"

#include <float.h>
#include <math.h>

Func *building(Compiler *c)
{
    if (!c->f)
        REJECT(c, "only constants can be computed outside a kernel");
    return c->f;
}

Shape tensor_shape(const Compiler *c, Value value)
{
    return value.kind == V_TENSOR ? inst(c->f, value.ref)->shape : SCALAR;
}

Value number_tensor(const Compiler *c, Ref ref)
{
    return tensor_value(ref, number_type(inst(c->f, ref)->elem));
}

static bool fits(Integer integer, Elem elem)
{
    return integer >= least_integer(elem) && integer <= greatest_integer(elem);
}

eft_type natural_type(Compiler *c, Value value)
{
    static const Elem integers[] = {I32, U32, I64, U64};

    switch (value.kind) {
    case V_TENSOR: return value.type;
    case V_BOOL: return number_type(I1);
    case V_REAL: {
        double size = fabs(value.real);
        return number_type(isfinite(size) && size != 0 && (size < FLT_MIN || size > FLT_MAX) ? F64 : F32);
    }
    case V_INTEGER:
        for (size_t i = 0; i < COUNT_OF(integers); i++)
            if (fits(value.integer, integers[i]))
                return number_type(integers[i]);
        REJECT(c, "%s does not fit in 64 bits, so it can only be a tl.constexpr", describe_value(c, value));
    default: REJECT(c, "expected a number or a tensor, but found %s", describe_value(c, value));
    }
}

Value to_tensor(Compiler *c, Value value)
{
    eft_type type = natural_type(c, value);

    return tensor_value(cast_value(c, value, type), type);
}

Value demoted(Compiler *c, Value value)
{
    if (value.kind != V_TUPLE)
        return is_number(value) ? to_tensor(c, value) : value;

    Value *items = NEW_ARRAY(c->job, Value, value.count);
    descend(c);
    for (uint32_t i = 0; i < value.count; i++)
        items[i] = demoted(c, value.items[i]);
    ascend(c);
    value.items = items;
    return value;
}

/* A constant in a type that holds it exactly, or else already rounded to `elem`. */
static Ref constant_for(Compiler *c, Value number, Elem elem)
{
    if (number.kind == V_REAL || (is_float(elem) && !fits(number.integer, I64) && !fits(number.integer, U64))) {
        elem = is_float(elem) ? elem : F64;
        return ir_const(building(c), elem, SCALAR, real_to_bits(elem, real_of(number)));
    }
    Elem natural = natural_type(c, number).scalar;
    return ir_const(building(c), is_integer(elem) && elem != I1 ? elem : natural, SCALAR, (uint64_t)number.integer);
}

Ref cast_value(Compiler *c, Value value, eft_type type)
{
    Elem to = type_elem(type);
    Ref ref = is_number(value) ? constant_for(c, value, to) : value.kind == V_TENSOR ? value.ref : 0;
    Elem from = ref ? inst(c->f, ref)->elem : VOID;

    if (from == to)
        return ref;
    if (!ref || to == VOID || (is_float(from) && to == PTR) || (from == PTR && is_float(to)))
        REJECT(c, "%s cannot be converted to %s", describe_value(c, value), dtype_text(c, type));
    if (to == PTR)
        return ir_bitcast(c->f, ir_cast(c->f, ref, I64), PTR);
    if (from == PTR)
        ref = ir_bitcast(c->f, ref, U64);
    /* The hardware saturates to 16 bits, and Triton keeps the low byte of that. */
    if (is_float(from) && is_integer(to) && elem_width(to) == 8)
        ref = ir_cast(c->f, ref, integer_elem(16, is_signed(to)));
    return ir_cast(c->f, ref, to);
}

Ref conform(Compiler *c, Value value, eft_type type, Shape shape)
{
    Ref ref = cast_value(c, value, type);

    return same_shape(inst(c->f, ref)->shape, shape) ? ref : ir_broadcast(c->f, ref, shape);
}

Ref truth_of(Compiler *c, Value value)
{
    if (value.kind != V_TENSOR)
        return ir_const(building(c), I1, SCALAR, constant_truth(c, value));
    return cast_value(c, value, number_type(I1));
}

/* Booleans, then integers, then floats. */
static int rank_of_kind(Elem elem)
{
    return is_float(elem) ? 2 : elem != I1;
}

static Elem promote_pair(Compiler *c, Elem a, Elem b)
{
    Elem higher = MAX(a, b), lower = MIN(a, b);

    if (a == b)
        return a;
    if (!is_float(higher))
        return elem_width(lower) > elem_width(higher) ? lower : higher;
    if (higher == BF16)
        return lower == F16 ? F16 : F32;
    if (elem_width(higher) == 8 && !is_float(lower))
        REJECT(c, "%s and %s have no common type; convert one with .to(tl.float32)", dtype_text(c, number_type(a)),
               dtype_text(c, number_type(b)));
    return MAX(higher, F16);
}

Elem promoted(Compiler *c, const Value *operands, int count, Strength strength)
{
    Elem elem = VOID;

    for (int i = 0; i < count; i++) {
        if (operands[i].kind != V_TENSOR)
            continue;
        if (operands[i].type.indirection)
            REJECT(c, "expected numbers, but found %s; tl.load reads what it points to",
                   describe_value(c, operands[i]));
        elem = elem ? promote_pair(c, elem, operands[i].type.scalar) : operands[i].type.scalar;
    }
    bool constants_yield = strength == WEAK && elem;
    for (int i = 0; i < count; i++) {
        Value number = operands[i];
        if (number.kind == V_TENSOR || (constants_yield && is_number(number) && is_float(elem)))
            continue;
        Elem natural = natural_type(c, number).scalar;
        if (!constants_yield || rank_of_kind(natural) > rank_of_kind(elem))
            elem = elem ? promote_pair(c, elem, natural) : natural;
        if (strength == WEAK && is_integer(elem) && !fits(number.integer, elem))
            REJECT(c, "%s does not fit in %s, the type of this operation; convert the other operand with .to()",
                   describe_value(c, number), dtype_text(c, number_type(elem)));
    }
    return elem;
}

Value elementwise(Compiler *c, Op op, Elem elem, const Value *operands, int count)
{
    Shape shape = SCALAR;
    Ref args[3];

    if (is_float(elem) && elem_width(elem) == 8)
        REJECT(c, "%s is only for storage and tl.dot; convert it with .to(tl.float32) to compute",
               dtype_text(c, number_type(elem)));
    for (int i = 0; i < count; i++)
        shape = common_shape(c, shape, tensor_shape(c, operands[i]));
    for (int i = 0; i < count; i++)
        args[i] = conform(c, operands[i], number_type(elem), shape);
    Inst in = {op, op_is(op, COMPARES) ? I1 : elem, shape, .count = count, .args = args};
    return number_tensor(c, ir_build(c->f, in));
}
