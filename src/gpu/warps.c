/* How many threads a program gets. Only inline PTX can observe that, so `num_warps` is where the choice starts. It
 * moves by a step or two, which leaves autotuning something to find, and never depends on the grid, since the order of
 * a reduction follows from it. */
#include "gpu/coalesce.h"
#include "gpu/profile.h"

enum {
    DEFAULT_WARPS = 4,
    MAX_REGISTER_BITS = 7,    /* lanes of one tile in a thread */
    FOLDING_BYTES = 64,       /* of one load, that are enough for a thread that folds */
    LIGHT_THREAD_BYTES = 192, /* of all its tiles at once, that it can still double */
    TRANSFER_BITS = 2,        /* instructions of one access in a thread, past which more threads do better */
    MAX_ADDED_BITS = 2,
    WIDE_BLOCK_BITS = 9
};

/* Each warp pays for a fold's shuffles and barriers, so with folds a thread should have enough to do. Straight code
 * without one does best when each thread is soon done. */
static int adjust(const Kernel *k, int asked)
{
    const Func *f = k->tiles;
    const bool *is_busiest = find_busiest(f);
    bool has_folds = false, has_loops = false;
    int transfers = 0, bytes = 0;

    for (Ref ref = 1; ref < f->insts.count; ref++) {
        const Inst *in = inst(f, ref);
        has_folds |= is_fold(in->op) && is_busiest[ref];
        has_loops |= is_loop(in->op);
        if (is_access(in->op)) {
            Ref pointer = in->args[ACCESS_POINTER];
            int repeats = in->op == OP_LOAD ? count_ones(constant_bits(f, k->facts, ref)) : 0;
            transfers = MAX(transfers, lane_bits(f, pointer) - repeats - widest_vector(k, ref).length);
        }
        if (in->op == OP_LOAD)
            bytes = MAX(bytes, elem_size(in->elem) << lane_bits(f, ref));
    }
    if (has_folds)
        return asked - (bytes >> asked < FOLDING_BYTES && peak_bytes(f) >> asked <= LIGHT_THREAD_BYTES);
    if (has_loops)
        return asked;
    return MAX(asked, MIN(transfers - TRANSFER_BITS, MIN(asked + MAX_ADDED_BITS, WIDE_BLOCK_BITS)));
}

int choose_thread_bits(const Kernel *k, int num_warps)
{
    const Func *f = k->tiles;
    int asked = WARP_BITS + trailing_zeros(num_warps && !f->pack_bits ? num_warps : DEFAULT_WARPS), largest = 0;
    bool has_dot = false;

    for (Ref ref = 1; ref < f->insts.count; ref++) {
        if (inst(f, ref)->op == OP_ASM)
            return asked;
        largest = MAX(largest, lane_bits(f, ref));
        has_dot |= inst(f, ref)->op == OP_DOT;
    }
    int bits = has_dot ? asked : MAX(adjust(k, asked), largest - MAX_REGISTER_BITS);
    return MIN(MAX(MIN(bits, largest), WARP_BITS), MAX_THREAD_BITS);
}
