/* A stream is a queue, and a thread that starts with its first work. Recording an event queues a mark, and waiting for
 * the event waits for that mark, so the event may be recorded again or destroyed meanwhile. The runtime's lock guards
 * everything here. */
#include "runtime/host_stream.h"

#include "runtime/pool.h"
#include "runtime/thread.h"

#include <stdlib.h>
#include <string.h>

typedef struct Mark {
    int references;
    bool is_reached;
    int64_t time;
    uint64_t failure; /* the one that its stream had then */
} Mark;

/* Work to run, a mark to reach, or a mark to wait for. */
typedef struct Item {
    struct Item *next;
    eft_status (*work)(void *);
    Mark *reach, *await;
    _Alignas(16) char argument[];
} Item;

struct eft_stream {
    eft_stream *next;
    Item *first, *last; /* the first stays while it runs */
    uint64_t queued, finished;
    pthread_cond_t has_work;
    pthread_t thread;
    bool has_thread, is_closing;
    int waiters; /* from wait_for_all, which keep it from being freed */

    uint64_t failure; /* the number of one that has not been reported, or 0 */
    eft_status status;
    char *message;
};

struct eft_event {
    Mark *mark; /* NULL until it is recorded */
};

typedef struct HostStreams {
    struct HostStreams *next;
    eft_stream *first;
} HostStreams;

static HostStreams *all_devices;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;
static uint64_t failures;

static HostStreams *streams_of(eft_device *device)
{
    return ((HostDevice *)device)->streams;
}

static Mark *hold(Mark *mark)
{
    mark->references++;
    return mark;
}

static void release(Mark *mark)
{
    if (mark && --mark->references == 0)
        free(mark);
}

static void reach(Mark *mark, uint64_t failure)
{
    mark->is_reached = true;
    mark->time = monotonic_nanoseconds();
    mark->failure = failure;
}

static void await(const Mark *mark)
{
    while (!mark->is_reached)
        runtime_wait(&progress);
}

/* The stream's thread */

static void finish_first(eft_stream *stream)
{
    Item *item = stream->first;

    if (item->reach)
        reach(item->reach, stream->failure);
    release(item->reach);
    release(item->await);
    stream->first = item->next;
    stream->finished++;
    free(item);
    pthread_cond_broadcast(&progress);
}

static void run_first(eft_stream *stream)
{
    Item *item = stream->first;

    runtime_unlock();
    eft_status status = item->work(item->argument);
    runtime_lock();
    if (status != EFT_OK) {
        stream->failure = ++failures;
        stream->status = status;
        stream->message = strdup(eft_error_message());
    }
}

static void *serve(void *argument)
{
    eft_stream *stream = argument;

    pthread_setname_np(pthread_self(), "eft-stream");
    runtime_lock();
    while (stream->first || !stream->is_closing) {
        if (!stream->first) {
            runtime_wait(&stream->has_work);
            continue;
        }
        if (stream->first->await)
            await(stream->first->await);
        if (stream->first->work && !stream->failure)
            run_first(stream);
        finish_first(stream);
    }
    runtime_unlock();
    return NULL;
}

/* Queued work is the parent's to do. */
static void enter_child(void)
{
    pthread_cond_init(&progress, NULL);
    for (HostStreams *device = all_devices; device; device = device->next)
        for (eft_stream *stream = device->first; stream; stream = stream->next) {
            while (stream->first)
                finish_first(stream);
            pthread_cond_init(&stream->has_work, NULL);
            stream->has_thread = false;
            stream->waiters = 0;
        }
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, enter_child);
}

/* With the lock held */

static eft_status push(eft_stream *stream, const Item *head, const void *argument, size_t size)
{
    if (!stream->has_thread)
        TRY(start_thread(&stream->thread, serve, stream));
    stream->has_thread = true;

    Item *item = malloc(sizeof *item + size);
    if (!item)
        return out_of_memory();
    *item = *head;
    if (size)
        memcpy(item->argument, argument, size);
    if (item->reach || item->await)
        hold(item->reach ? item->reach : item->await);
    *(stream->first ? &stream->last->next : &stream->first) = item;
    stream->last = item;
    stream->queued++;
    pthread_cond_signal(&stream->has_work);
    return EFT_OK;
}

static eft_status report(eft_stream *stream)
{
    if (!stream->failure)
        return EFT_OK;
    set_error(stream->status, "%s", stream->message ? stream->message : "out of memory");
    free(stream->message);
    stream->failure = 0;
    return stream->status;
}

static eft_status report_mark(eft_device *device, const Mark *mark)
{
    for (eft_stream *stream = streams_of(device)->first; stream && mark->failure; stream = stream->next)
        if (stream->failure == mark->failure)
            return report(stream);
    return EFT_OK;
}

static void wait_for(eft_stream *stream)
{
    for (uint64_t queued = stream->queued; stream->finished < queued;)
        runtime_wait(&progress);
}

static void wait_for_all(eft_device *device)
{
    for (eft_stream *stream = streams_of(device)->first; stream; stream = stream->next) {
        stream->waiters++;
        wait_for(stream);
        if (--stream->waiters == 0 && stream->is_closing)
            pthread_cond_broadcast(&progress);
    }
}

static eft_status unlock_with(eft_status status)
{
    runtime_unlock();
    return status;
}

static eft_status not_ready(void)
{
    return set_error(EFT_NOT_READY, "the work has not finished");
}

/* Streams */

eft_status host_enqueue(UNUSED eft_device *device, eft_stream *stream, eft_status (*work)(void *), void *argument,
                        size_t size)
{
    if (!stream)
        return work(argument);
    runtime_lock();
    return unlock_with(push(stream, &(Item){.work = work}, argument, size));
}

void host_drain(eft_device *device)
{
    runtime_lock();
    wait_for_all(device);
    runtime_unlock();
}

static eft_status synchronize(eft_device *device)
{
    eft_status status = EFT_OK;

    runtime_lock();
    wait_for_all(device);
    for (eft_stream *stream = streams_of(device)->first; stream && status == EFT_OK; stream = stream->next)
        status = report(stream);
    return unlock_with(status);
}

static eft_status stream_create(eft_device *device, eft_stream **result)
{
    eft_stream *stream = calloc(1, sizeof *stream);

    if (!stream)
        return out_of_memory();
    pthread_cond_init(&stream->has_work, NULL);
    runtime_lock();
    stream->next = streams_of(device)->first;
    *result = streams_of(device)->first = stream;
    return unlock_with(EFT_OK);
}

static eft_status stream_destroy(eft_device *device, eft_stream *stream)
{
    eft_stream **link = &streams_of(device)->first;

    runtime_lock();
    stream->is_closing = true;
    pthread_cond_signal(&stream->has_work);
    while (stream->first || stream->waiters)
        runtime_wait(&progress);
    while (*link && *link != stream)
        link = &(*link)->next;
    if (!*link)
        return unlock_with(set_error(EFT_BAD_ARGUMENT, "the stream belongs to another device"));
    *link = stream->next;
    eft_status status = unlock_with(report(stream));

    if (stream->has_thread)
        pthread_join(stream->thread, NULL);
    pthread_cond_destroy(&stream->has_work);
    free(stream);
    return status;
}

static eft_status stream_synchronize(UNUSED eft_device *device, eft_stream *stream)
{
    if (!stream)
        return EFT_OK;
    runtime_lock();
    wait_for(stream);
    return unlock_with(report(stream));
}

static eft_status stream_query(UNUSED eft_device *device, eft_stream *stream)
{
    if (!stream)
        return EFT_OK;
    runtime_lock();
    return unlock_with(stream->first ? not_ready() : report(stream));
}

typedef struct Callback {
    void (*function)(void *);
    void *argument;
} Callback;

static eft_status call_back(void *argument)
{
    const Callback *callback = argument;

    callback->function(callback->argument);
    return EFT_OK;
}

static eft_status stream_call(eft_device *device, eft_stream *stream, void (*function)(void *), void *argument)
{
    return host_enqueue(device, stream, call_back, &(Callback){function, argument}, sizeof(Callback));
}

/* Events */

static eft_status event_create(UNUSED eft_device *device, eft_event **event)
{
    return (*event = calloc(1, sizeof **event)) ? EFT_OK : out_of_memory();
}

static eft_status event_destroy(UNUSED eft_device *device, eft_event *event)
{
    runtime_lock();
    release(event->mark);
    free(event);
    return unlock_with(EFT_OK);
}

static eft_status event_record(UNUSED eft_device *device, eft_event *event, eft_stream *stream)
{
    Mark *mark = calloc(1, sizeof *mark);
    eft_status status = EFT_OK;

    if (!mark)
        return out_of_memory();
    runtime_lock();
    if (stream)
        status = push(stream, &(Item){.reach = mark}, NULL, 0);
    else
        reach(mark, 0);
    if (status == EFT_OK) {
        release(event->mark);
        event->mark = hold(mark);
    } else {
        free(mark);
    }
    return unlock_with(status);
}

static eft_status event_synchronize(eft_device *device, eft_event *event)
{
    runtime_lock();
    if (!event->mark)
        return unlock_with(EFT_OK);
    Mark *mark = hold(event->mark);
    await(mark);
    eft_status status = report_mark(device, mark);
    release(mark);
    return unlock_with(status);
}

static eft_status event_query(eft_device *device, eft_event *event)
{
    runtime_lock();
    if (!event->mark)
        return unlock_with(EFT_OK);
    return unlock_with(event->mark->is_reached ? report_mark(device, event->mark) : not_ready());
}

static eft_status event_seconds(UNUSED eft_device *device, eft_event *start, eft_event *end, double *seconds)
{
    runtime_lock();
    if (!start->mark || !end->mark)
        return unlock_with(set_error(EFT_BAD_ARGUMENT, "record both events before asking for the time between them"));
    if (!start->mark->is_reached || !end->mark->is_reached)
        return unlock_with(not_ready());
    *seconds = (double)(end->mark->time - start->mark->time) * 1e-9;
    return unlock_with(EFT_OK);
}

static eft_status stream_wait(eft_device *device, eft_stream *stream, eft_event *event)
{
    if (!stream)
        return event_synchronize(device, event);
    runtime_lock();
    return unlock_with(event->mark ? push(stream, &(Item){.await = event->mark}, NULL, 0) : EFT_OK);
}

eft_status host_device_init(HostDevice *device, DeviceOps *ops)
{
    TRY(pool_configure());
    if (!(device->streams = calloc(1, sizeof *device->streams)))
        return out_of_memory();
    ops->synchronize = synchronize;
    ops->stream_create = stream_create;
    ops->stream_destroy = stream_destroy;
    ops->stream_synchronize = stream_synchronize;
    ops->stream_query = stream_query;
    ops->stream_wait = stream_wait;
    ops->stream_call = stream_call;
    ops->event_create = event_create;
    ops->event_destroy = event_destroy;
    ops->event_record = event_record;
    ops->event_synchronize = event_synchronize;
    ops->event_query = event_query;
    ops->event_seconds = event_seconds;
    device->device.ops = ops;

    runtime_lock();
    device->streams->next = all_devices;
    all_devices = device->streams;
    return unlock_with(EFT_OK);
}
