/* A locked addition costs ten plain ones, and far more when threads contend for it. Where a launch makes many more of
 * them than there are elements, each thread adds into zeros of its own, and passes on the totals at the end. Nothing in
 * the kernel can tell, since it neither reads them nor orders anything by them. Floats are grouped differently, in a
 * sum whose order was never fixed. */
#include "runtime/cpu_sums.h"

#include "runtime/pool.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_BYTES = 16 << 20, ADDITIONS_AN_ELEMENT = 4, LINE = 64 };

/* With room to keep the argument's alignment, which the code may rely on. */
static size_t room_for(const CpuArgument *value)
{
    return round_up(value->end - value->begin, LINE) + LINE;
}

int summing_threads(const CpuVariant *cpu, const CpuArgument *values, int64_t programs)
{
    double bytes = 0, elements = 1;

    for (size_t i = 0; i < cpu->sum_count; i++) {
        const CpuArgument *value = &values[cpu->sums[i].param];
        bytes += (double)(value->end - value->begin);
        elements += (double)(value->end - value->begin) / elem_size(cpu->sums[i].elem);
    }
    double most = (double)MIN(pool_threads(), programs);
    int threads = (int)MIN(most, cpu->additions * (double)programs / elements / ADDITIONS_AN_ELEMENT);
    return bytes <= MAX_BYTES && threads >= most / 4 ? threads : 0;
}

/* For floats -0, which leaves even a zero as it is. */
static uint64_t empty_sum(Elem elem)
{
    return is_float(elem) ? real_to_bits(elem, -0.0) : 0;
}

static char *first_element(const CpuArgument *value, size_t size)
{
    return (char *)(uintptr_t)round_up(value->begin, size);
}

static size_t element_count(const CpuArgument *value, size_t size)
{
    return (MAX(value->end, round_up(value->begin, size)) - round_up(value->begin, size)) / size;
}

CpuArgument *open_sums(const CpuVariant *cpu, const CpuArgument *values, size_t count)
{
    size_t start = round_up(count * sizeof *values, LINE), bytes = start;

    for (size_t i = 0; i < cpu->sum_count; i++)
        bytes += room_for(&values[cpu->sums[i].param]);
    CpuArgument *own = aligned_alloc(LINE, bytes);
    if (!own)
        return NULL;
    memcpy(own, values, count * sizeof *values);
    for (size_t i = 0; i < cpu->sum_count; i++) {
        CpuArgument *value = &own[cpu->sums[i].param];
        uint64_t shift = (uintptr_t)own + start - value->begin / LINE * LINE, empty = empty_sum(cpu->sums[i].elem);
        size_t size = elem_size(cpu->sums[i].elem), room = room_for(value);

        empty |= size == 4 ? empty << 32 : 0;
        for (size_t at = 0; at < room; at += sizeof empty)
            memcpy((char *)own + start + at, &empty, sizeof empty);
        *value = (CpuArgument){value->bits + shift, value->begin + shift, value->end + shift};
        start += room;
    }
    return own;
}

#define ADD_ALL(Bits, Number) \
    for (size_t at = 0; at < count; at++) { \
        if (((const Bits *)from)[at] == empty) \
            continue; \
        Number *target = (Number *)to + at, term, old, new; \
        memcpy(&term, from + at * sizeof term, sizeof term); \
        __atomic_load(target, &old, __ATOMIC_RELAXED); \
        do \
            new = old + term; \
        while (!__atomic_compare_exchange(target, &old, &new, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)); \
    }

/* Elements that were not added to are not touched. */
static void add_all(char *to, const char *from, size_t count, Elem elem)
{
    uint64_t empty = empty_sum(elem);

    if (elem == F32)
        ADD_ALL(uint32_t, float)
    else if (elem == F64)
        ADD_ALL(uint64_t, double)
    else if (elem_size(elem) == 4)
        ADD_ALL(uint32_t, uint32_t)
    else
        ADD_ALL(uint64_t, uint64_t)
}

void close_sums(const CpuVariant *cpu, const CpuArgument *values, const CpuArgument *own)
{
    for (size_t i = 0; i < cpu->sum_count; i++) {
        const CpuSum *sum = &cpu->sums[i];
        size_t size = elem_size(sum->elem);
        add_all(first_element(&values[sum->param], size), first_element(&own[sum->param], size),
                element_count(&own[sum->param], size), sum->elem);
    }
}
