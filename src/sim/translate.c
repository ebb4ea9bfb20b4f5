/* From a kernel, and the functions that it calls, to C: control flow, calls, and the names of variables and special
 * registers. */
#include "sim/lower.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_STATIC_SHARED = 1 << 20, RESERVED_SHARED = 1024 };

uint64_t sim_function_address(const PtxFunction *function)
{
    return FUNCTION_WINDOW + function->index;
}

/* Steps and mail */

static void end_step(Lowering *l)
{
    PtxEmitter *e = &l->emitter;

    l->step.site = l->program->sites.count;
    l->step.code = text_string(&e->out);
    l->step.reads = e->reads;
    l->step.writes = e->writes;
    PUSH(e->job, l->steps, l->step);
    l->step = (Step){0};
    e->out = (Text){e->job};
    e->reads = e->writes = (PtxRegisters){0};
}

void start_step(Lowering *l, PointKind kind)
{
    end_step(l);
    l->step.point_kind = kind;
}

static const char *next_mail(Lowering *l, int bits)
{
    u32 word = l->mail_words;

    if ((l->mail_words += bits > 32 ? 2 : 1) > MAIL_WORDS)
        ptx_unsupported(&l->emitter);
    return job_format(l->emitter.job, bits > 32 ? "*(Unaligned *)&mail[%u]" : "mail[%u]", word);
}

void post_value(Lowering *l, const char *value, int bits)
{
    text_format(&l->emitter.out, "%s = %s; ", next_mail(l, bits), value);
}

void post_operand(Lowering *l, const PtxOperand *operand, PtxType type)
{
    post_value(l, ptx_read_bits(&l->emitter, operand, type), ptx_types[type].bits);
}

void request_service(Lowering *l, Service service)
{
    l->site.service = service;
    l->mail_words = 0;
    if (service < SERVICE_CALL)
        text_format(&l->emitter.out, "b->serve(b, t, %u); ", l->program->sites.count);
    else
        start_step(l, service == SERVICE_CALL      ? POINT_CALL
                      : service == SERVICE_BARRIER ? POINT_BARRIER
                                                   : POINT_MEETING);
}

void receive_result(Lowering *l, const PtxOperand *operand, PtxType type)
{
    ptx_write(&l->emitter, operand, type, next_mail(l, ptx_types[type].bits));
}

/* Names */

static u32 shared_offset(Lowering *l, const PtxVariable *variable)
{
    for (u32 i = 0; i < l->shared.count; i++)
        if (l->shared.items[i].variable == variable)
            return l->shared.items[i].offset;

    u64 offset = round_up(l->kernel->shared_size, variable->alignment);
    if (offset + variable->size > MAX_STATIC_SHARED)
        ptx_refuse(&l->emitter, "with %s, the kernel declares over 1 MiB of shared memory", variable->name);
    l->kernel->shared_size = (u32)(offset + variable->size);
    PUSH(l->emitter.job, l->shared, (SharedVariable){variable, (u32)offset});
    return (u32)offset;
}

static const char *variable_address(Lowering *l, const PtxVariable *variable)
{
    Job *job = l->emitter.job;

    switch (variable->space) {
    case PTX_PARAM: return job_format(job, "%u", variable->offset);
    case PTX_LOCAL: return job_format(job, "t->local_base + %u", variable->offset);
    case PTX_SHARED:
        if (!variable->is_extern && variable->size)
            return job_format(job, "%u", shared_offset(l, variable));
        l->dynamic_alignment = MAX(l->dynamic_alignment, MIN(variable->alignment, MAX_STATIC_SHARED));
        return "DYNAMIC_SHARED";
    default:
        if (variable->is_extern)
            ptx_refuse(&l->emitter, "the variable %s is declared, but defined nowhere", variable->name);
        return job_format(job, "b->variables[%u]", variable->offset);
    }
}

static const char *special_register(Lowering *l, const char *name)
{
    static const struct {
        const char *names, *c; /* $ is the name's position */
        bool is_uniform;       /* along x */
    } specials[] = {
        {"%tid.x", "t->tid[0]"},
        {"%tid.y %tid.z", "t->tid[1 + $]", true},
        {"%ntid.x %ntid.y %ntid.z", "b->ntid[$]", true},
        {"%ctaid.x %ctaid.y %ctaid.z", "b->ctaid[$]", true},
        {"%nctaid.x %nctaid.y %nctaid.z", "b->nctaid[$]", true},
        {"%laneid", "t->index & 31"},
        {"%warpid", "t->index >> 5"},
        {"%nwarpid", "64", true},
        {"%smid", "b->worker", true},
        {"%nsmid", "1024", true},
        {"%lanemask_eq", "1u << (t->index & 31)"},
        {"%lanemask_lt %lanemask_le", "((1u + $) << (t->index & 31)) - 1"},
        {"%lanemask_ge %lanemask_gt", "-((1u + $) << (t->index & 31))"},
        {"%dynamic_smem_size", "b->dynamic_shared_size", true},
        {"%total_smem_size", "b->shared_size", true},
        {"%envreg2 %envreg1", "b->workspace >> 32 * $", true},
        {"%reserved_smem_offset_0 %reserved_smem_offset_1", "RESERVED_SHARED + 64 * $", true},
    };
    Job *job = l->emitter.job;
    int clock = ptx_word_index("%clock_hi %globaltimer_hi %clock %clock64 %globaltimer %globaltimer_lo", name);

    if (clock >= 0 && !l->site.service) {
        l->step.is_pure = false;
        l->step.polls = true;
        l->site.service = SERVICE_CLOCK;
        l->site.mode = strstr(name, "clock") != NULL;
        return job_format(job, "(b->serve(b, t, %u), *(Unaligned *)mail) >> %d", l->program->sites.count,
                          clock < 2 ? 32 : 0);
    }
    for (size_t i = 0; i < COUNT_OF(specials); i++) {
        const char *c = specials[i].c, *dollar = strchr(c, '$');
        int index = ptx_word_index(specials[i].names, name);
        if (index < 0)
            continue;
        l->step.is_pure &= specials[i].is_uniform;
        l->reserves_shared |= strstr(c, "RESERVED") != NULL;
        return dollar ? job_format(job, "%.*s%d%s", (int)(dollar - c), c, index, dollar + 1) : c;
    }
    ptx_refuse(&l->emitter, "%s is neither a declared register nor a special one that is supported", name);
}

static const char *symbol(PtxEmitter *e, const PtxOperand *operand)
{
    Lowering *l = (Lowering *)e;

    if (operand->kind == PTX_SPECIAL)
        return special_register(l, operand->name);
    if (operand->kind == PTX_FUNCTION)
        return job_format(e->job, "%#" PRIx64, sim_function_address(operand->function));
    l->step.is_pure &= operand->variable->space != PTX_LOCAL;
    const char *address = variable_address(l, operand->variable);
    return operand->value ? job_format(e->job, "%s + %#" PRIx64 "ul", address, (u64)operand->value) : address;
}

/* Calls */

Call call_operands(const PtxInstruction *instruction)
{
    const PtxOperand *next = instruction->operands, *end = next + instruction->operand_count;
    Call call = {0};

    if (next < end && next->kind == PTX_LIST)
        call.results = *next++;
    if (next < end)
        call.target = next++;
    if (next < end && next->kind == PTX_LIST)
        call.arguments = *next;
    return call;
}

static bool sizes_match(const PtxOperand *given, const PtxVariables *declared)
{
    for (u32 i = 0; i < given->count && i < declared->count; i++)
        if (given->items[i].variable->size != declared->items[i]->size)
            return false;
    return given->count == declared->count;
}

bool can_take_call(const PtxFunction *function, const Call *call)
{
    return !function->is_entry && sizes_match(&call->arguments, &function->parameters) &&
           (!call->results.count || sizes_match(&call->results, &function->results));
}

static void need_routine(Lowering *l, const PtxFunction *function)
{
    SimProgram *program = l->program;

    if (!program->routine_of[function->index]) {
        program->routine_of[function->index] = program->routines.count;
        PUSH(l->kept, program->routines, (Routine){function});
    }
}

static void lower_builtin_call(Lowering *l, const Call *call)
{
    static const u32 argument_counts[] = {2, 5, 1, 1};
    const char *name = call->target->function->name;
    int which = ptx_word_index("vprintf __assertfail malloc free", name);

    if (which < 0)
        ptx_refuse(&l->emitter, "the function %s is neither defined nor supported", name);
    if (call->arguments.count != argument_counts[which])
        ptx_refuse(&l->emitter, "%s takes %u arguments", name, argument_counts[which]);
    request_service(l, SERVICE_PRINT + which);
}

static void check_parameters(PtxEmitter *e, const PtxOperand *list)
{
    for (u32 i = 0; i < list->count; i++)
        if (list->items[i].kind != PTX_VARIABLE || list->items[i].variable->space != PTX_LOCAL)
            ptx_refuse(e, "a call's arguments and results must be .param variables");
}

static void lower_call(Lowering *l)
{
    PtxEmitter *e = &l->emitter;
    const PtxModule *module = l->program->module;
    Call call = call_operands(e->at);

    if (!call.target)
        ptx_refuse(e, "this call names no function");
    check_parameters(e, &call.results);
    check_parameters(e, &call.arguments);
    if (call.target->kind == PTX_FUNCTION) {
        if (!can_take_call(call.target->function, &call))
            ptx_refuse(e, "this call does not match the declaration of %s", call.target->function->name);
        if (!call.target->function->body) {
            lower_builtin_call(l, &call);
            return;
        }
        need_routine(l, call.target->function);
    } else {
        /* Any kernel of the module may have taken any function's address. */
        for (u32 i = 0; i < module->functions.count; i++)
            if (module->functions.items[i]->body && can_take_call(module->functions.items[i], &call))
                need_routine(l, module->functions.items[i]);
    }
    l->step.polls = l->kernel->has_loop = true;
    post_operand(l, call.target, PTX_U64);
    request_service(l, SERVICE_CALL);
}

/* Control */

/* The target is an instruction's number until the function is done. */
static void jump(Lowering *l, const PtxOperand *label)
{
    if (label->kind != PTX_LABEL)
        ptx_refuse(&l->emitter, "%s needs a label", l->emitter.at->spelling);
    l->step.flow = FLOW_JUMP;
    l->step.target = label->index;
}

static void lower_indexed_branch(Lowering *l)
{
    PtxEmitter *e = &l->emitter;
    const PtxOperand *operands = ptx_operands(e, 2, 2);

    ptx_flag(e, "idx");
    for (u32 i = 0; operands[1].kind == PTX_LIST && i < operands[1].count; i++) {
        l->step.condition = job_format(e->job, "%s == %u", ptx_read_bits(e, operands, PTX_U32), i);
        jump(l, &operands[1].items[i]);
        start_step(l, POINT_NONE);
    }
    request_service(l, SERVICE_TRAP);
}

static bool lower_control(Lowering *l)
{
    PtxEmitter *e = &l->emitter;

    if (ptx_is(e->at, "bra"))
        jump(l, ptx_operands(e, 1, 1));
    else if (ptx_is(e->at, "ret") || ptx_is(e->at, "exit"))
        l->step.flow = ptx_is(e->at, "exit") || e->body->function->is_entry ? FLOW_EXIT : FLOW_RETURN;
    else if (ptx_is(e->at, "call"))
        lower_call(l);
    else if (ptx_is(e->at, "brx"))
        lower_indexed_branch(l);
    else if (ptx_is(e->at, "trap") || ptx_is(e->at, "brkpt"))
        request_service(l, SERVICE_TRAP);
    else if (ptx_is(e->at, "nanosleep"))
        l->step.polls = true;
    else if (ptx_is(e->at, "setmaxnreg"))
        ptx_flag(e, "inc dec sync aligned");
    else if (ptx_is(e->at, "griddepcontrol")) /* launches never overlap on a stream */
        ptx_flag(e, "wait launch_dependents");
    else
        return false;
    ptx_flag(e, "uni");
    return true;
}

/* One step takes the guard as its condition. Several are jumped over. */
static void apply_guard(Lowering *l, u32 first, u32 next_instruction)
{
    PtxEmitter *e = &l->emitter;
    const char *guard = ptx_read_bits(e, e->at->guard, PTX_PRED);
    Step *step = &l->steps.items[first];

    if (l->steps.count == first + 1) {
        step->condition = guard;
        PUSH(e->job, step->reads, e->at->guard->index);
        return;
    }
    PUSH(e->job, l->steps, (Step){0});
    step = &l->steps.items[first];
    memmove(step + 1, step, (l->steps.count - 1 - first) * sizeof *step);
    *step = (Step){.site = step[1].site,
                   .condition = job_format(e->job, "!%s", guard),
                   .code = "",
                   .reads = e->reads,
                   .flow = FLOW_JUMP,
                   .target = next_instruction,
                   .point_kind = step[1].point_kind};
    step[1].point_kind = POINT_NONE;
}

static void lower_instruction(Lowering *l, u32 index)
{
    PtxEmitter *e = &l->emitter;
    const PtxInstruction *instruction = &e->body->instructions.items[index];
    u32 first = l->steps.count;

    ptx_begin(e, instruction);
    l->site = (Site){instruction};
    l->step = (Step){instruction, .is_pure = true};
    l->mail_words = 0;
    if (!ptx_emit_arithmetic(e)) {
        l->step.is_pure = false;
        if (!lower_memory(l) && !lower_control(l) && !lower_cooperation(l) && !lower_matrix(l))
            ptx_unsupported(e);
    }
    ptx_end(e);
    end_step(l);
    if (instruction->guard)
        apply_guard(l, first, index + 1);
    PUSH(l->kept, l->program->sites, l->site);
}

static void lower_body(Lowering *l)
{
    const PtxBody *body = l->emitter.body;
    u32 *first_step = NEW_ARRAY(l->emitter.job, u32, body->instructions.count);

    /* The entry is a step of its own, so that a loop at the very start does not return to a point. */
    l->steps = (Steps){0};
    PUSH(l->emitter.job, l->steps, (Step){.site = l->program->sites.count, .code = "", .point_kind = POINT_PASS});
    for (u32 i = 0; i < body->instructions.count; i++) {
        first_step[i] = l->steps.count;
        lower_instruction(l, i);
    }
    for (u32 i = 0; i < l->steps.count; i++) {
        Step *step = &l->steps.items[i];
        if (step->flow == FLOW_JUMP) {
            step->target = first_step[step->target];
            l->steps.items[step->target].is_target = true;
            l->kernel->has_loop |= step->target <= i;
        }
    }
}

static void translate_routine(Lowering *l, u32 index, Text *out)
{
    SimProgram *program = l->program;
    PtxEmitter *e = &l->emitter;
    u32 site_count = program->sites.count, window_count = program->window_count;

    e->body = ptx_parse_body(l->kept, program->module, program->routines.items[index].function);
    e->bits_matter = NEW_ARRAY(e->job, bool, e->body->register_bits.count);
    /* The first pass only learns which results need the GPU's own NaN. */
    for (int pass = 0; pass < 2; pass++) {
        e->bits_are_known = pass;
        program->sites.count = site_count;
        program->window_count = window_count;
        lower_body(l);
    }
    Routine *routine = &program->routines.items[index];
    routine->local_size = (u32)round_up(e->body->local_size, PTX_PARAMETER_SLOT);
    l->kernel->instructions += e->body->instructions.count;
    write_regions(l, routine, out);
}

static void write_source(Lowering *l, const char *regions)
{
    SimProgram *program = l->program;
    SimKernel *kernel = l->kernel;
    u32 reserved = (u32)round_up(kernel->shared_size, 16);
    Text source = {l->emitter.job};

    program->static_shared_end = l->reserves_shared ? reserved + RESERVED_SHARED : kernel->shared_size;
    program->dynamic_shared_start = (u32)round_up(program->static_shared_end, l->dynamic_alignment);
    ptx_support(&source);
    text_add(&source, embedded_file("sim/support/block.h"));
    if (kernel->vector_loops)
        text_add(&source, embedded_file("sim/support/row.h"));
    text_format(&source, "\nenum { RESERVED_SHARED = %u, DYNAMIC_SHARED = %u };\n", reserved,
                program->dynamic_shared_start);
    text_add(&source, regions);
    text_add(&source, "\nRegion *const regions[] = {0, 0");
    for (u32 i = ENTRY_POINT; i < program->points.count; i++)
        text_format(&source, ", region%u", i);
    text_add(&source, "};\n");
    kernel->source = job_string(l->kept, source.chars, source.length);
}

typedef struct Translation {
    Lowering lowering;
    const PtxModule *module;
    const PtxFunction *entry;
} Translation;

static void translate_kernel(Job *kept, void *argument)
{
    Translation *translation = argument;
    Lowering *l = &translation->lowering;
    SimProgram *program = l->program = NEW(kept, SimProgram);
    Text regions = {l->emitter.job};

    l->kernel = NEW(kept, SimKernel);
    l->kernel->program = program;
    program->module = translation->module;
    program->routine_of = NEW_ARRAY(kept, u32, program->module->functions.count);
    PUSH(kept, program->points, (Point){POINT_EXIT});
    PUSH(kept, program->points, (Point){POINT_RETURN});
    PUSH(kept, program->routines, (Routine){translation->entry});
    for (u32 i = 0; i < program->routines.count; i++)
        translate_routine(l, i, &regions);
    l->kernel->local_size = program->routines.items[0].local_size;
    write_source(l, regions.chars);
}

/* Both jobs must be running, since either may fail. */
static void enter_kept_job(Job *scratch, void *argument)
{
    Translation *translation = argument;
    eft_status status = job_run(translation->lowering.kept, translate_kernel, translation);

    if (status != EFT_OK)
        fail(scratch, status, "%s", eft_error_message());
}

eft_status sim_translate(Job *job, const PtxModule *module, const PtxFunction *entry, const SimKernel **kernel)
{
    Job scratch = {0};
    Translation translation = {{{&scratch, .symbol = symbol}, job, .dynamic_alignment = 16}, module, entry};
    eft_status status = job_run(&scratch, enter_kept_job, &translation);

    job_free(&scratch);
    if (status == EFT_OK)
        *kernel = translation.lowering.kernel;
    else
        job_free(job);
    return status;
}
