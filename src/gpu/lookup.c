#include "gpu/lookup.h"

#include "gpu/exchange.h"
#include "gpu/thread.h"

static Ref lane_address(Kernel *k, const Staged *array, Ref lane)
{
    Ref offset = with(k, OP_MUL, lane, elem_size(array->elem));
    return with(k, OP_ADD, ir_binary(k->thread, OP_ADD, shared_base(k), offset), array->begin);
}

Tile distribute_gather(Kernel *k, const Tile *operands)
{
    Staged table = stage_in_order(k, operands[0]);
    Tile gathered = new_tile(k, operands[1].layout);

    await_staged(k, &table);
    for (uint32_t number = 0; number < register_count(&gathered.layout); number++) {
        Ref lane = with(k, OP_AND, operands[1].values[number], covered_bits(&operands[0].layout));
        Words word = words_for(stored_elem(table.elem), 1);
        load_words(k, (Transfer){"ld.shared", integer(k, I1, 1), lane_address(k, &table, lane)}, &word);
        gathered.values[number] = ir_cast(k->thread, word.values[0], table.elem);
    }
    return gathered;
}

Tile distribute_histogram(Kernel *k, const Tile *values, const Layout *bins)
{
    Tile zeros = new_tile(k, *bins);

    for (uint32_t number = 0; number < register_count(bins); number++)
        zeros.values[number] = integer(k, I32, 0);
    Staged counts = stage_in_order(k, zeros);

    announce(k, (Footprint){.begin = counts.begin, .end = counts.end, .writes = true});
    for (uint32_t number = 0; number < register_count(&values->layout); number++) {
        Ref value = values->values[number],
            has_bin = with(k, OP_LE, ir_cast(k->thread, value, U32), covered_bits(bins));
        Ref args[] = {ir_binary(k->thread, OP_AND, has_bin, is_owner(k, &values->layout)),
                      lane_address(k, &counts, value)};
        ptx(k, (Assembly){"@$0 red.shared.add.u32 [$1], 1;", 0, true}, args, 2, VOID, NULL);
    }
    await_staged(k, &counts);
    return fetch(k, &counts, bins);
}
