/* Element-wise operations, on C scalars and on vectors.
 *
 * An op is, in order of preference: the support library's helper of its name, such as vmax_f32; a row of the table
 * below; for narrow integers, the same op at 32 bits; for a vector, the scalar op lane by lane; and for a scalar, the
 * vector op on one lane. So an instruction set needs helpers only for what it does better.
 *
 * All vectors have the same number of lanes, so an op on 64-bit elements is written once for each half.
 * 8- and 16-bit floats are held as unsigned integers, and pointers as u64.
 * Signed arithmetic wraps, by -fwrapv. */
#include "cpu/emit.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define ONLY(elem) (1U << (elem))
enum {
    SIGNED = ONLY(I32) | ONLY(I64),
    UNSIGNED = ONLY(U32) | ONLY(U64) | ONLY(PTR),
    WIDE = SIGNED | UNSIGNED,
    INTEGERS = WIDE | ONLY(I1) | ONLY(I8) | ONLY(I16) | ONLY(U8) | ONLY(U16),
    FLOATS = ONLY(F32) | ONLY(F64),
    ANY = INTEGERS | FLOATS | ONLY(F8E4) | ONLY(F8E5) | ONLY(F8B15) | ONLY(F16) | ONLY(BF16)
};

/* $0, $1 and $2 are the operands. Of their type, $t is the name, $w the width, $u the unsigned integer of that width,
 * and $f the suffix of C's maths functions. $v starts the name of a vector type. SAME says that vectors take the
 * scalar's form. */
#define SAME ""
static const struct Template {
    Op op;
    uint32_t elems;
    const char *scalar, *vector;
} templates[] = {
    /* clang-format off */
    {OP_ADD,        INTEGERS | FLOATS, "$0 + $1", SAME},
    {OP_SUB,        INTEGERS | FLOATS, "$0 - $1", SAME},
    {OP_MUL,        WIDE | FLOATS,     "$0 * $1", SAME},
    {OP_DIV,        FLOATS,            "$0 / $1", SAME},
    {OP_DIV,        SIGNED,            "$1 == 0 ? 0 : $1 == -1 ? -$0 : $0 / $1"},
    {OP_DIV,        UNSIGNED,          "$1 == 0 ? 0 : $0 / $1"},
    {OP_REM,        SIGNED,            "$1 == 0 ? $0 : $1 == -1 ? 0 : $0 % $1"},
    {OP_REM,        UNSIGNED,          "$1 == 0 ? $0 : $0 % $1"},
    {OP_MIN,        WIDE,              "$0 < $1 ? $0 : $1", "vselect_$w(COMPARE_$w($t, $0, <, $1), $0, $1)"},
    {OP_MAX,        WIDE,              "$0 > $1 ? $0 : $1", "vselect_$w(COMPARE_$w($t, $1, <, $0), $0, $1)"},
    {OP_MIN,        FLOATS,            "$0 < $1 || __builtin_isnan($1) ? $0 : $1",
                                       "vselect_$w(COMPARE_$w($t, $0, <, $1) | COMPARE_$w($t, $1, !=, $1), $0, $1)"},
    {OP_MAX,        FLOATS,            "$0 > $1 || __builtin_isnan($1) ? $0 : $1",
                                       "vselect_$w(COMPARE_$w($t, $1, <, $0) | COMPARE_$w($t, $1, !=, $1), $0, $1)"},
    {OP_NEG,        INTEGERS | FLOATS, "-$0", SAME},
    {OP_ABS,        SIGNED,            "$0 < 0 ? -$0 : $0", "($0 ^ $0 >> ($w - 1)) - ($0 >> ($w - 1))"},
    {OP_ABS,        UNSIGNED,          "$0", SAME},
    {OP_ABS,        FLOATS,            "__builtin_fabs$f($0)", "($v$t)(($v$u)$0 & ($u)-1 >> 1)"},
    {OP_EQ,         WIDE | FLOATS,     "$0 == $1", "COMPARE_$w($t, $0, ==, $1)"},
    {OP_NE,         WIDE | FLOATS,     "$0 != $1", "COMPARE_$w($t, $0, !=, $1)"},
    {OP_LT,         WIDE | FLOATS,     "$0 < $1",  "COMPARE_$w($t, $0, <, $1)"},
    {OP_LE,         WIDE | FLOATS,     "$0 <= $1", "COMPARE_$w($t, $0, <=, $1)"},
    {OP_MUL_HIGH,   ONLY(U32),         "(u64)$0 * $1 >> 32"},
    {OP_MUL_HIGH,   ONLY(U64),         "(unsigned __int128)$0 * $1 >> 64"},
    {OP_AND,        INTEGERS,          "$0 & $1", SAME},
    {OP_OR,         INTEGERS,          "$0 | $1", SAME},
    {OP_XOR,        INTEGERS,          "$0 ^ $1", SAME},
    {OP_SHL,        WIDE,              "($u)$1 < $w ? ($u)$0 << $1 : 0", "($0 << ($1 & ($w - 1))) & ($v$t)(($v$u)$1 < $w)"},
    {OP_SHR,        UNSIGNED,          "$1 < $w ? $0 >> $1 : 0", "($0 >> ($1 & ($w - 1))) & ($v$t)($1 < $w)"},
    {OP_SHR,        SIGNED,            "$0 >> (($u)$1 < $w ? $1 : $w - 1)", "$0 >> (($1 | ($v$t)(($v$u)$1 >= $w)) & ($w - 1))"},
    {OP_FMA,        FLOATS,            "__builtin_fma$f($0, $1, $2)"},
    {OP_SQRT,       FLOATS,            "__builtin_sqrt$f($0)"},
    {OP_FLOOR,      FLOATS,            "__builtin_floor$f($0)"},
    {OP_CEIL,       FLOATS,            "__builtin_ceil$f($0)"},
    {OP_TRUNC,      FLOATS,            "__builtin_trunc$f($0)"},
    {OP_RINT,       FLOATS,            "__builtin_rint$f($0)"},
    {OP_SELECT,     ANY,               "$0 ? $1 : $2"},
    /* clang-format on */
};

void emit(Emitter *e, int level, const char *format, ...)
{
    va_list arguments;

    text_format(&e->code[level], "%*s", 4 * (e->indent + level), "");
    va_start(arguments, format);
    text_vformat(&e->code[level], format, arguments);
    va_end(arguments);
    text_add(&e->code[level], "\n");
}

const char *c_type(Emitter *e, Elem elem, bool is_vector)
{
    if (elem == I1)
        return is_vector ? "vmask" : "u8";
    const char *kind = is_signed(elem) ? "i" : elem == F32 || elem == F64 ? "f" : "u";
    return job_format(e->job, "%s%s%d", is_vector ? "v" : "", kind, elem_width(elem));
}

/* As it appears in a helper's name. */
static const char *helper_type(Emitter *e, Elem elem)
{
    return elem == F16 ? "f16" : elem == BF16 ? "bf16" : elem == I1 ? "i1" : c_type(e, elem, false);
}

Value declare(Emitter *e, Value like, const char *format, ...)
{
    Value value = {job_format(e->job, "%c%u", like.is_vector ? 'v' : 's', e->names++), like.elem, like.level,
                   like.is_vector};
    va_list arguments;

    va_start(arguments, format);
    emit(e, like.level, "%s %s = %s;", c_type(e, like.elem, like.is_vector), value.text,
         job_vformat(e->job, format, arguments));
    va_end(arguments);
    if (like.level == e->nest.depth)
        e->nest.cost++;
    return value;
}

Value read_at(Emitter *e, Value like, const char *address)
{
    return declare(e, like, is_pair(like) ? "READ_64(%s, %s)" : "AT(v%s, %s)", c_type(e, like.elem, false), address);
}

static const char *literal(Emitter *e, Elem elem, uint64_t bits)
{
    const char *type = c_type(e, elem, false);

    if (elem == F32 || elem == F64) {
        double real = bits_to_real(elem, bits);
        if (!isfinite(real))
            return job_format(e->job, "BITCAST(%s, u%d, 0x%" PRIx64 ")", type, elem_width(elem), bits);
        /* Hexadecimal is exact, and no locale changes how these formats print. */
        int exponent, digits = elem_info[elem].fraction + 1;
        uint64_t mantissa = (uint64_t)ldexp(frexp(fabs(real), &exponent), digits);
        int zeros = trailing_zeros(mantissa);
        const char *number = fabs(real) < 1e9 && real == trunc(real)
                                 ? job_format(e->job, "%d.0", (int)fabs(real))
                                 : job_format(e->job, "0x%" PRIx64 "p%d", mantissa >> zeros, exponent - digits + zeros);
        return job_format(e->job, signbit(real) ? "(-%s%s)" : "%s%s", number, elem == F32 ? "f" : "");
    }
    int64_t integer = bits_to_integer(elem, bits);
    if (integer > INT32_MAX || integer <= INT32_MIN || (integer < 0 && !is_signed(elem)))
        return job_format(e->job, "(%s)0x%" PRIx64, type, bits);
    if (elem_width(elem) == 64 || elem == U32)
        return job_format(e->job, "(%s)%" PRId64, type, integer);
    return job_format(e->job, integer < 0 ? "(%" PRId64 ")" : "%" PRId64, integer);
}

Value constant(Emitter *e, Elem elem, uint64_t bits)
{
    return (Value){literal(e, elem, bits), elem, .is_constant = true, .bits = bits};
}

Value spread(Emitter *e, Value x)
{
    if (x.is_vector)
        return x;
    if (x.elem == I1)
        x.text = job_format(e->job, "mask_of_flag(%s)", x.text);
    else
        x.text = job_format(e->job, "SPLAT%s(%s, %s)", elem_width(x.elem) == 64 ? "_64" : "", c_type(e, x.elem, false),
                            x.text);
    x.is_vector = true;
    return x;
}

Value lane_of(Emitter *e, Value x, const char *lane)
{
    if (is_pair(x) && strcmp(lane, "0") == 0)
        x.text = job_format(e->job, "%s.low[0]", x.text);
    else if (is_pair(x))
        x.text = job_format(e->job, "LANE_64(%s, %s, %s)", c_type(e, x.elem, false), x.text, lane);
    else if (x.is_vector)
        x.text = job_format(e->job, x.elem == I1 ? "(mask_bits(%s) >> %s & 1)" : "%s[%s]", x.text, lane);
    x.is_vector = false;
    return x;
}

const char *vector_helper(Emitter *e, const char *verb, Elem elem)
{
    const char *name = job_format(e->job, "v%s_%s", verb, helper_type(e, elem));

    if (!library_has(&e->library, name))
        name = job_format(e->job, "v%s_%d", verb, elem_width(elem));
    return library_has(&e->library, name) ? name : NULL;
}

static const char *expand(Emitter *e, const char *template, Elem elem, const Value *operands)
{
    Text text = {e->job};

    for (const char *at = template; *at; at++) {
        if (*at != '$') {
            text_append(&text, at, 1);
            continue;
        }
        switch (*++at) {
        case 't': text_add(&text, c_type(e, elem, false)); break;
        case 'u': text_format(&text, "u%d", elem_width(elem)); break;
        case 'v': text_add(&text, elem_width(elem) == 64 ? "h" : "v"); break;
        case 'w': text_format(&text, "%d", elem_width(elem)); break;
        case 'f': text_add(&text, elem == F32 ? "f" : ""); break;
        default: text_add(&text, operands[*at - '0'].text);
        }
    }
    return text_string(&text);
}

/* The ways that are open to one op on one type. */
typedef struct Forms {
    const char *scalar, *vector;
} Forms;

static Value half_of(Emitter *e, Value x, int which)
{
    if (is_pair(x))
        x.text = job_format(e->job, "%s.%s", x.text, which ? "high" : "low");
    else if (x.elem == I1)
        x.text = job_format(e->job, "half_mask(%s, %d)", x.text, which);
    else
        x.text = job_format(e->job, "HALF(%s, %s, %d)", c_type(e, x.elem, false), x.text, which);
    return x;
}

static Value write_halves(Emitter *e, const char *template, Value result, Elem elem, const Value *operands, int count)
{
    const char *texts[2];
    Value halves[3];

    for (int which = 0; which < 2; which++) {
        for (int i = 0; i < count; i++)
            halves[i] = half_of(e, operands[i], which);
        texts[which] = expand(e, template, elem, halves);
    }
    e->nest.cost++;
    if (is_pair(result))
        return declare(e, result, "{%s, %s}", texts[0], texts[1]);
    if (result.elem == I1)
        return declare(e, result, "join_masks(%s, %s)", texts[0], texts[1]);
    return declare(e, result, "JOIN(%s, %s, %s)", c_type(e, result.elem, false), texts[0], texts[1]);
}

static Value write_forms(Emitter *e, Forms forms, Value result, Elem elem, const Value *operands, int count)
{
    Value adapted[3];

    if (!result.is_vector && forms.scalar)
        return declare(e, result, "%s", expand(e, forms.scalar, elem, operands));
    for (int i = 0; i < count; i++)
        adapted[i] = forms.vector ? spread(e, operands[i]) : lane_of(e, operands[i], "lane");
    if (forms.vector && (elem_width(elem) == 64 || is_pair(result)))
        return write_halves(e, forms.vector, result, elem, adapted, count);
    if (forms.vector)
        return declare(e, result, result.is_vector ? "%s" : "%s[0]", expand(e, forms.vector, elem, adapted));
    EXPECT(e->job, forms.scalar);
    const char *one = expand(e, forms.scalar, elem, adapted);
    e->nest.cost += 2 << e->plan.vector_bits;
    return declare(e, result, "BY_LANE(%s, %s)", c_type(e, result.elem, false), one);
}

static bool is_narrow(Elem elem)
{
    return elem_width(elem) == 8 || elem_width(elem) == 16;
}

static Value result_of(Elem elem, const Value *operands, int count)
{
    Value result = {.elem = elem};

    for (int i = 0; i < count; i++) {
        result.level = MAX(result.level, operands[i].level);
        result.is_vector |= operands[i].is_vector;
    }
    return result;
}

Value reinterpret(Emitter *e, Value x, Elem elem)
{
    const char *from = c_type(e, x.elem, x.is_vector), *to = c_type(e, elem, x.is_vector);
    bool is_real = !x.is_vector && (*from == 'f' || *to == 'f');

    if (x.is_constant && !x.is_vector) {
        int level = x.level;
        x = constant(e, elem, x.bits);
        x.level = level;
    } else if (is_pair(x) && strcmp(from, to) != 0) {
        x.text = job_format(e->job, "BITCAST_64(%s, %s)", c_type(e, elem, false), x.text);
    } else if (strcmp(from, to) != 0) {
        x.text = is_real ? job_format(e->job, "BITCAST(%s, %s, %s)", to, from, x.text)
                         : job_format(e->job, "((%s)%s)", to, x.text);
    }
    x.elem = elem;
    return x;
}

static Value saturate(Emitter *e, Value x, Elem elem, Forms forms)
{
    int magnitude = elem_width(elem) - is_signed(elem);
    uint64_t most = low_mask(magnitude), least = is_signed(elem) ? most + 1 : 0;

    forms.scalar = job_format(e->job, "SATURATE(%s, $0, %s, %s, 0x1p%d)", c_type(e, elem, false),
                              literal(e, elem, least), literal(e, elem, most), magnitude);
    return write_forms(e, forms, result_of(elem, &x, 1), x.elem, &x, 1);
}

Value convert(Emitter *e, Value x, Elem elem)
{
    if (x.elem == elem)
        return x;
    if (elem == I1)
        return apply(e, OP_NE, I1, (Value[]){x, constant(e, x.elem, 0)});
    if (x.elem == I1) {
        Value one = constant(e, elem, is_float(elem) ? real_to_bits(elem, 1) : 1);
        return apply(e, OP_SELECT, elem, (Value[]){x, one, constant(e, elem, 0)});
    }
    if (!is_float(x.elem) && !is_float(elem)) {
        if (elem_width(x.elem) == elem_width(elem))
            return reinterpret(e, x, elem);
        /* Vectors change width to or from 32 bits, and narrow as unsigned. */
        if (x.is_vector && elem_width(x.elem) != 32 && elem_width(elem) != 32)
            return convert(e, convert(e, x, is_signed(x.elem) ? I32 : U32), elem);
        bool has_sign = is_signed(x.elem) && elem_width(x.elem) < elem_width(elem);
        Elem from = integer_elem(elem_width(x.elem), has_sign), to = integer_elem(elem_width(elem), has_sign);
        if (x.is_vector && (from != x.elem || to != elem))
            return reinterpret(e, convert(e, reinterpret(e, x, from), to), elem);
    }

    const char *helper = job_format(e->job, "v%s_to_%s", helper_type(e, x.elem), helper_type(e, elem));
    Forms forms = {.vector = library_has(&e->library, helper) ? job_format(e->job, "%s($0)", helper) : NULL};
    if (is_float(x.elem) && is_integer(elem))
        return saturate(e, x, elem, forms);
    if (!(is_float(x.elem) && is_narrow(x.elem)) && !(is_float(elem) && is_narrow(elem))) {
        forms.scalar = "$0";
        if (!forms.vector)
            forms.vector =
                job_format(e->job, "__builtin_convertvector($0, %c%s)",
                           MAX(elem_width(x.elem), elem_width(elem)) == 64 ? 'h' : 'v', c_type(e, elem, false));
    }
    return write_forms(e, forms, result_of(elem, &x, 1), x.elem, &x, 1);
}

/* The operand that the result equals because another is constant, or -1. */
static int decided_operand(Op op, const Value *x)
{
    if (op == OP_SELECT && x[0].is_constant)
        return x[0].bits ? 1 : 2;
    for (int i = 0; i < 2 && (op == OP_AND || op == OP_OR) && x[0].elem == I1; i++)
        if (x[i].is_constant)
            return (x[i].bits != 0) == (op == OP_AND) ? 1 - i : i;
    for (int i = 0; i < 2 && (op == OP_ADD || op == OP_MUL) && !is_float(x[0].elem); i++)
        if (x[i].is_constant && x[i].bits == 0)
            return op == OP_ADD ? 1 - i : i;
    return -1;
}

/* C's own operator does, where a constant rules out the cases that it leaves undefined. */
static const char *plain_operator(Op op, const Value *x)
{
    if (op_info[op].operands != 2 || !x[1].is_constant || !(ONLY(x[1].elem) & WIDE))
        return NULL;
    if ((op == OP_SHL || op == OP_SHR) && x[1].bits < elem_width(x[1].elem))
        return op == OP_SHL ? "$0 << $1" : "$0 >> $1";
    if ((op == OP_DIV || op == OP_REM) && bits_to_integer(x[1].elem, x[1].bits) > 0)
        return op == OP_DIV ? "$0 / $1" : "$0 % $1";
    return NULL;
}

static Forms find_forms(Emitter *e, Op op, Elem elem, const Value *operands)
{
    static const char *const parameters[] = {"", "$0", "$0, $1", "$0, $1, $2"};
    const char *plain = plain_operator(op, operands), *helper = vector_helper(e, op_info[op].name, elem);
    Forms forms = {plain, plain};

    if (plain)
        return forms;
    for (size_t i = 0; i < COUNT_OF(templates); i++)
        if (templates[i].op == op && templates[i].elems & ONLY(elem)) {
            const char *vector = templates[i].vector;
            forms = (Forms){templates[i].scalar, vector && !*vector ? templates[i].scalar : vector};
        }
    if (helper)
        forms.vector = job_format(e->job, "%s(%s)", helper, parameters[op_info[op].operands]);
    return forms;
}

static Value apply_widened(Emitter *e, Op op, Elem elem, const Value *operands)
{
    int count = op_info[op].operands;
    Elem narrow = operands[count - 1].elem, integer = integer_elem(elem_width(narrow), is_signed(narrow));
    Elem wide = is_signed(narrow) ? I32 : U32;
    Value widened[3];

    for (int i = 0; i < count; i++) {
        widened[i] = operands[i];
        if (operands[i].elem == I1)
            continue;
        if (operands[i].is_constant)
            widened[i] = constant(e, wide, (uint32_t)bits_to_integer(integer, operands[i].bits));
        else
            widened[i] = convert(e, reinterpret(e, operands[i], integer), wide);
        widened[i].level = operands[i].level;
    }
    if (elem == I1)
        return apply(e, op, I1, widened);
    return reinterpret(e, convert(e, apply(e, op, wide, widened), integer), elem);
}

Value apply(Emitter *e, Op op, Elem elem, const Value *operands)
{
    int count = op_info[op].operands, decided = decided_operand(op, operands);
    Value result = result_of(elem, operands, count);
    Elem type = operands[count - 1].elem;

    if (decided >= 0) {
        Value chosen = operands[decided];
        chosen.level = result.level;
        return chosen;
    }
    switch (op) {
    case OP_CAST: return convert(e, operands[0], elem);
    case OP_BITCAST: return reinterpret(e, operands[0], elem);
    case OP_MULTIPLE_OF: return operands[0];
    case OP_FAST_DIV: return apply(e, OP_DIV, elem, operands);
    case OP_FAST_SQRT: return apply(e, OP_SQRT, elem, operands);
    case OP_FAST_RSQRT:
        return apply(e, OP_DIV, elem, (Value[]){constant(e, F32, 0x3f800000), apply(e, OP_SQRT, elem, operands)});
    case OP_SELECT:
        if (result.is_vector && !operands[0].is_vector)
            return declare(e, result, "%s ? %s : %s", operands[0].text, spread(e, operands[1]).text,
                           spread(e, operands[2]).text);
        if (result.is_vector && elem == I1)
            return write_forms(e, (Forms){.vector = "($0 & $1) | (~$0 & $2)"}, result, elem, operands, count);
        break;
    default: break;
    }
    Forms forms = find_forms(e, op, type, operands);
    if (is_narrow(type) && !(result.is_vector ? forms.vector : forms.scalar)) {
        EXPECT(e->job, is_integer(type) || op == OP_SELECT);
        return apply_widened(e, op, elem, operands);
    }
    if (op == OP_FAST_EXP2 || op == OP_GRADUAL_EXP2)
        e->nest.cost += 8;
    return write_forms(e, forms, result, type, operands, count);
}

Value apply_instruction(Emitter *e, const Inst *in, const Value *operands)
{
    if (in->op != OP_OFFSET)
        return apply(e, in->op, in->elem, operands);
    Value pointer = operands[0], result = result_of(PTR, operands, 2);
    if (operands[1].is_constant && operands[1].bits == 0 && operands[1].level == 0)
        return pointer;
    if (!result.is_vector)
        return declare(e, result, "%s + (u64)%s * %" PRId64, pointer.text, operands[1].text, in->scale);
    Value scale = constant(e, PTR, (uint64_t)in->scale);
    Value bytes = apply(e, OP_MUL, PTR, (Value[]){convert(e, operands[1], PTR), scale});
    return apply(e, OP_ADD, PTR, (Value[]){pointer, bytes});
}

const char *number_list(Emitter *e, const uint32_t *numbers, uint32_t count)
{
    Text list = {e->job};

    for (uint32_t i = 0; i < count; i++)
        text_format(&list, i ? ", %u" : "%u", numbers[i]);
    return list.chars;
}

/* One half of a shuffle of pairs. It is built up from each half that it draws on. */
static const char *shuffle_halves(Emitter *e, const Value *sources, const uint32_t *from)
{
    uint32_t lanes = 1U << (e->plan.vector_bits - 1), drawn = 0, indices[MAX_LANES];
    const char *text = NULL;

    for (uint32_t lane = 0; lane < lanes; lane++)
        drawn |= 1U << from[lane] / lanes;
    FOR_EACH_BIT (half, drawn) {
        const char *source = half_of(e, sources[half / 2], (int)half % 2).text;
        for (uint32_t lane = 0; lane < lanes; lane++)
            indices[lane] = from[lane] / lanes == half ? from[lane] % lanes : lanes + lane;
        text =
            job_format(e->job, "SHUFFLE_64(%s, %s, %s)", source, text ? text : source, number_list(e, indices, lanes));
    }
    return text;
}

Value shuffle(Emitter *e, Value a, Value b, const uint32_t *from)
{
    uint32_t lanes = 1U << e->plan.vector_bits;

    if (a.elem == I1) {
        Value wide = convert(e, a, I32);
        return convert(e, shuffle(e, wide, a.text == b.text ? wide : convert(e, b, I32), from), I1);
    }
    Value sources[] = {spread(e, a), spread(e, b)}, result = result_of(a.elem, sources, 2);
    if (is_pair(result))
        return declare(e, result, "{%s, %s}", shuffle_halves(e, sources, from),
                       shuffle_halves(e, sources, from + lanes / 2));
    return declare(e, result, "SHUFFLE(vi%d, %s, %s, %s)", elem_width(a.elem), sources[0].text, sources[1].text,
                   number_list(e, from, lanes));
}
