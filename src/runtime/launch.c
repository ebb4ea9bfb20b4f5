/* eft_launch and eft_compile. kernel.h lists the steps. */
#include "base/float_mode.h"
#include "runtime/kernel.h"

#include <alloca.h>
#include <inttypes.h>
#include <stdlib.h>

enum { MAX_GPU_GRID_YZ = 65535, FULL_GPU_PROGRAMS = 512, FULL_CPU_PROGRAMS = 256, MAX_STACK_BYTES = 32 << 10 };

static int spare_bits(const eft_launch_config *config, int64_t fills)
{
    return MIN(bit_length(fills), bit_length(config->grid[0])) - 1;
}

/* These two give a few classes, since each may be another variant. */
static GpuTarget describe_cpu(const eft_launch_config *config, int64_t programs)
{
    int spare = spare_bits(config, programs / FULL_CPU_PROGRAMS);

    return (GpuTarget){.spare_program_bits = spare >= 10 ? 10 : spare >= 4 ? 4 : 0};
}

static GpuTarget describe_target(const eft_launch_config *config, int64_t programs)
{
    int spare = spare_bits(config, programs / FULL_GPU_PROGRAMS);
    GpuTarget target = {config->options.capability ?: config->device->info.capability};

    target.spare_program_bits = spare >= 10 ? 10 : spare >= 6 ? 6 : spare >= 3 ? 3 : 0;
    target.is_grid_aligned = target.spare_program_bits && config->grid[0] % (1 << MAX_ZEROS) == 0;
    target.few_program_bits = programs <= FULL_GPU_PROGRAMS / 2 ? 8 : programs <= 2 * FULL_GPU_PROGRAMS ? 10 : 0;
    return target;
}

static eft_status check_grid(const Interface *interface, Binding *binding, int64_t *programs)
{
    const int64_t *grid = binding->config->grid;
    bool is_gpu = binding->config->device->info.kind != EFT_DEVICE_CPU;

    for (int axis = 0; axis < 3; axis++) {
        int64_t limit = axis > 0 && is_gpu ? MAX_GPU_GRID_YZ : INT32_MAX;
        if (grid[axis] < 0 || grid[axis] > limit)
            return error_at(EFT_BAD_ARGUMENT, interface->spot,
                            "%s is launched with %" PRId64 " programs on axis %d of its grid, which takes 0 to %" PRId64
                            "%s",
                            interface->name, grid[axis], axis, limit,
                            grid[axis] < 0      ? ""
                            : limit < INT32_MAX ? " on a GPU; put the longest axis first"
                                                : "; give each program more to do");
    }
    if (__builtin_mul_overflow(grid[0] * grid[1], grid[2], programs))
        return error_at(EFT_BAD_ARGUMENT, interface->spot,
                        "%s is launched with a grid of %" PRId64 " x %" PRId64 " x %" PRId64
                        ", which is over 2^63 programs",
                        interface->name, grid[0], grid[1], grid[2]);
    binding->has_small_grid = grid[0] <= SMALL_GRID && grid[1] <= SMALL_GRID && grid[2] <= SMALL_GRID;
    binding->target = is_gpu ? describe_target(binding->config, *programs) : describe_cpu(binding->config, *programs);
    return EFT_OK;
}

static eft_status check_writes(const Family *family, const Binding *binding)
{
    for (size_t i = 0; i < binding->count; i++)
        if (binding->slots[i].is_read_only && family->uses[i].is_written)
            return error_at(EFT_BAD_ARGUMENT, family->uses[i].write,
                            "this writes to '%s', whose array is read-only; pass a writable one, such as a copy",
                            family->uses[i].name);
    return EFT_OK;
}

/* The sim reaches host memory only where it is told that it may. */
static eft_status launch_on_sim(eft_variant *variant, const eft_host *host, const Binding *binding,
                                eft_entry_config *config)
{
    eft_array *arrays = calloc(binding->count + 1, sizeof *arrays);
    bool reaches_anywhere = variant->gpu.reaches_anywhere;

    if (!arrays)
        return out_of_memory();
    for (size_t i = 0; i < binding->count; i++) {
        const CpuArgument *value = &binding->values[i];
        const Slot *slot = &binding->slots[i];
        reaches_anywhere |= slot->type.indirection && !(slot->facts & FACT_EXTENT);
        if (value->begin < value->end)
            arrays[config->host_array_count++] =
                (eft_array){.data = (void *)(uintptr_t)value->bits,
                            .storage = (void *)(uintptr_t)value->begin,
                            .storage_size = value->end - value->begin,
                            .element = {slot->type.scalar, slot->type.indirection - 1}};
    }
    config->host_arrays = arrays;
    config->host_array_count += reaches_anywhere;
    if (config->stream)
        variant->was_queued = true;

    void *paused = pause_host(host);
    eft_status status = eft_entry_launch(variant->gpu.entry, config, binding->parameters);
    resume_host(host, paused);
    free(arrays);
    return status;
}

/* gpu.h explains the shape. */
static eft_status map_box(eft_device *device, const GpuBox *box, const Binding *binding, TensorMap *map)
{
    uint64_t stride = box->stride.scale, reach = UINT64_C(1) << (BOX_FAR_BITS - BOX_NEAR_BITS);

    for (int i = 0; i < box->stride.count; i++)
        stride *= binding->values[box->stride.params[i]].bits;
    TensorShape shape = {
        .base = (uintptr_t)device->anchor,
        .strides = {stride & low_mask(BOX_STRIDE_BITS), 1 << BOX_NEAR_BITS, UINT64_C(1) << BOX_FAR_BITS},
        .extents = {box->columns, box->rows, reach, reach},
        .box = {box->columns, box->rows, 1, 1},
        .rank = 4,
        .elem_size = box->elem_size,
        .swizzle = box->elem_size * box->columns};
    return device->ops->map_tensor(device, &shape, map);
}

static eft_status launch_ptx(eft_variant *variant, const eft_host *host, const Binding *binding)
{
    const int64_t *grid = binding->config->grid;
    eft_entry_config config = {.stream = binding->config->stream,
                               .grid = {((grid[0] - 1) >> variant->gpu.pack_bits) + 1, grid[1], grid[2]},
                               .block = {variant->info.threads, 1, 1},
                               .dynamic_shared_memory = variant->info.shared_memory};

    /* Narrow values start at the same address, on these little-endian machines. */
    for (size_t i = 0; i < binding->count; i++)
        binding->parameters[i] = &binding->values[i].bits;
    binding->parameters[binding->count] = (void *)grid; /* for packed programs, which have no boxes */
    TensorMap maps[MAX_BOXES];
    void *anchor = variant->device->anchor;
    for (size_t i = 0; i < variant->gpu.box_count; i++) {
        TRY(map_box(variant->device, &variant->gpu.boxes[i], binding, &maps[i]));
        binding->parameters[binding->count] = &anchor;
        binding->parameters[binding->count + 1] = (void *)grid;
        binding->parameters[binding->count + 2 + i] = &maps[i];
    }
    if (variant->gpu.is_persistent && grid[1] * grid[2] == 1)
        config.grid[0] = MIN(grid[0], variant->device->info.multiprocessors);
    if (variant->device->info.kind == EFT_DEVICE_SIM)
        return launch_on_sim(variant, host, binding, &config);
    return variant->device->ops->entry_launch(variant->gpu.entry, &config, binding->parameters);
}

static eft_status run(eft_variant *variant, const eft_host *host, const Binding *binding, int64_t programs)
{
    TRY(check_writes(variant->family, binding));
    if (!variant->is_loaded) {
        void *paused = pause_host(host);
        eft_status status = eft_variant_load(variant);
        resume_host(host, paused);
        TRY(status);
    }
    if (programs == 0)
        return EFT_OK;
    if (variant->device->info.kind == EFT_DEVICE_CPU)
        return launch_on_cpu(variant, host, binding, programs);
    return launch_ptx(variant, host, binding);
}

static eft_status select_variant(eft_kernel *kernel, Binding *binding, void *memory, eft_variant **variant)
{
    TRY(bind_arguments(kernel->interface, binding, memory));
    const Family *family = find_family(kernel, binding);
    if (family) {
        examine(family, binding);
        *variant = find_variant(family, binding);
    }
    return *variant ? EFT_OK : compile_variant(kernel, binding, variant);
}

static eft_status launch(eft_kernel *kernel, const eft_launch_config *config, const eft_value *arguments, size_t count,
                         eft_variant **result, bool runs)
{
    Binding binding = {config, arguments};
    eft_variant *variant = NULL;
    int64_t programs = 0;
    size_t size;

    REQUIRE(kernel);
    REQUIRE(config);
    REQUIRE(config->device);
    if (count)
        REQUIRE(arguments);
    if (!kernel->interface)
        TRY(read_interface(kernel));
    const Interface *interface = kernel->interface;
    if (count != interface->count)
        return error_at(EFT_BAD_ARGUMENT, count < interface->count ? interface->formals[count].spot : interface->spot,
                        "%s takes %zu arguments, constants included, and is given %zu", interface->name,
                        interface->count, count);
    TRY(check_grid(interface, &binding, &programs));
    TRY(measure_binding(interface, &binding, &size));

    void *memory = size <= MAX_STACK_BYTES ? alloca(size) : malloc(size);
    if (!memory)
        return out_of_memory();
    uint64_t callers_mode = swap_float_mode(STANDARD_FLOAT_MODE); /* scalars are rounded as they are bound */
    eft_status status = select_variant(kernel, &binding, memory, &variant);
    swap_float_mode(callers_mode);
    if (result)
        *result = variant;
    if (status == EFT_OK && runs)
        status = run(variant, &kernel->host, &binding, programs);
    if (size > MAX_STACK_BYTES)
        free(memory);
    return status;
}

eft_status eft_launch(eft_kernel *kernel, const eft_launch_config *config, const eft_value *arguments, size_t count,
                      eft_variant **variant)
{
    return launch(kernel, config, arguments, count, variant, true);
}

eft_status eft_compile(eft_kernel *kernel, const eft_launch_config *config, const eft_value *arguments, size_t count,
                       eft_variant **variant)
{
    return launch(kernel, config, arguments, count, variant, false);
}
