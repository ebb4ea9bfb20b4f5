/* Executing statements, other than those that branch. */
#include "front/builtin.h"

static void unpack(Compiler *c, const Node *targets, Value value)
{
    uint32_t starred = 0;

    for (uint32_t i = 0; i < targets->count; i++)
        starred |= targets->kids[i]->kind == N_STARRED;
    locate(c, targets);
    Value items = value.kind == V_RANGE ? items_of(c, value) : value;
    if (items.kind != V_TUPLE || (starred ? items.count + 1 < targets->count : items.count != targets->count))
        REJECT(c, "%s cannot be unpacked into %u targets", describe_value(c, value), targets->count);

    for (uint32_t i = 0, next = 0; i < targets->count; i++) {
        const Node *target = targets->kids[i];
        uint32_t count = target->kind == N_STARRED ? items.count - next - (targets->count - 1 - i) : 1;
        if (target->kind == N_STARRED)
            assign_to(c, target->kids[0], tuple_value(count ? items.items + next : NULL, count));
        else
            assign_to(c, target, items.items[next]);
        next += count;
    }
}

void assign_to(Compiler *c, const Node *target, Value value)
{
    if (target->kind == N_NAME) {
        set_variable(c, target->text, value);
    } else if (target->kind == N_TUPLE) {
        unpack(c, target, value);
    } else if (locate(c, target), target->kind != N_ATTRIBUTE || !assign_field(c, target, value)) {
        REJECT(c, "a kernel cannot assign to %s; %s", node_description[target->kind],
               target->kind == N_SUBSCRIPT ? "write to memory with tl.store, or make a new tile with tl.where"
                                           : "assign to a plain name, or use tl.aggregate_replace");
    }
}

bool mentions_constexpr(const Node *annotation)
{
    if (!annotation)
        return false;
    for (uint32_t i = 0; i < annotation->count; i++)
        if (mentions_constexpr(annotation->kids[i]))
            return true;
    bool has_text = annotation->kind == N_NAME || annotation->kind == N_ATTRIBUTE || annotation->kind == N_STRING;
    return has_text && strstr(annotation->text, "constexpr");
}

static bool declares_constant(const Node *node)
{
    return node->kind == N_ANNOTATED && mentions_constexpr(node->kids[2]);
}

static uint32_t target_end(const Node *assignment)
{
    return assignment->kind == N_ANNOTATED ? 2 : assignment->count;
}

static void execute_assignment(Compiler *c, const Node *node)
{
    if (!node->kids[0])
        return;
    Value old = node->kind == N_AUGMENTED ? value_of(c, node->kids[1]) : NONE, value = value_of(c, node->kids[0]);

    locate(c, node);
    if (node->kind == N_AUGMENTED)
        value = binary_value(c, node->op, old, value);
    if (!keeps_constants(c->frame) && !declares_constant(node) && node->kids[1]->kind != N_ATTRIBUTE)
        value = demoted(c, value);
    for (uint32_t i = 1; i < target_end(node); i++)
        assign_to(c, node->kids[i], value);
}

static void add_assigned(Job *job, AssignedNames *names, const char *name, bool is_certain)
{
    for (uint32_t i = 0; i < names->count; i++)
        if (same_text(names->items[i].name, name)) {
            names->items[i].is_certain |= is_certain;
            return;
        }
    PUSH(job, *names, (Assigned){name, is_certain});
}

static void add_targets(Job *job, AssignedNames *names, const Node *target, bool is_certain)
{
    if (target->kind == N_NAME)
        add_assigned(job, names, target->text, is_certain);
    for (uint32_t i = 0;
         (target->kind == N_TUPLE || target->kind == N_STARRED || target->kind == N_ATTRIBUTE) && i < target->count;
         i++)
        add_targets(job, names, target->kids[i], is_certain);
}

static void search(Job *job, const Node *node, AssignedNames *names, bool is_certain)
{
    if (!node)
        return;
    switch (node->kind) {
    case N_ASSIGN:
    case N_ANNOTATED:
    case N_AUGMENTED:
    case N_WALRUS:
    case N_DELETE:
        for (uint32_t i = 1; i < target_end(node); i++)
            add_targets(job, names, node->kids[i], is_certain && node->kids[0] && !declares_constant(node));
        break;
    case N_FOR: add_targets(job, names, node->kids[FOR_TARGET], false); break;
    case N_IMPORT: add_targets(job, names, node->kids[0], false); break;
    case N_DEF:
    case N_CLASS: add_assigned(job, names, node->text, false); return;
    default: break;
    }
    for (uint32_t i = 0; i < node->count; i++)
        search(job, node->kids[i], names, is_certain && node->kind != N_IF);
}

void find_assigned(Job *job, const Node *node, AssignedNames *names)
{
    search(job, node, names, true);
}

static void execute_delete(Compiler *c, const Node *node)
{
    AssignedNames names = {0};

    find_assigned(c->job, node, &names);
    for (uint32_t i = 0; i < names.count; i++)
        set_variable(c, names.items[i].name, (Value){V_UNBOUND, .text = "has been deleted"});
}

/* Reaching a `raise` stops the compilation. Its class is only a word in the message, so it is not looked up. */
static _Noreturn void execute_raise(Compiler *c, const Node *node)
{
    const Node *exception = node->kids[0];
    bool has_message = exception && exception->kind == N_CALL && exception->count > 1;
    const char *message = has_message ? value_text(c, value_of(c, exception->kids[1])) : "";

    locate(c, node);
    if (c->frame->routine->source->is_library)
        REJECT(c, "%s", message);
    REJECT(c, "compilation reached this 'raise'%s%s", has_message ? ": " : "", message);
}

/* In a constexpr function it is Python's. Elsewhere its operands are evaluated even if assertions are off. */
static void execute_assert(Compiler *c, const Node *node)
{
    const Node *operands = node->kids[0] ?: node;
    bool has_message = operands->kind == N_TUPLE && operands->count == 2;
    Value condition = value_of(c, has_message ? operands->kids[0] : operands);
    const char *message = has_message ? value_text(c, value_of(c, operands->kids[1])) : "";

    locate(c, node);
    if (c->frame->routine->is_constant && !constant_truth(c, folded(c, condition)))
        REJECT(c, "assertion failed%s%s", has_message ? ": " : "", message);
    assert_lanes(c, condition, message);
}

static void execute_expression(Compiler *c, const Node *node)
{
    Value value = value_of(c, node);

    if (node->kind == N_CALL && is_called(node->kids[0], "advance") &&
        is_record_of(c, value, string_value("block_pointer")))
        REJECT(c, "advancing gives a new block pointer, which is dropped here; assign it");
}

/* The variable that a statement `tl.multiple_of(name, ...)` makes a promise about, or NULL. */
static Variable *promised_variable(const Compiler *c, const Node *statement)
{
    bool is_promise = statement->kind == N_CALL && statement->count > 1 && statement->kids[1]->kind == N_NAME &&
                      statement->kids[0]->kind == N_ATTRIBUTE && is_called(statement->kids[0], "multiple_of");

    return is_promise ? find_variable(c->frame, statement->kids[1]->text) : NULL;
}

/* A promise gives a new value. Its variable holds that for the rest of the suite, and no longer, as it is not among
 * those that a branch or a loop carries. */
static void execute_suite(Compiler *c, const Node *suite, uint32_t first)
{
    for (uint32_t i = first; i < suite->count && !c->is_unreachable; i++) {
        const Node *statement = suite->kids[i];
        if (!promised_variable(c, statement) || !is_builtin(value_of(c, statement->kids[0]), "multiple_of")) {
            execute(c, statement);
            continue;
        }
        Value promised = value_of(c, statement), before = promised_variable(c, statement)->value;
        promised_variable(c, statement)->value = promised;
        descend(c);
        execute_suite(c, suite, i + 1);
        ascend(c);
        if (is_identical(promised_variable(c, statement)->value, promised))
            promised_variable(c, statement)->value = before;
        return;
    }
}

void execute(Compiler *c, const Node *statement)
{
    descend(c);
    switch (statement->kind) {
    case N_SUITE: execute_suite(c, statement, 0); break;
    case N_ASSIGN:
    case N_ANNOTATED:
    case N_AUGMENTED:
    case N_WALRUS: execute_assignment(c, statement); break;
    case N_DELETE: execute_delete(c, statement); break;
    case N_RAISE: execute_raise(c, statement);
    case N_PASS: break;
    case N_ASSERT: execute_assert(c, statement); break;
    case N_IF: choose_branch(c, statement); break;
    case N_FOR:
    case N_WHILE: execute_loop(c, statement); break;
    case N_BREAK:
    case N_CONTINUE:
    case N_RETURN: execute_jump(c, statement); break;
    default: execute_expression(c, statement); break;
    }
    ascend(c);
}
