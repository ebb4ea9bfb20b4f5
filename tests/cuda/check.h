// Self-checking cases. `program NAME` runs one and prints "passed" if every check held.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#define CHECK(...) ((__VA_ARGS__) ? (void)0 : fail(__FILE__, __LINE__, #__VA_ARGS__, "is false"))
#define GIVES(error, ...) gives(error, (__VA_ARGS__), __FILE__, __LINE__, #__VA_ARGS__)
#define OK(...) GIVES(cudaSuccess, __VA_ARGS__)
// The call fails, and cudaGetLastError reports that once.
#define FAILS(error, ...) (GIVES(error, __VA_ARGS__), GIVES(error, cudaGetLastError()), OK(cudaGetLastError()))

#define CASE(name) \
    static void name(); \
    static Case name##_case(#name, name); \
    static void name()

inline void fail(const char *file, int line, const char *code, const char *result)
{
    printf("%s:%d: %s %s\n", file, line, code, result);
    fflush(stdout);
    _Exit(1); // a kernel may be waiting for the host
}

inline void gives(cudaError_t wanted, cudaError_t found, const char *file, int line, const char *code)
{
    if (found != wanted)
        fail(file, line, code, cudaGetErrorName(found));
}

template <typename T> T *managed(size_t count = 1)
{
    T *memory;
    OK(cudaMallocManaged(&memory, count * sizeof(T)));
    OK(cudaMemset(memory, 0, count * sizeof(T)));
    OK(cudaDeviceSynchronize());
    return memory;
}

template <typename T> T *on_device(size_t count = 1)
{
    T *memory;
    OK(cudaMalloc(&memory, count * sizeof(T)));
    OK(cudaMemset(memory, 0, count * sizeof(T)));
    OK(cudaDeviceSynchronize());
    return memory;
}

template <typename T> T fetch(const T *device)
{
    T value;
    OK(cudaMemcpy(&value, device, sizeof value, cudaMemcpyDeviceToHost));
    return value;
}

#define FINISH() (OK(cudaGetLastError()), OK(cudaDeviceSynchronize()))

struct Case {
    const char *name;
    void (*run)();
    Case *next;
    static inline Case *first;

    Case(const char *name, void (*run)()) : name(name), run(run), next(first)
    {
        first = this;
    }
};

int main(int count, char **words)
{
    for (Case *test = Case::first; test && count == 2; test = test->next) {
        if (strcmp(test->name, words[1]) == 0) {
            test->run();
            puts("passed");
            return 0;
        }
    }
    return 2;
}
