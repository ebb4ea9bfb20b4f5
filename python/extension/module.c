/* The module eft._eft, and the small helpers that all of its files use. */
#include "extension.h"

PyObject *builtin_names;

PyObject *package_attribute(const char *module, const char *name)
{
    OWNED imported = PyImport_ImportModule(module);
    return imported ? PyObject_GetAttrString(imported, name) : NULL;
}

PyObject *loaded_attribute(const char *module, const char *name)
{
    PyObject *loaded = PyDict_GetItemString(PyImport_GetModuleDict(), module);
    PyObject *attribute = loaded ? PyObject_GetAttrString(loaded, name) : NULL;
    PyErr_Clear();
    return attribute;
}

PyObject *optional_attribute(PyObject *object, const char *name)
{
    PyObject *attribute = PyObject_GetAttrString(object, name);
    if (!attribute && PyErr_ExceptionMatches(PyExc_AttributeError))
        PyErr_Clear();
    return attribute;
}

bool take_size(PyObject *number, size_t *size)
{
    OWNED taken = number;
    OWNED index = taken ? PyNumber_Index(taken) : NULL;
    if (!index)
        return false;
    *size = PyLong_AsSize_t(index);
    return *size != (size_t)-1 || !PyErr_Occurred();
}

bool take_address(PyObject *number, void **address)
{
    size_t bits = 0;
    bool is_read = take_size(number, &bits);
    *address = (void *)bits;
    return is_read;
}

bool raise_error(PyObject *type, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PyErr_FormatV(type, format, arguments);
    va_end(arguments);
    return false;
}

PyObject *take_exception(void)
{
    OWNED type;
    OWNED traceback;
    PyObject *exception;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    if (traceback)
        PyException_SetTraceback(exception, traceback);
    return exception;
}

static PyObject *exception_for(eft_status status)
{
    switch (status) {
    case EFT_NOT_FOUND:
    case EFT_BAD_ARGUMENT: return Py_NewRef(PyExc_ValueError);
    case EFT_INTERRUPTED: return Py_NewRef(PyExc_KeyboardInterrupt);
    case EFT_OUT_OF_MEMORY: return Py_NewRef(PyExc_MemoryError);
    case EFT_COMPILE_ERROR: return package_attribute("eft.errors", "CompilationError");
    case EFT_STATIC_ASSERTION: return package_attribute("eft.errors", "CompileTimeAssertionFailure");
    case EFT_KERNEL_FAULT: return package_attribute("eft.errors", "KernelFault");
    case EFT_OUT_OF_RESOURCES: return package_attribute("eft.errors", "OutOfResources");
    case EFT_TOOL_ERROR: return package_attribute("eft.errors", "ToolError");
    default: return package_attribute("eft.errors", "DeviceError");
    }
}

bool check_status(eft_status status)
{
    if (status == EFT_OK)
        return true;
    /* Copied first, since an import may run code that fails in the library again. */
    const char *text = eft_error_message();
    OWNED message = PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
    OWNED type = message ? exception_for(status) : NULL;
    if (type)
        PyErr_SetObject(type, message);
    return false;
}

static PyObject *list_builtins(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    OWNED names = PyList_New(0);
    for (size_t i = 0; names && eft_builtin_name(i); i++) {
        OWNED name = PyUnicode_FromString(eft_builtin_name(i));
        if (!name || PyList_Append(names, name) < 0)
            return NULL;
    }
    return Py_XNewRef(names);
}

static PyObject *count_cuda_devices(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return PyLong_FromLong(eft_cuda_device_count());
}

static PyObject *raise_for(PyObject *Py_UNUSED(module), PyObject *status)
{
    long number = PyLong_AsLong(status);
    return !PyErr_Occurred() && check_status((eft_status)number) ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef functions[] = {
    {"check_status", raise_for, METH_O, "Raises what goes with this thread's latest eft_status."},
    {"list_builtins", list_builtins, METH_NOARGS, "The dotted names that the language defines."},
    {"cuda_device_count", count_cuda_devices, METH_NOARGS, "The number of NVIDIA GPUs; 0 without a driver."},
    {"cut_function", cut_function, METH_VARARGS, "The definition that starts at a line of a file's text."},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "eft._eft", "Eft's launch path.", -1, functions};

/* The module keeps the type. */
static PyTypeObject *add_type(PyObject *module, PyType_Spec *spec)
{
    OWNED type = PyType_FromSpec(spec);
    return type && PyModule_AddType(module, (PyTypeObject *)type) == 0 ? (PyTypeObject *)type : NULL;
}

PyMODINIT_FUNC PyInit__eft(void)
{
    OWNED module = PyModule_Create(&definition);
    bool is_ready = module && (builtin_names = PyDict_New()) && (kernel_type = add_type(module, &kernel_spec)) &&
                    (generation_type = add_type(module, &generation_spec)) && add_type(module, &tuner_spec) &&
                    add_type(module, &heuristics_spec) &&
                    PyModule_AddObjectRef(module, "builtin_names", builtin_names) == 0 &&
                    PyModule_AddStringConstant(module, "version", eft_version()) == 0;
    return is_ready ? Py_NewRef(module) : NULL;
}
