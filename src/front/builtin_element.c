/* Functions that work lane by lane. */
#include "front/builtin.h"

#include <math.h>

static Value call_to_tensor(Compiler *c, const Call *call)
{
    return tensor_argument(c, call, 0);
}

static Value bitcast(Compiler *c, Value x, eft_type type)
{
    int from = elem_width(type_elem(x.type)), to = elem_width(type_elem(type));

    if (from != to)
        REJECT(c, "a bitcast keeps the width, but %s has %d bits and %s has %d", dtype_text(c, x.type), from,
               dtype_text(c, type), to);
    return tensor_value(ir_bitcast(c->f, x.ref, type_elem(type)), type);
}

static Value call_cast(Compiler *c, const Call *call)
{
    static const char *const roundings[] = {"rtne", "rtz", NULL};
    Value x = tensor_argument(c, call, 0);
    eft_type type = type_argument(c, call, 1);
    Elem from = type_elem(x.type), to = type_elem(type);
    bool truncates = choice_argument(c, call, 2, roundings, 0);

    if (flag_argument(c, call, 3))
        return bitcast(c, x, type);
    if (truncates && is_float(from) && is_float(to) && elem_width(to) < elem_width(from))
        return CALL_LIBRARY(c, "_narrow_toward_zero", x, type_value(type));
    return tensor_value(cast_value(c, call->args[0], type), type);
}

static Value call_where(Compiler *c, const Call *call)
{
    for (int i = 0; i < 3; i++)
        if (!is_number(call->args[i]))
            tensor_argument(c, call, i);
    return select_value(c, call->args[0], call->args[1], call->args[2]);
}

static Value call_operator(Compiler *c, const Call *call)
{
    Value operands[] = {call->args[0], call->args[1]};
    Op op = call->variant;

    if (is_number(operands[0]) && is_number(operands[1]))
        for (int i = 0; i < 2; i++)
            operands[i] = to_tensor(c, operands[i]);
    if (natural_type(c, operands[0]).indirection || natural_type(c, operands[1]).indirection)
        return binary_value(c, op == OP_ADD ? T_PLUS : op == OP_SUB ? T_MINUS : T_STAR, operands[0], operands[1]);
    return arithmetic_value(c, op, operands, flag_argument(c, call, 2));
}

static Value call_logical(Compiler *c, const Call *call)
{
    return elementwise(c, call->variant, I1, call->args, 2);
}

bool propagates_nan(Compiler *c, const Call *call, int index)
{
    static const char *const modes[] = {"none", "all", NULL};

    return choice_argument(c, call, index, modes, 0);
}

Value extreme_value(Compiler *c, Op op, Value a, Value b, bool keeps_nan)
{
    Value operands[] = {a, b};

    for (int i = 0; i < 2; i++)
        if (operands[i].kind == V_TENSOR && type_elem(operands[i].type) == BF16)
            operands[i] = number_tensor(c, ir_cast(c->f, operands[i].ref, F32));
    Elem elem = promoted(c, operands, 2, STRONG);
    Value extreme = elementwise(c, op, elem, operands, 2);
    if (!keeps_nan || !is_float(elem))
        return extreme;
    Value has_nan = binary_value(c, T_BAR, binary_value(c, T_NOT_EQUAL, a, a), binary_value(c, T_NOT_EQUAL, b, b));
    return select_value(c, has_nan, real_value(NAN), extreme);
}

static Value call_extreme(Compiler *c, const Call *call)
{
    Value x = number_argument(c, call, 0), y = number_argument(c, call, 1);

    return extreme_value(c, call->variant, x, y, propagates_nan(c, call, 2));
}

static Value call_multiple_of(Compiler *c, const Call *call)
{
    Value x = call->args[0], factors = sequence_argument(call, 1);

    if (x.kind != V_TENSOR || is_float(type_elem(x.type)) || lane_bits(c->f, x.ref) > 0 || factors.count != 1)
        return x;
    int64_t factor = integer_in(c, call, 1, factors.items[0]);
    if (factor < 1)
        reject_argument(c, call, 1, "a positive integer");
    return factor & 1 ? x : tensor_value(ir_multiple_of(c->f, x.ref, trailing_zeros(factor)), x.type);
}

/* One op of the IR on its promoted operands. */
static Value call_primitive(Compiler *c, const Call *call)
{
    Op op = call->variant;
    int count = op_info[op].operands;

    for (int i = 0; i < count; i++)
        number_argument(c, call, i);
    Elem elem = promoted(c, call->args, count, op == OP_FMA ? STRONG : WEAK);
    if (op >= OP_FAST_DIV ? elem != F32 : op >= OP_FMA && !is_float(elem))
        reject_argument(c, call, 0, op >= OP_FAST_DIV ? "fp32" : "floats");
    return elementwise(c, op, elem, call->args, count);
}

static Value call_abs(Compiler *c, const Call *call)
{
    return change_sign(c, OP_ABS, to_tensor(c, number_argument(c, call, 0)));
}

static Value call_umulhi(Compiler *c, const Call *call)
{
    Elem elem = promoted(c, call->args, 2, STRONG);

    if (!is_integer(elem) || elem_width(elem) < 32)
        reject_argument(c, call, 0, "integers of 32 or 64 bits");
    Value high = elementwise(c, OP_MUL_HIGH, integer_elem(elem_width(elem), false), call->args, 2);
    return number_tensor(c, ir_cast(c->f, high.ref, elem));
}

const Native tensor_methods[] = {
    {"to", "input, dtype, fp_downcast_rounding=None, bitcast=False", call_cast},
    {"logical_and", "input, other", call_logical, OP_AND},
    {"logical_or", "input, other", call_logical, OP_OR},
    {0},
};

const Native element_natives[] = {
    {"to_tensor", "x", call_to_tensor},
    {"cast", "input, dtype, fp_downcast_rounding=None, bitcast=False", call_cast},
    {"where", "condition, x, y", call_where},
    {"add", "x, y, sanitize_overflow=True", call_operator, OP_ADD},
    {"sub", "x, y, sanitize_overflow=True", call_operator, OP_SUB},
    {"mul", "x, y, sanitize_overflow=True", call_operator, OP_MUL},
    {"minimum", "x, y, propagate_nan=None", call_extreme, OP_MIN},
    {"maximum", "x, y, propagate_nan=None", call_extreme, OP_MAX},
    {"multiple_of", "input, values", call_multiple_of},
    /* For the prelude: the ops of ir/ops.h, where constants are weak and nothing is widened. */
    {"_div", "x, y", call_primitive, OP_DIV},
    {"_min", "x, y", call_primitive, OP_MIN},
    {"_max", "x, y", call_primitive, OP_MAX},
    {"_sqrt", "x", call_primitive, OP_SQRT},
    {"_floor", "x", call_primitive, OP_FLOOR},
    {"_ceil", "x", call_primitive, OP_CEIL},
    {"_trunc", "x", call_primitive, OP_TRUNC},
    {"_rint", "x", call_primitive, OP_RINT},
    {"_fast_sqrt", "x", call_primitive, OP_FAST_SQRT},
    {"_fast_rsqrt", "x", call_primitive, OP_FAST_RSQRT},
    {"_fast_exp2", "x", call_primitive, OP_FAST_EXP2},
    {"_gradual_exp2", "x", call_primitive, OP_GRADUAL_EXP2},
    {0},
};

const Native math_natives[] = {
    {"abs", "x", call_abs},
    {"fma", "x, y, z", call_primitive, OP_FMA},
    {"umulhi", "x, y", call_umulhi},
    {0},
};
