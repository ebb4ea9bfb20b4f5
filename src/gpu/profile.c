#include "gpu/profile.h"

#include "opt/opt.h"

const uint8_t *loop_depths(const Func *f)
{
    uint8_t *depths = NEW_ARRAY(f->job, uint8_t, f->insts.count), depth = 0;

    for (Ref ref = 1; ref < f->insts.count; ref++) {
        const Inst *in = inst(f, ref);
        depth -= in->op == OP_END && is_loop(inst(f, in->owner)->op);
        depths[ref] = depth;
        depth += is_loop(in->op);
    }
    return depths;
}

const bool *find_busiest(const Func *f)
{
    const uint8_t *depths = loop_depths(f);
    bool *is_busiest = NEW_ARRAY(f->job, bool, f->insts.count);
    int deepest = 0;

    for (Ref ref = 1; ref < f->insts.count; ref++)
        if (is_access(inst(f, ref)->op) && lane_bits(f, inst(f, ref)->args[ACCESS_POINTER]) > 0)
            deepest = MAX(deepest, depths[ref]);
    for (Ref ref = 1; ref < f->insts.count; ref++)
        is_busiest[ref] = depths[ref] >= deepest;
    return is_busiest;
}

/* What a loop uses from outside lasts to its end. */
size_t peak_bytes(const Func *f)
{
    const uint8_t *depths = loop_depths(f);
    Ref *last_use = NEW_ARRAY(f->job, Ref, f->insts.count), loop = 0;
    bool *is_data = NEW_ARRAY(f->job, bool, f->insts.count);
    size_t *freed = NEW_ARRAY(f->job, size_t, f->insts.count), held = 0, peak = 0;

    for (Ref ref = 1; ref < f->insts.count; ref++) {
        const Inst *in = inst(f, ref);
        loop = is_loop(in->op) && !depths[ref] ? ref : loop;
        is_data[ref] = !op_is(in->op, PURE);
        for (uint32_t i = 0; i < in->count; i++) {
            Ref value = in->args[i];
            is_data[ref] |= is_data[value] && lane_bits(f, value) >= lane_bits(f, ref);
            last_use[value] = depths[ref] && value < loop ? inst(f, loop)->region.end : ref;
        }
    }
    for (Ref ref = 1; ref < f->insts.count; ref++) {
        size_t size = is_data[ref] && last_use[ref] ? (size_t)elem_size(inst(f, ref)->elem) << lane_bits(f, ref) : 0;
        freed[last_use[ref]] += size;
        held += size - freed[ref];
        peak = MAX(peak, held);
    }
    return peak;
}

bool has_even_work(const Func *f)
{
    bool *differs = NEW_ARRAY(f->job, bool, f->insts.count);

    for (Ref ref = 1; ref < f->insts.count; ref++) {
        const Inst *in = inst(f, ref);
        bool is_shared = is_arithmetic(in) || in->op == OP_COUNTER || (in->op == OP_NATIVE && in->count == 0);

        differs[ref] = in->op == OP_PROGRAM_ID || !is_shared;
        for (uint32_t i = 0; i < in->count; i++)
            differs[ref] |= differs[in->args[i]];
        if (in->op == OP_LOOP || ((in->op == OP_IF || in->op == OP_FOR) && differs[in->args[in->count - 1]]))
            return false;
    }
    return !programs_communicate(f);
}
