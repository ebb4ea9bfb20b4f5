/* What the library does for one thread: calls, asserts and the heap. */
#include "sim/running.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_ASSERT_TEXT = 600 };

/* Calls. Registers have a stack of their own, apart from local memory, so that no store can change where one returns.
 */

typedef struct Link {
    _Alignas(16) u32 return_point;
    u32 caller_frame_size, caller_local_base;
    u32 frame_size;
} Link;

static u8 *parameter_bytes(const Thread *t, u32 base, const PtxOperand *list, u32 index)
{
    return t->local + base + list->items[index].variable->offset;
}

u32 frame_size_of(const Resident *r, const Thread *t)
{
    bool in_kernel = t->frame == r->frames + (size_t)t->index * r->worker->frame_stride;
    return in_kernel ? r->worker->program->routines.items[0].frame_size : ((const Link *)t->frame)[-1].frame_size;
}

void enter_function(Resident *r, Thread *t)
{
    const Worker *worker = r->worker;
    const SimProgram *program = worker->program;
    u32 *point = &r->block.points[t->index];
    const Site *site = site_at(r, *point);
    Call call = call_operands(site->instruction);
    u64 index = mail_address(t->mail) - FUNCTION_WINDOW;
    u32 number = index < program->module->functions.count ? program->routine_of[index] : 0;
    const Routine *callee = &program->routines.items[number];

    if (!number || !can_take_call(callee->function, &call))
        fault_at(r, t, site, EFT_FAULT_ADDRESS, "call through 0x%" PRIx64 ", which is no function of this type",
                 mail_address(t->mail));
    u8 *bottom = r->frames + (size_t)t->index * worker->frame_stride;
    u32 caller_size = frame_size_of(r, t);
    Link *link = (Link *)(t->frame + caller_size);
    u32 base = t->local_top;

    if ((u8 *)link - bottom + sizeof *link + callee->frame_size > worker->frame_stride ||
        base + callee->local_size > worker->local_stride)
        fault_at(r, t, site, EFT_FAULT_ADDRESS, "stack overflow in calling %s; is the recursion endless?",
                 callee->function->name);
    for (u32 i = 0; i < call.arguments.count; i++)
        memcpy(t->local + base + callee->function->parameters.items[i]->offset,
               parameter_bytes(t, t->local_base, &call.arguments, i), callee->function->parameters.items[i]->size);
    *link = (Link){*point, caller_size, t->local_base, callee->frame_size};
    t->frame = (u8 *)(link + 1);
    t->local_base = base;
    t->local_top = base + callee->local_size;
    *point = callee->entry;
}

void leave_function(Resident *r, Thread *t)
{
    const Link *link = (Link *)t->frame - 1;
    Call call = call_operands(site_at(r, link->return_point)->instruction);

    for (u32 i = 0, offset = 0; i < call.results.count; i++) {
        u64 size = call.results.items[i].variable->size;
        memcpy(parameter_bytes(t, link->caller_local_base, &call.results, i), t->local + t->local_base + offset, size);
        offset += round_up(size, PTX_PARAMETER_SLOT);
    }
    r->block.points[t->index] = link->return_point;
    t->local_top = t->local_base;
    t->local_base = link->caller_local_base;
    t->frame = (u8 *)link - link->caller_frame_size;
}

/* The functions that CUDA supplies */

static u64 argument(const Thread *t, const Call *call, u32 index)
{
    u64 value = 0;

    memcpy(&value, parameter_bytes(t, t->local_base, &call->arguments, index),
           MIN(sizeof value, call->arguments.items[index].variable->size));
    return value;
}

/* __assertfail(condition, file, line, function, character size) */
static _Noreturn void fail_assertion(Resident *r, const Thread *t, const Site *site, const Call *call)
{
    size_t length, file_length;
    const char *condition = locate_string(r, t, site, argument(t, call, 0), MAX_ASSERT_TEXT, &length);

    if (site->instruction->origin)
        fault_at(r, t, site, EFT_FAULT_ASSERT, "assertion failed: %.*s", (int)length, condition);
    const char *file = locate_string(r, t, site, argument(t, call, 1), MAX_ASSERT_TEXT, &file_length);
    fault_at(r, t, site, EFT_FAULT_ASSERT, "assertion failed at %.*s:%u: %.*s", (int)file_length, file,
             (u32)argument(t, call, 2), (int)length, condition);
}

static void call_builtin(Resident *r, Thread *t, const Site *site)
{
    const SimMemory *memory = r->worker->launch->memory;
    Call call = call_operands(site->instruction);
    u64 first = argument(t, &call, 0), result = 0;

    if (site->service == SERVICE_PRINT) {
        result = print_formatted(r, t, site, first, argument(t, &call, 1));
    } else if (site->service == SERVICE_ASSERT) {
        fail_assertion(r, t, site, &call);
    } else if (site->service == SERVICE_MALLOC) {
        result = memory->allocate(first);
    } else if (first) {
        if (!memory->free(first))
            fault_at(r, t, site, EFT_FAULT_ADDRESS,
                     "free of 0x%" PRIx64 ", which malloc did not give or is freed already", first);
        memset(r->block.windows, 0, r->worker->program->window_count * sizeof(Window));
    }
    if (call.results.count)
        memcpy(parameter_bytes(t, t->local_base, &call.results, 0), &result,
               MIN(sizeof result, call.results.items[0].variable->size));
}

void serve_thread(Block *block, Thread *t, u32 site_number)
{
    Resident *r = (Resident *)block;
    const Site *site = &r->worker->program->sites.items[site_number];

    switch (site->service) {
    case SERVICE_TRAP: fault_at(r, t, site, EFT_FAULT_TRAP, "the kernel executed a trap");
    case SERVICE_CLOCK:
        *(Unaligned *)t->mail = (u64)(sim_seconds() * 1e9);
        r->worker->has_read_clock |= site->mode;
        break;
    case SERVICE_PRINT:
    case SERVICE_ASSERT:
    case SERVICE_MALLOC:
    case SERVICE_FREE: call_builtin(r, t, site); break;
    default: serve_async(r, t, site);
    }
}
