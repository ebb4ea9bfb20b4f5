/* Ending a launch with a message that says where and why. */
#include "sim/running.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void describe_site(Text *out, const SimProgram *program, const Site *site, const char *kind, const char *message)
{
    ptx_describe(out, program->module, site->instruction->line, site->instruction->origin, kind, message);
}

static void write_message(Job *job, void *argument)
{
    const Fault *fault = argument;
    const Worker *worker = fault->block->worker;
    const u32 *block = fault->block->block.ctaid;
    Text out = {job};

    if (fault->site)
        describe_site(&out, worker->program, fault->site, "error", fault->message);
    else
        text_format(&out, "error: %s", fault->message);
    text_format(&out, "\nin kernel %s, block (%u, %u, %u)", worker->program->routines.items[0].function->name, block[0],
                block[1], block[2]);
    if (fault->thread)
        text_format(&out, ", thread (%u, %u, %u)", fault->thread->tid[0], fault->thread->tid[1], fault->thread->tid[2]);
    if (fault->other_site) {
        text_add(&out, "\n");
        describe_site(&out, worker->program, fault->other_site, "note", fault->note);
    }
    worker->launch->message = strdup(out.chars);
}

/* The lowest block's is kept, so that the message does not depend on timing. */
void record_fault(const Fault *fault)
{
    SimLaunch *launch = fault->block->worker->launch;
    Job job = {0};

    pthread_mutex_lock(&launch->failure_lock);
    if (!launch->has_failed || fault->block->number < launch->failed_block) {
        free(launch->message);
        launch->message = NULL;
        launch->failed_block = fault->block->number;
        launch->fault = fault->kind;
        job_run(&job, write_message, (void *)fault);
        launch->has_failed = true;
    }
    pthread_mutex_unlock(&launch->failure_lock);
    job_free(&job);
}

void raise_fault(const Fault *fault)
{
    record_fault(fault);
    longjmp(fault->block->worker->escape, 1);
}

void fault_at(const Resident *r, const Thread *t, const Site *site, eft_fault kind, const char *format, ...)
{
    char message[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    raise_fault(&(Fault){kind, r, t, site, message});
}
