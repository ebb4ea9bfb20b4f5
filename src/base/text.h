/* Text that grows in a job's memory. Start with (Text){job}. */
#pragma once

#include "base/job.h"

typedef struct Text {
    Job *job;
    char *chars;
    size_t length, capacity;
} Text;

void text_append(Text *text, const char *chars, size_t length);
void text_add(Text *text, const char *string);
void text_format(Text *text, const char *format, ...) PRINTF_LIKE(2, 3);
void text_vformat(Text *text, const char *format, va_list arguments) PRINTF_LIKE(2, 0);

static inline const char *text_string(const Text *text)
{
    return text->chars ? text->chars : "";
}

/* `name` with all but ASCII letters, digits and underscores replaced, so that it is safe to write into C or PTX. */
char *plain_name(Job *job, const char *name);

/* `string` as a literal that C and PTX both read back exactly. */
char *quoted(Job *job, const char *string);

/* The text of a file that was built in, by its path under src/; NULL if there is none. */
const char *embedded_file(const char *path);
/* The path of each such file in turn, and then NULL. */
const char *embedded_path(size_t index);
