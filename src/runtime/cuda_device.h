/* An NVIDIA GPU as a device. */
#pragma once

#include "runtime/device.h"

/* Like eft_ptx_create, but equal texts share one module, which is never unloaded: a CUDA graph may have captured its
 * kernels, and nothing says when that graph is gone. */
eft_status cuda_lasting_ptx(eft_device *device, const char *text, eft_ptx **ptx);
