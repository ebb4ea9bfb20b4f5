/* From a function's steps to its regions: one C function for each point, which loops over threads.
 *
 * A region holds every step that can be reached from its point without passing another. A step that several points
 * reach is written once in each, which lets a loop with a barrier in it turn without the scheduler's help; where that
 * would swell the code, such steps become points themselves. Registers are C variables, loaded from the thread's frame
 * if the region touches them, and saved if it changes them and they are live where it leaves. */
#include "sim/lower.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Compilers take more than linear time over a long function. Loops are cut later, as each cut slows them. */
enum { LONGEST_RUN = 400, LONGEST_RUN_IN_LOOP = 1600, FREE_DUPLICATES = 200, CHECK_LOOKAHEAD = 256 };

typedef LIST(u32) Indices;

typedef struct Writer {
    Lowering *l;
    Job *job;
    Step *steps;
    u32 count;
    Frame frame;
    u32 register_count, set_words;
    const char **finds; /* by step: C that sets `p` */
    u32 *visit, visits; /* by step: the walk that last met it */
    Indices region;     /* what the latest walk met */
} Writer;

static int successors(const Writer *w, u32 i, u32 next[2])
{
    const Step *step = &w->steps[i];
    int count = 0;

    if (step->flow == FLOW_NEXT || step->condition)
        next[count++] = i + 1;
    if (step->flow == FLOW_JUMP)
        next[count++] = step->target;
    return count;
}

static bool starts_basic_block(const Writer *w, u32 i)
{
    return w->steps[i].point_kind || w->steps[i].is_target || w->steps[i - 1].flow != FLOW_NEXT;
}

/* Points */

/* Every step of a cycle lies under one of its backward jumps, so this finds every loop that may wait. An atomic whose
 * result is ignored waits for nothing. */
static void add_pauses(Writer *w)
{
    bool *is_read = NEW_ARRAY(w->job, bool, w->register_count);
    u32 last_poll = 0;

    for (u32 i = 0; i < w->count; i++)
        for (u32 j = 0; j < w->steps[i].reads.count; j++)
            is_read[w->steps[i].reads.items[j]] = true;
    for (u32 i = 0; i < w->count; i++) {
        const Step *step = &w->steps[i];
        if (step->polls && (step->writes.count != 1 || is_read[step->writes.items[0]]))
            last_poll = i;
        if (step->flow == FLOW_JUMP && step->target <= last_poll)
            w->steps[step->target].point_kind = POINT_PAUSE;
    }
}

static void cut_long_runs(Writer *w)
{
    u32 *loop_end = NEW_ARRAY(w->job, u32, w->count);

    for (u32 i = 0; i < w->count; i++)
        if (w->steps[i].flow == FLOW_JUMP && w->steps[i].target <= i)
            loop_end[w->steps[i].target] = i;
    for (u32 i = 0, run = 0, in_loop_until = 0; i < w->count; i++) {
        Step *step = &w->steps[i];
        in_loop_until = MAX(in_loop_until, loop_end[i]);
        if (!step->point_kind && ++run > (i <= in_loop_until ? LONGEST_RUN_IN_LOOP : LONGEST_RUN))
            step->point_kind = POINT_PASS;
        if (step->point_kind)
            run = 0;
    }
}

/* Finds the region that starts at a step. A step that has been met since walk number `since` becomes a point instead,
 * and then the result is true. */
static bool walk(Writer *w, u32 start, u32 since)
{
    u32 visit = ++w->visits, next[2];
    bool has_cut = false;

    w->region.count = 0;
    PUSH(w->job, w->region, start);
    for (u32 done = 0; done < w->region.count; done++) {
        for (int i = successors(w, w->region.items[done], next); i-- > 0;) {
            if (w->steps[next[i]].point_kind || w->visit[next[i]] == visit)
                continue;
            if (w->visit[next[i]] > since) {
                w->steps[next[i]].point_kind = POINT_PASS;
                has_cut = true;
            } else {
                w->visit[next[i]] = visit;
                PUSH(w->job, w->region, next[i]);
            }
        }
    }
    return has_cut;
}

static void limit_duplicates(Writer *w)
{
    u32 total = 0, limit = w->count + w->count / 2 + FREE_DUPLICATES;

    for (u32 i = 0; i < w->count && total <= limit; i++) {
        if (w->steps[i].point_kind) {
            walk(w, i, UINT32_MAX);
            total += w->region.count;
        }
    }
    /* From the end, so that each walk stops at the first step that a later region has. */
    for (bool has_cut = total > limit; has_cut;) {
        u32 since = w->visits;
        has_cut = false;
        for (u32 i = w->count; i-- > 0;)
            if (w->steps[i].point_kind)
                has_cut |= walk(w, i, since);
    }
}

/* Registers */

static u64 *new_set(Writer *w)
{
    return NEW_ARRAY(w->job, u64, w->set_words);
}

static bool has(const u64 *set, u32 r)
{
    return set[r / 64] >> r % 64 & 1;
}

static void set_member(u64 *set, u32 r, bool is_member)
{
    set[r / 64] = (set[r / 64] & ~((u64)1 << r % 64)) | (u64)is_member << r % 64;
}

static void add_all(u64 *set, const PtxRegisters *registers)
{
    for (u32 i = 0; i < registers->count; i++)
        set_member(set, registers->items[i], true);
}

static void find_live_registers(Writer *w)
{
    size_t bytes = w->set_words * sizeof(u64);
    u64 *live = new_set(w);

    for (u32 i = 0; i < w->count; i++)
        w->frame.live[i] = starts_basic_block(w, i) ? new_set(w) : NULL;
    for (bool changed = true; changed;) {
        changed = false;
        for (u32 i = w->count; i-- > 0;) {
            const Step *step = &w->steps[i];
            if (step->flow != FLOW_NEXT && !step->condition)
                memset(live, 0, bytes);
            for (u32 j = 0; step->flow == FLOW_JUMP && j < w->set_words; j++)
                live[j] |= w->frame.live[step->target][j];
            for (u32 j = 0; !step->condition && j < step->writes.count; j++)
                set_member(live, step->writes.items[j], false);
            add_all(live, &step->reads);
            if (w->frame.live[i] && memcmp(w->frame.live[i], live, bytes) != 0) {
                memcpy(w->frame.live[i], live, bytes);
                changed = true;
            }
        }
    }
}

/* Widest first, so that each is aligned. Returns the frame's size. */
static u32 assign_slots(Writer *w)
{
    u64 *saved = new_set(w);
    u32 size = 0;

    for (u32 i = 0; i < w->count; i++)
        for (u32 j = 0; w->steps[i].point_kind && j < w->set_words; j++)
            saved[j] |= w->frame.live[i][j];
    for (u32 bytes = 16; bytes; bytes /= 2) {
        for (u32 r = 0; r < w->register_count; r++) {
            if (has(saved, r) && (w->frame.register_bits[r] + 7) / 8 == bytes) {
                w->frame.slot[r] = size;
                size += bytes;
            }
        }
    }
    return (u32)round_up(size, 16);
}

bool is_live(const Frame *frame, u32 step, u32 r)
{
    return has(frame->live[step], r);
}

const char *saved_register(const Frame *frame, u32 r)
{
    const char *type = ptx_c_type(frame->register_bits[r]);

    if (frame->is_in_columns)
        return job_format(frame->job, "((%s *)(f + %u))[i]", type, frame->slot[r] * COLUMN_LENGTH);
    return job_format(frame->job, "*(%s *)(f + %u)", type, frame->slot[r]);
}

/* Vectors need each register of all threads side by side. That is for a small kernel that neither calls, spins nor
 * queues work. */
static bool suits_vectors(const Writer *w)
{
    bool suits = w->count <= LONGEST_RUN && w->l->program->routines.count == 1 && !w->l->program->has_queues;

    for (u32 i = 0; i < w->count; i++)
        suits &= w->steps[i].point_kind != POINT_PAUSE;
    return suits;
}

/* Accesses */

static const Site *site_of(const Writer *w, u32 i)
{
    return &w->l->program->sites.items[w->steps[i].site];
}

static void place_accumulators(Writer *w)
{
    for (u32 i = 0; i < w->count; i++) {
        const Site *site = site_of(w, i);
        for (u32 j = 0; w->steps[i].point_kind == POINT_MEETING && site->product && j < site->fragments[2].words; j++)
            site->product->accumulators[j] = w->frame.slot[site->product->accumulators[j]];
    }
}

static const char *checked_access(Writer *w, u32 i)
{
    const Step *step = &w->steps[i];
    const Site *site = site_of(w, i);
    int shift = trailing_zeros(site->size);

    if (site->space == PTX_SHARED || site->space == PTX_LOCAL)
        return job_format(w->job, "%s_at(b, t, %u, %s, %d)", site->space == PTX_SHARED ? "shared" : "local", step->site,
                          step->address, shift);
    return job_format(w->job, "global_at(b, t, %u, %s, %u, %d)", step->site, step->address, site->window, shift);
}

static bool can_share_check(const Writer *w, u32 i)
{
    const Step *step = &w->steps[i];

    return step->address && !w->finds[i] && !step->condition && site_of(w, i)->space == PTX_SHARED &&
           step->address_operand->kind == PTX_REGISTER &&
           step->address_operand->value == (s32)step->address_operand->value;
}

static s64 offset_of(const Writer *w, u32 i)
{
    return w->steps[i].address_operand->value;
}

static bool writes_register(const Step *step, u32 r)
{
    for (u32 i = 0; i < step->writes.count; i++)
        if (step->writes.items[i] == r)
            return true;
    return false;
}

/* Shared memory is one range. So of the accesses that a basic block makes at fixed distances from one register, only
 * the lowest and the highest need checking, which the first of them does. */
static void share_checks(Writer *w, u32 first)
{
    u32 base = w->steps[first].address_operand->index, size = site_of(w, first)->size;
    u32 members[CHECK_LOOKAHEAD], count = 0, low = first, high = first;

    for (u32 i = first; i < first + CHECK_LOOKAHEAD && (i == first || !starts_basic_block(w, i)); i++) {
        if (can_share_check(w, i) && w->steps[i].address_operand->index == base && site_of(w, i)->size == size &&
            (offset_of(w, i) - offset_of(w, first)) % size == 0 &&
            llabs(offset_of(w, i) - offset_of(w, first)) < 1 << 20) {
            members[count++] = i;
            low = offset_of(w, i) < offset_of(w, low) ? i : low;
            high = offset_of(w, i) > offset_of(w, high) ? i : high;
        }
        if (writes_register(&w->steps[i], base) || w->steps[i].flow != FLOW_NEXT)
            break;
    }
    for (u32 i = 0; count > 2 && i < count; i++)
        w->finds[members[i]] = job_format(w->job, "p = b->shared + (u32)(%s) + %" PRId64 "; ", w->steps[low].address,
                                          offset_of(w, members[i]) - offset_of(w, low));
    if (count > 2)
        w->finds[first] =
            job_format(w->job, "%s; %s; %s", checked_access(w, low), checked_access(w, high), w->finds[first]);
}

static void plan_accesses(Writer *w)
{
    for (u32 i = 0; i < w->count; i++) {
        if (can_share_check(w, i))
            share_checks(w, i);
        if (!w->finds[i])
            w->finds[i] = w->steps[i].address ? job_format(w->job, "p = %s; ", checked_access(w, i)) : "";
    }
}

/* C */

static int by_value(const void *a, const void *b)
{
    return *(const u32 *)a < *(const u32 *)b ? -1 : *(const u32 *)a > *(const u32 *)b;
}

typedef struct Exits {
    Indices steps; /* at points */
    bool exits, returns;
} Exits;

static void write_jump(Writer *w, u32 target, Exits *exits, Text *out)
{
    text_format(out, "goto %s%u;", w->steps[target].point_kind ? "leave" : "step", target);
    if (w->steps[target].point_kind && w->visit[target] != w->visits) {
        w->visit[target] = w->visits;
        PUSH(w->job, exits->steps, target);
    }
}

static void write_step(Writer *w, u32 i, Exits *exits, Text *out)
{
    const Step *step = &w->steps[i];

    if (step->is_target)
        text_format(out, "step%u:; ", i);
    if (step->condition)
        text_format(out, "if (%s) ", step->condition);
    text_format(out, "{ %s%s", w->finds[i], step->code);
    if (step->flow == FLOW_JUMP)
        write_jump(w, step->target, exits, out);
    else if (step->flow != FLOW_NEXT)
        text_format(out, "LEAVE(%d)", step->flow == FLOW_EXIT ? EXIT_POINT : RETURN_POINT);
    exits->exits |= step->flow == FLOW_EXIT;
    exits->returns |= step->flow == FLOW_RETURN;
    text_add(out, " }\n");
    if ((step->flow == FLOW_NEXT || step->condition) && step[1].point_kind) {
        write_jump(w, i + 1, exits, out);
        text_add(out, "\n");
    }
}

static void describe_exits(const Writer *w, Point *point, const Exits *exits)
{
    u32 count = exits->steps.count + exits->exits + exits->returns;

    point->next = exits->exits ? EXIT_POINT : RETURN_POINT;
    point->runs_whole = !exits->returns;
    for (u32 i = 0; i < exits->steps.count; i++) {
        const Step *step = &w->steps[exits->steps.items[i]];
        point->next = step->point;
        point->runs_whole &= step->point_kind == POINT_BARRIER && site_of(w, exits->steps.items[i])->is_plain;
    }
    if (count != 1)
        point->next = SEVERAL_POINTS;
}

/* Copies C with each register that is `in_place` replaced by its place in the frame. */
static void add_in_place(const Writer *w, const char *c, const u64 *in_place, Text *out)
{
    const char *copied = c;

    while ((c = strchr(c + 1, 'r'))) {
        char *end;
        if (isalnum(c[-1]) || c[-1] == '_' || !isdigit(c[1]))
            continue;
        u32 r = (u32)strtoul(c + 1, &end, 10);
        if (has(in_place, r)) {
            text_append(out, copied, c - copied);
            text_format(out, "(%s)", saved_register(&w->frame, r));
            copied = end;
        }
    }
    text_add(out, copied);
}

/* Of the registers that a region would load or save, those that it mentions just once or twice, outside loops. It takes
 * less code to use them where they are, and the C compiler's time goes by the amount of code. */
static u64 *choose_in_place(Writer *w, u32 start, const Exits *exits)
{
    u64 *in_place = new_set(w);
    u8 *mentions = NEW_ARRAY(w->job, u8, w->register_count);

    for (u32 i = 0; i < w->region.count; i++) {
        const Step *step = &w->steps[w->region.items[i]];
        if (step->flow == FLOW_JUMP && step->target <= w->region.items[i] &&
            (w->region.items[i] < start) == (step->target < start) && !w->steps[step->target].point_kind)
            return new_set(w);
        for (u32 j = 0; j < step->reads.count + step->writes.count; j++) {
            u32 r = j < step->reads.count ? step->reads.items[j] : step->writes.items[j - step->reads.count];
            bool is_saved = is_live(&w->frame, start, r);
            for (u32 k = 0; k < exits->steps.count; k++)
                is_saved |= is_live(&w->frame, exits->steps.items[k], r);
            mentions[r] += mentions[r] < 3;
            set_member(in_place, r, is_saved && mentions[r] < 3);
        }
    }
    return in_place;
}

static void write_region(Writer *w, u32 start, Text *out)
{
    u64 *read = new_set(w), *written = new_set(w);
    Exits exits = {0};
    Text body = {w->job};

    walk(w, start, UINT32_MAX);
    qsort(w->region.items, w->region.count, sizeof(u32), by_value);
    text_add(&body, w->region.items[0] == start ? "\n" : "\ngoto start;\n");
    for (u32 i = 0; i < w->region.count; i++) {
        add_all(read, &w->steps[w->region.items[i]].reads);
        add_all(written, &w->steps[w->region.items[i]].writes);
        if (i && w->region.items[i] == start)
            text_add(&body, "start:; ");
        write_step(w, w->region.items[i], &exits, &body);
    }
    const u64 *in_place = choose_in_place(w, start, &exits);

    text_format(out, "\nREGION(region%u, %s)\n", w->steps[start].point, w->frame.is_in_columns ? "b->threads" : "t");
    for (u32 j = 0; j < w->set_words; j++) {
        FOR_EACH_BIT (bit, (read[j] | written[j]) & ~in_place[j]) {
            u32 r = 64 * j + (u32)bit;
            const char *type = ptx_c_type(w->frame.register_bits[r]);
            if (is_live(&w->frame, start, r))
                text_format(out, "%s r%u = %s; ", type, r, saved_register(&w->frame, r));
            else
                text_format(out, "%s r%u; ", type, r);
        }
    }
    add_in_place(w, body.chars, in_place, out);
    for (u32 i = 0; i < exits.steps.count; i++) {
        u32 target = exits.steps.items[i];
        text_format(out, "leave%u: ", target);
        for (u32 j = 0; j < w->set_words; j++) {
            FOR_EACH_BIT (bit, written[j] & w->frame.live[target][j] & ~in_place[j])
                text_format(out, "%s = r%u; ", saved_register(&w->frame, 64 * j + (u32)bit), 64 * j + (u32)bit);
        }
        text_format(out, "LEAVE(%u)\n", w->steps[target].point);
    }
    text_add(out, "END_REGION\n");

    Point *point = &w->l->program->points.items[w->steps[start].point];
    describe_exits(w, point, &exits);
    if (w->frame.is_in_columns && point->runs_whole)
        write_vector_path(w->l, &w->frame, start, out);
}

void write_regions(Lowering *l, Routine *routine, Text *out)
{
    Job *job = l->emitter.job;
    const PtxBody *body = l->emitter.body;
    u32 count = l->steps.count, registers = body->register_bits.count;
    Writer w = {.l = l,
                .job = job,
                .steps = l->steps.items,
                .count = count,
                .frame = {job, body->register_bits.items, NEW_ARRAY(job, u64 *, count), NEW_ARRAY(job, u32, registers)},
                .register_count = registers,
                .set_words = (registers + 63) / 64,
                .finds = NEW_ARRAY(job, const char *, count),
                .visit = NEW_ARRAY(job, u32, count)};

    add_pauses(&w);
    cut_long_runs(&w);
    limit_duplicates(&w);
    routine->entry = l->program->points.count;
    for (u32 i = 0; i < count; i++) {
        if (w.steps[i].point_kind) {
            w.steps[i].point = l->program->points.count;
            PUSH(l->kept, l->program->points, (Point){w.steps[i].point_kind, w.steps[i].site});
        }
    }
    find_live_registers(&w);
    routine->frame_size = assign_slots(&w);
    l->program->has_columns = w.frame.is_in_columns = suits_vectors(&w);
    place_accumulators(&w);
    plan_accesses(&w);
    for (u32 i = 0; i < count; i++)
        if (w.steps[i].point_kind)
            write_region(&w, i, out);
}
