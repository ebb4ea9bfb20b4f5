/* Types as values: their names, attributes and methods. */
#include "front/builtin.h"

static const char *const module_names[] = {
    [VOID] = "void",       [I1] = "int1",           [I8] = "int8",     [I16] = "int16",     [I32] = "int32",
    [I64] = "int64",       [U8] = "uint8",          [U16] = "uint16",  [U32] = "uint32",    [U64] = "uint64",
    [F8E4] = "float8e4nv", [F8E5] = "float8e5",     [F16] = "float16", [BF16] = "bfloat16", [F32] = "float32",
    [F64] = "float64",     [F8B15] = "float8e4b15",
};

const char *dtype_name(Elem elem)
{
    return module_names[elem];
}

const char *dtype_text(Compiler *c, eft_type type)
{
    if (type.indirection)
        return job_format(c->job, "pointer<%s>", dtype_text(c, pointee_type(type)));
    return is_float(type.scalar) ? elem_info[type.scalar].name : module_names[type.scalar];
}

eft_type dtype_named(const char *name)
{
    size_t stars = strspn(name, "*");

    for (Elem elem = I1; elem <= F64; elem++)
        if (same_text(name + stars, module_names[elem]) || same_text(name + stars, elem_info[elem].name))
            return (eft_type){elem, stars};
    return number_type(VOID);
}

Integer least_integer(Elem elem)
{
    return is_signed(elem) ? -greatest_integer(elem) - 1 : 0;
}

Integer greatest_integer(Elem elem)
{
    return low_mask(elem_width(elem) - is_signed(elem));
}

Value dtype_attribute(Compiler *c, Value type, const char *name)
{
    Elem elem = type_elem(type.type);

    if (same_text(name, "scalar") || (type.shape && same_text(name, "element_ty")))
        return type_value(type.type);
    if (same_text(name, "name"))
        return string_value(value_text(c, type));
    if (type.shape && same_text(name, "shape"))
        return shape_value(c, *type.shape);
    if (type.shape && same_text(name, "numel"))
        return integer_value(element_count(c, *type.shape));
    if (elem == PTR && same_text(name, "element_ty"))
        return type_value(pointee_type(type.type));
    if (same_text(name, "primitive_bitwidth") || (is_integer(elem) && same_text(name, "int_bitwidth")))
        return integer_value(elem_width(elem));
    if (same_text(name, "itemsize"))
        return integer_value(elem_width(elem) / 8);
    if (is_integer(elem) && same_text(name, "int_signedness"))
        return string_value(is_signed(elem) ? "signed" : "unsigned");
    if (is_float(elem) && same_text(name, "fp_mantissa_width"))
        return integer_value(elem_info[elem].fraction);
    if (is_float(elem) && same_text(name, "exponent_bias"))
        return integer_value(exponent_bias(elem));
    return (Value){V_UNBOUND};
}

/* A set of Elems, and of one more member for the types of tiles. */
#define FROM_TO(first, last) ((2 << (last)) - (1 << (first)))
#define ONLY(elem) FROM_TO(elem, elem)
enum { TILE = PTR + 1 };

static Value call_is_among(Compiler *c, const Call *call)
{
    Value self = call->args[0];

    (void)c;
    return bool_value(call->variant >> (self.shape ? TILE : (int)type_elem(self.type)) & 1);
}

static Value call_integer_limit(Compiler *c, const Call *call)
{
    Elem elem = type_elem(call->args[0].type);

    if (!is_integer(elem))
        reject_argument(c, call, 0, "an integer type");
    return integer_value(call->variant == OP_MIN ? least_integer(elem) : greatest_integer(elem));
}

static Value call_with_element(Compiler *c, const Call *call)
{
    Value self = call->args[0];

    self.type = type_argument(c, call, 1);
    return self;
}

const Native dtype_methods[] = {
    {"is_void", "self", call_is_among, ONLY(VOID)},
    {"is_bool", "self", call_is_among, ONLY(I1)},
    {"is_int", "self", call_is_among, FROM_TO(I1, U64)},
    {"is_int_signed", "self", call_is_among, FROM_TO(I8, I64)},
    {"is_int_unsigned", "self", call_is_among, ONLY(I1) | FROM_TO(U8, U64)},
    {"is_int1", "self", call_is_among, ONLY(I1)},
    {"is_int8", "self", call_is_among, ONLY(I8)},
    {"is_int16", "self", call_is_among, ONLY(I16)},
    {"is_int32", "self", call_is_among, ONLY(I32)},
    {"is_int64", "self", call_is_among, ONLY(I64)},
    {"is_uint8", "self", call_is_among, ONLY(U8)},
    {"is_uint16", "self", call_is_among, ONLY(U16)},
    {"is_uint32", "self", call_is_among, ONLY(U32)},
    {"is_uint64", "self", call_is_among, ONLY(U64)},
    {"is_floating", "self", call_is_among, FROM_TO(F8E4, F64)},
    {"is_standard_floating", "self", call_is_among, FROM_TO(F16, F64)},
    {"is_fp8", "self", call_is_among, FROM_TO(F8E4, F8B15)},
    {"is_fp8e4nv", "self", call_is_among, ONLY(F8E4)},
    {"is_fp8e5", "self", call_is_among, ONLY(F8E5)},
    {"is_fp8e4b8", "self", call_is_among, 0},
    {"is_fp8e4b15", "self", call_is_among, ONLY(F8B15)},
    {"is_fp8e5b16", "self", call_is_among, 0},
    {"is_fp16", "self", call_is_among, ONLY(F16)},
    {"is_bf16", "self", call_is_among, ONLY(BF16)},
    {"is_fp32", "self", call_is_among, ONLY(F32)},
    {"is_fp64", "self", call_is_among, ONLY(F64)},
    {"is_ptr", "self", call_is_among, ONLY(PTR)},
    {"is_block", "self", call_is_among, ONLY(TILE)},
    {"get_int_min_value", "self", call_integer_limit, OP_MIN},
    {"get_int_max_value", "self", call_integer_limit, OP_MAX},
    {"with_element_ty", "self, element_ty", call_with_element},
    {0},
};

static Value call_dtype(Compiler *c, const Call *call)
{
    eft_type type = dtype_named(call->args[0].kind == V_STRING ? call->args[0].text : "");

    if (!type.scalar)
        reject_argument(c, call, 0, "the name of a type, as 'fp32'");
    return type_value(type);
}

static Value call_pointer_type(Compiler *c, const Call *call)
{
    eft_type type = type_argument(c, call, 0);

    if (++type.indirection == 0)
        reject_argument(c, call, 0, "a type with fewer levels of pointers");
    return type_value(type);
}

static Value call_block_type(Compiler *c, const Call *call)
{
    Value type = type_value(type_argument(c, call, 0));
    Shape shape = shape_argument(c, call, 1);

    type.shape = shape.rank ? job_copy(c->job, &shape, sizeof shape) : NULL;
    return type;
}

static Value call_get_int_dtype(Compiler *c, const Call *call)
{
    int64_t width = integer_argument(c, call, 0);

    if (width != 1 && (width < 8 || width > 64 || !is_power_of_two(width)))
        reject_argument(c, call, 0, "1, 8, 16, 32 or 64");
    return type_value(number_type(width == 1 ? I1 : integer_elem((int)width, flag_argument(c, call, 1))));
}

const Native dtype_natives[] = {
    {"dtype", "name", call_dtype},
    {"pointer_type", "element_ty, address_space=1, const=False", call_pointer_type},
    {"block_type", "element_ty, shape", call_block_type},
    {"get_int_dtype", "bitwidth, signed", call_get_int_dtype},
    {0},
};
