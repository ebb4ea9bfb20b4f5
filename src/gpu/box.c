/* The host makes a box's tensor map, so the distance between its rows has to be something that the host can work out: a
 * constant times a product of parameters. All else about the load may be computed by the kernel; gpu.h says how. */
#include "gpu/box.h"

#include "gpu/coalesce.h"

#include <string.h>

enum { MAX_BOX_ROWS = 256 };

static bool multiply_by(const Func *f, Ref ref, GpuStride *stride)
{
    const Inst *in = inst(f, ref);

    switch (in->op) {
    case OP_CONST: return !__builtin_mul_overflow(stride->scale, bits_to_integer(in->elem, in->bits), &stride->scale);
    case OP_PARAM:
        if (stride->count == COUNT_OF(stride->params) || !f->params.items[in->index].is_natural)
            return false;
        stride->params[stride->count++] = (uint16_t)in->index;
        return true;
    case OP_CAST:
        if (!is_integer(inst(f, in->args[0])->elem) || elem_width(in->elem) < elem_width(inst(f, in->args[0])->elem))
            return false;
        return multiply_by(f, in->args[0], stride);
    case OP_VIEW:
    case OP_MULTIPLE_OF: return multiply_by(f, in->args[0], stride);
    case OP_MUL:
        return is_signed(in->elem) && elem_width(in->elem) >= 32 && multiply_by(f, in->args[0], stride) &&
               multiply_by(f, in->args[1], stride);
    default: return false;
    }
}

static bool is_flat_along(const Kernel *k, Ref ref, int bit)
{
    return constant_bits(k->tiles, k->facts, ref) >> bit & 1;
}

/* Multiplies `stride` by the step of one index bit. The analysis has vouched that the step is the same throughout. */
static bool multiply_by_step(const Kernel *k, Ref ref, int bit, GpuStride *stride)
{
    const Inst *in = inst(k->tiles, ref);
    Step step = k->facts[ref].steps[bit];

    if (step.kind != UNIFORM)
        return step.kind == FIXED && !__builtin_mul_overflow(stride->scale, step.size, &stride->scale);
    if (in->op == OP_VIEW)
        return !in->map.flip && multiply_by_step(k, in->args[0], in->map.to[bit], stride);
    if (in->op == OP_CAST)
        return multiply_by_step(k, in->args[0], bit, stride);
    if (in->op != OP_ADD && in->op != OP_OFFSET && in->op != OP_MUL)
        return false;

    int moving = is_flat_along(k, in->args[0], bit);
    if (!is_flat_along(k, in->args[1 - moving], bit))
        return false;
    if (in->op == OP_OFFSET && moving == 1 && __builtin_mul_overflow(stride->scale, in->scale, &stride->scale))
        return false;
    return (in->op != OP_MUL || multiply_by(k->tiles, in->args[1 - moving], stride)) &&
           multiply_by_step(k, in->args[moving], bit, stride);
}

static bool find_stride(const Kernel *k, Ref pointer, uint32_t rows, GpuStride *stride)
{
    int doublings = 0;

    FOR_EACH_BIT (bit, rows) {
        GpuStride found = {1};
        if (!multiply_by_step(k, pointer, (int)bit, &found) || found.scale <= 0)
            return false;
        if (doublings == 0)
            *stride = found;
        if (found.scale != (__int128)stride->scale << doublings++ || found.count != stride->count ||
            memcmp(found.params, stride->params, sizeof found.params) != 0)
            return false;
    }
    return true;
}

/* Whether `ref`, seen through `map`, counts up by one along `axis` and stays the same along the other bits. */
static bool counts_along(const Kernel *k, Ref ref, const IndexMap *map, int bits, uint32_t axis)
{
    for (int bit = 0; bit < bits; bit++) {
        Step step = map->to[bit] == IGNORED ? (Step){0} : k->facts[ref].steps[map->to[bit]];
        if (step.kind != FIXED || step.size != gather_bits(1U << bit, axis))
            return false;
    }
    return true;
}

static bool find_bounds(const Kernel *k, Ref mask, IndexMap map, const Buffer *buffer, Bounds *bounds)
{
    const Inst *in = inst(k->tiles, mask);
    const uint32_t axes[] = {buffer->inner, low_mask(buffer->bits) & ~buffer->inner};

    if (counts_along(k, mask, &map, buffer->bits, 0)) {
        PUSH(k->job, *bounds, (Bound){.limit = mask});
        return true;
    }
    if (in->op == OP_VIEW)
        return !in->map.flip && find_bounds(k, in->args[0], map_compose(&map, &in->map), buffer, bounds);
    if (in->op == OP_AND)
        return find_bounds(k, in->args[0], map, buffer, bounds) && find_bounds(k, in->args[1], map, buffer, bounds);
    if ((in->op != OP_LT && in->op != OP_LE) || !counts_along(k, in->args[1], &map, buffer->bits, 0))
        return false;

    Elem elem = inst(k->tiles, in->args[0])->elem;
    for (size_t i = 0; i < COUNT_OF(axes) && (elem == I32 || elem == I64); i++)
        if (counts_along(k, in->args[0], &map, buffer->bits, axes[i])) {
            PUSH(k->job, *bounds, (Bound){in->args[0], in->args[1], axes[i], in->op == OP_LE});
            return true;
        }
    return false;
}

bool find_box(const Kernel *k, Ref load, const Buffer *buffer, GpuBox *box, Bounds *bounds)
{
    const Inst *in = inst(k->tiles, load);
    Ref pointer = in->args[ACCESS_POINTER];
    int size = elem_size(buffer->elem);
    uint32_t rows = low_mask(buffer->bits) & ~buffer->inner;
    Run run = find_run(k->tiles, k->facts, pointer, size);

    *box = (GpuBox){size, row_bytes(buffer) / size, 1 << count_ones(rows)};
    /* A panel must start where the swizzle does. */
    return size << buffer->vector_bits == MAX_VECTOR_BYTES && leading_along(&run, buffer->inner) == buffer->inner &&
           box->rows >= 8 && box->rows <= MAX_BOX_ROWS && find_stride(k, pointer, rows, &box->stride) &&
           find_bounds(k, in->args[ACCESS_MASK], map_identity(buffer->bits), buffer, bounds);
}
