/* Python's operators on any values. With a tensor among the operands they are Triton's, and so mostly C's. */
#include "front/compiler.h"

static bool is_pointer(Value value)
{
    return value.kind == V_TENSOR && value.type.indirection;
}

static bool is_operand(Value value)
{
    return value.kind == V_TENSOR || is_number(value);
}

static _Noreturn void reject_operands(Compiler *c, TokenKind op, Value a, Value b, const char *advice)
{
    REJECT(c, "'%s' cannot be applied to %s and %s; %s", token_spelling[op], describe_value(c, a), describe_value(c, b),
           advice);
}

Value change_sign(Compiler *c, Op op, Value x)
{
    Elem elem = x.type.scalar;

    if (!is_float(elem) || elem_width(elem) > 8)
        return elementwise(c, op, elem, &x, 1);
    Ref bits = ir_bitcast(c->f, x.ref, U8);
    bits =
        ir_binary(c->f, op == OP_NEG ? OP_XOR : OP_AND, bits, ir_integer_like(c->f, bits, op == OP_NEG ? 0x80 : 0x7f));
    return number_tensor(c, ir_bitcast(c->f, bits, elem));
}

Value unary_value(Compiler *c, TokenKind op, Value x)
{
    if (x.kind != V_TENSOR)
        return constant_unary(c, op, x);
    if (op == T_NOT)
        return number_tensor(c, ir_not(c->f, truth_of(c, x)));

    Elem elem = promoted(c, &x, 1, WEAK);
    if (op == T_PLUS)
        return x;
    if (op == T_MINUS)
        return change_sign(c, OP_NEG, x);
    if (!is_integer(elem))
        REJECT(c, "'~' needs integers, but found %s; .to(type, bitcast=True) gives a float's bits",
               describe_value(c, x));
    return number_tensor(c, ir_not(c->f, x.ref));
}

static Value offset_pointer(Compiler *c, TokenKind op, Value a, Value b)
{
    Value pointer = is_pointer(a) ? a : b, count = is_pointer(a) ? b : a;
    eft_type type = natural_type(c, count);

    if (op != T_PLUS && (op != T_MINUS || !is_pointer(a)))
        reject_operands(c, op, a, b, "a pointer can only be moved by an integer, and tl.load reads what it points to");
    if (!is_integer(type_elem(type)))
        reject_operands(c, op, a, b,
                        is_pointer(count) ? "convert pointers with .to(tl.int64) to compute with addresses"
                                          : "an offset must be an integer, and '/' gives a float where '//' does not");

    Shape shape = common_shape(c, tensor_shape(c, a), tensor_shape(c, b));
    Ref base = conform(c, pointer, pointer.type, shape);
    Ref offset = conform(c, count, type.scalar == I1 ? number_type(I32) : type, shape);
    int size = elem_size(type_elem(pointee_type(pointer.type)));
    return tensor_value(ir_offset(c->f, base, offset, op == T_MINUS ? -size : size), pointer.type);
}

static Value compare(Compiler *c, TokenKind op, Op ir_op, Value a, Value b)
{
    bool swaps = op == T_GREATER || op == T_GREATER_EQUAL;
    Value operands[] = {swaps ? b : a, swaps ? a : b};
    Elem elem = is_pointer(a) && is_pointer(b) ? U64 : promoted(c, operands, 2, STRONG);

    return elementwise(c, ir_op, is_float(elem) ? MAX(elem, F16) : elem, operands, 2);
}

static Value divide(Compiler *c, TokenKind op, const Value *operands)
{
    Value a = operands[0], b = operands[1];
    /* `/` works in floats, so its constants need not fit an integer type. */
    bool is_whole_pair = is_integer(type_elem(natural_type(c, a))) && is_integer(type_elem(natural_type(c, b)));
    Elem elem = op == T_SLASH && is_whole_pair ? F32 : promoted(c, operands, 2, WEAK);

    if (is_integer(elem)) {
        if (a.kind == V_TENSOR && b.kind == V_TENSOR && is_signed(a.type.scalar) != is_signed(b.type.scalar))
            reject_operands(c, op, a, b, "one is signed and the other is not, so convert one with .to()");
        return elementwise(c, op == T_PERCENT ? OP_REM : OP_DIV, elem, operands, 2);
    }
    if (op == T_FLOOR_DIVIDE)
        reject_operands(c, op, a, b, "for floats, write tl.floor(a / b)");
    elem = MAX(elem, F32);
    if (op == T_SLASH)
        return elementwise(c, elem == F32 ? OP_FAST_DIV : OP_DIV, elem, operands, 2);
    return CALL_LIBRARY(c, "_remainder", a, b, type_value(number_type(elem)));
}

static Value operate_on_bits(Compiler *c, TokenKind op, Op ir_op, const Value *operands)
{
    Elem elem = promoted(c, operands, 2, WEAK);

    if (!is_integer(elem))
        reject_operands(c, op, operands[0], operands[1],
                        ir_op == OP_AND || ir_op == OP_OR
                            ? "it binds tighter than a comparison, so write (a < b) & (c < d)"
                            : "it needs integers");
    if (ir_op != OP_SHR || elem == I1)
        return elementwise(c, ir_op, elem, operands, 2);

    /* The left tensor's own type, before promotion, says whether its sign is shifted in. */
    Value decider = operands[operands[0].kind != V_TENSOR];
    Value shifted = elementwise(c, OP_SHR, integer_elem(elem_width(elem), is_signed(decider.type.scalar)), operands, 2);
    return number_tensor(c, ir_cast(c->f, shifted.ref, elem));
}

Value arithmetic_value(Compiler *c, Op op, const Value *operands, bool is_checked)
{
    Elem elem = promoted(c, operands, 2, WEAK);
    Value value = elementwise(c, op, elem, operands, 2);

    if (is_checked && c->settings.checks_overflow && is_integer(elem) && elem_width(elem) < 64 &&
        !c->frame->routine->source->is_library) {
        Value narrow[2];
        for (int i = 0; i < 2; i++)
            narrow[i] = number_tensor(c, cast_value(c, operands[i], number_type(elem)));
        assert_lanes(
            c, binary_value(c, T_EQUAL, elementwise(c, op, I64, narrow, 2), value),
            job_format(c->job, "int%d overflow detected for operation %s", elem_width(elem), op_info[op].name));
    }
    return value;
}

static Value raise_to_power(Compiler *c, Value a, Value b)
{
    Value base = folded(c, a), exponent = folded(c, b);

    if (is_number(base) && is_number(exponent))
        return to_tensor(c, constant_binary(c, T_POWER, base, exponent));
    if (!is_whole(exponent) || exponent.integer < 0)
        reject_operands(c, T_POWER, a, b,
                        "the exponent must be a constant whole number, or write tl.exp(b * tl.log(a))");
    if (exponent.integer == 0)
        return tensor_value(conform(c, integer_value(1), a.type, tensor_shape(c, a)), a.type);
    if (exponent.integer == 1)
        return a;
    Value even = raise_to_power(c, binary_value(c, T_STAR, a, a), integer_value(exponent.integer / 2));
    return exponent.integer % 2 ? binary_value(c, T_STAR, even, a) : even;
}

static Value contains(Compiler *c, Value container, Value item)
{
    if (container.kind == V_STRING && item.kind == V_STRING)
        return bool_value(strstr(container.text, item.text));

    Value items = items_of(c, container), found = bool_value(false);
    for (uint32_t i = 0; i < items.count; i++)
        found = binary_value(c, T_BAR, found, binary_value(c, T_EQUAL, item, items.items[i]));
    return found;
}

Value binary_value(Compiler *c, TokenKind op, Value a, Value b)
{
    const Value operands[] = {a, b};

    switch (op) {
    case T_IS:
    case T_IS_NOT: return bool_value(is_identical(folded(c, a), folded(c, b)) == (op == T_IS));
    case T_IN: return contains(c, b, a);
    case T_NOT_IN: return unary_value(c, T_NOT, contains(c, b, a));
    default: break;
    }
    if (!is_operand(a) || !is_operand(b) || (is_number(a) && is_number(b)))
        return constant_binary(c, op, a, b);
    switch (op) {
    case T_EQUAL: return compare(c, op, OP_EQ, a, b);
    case T_NOT_EQUAL: return compare(c, op, OP_NE, a, b);
    case T_LESS:
    case T_GREATER: return compare(c, op, OP_LT, a, b);
    case T_LESS_EQUAL:
    case T_GREATER_EQUAL: return compare(c, op, OP_LE, a, b);
    default: break;
    }
    if (is_pointer(a) || is_pointer(b))
        return offset_pointer(c, op, a, b);
    switch (op) {
    case T_PLUS: return arithmetic_value(c, OP_ADD, operands, true);
    case T_MINUS: return arithmetic_value(c, OP_SUB, operands, true);
    case T_STAR: return arithmetic_value(c, OP_MUL, operands, true);
    case T_SLASH:
    case T_FLOOR_DIVIDE:
    case T_PERCENT: return divide(c, op, operands);
    case T_AMPERSAND: return operate_on_bits(c, op, OP_AND, operands);
    case T_BAR: return operate_on_bits(c, op, OP_OR, operands);
    case T_CARET: return operate_on_bits(c, op, OP_XOR, operands);
    case T_SHIFT_LEFT: return operate_on_bits(c, op, OP_SHL, operands);
    case T_SHIFT_RIGHT: return operate_on_bits(c, op, OP_SHR, operands);
    case T_POWER: return raise_to_power(c, a, b);
    default: reject_operands(c, op, a, b, "write tl.dot(a, b)");
    }
}

Value select_value(Compiler *c, Value condition, Value if_true, Value if_false)
{
    bool are_pointers = is_pointer(if_true) && is_pointer(if_false);

    if (are_pointers && !same_dtype(if_true.type, if_false.type))
        REJECT(c, "cannot choose between %s and %s; convert one with .to()", describe_value(c, if_true),
               describe_value(c, if_false));

    eft_type type = are_pointers ? if_true.type : number_type(promoted(c, (Value[]){if_true, if_false}, 2, WEAK));
    Shape shape = common_shape(c, tensor_shape(c, if_true), tensor_shape(c, if_false));
    shape = common_shape(c, tensor_shape(c, condition), shape);
    Ref test = conform(c, condition, number_type(I1), shape), first = conform(c, if_true, type, shape);
    return tensor_value(ir_select(c->f, test, first, conform(c, if_false, type, shape)), type);
}

static bool is_whole_axis(Value index)
{
    return index.kind == V_SLICE && index.items[0].kind == V_NONE && index.items[1].kind == V_NONE &&
           index.items[2].kind == V_NONE;
}

/* Axes that no index names are kept, where the "..." is or else at the end. */
static Value index_tensor(Compiler *c, Value tensor, Value indices)
{
    Lengths from = lengths_of(c, tensor_shape(c, tensor)), to = {0};
    int named = 0, added = 0, axis = 0;

    for (uint32_t i = 0; i < indices.count; i++) {
        Value index = indices.items[i];
        named += index.kind == V_SLICE;
        added += index.kind == V_NONE;
        if (index.kind != V_NONE && index.kind != V_ELLIPSIS && !is_whole_axis(index))
            REJECT(c, "a tensor's index can only be None or ':', not %s; %s", describe_value(c, index),
                   is_pointer(tensor) ? "to read memory, write tl.load(pointer + i)"
                                      : "to pick lanes, use tl.gather, or tl.where with tl.sum");
    }
    if (from.rank + added > MAX_RANK)
        REJECT(c, "a tile may have at most %d axes", MAX_RANK);
    for (uint32_t i = 0; i <= indices.count; i++) {
        ValueKind kind = i < indices.count ? indices.items[i].kind : V_ELLIPSIS;
        named -= kind == V_SLICE;
        if (kind == V_NONE)
            to.of[to.rank++] = 1;
        /* As in Triton, a ':' too many is harmless, so that one expression serves scalars and tiles. */
        for (int end = kind == V_ELLIPSIS ? from.rank - named : MIN(axis + (kind == V_SLICE), from.rank); axis < end;)
            to.of[to.rank++] = from.of[axis++];
    }
    return tensor_value(ir_reshape(c->f, tensor.ref, shape_with(c, to)), tensor.type);
}

Value subscript_value(Compiler *c, Value owner, Value index)
{
    if (is_operand(owner))
        return index_tensor(c, to_tensor(c, owner), index.kind == V_TUPLE ? index : tuple_value(&index, 1));
    Value getter = owner.kind == V_RECORD ? record_attribute(c, owner, "__getitem__") : NONE;
    if (getter.kind == V_METHOD)
        return call_with(c, getter, &index, 1);
    if (owner.kind != V_TUPLE && owner.kind != V_RANGE)
        REJECT(c, "%s cannot be indexed; only tensors and tuples can", describe_value(c, owner));
    return tuple_subscript(c, items_of(c, owner), index);
}
