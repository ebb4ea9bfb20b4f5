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

/* as_strided puts an object of its own between a view and its array, and that object keeps the array. */
static PyObject *array_behind(PyObject *base)
{
    OWNED name = PyType_GetName(Py_TYPE(base));
    OWNED array = name && PyUnicode_CompareWithASCIIString(name, "DummyArray") == 0 ? ATTRIBUTE(base, "base") : NULL;
    PyErr_Clear();
    return array && class_of(array) == CLASS_NUMPY ? array : NULL;
}

/* The array that owns a view's memory, or that first borrowed it from something else. */
static const NumpyArray *ultimate_base(const NumpyArray *view)
{
    while (view->base) {
        const PyObject *base = class_of(view->base) == CLASS_NUMPY ? view->base : array_behind(view->base);
        if (!base)
            break;
        view = (const NumpyArray *)base;
    }
    return view;
}

static bool read_element_size(const NumpyArray *array, size_t *size)
{
    uint8_t scalar;
    if (!scalar_of_dtype(array->dtype, &scalar))
        return false;
    *size = elements[scalar].size;
    return scalar || take_size(ATTRIBUTE(array->dtype, "itemsize"), size);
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
