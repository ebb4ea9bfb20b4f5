/* What an expression gives: a constant, which behaves as in Python, or a tensor, which is a value of the IR. */
#pragma once

#include "front/syntax.h"
#include "ir/build.h"

typedef enum ValueKind {
    V_UNBOUND, /* of a variable that has no value here; .text says why */
    V_NONE,
    V_ELLIPSIS,
    V_BOOL,     /* .integer */
    V_INTEGER,  /* .integer */
    V_REAL,     /* .real */
    V_STRING,   /* .text */
    V_TUPLE,    /* .items, and the .names of a named tuple's fields. A list is one too. */
    V_RECORD,   /* .items and .names, of which the first is its class; see record.c */
    V_SLICE,    /* .items: start, stop, step */
    V_RANGE,    /* likewise */
    V_METHOD,   /* .items: what to call, and its first argument */
    V_TYPE,     /* .type, and the .shape of a tile's type */
    V_MODULE,   /* .text: the dotted path of one of the language's own */
    V_BUILTIN,  /* .builtin */
    V_FUNCTION, /* .function */
    V_OBJECT,   /* .object */
    V_TENSOR    /* .ref and .type: anything known only at run time, be it a scalar or a tile */
} ValueKind;

typedef struct Value {
    uint8_t kind;
    bool is_unrolled;    /* of a RANGE */
    bool is_of_constant; /* of a TYPE: it is the .type of a number, whose own is a constexpr_type in Triton */
    eft_type type;
    uint32_t count; /* of .items */
    union {
        Integer integer;
        double real;
        const char *text;
        struct {
            const struct Value *items;
            const char *const *names;
        };
        const Shape *shape;
        const struct Builtin *builtin;
        const eft_function *function;
        void *object;
        Ref ref;
    };
} Value;

typedef LIST(Value) Values;

#define NONE ((Value){V_NONE})

static inline Value bool_value(bool truth)
{
    return (Value){V_BOOL, .integer = truth};
}

static inline Value integer_value(Integer integer)
{
    return (Value){V_INTEGER, .integer = integer};
}

static inline Value real_value(double real)
{
    return (Value){V_REAL, .real = real};
}

static inline Value string_value(const char *text)
{
    return (Value){V_STRING, .text = text};
}

static inline Value tuple_value(const Value *items, uint32_t count)
{
    return (Value){V_TUPLE, .count = count, .items = items};
}

static inline Value type_value(eft_type type)
{
    return (Value){V_TYPE, .type = type};
}

static inline Value tensor_value(Ref ref, eft_type type)
{
    return (Value){V_TENSOR, .type = type, .ref = ref};
}

static inline bool is_whole(Value value)
{
    return value.kind == V_BOOL || value.kind == V_INTEGER;
}

/* A constant one. */
static inline bool is_number(Value value)
{
    return is_whole(value) || value.kind == V_REAL;
}

static inline eft_type number_type(Elem elem)
{
    return (eft_type){elem};
}

static inline Elem type_elem(eft_type type)
{
    return type.indirection ? PTR : (Elem)type.scalar;
}

static inline eft_type pointee_type(eft_type pointer)
{
    return (eft_type){pointer.scalar, pointer.indirection - 1};
}

static inline bool same_dtype(eft_type a, eft_type b)
{
    return a.scalar == b.scalar && a.indirection == b.indirection;
}
