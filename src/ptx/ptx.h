/* PTX as data. A module is split into its variables and functions at once, and a function's body is parsed on demand,
 * since a program launches few of the hundreds of kernels that it may hold. */
#pragma once

#include "base/text.h"

/* One row per type: name, bits, class, and the type of each half if it packs two. */
#define PTX_TYPES(X) \
    X(NONE, "", 0, 0, NONE) \
    X(PRED, "pred", 1, PTX_LOGICAL, NONE) \
    X(B1, "b1", 1, PTX_BITS, NONE) \
    X(B8, "b8", 8, PTX_BITS, NONE) \
    X(B16, "b16", 16, PTX_BITS, NONE) \
    X(B32, "b32", 32, PTX_BITS, NONE) \
    X(B64, "b64", 64, PTX_BITS, NONE) \
    X(B128, "b128", 128, PTX_BITS, NONE) \
    X(U4, "u4", 4, PTX_UNSIGNED, NONE) \
    X(U8, "u8", 8, PTX_UNSIGNED, NONE) \
    X(U16, "u16", 16, PTX_UNSIGNED, NONE) \
    X(U32, "u32", 32, PTX_UNSIGNED, NONE) \
    X(U64, "u64", 64, PTX_UNSIGNED, NONE) \
    X(S4, "s4", 4, PTX_SIGNED, NONE) \
    X(S8, "s8", 8, PTX_SIGNED, NONE) \
    X(S16, "s16", 16, PTX_SIGNED, NONE) \
    X(S32, "s32", 32, PTX_SIGNED, NONE) \
    X(S64, "s64", 64, PTX_SIGNED, NONE) \
    X(E4M3, "e4m3", 8, PTX_FLOAT, NONE) \
    X(E5M2, "e5m2", 8, PTX_FLOAT, NONE) \
    X(F16, "f16", 16, PTX_FLOAT, NONE) \
    X(BF16, "bf16", 16, PTX_FLOAT, NONE) \
    X(TF32, "tf32", 32, PTX_FLOAT, NONE) \
    X(F32, "f32", 32, PTX_FLOAT, NONE) \
    X(F64, "f64", 64, PTX_FLOAT, NONE) \
    X(U16X2, "u16x2", 32, PTX_UNSIGNED, U16) \
    X(S16X2, "s16x2", 32, PTX_SIGNED, S16) \
    X(E4M3X2, "e4m3x2", 16, PTX_FLOAT, E4M3) \
    X(E5M2X2, "e5m2x2", 16, PTX_FLOAT, E5M2) \
    X(F16X2, "f16x2", 32, PTX_FLOAT, F16) \
    X(BF16X2, "bf16x2", 32, PTX_FLOAT, BF16)

typedef enum PtxType {
#define X(id, ...) PTX_##id,
    PTX_TYPES(X)
#undef X
} PtxType;

enum { PTX_LOGICAL = 1, PTX_BITS = 2, PTX_UNSIGNED = 4, PTX_SIGNED = 8, PTX_FLOAT = 16 };

typedef struct PtxTypeInfo {
    const char *name;
    int bits, class;
    PtxType half;
} PtxTypeInfo;

extern const PtxTypeInfo ptx_types[];

typedef enum PtxSpace { PTX_GENERIC, PTX_GLOBAL, PTX_CONST, PTX_SHARED, PTX_LOCAL, PTX_PARAM } PtxSpace;

typedef struct PtxFunction PtxFunction;
typedef struct PtxVariable PtxVariable;

/* An address among a variable's initial values: `size` bytes of it, from bit `shift`, go at `offset`. */
typedef struct PtxRelocation {
    uint64_t offset;
    int size, shift;
    const PtxVariable *variable; /* or */
    const PtxFunction *function;
    int64_t addend;
} PtxRelocation;

/* The parameters of a .func and of a call are PTX_LOCAL, so PTX_PARAM means a kernel's. */
struct PtxVariable {
    const char *name;
    PtxSpace space;
    uint64_t size;
    uint32_t alignment;
    uint32_t offset; /* among the kernel's parameters or the function's locals; otherwise the index in the module */
    bool is_extern, is_managed;
    LIST(uint8_t) initial; /* the rest is zero */
    LIST(PtxRelocation) relocations;
};

typedef LIST(PtxVariable *) PtxVariables;

/* Each parameter of a .func starts at a multiple of this, results first, so that sizes alone give the layout. */
enum { PTX_PARAMETER_SLOT = 16 };

struct PtxFunction {
    const char *name;
    uint32_t index; /* in the module */
    bool is_entry;
    PtxVariables results, parameters;
    uint32_t parameter_size;
    uint32_t max_threads, required_threads[3]; /* 0 if not declared */
    const char *body;                          /* at its brace; NULL if only declared */
    uint32_t line;                             /* of that brace */
};

typedef struct PtxNames {
    struct PtxName **buckets;
    uint32_t count, capacity;
} PtxNames;

typedef struct PtxFile {
    uint32_t number;
    const char *path;
} PtxFile;

typedef struct PtxModule {
    const char *text;
    int capability;
    PtxVariables variables;
    LIST(PtxFunction *) functions;
    LIST(PtxFile) files;
    PtxNames names;
} PtxModule;

/* What a .loc says. */
typedef struct PtxOrigin {
    uint32_t file, line, column;
    const struct PtxOrigin *inlined_at;
} PtxOrigin;

typedef enum PtxOperandKind {
    PTX_REGISTER, /* .index */
    PTX_INTEGER,  /* .value */
    PTX_SINGLE,   /* .value: the bits of a float */
    PTX_DOUBLE,   /* .value: the bits of a double */
    PTX_VARIABLE, /* .variable, plus .value */
    PTX_FUNCTION, /* .function */
    PTX_LABEL,    /* .index of the instruction there */
    PTX_SPECIAL,  /* .name, as "%tid.x" */
    PTX_LIST,     /* .items: {a, b}, (a, b) or a|b */
    PTX_SINK      /* _ */
} PtxOperandKind;

typedef struct PtxOperand {
    PtxOperandKind kind;
    bool is_address; /* in brackets, where a register too has .value added */
    bool is_negated;
    uint32_t index, count;
    int64_t value;
    union {
        const PtxVariable *variable;
        const PtxFunction *function;
        const char *name;
        struct PtxOperand *items;
    };
} PtxOperand;

enum { PTX_MAX_MODIFIERS = 16, PTX_MAX_TYPES = 4 };

typedef struct PtxInstruction {
    const char *spelling; /* "ld.global.f32" */
    const char *name;     /* "ld" */
    const char **modifiers;
    uint32_t modifier_count, type_count, operand_count;
    PtxType types[PTX_MAX_TYPES];
    const PtxOperand *guard; /* NULL if none */
    PtxOperand *operands;
    uint32_t line;
    const PtxOrigin *origin; /* NULL if none */
} PtxInstruction;

/* Every body has this register, for the carry flag. */
enum { PTX_CARRY = 0 };

typedef struct PtxBody {
    const PtxModule *module;
    const PtxFunction *function;
    LIST(PtxInstruction) instructions; /* the last is always a plain `ret` */
    LIST(uint8_t) register_bits;       /* of those that are used */
    uint32_t local_size;
} PtxBody;

/* `text` must outlive the module. */
PtxModule *ptx_parse_module(Job *job, const char *text);
PtxBody *ptx_parse_body(Job *job, const PtxModule *module, const PtxFunction *function);
/* NULL if there is none. */
const PtxFunction *ptx_find_function(const PtxModule *module, const char *name);
const PtxVariable *ptx_find_variable(const PtxModule *module, const char *name);

/* The bits of a constant when it stands for a value of `type`. */
uint64_t ptx_constant_bits(const PtxOperand *constant, PtxType type);
bool ptx_is(const PtxInstruction *instruction, const char *name);
bool ptx_has(const PtxInstruction *instruction, const char *modifier);
/* The position of `word` among the words of `list`, which spaces separate; -1 if it is not there. */
int ptx_word_index(const char *list, const char *word);

/* Adds "file:line: kind: message" and that line, from the source if `origin` names one, and then the PTX line. */
void ptx_describe(Text *out, const PtxModule *module, uint32_t line, const PtxOrigin *origin, const char *kind,
                  const char *message);
_Noreturn void ptx_fail(Job *job, const PtxModule *module, const PtxInstruction *at, const char *format, ...)
    PRINTF_LIKE(4, 5);
