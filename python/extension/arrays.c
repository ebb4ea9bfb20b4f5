/* Reads an array's address, element type, extent and device, by whichever protocol it speaks. */
#include "extension.h"

const Element elements[] = {
    [EFT_VOID] = {"", 1},
    [EFT_INT1] = {"bool", 1},
    [EFT_INT8] = {"int8", 1},
    [EFT_INT16] = {"int16", 2},
    [EFT_INT32] = {"int32", 4},
    [EFT_INT64] = {"int64", 8},
    [EFT_UINT8] = {"uint8", 1},
    [EFT_UINT16] = {"uint16", 2},
    [EFT_UINT32] = {"uint32", 4},
    [EFT_UINT64] = {"uint64", 8},
    [EFT_FLOAT8E4] = {"float8_e4m3fn", 1},
    [EFT_FLOAT8E5] = {"float8_e5m2", 1},
    [EFT_FLOAT8E4B15] = {"float8_e4b15", 1},
    [EFT_FLOAT16] = {"float16", 2},
    [EFT_BFLOAT16] = {"bfloat16", 2},
    [EFT_FLOAT32] = {"float32", 4},
    [EFT_FLOAT64] = {"float64", 8},
};

static uint8_t scalar_named(const char *name)
{
    for (eft_scalar scalar = EFT_INT1; scalar <= EFT_FLOAT64; scalar++)
        if (strcmp(name, elements[scalar].name) == 0)
            return scalar;
    return EFT_VOID;
}

uint8_t scalar_of_kind(char kind, size_t size)
{
    const char *prefix = kind == 'f' ? "float" : kind == 'i' ? "int" : kind == 'u' ? "uint" : "";
    char name[32];
    snprintf(name, sizeof name, "%s%zu", prefix, 8 * size);
    return kind == 'b' && size == 1 ? EFT_INT1 : scalar_named(name);
}

/* A dtype prints as "float32" or "torch.float32", and as ">f4" if its byte order is not the machine's. */
bool scalar_of_dtype(PyObject *dtype, uint8_t *scalar)
{
    /* NumPy prints a dtype in Python, which takes microseconds. */
    static struct {
        PyObject *dtype;
        uint8_t scalar;
    } recent[16];
    static size_t oldest;
    for (size_t i = 0; i < COUNT_OF(recent); i++)
        if (recent[i].dtype == dtype) {
            *scalar = recent[i].scalar;
            return true;
        }

    OWNED text = PyType_Check(dtype) ? PyType_GetName((PyTypeObject *)dtype) : PyObject_Str(dtype);
    const char *name = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    if (!name)
        return false;
    const char *dot = strrchr(name, '.');
    *scalar = scalar_named(dot ? dot + 1 : name);

    OWNED evicted = recent[oldest].dtype;
    recent[oldest].dtype = Py_NewRef(dtype);
    recent[oldest].scalar = *scalar;
    oldest = (oldest + 1) % COUNT_OF(recent);
    return true;
}

static bool refuse_dtype(PyObject *dtype)
{
    return raise_error(PyExc_TypeError,
                       "kernels have no element type for '%S'; convert the array to bool, integers or floats, in "
                       "this machine's byte order",
                       dtype);
}

bool refuse_dtype_of(PyObject *array)
{
    OWNED dtype = ATTRIBUTE(array, "dtype");
    return dtype && refuse_dtype(dtype);
}

static bool read_element_type(PyObject *object, eft_array *array)
{
    OWNED dtype = ATTRIBUTE(object, "dtype");
    if (dtype && class_of(dtype) == CLASS_DTYPE)
        return read_dtype(dtype, &array->element);
    return dtype && scalar_of_dtype(dtype, &array->element.scalar) && (array->element.scalar || refuse_dtype(dtype));
}

void span_view(eft_array *array, size_t element_size, int rank, const Py_ssize_t *shape, const Py_ssize_t *strides,
               size_t stride_unit)
{
    Py_ssize_t low = 0, high = 0, count = 1;
    for (int axis = 0; axis < rank; axis++) {
        Py_ssize_t reach = strides ? (shape[axis] - 1) * strides[axis] * (Py_ssize_t)stride_unit : 0;
        *(reach < 0 ? &low : &high) += reach;
        count *= shape[axis];
    }
    array->storage = count ? (char *)array->data + low : array->data;
    array->storage_size = count && strides ? high - low + element_size : count * element_size;
}

static bool lies_in(const void *address, const void *start, size_t size)
{
    return (uintptr_t)address - (uintptr_t)start <= size;
}

void widen_to_buffer(eft_array *array, PyObject *owner)
{
    Py_buffer whole;
    OWNED exporter = PyMemoryView_Check(owner) ? ATTRIBUTE(owner, "obj") : Py_NewRef(owner);
    if (exporter && PyObject_CheckBuffer(exporter) && PyObject_GetBuffer(exporter, &whole, PyBUF_SIMPLE) == 0) {
        if (lies_in(array->storage, whole.buf, whole.len)) {
            array->storage = whole.buf;
            array->storage_size = whole.len;
        }
        PyBuffer_Release(&whole);
    }
    PyErr_Clear();
}

/* A format of the struct module, for one number in the machine's byte order. */
static uint8_t scalar_of_format(const char *format, size_t size)
{
    if (*format == '@' || *format == '=' || *format == (PY_LITTLE_ENDIAN ? '<' : '>'))
        format++;
    if (strlen(format) != 1)
        return EFT_VOID;
    if (strchr("bhilqn", *format))
        return scalar_of_kind('i', size);
    if (strchr("BHILQNc", *format))
        return scalar_of_kind('u', size);
    if (strchr("efd", *format))
        return scalar_of_kind('f', size);
    return *format == '?' ? EFT_INT1 : EFT_VOID;
}

static bool read_buffer(Converter *converter, PyObject *object, eft_array *array)
{
    /* While the view lasts, no other thread can resize the object. */
    PyObject *view = keep(converter, PyMemoryView_FromObject(object));
    Py_buffer buffer;
    if (!view || PyObject_GetBuffer(view, &buffer, PyBUF_RECORDS_RO) < 0)
        return false;
    array->data = buffer.buf;
    array->read_only = buffer.readonly;
    array->element.scalar = scalar_of_format(buffer.format, buffer.itemsize);
    span_view(array, buffer.itemsize, buffer.ndim, buffer.shape, buffer.strides, 1);
    PyBuffer_Release(&buffer);
    widen_to_buffer(array, view);
    if (array->element.scalar)
        return true;
    OWNED format = ATTRIBUTE(view, "format");
    return format && refuse_dtype(format);
}

static bool read_sizes(PyObject *tuple, int rank, Py_ssize_t *sizes)
{
    for (int axis = 0; axis < rank; axis++) {
        OWNED size = PySequence_GetItem(tuple, axis);
        if (!size || ((sizes[axis] = PyNumber_AsSsize_t(size, PyExc_OverflowError)) == -1 && PyErr_Occurred()))
            return false;
    }
    return true;
}

/* NULL if it is missing or None. */
static PyObject *optional_item(PyObject *dict, const char *key)
{
    PyObject *item = PyDict_GetItemString(dict, key);
    return item == Py_None ? NULL : item;
}

static bool read_cuda_interface(PyObject *object, PyObject *interface, eft_array *array, Residence *residence)
{
    enum { MAX_RANK = 64 };
    PyObject *data = optional_item(interface, "data"), *type = optional_item(interface, "typestr");
    PyObject *shape = optional_item(interface, "shape"), *strides = optional_item(interface, "strides");
    PyObject *stream = optional_item(interface, "stream"), *address;
    if (!data || !type || !shape || !PyTuple_Check(data) || !PyTuple_Check(shape) || PyTuple_Size(shape) > MAX_RANK)
        return raise_error(PyExc_TypeError, "its __cuda_array_interface__ lacks a proper data, typestr or shape");

    int read_only, rank = (int)PyTuple_Size(shape);
    Py_ssize_t sizes[MAX_RANK], steps[MAX_RANK];
    const char *code = PyUnicode_AsUTF8AndSize(type, NULL); /* byte order, kind and size, as "<f4" */
    if (!code || !PyArg_ParseTuple(data, "Op", &address, &read_only) ||
        !take_address(Py_NewRef(address), &array->data) || !read_sizes(shape, rank, sizes) ||
        (strides && !read_sizes(strides, rank, steps)))
        return false;
    if (strlen(code) == 3 && code[0] != (PY_LITTLE_ENDIAN ? '>' : '<'))
        array->element.scalar = scalar_of_kind(code[1], code[2] - '0');
    /* bfloat16 and float8 have no typestr of their own. */
    if (!array->element.scalar &&
        !(PyObject_HasAttrString(object, "dtype") ? read_element_type(object, array) : refuse_dtype(type)))
        return false;
    array->read_only = read_only;
    span_view(array, elements[array->element.scalar].size, rank, sizes, strides ? steps : NULL, 1);

    residence->location = ON_SOME_GPU;
    residence->has_stream = stream != NULL;
    return !stream || take_address(Py_NewRef(stream), (void **)&residence->stream);
}

static bool cupy_current_stream(int gpu, eft_stream **stream)
{
    static PyObject *getter;
    if (!getter && !(getter = package_attribute("cupy.cuda", "get_current_stream")))
        return false;
    OWNED current = PyObject_CallFunction(getter, "i", gpu);
    return current && take_address(ATTRIBUTE(current, "ptr"), (void **)stream);
}

static bool read_cupy(PyObject *object, eft_array *array, Residence *residence)
{
    OWNED pointer = ATTRIBUTE(object, "data");
    OWNED memory = pointer ? ATTRIBUTE(pointer, "mem") : NULL;
    size_t gpu;
    if (!memory || !read_element_type(object, array) || !take_address(ATTRIBUTE(pointer, "ptr"), &array->data) ||
        !take_address(ATTRIBUTE(memory, "ptr"), &array->storage) ||
        !take_size(ATTRIBUTE(memory, "size"), &array->storage_size) ||
        !take_size(ATTRIBUTE(pointer, "device_id"), &gpu))
        return false;
    if (!array->storage_size) /* memory that CuPy does not own may come with no size */
        array->storage = NULL;
    residence->location = (int)gpu;
    residence->current_stream = cupy_current_stream;
    return true;
}

static bool read_device_attribute(PyObject *object, Residence *residence)
{
    residence->location = ANYWHERE;
    OWNED device = optional_attribute(object, "device");
    if (!device || device == Py_None)
        return !PyErr_Occurred();
    OWNED text = PyObject_Str(device);
    const char *name = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    if (!name)
        return false;
    if (strncmp(name, "cuda", 4) == 0)
        residence->location = name[4] == ':' ? atoi(name + 5) : ON_SOME_GPU;
    else if (strncmp(name, "cpu", 3) == 0)
        residence->location = ON_HOST;
    else
        return raise_error(PyExc_ValueError, "it is on the device '%s'; move it to the CPU or an NVIDIA GPU", name);
    return true;
}

bool read_pointer_object(PyObject *object, eft_array *array, Residence *residence)
{
    if (!read_device_attribute(object, residence) || !read_element_type(object, array) ||
        !take_address(PyObject_CallMethod(object, "data_ptr", NULL), &array->data))
        return false;
    /* Such an object nearly always wraps a tensor. */
    OWNED torch = loaded_attribute("torch", "Tensor");
    residence->current_stream = torch && residence->location != ANYWHERE ? torch_current_stream : NULL;

    OWNED get_storage = optional_attribute(object, "untyped_storage");
    if (!get_storage)
        return !PyErr_Occurred();
    OWNED storage = PyObject_CallNoArgs(get_storage);
    if (!storage || !take_address(PyObject_CallMethod(storage, "data_ptr", NULL), &array->storage) ||
        !take_size(PyObject_CallMethod(storage, "nbytes", NULL), &array->storage_size))
        return false;
    if (!lies_in(array->data, array->storage, array->storage_size))
        array->storage = NULL;
    return true;
}

/* Leaves the element type void if the object speaks no protocol. DLPack comes first: it names the device, and has every
 * element type. */
static bool read_unknown(Converter *converter, PyObject *object, eft_array *array, Residence *residence)
{
    if (PyObject_HasAttrString(object, "__dlpack__"))
        return read_dlpack(converter, object, array, residence);
    OWNED interface = optional_attribute(object, "__cuda_array_interface__");
    if (interface || PyErr_Occurred())
        return interface && read_cuda_interface(object, interface, array, residence);
    if (PyObject_HasAttrString(object, "data_ptr"))
        return read_pointer_object(object, array, residence);
    return !PyObject_CheckBuffer(object) || read_buffer(converter, object, array);
}

bool read_array(Converter *converter, PyObject *object, Class class, eft_value *value)
{
    eft_array *array = &value->array;
    Residence *residence = converter_allocate(converter, sizeof *residence);
    if (!residence)
        return false;
    *array = (eft_array){0};
    *residence = (Residence){.object = object, .parameter = converter->parameter, .location = ON_HOST};
    if (!(class == CLASS_TORCH   ? read_torch(object, array, residence)
          : class == CLASS_NUMPY ? read_numpy(object, array)
          : class == CLASS_CUPY  ? read_cupy(object, array, residence)
                                 : read_unknown(converter, object, array, residence)))
        return false;
    if (!array->element.scalar)
        return true;

    residence->is_null = !array->data;
    value->kind = EFT_ARRAY;
    *converter->last_residence = residence;
    converter->last_residence = &residence->next;
    return true;
}
