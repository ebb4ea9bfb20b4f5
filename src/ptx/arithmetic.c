/* The instructions that compute on registers alone.
 *
 * A row of the table gives an instruction with the modifiers that select it, the types it serves, its operands and its
 * C. The first row that fits is used. Rounding, .ftz, .sat and .relu on floats, and packed types, are handled around
 * the row, so that one row serves every form.
 *
 * Operands, the result first:  t  the instruction's type    b  its bits, unsigned    w  twice as wide
 *                              2  its second type           u  u32     s  s32        p  a predicate
 *                              c  as a result, bits with a carry above them, which .cc keeps
 * In the C:  $a to $d  the operands      $n  the type's width     $s, $S  whether the types are signed
 *            $t  the type to compute in  $f  its suffix in libm   $r  the rounding mode     $k  the carry flag */
#include "ptx/emit.h"

#include <string.h>

#define T(type) (UINT64_C(1) << PTX_##type)
#define SIGNED (T(S16) | T(S32) | T(S64))
#define UNSIGNED (T(U16) | T(U32) | T(U64))
#define INTEGERS (SIGNED | UNSIGNED)
#define WORDS (T(S32) | T(U32))
#define LONG_INTEGERS (WORDS | T(S64) | T(U64))
#define PAIRS (T(S16X2) | T(U16X2))
#define BITS (T(B16) | T(B32) | T(B64))
#define HALVES (T(F16) | T(BF16) | T(F16X2) | T(BF16X2))
#define REALS (T(F32) | T(F64))
#define FLOATS (HALVES | REALS)
#define SCALARS (BITS | INTEGERS | REALS)

typedef struct Row {
    const char *name, *modifiers;
    uint64_t types;
    const char *operands, *c;
    const char *unrounded;    /* for narrower floats: an f64 that rounds as the exact result would */
    const char *directed_f64; /* for .rz, .rm and .rp */
} Row;

/* clang-format off */
static const Row rows[] = {
    {"add",   "cc",        LONG_INTEGERS,    "cbb",   "(u128)$a + $b"},
    {"addc",  "",          LONG_INTEGERS,    "cbb",   "(u128)$a + $b + $k"},
    {"sub",   "cc",        LONG_INTEGERS,    "cbb",   "(u128)$a + ~$b + 1"},
    {"subc",  "",          LONG_INTEGERS,    "cbb",   "(u128)$a + ~$b + $k"},
    {"mad",   "lo cc",     LONG_INTEGERS,    "cbbb",  "(u128)($a * $b) + $c"},
    {"madc",  "lo",        LONG_INTEGERS,    "cbbb",  "(u128)($a * $b) + $c + $k"},
    {"mad",   "hi cc",     LONG_INTEGERS,    "cttb",  "(u128)(u$n)((u128)$a * $b >> $n) + $c"},
    {"madc",  "hi",        LONG_INTEGERS,    "cttb",  "(u128)(u$n)((u128)$a * $b >> $n) + $c + $k"},

    {"add",   "sat",       T(S32),           "ttt",   "saturate((s64)$a + $b, 32, 1)"},
    {"sub",   "sat",       T(S32),           "ttt",   "saturate((s64)$a - $b, 32, 1)"},
    {"add",   "",          INTEGERS | PAIRS, "bbb",   "$a + $b"},
    {"sub",   "",          INTEGERS,         "bbb",   "$a - $b"},
    {"neg",   "",          SIGNED,           "bb",    "-$a"},
    {"abs",   "",          SIGNED,           "tt",    "$a < 0 ? -(u$n)$a : (u$n)$a"},
    {"mul",   "lo",        INTEGERS,         "bbb",   "$a * $b"},
    {"mul",   "hi",        T(S64) | T(U64),  "ttt",   "(u128)$a * $b >> $n"},
    {"mul",   "hi",        INTEGERS,         "ttt",   "(u64)$a * $b >> $n"},
    {"mul",   "wide",      INTEGERS,         "wtt",   "(u64)$a * $b"},
    {"mad",   "lo",        INTEGERS,         "bbbb",  "$a * $b + $c"},
    {"mad",   "hi sat",    T(S32),           "tttt",  "saturate(((s64)$a * $b >> 32) + $c, 32, 1)"},
    {"mad",   "hi",        INTEGERS,         "tttb",  "((u128)$a * $b >> $n) + $c"},
    {"mad",   "wide",      INTEGERS,         "wttw",  "(u64)$a * $b + $c"},
    {"mul24", "lo",        WORDS,            "bbb",   "extend($a, 24, $s) * extend($b, 24, $s)"},
    {"mul24", "hi",        WORDS,            "bbb",   "extend($a, 24, $s) * extend($b, 24, $s) >> 16"},
    {"mad24", "lo",        WORDS,            "bbbb",  "extend($a, 24, $s) * extend($b, 24, $s) + $c"},
    {"mad24", "hi sat",    T(S32),           "tbbt",  "saturate((extend($a, 24, 1) * extend($b, 24, 1) >> 16) + $c, 32, 1)"},
    {"mad24", "hi",        WORDS,            "bbbb",  "(extend($a, 24, $s) * extend($b, 24, $s) >> 16) + $c"},
    {"div",   "",          SIGNED,           "ttt",   "!$b ? -1 : $b == -1 ? ($t)-(u$n)$a : $a / $b"},
    {"div",   "",          UNSIGNED,         "ttt",   "$b ? $a / $b : -1"},
    {"rem",   "",          SIGNED,           "ttt",   "!$b ? -1 : $b == -1 ? 0 : $a % $b"},
    {"rem",   "",          UNSIGNED,         "ttt",   "$b ? $a % $b : -1"},
    {"sad",   "",          INTEGERS,         "tttb",  "($a < $b ? (u64)$b - $a : (u64)$a - $b) + $c"},
    {"min",   "relu",      T(S32) | PAIRS,   "ttt",   "$a < 0 || $b < 0 ? 0 : $a < $b ? $a : $b"},
    {"max",   "relu",      T(S32) | PAIRS,   "ttt",   "$a < 0 && $b < 0 ? 0 : $a > $b ? $a : $b"},
    {"min",   "",          INTEGERS | PAIRS, "ttt",   "$a < $b ? $a : $b"},
    {"max",   "",          INTEGERS | PAIRS, "ttt",   "$a > $b ? $a : $b"},
    {"dp4a",  "",          WORDS,            "buuu",  "dot_product($a, 8, $s, $b, $S) + $c"},
    {"dp2a",  "lo",        WORDS,            "buuu",  "dot_product($a, 16, $s, $b, $S) + $c"},
    {"dp2a",  "hi",        WORDS,            "buuu",  "dot_product($a, 16, $s, $b >> 16, $S) + $c"},
    {"vabsdiff4", "add",   WORDS,            "buuu",  "byte_differences($a, $b, $S, 1) + $c"},
    {"vabsdiff4", "",      WORDS,            "buuu",  "byte_differences($a, $b, $S, 0)"},

    {"and",   "",          BITS | T(PRED),   "bbb",   "$a & $b"},
    {"or",    "",          BITS | T(PRED),   "bbb",   "$a | $b"},
    {"xor",   "",          BITS | T(PRED),   "bbb",   "$a ^ $b"},
    {"not",   "",          T(PRED),          "bb",    "!$a"},
    {"not",   "",          BITS,             "bb",    "~$a"},
    {"cnot",  "",          BITS,             "bb",    "!$a"},
    {"lop3",  "",          T(B32),           "bbbbu", "truth_table($a, $b, $c, $d)"},
    {"shl",   "",          BITS,             "bbu",   "$b < $n ? $a << $b : 0"},
    {"shr",   "",          SIGNED,           "ttu",   "$a >> ($b < $n ? $b : $n - 1)"},
    {"shr",   "",          BITS | UNSIGNED,  "bbu",   "$b < $n ? $a >> $b : 0"},
    {"shf",   "l wrap",    T(B32),           "bbbu",  "((u64)$b << 32 | $a) << ($c & 31) >> 32"},
    {"shf",   "l clamp",   T(B32),           "bbbu",  "((u64)$b << 32 | $a) << least($c, 32) >> 32"},
    {"shf",   "r wrap",    T(B32),           "bbbu",  "((u64)$b << 32 | $a) >> ($c & 31)"},
    {"shf",   "r clamp",   T(B32),           "bbbu",  "((u64)$b << 32 | $a) >> least($c, 32)"},
    {"popc",  "",          BITS,             "ub",    "__builtin_popcountll($a)"},
    {"clz",   "",          BITS,             "ub",    "$n - bit_width($a)"},
    {"brev",  "",          BITS,             "bb",    "reverse_bits($a, $n)"},
    {"bfind", "shiftamt",  LONG_INTEGERS,    "ut",    "find_top_bit($a, $n, $s, 1)"},
    {"bfind", "",          LONG_INTEGERS,    "ut",    "find_top_bit($a, $n, $s, 0)"},
    {"fns",   "",          T(B32),           "bbus",  "find_nth_bit($a, $b, $c)"},
    {"bfe",   "",          LONG_INTEGERS,    "ttuu",  "extract_field($a, $b, $c, $n, $s)"},
    {"bfi",   "",          BITS,             "bbbuu", "insert_field($a, $b, $c, $d, $n)"},
    {"bmsk",  "wrap",      T(B32),           "buu",   "ones($b & 31) << ($a & 31)"},
    {"bmsk",  "clamp",     T(B32),           "buu",   "ones($b) << least($a, 32)"},
    {"szext", "wrap",      WORDS,            "bbu",   "extend($a, $b & 31, $s)"},
    {"szext", "clamp",     WORDS,            "bbu",   "extend($a, least($b, 32), $s)"},
    {"prmt",  "f4e",       T(B32),           "bbbb",  "permute_by_mode($a, $b, $c, 0x6543543243213210)"},
    {"prmt",  "b4e",       T(B32),           "bbbb",  "permute_by_mode($a, $b, $c, 0x0123701267015670)"},
    {"prmt",  "rc8",       T(B32),           "bbbb",  "permute_by_mode($a, $b, $c, 0x3333222211110000)"},
    {"prmt",  "ecl",       T(B32),           "bbbb",  "permute_by_mode($a, $b, $c, 0x3333322232113210)"},
    {"prmt",  "ecr",       T(B32),           "bbbb",  "permute_by_mode($a, $b, $c, 0x3210221011100000)"},
    {"prmt",  "rc16",      T(B32),           "bbbb",  "permute_by_mode($a, $b, $c, 0x3232101032321010)"},
    {"prmt",  "",          T(B32),           "bbbb",  "permute($a, $b, $c)"},
    {"selp",  "",          SCALARS,          "bbbp",  "$c ? $a : $b"},
    {"slct",  "",          SCALARS,          "bbb2",  "$c >= 0 ? $a : $b"},

    {"add",   "",          FLOATS,           "ttt",   "$a + $b",
                                                      "odd_sum($a, $b, $r)", "f64_directed('f', $a, 1, $b, $r)"},
    {"sub",   "",          FLOATS,           "ttt",   "$a - $b",
                                                      "odd_sum($a, -$b, $r)", "f64_directed('f', $a, 1, -$b, $r)"},
    {"mul",   "",          FLOATS,           "ttt",   "$a * $b",
                                                      "(f64)$a * $b", "f64_directed('*', $a, $b, 0, $r)"},
    {"fma",   "",          HALVES,           "tttt",  "odd_single(odd_sum((f64)$a * $b, $c, $r))",
                                                      "odd_sum((f64)$a * $b, $c, $r)"},
    {"fma",   "",          REALS,            "tttt",  "__builtin_fma$f($a, $b, $c)",
                                                      "odd_sum((f64)$a * $b, $c, $r)", "f64_directed('f', $a, $b, $c, $r)"},
    {"div",   "approx",    T(F32),           "ttt",   "__builtin_fabsf($b) > 0x1p126f ? $a * (0 / $b) : $a / $b"},
    {"div",   "full",      T(F32),           "ttt",   "$a / $b"},
    {"div",   "",          REALS,            "ttt",   "$a / $b",
                                                      "(f64)$a / $b", "f64_directed('/', $a, $b, 0, $r)"},
    {"rcp",   "approx",    T(F32),           "tt",    "1 / $a"},
    {"rcp",   "approx",    T(F64),           "tt",    "1 / f64_value(f64_raw($a) >> 32 << 32)"},
    {"rcp",   "",          REALS,            "tt",    "1 / $a",
                                                      "1.0 / $a", "f64_directed('/', 1, $a, 0, $r)"},
    {"sqrt",  "approx",    T(F32),           "tt",    "__builtin_sqrtf($a)"},
    {"sqrt",  "",          REALS,            "tt",    "__builtin_sqrt$f($a)",
                                                      "__builtin_sqrt($a)", "f64_directed('r', $a, 0, 0, $r)"},
    {"rsqrt", "approx",    REALS,            "tt",    "1 / __builtin_sqrt$f($a)"},
    {"sin",   "approx",    T(F32),           "tt",    "__builtin_sinf($a)"},
    {"cos",   "approx",    T(F32),           "tt",    "__builtin_cosf($a)"},
    {"lg2",   "approx",    T(F32),           "tt",    "__builtin_log2f($a)"},
    {"ex2",   "approx",    T(F32) | HALVES,  "tt",    "__builtin_exp2f($a)"},
    {"tanh",  "approx",    T(F32) | HALVES,  "tt",    "__builtin_tanhf($a)"},
    {"neg",   "",          FLOATS,           "tt",    "-$a"},
    {"abs",   "",          FLOATS,           "tt",    "__builtin_fabs$f($a)"},
    {"copysign", "",       REALS,            "bbb",   "$b ^ (($a ^ $b) & ~ones($n - 1))"},
    {"min",   "NaN xorsign abs", FLOATS,     "ttt",   "$a != $a || $b != $b ? $a + $b : "
                                                      "with_signs(f32_min(__builtin_fabsf($a), __builtin_fabsf($b)), $a, $b)"},
    {"max",   "NaN xorsign abs", FLOATS,     "ttt",   "$a != $a || $b != $b ? $a + $b : "
                                                      "with_signs(f32_max(__builtin_fabsf($a), __builtin_fabsf($b)), $a, $b)"},
    {"min",   "xorsign abs", FLOATS,         "ttt",   "with_signs(f32_min(__builtin_fabsf($a), __builtin_fabsf($b)), $a, $b)"},
    {"max",   "xorsign abs", FLOATS,         "ttt",   "with_signs(f32_max(__builtin_fabsf($a), __builtin_fabsf($b)), $a, $b)"},
    {"min",   "NaN",       FLOATS,           "ttt",   "$a != $a || $b != $b ? $a + $b : $t_min($a, $b)"},
    {"max",   "NaN",       FLOATS,           "ttt",   "$a != $a || $b != $b ? $a + $b : $t_max($a, $b)"},
    {"min",   "",          FLOATS,           "ttt",   "$t_min($a, $b)"},
    {"max",   "",          FLOATS,           "ttt",   "$t_max($a, $b)"},
    {"testp", "finite",    REALS,            "pt",    "!!__builtin_isfinite($a)"},
    {"testp", "infinite",  REALS,            "pt",    "!!__builtin_isinf($a)"},
    {"testp", "number",    REALS,            "pt",    "$a == $a"},
    {"testp", "notanumber", REALS,           "pt",    "$a != $a"},
    {"testp", "normal",    REALS,            "pt",    "__builtin_isnormal($a) || $a == 0"},
    {"testp", "subnormal", REALS,            "pt",    "__builtin_isfinite($a) && !__builtin_isnormal($a) && $a != 0"},
};

#define COMPARISONS "eq ne lt le gt ge lo ls hi hs equ neu ltu leu gtu geu num nan"
static const char *const comparisons[] = {
    "$a == $b", "($a < $b) | ($a > $b)", "$a < $b", "$a <= $b", "$a > $b", "$a >= $b",
    "$a < $b", "$a <= $b", "$a > $b", "$a >= $b",
    "!(($a < $b) | ($a > $b))", "$a != $b", "!($a >= $b)", "!($a > $b)", "!($a <= $b)", "!($a < $b)",
    "($a == $a) & ($b == $b)", "($a != $a) | ($b != $b)",
};
/* clang-format on */

enum { MAX_SOURCES = 4, NOT_EQUAL = 1, NOT_EQUAL_OR_UNORDERED = 11 };

/* What a row's C is filled in with. */
typedef struct Form {
    PtxType type; /* of one half, if the instruction's is packed */
    int rounding;
    bool flush;
    const char *sources[MAX_SOURCES];
} Form;

static const char *escape(PtxEmitter *e, const Form *form, char letter)
{
    const PtxTypeInfo *type = &ptx_types[form->type];

    switch (letter) {
    case 'n': return job_format(e->job, "%d", type->bits);
    case 's': return type->class == PTX_SIGNED ? "1" : "0";
    case 'S': return ptx_types[e->at->types[1]].class == PTX_SIGNED ? "1" : "0";
    case 't': return type->class != PTX_FLOAT ? type->name : type->bits == 64 ? "f64" : "f32";
    case 'f': return type->bits == 64 ? "" : "f";
    case 'r': return job_format(e->job, "%d", form->rounding);
    case 'k': return ptx_read_bits(e, &(PtxOperand){PTX_REGISTER, .index = PTX_CARRY}, PTX_PRED);
    default: return form->sources[letter - 'a'];
    }
}

static const char *expand(PtxEmitter *e, const Form *form, const char *c)
{
    Text out = {e->job};

    for (const char *dollar; (dollar = strchr(c, '$')); c = dollar + 2) {
        text_append(&out, c, dollar - c);
        text_add(&out, escape(e, form, dollar[1]));
    }
    text_add(&out, c);
    return out.chars;
}

static PtxType bits_type(int bits)
{
    return bits == 1 ? PTX_PRED : bits == 8 ? PTX_B8 : bits == 16 ? PTX_B16 : bits == 32 ? PTX_B32 : PTX_B64;
}

static PtxType operand_type(PtxEmitter *e, char letter)
{
    PtxType type = e->at->types[0];

    switch (letter) {
    case 't': return type;
    case '2': return e->at->types[1];
    case 'w': return bits_type(2 * ptx_types[type].bits);
    case 'u': return PTX_U32;
    case 's': return PTX_S32;
    case 'p': return PTX_PRED;
    default: return ptx_types[type].half ? type : bits_type(ptx_types[type].bits);
    }
}

static const char *float_result(PtxEmitter *e, const Row *row, const Form *form)
{
    const PtxOperand *result = &e->at->operands[0];
    const char *name = ptx_types[form->type].name, *const *sources = form->sources;
    const char *directed = form->type == PTX_F64 ? row->directed_f64 : form->type == PTX_F32 ? row->unrounded : NULL;

    if (form->rounding && !directed)
        ptx_unsupported(e);
    const char *value = expand(e, form, form->rounding ? directed : row->c);
    if (ptx_flag(e, "sat"))
        value = job_format(e->job, "saturated(%s)", value);
    if (ptx_flag(e, "relu"))
        value = job_format(e->job, "rectified(%s)", value);

    if (form->type == PTX_F64 && ptx_is(e->at, "div"))
        value = job_format(e->job, "f64_bits(%s, %s, %s, 0)", value, sources[1], sources[0]);
    else if (form->type == PTX_F64)
        value = job_format(e->job, "f64_bits(%s, %s, %s, %s)", value, sources[0], sources[1] ? sources[1] : "0",
                           sources[2] ? sources[2] : "0");
    else if (form->rounding)
        value = job_format(e->job, "f32_rounded(%s, %d)", value, form->rounding);
    else if (form->type == PTX_F32 && e->bits_are_known && result->kind == PTX_REGISTER &&
             !e->bits_matter[result->index])
        value = job_format(e->job, "f32_raw(%s)", value);
    else
        value = job_format(e->job, "%s_bits(%s)", name, value);
    if (form->flush && row->unrounded && (form->type == PTX_F32 || form->type == PTX_F16))
        return job_format(e->job, "%s_underflowed(%s, %s, %d)", name, value, expand(e, form, row->unrounded),
                          form->rounding);
    return form->flush ? job_format(e->job, "%s_flushed(%s)", name, value) : value;
}

static const char *row_result(PtxEmitter *e, const Row *row, int half)
{
    PtxType type = e->at->types[0];
    Form form = {ptx_types[type].half ? ptx_types[type].half : type};
    bool gives_float = ptx_types[type].class == PTX_FLOAT && row->operands[0] == 't';

    form.flush = (gives_float || e->at->types[1] == PTX_F32) && ptx_flag(e, "ftz");
    for (int i = 0; row->operands[i + 1]; i++) {
        const PtxOperand *source = &e->at->operands[i + 1];
        PtxType source_type = operand_type(e, row->operands[i + 1]);
        form.sources[i] = ptx_read_part(e, source, source_type, half, form.flush);
        if (strstr(row->modifiers, "xorsign")) /* a NaN's sign counts */
            ptx_read_bits(e, source, source_type);
    }
    if (!gives_float)
        return expand(e, &form, row->c);
    form.rounding = ptx_choose(e, "rn rz rm rp");
    form.rounding = MAX(form.rounding, 0);
    return float_result(e, row, &form);
}

static void emit_row(PtxEmitter *e, const Row *row)
{
    uint32_t count = (uint32_t)strlen(row->operands);
    const PtxOperand *result = ptx_operands(e, count, count);
    PtxType type = operand_type(e, row->operands[0]);
    const char *value = row_result(e, row, 0);

    ptx_flag(e, row->modifiers);
    if (ptx_types[type].half)
        value = job_format(e->job, "(u16)(%s) | (u32)(%s) << 16", value, row_result(e, row, 1));
    if (row->operands[0] != 'c' || !ptx_flag(e, "cc")) {
        ptx_write(e, result, type, value);
        return;
    }
    text_format(&e->out, "{ u128 sum = %s; ", value);
    ptx_write(e, result, type, "sum");
    ptx_write(e, &(PtxOperand){PTX_REGISTER, .index = PTX_CARRY}, PTX_PRED,
              job_format(e->job, "sum >> %d", ptx_types[type].bits));
    text_add(&e->out, " }");
}

static bool fits(const Row *row, const char *name, const PtxInstruction *instruction)
{
    uint32_t needed = *row->modifiers != '\0', found = 0;

    if (!(row->types >> instruction->types[0] & 1) || strcmp(row->name, name))
        return false;
    for (const char *c = row->modifiers; *c; c++)
        needed += *c == ' ';
    for (uint32_t i = 0; i < instruction->modifier_count; i++)
        found += ptx_word_index(row->modifiers, instruction->modifiers[i]) >= 0;
    return found == needed;
}

/* Comparisons */

/* Compares one half of operands 1 and 2, negates that if asked, and combines it with operand 3. */
static const char *comparison(PtxEmitter *e, PtxType type, int half, bool negate)
{
    int which = ptx_choose(e, COMPARISONS), combiner = ptx_choose(e, "and or xor");
    uint32_t count = combiner < 0 ? 3 : 4;
    const PtxOperand *operands = ptx_operands(e, count, count);
    bool flush = ptx_flag(e, "ftz");
    Form form = {type};

    if (which < 0 || !((SCALARS | HALVES) >> type & 1))
        ptx_unsupported(e);
    if (which == NOT_EQUAL && ptx_types[type].class != PTX_FLOAT)
        which = NOT_EQUAL_OR_UNORDERED;
    for (int i = 0; i < 2; i++)
        form.sources[i] = ptx_read_part(e, &operands[i + 1], type, half, flush);

    const char *test = expand(e, &form, comparisons[which]);
    if (negate)
        test = job_format(e->job, "!(%s)", test);
    if (combiner < 0)
        return test;
    return job_format(e->job, "(%s) %c %s", test, "&|^"[combiner], ptx_read_bits(e, &operands[3], PTX_PRED));
}

static void emit_setp(PtxEmitter *e)
{
    PtxType type = e->at->types[0];
    bool is_packed = ptx_types[type].half;
    const char *first = comparison(e, type, 0, false);
    const PtxOperand *result = e->at->operands;

    if (result->kind != PTX_LIST) {
        ptx_write(e, result, PTX_PRED, first);
        return;
    }
    result = ptx_items(e, result, 2);
    text_format(&e->out, "{ u8 p = %s, q = %s; ", first, comparison(e, type, is_packed, !is_packed));
    ptx_write(e, &result[0], PTX_PRED, "p");
    ptx_write(e, &result[1], PTX_PRED, "q");
    text_add(&e->out, " }");
}

/* True is 1.0 in a float, and all ones in an integer. */
static void emit_set(PtxEmitter *e)
{
    PtxType type = e->at->types[0], source = e->at->types[1];
    PtxType part = ptx_types[type].half ? ptx_types[type].half : type;
    const char *yes = part == PTX_F32 ? "0x3f800000" : part == PTX_F16 ? "0x3c00" : part == PTX_BF16 ? "0x3f80" : "-1";
    const char *value = job_format(e->job, "%s ? %s : 0", comparison(e, source, 0, false), yes);

    if (ptx_types[source].half)
        value = job_format(e->job, "(u16)(%s) | (u32)(%s ? %s : 0) << 16", value, comparison(e, source, 1, false), yes);
    ptx_write(e, e->at->operands, type, value);
}

/* Moves */

static PtxType part_type(PtxEmitter *e, const PtxOperand *list)
{
    int bits = ptx_types[e->at->types[0]].bits;

    if ((list->count != 2 && list->count != 4) || bits / list->count < 8)
        ptx_refuse(e, "%s cannot be split into %u parts", e->at->spelling, list->count);
    return bits_type(bits / (int)list->count);
}

static void emit_move(PtxEmitter *e)
{
    const PtxOperand *to = ptx_operands(e, 2, 2), *from = to + 1;
    PtxType type = e->at->types[0];
    const char *whole = ptx_c_type(ptx_types[type].bits);
    Text value = {e->job};

    if (from->kind == PTX_LIST) {
        PtxType part = part_type(e, from);
        for (uint32_t i = 0; i < from->count; i++)
            text_format(&value, "%s(%s)%s << %u", i ? " | " : "", whole, ptx_read_bits(e, &from->items[i], part),
                        i * ptx_types[part].bits);
    } else {
        text_add(&value, ptx_read_bits(e, from, type));
    }
    if (to->kind != PTX_LIST) {
        ptx_write(e, to, type, value.chars);
        return;
    }
    /* The parts are narrower than the whole, so none of them is the register being read. */
    PtxType part = part_type(e, to);
    for (uint32_t i = 0; i < to->count; i++)
        ptx_write(e, &to->items[i], part, job_format(e->job, "(%s) >> %u", value.chars, i * ptx_types[part].bits));
}

bool ptx_emit_arithmetic(PtxEmitter *e)
{
    const PtxInstruction *instruction = e->at;
    bool is_fma = ptx_is(instruction, "mad") && ptx_types[instruction->types[0]].class == PTX_FLOAT;

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (fits(&rows[i], is_fma ? "fma" : instruction->name, instruction)) {
            emit_row(e, &rows[i]);
            return true;
        }
    }
    if (ptx_is(instruction, "mov"))
        emit_move(e);
    else if (ptx_is(instruction, "setp"))
        emit_setp(e);
    else if (ptx_is(instruction, "set"))
        emit_set(e);
    else
        return ptx_emit_conversion(e);
    return true;
}
