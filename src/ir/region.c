/* Building control flow. */
#include "ir/builder.h"

#include <string.h>

static void end_arm(Func *f, Ref start)
{
    memset(&f->builder->is_hidden.items[start], true, f->insts.count - start);
}

static Ref read_slot(Func *f, Op op, Ref region, uint32_t slot, Ref like)
{
    return append(f, (Inst){op, inst(f, like)->elem, inst(f, like)->shape, .index = slot, .owner = region});
}

Ref ir_open_block(Func *f)
{
    return append(f, (Inst){OP_BLOCK, .region = {0}});
}

Ref ir_open_if(Func *f, Ref condition)
{
    return append(f, (Inst){OP_IF, .count = 1, .args = &condition, .region = {0}});
}

void ir_else(Func *f, Ref region)
{
    end_arm(f, region);
    Ref otherwise = append(f, (Inst){OP_ELSE, .owner = region});
    edit(f, region)->region.otherwise = otherwise;
}

static Ref open_loop(Func *f, Op op, const Ref *args, uint32_t slots)
{
    Ref loop = append(f, (Inst){op, .count = slots + (op == OP_FOR), .args = args, .region.slots = slots});

    for (uint32_t slot = 0; slot < slots; slot++)
        read_slot(f, OP_CARRIED, loop, slot, args[slot]);
    return loop;
}

Ref ir_open_for(Func *f, Ref count, const Ref *first, uint32_t slots)
{
    Ref *args = NEW_ARRAY(f->job, Ref, slots + 1);

    for (uint32_t slot = 0; slot < slots; slot++)
        args[slot] = first[slot];
    args[slots] = count;
    Ref loop = open_loop(f, OP_FOR, args, slots);
    read_slot(f, OP_COUNTER, loop, 0, count);
    return loop;
}

Ref ir_open_loop(Func *f, const Ref *first, uint32_t slots)
{
    return open_loop(f, OP_LOOP, first, slots);
}

Ref ir_jump(Func *f, Op op, Ref region, const Ref *values, uint32_t count)
{
    return append(f, (Inst){op, .count = count, .args = values, .target = region});
}

void ir_set_jump_values(Func *f, Ref jump, const Ref *values, uint32_t count)
{
    edit(f, jump)->args = job_copy(f->job, values, count * sizeof *values);
    edit(f, jump)->count = count;
}

Ref next_jump(const Func *f, Ref region, Ref after)
{
    Ref end = inst(f, region)->region.end ?: f->insts.count;

    for (Ref ref = after + 1; ref < end; ref++)
        if (is_jump(inst(f, ref)->op) && inst(f, ref)->target == region)
            return ref;
    return 0;
}

void ir_close(Func *f, Ref region, Ref *results)
{
    Op op = inst(f, region)->op;
    Ref model = is_loop(op) ? region : next_jump(f, region, region);
    const Ref *values = inst(f, model)->args;
    uint32_t slots = is_loop(op) ? inst(f, region)->region.slots : inst(f, model)->count;

    EXPECT(f->job, results || !slots);
    if (op == OP_BLOCK && model == f->insts.count - 1) {
        for (uint32_t slot = 0; slot < slots; slot++)
            results[slot] = values[slot];
        *edit(f, region) = *edit(f, model) = (Inst){OP_NOP};
        return;
    }
    end_arm(f, region);
    Ref end = append(f, (Inst){OP_END, .owner = region});
    edit(f, region)->region.end = end;
    edit(f, region)->region.slots = slots;
    for (uint32_t slot = 0; slot < slots; slot++)
        results[slot] = read_slot(f, OP_RESULT, region, slot, values[slot]);
}

void ir_close_without_else(Func *f, Ref region)
{
    ir_jump(f, OP_LEAVE, region, NULL, 0);
    ir_else(f, region);
    ir_jump(f, OP_LEAVE, region, NULL, 0);
    ir_close(f, region, NULL);
}

Ref ir_range_count(Func *f, Ref start, Ref stop, Ref step)
{
    Elem elem = inst(f, start)->elem, counting = integer_elem(elem_width(elem), false);
    Ref falls = ir_binary(f, OP_LT, step, ir_integer_like(f, step, 0));
    Ref low = ir_select(f, falls, stop, start), high = ir_select(f, falls, start, stop);
    Ref span = ir_cast(f, ir_binary(f, OP_SUB, ir_binary(f, OP_MAX, high, low), low), counting);
    Ref stride = ir_cast(f, ir_unary(f, OP_ABS, step), counting);
    Ref zero = ir_integer_like(f, span, 0), one = ir_integer_like(f, span, 1);

    /* From a start that is not negative the span leaves room to round up, in a form whose range the analysis sees. */
    if (is_signed(elem) && inst(f, low)->op == OP_CONST && bits_to_integer(elem, inst(f, low)->bits) >= 0)
        return ir_binary(f, OP_DIV, ir_binary(f, OP_ADD, span, ir_binary(f, OP_SUB, stride, one)), stride);
    Ref has_rest = ir_binary(f, OP_AND, ir_binary(f, OP_NE, ir_binary(f, OP_REM, span, stride), zero),
                             ir_binary(f, OP_NE, stride, zero));
    return ir_binary(f, OP_ADD, ir_binary(f, OP_DIV, span, stride), ir_cast(f, has_rest, counting));
}
