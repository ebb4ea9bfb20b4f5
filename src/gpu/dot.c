/* A product is done on tensor cores where mma.sync has its types and shape, and otherwise by FMAs. Either way it goes
 * along K in steps, each taking a fragment of both inputs: from registers if they are in the right threads already, as
 * an accumulator is for the next product, and otherwise from shared memory.
 *
 * An mma's accumulator is 16x8. Thread bits 0 and 1 are bits 1 and 2 of its column and thread bits 2 to 4 the low bits
 * of its row. An input packs the lowest bits of K into a 32-bit word; thread bits 0 and 1 are the next two, and thread
 * bits 2 to 4 are the low bits of the input's other axis. */
#include "gpu/dot.h"

#include "gpu/exchange.h"
#include "gpu/thread.h"

enum { MMA_ROW_BITS = 4, MMA_COLUMN_BITS = 3, FMA_VECTOR_BITS = 2 };

/* Sizes are log2. */
typedef struct Product {
    int batch, m, n, k;
    Elem elem;
    const char *mma; /* its shape and types, or NULL */
    int word;        /* of K, in one register */
    int step;        /* of K, in one step */
} Product;

static const char *mma_form(const Kernel *k, Elem elem, Precision precision)
{
    if (k->capability < 80)
        return elem == F16 ? "m16n8k8.row.col.f32.f16.f16.f32" : NULL;
    switch (elem) {
    case F16: return "m16n8k16.row.col.f32.f16.f16.f32";
    case BF16: return "m16n8k16.row.col.f32.bf16.bf16.f32";
    case I8: return "m16n8k32.row.col.s32.s8.s8.s32";
    case F32: return precision == PRECISION_TF32 ? "m16n8k8.row.col.f32.tf32.tf32.f32" : NULL;
    default: return NULL;
    }
}

static Product describe(const Kernel *k, Ref dot)
{
    const Inst *in = inst(k->tiles, dot), *a = inst(k->tiles, in->args[0]);
    int last = in->shape.rank - 1;
    Product p = {0,
                 in->shape.bits[last - 1],
                 in->shape.bits[last],
                 a->shape.bits[last],
                 a->elem,
                 mma_form(k, a->elem, in->precision),
                 trailing_zeros(MAX(4 / elem_size(a->elem), 1))};

    p.batch = shape_bits(in->shape) - p.m - p.n;
    p.step = p.word + (k->capability < 80 ? 2 : 3);
    if (!p.mma || p.m < MMA_ROW_BITS || p.n < MMA_COLUMN_BITS || p.k < p.step) {
        p.mma = NULL;
        p.step = MIN(p.k, FMA_VECTOR_BITS);
    }
    return p;
}

static bool has_other_dot(const Func *f, Ref dot)
{
    for (Ref ref = 1; ref < f->insts.count; ref++)
        if (ref != dot && inst(f, ref)->op == OP_DOT)
            return true;
    return false;
}

/* Gives thread bits from `first` on the highest index bits that are left: of the batch, and then of whichever axis is
 * longer, since a square part reads the least. Chained products split only rows while they can, so that rows stay
 * whole. */
static void split_among_threads(const Kernel *k, const Product *p, Layout *layout, int first, bool prefers_rows)
{
    uint32_t columns = low_mask(p->n), rows = low_mask(p->m) << p->n;
    uint32_t in_one_mma = p->mma ? low_mask(MMA_COLUMN_BITS) | low_mask(MMA_ROW_BITS) << p->n : 0;

    for (int t = k->thread_bits; t-- > first;) {
        uint32_t free = layout->registers & ~in_one_mma, own = layout->registers | in_one_mma;
        bool takes_row = prefers_rows || count_ones(own & rows) >= count_ones(own & columns) || !(free & columns);
        uint32_t choices = (free & ~(rows | columns)) ?: (takes_row ? free & rows : 0) ?: free & columns;
        if (choices) {
            layout->thread[t] = (int8_t)(bit_length(choices) - 1);
            layout->registers &= ~(1U << layout->thread[t]);
        }
    }
}

Layout accumulator_layout(const Kernel *k, Ref dot)
{
    Product p = describe(k, dot);
    Layout layout = scalar_layout();

    for (int t = 0; p.mma && t < WARP_BITS; t++)
        layout.thread[t] = (int8_t)(t < 2 ? 1 + t : p.n + t - 2);
    layout.registers = low_mask(p.batch + p.m + p.n) & ~covered_bits(&layout);
    split_among_threads(k, &p, &layout, p.mma ? WARP_BITS : 0, p.mma && has_other_dot(k->tiles, dot));
    return layout;
}

typedef struct Input {
    IndexMap map;  /* from a lane of the accumulator to the lane of this input at the start of K */
    int k_start;   /* K's lowest index bit */
    Layout layout; /* what each thread needs of it, over all steps */
    Tile tile;
    Staged staged; /* if `tile` is not in the right threads */
} Input;

static Input prepare_input(Kernel *k, const Product *p, const Layout *accumulator, Tile tile, bool is_left,
                           uint32_t begin)
{
    Input input = {map_identity(0), is_left ? 0 : p->n, .tile = tile};

    for (int bit = 0; bit < p->batch + p->m + p->n; bit++)
        if (is_left ? bit >= p->n : bit < p->n || bit >= p->n + p->m)
            input.map.to[bit] = (int8_t)(is_left ? bit - p->n + p->k : bit < p->n ? bit : bit - p->m + p->k);
    input.layout = layout_through(accumulator, &input.map);
    for (int t = 0; p->mma && t < WARP_BITS; t++)
        input.layout.thread[t] = (int8_t)(t < 2 ? input.k_start + p->word + t : (is_left ? p->k : 0) + t - 2);
    input.layout.registers |= low_mask(p->k) << input.k_start;
    input.layout.registers &= ~held_by(&input.layout, 0, WARP_BITS);

    if (!stays_in_thread(&tile.layout, &input.layout))
        input.staged = stage(k, tile, &input.layout, begin);
    return input;
}

static Tile fragment(Kernel *k, const Product *p, const Input *input, uint32_t start)
{
    Layout layout =
        layout_fixing(&input->layout, (low_mask(p->k) & ~low_mask(p->step)) << input->k_start, start << input->k_start);
    return input->staged.end ? fetch(k, &input->staged, &layout) : relayout(k, input->tile, &layout);
}

static Ref input_lane(const Input *input, const Tile *tile, uint32_t index, uint32_t along)
{
    return *tile_at(tile, map_index(&input->map, index) | along << input->k_start);
}

static Ref input_word(Kernel *k, const Product *p, const Input *input, const Tile *tile, uint32_t index, uint32_t half)
{
    Ref lanes[4];

    for (uint32_t i = 0; i < 1U << p->word; i++)
        lanes[i] = input_lane(input, tile, index, half << (p->word + 2) | i);
    return pack(k, lanes, 1 << p->word).values[0];
}

static void step_on_tensor_cores(Kernel *k, const Product *p, const Input *inputs, const Tile *fragments, Tile *sum)
{
    uint32_t lower_rows = 1U << (p->n + MMA_ROW_BITS - 1), halves = 1U << (p->step - p->word - 2);
    const uint32_t corners[4] = {0, 1, lower_rows, lower_rows | 1};
    Layout blocks = layout_fixing(&sum->layout, lower_rows | 1, 0);
    const char *text = job_format(k->job, "mma.sync.aligned.%s %s, %s, %s, %s;", p->mma, operand_list(k, 0, 4),
                                  operand_list(k, 4, 2 * halves), operand_list(k, 4 + 2 * halves, halves),
                                  operand_list(k, 4 + 3 * halves, 4));

    for (uint32_t number = 0; number < register_count(&blocks); number++) {
        uint32_t index = register_index(&blocks, number), count = 0;
        Ref args[10], results[4];

        for (uint32_t i = 0; i < 2 * halves; i++)
            args[count++] = input_word(k, p, &inputs[0], &fragments[0], index | (i % 2 ? lower_rows : 0), i / 2);
        for (uint32_t i = 0; i < halves; i++)
            args[count++] = input_word(k, p, &inputs[1], &fragments[1], index, i);
        for (int i = 0; i < 4; i++)
            args[count++] = *tile_at(sum, index | corners[i]);
        ptx(k, (Assembly){text, 4}, args, count, tile_elem(k, sum), results);
        for (int i = 0; i < 4; i++)
            *tile_at(sum, index | corners[i]) = results[i];
    }
}

static void step_by_fma(Kernel *k, const Product *p, const Input *inputs, const Tile *fragments, Tile *sum)
{
    Func *f = k->thread;
    Elem elem = tile_elem(k, sum);

    for (uint32_t along = 0; along < 1U << p->step; along++)
        for (uint32_t number = 0; number < register_count(&sum->layout); number++) {
            uint32_t index = register_index(&sum->layout, number);
            Ref a = ir_cast(f, input_lane(&inputs[0], &fragments[0], index, along), elem);
            Ref b = ir_cast(f, input_lane(&inputs[1], &fragments[1], index, along), elem), *c = &sum->values[number];
            *c = is_float(elem) ? ir_fma(f, a, b, *c) : ir_binary(f, OP_ADD, ir_binary(f, OP_MUL, a, b), *c);
        }
}

Tile distribute_dot(Kernel *k, Ref dot, const Tile *operands)
{
    Product p = describe(k, dot);
    Tile sum = {operands[2].layout,
                job_copy(k->job, operands[2].values, register_count(&operands[2].layout) * sizeof(Ref))};
    Input inputs[2];

    inputs[0] = prepare_input(k, &p, &sum.layout, operands[0], true, 0);
    inputs[1] = prepare_input(k, &p, &sum.layout, operands[1], false, inputs[0].staged.end);
    await_staged(k, &(Staged){.end = MAX(inputs[0].staged.end, inputs[1].staged.end)});
    for (uint32_t start = 0; start < 1U << p.k; start += 1U << p.step) {
        Tile fragments[2];
        for (int i = 0; i < 2; i++)
            fragments[i] = fragment(k, &p, &inputs[i], start);
        (p.mma ? step_on_tensor_cores : step_by_fma)(k, &p, inputs, fragments, &sum);
    }
    return sum;
}
