/* The floor under a launch: cuLaunchKernel of an empty kernel with twenty pointers, on the current context's default
 * stream. Loaded into the benchmark's own process, so that both sides meet the same driver in the same state. */
#include <dlfcn.h>
#include <stdio.h>

enum { ARGUMENTS = 20 };

static void *function;
static int (*launch)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **,
                     void **);

/* Returns 0 for success. */
int prepare(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *module;
    char ptx[1024], *end = ptx + sprintf(ptx, ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry empty");

    if (!driver)
        return 1;
    for (int i = 0; i < ARGUMENTS; i++)
        end += sprintf(end, "%c.param .b64 p%d", i ? ',' : '(', i);
    sprintf(end, ") { ret; }");
    int (*load)(void **, const char *) = dlsym(driver, "cuModuleLoadData");
    int (*find)(void **, void *, const char *) = dlsym(driver, "cuModuleGetFunction");
    launch = dlsym(driver, "cuLaunchKernel");
    return load(&module, ptx) || find(&function, module, "empty");
}

int launch_many(int count)
{
    void *value = NULL, *arguments[ARGUMENTS];
    int failure = 0;

    for (int i = 0; i < ARGUMENTS; i++)
        arguments[i] = &value;
    while (count-- > 0)
        failure |= launch(function, 1, 1, 1, 32, 1, 1, 0, NULL, arguments, NULL);
    return failure;
}
