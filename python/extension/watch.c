/* Notices when something that a kernel was compiled from has changed. Each launch reads every watched name again, which
 * costs a dict lookup and a pointer comparison for as long as the name is bound to the same object. */
#include "extension.h"

static PyObject *read_watched(WatchKind kind, PyObject *owner, PyObject *name)
{
    if (kind == WATCH_ITEM)
        return Py_XNewRef(PyDict_GetItemWithError(owner, name));
    if (kind == WATCH_LIST)
        return PyList_AsTuple(owner);
    PyObject *value = PyObject_GetAttr(owner, name);
    if (!value && PyErr_ExceptionMatches(PyExc_AttributeError))
        PyErr_Clear();
    return value;
}

static bool is_same_real(double a, double b)
{
    union {
        double real;
        uint64_t bits;
    } first = {a}, second = {b};
    return first.bits == second.bits;
}

/* Whether two objects give a kernel the same code. A property or a method makes a new object each time that it is read,
 * and must not compile the kernel again each time. What is mutable is the same only as itself. */
static bool is_same(PyObject *a, PyObject *b)
{
    if (a == b)
        return true;
    if (!a || !b || Py_TYPE(a) != Py_TYPE(b))
        return false;
    switch (class_of(a)) {
    case CLASS_REAL: return is_same_real(PyFloat_AsDouble(a), PyFloat_AsDouble(b));
    case CLASS_TUPLE:
    case CLASS_NAMED_TUPLE:
        if (PyTuple_Size(a) != PyTuple_Size(b))
            return false;
        for (Py_ssize_t i = 0; i < PyTuple_Size(a); i++)
            if (!is_same(PyTuple_GetItem(a, i), PyTuple_GetItem(b, i)))
                return false;
        return true;
    case CLASS_CONSTEXPR: {
        OWNED first = ATTRIBUTE(a, "value");
        OWNED second = first ? ATTRIBUTE(b, "value") : NULL;
        return second && is_same(first, second);
    }
    case CLASS_INTEGER:
    case CLASS_STRING:
    case CLASS_DTYPE:
    case CLASS_OBJECT: return PyObject_RichCompareBool(a, b, Py_EQ) == 1;
    default: return false;
    }
}

PyObject *read_and_watch(Watches *watches, WatchKind kind, PyObject *owner, PyObject *name)
{
    OWNED value = read_watched(kind, owner, name);
    if (PyErr_Occurred())
        return NULL;
    /* A name that gave two values gets two watches, which cannot both hold. */
    for (size_t i = 0; i < watches->count; i++) {
        Watch watch = watches->items[i];
        if (watch.kind == kind && watch.owner == owner && watch.name == name && is_same(watch.value, value))
            return Py_XNewRef(value);
        PyErr_Clear();
    }
    Watch *items = PyMem_Realloc(watches->items, (watches->count + 1) * sizeof(Watch));
    if (!items)
        return PyErr_NoMemory();
    watches->items = items;
    items[watches->count++] = (Watch){kind, Py_NewRef(owner), Py_XNewRef(name), Py_XNewRef(value)};
    return Py_XNewRef(value);
}

bool watches_hold(const Watches *watches)
{
    for (size_t i = 0; i < watches->count; i++) {
        Watch watch = watches->items[i]; /* a copy: reading may run Python, and another thread may add watches */
        if (watch.kind == WATCH_ITEM && PyDict_GetItemWithError(watch.owner, watch.name) == watch.value)
            continue;
        OWNED value = read_watched(watch.kind, watch.owner, watch.name);
        if (!is_same(value, watch.value) || PyErr_Occurred()) {
            PyErr_Clear();
            return false;
        }
    }
    return true;
}

int watches_traverse(const Watches *watches, visitproc visit, void *arg)
{
    for (size_t i = 0; i < watches->count; i++) {
        Py_VISIT(watches->items[i].owner);
        Py_VISIT(watches->items[i].value);
    }
    return 0;
}

void watches_clear(Watches *watches)
{
    Watches old = *watches;
    *watches = (Watches){0};
    for (size_t i = 0; i < old.count; i++) {
        Py_DECREF(old.items[i].owner);
        Py_XDECREF(old.items[i].name);
        Py_XDECREF(old.items[i].value);
    }
    PyMem_Free(old.items);
}
