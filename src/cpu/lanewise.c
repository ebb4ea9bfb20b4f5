/* The ops that visit a tile's lanes one at a time: look-ups in a tile, histograms, printing, assertions and PTX. */
#include "cpu/emit.h"

static Value operand(Emitter *e, const Inst *in, uint32_t which)
{
    return evaluate_tile(e, in->args[which], &e->nest.order);
}

static Value gather(Emitter *e, const Buffer *table, Value lanes)
{
    Value found = {.elem = table->elem == I1 ? U8 : table->elem, .level = lanes.level, .is_vector = lanes.is_vector};
    const char *one = job_format(e->job, "%s[%s & %d]", buffer_name(e, table), lane_of(e, lanes, "lane").text,
                                 (1 << table->bits) - 1);

    found = lanes.is_vector ? declare(e, found, "BY_LANE(%s, %s)", c_type(e, found.elem, false), one)
                            : declare(e, found, "%s", one);
    return convert(e, found, table->elem);
}

static void for_each_lane(Emitter *e, const char *statement)
{
    emit(e, e->nest.depth, "for (int lane = 0; lane < %d; lane++)", 1 << e->nest.lanes);
    emit(e, e->nest.depth, "    %s", statement);
}

/* While the first version of the body is written, no loop has yet been added to level 0. */
static void count_values(Emitter *e, Ref ref, Value values)
{
    const Buffer *bins = e->plan.of[ref].buffer;
    const char *name = buffer_name(e, bins), *value = lane_of(e, values, "lane").text;

    if (is_first_part(&e->nest))
        emit(e, 0, "__builtin_memset(%s, 0, %d);", name, 4 << bins->bits);
    for_each_lane(e, job_format(e->job, "%s[%s & %d] += (u32)%s < %d;", name, value, (1 << bins->bits) - 1, value,
                                1 << bins->bits));
}

static void print(Emitter *e, const Inst *in)
{
    Text call = {e->job};

    text_format(&call, "PRINT(%s", quoted(e->job, in->text));
    for (uint32_t i = 0; i < in->count; i++)
        text_format(&call, ", %s", lane_of(e, operand(e, in, i), "lane").text);
    text_add(&call, ");");
    for_each_lane(e, call.chars);
}

static void check(Emitter *e, Ref ref, Value holds)
{
    unsigned present = (unsigned)low_mask(1 << e->nest.lanes);

    if (holds.is_vector)
        emit(e, e->nest.depth, "ASSERT(%d, !(~mask_bits(%s) & %#x));", site_number(e, ref), holds.text, present);
    else
        emit(e, e->nest.depth, "ASSERT(%d, %s);", site_number(e, ref), holds.text);
}

void emit_lanewise(Emitter *e, Ref ref)
{
    const Inst *in = inst(e->f, ref);

    e->nest.cost += 4 << e->nest.lanes;
    if (in->op == OP_GATHER)
        *value_of(e, ref) = gather(e, e->plan.of[ref].table, operand(e, in, 1));
    else if (in->op == OP_HISTOGRAM)
        count_values(e, ref, operand(e, in, 0));
    else if (in->op == OP_ASM)
        for_each_lane(e, assembly_call(e, ref));
    else if (in->op == OP_PRINT)
        print(e, in);
    else
        check(e, ref, operand(e, in, 0));
}
