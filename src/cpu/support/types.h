/* Every vector has LANES lanes, so one of 64-bit elements takes two registers: its halves. */
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

#define VECTOR(name, type, lanes) typedef type name __attribute__((vector_size(sizeof(type) * (lanes))))
VECTOR(vi8, i8, LANES);
VECTOR(vi16, i16, LANES);
VECTOR(vi32, i32, LANES);
VECTOR(vu8, u8, LANES);
VECTOR(vu16, u16, LANES);
VECTOR(vu32, u32, LANES);
VECTOR(vf32, f32, LANES);
VECTOR(hi32, i32, LANES / 2);
VECTOR(hu32, u32, LANES / 2);
VECTOR(hf32, f32, LANES / 2);

/* GCC keeps a vector that is wider than a register in memory, but not a pair. */
#define PAIR(type) \
    VECTOR(h##type, type, LANES / 2); \
    typedef struct { \
        h##type low, high; \
    } v##type
PAIR(i64);
PAIR(u64);
PAIR(f64);

/* A bit for each lane with AVX-512; otherwise lanes of all ones or all zeros. */
#if LANES == 16
typedef u16 vmask;
#else
typedef vi32 vmask;
#endif

typedef struct Storage {
    u64 begin, end;
} Storage;

/* Clang keeps 512-bit vectors whole only in functions that say they need them. */
#ifdef __clang__
#define INLINE static inline __attribute__((always_inline, min_vector_width(LANES * 32)))
#else
#define INLINE static inline __attribute__((always_inline))
#endif
#define OUTLINED static __attribute__((noinline))
#define COLD static __attribute__((noinline, cold))
