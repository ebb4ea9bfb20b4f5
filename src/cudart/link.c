/* Links the PTX of a program built with -rdc=true into one module.
 *
 * Only the top level is parsed, into items that each declare one name. Of the items that share a public name, the best
 * is kept: a definition over a weak one over a declaration. A private name that another file also uses gets its file's
 * number as a suffix, and so do the labels of debugging sections. The result lists every prototype, then the variables,
 * then the bodies, so each name is declared before its use. */
#include "cudart/cudart.h"

#include <ctype.h>
#include <stdio.h>

typedef struct Token {
    const char *start, *end;
} Token;

typedef struct Item {
    Token name;
    const char *start, *body, *end; /* `body` is a function's opening brace, or NULL */
    size_t file;
    enum { HEADER, SOURCE_FILE, SECTION, DATA, FUNCTION, KERNEL_ENTRY } kind;
    enum { DECLARED, WEAK, DEFINED } strength;
    bool is_public;
    bool is_kept, is_renamed;
} Item;

typedef struct Linker {
    Item *items;
    size_t count, capacity;
    Item **by_name; /* the items that have one */
    size_t named_count;
    long *first_source; /* for each file, what is added to its .file numbers */
    FILE *out;
} Linker;

/* Tokens */

static bool is_name_part(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '$';
}

static const char *skip_space(const char *at)
{
    for (;;) {
        const char *close = at[0] == '/' && at[1] == '*' ? strstr(at + 2, "*/") : NULL;
        if (close)
            at = close + 2;
        else if (at[0] == '/' && at[1] == '/')
            at += strcspn(at, "\n");
        else if (isspace((unsigned char)*at))
            at++;
        else
            return at;
    }
}

/* Empty at the end of the text. */
static Token token_at(const char *at)
{
    const char *start = at = skip_space(at);

    if (*at == '"') {
        for (at++; *at && *at != '"'; at++)
            at += at[0] == '\\' && at[1];
        at += *at == '"';
    } else if (is_name_part(*at) || *at == '.' || *at == '%') {
        for (at++; is_name_part(*at);)
            at++;
    } else if (*at) {
        at++;
    }
    return (Token){start, at};
}

static int compare_tokens(Token a, Token b)
{
    ptrdiff_t left = a.end - a.start, right = b.end - b.start;
    return left == right ? memcmp(a.start, b.start, left) : left < right ? -1 : 1;
}

static bool is(Token token, const char *word)
{
    return compare_tokens(token, (Token){word, word + strlen(word)}) == 0;
}

static bool is_name(Token token)
{
    return is_name_part(*token.start) && !isdigit((unsigned char)*token.start);
}

/* Items */

static Item read_item(Token token, size_t file)
{
    Item item = {.start = token.start, .file = file, .kind = DATA, .strength = DEFINED};

    if (is(token, ".version") || is(token, ".target") || is(token, ".address_size") || is(token, ".file")) {
        item.kind = is(token, ".file") ? SOURCE_FILE : HEADER;
        item.end = token.start + strcspn(token.start, "\n");
        return item;
    }
    if (is(token, ".section"))
        item.kind = SECTION;
    item.is_public = is(token, ".visible") || is(token, ".extern") || is(token, ".weak") || is(token, ".common");
    if (item.is_public && !is(token, ".visible"))
        item.strength = is(token, ".extern") ? DECLARED : WEAK;

    /* A variable or a prototype ends at a semicolon; a body or a section, at its closing brace. */
    bool in_pragma = false;
    for (int depth = 0; *token.start; token = token_at(token.end)) {
        char c = *token.start;
        depth += (c == '(' || c == '{') - (c == ')' || c == '}');
        if (c == '{' && depth == 1 && item.kind >= FUNCTION)
            item.body = token.start;
        if (depth > 0)
            continue;
        if ((c == ';' && !in_pragma) || (c == '}' && item.kind != DATA))
            break;
        if (is(token, ".func") || is(token, ".entry"))
            item.kind = is(token, ".func") ? FUNCTION : KERNEL_ENTRY;
        else if (is(token, ".pragma") || c == ';')
            in_pragma = c != ';' && item.kind >= FUNCTION;
        else if (!item.name.start && is_name(token))
            item.name = token;
    }
    if (item.kind >= FUNCTION && !item.body)
        item.strength = DECLARED;
    item.end = token.end;
    return item;
}

static bool read_items(Linker *linker, const Program *program)
{
    long sources = 0;

    for (size_t file = 0; file < program->count; file++) {
        linker->first_source[file] = sources;
        for (Token token = token_at(program->texts[file]); *token.start;) {
            if (linker->count == linker->capacity) {
                Item *grown = reallocarray(linker->items, linker->capacity = 2 * linker->count + 64, sizeof *grown);
                if (!grown)
                    return false;
                linker->items = grown;
            }
            Item item = linker->items[linker->count++] = read_item(token, file);
            if (item.kind == SOURCE_FILE)
                sources = MAX(sources, linker->first_source[file] + atol(token.end));
            token = token_at(item.end);
        }
    }
    return true;
}

/* Choosing */

static int compare_items(const void *a, const void *b)
{
    const Item *left = *(Item *const *)a, *right = *(Item *const *)b;
    int order = compare_tokens(left->name, right->name);
    return order ? order : (left->file > right->file) - (left->file < right->file);
}

static bool mean_the_same(const Item *a, const Item *b)
{
    return a->file == b->file || (a->is_public && b->is_public);
}

static void choose_among(Item **same_name, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        Item *item = same_name[i];
        item->is_kept = true;
        for (size_t j = 0; j < count; j++) {
            const Item *other = same_name[j];
            if (!mean_the_same(item, other))
                item->is_renamed = !item->is_public;
            else if (other->strength > item->strength || (other->strength == item->strength && j < i))
                item->is_kept = false;
        }
    }
}

static void choose(Linker *linker)
{
    Item **named = linker->by_name;

    for (Item *item = linker->items; item < linker->items + linker->count; item++) {
        if (item->name.start && item->kind != SECTION)
            named[linker->named_count++] = item;
        else
            item->is_kept = true;
    }
    qsort(named, linker->named_count, sizeof(Item *), compare_items);
    for (size_t first = 0, last = 0; first < linker->named_count; first = last) {
        while (last < linker->named_count && compare_tokens(named[last]->name, named[first]->name) == 0)
            last++;
        choose_among(named + first, last - first);
    }
}

/* Writing */

static bool needs_suffix(const Linker *linker, Token name, size_t file)
{
    const Item *key = &(Item){.name = name, .file = file};
    Item **found = bsearch(&key, linker->by_name, linker->named_count, sizeof(Item *), compare_items);
    return found ? (*found)->is_renamed : strncmp(name.start, "$L__info_string", strlen("$L__info_string")) == 0;
}

static void write_range(const Linker *linker, const Item *item, const char *end)
{
    const char *written = item->start;
    bool is_source_number = false;

    for (Token token = token_at(written); token.start < end; token = token_at(token.end)) {
        if (is_source_number) {
            fwrite(written, 1, token.start - written, linker->out);
            fprintf(linker->out, "%ld", linker->first_source[item->file] + atol(token.start));
            written = token.end;
        } else if (is_name(token) && needs_suffix(linker, token, item->file)) {
            fwrite(written, 1, token.end - written, linker->out);
            fprintf(linker->out, "$file%zu", item->file);
            written = token.end;
        }
        is_source_number = is(token, ".loc") || is(token, ".file") || is(token, "inlined_at");
    }
    fwrite(written, 1, end - written, linker->out);
    fputc('\n', linker->out);
}

static void write_all(const Linker *linker, unsigned kind)
{
    for (const Item *item = linker->items; item < linker->items + linker->count; item++)
        if (item->is_kept && item->kind == kind && (item->body || kind != FUNCTION))
            write_range(linker, item, item->end);
}

static void write_module(const Linker *linker, const Program *program)
{
    const Item *end = linker->items + linker->count;

    for (const Item *item = linker->items; item < end; item++)
        if (item->kind == HEADER && item->file == program->newest)
            write_range(linker, item, item->end);
    for (const Item *item = linker->items; item < end; item++) {
        if (item->is_kept && item->kind == FUNCTION) {
            write_range(linker, item, item->body ? item->body : item->end);
            fputs(item->body ? ";\n" : "", linker->out);
        }
    }
    write_all(linker, DATA);
    write_all(linker, FUNCTION);
    write_all(linker, KERNEL_ENTRY);
    write_all(linker, SOURCE_FILE);
    write_all(linker, SECTION);
}

char *link_ptx(const Program *program)
{
    Linker linker = {.first_source = calloc(program->count, sizeof(long))};
    char *text = NULL;
    size_t length;

    if (linker.first_source && read_items(&linker, program))
        linker.by_name = calloc(linker.count + 1, sizeof(Item *));
    if (linker.by_name)
        linker.out = open_memstream(&text, &length);
    if (linker.out) {
        choose(&linker);
        write_module(&linker, program);
        bool failed = ferror(linker.out);
        if (fclose(linker.out) != 0 || failed) {
            free(text);
            text = NULL;
        }
    }
    free(linker.by_name);
    free(linker.items);
    free(linker.first_source);
    return text;
}
