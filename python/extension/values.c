/* Python objects to eft_values and back. What to do with an object is decided once for its type. */
#include "extension.h"

static bool derives_from(PyTypeObject *type, const char *module, const char *name)
{
    OWNED base = loaded_attribute(module, name);
    return base && PyType_Check(base) && PyType_IsSubtype(type, (PyTypeObject *)base);
}

static Class classify(PyObject *object)
{
    static const struct {
        const char *module, *name;
        Class class;
    } bases[] = {
        {"builtins", "int", CLASS_INTEGER},
        {"builtins", "float", CLASS_REAL},
        {"builtins", "str", CLASS_STRING},
        {"builtins", "list", CLASS_LIST},
        {"builtins", "type", CLASS_OBJECT},
        {"eft._eft", "Kernel", CLASS_KERNEL},
        {"eft.language.core", "constexpr", CLASS_CONSTEXPR},
        {"eft.language.core", "dtype", CLASS_DTYPE},
        {"eft.language.core", "Record", CLASS_RECORD},
        {"eft.language.core", "Builtin", CLASS_OBJECT},
        {"types", "FunctionType", CLASS_OBJECT},
        {"types", "MethodType", CLASS_OBJECT},
        {"numpy", "ndarray", CLASS_NUMPY},
        {"numpy", "bool_", CLASS_BOOL},
        {"numpy", "integer", CLASS_INTEGER},
        {"numpy", "floating", CLASS_REAL},
        {"ml_dtypes", "bfloat16", CLASS_REAL},
        {"ml_dtypes", "float8_e4m3fn", CLASS_REAL},
        {"ml_dtypes", "float8_e5m2", CLASS_REAL},
        {"numpy", "generic", CLASS_OBJECT}, /* the other scalars, which have buffers but are no arrays */
        {"torch", "Tensor", CLASS_TORCH},
        {"cupy", "ndarray", CLASS_CUPY},
    };
    if (PyTuple_Check(object))
        return PyObject_HasAttrString((PyObject *)Py_TYPE(object), "_fields") ? CLASS_NAMED_TUPLE : CLASS_TUPLE;
    if (PyModule_Check(object) || PyCFunction_Check(object))
        return CLASS_OBJECT;
    for (size_t i = 0; i < COUNT_OF(bases); i++)
        if (derives_from(Py_TYPE(object), bases[i].module, bases[i].name))
            return bases[i].class;
    return CLASS_UNKNOWN;
}

Class class_of(PyObject *object)
{
    /* Open addressing. The table holds its types, so that no other type can take an address, and is emptied when half
     * full, so that a program that keeps making types does not keep them all. */
    enum { SLOTS = 256 };
    static struct {
        PyTypeObject *type;
        Class class;
    } table[SLOTS];
    static size_t used;

    PyTypeObject *type = Py_TYPE(object);
    size_t home = ((uintptr_t)type * UINT64_C(0x9e3779b97f4a7c15)) >> 56;
    for (size_t i = home; table[i].type; i = (i + 1) % SLOTS)
        if (table[i].type == type)
            return table[i].class;

    Class class = classify(object);
    if (used >= SLOTS / 2) {
        used = 0;
        for (size_t i = 0; i < SLOTS; i++)
            Py_CLEAR(table[i].type);
    }
    while (table[home].type)
        home = (home + 1) % SLOTS;
    table[home].type = (PyTypeObject *)Py_NewRef((PyObject *)type);
    table[home].class = class;
    used++;
    return class;
}

PyObject *keep(Converter *converter, PyObject *object)
{
    OWNED taken = object;
    if (taken && !converter->kept)
        converter->kept = PyList_New(0);
    return taken && converter->kept && PyList_Append(converter->kept, taken) == 0 ? taken : NULL;
}

void *converter_allocate(Converter *converter, size_t size)
{
    size = (size + 15) & ~(size_t)15;
    if (converter->next && size <= (size_t)(converter->limit - converter->next)) {
        converter->next += size;
        return converter->next - size;
    }
    PyObject *bytes = keep(converter, PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)size));
    return bytes ? PyByteArray_AsString(bytes) : NULL;
}

static bool integer_value(PyObject *object, eft_value *value)
{
    int overflow;
    value->kind = EFT_INTEGER;
    value->integer = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (!overflow)
        return value->integer != -1 || !PyErr_Occurred();
    value->kind = EFT_UNSIGNED;
    return take_size(Py_NewRef(object), (size_t *)&value->integer) ||
           raise_error(PyExc_OverflowError, "the integer does not fit in 64 bits");
}

static bool string_value(PyObject *object, eft_kind kind, eft_value *value)
{
    Py_ssize_t length;
    value->kind = kind;
    value->string = PyUnicode_AsUTF8AndSize(object, &length);
    return value->string && (strlen(value->string) == (size_t)length ||
                             raise_error(PyExc_ValueError, "a kernel's string cannot hold a NUL character"));
}

static bool name_fields(Converter *converter, PyObject *tuple, eft_value *value)
{
    PyObject *fields = keep(converter, ATTRIBUTE(tuple, "_fields"));
    const char **names = fields ? converter_allocate(converter, value->tuple.count * sizeof *names) : NULL;
    for (size_t i = 0; names && i < value->tuple.count; i++) {
        PyObject *field = PyTuple_GetItem(fields, (Py_ssize_t)i);
        if (!field || !(names[i] = PyUnicode_AsUTF8AndSize(field, NULL)))
            return false;
    }
    value->tuple.names = names;
    return names;
}

static bool tuple_value(Converter *converter, PyObject *tuple, eft_value *value)
{
    Py_ssize_t count = PyTuple_Size(tuple), done = 0;
    eft_value *items = converter_allocate(converter, count * sizeof *items);
    if (!items || Py_EnterRecursiveCall(" in a kernel's argument"))
        return false;
    while (done < count && to_value(converter, PyTuple_GetItem(tuple, done), &items[done]))
        done++;
    Py_LeaveRecursiveCall();
    *value = (eft_value){.kind = EFT_TUPLE, .tuple = {items, count}};
    return done == count;
}

/* Whether only what has a run-time type will do. */
static bool is_run_time(const Converter *converter)
{
    return converter->parameter && !converter->parameter->is_constexpr;
}

static bool refuse_type(PyObject *object)
{
    OWNED name = PyType_GetName(Py_TYPE(object));
    return name && raise_error(PyExc_TypeError,
                               "a kernel takes arrays, numbers, None and tuples of these, not '%U'; to compile the "
                               "value in, annotate the parameter with tl.constexpr",
                               name);
}

static bool list_value(Converter *converter, PyObject *list, eft_value *value)
{
    Watches *watches = &converter->generation->watches;
    PyObject *tuple = converter->parameter ? PyList_AsTuple(list) : read_and_watch(watches, WATCH_LIST, list, NULL);
    return keep(converter, tuple) && tuple_value(converter, tuple, value);
}

static bool constexpr_value(Converter *converter, PyObject *wrapper, eft_value *value)
{
    static const Parameter constant = {.is_constexpr = true};
    OWNED object = ATTRIBUTE(wrapper, "value"); /* which the wrapper keeps, as it is immutable */
    const Parameter *parameter = converter->parameter;
    converter->parameter = parameter ? &constant : NULL;
    bool is_converted = object && to_value(converter, object, value);
    converter->parameter = parameter;
    value->is_constexpr = true;
    return is_converted;
}

bool read_dtype(PyObject *dtype, eft_type *type)
{
    size_t code;
    if (!take_size(ATTRIBUTE(dtype, "_code"), &code))
        return false;
    *type = (eft_type){.scalar = code % 256, .indirection = code / 256};
    return true;
}

/* The library tells these apart by `address`, which therefore must not be reused while the generation lives. */
static bool keep_identity(const Converter *converter, const void *address, PyObject *object)
{
    OWNED key = PyLong_FromVoidPtr((void *)address);
    return key && PyDict_SetItem(converter->generation->identities, key, object) == 0;
}

static bool object_value(Converter *converter, PyObject *object, eft_value *value)
{
    OWNED address = PyLong_FromVoidPtr(object);
    if (!address)
        return false;
    PyObject *name = PyDict_GetItemWithError(builtin_names, address);
    if (name)
        return string_value(name, EFT_BUILTIN, value);
    if (is_run_time(converter))
        return refuse_type(object);
    *value = (eft_value){.kind = EFT_OBJECT, .object = object};
    return keep_identity(converter, object, object);
}

bool to_value(Converter *converter, PyObject *object, eft_value *value)
{
    value->is_constexpr = false;
    if (PyLong_CheckExact(object))
        return integer_value(object, value);
    if (object == Py_None) {
        *value = (eft_value){.kind = EFT_NONE};
        return true;
    }

    Class class = PyBool_Check(object) ? CLASS_BOOL : class_of(object);
    switch (class) {
    case CLASS_INTEGER: return integer_value(object, value);
    case CLASS_REAL:
        value->kind = EFT_REAL;
        value->real = PyFloat_AsDouble(object);
        return value->real != -1 || !PyErr_Occurred();
    case CLASS_BOOL:
        value->kind = EFT_BOOL;
        value->integer = PyObject_IsTrue(object);
        return value->integer >= 0;
    case CLASS_STRING: return is_run_time(converter) ? refuse_type(object) : string_value(object, EFT_STRING, value);
    case CLASS_TUPLE: return tuple_value(converter, object, value);
    case CLASS_NAMED_TUPLE: return tuple_value(converter, object, value) && name_fields(converter, object, value);
    case CLASS_RECORD: {
        PyObject *fields = keep(converter, PyObject_CallMethod(object, "_as_fields", NULL));
        return fields && to_value(converter, fields, value);
    }
    case CLASS_LIST: return is_run_time(converter) ? refuse_type(object) : list_value(converter, object, value);
    case CLASS_CONSTEXPR: return constexpr_value(converter, object, value);
    case CLASS_DTYPE:
        value->kind = EFT_TYPE;
        return is_run_time(converter) ? refuse_type(object) : read_dtype(object, &value->type);
    case CLASS_KERNEL:
        *value = (eft_value){.kind = EFT_FUNCTION, .function = &((Kernel *)object)->function};
        return value->function->source ? keep_identity(converter, value->function, object) : refuse_type(object);
    case CLASS_OBJECT: return object_value(converter, object, value);
    default:
        value->kind = EFT_OBJECT;
        if (class != CLASS_UNKNOWN && converter->parameter && !is_run_time(converter))
            return raise_error(PyExc_TypeError, "an array cannot be compiled in; remove the tl.constexpr");
        if (is_run_time(converter) && !read_array(converter, object, class, value))
            return false;
        return value->kind == EFT_ARRAY || object_value(converter, object, value);
    }
}

static PyObject *from_tuple(const Generation *generation, const eft_value *value)
{
    Py_ssize_t count = (Py_ssize_t)value->tuple.count;
    OWNED items = PyTuple_New(count);
    for (Py_ssize_t i = 0; items && i < count; i++) {
        PyObject *item = from_value(generation, &value->tuple.items[i]);
        if (!item || PyTuple_SetItem(items, i, item) < 0)
            return NULL;
    }
    if (!items || !value->tuple.names)
        return Py_XNewRef(items);

    OWNED fields = PyDict_New();
    for (Py_ssize_t i = 0; fields && i < count; i++)
        if (PyDict_SetItemString(fields, value->tuple.names[i], PyTuple_GetItem(items, i)) < 0)
            return NULL;
    OWNED maker = fields ? package_attribute("eft._host", "named_tuple") : NULL;
    return maker ? PyObject_CallFunctionObjArgs(maker, fields, NULL) : NULL;
}

PyObject *from_value(const Generation *generation, const eft_value *value)
{
    switch (value->kind) {
    case EFT_NONE: return Py_NewRef(Py_None);
    case EFT_BOOL: return PyBool_FromLong(value->integer != 0);
    case EFT_INTEGER: return PyLong_FromLongLong(value->integer);
    case EFT_UNSIGNED: return PyLong_FromUnsignedLongLong((uint64_t)value->integer);
    case EFT_REAL: return PyFloat_FromDouble(value->real);
    case EFT_STRING: return PyUnicode_FromString(value->string);
    case EFT_TUPLE: return from_tuple(generation, value);
    case EFT_OBJECT: return Py_NewRef((PyObject *)value->object);
    case EFT_TYPE: {
        OWNED finder = package_attribute("eft.language.core", "dtype_of");
        return finder ? PyObject_CallFunction(finder, "ii", value->type.scalar, value->type.indirection) : NULL;
    }
    case EFT_BUILTIN: {
        OWNED builtins = package_attribute("eft._host", "builtins_by_name");
        return builtins ? PyMapping_GetItemString(builtins, value->string) : NULL;
    }
    case EFT_FUNCTION: {
        OWNED address = PyLong_FromVoidPtr((void *)value->function);
        return address ? PyObject_GetItem(generation->identities, address) : NULL;
    }
    default: return PyErr_Format(PyExc_TypeError, "a host function cannot be given an array");
    }
}
