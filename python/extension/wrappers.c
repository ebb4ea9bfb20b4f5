/* The base classes of Autotuner and Heuristics: what each does at every launch, which is to add keywords to a request.
 * They keep no state here. Libraries change a wrapper's attributes and its cache at will, so each launch reads them. */
#include "extension.h"

/* A request with room for more keywords, whose names and values it owns. */
typedef struct Extended {
    Request request;
    Keyword *keywords;
    Py_ssize_t borrowed;
} Extended;

static Extended extend(const Request *request, Keyword *room)
{
    Extended extended = {*request, room, request->keyword_count};
    extended.request.keywords = memcpy(room, request->keywords, request->keyword_count * sizeof *room);
    return extended;
}

static void add_keyword(Extended *extended, PyObject *name, PyObject *value)
{
    extended->keywords[extended->request.keyword_count++] = (Keyword){Py_NewRef(name), Py_NewRef(value)};
}

static void release_extended(Extended *extended)
{
    for (Py_ssize_t i = extended->borrowed; i < extended->request.keyword_count; i++) {
        Py_DECREF(extended->keywords[i].name);
        Py_DECREF(extended->keywords[i].value);
    }
}

#define EXTENDED __attribute__((cleanup(release_extended))) Extended

static PyObject *send_inward(PyObject *wrapper, const Request *request)
{
    OWNED inner = ATTRIBUTE(wrapper, "fn");
    return inner ? send_request(inner, request) : NULL;
}

/* A dict of the arguments that were given, as hooks and heuristics take it. */
static PyObject *named_arguments(PyObject *wrapper, const Request *request)
{
    OWNED names = ATTRIBUTE(wrapper, "arg_names");
    OWNED named = names ? PyDict_New() : NULL;
    Py_ssize_t count = named ? PySequence_Size(names) : -1;
    if (count < 0)
        return NULL;
    for (Py_ssize_t i = 0; i < count && i < request->positional_count; i++) {
        OWNED name = PySequence_GetItem(names, i);
        if (!name || PyDict_SetItem(named, name, request->positional[i]) < 0)
            return NULL;
    }
    for (Py_ssize_t i = 0; i < request->keyword_count; i++)
        if (PyDict_SetItem(named, request->keywords[i].name, request->keywords[i].value) < 0)
            return NULL;
    return Py_NewRef(named);
}

/* -1 if it is no dict, or too large. */
static Py_ssize_t count_keywords(PyObject *dict, const char *what)
{
    if (dict && !PyDict_Check(dict))
        PyErr_Format(PyExc_TypeError, "%s must be a dict, not %R", what, dict);
    else if (dict && check_keyword_count(PyDict_Size(dict)))
        return PyDict_Size(dict);
    return -1;
}

/* Heuristics */

PyObject *launch_with_heuristics(PyObject *self, const Request *request)
{
    OWNED functions = ATTRIBUTE(self, "values");
    Py_ssize_t count = count_keywords(functions, "what heuristics() takes");
    OWNED named = count >= 0 ? named_arguments(self, request) : NULL;
    if (!named)
        return NULL;
    Keyword room[request->keyword_count + count + 1];
    EXTENDED extended = extend(request, room);

    PyObject *name, *function;
    for (Py_ssize_t at = 0; count-- > 0 && PyDict_Next(functions, &at, &name, &function);) {
        OWNED held_name = Py_NewRef(name);
        OWNED held_function = Py_NewRef(function);
        OWNED value = PyObject_CallFunctionObjArgs(function, named, NULL);
        Py_ssize_t size = PyDict_Size(named);
        if (!value || PyDict_SetItem(named, name, value) < 0)
            return NULL;
        add_keyword(&extended, name, value);
        /* The result takes the place of a keyword that the caller gave. */
        for (Py_ssize_t i = 0; PyDict_Size(named) == size && i < extended.borrowed; i++)
            if (PyObject_RichCompareBool(room[i].name, name, Py_EQ) == 1) {
                memmove(&room[i], &room[i + 1], (--extended.request.keyword_count - i) * sizeof *room);
                extended.borrowed--;
            }
    }
    return send_inward(self, &extended.request);
}

/* An autotuner's key: the values of its `keys` and the name of each argument's dtype, as Triton has them, so that a
 * library may fill the cache itself. Off the GPU the device follows, since each device has its own best. */

typedef struct Key {
    PyObject **items; /* owned */
    Py_ssize_t count;
    bool is_on_host, is_placed;
} Key;

static PyObject *dtype_name(PyObject *dtype)
{
    static PyObject *dtypes[16], *names[16];
    static size_t oldest;
    for (size_t i = 0; i < COUNT_OF(dtypes); i++)
        if (dtypes[i] == dtype)
            return Py_NewRef(names[i]);
    PyObject *name = PyObject_Str(dtype);
    if (!name)
        return NULL;
    OWNED evicted_dtype = dtypes[oldest];
    OWNED evicted_name = names[oldest];
    dtypes[oldest] = Py_NewRef(dtype);
    names[oldest] = Py_NewRef(name);
    oldest = (oldest + 1) % COUNT_OF(dtypes);
    return name;
}

static bool add_dtype(Key *key, PyObject *argument)
{
    Class class = class_of(argument);
    if (argument == Py_None || PyLong_CheckExact(argument) || PyFloat_CheckExact(argument) || PyBool_Check(argument) ||
        class == CLASS_STRING || class == CLASS_TUPLE)
        return true;
    if (!key->is_placed && (class == CLASS_TORCH || class == CLASS_NUMPY)) {
        OWNED is_cpu = class == CLASS_TORCH ? ATTRIBUTE(argument, "is_cpu") : Py_NewRef(Py_True);
        if (!is_cpu)
            return false;
        key->is_placed = true;
        key->is_on_host = is_cpu == Py_True;
    }
    OWNED dtype = ATTRIBUTE(argument, "dtype");
    if (!dtype && PyErr_ExceptionMatches(PyExc_AttributeError)) {
        PyErr_Clear();
        return true;
    }
    PyObject *name = dtype ? dtype_name(dtype) : NULL;
    if (name)
        key->items[key->count++] = name;
    return name;
}

/* -1 if no parameter has the name. */
static Py_ssize_t position_of(PyObject *positions, PyObject *name)
{
    PyObject *position = PyDict_GetItem(positions, name);
    return position ? PyLong_AsSsize_t(position) : -1;
}

static bool fill_key(Key *key, PyObject *positions, PyObject *names, const Request *request)
{
    Py_ssize_t count = PyDict_Size(positions);
    PyObject *by_name[count + 1], *device = NULL;
    bool is_parameter[request->keyword_count + 1];

    for (Py_ssize_t i = 0; i < count; i++)
        by_name[i] = NULL;
    for (Py_ssize_t i = 0; i < request->keyword_count; i++) {
        Keyword keyword = request->keywords[i];
        Py_ssize_t position = position_of(positions, keyword.name);
        if ((is_parameter[i] = position >= 0 && position < count))
            by_name[position] = keyword.value;
        else if (PyUnicode_Check(keyword.name) && PyUnicode_CompareWithASCIIString(keyword.name, "device") == 0)
            device = keyword.value;
    }
    for (Py_ssize_t i = 0; i < Py_SIZE(names); i++) {
        Py_ssize_t position = position_of(positions, PyTuple_GetItem(names, i));
        if (position >= 0 && position < request->positional_count)
            key->items[key->count++] = Py_NewRef(request->positional[position]);
        else if (position >= 0 && position < count && by_name[position])
            key->items[key->count++] = Py_NewRef(by_name[position]);
    }
    for (Py_ssize_t i = 0; i < request->positional_count && i < count; i++)
        if (!add_dtype(key, request->positional[i]))
            return false;
    for (Py_ssize_t i = 0; i < request->keyword_count; i++)
        if (is_parameter[i] && !add_dtype(key, request->keywords[i].value))
            return false;
    if (key->is_on_host && !(device = device ? device : NAME("cpu")))
        return false;
    if (key->is_on_host)
        key->items[key->count++] = Py_NewRef(device);
    return true;
}

static PyObject *tuning_key(PyObject *self, const Request *request)
{
    OWNED positions = ATTRIBUTE(self, "_positions");
    Py_ssize_t count = count_keywords(positions, "_positions");
    OWNED given_names = count >= 0 ? ATTRIBUTE(self, "keys") : NULL;
    OWNED names = given_names ? PySequence_Tuple(given_names) : NULL;
    if (!names || !check_keyword_count(Py_SIZE(names)))
        return NULL;

    PyObject *items[Py_SIZE(names) + count + request->keyword_count + 1];
    Key key = {items};
    PyObject *tuple = fill_key(&key, positions, names, request) ? PyTuple_New(key.count) : NULL;
    for (Py_ssize_t i = 0; i < key.count; i++)
        if (tuple)
            PyTuple_SetItem(tuple, i, items[i]);
        else
            Py_DECREF(items[i]);
    return tuple;
}

/* Autotuning */

static PyObject *choose_config(PyObject *self, const Request *request)
{
    OWNED configs = ATTRIBUTE(self, "configs");
    Py_ssize_t count = configs ? PySequence_Size(configs) : -1;
    if (count <= 1)
        return count < 0 ? NULL : PySequence_GetItem(configs, 0);

    OWNED key = tuning_key(self, request);
    OWNED cache = key ? ATTRIBUTE(self, "cache") : NULL;
    PyObject *config = cache ? PyObject_GetItem(cache, key) : NULL;
    if (config || !cache || !PyErr_ExceptionMatches(PyExc_KeyError))
        return config;
    PyErr_Clear();
    OWNED tune = PyObject_CallMethod(self, "_tuning_for", "(O)", key);
    return tune ? call_with_request(tune, request) : NULL;
}

/* Adds a Config's attribute, unless it is None. That takes the place of an item of the same name in its `kwargs`. */
static bool add_option(Extended *extended, PyObject *config, PyObject *name)
{
    OWNED value = name ? PyObject_GetAttr(config, name) : NULL;
    if (!value || value == Py_None)
        return value;
    for (Py_ssize_t i = extended->borrowed; i < extended->request.keyword_count; i++)
        if (extended->keywords[i].name == name) {
            OWNED replaced = extended->keywords[i].value;
            extended->keywords[i].value = Py_NewRef(value);
            return true;
        }
    add_keyword(extended, name, value);
    return true;
}

PyObject *launch_tuned(PyObject *self, const Request *request)
{
    enum { OPTIONS = 4 };
    OWNED config = choose_config(self, request);
    if (!config || !NAME("best_config") || PyObject_SetAttr(self, NAME("best_config"), config) < 0)
        return NULL;
    OWNED chosen = ATTRIBUTE(config, "kwargs");
    Py_ssize_t count = count_keywords(chosen, "a Config's first argument");
    if (count < 0)
        return NULL;
    Keyword room[request->keyword_count + count + OPTIONS];
    EXTENDED extended = extend(request, room);

    PyObject *name, *value;
    for (Py_ssize_t at = 0; PyDict_Next(chosen, &at, &name, &value);)
        add_keyword(&extended, name, value);
    if (!add_option(&extended, config, NAME("num_warps")) || !add_option(&extended, config, NAME("num_ctas")) ||
        !add_option(&extended, config, NAME("num_stages")) || !add_option(&extended, config, NAME("maxnreg")))
        return NULL;

    OWNED hook = ATTRIBUTE(config, "pre_hook");
    if (hook != Py_None) {
        OWNED named = hook ? named_arguments(self, &extended.request) : NULL;
        OWNED ignored = named ? PyObject_CallFunctionObjArgs(hook, named, NULL) : NULL;
        if (!ignored)
            return NULL;
    }
    return send_inward(self, &extended.request);
}

/* The types */

PyObject *tuner_run(PyObject *self, PyObject *const *given, Py_ssize_t positional_count, PyObject *names)
{
    return receive_request(launch_tuned, self, given, positional_count, names);
}

PyObject *heuristics_run(PyObject *self, PyObject *const *given, Py_ssize_t positional_count, PyObject *names)
{
    return receive_request(launch_with_heuristics, self, given, positional_count, names);
}

static PyMethodDef tuner_methods[] = {{"run", FAST_METHOD(tuner_run), "Runs `fn` with the best Config."}, {0}};
static PyMethodDef heuristics_methods[] = {{"run", FAST_METHOD(heuristics_run), "Runs `fn` with the values."}, {0}};
static PyType_Slot tuner_slots[] = {{Py_mp_subscript, bind_grid}, {Py_tp_methods, tuner_methods}, {0}};
static PyType_Slot heuristics_slots[] = {{Py_mp_subscript, bind_grid}, {Py_tp_methods, heuristics_methods}, {0}};

PyType_Spec tuner_spec = {"eft._eft.Tuner", 0, 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, tuner_slots};
PyType_Spec heuristics_spec = {"eft._eft.Heuristic", 0, 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, heuristics_slots};
