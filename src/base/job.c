#include "base/job.h"

#include "base/float_mode.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 16, CHUNK_SIZE = 64 << 10, MEMORY_LIMIT = 1 << 30 };

typedef struct Chunk {
    _Alignas(ALIGNMENT) struct Chunk *previous;
} Chunk;

eft_status job_run(Job *job, void (*work)(Job *, void *), void *argument)
{
    jmp_buf escape, *outer = job->escape;
    volatile uint64_t callers_mode = swap_float_mode(STANDARD_FLOAT_MODE);

    job->escape = &escape;
    if (setjmp(escape) == 0) {
        work(job, argument);
        job->status = EFT_OK;
    }
    job->escape = outer;
    swap_float_mode(callers_mode);
    return job->status;
}

void job_free(Job *job)
{
    for (Chunk *chunk = job->chunks, *previous; chunk; chunk = previous) {
        previous = chunk->previous;
        free(chunk);
    }
    *job = (Job){0};
}

void fail(Job *job, eft_status status, const char *format, ...)
{
    char *message;
    va_list arguments;

    /* Not in the job's memory, whose running out is one of the failures. */
    va_start(arguments, format);
    if (vasprintf(&message, format, arguments) < 0)
        message = NULL;
    va_end(arguments);
    job->status = set_error(status, "%s", message ? message : "out of memory");
    free(message);
    longjmp(*job->escape, 1);
}

static char *add_chunk(Job *job, size_t size)
{
    if (size > MEMORY_LIMIT - job->reserved)
        fail(job, EFT_OUT_OF_MEMORY, "compiling this kernel takes over %d MiB; unroll less, or use smaller tiles",
             MEMORY_LIMIT >> 20);
    Chunk *chunk = malloc(sizeof *chunk + size);
    if (!chunk)
        fail(job, EFT_OUT_OF_MEMORY, "out of memory while compiling");
    chunk->previous = job->chunks;
    job->chunks = chunk;
    job->reserved += size;
    return (char *)(chunk + 1);
}

static void *reserve(Job *job, size_t size)
{
    if (size > CHUNK_SIZE / 4)
        return add_chunk(job, size);
    size = round_up(MAX(size, 1), ALIGNMENT);
    if (size > (size_t)(job->limit - job->next)) {
        job->next = add_chunk(job, CHUNK_SIZE);
        job->limit = job->next + CHUNK_SIZE;
    }
    job->next += size;
    return job->next - size;
}

void *job_allocate(Job *job, size_t count, size_t size)
{
    size_t total;

    if (__builtin_mul_overflow(count, size, &total))
        total = SIZE_MAX;
    return memset(reserve(job, total), 0, total);
}

void *job_copy(Job *job, const void *bytes, size_t size)
{
    void *copy = reserve(job, size);
    return size ? memcpy(copy, bytes, size) : copy;
}

void *job_grow(Job *job, const void *items, uint32_t *capacity, size_t size)
{
    size_t old = *capacity, grown = MAX(2 * old, 8);
    void *larger = reserve(job, grown * size);

    *capacity = (uint32_t)grown;
    return old ? memcpy(larger, items, old * size) : larger;
}

char *job_string(Job *job, const char *start, size_t length)
{
    return memcpy(job_allocate(job, length + 1, 1), start, length);
}

char *job_vformat(Job *job, const char *format, va_list arguments)
{
    char short_text[128];
    va_list again;

    va_copy(again, arguments);
    size_t size = (size_t)vsnprintf(short_text, sizeof short_text, format, again) + 1;
    va_end(again);
    if (size <= sizeof short_text)
        return job_copy(job, short_text, size);
    char *text = reserve(job, size);
    vsnprintf(text, size, format, arguments);
    return text;
}

char *job_format(Job *job, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = job_vformat(job, format, arguments);
    va_end(arguments);
    return text;
}
