/* Where a launch runs: on the GPU that its arrays are on, and on their framework's current stream. Host arrays go to
 * the device that was asked for. */
#include "extension.h"

static bool open_gpu(int index, eft_device **device)
{
    static eft_device *opened[64];
    bool is_listed = (size_t)index < COUNT_OF(opened);
    if (is_listed && (*device = opened[index]))
        return true;
    char name[32];
    snprintf(name, sizeof name, "cuda:%d", index);
    if (!check_status(eft_device_open(name, device)))
        return false;
    if (is_listed)
        opened[index] = *device;
    return true;
}

/* `requested` is a name, or something that prints as one, as a torch.device does. */
static bool open_requested(const Kernel *kernel, PyObject *requested, eft_device **device, bool *is_any_gpu)
{
    OWNED text = PyObject_Str(requested);
    const char *name = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    if (!name)
        return false;
    *is_any_gpu = strcmp(name, "cuda") == 0;
    eft_status status = eft_device_open(name, device);
    if (status == EFT_BAD_ARGUMENT || status == EFT_NOT_FOUND)
        return raise_error(PyExc_ValueError, "%U: %s", kernel->name, eft_error_message());
    return check_status(status);
}

static bool is_on_gpu(const Residence *array)
{
    return array->location >= 0 || array->location == ON_SOME_GPU;
}

static const char *location_name(const Residence *array, char name[static 32])
{
    snprintf(name, 32, "cuda:%d", array->location);
    return array->location == ON_HOST ? "the host" : array->location == ON_SOME_GPU ? "a GPU" : name;
}

static bool refuse_pair(const Kernel *kernel, const Residence *first, const Residence *second)
{
    char names[2][32];
    return raise_error(PyExc_ValueError, "%U: argument '%U' is on %s, but '%U' is on %s; move them to one device",
                       kernel->name, first->parameter->name, location_name(first, names[0]), second->parameter->name,
                       location_name(second, names[1]));
}

/* The array that says most about which GPU to use; NULL if none is on one. Arrays with no memory stand in for missing
 * arguments, often on the wrong device, so they count only when there are no others. */
static const Residence *find_leader(const Residence *arrays)
{
    const Residence *leader = NULL, *empty = NULL;
    bool has_memory = false;
    for (const Residence *array = arrays; array; array = array->next) {
        has_memory |= !array->is_null;
        if (array->is_null && is_on_gpu(array))
            empty = array;
        else if (array->location >= 0)
            return array;
        else if (array->location == ON_SOME_GPU && !leader)
            leader = array;
    }
    return has_memory ? leader : empty;
}

static bool is_pinned(PyObject *object)
{
    OWNED answer = PyObject_CallMethod(object, "is_pinned", NULL);
    PyErr_Clear();
    return answer == Py_True;
}

static bool check_reachable(const Kernel *kernel, const Residence *array, const Residence *leader)
{
    if (array->is_null || array->location == ON_SOME_GPU || array->location == ANYWHERE ||
        (array->location == ON_HOST ? is_pinned(array->object) : leader && array->location == leader->location))
        return true;
    if (leader)
        return refuse_pair(kernel, leader, array);
    return raise_error(PyExc_NotImplementedError,
                       "%U: argument '%U' is on the host, and host arrays cannot run on a GPU yet; move it to the GPU, "
                       "or choose the device \"cpu\" or \"sim\"",
                       kernel->name, array->parameter->name);
}

static bool check_all_reachable(const Kernel *kernel, const Residence *arrays, const Residence *leader)
{
    for (const Residence *array = arrays; array; array = array->next)
        if (!check_reachable(kernel, array, leader))
            return false;
    return true;
}

/* CUDA has two handles for its default stream. */
static eft_stream *plain_stream(eft_stream *stream)
{
    return (uintptr_t)stream == 1 ? NULL : stream;
}

/* The launch takes the stream of the first array that has one. Each framework is asked once. */
static bool choose_stream(Residence *arrays, eft_launch_config *config)
{
    int gpu = eft_device_describe(config->device)->index;
    StreamGetter *asked = NULL;
    bool is_chosen = false;
    for (Residence *array = arrays; array; array = array->next) {
        if (array->current_stream && array->current_stream != asked) {
            asked = array->current_stream;
            if (!asked(gpu, &array->stream))
                return false;
            array->has_stream = true;
        }
        array->stream = plain_stream(array->stream);
        if (array->has_stream && !is_chosen) {
            config->stream = array->stream;
            is_chosen = true;
        }
    }
    return true;
}

/* With no arrays to go by, an integer that is an address on the current GPU puts the launch there. Leaves the device
 * alone otherwise. The driver is asked only in a process where PyTorch has started it. */
static bool follow_addresses(const Kernel *kernel, const eft_value *values, eft_launch_config *config)
{
    for (Py_ssize_t i = 0; i < kernel->parameter_count; i++) {
        if (values[i].kind != EFT_INTEGER || values[i].integer <= UINT32_MAX)
            continue;
        OWNED finder = package_attribute("eft._address", "gpu_holding");
        OWNED gpu = finder ? PyObject_CallFunction(finder, "L", (long long)values[i].integer) : NULL;
        if (!gpu)
            return false;
        if (gpu != Py_None)
            return open_gpu((int)PyLong_AsLong(gpu), &config->device) &&
                   torch_current_stream((int)PyLong_AsLong(gpu), &config->stream);
    }
    return true;
}

bool place_launch(const Kernel *kernel, Residence *arrays, const eft_value *values, PyObject *requested,
                  eft_launch_config *config)
{
    const Residence *leader = find_leader(arrays);
    bool is_any_gpu = true;
    if (requested) {
        if (!open_requested(kernel, requested, &config->device, &is_any_gpu))
            return false;
    } else if (!leader && !check_status(eft_device_open(NULL, &config->device))) {
        return false;
    } else if (!arrays) {
        return follow_addresses(kernel, values, config);
    }

    if (leader && is_any_gpu)
        return check_all_reachable(kernel, arrays, leader) &&
               open_gpu(leader->location >= 0 ? leader->location : 0, &config->device) && choose_stream(arrays, config);
    const eft_device_info *info = eft_device_describe(config->device);
    bool is_gpu = info->kind == EFT_DEVICE_CUDA;
    if (leader && (!is_gpu || (leader->location >= 0 && leader->location != info->index))) {
        char name[32];
        return raise_error(PyExc_ValueError,
                           "%U: argument '%U' is on %s, but device=%R; leave `device` out, or move it", kernel->name,
                           leader->parameter->name, location_name(leader, name), requested);
    }
    return !is_gpu || (check_all_reachable(kernel, arrays, leader) && choose_stream(arrays, config));
}

PyObject *device_name(const eft_device *device)
{
    const eft_device_info *info = eft_device_describe(device);
    if (info->kind == EFT_DEVICE_CUDA)
        return PyUnicode_FromFormat("cuda:%d", info->index);
    return PyUnicode_FromString(info->kind == EFT_DEVICE_SIM ? "sim" : "cpu");
}

static eft_status order_streams(eft_device *device, eft_stream *earlier, eft_stream *later)
{
    eft_event *event;
    eft_status status = eft_event_create(device, &event);
    if (status != EFT_OK)
        return status;
    status = eft_event_record(device, event, earlier);
    if (status == EFT_OK)
        status = eft_stream_wait(device, later, event);
    eft_event_destroy(device, event);
    return status;
}

bool join_streams(const Residence *arrays, const eft_launch_config *config, bool is_before_launch)
{
    for (const Residence *array = arrays; array; array = array->next)
        if (array->has_stream && !array->is_null && array->stream != config->stream &&
            !check_status(is_before_launch ? order_streams(config->device, array->stream, config->stream)
                                           : order_streams(config->device, config->stream, array->stream)))
            return false;
    return true;
}
