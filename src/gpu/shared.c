/* Tiles in shared memory. A lane's address is a linear function of its index bits, like a layout. From the lowest
 * address bit up come the vector that one instruction moves, the banks, and the rest. The threads that the hardware
 * serves together must differ in the bank: the writer's do because their bits are the bank bits, and each of the
 * reader's bits that is not among those is XORed into a bank bit that the reader does not use. */
#include "gpu/coalesce.h"
#include "gpu/exchange.h"
#include "gpu/thread.h"

#include <string.h>

enum { BANK_BYTES = 4, ROW_BYTES = 128, MATRIX_BITS = 3, SMALL_SCRATCH = 4 << 10 };

/* ldmatrix gives a thread two neighbouring lanes of an 8x8 matrix. Four threads share a row of it, and eight a column.
 */
static bool matrix_bits(const Layout *layout, uint32_t preferred_pair, Run *row, Run *column)
{
    *row = *column = (Run){0};
    extend_run(row, (layout->registers & preferred_pair) ?: layout->registers, 1);
    for (int t = 0; t < WARP_BITS; t++)
        extend_run(t < 2 ? row : column, held_by(layout, t, t + 1), MATRIX_BITS);
    return row->length == MATRIX_BITS && column->length == MATRIX_BITS && !(layout->offset & covered_bits(layout));
}

/* The bits in which the threads of one transaction differ. */
static uint32_t served_together(const Layout *layout, int bytes)
{
    return held_by(layout, 0, trailing_zeros(ROW_BYTES / MAX(bytes, BANK_BYTES)));
}

static bool can_store_matrices(const Kernel *k, const Layout *layout)
{
    return k->capability >= 90 && !copy_bits(layout, k->thread_bits);
}

static void arrange(const Kernel *k, Staged *staged, const Layout *writer, const Layout *reader)
{
    int size = elem_size(stored_elem(staged->elem));
    uint32_t all = covered_bits(writer), reading = 0, writing = 0;
    Run order = {0}, row, column;

    extend_run(&order, writer->registers & reader->registers, trailing_zeros(MAX_VECTOR_BYTES / size));
    bool may_use_matrices = size == 2 && order.length < MATRIX_BITS;
    if (may_use_matrices && can_store_matrices(k, writer) && matrix_bits(writer, 0, &row, &column) &&
        leading_in(&row, reader->registers).length == MATRIX_BITS) {
        order = row;
        writing = run_bits(&column);
    } else if (may_use_matrices && matrix_bits(reader, 0, &row, &column)) {
        bool is_transposed = leading_in(&column, writer->registers).length > leading_in(&row, writer->registers).length;
        order = is_transposed ? column : row;
        reading = run_bits(is_transposed ? &row : &column);
    }
    reading = reading ?: served_together(reader, size << order.length);
    writing = writing ?: served_together(writer, size << leading_in(&order, writer->registers).length);
    staged->vector = order;

    extend_run(&order, all & ~writing & ~reading, trailing_zeros(MAX(BANK_BYTES / size, 1)));
    int first_bank = order.length, past_banks = trailing_zeros(ROW_BYTES / size);
    extend_run(&order, writing, MAX_BITS);
    extend_run(&order, reading, MAX_BITS);
    extend_run(&order, all, MAX_BITS);

    for (int i = 0, bank = first_bank; i < order.length; i++) {
        staged->address[order.bits[i]] = size << i;
        if (i < past_banks || !(reading >> order.bits[i] & 1))
            continue;
        while (bank < past_banks && reading >> order.bits[bank] & 1)
            bank++;
        if (bank < past_banks)
            staged->address[order.bits[i]] |= size << bank++;
    }
}

uint32_t staged_offset(const Staged *staged, uint32_t index)
{
    uint32_t offset = 0;

    FOR_EACH_BIT (bit, index)
        offset ^= staged->address[bit];
    return offset;
}

Addressing address_threads(Kernel *k, const Staged *staged, const Layout *layout)
{
    uint32_t terms[MAX_THREAD_BITS], varying = staged->twisted_bits;

    for (int t = 0; t < MAX_THREAD_BITS; t++)
        varying |= terms[t] = staged_offset(staged, held_by(layout, t, t + 1));
    Ref base = staged->shift ? ir_binary(k->thread, OP_ADD, shared_base(k), staged->shift) : shared_base(k);
    Ref offset = thread_function(k, terms);
    return (Addressing){base, staged->twist ? ir_binary(k->thread, OP_XOR, offset, staged->twist) : offset, varying};
}

Ref staged_address(Kernel *k, const Staged *staged, const Addressing *threads, uint32_t index)
{
    uint32_t offset = staged_offset(staged, index);
    Ref varying =
        ir_binary(k->thread, OP_ADD, threads->base, with(k, OP_XOR, threads->offset, offset & threads->varying));

    return with(k, OP_ADD, varying, staged->begin + (offset & ~threads->varying));
}

static bool same_run(const Run *a, const Run *b)
{
    return a->length == b->length && memcmp(a->bits, b->bits, a->length) == 0;
}

/* Loads or stores the tile by matrices, if it is made of them. Each of a warp's threads gives the address of one row:
 * eight to a matrix, for up to four matrices. */
static bool move_matrices(Kernel *k, const Staged *staged, const Tile *tile, bool stores)
{
    Run row, column, matrices = {0};

    if (elem_size(staged->elem) != 2 || !matrix_bits(&tile->layout, staged->pair, &row, &column) ||
        !(same_run(&staged->vector, &row) || same_run(&staged->vector, &column)))
        return false;
    bool is_transposed = same_run(&staged->vector, &column);
    uint32_t pair = 1U << row.bits[0];
    Layout giving = tile->layout;

    extend_run(&matrices, tile->layout.registers & ~pair, 2);
    for (int t = 0; t < MATRIX_BITS; t++)
        giving.thread[t] = (int8_t)(is_transposed ? row : column).bits[t];
    for (int i = 0; i < WARP_BITS - MATRIX_BITS; i++)
        giving.thread[MATRIX_BITS + i] = (int8_t)(i < matrices.length ? matrices.bits[i] : IGNORED);
    giving.registers &= ~(pair | run_bits(&matrices));

    Addressing threads = address_threads(k, staged, &giving);
    int count = 1 << matrices.length;
    const char *form =
        job_format(k->job, "matrix.sync.aligned.m8n8.x%d%s.shared.b16", count, is_transposed ? ".trans" : "");
    for (uint32_t number = 0; number < register_count(&giving); number++) {
        uint32_t index = register_index(&giving, number);
        Ref args[5], lanes[8], *places[8];
        Words words = {.count = count, .elem = U32};

        args[count] = staged_address(k, staged, &threads, index);
        const char *address = address_text(k, &args[count], count), *registers = operand_list(k, 0, count);
        for (int i = 0; i < 2 * count; i++)
            lanes[i] = *(places[i] = tile_at(tile, index | run_index(&matrices, i / 2) | (i % 2 ? pair : 0)));
        if (stores) {
            memcpy(args, pack(k, lanes, 2 * count).values, count * sizeof *args);
            ptx(k, (Assembly){job_format(k->job, "st%s %s, %s;", form, address, registers), 0, true}, args, count + 1,
                VOID, NULL);
            continue;
        }
        ptx(k, (Assembly){job_format(k->job, "ld%s %s, %s;", form, registers, address), count}, &args[count], 1, U32,
            words.values);
        unpack(k, &words, staged->elem, lanes, 2 * count);
        for (int i = 0; i < 2 * count; i++)
            *places[i] = lanes[i];
    }
    return true;
}

void write_staged(Kernel *k, Staged staged, Tile tile)
{
    const Layout *layout = &tile.layout;

    k->shared_size = MAX(k->shared_size, staged.end);
    announce(k, (Footprint){.begin = staged.begin, .end = staged.end, .writes = true});
    if (can_store_matrices(k, layout) && move_matrices(k, &staged, &tile, true))
        return;

    Addressing threads = address_threads(k, &staged, layout);
    Run vector = leading_in(&staged.vector, layout->registers);
    Layout starts = layout_fixing(layout, run_bits(&vector), 0);
    Ref owner = is_owner(k, layout), lanes[MAX_VECTOR_BYTES];
    for (uint32_t number = 0; number < register_count(&starts); number++) {
        uint32_t index = register_index(&starts, number);
        for (int i = 0; i < 1 << vector.length; i++)
            lanes[i] = ir_cast(k->thread, *tile_at(&tile, index | run_index(&vector, i)), stored_elem(staged.elem));
        Words words = pack(k, lanes, 1 << vector.length);
        store_words(k, (Transfer){"st.shared", owner, staged_address(k, &staged, &threads, index)}, &words);
    }
}

/* Small tiles take turns in a few kilobytes, so that one need not wait until the last has been read. */
static Staged take_scratch(Kernel *k, const Tile *tile)
{
    Elem elem = tile_elem(k, tile);
    uint32_t size = round_up(elem_size(stored_elem(elem)) << count_ones(covered_bits(&tile->layout)), MAX_VECTOR_BYTES);
    uint32_t start = k->scratch_used + size <= SMALL_SCRATCH ? k->scratch_used : 0;

    k->scratch_used = start + size;
    return (Staged){elem, k->scratch_floor + start, k->scratch_floor + start + size};
}

Staged stage(Kernel *k, Tile tile, const Layout *reader)
{
    Staged staged = take_scratch(k, &tile);

    arrange(k, &staged, &tile.layout, reader);
    write_staged(k, staged, tile);
    return staged;
}

Staged stage_in_order(Kernel *k, Tile tile)
{
    int size = elem_size(stored_elem(tile_elem(k, &tile))), bits = count_ones(covered_bits(&tile.layout));
    Staged staged = take_scratch(k, &tile);

    for (int bit = 0; bit < bits; bit++)
        staged.address[bit] = size << bit;
    extend_run(&staged.vector, low_mask(bits), trailing_zeros(MAX_VECTOR_BYTES / size));
    write_staged(k, staged, tile);
    return staged;
}

void await_staged(Kernel *k, const Staged *staged)
{
    announce(k, (Footprint){.begin = staged->begin, .end = staged->end});
}

Tile fetch(Kernel *k, const Staged *staged, const Layout *layout)
{
    Tile tile = new_tile(k, *layout);
    Elem stored = stored_elem(staged->elem);

    if (move_matrices(k, staged, &tile, false))
        return tile;

    Addressing threads = address_threads(k, staged, layout);
    Run vector = leading_in(&staged->vector, layout->registers);
    Layout starts = layout_fixing(layout, run_bits(&vector), 0);
    Ref lanes[MAX_VECTOR_BYTES];
    for (uint32_t number = 0; number < register_count(&starts); number++) {
        uint32_t index = register_index(&starts, number);
        Words words = words_for(stored, 1 << vector.length);
        load_words(k, (Transfer){"ld.shared", integer(k, I1, 1), staged_address(k, staged, &threads, index)}, &words);
        unpack(k, &words, stored, lanes, 1 << vector.length);
        for (int i = 0; i < 1 << vector.length; i++)
            *tile_at(&tile, index | run_index(&vector, i)) = ir_cast(k->thread, lanes[i], staged->elem);
    }
    return tile;
}
