/* PTX's integer operations, for generated C. `n` is the width in bits, and operands arrive extended to their
 * parameter's type by their own signedness; the caller keeps the low `n` bits of a result. */
typedef __UINT8_TYPE__ u8;
typedef __UINT16_TYPE__ u16;
typedef __UINT32_TYPE__ u32;
typedef __UINT64_TYPE__ u64;
typedef unsigned __int128 u128;
typedef __INT8_TYPE__ s8;
typedef __INT16_TYPE__ s16;
typedef __INT32_TYPE__ s32;
typedef __INT64_TYPE__ s64;
typedef __int128 s128;

static inline u64 ones(u32 n)
{
    return n >= 64 ? ~(u64)0 : ((u64)1 << n) - 1;
}

static inline u32 least(u32 a, u32 b)
{
    return a < b ? a : b;
}

static inline s128 clamp(s128 a, s128 low, s128 high)
{
    return a < low ? low : a > high ? high : a;
}

static inline u64 saturate(s128 a, u32 n, int is_signed)
{
    return (u64)(is_signed ? clamp(a, -(s128)ones(n - 1) - 1, ones(n - 1)) : clamp(a, 0, ones(n)));
}

/* The low n bits of a, sign-extended if is_signed. */
static inline s64 extend(u64 a, u32 n, int is_signed)
{
    return n && is_signed && a >> (n - 1) & 1 ? (s64)(a | ~ones(n)) : (s64)(a & ones(n));
}

static inline u32 bit_width(u64 a)
{
    return a ? 64 - __builtin_clzll(a) : 0;
}

static inline u64 reverse_bits(u64 a, u32 n)
{
    a = (a & 0x5555555555555555) << 1 | (a >> 1 & 0x5555555555555555);
    a = (a & 0x3333333333333333) << 2 | (a >> 2 & 0x3333333333333333);
    a = (a & 0x0f0f0f0f0f0f0f0f) << 4 | (a >> 4 & 0x0f0f0f0f0f0f0f0f);
    return __builtin_bswap64(a) >> (64 - n);
}

/* The position of the highest bit that is not a sign, or the shift that brings it to the top; -1 if there is none. */
static inline u32 find_top_bit(u64 a, u32 n, int is_signed, int as_shift)
{
    u32 width = bit_width(is_signed && (s64)a < 0 ? ~a : a);
    return as_shift && width ? n - width : width - 1;
}

/* The position of the offset-th set bit from `base`, counting downwards if the offset is negative. */
static inline u32 find_nth_bit(u32 mask, u32 base, s32 offset)
{
    s32 step = offset < 0 ? -1 : 1;

    if (!offset)
        return base < 32 && mask >> base & 1 ? base : ~0u;
    for (; base < 32; base += step)
        if (mask >> base & 1 && !(offset -= step))
            return base;
    return ~0u;
}

/* Only the 32-bit forms of the field operations take their position and length modulo 256. */
static inline u32 field_operand(u32 a, u32 n)
{
    return n == 32 ? a & 255 : a;
}

static inline u64 extract_field(u64 a, u32 position, u32 length, u32 n, int is_signed)
{
    position = field_operand(position, n), length = field_operand(length, n);
    u64 shifted = is_signed ? (u64)((s64)a >> least(position, 63)) : position < 64 ? a >> position : 0;
    return extend(shifted, least(length, 64), is_signed);
}

static inline u64 insert_field(u64 a, u64 b, u32 position, u32 length, u32 n)
{
    position = field_operand(position, n), length = field_operand(length, n);
    return position >= n ? b : b ^ ((b ^ a << position) & ones(length) << position);
}

static inline u32 truth_table(u32 a, u32 b, u32 c, u32 table)
{
#define ROW(i) (table >> (i)&1 ? ((i)&4 ? a : ~a) & ((i)&2 ? b : ~b) & ((i)&1 ? c : ~c) : 0)
    return ROW(0) | ROW(1) | ROW(2) | ROW(3) | ROW(4) | ROW(5) | ROW(6) | ROW(7);
#undef ROW
}

/* A nibble of `selector` picks one of the eight bytes of b:a, or with its top bit set, that byte's sign. */
static inline u32 permuted_byte(u32 a, u32 b, u32 selector)
{
    u32 byte = (selector & 4 ? b : a) >> 8 * (selector & 3) & 255;
    return selector & 8 ? (byte >> 7) * 255 : byte;
}

static inline u32 permute(u32 a, u32 b, u32 selector)
{
    return permuted_byte(a, b, selector) | permuted_byte(a, b, selector >> 4) << 8 |
           permuted_byte(a, b, selector >> 8) << 16 | permuted_byte(a, b, selector >> 12) << 24;
}

/* `selectors` holds the four that the low bits of c choose from. */
static inline u32 permute_by_mode(u32 a, u32 b, u32 c, u64 selectors)
{
    return permute(a, b, (u32)(selectors >> 16 * (c & 3)));
}

/* The n-bit elements of a, times the low bytes of b. */
static inline u32 dot_product(u32 a, u32 n, int a_is_signed, u32 b, int b_is_signed)
{
    u32 sum = 0;

    for (u32 i = 0; i < 32 / n; i++)
        sum += (u32)(extend(a >> n * i, n, a_is_signed) * extend(b >> 8 * i, 8, b_is_signed));
    return sum;
}

static inline u32 byte_differences(u32 a, u32 b, int is_signed, int summed)
{
    u32 result = 0;

    for (u32 at = 0; at < 32; at += 8) {
        s64 difference = extend(a >> at, 8, is_signed) - extend(b >> at, 8, is_signed);
        result += (u32)(difference < 0 ? -difference : difference) << (summed ? 0 : at);
    }
    return result;
}
