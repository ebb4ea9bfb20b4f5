/* printf in a kernel. Its arguments lie in a buffer, each aligned to its size, so the format is walked here and each
 * conversion is handed to the C library alone, rebuilt from parts that are known to be safe. */
#include "sim/running.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_WIDTH = 1 << 16, MAX_FLAGS = 8 };

typedef struct Printer {
    Resident *block;
    const Thread *thread;
    const Site *site;
    const char *next, *end; /* of the format */
    u64 arguments;
    int count;
    FILE *out; /* NULL to check the arguments only */
} Printer;

static u64 next_argument(Printer *p, u32 size)
{
    u64 address = round_up(p->arguments, size), value = 0;

    memcpy(&value, locate_access(p->block, p->thread, p->site, (Access){PTX_GENERIC, address, size, size}), size);
    p->arguments = address + size;
    p->count++;
    return value;
}

/* Takes the next character if it is one of these; otherwise gives 0. */
static char take(Printer *p, const char *choices)
{
    return p->next < p->end && strchr(choices, *p->next) ? *p->next++ : 0;
}

static int take_number(Printer *p)
{
    int number = 0;

    if (take(p, "*"))
        return (int)clamp((s32)next_argument(p, 4), -MAX_WIDTH, MAX_WIDTH);
    for (char digit; (digit = take(p, "0123456789"));)
        number = MIN(10 * number + digit - '0', MAX_WIDTH);
    return number;
}

/* conversion = "%" flag* width? ("." precision)? size* letter */
static void print_conversion(Printer *p)
{
    const char *start = p->next - 1;
    char spec[MAX_FLAGS + 8] = "%", *end = spec + 1;
    u32 bits = 32;

    for (char flag; end < spec + MAX_FLAGS && (flag = take(p, "-+ #0"));)
        *end++ = flag;
    int width = take_number(p), precision = take(p, ".") ? take_number(p) : -1;
    for (char size; (size = take(p, "hlLzjt"));)
        bits = size == 'h' ? MAX(bits / 2, 8) : 64;
    char letter = take(p, "diouxXcspaAeEfFgG%");
    bool is_integer = letter && strchr("diouxX", letter);
    sprintf(end, "*.*%s%c", is_integer ? "ll" : "", letter);

    u64 value = letter && letter != '%' ? next_argument(p, letter == 'c' || (is_integer && bits < 64) ? 4 : 8) : 0;
    size_t length = precision < 0 ? INT32_MAX : precision;
    const char *string =
        letter == 's' && value ? locate_string(p->block, p->thread, p->site, value, length, &length) : "(null)";
    if (!p->out)
        return;
    switch (letter) {
    case 0: fwrite(start, 1, p->next - start, p->out); break;
    case '%': putc('%', p->out); break;
    case 's': fprintf(p->out, spec, width, (int)length, string); break;
    case 'c': fprintf(p->out, spec, width, -1, (int)value); break;
    case 'p': fprintf(p->out, spec, width, -1, (void *)value); break;
    default:
        if (is_integer)
            fprintf(p->out, spec, width, precision, (long long)extend(value, bits, letter == 'd' || letter == 'i'));
        else
            fprintf(p->out, spec, width, precision, f64_value(value));
    }
}

static int print_all(Printer p)
{
    while (p.next < p.end) {
        char c = *p.next++;
        if (c == '%')
            print_conversion(&p);
        else if (p.out)
            putc(c, p.out);
    }
    return p.count;
}

int print_formatted(Resident *r, const Thread *t, const Site *site, u64 format, u64 arguments)
{
    void (*print)(const char *, size_t) = r->worker->launch->config.print;
    size_t length;
    char *text = NULL;

    if (!format)
        return -1;
    const char *start = locate_string(r, t, site, format, SIZE_MAX, &length);
    Printer p = {r, t, site, start, start + length, arguments};
    /* A fault unwinds, so it must come before anything is allocated. */
    int count = print_all(p);
    if (!(p.out = open_memstream(&text, &length)))
        return -2;
    print_all(p);
    fclose(p.out);
    if (print) {
        print(text, length);
    } else {
        fwrite(text, 1, length, stdout);
        fflush(stdout);
    }
    free(text);
    return count;
}
