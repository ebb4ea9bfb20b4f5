/* The base class of JITFunction: a function's source, scope and parameters, laid out for launching. */
#include "extension.h"

PyTypeObject *kernel_type;
size_t source_edits;

/* `description` is (name, is_constexpr, ignores_alignment, ignores_value), and then the default if there is one. */
static bool add_parameter(Kernel *kernel, PyObject *description)
{
    PyObject *name, *fallback = NULL;
    int is_constexpr, ignores_alignment, ignores_value;
    if (!PyArg_ParseTuple(description, "Uppp|O", &name, &is_constexpr, &ignores_alignment, &ignores_value, &fallback))
        return false;

    OWNED index = PyLong_FromSsize_t(kernel->parameter_count);
    Parameter *parameter = &kernel->parameters[kernel->parameter_count++];
    *parameter = (Parameter){.name = Py_NewRef(name),
                             .fallback = Py_XNewRef(fallback),
                             .option = option_shared_with(name),
                             .is_constexpr = is_constexpr,
                             .ignores_alignment = ignores_alignment,
                             .ignores_value = ignores_value};
    PyUnicode_InternInPlace(&parameter->name);
    return index && PyDict_SetItem(kernel->keywords, parameter->name, index) == 0 &&
           PyDict_SetItem(kernel->blank_arguments, parameter->name, Py_None) == 0;
}

static int kernel_init(Kernel *kernel, PyObject *arguments, PyObject *Py_UNUSED(keywords))
{
    PyObject *name, *path, *globals, *cells, *parameters;
    int first_line;
    if (kernel->name) {
        PyErr_SetString(PyExc_TypeError, "a kernel is initialised only once");
        return -1;
    }
    if (!PyArg_ParseTuple(arguments, "UO&iO!O!O!", &name, PyUnicode_FSConverter, &path, &first_line, &PyDict_Type,
                          &globals, &PyDict_Type, &cells, &PyTuple_Type, &parameters))
        return -1;
    kernel->name = Py_NewRef(name);
    kernel->path = path;
    kernel->globals = Py_NewRef(globals);
    kernel->cells = Py_NewRef(cells);

    Py_ssize_t count = PyTuple_Size(parameters);
    kernel->parameters = PyMem_Calloc(count, sizeof(Parameter));
    if (!kernel->parameters) {
        PyErr_NoMemory();
        return -1;
    }
    if (!(kernel->blank_arguments = PyDict_New()) || !(kernel->keywords = PyDict_New()) ||
        !add_option_keywords(kernel->keywords))
        return -1;
    for (Py_ssize_t i = 0; i < count; i++)
        if (!add_parameter(kernel, PyTuple_GetItem(parameters, i)))
            return -1;
    kernel->function = (eft_function){NULL, PyBytes_AsString(path), first_line, kernel};
    return (kernel->sources = PyList_New(0)) ? 0 : -1;
}

static PyObject *set_source(Kernel *kernel, PyObject *source)
{
    if (!kernel->sources)
        return PyErr_Format(PyExc_TypeError, "this kernel was never initialised");
    const char *text = PyUnicode_AsUTF8AndSize(source, NULL);
    if (!text || PyList_Append(kernel->sources, source) < 0)
        return NULL;
    source_edits += kernel->function.source != NULL;
    kernel->function.source = text;
    Py_RETURN_NONE;
}

static int kernel_traverse(Kernel *kernel, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE((PyObject *)kernel));
    Py_VISIT(kernel->globals);
    Py_VISIT(kernel->cells);
    Py_VISIT(kernel->generation);
    for (Py_ssize_t i = 0; i < kernel->parameter_count; i++)
        Py_VISIT(kernel->parameters[i].fallback);
    return 0;
}

/* Any other cycle runs through a dict, which can break it. */
static int kernel_clear(Kernel *kernel)
{
    Py_CLEAR(kernel->generation);
    return 0;
}

static void kernel_dealloc(Kernel *kernel)
{
    OWNED type = (PyObject *)Py_TYPE((PyObject *)kernel);
    PyObject_GC_UnTrack(kernel);
    kernel_clear(kernel);
    for (Py_ssize_t i = 0; i < kernel->parameter_count; i++) {
        Py_DECREF(kernel->parameters[i].name);
        Py_XDECREF(kernel->parameters[i].fallback);
    }
    PyMem_Free(kernel->parameters);
    Py_XDECREF(kernel->name);
    Py_XDECREF(kernel->sources);
    Py_XDECREF(kernel->path);
    Py_XDECREF(kernel->globals);
    Py_XDECREF(kernel->cells);
    Py_XDECREF(kernel->keywords);
    Py_XDECREF(kernel->blank_arguments);
    PyObject_GC_Del(kernel);
}

PyObject *kernel_run(PyObject *kernel, PyObject *const *given, Py_ssize_t positional_count, PyObject *names)
{
    return receive_request(launch_kernel, kernel, given, positional_count, names);
}

static PyObject *kernel_survey(PyObject *kernel, PyObject *const *given, Py_ssize_t positional_count, PyObject *names)
{
    return receive_request(survey_launch, kernel, given, positional_count, names);
}

static PyObject *kernel_debug(PyObject *kernel, PyObject *Py_UNUSED(nothing))
{
    ((Kernel *)kernel)->debugs = true;
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"_debug", kernel_debug, METH_NOARGS, "Makes debug=True the default of its launches."},
    {"run", FAST_METHOD(kernel_run), "Launches on `grid`, or with warmup=True only compiles."},
    {"_survey", FAST_METHOD(kernel_survey), "The device, the stream and the writable arrays of such a run."},
    {"_set_source", (PyCFunction)set_source, METH_O, "Gives the kernel its text."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, PyType_GenericNew},    {Py_tp_init, kernel_init},
    {Py_tp_traverse, kernel_traverse}, {Py_tp_clear, kernel_clear},
    {Py_tp_dealloc, kernel_dealloc},   {Py_mp_subscript, bind_grid},
    {Py_tp_methods, methods},          {0},
};

PyType_Spec kernel_spec = {"eft._eft.Kernel", sizeof(Kernel), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots};
