#include "gpu/foreign.h"

#include "gpu/thread.h"

#include <string.h>

static const char PRINTF[] = ".extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 values);\n";
static const char ASSERT[] = ".extern .func __assertfail(.param .b64 message, .param .b64 file, .param .b32 line, "
                             ".param .b64 function, .param .b64 character_size);\n";

static void declare_once(Kernel *k, const char *declaration)
{
    if (!strstr(text_string(&k->declarations), declaration))
        text_add(&k->declarations, declaration);
}

/* Its generic address. */
static Ref string_constant(Kernel *k, const char *string)
{
    size_t number = k->declarations.length;

    text_format(&k->declarations, ".global .b8 text%zu[%zu] = {", number, strlen(string) + 1);
    for (; *string; string++)
        text_format(&k->declarations, "%d, ", (unsigned char)*string);
    text_add(&k->declarations, "0};\n");
    return pure_ptx(k, U64, job_format(k->job, "cvta.global.u64 $0, text%zu;", number), 0, 0);
}

/* Runs `text` in the threads for which `condition` holds. */
static void run_if(Kernel *k, Ref condition, const char *text, const Ref *args, uint32_t count)
{
    Ref branch = ir_open_if(k->thread, condition);

    ptx(k, (Assembly){text, 0, true}, args, count, VOID, NULL);
    ir_close_without_else(k->thread, branch);
}

/* vprintf finds its values in a buffer, each at its natural alignment. */
void distribute_print(Kernel *k, const Inst *in, const Tile *operands, const Layout *layout)
{
    Ref *args = NEW_ARRAY(k->job, Ref, in->count + 1);
    Text stores = {k->job};
    size_t size = 0;

    for (uint32_t i = 0; i < in->count; i++) {
        Elem elem = tile_elem(k, &operands[i]);
        size = round_up(size, elem_size(elem));
        text_format(&stores, "st.local.b%d [buffer+%zu], $%u;\n", elem_width(elem), size, i + 1);
        size += elem_size(elem);
    }
    const char *call = job_format(k->job,
                                  "{\n.local .align 8 .b8 buffer[%zu];\n.reg .b64 address;\n"
                                  ".param .b64 format;\n.param .b64 values;\n.param .b32 count;\n"
                                  "%scvta.local.u64 address, buffer;\nst.param.b64 [format], $0;\n"
                                  "st.param.b64 [values], address;\ncall (count), vprintf, (format, values);\n}",
                                  MAX(size, 8), text_string(&stores));

    declare_once(k, PRINTF);
    args[0] = string_constant(k, in->text);
    for (uint32_t number = 0; number < register_count(layout); number++) {
        for (uint32_t i = 0; i < in->count; i++)
            args[i + 1] = operands[i].values[number];
        run_if(k, is_owner(k, layout), call, args, in->count + 1);
    }
}

void distribute_assert(Kernel *k, const Inst *in, const Tile *condition)
{
    static const char call[] =
        "{\n.param .b64 message;\n.param .b64 file;\n.param .b32 line;\n.param .b64 function;\n.param .b64 size;\n"
        "st.param.b64 [message], $0;\nst.param.b64 [file], $1;\nst.param.b32 [line], $2;\n"
        "st.param.b64 [function], $3;\nst.param.b64 [size], 1;\n"
        "call __assertfail, (message, file, line, function, size);\n}";
    const Place *place = user_place(k->job, in->loc);
    Ref holds = integer(k, I1, 1);

    declare_once(k, ASSERT);
    Ref args[] = {string_constant(k, in->text), string_constant(k, place ? place->source->path : ""),
                  integer(k, U32, place ? place->line : 0), string_constant(k, k->tiles->name)};
    for (uint32_t number = 0; number < register_count(&condition->layout); number++)
        holds = ir_binary(k->thread, OP_AND, holds, condition->values[number]);
    run_if(k, ir_binary(k->thread, OP_AND, ir_not(k->thread, holds), is_owner(k, &condition->layout)), call, args, 4);
}

/* The braces keep what the text declares to one copy of it. */
Tile *distribute_assembly(Kernel *k, Ref ref, const Tile *operands, const Layout *layout)
{
    const Inst *in = inst(k->tiles, ref);
    Assembly assembly = in->assembly;
    Tile *tiles = NEW_ARRAY(k->job, Tile, assembly.results);
    Elem *elems = NEW_ARRAY(k->job, Elem, assembly.results);
    Ref *args = NEW_ARRAY(k->job, Ref, in->count), *results = NEW_ARRAY(k->job, Ref, assembly.results);

    assembly.text = job_format(k->job, "{\n%s\n}", assembly.text);
    for (uint32_t i = 0; i < assembly.results; i++) {
        tiles[i] = new_tile(k, *layout);
        elems[i] = inst(k->tiles, result(k->tiles, ref, i))->elem;
    }
    for (uint32_t number = 0; number < register_count(layout); number++) {
        for (uint32_t i = 0; i < in->count; i++)
            args[i] = operands[i].values[number];
        ir_assembly(k->thread, assembly, SCALAR, args, in->count, elems, results);
        for (uint32_t i = 0; i < assembly.results; i++)
            tiles[i].values[number] = results[i];
    }
    return tiles;
}
