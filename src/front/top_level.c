/* A Python file as the host of its own kernels, without running it.
 *
 * Reading the file only notes which statement binds which name. An assignment is evaluated when a kernel first needs
 * it, by the same interpreter that compiles kernels, and sees the bindings before it; a function sees them all. A name
 * that only running the file could settle is an error to use, never a guess. */
#include "front/front.h"

#include "front/compiler.h"

#include <pthread.h>

/* Of constants that are defined by one another. */
enum { MAX_CHAIN = 64 };

typedef struct Global {
    const char *name; /* "*" for a starred import */
    const Node *statement;
    bool is_doubtful; /* the statement may or may not run */
    struct Global *previous;
    const eft_function *function;
    const eft_value *value; /* once it is known */
} Global;

typedef struct File {
    TopLevel top;
    Job *job;
    Source source;
    Global end;           /* the scope of the functions; a scope sees the globals before it */
    pthread_mutex_t lock; /* for the job and the values; recursive */
    int chain;
} File;

static bool starts_with_package(const char *path, const char *package)
{
    size_t length = strlen(package);

    return strncmp(path, package, length) == 0 && (!path[length] || path[length] == '.');
}

/* An import's path as the library knows it; NULL if it is another package's. */
static const char *library_path(const char *path)
{
    if (starts_with_package(path, "triton") || starts_with_package(path, "eft"))
        return strchr(path, '.') ? strchr(path, '.') + 1 : ".";
    return starts_with_package(path, "math") || starts_with_package(path, "builtins") ? path : NULL;
}

static Global *find_global(Global *scope, const char *name)
{
    Global *global = scope->previous;

    while (global && !same_text(global->name, name))
        global = global->previous;
    return global;
}

/* Reading */

static void add_global(File *file, const char *name, const Node *statement, bool is_doubtful)
{
    Global *global = NEW(file->job, Global);

    /* Whichever way a condition goes, a first import or def is the only meaning that the name can have. */
    if (is_doubtful && (statement->kind == N_IMPORT || statement->kind == N_DEF))
        is_doubtful = find_global(&file->end, name);
    *global = (Global){name, statement, is_doubtful, file->end.previous};
    file->end.previous = global;
}

static bool is_main_test(const Node *test)
{
    return test->kind == N_COMPARISON && is_called(test->kids[0], "__name__") && test->kids[1]->op == T_EQUAL;
}

static void read_statement(File *file, const Node *node, bool is_doubtful)
{
    AssignedNames names = {0};

    if (!node || (node->kind == N_ANNOTATED && !node->kids[0]))
        return;
    if (node->kind == N_SUITE || node->kind == N_TRY) {
        for (uint32_t i = 0; i < node->count; i++)
            read_statement(file, node->kids[i], is_doubtful);
    } else if (node->kind == N_IF) {
        read_statement(file, is_main_test(node->kids[HEAD]) ? NULL : node->kids[BODY], true);
        read_statement(file, node->kids[OTHERWISE], true);
    } else {
        find_assigned(file->job, node, &names);
        for (uint32_t i = 0; i < names.count; i++)
            add_global(file, names.items[i].name, node, is_doubtful);
    }
}

/* Whether a decorator is, or calls, what the package calls `name`. */
static bool is_decorator(Global *scope, const Node *node, const char *name)
{
    const Node *callee = node->kind == N_CALL ? node->kids[0] : node, *root = callee;

    while (root->kind == N_ATTRIBUTE)
        root = root->kids[0];
    const Global *global = root->kind == N_NAME ? find_global(scope, root->text) : NULL;
    if (!global || global->statement->kind != N_IMPORT)
        return is_called(callee, name);
    const char *path = global->statement->text, *last = strrchr(path, '.');
    return library_path(path) && (callee == root ? last && same_text(last + 1, name) : is_called(callee, name));
}

static bool is_decorated(Global *global, const char *name)
{
    const Node *decorators = global->statement->kind == N_DEF ? global->statement->kids[DEF_DECORATORS] : NULL;

    for (uint32_t i = 0; decorators && i < decorators->count; i++)
        if (is_decorator(global, decorators->kids[i], name))
            return true;
    return false;
}

static eft_function function_of(File *file, const Node *def)
{
    const char *text = file->source.text;
    const Node *first = def->kids[DEF_DECORATORS];
    uint32_t start = first->offset;

    while (start > 0 && text[start - 1] != '\n' && text[start - 1] != '\r')
        start--;
    return (eft_function){job_string(file->job, text + start, def->end - start), file->source.path, (int)first->line,
                          &file->end};
}

/* Lists the kernels in the file's order, less those whose names are bound again. */
static void list_kernels(File *file)
{
    LIST(Global *) kernels = {0};

    for (Global *global = file->end.previous; global; global = global->previous) {
        bool is_kernel = is_decorated(global, "jit");
        if (!is_kernel && !is_decorated(global, "constexpr_function"))
            continue;
        eft_function function = function_of(file, global->statement);
        global->function = job_copy(file->job, &function, sizeof function);
        if (is_kernel && !global->is_doubtful && find_global(&file->end, global->name) == global)
            PUSH(file->job, kernels, global);
    }
    const char **names = NEW_ARRAY(file->job, const char *, kernels.count);
    eft_function *functions = NEW_ARRAY(file->job, eft_function, kernels.count);
    for (uint32_t i = 0; i < kernels.count; i++) {
        Global *global = kernels.items[kernels.count - 1 - i];
        names[i] = global->name;
        functions[i] = *global->function;
        global->function = &functions[i];
    }
    file->top = (TopLevel){.names = names, .functions = functions, .count = kernels.count};
}

/* Answering */

typedef struct Question {
    File *file;
    Global *scope;
    const char *name;
    const eft_value *answer; /* stays NULL if there is no such name */
} Question;

/* UNBOUND if a starred import does not have the name. */
static Value imported_value(Compiler *c, const Global *global, const char *name)
{
    const char *path = library_path(global->statement->text);
    Value value = path ? library_path_value(c, path) : (Value){V_UNBOUND};

    if (same_text(global->name, "*"))
        return value.kind == V_MODULE && *name != '_' ? library_value(c, value.text, name) : (Value){V_UNBOUND};
    if (value.kind == V_UNBOUND)
        REJECT(c, "'%s' is not part of the kernel language, and without Python nothing else can be imported",
               global->statement->text);
    return value;
}

static Value global_value(Compiler *c, const File *file, const Global *global, const char *name)
{
    const Node *statement = global->statement;
    bool is_assignment =
        statement->kind == N_ASSIGN || statement->kind == N_ANNOTATED || statement->kind == N_AUGMENTED;

    locate(c, statement);
    if (statement->kind == N_IMPORT && (!global->is_doubtful || same_text(global->name, "*")))
        return imported_value(c, global, name);
    if (global->is_doubtful || (!is_assignment && statement->kind != N_DEF))
        REJECT(c, "only running the file would tell what '%s' is; define it with a plain assignment", name);
    if (statement->kind == N_DEF && !global->function)
        REJECT(c, "'%s' is a plain Python function; decorate it with @jit or @constexpr_function", name);
    if (global->function)
        return (Value){V_FUNCTION, .function = global->function};
    if (file->chain > MAX_CHAIN)
        REJECT(c, "'%s' is defined by itself, or through more than %d other constants", name, MAX_CHAIN);
    execute(c, statement);
    return name_value(c, name);
}

static void answer_question(Job *job, void *argument)
{
    Question *question = argument;
    File *file = question->file;

    for (Global *global = question->scope->previous; global; global = global->previous) {
        bool is_starred = same_text(global->name, "*");
        if (!is_starred && !same_text(global->name, question->name))
            continue;
        if ((question->answer = global->value))
            return;

        /* One statement may bind several names, none of which it sees. */
        Global *scope = global;
        while (scope->previous && scope->previous->statement == global->statement)
            scope = scope->previous;
        Routine routine = {.source = &file->source, .scope = scope, .is_constant = true};
        Compiler c = {job, &file->top.host, .frame = &(Frame){&routine}};
        Value value = global_value(&c, file, global, question->name);
        if (value.kind == V_UNBOUND)
            continue;
        eft_value *answer = NEW(job, eft_value);
        if (!to_host(&c, value, answer))
            REJECT(&c, "%s cannot be a global of a kernel", describe_value(&c, value));
        question->answer = answer;
        global->value = is_starred ? NULL : answer;
        return;
    }
}

static eft_status look_up(void *state, void *scope, const char *name, eft_value *result)
{
    File *file = state;
    Question question = {file, scope, name};

    pthread_mutex_lock(&file->lock);
    file->chain++;
    eft_status status = job_run(file->job, answer_question, &question);
    file->chain--;
    pthread_mutex_unlock(&file->lock);

    if (status != EFT_OK)
        *result = (eft_value){EFT_STRING, .string = eft_error_message()};
    else if (question.answer)
        *result = *question.answer;
    return status != EFT_OK || question.answer ? status : EFT_NOT_FOUND;
}

const TopLevel *read_top_level(Job *job, const char *source, const char *path)
{
    File *file = NEW(job, File);

    source = without_bom(source);
    *file = (File){.job = job,
                   .source = {job_string(job, path, strlen(path)), job_string(job, source, strlen(source)), 1},
                   .lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};
    read_statement(file, parse_python_file(job, &file->source), false);
    list_kernels(file);
    file->top.host = (eft_host){look_up, .state = file};
    return &file->top;
}
