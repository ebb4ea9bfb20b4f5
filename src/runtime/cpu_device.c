/* All three kinds of memory are the process's own. */
#include "runtime/cpu_device.h"

#include "runtime/machine.h"
#include "runtime/pool.h"

#include <stdlib.h>
#include <string.h>

/* As on a GPU. */
enum { ALIGNMENT = 256 };

static eft_status allocate(UNUSED eft_device *device, UNUSED eft_memory_kind kind, size_t size, void **memory)
{
    if (size > PTRDIFF_MAX || posix_memalign(memory, ALIGNMENT, size) != 0)
        return set_error(EFT_OUT_OF_MEMORY, "cannot allocate %zu bytes", size);
    return EFT_OK;
}

static eft_status free_memory(eft_device *device, void *memory)
{
    host_drain(device);
    free(memory);
    return EFT_OK;
}

typedef struct Transfer {
    void *to;
    const void *from; /* NULL to fill with `byte` */
    size_t size;
    uint8_t byte;
} Transfer;

static eft_status run_transfer(void *argument)
{
    const Transfer *transfer = argument;

    if (transfer->from)
        memmove(transfer->to, transfer->from, transfer->size);
    else
        memset(transfer->to, transfer->byte, transfer->size);
    return EFT_OK;
}

eft_status host_copy(eft_device *device, eft_stream *stream, void *to, const void *from, size_t size)
{
    return host_enqueue(device, stream, run_transfer, &(Transfer){to, from, size}, sizeof(Transfer));
}

eft_status host_fill(eft_device *device, eft_stream *stream, void *memory, uint8_t byte, size_t size)
{
    return host_enqueue(device, stream, run_transfer, &(Transfer){memory, NULL, size, byte}, sizeof(Transfer));
}

eft_status open_cpu(eft_device **device)
{
    static DeviceOps ops = {.allocate = allocate, .free = free_memory, .copy = host_copy, .fill = host_fill};
    static CpuDevice cpu;
    static char model[128];

    TRY(machine_isa(&cpu.isa));
    TRY(host_device_init(&cpu.host, &ops));
    machine_model(model, sizeof model);
    cpu.host.device.info = (eft_device_info){.kind = EFT_DEVICE_CPU,
                                             .name = model,
                                             .target = isa_name(cpu.isa),
                                             .multiprocessors = pool_threads(),
                                             .memory = machine_memory()};
    *device = &cpu.host.device;
    return EFT_OK;
}
