#include "gpu/access.h"

#include "gpu/atomic.h"
#include "gpu/coalesce.h"
#include "gpu/exchange.h"
#include "gpu/plan.h"
#include "gpu/thread.h"
#include "opt/opt.h"

/* Memory that nothing writes may go through the non-coherent cache, and the assembler may then move its loads freely.
 */
static bool is_read_only(const Kernel *k, Ref pointer)
{
    return is_never_written(k->tiles, k->facts, pointer) && !programs_communicate(k->tiles);
}

/* An instruction takes a cache operator or an eviction priority, not both. */
static const char *opcode_for(const Kernel *k, const Inst *in)
{
    static const char *const caching[] = {"", ".ca", ".cg", ".cs", ".cv", ".wb", ".wt"};
    static const char *const eviction[] = {"", ".L1::evict_first", ".L1::evict_last"};
    Access access = in->access;

    if (access.is_volatile)
        return in->op == OP_LOAD ? "ld.volatile.global" : "st.volatile.global";
    bool is_constant = in->op == OP_LOAD && !access.is_early && access.caching != CACHE_CV &&
                       is_read_only(k, in->args[ACCESS_POINTER]);
    return job_format(k->job, "%s.global%s%s%s", in->op == OP_LOAD ? "ld" : "st", caching[access.caching],
                      is_constant ? ".nc" : "", access.caching ? "" : eviction[access.eviction]);
}

static void transfer(Kernel *k, Ref ref, const Tile *operands, Ref takes_part, Tile *loaded)
{
    const Inst *in = inst(k->tiles, ref);
    const Tile *values = &operands[ACCESS_VALUE];
    Run vector = vector_run(k, ref, &values->layout);
    Layout starts = layout_fixing(&values->layout, run_bits(&vector), 0);
    const char *opcode = in->op == OP_ATOMIC ? NULL : opcode_for(k, in);
    int count = 1 << vector.length;
    Update update = in->op == OP_ATOMIC ? begin_updates(k, ref, starts.registers) : (Update){0};
    Ref lanes[MAX_VECTOR_BYTES];

    for (uint32_t number = 0; number < register_count(&starts); number++) {
        uint32_t index = register_index(&starts, number);
        Ref mask = ir_binary(k->thread, OP_AND, *tile_at(&operands[ACCESS_MASK], index), takes_part);
        Transfer how = {opcode, mask, *tile_at(&operands[ACCESS_POINTER], index), in->access.is_volatile};

        for (int i = 0; i < count; i++)
            lanes[i] = *tile_at(values, index | run_index(&vector, i));
        Words words = pack(k, lanes, count);
        if (in->op == OP_STORE) {
            store_words(k, how, &words);
            continue;
        }
        if (in->op == OP_LOAD)
            load_words(k, how, &words);
        else
            update_words(k, &update, how, &words,
                         in->count > ACCESS_EXPECTED ? *tile_at(&operands[ACCESS_EXPECTED], index) : 0);
        unpack(k, &words, in->elem, lanes, count);
        for (int i = 0; i < count; i++)
            *tile_at(loaded, index | run_index(&vector, i)) = lanes[i];
    }
    end_updates(k, &update);
}

/* An effect happens once however many threads hold its lane, and threads must agree on a value that can change. */
Tile distribute_access(Kernel *k, Ref access, const Tile *operands)
{
    const Inst *in = inst(k->tiles, access);
    Tile tile = new_tile(k, operands->layout);
    bool by_owners = in->op != OP_LOAD || in->access.is_volatile;
    Ref takes_part = by_owners ? is_owner(k, &tile.layout) : integer(k, I1, 1);

    announce(k, (Footprint){access, tile.layout, .writes = in->op != OP_LOAD});
    transfer(k, access, operands, takes_part, &tile);
    return by_owners && k->plans[access].is_used ? share_from_owners(k, tile) : tile;
}
