/* The calling thread's latest failure. */
#pragma once

#include "eft.h"

#include <stdarg.h>

#define PRINTF_LIKE(format_at, first) __attribute__((format(printf, format_at, first)))

/* Sets what eft_error_message() returns, and gives `status` back. The old message may be among the arguments. */
eft_status set_error(eft_status status, const char *format, ...) PRINTF_LIKE(2, 3);

/* Returns from the calling function if `call` fails. */
#define TRY(call) \
    do { \
        eft_status status_ = (call); \
        if (status_ != EFT_OK) \
            return status_; \
    } while (0)
