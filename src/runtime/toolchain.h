/* From C text to loaded code, through the system's compiler and the disk cache. */
#pragma once

#include "base/status.h"

typedef struct NativeCode NativeCode;

typedef struct Pages {
    void *start;
    size_t size;
} Pages;

/* `flags` ends with NULL, and gives the optimisation level and the instruction set. Loads of the same text share one
 * copy, its variables included. */
eft_status native_load(const char *source, const char *const *flags, NativeCode **code);
void *native_symbol(NativeCode *code, const char *name);
/* Where its instructions are. */
Pages native_pages(const NativeCode *code);
void native_release(NativeCode *code);
