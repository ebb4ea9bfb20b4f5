/* Typing a launch's arguments as Triton does, and finding the facts that concern one value alone.
 *
 * The key is a sequence of words from which the arguments could be read back, but for the bits of run-time values, so
 * equal keys mean equal code. A constant is there by kind and bits: 1, 1.0 and True all differ. */
#include "runtime/kernel.h"

#include <inttypes.h>
#include <string.h>

enum {
    MAX_DEPTH = 64,
    MAX_SLOTS = 4096,
    /* In elements. Short of 2^31, because the GPU back end moves small constants out of 32-bit offsets. */
    SMALL_REACH = INT32_MAX - (1 << 24) + 1,
    CONFIG_WORDS = 4,
    TAG_RUN_TIME = 0x40, /* other words that start a value hold its eft_kind */
    TAG_CONSTANT = 0x80
};

static bool is_constant(const Formal *formal, const eft_value *value)
{
    return formal->is_constexpr || value->is_constexpr || value->kind == EFT_FUNCTION || value->kind == EFT_BUILTIN ||
           (value->kind == EFT_NONE && !formal->declared.indirection);
}

/* Measuring */

static size_t string_words(const char *string)
{
    return strlen(string) / sizeof(uint64_t) + 1;
}

static eft_status malformed(const Formal *formal, const char *what)
{
    return error_at(EFT_BAD_ARGUMENT, formal->spot, "the argument for '%s' %s", formal->name, what);
}

static eft_status measure(Binding *binding, const Formal *formal, const eft_value *value, int depth)
{
    binding->key_length += 2;
    if (value->kind == EFT_STRING || value->kind == EFT_BUILTIN) {
        if (!value->string)
            return malformed(formal, "is a string at NULL");
        binding->key_length += string_words(value->string);
    } else if (value->kind == EFT_TUPLE) {
        if (depth == MAX_DEPTH)
            return malformed(formal, "has tuples nested too deeply");
        if (value->tuple.count && !value->tuple.items)
            return malformed(formal, "is a tuple with its items at NULL");
        for (size_t i = 0; i < value->tuple.count; i++) {
            TRY(measure(binding, formal, &value->tuple.items[i], depth + 1));
            binding->key_length += value->tuple.names ? string_words(value->tuple.names[i]) : 0;
        }
    } else {
        binding->count++;
    }
    return EFT_OK;
}

eft_status measure_binding(const Interface *interface, Binding *binding, size_t *size)
{
    binding->count = interface->count;
    binding->key_length = CONFIG_WORDS + 2 * interface->count;
    for (size_t i = 0; i < interface->count; i++)
        if (binding->arguments[i].kind >= EFT_TUPLE)
            TRY(measure(binding, &interface->formals[i], &binding->arguments[i], 0));
    *size = binding->key_length * sizeof(uint64_t) + (MAX_BOXES + 2) * sizeof(void *) +
            binding->count * (sizeof(CpuArgument) + sizeof(Span) + sizeof(void *) + sizeof(Slot) + sizeof(Aliasing));
    return EFT_OK;
}

/* Constants */

static void add_word(Binding *binding, uint64_t word)
{
    binding->key[binding->key_length++] = word;
}

static void add_string(Binding *binding, const char *string)
{
    size_t words = string_words(string);

    binding->key[binding->key_length + words - 1] = 0;
    memcpy(&binding->key[binding->key_length], string, strlen(string) + 1);
    binding->key_length += words;
}

static void add_tuple_shape(Binding *binding, const eft_value *value)
{
    add_word(binding, (uint64_t)value->tuple.count << 1 | !!value->tuple.names);
    for (size_t i = 0; value->tuple.names && i < value->tuple.count; i++)
        add_string(binding, value->tuple.names[i]);
}

static eft_status bind_constant(Binding *binding, const Formal *formal, const eft_value *value)
{
    add_word(binding, TAG_CONSTANT | value->kind);
    switch (value->kind) {
    case EFT_NONE: break;
    case EFT_BOOL: add_word(binding, value->integer != 0); break;
    case EFT_INTEGER:
    case EFT_UNSIGNED:
    case EFT_REAL: add_word(binding, value->integer); break;
    case EFT_STRING:
    case EFT_BUILTIN: add_string(binding, value->string); break;
    case EFT_TYPE: add_word(binding, value->type.scalar | value->type.indirection << 8); break;
    case EFT_FUNCTION:
    case EFT_OBJECT: add_word(binding, (uintptr_t)value->object); break;
    case EFT_TUPLE:
        add_tuple_shape(binding, value);
        for (size_t i = 0; i < value->tuple.count; i++)
            TRY(bind_constant(binding, formal, &value->tuple.items[i]));
        break;
    case EFT_ARRAY: return malformed(formal, "is an array, which cannot be a constant; remove the tl.constexpr");
    default: return malformed(formal, "has a kind that is not an eft_kind");
    }
    return EFT_OK;
}

/* Run-time values */

static inline void add_slot(Binding *binding, const Formal *formal, Slot slot, CpuArgument value)
{
    slot.facts &= ~atomic_load_explicit(&formal->ignored_facts, memory_order_relaxed);
    add_word(binding, TAG_RUN_TIME | slot.type.scalar << 8 | slot.type.indirection << 16 | slot.facts << 24);
    binding->slots[binding->count] = slot;
    binding->values[binding->count++] = value;
}

/* On a GPU a length or a stride with fewer zeros still allows some vectors. Where it makes no difference the variants
 * have one text, which is assembled once. */
static uint8_t alignment_fact(uint64_t bits, bool counts_fewer)
{
    int zeros = trailing_zeros(bits | 1U << MAX_ZEROS);
    return (uint8_t)(counts_fewer || zeros == MAX_ZEROS ? zeros : 0);
}

static eft_status mismatch(const Formal *formal, const eft_value *value)
{
    static const char *const kinds[] = {"None",    "a bool",   "an integer", "an integer", "a float",    "an array",
                                        "a tuple", "a string", "a type",     "a function", "a function", "an object"};

    if (value->kind >= COUNT_OF(kinds))
        return malformed(formal, "has a kind that is not an eft_kind");
    if (formal->declared.scalar == EFT_VOID)
        return error_at(EFT_BAD_ARGUMENT, formal->spot,
                        "the argument for '%s' is %s, which a kernel takes only as a constant; pass a number or an "
                        "array, or annotate the parameter as tl.constexpr",
                        formal->name, kinds[value->kind]);
    return error_at(EFT_BAD_ARGUMENT, formal->spot,
                    "'%s' is annotated as %s%s, but its argument is %s; change one or the other", formal->name,
                    formal->declared.indirection ? "a pointer to " : "", eft_scalar_name(formal->declared.scalar),
                    kinds[value->kind]);
}

static inline eft_status bind_array(Binding *binding, const Formal *formal, const eft_array *array)
{
    Slot slot = {formal->declared, .is_read_only = array->read_only};
    CpuArgument value = {(uintptr_t)array->data};

    if (!slot.type.indirection)
        slot.type = (eft_type){array->element.scalar, array->element.indirection + 1};
    if (slot.type.scalar == EFT_VOID || slot.type.scalar > EFT_FLOAT64 || !slot.type.indirection)
        return malformed(formal, "is an array with no valid element type");
    int64_t size = elem_size(slot.type.indirection > 1 ? PTR : (Elem)slot.type.scalar);
    if (value.bits & (size - 1))
        return malformed(formal, "is at an address that is not a multiple of its element's size; pass an aligned copy");

    slot.facts = alignment_fact(value.bits, false);
    if (!array->data) {
        slot.facts |= FACT_EXTENT | FACT_SMALL;
    } else if (array->storage) {
        value.begin = (uintptr_t)array->storage;
        if (__builtin_add_overflow(value.begin, array->storage_size, &value.end) || array->storage_size > PTRDIFF_MAX)
            return malformed(formal, "has storage that is larger than memory");
        int64_t reach = size * SMALL_REACH;
        bool is_small = (int64_t)(value.bits - value.begin) <= reach && (int64_t)(value.end - value.bits) <= reach;
        slot.facts |= FACT_EXTENT | (is_small ? FACT_SMALL : 0);
    }
    add_slot(binding, formal, slot, value);
    return EFT_OK;
}

static inline void bind_integer(Binding *binding, const Formal *formal, Elem elem, int64_t integer)
{
    bool is_natural = (uint64_t)integer >> (elem_width(elem) - is_signed(elem) - 1) == 0;
    Slot slot = {{elem},
                 alignment_fact(integer, binding->target.capability) | (integer == 1 ? FACT_ONE : 0) |
                     (is_natural ? FACT_NATURAL : 0)};

    add_slot(binding, formal, slot, (CpuArgument){integer & low_mask(elem_width(elem))});
}

static void bind_bits(Binding *binding, const Formal *formal, Elem elem, uint64_t bits)
{
    add_slot(binding, formal, (Slot){{elem}}, (CpuArgument){bits});
}

static bool fits(const eft_value *value, Elem elem)
{
    uint64_t largest = low_mask(elem_width(elem) - is_signed(elem));

    if (value->kind == EFT_INTEGER && value->integer < 0)
        return is_signed(elem) && (uint64_t)~value->integer <= largest;
    return (uint64_t)value->integer <= largest;
}

static eft_status bind_declared(Binding *binding, const Formal *formal, const eft_value *value)
{
    bool is_whole = value->kind == EFT_INTEGER || value->kind == EFT_UNSIGNED;
    Elem elem = (Elem)formal->declared.scalar;

    if (formal->declared.indirection) {
        if (value->kind == EFT_ARRAY)
            return bind_array(binding, formal, &value->array);
        if (!is_whole && value->kind != EFT_NONE)
            return mismatch(formal, value);
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        return bind_array(binding, formal, &(eft_array){is_whole ? (void *)(intptr_t)value->integer : NULL});
    }
    if (value->kind == EFT_BOOL)
        return bind_declared(binding, formal, &(eft_value){EFT_INTEGER, .integer = value->integer != 0});
    if (value->kind == EFT_REAL && is_float(elem))
        bind_bits(binding, formal, elem, real_to_bits(elem, value->real));
    else if (!is_whole)
        return mismatch(formal, value);
    else if (is_float(elem))
        bind_bits(
            binding, formal, elem,
            real_to_bits(elem, value->kind == EFT_INTEGER ? (double)value->integer : (double)(uint64_t)value->integer));
    else if (elem == I1)
        bind_bits(binding, formal, I1, value->integer != 0);
    else if (fits(value, elem))
        bind_integer(binding, formal, elem, value->integer);
    else
        return error_at(EFT_BAD_ARGUMENT, formal->spot,
                        value->kind == EFT_INTEGER
                            ? "'%s' is annotated as %s, which cannot hold %" PRId64 "; give it a type that can"
                            : "'%s' is annotated as %s, which cannot hold %" PRIu64 "; give it a type that can",
                        formal->name, eft_scalar_name(formal->declared.scalar), value->integer);
    return EFT_OK;
}

static eft_status bind_tuple(Binding *binding, const Formal *formal, const eft_value *value);

static inline __attribute__((always_inline)) eft_status bind_value(Binding *binding, const Formal *formal,
                                                                   const eft_value *value)
{
    if (is_constant(formal, value))
        return bind_constant(binding, formal, value);
    if (value->kind == EFT_TUPLE)
        return bind_tuple(binding, formal, value);
    if (formal->declared.scalar != EFT_VOID)
        return bind_declared(binding, formal, value);

    switch (value->kind) {
    case EFT_ARRAY: return bind_array(binding, formal, &value->array);
    case EFT_INTEGER:
        bind_integer(binding, formal, value->integer == (int32_t)value->integer ? I32 : I64, value->integer);
        break;
    case EFT_UNSIGNED: bind_integer(binding, formal, U64, value->integer); break;
    case EFT_BOOL: bind_bits(binding, formal, I1, value->integer != 0); break;
    case EFT_REAL: bind_bits(binding, formal, F32, real_to_bits(F32, value->real)); break;
    default: return mismatch(formal, value);
    }
    return EFT_OK;
}

static eft_status bind_tuple(Binding *binding, const Formal *formal, const eft_value *value)
{
    add_word(binding, EFT_TUPLE);
    add_tuple_shape(binding, value);
    for (size_t i = 0; i < value->tuple.count; i++)
        TRY(bind_value(binding, formal, &value->tuple.items[i]));
    return EFT_OK;
}

eft_status bind_arguments(const Interface *interface, Binding *binding, void *memory)
{
    const eft_options *options = &binding->config->options;
    const GpuTarget *target = &binding->target;

    binding->key = memory;
    binding->values = (CpuArgument *)(binding->key + binding->key_length);
    binding->spans = (Span *)(binding->values + binding->count);
    binding->parameters = (void **)(binding->spans + binding->count);
    binding->aliasing = (Aliasing *)(binding->parameters + binding->count + MAX_BOXES + 2);
    binding->slots = (Slot *)(binding->aliasing + binding->count);
    binding->key_length = binding->count = 0;

    add_word(binding, (uintptr_t)binding->config->device);
    add_word(binding, (uint64_t)options->num_warps << 32 | (uint32_t)options->num_stages);
    add_word(binding, (uint64_t)options->max_registers << 32 | (uint32_t)options->capability);
    add_word(binding, target->few_program_bits << 16 | target->spare_program_bits << 8 | target->is_grid_aligned << 2 |
                          options->allow_overflow << 4 | options->debug << 3 | options->no_fp_fusion << 1 |
                          binding->has_small_grid);
    for (size_t i = 0; i < interface->count; i++)
        TRY(bind_value(binding, &interface->formals[i], &binding->arguments[i]));
    if (binding->count > MAX_SLOTS)
        return error_at(EFT_BAD_ARGUMENT, interface->spot,
                        "%s is given %zu run-time values, and the limit is %d; pass them in an array", interface->name,
                        binding->count, MAX_SLOTS);
    binding->hash = hash_bytes(binding->key, binding->key_length * sizeof *binding->key, 0);
    return EFT_OK;
}

/* For the front end */

static Argument describe(Job *job, const Formal *formal, const eft_value *value, const Slot **next_slot)
{
    if (is_constant(formal, value))
        return (Argument){value};
    if (value->kind != EFT_TUPLE)
        return (Argument){.type = (*next_slot)++->type};

    Argument *items = NEW_ARRAY(job, Argument, value->tuple.count);
    for (size_t i = 0; i < value->tuple.count; i++)
        items[i] = describe(job, formal, &value->tuple.items[i], next_slot);
    return (Argument){.items = items, .count = value->tuple.count, .names = value->tuple.names};
}

const Argument *describe_arguments(Job *job, const Interface *interface, const Binding *binding)
{
    Argument *arguments = NEW_ARRAY(job, Argument, interface->count);
    const Slot *next_slot = binding->slots;

    for (size_t i = 0; i < interface->count; i++)
        arguments[i] = describe(job, &interface->formals[i], &binding->arguments[i], &next_slot);
    return arguments;
}
