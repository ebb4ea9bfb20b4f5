/* Loads, stores, atomics, fences, address conversions and asynchronous copies, as steps. */
#include "sim/lower.h"

#include <inttypes.h>
#include <string.h>

#define SCOPES "cta cluster gpu sys"
#define CACHE_HINTS \
    "ca cg cs lu cv wb wt nc L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last L1::no_allocate " \
    "L2::evict_normal L2::evict_first L2::evict_last L2::evict_unchanged L2::64B L2::128B L2::256B"

PtxSpace take_space(PtxEmitter *e)
{
    if (ptx_flag(e, "shared::cta shared::cluster"))
        return PTX_SHARED;
    if (ptx_flag(e, "param::entry param::func"))
        return PTX_PARAM;
    return PTX_GLOBAL + ptx_choose(e, "global const shared local param");
}

static u64 generic_base(PtxSpace space)
{
    return space == PTX_SHARED  ? SHARED_WINDOW
           : space == PTX_LOCAL ? LOCAL_WINDOW
           : space == PTX_PARAM ? PARAMETER_WINDOW
                                : 0;
}

const char *address_of(Lowering *l, const PtxOperand *operand, PtxSpace space)
{
    PtxEmitter *e = &l->emitter;
    PtxOperand base = *operand;
    u64 offset = 0;
    PtxType type = PTX_U64;

    if (!operand->is_address)
        ptx_refuse(e, "%s needs an address in brackets", e->at->spelling);
    base.is_address = false;
    if (base.kind == PTX_REGISTER) {
        offset = base.value;
        type = e->body->register_bits.items[base.index] == 32 ? PTX_U32 : PTX_U64;
    } else if (base.kind == PTX_VARIABLE && space == PTX_GENERIC) {
        offset = generic_base(base.variable->space);
    }
    const char *address = ptx_read_bits(e, &base, type);
    return offset ? job_format(e->job, "%s + %#" PRIx64 "ul", address, offset) : address;
}

/* Records the access in the site, and leaves it to the region to find its bytes. Where the place is known and valid,
 * returns C for those bytes; otherwise "p". */
static const char *plan_access(Lowering *l, const PtxOperand *address, PtxSpace space, u32 size, bool writes)
{
    PtxEmitter *e = &l->emitter;
    const PtxVariable *variable = address->kind == PTX_VARIABLE && address->is_address ? address->variable : NULL;

    if (!is_power_of_two(size) || size > 32)
        ptx_unsupported(e);
    if (space == PTX_PARAM && (variable ? variable->space == PTX_LOCAL : !e->body->function->is_entry))
        space = PTX_LOCAL;
    if (writes && (space == PTX_PARAM || space == PTX_CONST))
        ptx_refuse(e, "%s writes to memory that kernels can only read", e->at->spelling);
    if (variable && space && variable->space != space)
        ptx_refuse(e, "%s is in another state space than %s uses", variable->name, e->at->spelling);

    if (variable && (space == PTX_PARAM || space == PTX_LOCAL) && (u64)address->value < variable->size &&
        address->value + size <= variable->size && (variable->offset + address->value) % size == 0) {
        l->step.is_pure = space == PTX_PARAM;
        return job_format(e->job, "%s + %" PRId64, space == PTX_PARAM ? "b->parameters" : "t->local + t->local_base",
                          variable->offset + address->value);
    }
    l->site.space = space;
    l->site.size = size;
    l->site.writes = writes;
    if (space != PTX_SHARED && space != PTX_LOCAL)
        l->site.window = l->program->window_count++;
    l->step.address = address_of(l, address, space);
    l->step.address_operand = address;
    return "p";
}

static u32 take_lanes(PtxEmitter *e)
{
    return 1u << (ptx_choose(e, "v2 v4 v8") + 1);
}

/* The operands, less a cache policy. */
static const PtxOperand *take_operands(PtxEmitter *e, u32 count)
{
    ptx_flag(e, CACHE_HINTS);
    count += ptx_flag(e, "L2::cache_hint");
    return ptx_operands(e, count, count);
}

/* An ordered access is a single one, even of a vector: CUB publishes a flag and its value together. */
static const char *whole_type(PtxEmitter *e, u32 size)
{
    if (size > 16)
        ptx_unsupported(e);
    return size == 16 ? "Sixteen" : ptx_c_type(8 * (int)size);
}

static void lower_load(Lowering *l)
{
    PtxEmitter *e = &l->emitter;
    PtxType type = e->at->types[0];
    u32 lanes = take_lanes(e), size = ptx_types[type].bits / 8;
    const PtxOperand *operands = take_operands(e, 2), *results = ptx_items(e, operands, lanes);
    const char *bytes = plan_access(l, &operands[1], take_space(e), lanes * size, false);
    bool is_ordered = ptx_flag(e, "volatile relaxed acquire mmio");

    ptx_flag(e, "weak " SCOPES);
    l->step.is_plain = !is_ordered;
    l->step.polls = is_ordered || ptx_has(e->at, "cv") || ptx_has(e->at, "cg");
    if (is_ordered) {
        const char *whole = whole_type(e, lanes * size);
        text_format(&e->out, "%s whole = *(volatile %s *)(%s); ", whole, whole, bytes);
        bytes = "&whole";
    }
    for (u32 i = 0; i < lanes; i++)
        ptx_write(e, &results[i], type, job_format(e->job, "((%s *)(%s))[%u]", ptx_c_type(8 * (int)size), bytes, i));
    if (ptx_has(e->at, "acquire"))
        text_add(&e->out, " __atomic_thread_fence(__ATOMIC_ACQUIRE);");
}

static void lower_store(Lowering *l)
{
    PtxEmitter *e = &l->emitter;
    PtxType type = e->at->types[0];
    PtxSpace space = take_space(e);
    u32 lanes = take_lanes(e), size = ptx_types[type].bits / 8;
    const PtxOperand *operands = take_operands(e, 2), *values = ptx_items(e, &operands[1], lanes);
    const char *bytes = plan_access(l, operands, space, lanes * size, true);
    const char *whole = ptx_flag(e, "volatile relaxed release mmio") ? whole_type(e, lanes * size) : NULL;

    ptx_flag(e, "weak " SCOPES);
    l->step.is_plain = !whole;
    if (whole)
        text_format(&e->out, "%s whole; ", whole);
    for (u32 i = 0; i < lanes; i++)
        text_format(&e->out, "((%s *)(%s))[%u] = %s;", ptx_c_type(8 * (int)size), whole ? "&whole" : bytes, i,
                    ptx_read_bits(e, &values[i], type));
    if (ptx_has(e->at, "release"))
        text_add(&e->out, " __atomic_thread_fence(__ATOMIC_RELEASE);");
    if (whole)
        text_format(&e->out, " *(volatile %s *)(%s) = whole;", whole, bytes);

    /* Old code counts on a warp's lanes moving in step through volatile memory. */
    if (ptx_has(e->at, "volatile") && space != PTX_LOCAL) {
        l->step.point_kind = POINT_PASS;
        start_step(l, POINT_PASS);
    }
}

/* Atomics */

#define ATOMIC_OPERATIONS "add min max and or xor exch cas inc dec"
enum { ATOMIC_ADD, ATOMIC_MIN, ATOMIC_MAX, ATOMIC_CAS = 7 };

/* `a` and `b` are the bits of two floats. Global memory has its own adder, which flushes f32 and does not quiet f64. */
static const char *float_update(PtxEmitter *e, int operation, PtxType type, const char *a, const char *b,
                                bool is_global)
{
    const char *name = ptx_types[type].name;
    PtxType half = ptx_types[type].half;
    bool flush = is_global && type == PTX_F32;

    if (half)
        return job_format(e->job, "%s | %s << 16", float_update(e, operation, half, "(u16)old", "(u16)x", is_global),
                          float_update(e, operation, half, "old >> 16", "x >> 16", is_global));
    if (operation > ATOMIC_MAX || ptx_types[type].bits < 16 || type == PTX_TF32 || (operation && type == PTX_F64))
        ptx_unsupported(e);
    a = ptx_decode(e, a, type, flush);
    b = ptx_decode(e, b, type, flush);
    if (type == PTX_F64) {
        const char *sum = job_format(e->job, "f64_bits(%s + %s, %s, %s, 0)", a, b, b, a);
        return is_global ? job_format(e->job, "%s != %s ? x : %s != %s ? old : %s", b, b, a, a, sum) : sum;
    }
    if (operation != ATOMIC_ADD)
        return job_format(e->job, "%s_bits(f32_%s(%s, %s))", name, operation == ATOMIC_MIN ? "min" : "max", a, b);
    return job_format(e->job, flush ? "f32_flushed(%s_bits(%s + %s))" : "%s_bits(%s + %s)", name, a, b);
}

/* The new value, from `old` and the operands `x` and `y`. */
static const char *atomic_update(PtxEmitter *e, int operation, PtxType type, PtxSpace space)
{
    static const char *const updates[] = {"old + x",
                                          "old < x ? old : x",
                                          "old > x ? old : x",
                                          "old & x",
                                          "old | x",
                                          "old ^ x",
                                          "x",
                                          "old == x ? y : old",
                                          "old >= x ? 0 : old + 1",
                                          "old == 0 || old > x ? x : old - 1"};

    if (ptx_types[type].class != PTX_FLOAT)
        return updates[operation];
    return float_update(e, operation, type, "old", "x", space != PTX_SHARED);
}

static void lower_atomic(Lowering *l)
{
    PtxEmitter *e = &l->emitter;
    PtxType type = e->at->types[0];
    const PtxTypeInfo *info = &ptx_types[type];
    PtxSpace space = take_space(e);
    int operation = ptx_choose(e, ATOMIC_OPERATIONS);
    bool has_result = ptx_is(e->at, "atom");
    u32 lanes = take_lanes(e);

    if (operation < 0 || info->bits < 16 || info->bits > 64)
        ptx_unsupported(e);
    const PtxOperand *operands = take_operands(e, 2 + has_result + (operation == ATOMIC_CAS));
    const PtxOperand *address = operands + has_result, *values = ptx_items(e, address + 1, lanes);
    const char *bytes = plan_access(l, address, space, lanes * info->bits / 8, true);
    const char *c_type = info->class == PTX_SIGNED && operation ? info->name : ptx_c_type(info->bits);

    ptx_flag(e, "relaxed acquire release acq_rel noftz " SCOPES);
    l->step.polls = has_result;
    text_format(&e->out, "%s *at = (%s *)(%s), old, x, y = %s, values[] = {", c_type, c_type, bytes,
                operation == ATOMIC_CAS ? ptx_read_bits(e, address + 2, type) : "0");
    for (u32 i = 0; i < lanes; i++)
        text_format(&e->out, "%s, ", ptx_read_bits(e, &values[i], type));
    text_add(&e->out, "};");
    for (u32 i = 0; i < lanes; i++) {
        text_format(&e->out, " x = values[%u]; ", i);
        if (space != PTX_SHARED && operation == ATOMIC_ADD && info->class != PTX_FLOAT)
            text_format(&e->out, "old = __atomic_fetch_add(at + %u, x, __ATOMIC_SEQ_CST); ", i);
        else
            text_format(&e->out, "UPDATE%s(at + %u, (%s)); ", space == PTX_SHARED ? "_SHARED" : "", i,
                        atomic_update(e, operation, type, space));
        if (has_result)
            ptx_write(e, &ptx_items(e, operands, lanes)[i], type, "old");
    }
}

/* Addresses */

static void lower_address_conversion(Lowering *l)
{
    PtxEmitter *e = &l->emitter;
    const PtxOperand *operands = ptx_operands(e, 2, 2);
    PtxType type = e->at->types[0];
    u64 base = generic_base(take_space(e));

    l->step.is_pure = true;
    const char *address = ptx_read_bits(e, &operands[1], type);
    ptx_write(e, operands, type,
              job_format(e->job, "%s %c %#" PRIx64 "ul", address, ptx_flag(e, "to") ? '-' : '+', base));
}

static void lower_space_test(Lowering *l)
{
    PtxEmitter *e = &l->emitter;
    const PtxOperand *operands = ptx_operands(e, 2, 2);
    PtxSpace space = take_space(e);

    if (space == PTX_CONST)
        ptx_unsupported(e);
    ptx_write(e, operands, PTX_PRED,
              job_format(e->job, "%s / SHARED_WINDOW == %" PRIu64, ptx_read_bits(e, &operands[1], PTX_U64),
                         generic_base(space) / SHARED_WINDOW));
}

/* Asynchronous copies, and the barriers in memory that go with them */

static void post_shared_address(Lowering *l, const PtxOperand *operand, u32 size)
{
    l->site.space = take_space(&l->emitter);
    l->site.size = size;
    l->site.writes = true;
    post_value(l, address_of(l, operand, l->site.space), 64);
}

/* cp.async [to], [from], size {, bytes to read | ignore the source} */
static void lower_copy(Lowering *l)
{
    PtxEmitter *e = &l->emitter;
    bool has_policy = ptx_flag(e, "L2::cache_hint");
    const PtxOperand *operands = ptx_operands(e, 3 + has_policy, 4 + has_policy), *size = &operands[2];
    const PtxOperand *amount = e->at->operand_count == 4u + has_policy ? &operands[3] : size;

    if (size->kind != PTX_INTEGER || (size->value != 4 && size->value != 8 && size->value != 16))
        ptx_refuse(e, "%s copies 4, 8 or 16 bytes", e->at->spelling);
    ptx_flag(e, CACHE_HINTS);
    post_shared_address(l, operands, (u32)size->value);
    post_value(l, address_of(l, &operands[1], PTX_GLOBAL), 64);
    if (amount->kind == PTX_REGISTER && e->body->register_bits.items[amount->index] == 1)
        post_value(l, job_format(e->job, "%s ? 0 : %u", ptx_read_bits(e, amount, PTX_PRED), l->site.size), 32);
    else
        post_operand(l, amount, PTX_U32);
    request_service(l, SERVICE_COPY);
}

/* cp.async.bulk.tensor [to], [map, coordinates], [barrier] */
static void lower_box(Lowering *l)
{
    PtxEmitter *e = &l->emitter;
    int axes = l->site.mode = 1 + ptx_choose(e, "1d 2d 3d 4d 5d");

    if (!axes || !ptx_flag(e, "tensor") || !ptx_flag(e, "mbarrier::complete_tx::bytes") ||
        ptx_has(e->at, "multicast::cluster"))
        ptx_unsupported(e);
    const PtxOperand *operands = take_operands(e, 4), *coordinates = ptx_items(e, &operands[2], axes);
    ptx_flag(e, "bulk tile global");
    post_shared_address(l, &operands[0], 0);
    post_shared_address(l, &operands[3], 0);
    post_value(l, address_of(l, &operands[1], PTX_GENERIC), 64);
    for (int i = 0; i < axes; i++)
        post_operand(l, &coordinates[i], PTX_S32);
    request_service(l, SERVICE_COPY_BOX);
}

static void lower_async(Lowering *l)
{
    PtxEmitter *e = &l->emitter;

    if (!ptx_flag(e, "async"))
        ptx_unsupported(e);
    l->program->has_queues = true;
    if (ptx_has(e->at, "bulk")) {
        lower_box(l);
    } else if (ptx_flag(e, "commit_group")) {
        request_service(l, SERVICE_COMMIT);
    } else if (ptx_flag(e, "wait_group")) {
        post_operand(l, ptx_operands(e, 1, 1), PTX_U32);
        request_service(l, SERVICE_WAIT);
    } else if (ptx_flag(e, "wait_all")) {
        post_value(l, "-1", 32);
        request_service(l, SERVICE_WAIT);
    } else if (ptx_flag(e, "mbarrier") && ptx_flag(e, "arrive")) {
        post_shared_address(l, ptx_operands(e, 1, 1), 8);
        post_value(l, ptx_flag(e, "noinc") ? "1" : "0", 32);
        l->site.mode = MBARRIER_ARRIVE;
        request_service(l, SERVICE_MBARRIER);
    } else {
        lower_copy(l);
    }
}

/* The state that an arrival returns is just the parity of its phase. */
static void lower_mbarrier(Lowering *l)
{
    PtxEmitter *e = &l->emitter;
    int mode = l->site.mode = ptx_flag(e, "arrive")        ? MBARRIER_ARRIVE
                              : ptx_flag(e, "arrive_drop") ? MBARRIER_DROP
                                                           : ptx_choose(e, MBARRIER_MODES);
    bool is_wait = mode == MBARRIER_TEST || mode == MBARRIER_TRY;
    u32 results = mode != MBARRIER_INIT && mode != MBARRIER_INVALIDATE && mode != MBARRIER_EXPECT;

    if (mode < 0)
        ptx_unsupported(e);
    const PtxOperand *operands = ptx_operands(e, results + 1, results + 3);
    ptx_flag(e, "expect_tx noComplete parity relaxed acquire release " SCOPES);
    post_shared_address(l, &operands[results], 8);
    if (e->at->operand_count > results + 1)
        post_operand(l, &operands[results + 1], PTX_U32);
    else
        post_value(l, "1", 32);
    l->step.polls = is_wait;
    request_service(l, SERVICE_MBARRIER);
    if (results)
        ptx_write(e, operands, is_wait ? PTX_PRED : PTX_B64, "mail[0]");
}

bool lower_memory(Lowering *l)
{
    PtxEmitter *e = &l->emitter;
    const PtxInstruction *at = e->at;

    if (ptx_is(at, "ld") || ptx_is(at, "ldu")) {
        lower_load(l);
    } else if (ptx_is(at, "st")) {
        lower_store(l);
    } else if (ptx_is(at, "atom") || ptx_is(at, "red")) {
        lower_atomic(l);
    } else if (ptx_is(at, "cvta")) {
        lower_address_conversion(l);
    } else if (ptx_is(at, "isspacep")) {
        lower_space_test(l);
    } else if (ptx_is(at, "cp")) {
        lower_async(l);
    } else if (ptx_is(at, "mbarrier")) {
        lower_mbarrier(l);
    } else if (ptx_is(at, "membar") || ptx_is(at, "fence")) {
        /* A block's threads share one host thread. */
        ptx_flag(e,
                 "sc acq_rel acquire release gl async alias global shared::cta shared::cluster mbarrier_init " SCOPES);
        if (!ptx_flag(e, "cta proxy"))
            text_add(&e->out, "__atomic_thread_fence(__ATOMIC_SEQ_CST);");
    } else if (ptx_is(at, "prefetch") || ptx_is(at, "prefetchu")) {
        ptx_flag(e, "global local const param tensormap L1 L2 " CACHE_HINTS);
        l->step.is_pure = true;
    } else if (ptx_is(at, "createpolicy")) {
        ptx_flag(e, "fractional range global cvt L2 " CACHE_HINTS);
        ptx_write(e, ptx_operands(e, 1, 4), PTX_B64, "0");
        l->step.is_pure = true;
    } else {
        return false;
    }
    return true;
}
