/* The CPU as a device. */
#pragma once

#include "cpu/cpu.h"
#include "runtime/host_stream.h"

typedef struct CpuDevice {
    HostDevice host;
    Isa isa;
} CpuDevice;

/* Queued transfers between the host's own addresses, on any host device. */
eft_status host_copy(eft_device *device, eft_stream *stream, void *to, const void *from, size_t size);
eft_status host_fill(eft_device *device, eft_stream *stream, void *memory, uint8_t byte, size_t size);
