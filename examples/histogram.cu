// Counts the letters of a text with shared memory and atomics. Run it with `eft run examples/histogram.cu [TEXT]`.
#include <cstdio>
#include <cstring>

constexpr int LETTERS = 26;

// Each block counts its share in shared memory, then adds that to the totals.
__global__ void count_letters(const char *text, int length, int *totals)
{
    __shared__ int counts[LETTERS];

    if (threadIdx.x < LETTERS)
        counts[threadIdx.x] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < length; i += gridDim.x * blockDim.x) {
        char lower = text[i] | 32;
        if (lower >= 'a' && lower <= 'z')
            atomicAdd(&counts[lower - 'a'], 1);
    }
    __syncthreads();
    if (threadIdx.x < LETTERS)
        atomicAdd(&totals[threadIdx.x], counts[threadIdx.x]);
}

int main(int count, char **words)
{
    const char *text = count > 1 ? words[1] : "An eft is a young newt, and a newt is a small triton.";
    int length = strlen(text), totals[LETTERS], *device_totals;
    char *device_text;

    cudaMalloc(&device_text, length);
    cudaMalloc(&device_totals, sizeof totals);
    cudaMemcpy(device_text, text, length, cudaMemcpyHostToDevice);
    cudaMemset(device_totals, 0, sizeof totals);
    count_letters<<<4, 32>>>(device_text, length, device_totals);
    cudaMemcpy(totals, device_totals, sizeof totals, cudaMemcpyDeviceToHost);
    if (cudaError_t error = cudaGetLastError()) {
        fprintf(stderr, "%s\n", cudaGetErrorString(error));
        return 1;
    }
    for (int letter = 0; letter < LETTERS; letter++)
        if (totals[letter])
            printf("%c %d\n", 'a' + letter, totals[letter]);
}
