/* Prefetching. Nothing here changes a result.
 *
 * Hardware prefetchers follow one long run of addresses, but not the short rows of a tile, and they rest while a
 * program computes. So each strip prefetches its counterpart in the tile that the same access will take next, in the
 * next round or the next program. Where that is, the code learns at run time from the last few tiles.
 * A nest that does little but load would only wait for its prefetches, so it leaves them to a stage that computes. */
#include "cpu/emit.h"

#include <inttypes.h>
#include <math.h>

enum {
    NEAREST = 2 << 10,        /* a prefetch runs at least this many bytes ahead */
    LARGEST_TILE = 128 << 10, /* beyond which it would be evicted before its use */
    FARTHEST = 8 << 10,       /* and at most this many, if its nest has rows to count them in */
    LINE = 64
};

int tile_size(const Emitter *e, Ref access)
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

static double work_of(const Emitter *e, const Stage *stage)
{
    if (stage->kind == STAGE_DOT) {
        Shape left = inst(e->f, inst(e->f, stage->ref)->args[0])->shape;
        return ldexp(1, stage->to->bits + left.bits[left.rank - 1] - e->plan.vector_bits);
    }
    if (stage->kind != STAGE_NEST || stage->bits <= e->plan.vector_bits)
        return 0;
    return ldexp(nest_operations(&e->plan, stage) + 2, stage->bits - e->plan.vector_bits);
}

/* Of the open nest and the stages that always follow it. The nest is waiting for its own loads, so it counts less. */
static uint32_t busiest_stage(const Emitter *e)
{
    Stage *const *stages = e->plan.stages.items;
    uint32_t busiest = e->nest.index;
    double most = 0.4 * work_of(e, stages[busiest]);

    for (uint32_t index = busiest + 1; index < e->plan.stages.count && stages[index]->kind != STAGE_CONTROL; index++)
        if (work_of(e, stages[index]) > most) {
            most = work_of(e, stages[index]);
            busiest = index;
        }
    return busiest;
}

/* How far the access moves with `bit` of the nest's index. Rows are taken to be as far apart as the first two are. */
static Value stride_of(Emitter *e, Ref access, Value start, int bit)
{
    IndexMap second = map_identity(0);

    second.flip = map_index(&e->nest.order, 1U << bit);
    return declare(e, start, "%s - %s", evaluate_tile(e, pointer_of(e->f, access), &second).text, start.text);
}

/* In a large tile it is a few rows on, and the last rows look to the first of the next tile. */
static const char *distance_ahead(Emitter *e, Ref access, Value start, Value next)
{
    const Loop *outer = &e->nest.loops[1];
    int rows = 1 << (outer->high - outer->low), skipped = MAX(FARTHEST / (tile_size(e, access) / rows), 1);

    if (e->nest.depth < 2 || skipped >= rows || e->plan.of[pointer_of(e->f, access)].is_gathered)
        return next.text;
    const char *stride = stride_of(e, access, start, outer->low).text;
    return declare(e, (Value){.elem = U64, .level = 1}, "%d * %s + (i1 < %d ? 0 : %s - %d * %s)", skipped, stride,
                   rows - skipped, next.text, rows, stride)
        .text;
}

static bool hand_over(Emitter *e, Ref load, Value start, const char *ahead)
{
    const Nest *nest = &e->nest;
    int row_bits = is_one_run(e, load) ? nest->stage->bits : nest->loops[nest->depth].high;
    int row_size = elem_size(accessed_elem(e->f, load)) << row_bits;
    Fetch fetch = {busiest_stage(e), .stride = "0", tile_size(e, load) / LINE, row_size / LINE};

    if (fetch.stage == nest->index || !fetch.row_lines || tile_size(e, load) < NEAREST ||
        !is_contiguous(e, load, row_bits) || (nest->depth > 2 && !is_one_run(e, load)))
        return false;
    if (!is_one_run(e, load))
        fetch.stride = stride_of(e, load, start, row_bits).text;
    fetch.start = declare(e, start, "%s + %s", start.text, ahead).text;
    PUSH(e->job, e->fetches, fetch);
    return true;
}

const char *fetch_list(Emitter *e, uint32_t index, bool as_parameters)
{
    Text list = {e->job};

    for (uint32_t i = 0, count = 0; i < e->fetches.count; i++) {
        const Fetch *fetch = &e->fetches.items[i];
        if (fetch->stage == index && as_parameters)
            text_format(&list, ", u64 next%u, u64 stride%u", count, count);
        else if (fetch->stage == index)
            text_format(&list, ", %s, %s", fetch->start, fetch->stride);
        count += fetch->stage == index;
    }
    return text_string(&list);
}

void emit_fetches(Emitter *e, uint32_t index, const char *turn, int64_t turns)
{
    for (uint32_t i = 0, count = 0; i < e->fetches.count; i++) {
        Fetch fetch = e->fetches.items[i];
        if (fetch.stage != index)
            continue;
        if (e->plan.stages.items[index]->kind == STAGE_DOT) {
            fetch.start = job_format(e->job, "next%u", count);
            fetch.stride = job_format(e->job, "stride%u", count++);
        }
        emit(e, e->nest.depth, "PREFETCH_ROWS(%s, %s, %d, %d, %s, %" PRId64 ");", fetch.start, fetch.stride,
             fetch.row_lines, fetch.lines, turn, turns);
    }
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
        Value start = evaluate_tile(e, pointer_of(e->f, ref), &first);
        Value ahead = declare(e, (Value){.elem = U64}, "next_step(history%u, %s) * %d", ref, start.text,
                              MAX(NEAREST / tile_size(e, ref), 1));
        if (inst(e->f, ref)->op != OP_LOAD || !hand_over(e, ref, start, ahead.text))
            e->sites[ref].ahead = distance_ahead(e, ref, start, ahead);
    }
}

/* Rows often share sets of the first cache, where they would evict one another. */
void emit_prefetch(Emitter *e, Ref access, const char *address)
{
    const Site *site = &e->sites[access];
    int strip_size = elem_size(accessed_elem(e->f, access)) << e->nest.lanes;

    if (!site->ahead || (!is_first_part(&e->nest) && e->nest.depth < 2) ||
        (site->row && e->nest.strip * strip_size % LINE))
        return;
    const char *prefetch =
        job_format(e->job, "PREFETCH(%d, %s + %s);", is_one_run(e, access) ? 1 : 2, address, site->ahead);
    if (site->streamed && e->nest.part == PART_WHOLE)
        emit(e, e->nest.depth, "if (!%s) %s", site->streamed, prefetch);
    else
        emit(e, e->nest.depth, "%s", prefetch);
}
