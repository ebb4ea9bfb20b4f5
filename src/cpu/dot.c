/* The micro-kernel of a DOT. Its operands are already in the result's type, and the right one is packed in panels a few
 * vectors wide. A block of a few rows by one panel stays in registers while the whole depth goes by, and one panel
 * serves all rows before the next is touched. */
#include "cpu/emit.h"

enum { ROW_BITS = 2, MAX_BLOCK = 64 };

static Value multiply_add(Emitter *e, Value a, Value b, Value c)
{
    if (is_float(c.elem))
        return apply(e, OP_FMA, c.elem, (Value[]){a, b, c});
    return apply(e, OP_ADD, c.elem, (Value[]){apply(e, OP_MUL, c.elem, (Value[]){a, b}), c});
}

static void open_loop(Emitter *e, const char *counter, int end, int step)
{
    emit(e, 0, "for (i64 %s = 0; %s < %d; %s += %d) {", counter, counter, end, counter, step);
    e->indent++;
}

static void close_loop(Emitter *e)
{
    e->indent--;
    emit(e, 0, "}");
}

double emit_dot(Emitter *e, const Stage *stage)
{
    const Inst *in = inst(e->f, stage->ref);
    Shape left = inst(e->f, in->args[0])->shape;
    int height = 1 << left.bits[left.rank - 2], depth = 1 << left.bits[left.rank - 1];
    int width = 1 << in->shape.bits[in->shape.rank - 1], batch = (1 << shape_bits(left)) / height / depth;
    int lanes = 1 << e->plan.vector_bits, panel = MIN(width, 1 << e->plan.panel_bits);
    int vectors = MAX(panel / lanes, 1), rows = MIN(height, (1 << (ROW_BITS + e->plan.panel_bits)) / (vectors * lanes));
    const char *scalar = c_type(e, in->elem, false), *type = c_type(e, in->elem, true);
    Value like = {.elem = in->elem, .is_vector = true}, totals[MAX_BLOCK], right[MAX_BLOCK];

    open_loop(e, "batch", batch, 1);
    open_loop(e, "n", width, panel);
    open_loop(e, "m", height, rows);
    emit(e, 0, "const %s *a = %s + (batch * %d + m) * %d;", scalar, buffer_name(e, stage->from[0]), height, depth);
    emit(e, 0, "const %s *b = %s + (batch * %d + n) * %d;", scalar, buffer_name(e, stage->from[1]), width, depth);
    emit(e, 0, "i64 corner = (batch * %d + m) * %d + n;", height, width);
    for (int i = 0; i < rows * vectors; i++)
        totals[i] = stage->from[2] ? declare(e, like, "AT(%s, %s + corner + %d)", type, buffer_name(e, stage->from[2]),
                                             i / vectors * width + i % vectors * lanes)
                                   : declare(e, like, "%s", spread(e, evaluate_tile(e, in->args[2], NULL)).text);

    emit(e, 0, "for (const %s *end = a + %d; a < end; a++, b += %d) {", scalar, depth, panel);
    e->indent++;
    for (int column = 0; column < vectors; column++)
        right[column] = declare(e, like, "AT(%s, b + %d)", type, column * lanes);
    for (int row = 0; row < rows; row++) {
        Value factor = spread(e, (Value){job_format(e->job, "a[%d]", row * depth), in->elem});
        factor = declare(e, like, "%s", factor.text);
        for (int column = 0; column < vectors; column++) {
            Value total = totals[row * vectors + column];
            emit(e, 0, "%s = %s;", total.text, multiply_add(e, factor, right[column], total).text);
        }
    }
    close_loop(e);

    for (int i = 0; i < rows * vectors; i++) {
        const char *at = job_format(e->job, "%s + corner + %d", buffer_name(e, stage->to),
                                    i / vectors * width + i % vectors * lanes);
        if (width < lanes)
            emit(e, 0, "PUT_FIRST(%d, %s, %s);", width, at, totals[i].text);
        else
            emit(e, 0, "AT(%s, %s) = %s;", type, at, totals[i].text);
    }
    close_loop(e);
    close_loop(e);
    close_loop(e);
    if (!lane_bits(e->f, stage->ref))
        *value_of(e, stage->ref) = declare(e, (Value){.elem = in->elem}, "%s[0]", buffer_name(e, stage->to));
    return 0.15 * batch * height * depth * MAX(width / lanes, 1);
}
