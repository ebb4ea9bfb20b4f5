/* A second path through a small region, which runs a span of threads as one loop that the C compiler vectorises.
 *
 * A span lies in one row of the block, so its threads differ only in tid.x. Over it, a register is either affine (the
 * first thread's value plus a constant stride for each thread; uniform if that is 0) or varying. A probe computes the
 * affine ones for the first thread and follows that thread's branches, shortening the span at each comparison to the
 * threads that agree. At the end of each trace it proves, from the span's two ends, that every access is valid, and
 * then a loop does the trace with no branch and no check. The probe changes nothing, so wherever it meets a loop, a
 * varying branch or address, or a bad access, the span simply takes the ordinary path.
 *
 * Whether a saved register is affine is guessed here, and unless that is certain, checked as the code runs. */
#include "sim/lower.h"

#include <inttypes.h>
#include <string.h>

/* Each loop costs the C compiler some 20 ms. */
enum { MAX_LOOPS = 8, MAX_FORKS = 24, MAX_STRIDE = 1 << 20 };

/* Strides that are not numbers. */
#define VARYING INT64_MIN
#define UNSEEN INT64_MAX

/* Accesses of one size, at constant distances from one value. */
typedef struct Group {
    const Step *first;
    s64 stride, low, high;
    bool is_open; /* its register has not changed since */
} Group;

/* The state along one trace. */
typedef struct Trace {
    s64 *strides; /* by register */
    bool *is_written, *is_input;
    bool *is_visited; /* by step */
    LIST(Group) groups;
    Text loop;
} Trace;

typedef struct Tracer {
    Lowering *l;
    PtxEmitter *e;
    const Frame *frame;
    u32 register_count, forks;
    Text probe;
} Tracer;

static int bits_of(const Tracer *t, u32 r)
{
    return t->e->body->register_bits.items[r];
}

static const Site *site_of(const Tracer *t, const Step *step)
{
    return &t->l->program->sites.items[step->site];
}

/* Strides */

static s64 stride_of(const s64 *strides, const PtxOperand *operand)
{
    switch (operand->kind) {
    case PTX_REGISTER: return strides[operand->index];
    case PTX_INTEGER: return 0;
    case PTX_VARIABLE: return operand->variable->space == PTX_LOCAL ? VARYING : 0;
    case PTX_SPECIAL: return strcmp(operand->name, "%tid.x") ? VARYING : 1;
    default: return VARYING;
    }
}

static void require(Tracer *t, const char *condition)
{
    text_format(&t->probe, "if (!(%s)) return ~last;\n", condition);
}

static void require_no_wrap(Tracer *t, const s64 *strides, const PtxOperand *operand, PtxType type)
{
    if (stride_of(strides, operand))
        require(t,
                job_format(t->e->job, "never_wraps(%s, %" PRId64 ", last, %d, %d)", ptx_read_bits(t->e, operand, type),
                           stride_of(strides, operand), ptx_types[type].bits, ptx_types[type].class == PTX_SIGNED));
}

/* Shortens the span to the threads for which the comparison comes out as for the first. */
static void require_alike(Tracer *t, const s64 *strides, const PtxInstruction *at)
{
    static const char *const other_tests[] = {"gt le hi ls", "lt ge lo hs"};
    PtxType type = at->types[0];

    for (int i = 0; i < 2; i++)
        require_no_wrap(t, strides, &at->operands[1 + i], type);
    for (int i = 0; i < 2; i++) {
        const PtxOperand *a = &at->operands[1 + i], *b = &at->operands[2 - i];
        s64 stride = stride_of(strides, a) - stride_of(strides, b);
        if (stride && !ptx_flag(t->e, other_tests[i]))
            text_format(&t->probe, "last = last_alike((s128)%s - %s, %" PRId64 ", last);\n", ptx_read(t->e, a, type),
                        ptx_read(t->e, b, type), stride);
    }
}

/* Of a product, a mask or a shift, in which one operand must be uniform. */
static s64 scaled_stride(Tracer *t, const s64 *strides, const PtxInstruction *at)
{
    PtxType type = at->types[0];
    const PtxOperand *a = &at->operands[1], *b = a + 1;
    const PtxOperand *moving = stride_of(strides, a) ? a : b, *fixed = moving == a ? b : a;
    s64 stride = stride_of(strides, moving);
    int bits = ptx_types[type].bits;

    if (stride_of(strides, fixed))
        return VARYING;
    if (ptx_is(at, "and") || ptx_is(at, "or") || ptx_is(at, "xor")) {
        require(t, job_format(t->e->job, "!(varying_bits(%s, %" PRId64 ", last, %d) & %s%s)",
                              ptx_read_bits(t->e, moving, type), stride, bits, ptx_is(at, "and") ? "~" : "",
                              ptx_read_bits(t->e, fixed, type)));
        return stride;
    }
    s64 factor = extend(fixed->value, bits, ptx_types[type].class == PTX_SIGNED);
    if (stride && (fixed->kind != PTX_INTEGER || factor < -MAX_STRIDE || factor > MAX_STRIDE))
        return VARYING;
    if (ptx_is(at, "shl"))
        return fixed == b && (u64)factor < 20 ? stride * (1 << factor) : VARYING;
    if (!ptx_is(at, "mul") && !ptx_is(at, "mad"))
        return VARYING;
    if (ptx_has(at, "wide"))
        require_no_wrap(t, strides, moving, type);
    return (stride ? stride * factor : 0) + (ptx_is(at, "mad") ? stride_of(strides, b + 1) : 0);
}

/* Whether it computes one register of its own width from affine integers. */
static bool is_on_integers(const Tracer *t, const s64 *strides, const Step *step)
{
    const PtxInstruction *at = step->instruction;
    const PtxTypeInfo *type = &ptx_types[at->types[0]];

    if (step->writes.count != 1 || at->operand_count < 2 || at->operands->kind != PTX_REGISTER || type->half ||
        !(type->class & (PTX_BITS | PTX_UNSIGNED | PTX_SIGNED)) || type->bits < 32 || type->bits > 64)
        return false;
    for (u32 i = 1; i < at->operand_count; i++)
        if (stride_of(strides, &at->operands[i]) == VARYING)
            return false;
    return ptx_is(at, "setp") || bits_of(t, at->operands->index) == type->bits << ptx_has(at, "wide");
}

static s64 integer_stride(Tracer *t, const s64 *strides, const PtxInstruction *at)
{
    const PtxOperand *a = &at->operands[1];

    if (ptx_is(at, "setp")) {
        require_alike(t, strides, at);
        return 0;
    }
    if (ptx_is(at, "mov") || ptx_is(at, "cvta"))
        return stride_of(strides, a);
    if (ptx_is(at, "cvt")) {
        const PtxTypeInfo *from = &ptx_types[at->types[1]];
        if (at->modifier_count || from->class == PTX_FLOAT || from->bits < 32)
            return VARYING;
        if (ptx_types[at->types[0]].bits > from->bits)
            require_no_wrap(t, strides, a, at->types[1]);
        return stride_of(strides, a);
    }
    if (at->operand_count < 3 || at->modifier_count > (ptx_has(at, "lo") || ptx_has(at, "wide")))
        return VARYING;
    if (ptx_is(at, "add") || ptx_is(at, "sub"))
        return stride_of(strides, a) + (ptx_is(at, "add") ? 1 : -1) * stride_of(strides, a + 1);
    return scaled_stride(t, strides, at);
}

static bool reads_tid_x(const Step *step)
{
    const PtxInstruction *at = step->instruction;

    return at && (ptx_is(at, "mov") || ptx_is(at, "cvt")) && at->operands[1].kind == PTX_SPECIAL &&
           !strcmp(at->operands[1].name, "%tid.x");
}

/* The stride of what a step writes. Whatever that depends on is added to the probe. */
static s64 result_stride(Tracer *t, const s64 *strides, const Step *step)
{
    bool is_uniform = step->is_pure;

    if (!step->is_pure && !reads_tid_x(step))
        return VARYING;
    for (u32 i = 0; i < step->reads.count; i++)
        is_uniform &= strides[step->reads.items[i]] == 0;
    if (is_uniform)
        return 0;
    if (step->condition || !is_on_integers(t, strides, step))
        return VARYING;
    ptx_begin(t->e, step->instruction);
    s64 stride = integer_stride(t, strides, step->instruction);
    return stride < -MAX_STRIDE || stride > MAX_STRIDE ? VARYING : stride;
}

/* A register is guessed to be affine if all of its definitions give it one stride. */
static s64 *guess_strides(Tracer *t)
{
    s64 *strides = NEW_ARRAY(t->e->job, s64, t->register_count);

    for (u32 r = 0; r < t->register_count; r++)
        strides[r] = UNSEEN;
    for (bool changed = true; changed;) {
        changed = false;
        for (const Step *step = t->l->steps.items; step < t->l->steps.items + t->l->steps.count; step++) {
            bool is_ready = true;
            for (u32 i = 0; i < step->reads.count; i++)
                is_ready &= strides[step->reads.items[i]] != UNSEEN;
            for (u32 i = 0; is_ready && i < step->writes.count; i++) {
                s64 *known = &strides[step->writes.items[i]], stride = result_stride(t, strides, step);
                stride = *known == UNSEEN || *known == stride ? stride : VARYING;
                changed |= stride != *known;
                *known = stride;
            }
        }
    }
    for (u32 r = 0; r < t->register_count; r++)
        if (strides[r] == UNSEEN || (bits_of(t, r) != 32 && bits_of(t, r) != 64))
            strides[r] = VARYING;
    return strides;
}

/* A guess needs no check if the register has one definition, which every thread does once, from others like it and with
 * no condition for the probe. */
static bool *prove_strides(Tracer *t, const s64 *strides)
{
    const Steps *steps = &t->l->steps;
    bool *is_proven = NEW_ARRAY(t->e->job, bool, t->register_count);
    bool *is_jumped = NEW_ARRAY(t->e->job, bool, steps->count);
    u32 *definitions = NEW_ARRAY(t->e->job, u32, t->register_count);

    for (u32 i = 0; i < steps->count; i++) {
        const Step *step = &steps->items[i];
        for (u32 j = 0; j < step->writes.count; j++)
            definitions[step->writes.items[j]]++;
        if (step->flow == FLOW_JUMP &&
            (steps->items[step->target].flow != FLOW_EXIT || steps->items[step->target].condition))
            for (u32 j = MIN(i, step->target); j < MAX(i, step->target); j++)
                is_jumped[j] = true;
    }
    for (u32 i = 0; i < steps->count; i++) {
        const Step *step = &steps->items[i];
        size_t length = t->probe.length;
        bool is_sure = !is_jumped[i] && !step->condition && step->writes.count == 1;
        for (u32 j = 0; j < step->reads.count; j++)
            is_sure &= is_proven[step->reads.items[j]];
        if (is_sure && definitions[*step->writes.items] == 1 && strides[*step->writes.items] != VARYING)
            is_proven[*step->writes.items] = result_stride(t, strides, step) != VARYING && t->probe.length == length;
    }
    return is_proven;
}

/* Traces */

static Trace copy_trace(const Tracer *t, const Trace *from)
{
    Job *job = t->e->job;
    Trace to = {.strides = job_copy(job, from->strides, t->register_count * sizeof(s64)),
                .is_written = job_copy(job, from->is_written, t->register_count),
                .is_input = job_copy(job, from->is_input, t->register_count),
                .is_visited = job_copy(job, from->is_visited, t->l->steps.count),
                .loop = {job}};

    for (u32 i = 0; i < from->groups.count; i++)
        PUSH(job, to.groups, from->groups.items[i]);
    text_add(&to.loop, text_string(&from->loop));
    return to;
}

static bool joins(const Tracer *t, const Group *group, const Step *step)
{
    const Site *a = site_of(t, group->first), *b = site_of(t, step);
    const PtxOperand *first = group->first->address_operand, *address = step->address_operand;
    s64 distance = (s64)((u64)address->value - first->value);

    return group->is_open && first->kind == PTX_REGISTER && address->kind == PTX_REGISTER &&
           first->index == address->index && a->space == b->space && a->size == b->size &&
           (a->writes == b->writes || a->space == PTX_SHARED) && distance % a->size == 0 && distance > -MAX_STRIDE &&
           distance < MAX_STRIDE;
}

static bool trace_access(Tracer *t, Trace *trace, const Step *step)
{
    const Site *site = site_of(t, step);
    const PtxOperand *address = step->address_operand;
    s64 stride = stride_of(trace->strides, address);
    u32 index = 0;

    if (!step->is_plain || site->space == PTX_LOCAL || stride == VARYING || stride % site->size ||
        (site->space != PTX_SHARED && address->kind == PTX_REGISTER && bits_of(t, address->index) != 64) ||
        (step->condition && stride_of(trace->strides, step->instruction->guard)))
        return false;
    if (step->condition)
        require(t, step->condition);
    while (index < trace->groups.count && !joins(t, &trace->groups.items[index], step))
        index++;
    if (index == trace->groups.count) {
        PUSH(t->e->job, trace->groups, (Group){step, stride, .is_open = true});
        text_format(&t->probe, "const u64 address%u = %s;\n", index, step->address);
    }
    Group *group = &trace->groups.items[index];
    s64 distance = (s64)((u64)address->value - group->first->address_operand->value);
    group->low = MIN(group->low, distance);
    group->high = MAX(group->high, distance);
    text_format(&trace->loop, "p = row%u + %" PRId64 " + x * %" PRId64 "; %s\n", index, distance, stride, step->code);
    return true;
}

/* For a step that does not branch. */
static bool trace_step(Tracer *t, Trace *trace, const Step *step)
{
    const char *condition = step->condition ? step->condition : "1";
    s64 stride = VARYING;

    if (step->address) {
        if (!trace_access(t, trace, step))
            return false;
    } else if (step->is_pure || reads_tid_x(step)) {
        /* A skipped step leaves the old value. */
        stride = step->condition ? VARYING : result_stride(t, trace->strides, step);
        text_format(&trace->loop, "if (%s) { %s }\n", condition, step->code);
    } else {
        return !*step->code;
    }
    if (stride != VARYING)
        text_format(&t->probe, "%s\n", step->code);
    for (u32 i = 0; i < step->writes.count; i++) {
        u32 r = step->writes.items[i];
        trace->is_input[r] |= step->condition && !trace->is_written[r];
        trace->is_written[r] = true;
        trace->strides[r] = stride;
        for (Group *group = trace->groups.items; group < trace->groups.items + trace->groups.count; group++)
            group->is_open &= group->first->address_operand->index != r;
    }
    return true;
}

static void check_group(Tracer *t, const Group *group, u32 index)
{
    const Site *site = site_of(t, group->first);
    const char *range = job_format(t->e->job, "address%u + %" PRId64 ", %" PRId64 ", %" PRId64 ", last", index,
                                   group->low, group->high - group->low, group->stride);

    if (site->space == PTX_SHARED)
        text_format(&t->probe, "u8 *row%u = shared_row(b, %s, %d);\n", index, range, trailing_zeros(site->size));
    else
        text_format(&t->probe, "u8 *row%u = global_row(b, %u, %s, %u, %d);\n", index, group->first->site, range,
                    site->window, trailing_zeros(site->size));
    text_format(&t->probe, "if (!row%u) return ~last;\nrow%u -= %" PRId64 ";\n", index, index, group->low);
}

/* The trace has reached `point`, which starts at `end` unless it is the exit. */
static void write_loop(Tracer *t, const Trace *trace, u32 start, const Step *end, u32 point)
{
    const s64 *guessed = t->l->guessed_strides;
    Text before = {t->e->job}, after = {t->e->job};

    for (u32 r = 0; r < t->register_count; r++) {
        const char *type = ptx_c_type(bits_of(t, r)), *column = saved_register(t->frame, r);
        bool is_saved = trace->is_input[r] && is_live(t->frame, start, r);
        if (is_saved && guessed[r] != VARYING) {
            if (!t->l->is_proven[r])
                require(t, job_format(t->e->job, "is_affine_%s(&%s, %" PRId64 ", last)", type, column, guessed[r]));
            text_format(&before, "%s r%u = first%u + x * %" PRId64 ";\n", type, r, r, guessed[r]);
        } else if (trace->is_input[r] || trace->is_written[r]) {
            text_format(&before, "%s r%u = %s;\n", type, r, is_saved ? column : "0");
        }
        if (end && trace->is_written[r] && is_live(t->frame, (u32)(end - t->l->steps.items), r))
            text_format(&after, "%s = r%u;\n", column, r);
    }
    for (u32 i = 0; i < trace->groups.count; i++)
        check_group(t, &trace->groups.items[i], i);
    /* A kernel of one region is never asked where its threads are. */
    if (t->l->program->points.count > ENTRY_POINT + 1)
        text_format(&after, "points[x] = %u;\n", point);
    text_format(
        &t->probe,
        "const Thread origin = *t;\n"
        "for (s64 x = 0; x <= last; x++) {\nconst s64 i = first + x;\n"
        "const Thread *t = &(Thread){.tid = {origin.tid[0] + x, origin.tid[1], origin.tid[2]}};\nu8 *p;\n%s%s%s}\n"
        "return last + 1;\n",
        text_string(&before), text_string(&trace->loop), text_string(&after));
    t->l->kernel->vector_loops += trace->groups.count > 0;
}

/* Writes the probe from step `i` on, as statements that return. */
static void follow(Tracer *t, Trace *trace, u32 start, u32 i)
{
    const Step *steps = t->l->steps.items;

    while (t->l->kernel->vector_loops < MAX_LOOPS) {
        const Step *step = &steps[i];

        if (step->point_kind && (i != start || trace->is_visited[i])) {
            write_loop(t, trace, start, step, step->point);
            return;
        }
        if (trace->is_visited[i])
            break;
        trace->is_visited[i] = true;
        for (u32 j = 0; j < step->reads.count; j++)
            trace->is_input[step->reads.items[j]] |= !trace->is_written[step->reads.items[j]];
        if (step->flow == FLOW_NEXT) {
            if (!trace_step(t, trace, step))
                break;
            i++;
            continue;
        }
        if (step->condition) {
            if (step->reads.count != 1 || trace->strides[*step->reads.items] || ++t->forks > MAX_FORKS)
                break;
            Trace other = copy_trace(t, trace);
            text_format(&t->probe, "if (!(%s)) {\n", step->condition);
            follow(t, &other, start, i + 1);
            text_add(&t->probe, "}\n");
        }
        if (step->flow == FLOW_EXIT) {
            write_loop(t, trace, start, NULL, EXIT_POINT);
            return;
        }
        i = step->target;
    }
    text_add(&t->probe, "return ~last;\n");
}

void write_vector_path(Lowering *l, const Frame *frame, u32 start, Text *out)
{
    Job *job = l->emitter.job;
    u32 count = l->emitter.body->register_bits.count, point = l->steps.items[start].point,
        loops = l->kernel->vector_loops;
    Tracer t = {l, &l->emitter, frame, count, .probe = {job}};

    if (!l->guessed_strides) {
        l->guessed_strides = guess_strides(&t);
        l->is_proven = prove_strides(&t, l->guessed_strides);
    }
    t.probe = (Text){job};
    Trace trace = {NEW_ARRAY(job, s64, count), NEW_ARRAY(job, bool, count), NEW_ARRAY(job, bool, count),
                   NEW_ARRAY(job, bool, l->steps.count), .loop = {job}};
    for (u32 r = 0; r < count; r++) {
        const char *type = ptx_c_type(bits_of(&t, r));
        trace.strides[r] = is_live(frame, start, r) ? l->guessed_strides[r] : VARYING;
        text_format(&t.probe, "%s r%u;\n", type, r);
        if (trace.strides[r] != VARYING)
            text_format(&t.probe, "const %s first%u = r%u = %s;\n", type, r, r, saved_register(frame, r));
    }
    follow(&t, &trace, start, start);
    if (l->kernel->vector_loops == loops)
        return;
    text_format(
        out,
        "\n#ifdef VECTORS\n"
        "static inline s32 span%u(Block *restrict b, u8 *restrict f, u32 *restrict points, u32 first, u32 last)\n"
        "{\nconst s64 i = first;\nconst Thread *t = &b->threads[i];\n%s}\n\n"
        "static void rows%u(Block *b, u32 first, u32 last)\n{\nrun_rows(b, first, last, span%u, region%u);\n}\n"
        "#define region%u rows%u\n#endif\n",
        point, t.probe.chars, point, point, point, point, point);
}
