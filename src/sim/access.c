/* From a kernel's addresses to the host's bytes. Every access is checked against the exact extent of what it is in. */
#include "sim/running.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* An address further than this from any allocation is not described as being near one. */
enum { NEARBY = 1 << 24 };

/* Where an access points, once a generic address is resolved. */
typedef struct Target {
    PtxSpace space;
    u64 address;
    SimSpan span;
    bool is_inside;
} Target;

static Target resolve(const Resident *r, const Thread *t, Access access)
{
    static const PtxSpace windows[] = {PTX_GLOBAL, PTX_SHARED, PTX_LOCAL, PTX_PARAM};
    const Worker *worker = r->worker;
    /* Rounding to the nearest window lets a small negative offset be reported in its own space. */
    u64 window = (access.address + SHARED_WINDOW / 2) / SHARED_WINDOW;
    Target target = {access.space, access.address};

    if (access.space == PTX_GENERIC) {
        window = window < COUNT_OF(windows) ? window : 0;
        target = (Target){windows[window], access.address - window * SHARED_WINDOW};
    } else if (access.space == PTX_SHARED || access.space == PTX_LOCAL) {
        target.address = (s32)access.address;
    }
    if (target.space == PTX_SHARED) {
        target.span = (SimSpan){.size = r->block.shared_size, .bytes = r->block.shared};
    } else if (target.space == PTX_LOCAL) {
        target.span = t ? (SimSpan){.size = t->local_top, .bytes = t->local} : (SimSpan){0};
    } else if (target.space == PTX_PARAM) {
        target.span = (SimSpan){.size = worker->program->routines.items[0].function->parameter_size,
                                .bytes = (u8 *)r->block.parameters,
                                .is_read_only = true};
    } else {
        target.is_inside = worker->launch->memory->find(worker->launch, target.address, access.size, &target.span);
        return target;
    }
    target.is_inside = target.address < target.span.size && access.size <= target.span.size - target.address;
    return target;
}

static bool is_valid(const Target *target, Access access)
{
    return target->is_inside && !(target->address & (access.alignment - 1)) &&
           !(access.writes && target->span.is_read_only);
}

static _Noreturn void explain(const Resident *r, const Thread *t, const Site *site, Access access, const Target *target)
{
    const SimSpan *span = &target->span;
    s64 offset = (s64)(target->address - span->start);
    bool is_global = target->space == PTX_GLOBAL || target->space == PTX_CONST;
    const char *space = target->space == PTX_SHARED  ? "the block's shared memory"
                        : target->space == PTX_LOCAL ? "the thread's local memory"
                                                     : "the kernel's parameters";
    char what[160];
    int length = snprintf(what, sizeof what, "%s of %u byte%s at ", access.writes ? "write" : "read", access.size,
                          access.size == 1 ? "" : "s");

    if (is_global)
        snprintf(what + length, sizeof what - length, "0x%" PRIx64, target->address);
    else
        snprintf(what + length, sizeof what - length, "offset %" PRId64 " of %s", offset, space);
    if (target->address & (access.alignment - 1))
        fault_at(r, t, site, EFT_FAULT_ALIGNMENT, "misaligned %s: the address must be a multiple of %u", what,
                 access.alignment);
    if (target->is_inside)
        fault_at(r, t, site, EFT_FAULT_ADDRESS, "illegal %s, which is read-only", what);
    if (!is_global)
        fault_at(r, t, site, EFT_FAULT_ADDRESS, "out-of-bounds %s, which has %" PRIu64 " bytes", what, span->size);
    if (span->size && (u64)offset + NEARBY < span->size + 2 * NEARBY)
        fault_at(r, t, site, EFT_FAULT_ADDRESS,
                 "out-of-bounds %s: that is offset %" PRId64 " of the nearest allocation, which has %" PRIu64
                 " bytes%s",
                 what, offset, span->size, span->bytes ? "" : " and has been freed");
    fault_at(r, t, site, EFT_FAULT_ADDRESS, "illegal %s: %s", what,
             target->address < NEARBY ? "the pointer is null, or nearly"
                                      : "that is not device memory; it may be freed, or the host's");
}

static u8 *bytes_of(Resident *r, const Thread *t, const Site *site, Access access, const Target *target)
{
    Worker *worker = r->worker;

    if (!is_valid(target, access))
        explain(r, t, site, access, target);
    if (target->span.is_unchecked) {
        worker->unchecked_block = r;
        worker->unchecked_thread = t;
        worker->unchecked_site = (u32)(site - worker->program->sites.items);
        worker->unchecked_address = target->address;
    }
    return target->span.bytes + (target->address - target->span.start);
}

u8 *locate_access(Resident *r, const Thread *t, const Site *site, Access access)
{
    Target target = resolve(r, t, access);
    return bytes_of(r, t, site, access, &target);
}

const char *locate_string(Resident *r, const Thread *t, const Site *site, u64 address, size_t limit, size_t *length)
{
    Access access = {PTX_GENERIC, address, 1, 1};
    Target target = resolve(r, t, access);
    const char *string = (const char *)bytes_of(r, t, site, access, &target);

    *length = strnlen(string, MIN(limit, target.span.size - (target.address - target.span.start)));
    return string;
}

u8 *reach_memory(Block *block, Thread *t, u32 site_number, u64 address)
{
    Resident *r = (Resident *)block;
    const Site *site = &r->worker->program->sites.items[site_number];
    Access access = {site->space, address, site->size, site->size, site->writes};
    Target target = resolve(r, t, access);
    const SimSpan *span = &target.span;

    if (!t && (!is_valid(&target, access) || span->is_unchecked))
        return NULL;
    u8 *bytes = bytes_of(r, t, site, access, &target);
    /* Local memory is each thread's own, and an unchecked access must be noted each time. */
    if (target.space != PTX_LOCAL && !span->is_unchecked) {
        u64 before = (target.address - span->start) & -(u64)site->size;
        u64 after = span->size - (target.address - span->start);
        block->windows[site->window] = (Window){address - before, (before + after) / site->size, bytes - before};
    }
    return bytes;
}
