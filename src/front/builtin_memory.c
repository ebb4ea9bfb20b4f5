/* Loads, stores and atomics. In memory an int1 is an int8. */
#include "front/builtin.h"

static const char *const evictions[] = {"evict_normal", "evict_first", "evict_last", NULL};

/* Tells the host of the parameters that are terms of `sum`. */
static void report_addresses(Compiler *c, Ref sum)
{
    bool *is_term = NEW_ARRAY(c->job, bool, sum + 1);

    is_term[sum] = true;
    for (Ref ref = sum; ref && c->host->used_as_address; ref--) {
        const Inst *in = inst(c->f, ref);
        if (!is_term[ref])
            continue;
        if (in->op == OP_PARAM)
            c->host->used_as_address(c->host->state, c->f->params.items[in->index].name);
        else if (in->op == OP_CARRIED)
            is_term[inst(c->f, in->owner)->args[in->index]] = true;
        else if (in->op == OP_ADD || in->op == OP_SUB || in->op == OP_SELECT || in->op == OP_CAST || in->op == OP_VIEW)
            for (uint32_t i = in->op == OP_SELECT; i < in->count; i++)
                is_term[in->args[i]] = true;
    }
}

static Value pointer_argument(Compiler *c, const Call *call)
{
    Value pointer = call->args[0];

    if (pointer.kind == V_TENSOR && is_integer(type_elem(pointer.type))) {
        report_addresses(c, pointer.ref);
        fail_at(c->job, call->locs[0],
                "%s needs a pointer, not %s; add the offsets to an array argument. An address needs its parameter "
                "annotated with tl.pointer_type(...), or its array in a variable of the code that launches",
                builtin_text(c, call->builtin), describe_value(c, pointer));
    }
    if (pointer.kind != V_TENSOR || !pointer.type.indirection)
        reject_argument(c, call, 0, "a pointer");
    return pointer;
}

static Value mask_argument(Compiler *c, const Call *call, int index)
{
    Value mask = call->args[index];

    if (mask.kind == V_NONE)
        return bool_value(true);
    if (mask.kind != V_BOOL && (mask.kind != V_TENSOR || type_elem(mask.type) != I1))
        reject_argument(c, call, index, "booleans, such as a comparison gives,");
    return mask;
}

static eft_type stored_type(Value pointer)
{
    eft_type type = pointee_type(pointer.type);

    return type_elem(type) == I1 ? number_type(I8) : type;
}

/* An operand of a write, which must not be larger than its pointers. */
static Ref written(Compiler *c, const Call *call, int index, Value value, eft_type type)
{
    Shape shape = tensor_shape(c, call->args[0]);

    if (!broadcasts_to(c, tensor_shape(c, value), shape) || (value.kind != V_TENSOR && !is_number(value)))
        reject_argument(c, call, index,
                        shape.rank ? job_format(c->job, "something that broadcasts to the pointers' shape, %s,",
                                                true_shape_text(c, shape))
                                   : "a scalar, as there is one pointer,");
    return conform(c, value, type, shape);
}

/* A pointer that has passed through a run-time branch or loop is not followed. */
static void check_writable(Compiler *c, const Call *call)
{
    const Inst *in = inst(c->f, call->args[0].ref);

    while (in->op == OP_OFFSET || in->op == OP_VIEW || in->op == OP_MULTIPLE_OF)
        in = inst(c->f, in->args[0]);
    for (uint32_t i = 0; in->op == OP_PARAM && !c->is_in_lane && i < c->read_only.count; i++)
        if (c->read_only.items[i] == in->index)
            fail_at(c->job, call->locs[0], "this writes through '%s', which is annotated with tl.const",
                    c->f->params.items[in->index].name);
}

static Ref written_lanes(Compiler *c, const Call *call, int index)
{
    check_writable(c, call);
    return live_lanes(c, written(c, call, index, mask_argument(c, call, index), number_type(I1)), ALL_AXES);
}

static bool takes_block_pointer(Compiler *c, const Call *call)
{
    return is_record_of(c, call->args[0], string_value("block_pointer"));
}

static Value call_block_method(Compiler *c, const Call *call)
{
    return call_with(c, library_value(c, "block_pointer", call->builtin->name), call->args, call->parameters->count);
}

static void refuse_block_options(Compiler *c, const Call *call, int first, int last)
{
    for (int index = first; index <= last; index++)
        if (flag_argument(c, call, index))
            fail_at(c->job, call->locs[index], "'%s' is for block pointers; with ordinary ones, use a mask",
                    call->parameters->kids[index]->text);
}

static Value call_load(Compiler *c, const Call *call)
{
    static const char *const cachings[] = {"", ".ca", ".cg", ".cs", ".cv", NULL};

    if (takes_block_pointer(c, call))
        return call_block_method(c, call);
    Value pointer = pointer_argument(c, call), mask = mask_argument(c, call, 1);
    Value other = call->args[2].kind == V_NONE ? integer_value(0) : call->args[2];
    Access access = {.caching = choice_argument(c, call, 5, cachings, CACHE_DEFAULT),
                     .eviction = choice_argument(c, call, 6, evictions, EVICT_NORMAL),
                     .is_volatile = flag_argument(c, call, 7)};

    refuse_block_options(c, call, 3, 4);
    if (c->guard)
        mask = binary_value(c, T_AMPERSAND, mask, number_tensor(c, c->guard));
    Shape shape = common_shape(c, tensor_shape(c, pointer), tensor_shape(c, mask));
    shape = common_shape(c, shape, tensor_shape(c, other));
    Ref pointers = conform(c, pointer, pointer.type, shape);
    Ref lanes = live_lanes(c, conform(c, mask, number_type(I1), shape), ALL_AXES);
    Ref loaded = ir_load(c->f, pointers, lanes, conform(c, other, stored_type(pointer), shape), access);
    eft_type type = pointee_type(pointer.type);
    return tensor_value(cast_value(c, tensor_value(loaded, stored_type(pointer)), type), type);
}

static Value call_store(Compiler *c, const Call *call)
{
    static const char *const cachings[] = {"", "", ".cg", ".cs", "", ".wb", ".wt", NULL};

    if (takes_block_pointer(c, call))
        return call_block_method(c, call);
    Value pointer = pointer_argument(c, call);
    Access access = {.caching = choice_argument(c, call, 4, cachings, CACHE_DEFAULT),
                     .eviction = choice_argument(c, call, 5, evictions, EVICT_NORMAL),
                     .is_volatile = call->variant};

    refuse_block_options(c, call, 3, 3);
    Ref value = written(c, call, 1, call->args[1], stored_type(pointer));
    ir_store(c->f, pointer.ref, written_lanes(c, call, 2), value, access);
    return NONE;
}

static void check_atomic(Compiler *c, const Call *call, eft_type type)
{
    Elem elem = type_elem(type);
    int width = elem_width(elem);
    bool is_bitwise = call->variant >= ATOMIC_AND && call->variant <= ATOMIC_XOR;
    bool is_number_or_moved = elem != PTR || call->variant >= ATOMIC_EXCHANGE;
    bool allows_16 = call->variant == ATOMIC_COMPARE_AND_SWAP || (call->variant <= ATOMIC_MAX && is_float(elem));

    if (width < (allows_16 ? 16 : 32) || (is_bitwise && is_float(elem)) || !is_number_or_moved)
        REJECT(c, "%s does not work on %s; use an array of %s of 32 or 64 bits", builtin_text(c, call->builtin),
               dtype_text(c, type), is_bitwise ? "integers" : "numbers");
}

/* A compare-and-swap has its mask last, so that its `sem` and `scope` are where the others' are. */
static Value call_atomic(Compiler *c, const Call *call)
{
    static const char *const orderings[] = {"relaxed", "acquire", "release", "acq_rel", NULL};
    static const char *const scopes[] = {"gpu", "cta", "sys", NULL};
    Value pointer = pointer_argument(c, call);
    eft_type type = pointee_type(pointer.type);
    Elem elem = type_elem(type);
    Access access = {.atomic = call->variant,
                     .ordering = choice_argument(c, call, 3, orderings, ACQUIRE_RELEASE),
                     .scope = choice_argument(c, call, 4, scopes, SCOPE_GPU)};
    bool compares = access.atomic == ATOMIC_COMPARE_AND_SWAP;

    check_atomic(c, call, type);
    Ref value = written(c, call, 1 + compares, call->args[1 + compares], type);
    Ref mask = written_lanes(c, call, compares ? 5 : 2);
    if (is_float(elem) && (access.atomic == ATOMIC_MIN || access.atomic == ATOMIC_MAX))
        return CALL_LIBRARY(c, "_atomic_extreme", pointer, number_tensor(c, value), number_tensor(c, mask),
                            call->args[3], call->args[4], bool_value(access.atomic == ATOMIC_MAX));

    /* What only moves bits is done on integers. */
    Elem moved = access.atomic >= ATOMIC_EXCHANGE ? integer_elem(elem_width(elem), is_signed(elem)) : elem;
    Ref expected = compares ? ir_bitcast(c->f, written(c, call, 1, call->args[1], type), moved) : 0;
    Ref old = ir_atomic(c->f, pointer.ref, mask, ir_bitcast(c->f, value, moved), expected, access);
    return tensor_value(ir_bitcast(c->f, old, elem), type);
}

static Value call_barrier(Compiler *c, const Call *call)
{
    (void)call;
    ir_build(building(c), (Inst){OP_BARRIER});
    return NONE;
}

#define STORE_PARAMETERS "pointer, value, mask=None, boundary_check=(), cache_modifier='', eviction_policy=''"
#define ATOMIC_PARAMETERS "pointer, val, mask=None, sem=None, scope=None"

const Native memory_natives[] = {
    {"load",
     "pointer, mask=None, other=None, boundary_check=(), padding_option='', cache_modifier='', eviction_policy='', "
     "volatile=False",
     call_load},
    {"store", STORE_PARAMETERS, call_store},
    {"_store_volatile", STORE_PARAMETERS, call_store, true},
    {"atomic_add", ATOMIC_PARAMETERS, call_atomic, ATOMIC_ADD},
    {"atomic_min", ATOMIC_PARAMETERS, call_atomic, ATOMIC_MIN},
    {"atomic_max", ATOMIC_PARAMETERS, call_atomic, ATOMIC_MAX},
    {"atomic_and", ATOMIC_PARAMETERS, call_atomic, ATOMIC_AND},
    {"atomic_or", ATOMIC_PARAMETERS, call_atomic, ATOMIC_OR},
    {"atomic_xor", ATOMIC_PARAMETERS, call_atomic, ATOMIC_XOR},
    {"atomic_xchg", ATOMIC_PARAMETERS, call_atomic, ATOMIC_EXCHANGE},
    {"atomic_cas", "pointer, cmp, val, sem=None, scope=None, mask=None", call_atomic, ATOMIC_COMPARE_AND_SWAP},
    {"debug_barrier", "", call_barrier},
    {0},
};
