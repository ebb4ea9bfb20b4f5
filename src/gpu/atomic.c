#include "gpu/atomic.h"

#include "gpu/plan.h"
#include "gpu/profile.h"

static const char *const SCOPES[] = {"gpu", "cta", "sys"};

static void fence(Kernel *k, const Update *update, Ordering side)
{
    if (update->fences & side) {
        const char *text = job_format(k->job, "fence.acq_rel.%s;", SCOPES[update->access.scope]);
        ptx(k, (Assembly){text, 0, true}, NULL, 0, VOID, NULL);
    }
}

static bool is_last_access(const Func *f, Ref access)
{
    for (Ref ref = access + 1; ref < f->insts.count; ref++)
        if (op_is(inst(f, ref)->op, READS) || op_is(inst(f, ref)->op, EFFECT))
            return false;
    return !loop_depths(f)[access];
}

/* An ordering costs a fence on that side, so several instructions share one pair, and there is nothing to acquire for
 * at the end of a program. `red` is much faster than `atom`, but cannot acquire or swap. */
Update begin_updates(Kernel *k, Ref atomic, bool has_several)
{
    const Inst *in = inst(k->tiles, atomic);
    Update update = {in->access, RELAXED, in->elem};

    /* An unlock still acquires: that empties the L1 cache, which locks that are taken without acquiring rely on. */
    if (in->access.atomic < ATOMIC_EXCHANGE && is_last_access(k->tiles, atomic))
        update.access.ordering &= RELEASE;
    update.needs_old =
        k->plans[atomic].is_used || in->access.atomic >= ATOMIC_EXCHANGE || update.access.ordering & ACQUIRE;
    if (has_several) {
        update.fences = update.access.ordering;
        update.access.ordering = RELAXED;
    }
    fence(k, &update, RELEASE);
    return update;
}

void end_updates(Kernel *k, const Update *update)
{
    fence(k, update, ACQUIRE);
}

static const char *type_text(Kernel *k, AtomicOp op, Elem elem, Elem word)
{
    if (op > ATOMIC_MAX)
        return job_format(k->job, "b%d", elem_width(elem));
    if (elem_width(elem) == 16)
        return job_format(k->job, "noftz.%sf16%s", elem == F16 ? "" : "b", word == U32 ? "x2" : "");
    return job_format(k->job, "%c%d",
                      is_float(elem)                        ? 'f'
                      : is_signed(elem) && op != ATOMIC_ADD ? 's'
                                                            : 'u',
                      elem_width(elem));
}

/* 16-bit operands travel in f16's registers. */
static void issue(Kernel *k, const Update *update, Transfer transfer, Words *words, Ref expected)
{
    static const char *const names[] = {"add", "min", "max", "and", "or", "xor", "exch", "cas"};
    static const char *const orderings[] = {"relaxed", "acquire", "release", "acq_rel"};
    Access access = update->access;
    Elem held = elem_width(words->elem) == 16 ? F16 : words->elem;
    int count = words->count, results = update->needs_old ? count : 0;
    const char *address = address_text(k, &transfer.address, results);
    Ref args[6] = {transfer.address, transfer.predicate};
    Text text = {k->job};

    for (int i = 0; i < count; i++)
        args[2 + i] = ir_bitcast(k->thread, words->values[i], held);
    if (expected)
        args[3] = ir_bitcast(k->thread, expected, held);
    for (int i = 0; i < results; i++)
        text_format(&text, "mov.$b $%d, 0;\n", i);
    text_format(&text, "@$%d %s.%s.%s.global.%s%s.%s ", results + 1, results ? "atom" : "red",
                orderings[access.ordering], SCOPES[access.scope], names[access.atomic], vector_suffix(words),
                type_text(k, access.atomic, update->elem, words->elem));
    if (results)
        text_format(&text, "%s, ", words_text(k, words, 0));
    text_format(&text, "%s, %s%s;", address, expected ? "$4, " : "", words_text(k, words, results + 2));
    ptx(k, (Assembly){text.chars, results, true}, args, 2 + count + !!expected, held, words->values);
    for (int i = 0; i < results; i++)
        words->values[i] = ir_bitcast(k->thread, words->values[i], words->elem);
}

/* Before sm_90 there is no atomic addition of bf16: swap in the sum until nobody has come between. */
static Ref add_by_swapping(Kernel *k, Update update, Transfer transfer, Ref value)
{
    Func *f = k->thread;
    Ref guess = integer(k, BF16, 0), loop = ir_open_loop(f, &guess, 1);
    Ref sum = ir_binary(f, OP_ADD, ir_cast(f, carried(loop, 0), F32), ir_cast(f, value, F32));
    Words word = {{compute_lane(k, &(Inst){OP_CAST, BF16}, &sum, NULL)}, 1, BF16};

    update.access.atomic = ATOMIC_COMPARE_AND_SWAP;
    update.needs_old = true;
    issue(k, &update, transfer, &word, carried(loop, 0));

    Ref old = word.values[0];
    Ref branch = ir_open_if(f, ir_binary(f, OP_EQ, ir_bitcast(f, old, U16), ir_bitcast(f, carried(loop, 0), U16)));
    ir_jump(f, OP_LEAVE, loop, &old, 1);
    ir_else(f, branch);
    ir_jump(f, OP_REPEAT, loop, &old, 1);
    ir_close(f, branch, NULL);
    ir_close(f, loop, &old);
    return old;
}

void update_words(Kernel *k, const Update *update, Transfer transfer, Words *words, Ref expected)
{
    if (update->elem == BF16 && update->access.atomic == ATOMIC_ADD && k->capability < 90)
        words->values[0] = add_by_swapping(k, *update, transfer, words->values[0]);
    else
        issue(k, update, transfer, words, expected);
}
