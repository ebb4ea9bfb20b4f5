/* eft show: prints what the compiler makes of a kernel. */
#include "cli.h"

#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SHOW_IR = 256, SHOW_C, SHOW_PTX, ARCH, NUM_STAGES };

typedef struct Request {
    int form; /* 0 if none was asked for */
    const char *path, *kernel_name;
    char *signature;
    eft_options options;
} Request;

static bool read_positive(const char *text, int *number)
{
    char *end;
    long value = strtol(text, &end, 10);
    *number = (int)value;
    return !*end && value > 0 && value <= INT_MAX;
}

static int read_options(int argc, char **argv, Request *request)
{
    static const struct option options[] = {
        {"ir", no_argument, NULL, SHOW_IR},
        {"c", no_argument, NULL, SHOW_C},
        {"ptx", no_argument, NULL, SHOW_PTX},
        {"arch", required_argument, NULL, ARCH},
        {"signature", required_argument, NULL, 's'},
        {"kernel-name", required_argument, NULL, 'n'},
        {"num-warps", required_argument, NULL, 'w'},
        {"num-stages", required_argument, NULL, NUM_STAGES},
        {0},
    };
    for (int option; (option = getopt_long(argc, argv, ":s:n:w:", options, NULL)) != -1;) {
        switch (option) {
        case SHOW_IR:
        case SHOW_C:
        case SHOW_PTX:
            if (request->form && request->form != option)
                return complain(EXIT_USAGE, "choose one of --ir, --c and --ptx");
            request->form = option;
            break;
        case 's': request->signature = optarg; break;
        case 'n': request->kernel_name = optarg; break;
        case 'w':
        case NUM_STAGES:
            if (!read_positive(optarg, option == 'w' ? &request->options.num_warps : &request->options.num_stages))
                return complain(EXIT_USAGE, "--num-%s takes a positive integer, not '%s'",
                                option == 'w' ? "warps" : "stages", optarg);
            break;
        case ARCH:
            if (sscanf(optarg, "sm_%3d", &request->options.capability) != 1 || request->options.capability <= 0)
                return complain(EXIT_USAGE, "--arch takes a name such as sm_80, not '%s'", optarg);
            break;
        default: return complain_of_option(option, argv);
        }
    }
    if (request->form == SHOW_C && request->options.capability)
        return complain(EXIT_USAGE, "--arch names a GPU, so it goes with --ptx or --ir");
    if (!request->form)
        request->form = request->options.capability ? SHOW_PTX : SHOW_IR;
    return EXIT_SUCCESS;
}

/* The sim has the GPU's code generator, and needs no GPU. */
static const char *device_for(const Request *request)
{
    return request->form == SHOW_PTX || request->options.capability ? "sim" : "cpu";
}

/* NULL after a complaint. */
static const char *choose_kernel(const Request *request, const eft_module *module)
{
    size_t count = 0;
    for (const char *name; (name = eft_module_kernel_name(module, count)); count++)
        if (request->kernel_name && !strcmp(name, request->kernel_name))
            return name;
    if (count == 1 && !request->kernel_name)
        return eft_module_kernel_name(module, 0);

    if (!count)
        complain(0, "%s has no function decorated with jit at its top level", request->path);
    else if (request->kernel_name)
        complain(0, "%s has no kernel '%s'; it has:", request->path, request->kernel_name);
    else
        complain(0, "%s has several kernels; choose one with --kernel-name:", request->path);
    for (size_t i = 0; i < count; i++)
        fprintf(stderr, "  %s\n", eft_module_kernel_name(module, i));
    return NULL;
}

static int show_kernel(const Request *request, eft_module *module, const eft_value *arguments, size_t count)
{
    const char *name = choose_kernel(request, module);
    eft_launch_config config = {.grid = {1, 1, 1}, .options = request->options};
    eft_kernel *kernel;
    eft_variant *variant;
    eft_variant_info info;
    if (!name)
        return EXIT_FAILURE;
    if (eft_module_kernel(module, name, &kernel) || eft_device_open(device_for(request), &config.device) ||
        eft_compile(kernel, &config, arguments, count, &variant) || eft_variant_describe(variant, &info))
        return complain_of_library();
    fputs(request->form == SHOW_IR ? info.ir : info.code, stdout);
    return EXIT_SUCCESS;
}

static int show_signature(const Request *request)
{
    size_t count;
    eft_value *arguments = read_signature_option(request->signature, &count);
    if (!arguments)
        return EXIT_USAGE;
    char *source = read_file(request->path);
    eft_module *module;
    int status = EXIT_FAILURE;
    if (source && eft_module_create(source, request->path, &module) == EFT_OK) {
        status = show_kernel(request, module, arguments, count);
        eft_module_destroy(module);
    } else if (source) {
        complain_of_library();
    }
    free(source);
    free(arguments);
    return status;
}

int show_command(int argc, char **argv)
{
    Request request = {0};
    int status = read_options(argc, argv, &request);
    if (status != EXIT_SUCCESS)
        return status;
    if (optind == argc)
        return complain(EXIT_USAGE, "name a file, as in `eft show --ptx script.py`");
    request.path = argv[optind];
    if (request.signature && optind + 1 < argc)
        return complain(EXIT_USAGE, "with --signature nothing runs, so '%s' has no use", argv[optind + 1]);
    if (request.signature)
        return show_signature(&request);

    if (request.kernel_name || request.options.capability || request.options.num_warps || request.options.num_stages)
        return complain(EXIT_USAGE, "--kernel-name, --arch, --num-warps and --num-stages need --signature");
    setenv("EFT_SHOW", request.form == SHOW_IR ? "ir" : "code", true);
    setenv("EFT_DEVICE", device_for(&request), request.form != SHOW_IR);
    return run_python(argc - optind, argv + optind);
}
