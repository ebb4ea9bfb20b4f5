/* How a dot is done: by which instruction, with its inputs where, and in which layouts.
 *
 * A warp's accumulator is made of 16x8 blocks. Thread bits 0 and 1 are bits 1 and 2 of a block's column and thread bits
 * 2 to 4 the low bits of its row. An input packs the lowest bits of K into a 32-bit word; thread bits 0 and 1 are the
 * next two, and thread bits 2 to 4 are the low bits of the input's other axis. A warpgroup is four warps, one above the
 * other. So an accumulator of 16-bit floats already is the left input of the next dot. */
#include "gpu/dot.h"

enum { FMA_VECTOR_BITS = 2, WARPGROUP_STEP_BYTES = 32 };

static bool keeps_axes(const Inst *view, int source_bits)
{
    if (view->map.flip || shape_bits(view->shape) != source_bits)
        return false;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        uint32_t bits = axis_bits(view->shape, axis);
        FOR_EACH_BIT (bit, bits)
            if (view->map.to[bit] == IGNORED ||
                view->map.to[bit] - (int)bit != view->map.to[trailing_zeros(bits)] - trailing_zeros(bits))
                return false;
    }
    return true;
}

DotInput trace_input(const Func *f, Ref dot, int side)
{
    Ref ref = inst(f, dot)->args[side];
    const Inst *in = inst(f, ref);
    DotInput input = {ref, map_identity(lane_bits(f, ref))};

    if (in->op == OP_VIEW && keeps_axes(in, lane_bits(f, in->args[0])))
        input = (DotInput){in->args[0], in->map};
    input.along = map_index(&input.map, axis_bits(in->shape, in->shape.rank - 1 - side));
    input.across = map_index(&input.map, axis_bits(in->shape, in->shape.rank - 2 + side));
    return input;
}

const Buffer *input_buffer(const Kernel *k, Ref dot, int side)
{
    const Inst *source = inst(k->tiles, trace_input(k->tiles, dot, side).source);
    return is_native(source, NATIVE_SHARED) ? k->buffers.items[source->native.subject] : NULL;
}

static const char *tensor_core_types(const Kernel *k, Elem elem, Precision precision)
{
    switch (k->capability >= 80 || elem == F16 ? elem : VOID) {
    case F16: return "f32.f16.f16";
    case BF16: return "f32.bf16.bf16";
    case F8E4: return "f32.e4m3.e4m3";
    case F8E5: return "f32.e5m2.e5m2";
    case I8: return "s32.s8.s8";
    case F32: return precision == PRECISION_TF32 ? "f32.tf32.tf32" : NULL;
    default: return NULL;
    }
}

/* With the best engine that the types and the shape allow. */
static Product describe_shape(const Kernel *k, Ref dot)
{
    const Inst *in = inst(k->tiles, dot), *a = inst(k->tiles, in->args[0]);
    int last = in->shape.rank - 1;
    Product p = {.m = in->shape.bits[last - 1], .n = in->shape.bits[last], .k = a->shape.bits[last], .elem = a->elem};

    p.batch = shape_bits(in->shape) - p.m - p.n;
    p.types = tensor_core_types(k, p.elem, in->precision);
    p.word = trailing_zeros(MAX(4 / elem_size(p.elem), 1));
    p.step = p.word + (k->capability < 80 ? 2 : 3);
    if (!p.types || p.m < MMA_ROW_BITS || p.n < MMA_COLUMN_BITS || p.k < p.step)
        p.step = MIN(p.k, FMA_VECTOR_BITS);
    else if (is_hopper(k) && k->thread_bits >= WARPGROUP_BITS && p.m >= WARPGROUP_ROW_BITS && p.batch == 0)
        p.engine = BY_WARPGROUP;
    else
        p.engine = BY_WARP;
    return p;
}

/* wgmma transposes 16-bit inputs only. */
static bool can_read_along(const Product *p, const DotInput *input, uint32_t inner)
{
    return inner == input->along ||
           (inner == input->across && elem_size(p->elem) == 2 && 2 << count_ones(inner) >= WARPGROUP_STEP_BYTES);
}

bool warpgroups_can_read(const Kernel *k, Ref dot, int side, const Buffer *buffer)
{
    Product p = describe_shape(k, dot);
    DotInput input = trace_input(k->tiles, dot, side);

    return p.engine == BY_WARPGROUP && can_read_along(&p, &input, buffer->inner);
}

/* What is computed just before the dot goes straight to it. What is loaded, or made outside the dot's loop, would only
 * occupy registers. */
bool stays_in_registers(const Kernel *k, Ref dot, int side)
{
    Ref source = trace_input(k->tiles, dot, side).source;

    for (Ref ref = source; ref < dot; ref++)
        if (is_loop(inst(k->tiles, ref)->op))
            return false;
    return side == 0 && describe_shape(k, dot).engine != BY_FMA && inst(k->tiles, source)->op != OP_LOAD;
}

/* The index bit along which the threads that make a value are likely to hold neighbours. */
static int fastest_bit(const Kernel *k, Ref ref)
{
    const Inst *in = inst(k->tiles, ref);

    if (in->op == OP_LOAD)
        return find_run(k->tiles, k->facts, in->args[ACCESS_POINTER], elem_size(in->elem)).bits[0];
    for (uint32_t i = 0; op_is(in->op, ELEMENTWISE) && i < in->count; i++)
        if (inst(k->tiles, in->args[i])->elem != I1 && inst(k->tiles, in->args[i])->op != OP_VIEW)
            return fastest_bit(k, in->args[i]);
    return 0;
}

uint32_t preferred_inner_axis(const Kernel *k, Ref dot, int side)
{
    Product p = describe_shape(k, dot);
    DotInput input = trace_input(k->tiles, dot, side);
    bool is_made_across = input.across >> fastest_bit(k, input.source) & 1;

    return is_made_across && (p.engine == BY_FMA || can_read_along(&p, &input, input.across)) ? input.across
                                                                                              : input.along;
}

Product describe_product(const Kernel *k, Ref dot)
{
    Product p = describe_shape(k, dot);

    if (p.engine == BY_WARPGROUP && !warpgroups_can_read(k, dot, 1, input_buffer(k, dot, 1)))
        p.engine = BY_WARP;
    return p;
}

static bool has_other_dot(const Func *f, Ref dot)
{
    for (Ref ref = 1; ref < f->insts.count; ref++)
        if (ref != dot && inst(f, ref)->op == OP_DOT)
            return true;
    return false;
}

/* Threads split the batch, and then whichever axis is longer, since a square part reads the least. Warpgroups and
 * chained products split rows while they can, so that rows stay whole. */
Layout accumulator_layout(const Kernel *k, Ref dot)
{
    Product p = describe_product(k, dot);
    uint32_t columns = low_mask(p.n), rows = low_mask(p.m) << p.n;
    uint32_t whole = p.engine == BY_FMA ? columns & low_mask(FMA_VECTOR_BITS)
                                        : low_mask(MMA_COLUMN_BITS) | low_mask(MMA_ROW_BITS) << p.n;
    bool prefers_rows = p.engine == BY_WARPGROUP || (p.engine == BY_WARP && has_other_dot(k->tiles, dot));
    Layout layout = scalar_layout();
    int t = 0;

    for (; p.engine != BY_FMA && t < WARP_BITS; t++)
        layout.thread[t] = (int8_t)(t < 2 ? 1 + t : p.n + t - 2);
    layout.registers = low_mask(p.batch + p.m + p.n) & ~covered_bits(&layout);
    for (; t < k->thread_bits; t++) {
        uint32_t free = layout.registers & ~whole, own = layout.registers | whole;
        bool takes_row = prefers_rows || count_ones(own & rows) >= count_ones(own & columns) || !(free & columns);
        uint32_t choices = (free & ~(rows | columns)) ?: (takes_row ? free & rows : 0) ?: free & columns;
        if (!choices)
            break;
        /* One wgmma makes adjacent columns. */
        layout.thread[t] =
            (int8_t)(p.engine == BY_WARPGROUP && choices & columns ? bit_length(choices) - 1 : trailing_zeros(choices));
        layout.registers &= ~(1U << layout.thread[t]);
    }
    return layout;
}

IndexMap input_map(const Product *p, int side)
{
    IndexMap map = map_identity(0);

    for (int bit = 0; bit < p->batch + p->m + p->n; bit++)
        if (side == 0 && bit >= p->n)
            map.to[bit] = (int8_t)(bit - p->n + p->k);
        else if (side == 1 && (bit < p->n || bit >= p->n + p->m))
            map.to[bit] = (int8_t)(bit < p->n ? bit : bit - p->m + p->k);
    return map;
}

Layout input_layout(const Kernel *k, Ref dot, int side)
{
    Product p = describe_product(k, dot);
    IndexMap map = input_map(&p, side);
    Layout accumulator = accumulator_layout(k, dot), layout = layout_through(&accumulator, &map);
    int k_start = side == 0 ? 0 : p.n, across_start = side == 0 ? p.k : 0;

    for (int t = 0; p.engine != BY_FMA && t < WARP_BITS; t++)
        layout.thread[t] = (int8_t)(t < 2 ? k_start + p.word + t : across_start + t - 2);
    layout.registers |= low_mask(p.k) << k_start;
    layout.registers &= ~held_by(&layout, 0, WARP_BITS);
    return layout;
}
