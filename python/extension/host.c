/* The eft_host: answers the compiler's questions with the program's live objects, and watches what it read. */
#include "extension.h"

PyTypeObject *generation_type;

/* Takes over `object`, which is NULL if the name is missing or an exception is pending. */
static eft_status answer(Generation *generation, PyObject *object, eft_value *result)
{
    Converter converter = {.generation = generation, .kept = generation->answers};
    if (!object && !PyErr_Occurred())
        return EFT_NOT_FOUND;
    if (keep(&converter, object) && to_value(&converter, object, result))
        return EFT_OK;

    OWNED exception = take_exception();
    OWNED type = PyType_GetName(Py_TYPE(exception));
    PyObject *message = type ? keep(&converter, PyUnicode_FromFormat("%U: %S", type, exception)) : NULL;
    const char *text = message ? PyUnicode_AsUTF8AndSize(message, NULL) : NULL;
    PyErr_Clear();
    if (PyErr_GivenExceptionMatches(exception, PyExc_KeyboardInterrupt))
        PyErr_SetInterrupt(); /* raised again once the library has returned */
    *result = (eft_value){.kind = text ? EFT_STRING : EFT_NONE, .string = text};
    return EFT_COMPILE_ERROR;
}

static PyObject *read_cell(Generation *generation, PyObject *cell)
{
    OWNED name = PyUnicode_InternFromString("cell_contents");
    PyObject *value = name ? read_and_watch(&generation->watches, WATCH_ATTRIBUTE, cell, name) : NULL;
    if (!value && PyErr_ExceptionMatches(PyExc_ValueError)) /* not assigned yet */
        PyErr_Clear();
    return value;
}

static eft_status lookup(void *state, void *scope, const char *text, eft_value *result)
{
    Generation *generation = state;
    const Kernel *function = scope;
    OWNED name = PyUnicode_InternFromString(text);
    if (!name)
        return answer(generation, NULL, result);
    PyObject *cell = PyDict_GetItemWithError(function->cells, name);
    if (*text == ':') /* an annotation, which never changes */
        return answer(generation, Py_XNewRef(cell), result);
    if (cell)
        return answer(generation, read_cell(generation, cell), result);
    return answer(generation, read_and_watch(&generation->watches, WATCH_ITEM, function->globals, name), result);
}

static bool is_language_module(PyObject *module)
{
    const char *name = PyModule_GetName(module);
    PyErr_Clear();
    return name && strncmp(name, "eft.", 4) == 0;
}

static PyObject *read_attribute(Generation *generation, PyObject *object, PyObject *name)
{
    if (PyModule_CheckExact(object)) {
        PyObject *names = PyModule_GetDict(object);
        PyObject *value = PyDict_GetItemWithError(names, name);
        /* A kernel names dozens of the language's functions, and they never change. */
        if (value && is_language_module(object))
            return Py_NewRef(value);
        if (value)
            return read_and_watch(&generation->watches, WATCH_ITEM, names, name);
    }
    return read_and_watch(&generation->watches, WATCH_ATTRIBUTE, object, name);
}

static eft_status attribute(void *state, void *object, const char *text, eft_value *result)
{
    OWNED name = PyUnicode_InternFromString(text);
    return answer(state, name ? read_attribute(state, object, name) : NULL, result);
}

/* What a host function returns is compiled in, so the variables that it reads are the kernel's too. */
static bool watch_reads_of(Generation *generation, PyObject *function)
{
    OWNED finder = package_attribute("eft._host", "variables_read_by");
    OWNED variables = finder ? PyObject_CallFunctionObjArgs(finder, function, NULL) : NULL;
    for (Py_ssize_t i = 0; variables && i < PyList_Size(variables) && !PyErr_Occurred(); i++) {
        PyObject *owner, *name;
        if (PyArg_ParseTuple(PyList_GetItem(variables, i), "OU", &owner, &name)) {
            WatchKind kind = PyDict_Check(owner) ? WATCH_ITEM : WATCH_ATTRIBUTE;
            Py_XDECREF(read_and_watch(&generation->watches, kind, owner, name));
        }
    }
    return !PyErr_Occurred();
}

static PyObject *call_function(Generation *generation, PyObject *function, const eft_value *arguments,
                               const char *const *names, size_t count)
{
    OWNED positional = PyList_New(0);
    OWNED keywords = PyDict_New();
    if (!positional || !keywords || !watch_reads_of(generation, function))
        return NULL;
    for (size_t i = 0; i < count; i++) {
        OWNED argument = from_value(generation, &arguments[i]);
        if (!argument)
            return NULL;
        bool is_named = names && names[i];
        if ((is_named ? PyDict_SetItemString(keywords, names[i], argument) : PyList_Append(positional, argument)) < 0)
            return NULL;
    }
    OWNED tuple = PyList_AsTuple(positional);
    return tuple ? PyObject_Call(function, tuple, keywords) : NULL;
}

static eft_status call(void *state, void *object, const eft_value *arguments, const char *const *names, size_t count,
                       eft_value *result)
{
    return answer(state, call_function(state, object, arguments, names, count), result);
}

static void *pause_python(void *Py_UNUSED(state))
{
    watch_for_interrupts();
    return PyEval_SaveThread();
}

static void resume_python(void *Py_UNUSED(state), void *paused)
{
    PyEval_RestoreThread(paused);
}

static void used_as_address(void *state, const char *name)
{
    Kernel *kernel = ((Generation *)state)->owner;
    for (Py_ssize_t i = 0; i < kernel->parameter_count; i++) {
        Parameter *parameter = &kernel->parameters[i];
        if (!parameter->is_address && strcmp(PyUnicode_AsUTF8AndSize(parameter->name, NULL) ?: "", name) == 0) {
            parameter->is_address = true;
            kernel->address_count++;
        }
    }
}

static Generation *create_generation(Kernel *kernel)
{
    OWNED object = PyType_GenericAlloc(generation_type, 0);
    Generation *generation = (Generation *)object;
    if (!generation)
        return NULL;
    generation->owner = (Kernel *)Py_NewRef((PyObject *)kernel);
    generation->source_edits = source_edits;
    if (!(generation->answers = PyList_New(0)) || !(generation->identities = PyDict_New()) ||
        !(generation->compiled = PyDict_New()))
        return NULL;

    eft_host host = {lookup, attribute, call, pause_python, resume_python, generation, used_as_address};
    eft_status status = eft_kernel_create(&host, &kernel->function, &generation->kernel);
    for (Py_ssize_t i = 0; i < kernel->parameter_count && status == EFT_OK; i++) {
        const Parameter *parameter = &kernel->parameters[i];
        if (parameter->ignores_alignment || parameter->ignores_value)
            status = eft_kernel_generalize(generation->kernel, i, !parameter->ignores_value);
    }
    return check_status(status) ? (Generation *)Py_NewRef(object) : NULL;
}

Generation *current_generation(Kernel *kernel)
{
    Generation *generation = (Generation *)Py_XNewRef((PyObject *)kernel->generation);
    if (generation && generation->source_edits == source_edits && watches_hold(&generation->watches))
        return generation;
    Py_XDECREF((PyObject *)generation);
    generation = create_generation(kernel);
    if (generation) {
        OWNED stale = (PyObject *)kernel->generation;
        kernel->generation = (Generation *)Py_NewRef((PyObject *)generation);
    }
    return generation;
}

static int generation_traverse(Generation *generation, visitproc visit, void *arg)
{
    Py_VISIT(generation_type);
    Py_VISIT(generation->owner);
    Py_VISIT(generation->answers);
    Py_VISIT(generation->identities);
    Py_VISIT(generation->compiled);
    return watches_traverse(&generation->watches, visit, arg);
}

static void generation_dealloc(Generation *generation)
{
    PyObject_GC_UnTrack(generation);
    if (generation->kernel)
        eft_kernel_destroy(generation->kernel);
    watches_clear(&generation->watches);
    Py_XDECREF(generation->answers);
    Py_XDECREF(generation->identities);
    Py_XDECREF(generation->compiled);
    Py_XDECREF((PyObject *)generation->owner);
    PyObject_GC_Del(generation);
    Py_DECREF(generation_type);
}

static PyObject *describe_variant(Generation *generation, PyObject *address)
{
    eft_variant_info info;
    if (!PyLong_CheckExact(address) || PyDict_Contains(generation->compiled, address) != 1)
        return PyErr_Format(PyExc_ValueError, "%U has no such variant", generation->owner->name);
    if (!check_status(eft_variant_describe(PyLong_AsVoidPtr(address), &info)))
        return NULL;
    return Py_BuildValue("{s:s,s:s,s:i,s:i,s:n,s:n,s:N}", "ir", info.ir, "code", info.code, "threads", info.threads,
                         "registers", info.registers, "shared_memory", (Py_ssize_t)info.shared_memory, "local_memory",
                         (Py_ssize_t)info.local_memory, "uses",
                         PyBytes_FromStringAndSize((const char *)info.uses, generation->owner->parameter_count));
}

static PyMethodDef methods[] = {
    {"describe", (PyCFunction)describe_variant, METH_O, "A variant's eft_variant_info, as a dict."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_traverse, generation_traverse},
    {Py_tp_dealloc, generation_dealloc},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec generation_spec = {"eft._eft.Generation", sizeof(Generation), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
