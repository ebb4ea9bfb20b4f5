/* Inline PTX, as a C function that is called for each lane. src/ptx says what an instruction means, as it does for the
 * sim. A lane has no thread around it here, so only instructions that keep to their own registers can run. */
#include "cpu/emit.h"
#include "ptx/emit.h"

#include <stdlib.h>
#include <string.h>

typedef struct Translation {
    const Func *f;
    Ref ref;
    Text *out;
} Translation;

static const char CLOCK[] = "extern int clock_gettime(int, void *);\n"
                            "static inline u64 nanoseconds(void)\n{\n"
                            "    long now[2];\n"
                            "    clock_gettime(0, now);\n"
                            "    return now[0] * 1000000000ul + now[1];\n}\n";

/* The results, then the operands. */
static Elem register_elem(const Func *f, Ref ref, uint32_t number)
{
    const Inst *in = inst(f, ref);
    uint32_t results = in->assembly.results;

    return inst(f, number < results ? result(f, ref, number) : in->args[number - results])->elem;
}

/* The parser numbers registers at their first use, so a move of each makes $n register n + 1. */
static const char *as_module(const Func *f, Ref ref)
{
    const Inst *in = inst(f, ref);
    Text text = {f->job};

    text_add(&text, ".version 7.8\n.target sm_90\n.address_size 64\n.entry lane() {");
    for (uint32_t n = 0; n < in->assembly.results + in->count; n++) {
        int width = elem_width(register_elem(f, ref, n));
        const char *type = width == 1 ? "pred" : job_format(f->job, "b%d", width);
        text_format(&text, " .reg .%s %%operand%u; mov.%s %%operand%u, %%operand%u;", type, n, type, n, n);
    }
    text_add(&text, " {\n");
    for (const char *at = in->assembly.text; *at; at++)
        if (*at == '$' && at[1] != '$')
            text_add(&text, "%operand");
        else
            text_append(&text, at += *at == '$', 1);
    text_add(&text, "\n}}");
    return text.chars;
}

static const char *special_register(PtxEmitter *e, const PtxOperand *operand)
{
    const char *name = operand->kind == PTX_SPECIAL ? operand->name : "memory";

    if (ptx_word_index("%globaltimer %globaltimer_lo %clock %clock64", name) >= 0)
        return "nanoseconds()";
    if (strcmp(name, "%smid") != 0)
        ptx_refuse(e, "%s belongs to the GPU", name);
    return "0";
}

static void translate_instruction(PtxEmitter *e)
{
    const PtxInstruction *at = e->at;

    if (ptx_is(at, "bra") && ptx_operands(e, 1, 1)->kind == PTX_LABEL) {
        ptx_flag(e, "uni");
        text_format(&e->out, "goto at%u;", at->operands->index);
    } else if (ptx_is(at, "fence") || ptx_is(at, "membar")) {
        ptx_flag(e, "sc acq_rel acquire release cta cluster gpu gl sys");
        text_add(&e->out, "__atomic_thread_fence(__ATOMIC_SEQ_CST);");
    } else if (!ptx_emit_arithmetic(e)) {
        ptx_refuse(e, "%s is not one of the instructions that only compute on a lane's registers", at->spelling);
    }
    ptx_end(e);
}

static void translate(Job *job, void *argument)
{
    const Translation *t = argument;
    const Inst *in = inst(t->f, t->ref);
    const PtxModule *module = ptx_parse_module(job, as_module(t->f, t->ref));
    PtxEmitter e = {job, ptx_parse_body(job, module, ptx_find_function(module, "lane")), special_register};
    uint32_t results = in->assembly.results, given = results + in->count, end = e.body->instructions.count - 1;

    text_format(t->out, "\nstatic inline void assembly%u(%s", t->ref, given ? "" : "void");
    for (uint32_t n = 0; n < given; n++)
        text_format(t->out, n < results ? "%svoid *%.0sresult%u" : "%s%s r%u", n ? ", " : "",
                    ptx_c_type(e.body->register_bits.items[n + 1]), n + 1);
    text_add(t->out, ")\n{\n");
    for (uint32_t r = 0; r < e.body->register_bits.count; r++)
        if (r <= results || r > given)
            text_format(t->out, "    %s r%u = 0;\n", ptx_c_type(e.body->register_bits.items[r]), r);
    for (uint32_t i = given; i < end; i++) {
        ptx_begin(&e, &e.body->instructions.items[i]);
        const char *guard = e.at->guard ? ptx_read_bits(&e, e.at->guard, PTX_PRED) : "1";
        translate_instruction(&e);
        text_format(t->out, "at%u: if (%s) { %s }\n", i, guard, text_string(&e.out));
    }
    text_format(t->out, "at%u:;\n", end);
    for (uint32_t r = 1; r <= results; r++)
        text_format(t->out, "    *(%s *)result%u = r%u;\n", ptx_c_type(e.body->register_bits.items[r]), r, r);
    text_add(t->out, "}\n");
}

/* The two sets of support code make u64 from different C types. */
void define_assembly(const Func *f, Text *out)
{
    bool has_any = false;

    for (Ref ref = 1; ref < f->insts.count; ref++) {
        if (inst(f, ref)->op != OP_ASM)
            continue;
        if (!has_any) {
            text_add(out, "#define u64 register64\n");
            ptx_support(out);
            text_add(out, CLOCK);
        }
        has_any = true;
        if (job_run(f->job, translate, &(Translation){f, ref, out}) != EFT_OK) {
            const char *message = job_format(f->job, "%s", eft_error_message()), *reason = strstr(message, "error: ");
            reason = reason ? reason + strlen("error: ") : message;
            fail_at(f->job, inst(f, ref)->loc, "this PTX cannot run on the CPU: %.*s; use a GPU, or set EFT_DEVICE=sim",
                    (int)strcspn(reason, "\n"), reason);
        }
    }
    text_add(out, has_any ? "#undef u64\n\n" : "");
}

const char *assembly_call(Emitter *e, Ref ref)
{
    const Inst *in = inst(e->f, ref);
    const char *start = index_of(e, &e->nest.order).text;
    Text arguments = {e->job};

    for (uint32_t i = 0; i < in->assembly.results; i++)
        text_format(&arguments, ", &%s[%s + lane]", buffer_name(e, e->plan.of[result(e->f, ref, i)].buffer), start);
    for (uint32_t i = 0; i < in->count; i++)
        text_format(&arguments, ", %s", lane_of(e, evaluate_tile(e, in->args[i], &e->nest.order), "lane").text);
    return job_format(e->job, "assembly%u(%s);", ref, arguments.length ? arguments.chars + strlen(", ") : "");
}
