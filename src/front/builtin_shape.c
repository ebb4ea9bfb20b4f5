/* Functions that make tiles and rearrange their lanes. Each rearrangement is one view. */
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
    if (!is_power_of_two(end - start))
        REJECT(c,
               "tl.arange(%lld, %lld) has %lld elements, and lengths that are no power of two are not supported yet; "
               "use %d and mask the rest",
               start, end, end - start, 1 << bit_length(end - start));
    Ref lanes = ir_iota(building(c), (Shape){1, {trailing_zeros(end - start)}});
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
        REJECT(c, "%s cannot be broadcast to the smaller shape %s", describe_value(c, x), shape_text(c->job, shape));
    return broadcast(c, x, shape);
}

static Value call_reshape(Compiler *c, const Call *call)
{
    Value x = tensor_argument(c, call, 0);
    Shape shape = shape_argument(c, call, 1);

    if (shape_bits(shape) != lane_bits(c->f, x.ref))
        REJECT(c, "%s has %d elements, so it cannot take the shape %s, which has %d", describe_value(c, x),
               1 << lane_bits(c->f, x.ref), shape_text(c->job, shape), 1 << shape_bits(shape));
    return tensor_value(ir_reshape(c->f, x.ref, shape), x.type);
}

static Value call_expand_dims(Compiler *c, const Call *call)
{
    Value x = tensor_argument(c, call, 0), axes = sequence_argument(call, 1);
    Shape from = tensor_shape(c, x), shape = {from.rank + axes.count};
    uint32_t added = 0;

    if (from.rank + axes.count > MAX_RANK)
        REJECT(c, "a tile may have at most %d axes", MAX_RANK);
    for (uint32_t i = 0; i < axes.count; i++)
        added |= 1U << axis_in(c, call, 1, axes.items[i], shape.rank);
    if (count_ones(added) != axes.count)
        reject_argument(c, call, 1, "axes that all differ");
    for (int axis = 0, next = 0; axis < shape.rank; axis++)
        shape.bits[axis] = added >> axis & 1 ? 0 : from.bits[next++];
    return tensor_value(ir_reshape(c->f, x.ref, shape), x.type);
}

/* With no order given, it swaps the last two axes. */
static Value call_permute(Compiler *c, const Call *call)
{
    Value x = tensor_argument(c, call, 0), axes = sequence_argument(call, 1);
    int rank = tensor_shape(c, x).rank, order[MAX_RANK];
    uint32_t seen = 0;

    if (axes.count == 0 && rank < 2)
        reject_argument(c, call, 0, "a tile of two or more axes");
    for (int axis = 0; axis < rank; axis++) {
        int swapped = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
        order[axis] = axis < axes.count ? axis_in(c, call, 1, axes.items[axis], rank) : swapped;
        seen |= 1U << order[axis];
    }
    if (axes.count && (axes.count != rank || count_ones(seen) != rank))
        reject_argument(c, call, 1, job_format(c->job, "each of the tile's %d axes once", rank));
    return tensor_value(ir_permute(c->f, x.ref, order), x.type);
}

static Value call_flip(Compiler *c, const Call *call)
{
    Value x = tensor_argument(c, call, 0);
    Shape shape = tensor_shape(c, x);
    IndexMap map = map_identity(shape_bits(shape));

    map.flip = axis_bits(
        shape, axis_in(c, call, 1, call->args[1].kind == V_NONE ? integer_value(-1) : call->args[1], shape.rank));
    return tensor_value(ir_view(c->f, x.ref, shape, map), x.type);
}

static Value call_split(Compiler *c, const Call *call)
{
    Value x = tensor_argument(c, call, 0);
    Shape shape = tensor_shape(c, x);
    IndexMap map = map_identity(0);

    if (shape.rank == 0 || shape.bits[shape.rank - 1] != 1)
        reject_argument(c, call, 0, "a tile whose last axis has size 2");
    shape.bits[--shape.rank] = 0;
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
    {0},
};
