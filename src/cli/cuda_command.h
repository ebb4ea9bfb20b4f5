/* What the CUDA commands share. Each ends by becoming another program, so they free nothing and stop where they fail.
 */
#pragma once

#include "cli.h"

#include <stdlib.h>

#define die(...) exit(complain(EXIT_FAILURE, __VA_ARGS__))

/* Always ends with NULL, once it has a word. */
typedef struct Words {
    char **items;
    size_t count;
} Words;

void add_word(Words *words, char *word);
void add_words(Words *words, const Words *more);
char *format(const char *pattern, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
/* NULL, with errno set, if the file cannot be read. */
char *read_text(const char *path);
/* The Python package that this command belongs to. */
const char *package_folder(void);

/* A command whose one word is the path of nvcc. */
Words start_nvcc_command(void);
/* Adds `options`, changed so that the program runs on the CPU. */
void add_cpu_options(Words *command, const Words *options);
/* Gives `path` back if nvcc can take it. */
char *checked_path(char *path);
