/* The helpers in support/, of which a kernel's C takes only those that it uses. */
#pragma once

#include "base/text.h"

typedef struct Library {
    Job *job;
    LIST(struct Helper) helpers;
} Library;

/* Adds the helpers of an embedded file. Where two files define a name, the one added first counts. */
void library_add(Library *library, const char *path);
bool library_has(const Library *library, const char *name);
/* Appends the helpers that `code` needs, each after those that it needs itself. */
void library_link(Library *library, const char *code, Text *out);
