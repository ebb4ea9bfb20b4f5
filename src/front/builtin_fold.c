/* Functions that combine lanes: reductions, scans, histograms and dot. */
#include "front/builtin.h"
#include "front/join.h"

/* A tile or a tuple of them, broadcast together. */
typedef struct Tiles {
    const Value *values;
    Ref *refs; /* with room for one more */
    uint32_t count;
    Shape shape;
} Tiles;

static Tiles tiles_argument(Compiler *c, const Call *call)
{
    Value items = demoted(c, sequence_argument(call, 0));
    Tiles tiles = {items.items, NEW_ARRAY(c->job, Ref, items.count + 1), items.count};

    for (uint32_t i = 0; i < MAX(items.count, 1); i++) {
        if (i == items.count || items.items[i].kind != V_TENSOR)
            reject_argument(c, call, 0, "a tile or a tuple of tiles");
        tiles.shape = common_shape(c, tiles.shape, tensor_shape(c, items.items[i]));
    }
    for (uint32_t i = 0; i < items.count; i++)
        tiles.refs[i] = conform(c, items.items[i], items.items[i].type, tiles.shape);
    return tiles;
}

static void check_combined(Compiler *c, const Tiles *tiles, const Value *operands, Value combined)
{
    Value results = combined.kind == V_TUPLE ? combined : tuple_value(&combined, 1);

    for (uint32_t i = 0; i < tiles->count; i++) {
        const Value *value = results.count == tiles->count ? &results.items[i] : NULL;
        if (!value || value->kind != V_TENSOR || !same_dtype(value->type, operands[i].type))
            REJECT(c, "the combining function must return %s, as it takes, but returns %s; convert it with .to()",
                   describe_value(c, tiles->count > 1 ? tuple_value(operands, tiles->count) : operands[0]),
                   describe_value(c, combined));
    }
}

/* A combiner has no neutral value to pad with. If `skips`, each side ends with a flag that says whether it counts. */
static const Func *build_combiner(Compiler *c, Value function, const Tiles *tiles, bool skips)
{
    Func *outer = c->f, *f = c->f = ir_function(c->job, "combine");
    uint32_t count = tiles->count;
    Value *operands = NEW_ARRAY(c->job, Value, 2 * count);
    Ref counts[2] = {0};
    Refs refs = {0};

    set_location(c, c->loc);
    for (uint32_t side = 0; side < 2; side++) {
        for (uint32_t i = 0; i < count; i++) {
            eft_type type = tiles->values[i].type;
            const char *name = job_format(c->job, "%s%u", side ? "right" : "left", i);
            operands[side * count + i] = tensor_value(ir_param(f, (Param){name, type_elem(type)}), type);
        }
        counts[side] = skips ? ir_param(f, (Param){side ? "right_counts" : "left_counts", I1}) : 0;
    }
    Value combined = apply_to_lanes(c, function, operands, 2 * count, SCALAR);
    check_combined(c, tiles, operands, combined);
    for (Ref ref = 1; ref < f->insts.count; ref++)
        if (inst(f, ref)->op == OP_ASM)
            fail_at(c->job, inst(f, ref)->loc, "a combining function cannot contain PTX; do this outside it");
    add_tensors(c, combined, &refs);
    for (uint32_t i = 0; skips && i < count; i++)
        refs.items[i] =
            ir_select(f, counts[1], ir_select(f, counts[0], refs.items[i], operands[count + i].ref), operands[i].ref);
    if (skips)
        PUSH(c->job, refs, ir_binary(f, OP_OR, counts[0], counts[1]));
    ir_jump(f, OP_LEAVE, 0, refs.items, refs.count);
    c->f = outer;
    return f;
}

/* `is_live` is 0 if every lane counts. */
static void fold(Compiler *c, const Call *call, Op op, Tiles *tiles, Ref is_live, uint32_t bits, Shape shape)
{
    Ref *results = NEW_ARRAY(c->job, Ref, tiles->count + 1);
    const Func *combiner = build_combiner(c, function_argument(c, call, 2), tiles, is_live);

    tiles->refs[tiles->count] = is_live;
    ir_fold(c->f, op, tiles->refs, tiles->count + !!is_live, (Fold){combiner, bits}, shape, results);
    tiles->refs = results;
}

static Ref counted_lanes(Compiler *c, Shape shape, uint32_t axes)
{
    return padded_axes(c, shape) & axes ? live_lanes(c, ir_const(c->f, I1, shape, 1), axes) : 0;
}

/* A tuple if the input was one. */
static Value tiles_value(Compiler *c, const Call *call, const Tiles *tiles)
{
    Value *values = NEW_ARRAY(c->job, Value, tiles->count);

    for (uint32_t i = 0; i < tiles->count; i++)
        values[i] = tensor_value(tiles->refs[i], tiles->values[i].type);
    return call->args[0].kind == V_TUPLE ? tuple_value(values, tiles->count) : values[0];
}

static Value call_reduce(Compiler *c, const Call *call)
{
    Tiles tiles = tiles_argument(c, call);
    int chosen = call->args[1].kind == V_NONE ? -1 : axis_in(c, call, 1, call->args[1], tiles.shape.rank);
    bool keeps_axes = flag_argument(c, call, 3);
    uint32_t axes = chosen < 0 ? ALL_AXES : 1U << chosen, bits = 0;
    Lengths from = lengths_of(c, tiles.shape), to = {0};

    for (int axis = 0; axis < from.rank; axis++) {
        bool is_reduced = axes >> axis & 1;
        bits |= is_reduced ? axis_bits(tiles.shape, axis) : 0;
        if (!is_reduced || keeps_axes)
            to.of[to.rank++] = is_reduced ? 1 : from.of[axis];
    }
    fold(c, call, OP_REDUCE, &tiles, counted_lanes(c, tiles.shape, axes), bits, shape_with(c, to));
    return tiles_value(c, call, &tiles);
}

static void flip_lanes(Compiler *c, Ref *refs, uint32_t count, uint32_t bits)
{
    Shape shape = inst(c->f, refs[0])->shape;
    IndexMap map = map_identity(shape_bits(shape));

    map.flip = bits;
    for (uint32_t i = 0; i < count; i++)
        refs[i] = ir_view(c->f, refs[i], shape, map);
}

/* Padding comes last, so only a reversed scan meets it. */
static Value call_scan(Compiler *c, const Call *call)
{
    Tiles tiles = tiles_argument(c, call);
    int axis = axis_in(c, call, 1, call->args[1], tiles.shape.rank);
    uint32_t bits = axis_bits(tiles.shape, axis), reversed = flag_argument(c, call, 3) ? bits : 0;
    Ref is_live = counted_lanes(c, tiles.shape, reversed ? 1U << axis : 0);

    flip_lanes(c, tiles.refs, tiles.count, reversed);
    if (is_live)
        flip_lanes(c, &is_live, 1, reversed);
    fold(c, call, OP_SCAN, &tiles, is_live, bits, tiles.shape);
    flip_lanes(c, tiles.refs, tiles.count, reversed);
    return tiles_value(c, call, &tiles);
}

static Value call_histogram(Compiler *c, const Call *call)
{
    Value x = tensor_argument(c, call, 0), mask = call->args[2].kind == V_NONE ? bool_value(true) : call->args[2];
    Shape shape = tensor_shape(c, x), bins = shape_argument(c, call, 1);
    Func *f = c->f;

    if (!is_integer(type_elem(x.type)))
        reject_argument(c, call, 0, "integers");
    if (!broadcasts_to(c, tensor_shape(c, mask), shape))
        reject_argument(c, call, 2, "something that broadcasts to the input's shape");
    Ref counts = live_lanes(c, conform(c, mask, number_type(I1), shape), ALL_AXES), bin = ir_cast(f, x.ref, I32);
    if (elem_width(x.type.scalar) == 64)
        counts = ir_binary(f, OP_AND, counts, ir_binary(f, OP_EQ, ir_cast(f, bin, x.type.scalar), x.ref));
    return number_tensor(c, ir_histogram(f, ir_select(f, counts, bin, ir_integer_like(f, bin, -1)), bins));
}

/* The prelude's `dot` has checked the operands. */
static Value call_dot(Compiler *c, const Call *call)
{
    const Value *args = call->args;
    Precision precision = flag_argument(c, call, 3) ? PRECISION_TF32 : PRECISION_IEEE;

    return number_tensor(c, ir_dot(c->f, args[0].ref, args[1].ref, args[2].ref, precision));
}

const Native fold_natives[] = {
    {"reduce", "input, axis, combine_fn, keep_dims=False", call_reduce},
    {"associative_scan", "input, axis, combine_fn, reverse=False", call_scan},
    {"histogram", "input, num_bins, mask=None", call_histogram},
    {"_dot", "a, b, c, tf32", call_dot},
    {0},
};
