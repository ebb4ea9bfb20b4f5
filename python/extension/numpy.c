/* NumPy arrays, read from the object itself: the buffer protocol takes ten times as long, and lacks bfloat16. */
#include "extension.h"

/* The start of PyArrayObject. NumPy's own accessors are inline, so this is part of its ABI, in versions 1 and 2. */
typedef struct NumpyArray {
    PyObject ob_base;
    char *data;
    int rank;
    Py_ssize_t *shape, *strides;
    PyObject *base, *dtype;
    int flags;
} NumpyArray;

enum { NUMPY_WRITEABLE = 0x400 };

/* The array that owns a view's memory, or that first borrowed it from something else. */
static const NumpyArray *ultimate_base(const NumpyArray *view)
{
    while (view->base) {
        if (Py_TYPE(view->base) == Py_TYPE((PyObject *)view) || class_of(view->base) == CLASS_NUMPY) {
            view = (const NumpyArray *)view->base;
            continue;
        }
        /* as_strided puts a plain object between a view and its array. */
        OWNED behind = PyObject_CheckBuffer(view->base) ? NULL : PyObject_GetAttrString(view->base, "base");
        PyErr_Clear();
        if (!behind || Py_REFCNT(behind) == 1 || class_of(behind) != CLASS_NUMPY || behind == (PyObject *)view)
            break;
        view = (const NumpyArray *)behind;
    }
    return view;
}

static bool read_element_size(const NumpyArray *array, size_t *size)
{
    uint8_t scalar;
    if (!scalar_of_dtype(array->dtype, &scalar))
        return false;
    *size = elements[scalar].size;
    return scalar || take_size(PyObject_GetAttrString(array->dtype, "itemsize"), size);
}

bool read_numpy(PyObject *object, eft_array *array)
{
    const NumpyArray *view = (const NumpyArray *)object, *base = ultimate_base(view);
    if (!scalar_of_dtype(view->dtype, &array->element.scalar))
        return false;
    if (!array->element.scalar)
        return refuse_dtype_of(object);
    size_t element_size = elements[array->element.scalar].size;
    if (base->dtype != view->dtype && !read_element_size(base, &element_size))
        return false;

    array->data = base->data;
    span_view(array, element_size, base->rank, base->shape, base->strides, 1);
    if (base->base)
        widen_to_buffer(array, base->base);
    array->data = view->data;
    array->read_only = !(view->flags & NUMPY_WRITEABLE);
    return true;
}
