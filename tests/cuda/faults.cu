// Programs that go wrong. The comment on a faulty line is how tests find its number.
#include "check.h"

#include <cassert>

__global__ void store(int *to, size_t index)
{
    to[index] = 1; // wild store
}

__global__ void insist(int limit)
{
    assert(threadIdx.x < limit); // assertion
}

__global__ void trap()
{
    __trap(); // trap
}

__global__ void diverge(int *out)
{
    if (threadIdx.x < 16)
        *out = __shfl_sync(~0u, *out, 0); // half a warp
    else
        __syncthreads();
}

__global__ void two_barriers(int *out)
{
    if (threadIdx.x % 2) {
        __syncthreads(); // odd barrier
        atomicAdd(out, 1);
    } else {
        out[1] = out[2];
        __syncthreads();
    }
}

__global__ void greet()
{
    printf("hello\n");
}

static void check_that_it_sticks(cudaError_t error)
{
    void *memory;
    cudaStream_t stream;

    GIVES(error, cudaDeviceSynchronize());
    GIVES(error, cudaGetLastError());
    GIVES(error, cudaMalloc(&memory, 4));
    GIVES(error, cudaStreamCreate(&stream));
    greet<<<1, 1>>>();
    GIVES(error, cudaGetLastError());
    GIVES(error, cudaDeviceSynchronize());
}

CASE(wild_store)
{
    int *device = on_device<int>(), host = 5;

    store<<<1, 1>>>(device, size_t(1) << 40);
    OK(cudaGetLastError());
    GIVES(cudaErrorIllegalAddress, cudaMemcpy(&host, device, sizeof host, cudaMemcpyDeviceToHost));
    CHECK(host == 5);
    check_that_it_sticks(cudaErrorIllegalAddress);
}

CASE(fault_reaches_a_waiting_stream)
{
    cudaStream_t a, b;
    cudaEvent_t event;

    OK(cudaStreamCreateWithFlags(&a, cudaStreamNonBlocking));
    OK(cudaStreamCreateWithFlags(&b, cudaStreamNonBlocking));
    OK(cudaEventCreate(&event));
    store<<<1, 1, 0, a>>>(nullptr, 0);
    cudaEventRecord(event, a);
    cudaStreamWaitEvent(b, event);
    GIVES(cudaErrorIllegalAddress, cudaStreamSynchronize(b));
}

CASE(misaligned_store)
{
    store<<<1, 1>>>((int *)(on_device<char>(8) + 1), 0);
    check_that_it_sticks(cudaErrorMisalignedAddress);
}

CASE(failed_assertion)
{
    insist<<<1, 4>>>(3);
    check_that_it_sticks(cudaErrorAssert);
}

CASE(trapped)
{
    trap<<<1, 1>>>();
    check_that_it_sticks(cudaErrorLaunchFailure);
}

// A GPU leaves the rest to chance, or passes over it.

CASE(host_pointer_in_a_kernel)
{
    int host;

    store<<<1, 1>>>(&host, 0);
    check_that_it_sticks(cudaErrorIllegalAddress);
}

CASE(one_byte_past_the_end)
{
    store<<<1, 1>>>((int *)on_device<char>(403), 100);
    check_that_it_sticks(cudaErrorIllegalAddress);
}

CASE(deadlock)
{
    diverge<<<1, 32>>>(on_device<int>());
    check_that_it_sticks(cudaErrorLaunchFailure);
}

CASE(divergent_barrier)
{
    two_barriers<<<1, 32>>>(on_device<int>(3));
    check_that_it_sticks(cudaErrorLaunchFailure);
}

CASE(reset_clears_a_fault)
{
    store<<<1, 1>>>(nullptr, 0);
    GIVES(cudaErrorIllegalAddress, cudaDeviceSynchronize());
    OK(cudaDeviceReset());
    int *device = on_device<int>();
    store<<<1, 1>>>(device, 0);
    CHECK(fetch(device) == 1);
}

CASE(host_reads_device_memory)
{
    int *device = on_device<int>(100);

    store<<<1, 1>>>(device, 3);
    FINISH();
    puts("so far");
    printf("%d\n", device[3]); // host read
}

CASE(host_library_reads_device_memory)
{
    volatile size_t size = 400;
    int *device = on_device<int>(100), host[100];

    memcpy(host, device, size); // host memcpy
    printf("%d\n", host[0]);
}

CASE(host_reads_nothing_at_all)
{
    int *volatile nothing = nullptr;

    store<<<1, 1>>>(on_device<int>(), 0);
    FINISH();
    printf("%d\n", *nothing);
}

CASE(refusal_goes_unread)
{
    greet<<<1, 2000>>>();
}

CASE(nobody_waits)
{
    greet<<<1, 1>>>();
}

CASE(missing_call)
{
    cudaGraph_t graph;

    FAILS(cudaErrorNotSupported, cudaGraphCreate(&graph, 0));
    FAILS(cudaErrorNotSupported, cudaGraphCreate(&graph, 0));
}

__global__ void sample(cudaTextureObject_t texture, float *out)
{
    *out = tex1Dfetch<float>(texture, 0); // texture
}

CASE(missing_instruction)
{
    for (int i = 0; i < 2; i++) {
        sample<<<1, 1>>>(0, on_device<float>());
        GIVES(cudaErrorInvalidPtx, cudaGetLastError());
    }
}

CASE(misused_handles)
{
    cudaStream_t stream;
    cudaEvent_t event;
    static cudaError_t from_callback;

    OK(cudaStreamCreate(&stream));
    OK(cudaEventCreate(&event));
    OK(cudaLaunchHostFunc(
        stream, [](void *) { from_callback = cudaDeviceSynchronize(); }, nullptr));
    OK(cudaStreamSynchronize(stream));
    GIVES(cudaErrorNotPermitted, from_callback);
    OK(cudaStreamDestroy(stream));
    OK(cudaEventDestroy(event));
    FAILS(cudaErrorInvalidResourceHandle, cudaStreamSynchronize(stream));
    FAILS(cudaErrorInvalidResourceHandle, cudaEventRecord(event));
    FAILS(cudaErrorInvalidResourceHandle, cudaStreamDestroy(cudaStreamLegacy));
    FAILS(cudaErrorInvalidDeviceFunction, cudaLaunchKernel((void *)puts, 1, 1, nullptr));
}
