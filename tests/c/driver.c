/* The CUDA device against mock_driver.c. Prints how many texts the driver assembled. */
#include "check.h"
#include "mock_driver.h"

static const char source[] = "import triton\n"
                             "import triton.language as tl\n"
                             "@triton.jit\n"
                             "def put(out, n, x):\n"
                             "    tl.store(out + tl.program_id(0), n + x)\n";

static eft_device *gpu;

static CUcontext current_context(void)
{
    CUcontext context;

    cuCtxGetCurrent(&context);
    return context;
}

static void test_devices(void)
{
    const eft_device_info *info = eft_device_describe(gpu);
    eft_device *none;

    CHECK(eft_cuda_device_count() == 2 && open_device("cuda:0") == gpu);
    CHECK(!strcmp(info->name, "Mock GPU") && !strcmp(info->target, "sm_90") && info->capability == 90);
    CHECK(info->multiprocessors == 132 && info->memory == (size_t)80 << 30 && info->shared_memory == 227 << 10);
    CHECK(eft_device_describe(open_device("cuda:1"))->capability == 86);
    FAILS(eft_device_open("cuda:2", &none), EFT_DEVICE_ERROR, "sees 2 GPUs");
}

static void test_calls(void)
{
    char *pinned = allocate(gpu, EFT_MEMORY_PINNED, 256), *memory = allocate(gpu, EFT_MEMORY_MANAGED, 256);
    eft_stream *stream;
    eft_event *event;
    double seconds;
    void *none;

    OK(eft_stream_create(gpu, &stream));
    OK(eft_event_create(gpu, &event));
    OK(eft_fill(gpu, stream, memory, 5, 256));
    OK(eft_copy(gpu, stream, pinned, memory, 256));
    OK(eft_event_record(gpu, event, stream));
    OK(eft_stream_wait(gpu, NULL, event));
    CHECK(eft_stream_query(gpu, stream) == EFT_NOT_READY);
    OK(eft_event_seconds(gpu, event, event, &seconds));
    CHECK(seconds == 0.5 && pinned[255] == 5);
    OK(eft_event_destroy(gpu, event));
    OK(eft_stream_destroy(gpu, stream));
    OK(eft_free(gpu, memory));
    OK(eft_free(gpu, pinned));
    CHECK(mock.pinned_frees == 1);
    FAILS(eft_allocate(gpu, EFT_MEMORY_DEVICE, (size_t)1 << 50, &none), EFT_OUT_OF_MEMORY, "cuMemAlloc");

    mock.next_failure = CUDA_ERROR_MISALIGNED_ADDRESS;
    FAILS(eft_device_synchronize(gpu), EFT_KERNEL_FAULT, "an earlier kernel failed");
    CHECK(eft_device_fault(gpu) == EFT_FAULT_ALIGNMENT && !current_context());
    mock.next_failure = CUDA_SUCCESS;
}

static void test_ptx(void)
{
    eft_entry_config config = {NULL, {1, 2, 3}, {4, 5, 6}, 100 << 10, .cooperative = true};
    eft_entry_info info;
    eft_entry *entry;
    eft_ptx *ptx;

    FAILS(eft_ptx_create(gpu, "nonsense", &ptx), EFT_COMPILE_ERROR, "the assembler's complaint");
    OK(eft_ptx_create(gpu, ".entry one", &ptx));
    FAILS(eft_ptx_entry(ptx, "two", &entry), EFT_NOT_FOUND, "no kernel named 'two'");
    OK(eft_ptx_entry(ptx, "one", &entry));
    OK(eft_entry_describe(entry, &info));
    CHECK(info.registers == 100 && info.max_threads == 512 && info.capability == 80 && info.local_memory == 24);
    OK(eft_entry_launch(entry, &config, NULL));
    CHECK(mock.shared == 100 << 10 && mock.was_cooperative && mock.grid[2] == 3 && mock.block[1] == 5);
    config.dynamic_shared_memory = 228 << 10;
    FAILS(eft_entry_launch(entry, &config, NULL), EFT_OUT_OF_RESOURCES, "shared memory");
    eft_ptx_destroy(ptx);
    CHECK(mock.unloads == 1 && !current_context());
}

/* During a graph capture, and with the other GPU's context current. */
static void test_launch(void)
{
    eft_launch_config config = {gpu, (eft_stream *)CU_STREAM_PER_THREAD, {7, 8, 9}};
    int32_t *out = allocate(gpu, EFT_MEMORY_DEVICE, 256);
    eft_value arguments[] = {INTS(out, 64), INTEGER(-2), REAL(1.0)};
    CUcontext own, other;
    eft_variant_info info;
    eft_variant *variant;
    eft_module *module;

    cuDevicePrimaryCtxRetain(&own, 0);
    cuDevicePrimaryCtxRetain(&other, 1);
    cuCtxSetCurrent(other);
    mock = (MockDriver){mock.assemblies, .is_capturing = true, .parameter_sizes = {8, 4, 4}};
    for (int round = 0; round < 2; round++) {
        OK(eft_module_create(source, "put.py", &module));
        eft_kernel *put = kernel_named(module, "put");
        OK(eft_compile(put, &config, arguments, 3, NULL));
        CHECK(mock.loads == round);
        OK(eft_launch(put, &config, arguments, 3, &variant));
        OK(eft_variant_describe(variant, &info));
        CHECK(info.registers == 100 && mock.block[0] == (unsigned)info.threads);
        eft_module_destroy(module);
    }
    CHECK(mock.launches == 2 && mock.loads == 1 && mock.unloads == 0);
    CHECK(mock.launch_context == own && current_context() == other && mock.launch_stream == CU_STREAM_PER_THREAD);
    CHECK(mock.grid[0] == 7 && mock.grid[1] == 8 && mock.grid[2] == 9 && !mock.was_cooperative);
    CHECK(mock.parameters[0] == (uintptr_t)out && mock.parameters[1] == 0xfffffffe && mock.parameters[2] == 0x3f800000);
    /* The thread's capture mode is back as it was. */
    CHECK(eft_device_synchronize(gpu) == EFT_DEVICE_ERROR);
    mock.is_capturing = false;
    OK(eft_free(gpu, out));
}

int main(void)
{
    gpu = open_device("cuda");
    test_devices();
    test_calls();
    test_ptx();
    test_launch();
    printf("%d\n", mock.assemblies);
    return 0;
}
