#include "base/text.h"

#include <stdio.h>
#include <string.h>

/* Leaves room for `length` more characters and the terminator. */
static void make_room(Text *text, size_t length)
{
    if (text->length + length < text->capacity)
        return;
    text->capacity = MAX(2 * text->capacity, text->length + length + 256);
    text->chars = memcpy(job_allocate(text->job, text->capacity, 1), text_string(text), text->length);
}

void text_append(Text *text, const char *chars, size_t length)
{
    make_room(text, length);
    memcpy(text->chars + text->length, chars, length);
    text->length += length;
    text->chars[text->length] = '\0';
}

void text_add(Text *text, const char *string)
{
    text_append(text, string, strlen(string));
}

void text_vformat(Text *text, const char *format, va_list arguments)
{
    va_list again;

    make_room(text, 0);
    va_copy(again, arguments);
    size_t length = (size_t)vsnprintf(text->chars + text->length, text->capacity - text->length, format, again);
    va_end(again);
    if (text->length + length >= text->capacity) {
        make_room(text, length);
        vsnprintf(text->chars + text->length, length + 1, format, arguments);
    }
    text->length += length;
}

void text_format(Text *text, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    text_vformat(text, format, arguments);
    va_end(arguments);
}

char *plain_name(Job *job, const char *name)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    char *plain = job_string(job, name, strlen(name));

    for (char *at = plain; *(at += strspn(at, allowed));)
        *at = '_';
    return plain;
}

char *quoted(Job *job, const char *string)
{
    Text text = {job};

    text_add(&text, "\"");
    for (const unsigned char *at = (const unsigned char *)string; *at; at++)
        text_format(&text, *at < ' ' || *at > '~' || strchr("\"\\?", *at) ? "\\%03o" : "%c", *at);
    text_add(&text, "\"");
    return text.chars;
}

/* Written by cmake/embed.cmake; ends with a null path. */
extern const struct EmbeddedFile {
    const char *path, *text;
} embedded_files[];

const char *embedded_file(const char *path)
{
    const struct EmbeddedFile *file = embedded_files;

    while (file->path && strcmp(file->path, path) != 0)
        file++;
    return file->text;
}

const char *embedded_path(size_t index)
{
    return embedded_files[index].path;
}
