/* Conversions that stay in registers, and the choice among all kinds; shared.c has those that do not. */
#include "gpu/exchange.h"

#include "gpu/thread.h"

enum { MAX_BUFFER = 32 << 10, MAX_WHOLE_BUFFER = 64 << 10 };

/* `to` has no register bit that the tile lacks. */
static Tile rename_registers(Kernel *k, Tile tile, Layout to)
{
    Tile renamed = new_tile(k, to);

    for (uint32_t number = 0; number < register_count(&to); number++)
        renamed.values[number] = *tile_at(&tile, register_index(&to, number));
    return renamed;
}

static Tile tile_part(Kernel *k, Tile tile, uint32_t bits, uint32_t index)
{
    return rename_registers(k, tile, layout_fixing(&tile.layout, bits, index));
}

/* Threads that hold copies each keep one half, if `to` tells them apart by a bit that is now in registers. */
static Tile select_halves(Kernel *k, Tile tile, const Layout *to)
{
    FOR_EACH_BIT (t, copy_bits(&tile.layout, k->thread_bits)) {
        uint32_t bit = held_by(to, (int)t, (int)t + 1) & tile.layout.registers;
        if (!bit)
            continue;
        Tile clear = tile_part(k, tile, bit, to->offset), set = tile_part(k, tile, bit, ~to->offset);
        Ref is_set = with(k, OP_NE, with(k, OP_AND, k->thread_id, 1 << t), 0);
        tile = clear;
        tile.layout.thread[t] = to->thread[t];
        for (uint32_t number = 0; number < register_count(&tile.layout); number++)
            tile.values[number] = ir_select(k->thread, is_set, set.values[number], clear.values[number]);
    }
    return tile;
}

/* Each lane is in the right warp, and in a register that does not depend on who asks for it. */
static bool can_shuffle(const Layout *from, const Layout *to)
{
    Layout warps = layout_fixing(from, held_by(from, 0, WARP_BITS), 0);
    return stays_in_thread(&warps, to) && !(from->registers & ~to->registers);
}

/* The place in the warp that holds a lane. */
static uint32_t holder_of(const Layout *layout, uint32_t index)
{
    uint32_t place = 0;

    for (int t = 0; t < WARP_BITS; t++)
        place |= (uint32_t)((held_by(layout, t, t + 1) & index) != 0) << t;
    return place;
}

static Tile shuffle_tile(Kernel *k, Tile tile, const Layout *to)
{
    Tile moved = new_tile(k, *to);
    uint32_t terms[MAX_THREAD_BITS];

    for (int t = 0; t < MAX_THREAD_BITS; t++)
        terms[t] = holder_of(&tile.layout, held_by(to, t, t + 1));
    Ref first = thread_function(k, terms);
    for (uint32_t number = 0; number < register_count(to); number++) {
        uint32_t index = register_index(to, number);
        Ref source = with(k, OP_XOR, first, holder_of(&tile.layout, index ^ tile.layout.offset));
        moved.values[number] = warp_shuffle(k, "idx", *tile_at(&tile, index), source);
    }
    return moved;
}

/* A layout on the way from one to the other: half of the register bits that must go to the threads have gone. */
static Layout halfway(const Layout *from, const Layout *to)
{
    Layout between = *from;
    int swaps = count_ones(from->registers & ~to->registers) / 2;

    for (int t = MAX_THREAD_BITS; t-- > 0 && swaps;) {
        uint32_t arriving = held_by(from, t, t + 1) & to->registers;
        if (!arriving)
            continue;
        uint32_t leaving = between.registers & ~to->registers;
        between.thread[t] = (int8_t)trailing_zeros(leaving);
        between.registers ^= arriving | (leaving & -leaving);
        swaps--;
    }
    between.offset &= ~between.registers;
    return between;
}

/* A large tile for which there is no room yet goes in rounds, split along the bits that stay in registers. If too few
 * do, it goes in two moves. */
static Tile through_shared_memory(Kernel *k, Tile tile, const Layout *to)
{
    uint32_t size = elem_size(tile_elem(k, &tile)) << count_ones(covered_bits(&tile.layout));
    uint32_t staying = tile.layout.registers & to->registers, rounds = 0;
    Tile moved = new_tile(k, *to);

    uint32_t room = MAX(MAX_BUFFER, k->shared_size - MIN(k->scratch_floor, k->shared_size));
    for (; size > room && staying != rounds; size /= 2)
        rounds |= (uint32_t)(UINT64_C(1) << bit_length(staying & ~rounds) >> 1);
    Layout between = halfway(&tile.layout, to);
    if (size > MAX(room, MAX_WHOLE_BUFFER - MIN(k->scratch_floor, MAX_WHOLE_BUFFER)) &&
        !same_layout(&between, &tile.layout))
        return relayout(k, relayout(k, tile, &between), to);
    for (uint32_t round = 0; round < 1U << count_ones(rounds); round++) {
        uint32_t index = scatter_bits(round, rounds);
        Layout part = layout_fixing(to, rounds, index);
        Staged staged = stage(k, tile_part(k, tile, rounds, index), &part);
        await_staged(k, &staged);
        Tile fetched = fetch(k, &staged, &part);
        for (uint32_t number = 0; number < register_count(&part); number++)
            *tile_at(&moved, register_index(&part, number)) = fetched.values[number];
    }
    return moved;
}

Tile relayout(Kernel *k, Tile tile, const Layout *to)
{
    if (same_layout(&tile.layout, to))
        return tile;
    tile = tile_part(k, tile, tile.layout.registers & ~covered_bits(to), to->offset);
    tile = select_halves(k, tile, to);
    if (stays_in_thread(&tile.layout, to))
        return rename_registers(k, tile, *to);
    return can_shuffle(&tile.layout, to) ? shuffle_tile(k, tile, to) : through_shared_memory(k, tile, to);
}

/* Both ways read from the owner alone. */
Tile share_from_owners(Kernel *k, Tile tile)
{
    uint32_t copies = copy_bits(&tile.layout, k->thread_bits);

    if (!copies)
        return tile;
    return copies >> WARP_BITS ? through_shared_memory(k, tile, &tile.layout) : shuffle_tile(k, tile, &tile.layout);
}
