/* Code of the user's that runs on each lane, or on each pack of neighbouring lanes: inline PTX and map_elementwise.
 *
 * A pack is lanes that differ in the lowest index bits. Each of its places becomes a tile of its own, so that the IR
 * only ever sees one lane of each operand at a time. */
#include "front/builtin.h"
#include "front/join.h"

#include <ctype.h>
#include <stdlib.h>

enum { MAX_PACK = 64 };

typedef struct Packing {
    Shape whole; /* of the arguments and the results */
    Shape part;  /* of one place in every pack */
    int size;
} Packing;

static Packing packing_of(Compiler *c, const Call *call, Value tiles, int index)
{
    int64_t size = integer_argument(c, call, index);
    Packing packing = {.size = (int)size};

    if (size > MAX_PACK || size < 1 || !is_power_of_two(size))
        reject_argument(c, call, index, job_format(c->job, "a power of two up to %d", MAX_PACK));
    for (uint32_t i = 0; i < tiles.count; i++)
        packing.whole = common_shape(c, packing.whole, tensor_shape(c, to_tensor(c, tiles.items[i])));
    int bits = shape_bits(packing.whole) - trailing_zeros(size);
    packing.part = size == 1 ? packing.whole : bits > 0 ? (Shape){1, {bits}} : SCALAR;
    return packing;
}

/* A tile that is smaller than a pack repeats. */
static Ref place_in_packs(Compiler *c, const Packing *packing, Value tile, int place)
{
    IndexMap map = map_identity(0);

    for (int bit = 0; bit < shape_bits(packing->part); bit++)
        map.to[bit] = (int8_t)(bit + trailing_zeros(packing->size));
    map.flip = place & low_mask(shape_bits(packing->whole));
    return ir_view(c->f, conform(c, tile, natural_type(c, tile), packing->whole), packing->part, map);
}

static Ref join_places(Compiler *c, const Packing *packing, const Ref *places, int count)
{
    Func *f = c->f;

    if (count == 1)
        return ir_view(f, places[0], packing->whole,
                       map_removing((packing->size - 1) | ~low_mask(shape_bits(packing->whole))));
    Ref lanes = ir_iota(f, packing->whole), half = ir_integer_like(f, lanes, count / 2);
    Ref is_upper = ir_cast(f, ir_binary(f, OP_AND, lanes, half), I1);
    Ref lower = join_places(c, packing, places, count / 2);
    return ir_select(f, is_upper, join_places(c, packing, places + count / 2, count / 2), lower);
}

/* Functions of scalars */

Value apply_to_lanes(Compiler *c, Value function, const Value *tiles, uint32_t count, Shape shape)
{
    Compiler outer = *c;
    Func *f = c->f = ir_function(c->job, "lane");
    Value *scalars = NEW_ARRAY(c->job, Value, count);
    Refs args = {0}, refs = {0};

    c->guard = 0;
    c->is_in_lane = true;
    set_location(c, c->loc);
    for (uint32_t i = 0; i < count; i++)
        scalars[i] = tensor_value(ir_param(f, (Param){"lane", type_elem(tiles[i].type)}), tiles[i].type);
    Value returned = demoted(c, call_with(c, function, scalars, count));
    add_tensors(c, returned, &refs);
    ir_jump(f, OP_LEAVE, 0, refs.items, refs.count);

    c->f = outer.f;
    c->guard = outer.guard;
    c->is_in_lane = outer.is_in_lane;
    add_tensors(c, tuple_value(tiles, count), &args);
    Ref obstacle = ir_flatten(c->f, f, shape, args.items, refs.items);
    if (obstacle)
        fail_at(c->job, inst(f, obstacle)->loc,
                "a function that is applied to lanes can only compute scalars from its arguments, with no run-time "
                "loop; do this outside it");
    set_location(c, outer.loc);
    const Ref *results = refs.items;
    return with_tensors(c, returned, &results);
}

static Value call_map(Compiler *c, const Call *call)
{
    Value tiles = call->args[1];
    Packing packing = packing_of(c, call, tiles, 2);
    uint32_t size = packing.size;
    Values operands = {0}, results = {0};

    building(c);
    for (uint32_t i = 0; i < tiles.count * size; i++) {
        Value tile = tiles.items[i / size];
        PUSH(c->job, operands, tensor_value(place_in_packs(c, &packing, tile, (int)(i % size)), natural_type(c, tile)));
    }
    Value returned = apply_to_lanes(c, function_argument(c, call, 0), operands.items, operands.count, packing.part);
    Value places = returned.kind == V_TUPLE ? returned : tuple_value(&returned, 1);
    Ref refs[MAX_PACK] = {0};

    for (uint32_t i = 0; i < places.count; i++) {
        Value place = places.items[i], first = places.items[i - i % size];
        if (place.kind != V_TENSOR || !same_dtype(place.type, first.type) || places.count % size)
            REJECT(c, "the mapped function must return %u of one type for each result, not %s", size,
                   describe_value(c, returned));
        refs[i % size] = place.ref;
        if (i % size == size - 1)
            PUSH(c->job, results, tensor_value(join_places(c, &packing, refs, packing.size), place.type));
    }
    bool is_single = results.count == 1 && (returned.kind != V_TUPLE || size > 1);
    return is_single ? results.items[0] : tuple_value(results.items, results.count);
}

/* Inline PTX */

typedef struct Register {
    Elem elem; /* as the IR's Assembly has it */
    int tied;  /* the result that it must share, or -1 */
} Register;

typedef LIST(Register) Registers;

static void read_constraints(Compiler *c, const Call *call, Registers *results, Registers *operands)
{
    static const char letters[] = "bchrfnild";
    static const Elem elems[] = {I1, F16, F16, U32, U32, U32, U32, U64, U64};
    const char *at = string_argument(c, call, 1);

    for (; *(at += strspn(at, ", ")); at += strcspn(at, ",")) {
        bool is_result = *at == '=';
        at += strspn(at, "=&");
        const char *letter = *at ? strchr(letters, *at) : NULL;
        unsigned long tied = isdigit((unsigned char)*at) ? strtoul(at, NULL, 10) : UINT32_MAX;
        if (letter)
            PUSH(c->job, *(is_result ? results : operands), (Register){elems[letter - letters], -1});
        else if (!is_result && tied < results->count)
            PUSH(c->job, *operands, (Register){results->items[tied].elem, (int)tied});
        else if (*at != '~')
            reject_argument(c, call, 1, "letters among b, c, h, r, f, l and d, as in '=r,r,r',");
    }
}

/* Elements of under 32 bits share a register. */
static int sharers(eft_type type, int pack)
{
    return MIN(MAX(32 / elem_width(type_elem(type)), 1), pack);
}

static Elem bits_elem(Elem elem)
{
    return elem == I1 ? I1 : integer_elem(elem_width(elem), false);
}

static Ref with_bits(Func *f, Ref x, Elem elem)
{
    Ref bits = ir_bitcast(f, x, bits_elem(inst(f, x)->elem));

    return ir_bitcast(f, ir_cast(f, bits, bits_elem(elem)), elem);
}

static Ref fill_register(Compiler *c, const Packing *packing, Value tile, int first, Elem elem)
{
    Func *f = c->f;
    eft_type type = natural_type(c, tile);
    Ref word = place_in_packs(c, packing, tile, first);

    for (int k = 1; k < sharers(type, packing->size); k++) {
        Ref next = with_bits(f, place_in_packs(c, packing, tile, first + k), U32);
        next = ir_binary(f, OP_SHL, next, ir_integer_like(f, next, (int64_t)k * elem_width(type_elem(type))));
        word = ir_binary(f, OP_OR, with_bits(f, word, U32), next);
    }
    return with_bits(f, word, elem);
}

static Value result_tile(Compiler *c, const Packing *packing, eft_type type, const Ref *words)
{
    Func *f = c->f;
    Elem elem = type_elem(type);
    int shared = sharers(type, packing->size);
    Ref places[MAX_PACK] = {0};

    for (int place = 0; place < packing->size; place++) {
        Ref word = words[place / shared];
        if (shared > 1) {
            word = with_bits(f, word, U32);
            word = ir_binary(f, OP_SHR, word, ir_integer_like(f, word, (int64_t)(place % shared) * elem_width(elem)));
            word = elem == I1 ? ir_binary(f, OP_AND, word, ir_integer_like(f, word, 1)) : word;
        }
        places[place] = with_bits(f, word, elem);
    }
    return tensor_value(join_places(c, packing, places, packing->size), type);
}

/* The user's text, in which an operand is $1 or ${1}, in the IR's spelling. */
static const char *assembly_text(Compiler *c, const Call *call, const Registers *results, const Registers *operands)
{
    Text text = {c->job};

    for (uint32_t i = 0; i < operands->count; i++) {
        Register own = operands->items[i];
        if (own.tied >= 0)
            text_format(&text, "mov.%s $%d, $%u;\n",
                        own.elem == I1 ? "pred" : job_format(c->job, "b%d", elem_width(own.elem)), own.tied,
                        results->count + i);
    }
    for (const char *at = string_argument(c, call, 0); *at;) {
        bool is_braced = *at == '$' && at[1] == '{';
        if (*at != '$' || !isdigit((unsigned char)at[1 + is_braced])) {
            text_append(&text, *at == '$' ? "$$" : at, 1 + (*at == '$'));
            at += *at == '$' && at[1] == '$' ? 2 : 1;
            continue;
        }
        unsigned long number = strtoul(at + 1 + is_braced, (char **)&at, 10);
        if (number >= results->count + operands->count)
            fail_at(c->job, call->locs[0], "this PTX uses $%lu, but its constraints give only %u operands", number,
                    results->count + operands->count);
        int tied = number < results->count ? -1 : operands->items[number - results->count].tied;
        text_format(&text, "$%lu", tied < 0 ? number : (unsigned long)tied);
        at += is_braced && strchr(at, '}') ? strchr(at, '}') + 1 - at : 0;
    }
    return text_string(&text);
}

static void check_register_count(Compiler *c, const Call *call, Value values, int pack, const Registers *given)
{
    uint32_t needed = 0;

    for (uint32_t i = 0; i < values.count; i++) {
        Value value = values.items[i];
        needed += pack / sharers(value.kind == V_TYPE ? value.type : natural_type(c, value), pack);
    }
    if (needed != given->count)
        fail_at(c->job, call->locs[1], "with pack=%d, %s take %u registers, but the constraints give them %u", pack,
                value_text(c, values), needed, given->count);
}

static Value call_assembly(Compiler *c, const Call *call)
{
    Value tiles = sequence_argument(call, 2), types = sequence_argument(call, 3);
    Packing packing = packing_of(c, call, tiles, 5);
    Registers results = {0}, operands = {0};
    bool has_effect = !flag_argument(c, call, 4), has_pointers = false;
    Refs args = {0};

    for (uint32_t i = 0; i < types.count; i++)
        if (types.items[i].kind != V_TYPE || !types.items[i].type.scalar)
            reject_argument(c, call, 3, "a type, or a tuple of types,");
    read_constraints(c, call, &results, &operands);
    check_register_count(c, call, types, packing.size, &results);
    check_register_count(c, call, tiles, packing.size, &operands);
    for (uint32_t i = 0; i < tiles.count; i++) {
        eft_type type = natural_type(c, tiles.items[i]);
        has_pointers |= type.indirection;
        for (int first = 0; first < packing.size; first += sharers(type, packing.size))
            PUSH(c->job, args, fill_register(c, &packing, tiles.items[i], first, operands.items[args.count].elem));
    }
    if (packing.whole.padding && (has_effect || has_pointers))
        REJECT(c, "PTX that has effects or takes pointers needs lengths that are powers of two, not %s",
               true_shape_text(c, packing.whole));

    Elem *elems = NEW_ARRAY(c->job, Elem, results.count);
    Ref *words = NEW_ARRAY(c->job, Ref, results.count);
    Value *values = NEW_ARRAY(c->job, Value, types.count);
    for (uint32_t i = 0; i < results.count; i++)
        elems[i] = results.items[i].elem;
    Assembly assembly = {assembly_text(c, call, &results, &operands), results.count, has_effect};
    ir_assembly(building(c), assembly, packing.part, args.items, args.count, elems, words);
    for (uint32_t i = 0; i < types.count; i++) {
        values[i] = result_tile(c, &packing, types.items[i].type, words);
        words += packing.size / sharers(types.items[i].type, packing.size);
    }
    return call->args[3].kind == V_TUPLE ? tuple_value(values, types.count) : values[0];
}

const Native map_natives[] = {
    {"map_elementwise", "scalar_fn, *args, pack=1", call_map},
    {"inline_asm_elementwise", "asm, constraints, args, dtype, is_pure, pack", call_assembly},
    {0},
};
