/* Prints the thread's program as PTX, with a virtual register for each value and for each slot.
 *
 * i1 lives in a predicate and f16 in a 16-bit register. All else under 32 bits lives in a 32-bit one, extended by its
 * sign if it has one. In a template $0 is the result and $1 and up are the operands; $t is the first operand's
 * arithmetic type, $r the result's, and $b the type of the result's register. */
#include "gpu/buffer.h"
#include "opt/opt.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct Template {
    const char *integer, *real;
    bool may_overflow; /* a narrow type's range */
} Template;

/* An explicit .rn also keeps the assembler from contracting. */
static const Template templates[] = {
    [OP_ADD] = {"add.$t $0, $1, $2;", "add.rn.$t $0, $1, $2;", true},
    [OP_SUB] = {"sub.$t $0, $1, $2;", "sub.rn.$t $0, $1, $2;", true},
    [OP_MUL] = {"mul.lo.$t $0, $1, $2;", "mul.rn.$t $0, $1, $2;", true},
    [OP_DIV] = {"div.$t $0, $1, $2;", "div.rn.$t $0, $1, $2;", true},
    [OP_MIN] = {"min.$t $0, $1, $2;", "min.$t $0, $1, $2;"},
    [OP_MAX] = {"max.$t $0, $1, $2;", "max.$t $0, $1, $2;"},
    [OP_NEG] = {"sub.$t $0, 0, $1;", "neg.$t $0, $1;", true},
    [OP_ABS] = {"abs.$t $0, $1;", "abs.$t $0, $1;", true},
    [OP_EQ] = {"setp.eq.$t $0, $1, $2;", "setp.eq.$t $0, $1, $2;"},
    [OP_NE] = {"setp.ne.$t $0, $1, $2;", "setp.neu.$t $0, $1, $2;"},
    [OP_LT] = {"setp.lt.$t $0, $1, $2;", "setp.lt.$t $0, $1, $2;"},
    [OP_LE] = {"setp.le.$t $0, $1, $2;", "setp.le.$t $0, $1, $2;"},
    [OP_REM] = {"rem.$t $0, $1, $2;"},
    [OP_MUL_HIGH] = {"mul.hi.$t $0, $1, $2;"},
    [OP_AND] = {"and.$b $0, $1, $2;"},
    [OP_OR] = {"or.$b $0, $1, $2;"},
    [OP_XOR] = {"xor.$b $0, $1, $2;"},
    [OP_SHL] = {"shl.$b $0, $1, $2;", NULL, true},
    [OP_SHR] = {"shr.$t $0, $1, $2;"},
    [OP_FMA] = {NULL, "fma.rn.$t $0, $1, $2, $3;"},
    [OP_SQRT] = {NULL, "sqrt.rn.$t $0, $1;"},
    [OP_FLOOR] = {NULL, "cvt.rmi.$t.$t $0, $1;"},
    [OP_CEIL] = {NULL, "cvt.rpi.$t.$t $0, $1;"},
    [OP_TRUNC] = {NULL, "cvt.rzi.$t.$t $0, $1;"},
    [OP_RINT] = {NULL, "cvt.rni.$t.$t $0, $1;"},
    [OP_FAST_DIV] = {NULL, "div.full.f32 $0, $1, $2;"},
    [OP_FAST_SQRT] = {NULL, "sqrt.approx.ftz.f32 $0, $1;"},
    [OP_FAST_RSQRT] = {NULL, "rsqrt.approx.ftz.f32 $0, $1;"},
    [OP_FAST_EXP2] = {NULL, "ex2.approx.ftz.f32 $0, $1;"},
    [OP_GRADUAL_EXP2] = {NULL, "ex2.approx.f32 $0, $1;"},
    [OP_SELECT] = {"selp.$r $0, $2, $3, $1;"},
};

typedef enum Class { PREDICATE, HALF, WORD, DOUBLE_WORD, CLASS_COUNT } Class;

static const struct {
    const char *type, *prefix;
} classes[] = {{"pred", "%p"}, {"b16", "%h"}, {"b32", "%r"}, {"b64", "%d"}};

typedef struct Printer {
    const Func *f;
    Text body;
    const bool *is_live;
    const char **names;
    uint32_t *uses;
    Ref *loops; /* the innermost one around each instruction */
    uint32_t counts[CLASS_COUNT];
    LIST(const char *) paths;
    const Place *place;
    int depth;
} Printer;

static Class class_of(Elem elem)
{
    return elem == I1 ? PREDICATE : elem == F16 ? HALF : elem_width(elem) == 64 ? DOUBLE_WORD : WORD;
}

static const char *arithmetic_type(Elem elem)
{
    if (elem == F16 || elem == F32 || elem == F64)
        return elem == F16 ? "b16" : elem == F32 ? "f32" : "f64";
    return elem_width(elem) == 64 ? (is_signed(elem) ? "s64" : "u64") : is_signed(elem) ? "s32" : "u32";
}

static const char *new_register(Printer *p, Elem elem)
{
    return job_format(p->f->job, "%s%u", classes[class_of(elem)].prefix, p->counts[class_of(elem)]++);
}

static const char *literal(Job *job, const Inst *in)
{
    if (in->elem == F32 || in->elem == F64)
        return job_format(job, in->elem == F32 ? "0f%08" PRIX64 : "0d%016" PRIX64, in->bits);
    int64_t value = bits_to_integer(in->elem, in->bits);
    return job_format(job, value == (int32_t)value ? "%" PRId64 : "0x%" PRIx64, value);
}

static const char *name(Printer *p, Ref ref)
{
    const Inst *in = inst(p->f, ref);

    if (!p->names[ref])
        p->names[ref] = in->op == OP_CONST ? literal(p->f->job, in) : new_register(p, in->elem);
    return p->names[ref];
}

static void indent(Printer *p)
{
    text_append(&p->body, "                                ", 2 * (size_t)MIN(p->depth + 1, 16));
}

PRINTF_LIKE(2, 3) static void line(Printer *p, const char *format, ...)
{
    va_list arguments;

    indent(p);
    va_start(arguments, format);
    text_vformat(&p->body, format, arguments);
    va_end(arguments);
    text_add(&p->body, "\n");
}

static const char *move(Printer *p, Elem elem, const char *to, const char *from)
{
    line(p, "mov.%s %s, %s;", classes[class_of(elem)].type, to, from);
    return to;
}

/* The results are `count` values from `first` on. */
static void expand(Printer *p, const char *text, const Inst *in, Ref first, uint32_t count)
{
    indent(p);
    for (;;) {
        size_t plain = strcspn(text, "$\n");
        text_append(&p->body, text, plain);
        text += plain;
        if (*text != '$') {
            text_add(&p->body, "\n");
            if (!*text++)
                return;
            indent(p);
        } else if (text[1] == '$') {
            text_add(&p->body, "$");
            text += 2;
        } else if (text[1] == 'b' || text[1] == 't' || text[1] == 'r') {
            Elem elem = inst(p->f, text[1] == 't' ? in->args[0] : first)->elem;
            text_add(&p->body, text[1] == 'b' ? classes[class_of(elem)].type : arithmetic_type(elem));
            text += 2;
        } else {
            uint32_t number = strtoul(text + 1, (char **)&text, 10);
            text_add(&p->body, name(p, number < count ? first + number : in->args[number - count]));
        }
    }
}

/* NULL if the bits in the register stay as they are. */
static const char *conversion(Op op, Elem from, Elem to)
{
    if (from == I1)
        return "selp.$r $0, 1, 0, $1;";
    if (op == OP_BITCAST && (from == F16 || to == F16))
        return from == F16 ? "cvt.u32.u16 $0, $1;" : "cvt.u16.u32 $0, $1;";
    if (op == OP_BITCAST || (is_integer(from) && is_integer(to)))
        return class_of(from) == class_of(to) ? NULL : "cvt.$r.$t $0, $1;";
    if (from == BF16 || to == BF16)
        return from == BF16 ? "shl.b32 $0, $1, 16;" : "cvt.rn.bf16x2.f32 $0, 0f00000000, $1;";
    if (from == F16 || to == F16)
        return from == F16 ? "cvt.f32.f16 $0, $1;" : "cvt.rn.f16.f32 $0, $1;";
    return is_integer(to) ? "cvt.rzi.$r.$t $0, $1;" : from == F32 ? "cvt.f64.f32 $0, $1;" : "cvt.rn.$r.$t $0, $1;";
}

static const char *value_template(Printer *p, const Inst *in)
{
    Job *job = p->f->job;
    const Inst *first = inst(p->f, in->count ? in->args[0] : 0),
               *last = inst(p->f, in->count ? in->args[in->count - 1] : 0);
    int width = elem_width(in->elem);

    switch (in->op) {
    case OP_PURE_ASM: return in->assembly.text;
    case OP_PARAM:
        return job_format(job, "ld.param.%c%d $0, [param%u];",
                          is_signed(in->elem)    ? 's'
                          : is_integer(in->elem) ? 'u'
                                                 : 'b',
                          width, in->index);
    case OP_PROGRAM_ID: return job_format(job, "mov.u32 $0, %%ctaid.%c;", 'x' + in->index);
    case OP_PROGRAM_COUNT: return job_format(job, "mov.u32 $0, %%nctaid.%c;", 'x' + in->index);
    case OP_CAST:
    case OP_BITCAST: return conversion(in->op, first->elem, in->elem);
    case OP_OFFSET:
        if (last->elem == I64 && in->scale == 1)
            return "add.s64 $0, $1, $2;";
        return job_format(job, "mad.%s $0, $2, %" PRId64 ", $1;", last->elem == I64 ? "lo.s64" : "wide.s32", in->scale);
    default: break;
    }
    if (in->op == OP_SELECT && in->elem == I1)
        return "@$1 mov.pred $0, $2;\n@!$1 mov.pred $0, $3;";
    if ((in->op == OP_SHL || in->op == OP_SHR) && width == 64) {
        const char *opcode = in->op == OP_SHL ? "shl.b64" : "shr.$t";
        if (last->op == OP_CONST)
            return job_format(job, "%s $0, $1, %d;", opcode, (int)last->bits);
        const char *count = new_register(p, U32);
        return job_format(job, "cvt.u32.u64 %s, $2;\n%s $0, $1, %s;", count, opcode, count);
    }
    return is_float(first->elem) ? templates[in->op].real : templates[in->op].integer;
}

static bool leaves_range(const Func *f, const Inst *in)
{
    if (class_of(in->elem) != WORD || elem_width(in->elem) == 32 || !op_is(in->op, ELEMENTWISE))
        return false;
    if (in->op != OP_CAST && in->op != OP_BITCAST)
        return templates[in->op].may_overflow;

    Elem from = inst(f, in->args[0])->elem;
    bool fits = is_signed(from) == is_signed(in->elem) ? elem_width(from) <= elem_width(in->elem)
                                                       : !is_signed(from) && elem_width(from) < elem_width(in->elem);
    return !fits && !(in->op == OP_CAST && is_float(from));
}

/* Whether nothing else wants what is in the operand's register, in this round or a later one. */
static bool is_last_use(const Printer *p, Ref operand, Ref user)
{
    Op op = inst(p->f, operand)->op;
    bool has_own_register = op != OP_CONST && op != OP_CAST && op != OP_BITCAST && op != OP_COUNTER;

    return has_own_register && p->uses[operand] == 1 && operand > p->loops[user];
}

static void print_value(Printer *p, Ref ref)
{
    const Inst *in = inst(p->f, ref);
    const char *text = value_template(p, in);

    /* A sum that is scaled in its slot's register, and then added to by a wgmma, must not be moved while that runs. */
    for (uint32_t i = 0; in->op == OP_MUL && in->elem == F32 && i < in->count; i++)
        if (inst(p->f, in->args[i])->op == OP_CARRIED && is_last_use(p, in->args[i], ref))
            p->names[ref] = name(p, in->args[i]);
    if (text)
        expand(p, text, in, ref, 1);
    else
        p->names[ref] = name(p, in->args[0]);
    if (leaves_range(p->f, in)) {
        const char *wide = p->names[ref];
        p->names[ref] = new_register(p, in->elem);
        line(p, "bfe.%s %s, %s, 0, %d;", arithmetic_type(in->elem), p->names[ref], wide, elem_width(in->elem));
    }
}

static bool is_slot_of(Printer *p, Ref region, const char *value)
{
    for (uint32_t slot = 0; slot < inst(p->f, region)->region.slots; slot++)
        if (p->names[result(p->f, region, slot)] == value)
            return true;
    return false;
}

/* A slot has one register, which its CARRIED and its RESULT share. What another slot needs of it is saved first. */
static void set_slots(Printer *p, Ref region, const Inst *in)
{
    uint32_t count = inst(p->f, region)->region.slots;
    const char **values = NEW_ARRAY(p->f->job, const char *, count);

    for (uint32_t i = 0; i < count; i++) {
        Ref slot = result(p->f, region, i);
        if (!p->is_live[slot] || name(p, in->args[i]) == name(p, slot))
            continue;
        values[i] = name(p, in->args[i]);
        if (is_slot_of(p, region, values[i]))
            values[i] = move(p, inst(p->f, slot)->elem, new_register(p, inst(p->f, slot)->elem), values[i]);
    }
    for (uint32_t i = 0; i < count; i++)
        if (values[i])
            move(p, inst(p->f, result(p->f, region, i))->elem, name(p, result(p->f, region, i)), values[i]);
}

static void prepare_in_place(Printer *p, Ref ref)
{
    for (uint32_t i = 0; i < inst(p->f, ref)->assembly.results; i++) {
        Ref old = inst(p->f, ref)->args[i];
        if (is_last_use(p, old, ref))
            p->names[result(p->f, ref, i)] = name(p, old);
        else
            move(p, inst(p->f, old)->elem, name(p, result(p->f, ref, i)), name(p, old));
    }
}

static void print_loop(Printer *p, Ref ref)
{
    const Inst *in = inst(p->f, ref);
    Ref rounds = in->op == OP_FOR ? counter(p->f, ref) : 0;

    set_slots(p, ref, in);
    if (rounds) {
        const char *type = arithmetic_type(inst(p->f, rounds)->elem), *is_empty = new_register(p, I1);
        line(p, "mov.%s %s, 0;", type, name(p, rounds));
        line(p, "setp.eq.%s %s, %s, 0;", type, is_empty, name(p, trip_count(p->f, ref)));
        line(p, "@%s bra $end%u;", is_empty, ref);
    }
    text_format(&p->body, "$top%u:\n", ref);
}

static void print_jump(Printer *p, Ref ref)
{
    const Inst *in = inst(p->f, ref);
    Ref region = in->target;

    if (!region) {
        line(p, "ret;");
        return;
    }
    set_slots(p, region, in);
    if (in->op == OP_REPEAT && inst(p->f, region)->op == OP_FOR) {
        Ref rounds = counter(p->f, region);
        const char *type = arithmetic_type(inst(p->f, rounds)->elem), *has_more = new_register(p, I1);
        line(p, "add.%s %s, %s, 1;", type, name(p, rounds), name(p, rounds));
        line(p, "setp.lt.%s %s, %s, %s;", type, has_more, name(p, rounds), name(p, trip_count(p->f, region)));
        line(p, "@%s bra $top%u;", has_more, region);
    } else if (in->op == OP_REPEAT) {
        line(p, "bra $top%u;", region);
        return;
    }
    if (ref + 1 != inst(p->f, region)->region.end)
        line(p, "bra $end%u;", region);
}

/* Lets a profiler, a sanitizer or the sim name the line of an access. */
static void print_place(Printer *p, Loc loc)
{
    const Place *place = user_place(p->f->job, loc);
    uint32_t file = 0;

    if (!place || (p->place && p->place->line == place->line && p->place->source == place->source))
        return;
    while (file < p->paths.count && strcmp(p->paths.items[file], place->source->path) != 0)
        file++;
    if (file == p->paths.count)
        PUSH(p->f->job, p->paths, place->source->path);
    line(p, ".loc %u %u 0", file + 1, place->line);
    p->place = place;
}

static void print_inst(Printer *p, Ref ref)
{
    const Inst *in = inst(p->f, ref);

    switch (in->op) {
    case OP_NOP:
    case OP_CONST:
    case OP_COUNTER:
    case OP_RESULT:
    case OP_BLOCK: return;
    case OP_IF: line(p, "@!%s bra $else%u;", name(p, in->args[0]), ref); return;
    case OP_ELSE: text_format(&p->body, "$else%u:\n", in->owner); return;
    case OP_END: text_format(&p->body, "$end%u:\n", in->owner); return;
    case OP_FOR:
    case OP_LOOP: print_loop(p, ref); return;
    case OP_LEAVE:
    case OP_REPEAT: print_jump(p, ref); return;
    default: break;
    }
    if (!p->is_live[ref])
        return;
    print_place(p, in->loc);
    if (in->op == OP_ASM && in->assembly.is_in_place)
        prepare_in_place(p, ref);
    if (in->op == OP_CARRIED)
        p->names[ref] = name(p, result(p->f, in->owner, in->index));
    else if (in->op == OP_BARRIER)
        line(p, "bar.sync 0;");
    else if (in->op == OP_ASM)
        expand(p, in->assembly.text, in, ref + 1, in->assembly.results);
    else
        print_value(p, ref);
}

static void survey(Printer *p)
{
    Ref loop = 0;

    p->uses = NEW_ARRAY(p->f->job, uint32_t, p->f->insts.count);
    p->loops = NEW_ARRAY(p->f->job, Ref, p->f->insts.count);
    for (Ref ref = 1; ref < p->f->insts.count; ref++) {
        const Inst *in = inst(p->f, ref);
        p->loops[ref] = loop;
        loop = is_loop(in->op) ? ref : in->op == OP_END && in->owner == loop ? p->loops[loop] : loop;
        for (uint32_t i = 0; i < in->count; i++)
            p->uses[in->args[i]]++;
    }
}

/* Predicates, vectors and addresses take no literals, so a constant that may end up in one gets a register. */
static void load_constants(Printer *p)
{
    for (Ref ref = 1; ref < p->f->insts.count; ref++) {
        const Inst *in = inst(p->f, ref);
        bool is_assembly = in->op == OP_ASM || in->op == OP_PURE_ASM;

        for (uint32_t i = 0; p->is_live[ref] && i < in->count; i++) {
            const Inst *operand = inst(p->f, in->args[i]);
            if (operand->op != OP_CONST || p->names[in->args[i]] || !(is_assembly || operand->elem == I1))
                continue;
            p->names[in->args[i]] = move(p, operand->elem, new_register(p, operand->elem), literal(p->f->job, operand));
        }
    }
}

/* The driver compiles a target without an `a` for any later GPU too. */
static const char *target_of(const Kernel *k)
{
    return k->has_warpgroups ? "sm_90a" : k->capability >= 90 ? "sm_90" : k->capability >= 80 ? "sm_80" : "sm_75";
}

const char *print_ptx(const Kernel *k, const char *entry, int max_registers)
{
    const Func *f = k->thread;
    Printer p = {f, {k->job}, find_live(f), NEW_ARRAY(k->job, const char *, f->insts.count)};
    Text out = {k->job};

    survey(&p);
    load_constants(&p);
    for (Ref ref = 1; ref < f->insts.count; ref++) {
        Op op = inst(f, ref)->op;
        p.depth -= op == OP_END;
        print_inst(&p, ref);
        p.depth += op_is(op, OPENS);
    }
    if (inst(f, f->insts.count - 1)->op != OP_LEAVE)
        line(&p, "ret;");

    text_format(&out, ".version %s\n.target %s\n.address_size 64\n\n", k->needs_recent_ptx ? "8.4" : "8.1",
                target_of(k));
    text_add(&out, text_string(&k->declarations));
    if (k->shared_size)
        text_format(&out, ".extern .shared .align %d .b8 shared[];\n\n", k->buffers.count ? BUFFER_ALIGNMENT : 16);
    text_format(&out, ".visible .entry %s(", entry);
    for (uint32_t i = 0; i < f->params.count; i++)
        text_format(&out, "%s\n  .param .b%d param%u /* %s */", i ? "," : "", 8 * elem_size(f->params.items[i].elem), i,
                    plain_name(k->job, f->params.items[i].name));
    text_add(&out, k->boxes.count ? ",\n  .param .b64 anchor,\n  .param .b32 programs" : "");
    for (uint32_t i = 0; i < k->boxes.count; i++)
        text_format(&out, ",\n  .param .align 64 .b8 box%u[128]", i);
    text_format(&out, ") /* %d threads */\n", 1 << k->thread_bits);
    if (max_registers)
        text_format(&out, ".maxnreg %d\n", max_registers);
    text_add(&out, "{\n");
    for (int i = 0; i < CLASS_COUNT; i++)
        if (p.counts[i])
            text_format(&out, "  .reg .%s %s<%u>;\n", classes[i].type, classes[i].prefix, p.counts[i]);
    text_format(&out, "\n%s}\n", text_string(&p.body));
    for (uint32_t file = 0; file < p.paths.count; file++)
        text_format(&out, ".file %u %s\n", file + 1, quoted(k->job, p.paths.items[file]));
    return out.chars;
}
