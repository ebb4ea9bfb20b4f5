/* The disk cache of compiled code. Whatever goes wrong with it is a miss, and never an error. */
#pragma once

#include "base/status.h"

/* From malloc. Those that are read have a zero byte after them. */
typedef struct Bytes {
    char *data;
    size_t size;
} Bytes;

/* `key` is all that decides the code, apart from Eft's version. */
bool cache_read(const char *key, Bytes *code);
void cache_write(const char *key, const void *code, size_t size);

/* The whole of a regular file, wherever its position is. */
bool read_all(int file, Bytes *bytes);
bool write_all(int file, const void *data, size_t size);
