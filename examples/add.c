/* Adds two vectors from C, on the GPU if there is one and otherwise on the CPU. See docs/c-api.md. */
#include <eft.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 100000, BLOCK = 1024 };

static const char source[] = "import triton\n"
                             "import triton.language as tl\n"
                             "\n"
                             "@triton.jit\n"
                             "def add(x, y, out, n, BLOCK: tl.constexpr):\n"
                             "    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)\n"
                             "    inside = i < n\n"
                             "    tl.store(out + i, tl.load(x + i, inside) + tl.load(y + i, inside), inside)\n";

static void check(eft_status status)
{
    if (status != EFT_OK) {
        fprintf(stderr, "%s\n", eft_error_message());
        exit(1);
    }
}

/* Managed memory, which both this program and the device can use. */
static float *new_vector(eft_device *device)
{
    void *memory;

    check(eft_allocate(device, EFT_MEMORY_MANAGED, N * sizeof(float), &memory));
    return memory;
}

static eft_value vector(float *data)
{
    eft_array array = {.data = data, .storage = data, .storage_size = N * sizeof *data, .element = {EFT_FLOAT32, 0}};
    return (eft_value){EFT_ARRAY, .array = array};
}

int main(int argc, char **argv)
{
    eft_device *device;
    eft_module *module;
    eft_kernel *add;

    check(eft_device_open(argc > 1 ? argv[1] : eft_cuda_device_count() ? "cuda" : "cpu", &device));
    check(eft_module_create(source, "add.py", &module));
    check(eft_module_kernel(module, "add", &add));

    float *x = new_vector(device), *y = new_vector(device), *out = new_vector(device);
    for (int i = 0; i < N; i++) {
        x[i] = (float)i;
        y[i] = 2.0f * (float)i;
    }

    eft_launch_config config = {.device = device, .grid = {(N + BLOCK - 1) / BLOCK, 1, 1}};
    eft_value arguments[] = {
        vector(x), vector(y), vector(out), {EFT_INTEGER, .integer = N}, {EFT_INTEGER, .integer = BLOCK}};
    check(eft_launch(add, &config, arguments, 5, NULL));
    check(eft_device_synchronize(device));

    int right = 0;
    for (int i = 0; i < N; i++)
        right += out[i] == x[i] + y[i];
    printf("%d of %d sums are right on %s\n", right, N, eft_device_describe(device)->name);

    check(eft_free(device, x));
    check(eft_free(device, y));
    check(eft_free(device, out));
    eft_module_destroy(module);
    return right != N;
}
