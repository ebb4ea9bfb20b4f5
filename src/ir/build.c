/* Appending instructions, with value numbering. */
#include "ir/builder.h"

#include <string.h>

Func *ir_function(Job *job, const char *name)
{
    Func *f = NEW(job, Func);

    *f = (Func){.job = job, .name = name, .builder = NEW(job, Builder)};
    append(f, (Inst){OP_NOP});
    return f;
}

Ref append(Func *f, Inst in)
{
    in.loc = f->loc;
    in.args = in.count ? job_copy(f->job, in.args, in.count * sizeof *in.args) : NULL;
    PUSH(f->job, f->insts, in);
    PUSH(f->job, f->builder->is_hidden, false);
    return f->insts.count - 1;
}

/* The one attribute that tells equal-looking pure instructions apart, other than a view's map. */
static uint64_t attribute(const Inst *in)
{
    switch (in->op) {
    case OP_CONST: return in->bits;
    case OP_OFFSET: return (uint64_t)in->scale;
    case OP_VIEW: return hash_bytes(&in->map, sizeof in->map, 0);
    case OP_DOT: return in->precision;
    case OP_PURE_ASM: return (uintptr_t)in->assembly.text;
    case OP_PARAM:
    case OP_PROGRAM_ID:
    case OP_PROGRAM_COUNT:
    case OP_MULTIPLE_OF: return in->index;
    default: return 0;
    }
}

static bool same_inst(const Inst *a, const Inst *b)
{
    if (a->op != b->op || a->elem != b->elem || !same_shape(a->shape, b->shape))
        return false;
    for (uint32_t i = 0; i < a->count; i++)
        if (a->args[i] != b->args[i])
            return false;
    return a->op == OP_VIEW ? same_map(&a->map, &b->map) : attribute(a) == attribute(b);
}

/* Where the instruction equal to `in` is, or would go. */
static Ref *table_entry(const Func *f, const Inst *in)
{
    const Builder *builder = f->builder;
    uint64_t seed = attribute(in) + ((uint64_t)(in->op << 16 | in->elem << 8 | shape_bits(in->shape)) << 32);

    for (uint64_t at = hash_bytes(in->args, in->count * sizeof *in->args, seed);; at++) {
        Ref *entry = &builder->table[at & (builder->table_size - 1)];
        if (!*entry || same_inst(inst(f, *entry), in))
            return entry;
    }
}

static void grow_table(Func *f)
{
    Builder *builder = f->builder, old = *builder;

    builder->table_size = MAX(4 * old.table_size, 128);
    builder->table = NEW_ARRAY(f->job, Ref, builder->table_size);
    for (uint32_t i = 0; i < old.table_size; i++)
        if (old.table[i])
            *table_entry(f, inst(f, old.table[i])) = old.table[i];
}

static Ref build_pure(Func *f, Inst in)
{
    Builder *builder = f->builder;
    Ref swapped[3] = {0};

    /* Constants go right and the rest by age, so that rules and lookups see one order. */
    if (in.count >= 2 && op_is(in.op, COMMUTES)) {
        bool left_is_const = inst(f, in.args[0])->op == OP_CONST, right_is_const = inst(f, in.args[1])->op == OP_CONST;
        if (left_is_const != right_is_const ? left_is_const : in.args[0] > in.args[1]) {
            memcpy(swapped, in.args, in.count * sizeof *swapped);
            swapped[0] = in.args[1];
            swapped[1] = in.args[0];
            in.args = swapped;
        }
    }
    Ref simpler = simplify(f, &in);
    if (simpler)
        return simpler;

    if (2 * builder->table_count >= builder->table_size)
        grow_table(f);
    Ref *entry = table_entry(f, &in);
    builder->table_count += !*entry;
    if (!*entry || builder->is_hidden.items[*entry])
        *entry = append(f, in);
    return *entry;
}

Ref ir_build(Func *f, Inst in)
{
    if (op_is(in.op, PURE))
        return build_pure(f, in);
    if ((in.op == OP_LOAD || in.op == OP_STORE) && is_const(f, in.args[ACCESS_MASK], 0))
        return in.op == OP_LOAD ? in.args[ACCESS_VALUE] : 0;
    if (in.op == OP_ASSERT && is_const(f, in.args[0], 1))
        return 0;
    return append(f, in);
}

#define ARGS(...) \
    .count = COUNT_OF(((Ref[]){__VA_ARGS__})), .args = (Ref[]) \
    { \
        __VA_ARGS__ \
    }

static Elem elem_of(const Func *f, Ref ref)
{
    return inst(f, ref)->elem;
}

static Shape shape_of(const Func *f, Ref ref)
{
    return inst(f, ref)->shape;
}

Ref ir_param(Func *f, Param param)
{
    PUSH(f->job, f->params, param);
    return ir_build(f, (Inst){OP_PARAM, param.elem, .index = f->params.count - 1});
}

Ref ir_const(Func *f, Elem elem, Shape shape, uint64_t bits)
{
    return ir_build(f, (Inst){OP_CONST, elem, shape, .bits = bits & low_mask(elem_width(elem))});
}

Ref ir_integer_like(Func *f, Ref like, int64_t value)
{
    if (is_float(elem_of(f, like)))
        return ir_real_like(f, like, (double)value);
    return ir_const(f, elem_of(f, like), shape_of(f, like), (uint64_t)value);
}

Ref ir_real_like(Func *f, Ref like, double value)
{
    EXPECT(f->job, is_float(elem_of(f, like)));
    return ir_const(f, elem_of(f, like), shape_of(f, like), real_to_bits(elem_of(f, like), value));
}

Ref ir_iota(Func *f, Shape shape)
{
    return ir_build(f, (Inst){OP_IOTA, I32, shape});
}

Ref ir_grid(Func *f, Op op, int axis)
{
    return ir_build(f, (Inst){op, I32, .index = axis});
}

Ref ir_unary(Func *f, Op op, Ref x)
{
    return ir_build(f, (Inst){op, elem_of(f, x), shape_of(f, x), ARGS(x)});
}

Ref ir_binary(Func *f, Op op, Ref a, Ref b)
{
    EXPECT(f->job, elem_of(f, a) == elem_of(f, b) && same_shape(shape_of(f, a), shape_of(f, b)));
    return ir_build(f, (Inst){op, op_is(op, COMPARES) ? I1 : elem_of(f, a), shape_of(f, a), ARGS(a, b)});
}

Ref ir_with(Func *f, Op op, Ref x, int64_t constant)
{
    return ir_binary(f, op, x, ir_integer_like(f, x, constant));
}

Ref ir_not(Func *f, Ref x)
{
    return ir_with(f, OP_XOR, x, -1);
}

Ref ir_fma(Func *f, Ref a, Ref b, Ref c)
{
    return ir_build(f, (Inst){OP_FMA, elem_of(f, a), shape_of(f, a), ARGS(a, b, c)});
}

Ref ir_select(Func *f, Ref condition, Ref if_true, Ref if_false)
{
    return ir_build(f,
                    (Inst){OP_SELECT, elem_of(f, if_true), shape_of(f, if_true), ARGS(condition, if_true, if_false)});
}

Ref ir_cast(Func *f, Ref x, Elem elem)
{
    return ir_build(f, (Inst){OP_CAST, elem, shape_of(f, x), ARGS(x)});
}

Ref ir_bitcast(Func *f, Ref x, Elem elem)
{
    return ir_build(f, (Inst){OP_BITCAST, elem, shape_of(f, x), ARGS(x)});
}

Ref ir_offset(Func *f, Ref pointer, Ref integer, int64_t scale)
{
    return ir_build(f, (Inst){OP_OFFSET, PTR, shape_of(f, pointer), ARGS(pointer, integer), .scale = scale});
}

Ref ir_multiple_of(Func *f, Ref scalar, int log2)
{
    return ir_build(f, (Inst){OP_MULTIPLE_OF, elem_of(f, scalar), shape_of(f, scalar), ARGS(scalar), .index = log2});
}

Ref ir_view(Func *f, Ref x, Shape shape, IndexMap map)
{
    return ir_build(f, (Inst){OP_VIEW, elem_of(f, x), shape, ARGS(x), .map = map});
}

/* Sends the bits of one axis of a view to those of one axis of its source, if that has any. */
static void map_axis(IndexMap *map, uint32_t view_bits, uint32_t source_bits)
{
    FOR_EACH_BIT (bit, source_bits)
        map->to[bit - trailing_zeros(source_bits) + trailing_zeros(view_bits)] = (int8_t)bit;
}

Ref ir_broadcast(Func *f, Ref x, Shape shape)
{
    Shape from = shape_of(f, x);
    IndexMap map = map_identity(0);
    int added = shape.rank - from.rank;

    EXPECT(f->job, added >= 0 && shape_bits(shape) <= MAX_BITS);
    for (int axis = 0; axis < from.rank; axis++) {
        EXPECT(f->job, from.bits[axis] == 0 || from.bits[axis] == shape.bits[added + axis]);
        map_axis(&map, axis_bits(shape, added + axis), axis_bits(from, axis));
    }
    return ir_view(f, x, shape, map);
}

Ref ir_reshape(Func *f, Ref x, Shape shape)
{
    EXPECT(f->job, shape_bits(shape) == lane_bits(f, x));
    return ir_view(f, x, shape, map_identity(shape_bits(shape)));
}

Ref ir_permute(Func *f, Ref x, const int *order)
{
    Shape from = shape_of(f, x), shape = {from.rank};
    IndexMap map = map_identity(0);

    for (int axis = 0; axis < from.rank; axis++)
        shape.bits[axis] = from.bits[order[axis]];
    for (int axis = 0; axis < from.rank; axis++)
        map_axis(&map, axis_bits(shape, axis), axis_bits(from, order[axis]));
    return ir_view(f, x, shape, map);
}

void ir_fold(Func *f, Op op, const Ref *tiles, uint32_t count, Fold fold, Shape shape, Ref *results)
{
    Ref owner = fold.bits ? append(f, (Inst){op, .count = count, .args = tiles, .fold = fold}) : 0;

    for (uint32_t i = 0; i < count; i++)
        results[i] = owner ? append(f, (Inst){OP_RESULT, elem_of(f, tiles[i]), shape, .index = i, .owner = owner})
                           : ir_reshape(f, tiles[i], shape);
}

void ir_assembly(Func *f, Assembly assembly, Shape shape, const Ref *args, uint32_t count, const Elem *elems,
                 Ref *results)
{
    Ref owner = append(f, (Inst){OP_ASM, VOID, shape, .count = count, .args = args, .assembly = assembly});

    for (uint32_t i = 0; i < assembly.results; i++)
        results[i] = append(f, (Inst){OP_RESULT, elems[i], shape, .index = i, .owner = owner});
}

Ref ir_gather(Func *f, Ref tile, Ref lanes)
{
    if (lane_bits(f, tile) == 0)
        return ir_view(f, tile, shape_of(f, lanes), map_identity(0));
    return ir_build(f, (Inst){OP_GATHER, elem_of(f, tile), shape_of(f, lanes), ARGS(tile, lanes)});
}

Ref ir_histogram(Func *f, Ref tile, Shape bins)
{
    return ir_build(f, (Inst){OP_HISTOGRAM, I32, bins, ARGS(tile)});
}

Ref ir_dot(Func *f, Ref a, Ref b, Ref c, Precision precision)
{
    return ir_build(f, (Inst){OP_DOT, elem_of(f, c), shape_of(f, c), ARGS(a, b, c), .precision = precision});
}

Ref ir_load(Func *f, Ref pointer, Ref mask, Ref other, Access access)
{
    return ir_build(
        f, (Inst){OP_LOAD, elem_of(f, other), shape_of(f, other), ARGS(pointer, mask, other), .access = access});
}

void ir_store(Func *f, Ref pointer, Ref mask, Ref value, Access access)
{
    ir_build(f, (Inst){OP_STORE, ARGS(pointer, mask, value), .access = access});
}

Ref ir_atomic(Func *f, Ref pointer, Ref mask, Ref value, Ref expected, Access access)
{
    Inst in = {OP_ATOMIC, elem_of(f, value), shape_of(f, value), ARGS(pointer, mask, value, expected),
               .access = access};

    in.count -= !expected;
    return ir_build(f, in);
}
