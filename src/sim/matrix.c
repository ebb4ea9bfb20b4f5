/* The tensor-core instructions, once a whole warp has met. A fragment's table says where each lane's elements belong,
 * so one routine serves every shape and type. Sums are taken in f64, which is exact for the integer forms. */
#include "sim/running.h"

#include <string.h>

enum { MAX_ELEMENTS = 16 * 256, MAX_RESULTS = 256, STRIP = 8 };

static inline u64 get_element(const void *bytes, u32 bits, u64 index)
{
    u64 element = 0;

    memcpy(&element, (const u8 *)bytes + index * bits / 8, (bits + 7) / 8);
    return element >> (index * bits % 8) & ones(bits);
}

/* Elements narrower than a byte must be put in order. */
static inline void put_element(void *bytes, u32 bits, u64 index, u64 element)
{
    u8 *at = (u8 *)bytes + index * bits / 8;
    u32 shift = index * bits % 8;

    element = element << shift | (shift ? *at & ones(shift) : 0);
    memcpy(at, &element, (bits + 7) / 8);
}

static u32 elements_of(const Fragment *f)
{
    return f->words * 32 / ptx_types[f->type].bits;
}

/* Reads the fragment that starts at this word of each lane's mail. */
static void gather(const Thread *lanes, u32 word, const Fragment *f, f64 *matrix)
{
    const PtxTypeInfo *type = &ptx_types[f->type];
    const u16 *position = f->positions;
    u32 count = elements_of(f);

#define GATHER(bits, value) \
    for (u32 lane = 0; lane < WARP_SIZE; lane++) \
        for (u32 i = 0; i < count; i++) { \
            u64 x = get_element(lanes[lane].mail + word, bits, i); \
            matrix[*position++] = value; \
        }
    switch (f->type) {
    case PTX_E4M3: GATHER(8, e4m3_value(x)) break;
    case PTX_E5M2: GATHER(8, e5m2_value(x)) break;
    case PTX_F16: GATHER(16, f16_value(x)) break;
    case PTX_BF16: GATHER(16, bf16_value(x)) break;
    case PTX_TF32: GATHER(32, tf32_value(x)) break;
    case PTX_F32: GATHER(32, f32_value(x)) break;
    case PTX_F64: GATHER(64, f64_value(x)) break;
    default: GATHER(type->bits, extend(x, type->bits, type->class == PTX_SIGNED))
    }
#undef GATHER
}

static void scatter(Thread *lanes, const Fragment *f, const f64 *matrix, bool saturates)
{
    const u16 *position = f->positions;
    u32 count = elements_of(f);

    for (u32 lane = 0; lane < WARP_SIZE; lane++) {
        u32 *mail = lanes[lane].mail;
        for (u32 i = 0; i < count; i++) {
            f64 value = matrix[*position++];
            switch (f->type) {
            case PTX_F16: put_element(mail, 16, i, f16_rounded(value, TO_NEAREST)); break;
            case PTX_F32: mail[i] = f32_bits((f32)value); break;
            case PTX_F64: put_element(mail, 64, i, f64_raw(value)); break;
            default: mail[i] = (u32)float_to_integer(value, saturates ? 32 : 64, true, 0);
            }
        }
    }
}

static void multiply(Thread *lanes, const Site *site)
{
    const Fragment *f = site->fragments;
    u32 m = f[0].rows, k = f[0].columns, n = f[1].columns;
    f64 a[MAX_ELEMENTS], b[MAX_ELEMENTS], c[MAX_RESULTS];

    gather(lanes, 0, &f[0], a);
    gather(lanes, f[0].words, &f[1], b);
    gather(lanes, f[0].words + f[1].words, &f[2], c);
    for (u32 at = 0; at < m * n; at += STRIP) {
        const f64 *row = a + at / n * k, *column = b + at % n;
        f64 sums[STRIP];
        memcpy(sums, c + at, sizeof sums);
        for (u32 i = 0; i < k; i++, column += n) {
            if (site->mode == REDUCE_XOR) {
                for (u32 j = 0; j < STRIP; j++)
                    sums[j] += row[i] != column[j];
            } else {
#pragma GCC unroll 8
                for (u32 j = 0; j < STRIP; j++)
                    sums[j] += row[i] * column[j];
            }
        }
        memcpy(c + at, sums, sizeof sums);
    }
    scatter(lanes, &f[3], c, site->saturates);
}

/* wmma.load and wmma.store. All lanes give the same address and stride. */
static void move_fragment(Resident *r, Thread *lanes, const Site *site)
{
    const Fragment *f = site->fragments;
    u32 bits = ptx_types[f->type].bits, count = elements_of(f), stride = lanes->mail[2];
    u32 line_count = site->transposes ? f->columns : f->rows, line_size = f->rows * f->columns / line_count * bits / 8;
    u64 address = mail_address(lanes->mail);
    const u16 *position = f->positions;
    u8 *lines[MAX_FRAGMENT_LINES];

    for (u32 i = 0; i < line_count; i++)
        lines[i] = locate_access(
            r, lanes, site,
            (Access){site->space, address + (u64)i * stride * bits / 8, line_size, MIN(line_size, 16), site->writes});
    for (u32 lane = 0; lane < WARP_SIZE; lane++) {
        for (u32 i = 0; i < count; i++, position++) {
            u32 row = *position / f->columns, column = *position % f->columns;
            u8 *line = lines[site->transposes ? column : row];
            u32 along = site->transposes ? row : column;
            if (site->writes)
                put_element(line, bits, along, get_element(lanes[lane].mail + 3, bits, i));
            else
                put_element(lanes[lane].mail, bits, i, get_element(line, bits, along));
        }
    }
}

/* Between 8 rows of eight 16-bit elements and one word of each lane's mail. */
static void move_tile(Thread *lanes, u32 word, u8 *const *rows, bool transposes, bool to_rows)
{
    for (u32 lane = 0; lane < WARP_SIZE; lane++) {
        for (u32 half = 0; half < 2; half++) {
            u32 down = lane / 4, along = lane % 4 * 2 + half;
            u8 *in_row = transposes ? rows[along] + 2 * down : rows[down] + 2 * along;
            u8 *in_mail = (u8 *)&lanes[lane].mail[word] + 2 * half;
            memcpy(to_rows ? in_row : in_mail, to_rows ? in_mail : in_row, 2);
        }
    }
}

/* ldmatrix and stmatrix. Each lane in turn gives the address of one row. */
static void move_matrices(Resident *r, Thread *lanes, const Site *site)
{
    u64 addresses[WARP_SIZE];
    u8 *rows[8];

    for (int lane = 0; lane < WARP_SIZE; lane++)
        addresses[lane] = mail_address(lanes[lane].mail);
    for (int i = 0, lane = 0; i < site->mode; i++) {
        for (int row = 0; row < 8; row++, lane++)
            rows[row] =
                locate_access(r, &lanes[lane], site, (Access){site->space, addresses[lane], 16, 16, site->writes});
        move_tile(lanes, site->writes ? 2 + i : i, rows, site->transposes, site->writes);
    }
}

static void transpose(Thread *lanes)
{
    u8 tile[8][16], *rows[8];

    for (int i = 0; i < 8; i++)
        rows[i] = tile[i];
    move_tile(lanes, 0, rows, false, true);
    move_tile(lanes, 0, rows, true, false);
}

void meet_for_matrix(Resident *r, Thread *lanes, const Site *site)
{
    switch (site->service) {
    case SERVICE_MULTIPLY: multiply(lanes, site); break;
    case SERVICE_LOAD_FRAGMENT:
    case SERVICE_STORE_FRAGMENT: move_fragment(r, lanes, site); break;
    case SERVICE_TRANSPOSE: transpose(lanes); break;
    default: move_matrices(r, lanes, site);
    }
}
