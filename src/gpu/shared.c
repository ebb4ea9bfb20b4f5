/* Tiles in shared memory. A lane's address is a linear function of its index bits, like a layout. From the lowest
 * address bit up come the vector that one instruction moves, the banks, and the rest. The threads that the hardware
 * serves together must differ in the bank: the writer's do because their bits are the bank bits, and each of the
 * reader's bits that is not among those is XORed into a bank bit that the reader does not use. */
#include "gpu/coalesce.h"
#include "gpu/exchange.h"
#include "gpu/thread.h"

#include <string.h>

enum { BANK_BYTES = 4, ROW_BYTES = 128, MATRIX_BITS = 3 };

static void extend(Run *run, uint32_t bits, int limit)
{
    FOR_EACH_BIT (bit, bits & ~run_bits(run))
        if (run->length < limit)
            run->bits[run->length++] = (uint8_t)bit;
}

/* ldmatrix gives a thread two neighbouring lanes of an 8x8 matrix. Four threads share a row of it, and eight a column.
 */
static bool matrix_bits(const Layout *layout, Run *row, Run *column)
{
    *row = *column = (Run){0};
    extend(row, layout->registers, 1);
    for (int t = 0; t < WARP_BITS; t++)
        extend(t < 2 ? row : column, held_by(layout, t, t + 1), MATRIX_BITS);
    return row->length == MATRIX_BITS && column->length == MATRIX_BITS && !(layout->offset & covered_bits(layout));
}

static Run leading_in(const Run *run, uint32_t bits)
{
    Run leading = *run;

    for (leading.length = 0; leading.length < run->length && bits >> run->bits[leading.length] & 1;)
        leading.length++;
    return leading;
}

/* The bits in which the threads of one transaction differ. */
static uint32_t served_together(const Layout *layout, int bytes)
{
    return held_by(layout, 0, trailing_zeros(ROW_BYTES / MAX(bytes, BANK_BYTES)));
}

static void arrange(Staged *staged, const Layout *writer, const Layout *reader)
{
    int size = elem_size(stored_elem(staged->elem));
    uint32_t all = covered_bits(writer), reading;
    Run order = {0}, row, column;

    extend(&order, writer->registers & reader->registers, trailing_zeros(MAX_VECTOR_BYTES / size));
    reading = served_together(reader, size << order.length);
    if (size == 2 && order.length < MATRIX_BITS && matrix_bits(reader, &row, &column)) {
        bool is_transposed = leading_in(&column, writer->registers).length > leading_in(&row, writer->registers).length;
        order = is_transposed ? column : row;
        reading = run_bits(is_transposed ? &row : &column);
    }
    staged->vector = order;

    uint32_t writing = served_together(writer, size << leading_in(&order, writer->registers).length);
    extend(&order, all & ~writing & ~reading, trailing_zeros(MAX(BANK_BYTES / size, 1)));
    int first_bank = order.length, past_banks = trailing_zeros(ROW_BYTES / size);
    extend(&order, writing, MAX_BITS);
    extend(&order, reading, MAX_BITS);
    extend(&order, all, MAX_BITS);

    for (int i = 0, bank = first_bank; i < order.length; i++) {
        staged->address[order.bits[i]] = size << i;
        if (i < past_banks || !(reading >> order.bits[i] & 1))
            continue;
        while (bank < past_banks && reading >> order.bits[bank] & 1)
            bank++;
        if (bank < past_banks)
            staged->address[order.bits[i]] |= size << bank++;
    }
    staged->end = staged->begin + round_up(size << order.length, MAX_VECTOR_BYTES);
}

static uint32_t offset_of(const Staged *staged, uint32_t index)
{
    uint32_t offset = 0;

    FOR_EACH_BIT (bit, index)
        offset ^= staged->address[bit];
    return offset;
}

/* Where each thread has a lane, given where thread 0 has it. */
typedef struct Addressing {
    Ref base, offset;
    uint32_t varying;
} Addressing;

static Addressing address_threads(Kernel *k, const Staged *staged, const Layout *layout)
{
    uint32_t terms[MAX_THREAD_BITS], varying = 0;

    for (int t = 0; t < MAX_THREAD_BITS; t++)
        varying |= terms[t] = offset_of(staged, held_by(layout, t, t + 1));
    return (Addressing){shared_base(k), thread_function(k, terms), varying};
}

static Ref address_of(Kernel *k, const Staged *staged, const Addressing *threads, uint32_t index)
{
    uint32_t offset = offset_of(staged, index);
    Ref varying =
        ir_binary(k->thread, OP_ADD, threads->base, with(k, OP_XOR, threads->offset, offset & threads->varying));

    return with(k, OP_ADD, varying, staged->begin + (offset & ~threads->varying));
}

static void write_tile(Kernel *k, Staged staged, Tile tile)
{
    const Layout *layout = &tile.layout;

    k->shared_size = MAX(k->shared_size, staged.end);
    announce(k, (Footprint){.begin = staged.begin, .end = staged.end, .writes = true});

    Addressing threads = address_threads(k, &staged, layout);
    Run vector = leading_in(&staged.vector, layout->registers);
    Layout starts = layout_fixing(layout, run_bits(&vector), 0);
    Ref owner = is_owner(k, layout), lanes[MAX_VECTOR_BYTES];
    for (uint32_t number = 0; number < register_count(&starts); number++) {
        uint32_t index = register_index(&starts, number);
        for (int i = 0; i < 1 << vector.length; i++)
            lanes[i] = ir_cast(k->thread, *tile_at(&tile, index | run_index(&vector, i)), stored_elem(staged.elem));
        Words words = pack(k, lanes, 1 << vector.length);
        store_words(k, (Transfer){"st.shared", owner, address_of(k, &staged, &threads, index)}, &words);
    }
}

Staged stage(Kernel *k, Tile tile, const Layout *reader, uint32_t begin)
{
    Staged staged = {tile_elem(k, &tile), begin};

    arrange(&staged, &tile.layout, reader);
    write_tile(k, staged, tile);
    return staged;
}

Staged stage_in_order(Kernel *k, Tile tile)
{
    int size = elem_size(stored_elem(tile_elem(k, &tile))), bits = count_ones(covered_bits(&tile.layout));
    Staged staged = {tile_elem(k, &tile), 0, round_up(size << bits, MAX_VECTOR_BYTES)};

    for (int bit = 0; bit < bits; bit++)
        staged.address[bit] = size << bit;
    extend(&staged.vector, low_mask(bits), trailing_zeros(MAX_VECTOR_BYTES / size));
    write_tile(k, staged, tile);
    return staged;
}

void await_staged(Kernel *k, const Staged *staged)
{
    announce(k, (Footprint){.begin = staged->begin, .end = staged->end});
}

/* Each of a warp's threads gives the address of one row: eight to a matrix, for up to four matrices. */
static void fetch_matrices(Kernel *k, const Staged *staged, Tile *tile, const Run *row, const Run *column)
{
    bool is_transposed = staged->vector.bits[0] == column->bits[0];
    uint32_t pair = 1U << row->bits[0];
    Run places = is_transposed ? *row : *column, matrices = {0};
    Layout giving = tile->layout;

    extend(&matrices, tile->layout.registers & ~pair, 2);
    for (int t = 0; t < WARP_BITS; t++) {
        int matrix = t - MATRIX_BITS;
        giving.thread[t] = (int8_t)(matrix < 0                 ? places.bits[t]
                                    : matrix < matrices.length ? matrices.bits[matrix]
                                                               : IGNORED);
    }
    giving.registers &= ~(pair | run_bits(&matrices));

    Addressing threads = address_threads(k, staged, &giving);
    int count = 1 << matrices.length;
    for (uint32_t number = 0; number < register_count(&giving); number++) {
        uint32_t index = register_index(&giving, number);
        Ref address = address_of(k, staged, &threads, index), lanes[8];
        Words words = {.count = count, .elem = U32};
        const char *text =
            job_format(k->job, "ldmatrix.sync.aligned.m8n8.x%d%s.shared.b16 %s, %s;", count,
                       is_transposed ? ".trans" : "", operand_list(k, 0, count), address_text(k, &address, count));
        ptx(k, (Assembly){text, count}, &address, 1, U32, words.values);
        unpack(k, &words, staged->elem, lanes, 2 * count);
        for (int i = 0; i < 2 * count; i++)
            *tile_at(tile, index | run_index(&matrices, i / 2) | (i % 2 ? pair : 0)) = lanes[i];
    }
}

static bool same_run(const Run *a, const Run *b)
{
    return a->length == b->length && memcmp(a->bits, b->bits, a->length) == 0;
}

Tile fetch(Kernel *k, const Staged *staged, const Layout *layout)
{
    Tile tile = new_tile(k, *layout);
    Elem stored = stored_elem(staged->elem);
    Run row, column;

    if (elem_size(stored) == 2 && matrix_bits(layout, &row, &column) &&
        (same_run(&staged->vector, &row) || same_run(&staged->vector, &column))) {
        fetch_matrices(k, staged, &tile, &row, &column);
        return tile;
    }

    Addressing threads = address_threads(k, staged, layout);
    Run vector = leading_in(&staged->vector, layout->registers);
    Layout starts = layout_fixing(layout, run_bits(&vector), 0);
    Ref lanes[MAX_VECTOR_BYTES];
    for (uint32_t number = 0; number < register_count(&starts); number++) {
        uint32_t index = register_index(&starts, number);
        Words words = words_for(stored, 1 << vector.length);
        load_words(k, (Transfer){"ld.shared", integer(k, I1, 1), address_of(k, staged, &threads, index)}, &words);
        unpack(k, &words, stored, lanes, 1 << vector.length);
        for (int i = 0; i < 1 << vector.length; i++)
            *tile_at(&tile, index | run_index(&vector, i)) = ir_cast(k->thread, lanes[i], staged->elem);
    }
    return tile;
}
