/* Work that goes on in the background on a GPU: cp.async, and the tensor memory accelerator with the barriers in
 * memory that it signals.
 *
 * Each takes effect as late as it may, when something waits for it. Since a GPU may also write a copy's destination at
 * once, that holds poison meanwhile. So a missing wait, and a buffer that is reused too soon, both give wrong results.
 */
#include "sim/running.h"

#include <stdlib.h>
#include <string.h>

#define TENSOR_MAP_MAGIC UINT64_C(0x70616d5f74666523)

enum { BARRIER_TAG = 2, MAX_ARRIVALS = (1 << 20) - 1, CHUNK = 16, BOX_ALIGNMENT = 128 };

/* Queues */

void *queue_add(Resident *r, const Thread *t, const Site *site, Queue *queue, size_t size)
{
    if (queue->count == queue->capacity) {
        void *larger = reallocarray(queue->items, 2 * (size_t)queue->capacity + 8, size);
        if (!larger)
            fault_at(r, t, site, EFT_FAULT_OTHER, "out of memory for work that is never waited for");
        queue->items = larger;
        queue->capacity = 2 * queue->capacity + 8;
    }
    u32 *group = memset((u8 *)queue->items + queue->count++ * size, 0, size);
    *group = queue->open_group;
    return group;
}

void queue_finish(Resident *r, Queue *queue, size_t size, s32 pending, void (*finish)(Resident *, const void *))
{
    u8 *items = queue->items;
    u32 done = 0;

    for (; done < queue->count && (s32)(queue->open_group - *(u32 *)(items + done * size)) > pending; done++)
        finish(r, items + done * size);
    if (done)
        memmove(items, items + done * size, (queue->count -= done) * size);
}

/* cp.async */

typedef struct Copy {
    u32 group, size, amount;
    u8 *to;
    const u8 *from;
} Copy;

static void start_copy(Resident *r, Thread *t, const Site *site)
{
    u32 size = site->size, amount = t->mail[4];

    if (amount > size)
        fault_at(r, t, site, EFT_FAULT_OTHER, "a copy of %u bytes cannot read %u", size, amount);
    Copy *copy = queue_add(r, t, site, &r->copies[t->index], sizeof *copy);
    copy->size = size;
    copy->amount = amount;
    copy->to = locate_access(r, t, site, (Access){PTX_SHARED, mail_address(t->mail), size, size, true});
    if (amount)
        copy->from = locate_access(r, t, site, (Access){PTX_GLOBAL, mail_address(t->mail + 2), amount, size});
    memset(copy->to, POISON, size);
}

static void finish_copy(Resident *r, const void *item)
{
    const Copy *copy = item;

    (void)r;
    memset(copy->to, 0, copy->size);
    if (copy->amount)
        memcpy(copy->to, copy->from, copy->amount);
}

/* Tensor maps */

typedef struct Map {
    u64 magic;
    TensorShape shape;
} Map;

_Static_assert(sizeof(Map) <= sizeof(TensorMap), "a map holds its shape");

/* The rules of cuTensorMapEncodeTiled. NULL if the shape keeps them. */
static const char *broken_rule(const TensorShape *shape)
{
    u64 row = (u64)shape->box[0] * shape->elem_size;

    if (shape->rank < 1 || shape->rank > COUNT_OF(shape->box) || !is_power_of_two(shape->elem_size) ||
        shape->elem_size > 8)
        return "it has from 1 to 5 axes, and elements of 1, 2, 4 or 8 bytes";
    for (u32 axis = 0; axis < shape->rank; axis++) {
        u64 stride = axis ? shape->strides[axis - 1] : 0;
        if (shape->extents[axis] - 1 > UINT32_MAX || shape->box[axis] - 1 >= 256)
            return "an axis is from 1 to 2^32 long, and a box from 1 to 256";
        if (stride >> 40 || (stride | shape->base | row) % CHUNK)
            return "its base, its strides and a box's rows are multiples of 16 bytes, and its strides are below 2^40";
    }
    if (shape->swizzle != CHUNK && (shape->swizzle != row || (row != 32 && row != 64 && row != 128)))
        return "a swizzle is 32, 64 or 128 bytes wide, like a box's rows";
    return NULL;
}

eft_status sim_map_tensor(const TensorShape *shape, TensorMap *map)
{
    if (broken_rule(shape))
        return set_error(EFT_BAD_ARGUMENT, "cannot map this tensor: %s", broken_rule(shape));
    *map = (TensorMap){0};
    memcpy(map, &(Map){TENSOR_MAP_MAGIC, *shape}, sizeof(Map));
    return EFT_OK;
}

/* Barriers in memory, and the boxes that land on them */

typedef struct MemoryBarrier {
    u64 pending : 20, expected : 20, phase : 1, tag : 2;
    s64 bytes : 21; /* that are expected and have not come */
} MemoryBarrier;

typedef struct Box {
    u32 group; /* unused */
    u32 to, size;
    s32 start[5];
    TensorShape shape;
    MemoryBarrier *barrier;
    const Thread *thread;
    const Site *site;
} Box;

static MemoryBarrier *find_barrier(Resident *r, const Thread *t, const Site *site, u64 address)
{
    MemoryBarrier *barrier = (MemoryBarrier *)locate_access(r, t, site, (Access){site->space, address, 8, 8, true});

    if (barrier->tag != BARRIER_TAG && !(site->service == SERVICE_MBARRIER && site->mode == MBARRIER_INIT))
        fault_at(r, t, site, EFT_FAULT_OTHER, "this mbarrier is not initialised, or has been overwritten");
    return barrier;
}

/* mail: destination (2), barrier (2), map (2), coordinates. The site's mode is the number of axes. */
static void start_box(Resident *r, Thread *t, const Site *site)
{
    Access to_map = {PTX_GENERIC, mail_address(t->mail + 4), sizeof(TensorMap), _Alignof(TensorMap)};
    Map map;

    memcpy(&map, locate_access(r, t, site, to_map), sizeof map);
    if (map.magic != TENSOR_MAP_MAGIC || broken_rule(&map.shape) || map.shape.rank != site->mode)
        fault_at(r, t, site, EFT_FAULT_OTHER, "this is not a tensor map of %d axes", site->mode);
    if (t->mail[6] * map.shape.elem_size % CHUNK)
        fault_at(r, t, site, EFT_FAULT_ALIGNMENT,
                 "a box cannot start at element %d of a row: that is not a multiple of 16 bytes", (s32)t->mail[6]);

    Box *box = queue_add(r, t, site, &r->boxes, sizeof *box);
    *box = (Box){.to = t->mail[0], .size = map.shape.elem_size, .shape = map.shape, .thread = t, .site = site};
    for (int axis = 0; axis < site->mode; axis++) {
        box->start[axis] = (s32)t->mail[6 + axis];
        box->size = least(box->size * map.shape.box[axis], 1 << 20);
    }
    box->barrier = find_barrier(r, t, site, mail_address(t->mail + 2));
    memset(locate_access(r, t, site, (Access){PTX_SHARED, box->to, box->size, BOX_ALIGNMENT, true}), POISON, box->size);
}

static void land(Resident *r, const Box *box)
{
    const TensorShape *shape = &box->shape;
    u32 row_size = shape->box[0] * shape->elem_size;

    for (u32 offset = 0; offset < box->size; offset += CHUNK) {
        s64 column = box->start[0] + (s64)(offset % row_size / shape->elem_size);
        s64 amount = column < 0 ? 0 : (s64)clamp(((s64)shape->extents[0] - column) * shape->elem_size, 0, CHUNK);
        u64 address = shape->base + column * shape->elem_size;
        for (u32 axis = 1, rest = offset / row_size; axis < shape->rank; rest /= shape->box[axis++]) {
            u64 index = box->start[axis] + (s64)(rest % shape->box[axis]);
            amount = index < shape->extents[axis] ? amount : 0;
            address += index * shape->strides[axis - 1];
        }
        u8 *to = locate_access(r, box->thread, box->site,
                               (Access){PTX_SHARED, swizzled(box->to + offset, shape->swizzle), CHUNK, CHUNK, true});
        memset(to, 0, CHUNK);
        if (amount)
            memcpy(to, locate_access(r, box->thread, box->site, (Access){PTX_GLOBAL, address, amount, CHUNK}), amount);
    }
    box->barrier->bytes -= box->size;
}

/* Ends the phase if it lacks no arrivals, and with `may_land`, if all that it lacks is on its way. */
static void try_to_end_phase(Resident *r, MemoryBarrier *barrier, bool may_land)
{
    Box *boxes = r->boxes.items;
    u32 kept = 0;

    if (barrier->pending)
        return;
    for (u32 i = 0; i < r->boxes.count; i++) {
        if (may_land && barrier->bytes > 0 && boxes[i].barrier == barrier)
            land(r, &boxes[i]);
        else
            boxes[kept++] = boxes[i];
    }
    r->boxes.count = kept;
    if (!barrier->bytes)
        *barrier = (MemoryBarrier){barrier->expected, barrier->expected, !barrier->phase, BARRIER_TAG};
}

static void arrive_at(Resident *r, Thread *t, const Site *site, MemoryBarrier *barrier, u32 count, u32 bytes)
{
    try_to_end_phase(r, barrier, true);
    if (count > barrier->pending)
        fault_at(r, t, site, EFT_FAULT_OTHER, "more threads arrive at this mbarrier than it expects");
    t->mail[0] = barrier->phase;
    barrier->bytes += bytes;
    barrier->expected -= site->mode == MBARRIER_DROP ? count : 0;
    barrier->pending -= count;
    try_to_end_phase(r, barrier, false);
}

static void use_barrier(Resident *r, Thread *t, const Site *site)
{
    MemoryBarrier *barrier = find_barrier(r, t, site, mail_address(t->mail));
    u32 operand = t->mail[2];

    if (site->mode == MBARRIER_INIT || site->mode == MBARRIER_INVALIDATE) {
        for (u32 i = 0; i < r->boxes.count; i++)
            if (((Box *)r->boxes.items)[i].barrier == barrier)
                fault_at(r, t, site, EFT_FAULT_OTHER, "a copy that signals this mbarrier has not been waited for");
        if (operand - 1 >= MAX_ARRIVALS)
            fault_at(r, t, site, EFT_FAULT_OTHER, "an mbarrier cannot expect %u arrivals", operand);
        *barrier = (MemoryBarrier){operand, operand, .tag = site->mode == MBARRIER_INIT ? BARRIER_TAG : 0};
    } else if (site->mode == MBARRIER_TEST || site->mode == MBARRIER_TRY) {
        if (barrier->phase == (operand & 1))
            try_to_end_phase(r, barrier, true);
        t->mail[0] = barrier->phase != (operand & 1);
    } else if (ptx_has(site->instruction, "expect_tx")) {
        arrive_at(r, t, site, barrier, site->mode != MBARRIER_EXPECT, operand);
    } else {
        if (ptx_is(site->instruction, "cp"))
            queue_finish(r, &r->copies[t->index], sizeof(Copy), -1, finish_copy);
        arrive_at(r, t, site, barrier, operand, 0);
    }
}

void serve_async(Resident *r, Thread *t, const Site *site)
{
    Queue *copies = &r->copies[t->index];

    switch (site->service) {
    case SERVICE_COPY: start_copy(r, t, site); break;
    case SERVICE_COMMIT: copies->open_group++; break;
    case SERVICE_WAIT: queue_finish(r, copies, sizeof(Copy), (s32)t->mail[0], finish_copy); break;
    case SERVICE_COPY_BOX: start_box(r, t, site); break;
    default: use_barrier(r, t, site);
    }
}
