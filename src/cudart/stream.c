/* Streams, events and callbacks.
 *
 * Each CUDA stream, the legacy default stream included, is one of the sim's queues. CUDA orders the legacy stream
 * against every blocking stream; that is done by making a queue wait on an event of each such queue that is busy. */
#include "cudart/cudart.h"

#include <pthread.h>

typedef struct CUstream_st {
    eft_stream *queue;
    unsigned flags;
    int priority;
    unsigned long long id;
    bool destroyed; /* and kept, since later work is still ordered after what it holds */
    struct CUstream_st *next;
} Stream;

typedef struct CUevent_st {
    const void *key; /* its own address */
    eft_event *event;
    unsigned flags;
    bool recorded;
} Event;

enum { GREATEST_PRIORITY = -5 };

_Thread_local bool default_is_per_thread;

static Stream *streams, *legacy;
static unsigned long long stream_count;
static void *events;
static pthread_key_t thread_stream_key;
static bool have_thread_stream_key;

/* Streams */

static bool is_busy(const Stream *stream)
{
    return translate_outcome(eft_stream_query(sim, stream->queue)) == cudaErrorNotReady;
}

int count_busy_streams(void)
{
    int count = 0;
    for (Stream *stream = streams; stream; stream = stream->next)
        count += is_busy(stream);
    return count;
}

static void collect_destroyed(void)
{
    for (Stream **link = &streams, *stream; (stream = *link);) {
        if (stream->destroyed && !is_busy(stream)) {
            *link = stream->next;
            eft_stream_destroy(sim, stream->queue);
            free(stream);
        } else {
            link = &stream->next;
        }
    }
}

static cudaError_t create_stream(Stream **result, unsigned flags, int priority)
{
    eft_stream *queue;

    collect_destroyed();
    CHECK_EFT(eft_stream_create(sim, &queue));
    Stream *stream = malloc(sizeof *stream);
    if (!stream) {
        eft_stream_destroy(sim, queue);
        return record(cudaErrorMemoryAllocation);
    }
    *stream = (Stream){queue, flags, priority, ++stream_count, .next = streams};
    *result = streams = stream;
    return cudaSuccess;
}

/* A thread remembers its stream by number, because cudaDeviceReset may free it. */
static Stream *stream_numbered(const void *id)
{
    Stream *stream = streams;
    while (stream && (stream->id != (uintptr_t)id || stream->destroyed))
        stream = stream->next;
    return stream;
}

static void end_thread_stream(void *id)
{
    LOCK();
    Stream *stream = stream_numbered(id);
    if (stream)
        stream->destroyed = true;
}

static cudaError_t find_thread_stream(Stream **stream)
{
    if (!have_thread_stream_key)
        REQUIRE(pthread_key_create(&thread_stream_key, end_thread_stream) == 0, cudaErrorMemoryAllocation);
    have_thread_stream_key = true;
    *stream = stream_numbered(pthread_getspecific(thread_stream_key));
    if (!*stream) {
        CHECK(create_stream(stream, 0, 0));
        pthread_setspecific(thread_stream_key, (void *)(uintptr_t)(*stream)->id);
    }
    return cudaSuccess;
}

static cudaError_t find_stream(cudaStream_t handle, Stream **result)
{
    if (handle == cudaStreamPerThread || (!handle && default_is_per_thread))
        return find_thread_stream(result);
    if (handle == cudaStreamLegacy || !handle) {
        if (!legacy)
            CHECK(create_stream(&legacy, 0, 0));
        *result = legacy;
        return cudaSuccess;
    }
    Stream *stream = streams;
    while (stream && stream != handle)
        stream = stream->next;
    REQUIRE(stream && !stream->destroyed, cudaErrorInvalidResourceHandle);
    *result = stream;
    return cudaSuccess;
}

static bool are_ordered(const Stream *a, const Stream *b)
{
    return (a == legacy) != (b == legacy) && !((a->flags | b->flags) & cudaStreamNonBlocking);
}

static eft_status follow(eft_stream *queue, eft_stream *earlier)
{
    eft_event *event;

    TRY(eft_event_create(sim, &event));
    eft_status status = eft_event_record(sim, event, earlier);
    if (status == EFT_OK)
        status = eft_stream_wait(sim, queue, event);
    eft_event_destroy(sim, event);
    return status;
}

cudaError_t next_on_stream(cudaStream_t handle, eft_stream **queue)
{
    Stream *stream;

    CHECK(find_stream(handle, &stream));
    for (Stream *other = streams; other; other = other->next)
        if (are_ordered(stream, other) && is_busy(other))
            CHECK_EFT(follow(stream->queue, other->queue));
    *queue = stream->queue;
    return use_device();
}

static eft_status synchronize_queue(void *queue)
{
    return eft_stream_synchronize(sim, queue);
}

cudaError_t wait_for_queue(eft_stream *queue)
{
    return wait_for(synchronize_queue, queue);
}

static eft_status synchronize_device(void *device)
{
    return eft_device_synchronize(device);
}

cudaError_t wait_for_device(void)
{
    return wait_for(synchronize_device, sim);
}

API cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority)
{
    ENTER();
    REQUIRE(stream && flags <= cudaStreamNonBlocking, cudaErrorInvalidValue);
    return create_stream(stream, flags, MAX(MIN(priority, 0), GREATEST_PRIORITY));
}

API cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags)
{
    return cudaStreamCreateWithPriority(stream, flags, 0);
}

API cudaError_t cudaStreamCreate(cudaStream_t *stream)
{
    return cudaStreamCreateWithPriority(stream, 0, 0);
}

API cudaError_t cudaStreamDestroy(cudaStream_t handle)
{
    Stream *stream;

    ENTER();
    CHECK(find_stream(handle, &stream));
    REQUIRE(stream == handle, cudaErrorInvalidResourceHandle);
    stream->destroyed = true;
    collect_destroyed();
    return cudaSuccess;
}

STREAM_API(cudaStreamSynchronize, ptsz, (handle), cudaStream_t handle)
{
    Stream *stream;

    ENTER();
    CHECK(find_stream(handle, &stream));
    eft_stream *queue = stream->queue;
    if (stream == legacy)
        CHECK(next_on_stream(handle, &queue));
    return wait_for_queue(queue);
}

STREAM_API(cudaStreamQuery, ptsz, (handle), cudaStream_t handle)
{
    Stream *stream;

    ENTER();
    CHECK(find_stream(handle, &stream));
    for (Stream *other = streams; other; other = other->next)
        if ((other == stream || (stream == legacy && are_ordered(stream, other))) && is_busy(other))
            return cudaErrorNotReady;
    return check_finished();
}

API cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest)
{
    if (least)
        *least = 0;
    if (greatest)
        *greatest = GREATEST_PRIORITY;
    return cudaSuccess;
}

#define STREAM_GETTER(name, type, value) \
    STREAM_API(name, ptsz, (handle, result), cudaStream_t handle, __typeof__(type) *result) \
    { \
        Stream *stream; \
        ENTER(); \
        CHECK(find_stream(handle, &stream)); \
        REQUIRE(result, cudaErrorInvalidValue); \
        *result = (value); \
        return cudaSuccess; \
    }

STREAM_GETTER(cudaStreamGetFlags, unsigned, stream->flags)
STREAM_GETTER(cudaStreamGetPriority, int, stream->priority)
STREAM_GETTER(cudaStreamGetId, unsigned long long, stream->id)
STREAM_GETTER(cudaStreamGetDevice, int, 0)
STREAM_GETTER(cudaStreamIsCapturing, unsigned, cudaStreamCaptureStatusNone)

/* A stream's attributes are all hints about caches and scheduling. */
STREAM_API(cudaStreamSetAttribute, ptsz, (handle, attribute, value), cudaStream_t handle, unsigned attribute,
           const cudaLaunchAttributeValue *value)
{
    Stream *stream;

    (void)attribute;
    ENTER();
    REQUIRE(value, cudaErrorInvalidValue);
    return find_stream(handle, &stream);
}

/* Callbacks */

typedef struct Callback {
    void (*plain)(void *);
    void (*with_status)(cudaStream_t, cudaError_t, void *);
    cudaStream_t stream;
    void *argument;
} Callback;

static void run_callback(void *argument)
{
    Callback callback = *(Callback *)argument;

    free(argument);
    show_output();
    in_callback = true;
    if (callback.plain)
        callback.plain(callback.argument);
    else
        callback.with_status(callback.stream, cudaSuccess, callback.argument);
    in_callback = false;
}

static cudaError_t add_callback(Callback callback)
{
    eft_stream *queue;

    ENTER();
    REQUIRE(callback.plain || callback.with_status, cudaErrorInvalidValue);
    CHECK(next_on_stream(callback.stream, &queue));
    Callback *copy = malloc(sizeof *copy);
    REQUIRE(copy, cudaErrorMemoryAllocation);
    *copy = callback;
    eft_status status = eft_stream_call(sim, queue, run_callback, copy);
    if (status != EFT_OK)
        free(copy);
    return translate(status);
}

STREAM_API(cudaLaunchHostFunc, ptsz, (stream, function, argument), cudaStream_t stream, void (*function)(void *),
           void *argument)
{
    return add_callback((Callback){function, NULL, stream, argument});
}

STREAM_API(cudaStreamAddCallback, ptsz, (stream, function, argument, flags), cudaStream_t stream,
           void (*function)(cudaStream_t, cudaError_t, void *), void *argument, unsigned flags)
{
    REQUIRE(flags == 0, cudaErrorInvalidValue);
    return add_callback((Callback){NULL, function, stream, argument});
}

/* Events */

static cudaError_t check_event(const Event *event)
{
    REQUIRE(tree_find(&events, &event, compare_keys), cudaErrorInvalidResourceHandle);
    return cudaSuccess;
}

static void destroy_event(void *item)
{
    Event *event = item;
    eft_event_destroy(sim, event->event);
    free(event);
}

API cudaError_t cudaEventCreateWithFlags(cudaEvent_t *result, unsigned flags)
{
    eft_event *inner;

    ENTER();
    REQUIRE(result && flags <= (cudaEventBlockingSync | cudaEventDisableTiming | cudaEventInterprocess),
            cudaErrorInvalidValue);
    CHECK_EFT(eft_event_create(sim, &inner));
    Event *event = malloc(sizeof *event);
    if (event)
        *event = (Event){event, inner, flags};
    if (!event || !tsearch(event, &events, compare_keys)) {
        eft_event_destroy(sim, inner);
        free(event);
        return record(cudaErrorMemoryAllocation);
    }
    *result = event;
    return cudaSuccess;
}

API cudaError_t cudaEventCreate(cudaEvent_t *event)
{
    return cudaEventCreateWithFlags(event, 0);
}

API cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    ENTER();
    CHECK(check_event(event));
    tdelete(event, &events, compare_keys);
    destroy_event(event);
    return cudaSuccess;
}

STREAM_API(cudaEventRecord, ptsz, (event, stream), cudaEvent_t event, cudaStream_t stream)
{
    eft_stream *queue;

    ENTER();
    CHECK(check_event(event));
    CHECK(next_on_stream(stream, &queue));
    CHECK_EFT(eft_event_record(sim, event->event, queue));
    event->recorded = true;
    return cudaSuccess;
}

/* The one flag concerns stream capture. */
STREAM_API(cudaEventRecordWithFlags, ptsz, (event, stream, flags), cudaEvent_t event, cudaStream_t stream,
           unsigned flags)
{
    REQUIRE(flags == 0, cudaErrorInvalidValue);
    return cudaEventRecord(event, stream);
}

STREAM_API(cudaStreamWaitEvent, ptsz, (stream, event, flags), cudaStream_t stream, cudaEvent_t event, unsigned flags)
{
    eft_stream *queue;

    ENTER();
    REQUIRE(flags == 0, cudaErrorInvalidValue);
    CHECK(check_event(event));
    CHECK(next_on_stream(stream, &queue));
    return translate(eft_stream_wait(sim, queue, event->event));
}

static eft_status synchronize_event(void *event)
{
    return eft_event_synchronize(sim, event);
}

API cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    ENTER();
    CHECK(check_event(event));
    return wait_for(synchronize_event, event->event);
}

API cudaError_t cudaEventQuery(cudaEvent_t event)
{
    ENTER();
    CHECK(check_event(event));
    CHECK(translate_outcome(eft_event_query(sim, event->event)));
    return check_finished();
}

API cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end)
{
    double seconds;

    ENTER();
    REQUIRE(milliseconds, cudaErrorInvalidValue);
    CHECK(check_event(start));
    CHECK(check_event(end));
    REQUIRE(start->recorded && end->recorded && !((start->flags | end->flags) & cudaEventDisableTiming),
            cudaErrorInvalidResourceHandle);
    CHECK(cudaEventQuery(start));
    CHECK(cudaEventQuery(end));
    CHECK_EFT(eft_event_seconds(sim, start->event, end->event, &seconds));
    *milliseconds = (float)(seconds * 1e3);
    return cudaSuccess;
}

ALIAS(cudaEventElapsedTime_v2, cudaEventElapsedTime);

void destroy_streams(void)
{
    tdestroy(events, destroy_event);
    events = NULL;
    for (Stream *stream = streams; stream; stream = stream->next)
        stream->destroyed = true;
    legacy = NULL;
    collect_destroyed();
}
