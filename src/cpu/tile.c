/* The value of a tile in the strip at hand. An inline tile is worked out from its operands, under the map from the
 * nest's index to its own; what does not depend on the lanes comes out as a scalar. Any other is in the nest's
 * variables or in a buffer. */
#include "cpu/emit.h"

typedef struct Memo {
    IndexMap map;
    Value value;
    uint32_t nest, scope;
    int strip;
    struct Memo *next;
} Memo;

IndexMap at_start(const IndexMap *map, int bits)
{
    IndexMap start = *map;

    for (int bit = 0; bit < bits; bit++)
        start.to[bit] = IGNORED;
    return start;
}

const char *counter_text(Emitter *e, int level)
{
    const Loop *loop = &e->nest.loops[level];

    if (level < e->nest.depth || !e->nest.strip)
        return job_format(e->job, "i%d", level);
    return job_format(e->job, "(i%d + %d)", level, e->nest.strip << (loop->low - loop->unit));
}

/* Bits `low` up to `high` of the nest's index, moved so that `low` becomes `to`. */
static const char *field_of(Emitter *e, int level, int low, int high, int to)
{
    const Loop *loop = &e->nest.loops[level];
    const char *field = counter_text(e, level);
    int from = low - loop->unit;

    if (low > loop->low || high < loop->high)
        field = job_format(e->job, "(%s & %#x)", field, (unsigned)low_mask(high - low) << from);
    if (to == from)
        return field;
    return job_format(e->job, to > from ? "%s * %d" : "(%s >> %d)", field, to > from ? 1 << (to - from) : from - to);
}

Value index_of(Emitter *e, const IndexMap *map)
{
    Text sum = {e->job};
    Value index = {.elem = I64};
    uint32_t counted = 0;

    for (int level = 1; level <= e->nest.depth; level++)
        for (int low = e->nest.loops[level].low, high; low < e->nest.loops[level].high; low = high) {
            for (high = low + 1; high < e->nest.loops[level].high && map->to[low] != IGNORED; high++)
                if (map->to[high] != map->to[high - 1] + 1)
                    break;
            if (map->to[low] == IGNORED)
                continue;
            text_format(&sum, "%s%s", sum.length ? " + " : "", field_of(e, level, low, high, map->to[low]));
            counted |= (uint32_t)low_mask(high - low) << map->to[low];
            index.level = level;
        }
    uint32_t fixed = map->flip & ~counted;
    for (int bit = 0; bit < e->nest.lanes; bit++)
        if (map->to[bit] != IGNORED)
            fixed &= ~(1U << map->to[bit]);
    index.text = sum.chars;
    if (map->flip & counted)
        index.text = job_format(e->job, "((%s) ^ %u)", index.text, map->flip & counted);
    if (!index.text)
        return constant(e, I32, fixed);
    if (fixed)
        index.text = job_format(e->job, "%s + %u", index.text, fixed);
    return index;
}

uint32_t lane_offsets(const Emitter *e, const IndexMap *map, uint32_t *offsets)
{
    uint32_t in_use = (uint32_t)low_mask(e->nest.lanes), decided = map_index(map, in_use) ^ map->flip;

    for (uint32_t lane = 0; lane < 1U << e->plan.vector_bits; lane++)
        offsets[lane] = map_index(map, lane & in_use) & decided;
    return decided;
}

Value iota(Emitter *e, const IndexMap *map)
{
    uint32_t offsets[MAX_LANES] = {0};
    Value start = index_of(e, map);
    if (!start.is_constant)
        start = declare(e, (Value){.elem = I32, .level = start.level}, "%s", start.text);
    if (!lane_offsets(e, map, offsets))
        return start;
    start.is_vector = true;
    return declare(e, start, "%s + (vi32){%s}", start.text, number_list(e, offsets, 1U << e->plan.vector_bits));
}

const char *buffer_name(Emitter *e, const Buffer *buffer)
{
    return job_format(e->job, "tile%u", (buffer->merged ? buffer->merged : buffer)->number);
}

/* Lanes that lie in one or two vectors of the buffer are shuffled out of those, and others are picked one by one. */
static Value read_vector(Emitter *e, Value like, const char *start, uint32_t *offsets)
{
    uint32_t lanes = 1U << e->plan.vector_bits, second = 0;
    const char *type = c_type(e, like.elem, true);
    bool is_plain = true, is_spread_out = false;

    for (uint32_t lane = 0; lane < 1U << e->nest.lanes; lane++) {
        uint32_t window = offsets[lane] & -lanes;
        is_plain &= offsets[lane] == lane;
        is_spread_out |= window && second && window != second;
        second = MAX(second, window);
    }
    if (is_spread_out) {
        Text list = {e->job};
        for (uint32_t lane = 0; lane < lanes; lane++)
            text_format(&list, "%sat[%u]",
                        !lane                                ? ""
                        : is_pair(like) && lane == lanes / 2 ? "}, {"
                                                             : ", ",
                        offsets[lane]);
        e->nest.cost += lanes;
        return declare(e, like, "({ const %s *at = %s; (%s){%s}; })", c_type(e, like.elem, false), start, type,
                       is_pair(like) ? job_format(e->job, "{%s}", list.chars) : list.chars);
    }
    Value low = read_at(e, like, start);
    if (is_plain)
        return low;
    for (uint32_t lane = 0; lane < lanes; lane++)
        offsets[lane] = offsets[lane] % lanes + (offsets[lane] >= lanes ? lanes : 0);
    return shuffle(e, low, second ? read_at(e, like, job_format(e->job, "%s + %u", start, second)) : low, offsets);
}

static Value read_buffer(Emitter *e, const Buffer *buffer, const IndexMap *map)
{
    const Stage *stage = e->nest.stage;
    IndexMap positions = map_compose(map, &buffer->layout);
    int row_bit = column_bit(&e->plan, buffer, &positions);
    uint32_t offsets[MAX_LANES] = {0};

    for (uint32_t i = 0; i < stage->transpositions.count; i++)
        if (stage->transpositions.items[i].from == buffer && stage->transpositions.items[i].row_bit == row_bit)
            return read_buffer(e, stage->transpositions.items[i].to, map);
    Value index = index_of(e, &positions);
    Value value = {.elem = buffer->elem == I1 ? U8 : buffer->elem, .level = index.level};
    value.is_vector = lane_offsets(e, &positions, offsets);
    if (value.is_vector)
        value = read_vector(e, value, job_format(e->job, "%s + %s", buffer_name(e, buffer), index.text), offsets);
    else
        value = declare(e, value, "%s[%s]", buffer_name(e, buffer), index.text);
    return convert(e, value, buffer->elem);
}

void write_buffer(Emitter *e, const Buffer *buffer, const IndexMap *positions, Value x, int lanes, int level)
{
    const char *name = buffer_name(e, buffer), *index = index_of(e, positions).text;

    x = convert(e, x, buffer->elem == I1 ? U8 : buffer->elem);
    if (lanes == 0)
        emit(e, level, "%s[%s] = %s;", name, index, lane_of(e, x, "0").text);
    else if (lanes == MIN(buffer->bits, e->plan.vector_bits))
        emit(e, level, "AT(%s, %s + %s) = %s;", c_type(e, x.elem, true), name, index, spread(e, x).text);
    else
        emit(e, level, "PUT_FIRST(%d, %s + %s, %s);", 1 << lanes, name, index, spread(e, x).text);
}

static void remember(Emitter *e, Ref ref, const IndexMap *map, Value value)
{
    Memo *older = e->memos[ref] && e->memos[ref]->nest == e->nest.index ? e->memos[ref] : NULL;
    Memo memo = {*map, value, e->nest.index, e->scopes[value.level], e->nest.strip, older};

    e->memos[ref] = job_copy(e->job, &memo, sizeof memo);
}

void assume(Emitter *e, Ref ref, const IndexMap *map, Value value)
{
    IndexMap essential = essential_map(&e->plan, ref, map);

    value.level = e->nest.depth;
    remember(e, ref, &essential, value);
}

Value evaluate_tile(Emitter *e, Ref ref, const IndexMap *map)
{
    const Inst *in = inst(e->f, ref);
    const Placement *placement = &e->plan.of[ref];
    Value value, operands[3];

    if (in->op == OP_CONST)
        return constant(e, in->elem, in->bits);
    if (!lane_bits(e->f, ref))
        return *value_of(e, ref);
    /* A contiguous access asks for the first lane of its pointer. */
    if (!placement->is_inline && placement->stage == e->nest.index)
        return map->to[0] == IGNORED ? lane_of(e, *value_of(e, ref), "0") : *value_of(e, ref);

    IndexMap essential = essential_map(&e->plan, ref, map);
    for (const Memo *memo = e->memos[ref]; memo && memo->nest == e->nest.index; memo = memo->next)
        if (same_map(&memo->map, &essential) && memo->scope == e->scopes[memo->value.level] &&
            (memo->value.level < e->nest.depth || memo->strip == e->nest.strip))
            return memo->value;
    if (!placement->is_inline) {
        value = read_buffer(e, placement->buffer, &essential);
    } else if (in->op == OP_IOTA) {
        value = iota(e, &essential);
    } else if (in->op == OP_VIEW) {
        IndexMap source = map_compose(&essential, &in->map);
        value = evaluate_tile(e, in->args[0], &source);
    } else {
        for (uint32_t i = 0; i < in->count; i++)
            operands[i] = evaluate_tile(e, in->args[i], &essential);
        value = apply_instruction(e, in, operands);
    }
    remember(e, ref, &essential, value);
    return value;
}
