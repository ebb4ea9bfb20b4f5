/* Shuffles, votes, matches and reductions, once their lanes have met. Word 0 of each lane's mail was the member mask,
 * and becomes its result. */
#include "sim/running.h"

#include <string.h>

static void shuffle(Thread *lanes, u32 members, int mode)
{
    u32 values[WARP_SIZE];

    /* What a lane reads from one that takes no part is undefined. */
    memset(values, POISON, sizeof values);
    FOR_EACH_BIT (lane, members)
        values[lane] = lanes[lane].mail[1];
    FOR_EACH_BIT (lane, members) {
        u32 *mail = lanes[lane].mail;
        int own = (int)lane, operand = mail[2] & 31, segment = mail[3] >> 8 & 31;
        int bound = (own & segment) | (mail[3] & 31 & ~segment);
        int source = mode == SHUFFLE_UP          ? own - operand
                     : mode == SHUFFLE_DOWN      ? own + operand
                     : mode == SHUFFLE_BUTTERFLY ? own ^ operand
                                                 : (own & segment) | (operand & ~segment);
        bool in_range = mode == SHUFFLE_UP ? source >= bound : source <= bound;
        mail[0] = values[in_range ? source : own];
        mail[1] = in_range;
    }
}

static u32 vote(const Thread *lanes, u32 members, int mode)
{
    u32 ballot = 0;

    FOR_EACH_BIT (lane, members)
        ballot |= (u32)(lanes[lane].mail[1] != 0) << lane;
    switch (mode) {
    case VOTE_ANY: return ballot != 0;
    case VOTE_ALL: return ballot == members;
    case VOTE_UNIFORM: return ballot == members || !ballot;
    default: return ballot;
    }
}

static void match(Thread *lanes, u32 members, const Site *site)
{
    u64 values[WARP_SIZE], used = ones(ptx_types[site->instruction->types[0]].bits);

    FOR_EACH_BIT (lane, members)
        values[lane] = mail_address(lanes[lane].mail + 1) & used;
    FOR_EACH_BIT (lane, members) {
        u32 equal = 0;
        FOR_EACH_BIT (other, members)
            equal |= (u32)(values[other] == values[lane]) << other;
        lanes[lane].mail[0] = site->mode == VOTE_ANY || equal == members ? equal : 0;
        lanes[lane].mail[1] = equal == members;
    }
}

static u32 reduce(const Thread *lanes, u32 members, const Site *site)
{
    bool is_signed = site->instruction->types[0] == PTX_S32;
    s64 total = extend(lanes[trailing_zeros(members)].mail[1], 32, is_signed);

    FOR_EACH_BIT (lane, members & (members - 1)) {
        s64 value = extend(lanes[lane].mail[1], 32, is_signed);
        switch (site->mode) {
        case REDUCE_ADD: total += value; break;
        case REDUCE_MIN: total = MIN(total, value); break;
        case REDUCE_MAX: total = MAX(total, value); break;
        case REDUCE_AND: total &= value; break;
        case REDUCE_OR: total |= value; break;
        default: total ^= value;
        }
    }
    return (u32)total;
}

void meet_lanes(Resident *r, Thread *lanes, u32 members, const Site *site)
{
    u32 result = members;

    switch (site->service) {
    case SERVICE_WARP_SYNC: return;
    case SERVICE_SHUFFLE: shuffle(lanes, members, site->mode); return;
    case SERVICE_MATCH: match(lanes, members, site); return;
    case SERVICE_VOTE: result = vote(lanes, members, site->mode); break;
    case SERVICE_REDUCE: result = reduce(lanes, members, site); break;
    case SERVICE_ACTIVE_MASK: break;
    case SERVICE_ELECT:
        result = trailing_zeros(members);
        FOR_EACH_BIT (lane, members)
            lanes[lane].mail[1] = lane == result;
        break;
    default: meet_for_matrix(r, lanes, site); return;
    }
    FOR_EACH_BIT (lane, members)
        lanes[lane].mail[0] = result;
}
