/* Devices, memory, streams and events, on the device named by the argument. */
#include "check.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/wait.h>
#include <unistd.h>

static eft_device *device;

static void test_devices(const char *name)
{
    const eft_device_info *info = eft_device_describe(device);
    eft_device *other;

    CHECK(open_device(name) == device);
    CHECK(*info->name && *info->target && info->multiprocessors > 0 && info->memory > 0);
    CHECK((info->kind == EFT_DEVICE_CPU) == (info->capability == 0));
    FAILS(eft_device_open("tpu", &other), EFT_BAD_ARGUMENT, "'tpu', which is no device");
    FAILS(eft_device_open("cuda:-1", &other), EFT_BAD_ARGUMENT, "cuda:N");
    const char *absence = eft_cuda_device_count() ? "no cuda:200" : "driver"; /* which may replace the message */
    FAILS(eft_device_open("cuda:200", &other), EFT_DEVICE_ERROR, absence);
    FAILS(eft_device_synchronize(NULL), EFT_BAD_ARGUMENT, "device is NULL");
    setenv("EFT_DEVICE", name, 1);
    CHECK(open_device(NULL) == device);
    setenv("EFT_DEVICE", "gpu", 1);
    FAILS(eft_device_open(NULL, &other), EFT_BAD_ARGUMENT, "EFT_DEVICE is 'gpu'");
}

static void test_memory(void)
{
    void *none = &none;

    for (eft_memory_kind kind = EFT_MEMORY_DEVICE; kind <= EFT_MEMORY_MANAGED; kind++) {
        char *memory = allocate(device, kind, 16), text[16];
        CHECK((uintptr_t)memory % 256 == 0);
        OK(eft_copy(device, NULL, memory, "fifteen letters", 16));
        OK(eft_fill(device, NULL, memory + 3, '-', 4));
        OK(eft_copy(device, NULL, text, memory, 16));
        OK(eft_device_synchronize(device));
        CHECK(!strcmp(text, "fif---- letters"));
        CHECK(kind == EFT_MEMORY_DEVICE || !strcmp(memory, text));
        OK(eft_free(device, memory));
    }
    OK(eft_allocate(device, EFT_MEMORY_DEVICE, 0, &none));
    CHECK(!none);
    OK(eft_free(device, NULL));
    CHECK(eft_allocate(device, EFT_MEMORY_DEVICE, (size_t)1 << 50, &none) == EFT_OUT_OF_MEMORY);
    FAILS(eft_copy(device, NULL, NULL, "a", 1), EFT_BAD_ARGUMENT, "to is NULL");
}

static void pass_gate(void *gate)
{
    sem_wait(gate);
}

static void count(void *counter)
{
    ++*(int *)counter;
}

/* One stream is held at a gate, and a second waits for an event behind that gate. */
static void test_order(void)
{
    char *memory = allocate(device, EFT_MEMORY_PINNED, 2);
    eft_stream *first, *second;
    eft_event *start, *filled, *end;
    double seconds;
    sem_t gate;

    sem_init(&gate, 0, 0);
    memset(memory, 0, 2);
    OK(eft_stream_create(device, &first));
    OK(eft_stream_create(device, &second));
    OK(eft_event_create(device, &start));
    OK(eft_event_create(device, &filled));
    OK(eft_event_create(device, &end));
    OK(eft_event_query(device, end));
    OK(eft_stream_wait(device, first, end));
    CHECK(eft_event_seconds(device, start, end, &seconds) == EFT_BAD_ARGUMENT);
    /* A GPU loads the code for a fill at its first use, and may wait for every stream to do so. */
    OK(eft_fill(device, first, memory, 0, 1));
    OK(eft_stream_synchronize(device, first));

    OK(eft_event_record(device, start, first));
    OK(eft_stream_call(device, first, pass_gate, &gate));
    OK(eft_fill(device, first, memory, 7, 1));
    OK(eft_event_record(device, filled, first));
    OK(eft_stream_wait(device, second, filled));
    OK(eft_event_destroy(device, filled));
    OK(eft_fill(device, second, memory + 1, 9, 1));
    OK(eft_event_record(device, end, second));
    CHECK(eft_stream_query(device, second) == EFT_NOT_READY);
    CHECK(eft_event_query(device, end) == EFT_NOT_READY);
    CHECK(eft_event_seconds(device, start, end, &seconds) == EFT_NOT_READY);
    CHECK(memory[0] == 0 && memory[1] == 0);

    sem_post(&gate);
    OK(eft_event_synchronize(device, end));
    CHECK(memory[0] == 7 && memory[1] == 9);
    OK(eft_event_seconds(device, start, end, &seconds));
    CHECK(seconds >= 0);
    OK(eft_device_synchronize(device));
    OK(eft_stream_query(device, first));
    OK(eft_event_destroy(device, start));
    OK(eft_event_destroy(device, end));
    OK(eft_stream_destroy(device, first));
    OK(eft_stream_destroy(device, second));
    OK(eft_free(device, memory));
}

static void *churn(void *unused)
{
    for (int round = 0; round < 20; round++) {
        eft_stream *stream;
        int calls = 0;
        OK(eft_stream_create(device, &stream));
        for (int i = 0; i < 10; i++)
            OK(eft_stream_call(device, stream, count, &calls));
        OK(round % 2 ? eft_device_synchronize(device) : eft_stream_synchronize(device, stream));
        CHECK(calls == 10);
        OK(eft_stream_destroy(device, stream));
    }
    return unused;
}

static void test_threads(void)
{
    pthread_t threads[4];

    for (size_t i = 0; i < COUNT(threads); i++)
        CHECK(pthread_create(&threads[i], NULL, churn, NULL) == 0);
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
}

/* The child can use a stream that was busy in the parent, and does not repeat the parent's work. */
static void test_fork(void)
{
    eft_stream *stream;
    int calls = 0, outcome;
    sem_t gate;

    sem_init(&gate, 0, 0);
    OK(eft_stream_create(device, &stream));
    OK(eft_stream_call(device, stream, pass_gate, &gate));
    OK(eft_stream_call(device, stream, count, &calls));
    pid_t child = fork();
    if (child == 0)
        OK(eft_stream_call(device, stream, count, &calls));
    else
        sem_post(&gate);
    OK(eft_stream_destroy(device, stream));
    CHECK(calls == 1);
    if (child == 0)
        _exit(0);
    CHECK(waitpid(child, &outcome, 0) == child && outcome == 0);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    device = open_device(argv[1]);
    test_devices(argv[1]);
    test_memory();
    test_order();
    test_threads();
    if (eft_device_describe(device)->kind != EFT_DEVICE_CUDA)
        test_fork();
    return 0;
}
