/* Where paths meet. A variable is a name for a value, so when the arms of a region end with different values for it,
 * those become slots of the region: this is all there is to building SSA from structured code. */
#pragma once

#include "front/compiler.h"

typedef LIST(Ref) Refs;

/* A variable, or the region's own value, at one jump. */
typedef struct Passed {
    Value value;
    Value tensors; /* the same, demoted before the jump in case it needs slots */
    Watch *watch;
} Passed;

typedef struct Exit {
    Ref jump;
    uint32_t line;
    Passed *passed; /* each variable's, then the region's own value */
} Exit;

typedef struct Join {
    Ref region;
    LIST(uint32_t) variables; /* those of the frame that the region may assign */
    const Variable *before;   /* what they held when it began */
    LIST(Exit) exits;
} Join;

/* Starts a join for the variables that `code` may assign, if there is any code. The caller opens the region. */
Join start_join(Compiler *c, const Node *code);
/* Ends the arm with a jump, unless it has ended. The jump's values are settled later. */
void jump_to(Compiler *c, Join *join, Op op, Value value);
/* Gives the variables the values that they began with, for the next arm. */
void rewind_join(Compiler *c, const Join *join);
/* Closes a BLOCK or an IF, and gives its own value: if the exits disagree on a type, UNBOUND with the reason. */
Value close_join(Compiler *c, Join *join);

static inline Variable *joined_variable(const Compiler *c, const Join *join, uint32_t index)
{
    return &c->frame->variables.items[join->variables.items[index]];
}

/* Whether two values differ in nothing but which tensors they hold. */
bool same_form(const Compiler *c, Value a, Value b);
/* Appends a value's tensors, depth first. */
void add_tensors(Compiler *c, Value value, Refs *refs);
/* `value` with its tensors replaced by the next of `*refs`. */
Value with_tensors(Compiler *c, Value value, const Ref **refs);
