/* The front end is an interpreter of Python. It computes with constants at once, and for tensors appends to the IR, so
 * one walk over the syntax tree evaluates what is constant, checks types, inlines calls and skips untaken branches. */
#pragma once

#include "front/front.h"
#include "front/value.h"

/* The most items in a tuple, and the most rounds of an unrolled loop. */
enum { MAX_ITEMS = 1 << 16 };

/* A parsed function, or a constant of the prelude. */
typedef struct Routine {
    const void *key; /* its eft_function or Builtin */
    const Source *source;
    const Node *node;
    const Node *parameters;
    void *scope;      /* the host's, outside the library */
    bool is_constant; /* it is a constexpr_function */
} Routine;

/* Notes whether a loop reads what a variable held at the top of a round. If not, its type is free to change. */
typedef struct Watch {
    bool is_read;
    struct Watch *outer; /* the same for the loop around */
} Watch;

typedef struct Variable {
    const char *name;
    Value value;
    Watch *watch;
} Variable;

/* A call that is being inlined. */
typedef struct Frame {
    const Routine *routine;
    Loc caller;
    int depth;
    LIST(Variable) variables; /* they are only ever added, so an index lasts */
    struct Join *exit;        /* where `return` goes; NULL in the kernel itself */
    struct Cycle *cycle;      /* the innermost loop */
} Frame;

/* A shape as the user sees it; see shape.c. */
typedef struct Lengths {
    int rank;
    int of[MAX_RANK];
} Lengths;

typedef struct Compiler {
    Job *job;
    const eft_host *host;
    Func *f; /* NULL where only constants may be computed */
    Frame *frame;
    Loc loc;             /* of the operation at hand */
    bool is_unreachable; /* the arm that is being built has ended with a jump */
    Ref guard;           /* a scalar that loads are masked with, or 0; see right_operand */
    bool is_in_lane;     /* `f` is a function that will be applied to lanes */
    int nesting;
    Settings settings;
    LIST(Lengths) paddings;
    LIST(uint32_t) read_only; /* the Params that are annotated with tl.const */
    LIST(const Routine *) routines;
} Compiler;

#define REJECT(c, ...) fail_at((c)->job, (c)->loc, __VA_ARGS__)

static inline bool same_text(const char *a, const char *b)
{
    return *a == *b && strcmp(a, b) == 0;
}

/* In the prelude and in constexpr functions, assignment leaves a constant as it is. */
static inline bool keeps_constants(const Frame *frame)
{
    return frame->routine->source->is_library || frame->routine->is_constant;
}

/* expression.c */

/* Makes `node` the place of the errors and instructions that follow. */
Loc locate(Compiler *c, const Node *node);
void set_location(Compiler *c, Loc loc);
/* Brackets a recursion whose depth the user's source decides. */
void descend(Compiler *c);
void ascend(Compiler *c);
Value value_of(Compiler *c, const Node *node);
/* Those of a tuple, or of a range of constants. */
Value items_of(Compiler *c, Value iterable);
_Noreturn void reject_syntax(Compiler *c, const Node *node);

/* names.c */

Variable *find_variable(const Frame *frame, const char *name);
void set_variable(Compiler *c, const char *name, Value value);
Value name_value(Compiler *c, const char *name);
/* UNBOUND if there is none. */
Value find_attribute(Compiler *c, Value owner, const char *name);
Value attribute_value(Compiler *c, Value owner, const char *name);

/* The candidate nearest to a misspelt name. */
typedef struct Guess {
    const char *wanted, *best;
    int distance;
} Guess;

void consider_name(Guess *guess, const char *candidate);
/* "; did you mean 'x'?", or else `otherwise`. */
const char *guess_text(Compiler *c, const Guess *guess, const char *otherwise);

/* constant.c */

/* A scalar tensor that the builder has folded, as a constant; anything else as it is. */
Value folded(const Compiler *c, Value value);
bool constant_truth(Compiler *c, Value value);
Value constant_unary(Compiler *c, TokenKind op, Value x);
Value constant_binary(Compiler *c, TokenKind op, Value a, Value b);
/* Python's `is`: the same kind, and the same value. */
bool is_identical(Value a, Value b);
double real_of(Value number);
Integer integer_of_real(Compiler *c, double real);
Value tuple_subscript(Compiler *c, Value tuple, Value index);

/* describe.c */

/* Python's str() and repr(). */
const char *value_text(Compiler *c, Value value);
const char *value_repr(Compiler *c, Value value);
/* For messages: "a [4, 8] tile of fp32", "the integer 3". */
const char *describe_value(Compiler *c, Value value);
/* What an f-string makes of a field with this format. */
const char *formatted(Compiler *c, Value value, const char *format);

/* dtype.c */

const char *dtype_text(Compiler *c, eft_type type);
/* By the name that it has in the language module, or by Triton's own; VOID if there is none. */
eft_type dtype_named(const char *name);
/* The name in the language module. */
const char *dtype_name(Elem elem);
Value dtype_attribute(Compiler *c, Value type, const char *name);
Integer least_integer(Elem elem);
Integer greatest_integer(Elem elem);

/* shape.c */

#define ALL_AXES UINT32_MAX

Lengths lengths_of(const Compiler *c, Shape shape);
Shape shape_with(Compiler *c, Lengths lengths);
Shape with_length(Compiler *c, Shape shape, int axis, int length);
int element_count(const Compiler *c, Shape shape);
Value shape_value(Compiler *c, Shape shape);
const char *true_shape_text(Compiler *c, Shape shape);
Shape common_shape(Compiler *c, Shape a, Shape b);
bool broadcasts_to(const Compiler *c, Shape from, Shape to);
/* Each lane's place along an axis. */
Ref coordinates(Compiler *c, Shape shape, int axis);
/* As a set. */
uint32_t padded_axes(const Compiler *c, Shape shape);
/* `mask`, but false in the padding of the set `axes`. */
Ref live_lanes(Compiler *c, Ref mask, uint32_t axes);
/* Where the nth element, in row-major order, is held. */
Ref lane_of_element(Compiler *c, Shape shape, Ref element);
/* The shapes have as many elements as each other. */
Ref reshaped(Compiler *c, Ref x, Shape shape);

/* tensor.c */

/* The function being built, for which there must be one. */
Func *building(Compiler *c);
Shape tensor_shape(const Compiler *c, Value value);
/* A tensor of numbers, whose type the IR knows. */
Value number_tensor(const Compiler *c, Ref ref);
/* The type that a tensor has, or that a number would be given. */
eft_type natural_type(Compiler *c, Value value);
Value to_tensor(Compiler *c, Value value);
/* What assignment does: numbers become tensors, in tuples too. */
Value demoted(Compiler *c, Value value);
Ref cast_value(Compiler *c, Value value, eft_type type);
/* Converts and broadcasts. */
Ref conform(Compiler *c, Value value, eft_type type, Shape shape);
/* Lane by lane, whether it is not zero. */
Ref truth_of(Compiler *c, Value value);

/* How a constant counts when types are promoted: a WEAK one yields to a tensor of its kind or a higher one. */
typedef enum Strength { WEAK, STRONG } Strength;

/* The type that an operation on these numbers works in. */
Elem promoted(Compiler *c, const Value *operands, int count, Strength strength);
/* An element-wise op of the IR, on operands that are converted to `elem` and broadcast. */
Value elementwise(Compiler *c, Op op, Elem elem, const Value *operands, int count);

/* operator.c */

/* NEG or ABS of a tensor of numbers, which unlike arithmetic work on 8-bit floats too. */
Value change_sign(Compiler *c, Op op, Value x);
Value unary_value(Compiler *c, TokenKind op, Value x);
/* ADD, SUB or MUL of two numbers, of which one is a tensor. Debugging checks it for overflow if `is_checked`. */
Value arithmetic_value(Compiler *c, Op op, const Value *operands, bool is_checked);
/* Any operator or comparison. */
Value binary_value(Compiler *c, TokenKind op, Value a, Value b);
Value select_value(Compiler *c, Value condition, Value if_true, Value if_false);
Value subscript_value(Compiler *c, Value owner, Value index);

/* statement.c */

void execute(Compiler *c, const Node *statement);
void assign_to(Compiler *c, const Node *target, Value value);
bool mentions_constexpr(const Node *annotation);

typedef struct Assigned {
    const char *name;
    bool is_certain; /* some plain assignment to it is under no `if` */
} Assigned;

typedef LIST(Assigned) AssignedNames;

/* Adds the variables that `node` may bind. */
void find_assigned(Job *job, const Node *node, AssignedNames *names);

/* control.c */

/* IF and CONDITIONAL. */
Value choose_branch(Compiler *c, const Node *node);
/* FOR and WHILE. */
void execute_loop(Compiler *c, const Node *node);
/* BREAK, CONTINUE and RETURN. */
void execute_jump(Compiler *c, const Node *node);
/* Runs the body of the frame's function, and gives what it returns. */
Value execute_body(Compiler *c);

/* call.c */

typedef struct Operand {
    Value value;
    const char *keyword;
    Loc loc;
} Operand;

const Routine *function_routine(Compiler *c, const eft_function *function);
bool has_decorator(const Routine *routine, const char *name);
Value call_node_value(Compiler *c, const Node *node);
Value call_value(Compiler *c, Value callee, const Operand *operands, uint32_t count);
Value call_with(Compiler *c, Value callee, const Value *values, uint32_t count);
/* Calls a function of the language module, which may be a private one. */
#define CALL_LIBRARY(c, name, ...) \
    call_with(c, library_value(c, "language", name), (Value[]){__VA_ARGS__}, COUNT_OF(((Value[]){__VA_ARGS__})))

/* record.c */

/* A tuple or, if the first name says so, a record. */
Value named_items(const Value *items, const char *const *names, uint32_t count);
bool is_record_of(Compiler *c, Value value, Value class);
Value bound_method(Compiler *c, Value function, Value self);
/* A method or a property; UNBOUND if there is none. */
Value record_attribute(Compiler *c, Value record, const char *name);
/* Calls the host's class of named tuples or of aggregates. */
Value construct(Compiler *c, Value class, Value field_names, const Operand *operands, uint32_t count);
/* What a function gives if it returns no value: None, or from __init__ the record. */
Value plain_result(const Compiler *c);
/* Executes `self.field = value`, if this is an __init__. */
bool assign_field(Compiler *c, const Node *target, Value value);

/* builtin_debug.c */

/* Does nothing unless assertions are on. */
void assert_lanes(Compiler *c, Value condition, const char *message);

/* library.c */

/* A function, a constant or a module in one of the language's modules; UNBOUND if there is none. */
Value library_value(Compiler *c, const char *module, const char *name);
/* The same, by its whole dotted path. */
Value library_path_value(Compiler *c, const char *path);
/* What the prelude file `source` defines as `name`. */
Value prelude_value(Compiler *c, const Source *source, const char *name);
/* Offers the public names of a module. */
void consider_library(Guess *guess, const char *module);

/* host.c */

Value from_host(Compiler *c, const eft_value *value);
/* False if the host has no way to hold it. */
bool to_host(Compiler *c, Value value, eft_value *result);
/* These two give UNBOUND if there is none. */
Value host_global(Compiler *c, const char *name);
Value host_attribute(Compiler *c, Value object, const char *name);
Value host_call(Compiler *c, Value object, const Operand *operands, uint32_t count);
