/* Small arithmetic that every folder uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* Visits the position of each set bit, lowest first. */
#define FOR_EACH_BIT(bit, set) \
    for (uint64_t rest_##bit = (set), bit; rest_##bit && (bit = trailing_zeros(rest_##bit), true); \
         rest_##bit &= rest_##bit - 1)

static inline bool is_power_of_two(uint64_t n)
{
    return n && !(n & (n - 1));
}

/* 64 for zero. */
static inline int trailing_zeros(uint64_t n)
{
    return n ? __builtin_ctzll(n) : 64;
}

/* The bits needed to write n: 0 for zero. */
static inline int bit_length(uint64_t n)
{
    return n ? 64 - __builtin_clzll(n) : 0;
}

static inline int count_ones(uint64_t n)
{
    return __builtin_popcountll(n);
}

static inline uint64_t low_mask(int bits)
{
    return bits >= 64 ? UINT64_MAX : (UINT64_C(1) << bits) - 1;
}

/* The bits of `value` that are in `set`, moved down next to each other. */
static inline uint32_t gather_bits(uint32_t value, uint32_t set)
{
    uint32_t packed = 0;

    FOR_EACH_BIT (bit, value & set)
        packed |= 1U << count_ones(set & low_mask((int)bit));
    return packed;
}

/* The reverse: the low bits of `packed`, moved up to the places in `set`. */
static inline uint32_t scatter_bits(uint32_t packed, uint32_t set)
{
    uint32_t value = 0;

    for (; packed; packed >>= 1, set &= set - 1)
        value |= packed & 1 ? set & -set : 0;
    return value;
}

static inline size_t round_up(size_t n, size_t multiple)
{
    return (n + multiple - 1) / multiple * multiple;
}

/* Not cryptographic: whoever looks something up by this also compares the whole key. */
uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed);
