/* Layouts in which global memory is fast: a thread moves up to 16 bytes at once, and a warp whole 32-byte sectors. */
#pragma once

#include "gpu/kernel.h"

enum { MAX_VECTOR_BYTES = 16 };

Layout coalesced_layout(const Kernel *k, Ref access);
/* For a tile that nothing else decides about. */
Layout default_layout(const Kernel *k, int bits);
/* The index bits that one instruction of the access can cover in `layout`. */
Run vector_run(const Kernel *k, Ref access, const Layout *layout);
/* And in the best of layouts. */
Run widest_vector(const Kernel *k, Ref access);
/* Whether the access is about as fast in `layout` as it can be. */
bool suits_access(const Kernel *k, Ref access, const Layout *layout);
