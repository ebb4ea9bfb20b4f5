/* Tiles of any length. The IR has only powers of two, so another length is padded up to one, and the true lengths are
 * noted in a table that Shape.padding indexes. The builder copies shapes from operands to results, so the note follows
 * a value through arithmetic, branches and loops unaided. Padding lanes hold anything; what would let them show (an
 * access, a fold, a message) asks for the live lanes. */
#include "front/compiler.h"

Lengths lengths_of(const Compiler *c, Shape shape)
{
    Lengths lengths = {shape.rank};

    if (shape.padding)
        return c->paddings.items[shape.padding - 1];
    for (int axis = 0; axis < shape.rank; axis++)
        lengths.of[axis] = 1 << shape.bits[axis];
    return lengths;
}

static const char *lengths_text(Compiler *c, const Lengths *lengths)
{
    Text text = {c->job};

    for (int axis = 0; axis < lengths->rank; axis++)
        text_format(&text, axis ? ", %d" : "%d", lengths->of[axis]);
    return job_format(c->job, "[%s]", text_string(&text));
}

const char *true_shape_text(Compiler *c, Shape shape)
{
    Lengths lengths = lengths_of(c, shape);

    return lengths_text(c, &lengths);
}

static uint16_t note_padding(Compiler *c, const Lengths *lengths)
{
    for (uint32_t i = 0; i < c->paddings.count; i++)
        if (memcmp(&c->paddings.items[i], lengths, (1 + lengths->rank) * sizeof(int)) == 0)
            return i + 1;
    if (c->paddings.count == UINT16_MAX)
        REJECT(c, "a kernel may have at most %d shapes that are not powers of two", UINT16_MAX);
    PUSH(c->job, c->paddings, *lengths);
    return c->paddings.count;
}

Shape shape_with(Compiler *c, Lengths lengths)
{
    Shape shape = {lengths.rank};
    bool is_padded = false;

    for (int axis = 0; axis < lengths.rank; axis++) {
        shape.bits[axis] = bit_length(lengths.of[axis] - 1);
        is_padded |= !is_power_of_two(lengths.of[axis]);
    }
    if (shape_bits(shape) > MAX_BITS)
        REJECT(c, "a %s tile%s has more than the %d elements that a tile may hold; loop over smaller ones",
               lengths_text(c, &lengths), is_padded ? ", padded to powers of two," : "", 1 << MAX_BITS);
    shape.padding = is_padded ? note_padding(c, &lengths) : 0;
    return shape;
}

Shape with_length(Compiler *c, Shape shape, int axis, int length)
{
    Lengths lengths = lengths_of(c, shape);

    lengths.of[axis] = length;
    return shape_with(c, lengths);
}

int element_count(const Compiler *c, Shape shape)
{
    Lengths lengths = lengths_of(c, shape);
    int count = 1;

    for (int axis = 0; axis < lengths.rank; axis++)
        count *= lengths.of[axis];
    return count;
}

Value shape_value(Compiler *c, Shape shape)
{
    Lengths lengths = lengths_of(c, shape);
    Value *sizes = NEW_ARRAY(c->job, Value, shape.rank);

    for (int axis = 0; axis < shape.rank; axis++)
        sizes[axis] = integer_value(lengths.of[axis]);
    return tuple_value(sizes, shape.rank);
}

Shape common_shape(Compiler *c, Shape a, Shape b)
{
    if (b.rank == 0 || same_shape(a, b))
        return a;

    Lengths both = lengths_of(c, a.rank >= b.rank ? a : b), other = lengths_of(c, a.rank >= b.rank ? b : a);
    for (int axis = 0; axis < other.rank; axis++) {
        int *length = &both.of[both.rank - other.rank + axis];
        if (*length > 1 && other.of[axis] > 1 && *length != other.of[axis])
            REJECT(c, "the shapes %s and %s do not broadcast together, since %d is not %d; x[:, None] adds an axis",
                   true_shape_text(c, a), true_shape_text(c, b), *length, other.of[axis]);
        *length = MAX(*length, other.of[axis]);
    }
    return shape_with(c, both);
}

bool broadcasts_to(const Compiler *c, Shape from, Shape to)
{
    Lengths small = lengths_of(c, from), large = lengths_of(c, to);
    bool fits = from.rank <= to.rank;

    for (int axis = 0; fits && axis < from.rank; axis++)
        fits = small.of[axis] == 1 || small.of[axis] == large.of[to.rank - from.rank + axis];
    return fits;
}

Ref coordinates(Compiler *c, Shape shape, int axis)
{
    Ref along = ir_iota(building(c), (Shape){1, {shape.bits[axis]}});

    return ir_view(c->f, along, shape, map_removing(~axis_bits(shape, axis)));
}

uint32_t padded_axes(const Compiler *c, Shape shape)
{
    uint32_t axes = 0;

    for (int axis = 0; shape.padding && axis < shape.rank; axis++)
        axes |= !is_power_of_two(c->paddings.items[shape.padding - 1].of[axis]) << axis;
    return axes;
}

Ref live_lanes(Compiler *c, Ref mask, uint32_t axes)
{
    Shape shape = inst(c->f, mask)->shape;

    FOR_EACH_BIT (axis, padded_axes(c, shape) & axes) {
        Ref at = coordinates(c, shape, (int)axis), length = ir_integer_like(c->f, at, lengths_of(c, shape).of[axis]);
        mask = ir_binary(c->f, OP_AND, mask, ir_binary(c->f, OP_LT, at, length));
    }
    return mask;
}

Ref lane_of_element(Compiler *c, Shape shape, Ref element)
{
    Lengths lengths = lengths_of(c, shape);
    Func *f = c->f;
    Ref lane = ir_integer_like(f, element, 0);

    for (int axis = shape.rank, below = 0; axis-- > 0; below += shape.bits[axis]) {
        lane =
            ir_binary(f, OP_ADD, lane, ir_with(f, OP_MUL, ir_with(f, OP_REM, element, lengths.of[axis]), 1 << below));
        element = ir_with(f, OP_DIV, element, lengths.of[axis]);
    }
    return lane;
}

/* Padded axis by padded axis: a lane is live if its index, cut off above bit b, is below limits[b]. */
static void find_limits(const Compiler *c, Shape shape, int *limits)
{
    FOR_EACH_BIT (axis, padded_axes(c, shape)) {
        uint32_t bits = axis_bits(shape, (int)axis);
        limits[bit_length(bits)] = lengths_of(c, shape).of[axis] << trailing_zeros(bits);
    }
}

Ref reshaped(Compiler *c, Ref x, Shape shape)
{
    Func *f = c->f;
    Shape from = inst(f, x)->shape;
    int before[MAX_BITS + 1] = {0}, after[MAX_BITS + 1] = {0};

    find_limits(c, from, before);
    find_limits(c, shape, after);
    if (memcmp(before, after, sizeof before) == 0)
        return ir_reshape(f, x, shape);

    Ref element = ir_const(f, I32, shape, 0);
    for (int axis = 0; axis < shape.rank; axis++)
        element = ir_binary(f, OP_ADD, ir_with(f, OP_MUL, element, lengths_of(c, shape).of[axis]),
                            coordinates(c, shape, axis));
    return ir_gather(f, x, lane_of_element(c, from, element));
}
