/* The public calls on devices, streams, events, memory and PTX: each checks its arguments and goes to the device. */
#include "runtime/device.h"

#include "runtime/machine.h"
#include "runtime/thread.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { SLOT_CPU, SLOT_SIM, SLOT_CUDA, MAX_GPUS = 256 };

static struct Slot {
    eft_device *_Atomic device;
    Claim opening;
} slots[SLOT_CUDA + MAX_GPUS];

/* -1 if it is no device's name. */
static int slot_named(const char *name)
{
    if (!strcmp(name, "cpu"))
        return SLOT_CPU;
    if (!strcmp(name, "sim"))
        return SLOT_SIM;
    if (!strcmp(name, "cuda"))
        return SLOT_CUDA;
    if (strncmp(name, "cuda:", 5) != 0 || name[5] < '0' || name[5] > '9')
        return -1;
    char *end;
    long index = strtol(name + 5, &end, 10);
    return *end || index >= MAX_GPUS ? -1 : SLOT_CUDA + (int)index;
}

static eft_status open_slot(int slot)
{
    eft_device *device = slots[slot].device;

    if (!device)
        TRY(slot == SLOT_CPU   ? open_cpu(&device)
            : slot == SLOT_SIM ? open_sim(&device)
                               : open_cuda(slot - SLOT_CUDA, &device));
    slots[slot].device = device;
    return EFT_OK;
}

eft_status eft_device_open(const char *name, eft_device **device)
{
    REQUIRE(device);
    const char *chosen = name ? name : setting("EFT_DEVICE");
    int slot = chosen ? slot_named(chosen) : SLOT_CPU;

    if (slot < 0)
        return set_error(EFT_BAD_ARGUMENT, "%s '%s', which is no device; use cpu, sim, cuda or cuda:N",
                         name ? "the name is" : "EFT_DEVICE is", chosen);
    if (!slots[slot].device) {
        claim(&slots[slot].opening);
        eft_status status = open_slot(slot);
        unclaim(&slots[slot].opening);
        TRY(status);
    }
    *device = slots[slot].device;
    return EFT_OK;
}

const eft_device_info *eft_device_describe(const eft_device *device)
{
    return device ? &device->info : NULL;
}

eft_status eft_device_synchronize(eft_device *device)
{
    REQUIRE(device);
    return device->ops->synchronize(device);
}

eft_fault eft_device_fault(const eft_device *device)
{
    return device ? device->fault : EFT_FAULT_OTHER;
}

/* Streams and events */

eft_status eft_stream_create(eft_device *device, eft_stream **stream)
{
    REQUIRE(device);
    REQUIRE(stream);
    return device->ops->stream_create(device, stream);
}

eft_status eft_stream_destroy(eft_device *device, eft_stream *stream)
{
    REQUIRE(device);
    return stream ? device->ops->stream_destroy(device, stream) : EFT_OK;
}

eft_status eft_stream_synchronize(eft_device *device, eft_stream *stream)
{
    REQUIRE(device);
    return device->ops->stream_synchronize(device, stream);
}

eft_status eft_stream_query(eft_device *device, eft_stream *stream)
{
    REQUIRE(device);
    return device->ops->stream_query(device, stream);
}

eft_status eft_stream_is_capturing(eft_device *device, eft_stream *stream, bool *is_capturing)
{
    REQUIRE(device);
    REQUIRE(is_capturing);
    *is_capturing = false;
    return device->ops->stream_is_capturing ? device->ops->stream_is_capturing(device, stream, is_capturing) : EFT_OK;
}

eft_status eft_stream_wait(eft_device *device, eft_stream *stream, eft_event *event)
{
    REQUIRE(device);
    REQUIRE(event);
    return device->ops->stream_wait(device, stream, event);
}

eft_status eft_stream_call(eft_device *device, eft_stream *stream, void (*callback)(void *), void *argument)
{
    REQUIRE(device);
    REQUIRE(callback);
    return device->ops->stream_call(device, stream, callback, argument);
}

eft_status eft_event_create(eft_device *device, eft_event **event)
{
    REQUIRE(device);
    REQUIRE(event);
    return device->ops->event_create(device, event);
}

eft_status eft_event_destroy(eft_device *device, eft_event *event)
{
    REQUIRE(device);
    return event ? device->ops->event_destroy(device, event) : EFT_OK;
}

eft_status eft_event_record(eft_device *device, eft_event *event, eft_stream *stream)
{
    REQUIRE(device);
    REQUIRE(event);
    return device->ops->event_record(device, event, stream);
}

eft_status eft_event_synchronize(eft_device *device, eft_event *event)
{
    REQUIRE(device);
    REQUIRE(event);
    return device->ops->event_synchronize(device, event);
}

eft_status eft_event_query(eft_device *device, eft_event *event)
{
    REQUIRE(device);
    REQUIRE(event);
    return device->ops->event_query(device, event);
}

eft_status eft_event_seconds(eft_device *device, eft_event *start, eft_event *end, double *seconds)
{
    REQUIRE(device);
    REQUIRE(start);
    REQUIRE(end);
    REQUIRE(seconds);
    return device->ops->event_seconds(device, start, end, seconds);
}

/* Memory */

eft_status eft_allocate(eft_device *device, eft_memory_kind kind, size_t size, void **memory)
{
    REQUIRE(device);
    REQUIRE(memory);
    if (kind > EFT_MEMORY_MANAGED)
        return set_error(EFT_BAD_ARGUMENT, "%d is not an eft_memory_kind", kind);
    *memory = NULL;
    return size ? device->ops->allocate(device, kind, size, memory) : EFT_OK;
}

eft_status eft_free(eft_device *device, void *memory)
{
    REQUIRE(device);
    return memory ? device->ops->free(device, memory) : EFT_OK;
}

eft_status eft_copy(eft_device *device, eft_stream *stream, void *to, const void *from, size_t size)
{
    REQUIRE(device);
    if (!size)
        return EFT_OK;
    REQUIRE(to);
    REQUIRE(from);
    return device->ops->copy(device, stream, to, from, size);
}

eft_status eft_fill(eft_device *device, eft_stream *stream, void *memory, uint8_t byte, size_t size)
{
    REQUIRE(device);
    if (!size)
        return EFT_OK;
    REQUIRE(memory);
    return device->ops->fill(device, stream, memory, byte, size);
}

eft_status eft_memory_describe(eft_device *device, const void *address, eft_memory_info *info)
{
    REQUIRE(device);
    REQUIRE(info);
    if (!device->ops->memory_describe)
        return set_error(EFT_NOT_FOUND, "the cpu device keeps no record of its memory");
    return device->ops->memory_describe(device, address, info);
}

/* PTX */

eft_status eft_ptx_create(eft_device *device, const char *text, eft_ptx **ptx)
{
    REQUIRE(device);
    REQUIRE(text);
    REQUIRE(ptx);
    if (!device->ops->ptx_create)
        return set_error(EFT_BAD_ARGUMENT, "the cpu device does not run PTX; use sim or cuda");
    return device->ops->ptx_create(device, text, ptx);
}

void eft_ptx_destroy(eft_ptx *ptx)
{
    if (ptx)
        ptx->device->ops->ptx_destroy(ptx);
}

eft_status eft_ptx_variable(eft_ptx *ptx, const char *name, void **address, size_t *size)
{
    REQUIRE(ptx);
    REQUIRE(name);
    return ptx->device->ops->ptx_variable(ptx, name, address ? address : &(void *){0}, size ? size : &(size_t){0});
}

eft_status eft_ptx_entry(eft_ptx *ptx, const char *name, eft_entry **entry)
{
    REQUIRE(ptx);
    REQUIRE(name);
    REQUIRE(entry);
    return ptx->device->ops->ptx_entry(ptx, name, entry);
}

eft_status eft_entry_describe(eft_entry *entry, eft_entry_info *info)
{
    REQUIRE(entry);
    REQUIRE(info);
    return entry->device->ops->entry_describe(entry, info);
}

eft_status eft_entry_launch(eft_entry *entry, const eft_entry_config *config, void *const *parameters)
{
    REQUIRE(entry);
    REQUIRE(config);
    return entry->device->ops->entry_launch(entry, config, parameters);
}
