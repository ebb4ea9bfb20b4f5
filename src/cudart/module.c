/* The kernels and variables that nvcc's generated code registers before main. Registering only takes notes: a module's
 * PTX is given to the sim when something in it is first used. */
#include "cudart/cudart.h"

struct Module {
    Program program;
    const char *problem; /* why it cannot run */
    cudaError_t error;   /* why loading failed, so that it is explained once */
    eft_ptx *ptx;
    Symbol *symbols;
    Module *next;
};

static Module *modules;
static void *symbols;

static cudaError_t place_variable(Symbol *variable)
{
    eft_status status = eft_ptx_variable(variable->module->ptx, variable->name, &variable->address, &variable->size);
    if (status == EFT_NOT_FOUND) /* nvcc registers some variables that it has optimised away */
        return cudaSuccess;
    CHECK_EFT(status);
    bool managed = variable->kind == MANAGED_VARIABLE;
    if (managed)
        *(void **)variable->host = variable->address;
    if (variable->size == 0 || find_block(variable->address))
        return cudaSuccess;
    return add_block(
        (Block){variable->address, variable->size, VARIABLE, managed ? cudaMemoryTypeManaged : cudaMemoryTypeDevice});
}

static cudaError_t read_module(Module *module)
{
    if (module->problem) {
        explain("this program cannot run on the CPU, because %s; build all of it with `eft nvcc`", module->problem);
        return record(cudaErrorNoKernelImageForDevice);
    }
    char *linked = NULL;
    if (module->program.count > 1)
        REQUIRE(linked = link_ptx(&module->program), cudaErrorMemoryAllocation);
    eft_status status = eft_ptx_create(sim, linked ? linked : module->program.texts[0], &module->ptx);
    free(linked);
    CHECK_EFT(status);
    for (Symbol *symbol = module->symbols; symbol; symbol = symbol->next)
        if (symbol->kind != KERNEL)
            CHECK(place_variable(symbol));
    return cudaSuccess;
}

static cudaError_t load(Module *module)
{
    if (!module->ptx && !module->error)
        module->error = read_module(module);
    REQUIRE(!module->error, module->error);
    return cudaSuccess;
}

static void unload(Module *module)
{
    for (Symbol *symbol = module->symbols; symbol; symbol = symbol->next) {
        Block *block = find_block(symbol->address);
        if (block)
            remove_block(block);
        *symbol = (Symbol){symbol->host, symbol->name, module, symbol->next, symbol->kind};
    }
    if (module->ptx)
        eft_ptx_destroy(module->ptx);
    module->ptx = NULL;
}

cudaError_t reset_modules(void)
{
    for (Module *module = modules; module; module = module->next) {
        bool in_use = false;
        for (Symbol *symbol = module->symbols; symbol; symbol = symbol->next)
            in_use |= symbol->kind == MANAGED_VARIABLE && symbol->address;
        unload(module);
        /* Host code asks for its managed variables only once. */
        if (in_use)
            CHECK(load(module));
    }
    return cudaSuccess;
}

int program_capability(void)
{
    int capability = 0;
    for (const Module *module = modules; module; module = module->next)
        capability = MAX(capability, module->program.capability);
    return capability;
}

cudaError_t translate_for(Symbol *kernel, eft_status status)
{
    cudaError_t error = translate(status);
    if (status == EFT_COMPILE_ERROR || status == EFT_TOOL_ERROR)
        kernel->error = error;
    return error;
}

cudaError_t find_kernel(const void *host, Symbol **result)
{
    Symbol *kernel = tree_find(&symbols, &host, compare_keys);

    REQUIRE(kernel && kernel->kind == KERNEL, cudaErrorInvalidDeviceFunction);
    REQUIRE(!kernel->error, kernel->error);
    if (!kernel->entry) {
        eft_entry *entry;
        CHECK(load(kernel->module));
        CHECK_EFT(eft_ptx_entry(kernel->module->ptx, kernel->name, &entry));
        CHECK(translate_for(kernel, eft_entry_describe(entry, &kernel->info)));
        kernel->entry = entry;
        kernel->max_dynamic_shared_memory = DEFAULT_SHARED_MEMORY - (int)kernel->info.static_shared_memory;
        kernel->carveout = -1;
    }
    *result = kernel;
    return cudaSuccess;
}

cudaError_t find_variable(const void *host, Symbol **result)
{
    Symbol *variable = tree_find(&symbols, &host, compare_keys);

    /* Host code knows a managed variable by its real address. */
    for (Module *module = modules; module && host && !variable; module = module->next)
        for (Symbol *symbol = module->symbols; symbol; symbol = symbol->next)
            if (symbol->kind == MANAGED_VARIABLE && symbol->address == host)
                variable = symbol;
    REQUIRE(variable && variable->kind != KERNEL, cudaErrorInvalidSymbol);
    CHECK(load(variable->module));
    REQUIRE(variable->address, cudaErrorInvalidSymbol);
    *result = variable;
    return cudaSuccess;
}

API cudaError_t cudaGetSymbolAddress(void **address, const void *host)
{
    Symbol *variable;

    ENTER();
    REQUIRE(address, cudaErrorInvalidValue);
    CHECK(find_variable(host, &variable));
    *address = variable->address;
    return cudaSuccess;
}

API cudaError_t cudaGetSymbolSize(size_t *size, const void *host)
{
    Symbol *variable;

    ENTER();
    REQUIRE(size, cudaErrorInvalidValue);
    CHECK(find_variable(host, &variable));
    *size = variable->size;
    return cudaSuccess;
}

/* The hooks. They have no way to fail, so what cannot be registered is reported when it is used. */

API Module *__cudaRegisterFatBinary(const void *wrapper)
{
    LOCK();
    Module *module = calloc(1, sizeof *module);
    if (module) {
        module->problem = read_fat_binary(wrapper, &module->program);
        module->next = modules;
        modules = module;
    }
    return module;
}

API void __cudaRegisterFatBinaryEnd(Module *module)
{
    (void)module;
}

/* Runs at exit, and when a shared library is closed. */
API void __cudaUnregisterFatBinary(Module *module)
{
    LOCK();
    if (!module)
        return;
    Module **link = &modules;
    while (*link != module)
        link = &(*link)->next;
    *link = module->next;
    /* Exit does not wait for the device, so code that may be running stays loaded. */
    if (module->ptx && is_owner() && count_busy_streams() == 0)
        unload(module);
    for (Symbol *symbol = module->symbols, *next; symbol; symbol = next) {
        next = symbol->next;
        if (tree_find(&symbols, symbol, compare_keys) == symbol)
            tdelete(symbol, &symbols, compare_keys);
        free(symbol);
    }
    free(module->program.texts);
    free(module);
}

/* A template that several files use is registered by each, and the first one answers. */
static void add_symbol(Symbol symbol)
{
    LOCK();
    Symbol *copy = symbol.module ? malloc(sizeof *copy) : NULL;
    if (copy) {
        *copy = symbol;
        copy->next = symbol.module->symbols;
        symbol.module->symbols = copy;
        tsearch(copy, &symbols, compare_keys);
    }
}

/* These three receive further arguments, which say nothing that the PTX does not. */
API void __cudaRegisterFunction(Module *module, const void *stub, const char *unused, const char *name)
{
    (void)unused;
    add_symbol((Symbol){stub, name, module, .kind = KERNEL});
}

API void __cudaRegisterVar(Module *module, const void *shadow, const char *unused, const char *name)
{
    (void)unused;
    add_symbol((Symbol){shadow, name, module, .kind = DEVICE_VARIABLE});
}

API void __cudaRegisterManagedVar(Module *module, void **pointer, const char *unused, const char *name)
{
    (void)unused;
    add_symbol((Symbol){pointer, name, module, .kind = MANAGED_VARIABLE});
}

/* Host code calls this before it uses a managed variable. */
API char __cudaInitModule(Module *module)
{
    LOCK();
    return (char)(module && open_device() == cudaSuccess && load(module) == cudaSuccess);
}
