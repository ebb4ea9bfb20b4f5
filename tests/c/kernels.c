/* Modules, launches and their errors, on the device named by the argument. */
#include "check.h"

#include <pthread.h>

enum { N = 1000, BLOCK = 128, PROGRAMS = 8 };

static const char source[] = "import triton\n"
                             "import triton.language as tl\n"
                             "STEP = tl.constexpr(3)\n"
                             "@triton.jit\n"
                             "def advance(x, out, n, BLOCK: tl.constexpr):\n"
                             "    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)\n"
                             "    tl.store(out + i, tl.load(x + i, mask=i < n) + STEP, mask=i < n)\n"
                             "@triton.jit\n"
                             "def broken(x):\n"
                             "    tl.store(x, missing)\n";

static eft_device *device;
static eft_kernel *advance;

static eft_status launch(eft_stream *stream, int32_t *x, int32_t *out, int n, eft_variant **variant)
{
    eft_launch_config config = {device, stream, {PROGRAMS, 1, 1}};
    return eft_launch(advance, &config, ARGUMENTS(INTS(x, N), INTS(out, N), INTEGER(n), INTEGER(BLOCK)), variant);
}

static int32_t *zeros(void)
{
    int32_t *memory = allocate(device, EFT_MEMORY_DEVICE, N * sizeof *memory);

    OK(eft_fill(device, NULL, memory, 0, N * sizeof *memory));
    return memory;
}

static void check_all(eft_stream *stream, const int32_t *memory, int32_t expected)
{
    int32_t values[N];

    OK(eft_copy(device, stream, values, memory, sizeof values));
    OK(eft_stream_synchronize(device, stream));
    for (int i = 0; i < N; i++)
        CHECK(values[i] == expected);
}

static void test_module(eft_module *module)
{
    eft_module *other;
    eft_kernel *kernel;

    CHECK(!strcmp(eft_module_kernel_name(module, 0), "advance"));
    CHECK(!strcmp(eft_module_kernel_name(module, 1), "broken"));
    CHECK(!eft_module_kernel_name(module, 2));
    FAILS(eft_module_kernel(module, "retreat", &kernel), EFT_NOT_FOUND, "it has advance, broken");
    FAILS(eft_module_create("x = (\n", "open.py", &other), EFT_COMPILE_ERROR, "open.py:");
    FAILS(eft_module_create(NULL, "none.py", &other), EFT_BAD_ARGUMENT, "source is NULL");
}

static void test_variants(int32_t *x, int32_t *out)
{
    eft_launch_config config = {device, NULL, {PROGRAMS, 1, 1}};
    eft_variant *compiled, *launched, *in_place;
    eft_variant_info info;

    OK(eft_compile(advance, &config, ARGUMENTS(INTS(x, N), INTS(out, N), INTEGER(N), INTEGER(BLOCK)), &compiled));
    check_all(NULL, out, 0);
    OK(launch(NULL, x, out, N, &launched));
    check_all(NULL, out, 3);
    OK(launch(NULL, out, out, N, &in_place));
    check_all(NULL, out, 6);
    CHECK(launched == compiled && in_place != launched);

    bool is_cpu = eft_device_describe(device)->kind == EFT_DEVICE_CPU;
    OK(eft_variant_describe(launched, &info));
    CHECK(!strcmp(info.name, "advance") && strstr(info.ir, "store"));
    CHECK(is_cpu ? info.threads == 0 : info.threads >= 32 && strstr(info.code, ".entry"));
}

static void test_errors(eft_module *module, int32_t *x)
{
    eft_launch_config config = {device, NULL, {1, 1, 1}};
    eft_value array = INTS(x, N), fixed = array, untyped = array, cycle = {EFT_TUPLE, .tuple = {&cycle, 1}};
    eft_value text = {EFT_STRING, .string = "text"}, n = INTEGER(N), block = INTEGER(BLOCK);

    fixed.array.read_only = true;
    untyped.array.element.scalar = 99;
    FAILS(eft_launch(kernel_named(module, "broken"), &config, &array, 1, NULL), EFT_COMPILE_ERROR, "kernels.py:10:17");
    FAILS(eft_launch(advance, &config, ARGUMENTS(array, array), NULL), EFT_BAD_ARGUMENT, "takes 4 arguments");
    FAILS(eft_launch(advance, &config, ARGUMENTS(array, fixed, n, block), NULL), EFT_BAD_ARGUMENT, "kernels.py:7:");
    SAYS("'out', whose array is read-only");
    FAILS(eft_launch(advance, &config, ARGUMENTS(array, untyped, n, block), NULL), EFT_BAD_ARGUMENT, "element type");
    FAILS(eft_launch(advance, &config, ARGUMENTS(array, array, text, block), NULL), EFT_BAD_ARGUMENT, "is a string");
    FAILS(eft_launch(advance, &config, ARGUMENTS(array, array, n, array), NULL), EFT_BAD_ARGUMENT, "be a constant");
    FAILS(eft_launch(advance, &config, ARGUMENTS(array, array, cycle, block), NULL), EFT_BAD_ARGUMENT, "too deeply");
    FAILS(eft_launch(advance, &config, ARGUMENTS(array, array, {77}, block), NULL), EFT_BAD_ARGUMENT, "eft_kind");
    array.array.data = (char *)x + 2;
    FAILS(eft_launch(advance, &config, ARGUMENTS(array, array, n, block), NULL), EFT_BAD_ARGUMENT, "aligned copy");
    array.array.data = x;
    FAILS(eft_kernel_generalize(advance, 4, false), EFT_BAD_ARGUMENT, "has 4 parameters");
    config.options.num_warps = 3;
    FAILS(eft_launch(advance, &config, ARGUMENTS(array, array, n, block), NULL), EFT_BAD_ARGUMENT, "num_warps is 3");
    config.device = NULL;
    FAILS(eft_launch(advance, &config, ARGUMENTS(array, array, n, block), NULL), EFT_BAD_ARGUMENT, "device is NULL");
}

static void *count_on_a_stream(void *unused)
{
    int32_t *x = zeros();
    eft_stream *stream;

    OK(eft_stream_create(device, &stream));
    for (int i = 0; i < 50; i++)
        OK(launch(stream, x, x, N, NULL));
    check_all(stream, x, 150);
    OK(eft_stream_destroy(device, stream));
    OK(eft_free(device, x));
    return unused;
}

static void test_threads(void)
{
    pthread_t threads[4];

    for (size_t i = 0; i < COUNT(threads); i++)
        CHECK(pthread_create(&threads[i], NULL, count_on_a_stream, NULL) == 0);
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
}

/* The wait reports it, once; what was queued behind it is skipped. A GPU would not recover. */
static void test_queued_fault(int32_t *x, int32_t *out)
{
    eft_stream *stream;
    eft_event *event;

    OK(eft_stream_create(device, &stream));
    OK(eft_event_create(device, &event));
    OK(launch(stream, x, out, N + 20, NULL));
    OK(eft_fill(device, stream, x, 1, N * sizeof *x));
    OK(eft_event_record(device, event, stream));
    CHECK(eft_event_synchronize(device, event) == EFT_KERNEL_FAULT);
    OK(eft_stream_synchronize(device, stream));
    check_all(stream, x, 0);
    OK(eft_event_destroy(device, event));
    OK(eft_stream_destroy(device, stream));
}

int main(int argc, char **argv)
{
    eft_module *module;

    CHECK(argc == 2);
    device = open_device(argv[1]);
    int32_t *x = zeros(), *out = zeros();
    OK(eft_module_create(source, "kernels.py", &module));
    advance = kernel_named(module, "advance");
    test_module(module);
    test_threads();
    test_variants(x, out);
    test_errors(module, x);
    if (eft_device_describe(device)->kind != EFT_DEVICE_CUDA)
        test_queued_fault(x, out);
    eft_module_destroy(module);
    OK(eft_free(device, x));
    OK(eft_free(device, out));
    return 0;
}
