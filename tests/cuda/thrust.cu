// Thrust, whose kernels look back at earlier blocks and tune themselves by the runtime's answers.
#include "check.h"

#include <numeric>
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

using Numbers = std::vector<int>;

// Enough for one block, and for many.
static const int sizes[] = {100, 100003};

static Numbers scrambled(int count)
{
    Numbers numbers(count);
    for (int i = 0; i < count; i++)
        numbers[i] = i * 2654435761u % 20011 - 10000;
    return numbers;
}

static Numbers to_host(const thrust::device_vector<int> &device)
{
    Numbers numbers(device.size());
    thrust::copy(device.begin(), device.end(), numbers.begin());
    return numbers;
}

CASE(reduce)
{
    for (int size : sizes) {
        Numbers host = scrambled(size);
        thrust::device_vector<int> device = host;
        CHECK(thrust::reduce(device.begin(), device.end(), 5) == std::accumulate(host.begin(), host.end(), 5));
    }
}

CASE(scan)
{
    for (int size : sizes) {
        Numbers host = scrambled(size);
        thrust::device_vector<int> device = host;
        thrust::inclusive_scan(device.begin(), device.end(), device.begin());
        std::partial_sum(host.begin(), host.end(), host.begin());
        CHECK(to_host(device) == host);
    }
}

CASE(sort)
{
    for (int size : sizes) {
        Numbers host = scrambled(size);
        thrust::device_vector<int> device = host;
        thrust::sort(device.begin(), device.end());
        std::sort(host.begin(), host.end());
        CHECK(to_host(device) == host);
    }
}
