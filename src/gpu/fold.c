/* Combining over an index bit is trivial when the bit is in registers, so a bit that is not is first brought there: by
 * shuffles from the warp, and through shared memory from other warps. Every thread that holds a copy of a result
 * computes it in the same order, so they agree to the last bit. */
#include "gpu/fold.h"

#include "gpu/exchange.h"
#include "gpu/thread.h"

/* Past this many values from other warps, a thread reads fewer and shuffles the rest. */
enum { MAX_GATHERED_BITS = 3 };

/* The functions here work on arrays of `count` tiles in one layout. */
typedef struct Folding {
    Kernel *k;
    const Func *combiner;
    uint32_t count;
} Folding;

static Tile *new_tiles(const Folding *folding, uint32_t count, Layout layout)
{
    Tile *tiles = NEW_ARRAY(folding->k->job, Tile, count);

    for (uint32_t i = 0; i < count; i++)
        tiles[i] = new_tile(folding->k, layout);
    return tiles;
}

static Tile *convert_all(const Folding *folding, const Tile *tiles, uint32_t count, Layout to)
{
    Tile *converted = NEW_ARRAY(folding->k->job, Tile, count);

    for (uint32_t i = 0; i < count; i++)
        converted[i] = relayout(folding->k, tiles[i], &to);
    return converted;
}

static Tile *combine(const Folding *folding, const Tile *left, const Tile *right)
{
    const Func *combiner = folding->combiner;
    Tile *combined = new_tiles(folding, folding->count, left->layout);
    Ref *lanes = NEW_ARRAY(folding->k->job, Ref, combiner->insts.count), args[3];

    for (uint32_t number = 0; number < register_count(&left->layout); number++)
        for (Ref ref = 1; ref < combiner->insts.count; ref++) {
            const Inst *in = inst(combiner, ref);
            if (in->op == OP_PARAM) {
                lanes[ref] = (in->index < folding->count ? left : right)[in->index % folding->count].values[number];
            } else if (in->op == OP_LEAVE) {
                for (uint32_t i = 0; i < in->count; i++)
                    combined[i].values[number] = lanes[in->args[i]];
            } else if (in->op != OP_NOP) {
                for (uint32_t i = 0; i < in->count; i++)
                    args[i] = lanes[in->args[i]];
                lanes[ref] = compute_lane(folding->k, in, args, NULL);
            }
        }
    return combined;
}

static Tile *half(const Folding *folding, const Tile *tiles, uint32_t bit, bool is_upper)
{
    return convert_all(folding, tiles, folding->count, layout_fixing(&tiles->layout, bit, is_upper ? bit : 0));
}

static Tile *combine_halves(const Folding *folding, const Tile *tiles, uint32_t bit)
{
    Tile *lower = half(folding, tiles, bit, false);
    return combine(folding, lower, half(folding, tiles, bit, true));
}

/* Only if the order of the operands cannot matter do both partners get the same bits from one shuffle. */
static bool is_symmetric(const Func *combiner)
{
    int uses = 0;

    for (Ref ref = 1; ref < combiner->insts.count; ref++) {
        const Inst *in = inst(combiner, ref);
        uses += in->count > 1;
        if (in->count > 1 &&
            (in->count > 2 || !op_is(in->op, COMMUTES) || inst(combiner, in->args[0])->op != OP_PARAM ||
             inst(combiner, in->args[1])->op != OP_PARAM))
            return false;
    }
    return uses == 1 && combiner->params.count == 2;
}

static const Tile *butterfly(const Folding *folding, const Tile *tile, int t)
{
    Tile partner = new_tile(folding->k, tile->layout);

    for (uint32_t number = 0; number < register_count(&tile->layout); number++)
        partner.values[number] =
            warp_shuffle(folding->k, "bfly", tile->values[number], integer(folding->k, I32, 1 << t));
    Tile *combined = combine(folding, tile, &partner);
    combined->layout = layout_fixing(&tile->layout, held_by(&tile->layout, t, t + 1), 0);
    return combined;
}

/* The redux instruction that does what a symmetric combiner does, or NULL. */
static const char *whole_warp_text(const Folding *folding)
{
    const Func *combiner = folding->combiner;
    const Inst *in = inst(combiner, inst(combiner, combiner->insts.count - 1)->args[0]);
    bool is_logic = in->op == OP_AND || in->op == OP_OR || in->op == OP_XOR;

    if (folding->k->capability < 80 || (in->elem != I32 && in->elem != U32) ||
        !(is_logic || in->op == OP_ADD || in->op == OP_MIN || in->op == OP_MAX))
        return NULL;
    return job_format(folding->k->job, "redux.sync.%s.$%c $0, $1, -1;", op_info[in->op].name, is_logic ? 'b' : 't');
}

static const Tile *reduce_whole_warp(const Folding *folding, const Tile *tile, const char *text)
{
    Tile *reduced = new_tiles(folding, 1, layout_fixing(&tile->layout, held_by(&tile->layout, 0, WARP_BITS), 0));

    for (uint32_t number = 0; number < register_count(&tile->layout); number++)
        ptx(folding->k, (Assembly){text, 1}, &tile->values[number], 1, tile_elem(folding->k, tile),
            &reduced->values[number]);
    return reduced;
}

static const Tile *reduce_in_warp(const Folding *folding, const Tile *tiles, uint32_t bits)
{
    bool by_butterfly = is_symmetric(folding->combiner);

    FOR_EACH_BIT (bit, bits & tiles->layout.registers)
        tiles = combine_halves(folding, tiles, 1U << bit);
    bool spans_warp = by_butterfly && count_ones(held_by(&tiles->layout, 0, WARP_BITS) & bits) == WARP_BITS;
    const char *text = spans_warp ? whole_warp_text(folding) : NULL;
    if (text)
        return reduce_whole_warp(folding, tiles, text);
    for (int t = WARP_BITS; t-- > 0;) {
        uint32_t bit = held_by(&tiles->layout, t, t + 1) & bits;
        if (bit)
            tiles = by_butterfly ? butterfly(folding, tiles, t) : combine_halves(folding, tiles, bit);
    }
    return tiles;
}

static const Tile *reduce(const Folding *folding, const Tile *tiles, uint32_t bits)
{
    tiles = reduce_in_warp(folding, tiles, bits);
    bits &= covered_bits(&tiles->layout);
    if (!bits)
        return tiles;

    Layout gathered = layout_gathering(&tiles->layout, bits);
    FOR_EACH_BIT (t, copy_bits(&gathered, WARP_BITS)) {
        uint32_t left = gathered.registers & bits;
        if (left && count_ones(gathered.registers) > MAX_GATHERED_BITS) {
            gathered.thread[t] = (int8_t)(bit_length(left) - 1);
            gathered.registers &= ~(1U << gathered.thread[t]);
        }
    }
    return reduce_in_warp(folding, convert_all(folding, tiles, folding->count, gathered), bits);
}

/* A prefix is `count` tiles and then one of i1: whether any lane came before, there being no initial value. */
static Tile *apply_prefix(const Folding *folding, const Tile *prefix, const Tile *tiles)
{
    Tile *combined = combine(folding, prefix, tiles);

    for (uint32_t i = 0; i < folding->count; i++)
        for (uint32_t number = 0; number < register_count(&tiles->layout); number++)
            combined[i].values[number] = ir_select(folding->k->thread, prefix[folding->count].values[number],
                                                   combined[i].values[number], tiles[i].values[number]);
    return combined;
}

/* What comes before each lane along `bits`. Pairs are combined, their prefixes are found over the remaining bits, and
 * the upper lane of each pair also gets the lower. */
static Tile *find_prefix(const Folding *folding, const Tile *tiles, uint32_t bits)
{
    Kernel *k = folding->k;
    const Layout *layout = &tiles->layout;
    uint32_t bit = bits & -bits, count = folding->count,
             in_other_warps = held_by(layout, WARP_BITS, MAX_THREAD_BITS) & bits;

    if (bit && !(bit & layout->registers)) {
        Layout gathered = layout_gathering(layout, bit & in_other_warps ? in_other_warps : bit);
        Tile *prefix = find_prefix(folding, convert_all(folding, tiles, count, gathered), bits);
        return convert_all(folding, prefix, count + 1, *layout);
    }

    Tile *prefix = new_tiles(folding, count + 1, *layout);
    Tile *outer = bit ? find_prefix(folding, combine_halves(folding, tiles, bit), bits & ~bit) : NULL;
    Tile *upper = bit ? apply_prefix(folding, outer, half(folding, tiles, bit, false)) : NULL;
    for (uint32_t number = 0; number < register_count(layout); number++) {
        uint32_t index = register_index(layout, number);
        for (uint32_t i = 0; i < count; i++)
            prefix[i].values[number] = *tile_at(!bit ? &tiles[i] : index & bit ? &upper[i] : &outer[i], index);
        prefix[count].values[number] =
            bit && !(index & bit) ? *tile_at(&outer[count], index) : integer(k, I1, bit != 0);
    }
    return prefix;
}

Tile *distribute_fold(Kernel *k, const Inst *fold, const Tile *operands)
{
    Folding folding = {k, fold->fold.combiner, fold->count};

    if (fold->op == OP_SCAN)
        return apply_prefix(&folding, find_prefix(&folding, operands, fold->fold.bits), operands);

    IndexMap map = map_removing(fold->fold.bits);
    Tile *results = job_copy(k->job, reduce(&folding, operands, fold->fold.bits), fold->count * sizeof *results);
    for (uint32_t i = 0; i < fold->count; i++)
        results[i].layout = layout_through(&results[i].layout, &map);
    return results;
}
