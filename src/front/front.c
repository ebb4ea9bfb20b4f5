/* The entry points: a kernel's signature, and its IR. */
#include "front/front.h"

#include "front/builtin.h"

typedef struct Annotation {
    Compiler compiler; /* a copy, which a failure may leave in any state */
    const Node *node;
    Parameter *parameter;
} Annotation;

/* A quoted annotation is Triton's name for a type, or the text of an expression. */
static Value unquoted(Compiler *c, const char *text)
{
    if (dtype_named(text).scalar)
        return type_value(dtype_named(text));

    Routine *routine = job_copy(c->job, c->frame->routine, sizeof *routine);
    routine->source = job_copy(c->job, &(Source){routine->source->path, text}, sizeof(Source));
    c->frame = job_copy(c->job, &(Frame){routine}, sizeof(Frame));
    return value_of(c, parse_python_expression(c->job, routine->source));
}

static void evaluate_annotation(Job *job, void *argument)
{
    Annotation *annotation = argument;
    Value value = host_global(&annotation->compiler, job_format(job, ":%s", annotation->parameter->name));

    if (value.kind == V_UNBOUND && annotation->node)
        value = value_of(&annotation->compiler, annotation->node);
    if (value.kind == V_STRING)
        value = unquoted(&annotation->compiler, value.text);
    Elem plain = is_builtin(value, "int")     ? I32
                 : is_builtin(value, "float") ? F32
                 : is_builtin(value, "bool")  ? I1
                                              : VOID;
    annotation->parameter->is_constexpr = is_builtin(value, "constexpr");
    annotation->parameter->declared = value.kind == V_TYPE ? value.type : number_type(plain);
}

static Parameter read_parameter(Compiler *c, const Node *node)
{
    const Node *annotation = node->kids[PARAMETER_ANNOTATION];
    Parameter parameter = {node->text, locate(c, node), mentions_constexpr(annotation)};

    if (node->op >= MORE_POSITIONALS)
        REJECT(c, "a kernel cannot have a starred parameter; pass a tuple instead");
    /* One that means nothing to a kernel, as `torch.Tensor | None`, is only documentation, and may fail. */
    if (!parameter.is_constexpr)
        job_run(c->job, evaluate_annotation, &(Annotation){*c, annotation, &parameter});
    return parameter;
}

Signature read_signature(Job *job, const eft_host *host, const eft_function *function)
{
    Frame frame = {0};
    Compiler c = {job, host, .frame = &frame};

    frame.routine = function_routine(&c, function);
    const Node *list = frame.routine->parameters;
    Parameter *parameters = NEW_ARRAY(job, Parameter, list->count);
    for (uint32_t i = 0; i < list->count; i++)
        parameters[i] = read_parameter(&c, list->kids[i]);
    return (Signature){frame.routine->node->text, locate(&c, frame.routine->node), parameters, list->count};
}

static Value argument_value(Compiler *c, const char *name, const Argument *argument)
{
    if (argument->type.scalar) {
        eft_type type = argument->type;
        Param param = {name, type_elem(type), type.indirection ? type_elem(pointee_type(type)) : VOID};
        return tensor_value(ir_param(c->f, param), type);
    }
    if (argument->constant)
        return from_host(c, argument->constant);

    Value *items = NEW_ARRAY(c->job, Value, argument->count);
    for (size_t i = 0; i < argument->count; i++) {
        const char *item = argument->names ? job_format(c->job, "%s.%s", name, argument->names[i])
                                           : job_format(c->job, "%s[%zu]", name, i);
        items[i] = argument_value(c, item, &argument->items[i]);
    }
    return named_items(items, argument->names, argument->count);
}

Func *compile_kernel(Job *job, const eft_host *host, const eft_function *function, const Argument *arguments,
                     Settings settings)
{
    Frame frame = {0};
    Compiler c = {job, host, .frame = &frame, .settings = settings};

    frame.routine = function_routine(&c, function);
    const Node *def = frame.routine->node, *parameters = frame.routine->parameters;
    c.f = ir_function(job, def->text);
    for (uint32_t i = 0; i < parameters->count; i++) {
        const char *name = parameters->kids[i]->text;
        locate(&c, parameters->kids[i]);
        set_variable(&c, name, argument_value(&c, name, &arguments[i]));
        const Node *annotation = parameters->kids[i]->kids[PARAMETER_ANNOTATION];
        if (arguments[i].type.indirection && annotation && is_called(annotation, "const"))
            PUSH(job, c.read_only, c.f->params.count - 1);
    }
    execute(&c, def->kids[DEF_BODY]);
    if (!c.is_unreachable)
        ir_jump(c.f, OP_LEAVE, 0, NULL, 0);
    for (uint32_t i = 0; i < c.f->insts.count; i++)
        c.f->insts.items[i].shape.padding = 0;
    return c.f;
}
