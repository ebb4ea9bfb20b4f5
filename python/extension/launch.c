/* A request's last step: binding its arguments, options and grid, and eft_launch. */
#include "extension.h"

/* Those before DEVICE decide the code. */
enum {
    NUM_WARPS,
    NUM_STAGES,
    MAXNREG,
    ENABLE_FP_FUSION,
    ARCH,
    DEBUG,
    SANITIZE_OVERFLOW,
    DEVICE,
    STREAM,
    COOPERATIVE,
    OPTION_COUNT
};

/* After our own come Triton's hints to its compilers, which change no result and are ignored. */
static const char *const option_names[] = {
    [NUM_WARPS] = "num_warps",
    [NUM_STAGES] = "num_stages",
    [MAXNREG] = "maxnreg",
    [ENABLE_FP_FUSION] = "enable_fp_fusion",
    [ARCH] = "arch",
    [DEBUG] = "debug",
    [SANITIZE_OVERFLOW] = "sanitize_overflow",
    [DEVICE] = "device",
    [STREAM] = "stream",
    [COOPERATIVE] = "launch_cooperative_grid",
    "enable_reflect_ftz",
    "extern_libs",
    "kpack",
    "launch_pdl",
    "matrix_instr_nonkdim",
    "max_num_imprecise_acc_default",
    "num_buffers_warp_spec",
    "num_consumer_groups",
    "num_ctas",
    "ptx_options",
    "ptx_version",
    "reg_dec_producer",
    "reg_inc_consumer",
    "waves_per_eu",
};

typedef struct Call {
    Kernel *kernel;
    const Request *request;
    PyObject **arguments;            /* one for each parameter */
    PyObject *options[OPTION_COUNT]; /* NULL if missing or None */
    eft_launch_config config;
} Call;

bool add_option_keywords(PyObject *keywords)
{
    for (size_t option = 0; option < COUNT_OF(option_names); option++) {
        OWNED name = PyUnicode_InternFromString(option_names[option]);
        OWNED code = name ? PyLong_FromSsize_t(~(Py_ssize_t)option) : NULL;
        if (!code || PyDict_SetItem(keywords, name, code) < 0)
            return false;
    }
    return true;
}

int option_shared_with(PyObject *name)
{
    for (int option = NUM_WARPS; option <= NUM_STAGES; option++)
        if (PyUnicode_CompareWithASCIIString(name, option_names[option]) == 0)
            return option;
    return NO_OPTION;
}

/* Binding */

/* The package words the complaint, since it can afford to list and suggest names. */
static bool refuse_call(const Kernel *kernel, const char *problem, PyObject *detail)
{
    OWNED taken = detail;
    OWNED message = taken ? PyObject_CallMethod((PyObject *)kernel, "_explain", "sO", problem, taken) : NULL;
    if (message)
        PyErr_SetObject(PyExc_TypeError, message);
    return false;
}

/* Keywords mostly come in the parameters' order, so `likely` is tried first. */
static bool bind_keyword(Call *call, PyObject *name, PyObject *value, Py_ssize_t likely)
{
    const Kernel *kernel = call->kernel;
    Py_ssize_t index = likely;
    if (likely >= kernel->parameter_count || kernel->parameters[likely].name != name) {
        PyObject *code = PyDict_GetItemWithError(kernel->keywords, name);
        if (!code)
            return refuse_call(kernel, "unknown", Py_NewRef(name));
        index = PyLong_AsSsize_t(code);
    }
    /* A parameter that doubles as an option may be given both ways, as a CompiledKernel's launch does. */
    if (index >= 0 && call->arguments[index] &&
        (kernel->parameters[index].option == NO_OPTION || call->arguments[index] != value))
        return refuse_call(kernel, "repeated", Py_NewRef(name));
    if (index >= 0)
        call->arguments[index] = value;
    Py_ssize_t option = index >= 0 ? kernel->parameters[index].option : ~index;
    if (option != NO_OPTION && option < OPTION_COUNT && value != Py_None)
        call->options[option] = value;
    return true;
}

static bool bind(Call *call)
{
    const Kernel *kernel = call->kernel;
    const Request *request = call->request;
    Py_ssize_t positional_count = request->positional_count;
    if (positional_count > kernel->parameter_count)
        return refuse_call(kernel, "too many", PyLong_FromSsize_t(positional_count));
    for (Py_ssize_t i = 0; i < kernel->parameter_count; i++)
        call->arguments[i] = i < positional_count ? request->positional[i] : NULL;
    for (Py_ssize_t i = 0; i < request->keyword_count; i++)
        if (!bind_keyword(call, request->keywords[i].name, request->keywords[i].value, positional_count + i))
            return false;
    for (Py_ssize_t i = positional_count; i < kernel->parameter_count; i++)
        if (!call->arguments[i] && !(call->arguments[i] = kernel->parameters[i].fallback))
            return refuse_call(kernel, "missing", Py_NewRef(kernel->parameters[i].name));
    return true;
}

/* Options */

static bool read_count(const Call *call, int option, int least, int *count)
{
    PyObject *given = call->options[option];
    if (!given)
        return true;
    long number = PyLong_AsLong(given);
    *count = (int)number;
    if (number >= least && number <= INT_MAX)
        return true;
    bool is_integer = PyIndex_Check(given);
    PyErr_Clear();
    return raise_error(is_integer ? PyExc_ValueError : PyExc_TypeError,
                       "%U: %s must be an integer of at least %d, not %R", call->kernel->name, option_names[option],
                       least, given);
}

static bool read_flag(const Call *call, int option, bool fallback, bool *flag)
{
    int truth = call->options[option] ? PyObject_IsTrue(call->options[option]) : fallback;
    *flag = truth > 0;
    return truth >= 0;
}

static bool read_arch(const Call *call, int *capability)
{
    PyObject *given = call->options[ARCH];
    if (!given)
        return true;
    const char *name = PyUnicode_Check(given) ? PyUnicode_AsUTF8AndSize(given, NULL) : NULL;
    if (name && (sscanf(name, "sm_%3d", capability) == 1 || sscanf(name, "sm%3d", capability) == 1) && *capability > 0)
        return true;
    return raise_error(PyExc_ValueError, "%U: arch must be a name such as \"sm_80\", not %R", call->kernel->name,
                       given);
}

static bool read_options(Call *call)
{
    eft_options *options = &call->config.options;
    bool fuses, is_cooperative, sanitizes;
    if (!read_count(call, NUM_WARPS, 1, &options->num_warps) ||
        !read_count(call, NUM_STAGES, 0, &options->num_stages) ||
        !read_count(call, MAXNREG, 1, &options->max_registers) || !read_arch(call, &options->capability) ||
        !read_flag(call, ENABLE_FP_FUSION, true, &fuses) || !read_flag(call, COOPERATIVE, false, &is_cooperative) ||
        !read_flag(call, DEBUG, call->kernel->debugs, &options->debug) ||
        !read_flag(call, SANITIZE_OVERFLOW, true, &sanitizes))
        return false;
    options->no_fp_fusion = !fuses;
    options->allow_overflow = !sanitizes;
    if (call->options[NUM_STAGES] && !options->num_stages)
        options->num_stages = 1; /* to the library, 0 is the default */
    return !is_cooperative ||
           raise_error(PyExc_NotImplementedError, "%U: launch_cooperative_grid is not supported", call->kernel->name);
}

/* The grid */

static PyObject *call_grid(const Call *call, PyObject *function)
{
    OWNED named = PyDict_Copy(call->kernel->blank_arguments);
    for (Py_ssize_t i = 0; named && i < call->kernel->parameter_count; i++)
        if (PyDict_SetItem(named, call->kernel->parameters[i].name, call->arguments[i]) < 0)
            return NULL;
    return named ? PyObject_CallFunctionObjArgs(function, named, NULL) : NULL;
}

static bool read_grid(Call *call, PyObject *given)
{
    bool is_function = !PyTuple_CheckExact(given) && PyCallable_Check(given);
    OWNED grid = is_function ? call_grid(call, given) : Py_NewRef(given);
    if (!grid)
        return false;
    OWNED sizes = PyTuple_CheckExact(grid) || PyTuple_Check(grid) ? Py_NewRef(grid)
                  : PyList_Check(grid)                            ? PyList_AsTuple(grid)
                                                                  : NULL;
    Py_ssize_t rank = sizes ? Py_SIZE(sizes) : 0;
    if (rank < 1 || rank > 3)
        return raise_error(sizes ? PyExc_ValueError : PyExc_TypeError,
                           "%U: the grid must be a tuple of one to three integers, as in %U[(n,)](...), or a function "
                           "that returns one; it %s %R",
                           call->kernel->name, call->kernel->name, is_function ? "returned" : "is", grid);

    for (Py_ssize_t axis = 0; axis < 3; axis++) {
        PyObject *size = axis < rank ? PyTuple_GetItem(sizes, axis) : NULL;
        call->config.grid[axis] = size ? PyLong_AsLongLong(size) : 1;
        if (call->config.grid[axis] >= 0)
            continue;
        bool is_integer = !PyErr_Occurred() || PyErr_ExceptionMatches(PyExc_OverflowError);
        PyErr_Clear();
        return raise_error(is_integer ? PyExc_ValueError : PyExc_TypeError,
                           "%U: the grid %R has %R programs along axis %zd; %s", call->kernel->name, grid, size, axis,
                           is_integer ? "give a count from 0 to 2**31 - 1" : "give an integer, as cdiv(n, BLOCK) does");
    }
    return true;
}

/* Launching */

/* Puts the kernel's and the parameter's names before the pending exception's message. */
static void blame_argument(const Kernel *kernel, const Parameter *parameter)
{
    if (!PyErr_ExceptionMatches(PyExc_Exception))
        return;
    OWNED cause = take_exception();
    PyObject *type = (PyObject *)Py_TYPE(cause);
    bool is_plain = type == PyExc_TypeError || type == PyExc_ValueError || type == PyExc_OverflowError;
    OWNED error =
        PyObject_CallFunction(is_plain ? type : PyExc_TypeError, "N",
                              PyUnicode_FromFormat("%U: argument '%U': %S", kernel->name, parameter->name, cause));
    if (!error)
        return;
    if (!is_plain)
        PyException_SetCause(error, Py_NewRef(cause));
    PyErr_SetObject((PyObject *)Py_TYPE(error), error);
}

/* The array that the launching code holds at this address, or else the integer itself. */
static PyObject *array_at(Converter *converter, PyObject *address)
{
    OWNED finder = package_attribute("eft._address", "array_at");
    return finder ? keep(converter, PyObject_CallFunctionObjArgs(finder, address, NULL)) : NULL;
}

static bool convert_arguments(const Call *call, Converter *converter, eft_value *values)
{
    for (Py_ssize_t i = 0; i < call->kernel->parameter_count; i++) {
        const Parameter *parameter = converter->parameter = &call->kernel->parameters[i];
        PyObject *argument = call->arguments[i];
        if (parameter->is_address && PyLong_CheckExact(argument))
            argument = array_at(converter, argument);
        if (!argument || !to_value(converter, argument, &values[i])) {
            blame_argument(call->kernel, parameter);
            return false;
        }
        values[i].is_constexpr |= parameter->is_constexpr;
    }
    return true;
}

/* Those that decide the code, by name. */
static PyObject *code_options(const Call *call)
{
    OWNED options = PyDict_New();
    for (int option = 0; options && option < DEVICE; option++)
        if (call->options[option] && PyDict_SetItemString(options, option_names[option], call->options[option]) < 0)
            return NULL;
    return Py_XNewRef(options);
}

static PyObject *compiled_kernel(const Call *call, Generation *generation, eft_variant *variant)
{
    if (variant == generation->latest_variant)
        return Py_NewRef(generation->latest_compiled);
    OWNED address = PyLong_FromVoidPtr(variant);
    if (!address)
        return NULL;
    if (!PyDict_GetItemWithError(generation->compiled, address)) {
        watch_for_interrupts(); /* code that the tuner builds may start without ever pausing Python */
        OWNED type = package_attribute("eft._compiled", "CompiledKernel");
        OWNED made = type ? PyObject_CallFunction(type, "OOONN", generation->owner, generation, address,
                                                  device_name(call->config.device), code_options(call))
                          : NULL;
        /* Another thread may have got there meanwhile. */
        if (!made || (!PyDict_GetItemWithError(generation->compiled, address) &&
                      PyDict_SetItem(generation->compiled, address, made) < 0))
            return NULL;
    }
    generation->latest_variant = variant;
    generation->latest_compiled = PyDict_GetItemWithError(generation->compiled, address);
    return Py_NewRef(generation->latest_compiled);
}

/* What is done with a call once its arguments are converted and it has a device. */
typedef PyObject *Action(Call *call, Generation *generation, const eft_value *values, const Residence *arrays);

static PyObject *launch(Call *call, Generation *generation, const eft_value *values, const Residence *arrays)
{
    eft_variant *variant;
    if (!join_streams(arrays, &call->config, true))
        return NULL;
    eft_status status = (call->request->compiles_only ? eft_compile : eft_launch)(
        generation->kernel, &call->config, values, call->kernel->parameter_count, &variant);
    if (status != EFT_OK && PyErr_CheckSignals() < 0)
        return NULL;
    if (!check_status(status) || !join_streams(arrays, &call->config, false))
        return NULL;
    return compiled_kernel(call, generation, variant);
}

static bool list_storage(PyObject *list, Py_ssize_t parameter, const eft_value *value)
{
    for (size_t i = 0; value->kind == EFT_TUPLE && i < value->tuple.count; i++)
        if (!list_storage(list, parameter, &value->tuple.items[i]))
            return false;
    if (value->kind != EFT_ARRAY || value->array.read_only || !value->array.storage)
        return true;
    OWNED entry = Py_BuildValue("nNn", parameter, PyLong_FromVoidPtr(value->array.storage),
                                (Py_ssize_t)value->array.storage_size);
    return entry && PyList_Append(list, entry) == 0;
}

static PyObject *survey(Call *call, Generation *Py_UNUSED(generation), const eft_value *values,
                        const Residence *Py_UNUSED(arrays))
{
    OWNED list = PyList_New(0);
    for (Py_ssize_t i = 0; list && i < call->kernel->parameter_count; i++)
        if (!list_storage(list, i, &values[i]))
            return NULL;
    return Py_BuildValue("NNO", device_name(call->config.device), PyLong_FromVoidPtr(call->config.stream), list);
}

static PyObject *convert_and_act(Call *call, Converter *converter, Action *act)
{
    const Kernel *kernel = call->kernel;
    Residence *arrays = NULL;
    converter->last_residence = &arrays;
    eft_value *values = converter_allocate(converter, kernel->parameter_count * sizeof *values);
    bool is_converted = values && convert_arguments(call, converter, values);
    converter->last_residence = NULL;
    if (!is_converted || !place_launch(kernel, arrays, values, call->options[DEVICE], &call->config))
        return NULL;
    if (call->options[STREAM] && eft_device_describe(call->config.device)->kind == EFT_DEVICE_CUDA) {
        if (!take_address(Py_NewRef(call->options[STREAM]), (void **)&call->config.stream))
            return NULL;
        arrays = NULL; /* whoever names a stream orders it */
    }
    return act(call, converter->generation, values, arrays);
}

static inline PyObject *serve(Kernel *kernel, const Request *request, Action *act)
{
    _Alignas(16) char memory[8192]; /* enough for about sixty arrays */
    Converter converter = {.next = memory, .limit = memory + sizeof memory};
    Call call = {kernel, request};
    PyObject *result = NULL;

    if (!kernel->function.source)
        return PyObject_CallMethod((PyObject *)kernel, "_refuse_without_source", NULL);
    call.arguments = converter_allocate(&converter, kernel->parameter_count * sizeof(PyObject *));
    if (call.arguments && bind(&call) && ((!request->keyword_count && !kernel->debugs) || read_options(&call)) &&
        read_grid(&call, request->grid) && (converter.generation = current_generation(kernel))) {
        /* A compile that fails may have found that a parameter is an address, and is then worth another try. */
        for (Py_ssize_t known = -1; !result && known != kernel->address_count;) {
            if (known >= 0)
                PyErr_Clear();
            known = kernel->address_count;
            result = convert_and_act(&call, &converter, act);
        }
    }
    Py_XDECREF((PyObject *)converter.generation);
    Py_XDECREF(converter.kept);
    return result;
}

PyObject *launch_kernel(PyObject *kernel, const Request *request)
{
    return serve((Kernel *)kernel, request, launch);
}

PyObject *survey_launch(PyObject *kernel, const Request *request)
{
    return serve((Kernel *)kernel, request, survey);
}
