/* Prints the seconds that a small launch takes from C, on the device named: the kernel of overheads.py, without Python.
 */
#include <eft.h>

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static const char source[] =
    "import triton\n"
    "import triton.language as tl\n"
    "@triton.jit\n"
    "def multiply_add(a, b, c, out, n, BLOCK: tl.constexpr):\n"
    "    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)\n"
    "    live = i < n\n"
    "    tl.store(out + i, tl.load(a + i, live) * tl.load(b + i, live) + tl.load(c + i, live), live)\n";

static void check(eft_status status)
{
    if (status != EFT_OK) {
        fprintf(stderr, "%s\n", eft_error_message());
        exit(EXIT_FAILURE);
    }
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

int main(int argc, char **argv)
{
    enum { LENGTH = 16, SIZE = LENGTH * sizeof(float), BURST = 200 };
    eft_launch_config config = {.grid = {1, 1, 1}};
    eft_module *module;
    eft_kernel *kernel;
    check(eft_device_open(argc > 1 ? argv[1] : NULL, &config.device));
    check(eft_module_create(source, "launch.c", &module));
    check(eft_module_kernel(module, "multiply_add", &kernel));

    eft_value arguments[6] = {[4] = {EFT_INTEGER, .integer = LENGTH}, {EFT_INTEGER, .integer = LENGTH}};
    for (int i = 0; i < 4; i++) {
        void *memory;
        check(eft_allocate(config.device, EFT_MEMORY_DEVICE, SIZE, &memory));
        check(eft_fill(config.device, NULL, memory, 0, SIZE));
        arguments[i] = (eft_value){EFT_ARRAY, .array = {memory, memory, SIZE, {EFT_FLOAT32}}};
    }

    double best = 1;
    for (int round = 0; round < 150; round++) {
        double start = now();
        for (int i = 0; i < BURST; i++)
            check(eft_launch(kernel, &config, arguments, 6, NULL));
        double each = (now() - start) / BURST;
        best = each < best ? each : best;
        check(eft_device_synchronize(config.device));
    }
    printf("%g\n", best);
    eft_module_destroy(module);
    return EXIT_SUCCESS;
}
