/* The scheduler of one block.
 *
 * Warps take turns, and each runs as far as it can before the next starts, so a missing barrier between warps gives a
 * wrong result rather than a lucky one. Within a warp, the ready lanes at the earliest point go first, which brings
 * lanes that have diverged together again. While all threads move from one plain barrier to the next together, none of
 * this bookkeeping is done. */
#include "sim/running.h"

#include <stdio.h>
#include <string.h>

/* How many times its threads may pause before a block gives way to another. */
enum { PAUSES_PER_TURN = 64 };

static const Point *point_at(const Resident *r, u32 point)
{
    return &r->worker->program->points.items[point];
}

static Thread *lanes_of(const Resident *r, u32 warp)
{
    return &r->block.threads[warp * WARP_SIZE];
}

static u32 *points_of(const Resident *r, u32 warp)
{
    return &r->block.points[warp * WARP_SIZE];
}

/* The table lets compilers vectorise this. */
static u32 lanes_at(const u32 *points, u32 point)
{
#define FOUR(n) 1u << (n), 2u << (n), 4u << (n), 8u << (n)
    static const u32 bits[WARP_SIZE] = {FOUR(0), FOUR(4), FOUR(8), FOUR(12), FOUR(16), FOUR(20), FOUR(24), FOUR(28)};
    u32 lanes = 0;

    for (int lane = 0; lane < WARP_SIZE; lane++)
        lanes |= bits[lane] & -(u32)(points[lane] == point);
    return lanes;
}

/* Removes from `lanes`, and returns, those that are at the same point as the first. */
static u32 take_group(const u32 *points, u32 *lanes, u32 *point)
{
    *point = points[trailing_zeros(*lanes)];
    u32 group = *lanes & lanes_at(points, *point);

    *lanes &= ~group;
    return group;
}

/* Faults */

static _Noreturn void report_pair(Resident *r, u32 thread, u32 other, const char *message)
{
    const Thread *t = &r->block.threads[other];
    char note[96];

    snprintf(note, sizeof note, "thread (%u, %u, %u) waits here", t->tid[0], t->tid[1], t->tid[2]);
    raise_fault(&(Fault){EFT_FAULT_DEADLOCK, r, &r->block.threads[thread], site_at(r, r->block.points[thread]), message,
                         other == thread ? NULL : site_at(r, r->block.points[other]), note});
}

/* Names a thread that spins, or else one that waits for its warp, and then one that waits elsewhere. */
void report_deadlock(Resident *r, const char *why)
{
    const u32 *points = r->block.points;
    u32 chosen = 0;
    int best = 0;

    for (u32 i = 0; i < r->worker->thread_count; i++) {
        PointKind kind = point_at(r, points[i])->kind;
        int rank = kind == POINT_PAUSE ? 3 : kind == POINT_MEETING ? 2 : kind != POINT_EXIT;
        if (rank > best) {
            best = rank;
            chosen = i;
        }
    }
    /* Preferably in its own warp. */
    for (u32 i = chosen & -WARP_SIZE, left = r->worker->thread_count; left--;
         i = i + 1 < r->worker->thread_count ? i + 1 : 0)
        if (points[i] != EXIT_POINT && points[i] != points[chosen])
            report_pair(r, chosen, i, why);
    report_pair(r, chosen, chosen, why);
}

/* Barriers */

static void give_reduction(Resident *r, u32 warps, int mode)
{
    u32 count = 0, total = 0;

    FOR_EACH_BIT (warp, warps) {
        FOR_EACH_BIT (lane, r->warps[warp].held) {
            count += lanes_of(r, warp)[lane].mail[2] != 0;
            total++;
        }
    }
    u32 result = mode == BARRIER_COUNT_TRUE ? count : mode == BARRIER_ALL ? count == total : count != 0;
    FOR_EACH_BIT (warp, warps)
        FOR_EACH_BIT (lane, r->warps[warp].held)
            lanes_of(r, warp)[lane].mail[0] = result;
}

/* Threads that have exited are not waited for. */
static void try_to_release(Resident *r, Barrier *barrier)
{
    if (!barrier->arrived || barrier->arrived < (barrier->expected ? barrier->expected : r->live_warps * WARP_SIZE))
        return;
    int mode = barrier->warps ? site_at(r, r->block.points[barrier->first_thread])->mode : BARRIER_ARRIVE;
    if (mode >= BARRIER_COUNT_TRUE)
        give_reduction(r, barrier->warps, mode);
    FOR_EACH_BIT (warp, barrier->warps) {
        r->warps[warp].released = r->warps[warp].held;
        r->warps[warp].held = 0;
    }
    *barrier = (Barrier){0};
}

static u32 barrier_operand(const Resident *r, u32 thread, int word)
{
    return site_at(r, r->block.points[thread])->is_plain ? 0 : r->block.threads[thread].mail[word];
}

static void check_same_barrier(Resident *r, u32 thread, u32 other)
{
    const Site *site = site_at(r, r->block.points[thread]), *other_site = site_at(r, r->block.points[other]);

    if ((site != other_site && site->is_aligned && other_site->is_aligned) ||
        barrier_operand(r, thread, 0) != barrier_operand(r, other, 0))
        report_pair(r, thread, other, "divergent barrier: the threads of a block must all reach the same one");
}

/* All of the warp's lanes have come. */
static void count_warp(Resident *r, u32 index)
{
    Warp *warp = &r->warps[index];
    u32 thread = index * WARP_SIZE + trailing_zeros(warp->at_barrier), point;
    u32 number = barrier_operand(r, thread, 0), expected = barrier_operand(r, thread, 1);
    const Site *site = site_at(r, r->block.points[thread]);

    for (u32 rest = warp->at_barrier; rest;)
        check_same_barrier(r, thread,
                           index * WARP_SIZE + trailing_zeros(take_group(points_of(r, index), &rest, &point)));
    if (number >= BARRIER_COUNT || expected % WARP_SIZE)
        fault_at(r, &r->block.threads[thread], site, EFT_FAULT_OTHER,
                 "barrier %u for %u threads: the number must be below 16, and the threads a multiple of 32", number,
                 expected);

    Barrier *barrier = &r->barriers[number];
    if (site->mode == BARRIER_ARRIVE) {
        warp->ready = warp->at_barrier;
    } else {
        if (!barrier->warps)
            barrier->first_thread = thread;
        else if (!expected)
            check_same_barrier(r, barrier->first_thread, thread);
        barrier->warps |= 1u << index;
        warp->held = warp->at_barrier;
    }
    warp->at_barrier = 0;
    barrier->expected = expected;
    barrier->arrived += WARP_SIZE;
    try_to_release(r, barrier);
}

/* Meetings */

/* The lanes that the first of `waiting` meets, if all have come; otherwise 0. They may be at different instructions of
 * one kind, if they give the same mask. `peers` receives those that share its fate. */
static u32 find_members(Resident *r, u32 index, u32 waiting, u32 *peers)
{
    const Warp *warp = &r->warps[index];
    const Thread *lanes = lanes_of(r, index);
    const u32 *points = points_of(r, index);
    u32 first = trailing_zeros(waiting), mask = lanes[first].mail[0], point;
    const Site *site = site_at(r, points[first]);

    if (site->service == SERVICE_ACTIVE_MASK || site->service >= SERVICE_MULTIPLY) {
        *peers = take_group(points, &waiting, &point);
        return *peers == UINT32_MAX ? *peers : 0;
    }
    if (!(mask >> first & 1))
        fault_at(r, &lanes[first], site, EFT_FAULT_OTHER, "lane %u is not in the member mask that it gives, 0x%08x",
                 first, mask);
    *peers = 0;
    FOR_EACH_BIT (lane, mask & waiting) {
        const Site *other = points[lane] == points[first] ? site : site_at(r, points[lane]);
        *peers |= (u32)(lanes[lane].mail[0] == mask && other->service == site->service && other->mode == site->mode)
                  << lane;
    }
    return *peers == (mask & warp->alive) ? *peers : 0;
}

static void complete(Resident *r, u32 index, u32 members)
{
    meet_lanes(r, lanes_of(r, index), members, site_at(r, points_of(r, index)[trailing_zeros(members)]));
    r->warps[index].meeting &= ~members;
    r->warps[index].ready |= members;
}

/* No lane is ready. activemask waits for nobody, but comes last, to see as many lanes as it can. */
static void hold_meetings(Resident *r, u32 index)
{
    Warp *warp = &r->warps[index];
    u32 peers, asking = 0;

    for (u32 waiting = warp->meeting; waiting; waiting &= ~peers) {
        u32 members = find_members(r, index, waiting, &peers);
        if (members)
            complete(r, index, members);
        else if (!asking && site_at(r, points_of(r, index)[trailing_zeros(peers)])->service == SERVICE_ACTIVE_MASK)
            asking = peers;
    }
    if (!warp->ready && asking)
        complete(r, index, asking);
}

/* Warps */

/* Takes note of where lanes have got to. */
static void arrive(Resident *r, u32 index, u32 lanes)
{
    Warp *warp = &r->warps[index];

    for (u32 point; lanes;) {
        u32 group = take_group(points_of(r, index), &lanes, &point);
        PointKind kind = point_at(r, point)->kind;
        switch (kind) {
        case POINT_EXIT: warp->alive &= ~group; break;
        case POINT_PAUSE: warp->paused |= group; break;
        case POINT_BARRIER: warp->at_barrier |= group; break;
        case POINT_MEETING: warp->meeting |= group; break;
        case POINT_CALL:
        case POINT_RETURN:
            FOR_EACH_BIT (lane, group)
                (kind == POINT_CALL ? enter_function : leave_function)(r, &lanes_of(r, index)[lane]);
            warp->ready |= group;
            break;
        default: warp->ready |= group;
        }
    }
    if (!warp->alive) {
        r->live_warps--;
        for (u32 i = 0; r->live_warps && i < BARRIER_COUNT; i++)
            try_to_release(r, &r->barriers[i]);
    } else if (warp->at_barrier == warp->alive) {
        count_warp(r, index);
    }
}

static void run_earliest(Resident *r, u32 index)
{
    Warp *warp = &r->warps[index];
    u32 earliest = UINT32_MAX, lanes = 0, point;

    for (u32 rest = warp->ready; rest;) {
        u32 group = take_group(points_of(r, index), &rest, &point);
        if (point < earliest) {
            earliest = point;
            lanes = group;
        }
    }
    warp->ready &= ~lanes;
    for (u64 rest = lanes; rest;) {
        u32 first = trailing_zeros(rest), last = trailing_zeros(rest + ((u64)1 << first));
        r->worker->regions[earliest](&r->block, index * WARP_SIZE + first, index * WARP_SIZE + last);
        rest &= ~ones(last);
    }
    arrive(r, index, lanes);
}

/* Returns whether any lane ran. */
static bool run_warp(Resident *r, u32 index)
{
    Warp *warp = &r->warps[index];
    bool has_run = false;

    for (;; has_run = true) {
        if (!warp->ready && warp->meeting)
            hold_meetings(r, index);
        if (!warp->ready)
            return has_run;
        run_earliest(r, index);
    }
}

/* Blocks */

static u32 all_lanes(const Resident *r, u32 index)
{
    return (u32)ones(least(r->worker->thread_count - index * WARP_SIZE, WARP_SIZE));
}

static u32 common_point(const Resident *r)
{
    const u32 *points = r->block.points;
    return memcmp(points, points + 1, (r->worker->thread_count - 1) * sizeof *points) ? SEVERAL_POINTS : *points;
}

static void start_warps(Resident *r)
{
    r->live_warps = r->worker->warp_count;
    memset(r->barriers, 0, sizeof r->barriers);
    for (u32 i = 0; i < r->live_warps; i++)
        r->warps[i] = (Warp){.alive = all_lanes(r, i)};
}

/* Runs the threads as one for as long as they stay so. Returns true if the block ends. */
static bool run_together(Resident *r)
{
    const Worker *worker = r->worker;
    u32 point = r->common_point;

    while (point != SEVERAL_POINTS && point_at(r, point)->runs_whole) {
        worker->regions[point](&r->block, 0, worker->thread_count);
        point = point_at(r, point)->next;
        if (point == SEVERAL_POINTS)
            point = common_point(r);
    }
    if (point == EXIT_POINT)
        return true;
    r->common_point = SEVERAL_POINTS;
    start_warps(r);
    for (u32 i = 0; point == ENTRY_POINT && i < worker->thread_count; i++)
        r->block.points[i] = point;
    for (u32 i = 0; i < worker->warp_count; i++) {
        if (point == SEVERAL_POINTS)
            arrive(r, i, r->warps[i].alive);
        else
            r->warps[i].released = r->warps[i].alive;
    }
    return false;
}

static bool may_run_together(const Resident *r)
{
    for (u32 i = 0; i < r->worker->warp_count; i++)
        if (r->warps[i].released != all_lanes(r, i))
            return false;
    for (u32 i = 0; i < BARRIER_COUNT; i++)
        if (r->barriers[i].arrived)
            return false;
    return point_at(r, r->block.points[0])->runs_whole;
}

bool run_block(Resident *r)
{
    for (u32 pauses = 0; pauses < PAUSES_PER_TURN;) {
        bool has_run = false, has_paused = false;

        if (r->common_point != SEVERAL_POINTS && run_together(r))
            return true;
        for (Warp *warp = r->warps; warp < r->warps + r->worker->warp_count; warp++) {
            warp->ready |= warp->paused | warp->released;
            warp->paused = warp->released = 0;
        }
        for (u32 i = 0; i < r->worker->warp_count; i++) {
            has_run |= run_warp(r, i);
            has_paused |= r->warps[i].paused != 0;
        }
        if (!r->live_warps)
            return true;
        if (!has_run)
            report_deadlock(r, "deadlock: this thread waits for others that will never come");
        if (has_paused)
            pauses++;
        else if (may_run_together(r))
            r->common_point = common_point(r);
    }
    return false;
}
