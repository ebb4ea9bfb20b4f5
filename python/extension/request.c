/* kernel[grid](...) means kernel.run(..., grid=grid, warmup=False), and a wrapper's `run` ends in that of its `fn`.
 * Libraries override `run` anywhere in such a chain, so each step looks it up, and stays in C while it finds our own.
 *
 * The subscript gives a built-in function, because that is the only callable that Python 3.11's stable ABI lets take
 * its arguments straight from the caller's stack. */
#include "extension.h"

bool check_keyword_count(Py_ssize_t count)
{
    return count <= MAX_KEYWORDS ||
           raise_error(PyExc_ValueError, "a launch has %zd keywords, and the limit is %d", count, MAX_KEYWORDS);
}

PyObject *call_with_request(PyObject *method, const Request *request)
{
    OWNED positional = PyTuple_New(request->positional_count);
    OWNED keywords =
        Py_BuildValue("{s:O,s:O}", "grid", request->grid, "warmup", request->compiles_only ? Py_True : Py_False);
    if (!positional || !keywords)
        return NULL;
    for (Py_ssize_t i = 0; i < request->positional_count; i++)
        PyTuple_SetItem(positional, i, Py_NewRef(request->positional[i]));
    for (Py_ssize_t i = 0; i < request->keyword_count; i++)
        if (PyDict_SetItem(keywords, request->keywords[i].name, request->keywords[i].value) < 0)
            return NULL;
    return PyObject_Call(method, positional, keywords);
}

PyObject *send_request(PyObject *target, const Request *request)
{
    OWNED run = ATTRIBUTE(target, "run");
    if (!run)
        return NULL;
    Method *method = PyCFunction_CheckExact(run) ? (Method *)(void (*)(void))PyCFunction_GetFunction(run) : NULL;
    if (method == kernel_run)
        return launch_kernel(PyCFunction_GetSelf(run), request);
    if (method != tuner_run && method != heuristics_run)
        return call_with_request(run, request);

    if (Py_EnterRecursiveCall(" in a kernel's wrappers"))
        return NULL;
    PyObject *result = (method == tuner_run ? launch_tuned : launch_with_heuristics)(PyCFunction_GetSelf(run), request);
    Py_LeaveRecursiveCall();
    return result;
}

static bool is_named(PyObject *name, const char *text)
{
    return PyUnicode_CompareWithASCIIString(name, text) == 0;
}

PyObject *receive_request(Runner *runner, PyObject *self, PyObject *const *given, Py_ssize_t count, PyObject *names)
{
    Py_ssize_t name_count = names ? Py_SIZE(names) : 0;
    if (!check_keyword_count(name_count))
        return NULL;
    Keyword keywords[name_count + 1];
    Request request = {.positional = given, .positional_count = count, .keywords = keywords};
    int is_warmup = 0;

    for (Py_ssize_t i = 0; i < name_count; i++) {
        Keyword keyword = {PyTuple_GetItem(names, i), given[count + i]};
        if (is_named(keyword.name, "grid"))
            request.grid = keyword.value;
        else if (!is_named(keyword.name, "warmup"))
            keywords[request.keyword_count++] = keyword;
        else if ((is_warmup = PyObject_IsTrue(keyword.value)) < 0)
            return NULL;
    }
    request.compiles_only = is_warmup;
    return request.grid ? runner(self, &request) : PyErr_Format(PyExc_TypeError, "run() needs the keyword 'grid'");
}

/* `bound` is the tuple (target, grid). */
static PyObject *launch(PyObject *bound, PyObject *const *given, Py_ssize_t count, PyObject *names)
{
    Py_ssize_t name_count = names ? Py_SIZE(names) : 0;
    if (!check_keyword_count(name_count))
        return NULL;
    Keyword keywords[name_count + 1];
    for (Py_ssize_t i = 0; i < name_count; i++)
        keywords[i] = (Keyword){PyTuple_GetItem(names, i), given[count + i]};
    Request request = {PyTuple_GetItem(bound, 1), false, given, count, keywords, name_count};
    return send_request(PyTuple_GetItem(bound, 0), &request);
}

PyObject *bind_grid(PyObject *target, PyObject *grid)
{
    static PyMethodDef method = {"launch", FAST_METHOD(launch), "Launches the kernel."};
    OWNED bound = PyTuple_Pack(2, target, grid);
    return bound ? PyCMethod_New(&method, bound, NULL, NULL) : NULL;
}
