/* Walks the tile program once and builds the thread's. A value is made in all its planned layouts where it is defined,
 * and a region's slot becomes one slot for each register. */
#include "gpu/access.h"
#include "gpu/coalesce.h"
#include "gpu/dot.h"
#include "gpu/exchange.h"
#include "gpu/fold.h"
#include "gpu/foreign.h"
#include "gpu/lookup.h"
#include "gpu/plan.h"
#include "gpu/thread.h"

typedef struct Walk {
    Kernel *k;
    Ref *regions; /* from the tile program's to the thread's */
} Walk;

static Tile *home_tile(const Kernel *k, Ref ref)
{
    return &find_placement(k, ref, &k->plans[ref].home)->tile;
}

static Tile *operand_tiles(Kernel *k, Ref ref, const Layout *layout)
{
    const Inst *in = inst(k->tiles, ref);
    Tile *tiles = NEW_ARRAY(k->job, Tile, in->count);

    for (uint32_t i = 0; i < in->count; i++) {
        Layout wanted = operand_layout(k, ref, i, layout);
        tiles[i] = find_placement(k, operand_value(k, ref, i), &wanted)->tile;
    }
    return tiles;
}

static Ref make_lane(Kernel *k, const Inst *in, const Layout *layout, const Tile *operands, uint32_t number)
{
    Ref args[3];

    if (in->op == OP_IOTA)
        return lane_index(k, layout, number);
    if ((in->op == OP_PROGRAM_ID || in->op == OP_PROGRAM_COUNT) && in->index == 0 && k->is_persistent)
        return in->op == OP_PROGRAM_ID ? k->program_id : k->program_count;
    if (in->op == OP_VIEW)
        return *tile_at(operands, map_index(&in->map, register_index(layout, number)));
    if (in->op == OP_PARAM && in->elem == I1)
        return ir_cast(k->thread, ir_build(k->thread, (Inst){OP_PARAM, U8, .index = in->index}), I1);
    for (uint32_t i = 0; i < in->count; i++)
        args[i] = operands[i].values[number];
    return compute_lane(k, in, args, in->count ? &k->facts[in->args[0]] : NULL);
}

static Tile make_tile(Kernel *k, Ref ref, const Layout *layout, const Tile *operands)
{
    Tile tile = new_tile(k, *layout);
    uint32_t alike = gather_bits(constant_bits(k->tiles, k->facts, ref), layout->registers);

    for (uint32_t number = 0; number < register_count(layout); number++)
        tile.values[number] =
            number & alike ? tile.values[number & ~alike] : make_lane(k, inst(k->tiles, ref), layout, operands, number);

    /* 16-bit floats are rounded, and where possible computed, two at a time. */
    const Inst *in = inst(k->tiles, ref);
    if (in->op == OP_CAST && (in->elem == F16 || in->elem == BF16) && k->capability >= 80 && layout->registers)
        for (uint32_t number = 0; number < register_count(layout); number += 2) {
            Words pair = pack(k, &tile.values[number], 2);
            unpack(k, &pair, in->elem, &tile.values[number], 2);
        }
    return tile;
}

/* Narrow lanes that a loop is given straight from memory stay in their words, and so need not have arrived. */
static uint32_t lanes_a_register(const Kernel *k, Ref region, uint32_t slot)
{
    const Inst *in = inst(k->tiles, region), *first = inst(k->tiles, is_loop(in->op) ? in->args[slot] : 0);

    if (first->op != OP_LOAD || elem_size(first->elem) >= 4)
        return 1;
    int vector_bits = vector_run(k, in->args[slot], &k->plans[result(k->tiles, region, slot)].home).length;
    return elem_size(first->elem) << vector_bits >= 4 ? 4 / elem_size(first->elem) : 1;
}

/* The registers of what is put in a region's slots, end to end. */
static Ref *slot_values(Kernel *k, Ref region, const Tile *tiles, uint32_t *count)
{
    LIST(Ref) values = {0};

    for (uint32_t slot = 0; region && slot < inst(k->tiles, region)->region.slots; slot++) {
        uint32_t each = lanes_a_register(k, region, slot);
        for (uint32_t number = 0; number < register_count(&tiles[slot].layout); number += each)
            PUSH(k->job, values, pack(k, &tiles[slot].values[number], (int)each).values[0]);
    }
    *count = values.count;
    return values.items;
}

static void read_slots(Kernel *k, Ref region, Ref first_reader, Ref *values)
{
    for (uint32_t slot = 0; slot < inst(k->tiles, region)->region.slots; slot++) {
        Tile *tile = home_tile(k, first_reader + slot);
        uint32_t each = lanes_a_register(k, region, slot);
        *tile = new_tile(k, tile->layout);
        for (uint32_t number = 0; number < register_count(&tile->layout); number += each)
            unpack(k, &(Words){{*values++}, 1}, inst(k->tiles, first_reader + slot)->elem, &tile->values[number],
                   (int)each);
    }
}

static Ref open_loop(Kernel *k, Ref ref, const Tile *operands)
{
    uint32_t count, slots = inst(k->tiles, ref)->region.slots;
    Ref *values = slot_values(k, ref, operands, &count);
    bool is_counted = inst(k->tiles, ref)->op == OP_FOR;
    Ref loop = is_counted ? ir_open_for(k->thread, operands[slots].values[0], values, count)
                          : ir_open_loop(k->thread, values, count);
    Ref *held = NEW_ARRAY(k->job, Ref, count);

    for (uint32_t i = 0; i < count; i++)
        held[i] = carried(loop, i);
    read_slots(k, ref, carried(ref, 0), held);
    if (is_counted)
        home_tile(k, counter(k->tiles, ref))->values = job_copy(k->job, &(Ref){counter(k->thread, loop)}, sizeof(Ref));
    return loop;
}

static void close_region(const Walk *walk, Ref region)
{
    Kernel *k = walk->k;
    uint32_t count = 0;

    for (uint32_t slot = 0; slot < inst(k->tiles, region)->region.slots; slot++)
        count += register_count(&k->plans[result(k->tiles, region, slot)].home);
    Ref *values = NEW_ARRAY(k->job, Ref, count);
    ir_close(k->thread, walk->regions[region], values);
    read_slots(k, region, result(k->tiles, region, 0), values);
}

static void compute(const Walk *walk, Ref ref, Tile *tile)
{
    Kernel *k = walk->k;
    const Inst *in = inst(k->tiles, ref);
    const Tile *operands = operand_tiles(k, ref, &tile->layout), *results;
    const Ref *values;
    uint32_t count;

    switch (in->op) {
    case OP_NOP:
    case OP_CARRIED:
    case OP_COUNTER:
    case OP_RESULT: break; /* set by their owners */
    case OP_BLOCK: walk->regions[ref] = ir_open_block(k->thread); break;
    case OP_IF: walk->regions[ref] = ir_open_if(k->thread, operands->values[0]); break;
    case OP_ELSE: ir_else(k->thread, walk->regions[in->owner]); break;
    case OP_FOR:
    case OP_LOOP: walk->regions[ref] = open_loop(k, ref, operands); break;
    case OP_END:
        close_region(walk, in->owner);
        if (k->has_lagging_dots && is_loop(inst(k->tiles, in->owner)->op)) {
            await_dots(k, 0);
            /* They have gone on reading their inputs, past the loop's own barriers. */
            announce(k, (Footprint){.end = k->scratch_floor});
            k->has_lagging_dots = false;
        }
        break;
    case OP_LEAVE:
    case OP_REPEAT:
        values = slot_values(k, in->target, operands, &count);
        ir_jump(k->thread, !in->target && k->is_persistent ? OP_REPEAT : in->op, walk->regions[in->target], values,
                count);
        break;
    case OP_BARRIER: announce(k, (Footprint){.is_fence = true}); break;
    case OP_LOAD:
    case OP_STORE:
    case OP_ATOMIC: *tile = distribute_access(k, ref, operands); break;
    case OP_DOT: *tile = distribute_dot(k, ref, operands); break;
    case OP_NATIVE: *tile = distribute_native(k, in, operands, &tile->layout); break;
    case OP_GATHER: *tile = distribute_gather(k, operands); break;
    case OP_HISTOGRAM: *tile = distribute_histogram(k, operands, &tile->layout); break;
    case OP_PRINT: distribute_print(k, in, operands, &tile->layout); break;
    case OP_ASSERT: distribute_assert(k, in, operands); break;
    case OP_ASM:
    case OP_REDUCE:
    case OP_SCAN:
        results =
            in->op == OP_ASM ? distribute_assembly(k, ref, operands, &tile->layout) : distribute_fold(k, in, operands);
        for (uint32_t i = 0; i < (in->op == OP_ASM ? in->assembly.results : in->count); i++)
            *home_tile(k, result(k->tiles, ref, i)) = results[i];
        break;
    default: *tile = make_tile(k, ref, &tile->layout, operands);
    }
}

/* The end of a program is then the start of the block's next one. */
static Ref open_loop_over_programs(Kernel *k)
{
    Func *f = k->thread;
    Ref block = ir_grid(f, OP_PROGRAM_ID, 0), blocks = ir_grid(f, OP_PROGRAM_COUNT, 0);

    k->program_count = pure_ptx(k, I32, "ld.param.b32 $0, [programs];", 0, 0);
    Ref others = ir_cast(f, with(k, OP_SUB, ir_binary(f, OP_SUB, k->program_count, block), 1), U32);
    Ref loop = ir_open_for(f, with(k, OP_ADD, ir_binary(f, OP_DIV, others, ir_cast(f, blocks, U32)), 1), NULL, 0);
    k->program_id = ir_binary(f, OP_ADD, block, ir_binary(f, OP_MUL, ir_cast(f, counter(f, loop), I32), blocks));
    return loop;
}

void distribute(Kernel *k)
{
    const Func *f = k->tiles;
    Walk walk = {k, NEW_ARRAY(k->job, Ref, f->insts.count)};

    k->thread = ir_function(k->job, f->name);
    k->thread->params = f->params;
    k->thread_id = pure_ptx(k, I32, "mov.u32 $0, %tid.x;", 0, 0);
    /* The shuffle tells the assembler that a warp's threads agree on it. */
    k->warp_id = warp_shuffle(k, "idx", with(k, OP_SHR, k->thread_id, WARP_BITS), integer(k, I32, 0));
    walk.regions[0] = k->is_persistent ? open_loop_over_programs(k) : 0;
    for (Ref ref = 1; ref < f->insts.count; ref++) {
        k->scratch_floor = scratch_floor(k, ref);
        k->thread->loc = inst(f, ref)->loc;
        for (Placement *placement = k->plans[ref].placements; placement; placement = placement->next)
            if (!placement->is_converted)
                compute(&walk, ref, &placement->tile);
        for (Placement *placement = k->plans[ref].placements; placement; placement = placement->next)
            if (placement->is_converted)
                placement->tile = relayout(k, *home_tile(k, ref), &placement->tile.layout);
    }
    if (k->is_persistent)
        ir_close(k->thread, walk.regions[0], NULL);
}
