/* As much of the DLPack 1 ABI as Eft reads: https://dmlc.github.io/dlpack/latest/c_api.html */
#pragma once

#include <stdint.h>

enum { DLPACK_CPU = 1, DLPACK_CUDA = 2, DLPACK_CUDA_HOST = 3, DLPACK_CUDA_MANAGED = 13 };

enum {
    DLPACK_INT = 0,
    DLPACK_UINT = 1,
    DLPACK_FLOAT = 2,
    DLPACK_BFLOAT = 4,
    DLPACK_BOOL = 6,
    DLPACK_FLOAT8_E4M3FN = 10,
    DLPACK_FLOAT8_E5M2 = 12
};

enum { DLPACK_READ_ONLY = 1, DLPACK_IS_COPIED = 2 };

typedef struct DLTensor {
    void *data;
    int32_t device_type, device_index;
    int32_t rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} DLTensor;

/* In a capsule called "dltensor_versioned". One called "dltensor" starts with the DLTensor. */
typedef struct DLManagedTensorVersioned {
    uint32_t major, minor;
    void *manager, *deleter;
    uint64_t flags;
    DLTensor tensor;
} DLManagedTensorVersioned;

/* In a type's __dlpack_c_exchange_api__, a capsule called "dlpack_exchange_api". */
typedef struct DLPackExchangeAPI {
    uint32_t major, minor;
    void *previous, *allocate, *export_managed, *import_managed, *export_view;
    int (*current_work_stream)(int32_t device_type, int32_t device_index, void **stream);
} DLPackExchangeAPI;
