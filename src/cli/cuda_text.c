/* Strings, lists of words and files, for the CUDA commands. */
#include "cuda_command.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void add_word(Words *words, char *word)
{
    words->items = reallocarray(words->items, words->count + 2, sizeof word);
    if (!words->items)
        die("out of memory");
    words->items[words->count++] = word;
    words->items[words->count] = NULL;
}

void add_words(Words *words, const Words *more)
{
    for (size_t i = 0; i < more->count; i++)
        add_word(words, more->items[i]);
}

char *format(const char *pattern, ...)
{
    char *text;
    va_list arguments;

    va_start(arguments, pattern);
    if (vasprintf(&text, pattern, arguments) < 0)
        die("out of memory");
    va_end(arguments);
    return text;
}

char *read_text(const char *path)
{
    char *text = NULL;
    size_t capacity = 0;
    FILE *file = fopen(path, "re");

    if (!file)
        return NULL;
    if (getdelim(&text, &capacity, '\0', file) < 0)
        text = ferror(file) ? NULL : "";
    fclose(file);
    return text;
}

const char *package_folder(void)
{
    static char *folder;

    if (!folder) {
        if (!(folder = realpath("/proc/self/exe", NULL)))
            die("cannot find where Eft is installed: %s", strerror(errno));
        *strrchr(folder, '/') = '\0'; /* eft */
        *strrchr(folder, '/') = '\0'; /* bin */
    }
    return folder;
}
