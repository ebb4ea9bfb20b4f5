/* What the two halves of the parser share. Each function parses the rule above it, named as in Python's grammar. The
 * parser accepts a little more than Python does, leaving the odd cases to be refused if they are ever evaluated. */
#pragma once

#include "front/syntax.h"

typedef struct Parser {
    Job *job;
    const Source *source;
    const Token *token; /* the next one */
    int depth;
} Parser;

typedef LIST(const Node *) Nodes;

static inline bool sees(const Parser *p, TokenKind kind)
{
    return p->token->kind == kind;
}

static inline bool takes(Parser *p, TokenKind kind)
{
    return sees(p, kind) && p->token++;
}

const Token *expect_token(Parser *p, TokenKind kind);
_Noreturn void unexpected_token(Parser *p, const char *wanted);
/* Calls a rule that can lead back to itself, keeping the stack within bounds. */
const Node *nested_rule(Parser *p, const Node *(*rule)(Parser *));

Node *make_node(Parser *p, NodeKind kind, const Token *at, const Node *const *kids, uint32_t count);
/* C leaves the order of the children's evaluation open, so at most one of them may parse. */
#define NODE(p, kind, at, ...) \
    make_node(p, kind, at, (const Node *[]){__VA_ARGS__}, sizeof((const Node *[]){__VA_ARGS__}) / sizeof(Node *))
#define LEAF(p, kind, at) make_node(p, kind, at, NULL, 0)
#define BRANCH(p, kind, at, nodes) make_node(p, kind, at, (nodes).items, (nodes).count)

bool starts_expression(const Parser *p);
const Node *plain_expression(Parser *p);
const Node *named_expression(Parser *p);
const Node *star_expression(Parser *p);
const Node *star_expressions(Parser *p);
const Node *star_targets(Parser *p);
const Node *sum_expression(Parser *p);
const Node *identifier(Parser *p);
const Node *parameter_list(Parser *p, TokenKind closer);
void argument_list(Parser *p, Nodes *list);
