/* Checking the arguments of functions in C. */
#include "front/builtin.h"

static _Noreturn void reject_item(Compiler *c, const Call *call, int index, const char *wanted, Value found,
                                  const char *advice)
{
    /* Within the prelude, the name of the function that failed would mean nothing to the user. */
    const char *function = c->frame->routine->source->is_library ? "this call" : builtin_text(c, call->builtin);

    fail_at(c->job, call->locs[index], "%s needs %s for '%s', not %s%s", function, wanted,
            call->parameters->kids[index]->text, describe_value(c, found), advice);
}

void reject_argument(Compiler *c, const Call *call, int index, const char *wanted)
{
    reject_item(c, call, index, wanted, call->args[index], "");
}

Value tensor_argument(Compiler *c, const Call *call, int index)
{
    if (call->args[index].kind != V_TENSOR && !is_number(call->args[index]))
        reject_argument(c, call, index, "a tensor or a number");
    return to_tensor(c, call->args[index]);
}

Value number_argument(Compiler *c, const Call *call, int index)
{
    Value value = call->args[index];

    if (!is_number(value) && (value.kind != V_TENSOR || value.type.indirection))
        reject_item(c, call, index, "numbers", value,
                    value.kind == V_TENSOR ? "; tl.load reads what it points to" : "");
    return value;
}

static const char *constant_advice(Value value)
{
    return value.kind == V_TENSOR ? "; annotate the parameters that it comes from with tl.constexpr" : "";
}

int64_t integer_in(Compiler *c, const Call *call, int index, Value item)
{
    item = folded(c, item);
    if (!is_whole(item))
        reject_item(c, call, index, "a constant integer", item, constant_advice(item));
    if (item.integer != (int64_t)item.integer)
        reject_item(c, call, index, "a smaller integer", item, "");
    return (int64_t)item.integer;
}

int64_t integer_argument(Compiler *c, const Call *call, int index)
{
    return integer_in(c, call, index, call->args[index]);
}

bool flag_argument(Compiler *c, const Call *call, int index)
{
    Value value = folded(c, call->args[index]);

    if (value.kind == V_TENSOR)
        reject_item(c, call, index, "a constant", value, constant_advice(value));
    return constant_truth(c, value);
}

const char *string_argument(Compiler *c, const Call *call, int index)
{
    if (call->args[index].kind != V_STRING)
        reject_argument(c, call, index, "a string");
    return call->args[index].text;
}

Value function_argument(Compiler *c, const Call *call, int index)
{
    if (call->args[index].kind != V_FUNCTION && call->args[index].kind != V_BUILTIN)
        reject_argument(c, call, index, "a @jit function");
    return call->args[index];
}

eft_type type_argument(Compiler *c, const Call *call, int index)
{
    Value value = call->args[index];

    /* Other vendors' types are builtins that have no routine. */
    if (value.kind == V_BUILTIN)
        builtin_routine(c, value.builtin);
    if (value.kind != V_TYPE || !value.type.scalar)
        reject_argument(c, call, index, "a type such as tl.float32");
    return value.type;
}

int choice_argument(Compiler *c, const Call *call, int index, const char *const *choices, int usual)
{
    Value value = call->args[index];
    Text wanted = {c->job};

    if (value.kind == V_NONE || (value.kind == V_STRING && !*value.text))
        return usual;
    for (int i = 0; choices[i]; i++)
        if (value.kind == V_STRING && same_text(value.text, choices[i]))
            return i;
    for (int i = 0; choices[i]; i++)
        if (*choices[i])
            text_format(&wanted, "%s'%s'", !wanted.length ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    reject_argument(c, call, index, wanted.chars);
}

Value sequence_argument(const Call *call, int index)
{
    Value value = call->args[index];

    if (value.kind != V_TUPLE)
        return tuple_value(&call->args[index], 1);
    return value.count == 1 && value.items[0].kind == V_TUPLE ? value.items[0] : value;
}

Shape shape_argument(Compiler *c, const Call *call, int index)
{
    Value sizes = sequence_argument(call, index);
    Lengths lengths = {(int)sizes.count};

    if (sizes.count > MAX_RANK)
        reject_argument(c, call, index, job_format(c->job, "at most %d axes", MAX_RANK));
    for (uint32_t axis = 0; axis < sizes.count; axis++) {
        int64_t size = integer_in(c, call, index, sizes.items[axis]);
        if (size < 1 || size > 1 << MAX_BITS)
            reject_item(c, call, index, job_format(c->job, "sizes from 1 to %d", 1 << MAX_BITS), integer_value(size),
                        "");
        lengths.of[axis] = (int)size;
    }
    return shape_with(c, lengths);
}

int axis_in(Compiler *c, const Call *call, int index, Value item, int rank)
{
    int64_t axis = integer_in(c, call, index, item);

    if (axis < -rank || axis >= rank)
        reject_item(c, call, index, rank ? job_format(c->job, "an axis from %d to %d", -rank, rank - 1) : "None",
                    integer_value(axis), rank ? "" : "; a scalar has no axes");
    return (int)(axis < 0 ? axis + rank : axis);
}
