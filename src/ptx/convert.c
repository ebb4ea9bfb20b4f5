/* cvt. The source becomes a C number that is exact, or else rounded to odd, and is then rounded once to the result. */
#include "ptx/emit.h"

typedef struct Conversion {
    PtxType to, from; /* neither is packed */
    int rounding;     /* as float.h numbers them */
    int to_whole;     /* likewise, or -1 */
    bool flush, saturate, rectify, keep_finite;
} Conversion;

static bool is_float(PtxType type)
{
    return ptx_types[type].class == PTX_FLOAT;
}

static const char *largest_finite(PtxType type)
{
    switch (type) {
    case PTX_E4M3: return "448";
    case PTX_E5M2: return "57344";
    case PTX_F16: return "65504";
    case PTX_BF16: return "0x1.fep127";
    default: return "0x1.ffcp127";
    }
}

static const char *to_integer(PtxEmitter *e, const Conversion *c, const char *value)
{
    int bits = ptx_types[c->to].bits, is_signed = ptx_types[c->to].class == PTX_SIGNED;

    if (is_float(c->from))
        return job_format(e->job, "float_to_integer(%s, %d, %d, (u64)%d << %d)", value, bits, is_signed,
                          c->from == PTX_F64 || bits == 64, bits - 1);
    return c->saturate ? job_format(e->job, "saturate(%s, %d, %d)", value, bits, is_signed) : value;
}

static const char *to_float(PtxEmitter *e, const Conversion *c, const char *value)
{
    Job *job = e->job;
    const char *name = ptx_types[c->to].name;
    bool is_long = ptx_types[c->from].bits == 64 && !is_float(c->from);
    bool fits_single = ptx_types[c->from].bits <= (is_float(c->from) ? 32 : 16);

    if (is_long && c->rounding && c->to == PTX_F64)
        value = job_format(job, "integer_to_f64(%s, %d)", value, c->rounding);
    else if (is_long && (c->rounding || ptx_types[c->to].bits < 32))
        value = job_format(job, "odd_integer(%s)", value);
    if (c->saturate)
        value = job_format(job, "saturated(%s)", value);
    if (c->rectify)
        value = job_format(job, "rectified(%s)", value);
    if (c->keep_finite)
        value = job_format(job, "limited(%s, %s)", value, largest_finite(c->to));

    /* To and from f64 a NaN keeps its payload, as in C, and so it does from bf16, which is only shifted. */
    if (c->to == PTX_F64)
        return job_format(job, c->flush ? "f64_raw(f32_value(f32_bits(%s)))" : "f64_raw(%s)", value);
    if (c->to == PTX_F32 && !c->rounding) {
        bool is_raw = !is_float(c->from) || c->from == PTX_F64 || (c->from == PTX_BF16 && !c->flush);
        return job_format(job, "f32_%s(%s)", is_raw ? "raw" : "bits", value);
    }
    if ((c->to == PTX_F16 || c->to == PTX_BF16) && !c->rounding && fits_single)
        return job_format(job, "%s_bits(%s)", name, value);

    const char *rounded = job_format(job, "%s_rounded(%s, %d)", name, value, c->rounding);
    if (c->from != PTX_F64)
        return rounded;
    return job_format(job, "with_payload(%s, %s, %d)", rounded, value,
                      c->to == PTX_F32   ? 23
                      : c->to == PTX_F16 ? 10
                                         : 7);
}

static const char *convert(PtxEmitter *e, const Conversion *c, const PtxOperand *source, int half)
{
    static const char *const whole[] = {"rint", "trunc", "floor", "ceil"};
    PtxType source_type = e->at->types[1];
    const char *bits = ptx_read_bits(e, source, source_type);
    const char *value = ptx_read_part(e, source, source_type, half, c->flush && c->from == PTX_F32 && c->to != PTX_F16);

    if (c->to == PTX_F32 && c->from == PTX_F32 && c->to_whole < 0 && !c->flush && !c->saturate)
        return bits;
    if (c->to_whole >= 0)
        value = job_format(e->job, "__builtin_%s%s(%s)", whole[c->to_whole], c->from == PTX_F64 ? "" : "f", value);
    if (!is_float(c->to))
        return to_integer(e, c, value);

    const char *result = to_float(e, c, value);
    if (c->flush && c->to == PTX_F32)
        return job_format(e->job, "f32_underflowed(%s, %s, %d)", result, value, c->rounding);
    /* A GPU does this rounding on the bits, where .satfinite steps back from a NaN as it does from infinity. */
    if (ptx_has(e->at, "rna"))
        return job_format(e->job, "%s != %s ? (%s & ~0x1fff) - %d : %s", value, value, bits, c->keep_finite << 13,
                          result);
    return result;
}

/* cvt.pack.sat: two integers, narrowed, go below the low bits of a third. */
static void emit_pack(PtxEmitter *e)
{
    const PtxTypeInfo *part = &ptx_types[e->at->types[0]];
    uint32_t count = part->bits == 16 ? 3 : 4;
    const PtxOperand *operands = ptx_operands(e, count, count);
    Text value = {e->job};

    if (!ptx_flag(e, "sat") || part->bits > 16 || !(part->class & (PTX_SIGNED | PTX_UNSIGNED)))
        ptx_unsupported(e);
    for (int i = 0; i < 2; i++)
        text_format(&value, "(saturate(%s, %d, %d) & ones(%d)) << %d | ", ptx_read(e, &operands[2 - i], PTX_S32),
                    part->bits, part->class == PTX_SIGNED, part->bits, i * part->bits);
    text_format(&value, "(u64)%s << %d", count == 4 ? ptx_read_bits(e, &operands[3], PTX_B32) : "0", 2 * part->bits);
    ptx_write(e, operands, PTX_B32, value.chars);
}

bool ptx_emit_conversion(PtxEmitter *e)
{
    const PtxTypeInfo *to = &ptx_types[e->at->types[0]], *from = &ptx_types[e->at->types[1]];

    if (!ptx_is(e->at, "cvt"))
        return false;
    if (ptx_flag(e, "pack")) {
        emit_pack(e);
        return true;
    }
    int rounding = ptx_choose(e, "rn rz rm rp rna");
    Conversion c = {.to = to->half ? to->half : e->at->types[0],
                    .from = from->half ? from->half : e->at->types[1],
                    .rounding = MAX(rounding, 0),
                    .to_whole = ptx_choose(e, "rni rzi rmi rpi"),
                    .flush = ptx_flag(e, "ftz"),
                    .saturate = ptx_flag(e, "sat"),
                    .rectify = ptx_flag(e, "relu"),
                    .keep_finite = ptx_flag(e, "satfinite")};
    if (to->bits < 8 || to->bits > 64 || from->bits < 8 || from->bits > 64 || (from->half && !to->half) ||
        (c.to == PTX_F64 && ptx_has(e->at, "rna")))
        ptx_unsupported(e);

    /* Of two sources, the first gives the high half. */
    uint32_t count = to->half && !from->half ? 3 : 2;
    const PtxOperand *operands = ptx_operands(e, count, count);
    const char *value = convert(e, &c, &operands[count - 1], 0);
    if (to->half)
        value = job_format(e->job, "(%s) | (%s) << %d", value, convert(e, &c, &operands[1], 1), to->bits / 2);
    ptx_write(e, operands, e->at->types[0], value);
    return true;
}
