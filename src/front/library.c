/* The language's modules: one index of the functions in C and of the prelude's definitions, made once a process.
 *
 * Indexing the prelude only finds the lines that start a definition. A compilation parses just those that it uses. */
#include "front/builtin.h"

#include <math.h>
#include <pthread.h>

static const NativeTable native_tables[] = {
    {"language", memory_natives},
    {"language", shape_natives},
    {"language", element_natives},
    {"language", fold_natives},
    {"language", constant_natives},
    {"language", dtype_natives},
    {"language", map_natives},
    {"language", record_natives},
    {"language", debug_natives},
    {"language.extra.cuda", warp_natives},
    {"language.target_info", target_natives},
    {"language language.math", math_natives},
    {".", package_natives},
    {"tensor", tensor_methods},
    {"dtype", dtype_methods},
    {"builtins", python_natives},
    {"builtins", print_natives},
    {"math", python_math_natives},
};

/* Types of other vendors' hardware. Programs name them in tables and tests, so they exist, but nothing converts to
 * them. */
static const char *const foreign_types[] = {"float8e4b8", "float8e5b16"};

static const struct {
    const char *module, *name;
    Value value;
} constants[] = {
    {"language", "TRITON_MAX_TENSOR_NUMEL", {V_INTEGER, .integer = 1 << MAX_BITS}},
    {"language", "void", {V_TYPE}},
    {"language", "pi32_t", {V_TYPE, .type = {EFT_INT32, 1}}},
    {"language", "core", {V_MODULE, .text = "language"}},
    {"language", "standard", {V_MODULE, .text = "language"}},
    {"language", "PropagateNan", {V_MODULE, .text = "PropagateNan"}},
    {"PropagateNan", "ALL", {V_STRING, .text = "all"}},
    {"PropagateNan", "NONE", {V_STRING, .text = "none"}},
    {".", "builtins", {V_MODULE, .text = "builtins"}},
    {".", "math", {V_MODULE, .text = "math"}},
    {"math", "pi", {V_REAL, .real = M_PI}},
    {"math", "tau", {V_REAL, .real = 2 * M_PI}},
    {"math", "e", {V_REAL, .real = M_E}},
    {"math", "inf", {V_REAL, .real = INFINITY}},
    {"math", "nan", {V_REAL, .real = NAN}},
};

static struct {
    Job job;
    LIST(Builtin) builtins;
    LIST(const char *) paths; /* of those that hosts see */
} library;

/* Visits the words of a string that are parted by single spaces. */
#define FOR_EACH_WORD(word, length, words) \
    for (const char *word = (words); *word && (length = strcspn(word, " ")); word += length + (word[length] == ' '))

/* Whether `module` is among `modules` or, if `or_above`, holds one that is. */
static bool lists_module(const char *modules, const char *module, bool or_above)
{
    size_t wanted = strlen(module), length;

    FOR_EACH_WORD(word, length, modules)
    if (strncmp(word, module, wanted) == 0 && (length == wanted || (or_above && word[wanted] == '.')))
        return true;
    return false;
}

static const Builtin *find_builtin(const char *module, const char *name)
{
    for (uint32_t i = 0; i < library.builtins.count; i++) {
        const Builtin *builtin = &library.builtins.items[i];
        if (same_text(builtin->name, name) && lists_module(builtin->modules, module, false))
            return builtin;
    }
    return NULL;
}

static const char *path_of(Job *job, const char *module, size_t length, const char *name)
{
    return *module == '.' ? name : job_format(job, "%.*s.%s", (int)length, module, name);
}

/* A file's first line is "# modules: " and their paths. A definition is a `def` or an assignment in the first column,
 * and runs up to the next. Private ones are all in "language", so that any file reaches them as tl._name. */
static void index_prelude(Job *job, const char *path)
{
    static const char heading[] = "# modules: ";
    const char *at = embedded_file(path);
    uint32_t first = library.builtins.count;

    EXPECT(job, strncmp(at, heading, strlen(heading)) == 0);
    const char *modules = job_string(job, at + strlen(heading), strcspn(at + strlen(heading), "\r\n"));
    for (int line = 2; (at = strchr(at, '\n')); line++) {
        bool is_function = strncmp(++at, "def ", 4) == 0;
        const char *name = is_function ? at + 4 : at;
        size_t length = strcspn(name, " (\n");
        if (length && (is_function || strncmp(name + length, " = ", 3) == 0))
            PUSH(job, library.builtins,
                 (Builtin){
                     job_string(job, name, length), *name == '_' ? "language" : modules, NULL, {path, at, line, true}});
    }
    for (Builtin *builtin = library.builtins.items + first, *end = library.builtins.items + library.builtins.count;
         builtin < end; builtin++)
        builtin->length =
            builtin + 1 < end ? (size_t)(builtin[1].source.text - builtin->source.text) : strlen(builtin->source.text);
}

static void index_library(Job *job, void *unused)
{
    (void)unused;
    for (size_t i = 0; i < COUNT_OF(native_tables); i++)
        for (const Native *row = native_tables[i].rows; row->name; row++)
            PUSH(job, library.builtins,
                 (Builtin){row->name, native_tables[i].modules, row, {row->name, .is_library = true}});
    for (size_t i = 0; embedded_path(i); i++)
        if (strncmp(embedded_path(i), "prelude/", strlen("prelude/")) == 0)
            index_prelude(job, embedded_path(i));
    for (size_t i = 0; i < COUNT_OF(foreign_types); i++)
        PUSH(job, library.builtins, (Builtin){foreign_types[i], "language"});
}

static void make_index(void)
{
    job_run(&library.job, index_library, NULL);
}

static bool is_indexed(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, make_index);
    return library.job.status == EFT_OK;
}

static bool is_prelude_constant(const Builtin *builtin)
{
    return builtin->length && strncmp(builtin->source.text, "def ", 4) != 0;
}

static void list_paths(Job *job, void *unused)
{
    size_t length;

    (void)unused;
    for (uint32_t i = 0; i < library.builtins.count; i++) {
        const Builtin *builtin = &library.builtins.items[i];
        bool is_public = *builtin->modules == '.' || strncmp(builtin->modules, "language", strlen("language")) == 0;
        if (!is_public || *builtin->name == '_' || is_prelude_constant(builtin))
            continue;
        FOR_EACH_WORD(module, length, builtin->modules)
        if (builtin->native || find_builtin(job_string(job, module, length), builtin->name) == builtin)
            PUSH(job, library.paths, path_of(job, module, length, builtin->name));
    }
}

static void make_paths(void)
{
    static Job job;

    job_run(&job, list_paths, NULL);
}

const char *eft_builtin_name(size_t index)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (!is_indexed())
        return NULL;
    pthread_once(&once, make_paths);
    return index < library.paths.count ? library.paths.items[index] : NULL;
}

static Value builtin_value(Compiler *c, const Builtin *builtin)
{
    if (!is_prelude_constant(builtin))
        return (Value){V_BUILTIN, .builtin = builtin};

    Frame *outer = c->frame, frame = {builtin_routine(c, builtin), c->loc, outer->depth};
    c->frame = &frame;
    Value value = value_of(c, frame.routine->node->kids[0]);
    c->frame = outer;
    set_location(c, frame.caller);
    return value;
}

Value library_value(Compiler *c, const char *module, const char *name)
{
    if (!is_indexed())
        fail(c->job, library.job.status, "the language's library could not be indexed");

    const Builtin *builtin = find_builtin(module, name);
    if (builtin)
        return builtin_value(c, builtin);
    eft_type type = dtype_named(name);
    if (type.scalar && same_text(module, "language") && same_text(name, dtype_name(type.scalar)))
        return type_value(type);
    for (size_t i = 0; i < COUNT_OF(constants); i++)
        if (same_text(constants[i].name, name) && same_text(constants[i].module, module))
            return constants[i].value;

    const char *path = path_of(c->job, module, strlen(module), name);
    for (uint32_t i = 0; i < library.builtins.count && strncmp(path, "language", strlen("language")) == 0; i++)
        if (lists_module(library.builtins.items[i].modules, path, true))
            return (Value){V_MODULE, .text = job_string(c->job, path, strlen(path))};
    return (Value){V_UNBOUND};
}

Value library_path_value(Compiler *c, const char *path)
{
    const char *dot = strrchr(path, '.');

    if (same_text(path, ".") || same_text(path, "PropagateNan"))
        return (Value){V_MODULE, .text = job_string(c->job, path, strlen(path))};
    if (!dot)
        return library_value(c, ".", path);
    const char *module = job_string(c->job, path, dot - path);
    Value value = library_value(c, module, dot + 1);
    if (value.kind != V_UNBOUND)
        return value;
    Value owner = library_path_value(c, module);
    return owner.kind == V_MODULE ? library_value(c, owner.text, dot + 1) : value;
}

Value prelude_value(Compiler *c, const Source *source, const char *name)
{
    if (same_text(name, "tl"))
        return (Value){V_MODULE, .text = "language"};
    for (uint32_t i = 0; i < library.builtins.count; i++) {
        const Builtin *builtin = &library.builtins.items[i];
        if (builtin->length && builtin->source.path == source->path && same_text(builtin->name, name))
            return builtin_value(c, builtin);
    }
    return (Value){V_UNBOUND};
}

void consider_library(Guess *guess, const char *module)
{
    for (uint32_t i = 0; is_indexed() && i < library.builtins.count; i++) {
        const Builtin *builtin = &library.builtins.items[i];
        if (*builtin->name != '_' && lists_module(builtin->modules, module, false))
            consider_name(guess, builtin->name);
    }
    for (Elem elem = I1; elem <= F64 && same_text(module, "language"); elem++)
        consider_name(guess, dtype_name(elem));
}

const char *builtin_path(Compiler *c, const Builtin *builtin)
{
    return path_of(c->job, builtin->modules, strcspn(builtin->modules, " "), builtin->name);
}

const char *builtin_text(Compiler *c, const Builtin *builtin)
{
    const char *path = builtin_path(c, builtin);

    if (strncmp(path, "language.", strlen("language.")) == 0)
        return job_format(c->job, "tl%s", strchr(path, '.'));
    return same_text(builtin->modules, "math") ? path : builtin->name;
}

bool is_builtin(Value value, const char *name)
{
    return value.kind == V_BUILTIN && same_text(value.builtin->name, name);
}
