/* Finds the PTX in the fat binary that nvcc builds into a program.
 *
 * The wrapper is declared in the toolkit's fatbinary_section.h. The rest has no specification, so every size is checked
 * against the container before it is followed. */
#include "cudart/cudart.h"

#define WRAPPER_MAGIC 0x466243b1u
#define CONTAINER_MAGIC 0xba55ed50u

enum { WHOLE = 1, LINKED = 2 }; /* a wrapper's versions */
enum { KIND_PTX = 1 };
enum { PREFERRED_CAPABILITY = 80 };

typedef struct Container {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t size; /* of the entries after the header */
} Container;

typedef struct Wrapper {
    uint32_t magic, version;
    const Container *container;
    const Container *const *inputs; /* when linked, a container for each source file, and then NULL */
} Wrapper;

typedef struct Entry {
    uint16_t kind, unused;
    uint32_t header_size;
    uint64_t size; /* of the payload after the header */
    uint32_t compressed_size, unused_versions[2], capability;
} Entry;

static const char damaged[] = "its device code is in a form that Eft does not know";

/* Prefers the architecture that the sim presents, then the nearest older one. */
static int distance(uint32_t capability)
{
    return capability <= PREFERRED_CAPABILITY ? PREFERRED_CAPABILITY - (int)capability : (int)MIN(capability, 9999);
}

static const char *add_container(Program *program, const Container *container)
{
    const char *text = NULL, *problem = "it has machine code for a GPU but no PTX";
    uint32_t capability = 0;
    Entry entry;

    if (!container || container->magic != CONTAINER_MAGIC || container->header_size < sizeof *container)
        return damaged;
    const char *at = (const char *)container + container->header_size;
    for (uint64_t left = container->size; left; left -= entry.header_size + entry.size) {
        if (left < sizeof entry)
            return damaged;
        memcpy(&entry, at, sizeof entry);
        if (entry.header_size < sizeof entry || entry.header_size > left || entry.size > left - entry.header_size)
            return damaged;
        const char *payload = at + entry.header_size;
        at = payload + entry.size;
        if (entry.kind != KIND_PTX)
            continue;
        if (entry.compressed_size)
            problem = "its PTX is compressed";
        else if (!memchr(payload, '\0', entry.size))
            return damaged;
        else if (!text || distance(entry.capability) < distance(capability))
            text = payload, capability = entry.capability;
    }
    if (!text)
        return problem;
    if (capability > program->capability) {
        program->capability = (int)capability;
        program->newest = program->count;
    }
    program->texts[program->count++] = text;
    return NULL;
}

const char *read_fat_binary(const void *registered, Program *program)
{
    const Wrapper *wrapper = registered;
    const char *problem = NULL;
    size_t count = 1;

    *program = (Program){0};
    if (!wrapper || wrapper->magic != WRAPPER_MAGIC || (wrapper->version != WHOLE && wrapper->version != LINKED))
        return damaged;
    const Container *const *containers = wrapper->version == LINKED ? wrapper->inputs : &wrapper->container;
    if (!containers)
        return damaged;
    while (wrapper->version == LINKED && containers[count - 1] && containers[count])
        count++;
    program->texts = calloc(count, sizeof *program->texts);
    if (!program->texts)
        return "memory ran out";
    for (size_t i = 0; i < count && !problem; i++)
        problem = add_container(program, containers[i]);
    return problem;
}
