/* The C file: the support that it needs, then one function that loops over programs and runs the plan's stages.
 * Regions become C's own statements, and jumps become gotos. A scalar slot is a variable that jumps set and that each
 * round copies at its top, so a jump's assignments cannot disturb one another. */
#include "cpu/emit.h"
#include "opt/opt.h"

#include <string.h>

/* -O2 takes half as long again to compile, and the emitter has already done what it would add. */
#define COMMON_FLAGS "-O1", "-fwrapv", "-fno-strict-aliasing", "-ffp-contract=off", "-fno-math-errno", "-Wno-psabi"
#define AVX2_FLAGS "-mavx2", "-mfma", "-mf16c", "-mbmi", "-mbmi2"
#define AVX512_FLAGS AVX2_FLAGS, "-mavx512f", "-mavx512vl", "-mavx512bw", "-mavx512dq"

static const struct Target {
    int vector_bits, panel_bits;
    const char *support[5];
    const char *flags[24];
} targets[] = {
    [ISA_PORTABLE] = {2, 3, {"portable"}, {COMMON_FLAGS}},
    [ISA_AVX2] = {3, 4, {"avx2", "x86", "portable"}, {COMMON_FLAGS, AVX2_FLAGS}},
    [ISA_AVX512] = {4, 6, {"avx512", "x86", "portable"}, {COMMON_FLAGS, AVX512_FLAGS}},
    [ISA_AVX512_BF16] = {4, 6, {"avx512bf16", "avx512", "x86", "portable"}, {COMMON_FLAGS, AVX512_FLAGS}},
};

static const char *slot_name(Emitter *e, Ref region, uint32_t slot)
{
    return job_format(e->job, "slot%u_%u", region, slot);
}

static const char *param_name(Emitter *e, uint32_t index)
{
    const char *name = e->f->params.items[index].name;

    return job_format(e->job, "p%u_%s", index, plain_name(e->job, name ? name : ""));
}

static void emit_scalar(Emitter *e, Ref ref)
{
    const Inst *in = inst(e->f, ref);
    Value *value = value_of(e, ref), operands[3];

    *value = (Value){.elem = in->elem};
    switch (in->op) {
    case OP_CONST: *value = constant(e, in->elem, in->bits); break;
    case OP_IOTA: *value = constant(e, I32, 0); break;
    case OP_PARAM: value->text = param_name(e, in->index); break;
    case OP_PROGRAM_ID: value->text = job_format(e->job, "id%u", in->index); break;
    case OP_PROGRAM_COUNT: value->text = job_format(e->job, "count%u", in->index); break;
    case OP_COUNTER: value->text = job_format(e->job, "round%u", in->owner); break;
    case OP_DOT:
    case OP_HISTOGRAM: *value = declare(e, *value, "%s[0]", buffer_name(e, e->plan.of[ref].buffer)); break;
    case OP_CARRIED:
    case OP_RESULT:
        *value = inst(e->f, in->owner)->op == OP_ASM
                     ? declare(e, *value, "%s[0]", buffer_name(e, e->plan.of[ref].buffer))
                     : declare(e, *value, "%s", slot_name(e, in->owner, in->index));
        break;
    default:
        for (uint32_t i = 0; i < in->count; i++)
            operands[i] = *value_of(e, in->args[i]);
        *value = apply_instruction(e, in, operands);
    }
}

static void open_region(Emitter *e, Ref ref)
{
    const Func *f = e->f;
    const Inst *in = inst(f, ref);

    for (uint32_t slot = 0; slot < in->region.slots; slot++)
        if (!lane_bits(f, result(f, ref, slot)))
            emit(e, 0, "%s %s = %s;", c_type(e, inst(f, result(f, ref, slot))->elem, false), slot_name(e, ref, slot),
                 is_loop(in->op) ? value_of(e, in->args[slot])->text : "0");
    if (in->op == OP_FOR) {
        Value count = *value_of(e, trip_count(f, ref));
        emit(e, 0, "for (%s round%u = 0; round%u < %s; round%u++) {", c_type(e, count.elem, false), ref, ref,
             count.text, ref);
    } else if (in->op == OP_IF) {
        emit(e, 0, "if (%s) {", value_of(e, in->args[0])->text);
    } else {
        emit(e, 0, in->op == OP_LOOP ? "for (;;) {" : "{");
    }
    e->indent++;
    if (in->op == OP_LOOP && programs_communicate(f))
        emit(e, 0, "if (*fault->has_failed) return 0;");
}

/* Whether C's own flow does what a jump says: it ends an arm of its target, and leaves a branch or repeats a loop. */
static bool falls_through(const Func *f, Ref jump)
{
    const Inst *in = inst(f, jump);

    if (jump + 1 == f->insts.count)
        return true;
    return in->target && inst(f, jump + 1)->owner == in->target &&
           is_loop(inst(f, in->target)->op) == (in->op == OP_REPEAT);
}

static void emit_label(Emitter *e, Ref region, Op op)
{
    for (Ref jump = region; (jump = next_jump(e->f, region, jump));)
        if (inst(e->f, jump)->op == op && !falls_through(e->f, jump)) {
            emit(e, 0, "%s%u:;", op_info[op].name, region);
            return;
        }
}

static void emit_control(Emitter *e, Ref ref)
{
    const Inst *in = inst(e->f, ref);

    if (op_is(in->op, OPENS)) {
        open_region(e, ref);
    } else if (is_jump(in->op)) {
        for (uint32_t slot = 0; slot < in->count; slot++)
            if (!lane_bits(e->f, in->args[slot]))
                emit(e, 0, "%s = %s;", slot_name(e, in->target, slot), value_of(e, in->args[slot])->text);
        if (!falls_through(e->f, ref))
            emit(e, 0, "goto %s%u;", op_info[in->op].name, in->target);
    } else if (in->op == OP_ELSE) {
        e->indent--;
        emit(e, 0, "} else {");
        e->indent++;
    } else if (in->op == OP_END) {
        emit_label(e, in->owner, OP_REPEAT);
        e->indent--;
        emit(e, 0, "}");
        emit_label(e, in->owner, OP_LEAVE);
    }
}

/* How many times a region's body runs, as far as is known. */
static double rounds_of(const Func *f, Ref region, CpuCode *code)
{
    Op op = inst(f, region)->op;

    if (op == OP_FOR && inst(f, trip_count(f, region))->op == OP_CONST)
        return MAX((double)inst(f, trip_count(f, region))->bits, 1);
    code->has_unknown_loops |= is_loop(op);
    return 1;
}

static void emit_stages(Emitter *e, CpuCode *code)
{
    double rounds = 1;

    for (uint32_t index = 0; index < e->plan.stages.count; index++) {
        const Stage *stage = e->plan.stages.items[index];
        const Inst *in = inst(e->f, stage->ref);
        double cost = 0.15 * stage->scalars.count;

        switch (stage->kind) {
        case STAGE_NEST: cost += emit_nest(e, index); break;
        case STAGE_DOT: cost += emit_dot(e, index); break;
        case STAGE_MOVE:
            emit(e, 0, "__builtin_memcpy(%s, %s, %d);", buffer_name(e, stage->to), buffer_name(e, stage->from[0]),
                 elem_size(stage->to->elem) << stage->to->bits);
            break;
        case STAGE_CONTROL:
            emit_control(e, stage->ref);
            if (op_is(in->op, OPENS))
                rounds *= rounds_of(e->f, stage->ref, code);
            else if (in->op == OP_END)
                rounds /= rounds_of(e->f, in->owner, code);
        }
        for (uint32_t i = 0; i < stage->scalars.count; i++)
            emit_scalar(e, stage->scalars.items[i]);
        code->cost += rounds * cost;
        code->additions += rounds * e->additions;
        e->additions = 0;
    }
    emit_label(e, 0, OP_LEAVE);
}

static void emit_declarations(Emitter *e)
{
    for (uint32_t i = 0; i < e->f->params.count; i++) {
        const Param *param = &e->f->params.items[i];
        bool is_count = e->f->pack_bits && i + 1 == e->f->params.count;
        Value bits = {is_count ? "grid[3]"
                               : job_format(e->job, "(u%d)arguments[%u].bits", 8 * elem_size(param->elem), i),
                      integer_elem(8 * elem_size(param->elem), false)};
        emit(e, 0, "const %s %s = %s;", c_type(e, param->elem, false), param_name(e, i),
             reinterpret(e, bits, param->elem).text);
        if (param->has_extent)
            emit(e, 0, "const Storage storage%u = STORAGE(arguments[%u]);", i, i);
    }
    for (uint32_t i = 0; i < e->plan.buffers.count; i++) {
        const Buffer *buffer = e->plan.buffers.items[i];
        const char *type = c_type(e, buffer->elem, false);
        if (!buffer->merged)
            emit(e, 0, "%s *const %s = (%s *)((u8 *)scratch + %zu);", type, buffer_name(e, buffer), type,
                 buffer->offset);
    }
    text_add(&e->code[0], text_string(&e->state));
    if (e->sums.count)
        emit(e, 0, "const int has_own_sums = fault->has_own_sums;");
    for (int level = 1; level <= e->max_depth; level++)
        emit(e, 0, "i64 i%d;", level);
}

/* The ids advance like an odometer, so there is no division between programs. */
static void emit_function(Emitter *e, const char *program)
{
    e->code[0] = (Text){e->job};
    e->indent = 0;
    for (uint32_t i = 0; i < e->dots.count; i++)
        emit(e, 0, "OUTLINED void dot%u%s", i, e->dots.items[i]);
    emit(e, 0, "/* %s */", plain_name(e->job, e->f->name));
    emit(e, 0, "int eft_programs(const CpuArgument *arguments, const int *grid, i64 first, i64 last, void *scratch,");
    emit(e, 0, "                 CpuFault *fault)\n{");
    e->indent = 1;
    emit_declarations(e);
    emit(e, 0, "const i32 count0 = grid[0], count1 = grid[1], count2 = grid[2];");
    emit(e, 0, "i32 id0 = first %% count0, id1 = first / count0 %% count1, id2 = first / count0 / count1;");
    emit(e, 0, "int status = 0;\n");
    emit(e, 0, "for (i64 left = last - first; left > 0; id0 = 0, id1 = id1 + 1 < count1 ? id1 + 1 : 0, id2 += !id1) {");
    emit(e, 0, "    const i32 stop = left < count0 - id0 ? id0 + left : count0;");
    emit(e, 0, "    for (left -= stop - id0; id0 < stop; id0++) {");
    if (e->has_unchecked)
        emit(e, 0, "        NAME_PROGRAM();");
    text_add(&e->code[0], program);
    emit(e, 0, "    }");
    emit(e, 0, "}");
    if (strstr(program, "CHECK") || strstr(program, "ASSERT"))
        emit(e, 0, "if (0) {\n    failed:\n        NAME_PROGRAM();\n        status = 1;\n    }");
    text_add(&e->code[0], text_string(&e->ending));
    if (e->has_streams)
        emit(e, 0, "finish_streams();");
    emit(e, 0, "return status;\n}");
}

CpuCode generate_c(const Func *f, Isa isa)
{
    const struct Target *target = &targets[isa];
    Job *job = f->job;
    Emitter e = {
        job,        f, {f, analyze(f), target->vector_bits, target->panel_bits}, {job}, .state = {job}, .ending = {job},
        .indent = 3};
    CpuCode code = {.flags = target->flags};
    Text source = {job};

    for (const char *const *name = target->support; *name; name++)
        library_add(&e.library, job_format(job, "cpu/support/%s.h", *name));
    for (size_t level = 0; level < COUNT_OF(e.code); level++)
        e.code[level] = (Text){job};
    for (int strip = 0; strip < MAX_STRIPS; strip++)
        e.values[strip] = NEW_ARRAY(job, Value, f->insts.count);
    e.memos = NEW_ARRAY(job, struct Memo *, f->insts.count);
    e.totals = NEW_ARRAY(job, Value *, f->insts.count);
    e.sites = NEW_ARRAY(job, Site, f->insts.count);
    e.may_stream = library_has(&e.library, "STREAM") && !programs_communicate(f);
    e.plan.pairs_bf16 = vector_helper(&e, "dot_pairs", F32);
    e.plan.pairs_i16 = vector_helper(&e, "dot_pairs", I32);

    make_plan(&e.plan);
    emit_stages(&e, &code);
    emit_function(&e, text_string(&e.code[0]));

    define_assembly(f, &source);
    text_format(&source, "#define LANES %d\n\n%s\n%s\n", 1 << target->vector_bits, embedded_file("cpu/support/abi.h"),
                embedded_file("cpu/support/types.h"));
    library_link(&e.library, e.code[0].chars, &source);
    text_add(&source, e.code[0].chars);
    code.source = source.chars;
    code.scratch_size = round_up(e.plan.scratch_size, 64);
    code.sites = e.fault_sites.items;
    code.site_count = e.fault_sites.count;
    code.sums = e.sums.items;
    code.sum_count = e.sums.count;
    return code;
}
