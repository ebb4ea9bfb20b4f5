/* A path that runs a whole row of threads, those that differ only in tid.x, as one loop that the C compiler vectorises.
 *
 * It follows one trace through a kernel that never waits: the one on which every guarded access happens and no loop
 * turns. Each register on the trace is uniform over the row, affine in tid.x, or neither. A probe first computes the
 * uniform and affine ones for thread 0, with their strides, and from the two ends of the row proves that all of its
 * threads take the trace and that all of their accesses are valid. The loop then needs no branch and no check. A row
 * that fails the probe, as at the edge of an array, takes the ordinary path; the probe has changed nothing. */
#include "sim/lower.h"

#include <string.h>

enum { LONGEST_TRACE = 300 };

typedef enum Variation { VARYING, UNIFORM, AFFINE } Variation;

typedef struct Tracer {
    Lowering *l;
    PtxEmitter *e;
    Variation *variation; /* by register; the stride of affine r5 is d5 */
    Text probe, loop;
    bool has_store;
} Tracer;

static Variation variation_of(const Tracer *t, const PtxOperand *operand)
{
    switch (operand->kind) {
    case PTX_REGISTER: return t->variation[operand->index];
    case PTX_INTEGER: return UNIFORM;
    case PTX_VARIABLE: return operand->variable->space == PTX_LOCAL ? VARYING : UNIFORM;
    case PTX_SPECIAL: return strcmp(operand->name, "%tid.x") ? VARYING : AFFINE;
    default: return VARYING;
    }
}

static const char *stride_of(const Tracer *t, const PtxOperand *operand)
{
    if (variation_of(t, operand) == UNIFORM)
        return "0ul";
    return operand->kind == PTX_SPECIAL ? "1ul" : job_format(t->e->job, "d%u", operand->index);
}

static void require(Tracer *t, const char *condition)
{
    text_format(&t->probe, "if (!(%s)) return 0;\n", condition);
}

/* Widening keeps a value affine only if it does not wrap along the row. */
static void require_no_wrap(Tracer *t, const PtxOperand *operand, PtxType type)
{
    require(t, job_format(t->e->job, "never_wraps(%s, %s, last, %d, %d)", ptx_read_bits(t->e, operand, type),
                          stride_of(t, operand), ptx_types[type].bits, ptx_types[type].class == PTX_SIGNED));
}

/* C for the stride of the result, after adding to the probe whatever that depends on; NULL if it is not affine. */
static const char *result_stride(Tracer *t, const PtxInstruction *at)
{
    Job *job = t->e->job;
    PtxType type = at->types[0];
    const PtxOperand *a = &at->operands[1], *b = a + 1;
    int bits = ptx_types[type].bits;

    if (ptx_is(at, "mov") || ptx_is(at, "cvta"))
        return stride_of(t, a);
    if (ptx_is(at, "cvt")) {
        if (at->modifier_count || ptx_types[at->types[1]].class == PTX_FLOAT)
            return NULL;
        if (bits > ptx_types[at->types[1]].bits)
            require_no_wrap(t, a, at->types[1]);
        return stride_of(t, a);
    }
    if (at->operand_count < 3 || at->modifier_count > (ptx_has(at, "lo") || ptx_has(at, "wide")))
        return NULL;
    if (ptx_is(at, "add") || ptx_is(at, "sub"))
        return job_format(job, "%s %c %s", stride_of(t, a), ptx_is(at, "add") ? '+' : '-', stride_of(t, b));
    if (ptx_is(at, "shl") && variation_of(t, b) == UNIFORM) {
        const char *shift = ptx_read_bits(t->e, b, PTX_U32);
        return job_format(job, "%s < %d ? %s << %s : 0", shift, bits, stride_of(t, a), shift);
    }

    /* The rest commute, and need one uniform operand. */
    const PtxOperand *moving = variation_of(t, a) == AFFINE ? a : b, *fixed = moving == a ? b : a;
    if (variation_of(t, fixed) != UNIFORM)
        return NULL;
    if (ptx_is(at, "mul") || ptx_is(at, "mad")) {
        if (ptx_has(at, "wide"))
            require_no_wrap(t, moving, type);
        return job_format(job, "%s * %s + %s", stride_of(t, moving), ptx_read(t->e, fixed, type),
                          ptx_is(at, "mad") ? stride_of(t, b + 1) : "0");
    }
    if (!ptx_is(at, "and") && !ptx_is(at, "or") && !ptx_is(at, "xor"))
        return NULL;
    require(t, job_format(job, "!(varying_bits(%s, %s, last, %d) & %s%s)", ptx_read_bits(t->e, moving, type),
                          stride_of(t, moving), bits, ptx_is(at, "and") ? "~" : "", ptx_read_bits(t->e, fixed, type)));
    return stride_of(t, moving);
}

static void require_alike(Tracer *t, const PtxInstruction *at)
{
    PtxType type = at->types[0];
    const PtxOperand *a = &at->operands[1], *b = a + 1;
    bool only_less = ptx_has(at, "lt") || ptx_has(at, "ge"), only_greater = ptx_has(at, "gt") || ptx_has(at, "le");

    require(t, job_format(t->e->job, "compare_alike(%s, %s, %s, %s, last, %d, %d, %d, %d)",
                          ptx_read_bits(t->e, a, type), stride_of(t, a), ptx_read_bits(t->e, b, type), stride_of(t, b),
                          ptx_types[type].bits, ptx_types[type].class == PTX_SIGNED, !only_greater, !only_less));
}

/* Whether it computes one register of its own width from uniform and affine integers. */
static bool is_on_integers(const Tracer *t, const Step *step)
{
    const PtxInstruction *at = step->instruction;
    const PtxTypeInfo *type = &ptx_types[at->types[0]];

    if (step->writes.count != 1 || at->operand_count < 2 || at->operands->kind != PTX_REGISTER || type->half ||
        !(type->class & (PTX_BITS | PTX_UNSIGNED | PTX_SIGNED)) || type->bits < 32 || type->bits > 64)
        return false;
    for (u32 i = 1; i < at->operand_count; i++)
        if (variation_of(t, &at->operands[i]) == VARYING)
            return false;
    int width = t->e->body->register_bits.items[at->operands->index];
    return ptx_is(at, "setp") || width == type->bits << ptx_has(at, "wide");
}

static Variation trace_arithmetic(Tracer *t, const Step *step)
{
    const PtxInstruction *at = step->instruction;
    bool is_uniform = step->is_pure;
    const char *stride;

    for (u32 i = 0; i < step->reads.count; i++)
        is_uniform &= t->variation[step->reads.items[i]] == UNIFORM;
    if (step->condition || (!is_uniform && !is_on_integers(t, step)))
        return VARYING;
    if (!is_uniform && ptx_is(at, "setp")) {
        require_alike(t, at);
    } else if (!is_uniform) {
        u32 result = at->operands->index;
        if (!(stride = result_stride(t, at)))
            return VARYING;
        text_format(&t->probe, "d%u = (s%d)(%s); %s\n", result, t->e->body->register_bits.items[result], stride,
                    step->code);
        return AFFINE;
    }
    text_format(&t->probe, "%s\n", step->code);
    return UNIFORM;
}

static bool has_uniform_guard(const Tracer *t, const Step *step)
{
    return step->instruction && step->instruction->guard && variation_of(t, step->instruction->guard) == UNIFORM;
}

static bool trace_access(Tracer *t, const Step *step)
{
    const Site *site = &t->l->program->sites.items[step->site];
    const PtxOperand *address = step->address_operand;

    if (!step->is_plain || site->space == PTX_SHARED || site->space == PTX_LOCAL ||
        variation_of(t, address) == VARYING ||
        (address->kind == PTX_REGISTER && t->e->body->register_bits.items[address->index] != 64) ||
        (step->condition && !has_uniform_guard(t, step)))
        return false;
    if (step->condition)
        require(t, step->condition);
    text_format(&t->probe, "const s64 stride%u = %s;\nu8 *const row%u = row_at(b, %u, %s, stride%u, last, %u, %d);\n",
                step->site, stride_of(t, address), step->site, step->site, step->address, step->site, site->window,
                trailing_zeros(site->size));
    require(t, job_format(t->e->job, "row%u", step->site));
    text_format(&t->loop, "p = row%u + x * stride%u; %s\n", step->site, step->site, step->code);
    t->has_store |= site->writes;
    return true;
}

/* A branch is guessed not to be taken, unless it only skips a jump or an exit. */
static bool is_likely_taken(const Step *step, u32 index)
{
    return step->flow == FLOW_JUMP && step->target > index && step[1].flow != FLOW_NEXT && !step[1].condition;
}

static bool names_only_tid_x(const Step *step)
{
    const PtxInstruction *at = step->instruction;

    return step->writes.count == 1 && (ptx_is(at, "mov") || ptx_is(at, "cvt")) && at->operands[1].kind == PTX_SPECIAL &&
           !strcmp(at->operands[1].name, "%tid.x");
}

static bool trace(Tracer *t)
{
    for (u32 i = 1, length = 0; length < LONGEST_TRACE; length++) {
        const Step *step = &t->l->steps.items[i];
        Variation variation = VARYING;

        if (!step->instruction)
            return false;
        if (step->flow != FLOW_NEXT) {
            bool is_taken = !step->condition || is_likely_taken(step, i);
            if (step->condition ? !has_uniform_guard(t, step) : step->flow == FLOW_JUMP && step->target <= i)
                return false;
            if (step->condition)
                require(t, job_format(t->e->job, "%s(%s)", is_taken ? "" : "!", step->condition));
            if (is_taken && step->flow == FLOW_EXIT)
                return t->has_store;
            i = is_taken ? step->target : i + 1;
            continue;
        }
        ptx_begin(t->e, step->instruction);
        if (step->address) {
            if (!trace_access(t, step))
                return false;
        } else if (step->is_pure || names_only_tid_x(step)) {
            variation = trace_arithmetic(t, step);
            text_format(&t->loop, "if (%s) { %s }\n", step->condition ? step->condition : "1", step->code);
        } else {
            return false;
        }
        for (u32 j = 0; j < step->writes.count; j++)
            t->variation[step->writes.items[j]] = variation;
        i++;
    }
    return false;
}

bool write_vector_path(Lowering *l, Text *out)
{
    PtxEmitter *e = &l->emitter;
    u32 count = e->body->register_bits.count;
    Tracer t = {l, e, NEW_ARRAY(e->job, Variation, count), {e->job}, {e->job}};
    Text registers = {e->job};

    if (!trace(&t))
        return false;
    for (u32 r = 0; r < count; r++)
        text_format(&registers, "%s r%u = 0; u64 d%u;\n", ptx_c_type(e->body->register_bits.items[r]), r, r);
    text_format(out,
                "\n#ifdef __OPTIMIZE__\n%s\n"
                "static inline int run_row(Block *restrict b, u32 y, u32 z)\n{\n"
                "const u32 last = b->ntid[0] - 1;\nconst Thread *t = &(Thread){.tid = {0, y, z}};\n%s%s"
                "for (s64 x = 0; x <= last; x++) {\nconst Thread *t = &(Thread){.tid = {x, y, z}};\nu8 *p;\n%s%s}\n"
                "return 1;\n}\n\n"
                "static void by_rows(Block *restrict b, u32 first, u32 last)\n{\n"
                "for (u32 z = 0; z < b->ntid[2]; z++)\n"
                "for (u32 y = 0; y < b->ntid[1]; y++, first += b->ntid[0])\n"
                "if (!run_row(b, y, z)) region2(b, first, first + b->ntid[0]);\n}\n"
                "#else\n#define by_rows region2\n#endif\n",
                embedded_file("sim/support/row.h"), registers.chars, t.probe.chars, registers.chars, t.loop.chars);
    return true;
}
