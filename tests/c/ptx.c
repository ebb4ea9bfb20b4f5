/* Hand-written PTX, on the sim or a GPU. */
#include "check.h"

/* Passes `value + offset` through the last word of 64 KB of shared memory. */
static const char text[] = ".version 7.0\n"
                           ".target sm_75\n"
                           ".address_size 64\n"
                           ".visible .global .align 4 .u32 offset = 40;\n"
                           ".extern .shared .align 4 .b8 staging[];\n"
                           ".visible .entry relay(.param .u64 out, .param .u32 value)\n"
                           "{\n"
                           "    .reg .b32 %r<4>;\n"
                           "    .reg .b64 %p;\n"
                           "    ld.param.u64 %p, [out];\n"
                           "    ld.param.u32 %r0, [value];\n"
                           "    ld.global.u32 %r1, [offset];\n"
                           "    add.u32 %r2, %r0, %r1;\n"
                           "    st.volatile.shared.u32 [staging+65532], %r2;\n"
                           "    ld.volatile.shared.u32 %r3, [staging+65532];\n"
                           "    st.global.u32 [%p], %r3;\n"
                           "    ret;\n"
                           "}\n";

int main(int argc, char **argv)
{
    eft_entry_config config = {NULL, {1, 1, 1}, {1, 1, 1}, 64 << 10};
    eft_entry_info info;
    eft_memory_info memory;
    eft_entry *entry;
    eft_ptx *ptx;
    void *offset;
    size_t size;

    CHECK(argc == 2);
    eft_device *device = open_device(argv[1]);
    uint32_t *out = allocate(device, EFT_MEMORY_PINNED, sizeof *out), value = 2;
    void *parameters[] = {&out, &value};
    FAILS(eft_ptx_create(open_device("cpu"), text, &ptx), EFT_BAD_ARGUMENT, "does not run PTX");
    CHECK(eft_ptx_create(device, ".version 7.0\n.target sm_75\nnonsense", &ptx) == EFT_COMPILE_ERROR);

    OK(eft_ptx_create(device, text, &ptx));
    FAILS(eft_ptx_entry(ptx, "absent", &entry), EFT_NOT_FOUND, "absent");
    FAILS(eft_ptx_variable(ptx, "absent", &offset, &size), EFT_NOT_FOUND, "absent");
    OK(eft_ptx_entry(ptx, "relay", &entry));
    OK(eft_entry_describe(entry, &info));
    CHECK(info.max_threads == 1024 && info.capability == 75 && info.static_shared_memory == 0);
    OK(eft_entry_launch(entry, &config, parameters));
    OK(eft_device_synchronize(device));
    CHECK(*out == 42);

    OK(eft_ptx_variable(ptx, "offset", &offset, &size));
    CHECK(size == 4);
    OK(eft_fill(device, NULL, offset, 0, size));
    OK(eft_entry_launch(entry, &config, parameters));
    OK(eft_device_synchronize(device));
    CHECK(*out == 2);

    config.dynamic_shared_memory = eft_device_describe(device)->shared_memory + 1;
    CHECK(eft_entry_launch(entry, &config, parameters) == EFT_OUT_OF_RESOURCES);
    OK(eft_memory_describe(device, out, &memory));
    CHECK(memory.kind == EFT_MEMORY_PINNED && memory.start == out);
    CHECK(eft_memory_describe(device, &value, &memory) == EFT_NOT_FOUND);
    eft_ptx_destroy(ptx);
    OK(eft_free(device, out));
    return 0;
}
