#include "gpu/thread.h"

Ref pure_ptx(Kernel *k, Elem elem, const char *text, Ref a, Ref b)
{
    return ir_build(k->thread,
                    (Inst){OP_PURE_ASM, elem, .count = !!a + !!b, .args = (Ref[]){a, b}, .assembly = {text, 1}});
}

void ptx(Kernel *k, Assembly assembly, const Ref *args, uint32_t count, Elem elem, Ref *results)
{
    Elem *elems = NEW_ARRAY(k->job, Elem, assembly.results);

    for (uint32_t i = 0; i < assembly.results; i++)
        elems[i] = elem;
    ir_assembly(k->thread, assembly, SCALAR, args, count, elems, results);
}

Ref shared_base(Kernel *k)
{
    return pure_ptx(k, I32, "mov.u32 $0, shared;", 0, 0);
}

/* Bits that move the same distance move together. */
Ref linear_function(Kernel *k, Ref number, int bits, const uint32_t *terms)
{
    uint32_t moving[MAX_BITS + 32] = {0};
    Ref sum = integer(k, I32, 0);

    for (int from = 0; from < bits; from++)
        FOR_EACH_BIT (to, terms[from])
            moving[MAX_BITS + to - from] |= 1U << from;
    for (int i = 0; i < COUNT_OF(moving); i++) {
        if (!moving[i])
            continue;
        Ref part = moving[i] == low_mask(bits) ? number : with(k, OP_AND, number, moving[i]);
        int shift = i - MAX_BITS;
        sum =
            ir_binary(k->thread, OP_XOR, sum, shift < 0 ? with(k, OP_SHR, part, -shift) : with(k, OP_SHL, part, shift));
    }
    return sum;
}

Ref thread_function(Kernel *k, const uint32_t *terms)
{
    return linear_function(k, k->thread_id, k->thread_bits, terms);
}

Ref lane_index(Kernel *k, const Layout *layout, uint32_t number)
{
    uint32_t terms[MAX_THREAD_BITS], varying = held_by(layout, 0, MAX_THREAD_BITS),
                                     index = register_index(layout, number);

    for (int t = 0; t < MAX_THREAD_BITS; t++)
        terms[t] = held_by(layout, t, t + 1);
    return with(k, OP_ADD, with(k, OP_XOR, thread_function(k, terms), index & varying), index & ~varying);
}

Ref is_owner(Kernel *k, const Layout *layout)
{
    return with(k, OP_EQ, with(k, OP_AND, k->thread_id, copy_bits(layout, k->thread_bits)), 0);
}

Words words_for(Elem elem, int count)
{
    int size = count * elem_size(elem);

    if (count == 1 || elem_size(elem) >= 4)
        return (Words){.count = count, .elem = elem};
    return (Words){.count = (size + 3) / 4, .elem = size < 4 ? U16 : U32};
}

static Ref as_unsigned(Kernel *k, Ref x)
{
    return ir_bitcast(k->thread, x, integer_elem(elem_width(inst(k->thread, x)->elem), false));
}

static const char *const LANE_OF_WORD[2][4] = {
    {"bfe.u32 $0, $1, 0, 8;", "bfe.u32 $0, $1, 8, 8;", "bfe.u32 $0, $1, 16, 8;", "shr.u32 $0, $1, 24;"},
    {"and.b32 $0, $1, 65535;", "shr.u32 $0, $1, 16;"},
};
static const char *const HALF_OF_WORD[2] = {"mov.b32 {$0, _}, $1;", "mov.b32 {_, $0}, $1;"};

static const char *lane_text(Elem elem, int position)
{
    return elem == F16 ? HALF_OF_WORD[position % 2] : LANE_OF_WORD[elem_size(elem) > 1][position];
}

static const char *const WIDE_BFLOAT16[2] = {"shl.b32 $0, $1, 16;", "and.b32 $0, $1, -65536;"};

static const char *const TO_BYTE_FLOAT[][2] = {
    {"{\n.reg .b16 pair;\ncvt.rn.satfinite.e4m3x2.f32 pair, 0f00000000, $1;\ncvt.u32.u16 $0, pair;\n}",
     "cvt.rn.satfinite.e4m3x2.f32 $0, $2, $1;"},
    {"{\n.reg .b16 pair;\ncvt.rn.satfinite.e5m2x2.f32 pair, 0f00000000, $1;\ncvt.u32.u16 $0, pair;\n}",
     "cvt.rn.satfinite.e5m2x2.f32 $0, $2, $1;"},
};

Ref narrow_to_byte_float(Kernel *k, Ref x, Elem to)
{
    return pure_ptx(k, to, TO_BYTE_FLOAT[to == F8E5][0], x, 0);
}

/* Two lanes that narrow_to_byte_float made, in a 16-bit register; 0 if they are others. */
static Ref byte_float_pair(Kernel *k, const Ref *lanes)
{
    const Inst *low = inst(k->thread, lanes[0]), *high = inst(k->thread, lanes[1]);
    const char *const *texts = TO_BYTE_FLOAT[low->elem == F8E5];

    if (low->op != OP_PURE_ASM || high->op != OP_PURE_ASM || low->assembly.text != texts[0] ||
        high->assembly.text != texts[0])
        return 0;
    return pure_ptx(k, F16, texts[1], low->args[0], high->args[0]);
}

/* The lane of type `elem` that an f32 was widened from, or 0. */
static Ref before_widening(Kernel *k, Ref wide, Elem elem)
{
    const Inst *in = inst(k->thread, wide);

    for (int position = 0; position < 2 && elem == BF16; position++)
        if (in->op == OP_PURE_ASM && in->assembly.text == WIDE_BFLOAT16[position])
            return pure_ptx(k, BF16, lane_text(BF16, position), in->args[0], 0);
    return in->op == OP_CAST && inst(k->thread, in->args[0])->elem == elem ? in->args[0] : 0;
}

/* Two lanes that were widened, combined and rounded back need not have been widened: the result is the same. */
static Ref compute_pair(Kernel *k, Elem elem, const Inst *low, const Inst *high)
{
    static const char *const texts[][2] = {
        [OP_ADD] = {"add.rn.f16x2 $0, $1, $2;", "add.rn.bf16x2 $0, $1, $2;"},
        [OP_SUB] = {"sub.rn.f16x2 $0, $1, $2;", "sub.rn.bf16x2 $0, $1, $2;"},
        [OP_MUL] = {"mul.rn.f16x2 $0, $1, $2;", "mul.rn.bf16x2 $0, $1, $2;"},
    };
    Ref narrow[2][2];

    if (low->op != high->op || low->op < OP_ADD || low->op > OP_MUL || (elem == BF16 && k->capability < 90))
        return 0;
    for (int i = 0; i < 4; i++)
        if (!(narrow[i / 2][i % 2] = before_widening(k, (i % 2 ? high : low)->args[i / 2], elem)))
            return 0;
    Ref left = pack(k, narrow[0], 2).values[0];
    return pure_ptx(k, U32, texts[low->op][elem == BF16], left, pack(k, narrow[1], 2).values[0]);
}

static Ref pack_word(Kernel *k, Elem word, const Ref *lanes, int count)
{
    Func *f = k->thread;
    const Inst *low = inst(f, lanes[0]), *high = inst(f, lanes[1]);

    if (k->capability >= 80 && low->op == OP_CAST && high->op == OP_CAST && is_float(low->elem))
        return compute_pair(k, low->elem, inst(f, low->args[0]), inst(f, high->args[0]))
                   ?: pure_ptx(k, U32,
                               low->elem == F16 ? "cvt.rn.f16x2.f32 $0, $2, $1;" : "cvt.rn.bf16x2.f32 $0, $2, $1;",
                               low->args[0], high->args[0]);
    if (low->elem == F16 && (low->op != OP_CONST || high->op != OP_CONST))
        return pure_ptx(k, U32, "mov.b32 $0, {$1, $2};", lanes[0], lanes[1]);

    Ref pairs[2] = {byte_float_pair(k, lanes), count == 4 ? byte_float_pair(k, lanes + 2) : 0};
    if (pairs[0] && pairs[1])
        return pure_ptx(k, U32, "mov.b32 $0, {$1, $2};", pairs[0], pairs[1]);

    Ref packed = integer(k, U32, 0);
    for (int i = 0; i < count; i++) {
        Ref bits = ir_cast(f, as_unsigned(k, lanes[i]), U32);
        packed = ir_binary(f, OP_OR, packed, with(k, OP_SHL, bits, i * elem_width(low->elem)));
    }
    return ir_cast(f, packed, word);
}

/* Where in its word `*lane` is. If it was unpacked, it becomes that word. */
static int find_word(const Kernel *k, Ref *lane)
{
    const Inst *in = inst(k->thread, *lane);

    for (int position = 0; position < 4 / elem_size(in->elem) && in->op == OP_PURE_ASM; position++)
        if (in->assembly.text == lane_text(in->elem, position) && inst(k->thread, in->args[0])->elem == U32) {
            *lane = in->args[0];
            return position;
        }
    return 0;
}

Ref widen_bfloat16(Kernel *k, Ref x)
{
    Ref word = x;
    int position = find_word(k, &word);

    return word == x ? ir_cast(k->thread, x, F32) : pure_ptx(k, F32, WIDE_BFLOAT16[position], word, 0);
}

Ref widen_byte_float(Kernel *k, Ref x)
{
    int position = find_word(k, &x);
    Ref halves = pure_ptx(k, U32, "cvt.rn.f16x2.e4m3x2 $0, $1;", pure_ptx(k, F16, HALF_OF_WORD[position / 2], x, 0), 0);

    return pure_ptx(k, F16, HALF_OF_WORD[position % 2], halves, 0);
}

/* The word that these lanes were all taken from, in order; 0 if there is none. */
static Ref original_word(const Kernel *k, Elem word, const Ref *lanes, int count)
{
    Ref original = 0;

    for (int i = 0; i < count; i++) {
        const Inst *in = inst(k->thread, lanes[i]);
        if (in->op == OP_CAST && is_signed(in->elem) &&
            elem_width(inst(k->thread, in->args[0])->elem) == elem_width(in->elem))
            in = inst(k->thread, in->args[0]);
        if (in->op != OP_PURE_ASM || in->assembly.text != lane_text(in->elem, i) || (i && in->args[0] != original))
            return 0;
        original = in->args[0];
    }
    return inst(k->thread, original)->elem == word ? original : 0;
}

Words pack(Kernel *k, const Ref *lanes, int count)
{
    Words words = words_for(inst(k->thread, lanes[0])->elem, count);
    int each = count / words.count;

    for (int i = 0; i < words.count; i++, lanes += each)
        words.values[i] = each == 1 ? *lanes : original_word(k, words.elem, lanes, each) ?: pack_word(k, words.elem, lanes, each);
    return words;
}

void unpack(Kernel *k, const Words *words, Elem elem, Ref *lanes, int count)
{
    int each = count / words->count;
    Elem field = is_signed(elem) ? integer_elem(elem_width(elem), false) : elem;

    for (int i = 0; i < count; i++) {
        Ref word = words->values[i / each];
        lanes[i] = each == 1 ? word : ir_cast(k->thread, pure_ptx(k, field, lane_text(elem, i % each), word, 0), elem);
    }
}

const char *address_text(Kernel *k, Ref *address, int operand)
{
    int64_t constant;
    Ref base = split_constant(k, *address, &constant);

    if (constant == 0 || constant != (int32_t)constant)
        return job_format(k->job, "[$%d]", operand);
    *address = base;
    return job_format(k->job, "[$%d+%d]", operand, (int)constant);
}

const char *operand_list(Kernel *k, int first, int count)
{
    Text text = {k->job};

    for (int i = 0; i < count; i++)
        text_format(&text, i ? ", $%d" : "{$%d", first + i);
    text_add(&text, "}");
    return text.chars;
}

/* A signed lane is kept sign-extended, so it is loaded so. */
static const char *transfer_text(Kernel *k, const Transfer *transfer, const Words *words, int predicate)
{
    const char *guard = is_const(k->thread, transfer->predicate, 1) ? "" : job_format(k->job, "@$%d ", predicate);
    int width = elem_width(words->elem);

    return job_format(k->job, "%s%s%s.%c%d", guard, transfer->opcode, vector_suffix(words),
                      width >= 32 || words->elem == F16 ? 'b'
                      : is_signed(words->elem)          ? 's'
                                                        : 'u',
                      width);
}

const char *words_text(Kernel *k, const Words *words, int first)
{
    return words->count > 1 ? operand_list(k, first, words->count) : job_format(k->job, "$%d", first);
}

void load_words(Kernel *k, Transfer transfer, Words *words)
{
    int count = words->count;
    const char *address = address_text(k, &transfer.address, count);
    Ref args[6] = {transfer.address, transfer.predicate};
    bool is_masked = !is_const(k->thread, transfer.predicate, 1);
    Text text = {k->job};

    for (int i = 0; is_masked && i < count; i++) {
        args[2 + i] = words->values[i];
        text_format(&text, "mov.$b $%d, $%d;\n", i, count + 2 + i);
    }
    text_format(&text, "%s %s, %s;", transfer_text(k, &transfer, words, count + 1), words_text(k, words, 0), address);
    ptx(k, (Assembly){text.chars, count, transfer.is_volatile}, args, is_masked ? 2 + count : 1, words->elem,
        words->values);
}

void store_words(Kernel *k, Transfer transfer, const Words *words)
{
    int count = words->count;
    const char *address = address_text(k, &transfer.address, count);
    const char *text = job_format(k->job, "%s %s, %s;", transfer_text(k, &transfer, words, count + 1), address,
                                  words_text(k, words, 0));
    Ref args[6];

    for (int i = 0; i < count; i++)
        args[i] = words->values[i];
    args[count] = transfer.address;
    args[count + 1] = transfer.predicate;
    ptx(k, (Assembly){text, 0, true}, args, count + 2 - is_const(k->thread, transfer.predicate, 1), VOID, NULL);
}

Ref warp_shuffle(Kernel *k, const char *mode, Ref x, Ref source)
{
    Func *f = k->thread;
    Elem elem = inst(f, x)->elem;
    Ref moved;

    if (inst(f, x)->op == OP_CONST)
        return x;
    if (elem == I1)
        return ir_cast(f, warp_shuffle(k, mode, ir_cast(f, x, U32), source), I1);
    if (elem == F16)
        return ir_bitcast(f, warp_shuffle(k, mode, as_unsigned(k, x), source), F16);
    if (elem_width(elem) == 64) {
        Ref low = warp_shuffle(k, mode, pure_ptx(k, U32, "mov.b64 {$0, _}, $1;", x, 0), source);
        Ref high = warp_shuffle(k, mode, pure_ptx(k, U32, "mov.b64 {_, $0}, $1;", x, 0), source);
        return pure_ptx(k, elem, "mov.b64 $0, {$1, $2};", low, high);
    }
    const char *text = job_format(k->job, "shfl.sync.%s.b32 $0, $1, $2, 31, -1;", mode);
    ptx(k, (Assembly){text, 1}, (Ref[]){x, source}, 2, elem, &moved);
    return moved;
}

void announce(Kernel *k, Footprint footprint)
{
    PUSH(k->job, k->footprints, footprint);
    ir_build(k->thread, (Inst){OP_BARRIER, .index = k->footprints.count - 1});
}
