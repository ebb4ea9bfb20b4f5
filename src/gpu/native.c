/* The steps of buffer.h, as PTX. Each stage of a pipeline that has boxes has two barrier objects: `full` completes when
 * the TMA has brought a round's bytes, and `empty` when every warp has released the round. Warps wait on these alone,
 * so one warpgroup can use the tensor cores while another does its scalar work. */
#include "gpu/coalesce.h"
#include "gpu/dot.h"
#include "gpu/thread.h"

typedef enum BarrierKind { FULL, EMPTY } BarrierKind;

static void effect(Kernel *k, const char *text, const Ref *args, uint32_t count)
{
    ptx(k, (Assembly){text, 0, true}, args, count, VOID, NULL);
}

/* Runs `text` in one thread of the warp. */
static void effect_once(Kernel *k, const char *text, const Ref *args, uint32_t count)
{
    effect(k, job_format(k->job, "{\n.reg .pred chosen;\nelect.sync _|chosen, -1;\n@chosen %s\n}", text), args, count);
}

/* wgmma and the TMA reach shared memory by another path than threads do. */
static void fence_proxy(Kernel *k)
{
    effect(k, "fence.proxy.async.shared::cta;", NULL, 0);
}

static Ref barrier_address(Kernel *k, const Pipeline *pipeline, BarrierKind kind, Ref round)
{
    Ref stage = ir_cast(k->thread, stage_of(k, pipeline, round), I32);
    Ref first =
        with(k, OP_ADD, shared_base(k), pipeline->lease.begin + pipeline->stages * (pipeline->stage_size + 8 * kind));

    return ir_binary(k->thread, OP_ADD, first, with(k, OP_MUL, stage, 8));
}

/* A new barrier counts as having completed the phase before its first, so the first wait for `empty` passes. */
static void wait_for(Kernel *k, const Pipeline *pipeline, BarrierKind kind, Ref round)
{
    Ref laps = divide_lane(k, OP_DIV, round, integer(k, U32, pipeline->stages), NULL);
    Ref parity = with(k, OP_AND, with(k, OP_ADD, laps, kind), 1);

    effect(
        k,
        "{\n.reg .pred done;\nagain:\nmbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1;\n@!done bra again;\n}",
        (Ref[]){barrier_address(k, pipeline, kind, round), parity}, 2);
}

/* Gives each barrier object to one thread. `text` takes that thread's predicate, the address and the arrivals. */
static void for_each_barrier(Kernel *k, const Pipeline *pipeline, const char *text)
{
    Ref first = barrier_address(k, pipeline, FULL, integer(k, U32, 0)), id = k->thread_id;
    Ref arrivals = ir_select(k->thread, with(k, OP_LT, id, pipeline->stages), integer(k, I32, 1),
                             integer(k, I32, 1 << (k->thread_bits - WARP_BITS)));

    effect(k, text,
           (Ref[]){with(k, OP_LT, id, 2 * (int64_t)pipeline->stages),
                   ir_binary(k->thread, OP_ADD, first, with(k, OP_MUL, id, 8)), arrivals},
           3);
}

static void copy(Kernel *k, const Buffer *buffer, Ref round, const Tile *pointers, const Tile *masks)
{
    Staged staged = buffer_contents(k, buffer, round);
    int bytes = elem_size(buffer->elem) << buffer->vector_bits;
    Layout starts = layout_fixing(&pointers->layout, scatter_bits(low_mask(buffer->vector_bits), buffer->inner), 0);
    Addressing threads = address_threads(k, &staged, &starts);
    Ref owner = is_owner(k, &pointers->layout);

    for (uint32_t number = 0; number < register_count(&starts); number++) {
        uint32_t index = register_index(&starts, number);
        Ref wanted = ir_select(k->thread, *tile_at(masks, index), integer(k, I32, bytes), integer(k, I32, 0));
        Ref args[] = {staged_address(k, &staged, &threads, index), *tile_at(pointers, index), wanted, owner};
        const char *to = address_text(k, &args[0], 0), *from = address_text(k, &args[1], 1);
        /* What is not read is zero. Only whole 16-byte pieces may pass the first-level cache by. */
        effect(k,
               job_format(k->job, "@$3 cp.async.%s.shared.global %s, %s, %d, $2;",
                          bytes == MAX_VECTOR_BYTES ? "cg" : "ca", to, from, bytes),
               args, 4);
    }
}

static Ref stride_value(Kernel *k, const GpuStride *stride)
{
    Ref value = integer(k, I64, stride->scale);

    for (int i = 0; i < stride->count; i++) {
        Ref param = ir_build(
            k->thread, (Inst){OP_PARAM, k->tiles->params.items[stride->params[i]].elem, .index = stride->params[i]});
        value = ir_binary(k->thread, OP_MUL, value, ir_cast(k->thread, param, I64));
    }
    return with(k, OP_AND, value, (int64_t)low_mask(BOX_STRIDE_BITS));
}

static void copy_box(Kernel *k, const Buffer *buffer, Ref round, Ref address, Ref rows, Ref columns)
{
    EXPECT(k->job, buffer->pipeline);
    Func *f = k->thread;
    const GpuBox *box = &k->boxes.items[buffer->box];
    Staged staged = buffer_contents(k, buffer, round);
    Ref map = pure_ptx(k, U64, job_format(k->job, "mov.u64 $0, box%d;\ncvta.param.u64 $0, $0;", buffer->box), 0, 0);
    Ref full = barrier_address(k, buffer->pipeline, FULL, round),
        to = ir_binary(f, OP_ADD, shared_base(k), staged.shift);
    Ref row = ir_binary(f, OP_SUB, integer(k, I32, box->rows), rows);
    Ref skipped = ir_binary(f, OP_MUL, ir_cast(f, row, I64), stride_value(k, &box->stride));
    Ref anchor = pure_ptx(k, I64, "ld.param.b64 $0, [anchor];", 0, 0);
    Ref origin = ir_binary(f, OP_SUB, ir_binary(f, OP_SUB, ir_bitcast(f, address, I64), anchor), skipped);

    for (int panel = 0; panel * box->columns < 1 << count_ones(buffer->inner); panel++) {
        Ref cut = ir_binary(f, OP_SUB, integer(k, I32, (int64_t)(panel + 1) * box->columns), columns);
        Ref column = with(k, OP_MIN, with(k, OP_MAX, cut, 0), box->columns);
        Ref start = ir_binary(f, OP_SUB, with(k, OP_ADD, origin, (int64_t)panel * row_bytes(buffer)),
                              ir_cast(f, with(k, OP_MUL, column, box->elem_size), I64));
        Ref near = with(k, OP_AND, ir_cast(f, with(k, OP_SHR, start, BOX_NEAR_BITS), I32),
                        (int64_t)low_mask(BOX_FAR_BITS - BOX_NEAR_BITS));
        Ref args[] = {with(k, OP_ADD, to, staged.begin + panel * box->rows * row_bytes(buffer)), map, column, row, near,
                      ir_cast(f, with(k, OP_SHR, ir_cast(f, start, U64), BOX_FAR_BITS), I32),    full};
        effect_once(k,
                    "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [$0], [$1, {$2, $3, "
                    "$4, $5}], [$6];",
                    args, COUNT_OF(args));
    }
}

static Tile step_of_buffer(Kernel *k, const Inst *in, const Tile *operands, const Layout *layout)
{
    const Buffer *buffer = k->buffers.items[in->native.subject];
    Ref round = buffer->pipeline ? operands->values[0] : 0;
    Staged staged = buffer_contents(k, buffer, round);

    switch (in->native.kind) {
    case NATIVE_SHARED: return fetch(k, &staged, layout);
    case NATIVE_COPY: copy(k, buffer, round, &operands[1], &operands[2]); break;
    case NATIVE_COPY_BOX:
        copy_box(k, buffer, round, operands[1].values[0], operands[2].values[0], operands[3].values[0]);
        break;
    default:
        write_staged(k, staged, operands[0]);
        if (k->has_warpgroups)
            fence_proxy(k);
    }
    return (Tile){*layout};
}

/* A cp.async that has been waited for is in shared memory, and NVIDIA's own kernels give it to wgmma with no proxy
 * fence. One here would also wait for the copies of later rounds. */
static void await(Kernel *k, const Pipeline *pipeline, Ref round)
{
    if (pipeline->has_copies) {
        effect(k, job_format(k->job, "cp.async.wait_group %d;", pipeline->stages - 2), NULL, 0);
        announce(k, (Footprint){.is_fence = true});
    }
    if (pipeline->box_bytes)
        wait_for(k, pipeline, FULL, round);
    k->has_lagging_dots = pipeline->lagging_dots > 0;
}

static void release(Kernel *k, const Pipeline *pipeline, Ref round)
{
    Ref exists = integer(k, I1, 1);

    if (pipeline->lagging_dots) {
        await_dots(k, pipeline->lagging_dots);
        if (pipeline->has_copies)
            announce(k, (Footprint){.is_fence = true});
        exists = with(k, OP_NE, round, 0);
        round = with(k, OP_SUB, round, 1);
    }
    if (!pipeline->box_bytes)
        return;
    Ref is_first = with(k, OP_EQ, with(k, OP_AND, k->thread_id, (int64_t)low_mask(WARP_BITS)), 0);
    effect(k, "bar.warp.sync -1;\n@$0 mbarrier.arrive.shared::cta.b64 _, [$1];",
           (Ref[]){ir_binary(k->thread, OP_AND, exists, is_first), barrier_address(k, pipeline, EMPTY, round)}, 2);
}

Tile distribute_native(Kernel *k, const Inst *in, const Tile *operands, const Layout *layout)
{
    if (is_native(in, NATIVE_SETTLE)) {
        await_dots(k, 0);
        return operands[0];
    }
    if (in->native.kind < NATIVE_START)
        return step_of_buffer(k, in, operands, layout);

    const Pipeline *pipeline = k->pipelines.items[in->native.subject];
    Ref round = in->count ? operands->values[0] : 0;
    Tile value = new_tile(k, *layout);

    switch (in->native.kind) {
    case NATIVE_START:
        announce_lease(k, &pipeline->lease, true);
        if (pipeline->box_bytes) {
            for_each_barrier(k, pipeline, "@$0 mbarrier.init.shared::cta.b64 [$1], $2;");
            fence_proxy(k);
            announce(k, (Footprint){.is_fence = true});
        }
        break;
    case NATIVE_IS_LEADER: value.values[0] = with(k, OP_EQ, k->warp_id, 0); break;
    case NATIVE_CLAIM:
        wait_for(k, pipeline, EMPTY, round);
        effect_once(k,
                    job_format(k->job, "mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], %u;", pipeline->box_bytes),
                    &(Ref){barrier_address(k, pipeline, FULL, round)}, 1);
        break;
    case NATIVE_COMMIT: effect(k, "cp.async.commit_group;", NULL, 0); break;
    case NATIVE_AWAIT: await(k, pipeline, round); break;
    case NATIVE_RELEASE: release(k, pipeline, round); break;
    default:
        if (pipeline->box_bytes) {
            announce(k, (Footprint){.is_fence = true});
            for_each_barrier(k, pipeline, "@$0 mbarrier.inval.shared::cta.b64 [$1];");
        }
        announce_lease(k, &pipeline->lease, false);
    }
    return value;
}
