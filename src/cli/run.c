/* eft run: hands a program to what runs its kind of file. */
#include "cli.h"

#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int run_python(int argc, char **argv)
{
    /* The installed command sets this to the Python of its own environment. */
    char *python = getenv("EFT_PYTHON");
    char *words[argc + 4];
    words[0] = python && *python ? python : "python3";
    words[1] = "-m";
    words[2] = "eft";
    memcpy(&words[3], argv, argc * sizeof *argv);
    words[argc + 3] = NULL;
    execvp(words[0], words);
    return complain(EXIT_FAILURE, "cannot start %s: %s; set EFT_PYTHON to a Python that has eft-lang installed",
                    words[0], strerror(errno));
}

int run_command(int argc, char **argv)
{
    static const struct option options[] = {{"device", required_argument, NULL, 'd'}, {0}};

    /* What follows the file is the program's own. */
    for (int option; (option = getopt_long(argc, argv, "+:", options, NULL)) != -1;) {
        eft_device *device;
        if (option != 'd')
            return complain_of_option(option, argv);
        if (eft_device_open(optarg, &device) != EFT_OK)
            return complain(EXIT_USAGE, "--device: %s", eft_error_message());
        setenv("EFT_DEVICE", optarg, true);
    }
    if (optind == argc)
        return complain(EXIT_USAGE, "name a file to run, as in `eft run script.py`");
    const char *extension = strrchr(argv[optind], '.');
    if (extension && !strcmp(extension, ".cu"))
        return run_cuda(argv + optind);
    if (extension && (!strcmp(extension, ".c") || !strcmp(extension, ".cc") || !strcmp(extension, ".cpp")))
        return complain(EXIT_USAGE, "a CUDA program's name must end in .cu; rename %s, or build it with `eft nvcc`",
                        argv[optind]);
    return run_python(argc - optind, argv + optind);
}
