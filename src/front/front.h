/* The front end: from a kernel's Python source to tile IR. */
#pragma once

#include "ir/ir.h"

typedef struct Parameter {
    const char *name;
    Loc loc;
    bool is_constexpr; /* its annotation says so */
    eft_type declared; /* EFT_VOID if its annotation names no type */
} Parameter;

typedef struct Signature {
    const char *name;
    Loc loc;
    const Parameter *parameters;
    size_t count;
} Signature;

/* Parses the function and evaluates its annotations. */
Signature read_signature(Job *job, const eft_host *host, const eft_function *function);

/* What a kernel is compiled for: a constant, a run-time scalar or pointer, or a tuple of these. */
typedef struct Argument {
    const eft_value *constant;
    eft_type type; /* if it is not EFT_VOID, a run-time value */
    const struct Argument *items;
    size_t count;
    const char *const *names; /* of a named tuple's fields */
} Argument;

/* What else a kernel's IR depends on. */
typedef struct Settings {
    bool checks_assertions, checks_overflow;
    const char *dot_precision; /* for an fp32 dot that names none, or NULL */
    int num_warps;
    int capability; /* 0 on the CPU */
} Settings;

/* Takes an Argument for each parameter. Each run-time value, in order and depth first, becomes one of the function's
 * Params, whether it is used or not. */
Func *compile_kernel(Job *job, const eft_host *host, const eft_function *function, const Argument *arguments,
                     Settings settings);

/* The top level of a Python file, as the host of its own kernels. */
typedef struct TopLevel {
    eft_host host;
    const char *const *names;
    const eft_function *functions; /* those decorated with jit */
    size_t count;
} TopLevel;

/* The result lives in `job`, and may serve several threads at once. */
const TopLevel *read_top_level(Job *job, const char *source, const char *path);
