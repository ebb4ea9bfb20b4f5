/* Streams and events for the devices that compute on the host: the CPU and the sim. */
#pragma once

#include "runtime/device.h"

/* These devices start their structures with this. */
typedef struct HostDevice {
    eft_device device;
    struct HostStreams *streams;
} HostDevice;

/* Sets up `streams`, and fills in `synchronize` and every stream and event entry of `ops`. */
eft_status host_device_init(HostDevice *device, DeviceOps *ops);

/* Runs `work` in the stream's order on a copy of the `size` bytes at `argument`; on the NULL stream, at once and with
 * no copy. After queued work fails, the stream skips the rest until a wait has reported the failure. */
eft_status host_enqueue(eft_device *device, eft_stream *stream, eft_status (*work)(void *), void *argument,
                        size_t size);

/* Waits for all queued work, and leaves any failure for a later wait to report. For freeing what that work may use. */
void host_drain(eft_device *device);
