/* Questions about parsed PTX, and messages that point into it and into the source that it came from. */
#include "ptx/ptx.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_LINE_SHOWN = 240, MAX_CALLERS_SHOWN = 8 };

const PtxTypeInfo ptx_types[] = {
#define X(id, name, bits, class, half) {name, bits, class, PTX_##half},
    PTX_TYPES(X)
#undef X
        {NULL}};

bool ptx_is(const PtxInstruction *instruction, const char *name)
{
    return !strcmp(instruction->name, name);
}

bool ptx_has(const PtxInstruction *instruction, const char *modifier)
{
    for (uint32_t i = 0; i < instruction->modifier_count; i++)
        if (!strcmp(instruction->modifiers[i], modifier))
            return true;
    return false;
}

int ptx_word_index(const char *list, const char *word)
{
    for (int index = 0; *list; index++) {
        size_t length = strcspn(list, " ");
        if (!strncmp(list, word, length) && !word[length])
            return index;
        list += length + (list[length] == ' ');
    }
    return -1;
}

static void add_line(Text *out, const char *line)
{
    if (!strncmp(line, "\xef\xbb\xbf", 3))
        line += 3;
    line += strspn(line, " \t");
    size_t length = strcspn(line, "\r\n");
    text_append(out, line, MIN(length, MAX_LINE_SHOWN));
}

/* Adds nothing unless `path` is an ordinary file with such a line. */
static void add_source_line(Text *out, const char *path, uint32_t number)
{
    struct stat status;
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    char line[2 * MAX_LINE_SHOWN];
    int c = 0;

    if (!file)
        return;
    while (number > 1 && (c = getc(file)) != EOF)
        number -= c == '\n';
    bool found = c != EOF && fgets(line, sizeof line, file);
    fclose(file);
    if (found) {
        text_add(out, "\n    ");
        add_line(out, line);
    }
}

static const char *path_of(const PtxModule *module, const PtxOrigin *origin)
{
    for (uint32_t i = 0; origin && origin->line && i < module->files.count; i++)
        if (module->files.items[i].number == origin->file)
            return module->files.items[i].path;
    return NULL;
}

static bool is_toolkit_header(const char *path)
{
    return path && strstr(path, "/include/") && (strstr(path, "cuda") || strstr(path, "nvidia"));
}

void ptx_describe(Text *out, const PtxModule *module, uint32_t line, const PtxOrigin *origin, const char *kind,
                  const char *message)
{
    const char *text = module->text, *path;

    for (uint32_t n = 1; n < line && strchr(text, '\n'); n++)
        text = strchr(text, '\n') + 1;
    while (origin && origin->inlined_at && is_toolkit_header(path_of(module, origin)))
        origin = origin->inlined_at;
    if (!origin || !path_of(module, origin)) {
        text_format(out, "PTX line %u: %s: %s\n    ", line, kind, message);
        add_line(out, text);
        return;
    }
    for (int shown = 0; shown <= MAX_CALLERS_SHOWN && origin && (path = path_of(module, origin)); shown++) {
        if (shown)
            text_format(out, "\n%s:%u: note: called from here", path, origin->line);
        else
            text_format(out, "%s:%u: %s: %s", path, origin->line, kind, message);
        add_source_line(out, path, origin->line);
        origin = origin->inlined_at;
    }
    text_format(out, "\nPTX line %u: ", line);
    add_line(out, text);
}

void ptx_fail(Job *job, const PtxModule *module, const PtxInstruction *at, const char *format, ...)
{
    Text out = {job};
    va_list arguments;

    va_start(arguments, format);
    const char *message = job_vformat(job, format, arguments);
    va_end(arguments);
    ptx_describe(&out, module, at->line, at->origin, "error", message);
    fail(job, EFT_COMPILE_ERROR, "%s", out.chars);
}
