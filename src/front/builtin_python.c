/* Functions that work while the kernel compiles: Python's builtins and math, and the language's own of that sort. */
#include "front/builtin.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static Value call_uncallable(Compiler *c, const Call *call)
{
    REJECT(c, "%s cannot be called in a kernel", builtin_text(c, call->builtin));
}

static Value call_identity(Compiler *c, const Call *call)
{
    (void)c;
    return call->args[0];
}

static Value call_nothing(Compiler *c, const Call *call)
{
    (void)c;
    (void)call;
    return NONE;
}

static Value call_range(Compiler *c, const Call *call)
{
    bool has_start = call->args[1].kind != V_NONE;
    Value bounds[] = {has_start ? call->args[0] : integer_value(0), call->args[has_start],
                      call->args[2].kind == V_NONE ? integer_value(1) : call->args[2]};

    for (int i = 0; i < 3; i++) {
        Value bound = call->args[i];
        bool is_scalar = bound.kind == V_TENSOR && is_integer(type_elem(bound.type)) && lane_bits(c->f, bound.ref) == 0;
        if (!is_scalar && !is_whole(bound) && !(i > 0 && bound.kind == V_NONE))
            reject_argument(c, call, i, "a single integer");
        if (bounds[i].kind == V_TENSOR && lane_bits(c->f, bounds[i].ref) == 0)
            bounds[i].ref = ir_reshape(c->f, bounds[i].ref, SCALAR);
    }
    Value step = folded(c, bounds[2]);
    if (is_whole(step) && step.integer == 0)
        reject_argument(c, call, 2, "a step other than zero");
    return (Value){V_RANGE, call->variant, .count = 3, .items = job_copy(c->job, bounds, sizeof bounds)};
}

/* Sequences */

static Value call_slice(Compiler *c, const Call *call)
{
    bool has_start = call->args[1].kind != V_ELLIPSIS;
    Value bounds[] = {has_start ? call->args[0] : NONE, call->args[has_start], call->args[2]};

    return (Value){V_SLICE, .count = 3, .items = job_copy(c->job, bounds, sizeof bounds)};
}

static Value call_tuple(Compiler *c, const Call *call)
{
    Value items = items_of(c, call->args[0]);

    return tuple_value(items.items, items.count);
}

static Value call_len(Compiler *c, const Call *call)
{
    Value value = call->args[0];
    Integer length = 0;

    if (value.kind == V_TUPLE || value.kind == V_RANGE)
        return integer_value(items_of(c, value).count);
    if (value.kind != V_STRING)
        reject_argument(c, call, 0, "a tuple, such as a tensor's .shape,");
    for (const char *at = value.text; *at; at++)
        length += (*at & 0xc0) != 0x80;
    return integer_value(length);
}

static Value call_reversed(Compiler *c, const Call *call)
{
    const Value backwards[] = {NONE, NONE, integer_value(-1)};

    return tuple_subscript(c, items_of(c, call->args[0]), (Value){V_SLICE, .count = 3, .items = backwards});
}

static Value zipped(Compiler *c, const Value *sequences, uint32_t width)
{
    Value *columns = NEW_ARRAY(c->job, Value, width);
    uint32_t count = width ? MAX_ITEMS : 0;

    for (uint32_t k = 0; k < width; k++) {
        columns[k] = items_of(c, sequences[k]);
        count = MIN(count, columns[k].count);
    }
    Value *rows = NEW_ARRAY(c->job, Value, count);
    for (uint32_t i = 0; i < count; i++) {
        Value *row = NEW_ARRAY(c->job, Value, width);
        for (uint32_t k = 0; k < width; k++)
            row[k] = columns[k].items[i];
        rows[i] = tuple_value(row, width);
    }
    return tuple_value(rows, count);
}

static Value call_zip(Compiler *c, const Call *call)
{
    return zipped(c, call->args[0].items, call->args[0].count);
}

static Value call_enumerate(Compiler *c, const Call *call)
{
    Value items = items_of(c, call->args[0]);
    Integer start = integer_argument(c, call, 1);
    const Value bounds[] = {integer_value(start), integer_value(start + items.count), integer_value(1)};

    return zipped(c, (Value[]){{V_RANGE, .count = 3, .items = bounds}, items}, 2);
}

/* Numbers */

static Value call_extreme(Compiler *c, const Call *call)
{
    Value items = sequence_argument(call, 0);

    if (items.count == 0 || (items.count == 1 && call->args[0].items[0].kind != V_TUPLE))
        REJECT(c, "%s() compares two or more values; to reduce a tile, use tl.%s", call->builtin->name,
               call->builtin->name);
    Value best = items.items[0];
    for (uint32_t i = 1; i < items.count; i++) {
        Value next = items.items[i];
        if (best.kind == V_TENSOR || next.kind == V_TENSOR)
            best = extreme_value(c, call->variant, best, next, propagates_nan(c, call, 1));
        else if (constant_binary(c, call->variant == OP_MIN ? T_LESS : T_GREATER, next, best).integer)
            best = next;
    }
    return best;
}

static Value call_abs(Compiler *c, const Call *call)
{
    Value x = number_argument(c, call, 0);

    if (x.kind == V_TENSOR)
        return CALL_LIBRARY(c, "abs", x);
    return x.kind == V_REAL ? real_value(fabs(x.real)) : constant_unary(c, x.integer < 0 ? T_MINUS : T_PLUS, x);
}

static Value parse_number(Compiler *c, const Call *call)
{
    const char *text = call->args[0].text;
    char *end;
    double real = read_real(text, &end);
    bool is_exact = fabs(real) <= 0x1p53 && !strpbrk(text, ".eE");

    if (end == text || end[strspn(end, " \t\n")] || strpbrk(text, "xX(") || (call->variant == I32 && !is_exact))
        reject_argument(c, call, 0, "a number");
    return real_value(real);
}

/* int() and float(). A tensor that is already of that kind keeps its type. */
static Value call_number(Compiler *c, const Call *call)
{
    Value x = call->args[0].kind == V_STRING ? parse_number(c, call) : folded(c, number_argument(c, call, 0));
    Elem elem = call->variant;

    if (x.kind == V_TENSOR) {
        bool is_of_kind = is_float(x.type.scalar) == is_float(elem) && x.type.scalar != I1;
        return is_of_kind ? x : number_tensor(c, cast_value(c, x, number_type(elem)));
    }
    if (is_float(elem))
        return real_value(real_of(x));
    return integer_value(x.kind == V_REAL ? integer_of_real(c, x.real) : x.integer);
}

static Value call_bool(Compiler *c, const Call *call)
{
    return unary_value(c, T_NOT, unary_value(c, T_NOT, call->args[0]));
}

static Value call_str(Compiler *c, const Call *call)
{
    return string_value(value_text(c, folded(c, call->args[0])));
}

/* Reflection */

static bool is_instance(Compiler *c, const Call *call, Value value, Value class)
{
    static const struct {
        const char *name;
        ValueKind kind;
    } classes[] = {{"bool", V_BOOL},   {"int", V_INTEGER}, {"float", V_REAL},    {"str", V_STRING},
                   {"tuple", V_TUPLE}, {"list", V_TUPLE},  {"tensor", V_TENSOR}, {"dtype", V_TYPE}};

    if (class.kind == V_TUPLE) {
        bool is_any = false;
        for (uint32_t i = 0; i < class.count; i++)
            is_any |= is_instance(c, call, value, class.items[i]);
        return is_any;
    }
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if (is_builtin(class, classes[i].name))
            return value.kind == classes[i].kind || (value.kind == V_BOOL && classes[i].kind == V_INTEGER);
    if (is_builtin(class, "pointer_type"))
        return value.kind == V_TYPE && value.type.indirection && !value.shape;
    if (is_builtin(class, "block_type"))
        return value.kind == V_TYPE && value.shape;
    if (is_builtin(class, "constexpr_type"))
        return value.kind == V_TYPE && value.is_of_constant;
    /* As in Triton, a constant is seen as what it holds. */
    if (is_builtin(class, "constexpr"))
        return false;
    if (is_builtin(class, "tensor_descriptor"))
        return is_record_of(c, value, string_value("tensor_descriptor"));
    if (class.kind == V_OBJECT && host_attribute(c, class, "_in_kernels").kind == V_OBJECT)
        return is_record_of(c, value, class);
    reject_argument(c, call, 1, "a class of numbers, tuples, tensors, types or aggregates");
}

static Value call_isinstance(Compiler *c, const Call *call)
{
    return bool_value(is_instance(c, call, call->args[0], call->args[1]));
}

static Value call_hasattr(Compiler *c, const Call *call)
{
    const char *name = string_argument(c, call, 1);

    /* Code tells a tensor from a constant by its attributes, so here a number does not borrow them. */
    if (is_number(call->args[0]))
        return bool_value(same_text(name, "value"));
    return bool_value(find_attribute(c, call->args[0], name).kind != V_UNBOUND);
}

static Value call_getattr(Compiler *c, const Call *call)
{
    if (call->args[2].count && !call_hasattr(c, call).integer)
        return call->args[2].items[0];
    return attribute_value(c, call->args[0], string_argument(c, call, 1));
}

const Native python_natives[] = {
    {"range", "start, stop=None, step=None, /", call_range},
    {"tuple", "iterable=(), /", call_tuple},
    {"list", "iterable=(), /", call_tuple},
    {"slice", "start, stop=..., step=None, /", call_slice},
    {"len", "sequence, /", call_len},
    {"reversed", "sequence, /", call_reversed},
    {"zip", "*iterables", call_zip},
    {"enumerate", "iterable, start=0", call_enumerate},
    {"min", "*values, propagate_nan=None", call_extreme, OP_MIN},
    {"max", "*values, propagate_nan=None", call_extreme, OP_MAX},
    {"abs", "x, /", call_abs},
    {"int", "x=0, /", call_number, I32},
    {"float", "x=0, /", call_number, F32},
    {"bool", "x=False, /", call_bool},
    {"str", "x='', /", call_str},
    {"isinstance", "value, classes, /", call_isinstance},
    {"hasattr", "value, name, /", call_hasattr},
    {"getattr", "value, name, /, *default", call_getattr},
    {0},
};

/* Python's math, for hosts that have no Python. */

enum { SQRT, EXP, LOG, LOG2, LOG10, SIN, COS, TANH, FLOOR, CEIL };

static double real_argument(Compiler *c, const Call *call, int index)
{
    Value x = folded(c, call->args[index]);

    if (!is_number(x))
        reject_argument(c, call, index, "a constant number");
    return real_of(x);
}

static Value call_math(Compiler *c, const Call *call)
{
    static double (*const functions[])(double) = {sqrt, exp, log, log2, log10, sin, cos, tanh, floor, ceil};
    double x = real_argument(c, call, 0), y = functions[call->variant](x);

    if (call->variant == LOG && call->args[1].kind != V_NONE)
        y /= log(real_argument(c, call, 1));
    if (isfinite(x) && !isfinite(y))
        reject_argument(c, call, 0, "a number in its domain");
    if (call->variant < FLOOR)
        return real_value(y);
    return is_whole(call->args[0]) ? call->args[0] : integer_value(integer_of_real(c, y));
}

const Native python_math_natives[] = {
    {"sqrt", "x, /", call_math, SQRT},
    {"exp", "x, /", call_math, EXP},
    {"log", "x, base=None, /", call_math, LOG},
    {"log2", "x, /", call_math, LOG2},
    {"log10", "x, /", call_math, LOG10},
    {"sin", "x, /", call_math, SIN},
    {"cos", "x, /", call_math, COS},
    {"tanh", "x, /", call_math, TANH},
    {"floor", "x, /", call_math, FLOOR},
    {"ceil", "x, /", call_math, CEIL},
    {0},
};

/* The language's own */

static Value call_cdiv(Compiler *c, const Call *call)
{
    Value x = number_argument(c, call, 0), y = number_argument(c, call, 1);

    return binary_value(c, T_FLOOR_DIVIDE, binary_value(c, T_PLUS, x, binary_value(c, T_MINUS, y, integer_value(1))),
                        y);
}

static Value call_next_power_of_2(Compiler *c, const Call *call)
{
    int64_t n = integer_argument(c, call, 0);

    return integer_value(n > 0 ? (Integer)1 << bit_length(n - 1) : 0);
}

const Native package_natives[] = {
    {"cdiv", "x, y", call_cdiv},
    {"next_power_of_2", "n", call_next_power_of_2},
    {0},
};

static Value call_type_of(Compiler *c, const Call *call)
{
    return attribute_value(c, call->args[0], "type");
}

static Value call_static_assert(Compiler *c, const Call *call)
{
    const char *message = value_text(c, call->args[1]);

    if (!flag_argument(c, call, 0))
        fail(c->job, EFT_STATIC_ASSERTION, "%s",
             describe_error(c->job, c->loc,
                            job_format(c->job, "static assertion failed%s%s", *message ? ": " : "", message)));
    return NONE;
}

static Value call_static_print(Compiler *c, const Call *call)
{
    Text line = {c->job};

    for (uint32_t i = 0; i < call->args[0].count; i++)
        text_format(&line, "%s%s", i ? string_argument(c, call, 1) : "", value_text(c, call->args[0].items[i]));
    printf("%s%s", text_string(&line), string_argument(c, call, 2));
    fflush(stdout);
    return NONE;
}

const Native constant_natives[] = {
    {"constexpr", "value", call_identity},
    {"range",
     "arg1, arg2=None, step=None, num_stages=None, loop_unroll_factor=None, disallow_acc_multi_buffer=False, "
     "flatten=False, warp_specialize=False, disable_licm=False",
     call_range},
    {"static_range", "arg1, arg2=None, step=None", call_range, true},
    {"condition", "arg1, disable_licm=False", call_identity},
    {"tuple", "args, type=None", call_tuple},
    {"tuple_type", "types, fields=None", call_tuple},
    {"constexpr_type", "value", call_type_of},
    {"slice", "start, stop, step", call_slice},
    {"static_assert", "cond, msg=''", call_static_assert},
    {"static_print", "*values, sep=' ', end='\\n', file=None, flush=False", call_static_print},
    /* Hints that Eft has no use for. */
    {"max_contiguous", "input, values", call_identity},
    {"max_constancy", "input, values", call_identity},
    {"assume", "cond", call_nothing},
    /* Classes, for annotations and isinstance. */
    {"tensor", "*arguments", call_uncallable},
    {"const", "*arguments", call_uncallable},
    {"tensor_descriptor", "*arguments", call_uncallable},
    {0},
};
