/* Functions that make tiles and rearrange their lanes. Each rearrangement is one view, or else a gather. */
#include "front/builtin.h"

static Value call_grid(Compiler *c, const Call *call)
{
    int64_t axis = integer_argument(c, call, 0);

    if (axis < 0 || axis > 2)
        reject_argument(c, call, 0, "0, 1 or 2");
    return number_tensor(c, ir_grid(building(c), call->variant, (int)axis));
}

static Value call_arange(Compiler *c, const Call *call)
{
    long long start = integer_argument(c, call, 0), end = integer_argument(c, call, 1);

    if (start < INT32_MIN || end > (long long)INT32_MAX + 1 || start >= end)
        REJECT(c, "tl.arange(%lld, %lld) %s", start, end,
               start >= end ? "is empty; its end must be above its start"
                            : "does not fit in int32; add the start afterwards");
    if (end - start > 1 << MAX_BITS)
        REJECT(c, "tl.arange(%lld, %lld) has more than the %d elements that a tile may hold; loop over smaller ones",
               start, end, 1 << MAX_BITS);
    Ref lanes = ir_iota(building(c), shape_with(c, (Lengths){1, {(int)(end - start)}}));
    return number_tensor(c, ir_binary(c->f, OP_ADD, lanes, ir_integer_like(c->f, lanes, start)));
}

static Value call_full(Compiler *c, const Call *call)
{
    Shape shape = shape_argument(c, call, 0);
    Value value = call->args[1];
    eft_type type = type_argument(c, call, 2);

    if (!is_number(value) && (value.kind != V_TENSOR || lane_bits(c->f, value.ref) > 0))
        reject_argument(c, call, 1, "a single value");
    Ref scalar = cast_value(c, value, type);
    return tensor_value(ir_view(c->f, scalar, shape, map_identity(0)), type);
}

static Value call_zeros(Compiler *c, const Call *call)
{
    Shape shape = shape_argument(c, call, 0);
    eft_type type = type_argument(c, call, 1);

    return tensor_value(ir_const(building(c), type_elem(type), shape, 0), type);
}

static Value broadcast(Compiler *c, Value x, Shape shape)
{
    return tensor_value(conform(c, x, x.type, shape), x.type);
}

static Value pair(Compiler *c, Value first, Value second)
{
    return tuple_value(job_copy(c->job, (Value[]){first, second}, 2 * sizeof(Value)), 2);
}

static Value call_broadcast(Compiler *c, const Call *call)
{
    Value a = tensor_argument(c, call, 0), b = tensor_argument(c, call, 1);
    Shape shape = common_shape(c, tensor_shape(c, a), tensor_shape(c, b));

    a = broadcast(c, a, shape);
    return pair(c, a, broadcast(c, b, shape));
}

static Value call_broadcast_to(Compiler *c, const Call *call)
{
    Value x = tensor_argument(c, call, 0);
    Shape shape = shape_argument(c, call, 1);

    if (!same_shape(common_shape(c, tensor_shape(c, x), shape), shape))
        REJECT(c, "%s cannot be broadcast to the smaller shape %s", describe_value(c, x), true_shape_text(c, shape));
    return broadcast(c, x, shape);
}

static Value call_reshape(Compiler *c, const Call *call)
{
    Value x = tensor_argument(c, call, 0);
    Shape shape = shape_argument(c, call, 1);
    int before = element_count(c, tensor_shape(c, x)), after = element_count(c, shape);

    if (before != after)
        REJECT(c, "%s has %d elements, so it cannot take the shape %s, which has %d", describe_value(c, x), before,
               true_shape_text(c, shape), after);
    return tensor_value(reshaped(c, x.ref, shape), x.type);
}

static Value call_expand_dims(Compiler *c, const Call *call)
{
    Value x = tensor_argument(c, call, 0), axes = sequence_argument(call, 1);
    Lengths from = lengths_of(c, tensor_shape(c, x)), to = {from.rank + (int)axes.count};
    uint32_t added = 0;

    if (from.rank + axes.count > MAX_RANK)
        REJECT(c, "a tile may have at most %d axes", MAX_RANK);
    for (uint32_t i = 0; i < axes.count; i++)
        added |= 1U << axis_in(c, call, 1, axes.items[i], to.rank);
    if (count_ones(added) != axes.count)
        reject_argument(c, call, 1, "axes that all differ");
    for (int axis = 0, next = 0; axis < to.rank; axis++)
        to.of[axis] = added >> axis & 1 ? 1 : from.of[next++];
    return tensor_value(ir_reshape(c->f, x.ref, shape_with(c, to)), x.type);
}

/* With no order given, it swaps the last two axes. */
static Value call_permute(Compiler *c, const Call *call)
{
    Value x = tensor_argument(c, call, 0), axes = sequence_argument(call, 1);
    Lengths from = lengths_of(c, tensor_shape(c, x)), to = from;
    int rank = from.rank, order[MAX_RANK];
    uint32_t seen = 0;

    if (axes.count == 0 && rank < 2)
        reject_argument(c, call, 0, "a tile of two or more axes");
    for (int axis = 0; axis < rank; axis++) {
        int swapped = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
        order[axis] = axis < axes.count ? axis_in(c, call, 1, axes.items[axis], rank) : swapped;
        to.of[axis] = from.of[order[axis]];
        seen |= 1U << order[axis];
    }
    if (axes.count && (axes.count != rank || count_ones(seen) != rank))
        reject_argument(c, call, 1, job_format(c->job, "each of the tile's %d axes once", rank));
    return tensor_value(ir_reshape(c->f, ir_permute(c->f, x.ref, order), shape_with(c, to)), x.type);
}

/* The lanes of `x` at `places` along one axis. Along the others the two have the same lengths. */
static Ref gathered(Compiler *c, Ref x, Ref places, int chosen)
{
    Func *f = c->f;
    Shape from = inst(f, x)->shape, shape = inst(f, places)->shape;
    Ref lanes = ir_integer_like(f, places, 0);

    for (int axis = 0; axis < from.rank; axis++) {
        Ref above = ir_binary(f, OP_MUL, lanes, ir_integer_like(f, lanes, 1 << from.bits[axis]));
        lanes = ir_binary(f, OP_ADD, above, axis == chosen ? places : coordinates(c, shape, axis));
    }
    return ir_gather(f, x, lanes);
}

static Value call_gather(Compiler *c, const Call *call)
{
    Value x = tensor_argument(c, call, 0), places = tensor_argument(c, call, 1);
    Shape from = tensor_shape(c, x), shape = tensor_shape(c, places);
    int axis = axis_in(c, call, 2, call->args[2], from.rank);

    if (!is_integer(type_elem(places.type)))
        reject_argument(c, call, 1, "integers");
    if (shape.rank != from.rank || !same_shape(with_length(c, shape, axis, 1), with_length(c, from, axis, 1)))
        reject_argument(c, call, 1,
                        job_format(c->job, "the shape %s, except along axis %d,", true_shape_text(c, from), axis));
    return tensor_value(gathered(c, x.ref, ir_cast(c->f, places.ref, I32), axis), x.type);
}

static Value call_flip(Compiler *c, const Call *call)
{
    Value x = tensor_argument(c, call, 0);
    Shape shape = tensor_shape(c, x);
    int axis = axis_in(c, call, 1, call->args[1].kind == V_NONE ? integer_value(-1) : call->args[1], shape.rank);
    IndexMap map = map_identity(shape_bits(shape));

    if (padded_axes(c, shape) >> axis & 1) {
        Ref last = ir_const(c->f, I32, shape, lengths_of(c, shape).of[axis] - 1);
        return tensor_value(gathered(c, x.ref, ir_binary(c->f, OP_SUB, last, coordinates(c, shape, axis)), axis),
                            x.type);
    }
    map.flip = axis_bits(shape, axis);
    return tensor_value(ir_view(c->f, x.ref, shape, map), x.type);
}

/* Makes the padding of an axis, or with None of all, part of the tile, with the given value. */
static Value call_filled(Compiler *c, const Call *call)
{
    Value x = tensor_argument(c, call, 0);
    Shape shape = tensor_shape(c, x), whole = shape;
    uint32_t axes = call->args[1].kind == V_NONE ? ALL_AXES : 1U << axis_in(c, call, 1, call->args[1], shape.rank);

    if (!(axes &= padded_axes(c, shape)))
        return x;
    FOR_EACH_BIT (axis, axes)
        whole = with_length(c, whole, (int)axis, 1 << shape.bits[axis]);
    Ref is_live = live_lanes(c, ir_const(c->f, I1, shape, 1), axes);
    Ref filled = ir_select(c->f, is_live, x.ref, conform(c, call->args[2], x.type, shape));
    return tensor_value(ir_reshape(c->f, filled, whole), x.type);
}

/* The start of an axis. */
static Value call_first(Compiler *c, const Call *call)
{
    Value x = call->args[0];
    Shape from = tensor_shape(c, x);
    int axis = axis_in(c, call, 1, call->args[1], from.rank);
    Shape shape = with_length(c, from, axis, (int)integer_argument(c, call, 2));
    uint32_t bits = axis_bits(from, axis), kept = ~bits | scatter_bits(low_mask(shape.bits[axis]), bits);
    IndexMap map = map_identity(0);

    for (int bit = 0; bit < shape_bits(shape); bit++)
        map.to[bit] = (int8_t)trailing_zeros(scatter_bits(1U << bit, kept));
    return tensor_value(ir_view(c->f, x.ref, shape, map), x.type);
}

static Value call_split(Compiler *c, const Call *call)
{
    Value x = tensor_argument(c, call, 0);
    Lengths lengths = lengths_of(c, tensor_shape(c, x));
    IndexMap map = map_identity(0);

    if (lengths.rank == 0 || lengths.of[--lengths.rank] != 2)
        reject_argument(c, call, 0, "a tile whose last axis has size 2");
    Shape shape = shape_with(c, lengths);
    for (int bit = 0; bit < shape_bits(shape); bit++)
        map.to[bit] = (int8_t)(bit + 1);
    Value even = tensor_value(ir_view(c->f, x.ref, shape, map), x.type);
    map.flip = 1;
    return pair(c, even, tensor_value(ir_view(c->f, x.ref, shape, map), x.type));
}

const Native shape_natives[] = {
    {"program_id", "axis", call_grid, OP_PROGRAM_ID},
    {"num_programs", "axis", call_grid, OP_PROGRAM_COUNT},
    {"arange", "start, end", call_arange},
    {"full", "shape, value, dtype", call_full},
    {"zeros", "shape, dtype", call_zeros},
    {"broadcast", "input, other", call_broadcast},
    {"broadcast_to", "input, *shape", call_broadcast_to},
    {"reshape", "input, *shape, can_reorder=False", call_reshape},
    {"view", "input, *shape", call_reshape},
    {"expand_dims", "input, axis", call_expand_dims},
    {"permute", "input, *dims", call_permute},
    {"trans", "input, *dims", call_permute},
    {"flip", "x, dim=None", call_flip},
    {"split", "a", call_split},
    {"gather", "src, index, axis", call_gather},
    {"_filled", "input, axis, value", call_filled},
    {"_first", "input, axis, length", call_first},
    {0},
};
