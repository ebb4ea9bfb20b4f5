/* The IR as text. Constants are written where they are used.
 *
 *     %7 = add %5, %6 : i32[1024]                 line 12
 */
#include "ir/ir.h"

#include <inttypes.h>
#include <string.h>

enum { LINE_COLUMN = 72 };

static void print_body(Text *out, const Func *f, int depth);

static void print_value(Text *out, const Func *f, Ref ref)
{
    const Inst *in = inst(f, ref);

    if (in->op != OP_CONST)
        text_format(out, "%%%u", ref);
    else if (is_float(in->elem))
        text_format(out, "%.*g", in->elem == F64 ? 17 : 9, bits_to_real(in->elem, in->bits));
    else if (is_signed(in->elem))
        text_format(out, "%" PRId64, bits_to_integer(in->elem, in->bits));
    else
        text_format(out, "%" PRIu64, in->bits);
}

/* Highest bit first, as in an index: a digit names the source's bit, and a dot one that is ignored. */
static void print_map(Text *out, const Inst *view)
{
    text_add(out, " bits");
    for (int bit = shape_bits(view->shape); bit-- > 0;)
        if (view->map.to[bit] == IGNORED)
            text_add(out, " .");
        else
            text_format(out, " %d", view->map.to[bit]);
    if (view->map.flip)
        text_format(out, " flip %#x", view->map.flip);
}

static void print_quoted(Text *out, const char *text)
{
    text_format(out, " %s", quoted(out->job, text));
}

static void print_attributes(Text *out, const Func *f, const Inst *in)
{
    static const char *const atomics[] = {"add", "min", "max", "and", "or", "xor", "exchange", "compare_and_swap"};
    static const char *const orderings[] = {"relaxed", "acquire", "release", "acquire_release"};

    switch (in->op) {
    case OP_PARAM:
        text_format(out, " %s", f->params.items[in->index].name ?: job_format(f->job, "%u", in->index));
        break;
    case OP_PROGRAM_ID:
    case OP_PROGRAM_COUNT: text_format(out, " %u", in->index); break;
    case OP_MULTIPLE_OF: text_format(out, ", 2^%u", in->index); break;
    case OP_OFFSET: text_format(out, " * %" PRId64, in->scale); break;
    case OP_VIEW:
        if (lane_bits(f, in->args[0]) > 0)
            print_map(out, in);
        break;
    case OP_REDUCE:
    case OP_SCAN: text_format(out, " over bits %#x", in->fold.bits); break;
    case OP_DOT: text_add(out, in->precision == PRECISION_TF32 ? " tf32" : ""); break;
    case OP_LOAD: text_add(out, in->access.is_volatile ? " volatile" : ""); break;
    case OP_ATOMIC: text_format(out, " %s %s", atomics[in->access.atomic], orderings[in->access.ordering]); break;
    case OP_PRINT:
    case OP_ASSERT: print_quoted(out, in->text); break;
    case OP_ASM: print_quoted(out, in->assembly.text); break;
    case OP_CARRIED:
    case OP_RESULT: text_format(out, " %u of @%u", in->index, in->owner); break;
    default: break;
    }
}

static void print_inst(Text *out, const Func *f, Ref ref, int depth)
{
    const Inst *in = inst(f, ref);
    const Place *place = user_place(f->job, in->loc);
    size_t start = out->length;

    text_format(out, "%*s", 2 * depth, "");
    if (in->elem != VOID || op_is(in->op, OPENS) || is_fold(in->op) || in->op == OP_ASM)
        text_format(out, in->elem != VOID ? "%%%u = " : "@%u = ", ref);
    text_add(out, op_info[in->op].name);
    if (is_jump(in->op) && in->target)
        text_format(out, " @%u", in->target);
    for (uint32_t i = 0; i < in->count; i++) {
        text_add(out, i ? ", " : " ");
        print_value(out, f, in->args[i]);
    }
    print_attributes(out, f, in);
    if (in->elem != VOID)
        text_format(out, " : %s%s", elem_info[in->elem].name, in->shape.rank ? shape_text(f->job, in->shape) : "");
    if (place)
        text_format(out, "%*s line %u", MAX(LINE_COLUMN - (int)(out->length - start), 0), "", place->line);
    text_add(out, "\n");
    if (is_fold(in->op))
        print_body(out, in->fold.combiner, depth + 1);
}

static void print_body(Text *out, const Func *f, int depth)
{
    for (Ref ref = 1; ref < f->insts.count; ref++) {
        Op op = inst(f, ref)->op;
        depth -= op == OP_ELSE || op == OP_END;
        if (op != OP_NOP && op != OP_CONST)
            print_inst(out, f, ref, depth);
        depth += op == OP_ELSE || op_is(op, OPENS);
    }
}

const char *ir_text(const Func *f)
{
    Text out = {f->job};

    text_format(&out, "kernel %s\n", f->name);
    print_body(&out, f, 1);
    return out.chars;
}
