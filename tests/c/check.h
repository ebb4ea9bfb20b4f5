/* Checks that end a test program at the first failure, and short ways to write values. */
#pragma once

#include <eft.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) \
    do { \
        if (!(condition)) { \
            fprintf(stderr, "%s:%d: failed: %s\nlatest error: %s\n", __FILE__, __LINE__, #condition, \
                    eft_error_message()); \
            exit(1); \
        } \
    } while (0)

#define OK(call) CHECK((call) == EFT_OK)
#define SAYS(text) CHECK(strstr(eft_error_message(), text))
#define FAILS(call, status, text) \
    do { \
        CHECK((call) == (status)); \
        SAYS(text); \
    } while (0)

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define INTEGER(n) ((eft_value){EFT_INTEGER, .integer = (n)})
#define REAL(x) ((eft_value){EFT_REAL, .real = (x)})
#define INTS(memory, count) ((eft_value){EFT_ARRAY, .array = {memory, memory, (count) * sizeof(int32_t), {EFT_INT32}}})
/* A list of values, and its length. */
#define ARGUMENTS(...) (eft_value[]){__VA_ARGS__}, sizeof((eft_value[]){__VA_ARGS__}) / sizeof(eft_value)

static inline eft_device *open_device(const char *name)
{
    eft_device *device;

    OK(eft_device_open(name, &device));
    return device;
}

static inline void *allocate(eft_device *device, eft_memory_kind kind, size_t size)
{
    void *memory;

    OK(eft_allocate(device, kind, size, &memory));
    return memory;
}

static inline eft_kernel *kernel_named(eft_module *module, const char *name)
{
    eft_kernel *kernel;

    OK(eft_module_kernel(module, name, &kernel));
    return kernel;
}
