/* What the files of the builder share. */
#pragma once

#include "ir/build.h"

typedef struct Builder {
    Ref *table; /* pure instructions, by open addressing */
    uint32_t table_size, table_count;
    LIST(bool) is_hidden; /* for each instruction: its arm has ended */
} Builder;

/* Appends `in` as it is. */
Ref append(Func *f, Inst in);
/* A value that makes the pure instruction `in` needless, or 0. */
Ref simplify(Func *f, const Inst *in);
/* The bits that an element-wise instruction gives on constants. False if a device's result could differ. */
bool evaluate(const Func *f, const Inst *in, uint64_t *bits);

static inline Inst *edit(Func *f, Ref ref)
{
    return &f->insts.items[ref];
}
