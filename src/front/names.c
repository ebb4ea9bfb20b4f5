/* What names and attributes mean, and what to suggest when they mean nothing. */
#include "front/builtin.h"

/* Suggestions */

enum { LONGEST_GUESS = 63 };

/* Edits between two names, where swapping neighbours is one and changing case is none. */
static int edit_distance(const char *a, const char *b)
{
    uint8_t table[LONGEST_GUESS + 1][LONGEST_GUESS + 1];
    size_t rows = strlen(a), columns = strlen(b);

    if (MAX(rows, columns) > LONGEST_GUESS)
        return LONGEST_GUESS;
    for (size_t i = 0; i <= rows; i++)
        for (size_t j = 0; j <= columns; j++) {
            size_t best = i + j;
            if (i && j)
                best = MIN(MIN(table[i - 1][j], table[i][j - 1]) + 1,
                           table[i - 1][j - 1] + ((a[i - 1] | 0x20) != (b[j - 1] | 0x20)));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, table[i - 2][j - 2] + 1U);
            table[i][j] = (uint8_t)best;
        }
    return table[rows][columns];
}

void consider_name(Guess *guess, const char *candidate)
{
    int distance = edit_distance(guess->wanted, candidate);

    if (distance <= MAX(strlen(guess->wanted), strlen(candidate)) / 3 && !same_text(guess->wanted, candidate) &&
        (!guess->best || distance < guess->distance)) {
        guess->best = candidate;
        guess->distance = distance;
    }
}

const char *guess_text(Compiler *c, const Guess *guess, const char *otherwise)
{
    return guess->best ? job_format(c->job, "; did you mean '%s'?", guess->best) : otherwise;
}

/* Variables */

enum { MAX_TUPLE_DEPTH = 64 };

Variable *find_variable(const Frame *frame, const char *name)
{
    for (uint32_t i = 0; i < frame->variables.count; i++)
        if (same_text(frame->variables.items[i].name, name))
            return &frame->variables.items[i];
    return NULL;
}

/* Tuples grow without bound only by way of variables, so this keeps every walk over one short and shallow. */
static uint32_t count_items(Compiler *c, Value value, int depth)
{
    uint32_t count = value.count;

    for (uint32_t i = 0; i < value.count; i++)
        if (depth == MAX_TUPLE_DEPTH || (count += count_items(c, value.items[i], depth + 1)) > MAX_ITEMS)
            REJECT(c, "a tuple may be nested %d deep and hold %d items in all, but this one is larger", MAX_TUPLE_DEPTH,
                   MAX_ITEMS);
    return count;
}

void set_variable(Compiler *c, const char *name, Value value)
{
    Variable *variable = find_variable(c->frame, name);

    count_items(c, value, 0);

    if (variable)
        *variable = (Variable){name, value};
    else
        PUSH(c->job, c->frame->variables, (Variable){name, value});
}

static _Noreturn void reject_name(Compiler *c, const char *name)
{
    static const char pythons[] = " all any dict divmod filter iter map next open pow round set sorted type ";
    Guess guess = {name};

    if (strstr(pythons, job_format(c->job, " %s ", name)))
        REJECT(c, "Python's %s cannot be used in a kernel; call it outside, or in a constexpr_function", name);
    if (*name != '_' && library_value(c, "language", name).kind != V_UNBOUND)
        REJECT(c, "the name '%s' is not defined; did you mean 'tl.%s'?", name, name);
    for (uint32_t i = 0; i < c->frame->variables.count; i++)
        consider_name(&guess, c->frame->variables.items[i].name);
    consider_library(&guess, "builtins");
    REJECT(c, "the name '%s' is not defined%s", name,
           guess_text(c, &guess, "; assign it first, or pass it as an argument"));
}

static Value global_value(Compiler *c, const char *name)
{
    const Source *source = c->frame->routine->source;
    Value value = source->is_library ? prelude_value(c, source, name) : host_global(c, name);

    return value.kind == V_UNBOUND ? library_value(c, "builtins", name) : value;
}

Value name_value(Compiler *c, const char *name)
{
    const Variable *variable = find_variable(c->frame, name);

    for (Watch *watch = variable ? variable->watch : NULL; watch; watch = watch->outer)
        watch->is_read = true;
    if (variable && variable->value.kind != V_UNBOUND)
        return variable->value;
    if (variable && variable->value.text)
        REJECT(c, "'%s' %s", name, variable->value.text);

    Value value = global_value(c, name);
    if (value.kind == V_UNBOUND)
        reject_name(c, name);
    return value;
}

/* Attributes */

static Value method_value(Compiler *c, const char *module, Value self, const char *name)
{
    Value function = library_value(c, module, name);

    return function.kind == V_BUILTIN ? bound_method(c, function, self) : (Value){V_UNBOUND};
}

static const char *const tensor_attributes[] = {"dtype", "type", "shape", "numel", "T"};

/* A constant number has these too, as the tensor that it would become. */
static Value tensor_attribute(Compiler *c, Value tensor, const char *name)
{
    Shape shape = tensor_shape(c, tensor);

    if (same_text(name, "dtype") || same_text(name, "type")) {
        Value type = type_value(natural_type(c, tensor));
        type.shape = *name == 't' && shape.rank ? job_copy(c->job, &shape, sizeof shape) : NULL;
        type.is_of_constant = *name == 't' && tensor.kind != V_TENSOR;
        return type;
    }
    if (same_text(name, "shape"))
        return shape_value(c, shape);
    if (same_text(name, "numel"))
        return integer_value(element_count(c, shape));
    if (same_text(name, "T"))
        return CALL_LIBRARY(c, "trans", tensor);

    Value method = method_value(c, "tensor", tensor, name);
    return method.kind == V_UNBOUND ? method_value(c, "language", tensor, name) : method;
}

Value find_attribute(Compiler *c, Value owner, const char *name)
{
    if (owner.kind == V_OBJECT)
        return host_attribute(c, owner, name);
    for (uint32_t i = 0; i < owner.count && owner.names; i++)
        if (same_text(owner.names[i], name))
            return owner.items[i];
    if (owner.kind == V_RECORD)
        return record_attribute(c, owner, name);
    if (*name == '_' && !c->frame->routine->source->is_library)
        return (Value){V_UNBOUND};
    /* What a tl.constexpr holds. */
    if (owner.kind != V_TENSOR && same_text(name, "value"))
        return owner;
    if (owner.kind == V_TENSOR || is_number(owner))
        return tensor_attribute(c, owner, name);
    if (owner.kind == V_TUPLE && same_text(name, "type")) {
        Value *types = NEW_ARRAY(c->job, Value, owner.count);
        for (uint32_t i = 0; i < owner.count; i++)
            types[i] = attribute_value(c, owner.items[i], name);
        return tuple_value(types, owner.count);
    }
    if (owner.kind == V_TYPE) {
        Value value = dtype_attribute(c, owner, name);
        return value.kind == V_UNBOUND ? method_value(c, "dtype", owner, name) : value;
    }
    return owner.kind == V_MODULE ? library_value(c, owner.text, name) : (Value){V_UNBOUND};
}

static Guess guess_attribute(Compiler *c, Value owner, const char *name)
{
    static const char *const type_attributes[] = {"element_ty", "primitive_bitwidth", "int_bitwidth", "itemsize"};
    Guess guess = {name};

    if (owner.kind == V_TENSOR) {
        for (size_t i = 0; i < COUNT_OF(tensor_attributes); i++)
            consider_name(&guess, tensor_attributes[i]);
        consider_library(&guess, "tensor");
        consider_library(&guess, "language");
    } else if (owner.kind == V_TYPE) {
        for (size_t i = 0; i < COUNT_OF(type_attributes); i++)
            consider_name(&guess, type_attributes[i]);
        consider_library(&guess, "dtype");
    } else if (owner.count && owner.names) {
        for (uint32_t i = 0; i < owner.count; i++)
            consider_name(&guess, owner.names[i]);
    } else {
        /* A host's object cannot list its attributes, but is most often one of the language's modules. */
        consider_library(&guess, owner.kind == V_MODULE ? owner.text : "language");
    }
    if (guess.best && find_attribute(c, owner, guess.best).kind == V_UNBOUND)
        guess.best = NULL;
    return guess;
}

Value attribute_value(Compiler *c, Value owner, const char *name)
{
    Value value = find_attribute(c, owner, name);

    if (value.kind != V_UNBOUND)
        return value;
    Guess guess = guess_attribute(c, owner, name);
    const char *advice = owner.kind == V_NONE            ? "; test for it first, with 'is not None'"
                         : same_text(name, "element_ty") ? "; only the type of a pointer or of a tile has one"
                         : same_text(name, "astype")     ? "; did you mean 'to'?"
                                                         : "";
    REJECT(c, "%s has no attribute '%s'%s", describe_value(c, owner), name,
           *advice ? advice : guess_text(c, &guess, ""));
}
