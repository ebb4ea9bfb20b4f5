/* eft info: what Eft finds on this machine. A missing part is a fact to report, not a failure. */
#include "cli.h"

#include <stdio.h>
#include <stdlib.h>

static void describe_device(const char *name)
{
    eft_device *device;
    printf("%-12s", name);
    if (eft_device_open(name, &device) != EFT_OK) {
        printf("none: %s\n", eft_error_message());
        return;
    }
    const eft_device_info *info = eft_device_describe(device);
    printf("%s, %s, %d %s%s, %.1f GiB\n", info->name, info->target, info->multiprocessors,
           info->kind == EFT_DEVICE_CPU ? "thread" : "multiprocessor", info->multiprocessors == 1 ? "" : "s",
           (double)info->memory / (1 << 30));
}

int info_command(int argc, char **argv)
{
    if (argc > 1)
        return complain(EXIT_USAGE, "%s takes no arguments", argv[0]);
    printf("%-12s%s\n", "version", eft_version());
    describe_device("cpu");
    describe_device("sim");

    int gpus = eft_cuda_device_count();
    if (!gpus)
        describe_device("cuda"); /* says why not */
    for (int index = 0; index < gpus; index++) {
        char name[32];
        snprintf(name, sizeof name, "cuda:%d", index);
        describe_device(name);
    }

    const char *compiler, *cache = eft_cache_folder();
    if (eft_c_compiler(&compiler) == EFT_OK)
        printf("%-12s%s\n", "C compiler", compiler);
    else
        printf("%-12snone: %s\n", "C compiler", eft_error_message());
    const char *nvcc = find_nvcc();
    printf("%-12s%s\n", "nvcc", nvcc ? nvcc : "none: for CUDA programs, pip install '.[cuda]' in Eft's source folder");
    printf("%-12s%s\n", "cache",
           cache ? cache
                 : "none: each process compiles for itself; set EFT_CACHE_DIR to a folder that only you can write to");
    return EXIT_SUCCESS;
}
