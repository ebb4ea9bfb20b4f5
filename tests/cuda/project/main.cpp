#include "project.h"

#include <cstdio>
#include <cstdlib>
#include <thread>

int main(int count, char **words)
{
    int *device, *flag, host[2] = {};

    cudaMalloc(&device, sizeof host);
    cudaMallocHost(&flag, sizeof *flag);
    *flag = 0;

    // With one default stream for both threads, the copy would wait for the kernel that waits for the host.
    start_waiting(flag);
    std::thread([&] {
        start_lookup(device, count > 1 ? atoi(words[1]) : 2);
        cudaMemcpy(host, device, sizeof host, cudaMemcpyDeviceToHost);
    }).join();
    *(volatile int *)flag = 1;

    start_report();
    cudaError_t error = cudaDeviceSynchronize();
    printf("%d %d %s\n", host[0], host[1], cudaGetErrorName(error));
}
