/* What the extension's files share. All state is guarded by the interpreter's lock.
 * A function that returns bool or a pointer gives false or NULL with a Python exception set, unless it says otherwise.
 */
#pragma once

#include <Python.h>

#include "eft.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* A reference that is released when its scope ends. */
#define OWNED __attribute__((cleanup(release_owned))) PyObject *

static inline void release_owned(PyObject **object)
{
    Py_XDECREF(*object);
}

/* The interned string, made once; NULL if memory has run out. */
#define NAME(text) \
    ({ \
        static PyObject *name_; \
        name_ ? name_ : (name_ = PyUnicode_InternFromString(text)); \
    })

/* PyObject_GetAttrString, but the type's cache can find the name. */
#define ATTRIBUTE(object, text) \
    ({ \
        PyObject *attribute_ = NAME(text); \
        attribute_ ? PyObject_GetAttr(object, attribute_) : NULL; \
    })

/* For a method table. */
#define FAST_METHOD(function) (PyCFunction)(void (*)(void))(function), METH_FASTCALL | METH_KEYWORDS

/* module.c */

/* An attribute of one of the package's Python modules. */
PyObject *package_attribute(const char *module, const char *name);
/* An attribute of a module that is already imported. NULL, with no exception, if there is none. */
PyObject *loaded_attribute(const char *module, const char *name);
/* NULL, with no exception, if the attribute is missing. */
PyObject *optional_attribute(PyObject *object, const char *name);
/* These take over `number`, which may be a failed call's NULL. */
bool take_size(PyObject *number, size_t *size);
bool take_address(PyObject *number, void **address);
/* Raises the exception that goes with `status`, unless it is EFT_OK. */
bool check_status(eft_status status);
/* Sets an exception, and returns false. The format is PyUnicode_FromFormat's. */
bool raise_error(PyObject *type, const char *format, ...);
/* The pending exception, which is cleared. */
PyObject *take_exception(void);

/* The id of each object that kernels know by name, to that name. The package fills it. */
extern PyObject *builtin_names;

/* interrupt.c */

/* Lets Ctrl-C end the launches that follow. */
void watch_for_interrupts(void);

/* kernel.c */

typedef struct Generation Generation;

typedef struct Parameter {
    PyObject *name;     /* interned */
    PyObject *fallback; /* its default, or NULL */
    int option;         /* the launch option of the same name, which its keyword also sets, or NO_OPTION */
    bool is_constexpr;
    bool ignores_alignment, ignores_value; /* when a variant is chosen */
    bool is_address;                       /* the kernel has used its integer as a pointer */
} Parameter;

typedef struct Kernel {
    PyObject ob_base;
    eft_function function;
    PyObject *name, *path;
    PyObject *sources;         /* a list that ends with the present one, as another thread may be reading an older */
    PyObject *globals, *cells; /* dicts by name */
    PyObject *keywords;        /* each name, to its parameter's index or the complement of its option */
    PyObject *blank_arguments; /* each parameter's name, to None: copying it is faster than growing a dict */
    Parameter *parameters;
    Py_ssize_t parameter_count;
    bool debugs;              /* unless a launch says otherwise */
    Py_ssize_t address_count; /* of the parameters with is_address */
    Generation *generation;   /* NULL before the first launch */
} Kernel;

extern PyType_Spec kernel_spec;
extern PyTypeObject *kernel_type;
/* How often any kernel has been given new source. Others may have inlined it, so all code from before is stale. */
extern size_t source_edits;

/* watch.c */

typedef enum WatchKind { WATCH_ITEM, WATCH_ATTRIBUTE, WATCH_LIST } WatchKind;

typedef struct Watch {
    WatchKind kind;
    PyObject *owner, *name;
    PyObject *value; /* NULL if there was none */
} Watch;

/* What compiling has read from the program around the kernel. */
typedef struct Watches {
    Watch *items;
    size_t count;
} Watches;

/* Reads a dict's item, an attribute, or a list as a tuple, and remembers it. NULL with no exception if it is missing.
 */
PyObject *read_and_watch(Watches *watches, WatchKind kind, PyObject *owner, PyObject *name);
/* Never raises: what can no longer be read has changed. */
bool watches_hold(const Watches *watches);
int watches_traverse(const Watches *watches, visitproc visit, void *arg);
void watches_clear(Watches *watches);

/* host.c */

/* A kernel's code for as long as the names that it uses keep their values. A launch holds a reference, so one thread
 * may replace a generation while another is still inside it. */
struct Generation {
    PyObject ob_base;
    Kernel *owner;
    eft_kernel *kernel;
    Watches watches;
    size_t source_edits;
    PyObject *answers;    /* a list: the memory behind what the callbacks returned */
    PyObject *identities; /* by address, the objects and functions that the library tells apart by address */
    PyObject *compiled;   /* by its variant's address, each CompiledKernel */
    eft_variant *latest_variant;
    PyObject *latest_compiled; /* borrowed from `compiled` */
};

extern PyType_Spec generation_spec;
extern PyTypeObject *generation_type;

/* A new reference to a generation that is up to date. */
Generation *current_generation(Kernel *kernel);

/* values.c */

enum { ON_HOST = -1, ON_SOME_GPU = -2, ANYWHERE = -3 };

typedef bool StreamGetter(int gpu, eft_stream **stream);

/* Where an array argument lives. */
typedef struct Residence {
    struct Residence *next;
    PyObject *object;
    const Parameter *parameter;
    int location;                 /* a GPU's index, or one of the above */
    bool is_null;                 /* it has no memory, so it suits any device */
    bool has_stream;              /* `stream` is set */
    eft_stream *stream;           /* where its owner's work is queued */
    StreamGetter *current_stream; /* finds that, once the GPU is known; may be NULL */
} Residence;

/* Turns objects into values, which last until `kept` is released. */
typedef struct Converter {
    Generation *generation;
    char *next, *limit;         /* the caller's spare memory */
    PyObject *kept;             /* a list, made on demand */
    const Parameter *parameter; /* being converted; NULL for an answer of the host, which is never an array */
    Residence **last_residence;
} Converter;

typedef enum Class {
    CLASS_INTEGER,
    CLASS_REAL,
    CLASS_BOOL,
    CLASS_STRING,
    CLASS_TUPLE,
    CLASS_NAMED_TUPLE,
    CLASS_RECORD, /* gives a named tuple that stands for it */
    CLASS_LIST,
    CLASS_CONSTEXPR,
    CLASS_DTYPE,
    CLASS_KERNEL,
    CLASS_OBJECT, /* certainly no array */
    CLASS_TORCH,
    CLASS_NUMPY,
    CLASS_CUPY,
    CLASS_UNKNOWN /* each instance says whether it is an array */
} Class;

/* Never raises. */
Class class_of(PyObject *object);
/* Takes over `object`, which may be a failed call's NULL, and lends it back. */
PyObject *keep(Converter *converter, PyObject *object);
void *converter_allocate(Converter *converter, size_t size);
bool to_value(Converter *converter, PyObject *object, eft_value *value);
bool read_dtype(PyObject *dtype, eft_type *type);
PyObject *from_value(const Generation *generation, const eft_value *value);

/* arrays.c, and a file for each framework with a fast path */

/* Leaves the value's kind alone if `object` turns out not to be an array. */
bool read_array(Converter *converter, PyObject *object, Class class, eft_value *value);

typedef struct Element {
    const char *name; /* as NumPy and PyTorch spell it */
    uint8_t size;
} Element;

/* Indexed by eft_scalar. */
extern const Element elements[EFT_FLOAT64 + 1];

/* For any framework's dtype. EFT_VOID, with no exception, if kernels have no such type. */
bool scalar_of_dtype(PyObject *dtype, uint8_t *scalar);
/* By NumPy's kinds: b, i, u or f. EFT_VOID if there is none. */
uint8_t scalar_of_kind(char kind, size_t size);
bool refuse_dtype_of(PyObject *array);
/* Sets the storage to the bytes that the elements span. Strides count `stride_unit` bytes; NULL means contiguous. */
void span_view(eft_array *array, size_t element_size, int rank, const Py_ssize_t *shape, const Py_ssize_t *strides,
               size_t stride_unit);
/* Extends the storage to the whole buffer of `owner`, if it has one that holds the array. Never raises. */
void widen_to_buffer(eft_array *array, PyObject *owner);
/* Through data_ptr() and dtype. */
bool read_pointer_object(PyObject *object, eft_array *array, Residence *residence);
bool read_numpy(PyObject *object, eft_array *array);
bool read_torch(PyObject *tensor, eft_array *array, Residence *residence);
bool read_dlpack(Converter *converter, PyObject *object, eft_array *array, Residence *residence);
bool torch_current_stream(int gpu, eft_stream **stream);

/* place.c */

/* Chooses the device and stream. `requested` is the `device` option, or NULL. */
bool place_launch(const Kernel *kernel, Residence *arrays, const eft_value *values, PyObject *requested,
                  eft_launch_config *config);
/* As eft_device_open takes it. */
PyObject *device_name(const eft_device *device);
/* Orders the launch's stream after those of the other frameworks' arrays, or else before them. */
bool join_streams(const Residence *arrays, const eft_launch_config *config, bool is_before_launch);

/* request.c */

typedef struct Keyword {
    PyObject *name, *value;
} Keyword;

/* A call of `run`, on its way through autotuners and heuristics to a kernel. It borrows all that it holds. */
typedef struct Request {
    PyObject *grid;
    bool compiles_only;
    PyObject *const *positional;
    Py_ssize_t positional_count;
    const Keyword *keywords;
    Py_ssize_t keyword_count;
} Request;

enum { MAX_KEYWORDS = 4096 }; /* of one call, or of one step: they are held on the stack */

typedef PyObject *Runner(PyObject *self, const Request *request);

/* kernel[grid], for any object with a `run`. */
PyObject *bind_grid(PyObject *target, PyObject *grid);
/* Calls target.run, without leaving C unless Python has replaced it. */
PyObject *send_request(PyObject *target, const Request *request);
/* Calls `method` as `run` is called. */
PyObject *call_with_request(PyObject *method, const Request *request);
/* Reads the call `(*args, grid, warmup=False, **keywords)`, and gives it to `runner`. */
PyObject *receive_request(Runner *runner, PyObject *self, PyObject *const *given, Py_ssize_t count, PyObject *names);
bool check_keyword_count(Py_ssize_t count);

/* Each method `run`, and what it does. */
typedef PyObject *Method(PyObject *self, PyObject *const *given, Py_ssize_t positional_count, PyObject *names);
Method kernel_run, tuner_run, heuristics_run;
Runner launch_kernel, launch_tuned, launch_with_heuristics;

/* wrappers.c */

extern PyType_Spec tuner_spec, heuristics_spec;

/* launch.c */

enum { NO_OPTION = -1 };

/* Adds each launch option to a kernel's `keywords`. */
bool add_option_keywords(PyObject *keywords);
/* The option that a parameter called `name` doubles as. */
int option_shared_with(PyObject *name);
/* What a launch would touch: (device, stream, arrays), with (parameter, storage, size) for each writable array. */
Runner survey_launch;

/* source.c */

PyObject *cut_function(PyObject *module, PyObject *arguments);
