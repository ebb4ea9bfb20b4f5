/* What each kind of device supplies. The public calls check their arguments and then go through this table. */
#pragma once

#include "base/status.h"
#include "ptx/tensor.h"

typedef struct DeviceOps {
    eft_status (*synchronize)(eft_device *);

    eft_status (*stream_create)(eft_device *, eft_stream **);
    eft_status (*stream_destroy)(eft_device *, eft_stream *);
    eft_status (*stream_synchronize)(eft_device *, eft_stream *);
    eft_status (*stream_query)(eft_device *, eft_stream *);
    eft_status (*stream_is_capturing)(eft_device *, eft_stream *, bool *); /* NULL if none ever is */
    eft_status (*stream_wait)(eft_device *, eft_stream *, eft_event *);
    eft_status (*stream_call)(eft_device *, eft_stream *, void (*)(void *), void *);

    eft_status (*event_create)(eft_device *, eft_event **);
    eft_status (*event_destroy)(eft_device *, eft_event *);
    eft_status (*event_record)(eft_device *, eft_event *, eft_stream *);
    eft_status (*event_synchronize)(eft_device *, eft_event *);
    eft_status (*event_query)(eft_device *, eft_event *);
    eft_status (*event_seconds)(eft_device *, eft_event *, eft_event *, double *);

    eft_status (*allocate)(eft_device *, eft_memory_kind, size_t, void **);
    eft_status (*free)(eft_device *, void *);
    eft_status (*copy)(eft_device *, eft_stream *, void *, const void *, size_t);
    eft_status (*fill)(eft_device *, eft_stream *, void *, uint8_t, size_t);

    /* NULL on the CPU. */
    eft_status (*memory_describe)(eft_device *, const void *, eft_memory_info *);
    eft_status (*ptx_create)(eft_device *, const char *, eft_ptx **);
    void (*ptx_destroy)(eft_ptx *);
    eft_status (*ptx_variable)(eft_ptx *, const char *, void **, size_t *);
    eft_status (*ptx_entry)(eft_ptx *, const char *, eft_entry **);
    eft_status (*entry_describe)(eft_entry *, eft_entry_info *);
    eft_status (*entry_launch)(eft_entry *, const eft_entry_config *, void *const *);
    eft_status (*map_tensor)(eft_device *, const TensorShape *, TensorMap *);
} DeviceOps;

/* Each kind of device starts its own structures with these three. */
struct eft_device {
    const DeviceOps *ops;
    eft_device_info info;
    void *_Atomic anchor;    /* see GpuBox; allocated when the first kernel with boxes is loaded */
    _Atomic eft_fault fault; /* for eft_device_fault */
};

struct eft_ptx {
    eft_device *device;
};

struct eft_entry {
    eft_device *device;
};

/* Each is called until it succeeds, and by one thread at a time. */
eft_status open_cpu(eft_device **device);
eft_status open_sim(eft_device **device);
eft_status open_cuda(int index, eft_device **device);

/* For a parameter that only other devices need. */
#define UNUSED __attribute__((unused))

/* For the public calls: returns an error if a pointer that they need is NULL. */
#define REQUIRE(pointer) \
    do { \
        if (!(pointer)) { \
            set_error(EFT_BAD_ARGUMENT, "%s: %s is NULL", __func__, #pointer); \
            return EFT_BAD_ARGUMENT; \
        } \
    } while (0)
