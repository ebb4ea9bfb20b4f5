/* The tensor-core instructions, once a whole warp has met. A fragment's table says where each lane's elements belong,
 * so one routine serves every shape and type. Sums are taken in f64, which is exact for the integer forms. */
#include "sim/running.h"

#include <string.h>

enum { MAX_ELEMENTS = 32 * 256, MAX_RESULTS = 16 * 256, STRIP = 8, CHUNK = 16 };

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

static void decode(PtxType type, const void *bytes, u32 count, const u16 *positions, f64 *matrix)
{
    const PtxTypeInfo *info = &ptx_types[type];

#define DECODE(bits, value) \
    for (u32 i = 0; i < count; i++) { \
        u64 x = get_element(bytes, bits, i); \
        matrix[positions[i]] = value; \
    }
    switch (type) {
    case PTX_E4M3: DECODE(8, e4m3_value(x)) break;
    case PTX_E5M2: DECODE(8, e5m2_value(x)) break;
    case PTX_F16: DECODE(16, f16_value(x)) break;
    case PTX_BF16: DECODE(16, bf16_value(x)) break;
    case PTX_TF32: DECODE(32, tf32_value(x)) break;
    case PTX_F32: DECODE(32, f32_value(x)) break;
    case PTX_F64: DECODE(64, f64_value(x)) break;
    default: DECODE(info->bits, extend(x, info->bits, info->class == PTX_SIGNED))
    }
#undef DECODE
}

/* A fragment's words are at `words` for the first lane, and `pitch` words on for each next. */
static void gather(const u32 *words, u32 pitch, const Fragment *f, f64 *matrix)
{
    u32 count = elements_of(f);

    for (u32 lane = 0; lane < WARP_SIZE; lane++)
        decode(f->type, words + lane * pitch, count, f->positions + lane * count, matrix);
}

static void scatter(u32 *words, u32 pitch, const Fragment *f, const f64 *matrix, bool saturates)
{
    const u16 *position = f->positions;
    u32 count = elements_of(f);

    for (u32 lane = 0; lane < WARP_SIZE; lane++, words += pitch) {
        for (u32 i = 0; i < count; i++) {
            f64 value = matrix[*position++];
            switch (f->type) {
            case PTX_F16: put_element(words, 16, i, f16_rounded(value, TO_NEAREST)); break;
            case PTX_F32: words[i] = f32_bits((f32)value); break;
            case PTX_F64: put_element(words, 64, i, f64_raw(value)); break;
            default: words[i] = (u32)float_to_integer(value, saturates ? 32 : 64, true, 0);
            }
        }
    }
}

/* c += a b, in the shape of the site's fragments. */
static void accumulate(const Site *site, const f64 *a, const f64 *b, f64 *c)
{
    u32 m = site->fragments[0].rows, k = site->fragments[0].columns, n = site->fragments[1].columns;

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
}

static void multiply(Thread *lanes, const Site *site)
{
    const Fragment *f = site->fragments;
    f64 a[MAX_ELEMENTS], b[MAX_ELEMENTS], c[MAX_RESULTS];

    gather(lanes->mail, MAIL_WORDS, &f[0], a);
    gather(lanes->mail + f[0].words, MAIL_WORDS, &f[1], b);
    gather(lanes->mail + f[0].words + f[1].words, MAIL_WORDS, &f[2], c);
    accumulate(site, a, b, c);
    scatter(lanes->mail, MAIL_WORDS, &f[3], c, site->saturates);
}

/* wgmma. Each warp computes its own sixteen rows, and only at the wait, from what shared memory holds by then. */

enum { A_WORDS = 4 };

typedef struct PendingProduct {
    u32 group;
    bool adds;
    const Site *site;
    const Thread *lanes;
    u64 descriptors[2];
    u32 a[WARP_SIZE][A_WORDS];
} PendingProduct;

static void start_product(Resident *r, const Thread *lanes, const Site *site, Queue *queue)
{
    PendingProduct *p = queue_add(r, lanes, site, queue, sizeof *p);

    *p = (PendingProduct){
        p->group, lanes->mail[0], site, lanes, {mail_address(lanes->mail + 3), mail_address(lanes->mail + 1)}};
    for (u32 lane = 0; lane < WARP_SIZE; lane++)
        memcpy(p->a[lane], lanes[lane].mail + 3, sizeof p->a[lane]);
}

/* Reads A (side 0) or B (side 1). Shared memory holds it as lines, which run along k unless it is transposed. They are
 * `width` bytes long, then go on in another panel; eight lines lie together, and then comes another group. */
static void read_operand(Resident *r, const PendingProduct *p, int side, f64 *matrix)
{
    const Fragment *f = &p->site->fragments[side];
    u64 descriptor = p->descriptors[side];
    u32 start = (descriptor & 0x3fff) * CHUNK, width = descriptor >> 62 ? 256 >> (descriptor >> 62) : CHUNK;
    u32 leading = (descriptor >> 16 & 0x3fff) * CHUNK, strided = (descriptor >> 32 & 0x3fff) * CHUNK;
    u32 pattern_start = (descriptor >> 49 & 7) * 128, size = ptx_types[f->type].bits / 8;
    bool transposes = p->site->product->transposes[side], runs_down = transposes != side;
    bool is_swapped = transposes && width == CHUNK;
    u32 first_row = side ? 0 : p->lanes->index / WARP_SIZE % 4 * f->rows;
    u32 panel = is_swapped ? strided : leading, group = is_swapped ? leading : strided, count = CHUNK / size;
    u16 positions[CHUNK];

    for (u32 i = 0; i < count; i++)
        positions[i] = (u16)(runs_down ? i * f->columns : i);
    for (u32 row = 0; row < f->rows; row += runs_down ? count : 1) {
        for (u32 column = 0; column < f->columns; column += runs_down ? 1 : count) {
            u32 line = runs_down ? column : first_row + row, along = (runs_down ? first_row + row : column) * size;
            u32 address = start + line % 8 * width + line / 8 * group + along % width + along / width * panel;
            Access access = {PTX_SHARED, swizzled(address - pattern_start, width) + pattern_start, CHUNK, CHUNK};
            decode(f->type, locate_access(r, p->lanes, p->site, access), count, positions,
                   matrix + row * f->columns + column);
        }
    }
}

static void move_accumulators(const PendingProduct *p, u32 *words, bool to_frames)
{
    for (u32 lane = 0; lane < WARP_SIZE; lane++) {
        u8 *frame = p->lanes[lane].frame;
        for (u32 i = 0; i < p->site->fragments[2].words; i++, words++) {
            u32 *slot = (u32 *)(frame + p->site->product->accumulators[i]);
            *(to_frames ? slot : words) = *(to_frames ? words : slot);
        }
    }
}

static void finish_product(Resident *r, const void *item)
{
    const PendingProduct *p = item;
    const Fragment *f = p->site->fragments;
    f64 a[MAX_ELEMENTS], b[MAX_ELEMENTS], c[MAX_RESULTS];
    u32 words[MAX_RESULTS] = {0};

    if (p->site->product->is_a_shared)
        read_operand(r, p, 0, a);
    else
        gather(p->a[0], A_WORDS, &f[0], a);
    for (u32 i = 0; p->site->product->negates && i < f[0].rows * f[0].columns; i++)
        a[i] = -a[i];
    read_operand(r, p, 1, b);
    if (p->adds)
        move_accumulators(p, words, false);
    gather(words, f[2].words, &f[2], c);
    accumulate(p->site, a, b, c);
    scatter(words, f[2].words, &f[2], c, p->site->saturates);
    move_accumulators(p, words, true);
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
    Queue *products = &r->products[lanes->index / WARP_SIZE];

    switch (site->service) {
    case SERVICE_MULTIPLY: multiply(lanes, site); break;
    case SERVICE_START_PRODUCT: start_product(r, lanes, site, products); break;
    case SERVICE_COMMIT_PRODUCTS: products->open_group++; break;
    case SERVICE_AWAIT_PRODUCTS:
        queue_finish(r, products, sizeof(PendingProduct), (s32)lanes->mail[0], finish_product);
        break;
    case SERVICE_LOAD_FRAGMENT:
    case SERVICE_STORE_FRAGMENT: move_fragment(r, lanes, site); break;
    case SERVICE_TRANSPOSE: transpose(lanes); break;
    default: move_matrices(r, lanes, site);
    }
}
