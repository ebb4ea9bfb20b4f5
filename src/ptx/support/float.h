/* PTX's floating-point operations, for generated C. Follows integer.h.
 *
 * Registers hold bits: T_value reads them as a number, and T_bits rounds a number to nearest and gives its bits, with
 * the GPU's one NaN. Formats narrower than f32 compute in f32, which has over twice their precision, so that rounding
 * twice does no harm. Other roundings go through "round to odd" in a wider format, which keeps all that a later
 * rounding needs to know. */
typedef float f32;
typedef double f64;

enum { TO_NEAREST, TO_ZERO, DOWNWARD, UPWARD, TIES_AWAY };

#define REINTERPRET(from, to, x) \
    (((union { \
         from a; \
         to b; \
     }){x}) \
         .b)
#define F64_SIGN ((u64)1 << 63)
#define F64_QUIET ((u64)1 << 51)

static inline f32 f32_value(u32 a)
{
    return REINTERPRET(u32, f32, a);
}

static inline f64 f64_value(u64 a)
{
    return REINTERPRET(u64, f64, a);
}

/* For where nothing can tell one NaN from another. */
static inline u32 f32_raw(f32 a)
{
    return REINTERPRET(f32, u32, a);
}

static inline u64 f64_raw(f64 a)
{
    return REINTERPRET(f64, u64, a);
}

static inline u32 f32_bits(f32 a)
{
    return a != a ? 0x7fffffff : REINTERPRET(f32, u32, a);
}

/* Double precision passes on a NaN among its operands: b before c, and c before a. */
static inline u64 f64_bits(f64 result, f64 a, f64 b, f64 c)
{
    if (__builtin_expect(result == result, 1))
        return f64_raw(result);
    return F64_QUIET | (b != b ? f64_raw(b) : c != c ? f64_raw(c) : a != a ? f64_raw(a) : (u64)0xfff << 52);
}

/* Rounds to the format with `precision` stored fraction bits, this exponent bias and these bits for infinity. */
static inline u32 narrow(f64 a, int mode, int precision, int bias, u32 infinity, u32 sign_bit)
{
    u64 bits = f64_raw(a), magnitude = bits & ~F64_SIGN;
    u32 sign = bits >> 63 ? sign_bit : 0;

    if (magnitude >> 52 == 0x7ff)
        return a != a ? sign_bit - 1 : sign | infinity;
    int exponent = (int)(magnitude >> 52) - 1023 + bias, outward = mode == (sign ? DOWNWARD : UPWARD);
    u32 shift = least(52 - precision + (exponent < 1 ? 1 - exponent : 0), 63);
    u64 significand = (magnitude & ones(52)) | (u64)(magnitude >> 52 != 0) << 52;
    u64 kept = significand >> shift, rest = significand & ones(shift), half = (u64)1 << (shift - 1);

    kept += mode == TO_NEAREST ? rest + (kept & 1) > half : mode == TIES_AWAY ? rest >= half : outward && rest;
    kept += (u64)(exponent < 1 ? 0 : exponent - 1) << precision;
    return sign | (kept < infinity ? (u32)kept : infinity - !(outward || mode == TO_NEAREST || mode == TIES_AWAY));
}

/* A NaN that is narrowed from f64 keeps its sign and the top of its payload. */
static inline u32 with_payload(u32 rounded, f64 a, int precision)
{
    u32 payload = (u32)(f64_raw(a) >> (52 - precision) | ~ones(precision - 1));
    return a == a ? rounded : (rounded & payload) | (f64_raw(a) & F64_SIGN ? rounded + 1 : 0);
}

static inline u32 f32_rounded(f64 a, int mode)
{
    return narrow(a, mode, 23, 127, 0x7f800000, 0x80000000);
}

static inline u32 tf32_rounded(f64 a, int mode)
{
    return narrow(a, mode, 10, 127, 0x3fc00, 0x40000) << 13;
}

static inline u32 f16_rounded(f64 a, int mode)
{
    return narrow(a, mode, 10, 15, 0x7c00, 0x8000);
}

static inline u32 bf16_rounded(f64 a, int mode)
{
    return narrow(a, mode, 7, 127, 0x7f80, 0x8000);
}

static inline u32 e5m2_rounded(f64 a, int mode)
{
    return narrow(a, mode, 2, 15, 0x7c, 0x80);
}

static inline u32 e4m3_rounded(f64 a, int mode)
{
    return narrow(a, mode, 3, 7, 0x7f, 0x80);
}

/* Adding 0.5 rounds a subnormal result to a multiple of 2^-24, and leaves that multiple in the low bits. */
static inline u32 f16_bits(f32 a)
{
    u32 magnitude = f32_raw(a) & 0x7fffffff;
    u32 subnormal = f32_raw(f32_value(magnitude) + 0.5f) & 0x7ff;
    u32 normal = least((magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13, 0x7c00);
    return a != a ? 0x7fff : (f32_raw(a) >> 16 & 0x8000) | (magnitude < 0x38800000 ? subnormal : normal);
}

static inline u32 bf16_bits(f32 a)
{
    return a != a ? 0x7fff : (f32_raw(a) + 0x7fff + (f32_raw(a) >> 16 & 1)) >> 16;
}

static inline f32 f16_value(u32 a)
{
    u32 magnitude = a & 0x7fff, normal = (magnitude << 13) + (magnitude < 0x7c00 ? 0x38000000 : 0x70000000);
    return f32_value((a & 0x8000) << 16 | (magnitude < 0x400 ? f32_raw((f32)(s32)magnitude * 0x1p-24f) : normal));
}

static inline f32 bf16_value(u32 a)
{
    return f32_value(a << 16);
}

static inline f32 tf32_value(u32 a)
{
    return f32_value(a & 0xffffe000);
}

static inline f32 e5m2_value(u32 a)
{
    return f16_value(a << 8);
}

static inline f32 e4m3_value(u32 a)
{
    return (a & 0x7f) == 0x7f ? __builtin_nanf("") : f16_value((a & 0x80) << 8 | (a & 0x7f) << 7) * 256;
}

/* Modifiers */

/* .ftz */
static inline u32 f32_flushed(u32 a)
{
    return a & 0x7f800000 ? a : a & 0x80000000;
}

static inline u32 f16_flushed(u32 a)
{
    return a & 0x7c00 ? a : a & 0x8000;
}

static inline u32 bf16_flushed(u32 a)
{
    return a & 0x7f80 ? a : a & 0x8000;
}

static inline u64 f64_flushed(u64 a)
{
    return a << 1 >> 53 ? a : a & F64_SIGN;
}

/* A result is also flushed if it reaches the least normal number only by the coarser rounding of subnormals. */
static inline u32 f32_underflowed(u32 a, f64 exact, int mode)
{
    return f32_flushed(a - (a << 1 == 0x1000000 && f32_rounded(2 * exact, mode) << 1 < 0x2000000));
}

static inline u32 f16_underflowed(u32 a, f64 exact, int mode)
{
    return f16_flushed(a - ((a & 0x7fff) == 0x400 && (f16_rounded(2 * exact, mode) & 0x7fff) < 0x800));
}

static inline f64 saturated(f64 a)
{
    return a > 1 ? 1 : a > 0 ? a : 0;
}

static inline f64 rectified(f64 a)
{
    return a <= 0 ? 0 : a;
}

static inline f64 limited(f64 a, f64 largest)
{
    return a > largest ? largest : a < -largest ? -largest : a;
}

/* Operations */

#define EXTREMES(type) \
    static inline type type##_min(type a, type b) \
    { \
        return a != a || b < a ? b : a == b ? type##_value(type##_raw(a) | type##_raw(b)) : a; \
    } \
    static inline type type##_max(type a, type b) \
    { \
        return a != a || b > a ? b : a == b ? type##_value(type##_raw(a) & type##_raw(b)) : a; \
    }
EXTREMES(f32)
EXTREMES(f64)

static inline f32 with_signs(f32 magnitude, f32 a, f32 b)
{
    return f32_value(f32_raw(magnitude) | ((f32_raw(a) ^ f32_raw(b)) & 0x80000000));
}

/* a + b, rounded to odd. An exact zero has the sign that `mode` gives it. */
static inline f64 odd_sum(f64 a, f64 b, int mode)
{
    f64 sum = a + b, b_part = sum - a, error = (a - (sum - b_part)) + (b - b_part);

    if (sum == 0)
        return mode == DOWNWARD ? -(-a - b) : sum;
    if (!(error < 0 || error > 0))
        return sum;
    return f64_value((f64_raw(sum) - ((error < 0) != (sum < 0))) | 1);
}

static inline f64 odd_integer(s128 a)
{
    u64 magnitude = (u64)(a < 0 ? -a : a), lost = magnitude >> 53 ? 0x7ff : 0;
    f64 value = (f64)((magnitude & ~lost) | (magnitude & lost ? 0x800 : 0));
    return a < 0 ? -value : value;
}

static inline f32 odd_single(f64 a)
{
    u32 bits = f32_rounded(a, TO_ZERO);
    return f32_value(bits | (f32_value(bits) != a));
}

static inline void set_rounding(int mode)
{
#if defined(__x86_64__)
    /* The default state, with the inexact flag up. Reading the old state or changing a flag costs ten times more. */
    static const u32 states[] = {0x1fa0, 0x7fa0, 0x3fa0, 0x5fa0};
    __asm__ volatile("ldmxcsr %0" : : "m"(states[mode]));
#elif defined(__aarch64__)
    extern int fesetround(int);
    static const int modes[] = {0, 0xc00000, 0x800000, 0x400000};
    fesetround(modes[mode]);
#endif
}

/* Nothing is wider than f64, so the processor's own rounding mode does the work. */
static inline f64 f64_directed(char operation, f64 a, f64 b, f64 c, int mode)
{
    volatile f64 x = a, y = b, z = c, result;

    set_rounding(mode);
    result = operation == '*'   ? x * y
             : operation == '/' ? x / y
             : operation == 'r' ? __builtin_sqrt(x)
                                : __builtin_fma(x, y, z);
    set_rounding(TO_NEAREST);
    return result;
}

static inline f64 integer_to_f64(s128 a, int mode)
{
    return f64_directed('f', (f64)(s64)(a >> 32), 0x1p32, (f64)(u32)a, a ? mode : TO_NEAREST);
}

/* `a` is already whole, or is to be truncated. */
static inline u64 float_to_integer(f64 a, u32 n, int is_signed, u64 for_nan)
{
    f64 limit = 2 * (f64)((u64)1 << (n - 1 - is_signed));

    if (a != a)
        return for_nan;
    if (a >= limit)
        return ones(n - is_signed);
    if (is_signed)
        return a <= -limit ? ~ones(n - 1) : (u64)(s64)a;
    return a <= 0 ? 0 : (u64)a;
}
