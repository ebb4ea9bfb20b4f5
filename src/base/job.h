/* A job is one compilation: its memory, the places in its sources, and the way out when it fails.
 * Memory lasts as long as the job and a failure unwinds to job_run, so compiler code has no clean-up paths. */
#pragma once

#include "base/status.h"
#include "base/util.h"

#include <setjmp.h>

typedef struct Source {
    const char *path;
    const char *text;
    int first_line;  /* the line number of the text's start */
    bool is_library; /* Eft's own: messages name the user's call instead */
} Source;

/* An index into the job's places. 0 is nowhere. */
typedef uint32_t Loc;

typedef struct Place {
    const Source *source;
    uint32_t offset; /* in bytes into the text */
    uint32_t line;
    Loc caller; /* the call that this code was inlined into */
} Place;

/* A growing array in a job's memory. Growth leaves the old items readable where they were. */
#define LIST(type) \
    struct { \
        type *items; \
        uint32_t count, capacity; \
    }

/* A zeroed Job is ready for job_run. */
typedef struct Job {
    struct Chunk *chunks;
    char *next, *limit;
    size_t reserved;
    LIST(Place) places;
    jmp_buf *escape;
    eft_status status;
} Job;

/* Calls `work`, and returns what it failed with or EFT_OK. All that may fail or allocate happens inside one of these.
 * A job may be run again, also from within itself; its memory stays until job_free. */
eft_status job_run(Job *job, void (*work)(Job *, void *), void *argument);
void job_free(Job *job);

/* Zeroed, and aligned to 16. */
void *job_allocate(Job *job, size_t count, size_t size) __attribute__((returns_nonnull));
void *job_copy(Job *job, const void *bytes, size_t size) __attribute__((returns_nonnull));
char *job_string(Job *job, const char *start, size_t length) __attribute__((returns_nonnull));
char *job_format(Job *job, const char *format, ...) PRINTF_LIKE(2, 3) __attribute__((returns_nonnull));
char *job_vformat(Job *job, const char *format, va_list arguments) PRINTF_LIKE(2, 0) __attribute__((returns_nonnull));
void *job_grow(Job *job, const void *items, uint32_t *capacity, size_t size) __attribute__((returns_nonnull));

#define NEW(job, type) ((type *)job_allocate(job, 1, sizeof(type)))
#define NEW_ARRAY(job, type, count) ((type *)job_allocate(job, count, sizeof(type)))

/* The item is computed first, so computing it may itself push to the list. */
#define PUSH(job, list, ...) \
    do { \
        __typeof__(*(list).items) item_ = (__VA_ARGS__); \
        if ((list).count == (list).capacity) \
            (list).items = job_grow(job, (list).items, &(list).capacity, sizeof(__typeof__(item_))); \
        (list).items[(list).count++] = item_; \
    } while (0)

Loc job_place(Job *job, Place place);
/* The innermost place at `loc` that is in the user's own source; NULL if there is none. */
const Place *user_place(const Job *job, Loc loc);
/* "file:line:column: error: message", the line, a caret, and the calls that led there. */
char *describe_error(Job *job, Loc loc, const char *message);

_Noreturn void fail(Job *job, eft_status status, const char *format, ...) PRINTF_LIKE(3, 4);
/* Fails with EFT_COMPILE_ERROR. The message gives the values found and a way forward. */
_Noreturn void fail_at(Job *job, Loc loc, const char *format, ...) PRINTF_LIKE(3, 4);
/* For what Eft's own code guarantees. */
#define EXPECT(job, condition) \
    ((condition) ? (void)0 \
                 : fail(job, EFT_COMPILE_ERROR, "internal error, please report: %s in %s", #condition, __func__))
