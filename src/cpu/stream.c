/* Stores that bypass the cache. That pays for an output that is too large to stay in it, that the kernel does not read,
 * and that is written in whole lines.
 *
 * The instruction needs an aligned address. In a long run that is not aligned, each vector is rotated into place, and
 * the lanes that belong to the next aligned vector are held back as a tail. Whatever does not carry on from the tail
 * writes it out first, so the store's order with itself is kept, and no other access may reach the same memory. */
#include "cpu/emit.h"

enum { SHORTEST_ROW = 256, LONG_RUN = 2048 };

static bool is_in_long_run(const Emitter *e, Ref store)
{
    int bits = trailing_zeros(LONG_RUN / elem_size(accessed_elem(e->f, store)));

    return bits <= e->nest.stage->bits && is_contiguous(e, store, bits);
}

const char *flush_tail(Emitter *e, Ref store)
{
    return job_format(e->job, "FLUSH_TAIL(tail%u, after%u, %s(at_, low_, tail%u));", store, store,
                      masked_store(e, accessed_elem(e->f, store)), store);
}

void decide_streaming(Emitter *e, Ref store)
{
    const Nest *nest = &e->nest;
    Site *site = &e->sites[store];
    Ref pointer = pointer_of(e->f, store);
    Elem elem = accessed_elem(e->f, store);
    int size = elem_size(elem), vector_size = size << nest->lanes, level = nest->depth - 1;
    bool is_long = is_in_long_run(e, store), may_shift = is_long && vector_helper(e, "rotate", elem);

    if (!e->may_stream || size == 8 || vector_size < 16 || size << nest->loops[nest->depth].high < SHORTEST_ROW)
        return;
    for (Ref ref = 1; ref < e->f->insts.count; ref++) {
        if (ref == store || !is_access(inst(e->f, ref)->op) ||
            !may_alias(e->f, e->plan.facts, pointer_of(e->f, ref), pointer))
            continue;
        if (inst(e->f, ref)->op != OP_STORE)
            return;
        may_shift = false;
    }
    e->has_streams = true;
    text_format(&e->state, "    const u8 is_large%u = is_too_large_to_cache(storage%d, grid, %d);\n", store,
                checked_param(e, store), tile_size(e, store));
    site->streamed = declare(e, (Value){.elem = I1, .level = level}, "is_large%u && %s %% %d == 0", store, site->row,
                             may_shift ? size
                             : is_long ? vector_size
                                       : 64)
                         .text;
    if (!may_shift)
        return;
    text_format(&e->state, "    %s tail%u = {0};\n    u64 after%u = 0;\n", c_type(e, elem, true), store, store);
    text_format(&e->ending, "    %s\n", flush_tail(e, store));
    site->shift = declare(e, (Value){.elem = U32, .level = level}, "%s %% %d / %d", site->row, vector_size, size).text;
    /* The ends of a run are ordinary stores, and all that follow would wait for their lines. */
    emit(e, level, "if (%s != after%u) {", site->row, store);
    if (site->ahead)
        emit(e, level, "    if (%s && %s) PREFETCH(2, %s + %s), PREFETCH(2, (after%u ?: %s) + %s);", site->streamed,
             site->shift, site->row, site->ahead, store, site->row, site->ahead);
    emit(e, level, "    %s", flush_tail(e, store));
    emit(e, level, "}");
}

void emit_streaming(Emitter *e, Ref store, const char *address, Value value)
{
    const Site *site = &e->sites[store];
    const char *type = c_type(e, value.elem, true);
    int level = e->nest.depth;

    emit(e, level, "if (!%s) {", site->streamed);
    emit(e, level, "    AT(%s, %s) = %s;", type, address, value.text);
    if (site->shift) {
        emit(e, level, "} else if (__builtin_expect(%s, 0)) {", site->shift);
        emit(e, level, "    const u64 at = %s - %s * %d;", address, site->shift, elem_size(value.elem));
        emit(e, level, "    const %s turned = %s(%s, %s);", type, vector_helper(e, "rotate", value.elem), value.text,
             site->shift);
        emit(e, level, "    const vmask low = mask_of_bits((1U << %s) - 1);", site->shift);
        emit(e, level, "    if (__builtin_expect(after%u != 0, 1))", store);
        emit(e, level, "        STREAM(at, %s(low, tail%u, turned));", vector_helper(e, "select", value.elem), store);
        emit(e, level, "    else");
        emit(e, level, "        %s(at, (vmask)~low, turned);", masked_store(e, value.elem));
        emit(e, level, "    tail%u = turned, after%u = %s + sizeof turned;", store, store, address);
    }
    emit(e, level, "} else {");
    emit(e, level, "    STREAM(%s, %s);", address, value.text);
    emit(e, level, "}");
}
