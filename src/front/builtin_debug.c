/* Printing and assertions while a kernel runs, and what a kernel may ask about the way that it is being compiled. */
#include "front/builtin.h"
#include "front/join.h"

enum { WARP_SIZE = 32 };

/* Printing */

/* One call of printf, in the making. */
typedef struct Line {
    Text format;
    Refs values;
} Line;

static Line start_line(Compiler *c, Shape shape)
{
    Line line = {{c->job}};

    text_add(&line.format, "pid (%u, %u, %u) ");
    for (int axis = 0; axis < 3; axis++)
        PUSH(c->job, line.values, ir_broadcast(c->f, ir_grid(c->f, OP_PROGRAM_ID, axis), shape));
    return line;
}

static void add_verbatim(Line *line, const char *text)
{
    for (; *text; text++)
        text_append(&line->format, *text == '%' ? "%%" : text, 1 + (*text == '%'));
}

static void add_number(Compiler *c, Line *line, Ref x, bool in_hex)
{
    Elem elem = inst(c->f, x)->elem;
    int width = 8 * elem_size(elem);
    const char *size = width == 64 ? "ll" : "";

    if (in_hex || elem == PTR) {
        text_format(&line->format, "0x%%0%d%sx", width / 4, size);
        x = elem == I1 ? x : ir_bitcast(c->f, x, integer_elem(width, false));
        x = ir_cast(c->f, x, width == 64 ? U64 : U32);
    } else if (is_float(elem)) {
        text_add(&line->format, "%f");
        x = ir_cast(c->f, x, F64);
    } else {
        text_format(&line->format, "%%%s%c", size, is_signed(elem) ? 'd' : 'u');
        x = ir_cast(c->f, x, integer_elem(MAX(width, 32), is_signed(elem)));
    }
    PUSH(c->job, line->values, x);
}

static void finish_line(Compiler *c, Line *line, Shape shape)
{
    text_add(&line->format, "\n");
    ir_build(c->f, (Inst){OP_PRINT, VOID, shape, .count = line->values.count, .args = line->values.items,
                          .text = line->format.chars});
}

/* `x` holds the elements of a tile of `shape` that are in `lanes`. */
static void print_lanes(Compiler *c, Shape shape, Ref lanes, Ref x, const char *label, bool in_hex)
{
    Func *f = c->f;
    Line line = start_line(c, inst(f, x)->shape);

    text_add(&line.format, "idx (");
    for (int axis = 0, below = shape_bits(shape); axis < shape.rank; axis++) {
        size_t digits = strlen(job_format(c->job, "%d", lengths_of(c, shape).of[axis] - 1));
        Ref above = ir_binary(f, OP_SHR, lanes, ir_integer_like(f, lanes, below -= shape.bits[axis]));
        text_format(&line.format, "%s%%%zuu", axis ? ", " : "", digits);
        PUSH(c->job, line.values, ir_binary(f, OP_AND, above, ir_integer_like(f, above, (1 << shape.bits[axis]) - 1)));
    }
    text_add(&line.format, ")");
    add_verbatim(&line, label);
    add_number(c, &line, x, in_hex);
    finish_line(c, &line, inst(f, x)->shape);
}

/* A PRINT has no mask, so a padded tile's elements are taken one by one. */
static void print_tile(Compiler *c, Ref x, const char *label, bool in_hex)
{
    Func *f = c->f;
    Shape shape = inst(f, x)->shape;

    if (!shape.padding) {
        print_lanes(c, shape, ir_iota(f, shape), x, label, in_hex);
        return;
    }
    Ref loop = ir_open_for(f, ir_const(f, U32, SCALAR, element_count(c, shape)), NULL, 0);
    Ref lane = lane_of_element(c, shape, ir_cast(f, counter(f, loop), I32));
    print_lanes(c, shape, lane, ir_gather(f, x, lane), label, in_hex);
    ir_jump(f, OP_REPEAT, loop, NULL, 0);
    ir_close(f, loop, NULL);
}

/* Triton's: it ends in ": ", and unless that is all it starts with a space. */
static const char *label_of(Compiler *c, const char *prefix)
{
    size_t length = strlen(prefix);

    length -= length && prefix[length - 1] == ' ';
    length -= length && prefix[length - 1] == ':';
    return job_format(c->job, "%s%.*s: ", length && *prefix != ' ' ? " " : "", (int)length, prefix);
}

static Value call_print(Compiler *c, const Call *call)
{
    Value given = call->args[0];
    bool has_prefix = given.count && given.items[0].kind == V_STRING;
    const char *prefix = has_prefix ? given.items[0].text : "";

    building(c);
    if (given.count == has_prefix) {
        Line line = start_line(c, SCALAR);
        add_verbatim(&line, prefix + (*prefix == ' '));
        finish_line(c, &line, SCALAR);
    }
    for (uint32_t i = has_prefix; i < given.count; i++) {
        const char *label = label_of(c, prefix);
        if (given.count - has_prefix > 1)
            label = job_format(c->job, "%s(operand %u) ", label, i - has_prefix);
        print_tile(c, to_tensor(c, given.items[i]).ref, label, flag_argument(c, call, 1));
    }
    return NONE;
}

/* Assertions */

void assert_lanes(Compiler *c, Value condition, const char *message)
{
    if (!c->settings.checks_assertions || !c->f || c->is_in_lane)
        return;

    Ref holds = ir_not(c->f, live_lanes(c, ir_not(c->f, truth_of(c, condition)), ALL_AXES));
    if (c->guard)
        holds = ir_binary(c->f, OP_OR, holds, ir_broadcast(c->f, ir_not(c->f, c->guard), inst(c->f, holds)->shape));
    ir_build(c->f, (Inst){OP_ASSERT, VOID, inst(c->f, holds)->shape, .count = 1, .args = &holds, .text = message});
}

static Value call_assert(Compiler *c, const Call *call)
{
    Value condition = call->args[0], mask = call->args[2];

    if (c->settings.checks_assertions && mask.kind != V_NONE)
        condition = binary_value(c, T_BAR, number_tensor(c, truth_of(c, condition)), unary_value(c, T_NOT, mask));
    assert_lanes(c, condition, value_text(c, call->args[1]));
    return NONE;
}

const Native print_natives[] = {
    {"print", "*args, hex=False", call_print},
    {0},
};

/* Settings */

static Value call_dot_default(Compiler *c, const Call *call)
{
    (void)call;
    return c->settings.dot_precision ? string_value(c->settings.dot_precision) : NONE;
}

const Native debug_natives[] = {
    {"device_print", "*args, hex=False", call_print},
    {"device_assert", "cond, msg='', mask=None", call_assert},
    {"_dot_default", "", call_dot_default},
    {0},
};

static Value call_warps(Compiler *c, const Call *call)
{
    return integer_value((Integer)c->settings.num_warps * call->variant);
}

const Native warp_natives[] = {
    {"num_warps", "", call_warps, 1},
    {"num_threads", "", call_warps, WARP_SIZE},
    {0},
};

static Value call_is_target(Compiler *c, const Call *call)
{
    return bool_value(call->variant && c->settings.capability);
}

static Value call_capability(Compiler *c, const Call *call)
{
    Integer least = 10 * (Integer)integer_argument(c, call, 0) + integer_argument(c, call, 1);

    return bool_value(c->settings.capability && c->settings.capability >= least);
}

const Native target_natives[] = {
    {"is_cuda", "", call_is_target, true},
    {"is_hip", "", call_is_target},
    {"is_hip_cdna3", "", call_is_target},
    {"is_hip_cdna4", "", call_is_target},
    {"is_hip_gfx1250", "", call_is_target},
    {"cuda_capability_geq", "major, minor=0", call_capability},
    {0},
};
