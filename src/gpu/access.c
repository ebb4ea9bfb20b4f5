#include "gpu/access.h"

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
    bool is_constant = in->op == OP_LOAD && access.caching != CACHE_CV && is_read_only(k, in->args[ACCESS_POINTER]);
    return job_format(k->job, "%s.global%s%s%s", in->op == OP_LOAD ? "ld" : "st", caching[access.caching],
                      is_constant ? ".nc" : "", access.caching ? "" : eviction[access.eviction]);
}

static void transfer(Kernel *k, Ref ref, const Tile *operands, Ref takes_part, Tile *loaded)
{
    const Inst *in = inst(k->tiles, ref);
    const Tile *values = &operands[ACCESS_VALUE];
    Run vector = vector_run(k, ref, &values->layout);
    Layout starts = layout_fixing(&values->layout, run_bits(&vector), 0);
    const char *opcode = opcode_for(k, in);
    int count = 1 << vector.length;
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
        load_words(k, how, &words);
        unpack(k, &words, in->elem, lanes, count);
        for (int i = 0; i < count; i++)
            *tile_at(loaded, index | run_index(&vector, i)) = lanes[i];
    }
}

static const char *atomic_type(Kernel *k, AtomicOp op, Elem elem)
{
    if (op > ATOMIC_MAX)
        return job_format(k->job, "b%d", elem_width(elem));
    if (elem_width(elem) == 16)
        return elem == F16 ? "noftz.f16" : "noftz.bf16";
    return job_format(k->job, "%c%d",
                      is_float(elem)                        ? 'f'
                      : is_signed(elem) && op != ATOMIC_ADD ? 's'
                                                            : 'u',
                      elem_width(elem));
}

/* 16-bit operands travel in f16's registers. */
static Ref atomic_lane(Kernel *k, Access access, Ref pointer, Ref mask, Ref value, Ref expected)
{
    static const char *const names[] = {"add", "min", "max", "and", "or", "xor", "exch", "cas"};
    static const char *const orderings[] = {"relaxed", "acquire", "release", "acq_rel"};
    static const char *const scopes[] = {"gpu", "cta", "sys"};
    Func *f = k->thread;
    Elem elem = inst(f, value)->elem, held = elem_width(elem) == 16 ? F16 : elem;
    const char *address = address_text(k, &pointer, 1);
    const char *text = job_format(k->job, "mov.$b $0, 0;\n@$2 atom.%s.%s.global.%s.%s $0, %s, %s;",
                                  orderings[access.ordering], scopes[access.scope], names[access.atomic],
                                  atomic_type(k, access.atomic, elem), address, expected ? "$4, $3" : "$3");
    Ref args[] = {pointer, mask, ir_bitcast(f, value, held), expected ? ir_bitcast(f, expected, held) : 0}, old;

    ptx(k, (Assembly){text, 1, true}, args, expected ? 4 : 3, held, &old);
    return ir_bitcast(f, old, elem);
}

/* Before sm_90 there is no atomic addition of bf16: swap in the sum until nobody has come between. */
static Ref add_by_swapping(Kernel *k, Access access, Ref pointer, Ref mask, Ref value)
{
    Func *f = k->thread;
    Ref guess = integer(k, BF16, 0), loop = ir_open_loop(f, &guess, 1), old;
    Ref sum = ir_binary(f, OP_ADD, ir_cast(f, carried(loop, 0), F32), ir_cast(f, value, F32));

    access.atomic = ATOMIC_COMPARE_AND_SWAP;
    old = atomic_lane(k, access, pointer, mask, compute_lane(k, &(Inst){OP_CAST, BF16}, &sum, NULL), carried(loop, 0));
    Ref branch = ir_open_if(f, ir_binary(f, OP_EQ, ir_bitcast(f, old, U16), ir_bitcast(f, carried(loop, 0), U16)));
    ir_jump(f, OP_LEAVE, loop, &old, 1);
    ir_else(f, branch);
    ir_jump(f, OP_REPEAT, loop, &old, 1);
    ir_close(f, branch, NULL);
    ir_close(f, loop, &old);
    return old;
}

static void atomics(Kernel *k, const Inst *in, const Tile *operands, Ref takes_part, Tile *old)
{
    bool is_emulated = in->elem == BF16 && in->access.atomic == ATOMIC_ADD && k->capability < 90;

    for (uint32_t number = 0; number < register_count(&old->layout); number++) {
        Ref pointer = operands[ACCESS_POINTER].values[number], value = operands[ACCESS_VALUE].values[number];
        Ref mask = ir_binary(k->thread, OP_AND, operands[ACCESS_MASK].values[number], takes_part);
        Ref expected = in->count > ACCESS_EXPECTED ? operands[ACCESS_EXPECTED].values[number] : 0;

        old->values[number] = is_emulated ? add_by_swapping(k, in->access, pointer, mask, value)
                                          : atomic_lane(k, in->access, pointer, mask, value, expected);
    }
}

/* An effect happens once however many threads hold its lane, and threads must agree on a value that can change. */
Tile distribute_access(Kernel *k, Ref access, const Tile *operands)
{
    const Inst *in = inst(k->tiles, access);
    Tile tile = new_tile(k, operands->layout);
    bool by_owners = in->op != OP_LOAD || in->access.is_volatile;
    Ref takes_part = by_owners ? is_owner(k, &tile.layout) : integer(k, I1, 1);

    announce(k, (Footprint){access, tile.layout, .writes = in->op != OP_LOAD});
    if (in->op == OP_ATOMIC)
        atomics(k, in, operands, takes_part, &tile);
    else
        transfer(k, access, operands, takes_part, &tile);
    return by_owners && k->plans[access].is_used ? share_from_owners(k, tile) : tile;
}
