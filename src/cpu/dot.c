/* The micro-kernel of a DOT. The right operand arrives packed in panels a few vectors wide. A block of a few rows by
 * one panel stays in registers while the whole depth goes by, and one panel serves all rows before the next is touched.
 *
 * The operands are either in the result's type, or 16 bits wide for a processor that multiplies them in pairs. Two
 * neighbours in a row of the left operand are then one factor, and two rows of a panel are first merged into one.
 * In an operand that is held in columns they are neighbours already, and a panel is only transposed. */
#include "cpu/emit.h"

#include <string.h>

enum { ROW_BITS = 2, MAX_BLOCK = 16 };

typedef struct Product {
    const Stage *stage;
    uint32_t index;
    Elem elem, factor;
    int batch, height, width, depth; /* the depth counts factors */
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

static void add_product(Emitter *e, Value sum, Value a, Value b)
{
    if (a.elem != sum.elem)
        emit(e, 0, "%s(%s, %s, %s);", vector_helper(e, "dot_pairs", sum.elem), sum.text, a.text, b.text);
    else if (is_float(sum.elem))
        emit(e, 0, "%s = %s;", sum.text, apply(e, OP_FMA, sum.elem, (Value[]){a, b, sum}).text);
    else
        emit(e, 0, "%s += %s * %s;", sum.text, a.text, b.text);
}

static void pair_rows(Emitter *e, const Product *p)
{
    Value halves[2];

    open_loop(e, "k", p->depth * p->panel, p->panel);
    open_loop(e, "column", p->panel, p->lanes);
    for (int i = 0; i < 2; i++) {
        Value row = {job_format(e->job, "AT(vu16, given + 2 * k + %d + column)", i * p->panel), U16, .is_vector = true};
        halves[i] = convert(e, row, U32);
    }
    emit(e, 0, "AT(vu32, panel + k + column) = %s | %s << 16;", halves[0].text, halves[1].text);
    close_loop(e);
    close_loop(e);
}

static void turn_columns(Emitter *e, const Product *p)
{
    open_loop(e, "column", p->panel, p->lanes);
    open_loop(e, "k", p->depth, p->lanes);
    emit(e, 0, "transpose_32(panel + k * %d + column, (const u32 *)given + column * %d + k, %d, %d);", p->panel,
         p->depth, p->panel, p->depth);
    close_loop(e);
    close_loop(e);
}

static const char *block_address(Emitter *e, const Product *p, const char *tile, int index)
{
    return job_format(e->job, "%s + corner + %d", tile, index / p->vectors * p->width + index % p->vectors * p->lanes);
}

static void emit_block(Emitter *e, const Product *p)
{
    const Stage *stage = p->stage;
    const char *factor = c_type(e, p->factor, false), *type = c_type(e, p->elem, true);
    Value total = {.elem = p->elem, .is_vector = true}, factors = {.elem = p->factor, .is_vector = true};
    Value totals[MAX_BLOCK], right[MAX_BLOCK];

    emit(e, 0, "const %s *a = (%s *)left + (batch * %d + m) * %d, *b = (%s *)%s;", factor, factor, p->height, p->depth,
         factor, stage->panel ? "panel" : "given");
    emit(e, 0, "const i64 corner = (batch * %d + m) * %d + n;", p->height, p->width);
    for (int i = 0; i < p->rows * p->vectors; i++)
        totals[i] = stage->from[2] ? read_at(e, total, block_address(e, p, "start", i))
                                   : declare(e, total, "%s",
                                             spread(e, evaluate_tile(e, inst(e->f, stage->ref)->args[2], NULL)).text);

    emit(e, 0, "for (const %s *end = a + depth; a < end; a++, b += %d, turn++) {", factor, p->panel);
    e->indent++;
    emit_fetches(e, p->index, "turn", (int64_t)p->batch * (p->width / p->panel) * (p->height / p->rows) * p->depth);
    for (int column = 0; column < p->vectors; column++)
        right[column] = read_at(e, factors, job_format(e->job, "b + %d", column * p->lanes));
    for (int row = 0; row < p->rows; row++) {
        Value left = spread(e, (Value){job_format(e->job, "a[%d]", row * p->depth), p->factor});
        left = declare(e, factors, "%s", left.text);
        for (int column = 0; column < p->vectors; column++)
            add_product(e, totals[row * p->vectors + column], left, right[column]);
    }
    close_loop(e);

    for (int i = 0; i < p->rows * p->vectors; i++)
        if (p->width < p->lanes)
            emit(e, 0, "PUT_FIRST(%d, %s, %s);", p->width, block_address(e, p, "out", i), totals[i].text);
        else
            emit(e, 0, "AT(%s, %s) = %s;", type, block_address(e, p, "out", i), totals[i].text);
}

/* The depth is a parameter because GCC copies every sum in and out of its assembly if it knows the loop will run. */
static void emit_kernel(Emitter *e, const Product *p)
{
    const Stage *stage = p->stage;
    const char *given = c_type(e, stage->from[0]->elem, false), *total = c_type(e, p->elem, false);

    emit(e, 0, "(%s *out, const %s *left, const %s *right, const %s *start, u32 *panel, i64 depth%s)\n{", total, given,
         given, total, fetch_list(e, p->index, true));
    e->indent++;
    emit(e, 0, "u64 turn = 0;");
    open_loop(e, "batch", p->batch, 1);
    open_loop(e, "n", p->width, p->panel);
    emit(e, 0, "const %s *given = right + (batch * %d + n) * %d;", given, p->width,
         p->factor == p->elem ? p->depth : 2 * p->depth);
    if (stage->is_crosswise)
        turn_columns(e, p);
    else if (stage->panel)
        pair_rows(e, p);
    open_loop(e, "m", p->height, p->rows);
    emit_block(e, p);
    while (e->indent)
        close_loop(e);
}

/* A function of its own has all the registers, and serves every dot of its kind. Returns its number. */
static uint32_t find_kernel(Emitter *e, const Product *p)
{
    Text program = e->code[0];
    int indent = e->indent;
    uint32_t names = e->names, number = 0;

    e->code[0] = (Text){e->job};
    e->indent = 0;
    e->names = 0;
    emit_kernel(e, p);
    while (number < e->dots.count && strcmp(e->dots.items[number], e->code[0].chars) != 0)
        number++;
    if (number == e->dots.count)
        PUSH(e->job, e->dots, e->code[0].chars);
    e->code[0] = program;
    e->indent = indent;
    e->names = names;
    return number;
}

double emit_dot(Emitter *e, uint32_t index)
{
    const Stage *stage = e->plan.stages.items[index];
    const Inst *in = inst(e->f, stage->ref);
    Shape left = inst(e->f, in->args[0])->shape;
    int depth = 1 << left.bits[left.rank - 1];
    bool is_paired = stage->from[0]->elem != in->elem;
    Product p = {.stage = stage,
                 .index = index,
                 .elem = in->elem,
                 .factor = is_paired ? U32 : in->elem,
                 .height = 1 << left.bits[left.rank - 2],
                 .width = 1 << in->shape.bits[in->shape.rank - 1],
                 .depth = is_paired ? depth / 2 : depth,
                 .lanes = 1 << e->plan.vector_bits};

    p.batch = (1 << shape_bits(left)) / p.height / depth;
    p.panel = MIN(p.width, 1 << e->plan.panel_bits);
    p.vectors = MAX(p.panel / p.lanes, 1);
    /* A vector of doubles takes two registers. */
    p.rows = MIN(p.height, (4 << (ROW_BITS + e->plan.panel_bits)) / (p.vectors * p.lanes * elem_size(p.elem)));

    uint32_t kernel = find_kernel(e, &p);
    emit(e, 0, "dot%u(%s, %s, %s, %s, %s, %d%s);", kernel, buffer_name(e, stage->to), buffer_name(e, stage->from[0]),
         buffer_name(e, stage->from[1]), stage->from[2] ? buffer_name(e, stage->from[2]) : "0",
         stage->panel ? buffer_name(e, stage->panel) : "0", p.depth, fetch_list(e, index, false));
    return 0.15 * p.batch * p.height * p.depth * MAX(p.width / p.lanes, 1);
}
