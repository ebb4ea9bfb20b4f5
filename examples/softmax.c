/* Runs the kernel of softmax.py from C, with no Python in the process: on a GPU if there is one, else on the CPU.
 *
 *     cc softmax.c -left -lm && ./a.out softmax.py */
#include <eft.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 4096, COLUMNS = 2000, BLOCK = 2048, LAUNCHES = 20 };

static float x[ROWS][COLUMNS], out[ROWS][COLUMNS];

static void check(eft_status status)
{
    if (status != EFT_OK) {
        fprintf(stderr, "%s\n", eft_error_message());
        exit(EXIT_FAILURE);
    }
}

static eft_module *read_module(const char *path)
{
    char *source = NULL;
    size_t capacity = 0;
    FILE *file = fopen(path, "r");
    if (!file || getdelim(&source, &capacity, '\0', file) < 0) {
        perror(path);
        exit(EXIT_FAILURE);
    }
    fclose(file);
    eft_module *module;
    check(eft_module_create(source, path, &module));
    free(source);
    return module;
}

static eft_value allocate_floats(eft_device *device, size_t size)
{
    void *memory;
    check(eft_allocate(device, EFT_MEMORY_DEVICE, size, &memory));
    return (eft_value){EFT_ARRAY, .array = {memory, memory, size, {EFT_FLOAT32}}};
}

/* The first launch compiles, and is left out. */
static double time_launches(eft_kernel *kernel, const eft_launch_config *config, const eft_value arguments[4])
{
    eft_device *device = config->device;
    eft_event *start, *end;
    double seconds;
    check(eft_event_create(device, &start));
    check(eft_event_create(device, &end));
    check(eft_launch(kernel, config, arguments, 4, NULL));
    check(eft_event_record(device, start, NULL));
    for (int i = 0; i < LAUNCHES; i++)
        check(eft_launch(kernel, config, arguments, 4, NULL));
    check(eft_event_record(device, end, NULL));
    check(eft_event_synchronize(device, end));
    check(eft_event_seconds(device, start, end, &seconds));
    check(eft_event_destroy(device, start));
    check(eft_event_destroy(device, end));
    return seconds / LAUNCHES;
}

static bool is_right(void)
{
    for (int row = 0; row < ROWS; row++) {
        double total = 0;
        for (int column = 0; column < COLUMNS; column++)
            total += expf(x[row][column]);
        for (int column = 0; column < COLUMNS; column++)
            if (!(fabs(out[row][column] * total / expf(x[row][column]) - 1) < 1e-5))
                return false;
    }
    return true;
}

int main(int argc, char **argv)
{
    eft_module *module = read_module(argc > 1 ? argv[1] : "softmax.py");
    eft_kernel *kernel;
    eft_device *device;
    check(eft_module_kernel(module, "softmax_kernel", &kernel));
    check(eft_device_open(eft_cuda_device_count() ? "cuda" : "cpu", &device));

    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < COLUMNS; column++)
            x[row][column] = (float)((row * 31 + column * 17) % 101) / 25 - 2;
    eft_value arguments[] = {allocate_floats(device, sizeof x),
                             allocate_floats(device, sizeof out),
                             {EFT_INTEGER, .integer = COLUMNS},
                             {EFT_INTEGER, .integer = BLOCK}};
    check(eft_copy(device, NULL, arguments[0].array.data, x, sizeof x));
    double seconds = time_launches(kernel, &(eft_launch_config){device, .grid = {ROWS, 1, 1}}, arguments);
    check(eft_copy(device, NULL, out, arguments[1].array.data, sizeof out));
    check(eft_device_synchronize(device));

    bool right = is_right();
    printf("softmax of %d x %d from C, on %s: %s, %.3f ms, %.0f GB/s\n", ROWS, COLUMNS,
           eft_device_describe(device)->name, right ? "right" : "WRONG", seconds * 1e3,
           (sizeof x + sizeof out) / seconds / 1e9);
    check(eft_free(device, arguments[0].array.data));
    check(eft_free(device, arguments[1].array.data));
    eft_module_destroy(module);
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
