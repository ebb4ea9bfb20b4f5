/* PyTorch tensors, read with no Python object made, through the stable C functions of the libtorch that is already
 * loaded (torch/csrc/inductor/aoti_torch/c/shim.h). Unlike DLPack they also give the storage, and they leave the
 * tensor's reference count alone. What they cannot describe is asked in Python, as is everything in a PyTorch that
 * lacks them. */
#include "extension.h"

#include "dlpack.h"

#include <dlfcn.h>

/* Takes the address of a pointer to a tensor's implementation, and returns 0 for success. */
typedef int32_t Getter(const void *handle, void *result);

static struct {
    bool is_loaded;
    PyTypeObject *tensor_type, *parameter_type;
    PyObject *data_ptr;   /* Tensor's own method */
    size_t handle_offset; /* in a tensor's Python object; 0 if there is no fast path */
    Getter *get_layout, *get_device_type, *get_device_index, *get_dtype;
    Getter *get_data_ptr, *get_numel, *get_storage_offset, *get_storage_size;
    int32_t strided, cpu, cuda;
    uint8_t scalars[64]; /* by PyTorch's number for the dtype */
} torch;

static void *find_function(void *library, const char *prefix, const char *name)
{
    char symbol[64];
    snprintf(symbol, sizeof symbol, "aoti_torch_%s%s", prefix, name);
    return dlsym(library, symbol);
}

/* -1 if there is none. */
static int32_t find_constant(void *library, const char *prefix, const char *name)
{
    int32_t (*function)(void) = find_function(library, prefix, name);
    return function ? function() : -1;
}

static bool load_functions(void)
{
    void *library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return false;
    for (eft_scalar scalar = EFT_INT1; scalar <= EFT_FLOAT64; scalar++) {
        uint32_t dtype = find_constant(library, "dtype_", elements[scalar].name);
        if (dtype < COUNT_OF(torch.scalars))
            torch.scalars[dtype] = scalar;
    }
    torch.strided = find_constant(library, "layout_", "strided");
    torch.cpu = find_constant(library, "device_type_", "cpu");
    torch.cuda = find_constant(library, "device_type_", "cuda");
#define LOAD(name) (torch.name = find_function(library, "", #name))
    return LOAD(get_layout) && LOAD(get_device_type) && LOAD(get_device_index) && LOAD(get_dtype) &&
           LOAD(get_data_ptr) && LOAD(get_numel) && LOAD(get_storage_offset) && LOAD(get_storage_size);
#undef LOAD
}

/* A tensor's Python object holds the pointer that `_cdata` reports, in one of its first two words by the version. */
static size_t find_handle_offset(PyObject *tensor)
{
    size_t implementation;
    if (take_size(ATTRIBUTE(tensor, "_cdata"), &implementation))
        for (size_t offset = sizeof(PyObject); offset <= sizeof(PyObject) + sizeof(size_t); offset += sizeof(size_t))
            if (*(size_t *)((char *)tensor + offset) == implementation)
                return offset;
    PyErr_Clear();
    return 0;
}

static void load(PyObject *tensor)
{
    torch.is_loaded = true;
    torch.tensor_type = (PyTypeObject *)loaded_attribute("torch", "Tensor");
    torch.parameter_type = (PyTypeObject *)loaded_attribute("torch.nn", "Parameter");
    torch.data_ptr = torch.tensor_type ? optional_attribute((PyObject *)torch.tensor_type, "data_ptr") : NULL;
    if (torch.data_ptr && load_functions())
        torch.handle_offset = find_handle_offset(tensor);
}

/* A subclass with a data_ptr of its own has to be asked. */
static bool has_plain_data_ptr(PyTypeObject *type)
{
    if (type == torch.tensor_type || type == torch.parameter_type)
        return true;
    OWNED method = ATTRIBUTE((PyObject *)type, "data_ptr");
    PyErr_Clear();
    return method == torch.data_ptr;
}

/* False, with no exception, for any tensor out of the ordinary. */
static bool read_directly(const void *handle, eft_array *array, Residence *residence)
{
    int32_t layout, device, gpu = ON_HOST, dtype;
    int64_t offset, size, count;
    if (torch.get_layout(handle, &layout) || layout != torch.strided || torch.get_device_type(handle, &device) ||
        (device != torch.cpu && (device != torch.cuda || torch.get_device_index(handle, &gpu))))
        return false;
    if (torch.get_dtype(handle, &dtype) || (uint32_t)dtype >= COUNT_OF(torch.scalars) || !torch.scalars[dtype])
        return false;
    if (torch.get_data_ptr(handle, &array->data) || torch.get_storage_offset(handle, &offset) ||
        torch.get_storage_size(handle, &size))
        return false;
    if (!(array->data && size) && (torch.get_numel(handle, &count) || count))
        return false;

    array->element.scalar = torch.scalars[dtype];
    array->storage = (void *)((uintptr_t)array->data - offset * elements[array->element.scalar].size);
    array->storage_size = size;
    residence->location = gpu;
    residence->current_stream = torch_current_stream;
    return true;
}

bool read_torch(PyObject *tensor, eft_array *array, Residence *residence)
{
    if (!torch.is_loaded)
        load(tensor);
    if (torch.handle_offset && has_plain_data_ptr(Py_TYPE(tensor)) &&
        read_directly((char *)tensor + torch.handle_offset, array, residence))
        return true;

    size_t count;
    if (!read_pointer_object(tensor, array, residence) ||
        !take_size(PyObject_CallMethod(tensor, "numel", NULL), &count))
        return false;
    return !count || (array->data && array->storage_size) ||
           raise_error(PyExc_ValueError,
                       "the tensor has no memory of its own; pass the plain tensor that holds the data");
}

/* NULL, with no exception, before PyTorch 2.10. */
static const DLPackExchangeAPI *find_exchange(void)
{
    OWNED type = loaded_attribute("torch", "Tensor");
    OWNED capsule = type ? ATTRIBUTE(type, "__dlpack_c_exchange_api__") : NULL;
    const DLPackExchangeAPI *exchange = capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    PyErr_Clear();
    return exchange && exchange->major == 1 ? exchange : NULL;
}

bool torch_current_stream(int gpu, eft_stream **stream)
{
    static const DLPackExchangeAPI *exchange;
    static PyObject *getter;
    if (!exchange && !getter && !(exchange = find_exchange()) &&
        !(getter = package_attribute("torch._C", "_cuda_getCurrentRawStream")))
        return false;
    if (exchange)
        return exchange->current_work_stream(DLPACK_CUDA, gpu, (void **)stream) == 0;
    return take_address(PyObject_CallFunction(getter, "i", gpu), (void **)stream);
}
