/* Compiling and loading a variant. No lock is held while compiling, because the front end calls the host; threads that
 * miss together each compile, and the first to finish wins. */
#include "opt/affine.h"
#include "opt/opt.h"
#include "runtime/cpu_device.h"
#include "runtime/cuda_device.h"
#include "runtime/kernel.h"
#include "runtime/machine.h"

#include <stdio.h>
#include <string.h>

enum { OLDEST_CAPABILITY = 75, USUAL_WARPS = 4, MAX_WARPS = 32, MAX_REGISTERS = 255 };

typedef struct Compilation {
    eft_kernel *kernel;
    Binding *binding;
    Kept *kept; /* of the family or variant that is not yet published */
    eft_variant *variant;
} Compilation;

static eft_status check_options(const Binding *binding, Spot spot)
{
    const eft_launch_config *config = binding->config;
    const eft_options *options = &config->options;

    if (options->num_warps && (!is_power_of_two(options->num_warps) || options->num_warps > MAX_WARPS))
        return error_at(EFT_BAD_ARGUMENT, spot, "num_warps is %d; it must be a power of two up to %d",
                        options->num_warps, MAX_WARPS);
    if (options->num_stages < 0)
        return error_at(EFT_BAD_ARGUMENT, spot, "num_stages is %d; it must not be negative", options->num_stages);
    if (options->max_registers < 0 || options->max_registers > MAX_REGISTERS)
        return error_at(EFT_BAD_ARGUMENT, spot, "the limit on registers is %d; it must be from 1 to %d",
                        options->max_registers, MAX_REGISTERS);
    if (config->device->info.kind != EFT_DEVICE_CPU && binding->target.capability < OLDEST_CAPABILITY)
        return error_at(EFT_BAD_ARGUMENT, spot, "the target is sm_%d, and Eft needs sm_%d or later",
                        binding->target.capability, OLDEST_CAPABILITY);
    return EFT_OK;
}

static Family *new_family(Compilation *c, const Func *f)
{
    const Binding *binding = c->binding;
    Job *job = f->job;
    const Ref *writes = find_writes(f);
    Family *family = keep(job, &c->kept, NULL, sizeof *family);
    SlotUse *uses = keep(job, &c->kept, NULL, binding->count * sizeof *uses);

    for (size_t i = 0; i < binding->count; i++) {
        const Param *param = &f->params.items[i];
        uses[i] = (SlotUse){keep_string(job, &c->kept, param->name), param->elem, param->pointee, writes[i] != 0};
        if (writes[i])
            uses[i].write = keep_spot(job, &c->kept, inst(f, writes[i])->loc);
    }
    family->hash = binding->hash;
    family->key_length = binding->key_length;
    family->key = keep(job, &c->kept, binding->key, binding->key_length * sizeof *binding->key);
    family->count = binding->count;
    family->uses = uses;
    family->doubts = find_doubts(f);
    family->doubts.steps = keep(job, &c->kept, family->doubts.steps, family->doubts.count * sizeof(DoubtStep));
    family->kept = c->kept;

    Family *published = add_family(c->kernel, binding, family);
    if (!published)
        fail(job, EFT_OUT_OF_MEMORY, "out of memory while compiling");
    if (published != family)
        free_kept(c->kept);
    c->kept = NULL;
    return published;
}

static uint8_t use_of(const Argument *argument, const Ref *reads, const Ref *writes, size_t *slot)
{
    uint8_t use = 0;

    if (argument->type.scalar) {
        use = (reads[*slot] ? EFT_READS : 0) | (writes[*slot] ? EFT_WRITES : 0);
        ++*slot;
    }
    for (size_t i = 0; i < argument->count; i++)
        use |= use_of(&argument->items[i], reads, writes, slot);
    return use;
}

static const uint8_t *parameter_uses(Compilation *c, const Func *f)
{
    const Interface *interface = c->kernel->interface;
    const Argument *arguments = describe_arguments(f->job, interface, c->binding);
    const Ref *reads = find_reads(f), *writes = find_writes(f);
    uint8_t *uses = keep(f->job, &c->kept, NULL, interface->count);

    for (size_t i = 0, slot = 0; i < interface->count; i++)
        uses[i] = use_of(&arguments[i], reads, writes, &slot);
    return uses;
}

static void add_facts(Func *f, const Binding *binding)
{
    f->has_small_grid = binding->has_small_grid;
    for (size_t i = 0; i < binding->count; i++) {
        Param *param = &f->params.items[i];
        uint8_t facts = binding->slots[i].facts;
        param->is_one = facts & FACT_ONE;
        param->zeros = facts & FACT_ZEROS;
        param->is_natural = facts & FACT_NATURAL;
        param->has_extent = facts & FACT_EXTENT;
        param->is_small = facts & FACT_SMALL;
    }
}

static void add_aliasing(Func *f, const Binding *binding)
{
    for (size_t i = 0; i < binding->count; i++) {
        Param *param = &f->params.items[i];
        param->alias_set = binding->aliasing[i].set;
        /* One address may be small as a pointer to floats and large as a pointer to bytes. */
        uint16_t same_as = binding->aliasing[i].same_as;
        param->same_as = same_as && f->params.items[same_as - 1].is_small == param->is_small ? same_as : 0;
    }
}

static void generate_for_cpu(Compilation *c, eft_variant *variant, const Func *f)
{
    Job *job = f->job;
    CpuCode code = generate_c(f, ((CpuDevice *)variant->device)->isa);
    size_t flag_count = 0;

    while (code.flags[flag_count])
        flag_count++;
    const char **flags = keep(job, &c->kept, NULL, (flag_count + 1) * sizeof *flags);
    for (size_t i = 0; i < flag_count; i++)
        flags[i] = keep_string(job, &c->kept, code.flags[i]);
    FaultSite *sites = keep(job, &c->kept, NULL, code.site_count * sizeof *sites);
    for (size_t i = 0; i < code.site_count; i++)
        sites[i] = (FaultSite){keep_spot(job, &c->kept, code.sites[i].loc), code.sites[i].param, code.sites[i].op,
                               code.sites[i].text ? keep_string(job, &c->kept, code.sites[i].text) : NULL};

    variant->info.code = keep_string(job, &c->kept, code.source);
    variant->cpu = (CpuVariant){.flags = flags,
                                .scratch_size = code.scratch_size,
                                .sites = sites,
                                .site_count = code.site_count,
                                .sums = keep(job, &c->kept, code.sums, code.sum_count * sizeof *code.sums),
                                .sum_count = code.sum_count,
                                .additions = code.additions,
                                .pack_bits = f->pack_bits,
                                .in_order = programs_communicate(f),
                                .has_unknown_loops = code.has_unknown_loops,
                                .cost = MAX(code.cost, 1)};
}

static bool reaches_anywhere(const Func *f)
{
    const Affine *facts = analyze(f);

    for (Ref ref = 1; ref < f->insts.count; ref++) {
        const Inst *in = inst(f, ref);
        if (is_access(in->op) && facts[in->args[ACCESS_POINTER]].param == NO_PARAM)
            return true;
    }
    return false;
}

static void generate_for_gpu(Compilation *c, eft_variant *variant, const Func *f)
{
    const eft_launch_config *config = c->binding->config;
    GpuCode code = generate_ptx(f, &config->options, &c->binding->target);

    variant->info.code = keep_string(f->job, &c->kept, code.ptx);
    variant->info.threads = code.threads;
    variant->info.shared_memory = code.shared_size;
    variant->gpu.pack_bits = f->pack_bits;
    variant->gpu.limited_code = code.limited_ptx ? keep_string(f->job, &c->kept, code.limited_ptx) : NULL;
    variant->gpu.entry_name = keep_string(f->job, &c->kept, code.entry);
    variant->gpu.boxes = keep(f->job, &c->kept, code.boxes, code.box_count * sizeof *code.boxes);
    variant->gpu.is_persistent = code.is_persistent;
    variant->gpu.box_count = code.box_count;
    variant->gpu.reaches_anywhere = variant->device->info.kind == EFT_DEVICE_SIM && reaches_anywhere(f);
}

static void show(const eft_variant *variant)
{
    const char *wanted = setting("EFT_SHOW");

    if (wanted && !strcmp(wanted, "ir"))
        fprintf(stderr, "%s\n", variant->info.ir);
    if (wanted && !strcmp(wanted, "code"))
        fprintf(stderr, "%s\n", variant->info.code);
}

static bool is_on(const char *name)
{
    const char *wanted = setting(name);

    return wanted && strcmp(wanted, "0") != 0;
}

static Settings settings_for(const Binding *binding)
{
    const eft_launch_config *config = binding->config;
    const eft_options *options = &config->options;
    bool debugs = options->debug || is_on("TRITON_DEBUG");

    return (Settings){debugs, debugs && !options->allow_overflow, setting("TRITON_F32_DEFAULT"),
                      options->num_warps ?: USUAL_WARPS,
                      config->device->info.kind == EFT_DEVICE_CPU ? 0 : binding->target.capability};
}

static const Func *verified(const Func *f)
{
    if (is_on("EFT_VERIFY"))
        ir_verify(f);
    return f;
}

static void compile(Job *job, void *argument)
{
    Compilation *c = argument;
    eft_kernel *kernel = c->kernel;
    Binding *binding = c->binding;
    const eft_launch_config *config = binding->config;

    Func *written = compile_kernel(job, &kernel->host, kernel->function,
                                   describe_arguments(job, kernel->interface, binding), settings_for(binding));
    EXPECT(job, verified(written)->params.count == binding->count);
    add_facts(written, binding);
    Family *family = find_family(kernel, binding);
    if (!family)
        family = new_family(c, written);
    examine(family, binding);
    add_aliasing(written, binding);
    const Func *f = verified(optimize(apply_verdicts(written, binding->verdicts), &config->options, &binding->target));

    eft_variant *variant = keep(job, &c->kept, NULL, sizeof *variant);
    variant->family = family;
    variant->aliasing = keep(job, &c->kept, binding->aliasing, binding->count * sizeof(Aliasing));
    variant->verdicts = binding->verdicts;
    variant->device = config->device;
    variant->info.name = kernel->interface->name;
    variant->info.uses = parameter_uses(c, written);
    variant->info.ir = keep_string(job, &c->kept, ir_text(f));
    if (config->device->info.kind == EFT_DEVICE_CPU)
        generate_for_cpu(c, variant, f);
    else
        generate_for_gpu(c, variant, f);
    variant->kept = c->kept;

    c->variant = add_variant(family, binding, variant);
    if (c->variant == variant) {
        c->kept = NULL;
        show(variant);
    }
}

eft_status compile_variant(eft_kernel *kernel, Binding *binding, eft_variant **variant)
{
    Compilation compilation = {kernel, binding};
    Job job = {0};

    TRY(check_options(binding, kernel->interface->spot));
    eft_status status = job_run(&job, compile, &compilation);
    job_free(&job);
    free_kept(compilation.kept);
    *variant = compilation.variant;
    return status;
}

/* Loading. After a failure, the next launch takes up where this one stopped. */

static eft_status load_for_cpu(eft_variant *variant)
{
    CpuVariant *cpu = &variant->cpu;

    if (!cpu->native)
        TRY(native_load(variant->info.code, cpu->flags, &cpu->native));
    if (!(cpu->entry = (CpuEntry *)native_symbol(cpu->native, CPU_ENTRY_NAME)))
        return set_error(EFT_TOOL_ERROR, "what the C compiler built for %s has no entry; set CC to gcc or clang",
                         variant->info.name);
    return EFT_OK;
}

static eft_status allocate_anchor(eft_device *device)
{
    void *anchor, *none = NULL;

    TRY(eft_allocate(device, EFT_MEMORY_DEVICE, BOX_ANCHOR_BYTES, &anchor));
    return atomic_compare_exchange_strong(&device->anchor, &none, anchor) ? EFT_OK : eft_free(device, anchor);
}

static eft_status load_for_gpu(eft_variant *variant)
{
    GpuVariant *gpu = &variant->gpu;
    eft_device *device = variant->device;
    eft_entry_info entry;

    if (variant->info.shared_memory > device->info.shared_memory)
        return set_error(EFT_OUT_OF_RESOURCES,
                         "%s needs %zu bytes of shared memory, and %s has %zu; use smaller tiles or fewer stages",
                         variant->info.name, variant->info.shared_memory, device->info.name,
                         device->info.shared_memory);
    if (gpu->box_count && !device->anchor)
        TRY(allocate_anchor(device));
    if (!gpu->ptx)
        TRY(device->info.kind == EFT_DEVICE_CUDA ? cuda_lasting_ptx(device, variant->info.code, &gpu->ptx)
                                                 : eft_ptx_create(device, variant->info.code, &gpu->ptx));
    TRY(eft_ptx_entry(gpu->ptx, gpu->entry_name, &gpu->entry));
    TRY(eft_entry_describe(gpu->entry, &entry));
    if (variant->info.threads > entry.max_threads && gpu->limited_code && device->info.kind == EFT_DEVICE_CUDA) {
        TRY(cuda_lasting_ptx(device, gpu->limited_code, &gpu->ptx));
        TRY(eft_ptx_entry(gpu->ptx, gpu->entry_name, &gpu->entry));
        TRY(eft_entry_describe(gpu->entry, &entry));
    }
    if (variant->info.threads > entry.max_threads)
        return set_error(EFT_OUT_OF_RESOURCES,
                         "%s has %d threads, and its %d registers each leave room for %d; use fewer warps",
                         variant->info.name, variant->info.threads, entry.registers, entry.max_threads);
    variant->gpu.registers = entry.registers;
    variant->gpu.local_memory = entry.local_memory;
    return EFT_OK;
}

eft_status eft_variant_load(eft_variant *variant)
{
    eft_status status = EFT_OK;

    REQUIRE(variant);
    claim(&variant->loading);
    if (!variant->is_loaded)
        status = variant->device->info.kind == EFT_DEVICE_CPU ? load_for_cpu(variant) : load_for_gpu(variant);
    variant->is_loaded = status == EFT_OK;
    unclaim(&variant->loading);
    return status;
}

void destroy_variant(eft_variant *variant, const eft_host *host)
{
    if (variant->was_queued) {
        void *paused = pause_host(host);
        host_drain(variant->device);
        resume_host(host, paused);
    }
    if (variant->device->info.kind == EFT_DEVICE_CPU)
        native_release(variant->cpu.native);
    if (variant->device->info.kind == EFT_DEVICE_SIM)
        eft_ptx_destroy(variant->gpu.ptx);
    free_kept(variant->kept);
}

eft_status eft_variant_describe(eft_variant *variant, eft_variant_info *info)
{
    REQUIRE(variant);
    REQUIRE(info);
    *info = variant->info;
    if (variant->is_loaded && variant->device->info.kind != EFT_DEVICE_CPU) {
        info->registers = variant->gpu.registers;
        info->local_memory = variant->gpu.local_memory;
    }
    return EFT_OK;
}
