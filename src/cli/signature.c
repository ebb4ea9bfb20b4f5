/* A signature, as Triton's compile tool takes it: "*fp32:16, i32, 1024". The library picks a variant from the values of
 * a launch, so each entry becomes a value that has just the properties written, and is never dereferenced. */
#include "cli.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static eft_scalar scalar_named(const char *name)
{
    if (!strcmp(name, "u1"))
        return EFT_INT1;
    for (eft_scalar scalar = EFT_INT1; eft_scalar_name(scalar); scalar++)
        if (!strcmp(name, eft_scalar_name(scalar)))
            return scalar;
    return EFT_VOID;
}

static bool read_constant(char *text, eft_value *value)
{
    size_t length = strlen(text);
    bool is_true = !strcmp(text, "True");
    char *integer_end, *real_end;
    double real = strtod(text, &real_end);
    errno = 0;
    int64_t integer = strtoll(text, &integer_end, strpbrk(text, "xX") ? 16 : 10);

    if (length && !*integer_end) {
        *value = (eft_value){EFT_INTEGER, true, .integer = integer};
        return errno != ERANGE;
    }
    if (length && !*real_end) {
        *value = (eft_value){EFT_REAL, true, .real = real};
    } else if (is_true || !strcmp(text, "False")) {
        *value = (eft_value){EFT_BOOL, true, .integer = is_true};
    } else if (!strcmp(text, "None")) {
        *value = (eft_value){EFT_NONE, true};
    } else if (length > 1 && strchr("'\"", text[0]) && text[length - 1] == text[0]) {
        text[length - 1] = 0;
        *value = (eft_value){EFT_STRING, true, .string = text + 1};
    } else {
        return false;
    }
    return true;
}

/* Returns what is wrong, or NULL. */
static const char *read_entry(char *text, size_t position, eft_value *value)
{
    enum { STORAGE_SIZE = 1 << 20 };
    if (read_constant(text, value))
        return NULL;

    const char *type = strsep(&text, ":"), *hint = text;
    bool is_pointer = *type == '*', is_aligned = hint && !strcmp(hint, "16");
    eft_scalar scalar = scalar_named(type + is_pointer);
    if (!scalar)
        return "write a type such as *fp32 or i32, or a constant such as 1024";
    if (hint && !is_aligned && (is_pointer || strcmp(hint, "1") != 0))
        return "a hint is :16, or for an integer :1";

    int64_t low_bits = is_aligned ? 16 : 3;
    if (is_pointer) {
        uintptr_t storage = (position + 1) * 2 * STORAGE_SIZE;
        *value = (eft_value){
            EFT_ARRAY, .array = {(void *)(storage + (is_aligned ? 0 : 8)), (void *)storage, STORAGE_SIZE, {scalar}}};
    } else if (hint && !is_aligned) {
        *value = (eft_value){EFT_INTEGER, true, .integer = 1};
    } else if (scalar == EFT_INT32 || scalar == EFT_INT64) {
        *value = (eft_value){EFT_INTEGER, .integer = (scalar == EFT_INT64 ? INT64_C(1) << 32 : 0) + low_bits};
    } else if (scalar == EFT_UINT64) {
        *value = (eft_value){EFT_UNSIGNED, .integer = INT64_MIN + low_bits};
    } else if (scalar == EFT_FLOAT32 || scalar == EFT_INT1) {
        *value = (eft_value){scalar == EFT_INT1 ? EFT_BOOL : EFT_REAL};
    } else {
        return "a scalar is i1, i32, i64, u64 or fp32; for another type, annotate the parameter";
    }
    return NULL;
}

static char *trim(char *text)
{
    text += strspn(text, " \t");
    for (size_t length = strlen(text); length && strchr(" \t", text[length - 1]); length--)
        text[length - 1] = 0;
    return text;
}

eft_value *read_signature_option(char *text, size_t *count)
{
    text = trim(text);
    eft_value *values = calloc(strlen(text) + 1, sizeof *values);
    if (!values) {
        complain(0, "out of memory");
        return NULL;
    }
    *count = 0;
    for (char *rest = *text ? text : NULL; rest; ++*count) {
        char *entry = trim(strsep(&rest, ","));
        const char *problem = read_entry(entry, *count, &values[*count]);
        if (problem) {
            complain(0, "entry %zu of the signature, '%s': %s", *count + 1, entry, problem);
            free(values);
            return NULL;
        }
    }
    return values;
}
