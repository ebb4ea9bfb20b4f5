/* The buffers of a DOT. The left operand is held in rows. The right one is packed in panels, each as wide as the
 * micro-kernel and contiguous, unless it comes in columns, as the weights of a linear layer do. Those are kept as they
 * come, and dot.c turns one panel at a time. */
#include "cpu/planner.h"

static bool is_permutation(const Func *f, Ref ref)
{
    const Inst *in = inst(f, ref);
    uint32_t all = (uint32_t)low_mask(lane_bits(f, ref));

    return in->op == OP_VIEW && !in->map.flip && lane_bits(f, in->args[0]) == lane_bits(f, ref) &&
           map_index(&in->map, all) == all;
}

/* Also settles whether the operand is crosswise. A transposed tile is held in place of its transpose. */
static Buffer *hold_right(Planner *p, Stage *dot, Elem elem, int factor_bits)
{
    Ref right = inst(p->f, dot->ref)->args[1], source = right;
    Shape shape = inst(p->f, right)->shape;
    int bits = shape_bits(shape), columns = shape.bits[shape.rank - 1], depth = shape.bits[shape.rank - 2];
    IndexMap layout = map_identity(bits), to_right = layout;

    if (is_permutation(p->f, right)) {
        source = inst(p->f, right)->args[0];
        to_right = invert_map(&inst(p->f, right)->map, bits);
    }
    dot->is_crosswise = elem_size(elem) < 8 && MIN(columns, factor_bits) >= p->plan->vector_bits &&
                        to_right.to[leading_bit(p, source)] == columns;
    int panel = dot->is_crosswise ? 0 : MIN(columns, p->plan->panel_bits);
    for (int bit = panel; bit < columns + depth; bit++)
        layout.to[bit] = (int8_t)(bit < columns ? bit + depth : bit - columns + panel);
    if (dot->is_crosswise)
        return hold_tile(p, source, elem, map_compose(&to_right, &layout), false, dot->ref);
    return hold_tile(p, right, elem, layout, false, dot->ref);
}

void place_dot(Planner *p, Ref ref)
{
    const Inst *in = inst(p->f, ref);
    Shape right = inst(p->f, in->args[1])->shape;
    int depth = right.bits[right.rank - 2], panel = MIN(right.bits[right.rank - 1], p->plan->panel_bits);
    int bits = lane_bits(p->f, ref);
    Elem given = inst(p->f, in->args[0])->elem;
    bool is_paired = depth > 0 && panel >= p->plan->vector_bits &&
                     (given == BF16 ? p->plan->pairs_bf16 : given == I8 && p->plan->pairs_i16);
    Elem factor = !is_paired ? in->elem : given == I8 ? I16 : given;
    Stage dot = {.kind = STAGE_DOT, .ref = ref};
    Buffer *from[3] = {0};

    from[0] = hold_tile(p, in->args[0], factor, map_identity(lane_bits(p->f, in->args[0])), false, ref);
    from[1] = hold_right(p, &dot, factor, depth - is_paired);
    if (inst(p->f, in->args[2])->op != OP_CONST)
        from[2] = hold_tile(p, in->args[2], in->elem, map_identity(bits), false, ref);

    uint32_t index = p->plan->of[ref].stage = p->plan->stages.count;
    for (int i = 0; i < 3; i++)
        if ((dot.from[i] = from[i]))
            touch(from[i], 2 * index + (i < 2));
    if (is_paired || dot.is_crosswise)
        dot.panel = add_buffer(p, U32, depth - is_paired + panel, map_identity(0), 2 * index);
    if (!bits)
        PUSH(p->job, dot.scalars, ref);
    dot.to = p->plan->of[ref].buffer = add_buffer(p, in->elem, bits, map_identity(bits), 2 * index + 1);
    append_stage(p, dot);
}
