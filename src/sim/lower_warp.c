/* The instructions that threads do together, as steps: barriers, shuffles, votes and matrix operations. */
#include "sim/lower.h"

#include <stdio.h>

static int take_mode(Lowering *l, const char *modes)
{
    if ((l->site.mode = ptx_choose(&l->emitter, modes)) < 0)
        ptx_unsupported(&l->emitter);
    return l->site.mode;
}

/* bar.sync number {, threads}    bar.red result, number {, threads}, predicate */
static void lower_barrier(Lowering *l)
{
    PtxEmitter *e = &l->emitter;
    u32 reduces = take_mode(l, BARRIER_MODES) >= BARRIER_COUNT_TRUE;
    const PtxOperand *operands = ptx_operands(e, 1 + 2 * reduces, 2 + 2 * reduces), *number = operands + reduces;
    bool has_count = e->at->operand_count == 2 + 2 * reduces;

    ptx_flag(e, "cta red");
    l->site.is_aligned = ptx_flag(e, "aligned") || ptx_is(e->at, "bar");
    l->site.is_plain = l->site.mode == BARRIER_SYNC && !has_count && number->kind == PTX_INTEGER && !number->value;
    if (!l->site.is_plain) {
        post_operand(l, number, PTX_U32);
        post_operand(l, has_count ? number + 1 : &(PtxOperand){PTX_INTEGER}, PTX_U32);
    }
    if (reduces)
        post_operand(l, number + 1 + has_count, PTX_PRED);
    request_service(l, SERVICE_BARRIER);
    if (reduces)
        receive_result(l, operands, e->at->types[0]);
}

/* name.sync result {| predicate}, sources, members */
static void lower_meeting(Lowering *l, Service service, const char *modes, u32 sources, PtxType source_type)
{
    PtxEmitter *e = &l->emitter;
    const PtxOperand *operands = ptx_operands(e, sources + 2, sources + 2);
    bool has_predicate = operands->kind == PTX_LIST;
    const PtxOperand *results = ptx_items(e, operands, 1 + has_predicate);

    take_mode(l, modes);
    if (!ptx_flag(e, "sync"))
        ptx_unsupported(e);
    post_operand(l, &operands[sources + 1], PTX_B32);
    for (u32 i = 1; i <= sources; i++)
        post_operand(l, &operands[i], source_type);
    request_service(l, service);
    receive_result(l, results, e->at->types[0] == PTX_PRED ? PTX_PRED : PTX_B32);
    if (has_predicate)
        receive_result(l, results + 1, PTX_PRED);
}

bool lower_cooperation(Lowering *l)
{
    PtxEmitter *e = &l->emitter;
    const PtxInstruction *at = e->at;

    if (ptx_is(at, "bar") && ptx_flag(e, "warp") && ptx_flag(e, "sync")) {
        post_operand(l, ptx_operands(e, 1, 1), PTX_B32);
        request_service(l, SERVICE_WARP_SYNC);
    } else if (ptx_is(at, "bar") || (ptx_is(at, "barrier") && !ptx_has(at, "cluster"))) {
        lower_barrier(l);
    } else if (ptx_is(at, "shfl")) {
        lower_meeting(l, SERVICE_SHUFFLE, SHUFFLE_MODES, 3, PTX_B32);
    } else if (ptx_is(at, "vote")) {
        lower_meeting(l, SERVICE_VOTE, VOTE_MODES, 1, PTX_PRED);
    } else if (ptx_is(at, "match")) {
        lower_meeting(l, SERVICE_MATCH, VOTE_MODES, 1, at->types[0]);
    } else if (ptx_is(at, "redux") && at->types[0] != PTX_F32) {
        lower_meeting(l, SERVICE_REDUCE, REDUCE_MODES, 1, PTX_B32);
    } else if (ptx_is(at, "elect")) {
        lower_meeting(l, SERVICE_ELECT, "sync", 0, PTX_NONE);
    } else if (ptx_is(at, "activemask")) {
        request_service(l, SERVICE_ACTIVE_MASK);
        receive_result(l, ptx_operands(e, 1, 1), PTX_B32);
    } else {
        return false;
    }
    return true;
}

/* Fragments */

typedef enum Role { ROLE_A, ROLE_B, ROLE_C } Role;

typedef struct Shape {
    u32 m, n, k;
} Shape;

static Shape take_shape(PtxEmitter *e, const char *shapes)
{
    Shape shape = {0};

    ptx_flag(e, "sync aligned");
    for (u32 i = 0; i < e->at->modifier_count; i++)
        if (ptx_word_index(shapes, e->at->modifiers[i]) >= 0)
            sscanf(e->at->modifiers[i], "m%un%uk%u", &shape.m, &shape.n, &shape.k);
    if (!ptx_flag(e, shapes))
        ptx_unsupported(e);
    return shape;
}

/* The manual's layouts for mma all follow one rule. Each group of 4 lanes holds a run of one row of A or C, or of one
 * column of B. A lane's run is a register's worth, or two elements of C. Further runs go first 8 rows down, then along.
 * `element` counts within the lane. */
static u32 mma_position(const Fragment *f, Role role, u32 lane, u32 element)
{
    u32 run = role == ROLE_C ? 2 : MAX(1, 32 / ptx_types[f->type].bits);
    u32 blocks_down = (role == ROLE_B ? f->columns : f->rows) / 8, index = element / run;
    u32 down = lane / 4 + 8 * (index % blocks_down);
    u32 along = (lane % 4 + 4 * (index / blocks_down)) * run + element % run;

    return role == ROLE_B ? along * f->columns + down : down * f->columns + along;
}

/* The layout of wmma is the implementation's own: here it is row-major, repeated if there are registers to spare. */
static Fragment make_fragment(Lowering *l, Shape shape, Role role, PtxType type)
{
    PtxEmitter *e = &l->emitter;
    Fragment f = {type, role == ROLE_B ? shape.k : shape.m, role == ROLE_A ? shape.k : shape.n};
    u32 bits = ptx_types[type].bits, size = f.rows * f.columns;
    bool is_wmma = ptx_is(e->at, "wmma");

    if (ptx_word_index("f16 bf16 tf32 f32 f64 e4m3 e5m2 s32 s8 u8 s4 u4 b1", ptx_types[type].name) < 0)
        ptx_unsupported(e);
    f.words = is_wmma && type == PTX_F16 && role != ROLE_C ? 8 : size * bits / (32 * WARP_SIZE);
    u32 count = f.words * 32 / bits;
    if (!size || !count || count * WARP_SIZE < size)
        ptx_unsupported(e);

    u16 *positions = NEW_ARRAY(l->kept, u16, WARP_SIZE * count);
    for (u32 i = 0; i < WARP_SIZE * count; i++)
        if ((positions[i] = (u16)(is_wmma ? i % size : mma_position(&f, role, i / count, i % count))) >= size)
            ptx_unsupported(e);
    f.positions = positions;
    return f;
}

/* Posts or receives each register of a list. */
static void move_registers(Lowering *l, const PtxOperand *list, u32 words, PtxType element,
                           void (*move)(Lowering *, const PtxOperand *, PtxType))
{
    u32 count = element == PTX_F64 ? words / 2 : words;
    const PtxOperand *registers = ptx_items(&l->emitter, list, count);

    for (u32 i = 0; i < count; i++)
        move(l, &registers[i], element == PTX_F64 ? PTX_B64 : PTX_B32);
}

/* name.dtype.atype.btype.ctype d, a, b, c; wmma leaves out atype and btype if they are f16 */
static void lower_multiply(Lowering *l, Shape shape)
{
    PtxEmitter *e = &l->emitter;
    const PtxOperand *operands = ptx_operands(e, 4, 4);
    const PtxType *types = e->at->types;
    bool is_short = e->at->type_count == 2;
    Fragment *f = NEW_ARRAY(l->kept, Fragment, 4);

    f[0] = make_fragment(l, shape, ROLE_A, is_short ? PTX_F16 : types[1]);
    f[1] = make_fragment(l, shape, ROLE_B, is_short ? PTX_F16 : types[2]);
    f[2] = make_fragment(l, shape, ROLE_C, is_short ? types[1] : types[3]);
    f[3] = make_fragment(l, shape, ROLE_C, types[0]);
    if (ptx_word_index("f16 f32 f64 s32", ptx_types[types[0]].name) < 0)
        ptx_unsupported(e);
    ptx_flag(e, "row col rn popc");
    l->site.fragments = f;
    l->site.mode = ptx_flag(e, "xor") ? REDUCE_XOR : ptx_flag(e, "and") ? REDUCE_AND : REDUCE_ADD;
    l->site.saturates = ptx_flag(e, "satfinite");
    for (int i = 0; i < 3; i++)
        move_registers(l, &operands[i + 1], f[i].words, f[i].type, post_operand);
    request_service(l, SERVICE_MULTIPLY);
    move_registers(l, operands, f[3].words, f[3].type, receive_result);
}

/* wmma.load.a registers, [address] {, stride}    wmma.store.d [address], registers {, stride} */
static void lower_fragment_access(Lowering *l, Shape shape, bool writes)
{
    PtxEmitter *e = &l->emitter;
    const PtxOperand *operands = ptx_operands(e, 2, 3);
    int role = ptx_choose(e, "a b c d");
    Fragment *f = NEW(l->kept, Fragment);

    if (role < 0 || (writes && ptx_types[e->at->types[0]].bits < 16))
        ptx_unsupported(e);
    *f = make_fragment(l, shape, MIN(role, ROLE_C), e->at->types[0]);
    l->site.fragments = f;
    l->site.transposes = ptx_choose(e, "row col") == 1;
    if ((l->site.transposes ? f->columns : f->rows) > MAX_FRAGMENT_LINES)
        ptx_unsupported(e);
    l->site.space = take_space(e);
    l->site.writes = writes;
    post_value(l, address_of(l, &operands[!writes], l->site.space), 64);
    PtxOperand dense = {PTX_INTEGER, .value = l->site.transposes ? f->rows : f->columns};
    post_operand(l, e->at->operand_count == 3 ? &operands[2] : &dense, PTX_U32);
    if (writes)
        move_registers(l, &operands[1], f->words, f->type, post_operand);
    request_service(l, writes ? SERVICE_STORE_FRAGMENT : SERVICE_LOAD_FRAGMENT);
    if (!writes)
        move_registers(l, operands, f->words, f->type, receive_result);
}

/* ldmatrix registers, [address]    stmatrix [address], registers. The site's mode is the number of matrices. */
static void lower_matrix_access(Lowering *l, bool writes)
{
    PtxEmitter *e = &l->emitter;
    const PtxOperand *operands = ptx_operands(e, 2, 2);
    u32 count = 1u << take_mode(l, "x1 x2 x4");

    take_shape(e, "m8n8");
    l->site.mode = (int)count;
    l->site.transposes = ptx_flag(e, "trans");
    l->site.space = take_space(e);
    l->site.writes = writes;
    post_value(l, address_of(l, &operands[!writes], l->site.space), 64);
    if (writes)
        move_registers(l, &operands[1], count, PTX_B16, post_operand);
    request_service(l, writes ? SERVICE_STORE_MATRIX : SERVICE_LOAD_MATRIX);
    if (!writes)
        move_registers(l, operands, count, PTX_B16, receive_result);
}

/* One warp's part of m64nNkK: sixteen rows, and 32 bytes deep. */
static Shape take_warpgroup_shape(PtxEmitter *e)
{
    const PtxTypeInfo *a = &ptx_types[e->at->types[1]], *b = &ptx_types[e->at->types[2]];

    for (u32 n = 8; a->bits >= 8 && a->bits <= 32 && a->bits == b->bits && n <= 256; n += 8)
        if (ptx_flag(e, job_format(e->job, "m64n%uk%d", n, 256 / a->bits)))
            return (Shape){16, n, 256 / a->bits};
    ptx_unsupported(e);
}

/* wgmma.mma_async d, a, b, adds {, sign of a, sign of b {, transposes a} {, transposes b}} */
static void lower_product(Lowering *l)
{
    PtxEmitter *e = &l->emitter;
    const PtxType *types = e->at->types;
    Shape shape = take_warpgroup_shape(e);
    Product *product = l->site.product = NEW(l->kept, Product);
    Fragment *f = NEW_ARRAY(l->kept, Fragment, 3);
    bool is_float = ptx_types[types[1]].class == PTX_FLOAT, can_transpose = ptx_types[types[1]].bits == 16;

    if (types[0] != (is_float ? PTX_F32 : PTX_S32) && types[0] != PTX_F16)
        ptx_unsupported(e);
    product->is_a_shared = ptx_operands(e, 4, 8)[1].kind != PTX_LIST;
    u32 count = 4 + 2 * is_float + can_transpose * (1 + product->is_a_shared);
    const PtxOperand *operands = ptx_operands(e, count, count);
    for (u32 i = 4; i < count; i++) {
        if (operands[i].kind != PTX_INTEGER)
            ptx_unsupported(e);
        if (i < 6)
            product->negates ^= operands[i].value < 0;
        else
            product->transposes[i == count - 1] = operands[i].value;
    }
    f[0] = make_fragment(l, shape, ROLE_A, types[1]);
    f[1] = (Fragment){types[2], shape.k, shape.n};
    f[2] = make_fragment(l, shape, ROLE_C, types[0]);
    l->site.fragments = f;
    l->site.saturates = ptx_flag(e, "satfinite");

    post_operand(l, &operands[3], PTX_PRED);
    post_operand(l, &operands[2], PTX_B64);
    if (product->is_a_shared)
        post_operand(l, &operands[1], PTX_B64);
    else
        move_registers(l, &operands[1], f[0].words, f[0].type, post_operand);
    request_service(l, SERVICE_START_PRODUCT);

    /* Reading them after the point keeps them in the frame. */
    const PtxOperand *accumulators = ptx_items(e, operands, f[2].words);
    product->accumulators = NEW_ARRAY(l->kept, u32, f[2].words);
    for (u32 i = 0; i < f[2].words; i++) {
        if (accumulators[i].kind != PTX_REGISTER)
            ptx_refuse(e, "the result of %s must go to registers", e->at->spelling);
        ptx_read_bits(e, &accumulators[i], PTX_B32);
        product->accumulators[i] = accumulators[i].index;
    }
}

static void lower_warpgroup(Lowering *l)
{
    PtxEmitter *e = &l->emitter;

    ptx_flag(e, "sync aligned");
    l->program->has_queues = true;
    if (!e->body->function->is_entry)
        ptx_refuse(e, "%s is supported only in a kernel itself; inline this function", e->at->spelling);
    if (ptx_flag(e, "mma_async") && !ptx_has(e->at, "sp")) {
        lower_product(l);
    } else if (ptx_flag(e, "commit_group")) {
        request_service(l, SERVICE_COMMIT_PRODUCTS);
    } else if (ptx_flag(e, "wait_group")) {
        post_operand(l, ptx_operands(e, 1, 1), PTX_U32);
        request_service(l, SERVICE_AWAIT_PRODUCTS);
    } else if (!ptx_flag(e, "fence")) {
        ptx_unsupported(e);
    }
}

bool lower_matrix(Lowering *l)
{
    PtxEmitter *e = &l->emitter;
    const PtxInstruction *at = e->at;

    if (ptx_is(at, "mma") && !ptx_has(at, "sp")) {
        lower_multiply(l, take_shape(e, "m8n8k4 m8n8k16 m8n8k32 m8n8k128 m16n8k4 m16n8k8 m16n8k16 m16n8k32 m16n8k64 "
                                        "m16n8k128 m16n8k256"));
    } else if (ptx_is(at, "wgmma")) {
        lower_warpgroup(l);
    } else if (ptx_is(at, "wmma")) {
        Shape shape = take_shape(e, "m16n16k16 m8n32k16 m32n8k16 m16n16k8 m8n8k4 m8n8k32 m8n8k128");
        int action = ptx_choose(e, "load store mma");
        if (action == 0 || action == 1)
            lower_fragment_access(l, shape, action);
        else
            lower_multiply(l, shape);
    } else if (ptx_is(at, "ldmatrix") || ptx_is(at, "stmatrix")) {
        lower_matrix_access(l, ptx_is(at, "stmatrix"));
    } else if (ptx_is(at, "movmatrix") && ptx_flag(e, "trans")) {
        const PtxOperand *operands = ptx_operands(e, 2, 2);
        take_shape(e, "m8n8");
        post_operand(l, &operands[1], PTX_B32);
        request_service(l, SERVICE_TRANSPOSE);
        receive_result(l, operands, PTX_B32);
    } else {
        return false;
    }
    return true;
}
