/* Evaluating expressions. */
#include "front/compiler.h"

/* Of expressions, statements and calls together. Each level takes some hundreds of bytes of the stack. */
enum { MAX_NESTING = 1200 };

void set_location(Compiler *c, Loc loc)
{
    c->loc = loc;
    if (c->f)
        c->f->loc = loc;
}

Loc locate(Compiler *c, const Node *node)
{
    const Frame *frame = c->frame;

    set_location(c, job_place(c->job, (Place){frame->routine->source, node->offset, node->line, frame->caller}));
    return c->loc;
}

void descend(Compiler *c)
{
    if (++c->nesting > MAX_NESTING)
        REJECT(c, "this is nested too deeply; split it into several statements");
}

void ascend(Compiler *c)
{
    c->nesting--;
}

void reject_syntax(Compiler *c, const Node *node)
{
    const char *advice = node->kind == N_LAMBDA || node->kind == N_DEF ? "; define a @jit function outside this one"
                         : node->kind == N_DICT                        ? "; use a tuple or a named tuple"
                         : node->kind == N_IMPORT                      ? "; move it to the top of the file"
                         : node->kind == N_MATCH                       ? "; use 'if'"
                                                                       : "";

    locate(c, node);
    REJECT(c, "a kernel cannot contain %s%s", node_description[node->kind], advice);
}

static void add_item(Compiler *c, Values *items, Value item)
{
    if (items->count == MAX_ITEMS)
        REJECT(c, "a tuple or an unrolled loop may have at most %d items; use a run-time loop", MAX_ITEMS);
    PUSH(c->job, *items, item);
}

Value items_of(Compiler *c, Value iterable)
{
    Values items = {0};
    Value bounds[3];

    if (iterable.kind == V_TUPLE)
        return iterable;
    if (iterable.kind != V_RANGE)
        REJECT(c, "expected a tuple or a range, but found %s", describe_value(c, iterable));
    for (int i = 0; i < 3; i++)
        if (!is_whole(bounds[i] = folded(c, iterable.items[i])))
            REJECT(c,
                   "an unrolled range needs constant bounds, but found %s; mark it tl.constexpr, or loop over range()",
                   describe_value(c, bounds[i]));
    for (Value at = integer_value(bounds[0].integer);
         bounds[2].integer > 0 ? at.integer < bounds[1].integer : at.integer > bounds[1].integer;
         at = constant_binary(c, T_PLUS, at, bounds[2]))
        add_item(c, &items, at);
    return tuple_value(items.items, items.count);
}

static Value tuple_display(Compiler *c, const Node *node)
{
    Values items = {0};

    for (uint32_t i = 0; i < node->count; i++) {
        const Node *kid = node->kids[i];
        Value item = value_of(c, kid->kind == N_STARRED ? kid->kids[0] : kid);
        Value part = kid->kind == N_STARRED ? items_of(c, item) : tuple_value(&item, 1);
        for (uint32_t k = 0; k < part.count; k++)
            add_item(c, &items, part.items[k]);
    }
    return tuple_value(items.items, items.count);
}

static bool passes_conditions(Compiler *c, const Node *clause)
{
    for (uint32_t i = 2; i < clause->count; i++) {
        Value condition = folded(c, value_of(c, clause->kids[i]));
        if (condition.kind == V_TENSOR)
            REJECT(c, "a comprehension's condition must be constant, not %s", describe_value(c, condition));
        if (!constant_truth(c, condition))
            return false;
    }
    return true;
}

static void comprehend(Compiler *c, const Node *node, uint32_t level, Values *items)
{
    if (level == node->count) {
        add_item(c, items, value_of(c, node->kids[0]));
        return;
    }
    const Node *clause = node->kids[level];
    Value values = items_of(c, value_of(c, clause->kids[1]));
    descend(c);
    for (uint32_t i = 0; i < values.count; i++) {
        assign_to(c, clause->kids[0], values.items[i]);
        if (passes_conditions(c, clause))
            comprehend(c, node, level + 1, items);
    }
    ascend(c);
}

/* Its variables are its own, so it works on a copy of the frame's. */
static Value comprehension_value(Compiler *c, const Node *node)
{
    Frame *frame = c->frame, inner = *frame;
    AssignedNames assigned = {0};
    Values items = {0};

    find_assigned(c->job, node, &assigned);
    if (assigned.count) {
        locate(c, node);
        REJECT(c, "':=' is not supported in a comprehension; use a loop");
    }
    inner.variables.items = job_copy(c->job, inner.variables.items, inner.variables.count * sizeof(Variable));
    inner.variables.capacity = inner.variables.count;
    c->frame = &inner;
    comprehend(c, node, 1, &items);
    c->frame = frame;
    return tuple_value(items.items, items.count);
}

static Value format_value(Compiler *c, const Node *node)
{
    Text text = {c->job};

    for (uint32_t i = 0; i < node->count; i++)
        text_add(&text, value_of(c, node->kids[i]).text);
    return string_value(text_string(&text));
}

static Value field_value(Compiler *c, const Node *node)
{
    Value value = folded(c, value_of(c, node->kids[0]));
    const char *format = node->kids[1] ? value_of(c, node->kids[1]).text : "";

    locate(c, node);
    if (node->op)
        value = string_value(node->op == 's' ? value_text(c, value) : value_repr(c, value));
    return string_value(formatted(c, value, format));
}

static Value slice_value(Compiler *c, const Node *node)
{
    Value *bounds = NEW_ARRAY(c->job, Value, 3);

    for (int i = 0; i < 3; i++)
        bounds[i] = node->kids[i] ? value_of(c, node->kids[i]) : NONE;
    return (Value){V_SLICE, .count = 3, .items = bounds};
}

/* Whether a constant operand of `and` or `or` settles the result. */
static bool decides(Compiler *c, TokenKind op, Value value)
{
    return value.kind != V_TENSOR && constant_truth(c, value) == (op == T_OR);
}

/* `left and right` or `left or right`, lane by lane, where the left does not decide. */
static Value combine(Compiler *c, TokenKind op, Value left, Value right)
{
    if (left.kind != V_TENSOR)
        return right;
    /* A constant that counts only as a truth value settles the result or drops out, unlike the 1 in `n or 1`. */
    bool is_default =
        is_number(right) && right.kind != V_BOOL && constant_truth(c, right) && type_elem(left.type) != I1;
    if (right.kind != V_TENSOR && !is_default)
        return decides(c, op, right) ? right : left;
    if (type_elem(left.type) == I1 && type_elem(right.type) == I1)
        return binary_value(c, op == T_AND ? T_AMPERSAND : T_BAR, left, right);
    return op == T_AND ? select_value(c, left, right, left) : select_value(c, left, left, right);
}

/* A tensor on the left does not stop the right from being evaluated. A scalar there does mask the loads on the right,
 * so that `i < n and tl.load(p + i) > 0` is as safe as it looks, without a branch. */
static Value right_operand(Compiler *c, TokenKind op, Value left, const Node *right)
{
    Ref outer = c->guard;

    if (left.kind == V_TENSOR && tensor_shape(c, left).rank == 0) {
        Ref guard = op == T_AND ? truth_of(c, left) : ir_not(c->f, truth_of(c, left));
        c->guard = outer ? ir_binary(c->f, OP_AND, outer, guard) : guard;
    }
    Value value = value_of(c, right);
    c->guard = outer;
    return value;
}

static Value logical_value(Compiler *c, const Node *node)
{
    Value left = value_of(c, node->kids[0]);

    if (decides(c, node->op, left))
        return left;
    Value right = right_operand(c, node->op, left, node->kids[1]);
    locate(c, node);
    return combine(c, node->op, left, right);
}

/* `a < b < c` is `a < b and b < c`. */
static Value comparison_value(Compiler *c, const Node *node)
{
    Value left = value_of(c, node->kids[0]), all = bool_value(true);

    for (uint32_t i = 1; i < node->count && !decides(c, T_AND, all); i++) {
        const Node *link = node->kids[i];
        Value right = right_operand(c, T_AND, all, link->kids[0]);
        locate(c, link);
        all = combine(c, T_AND, all, binary_value(c, link->op, left, right));
        left = right;
    }
    return all;
}

/* A node that needs its one or two children's values, and nothing else of them. */
static Value operation_value(Compiler *c, const Node *node)
{
    Value first = value_of(c, node->kids[0]), second = node->count > 1 ? value_of(c, node->kids[1]) : NONE;

    locate(c, node);
    switch (node->kind) {
    case N_ATTRIBUTE: return attribute_value(c, first, node->text);
    case N_SUBSCRIPT: return subscript_value(c, first, second);
    case N_UNARY: return unary_value(c, node->op, first);
    default: return binary_value(c, node->op, first, second);
    }
}

static Value dispatch(Compiler *c, const Node *node)
{
    switch (node->kind) {
    case N_NAME: locate(c, node); return name_value(c, node->text);
    case N_INTEGER: return integer_value(node->integer);
    case N_REAL: return real_value(node->real);
    case N_STRING: return string_value(node->text);
    case N_SINGLETON:
        return node->op == T_NONE       ? NONE
               : node->op == T_ELLIPSIS ? (Value){V_ELLIPSIS}
                                        : bool_value(node->op == T_TRUE);
    case N_FORMAT: return format_value(c, node);
    case N_FIELD: return field_value(c, node);
    case N_TUPLE: return tuple_display(c, node);
    case N_COMPREHENSION: return comprehension_value(c, node);
    case N_SLICE: return slice_value(c, node);
    case N_CALL: return call_node_value(c, node);
    case N_ATTRIBUTE:
    case N_SUBSCRIPT:
    case N_UNARY:
    case N_BINARY: return operation_value(c, node);
    case N_LOGICAL: return logical_value(c, node);
    case N_COMPARISON: return comparison_value(c, node);
    case N_CONDITIONAL: return choose_branch(c, node);
    case N_WALRUS: execute(c, node); return value_of(c, node->kids[1]);
    default: reject_syntax(c, node);
    }
}

Value value_of(Compiler *c, const Node *node)
{
    descend(c);
    Value value = dispatch(c, node);
    ascend(c);
    return value;
}
