/* The eft command. Each subcommand takes its own words, with its name in argv[0], and returns the exit status. */
#pragma once

#include "eft.h"

enum { EXIT_USAGE = 2 };

/* Prints "eft: MESSAGE" on standard error, and gives `status` back. */
int complain(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Prints the library's latest failure, and returns EXIT_FAILURE. */
int complain_of_library(void);
/* For what getopt_long returns, given a leading ':', after an unknown option or one without its value. */
int complain_of_option(int option, char **argv);

/* The whole of a file, for the caller to free. NULL after a complaint. */
char *read_file(const char *path);

/* A value for each entry of "*fp32:16,i32,1024", for the caller to free. They point into `text`, which is cut up.
 * NULL after a complaint. */
eft_value *read_signature_option(char *text, size_t *count);

/* Replaces this process with the Python program argv[0], run under Eft. Returns only if that fails. */
int run_python(int argc, char **argv);
/* Likewise for the CUDA program argv[0], which it builds first. */
int run_cuda(char **argv);
/* The path of NVIDIA's compiler, or NULL. */
char *find_nvcc(void);

int run_command(int argc, char **argv);
int nvcc_command(int argc, char **argv);
int show_command(int argc, char **argv);
int info_command(int argc, char **argv);
