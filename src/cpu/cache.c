/* Working with the caches. Nothing here changes a result.
 *
 * Hardware prefetchers follow one long run of addresses, but not the short rows of a tile, and they rest while a
 * program computes. So each strip prefetches its counterpart in the tile that the same access will take next, in the
 * next round or the next program. Where that is, the code learns at run time from the last few tiles. */
#include "cpu/emit.h"

enum {
    NEAREST = 2 << 10,        /* a prefetch runs at least this many bytes ahead */
    LARGEST_TILE = 128 << 10, /* beyond which it would be evicted before its use */
    LINE = 64,
    SHORTEST_STREAM = 256
};

static int tile_size(const Emitter *e, Ref access)
{
    return elem_size(accessed_elem(e->f, access)) << e->nest.stage->bits;
}

static bool is_one_run(const Emitter *e, Ref access)
{
    return is_contiguous(e, access, e->nest.stage->bits);
}

static bool may_prefetch(const Emitter *e, Ref ref)
{
    return e->nest.depth && is_contiguous(e, ref, e->nest.lanes) && e->plan.of[pointer_of(e->f, ref)].varies &&
           is_known_early(e, pointer_of(e->f, ref)) && tile_size(e, ref) <= LARGEST_TILE;
}

/* Rows at loaded addresses cannot be foreseen, but asking for all of them at once overlaps their waits. */
bool prefetch_gathered_rows(Emitter *e)
{
    const Stage *stage = e->nest.stage;
    bool has_any = false;

    for (uint32_t i = 0; i < stage->homed.count; i++) {
        Ref ref = stage->homed.items[i];
        if (inst(e->f, ref)->op == OP_LOAD && may_prefetch(e, ref) && !is_one_run(e, ref) &&
            e->plan.of[pointer_of(e->f, ref)].is_gathered) {
            emit(e, e->nest.depth, "PREFETCH(2, %s);", strip_address(e, ref));
            has_any = true;
        }
    }
    return has_any;
}

void look_ahead(Emitter *e)
{
    const Stage *stage = e->nest.stage;
    IndexMap first = map_identity(0);
    bool has_store = false;

    for (uint32_t i = 0; i < stage->homed.count; i++)
        has_store |= inst(e->f, stage->homed.items[i])->op == OP_STORE;
    for (uint32_t i = 0; i < stage->homed.count; i++) {
        Ref ref = stage->homed.items[i];
        /* A nest that takes runs straight from memory to memory is what the hardware is good at. */
        if (!may_prefetch(e, ref) || (has_store && is_one_run(e, ref)))
            continue;
        text_format(&e->state, "    u64 history%u[3] = {0};\n", ref);
        e->sites[ref].ahead =
            declare(e, (Value){.elem = U64}, "next_step(history%u, %s) * %d", ref,
                    evaluate_tile(e, pointer_of(e->f, ref), &first).text, MAX(NEAREST / tile_size(e, ref), 1))
                .text;
    }
}

/* Rows often share sets of the first cache, where they would evict one another. */
void emit_prefetch(Emitter *e, Ref access, const char *address)
{
    const Site *site = &e->sites[access];
    int strip_size = elem_size(accessed_elem(e->f, access)) << e->nest.lanes;

    if (!site->ahead || e->nest.has_whole != e->nest.is_whole || (site->row && e->nest.strip * strip_size % LINE))
        return;
    const char *prefetch =
        job_format(e->job, "PREFETCH(%d, %s + %s);", is_one_run(e, access) ? 1 : 2, address, site->ahead);
    if (site->streamed)
        emit(e, e->nest.depth, "if (!%s) %s", site->streamed, prefetch);
    else
        emit(e, e->nest.depth, "%s", prefetch);
}

/* Bypassing the cache pays for an output that is too large to stay in it, that the kernel does not read, and that is
 * written in whole lines: in aligned rows, or in runs that meet. */
const char *decide_streaming(Emitter *e, Ref store, const char *address)
{
    const Nest *nest = &e->nest;
    Ref pointer = pointer_of(e->f, store);
    int size = elem_size(accessed_elem(e->f, store)), row_bits = nest->loops[nest->depth].high;
    uint32_t row = map_index(&nest->order, (uint32_t)low_mask(row_bits));

    if (!e->may_stream || size == 8 || size << nest->lanes < 16 || size << row_bits < SHORTEST_STREAM ||
        zeros_at_start(e->f, e->plan.facts, pointer, row) < 4)
        return NULL;
    for (Ref ref = 1; ref < e->f->insts.count; ref++)
        if (op_is(inst(e->f, ref)->op, READS) && may_alias(e->f, e->plan.facts, pointer_of(e->f, ref), pointer))
            return NULL;
    e->has_streams = true;
    text_format(&e->state, "    const u8 is_large%u = is_too_large_to_cache(storage%d, grid, %d);\n", store,
                checked_param(e, store), tile_size(e, store));
    /* NumPy aligns to 16 bytes only. */
    const char *otherwise = size << row_bits >= NEAREST ? job_format(e->job, "%s %% 16 == 0 ? 16 : 0", address) : "0";
    return declare(e, (Value){.elem = I32, .level = nest->depth - 1}, "!is_large%u ? 0 : %s %% 64 == 0 ? 64 : %s",
                   store, address, otherwise)
        .text;
}
