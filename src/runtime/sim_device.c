/* The sim as a device, and its modules. */
#include "runtime/sim_device.h"

#include "runtime/machine.h"
#include "runtime/pool.h"

#include <stdlib.h>
#include <string.h>

/* As on sm_90. */
enum { SHARED_MEMORY = 227 << 10 };

static bool has_storage(const PtxVariable *variable)
{
    return variable->space != PTX_SHARED && !variable->is_extern;
}

static void relocate(const SimModule *module, const PtxRelocation *relocation, uint8_t *bytes)
{
    uint64_t address = relocation->variable ? module->variables[relocation->variable->offset]
                                            : sim_function_address(relocation->function);

    address = (address + relocation->addend) >> relocation->shift;
    memcpy(bytes + relocation->offset, &address, relocation->size);
}

static void load_variables(Job *job, SimModule *module)
{
    const PtxVariables *variables = &module->parsed->variables;
    uint8_t **bytes = NEW_ARRAY(job, uint8_t *, variables->count);

    module->variables = NEW_ARRAY(job, uint64_t, variables->count);
    for (uint32_t i = 0; i < variables->count; i++) {
        const PtxVariable *variable = variables->items[i];
        eft_memory_kind kind = variable->is_managed ? EFT_MEMORY_MANAGED : EFT_MEMORY_DEVICE;
        /* Compilers read whole aligned words of a byte array. */
        size_t size = round_up(variable->size, MIN(variable->alignment, 16));
        if (has_storage(variable) && sim_allocate(kind, size, &module->variables[i], &bytes[i]) != EFT_OK)
            fail(job, EFT_OUT_OF_MEMORY, "cannot allocate the %zu bytes of the variable %s", size, variable->name);
    }
    for (uint32_t i = 0; i < variables->count; i++) {
        const PtxVariable *variable = variables->items[i];
        if (!bytes[i] || !variable->initial.count)
            continue;
        memcpy(bytes[i], variable->initial.items, variable->initial.count);
        for (uint32_t j = 0; j < variable->relocations.count; j++)
            relocate(module, &variable->relocations.items[j], bytes[i]);
    }
}

typedef struct Loading {
    SimModule *module;
    const char *text;
} Loading;

static void load(Job *job, void *argument)
{
    const Loading *loading = argument;
    SimModule *module = loading->module;

    module->parsed = ptx_parse_module(job, job_copy(job, loading->text, strlen(loading->text) + 1));
    module->entries = NEW_ARRAY(job, SimEntry, module->parsed->functions.count);
    for (uint32_t i = 0; i < module->parsed->functions.count; i++)
        module->entries[i] = (SimEntry){{module->ptx.device}, module, module->parsed->functions.items[i]};
    load_variables(job, module);
}

static void free_module(SimModule *module)
{
    for (uint32_t i = 0; module->variables && i < module->parsed->variables.count; i++)
        sim_release(module->variables[i]);
    for (uint32_t i = 0; module->entries && i < module->parsed->functions.count; i++) {
        for (Tier tier = 0; tier < TIER_COUNT; tier++)
            native_release(module->entries[i].code[tier]);
        job_free(&module->entries[i].job);
    }
    job_free(&module->job);
    free(module);
}

static eft_status ptx_create(eft_device *device, const char *text, eft_ptx **ptx)
{
    SimModule *module = calloc(1, sizeof *module);

    if (!module)
        return out_of_memory();
    module->ptx.device = device;
    eft_status status = job_run(&module->job, load, &(Loading){module, text});
    if (status == EFT_OK)
        *ptx = &module->ptx;
    else
        free_module(module);
    return status;
}

static void ptx_destroy(eft_ptx *ptx)
{
    host_drain(ptx->device);
    free_module((SimModule *)ptx);
}

static eft_status ptx_variable(eft_ptx *ptx, const char *name, void **address, size_t *size)
{
    const SimModule *module = (SimModule *)ptx;
    const PtxVariable *variable = ptx_find_variable(module->parsed, name);

    if (!variable || !has_storage(variable))
        return set_error(EFT_NOT_FOUND, "the PTX has no global or constant variable called %s", name);
    *address = (void *)module->variables[variable->offset];
    *size = variable->size;
    return EFT_OK;
}

static eft_status ptx_entry(eft_ptx *ptx, const char *name, eft_entry **entry)
{
    SimModule *module = (SimModule *)ptx;
    const PtxFunction *function = ptx_find_function(module->parsed, name);

    if (!function || !function->is_entry || !function->body)
        return set_error(EFT_NOT_FOUND, "the PTX has no kernel called %s", name);
    *entry = &module->entries[function->index].entry;
    return EFT_OK;
}

static eft_status map_tensor(UNUSED eft_device *device, const TensorShape *shape, TensorMap *map)
{
    return sim_map_tensor(shape, map);
}

eft_status open_sim(eft_device **device)
{
    static DeviceOps ops = {.ptx_create = ptx_create,
                            .ptx_destroy = ptx_destroy,
                            .ptx_variable = ptx_variable,
                            .ptx_entry = ptx_entry,
                            .entry_describe = sim_entry_describe,
                            .entry_launch = sim_entry_launch,
                            .map_tensor = map_tensor};
    static HostDevice sim;
    size_t memory = machine_memory();

    TRY(sim_memory_init(&ops, memory));
    TRY(host_device_init(&sim, &ops));
    sim.device.info = (eft_device_info){.kind = EFT_DEVICE_SIM,
                                        .name = "Eft's simulated GPU",
                                        .target = "sm_90",
                                        .capability = 90,
                                        .multiprocessors = pool_threads(),
                                        .memory = memory,
                                        .shared_memory = SHARED_MEMORY};
    *device = &sim.device;
    return EFT_OK;
}
