// The runtime API: memory, streams, events, launches and errors.
#include "check.h"

#include <cassert>
#include <thread>

__global__ void store(int *to, int value)
{
    *to = value;
}
__global__ void append_digit(int *number, int digit)
{
    *number = *number * 10 + digit;
}
__global__ void __launch_bounds__(64) narrow()
{
}

__global__ void add_one(int *values, int count)
{
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        values[i]++;
}

__global__ void wait_for_host(volatile int *flag)
{
    // It gives up after many seconds, so that a failing test ends.
    for (long long start = clock64(); !*flag && clock64() - start < 30'000'000'000;)
        ;
    assert(*flag);
}

// Holds a stream until the host opens it, so that order is tested without a clock.
struct Gate {
    int *flag;

    explicit Gate(cudaStream_t stream)
    {
        OK(cudaHostAlloc(&flag, sizeof *flag, cudaHostAllocMapped));
        *flag = 0;
        wait_for_host<<<1, 1, 0, stream>>>(flag);
        OK(cudaGetLastError());
    }

    void open()
    {
        *(volatile int *)flag = 1;
    }
};

static cudaStream_t new_stream(unsigned flags = cudaStreamDefault)
{
    cudaStream_t stream;
    OK(cudaStreamCreateWithFlags(&stream, flags));
    return stream;
}

static cudaEvent_t new_event(unsigned flags = cudaEventDefault)
{
    cudaEvent_t event;
    OK(cudaEventCreateWithFlags(&event, flags));
    return event;
}

static cudaMemoryType type_of(const void *pointer)
{
    cudaPointerAttributes attributes;
    OK(cudaPointerGetAttributes(&attributes, pointer));
    return attributes.type;
}

// The device

CASE(properties_agree_with_attributes)
{
    cudaDeviceProp p;
    int count, device, value;

    OK(cudaGetDeviceCount(&count));
    OK(cudaGetDevice(&device));
    OK(cudaGetDeviceProperties(&p, device));
    CHECK(count >= 1 && device == 0 && p.name[0] && p.major * 10 + p.minor >= 75 && p.multiProcessorCount >= 1);
    CHECK(p.warpSize == 32 && p.maxThreadsPerBlock == 1024 && p.maxThreadsDim[2] == 64 && p.maxGridSize[1] == 65535);
    CHECK(p.sharedMemPerBlock == 48 << 10 && p.sharedMemPerBlockOptin >= 64 << 10 && p.totalConstMem == 64 << 10);
    CHECK(p.managedMemory && p.unifiedAddressing && p.cooperativeLaunch && p.memoryPoolsSupported);
    std::pair<cudaDeviceAttr, size_t> pairs[] = {{cudaDevAttrMultiProcessorCount, p.multiProcessorCount},
                                                 {cudaDevAttrComputeCapabilityMajor, p.major},
                                                 {cudaDevAttrMaxGridDimX, p.maxGridSize[0]},
                                                 {cudaDevAttrMaxSharedMemoryPerBlockOptin, p.sharedMemPerBlockOptin},
                                                 {cudaDevAttrMaxBlocksPerMultiprocessor, p.maxBlocksPerMultiProcessor},
                                                 {cudaDevAttrMaxTexture1DWidth, p.maxTexture1D}};
    for (auto [attribute, expected] : pairs) {
        OK(cudaDeviceGetAttribute(&value, attribute, 0));
        CHECK(value == (int)expected);
    }
    FAILS(cudaErrorInvalidDevice, cudaSetDevice(count));
    FAILS(cudaErrorInvalidDevice, cudaGetDeviceProperties(&p, -1));
    FAILS(cudaErrorInvalidValue, cudaDeviceGetAttribute(&value, (cudaDeviceAttr)9999, 0));

    size_t limit, available, total;
    OK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 32 << 20));
    OK(cudaDeviceGetLimit(&limit, cudaLimitMallocHeapSize));
    OK(cudaMemGetInfo(&available, &total));
    CHECK(limit == 32 << 20 && available <= total && total == p.totalGlobalMem);
}

CASE(errors_belong_to_their_thread)
{
    GIVES(cudaErrorInvalidDevice, cudaSetDevice(-1));
    std::thread([] { OK(cudaGetLastError()); }).join();
    OK(cudaDeviceSynchronize());
    GIVES(cudaErrorInvalidDevice, cudaPeekAtLastError());
    GIVES(cudaErrorInvalidDevice, cudaGetLastError());
    OK(cudaGetLastError());
    CHECK(strcmp(cudaGetErrorName(cudaErrorIllegalAddress), "cudaErrorIllegalAddress") == 0);
    CHECK(strcmp(cudaGetErrorString(cudaErrorMemoryAllocation), "out of memory") == 0);
}

// Memory

CASE(allocation)
{
    int *device = on_device<int>(100), *shared = managed<int>(), *pinned, local;
    void *memory = &local;

    OK(cudaMallocHost(&pinned, sizeof *pinned));
    CHECK((size_t)device % 256 == 0 && (size_t)shared % 256 == 0);
    CHECK(type_of(device + 99) == cudaMemoryTypeDevice && type_of(shared) == cudaMemoryTypeManaged);
    CHECK(type_of(pinned) == cudaMemoryTypeHost && type_of(&local) == cudaMemoryTypeUnregistered);
    OK(cudaMalloc(&memory, 0));
    CHECK(!memory);
    FAILS(cudaErrorMemoryAllocation, cudaMalloc(&memory, size_t(1) << 50));
    FAILS(cudaErrorInvalidValue, cudaFree(device + 1));
    FAILS(cudaErrorInvalidValue, cudaFree(&local));
    FAILS(cudaErrorInvalidValue, cudaFreeHost(device));
    OK(cudaFree(nullptr));
    OK(cudaFree(device));
    FAILS(cudaErrorInvalidValue, cudaFree(device));
    OK(cudaFree(shared));
    OK(cudaFreeHost(pinned));
}

CASE(copies_and_fills)
{
    int *a = on_device<int>(4), *b = on_device<int>(4), host[8] = {1, 2, 3, 4}, back[4];

    OK(cudaMemcpy(a, host, sizeof back, cudaMemcpyHostToDevice));
    OK(cudaMemcpy(b, a, sizeof back, cudaMemcpyDeviceToDevice));
    OK(cudaMemset(b + 2, 0x1ab, sizeof(int)));
    OK(cudaMemcpy(back, b, sizeof back, cudaMemcpyDefault));
    CHECK(back[0] == 1 && back[1] == 2 && back[2] == (int)0xabababab && back[3] == 4);
    OK(cudaMemcpy(back, host + 1, sizeof back, cudaMemcpyHostToHost));
    CHECK(back[0] == 2);
    OK(cudaMemcpy(nullptr, nullptr, 0, cudaMemcpyHostToDevice));
    FAILS(cudaErrorInvalidValue, cudaMemcpy(a, host, sizeof host, cudaMemcpyHostToDevice));
    FAILS(cudaErrorInvalidValue, cudaMemcpy(back, host, sizeof back, cudaMemcpyHostToDevice));
    FAILS(cudaErrorInvalidValue, cudaMemcpy(nullptr, a, sizeof back, cudaMemcpyDeviceToHost));
    FAILS(cudaErrorInvalidMemcpyDirection, cudaMemcpy(a, host, sizeof back, (cudaMemcpyKind)7));
    FAILS(cudaErrorInvalidValue, cudaMemset(host, 0, sizeof host));
}

CASE(ordinary_host_memory_is_done_with_when_a_copy_returns)
{
    const int count = 1 << 18;
    int *device = on_device<int>(count);
    std::vector<int> host(count);
    cudaStream_t stream = new_stream();

    for (int round = 1; round <= 4; round++) {
        add_one<<<64, 256, 0, stream>>>(device, count);
        std::fill(host.begin(), host.end(), round);
        OK(cudaMemcpyAsync(device, host.data(), count * sizeof(int), cudaMemcpyHostToDevice, stream));
        std::fill(host.begin(), host.end(), -1);
        add_one<<<64, 256, 0, stream>>>(device, count);
        OK(cudaMemcpyAsync(host.data(), device, count * sizeof(int), cudaMemcpyDeviceToHost, stream));
        CHECK(std::count(host.begin(), host.end(), round + 1) == count);
    }
}

CASE(pitched_copies)
{
    char host[5][7], back[5][7] = {}, *plane;
    size_t pitch;

    for (int i = 0; i < 35; i++)
        host[i / 7][i % 7] = i;
    OK(cudaMallocPitch(&plane, &pitch, 7, 5));
    CHECK(pitch >= 7 && pitch % 32 == 0);
    OK(cudaMemcpy2DAsync(plane, pitch, host, 7, 7, 5, cudaMemcpyHostToDevice));
    OK(cudaMemset2D(plane + pitch + 2, pitch, 99, 3, 2));
    OK(cudaMemcpy2D(back, 7, plane, pitch, 7, 5, cudaMemcpyDeviceToHost));
    for (int y = 0; y < 5; y++)
        for (int x = 0; x < 7; x++)
            CHECK(back[y][x] == (y >= 1 && y < 3 && x >= 2 && x < 5 ? 99 : host[y][x]));
    FAILS(cudaErrorInvalidPitchValue, cudaMemcpy2D(back, 6, plane, pitch, 7, 5, cudaMemcpyDeviceToHost));

    // A box of 2 x 3 x 2 goes from (1, 1, 1) of one volume to (3, 0, 2) of another.
    char from[3][4][5], to[4][5][6];
    cudaPitchedPtr volume;
    cudaMemcpy3DParms in = {}, out = {};
    for (int i = 0; i < 60; i++)
        from[i / 20][i / 5 % 4][i % 5] = i;
    OK(cudaMalloc3D(&volume, make_cudaExtent(6, 5, 4)));
    OK(cudaMemset3D(volume, 100, make_cudaExtent(6, 5, 4)));
    in.srcPtr = make_cudaPitchedPtr(from, 5, 5, 4), in.srcPos = make_cudaPos(1, 1, 1);
    in.dstPtr = volume, in.dstPos = make_cudaPos(3, 0, 2);
    in.extent = make_cudaExtent(2, 3, 2), in.kind = cudaMemcpyHostToDevice;
    OK(cudaMemcpy3D(&in));
    out.srcPtr = volume, out.dstPtr = make_cudaPitchedPtr(to, 6, 6, 5);
    out.extent = make_cudaExtent(6, 5, 4), out.kind = cudaMemcpyDeviceToHost;
    OK(cudaMemcpy3D(&out));
    for (int z = 0; z < 4; z++)
        for (int y = 0; y < 5; y++)
            for (int x = 0; x < 6; x++)
                CHECK(to[z][y][x] == (z >= 2 && y < 3 && x >= 3 && x < 5 ? from[z - 1][y + 1][x - 2] : 100));
}

CASE(kernels_reach_registered_and_managed_memory)
{
    int *host = (int *)aligned_alloc(4096, 4096), *mapped, *shared = managed<int>(1024);

    std::fill(host, host + 1024, 6);
    FAILS(cudaErrorInvalidValue, cudaHostGetDevicePointer(&mapped, host, 0));
    OK(cudaHostRegister(host, 4096, cudaHostRegisterMapped));
    FAILS(cudaErrorHostMemoryAlreadyRegistered, cudaHostRegister(host, 4096, cudaHostRegisterMapped));
    OK(cudaHostGetDevicePointer(&mapped, host, 0));
    CHECK(type_of(host + 5) == cudaMemoryTypeHost);
    cudaMemLocation device = {cudaMemLocationTypeDevice, 0};
    OK(cudaMemAdvise(shared, 4096, cudaMemAdviseSetPreferredLocation, device));
    OK(cudaMemPrefetchAsync(shared, 4096, device, 0));
    add_one<<<2, 100>>>(mapped, 1024);
    add_one<<<2, 100>>>(shared, 1024);
    FINISH();
    CHECK(std::count(host, host + 1024, 7) == 1024 && std::count(shared, shared + 1024, 1) == 1024);
    OK(cudaHostUnregister(host));
    FAILS(cudaErrorHostMemoryNotRegistered, cudaHostUnregister(host));
}

__constant__ int weights[4] = {1, 2};
__device__ int total = 100;
__device__ int *total_pointer = &total;
__managed__ int calls = 7;

__global__ void weigh()
{
    *total_pointer += weights[0] + weights[1] + weights[2] + weights[3];
    calls++;
}

CASE(variables)
{
    int value, more[2] = {30, 40}, *address;
    size_t size;

    CHECK(calls == 7);
    calls = 20;
    weigh<<<1, 1>>>();
    OK(cudaMemcpyToSymbol(weights, more, sizeof more, sizeof more));
    weigh<<<1, 1>>>();
    OK(cudaMemcpyFromSymbol(&value, total, sizeof value));
    CHECK(value == 100 + 3 + 73 && calls == 22);
    OK(cudaMemcpyFromSymbol(&value, calls, sizeof value));
    CHECK(value == 22);
    OK(cudaGetSymbolSize(&size, weights));
    OK(cudaGetSymbolAddress((void **)&address, total));
    store<<<1, 1>>>(address, 5);
    CHECK(size == sizeof weights && fetch(address) == 5 && type_of(address) == cudaMemoryTypeDevice);
    FAILS(cudaErrorInvalidValue, cudaMemcpyToSymbol(weights, more, sizeof more, 12));
    FAILS(cudaErrorInvalidSymbol, cudaMemcpyToSymbol(more, more, sizeof more));
}

CASE(reset_starts_afresh)
{
    int value = 1, *old = on_device<int>();

    OK(cudaMemcpyToSymbol(total, &value, sizeof value));
    store<<<1, 1, 0, new_stream()>>>(old, 1);
    store<<<1, 1, 0, cudaStreamPerThread>>>(old, 1);
    OK(cudaDeviceReset());
    CHECK(type_of(old) == cudaMemoryTypeUnregistered);
    weigh<<<1, 1, 0, cudaStreamPerThread>>>();
    OK(cudaMemcpyFromSymbol(&value, total, sizeof value));
    CHECK(value == 103);
}

CASE(stream_ordered_allocation)
{
    cudaStream_t stream = new_stream(cudaStreamNonBlocking);
    cudaMemPool_t pool;
    int *results = managed<int>(50), *scratch;
    unsigned long long bytes = ~0ull;

    OK(cudaDeviceGetDefaultMemPool(&pool, 0));
    OK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &bytes));
    OK(cudaMallocAsync(&scratch, 1024, stream));
    OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &bytes));
    CHECK(bytes == 1024);
    OK(cudaFreeAsync(scratch, stream));
    Gate gate(stream);
    for (int i = 0; i < 50; i++) {
        OK(cudaMallocAsync(&scratch, 1024 << i % 2, stream));
        store<<<1, 1, 0, stream>>>(scratch, i);
        OK(cudaMemcpyAsync(results + i, scratch, sizeof(int), cudaMemcpyDeviceToDevice, stream));
        OK(cudaFreeAsync(scratch, stream));
    }
    gate.open();
    OK(cudaStreamSynchronize(stream));
    for (int i = 0; i < 50; i++)
        CHECK(results[i] == i);
    OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &bytes));
    CHECK(bytes == 0);
}

// Streams and events

CASE(work_is_asynchronous)
{
    int *device = on_device<int>(2), *pinned;
    cudaEvent_t start = new_event(), end = new_event();
    float milliseconds = -1;

    OK(cudaMallocHost(&pinned, 2 * sizeof(int)));
    pinned[0] = pinned[1] = 0;
    OK(cudaEventRecord(start));
    Gate gate(0);
    OK(cudaMemset(device, 0, 2 * sizeof(int)));
    OK(cudaMemcpyAsync(device, pinned, sizeof(int), cudaMemcpyHostToDevice));
    append_digit<<<1, 1>>>(device, 2);
    OK(cudaMemcpyAsync(pinned + 1, device, sizeof(int), cudaMemcpyDeviceToHost));
    OK(cudaEventRecord(end));
    GIVES(cudaErrorNotReady, cudaStreamQuery(0));
    GIVES(cudaErrorNotReady, cudaEventQuery(end));
    OK(cudaGetLastError());
    GIVES(cudaErrorNotReady, cudaEventElapsedTime(&milliseconds, start, end));
    pinned[0] = 4; // pinned memory is read when the copy runs
    gate.open();
    OK(cudaEventSynchronize(end));
    OK(cudaEventElapsedTime(&milliseconds, start, end));
    CHECK(pinned[1] == 42 && milliseconds >= 0);
    OK(cudaDeviceSynchronize());
    OK(cudaStreamQuery(0));
}

CASE(the_default_stream_is_ordered_with_blocking_streams_alone)
{
    int *number = on_device<int>(), *other = on_device<int>();
    cudaStream_t a = new_stream(), b = new_stream(), apart = new_stream(cudaStreamNonBlocking);

    Gate gate(a);
    append_digit<<<1, 1, 0, a>>>(number, 1);
    GIVES(cudaErrorNotReady, cudaStreamQuery(0));
    OK(cudaStreamDestroy(a));
    append_digit<<<1, 1>>>(number, 2);
    append_digit<<<1, 1, 0, b>>>(number, 3);
    append_digit<<<1, 1, 0, cudaStreamLegacy>>>(number, 4);
    append_digit<<<1, 1, 0, cudaStreamPerThread>>>(number, 5);
    store<<<1, 1, 0, apart>>>(other, 9);
    OK(cudaStreamSynchronize(apart));
    GIVES(cudaErrorNotReady, cudaStreamQuery(b));
    gate.open();
    CHECK(fetch(number) == 12345 && fetch(other) == 9);
}

CASE(each_thread_has_its_own_stream)
{
    int *counts = managed<int>(4);
    std::vector<std::thread> threads;

    Gate gate(cudaStreamPerThread);
    for (int t = 0; t < 4; t++) {
        threads.emplace_back([=] {
            for (int i = 0; i < 100; i++) {
                add_one<<<1, 1, 0, cudaStreamPerThread>>>(counts + t, 1);
                if (i % 10 == 9)
                    OK(cudaStreamSynchronize(cudaStreamPerThread));
            }
        });
    }
    for (std::thread &thread : threads)
        thread.join();
    gate.open();
    FINISH();
    CHECK(std::count(counts, counts + 4, 100) == 4);
}

CASE(events_order_streams)
{
    int *number = on_device<int>();
    cudaStream_t a = new_stream(cudaStreamNonBlocking), b = new_stream(cudaStreamNonBlocking);
    cudaEvent_t untimed = new_event(cudaEventDisableTiming), unused = new_event(), done = new_event();
    float milliseconds;

    OK(cudaEventQuery(unused));
    OK(cudaStreamWaitEvent(b, unused));
    Gate gate(a);
    append_digit<<<1, 1, 0, a>>>(number, 1);
    OK(cudaEventRecord(untimed, a));
    OK(cudaStreamWaitEvent(b, untimed));
    append_digit<<<1, 1, 0, b>>>(number, 2);
    OK(cudaEventRecord(done, b));
    GIVES(cudaErrorNotReady, cudaEventQuery(done));
    gate.open();
    OK(cudaEventSynchronize(done));
    CHECK(fetch(number) == 12);
    FAILS(cudaErrorInvalidResourceHandle, cudaEventElapsedTime(&milliseconds, untimed, done));
    FAILS(cudaErrorInvalidResourceHandle, cudaEventElapsedTime(&milliseconds, unused, done));
    OK(cudaEventDestroy(done));

    unsigned flags;
    OK(cudaStreamGetFlags(a, &flags));
    CHECK(flags == cudaStreamNonBlocking);
}

CASE(callbacks_run_in_stream_order)
{
    static cudaStream_t stream = new_stream();
    int *number;

    OK(cudaMallocHost(&number, sizeof *number));
    *number = 0;
    Gate gate(stream);
    append_digit<<<1, 1, 0, stream>>>(number, 1);
    OK(cudaLaunchHostFunc(
        stream, [](void *n) { *(int *)n = *(int *)n * 10 + 2; }, number));
    append_digit<<<1, 1, 0, stream>>>(number, 3);
    auto callback = [](cudaStream_t from, cudaError_t status, void *n) {
        *(int *)n = *(int *)n * 10 + 4 * (from == stream && status == cudaSuccess);
    };
    OK(cudaStreamAddCallback(stream, callback, number, 0));
    gate.open();
    OK(cudaStreamSynchronize(stream));
    CHECK(*number == 1234);
}

// Launches

__global__ void use_shared(int *result, int last)
{
    __shared__ volatile int fixed[256];
    extern __shared__ int dynamic[];

    fixed[last % 256] = 3;
    dynamic[last] = 4;
    __syncthreads();
    *result = fixed[last % 256] * dynamic[last];
}

// CUDA's versions differ in which of two errors a bad shape gives.
static bool refused()
{
    cudaError_t error = cudaGetLastError();
    return (error == cudaErrorInvalidConfiguration || error == cudaErrorInvalidValue) && !cudaGetLastError();
}

CASE(bad_launches_are_refused_and_do_not_stick)
{
    int *number = on_device<int>();
    std::pair<dim3, dim3> shapes[] = {{1, 1025}, {0, 1}, {1, 0}, {1, {32, 33}}, {1, {1, 1, 65}}, {{1, 65536}, 1}};

    for (auto [grid, block] : shapes) {
        store<<<grid, block>>>(number, 1);
        CHECK(refused());
    }
    narrow<<<1, 65>>>();
    CHECK(refused());
    use_shared<<<1, 1, 48 << 10>>>(number, 0);
    CHECK(refused());
    CHECK(fetch(number) == 0);
    narrow<<<1, 64>>>();
    FINISH();
}

CASE(kernel_attributes_and_occupancy)
{
    int *result = on_device<int>(), blocks, grid, block;
    cudaFuncAttributes attributes;

    OK(cudaFuncGetAttributes(&attributes, narrow));
    CHECK(attributes.maxThreadsPerBlock == 64 && attributes.ptxVersion >= 75);
    OK(cudaFuncGetAttributes(&attributes, use_shared));
    CHECK(attributes.sharedSizeBytes == 1024 && attributes.maxDynamicSharedSizeBytes == 47 << 10);
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, use_shared, 128, 60 << 10));
    CHECK(blocks == 0);
    FAILS(cudaErrorInvalidValue,
          cudaFuncSetAttribute(use_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 20));
    OK(cudaFuncSetAttribute(use_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 60 << 10));
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, use_shared, 128, 60 << 10));
    use_shared<<<1, 1, 60 << 10>>>(result, (15 << 10) - 1);
    CHECK(blocks >= 1 && fetch(result) == 12);
    OK(cudaOccupancyMaxPotentialBlockSize(&grid, &block, narrow));
    CHECK(grid >= 1 && block >= 32 && block <= 64);
}

CASE(launches_by_call)
{
    int *number = on_device<int>(), digit = 1;
    void *arguments[] = {&number, &digit};
    cudaLaunchConfig_t config = {dim3(1), dim3(1)};

    OK(cudaLaunchKernel((void *)append_digit, 1, 1, arguments));
    digit = 9; // the arguments have been copied
    OK(cudaLaunchKernelEx(&config, append_digit, number, 2));
    auto nested = [=] {
        append_digit<<<1, 1>>>(number, 3);
        return 1;
    };
    add_one<<<2, 32>>>(on_device<int>(), nested());
    CHECK(fetch(number) == 123);
}

__global__ void greet(int n)
{
    printf("%s %d %5.2f %llx %c%%\n", "kernel", n, 1.5f, 1ull << 40, 'x');
}

CASE(output_appears_when_the_host_waits)
{
    greet<<<1, 1>>>(1);
    greet<<<1, 1>>>(2);
    puts("before");
    FINISH();
    puts("after");
}
