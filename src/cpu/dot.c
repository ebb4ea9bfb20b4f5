/* The micro-kernel of a DOT. The right operand arrives packed in panels a few vectors wide. A block of a few rows by
 * one panel stays in registers while the whole depth goes by, and one panel serves all rows before the next is touched.
 *
 * The operands are either in the result's type, or 16 bits wide for a processor that multiplies them in pairs. Two
 * neighbours in a row of the left operand are then one factor, and two rows of a panel are first merged into one. */
#include "cpu/emit.h"

enum { ROW_BITS = 2, MAX_BLOCK = 16 };

typedef struct Product {
    const Stage *stage;
    Elem elem, factor;
    int height, width, depth; /* the depth counts factors */
    int lanes, panel;
    int rows, vectors; /* of a block */
} Product;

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

static Value multiply_add(Emitter *e, Value a, Value b, Value c)
{
    if (a.elem != c.elem)
        return declare(e, c, "%s(%s, %s, %s)", vector_helper(e, "dot_pairs", c.elem), a.text, b.text, c.text);
    if (is_float(c.elem))
        return apply(e, OP_FMA, c.elem, (Value[]){a, b, c});
    return apply(e, OP_ADD, c.elem, (Value[]){apply(e, OP_MUL, c.elem, (Value[]){a, b}), c});
}

static void pair_rows(Emitter *e, const Product *p)
{
    Value halves[2];

    open_loop(e, "k", p->depth * p->panel, p->panel);
    open_loop(e, "column", p->panel, p->lanes);
    for (int i = 0; i < 2; i++) {
        Value row = {job_format(e->job, "AT(vu16, panel + 2 * k + %d + column)", i * p->panel), U16, .is_vector = true};
        halves[i] = convert(e, row, U32);
    }
    emit(e, 0, "AT(vu32, %s + k + column) = %s | %s << 16;", buffer_name(e, p->stage->pairs), halves[0].text,
         halves[1].text);
    close_loop(e);
    close_loop(e);
}

static const char *block_address(Emitter *e, const Product *p, const Buffer *buffer, int index)
{
    return job_format(e->job, "%s + corner + %d", buffer_name(e, buffer),
                      index / p->vectors * p->width + index % p->vectors * p->lanes);
}

static void emit_block(Emitter *e, const Product *p)
{
    const Stage *stage = p->stage;
    const char *factor = c_type(e, p->factor, false), *type = c_type(e, p->elem, true);
    Value total = {.elem = p->elem, .is_vector = true}, factors = {.elem = p->factor, .is_vector = true};
    Value totals[MAX_BLOCK], right[MAX_BLOCK];

    emit(e, 0, "const %s *a = (%s *)%s + (batch * %d + m) * %d, *b = %s;", factor, factor,
         buffer_name(e, stage->from[0]), p->height, p->depth, stage->pairs ? buffer_name(e, stage->pairs) : "panel");
    emit(e, 0, "const i64 corner = (batch * %d + m) * %d + n;", p->height, p->width);
    for (int i = 0; i < p->rows * p->vectors; i++)
        totals[i] = stage->from[2] ? declare(e, total, "AT(%s, %s)", type, block_address(e, p, stage->from[2], i))
                                   : declare(e, total, "%s",
                                             spread(e, evaluate_tile(e, inst(e->f, stage->ref)->args[2], NULL)).text);

    emit(e, 0, "for (const %s *end = a + %d; a < end; a++, b += %d) {", factor, p->depth, p->panel);
    e->indent++;
    for (int column = 0; column < p->vectors; column++)
        right[column] = declare(e, factors, "AT(v%s, b + %d)", factor, column * p->lanes);
    for (int row = 0; row < p->rows; row++) {
        Value left = spread(e, (Value){job_format(e->job, "a[%d]", row * p->depth), p->factor});
        left = declare(e, factors, "%s", left.text);
        for (int column = 0; column < p->vectors; column++) {
            Value sum = totals[row * p->vectors + column];
            emit(e, 0, "%s = %s;", sum.text, multiply_add(e, left, right[column], sum).text);
        }
    }
    close_loop(e);

    for (int i = 0; i < p->rows * p->vectors; i++)
        if (p->width < p->lanes)
            emit(e, 0, "PUT_FIRST(%d, %s, %s);", p->width, block_address(e, p, stage->to, i), totals[i].text);
        else
            emit(e, 0, "AT(%s, %s) = %s;", type, block_address(e, p, stage->to, i), totals[i].text);
}

double emit_dot(Emitter *e, const Stage *stage)
{
    const Inst *in = inst(e->f, stage->ref);
    Shape left = inst(e->f, in->args[0])->shape;
    int depth = 1 << left.bits[left.rank - 1];
    Product p = {.stage = stage,
                 .elem = in->elem,
                 .factor = stage->pairs ? U32 : in->elem,
                 .height = 1 << left.bits[left.rank - 2],
                 .width = 1 << in->shape.bits[in->shape.rank - 1],
                 .depth = stage->pairs ? depth / 2 : depth,
                 .lanes = 1 << e->plan.vector_bits};
    int batch = (1 << shape_bits(left)) / p.height / depth;

    p.panel = MIN(p.width, 1 << e->plan.panel_bits);
    p.vectors = MAX(p.panel / p.lanes, 1);
    /* A vector of doubles takes two registers. */
    p.rows = MIN(p.height, (4 << (ROW_BITS + e->plan.panel_bits)) / (p.vectors * p.lanes * elem_size(p.elem)));

    open_loop(e, "batch", batch, 1);
    open_loop(e, "n", p.width, p.panel);
    emit(e, 0, "const %s *panel = %s + (batch * %d + n) * %d;", c_type(e, stage->from[1]->elem, false),
         buffer_name(e, stage->from[1]), p.width, depth);
    if (stage->pairs)
        pair_rows(e, &p);
    open_loop(e, "m", p.height, p.rows);
    emit_block(e, &p);
    close_loop(e);
    close_loop(e);
    close_loop(e);
    return 0.15 * batch * p.height * p.depth * MAX(p.width / p.lanes, 1);
}
