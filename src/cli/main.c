/* The eft command: finds the subcommand, and holds what all of them share. */
#include "cli.h"

#include <errno.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int help_command(int argc, char **argv);
static int version_command(int argc, char **argv);

static const struct Command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary, *usage;
} commands[] = {
    {"run", run_command, "Run a Python program with Eft answering `import triton`, or a CUDA program",
     "eft run [--device DEVICE] FILE [ARGUMENTS]\n\n"
     "  --device DEVICE  where launches on host arrays run: cpu, or sim for the GPU's code on the CPU.\n"
     "                   A .cu file runs on cuda if there is a GPU, and otherwise on cpu.\n"},
    {"nvcc", nvcc_command, "Build a CUDA program that runs on the CPU",
     "eft nvcc ARGUMENTS\n\n"
     "Takes the arguments of NVIDIA's nvcc, as in `make NVCC=\"eft nvcc\"`.\n"},
    {"show", show_command, "Print the IR, C or PTX of a kernel",
     "eft show [--ir | --c | --ptx] FILE --signature SIGNATURE [OPTIONS]\n"
     "eft show [--ir | --c | --ptx] FILE [-- ARGUMENTS]\n\n"
     "With a signature, compiles one kernel and runs nothing. Without, runs the file and\n"
     "prints each kernel that it compiles.\n\n"
     "  --ir, --c, --ptx         the tile IR, the code for the CPU, or the code for a GPU\n"
     "  -s, --signature TEXT     a type or a constant for each parameter: \"*fp32:16,i32,1024\"\n"
     "  -n, --kernel-name NAME   needed if the file has several kernels\n"
     "  --arch NAME              the GPU to generate PTX for, as sm_80\n"
     "  -w, --num-warps N\n"
     "  --num-stages N\n"},
    {"info", info_command, "List the devices, the compilers and the cache", "eft info\n"},
    {"help", help_command, "Describe a command", "eft help [COMMAND]\n"},
    {"version", version_command, "Print Eft's version", "eft version\n"},
    {0},
};

int complain(int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("eft: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    return status;
}

int complain_of_library(void)
{
    fprintf(stderr, "%s\n", eft_error_message());
    return EXIT_FAILURE;
}

int complain_of_option(int option, char **argv)
{
    if (option == ':')
        return complain(EXIT_USAGE, "%s needs a value; see `eft help %s`", argv[optind - 1], argv[0]);
    char letter[] = {'-', (char)optopt, 0};
    bool is_long = strncmp(argv[optind - 1], "--", 2) == 0;
    return complain(EXIT_USAGE, "unknown option %s; see `eft help %s`", is_long ? argv[optind - 1] : letter, argv[0]);
}

char *read_file(const char *path)
{
    char *text = NULL;
    size_t capacity = 0;
    FILE *file = fopen(path, "re");
    ssize_t length = file ? getdelim(&text, &capacity, '\0', file) : -1;
    const char *problem = !file || ferror(file) ? strerror(errno)
                          : length <= 0         ? "it is empty"
                          : !text[length - 1]   ? "it is not UTF-8 text"
                                                : NULL;
    if (file)
        fclose(file);
    if (!problem)
        return text;
    complain(0, "cannot read %s: %s", path, problem);
    free(text);
    return NULL;
}

static bool asks_for_help(const char *word)
{
    return !strcmp(word, "--help") || !strcmp(word, "-h");
}

static const struct Command *find_command(const char *word)
{
    const char *name = asks_for_help(word) ? "help" : !strcmp(word, "--version") ? "version" : word;
    for (const struct Command *command = commands; command->name; command++)
        if (!strcmp(command->name, name))
            return command;
    complain(0, "there is no command '%s'; see `eft help`", word);
    return NULL;
}

static int describe(const struct Command *command)
{
    printf("%s.\n\n%s", command->summary, command->usage);
    return EXIT_SUCCESS;
}

static int help_command(int argc, char **argv)
{
    if (argc > 1) {
        const struct Command *command = find_command(argv[1]);
        return command ? describe(command) : EXIT_USAGE;
    }
    puts("Eft runs Triton kernels on NVIDIA GPUs and on CPUs.\n\neft COMMAND [ARGUMENTS]\n");
    for (const struct Command *command = commands; command->name; command++)
        printf("  %-9s%s\n", command->name, command->summary);
    return EXIT_SUCCESS;
}

static int version_command(int argc, char **argv)
{
    if (argc > 1)
        return complain(EXIT_USAGE, "%s takes no arguments", argv[0]);
    printf("eft %s\n", eft_version());
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return help_command(argc, argv);
    const struct Command *command = find_command(argv[1]);
    if (!command)
        return EXIT_USAGE;
    int status = argc == 3 && asks_for_help(argv[2]) ? describe(command) : command->run(argc - 1, argv + 1);
    if (fflush(stdout) != 0 || ferror(stdout))
        return complain(EXIT_FAILURE, "cannot write the output: %s", strerror(errno));
    return status;
}
