#include "base/status.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

/* A key rather than _Thread_local, so that a message is freed with its thread. */
static pthread_key_t message_key;
static pthread_once_t message_once = PTHREAD_ONCE_INIT;

static void create_key(void)
{
    pthread_key_create(&message_key, free);
}

eft_status set_error(eft_status status, const char *format, ...)
{
    char *message;
    va_list arguments;

    va_start(arguments, format);
    if (vasprintf(&message, format, arguments) < 0)
        message = NULL;
    va_end(arguments);

    pthread_once(&message_once, create_key);
    free(pthread_getspecific(message_key));
    pthread_setspecific(message_key, message);
    return status;
}

const char *eft_error_message(void)
{
    pthread_once(&message_once, create_key);
    const char *message = pthread_getspecific(message_key);
    return message ? message : "";
}

const char *eft_version(void)
{
    return EFT_VERSION;
}
