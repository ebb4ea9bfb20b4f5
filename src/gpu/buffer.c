/* A buffer is cut along its inner axis into panels up to 128 bytes wide, and in a panel each row's 16-byte pieces are
 * XORed with the row's number. The TMA writes that arrangement, wgmma reads it, and it has no bank conflicts along
 * either axis. */
#include "gpu/buffer.h"

#include "gpu/coalesce.h"
#include "gpu/thread.h"

void announce_lease(Kernel *k, const Lease *lease, bool writes)
{
    announce(k, (Footprint){.begin = lease->begin, .end = lease->begin + lease->size, .writes = writes});
}

Ref stage_of(Kernel *k, const Pipeline *pipeline, Ref round)
{
    return divide_lane(k, OP_REM, round, integer(k, U32, pipeline->stages), NULL);
}

Staged buffer_contents(Kernel *k, const Buffer *buffer, Ref round)
{
    const Pipeline *pipeline = buffer->pipeline;
    int size = elem_size(buffer->elem), width = row_bytes(buffer);
    Staged staged = {buffer->elem, buffer->lease.begin + (pipeline ? pipeline->lease.begin : 0)};
    Run order = {0};

    extend_run(&staged.vector, buffer->inner, trailing_zeros(MAX_VECTOR_BYTES / size));
    extend_run(&order, buffer->inner, trailing_zeros(width / size));
    extend_run(&order, low_mask(buffer->bits) & ~buffer->inner, MAX_BITS);
    extend_run(&order, buffer->inner, MAX_BITS);
    for (int i = 0; i < order.length; i++) {
        uint32_t address = size << i;
        staged.address[order.bits[i]] = address | (address / PANEL_BYTES * MAX_VECTOR_BYTES & (width - 1));
    }
    staged.end = staged.begin + buffer->lease.size;
    if (pipeline) {
        Ref stage = stage_of(k, pipeline, round);
        staged.shift = ir_cast(k->thread, with(k, OP_MUL, stage, pipeline->stage_size), I32);
    }
    return staged;
}

Layout filling_layout(const Kernel *k, const Buffer *buffer, int vector_bits)
{
    Run order = {0};

    extend_run(&order, buffer->inner, MAX_BITS);
    extend_run(&order, low_mask(buffer->bits), MAX_BITS);
    return dealt_layout(order.bits, buffer->bits, vector_bits, k->thread_bits);
}

/* The lease that a value is a view of, or that a step belongs to. */
static Lease *lease_of(const Kernel *k, Ref ref)
{
    const Inst *in = inst(k->tiles, ref);

    if (in->op == OP_VIEW)
        return lease_of(k, in->args[0]);
    if (in->op != OP_NATIVE || is_native(in, NATIVE_SETTLE))
        return NULL;
    if (in->native.kind >= NATIVE_START)
        return &k->pipelines.items[in->native.subject]->lease;
    Buffer *buffer = k->buffers.items[in->native.subject];
    return buffer->pipeline ? &buffer->pipeline->lease : &buffer->lease;
}

static void find_lifetimes(Kernel *k)
{
    const Func *f = k->tiles;

    for (Ref ref = 1; ref < f->insts.count; ref++) {
        const Inst *in = inst(f, ref);
        Lease *own = in->op == OP_NATIVE ? lease_of(k, ref) : NULL;

        if (own && !own->first) {
            own->first = ref;
            PUSH(k->job, k->leases, own);
        }
        if (own)
            own->last = ref;
        for (uint32_t i = 0; in->op == OP_DOT && i < 2; i++)
            if ((own = lease_of(k, in->args[i])))
                own->last = ref;
        /* What a loop reads from before its start must last until its end. */
        for (uint32_t i = 0; in->op == OP_END && is_loop(inst(f, in->owner)->op) && i < k->leases.count; i++)
            if (k->leases.items[i]->first < in->owner && k->leases.items[i]->last > in->owner)
                k->leases.items[i]->last = ref;
    }
}

/* First fit, in the order in which the leases start. */
uint32_t allocate_buffers(Kernel *k)
{
    uint32_t total = 0;

    find_lifetimes(k);
    for (uint32_t i = 0; i < k->leases.count; i++) {
        Lease *lease = k->leases.items[i];
        for (uint32_t j = 0; j < i;) {
            const Lease *other = k->leases.items[j++];
            if (other->last >= lease->first && other->begin < lease->begin + lease->size &&
                lease->begin < other->begin + other->size) {
                lease->begin = round_up(other->begin + other->size, BUFFER_ALIGNMENT);
                j = 0;
            }
        }
        total = MAX(total, lease->begin + lease->size);
    }
    return total;
}

uint32_t scratch_floor(const Kernel *k, Ref ref)
{
    uint32_t floor = 0;

    for (uint32_t i = 0; i < k->leases.count; i++) {
        const Lease *lease = k->leases.items[i];
        if (lease->first <= ref && ref <= lease->last)
            floor = MAX(floor, lease->begin + lease->size);
    }
    return round_up(floor, PANEL_BYTES);
}
