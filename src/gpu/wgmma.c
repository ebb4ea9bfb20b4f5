/* Products by wgmma: four warps multiply 64 rows by up to 256 columns, in the background and in place, reading shared
 * memory through descriptors. */
#include "gpu/dot.h"
#include "gpu/thread.h"

enum { MAX_COLUMN_BITS = 8, REGISTER_FILE_BITS = 16, UNIT_BITS = 4, ADDRESS_BITS = 18 };

/* The address of this warpgroup's part of an input, in a descriptor's units. It comes from the warp's number, because
 * the assembler has to know that a warp agrees on it. */
static Ref warpgroup_start(Kernel *k, const Operand *input, const Layout *accumulator)
{
    Func *f = k->thread;
    Ref address = ir_binary(f, OP_ADD, shared_base(k), input->staged.shift ?: integer(k, I32, 0));

    for (int t = WARPGROUP_BITS; t < k->thread_bits; t++) {
        uint32_t step = staged_offset(&input->staged, map_index(&input->map, held_by(accumulator, t, t + 1)));
        Ref is_set = with(k, OP_AND, with(k, OP_SHR, k->warp_id, t - WARP_BITS), 1);
        address = ir_binary(f, OP_ADD, address, with(k, OP_MUL, is_set, step));
    }
    return with(k, OP_SHR, with(k, OP_AND, address, (int64_t)low_mask(ADDRESS_BITS)), UNIT_BITS);
}

/* A descriptor has the address, the distance between panels, the distance between groups of eight rows, and the
 * swizzle. */
static Ref descriptor(Kernel *k, const Operand *input, Ref start, uint32_t index, uint32_t along)
{
    uint32_t width = row_bytes(input->buffer),
             panel = width << (input->buffer->bits - count_ones(input->buffer->inner));
    uint32_t offset =
        input->staged.begin + staged_offset(&input->staged, map_index(&input->map, index) | along << input->k_start);
    uint32_t swizzle = 1 + trailing_zeros(PANEL_BYTES / width);
    Ref low = with(k, OP_ADD, start, offset >> UNIT_BITS | (input->is_k_inner ? 0 : panel >> UNIT_BITS << 16));

    return pure_ptx(k, U64, "mov.b64 $0, {$1, $2};", low, integer(k, U32, 8 * width >> UNIT_BITS | swizzle << 30));
}

/* The lane in an instruction's nth accumulator register: two columns, then eight rows down, then the next block. */
static uint32_t accumulator_lane(const Product *p, uint32_t number)
{
    return (number & 1) | (number >> 1 & 1) << (p->n + MMA_ROW_BITS - 1) | number >> 2 << MMA_COLUMN_BITS;
}

static const char *instruction(Kernel *k, const Product *p, const Operand *inputs, int count, bool adds)
{
    int first = adds ? 2 * count : count, right = first + (inputs[0].buffer ? 1 : 4);
    Text text = {k->job};

    text_format(&text, "wgmma.mma_async.sync.aligned.m64n%dk%d.%s %s, %s, $%d, %d", 2 * count, 1 << p->step, p->types,
                operand_list(k, 0, count),
                inputs[0].buffer ? job_format(k->job, "$%d", first) : operand_list(k, first, 4), right, adds);
    if (is_float(p->elem))
        text_add(&text, ", 1, 1");
    for (int side = 0; side < 2; side++)
        if (elem_size(p->elem) == 2 && inputs[side].buffer)
            text_format(&text, ", %d", !inputs[side].is_k_inner);
    text_add(&text, ";");
    return text.chars;
}

void multiply_by_warpgroups(Kernel *k, const Product *p, const Operand *inputs, Tile *sum, bool starts_at_zero)
{
    /* One instruction's sum cannot be spilled, so it takes at most half of a thread's registers. */
    int widest = MIN(MAX_COLUMN_BITS, REGISTER_FILE_BITS - k->thread_bits);
    uint32_t columns = sum->layout.registers & low_mask(MIN(p->n, widest)), count = 2U << count_ones(columns);
    Layout parts = layout_fixing(&sum->layout, columns | 1U << (p->n + MMA_ROW_BITS - 1), 0);
    uint32_t total = register_count(&sum->layout), depth = 1U << p->k, step = 1U << p->step;
    Ref *args = NEW_ARRAY(k->job, Ref, count + 5), *results = NEW_ARRAY(k->job, Ref, count), starts[2] = {0};
    Elem elem = tile_elem(k, sum);

    EXPECT(k->job, inputs[1].buffer);
    /* Whatever writes a register that wgmma uses must come before the fence. */
    for (int side = 0; side < 2; side++)
        if (inputs[side].buffer)
            starts[side] = warpgroup_start(k, &inputs[side], &sum->layout);
    for (uint32_t along = 0; !inputs[0].buffer && along < depth; along += step)
        for (uint32_t part = 0; part < register_count(&parts); part++)
            left_words(k, p, &inputs[0], &inputs[0].tile, register_index(&parts, part), along, args);
    total = starts_at_zero ? 0 : total;
    ptx(k, (Assembly){"wgmma.fence.sync.aligned;", total, true, true}, sum->values, total, elem, sum->values);

    for (uint32_t along = 0; along < depth; along += step) {
        bool adds = along > 0 || !starts_at_zero;
        const char *text = instruction(k, p, inputs, (int)count, adds);
        for (uint32_t part = 0; part < register_count(&parts); part++) {
            uint32_t index = register_index(&parts, part), given = 0;
            for (; adds && given < count; given++)
                args[given] = *tile_at(sum, index | accumulator_lane(p, given));
            if (inputs[0].buffer)
                args[given++] = descriptor(k, &inputs[0], starts[0], index, along);
            else
                given += left_words(k, p, &inputs[0], &inputs[0].tile, index, along, &args[given]);
            args[given++] = descriptor(k, &inputs[1], starts[1], index, along);
            ptx(k, (Assembly){text, count, true, adds}, args, given, elem, results);
            for (uint32_t i = 0; i < count; i++)
                *tile_at(sum, index | accumulator_lane(p, i)) = results[i];
        }
    }
    ptx(k, (Assembly){"wgmma.commit_group.sync.aligned;", 0, true}, NULL, 0, VOID, NULL);
}

void await_dots(Kernel *k, int left_running)
{
    ptx(k, (Assembly){job_format(k->job, "wgmma.wait_group.sync.aligned %d;", left_running), 0, true}, NULL, 0, VOID,
        NULL);
}
