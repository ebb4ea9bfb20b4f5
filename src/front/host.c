/* Values on their way to and from the host. */
#include "front/builtin.h"

static const char *kept(Compiler *c, const char *text)
{
    return job_string(c->job, text, strlen(text));
}

static Value tuple_from_host(Compiler *c, const eft_value *tuple)
{
    size_t count = tuple->tuple.count;

    if (count > MAX_ITEMS)
        REJECT(c, "a tuple may have at most %d items, not %zu", MAX_ITEMS, count);
    Value *items = NEW_ARRAY(c->job, Value, count);
    descend(c);
    for (size_t i = 0; i < count; i++)
        items[i] = from_host(c, &tuple->tuple.items[i]);
    ascend(c);
    return named_items(items, tuple->tuple.names, count);
}

Value from_host(Compiler *c, const eft_value *value)
{
    switch (value->kind) {
    case EFT_NONE: return NONE;
    case EFT_BOOL: return bool_value(value->integer);
    case EFT_INTEGER: return integer_value(value->integer);
    case EFT_UNSIGNED: return integer_value((uint64_t)value->integer);
    case EFT_REAL: return real_value(value->real);
    case EFT_TUPLE: return tuple_from_host(c, value);
    case EFT_STRING: return string_value(kept(c, value->string));
    case EFT_FUNCTION: return (Value){V_FUNCTION, .function = value->function};
    case EFT_OBJECT: return (Value){V_OBJECT, .object = value->object};
    case EFT_TYPE:
        if (value->type.scalar > EFT_FLOAT64)
            fail(c->job, EFT_BAD_ARGUMENT, "%d is not an eft_scalar", value->type.scalar);
        return type_value(value->type);
    case EFT_BUILTIN: {
        Value builtin = library_path_value(c, value->string);
        if (builtin.kind == V_UNBOUND)
            REJECT(c, "%s cannot be used in a kernel", value->string);
        return builtin;
    }
    default: REJECT(c, "an array cannot be a constant of a kernel; pass it as an ordinary argument");
    }
}

static bool tuple_to_host(Compiler *c, Value tuple, eft_value *result)
{
    eft_value *items = NEW_ARRAY(c->job, eft_value, tuple.count);

    *result = (eft_value){EFT_TUPLE, .tuple = {items, tuple.count, tuple.names}};
    for (uint32_t i = 0; i < tuple.count; i++)
        if (!to_host(c, tuple.items[i], &items[i]))
            return false;
    return true;
}

bool to_host(Compiler *c, Value value, eft_value *result)
{
    value = folded(c, value);
    switch (value.kind) {
    case V_NONE: *result = (eft_value){EFT_NONE}; return true;
    case V_BOOL: *result = (eft_value){EFT_BOOL, .integer = (int64_t)value.integer}; return true;
    case V_INTEGER:
        *result =
            (eft_value){value.integer > INT64_MAX ? EFT_UNSIGNED : EFT_INTEGER, .integer = (int64_t)value.integer};
        return value.integer >= INT64_MIN && value.integer <= UINT64_MAX;
    case V_REAL: *result = (eft_value){EFT_REAL, .real = value.real}; return true;
    case V_STRING: *result = (eft_value){EFT_STRING, .string = value.text}; return true;
    case V_RECORD:
    case V_TUPLE: return tuple_to_host(c, value, result);
    case V_TYPE: *result = (eft_value){EFT_TYPE, .type = value.type}; return !value.shape;
    case V_MODULE: *result = (eft_value){EFT_BUILTIN, .string = value.text}; return true;
    case V_BUILTIN: *result = (eft_value){EFT_BUILTIN, .string = builtin_path(c, value.builtin)}; return true;
    case V_FUNCTION: *result = (eft_value){EFT_FUNCTION, .function = value.function}; return true;
    case V_OBJECT: *result = (eft_value){EFT_OBJECT, .object = value.object}; return true;
    default: return false;
    }
}

static Value answer(Compiler *c, eft_status status, const eft_value *result, const char *name)
{
    if (status == EFT_NOT_FOUND)
        return (Value){V_UNBOUND};
    if (status != EFT_OK)
        REJECT(c, "cannot use '%s': %s", name, result->kind == EFT_STRING ? result->string : "the host refused");
    return from_host(c, result);
}

Value host_global(Compiler *c, const char *name)
{
    const eft_host *host = c->host;
    eft_value result = {0};

    if (!host || !host->lookup)
        return (Value){V_UNBOUND};
    return answer(c, host->lookup(host->state, c->frame->routine->scope, name, &result), &result, name);
}

Value host_attribute(Compiler *c, Value object, const char *name)
{
    const eft_host *host = c->host;
    eft_value result = {0};

    if (!host || !host->attribute)
        return (Value){V_UNBOUND};
    return answer(c, host->attribute(host->state, object.object, name, &result), &result, name);
}

Value host_call(Compiler *c, Value object, const Operand *operands, uint32_t count)
{
    eft_value *arguments = NEW_ARRAY(c->job, eft_value, count), result = {0};
    const char **names = NEW_ARRAY(c->job, const char *, count);
    Value fields = host_attribute(c, object, "_fields");

    if (fields.kind == V_TUPLE)
        return construct(c, object, fields, operands, count);
    for (uint32_t i = 0; i < count; i++) {
        names[i] = operands[i].keyword;
        if (to_host(c, operands[i].value, &arguments[i]))
            continue;
        fail_at(c->job, operands[i].loc,
                "%s runs while the kernel compiles, so it cannot take %s; use a tl function, or decorate it with @jit",
                describe_value(c, object), describe_value(c, operands[i].value));
    }
    const eft_host *host = c->host;
    eft_status status =
        host && host->call ? host->call(host->state, object.object, arguments, names, count, &result) : EFT_NOT_FOUND;
    if (status != EFT_OK) {
        const char *reason = result.kind == EFT_STRING ? kept(c, result.string) : "it cannot be called";
        REJECT(c, "calling %s failed: %s", describe_value(c, object), reason);
    }
    return from_host(c, &result);
}
