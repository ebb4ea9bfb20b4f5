/* Functions that combine lanes: reductions, scans and dot. */
#include "front/builtin.h"

/* A tile or a tuple of them, broadcast together. */
typedef struct Tiles {
    const Value *values;
    Ref *refs;
    uint32_t count;
    Shape shape;
} Tiles;

static Tiles tiles_argument(Compiler *c, const Call *call)
{
    Value items = demoted(c, sequence_argument(call, 0));
    Tiles tiles = {items.items, NEW_ARRAY(c->job, Ref, items.count), items.count};

    for (uint32_t i = 0; i < MAX(items.count, 1); i++) {
        if (i == items.count || items.items[i].kind != V_TENSOR)
            reject_argument(c, call, 0, "a tile or a tuple of tiles");
        tiles.shape = common_shape(c, tiles.shape, tensor_shape(c, items.items[i]));
    }
    for (uint32_t i = 0; i < items.count; i++)
        tiles.refs[i] = conform(c, items.items[i], items.items[i].type, tiles.shape);
    return tiles;
}

static void leave_combiner(Compiler *c, const Tiles *tiles, const Value *operands, Value combined)
{
    Value results = demoted(c, combined.kind == V_TUPLE ? combined : tuple_value(&combined, 1));
    Ref *refs = NEW_ARRAY(c->job, Ref, tiles->count);

    for (uint32_t i = 0; i < tiles->count; i++) {
        const Value *value = results.count == tiles->count ? &results.items[i] : NULL;
        if (!value || value->kind != V_TENSOR || !same_dtype(value->type, operands[i].type) ||
            tensor_shape(c, *value).rank > 0)
            REJECT(c, "the combining function must return %s, as it takes, but returns %s; convert it with .to()",
                   describe_value(c, tiles->count > 1 ? tuple_value(operands, tiles->count) : operands[0]),
                   describe_value(c, combined));
        refs[i] = value->ref;
    }
    ir_jump(c->f, OP_LEAVE, 0, refs, tiles->count);
}

static const Func *build_combiner(Compiler *c, Value function, const Tiles *tiles)
{
    Func *outer = c->f, *f = ir_function(c->job, "combine");
    Value *operands = NEW_ARRAY(c->job, Value, 2 * tiles->count);
    Ref guard = c->guard;

    c->f = f;
    c->guard = 0;
    set_location(c, c->loc);
    for (uint32_t i = 0; i < 2 * tiles->count; i++) {
        eft_type type = tiles->values[i % tiles->count].type;
        const char *name = job_format(c->job, "%s%u", i < tiles->count ? "left" : "right", i % tiles->count);
        operands[i] = tensor_value(ir_param(f, (Param){name, type_elem(type)}), type);
    }
    leave_combiner(c, tiles, operands, call_with(c, function, operands, 2 * tiles->count));
    for (const Inst *in = f->insts.items; in < f->insts.items + f->insts.count; in++)
        if (op_is(in->op, READS | EFFECT) || in->op == OP_PROGRAM_ID || in->op == OP_PROGRAM_COUNT ||
            shape_bits(in->shape) > 0)
            fail_at(c->job, in->loc,
                    "a combining function can only compute scalars from its arguments; do this outside it");
    c->f = outer;
    c->guard = guard;
    return f;
}

static void fold(Compiler *c, const Call *call, Op op, Tiles *tiles, uint32_t bits, Shape shape)
{
    Ref *results = NEW_ARRAY(c->job, Ref, tiles->count);

    if (call->args[2].kind != V_FUNCTION && call->args[2].kind != V_BUILTIN)
        reject_argument(c, call, 2, "a @jit function");
    const Func *combiner = build_combiner(c, call->args[2], tiles);
    ir_fold(c->f, op, tiles->refs, tiles->count, (Fold){combiner, bits}, shape, results);
    tiles->refs = results;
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
    Shape shape = SCALAR;
    uint32_t bits = 0;

    for (int axis = 0; axis < tiles.shape.rank; axis++) {
        if (chosen >= 0 && axis != chosen) {
            shape.bits[shape.rank++] = tiles.shape.bits[axis];
        } else {
            bits |= axis_bits(tiles.shape, axis);
            shape.rank += keeps_axes;
        }
    }
    fold(c, call, OP_REDUCE, &tiles, bits, shape);
    return tiles_value(c, call, &tiles);
}

static void flip_tiles(Compiler *c, Tiles *tiles, uint32_t bits)
{
    IndexMap map = map_identity(shape_bits(tiles->shape));

    map.flip = bits;
    for (uint32_t i = 0; i < tiles->count; i++)
        tiles->refs[i] = ir_view(c->f, tiles->refs[i], tiles->shape, map);
}

static Value call_scan(Compiler *c, const Call *call)
{
    Tiles tiles = tiles_argument(c, call);
    uint32_t bits = axis_bits(tiles.shape, axis_in(c, call, 1, call->args[1], tiles.shape.rank));
    uint32_t reversed = flag_argument(c, call, 3) ? bits : 0;

    flip_tiles(c, &tiles, reversed);
    fold(c, call, OP_SCAN, &tiles, bits, tiles.shape);
    flip_tiles(c, &tiles, reversed);
    return tiles_value(c, call, &tiles);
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
    {"_dot", "a, b, c, tf32", call_dot},
    {0},
};
