#include "ir/ops.h"

const OpInfo op_info[] = {
#define X(id, name, operands, traits) {name, operands, traits},
    OPS(X)
#undef X
};
