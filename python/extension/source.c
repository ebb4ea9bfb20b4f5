/* Finds where a function ends in its file, without the milliseconds that importing Python's tokenizer takes. The text
 * has already been compiled by Python, so it is enough to follow strings, brackets and indentation. */
#include "extension.h"

static const char *skip_string(const char *at)
{
    size_t quotes = at[1] == at[0] && at[2] == at[0] ? 3 : 1;
    const char *opening = at;
    for (at += quotes; *at && strncmp(at, opening, quotes) != 0; at++)
        if (*at == '\\' && at[1])
            at++;
    return *at ? at + quotes : at;
}

/* Returns the start of the line after this logical one. */
static const char *skip_statement(const char *at)
{
    for (int depth = 0; *at;) {
        if (*at == '"' || *at == '\'') {
            at = skip_string(at);
        } else if (*at == '#') {
            at += strcspn(at, "\n");
        } else if (*at == '\n' && depth <= 0) {
            return at + 1;
        } else {
            depth += (strchr("([{", *at) != NULL) - (strchr(")]}", *at) != NULL);
            at += *at == '\\' && at[1] ? 2 : 1;
        }
    }
    return at;
}

/* Python refuses tabs and spaces mixed so that their widths matter, so counting characters orders the lines rightly. */
static size_t indentation(const char *line, const char **first)
{
    size_t width = 0;
    for (; *line == ' ' || *line == '\t' || *line == '\f'; line++)
        width = *line == '\f' ? 0 : width + 1;
    *first = line;
    return width;
}

static const char *find_end(const char *start)
{
    const char *first, *end = start;
    size_t margin = indentation(start, &first);
    bool is_in_body = false;
    for (const char *line = start; *line;) {
        size_t width = indentation(line, &first);
        bool is_blank = !*first || *first == '#' || *first == '\n';
        if (!is_blank && is_in_body && width <= margin)
            break;
        line = skip_statement(first);
        if (!is_blank) {
            is_in_body |= *first != '@';
            end = line;
        }
    }
    return end;
}

PyObject *cut_function(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *start;
    int first_line;
    if (!PyArg_ParseTuple(arguments, "si", &start, &first_line))
        return NULL;
    for (int line = 1; line < first_line && *start; line++) {
        start += strcspn(start, "\n");
        start += *start == '\n';
    }
    return PyUnicode_FromStringAndSize(start, find_end(start) - start);
}
