/* Values as text, for f-strings and for messages. */
#include "front/builtin.h"

#include <math.h>
#include <stdlib.h>

static const char *integer_text(Compiler *c, Integer integer)
{
    char digits[48], *at = digits + sizeof digits;
    Integer rest = integer;

    do
        *--at = (char)('0' + abs((int)(rest % 10)));
    while (rest /= 10);
    if (integer < 0)
        *--at = '-';
    return job_string(c->job, at, digits + sizeof digits - at);
}

/* printf of one double, with a point whatever the locale. */
static const char *print_real(Compiler *c, char letter, int precision, double real)
{
    const char *format = letter == 'e' ? "%.*e" : letter == 'f' ? "%.*f" : "%.*g";
    char *text = job_format(c->job, format, precision, real), *comma = strchr(text, ',');

    if (comma)
        *comma = '.';
    return text;
}

/* The fewest digits that read back as `real`, laid out as Python does. */
static const char *real_text(Compiler *c, double real)
{
    const char *text;
    int precision = 0;

    if (!isfinite(real))
        return isnan(real) ? "nan" : real < 0 ? "-inf" : "inf";
    while (read_real(text = print_real(c, 'e', precision, real), NULL) != real)
        precision++;
    int exponent = atoi(strchr(text, 'e') + 1);
    return exponent < -4 || exponent >= 16 ? text : print_real(c, 'f', MAX(precision - exponent, 1), real);
}

static const char *items_text(Compiler *c, const char *name, Value value)
{
    Text text = {c->job};

    text_format(&text, "%s(", name);
    for (uint32_t i = 0; i < value.count; i++) {
        text_add(&text, i ? ", " : "");
        if (value.names)
            text_format(&text, "%s=", value.names[i]);
        text_add(&text, value_repr(c, value.items[i]));
    }
    text_add(&text, value.count == 1 && !value.names ? ",)" : ")");
    return text.chars;
}

static const char *typed_text(Compiler *c, eft_type type, Shape shape)
{
    return job_format(c->job, "%s%s", dtype_text(c, type), shape.rank ? true_shape_text(c, shape) : "");
}

const char *value_text(Compiler *c, Value value)
{
    switch (value.kind) {
    case V_UNBOUND: return "?";
    case V_NONE: return "None";
    case V_ELLIPSIS: return "...";
    case V_BOOL: return value.integer ? "True" : "False";
    case V_INTEGER: return integer_text(c, value.integer);
    case V_REAL: return real_text(c, value.real);
    case V_TUPLE: return items_text(c, "", value);
    case V_RECORD:
        return items_text(
            c, value_text(c, value.items[0]),
            (Value){V_TUPLE, .count = value.count - 1, .items = value.items + 1, .names = value.names + 1});
    case V_SLICE: return items_text(c, "slice", value);
    case V_RANGE: return items_text(c, "range", value);
    case V_METHOD: return value_text(c, value.items[0]);
    case V_TYPE: return typed_text(c, value.type, value.shape ? *value.shape : SCALAR);
    case V_BUILTIN: return builtin_text(c, value.builtin);
    case V_FUNCTION: return function_routine(c, value.function)->node->text;
    case V_TENSOR: return typed_text(c, value.type, tensor_shape(c, value));
    case V_OBJECT: {
        Value name = host_attribute(c, value, "__name__");
        return name.kind == V_STRING ? name.text : "<object>";
    }
    default: return value.text;
    }
}

const char *value_repr(Compiler *c, Value value)
{
    return value.kind == V_STRING ? job_format(c->job, "'%s'", value.text) : value_text(c, value);
}

const char *describe_value(Compiler *c, Value value)
{
    static const char *const titles[V_TENSOR] = {
        [V_INTEGER] = "the integer ", [V_REAL] = "the float ",       [V_STRING] = "the string ",
        [V_TUPLE] = "the tuple ",     [V_METHOD] = "the method ",    [V_TYPE] = "the type ",
        [V_MODULE] = "the module ",   [V_BUILTIN] = "the function ", [V_FUNCTION] = "the function ",
        [V_OBJECT] = "Python's ",
    };

    if (value.kind == V_RECORD)
        return job_format(c->job, "the %s", value_text(c, value));
    if (value.kind != V_TENSOR)
        return job_format(c->job, "%s%s", titles[value.kind] ?: "", value_repr(c, value));
    Shape shape = tensor_shape(c, value);
    if (shape.rank == 0)
        return job_format(c->job, "a run-time %s", dtype_text(c, value.type));
    return job_format(c->job, "a %s tile of %s", true_shape_text(c, shape), dtype_text(c, value.type));
}

/* The formats that pad a whole number or round a float: ["0"] [width] ["." precision] ["d" | "x" | "e" | "f" | "g"] */
const char *formatted(Compiler *c, Value value, const char *format)
{
    char *end;
    unsigned long width = strtoul(format, &end, 10), precision = *end == '.' ? strtoul(end + 1, &end, 10) : 6;
    bool is_simple = strspn(format, "0123456789.") == end - format && MAX(width, precision) < 100 && strlen(end) <= 1;
    const char *text;

    if (!*format)
        return value_text(c, value);
    if (is_simple && is_number(value) && *end && strchr("efg", *end))
        text = print_real(c, *end, (int)precision, real_of(value));
    else if (is_simple && is_whole(value) && (!*end || *end == 'd'))
        text = integer_text(c, value.integer);
    else if (is_simple && is_whole(value) && *end == 'x' && value.integer >> 64 == 0)
        text = job_format(c->job, "%llx", (unsigned long long)value.integer);
    else
        REJECT(c, "the format '%s' is not supported for %s; leave it out", format, describe_value(c, value));

    Text padded = {c->job};
    size_t length = strlen(text);
    if (*format == '0' && *text == '-')
        text_append(&padded, text++, 1);
    for (; length < width; length++)
        text_add(&padded, *format == '0' ? "0" : " ");
    text_add(&padded, text);
    return padded.chars;
}
