/* Any array with __dlpack__, such as JAX's. The capsule is never consumed, so releasing it releases the tensor. */
#include "extension.h"

#include "dlpack.h"

/* What __dlpack__ calls CUDA's default stream. */
enum { LEGACY_STREAM = 1 };

static uint8_t scalar_of_tensor(const DLTensor *tensor)
{
    if (tensor->lanes != 1 || tensor->bits % 8)
        return EFT_VOID;
    switch (tensor->code) {
    case DLPACK_INT: return scalar_of_kind('i', tensor->bits / 8);
    case DLPACK_UINT: return scalar_of_kind('u', tensor->bits / 8);
    case DLPACK_FLOAT: return scalar_of_kind('f', tensor->bits / 8);
    case DLPACK_BOOL: return scalar_of_kind('b', tensor->bits / 8);
    case DLPACK_BFLOAT: return tensor->bits == 16 ? EFT_BFLOAT16 : EFT_VOID;
    case DLPACK_FLOAT8_E4M3FN: return EFT_FLOAT8E4;
    case DLPACK_FLOAT8_E5M2: return EFT_FLOAT8E5;
    default: return EFT_VOID;
    }
}

static bool read_device(PyObject *object, Residence *residence)
{
    int type, index;
    OWNED device = PyObject_CallMethod(object, "__dlpack_device__", NULL);
    if (!device || !PyArg_Parse(device, "(ii)", &type, &index))
        return false;
    if (type == DLPACK_CUDA || type == DLPACK_CUDA_MANAGED) {
        residence->location = index;
        residence->has_stream = true; /* the default one, which the export makes wait for the array */
    } else if (type != DLPACK_CPU && type != DLPACK_CUDA_HOST) {
        return raise_error(PyExc_ValueError, "it is on DLPack device type %d; move it to the CPU or an NVIDIA GPU",
                           type);
    }
    return true;
}

static PyObject *export_capsule(PyObject *object, bool is_on_gpu)
{
    OWNED method = ATTRIBUTE(object, "__dlpack__");
    OWNED nothing = method ? PyTuple_New(0) : NULL;
    OWNED stream = is_on_gpu ? PyLong_FromLong(LEGACY_STREAM) : Py_NewRef(Py_None);
    OWNED keywords = nothing && stream ? Py_BuildValue("{sO s(ii)}", "stream", stream, "max_version", 1, 1) : NULL;
    if (!keywords)
        return NULL;
    PyObject *capsule = PyObject_Call(method, nothing, keywords);
    if (capsule || !PyErr_ExceptionMatches(PyExc_TypeError))
        return capsule;
    /* The protocol's way to meet an exporter from before version 1. */
    PyErr_Clear();
    return PyDict_DelItemString(keywords, "max_version") == 0 ? PyObject_Call(method, nothing, keywords) : NULL;
}

bool read_dlpack(Converter *converter, PyObject *object, eft_array *array, Residence *residence)
{
    if (!read_device(object, residence))
        return false;
    PyObject *capsule = keep(converter, export_capsule(object, residence->location != ON_HOST));
    if (!capsule)
        return false;

    const DLTensor *tensor;
    if (PyCapsule_IsValid(capsule, "dltensor_versioned")) {
        const DLManagedTensorVersioned *managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
        if (managed->major != 1)
            return raise_error(PyExc_TypeError, "it speaks DLPack %u, and Eft speaks DLPack 1", managed->major);
        tensor = &managed->tensor;
        array->read_only = managed->flags & (DLPACK_READ_ONLY | DLPACK_IS_COPIED); /* stores to a copy would be lost */
    } else if (!(tensor = PyCapsule_GetPointer(capsule, "dltensor"))) {
        return false;
    }

    array->element.scalar = scalar_of_tensor(tensor);
    if (!array->element.scalar)
        return raise_error(PyExc_TypeError,
                           "kernels have no element type for DLPack's type %d of %d bits; convert the array to bool, "
                           "integers or floats",
                           tensor->code, tensor->bits);
    size_t size = elements[array->element.scalar].size;
    array->data = (char *)tensor->data + tensor->byte_offset;
    span_view(array, size, tensor->rank, (const Py_ssize_t *)tensor->shape, (const Py_ssize_t *)tensor->strides, size);
    return true;
}
