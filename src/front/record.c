/* Values with named fields: named tuples, aggregates, block pointers and tensor descriptors.
 *
 * A named tuple is a tuple with names. The others are records, whose first item is their class: the host's own for an
 * aggregate, or else the name of the prelude's module that holds their methods. Branches and loops carry the tensors of
 * any value that has items, so none of these is known to the IR. */
#include "front/builtin.h"

static const char CLASS_FIELD[] = "__class__";

Value named_items(const Value *items, const char *const *names, uint32_t count)
{
    bool has_class = names && count && same_text(names[0], CLASS_FIELD);

    return (Value){has_class ? V_RECORD : V_TUPLE, .count = count, .items = items, .names = names};
}

static Value make_record(Compiler *c, Value class, Value fields)
{
    Value *items = NEW_ARRAY(c->job, Value, fields.count + 1);
    const char **names = NEW_ARRAY(c->job, const char *, fields.count + 1);

    for (uint32_t i = 0; i <= fields.count; i++) {
        items[i] = i ? fields.items[i - 1] : class;
        names[i] = i ? fields.names[i - 1] : CLASS_FIELD;
    }
    return named_items(items, names, fields.count + 1);
}

bool is_record_of(Compiler *c, Value value, Value class)
{
    if (value.kind != V_RECORD || value.items[0].kind != V_OBJECT)
        return value.kind == V_RECORD && is_identical(value.items[0], class);

    Value ancestors = host_attribute(c, value.items[0], "_lineage");
    for (uint32_t i = 0; i < ancestors.count; i++)
        if (is_identical(ancestors.items[i], class))
            return true;
    return false;
}

static Value with_field(Compiler *c, Value record, const char *name, Value value)
{
    Value *items = job_copy(c->job, record.items, record.count * sizeof *items);

    for (uint32_t i = 1; i < record.count; i++)
        if (same_text(record.names[i], name)) {
            items[i] = value;
            return named_items(items, record.names, record.count);
        }
    REJECT(c, "%s has no field '%s'; declare it in the class, with an annotation", describe_value(c, record), name);
}

/* Attributes */

Value bound_method(Compiler *c, Value function, Value self)
{
    return (Value){V_METHOD, .count = 2, .items = job_copy(c->job, (Value[]){function, self}, 2 * sizeof(Value))};
}

/* The host keeps an aggregate's methods, as kernel functions, in one attribute of its class. */
static Value find_method(Compiler *c, Value class, const char *name)
{
    Value methods = host_attribute(c, class, "_in_kernels");

    return methods.kind == V_OBJECT ? host_attribute(c, methods, name) : (Value){V_UNBOUND};
}

static Value aggregate_attribute(Compiler *c, Value record, const char *name)
{
    Value class = record.items[0], method = find_method(c, class, name);

    if (method.kind != V_FUNCTION)
        return host_attribute(c, class, name);
    const Routine *routine = function_routine(c, method.function);
    if (has_decorator(routine, "property"))
        return call_with(c, method, &record, 1);
    if (has_decorator(routine, "staticmethod"))
        return method;
    return bound_method(c, method, has_decorator(routine, "classmethod") ? class : record);
}

Value record_attribute(Compiler *c, Value record, const char *name)
{
    Value class = record.items[0];

    if (class.kind != V_STRING)
        return class.kind == V_OBJECT ? aggregate_attribute(c, record, name) : (Value){V_UNBOUND};

    Value getter = library_value(c, class.text, job_format(c->job, "get_%s", name));
    Value method = library_value(c, class.text, name);
    if (getter.kind == V_BUILTIN)
        return call_with(c, getter, &record, 1);
    return method.kind == V_BUILTIN ? bound_method(c, method, record) : (Value){V_UNBOUND};
}

/* Construction. The host cannot hold tensors, so it is asked only for a class's fields and their defaults. */

static bool is_constructing(const Frame *frame)
{
    const Node *def = frame->routine->node;

    return def && def->kind == N_DEF && same_text(def->text, "__init__") && frame->variables.count &&
           frame->variables.items[0].value.kind == V_RECORD;
}

Value plain_result(const Compiler *c)
{
    return is_constructing(c->frame) ? c->frame->variables.items[0].value : NONE;
}

bool assign_field(Compiler *c, const Node *target, Value value)
{
    const Variable *self = c->frame->variables.items;

    if (!is_constructing(c->frame) || target->kids[0]->kind != N_NAME || !same_text(target->kids[0]->text, self->name))
        return false;
    set_variable(c, self->name, with_field(c, name_value(c, self->name), target->text, value));
    return true;
}

static Value default_of(Compiler *c, Value class, bool is_aggregate, Value fields, uint32_t index)
{
    if (is_aggregate)
        return host_attribute(c, class, fields.names[index]);

    Value maker = host_attribute(c, class, "__new__");
    Value defaults = maker.kind == V_OBJECT ? host_attribute(c, maker, "__defaults__") : NONE;
    return index + defaults.count >= fields.count ? defaults.items[index + defaults.count - fields.count]
                                                  : (Value){V_UNBOUND};
}

Value construct(Compiler *c, Value class, Value field_names, const Operand *operands, uint32_t count)
{
    const char **names = NEW_ARRAY(c->job, const char *, field_names.count);
    Value *items = NEW_ARRAY(c->job, Value, field_names.count);
    bool is_aggregate = host_attribute(c, class, "_in_kernels").kind == V_OBJECT;
    Value initializer = find_method(c, class, "__init__");
    uint32_t used = 0;

    for (uint32_t i = 0; i < field_names.count; i++)
        names[i] = value_text(c, field_names.items[i]);
    Value fields = {V_TUPLE, .count = field_names.count, .items = items, .names = names};
    for (uint32_t i = 0; i < fields.count; i++) {
        for (uint32_t k = 0; k < count && initializer.kind != V_FUNCTION && items[i].kind == V_UNBOUND; k++)
            if (operands[k].keyword ? same_text(operands[k].keyword, names[i]) : k == i)
                items[i] = operands[k].value;
        used += items[i].kind != V_UNBOUND;
        items[i] = items[i].kind == V_UNBOUND ? default_of(c, class, is_aggregate, fields, i) : items[i];
    }

    Value made = is_aggregate ? make_record(c, class, fields) : fields;
    if (initializer.kind == V_FUNCTION)
        made = call_value(c, bound_method(c, initializer, made), operands, count);
    bool is_complete = initializer.kind == V_FUNCTION || used == count;
    for (uint32_t i = 0; i < made.count; i++)
        is_complete &= made.items[i].kind != V_UNBOUND;
    if (!is_complete)
        REJECT(c, "%s needs one value for each of its fields, %s", value_text(c, class), value_text(c, field_names));
    return made;
}

static Value call_record(Compiler *c, const Call *call)
{
    return make_record(c, call->args[0], call->args[1]);
}

static Value call_replace(Compiler *c, const Call *call)
{
    Value record = call->args[0], changes = call->args[1];

    if (record.kind != V_RECORD)
        reject_argument(c, call, 0, "an aggregate");
    for (uint32_t i = 0; i < changes.count; i++)
        record = with_field(c, record, changes.names[i], changes.items[i]);
    return record;
}

const Native record_natives[] = {
    {"_record", "module, /, **fields", call_record},
    {"aggregate_replace", "instance, /, **changes", call_replace},
    {0},
};
