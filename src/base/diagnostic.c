/* Messages that point into the user's source. */
#include "base/text.h"

#include <string.h>

/* A runaway recursion has hundreds of callers, all alike. */
enum { MAX_CALLERS_SHOWN = 8 };

Loc job_place(Job *job, Place place)
{
    PUSH(job, job->places, place);
    return job->places.count;
}

const Place *user_place(const Job *job, Loc loc)
{
    while (loc && job->places.items[loc - 1].source->is_library)
        loc = job->places.items[loc - 1].caller;
    return loc ? &job->places.items[loc - 1] : NULL;
}

static bool starts_character(char byte)
{
    return (byte & 0xc0) != 0x80;
}

static void describe_place(Text *out, const Place *place, const char *kind, const char *message)
{
    const char *text = place->source->text, *at = text + place->offset, *line = at;
    int column = 1;

    for (; line > text && line[-1] != '\n' && line[-1] != '\r'; line--)
        column += starts_character(line[-1]);
    text_format(out, "%s:%u:%d: %s: %s\n", place->source->path, place->line, column, kind, message);
    text_append(out, line, strcspn(line, "\r\n"));
    text_add(out, "\n");
    /* Copying the tabs keeps the caret in place at any tab width. */
    for (; line < at; line++)
        if (starts_character(*line))
            text_add(out, *line == '\t' ? "\t" : " ");
    text_add(out, "^");
}

char *describe_error(Job *job, Loc loc, const char *message)
{
    const Place *place = user_place(job, loc);
    Text out = {job};

    if (!place)
        return job_format(job, "error: %s", message);
    describe_place(&out, place, "error", message);
    for (int shown = 0; shown < MAX_CALLERS_SHOWN && (place = user_place(job, place->caller)); shown++) {
        text_add(&out, "\n");
        describe_place(&out, place, "note", "called from here");
    }
    return out.chars;
}

void fail_at(Job *job, Loc loc, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    const char *message = job_vformat(job, format, arguments);
    va_end(arguments);
    fail(job, EFT_COMPILE_ERROR, "%s", describe_error(job, loc, message));
}
