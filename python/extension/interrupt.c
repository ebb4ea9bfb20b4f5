/* Ctrl-C during a launch on the CPU or the sim. Python's C handler only notes the signal, so it is wrapped in one that
 * also ends the launch. That happens only while Ctrl-C means KeyboardInterrupt: a program with a handler of its own
 * expects to carry on, with whole results. signal.signal() removes the wrapper, so it is checked before long work. */
#include "extension.h"

#include <signal.h>
#include <unistd.h>

static void (*pythons_handler)(int);

static void on_interrupt(int number)
{
    pythons_handler(number);
    if (gettid() == getpid()) /* only the main thread raises KeyboardInterrupt */
        eft_interrupt();
}

static bool raises_keyboard_interrupt(void)
{
    OWNED get = loaded_attribute("_signal", "getsignal");
    OWNED standard = loaded_attribute("_signal", "default_int_handler");
    OWNED handler = get ? PyObject_CallFunction(get, "i", SIGINT) : NULL;

    PyErr_Clear();
    return handler && handler == standard;
}

void watch_for_interrupts(void)
{
    struct sigaction action;

    sigaction(SIGINT, NULL, &action);
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN || action.sa_flags & SA_SIGINFO)
        return;
    /* Any later handler may call the wrapper, so wrapping it could make a cycle. */
    if ((pythons_handler && action.sa_handler != pythons_handler) || PyErr_Occurred() || !raises_keyboard_interrupt())
        return;
    pythons_handler = action.sa_handler;
    action.sa_handler = on_interrupt;
    sigaction(SIGINT, &action, NULL);
}
