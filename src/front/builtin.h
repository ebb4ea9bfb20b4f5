/* The language's own functions. Each is a row of a table in builtin_*.c, or a definition in src/prelude. */
#pragma once

#include "front/compiler.h"

/* A call of a function in C, with an argument for each of its parameters. */
typedef struct Call {
    const struct Builtin *builtin;
    const Node *parameters;
    const Value *args;
    const Loc *locs;
    int variant;
} Call;

typedef struct Native {
    const char *name;       /* only the prelude may use one that starts with an underscore */
    const char *parameters; /* in Python */
    Value (*function)(Compiler *c, const Call *call);
    int variant; /* for functions that serve several rows */
} Native;

/* Rows, and the modules that they appear in: dotted paths within the package, parted by spaces. "." is the package. The
 * methods of tensors and of types, Python's builtins and Python's math have modules too, which hosts do not see. */
typedef struct NativeTable {
    const char *modules;
    const Native *rows; /* up to an empty one */
} NativeTable;

extern const Native python_natives[], python_math_natives[], package_natives[], constant_natives[], dtype_methods[],
    dtype_natives[], tensor_methods[], element_natives[], math_natives[], shape_natives[], memory_natives[],
    fold_natives[], map_natives[], record_natives[], debug_natives[], print_natives[], warp_natives[], target_natives[];

typedef struct Builtin {
    const char *name;
    const char *modules;
    const Native *native; /* NULL for the prelude's, and for other vendors' types */
    Source source;        /* the prelude's: its text runs on to the end of the file */
    size_t length;
} Builtin;

const Routine *builtin_routine(Compiler *c, const Builtin *builtin);
/* As a user writes it: "tl.load". */
const char *builtin_text(Compiler *c, const Builtin *builtin);
/* As a host knows it: "language.load". */
const char *builtin_path(Compiler *c, const Builtin *builtin);
bool is_builtin(Value value, const char *name);

/* Arguments, checked. An error points at the argument and names its parameter. */
_Noreturn void reject_argument(Compiler *c, const Call *call, int index, const char *wanted);
Value tensor_argument(Compiler *c, const Call *call, int index);
/* A tensor that holds no pointers, or a constant number. */
Value number_argument(Compiler *c, const Call *call, int index);
/* `item` is the argument or one of its items. */
int64_t integer_in(Compiler *c, const Call *call, int index, Value item);
int64_t integer_argument(Compiler *c, const Call *call, int index);
bool flag_argument(Compiler *c, const Call *call, int index);
const char *string_argument(Compiler *c, const Call *call, int index);
/* One that holds no tensors, as a method would. */
Value function_argument(Compiler *c, const Call *call, int index);
eft_type type_argument(Compiler *c, const Call *call, int index);
/* The index of a string among `choices`, which end with NULL. None and "" give `usual`. */
int choice_argument(Compiler *c, const Call *call, int index, const char *const *choices, int usual);
/* A tuple's items, or a single item, or likewise of a `*shape` parameter. */
Value sequence_argument(const Call *call, int index);
Shape shape_argument(Compiler *c, const Call *call, int index);
/* Counts negative axes from the end. */
int axis_in(Compiler *c, const Call *call, int index, Value item, int rank);

/* tl.minimum or tl.maximum. */
Value extreme_value(Compiler *c, Op op, Value a, Value b, bool keeps_nan);
bool propagates_nan(Compiler *c, const Call *call, int index);
/* Calls a function of scalars for every lane of tiles that have `shape`. What it returns has tiles for its scalars. */
Value apply_to_lanes(Compiler *c, Value function, const Value *tiles, uint32_t count, Shape shape);
