/* A support file is a comment, then one helper to a paragraph. A helper's name is the word before the first parenthesis
 * after its own comment. Leaving out the unused ones saves the C compiler's time and the reader's. */
#include "cpu/library.h"

#include <string.h>

typedef struct Helper {
    const char *text, *name;
    size_t name_length;
    bool is_linked;
} Helper;

static const char word_letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

static const char *past_comment(const char *text)
{
    return strncmp(text, "/*", 2) == 0 ? strstr(text, "*/") + 2 : text;
}

void library_add(Library *library, const char *path)
{
    for (const char *gap = strstr(embedded_file(path), "\n\n"); gap;) {
        const char *start = gap + 2, *end = strchr(past_comment(start), '('), *name = end;

        gap = strstr(start, "\n\n");
        while (strchr(word_letters, name[-1]))
            name--;
        char *text = job_string(library->job, start, gap ? (size_t)(gap + 1 - start) : strlen(start));
        PUSH(library->job, library->helpers, (Helper){text, name, (size_t)(end - name)});
    }
}

static Helper *find(const Library *library, const char *name, size_t length)
{
    for (uint32_t i = 0; i < library->helpers.count; i++) {
        Helper *helper = &library->helpers.items[i];
        if (helper->name_length == length && memcmp(helper->name, name, length) == 0)
            return helper;
    }
    return NULL;
}

bool library_has(const Library *library, const char *name)
{
    return find(library, name, strlen(name)) != NULL;
}

void library_link(Library *library, const char *code, Text *out)
{
    for (const char *at = code; *(at += strcspn(at, word_letters));) {
        size_t length = strspn(at, word_letters);
        Helper *helper = at[length] == '(' ? find(library, at, length) : NULL;

        at += length;
        if (helper && !helper->is_linked) {
            helper->is_linked = true;
            library_link(library, helper->text, out);
            text_format(out, "%s\n", helper->text);
        }
    }
}
