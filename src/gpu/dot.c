/* A product by mma.sync or by FMAs goes along K in steps, each of which fetches a fragment of both inputs. */
#include "gpu/dot.h"

#include "gpu/thread.h"

/* More FMAs than this in a row cost instruction cache and assembling time, and gain nothing. */
enum { MAX_UNROLLED_BITS = 10 };

static Operand find_operand(Kernel *k, const Product *p, Ref dot, int side, const Tile *given)
{
    DotInput input = trace_input(k->tiles, dot, side);
    Operand operand = {input_map(p, side), side == 0 ? 0 : p->n, input_buffer(k, dot, side), .tile = *given};

    if (!operand.buffer)
        return operand;
    Staged source = buffer_contents(k, operand.buffer, operand.buffer->pipeline ? given->values[0] : 0);
    operand.is_k_inner = operand.buffer->inner == input.along;
    operand.tile = (Tile){input_layout(k, dot, side)};
    operand.staged = source;
    operand.staged.pair = 1U << operand.k_start;
    for (int bit = 0; bit < operand.buffer->bits; bit++) {
        operand.staged.address[bit] = source.address[input.map.to[bit]];
        for (int i = 0; i < source.vector.length; i++)
            if (source.vector.bits[i] == (uint8_t)input.map.to[bit])
                operand.staged.vector.bits[i] = (uint8_t)bit;
    }
    /* A left input that wgmma cannot read goes through registers. */
    if (p->engine == BY_WARPGROUP && !warpgroups_can_read(k, dot, side, operand.buffer)) {
        operand.tile = fetch(k, &operand.staged, &operand.tile.layout);
        operand.buffer = NULL;
    }
    return operand;
}

/* A barrier for the right input would count the left one as read, so that is announced again. */
static void await_inputs(Kernel *k, Ref dot)
{
    for (int turn = 0; turn < 3; turn++) {
        const Buffer *buffer = input_buffer(k, dot, turn % 2);
        if (buffer && !buffer->pipeline)
            announce_lease(k, &buffer->lease, false);
    }
}

static Tile fragment(Kernel *k, const Product *p, const Operand *input, uint32_t along)
{
    uint32_t other_steps = (low_mask(p->k) & ~low_mask(p->step)) << input->k_start;
    Layout layout = layout_fixing(&input->tile.layout, other_steps, along << input->k_start);

    return input->buffer ? fetch(k, &input->staged, &layout) : input->tile;
}

static Ref input_lane(const Operand *input, const Tile *tile, uint32_t index, uint32_t along)
{
    return *tile_at(tile, map_index(&input->map, index) | along << input->k_start);
}

/* A step's K is one or two such words for each of four threads. */
static Ref input_word(Kernel *k, const Product *p, const Operand *input, const Tile *tile, uint32_t index,
                      uint32_t along, uint32_t half)
{
    Ref lanes[4];

    for (uint32_t i = 0; i < 1U << p->word; i++)
        lanes[i] = input_lane(input, tile, index, along | half << (p->word + 2) | i);
    return pack(k, lanes, 1 << p->word).values[0];
}

static uint32_t lower_rows(const Product *p)
{
    return 1U << (p->n + MMA_ROW_BITS - 1);
}

uint32_t left_words(Kernel *k, const Product *p, const Operand *left, const Tile *tile, uint32_t index, uint32_t along,
                    Ref *words)
{
    uint32_t count = 2U << (p->step - p->word - 2);

    for (uint32_t i = 0; i < count; i++)
        words[i] = input_word(k, p, left, tile, index | (i % 2 ? lower_rows(p) : 0), along, i / 2);
    return count;
}

static void step_by_warp(Kernel *k, const Product *p, const Operand *inputs, const Tile *fragments, uint32_t along,
                         Tile *sum)
{
    const uint32_t corners[4] = {0, 1, lower_rows(p), lower_rows(p) | 1};
    int halves = 1 << (p->step - p->word - 2);
    Layout blocks = layout_fixing(&sum->layout, corners[3], 0);
    const char *text = job_format(k->job, "mma.sync.aligned.m16n8k%d.row.col.%s.%.3s %s, %s, %s, %s;", 1 << p->step,
                                  p->types, p->types, operand_list(k, 0, 4), operand_list(k, 4, 2 * halves),
                                  operand_list(k, 4 + 2 * halves, halves), operand_list(k, 4 + 3 * halves, 4));

    for (uint32_t number = 0; number < register_count(&blocks); number++) {
        Ref args[10], results[4];
        uint32_t index = register_index(&blocks, number),
                 count = left_words(k, p, &inputs[0], &fragments[0], index, along, args);

        for (int i = 0; i < halves; i++)
            args[count++] = input_word(k, p, &inputs[1], &fragments[1], index, along, i);
        for (int i = 0; i < 4; i++)
            args[count++] = *tile_at(sum, index | corners[i]);
        ptx(k, (Assembly){text, 4}, args, count, tile_elem(k, sum), results);
        for (int i = 0; i < 4; i++)
            *tile_at(sum, index | corners[i]) = results[i];
    }
}

static void step_by_fma(Kernel *k, const Product *p, const Operand *inputs, const Tile *fragments, uint32_t start,
                        Tile *sum)
{
    Func *f = k->thread;
    Elem elem = tile_elem(k, sum);

    for (uint32_t along = start; along < start + (1U << p->step); along++)
        for (uint32_t number = 0; number < register_count(&sum->layout); number++) {
            uint32_t index = register_index(&sum->layout, number);
            Ref a = ir_cast(f, input_lane(&inputs[0], &fragments[0], index, along), elem);
            Ref b = ir_cast(f, input_lane(&inputs[1], &fragments[1], index, along), elem), *c = &sum->values[number];
            *c = is_float(elem) ? ir_fma(f, a, b, *c) : ir_binary(f, OP_ADD, ir_binary(f, OP_MUL, a, b), *c);
        }
}

/* Over the first 2^depth lanes of K. */
static void multiply(Kernel *k, const Product *p, const Operand *inputs, int depth, Tile *sum)
{
    Tile fragments[2];

    for (uint32_t along = 0; along < 1U << depth; along += 1U << p->step) {
        for (int side = 0; side < 2; side++)
            fragments[side] = fragment(k, p, &inputs[side], along);
        (p->engine == BY_WARP ? step_by_warp : step_by_fma)(k, p, inputs, fragments, along, sum);
    }
}

/* The counter supplies K's upper bits. Addresses are linear in the index bits, so its part is XORed in. */
static void multiply_in_loop(Kernel *k, const Product *p, Operand *inputs, Tile *sum)
{
    Func *f = k->thread;
    uint32_t count = register_count(&sum->layout);
    int depth = MAX(MAX_UNROLLED_BITS - count_ones(sum->layout.registers), p->step);
    Ref loop = ir_open_for(f, integer(k, U32, 1 << (p->k - depth)), sum->values, count);

    for (uint32_t i = 0; i < count; i++)
        sum->values[i] = carried(loop, i);
    ptx(k, (Assembly){".pragma \"nounroll\";", 0, true}, NULL, 0, VOID, NULL);
    for (int side = 0; side < 2; side++) {
        Staged *staged = &inputs[side].staged;
        const uint32_t *terms = &staged->address[inputs[side].k_start + depth];
        staged->twist = linear_function(k, ir_cast(f, counter(f, loop), I32), p->k - depth, terms);
        for (int bit = 0; bit < p->k - depth; bit++)
            staged->twisted_bits |= terms[bit];
    }
    multiply(k, p, inputs, depth, sum);
    ir_jump(f, OP_REPEAT, loop, sum->values, count);
    ir_close(f, loop, sum->values);
}

Tile distribute_dot(Kernel *k, Ref dot, const Tile *operands)
{
    Product p = describe_product(k, dot);
    Tile sum = {operands[2].layout,
                job_copy(k->job, operands[2].values, register_count(&operands[2].layout) * sizeof(Ref))};
    Operand inputs[2];

    await_inputs(k, dot);
    for (int side = 0; side < 2; side++)
        inputs[side] = find_operand(k, &p, dot, side, &operands[side]);
    if (p.engine == BY_WARPGROUP) {
        multiply_by_warpgroups(k, &p, inputs, &sum, is_const(k->tiles, inst(k->tiles, dot)->args[2], 0));
        return sum;
    }
    k->needs_recent_ptx |= p.elem == F8E4 || p.elem == F8E5;
    if (p.engine == BY_FMA && p.k > p.step && p.k + count_ones(sum.layout.registers) > MAX_UNROLLED_BITS)
        multiply_in_loop(k, &p, inputs, &sum);
    else
        multiply(k, &p, inputs, p.k, &sum);
    return sum;
}
