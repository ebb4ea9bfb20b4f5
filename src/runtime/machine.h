/* What the operating system and the processor say about this machine. */
#pragma once

#include "cpu/cpu.h"

/* $EFT_NUM_THREADS, or else the processors that the process's affinity and its cgroups' quotas allow. */
eft_status machine_threads(int *threads);
/* The best that the processor has, lowered by $EFT_CPU. */
eft_status machine_isa(Isa *isa);
const char *isa_name(Isa isa);
void machine_model(char *name, size_t size);
/* A hash of the processor's model and features: of what -march=native stands for. */
uint64_t machine_identity(void);
size_t machine_memory(void);

/* An environment variable; NULL if it is unset or empty. */
const char *setting(const char *name);
