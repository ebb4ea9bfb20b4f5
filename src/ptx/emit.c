/* Operands and modifiers, as every instruction's C uses them. */
#include "ptx/emit.h"

#include <inttypes.h>

void ptx_support(Text *out)
{
    text_add(out, embedded_file("ptx/support/integer.h"));
    text_add(out, embedded_file("ptx/support/float.h"));
}

const char *ptx_c_type(int bits)
{
    return bits <= 8 ? "u8" : bits == 16 ? "u16" : bits == 32 ? "u32" : bits == 64 ? "u64" : "u128";
}

void ptx_begin(PtxEmitter *e, const PtxInstruction *instruction)
{
    e->at = instruction;
    e->taken = 0;
    e->out = (Text){e->job};
    e->reads = e->writes = (PtxRegisters){0};
}

void ptx_end(PtxEmitter *e)
{
    if (e->taken != low_mask((int)e->at->modifier_count))
        ptx_unsupported(e);
}

void ptx_unsupported(PtxEmitter *e)
{
    ptx_refuse(e, "the instruction %s is not supported", e->at->spelling);
}

void ptx_refuse(PtxEmitter *e, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    const char *message = job_vformat(e->job, format, arguments);
    va_end(arguments);
    ptx_fail(e->job, e->body->module, e->at, "%s", message);
}

int ptx_choose(PtxEmitter *e, const char *list)
{
    int chosen = -1;

    for (uint32_t i = 0; i < e->at->modifier_count; i++) {
        int index = ptx_word_index(list, e->at->modifiers[i]);
        if (index >= 0) {
            e->taken |= 1u << i;
            chosen = index;
        }
    }
    return chosen;
}

bool ptx_flag(PtxEmitter *e, const char *list)
{
    return ptx_choose(e, list) >= 0;
}

const PtxOperand *ptx_operands(PtxEmitter *e, uint32_t least, uint32_t most)
{
    uint32_t count = e->at->operand_count;

    if (count < least || count > most)
        ptx_refuse(e, "%s takes %u operands, not %u", e->at->spelling, count < least ? least : most, count);
    return e->at->operands;
}

const PtxOperand *ptx_items(PtxEmitter *e, const PtxOperand *operand, uint32_t count)
{
    uint32_t found = operand->kind == PTX_LIST ? operand->count : 1;

    if (found != count)
        ptx_refuse(e, "%s needs a list of %u here, not of %u", e->at->spelling, count, found);
    return operand->kind == PTX_LIST ? operand->items : operand;
}

/* Returns the register's width. */
static int check_register(PtxEmitter *e, const PtxOperand *operand, PtxType type)
{
    int bits = e->body->register_bits.items[operand->index], needed = ptx_types[type].bits;

    if (!type)
        ptx_unsupported(e);
    if (bits < needed || (bits == 1) != (type == PTX_PRED) || (operand->is_negated && bits != 1))
        ptx_refuse(e, "%s needs a .%s here, not a register of %d bits", e->at->spelling, ptx_types[type].name, bits);
    return bits;
}

static const char *read_operand(PtxEmitter *e, const PtxOperand *operand, PtxType type)
{
    int bits = ptx_types[type].bits;

    if (operand->is_address)
        ptx_refuse(e, "%s needs a value here, not an address", e->at->spelling);
    switch (operand->kind) {
    case PTX_REGISTER: {
        bool is_wider = check_register(e, operand, type) > bits;
        const char *name = job_format(e->job, "%sr%u", operand->is_negated ? "!" : "", operand->index);
        PUSH(e->job, e->reads, operand->index);
        if (is_wider)
            name = job_format(e->job, "(%s)%s", ptx_c_type(bits), name);
        return bits < 32 && bits > 1 ? job_format(e->job, "(u32)%s", name) : name;
    }
    case PTX_INTEGER:
    case PTX_SINGLE:
    case PTX_DOUBLE:
        return job_format(e->job, "%#" PRIx64 "u%s", ptx_constant_bits(operand, type), bits > 32 ? "l" : "");
    case PTX_VARIABLE:
    case PTX_FUNCTION:
    case PTX_SPECIAL:
        return job_format(e->job, "%s(%s)(%s)", bits < 32 ? "(u32)" : "", ptx_c_type(bits), e->symbol(e, operand));
    default: ptx_refuse(e, "%s needs a register or a constant here", e->at->spelling);
    }
}

const char *ptx_read_bits(PtxEmitter *e, const PtxOperand *operand, PtxType type)
{
    if (e->bits_matter && operand->kind == PTX_REGISTER)
        e->bits_matter[operand->index] = true;
    return read_operand(e, operand, type);
}

const char *ptx_decode(PtxEmitter *e, const char *bits, PtxType type, bool flush)
{
    const PtxTypeInfo *info = &ptx_types[type];

    if (info->class == PTX_SIGNED)
        return job_format(e->job, "(s%d)%s", info->bits, bits);
    if (info->class != PTX_FLOAT)
        return bits;
    if (flush)
        bits = job_format(e->job, "%s_flushed(%s)", info->name, bits);
    return job_format(e->job, "%s_value(%s)", info->name, bits);
}

const char *ptx_read_part(PtxEmitter *e, const PtxOperand *operand, PtxType type, int half, bool flush)
{
    const char *bits = (type == PTX_F32 ? read_operand : ptx_read_bits)(e, operand, type);

    if (ptx_types[type].half) {
        type = ptx_types[type].half;
        int width = ptx_types[type].bits;
        bits = job_format(e->job, "(%s >> %d & %#x)", bits, half * width, (1u << width) - 1);
    }
    return ptx_decode(e, bits, type, flush);
}

const char *ptx_read(PtxEmitter *e, const PtxOperand *operand, PtxType type)
{
    return ptx_read_part(e, operand, type, 0, false);
}

void ptx_write(PtxEmitter *e, const PtxOperand *operand, PtxType type, const char *value)
{
    const PtxTypeInfo *info = &ptx_types[type];

    if (operand->kind == PTX_SINK) {
        text_format(&e->out, "(void)(%s);", value);
        return;
    }
    if (operand->kind != PTX_REGISTER || operand->is_address || operand->is_negated)
        ptx_refuse(e, "the result of %s must go to a register", e->at->spelling);
    PUSH(e->job, e->writes, operand->index);
    if (check_register(e, operand, type) > info->bits)
        value = job_format(e->job, "(%c%d)(%s)", info->class == PTX_SIGNED ? 's' : 'u', info->bits, value);
    text_format(&e->out, "r%u = %s;", operand->index, value);
}
