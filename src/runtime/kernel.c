/* Modules, kernels, and the table that leads from a launch's key to its variants. */
#include "runtime/kernel.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What outlasts a job */

struct Kept {
    Kept *previous;
    _Alignas(16) char bytes[];
};

void *keep(Job *job, Kept **kept, const void *bytes, size_t size)
{
    Kept *block = calloc(1, sizeof *block + size);

    if (!block)
        fail(job, EFT_OUT_OF_MEMORY, "out of memory while compiling");
    block->previous = *kept;
    *kept = block;
    return bytes ? memcpy(block->bytes, bytes, size) : block->bytes;
}

const char *keep_string(Job *job, Kept **kept, const char *string)
{
    return keep(job, kept, string, strlen(string) + 1);
}

void free_kept(Kept *kept)
{
    for (Kept *previous; kept; kept = previous) {
        previous = kept->previous;
        free(kept);
    }
}

Spot keep_spot(Job *job, Kept **kept, Loc loc)
{
    const char *described = describe_error(job, loc, "\1");
    char *text = keep(job, kept, described, strlen(described) + 1), *message = strchr(text, '\1');

    *message = '\0';
    return (Spot){text, message + 1};
}

eft_status error_at(eft_status status, Spot spot, const char *format, ...)
{
    char message[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return set_error(status, "%s%s%s", spot.before, message, spot.after);
}

/* The table */

/* Open addressing, at most half full. A table that is outgrown stays until the kernel goes, for those still in it. */
typedef struct FamilyTable {
    struct FamilyTable *outgrown;
    size_t mask, count;
    Family *_Atomic families[];
} FamilyTable;

Family *find_family(const eft_kernel *kernel, const Binding *binding)
{
    const FamilyTable *table = kernel->table;

    for (size_t at = binding->hash; table; at++) {
        Family *family = table->families[at & table->mask];
        if (!family || (family->hash == binding->hash && family->key_length == binding->key_length &&
                        !memcmp(family->key, binding->key, binding->key_length * sizeof *binding->key)))
            return family;
    }
    return NULL;
}

eft_variant *find_variant(const Family *family, const Binding *binding)
{
    eft_variant *variant = family->variants;

    while (variant && (variant->verdicts != binding->verdicts ||
                       memcmp(variant->aliasing, binding->aliasing, binding->count * sizeof(Aliasing)) != 0))
        variant = variant->next;
    return variant;
}

static void insert(FamilyTable *table, Family *family)
{
    size_t at = family->hash;

    while (table->families[at & table->mask])
        at++;
    table->families[at & table->mask] = family;
    table->count++;
}

static FamilyTable *table_with_room(eft_kernel *kernel)
{
    FamilyTable *old = kernel->table;
    size_t old_size = old ? old->mask + 1 : 0, size = MAX(2 * old_size, 8);

    if (old && 2 * old->count < old_size)
        return old;
    FamilyTable *table = calloc(1, sizeof *table + size * sizeof *table->families);
    if (!table)
        return NULL;
    table->outgrown = old;
    table->mask = size - 1;
    for (size_t at = 0; at < old_size; at++)
        if (old->families[at])
            insert(table, old->families[at]);
    kernel->table = table;
    return table;
}

Family *add_family(eft_kernel *kernel, const Binding *binding, Family *family)
{
    runtime_lock();
    Family *found = find_family(kernel, binding);
    FamilyTable *table = found ? NULL : table_with_room(kernel);
    if (table)
        insert(table, found = family);
    runtime_unlock();
    return found;
}

eft_variant *add_variant(Family *family, const Binding *binding, eft_variant *variant)
{
    runtime_lock();
    eft_variant *found = find_variant(family, binding);
    if (!found) {
        variant->next = family->variants;
        family->variants = found = variant;
    }
    runtime_unlock();
    return found;
}

/* Kernels */

typedef struct Reading {
    eft_kernel *kernel;
    Kept *kept;
} Reading;

static void build_interface(Job *job, void *argument)
{
    Reading *reading = argument;
    Kept **kept = &reading->kept;
    Signature signature = read_signature(job, &reading->kernel->host, reading->kernel->function);
    Interface *interface = keep(job, kept, NULL, sizeof *interface + signature.count * sizeof(Formal)), *none = NULL;

    interface->name = keep_string(job, kept, signature.name);
    interface->spot = keep_spot(job, kept, signature.loc);
    interface->count = signature.count;
    for (size_t i = 0; i < signature.count; i++) {
        const Parameter *parameter = &signature.parameters[i];
        Formal *formal = &interface->formals[i];
        formal->name = keep_string(job, kept, parameter->name);
        formal->spot = keep_spot(job, kept, parameter->loc);
        formal->is_constexpr = parameter->is_constexpr;
        formal->declared = parameter->declared;
        formal->ignored_facts = parameter->declared.scalar == EFT_VOID ? 0 : FACT_ONE;
    }
    interface->kept = *kept;
    if (atomic_compare_exchange_strong(&reading->kernel->interface, &none, interface))
        *kept = NULL;
}

eft_status read_interface(eft_kernel *kernel)
{
    if (kernel->interface)
        return EFT_OK;
    Reading reading = {kernel};
    Job job = {0};
    eft_status status = job_run(&job, build_interface, &reading);

    job_free(&job);
    free_kept(reading.kept);
    return status;
}

eft_status eft_kernel_create(const eft_host *host, const eft_function *function, eft_kernel **kernel)
{
    REQUIRE(host);
    REQUIRE(function);
    REQUIRE(function->source);
    REQUIRE(kernel);
    if (!(*kernel = calloc(1, sizeof **kernel)))
        return out_of_memory();
    (*kernel)->host = *host;
    (*kernel)->function = function;
    return EFT_OK;
}

static void destroy_family(Family *family, const eft_host *host)
{
    for (eft_variant *variant = family->variants, *next; variant; variant = next) {
        next = variant->next;
        destroy_variant(variant, host);
    }
    free_kept(family->kept);
}

static void clear_kernel(eft_kernel *kernel)
{
    FamilyTable *table = kernel->table;

    for (size_t at = 0; table && at <= table->mask; at++)
        if (table->families[at])
            destroy_family(table->families[at], &kernel->host);
    for (FamilyTable *outgrown; table; table = outgrown) {
        outgrown = table->outgrown;
        free(table);
    }
    if (kernel->interface)
        free_kept(kernel->interface->kept);
}

void eft_kernel_destroy(eft_kernel *kernel)
{
    if (kernel)
        clear_kernel(kernel);
    free(kernel);
}

eft_status eft_kernel_generalize(eft_kernel *kernel, size_t parameter, bool alignment_only)
{
    REQUIRE(kernel);
    TRY(read_interface(kernel));
    Interface *interface = kernel->interface;
    if (parameter >= interface->count)
        return error_at(EFT_BAD_ARGUMENT, interface->spot, "%s has %zu parameters, so none is numbered %zu",
                        interface->name, interface->count, parameter);
    interface->formals[parameter].ignored_facts |= alignment_only ? FACT_ZEROS : FACT_ZEROS | FACT_ONE | FACT_NATURAL;
    return EFT_OK;
}

/* Modules */

struct eft_module {
    Job job;
    const char *source, *path;
    const TopLevel *top;
    eft_kernel *kernels;
};

static void read_module(Job *job, void *argument)
{
    eft_module *module = argument;

    module->source = job_string(job, module->source, strlen(module->source));
    module->path = job_string(job, module->path, strlen(module->path));
    module->top = read_top_level(job, module->source, module->path);
    module->kernels = NEW_ARRAY(job, eft_kernel, module->top->count);
    for (size_t i = 0; i < module->top->count; i++) {
        module->kernels[i].host = module->top->host;
        module->kernels[i].function = &module->top->functions[i];
    }
}

eft_status eft_module_create(const char *source, const char *path, eft_module **module)
{
    REQUIRE(source);
    REQUIRE(module);
    if (!(*module = calloc(1, sizeof **module)))
        return out_of_memory();
    (*module)->source = source;
    (*module)->path = path ? path : "<source>";

    eft_status status = job_run(&(*module)->job, read_module, *module);
    if (status != EFT_OK) {
        eft_module_destroy(*module);
        *module = NULL;
    }
    return status;
}

void eft_module_destroy(eft_module *module)
{
    if (!module)
        return;
    for (size_t i = 0; module->kernels && i < module->top->count; i++)
        clear_kernel(&module->kernels[i]);
    job_free(&module->job);
    free(module);
}

const char *eft_module_kernel_name(const eft_module *module, size_t index)
{
    return module && index < module->top->count ? module->top->names[index] : NULL;
}

eft_status eft_module_kernel(eft_module *module, const char *name, eft_kernel **kernel)
{
    REQUIRE(module);
    REQUIRE(name);
    REQUIRE(kernel);
    /* As in Python, the last definition of a name stands. */
    for (size_t i = module->top->count; i-- > 0;)
        if (!strcmp(module->top->names[i], name)) {
            *kernel = &module->kernels[i];
            return EFT_OK;
        }
    set_error(EFT_NOT_FOUND, "%s has no @jit function named '%s'", module->path, name);
    for (size_t i = 0; i < module->top->count; i++)
        set_error(EFT_NOT_FOUND, "%s%s%s", eft_error_message(), i ? ", " : "; it has ", module->top->names[i]);
    return EFT_NOT_FOUND;
}
