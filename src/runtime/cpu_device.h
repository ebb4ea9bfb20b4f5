/* The CPU as a device. */
#pragma once

#include "cpu/cpu.h"
#include "runtime/host_stream.h"

typedef struct CpuDevice {
    HostDevice host;
    Isa isa;
} CpuDevice;
