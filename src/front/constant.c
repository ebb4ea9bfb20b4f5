/* Operations on constants, as Python does them, except that integers end at 128 bits. */
#include "front/compiler.h"

#include <math.h>

static const Integer LEAST_INTEGER = (Integer)((unsigned __int128)1 << 127);

Value folded(const Compiler *c, Value value)
{
    const Inst *in = value.kind == V_TENSOR ? inst(c->f, value.ref) : NULL;

    if (!in || in->op != OP_CONST || in->shape.rank > 0 || in->elem == PTR)
        return value;
    if (is_float(in->elem))
        return real_value(bits_to_real(in->elem, in->bits));
    if (in->elem == I1)
        return bool_value(in->bits);
    return integer_value(is_signed(in->elem) ? (Integer)bits_to_integer(in->elem, in->bits) : (Integer)in->bits);
}

bool constant_truth(Compiler *c, Value value)
{
    switch (value.kind) {
    case V_NONE: return false;
    case V_BOOL:
    case V_INTEGER: return value.integer != 0;
    case V_REAL: return value.real != 0;
    case V_STRING: return *value.text;
    case V_TUPLE: return value.count;
    case V_RANGE: return items_of(c, value).count;
    default: return true;
    }
}

double real_of(Value number)
{
    return number.kind == V_REAL ? number.real : (double)number.integer;
}

static _Noreturn void overflow(Compiler *c)
{
    REJECT(c, "this constant integer needs more than 128 bits; mask it sooner, or use a float");
}

Integer integer_of_real(Compiler *c, double real)
{
    if (!isfinite(real))
        REJECT(c, "%s cannot become an integer", value_text(c, real_value(real)));
    if (fabs(real) >= 0x1p127)
        overflow(c);
    return (Integer)real;
}

Value constant_unary(Compiler *c, TokenKind op, Value x)
{
    if (op == T_NOT)
        return bool_value(!constant_truth(c, x));
    if (x.kind == V_REAL && op != T_TILDE)
        return real_value(op == T_MINUS ? -x.real : x.real);
    if (!is_whole(x))
        REJECT(c, "'%s' cannot be applied to %s", token_spelling[op], describe_value(c, x));
    return op == T_TILDE ? integer_value(~x.integer) : constant_binary(c, op, integer_value(0), x);
}

static Integer product(Compiler *c, Integer a, Integer b)
{
    Integer integer;

    if (__builtin_mul_overflow(a, b, &integer))
        overflow(c);
    return integer;
}

static Integer power(Compiler *c, Integer base, Integer exponent)
{
    Integer integer = exponent & 1 ? base : 1;

    return exponent > 1 ? product(c, integer, power(c, product(c, base, base), exponent / 2)) : integer;
}

static Integer integer_operation(Compiler *c, TokenKind op, Integer a, Integer b)
{
    Integer integer;

    if ((op == T_SHIFT_LEFT || op == T_SHIFT_RIGHT) && b < 0)
        REJECT(c, "a constant cannot be shifted by a negative count, %s", value_text(c, integer_value(b)));
    if (a == LEAST_INTEGER && b == -1 && (op == T_FLOOR_DIVIDE || op == T_PERCENT))
        overflow(c);
    switch (op) {
    case T_PLUS:
    case T_MINUS:
        if (op == T_PLUS ? __builtin_add_overflow(a, b, &integer) : __builtin_sub_overflow(a, b, &integer))
            overflow(c);
        return integer;
    case T_STAR: return product(c, a, b);
    case T_FLOOR_DIVIDE: return a / b - (a % b != 0 && (a < 0) != (b < 0));
    case T_PERCENT: return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
    case T_POWER: return power(c, a, b);
    case T_SHIFT_LEFT: return a ? product(c, a, power(c, 2, b)) : 0;
    case T_SHIFT_RIGHT: return a >> MIN(b, 127);
    case T_AMPERSAND: return a & b;
    case T_BAR: return a | b;
    default: return a ^ b;
    }
}

static double real_operation(Compiler *c, TokenKind op, double a, double b)
{
    switch (op) {
    case T_PLUS: return a + b;
    case T_MINUS: return a - b;
    case T_STAR: return a * b;
    case T_SLASH: return a / b;
    case T_POWER:
        if (isfinite(a) && isfinite(b) && !isfinite(pow(a, b)))
            REJECT(c, "%s to the power %s is not a finite real number", value_text(c, real_value(a)),
                   value_text(c, real_value(b)));
        return pow(a, b);
    default: break;
    }
    double rest = fmod(a, b);
    bool wraps = rest != 0 && (rest < 0) != (b < 0);
    if (op == T_PERCENT)
        return wraps ? rest + b : copysign(rest, b);
    /* The quotient is whole but for its rounding. */
    double quotient = (a - rest) / b - wraps;
    return copysign(floor(quotient) + (quotient - floor(quotient) > 0.5), a / b);
}

/* Gives UNBOUND if the operator does not apply. */
static Value arithmetic(Compiler *c, TokenKind op, Value a, Value b)
{
    bool is_bitwise = op == T_AMPERSAND || op == T_BAR || op == T_CARET;

    if (op == T_AT)
        return (Value){V_UNBOUND};
    if ((op == T_SLASH || op == T_FLOOR_DIVIDE || op == T_PERCENT) && real_of(b) == 0)
        REJECT(c, "division of the constant %s by zero", value_text(c, a));
    if (is_whole(a) && is_whole(b) && op != T_SLASH && !(op == T_POWER && b.integer < 0)) {
        Integer integer = integer_operation(c, op, a.integer, b.integer);
        return is_bitwise && a.kind == V_BOOL && b.kind == V_BOOL ? bool_value(integer) : integer_value(integer);
    }
    if (is_bitwise || op == T_SHIFT_LEFT || op == T_SHIFT_RIGHT)
        return (Value){V_UNBOUND};
    return real_value(real_operation(c, op, real_of(a), real_of(b)));
}

bool is_identical(Value a, Value b)
{
    if (a.kind != b.kind || a.count != b.count || a.is_unrolled != b.is_unrolled || !same_dtype(a.type, b.type))
        return false;
    for (uint32_t i = 0; i < a.count; i++)
        if (!is_identical(a.items[i], b.items[i]))
            return false;
    switch (a.kind) {
    case V_BOOL:
    case V_INTEGER: return a.integer == b.integer;
    case V_REAL: return real_to_bits(F64, a.real) == real_to_bits(F64, b.real);
    case V_STRING:
    case V_MODULE: return same_text(a.text, b.text);
    case V_TYPE: return a.shape && b.shape ? same_shape(*a.shape, *b.shape) : a.shape == b.shape;
    case V_UNBOUND: return a.text == b.text;
    case V_BUILTIN: return a.builtin == b.builtin;
    case V_FUNCTION: return a.function == b.function;
    case V_OBJECT: return a.object == b.object;
    case V_TENSOR: return a.ref == b.ref;
    default: return true;
    }
}

/* UNORDERED is for NaN; DIFFERENT for what has no order at all. */
typedef enum Order { BELOW = -1, EQUAL, ABOVE, UNORDERED, DIFFERENT } Order;

#define ORDER(a, b) ((a) < (b) ? BELOW : (a) > (b) ? ABOVE : (a) == (b) ? EQUAL : UNORDERED)

static Order order_of(Compiler *c, Value a, Value b)
{
    a = folded(c, a);
    b = folded(c, b);
    if (is_whole(a) && is_whole(b))
        return ORDER(a.integer, b.integer);
    if (is_number(a) && is_number(b))
        return ORDER(real_of(a), real_of(b));
    if (a.kind == V_STRING && b.kind == V_STRING)
        return ORDER(strcmp(a.text, b.text), 0);
    if ((a.kind == V_TENSOR && (is_number(b) || b.kind == V_TENSOR)) || (is_number(a) && b.kind == V_TENSOR))
        REJECT(c, "tuples that hold run-time values cannot be compared; compare their items");
    if (a.kind != V_TUPLE || b.kind != V_TUPLE)
        return is_identical(a, b) ? EQUAL : DIFFERENT;
    for (uint32_t i = 0; i < MIN(a.count, b.count); i++) {
        Order order = order_of(c, a.items[i], b.items[i]);
        if (order != EQUAL)
            return order;
    }
    return ORDER(a.count, b.count);
}

/* The items of `a`, so many times, and then those of `b`. */
static Value joined(Compiler *c, Value a, Integer times, Value b)
{
    Values items = {0};

    if (product(c, times, a.count) > MAX_ITEMS - (Integer)b.count)
        REJECT(c, "a tuple may have at most %d items", MAX_ITEMS);
    for (Integer i = 0; i < times * a.count; i++)
        PUSH(c->job, items, a.items[i % a.count]);
    for (uint32_t i = 0; i < b.count; i++)
        PUSH(c->job, items, b.items[i]);
    return tuple_value(items.items, items.count);
}

static Value try_binary(Compiler *c, TokenKind op, Value a, Value b)
{
    if (op == T_EQUAL || op == T_NOT_EQUAL)
        return bool_value((order_of(c, a, b) == EQUAL) == (op == T_EQUAL));
    if (op == T_LESS || op == T_LESS_EQUAL || op == T_GREATER || op == T_GREATER_EQUAL) {
        Order order = op == T_LESS || op == T_LESS_EQUAL ? order_of(c, a, b) : order_of(c, b, a);
        if (order == DIFFERENT)
            return (Value){V_UNBOUND};
        return bool_value(order == BELOW || (order == EQUAL && (op == T_LESS_EQUAL || op == T_GREATER_EQUAL)));
    }
    if (is_number(a) && is_number(b))
        return arithmetic(c, op, a, b);
    if (op == T_PLUS && a.kind == V_STRING && b.kind == V_STRING)
        return string_value(job_format(c->job, "%s%s", a.text, b.text));
    if (op == T_PLUS && a.kind == V_TUPLE && b.kind == V_TUPLE)
        return joined(c, a, 1, b);
    Value tuple = a.kind == V_TUPLE ? a : b, times = folded(c, a.kind == V_TUPLE ? b : a);
    if (op == T_STAR && tuple.kind == V_TUPLE && is_whole(times))
        return joined(c, tuple, times.integer, tuple_value(NULL, 0));
    return (Value){V_UNBOUND};
}

Value constant_binary(Compiler *c, TokenKind op, Value a, Value b)
{
    Value value = try_binary(c, op, a, b);

    if (value.kind == V_UNBOUND)
        REJECT(c, "'%s' cannot be applied to %s and %s", token_spelling[op], describe_value(c, a),
               describe_value(c, b));
    return value;
}

static Integer constant_index(Compiler *c, Value index)
{
    index = folded(c, index);
    if (!is_whole(index))
        REJECT(c, "a tuple's index must be a constant integer, not %s; to loop over its items, use tl.static_range",
               describe_value(c, index));
    return index.integer;
}

/* A slice's start or stop, between `least` and `most`. */
static Integer slice_bound(Compiler *c, Value bound, uint32_t count, Integer least, Integer usual)
{
    if (bound.kind == V_NONE)
        return usual;
    Integer index = constant_index(c, bound);
    return index < 0 ? MAX(index + count, least) : MIN(index, count + least);
}

Value tuple_subscript(Compiler *c, Value tuple, Value index)
{
    Integer count = tuple.count;

    if (index.kind != V_SLICE) {
        Integer at = constant_index(c, index);
        if (at < -count || at >= count)
            REJECT(c, "index %s is outside %s", value_text(c, integer_value(at)), describe_value(c, tuple));
        return tuple.items[at < 0 ? at + count : at];
    }
    Integer step = index.items[2].kind == V_NONE ? 1 : constant_index(c, index.items[2]);
    if (step == 0)
        REJECT(c, "a slice's step cannot be zero");
    Integer least = step < 0 ? -1 : 0;
    Integer stop = slice_bound(c, index.items[1], count, least, step < 0 ? -1 : count);
    Integer at = slice_bound(c, index.items[0], count, least, step < 0 ? count - 1 : 0);
    Values items = {0};
    for (; step < 0 ? at > stop : at < stop; at += MIN(step, count))
        PUSH(c->job, items, tuple.items[at]);
    return tuple_value(items.items, items.count);
}
