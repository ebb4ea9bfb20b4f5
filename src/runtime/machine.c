#include "runtime/machine.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_THREADS = 4096 };

static const char *const isa_names[] = {
    [ISA_PORTABLE] = "portable", [ISA_AVX2] = "avx2", [ISA_AVX512] = "avx512", [ISA_AVX512_BF16] = "avx512bf16"};

const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* The number in a file's first or second word; 0 if there is none, as for "max". */
static long cgroup_number(const char *root, const char *group, const char *name, int word)
{
    char path[PATH_MAX], line[64], *at = line;
    long number = 0;

    snprintf(path, sizeof path, "%s%s/%s", root, group, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    if (fgets(line, sizeof line, file))
        for (int i = 0; i <= word; i++)
            number = strtol(at, &at, 10);
    fclose(file);
    return number;
}

/* The tightest quota from `group` up to the root, in processors. A container sees its own group as the root. */
static long cgroup_quota(char *group, bool is_version_2)
{
    const char *root = is_version_2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
    long least = MAX_THREADS;

    for (char *slash = group + strlen(group); slash; slash = strrchr(group, '/')) {
        *slash = '\0';
        long quota = cgroup_number(root, group, is_version_2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
        long period = cgroup_number(root, group, is_version_2 ? "cpu.max" : "cpu.cfs_period_us", is_version_2);
        if (quota > 0 && period > 0)
            least = MIN(least, (quota + period - 1) / period);
    }
    return least;
}

static int usable_processors(void)
{
    cpu_set_t allowed[MAX_THREADS / CPU_SETSIZE];
    long count = sched_getaffinity(0, sizeof allowed, allowed) == 0 ? CPU_COUNT_S(sizeof allowed, allowed) : 1;
    FILE *groups = fopen("/proc/self/cgroup", "re");
    char line[PATH_MAX];

    /* Lines are "number:controllers:group". Version 2 names no controllers. */
    while (groups && fgets(line, sizeof line, groups)) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        if (group && (!*controllers || !strcmp(controllers, "cpu") || strstr(controllers, "cpu,"))) {
            long quota = cgroup_quota(group, !*controllers);
            count = MIN(count, quota);
        }
    }
    if (groups)
        fclose(groups);
    return (int)count;
}

eft_status machine_threads(int *threads)
{
    const char *text = setting("EFT_NUM_THREADS");
    char *end;

    if (!text) {
        *threads = usable_processors();
        return EFT_OK;
    }
    long count = strtol(text, &end, 10);
    if (*end || count < 1 || count > MAX_THREADS)
        return set_error(EFT_BAD_ARGUMENT, "EFT_NUM_THREADS is '%s'; set it to a number from 1 to %d, or unset it",
                         text, MAX_THREADS);
    *threads = (int)count;
    return EFT_OK;
}

static Isa best_isa(void)
{
#ifdef __x86_64__
    /* Every processor with these also has the rest of x86-64-v3. */
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2"))
        return ISA_PORTABLE;
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512vl") ||
        !__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq"))
        return ISA_AVX2;
    return __builtin_cpu_supports("avx512bf16") && __builtin_cpu_supports("avx512vnni") ? ISA_AVX512_BF16 : ISA_AVX512;
#else
    return ISA_PORTABLE;
#endif
}

eft_status machine_isa(Isa *isa)
{
    const char *name = setting("EFT_CPU");
    Isa best = best_isa();

    *isa = best;
    if (!name)
        return EFT_OK;
    for (Isa limit = ISA_PORTABLE; limit < COUNT_OF(isa_names); limit++)
        if (!strcmp(name, isa_names[limit])) {
            *isa = MIN(best, limit);
            return EFT_OK;
        }
    return set_error(EFT_BAD_ARGUMENT, "EFT_CPU is '%s'; set it to portable, avx2, avx512 or avx512bf16, or unset it",
                     name);
}

const char *isa_name(Isa isa)
{
    return isa_names[isa];
}

/* The value of the first such line in /proc/cpuinfo; empty if there is none. */
static void read_processor_field(const char *name, char *value, size_t size)
{
    FILE *file = fopen("/proc/cpuinfo", "re");
    char line[8192];

    *value = '\0';
    while (file && !*value && fgets(line, sizeof line, file)) {
        const char *colon = strstr(line, ": ");
        if (colon && !strncmp(line, name, strlen(name)))
            snprintf(value, size, "%.*s", (int)strcspn(colon + 2, "\n"), colon + 2);
    }
    if (file)
        fclose(file);
}

void machine_model(char *name, size_t size)
{
    read_processor_field("model name", name, size);
    if (!*name)
        snprintf(name, size, "CPU");
}

uint64_t machine_identity(void)
{
#ifdef __x86_64__
    static const char *const fields[] = {"model name", "flags"};
#else
    static const char *const fields[] = {"CPU part", "Features"};
#endif
    char value[8192];
    uint64_t hash = 0;

    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        read_processor_field(fields[i], value, sizeof value);
        hash = hash_bytes(value, strlen(value), hash);
    }
    return hash;
}

size_t machine_memory(void)
{
    return (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
}
