"""On a machine with no GPU, gives a program that asks PyTorch for "cuda" the CPU instead.

Imported only once the program is seen to name CUDA. A torch function mode rewrites the device of each call, which
leaves PyTorch's functions the objects that its own tables know. The rest of torch.cuda is replaced name by name, except
to PyTorch itself, whose optimizers, compiler and autocast must go on seeing that there is no GPU.
"""

import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from types import SimpleNamespace
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ._alias import is_programs_own, kernel_packages, package_of
from ._library import open_device
from .backends.compiler import GPUTarget
from .runtime.driver import CPU_SHARED_MEMORY, REGISTERS, WARP_SIZE, active

# An A100's: it has bfloat16, and nothing that needs code of its own.
CAPABILITY = 8, 0

_TAKE_A_DEVICE = {torch.Tensor.to, torch.device, torch._C._nn._parse_to}


@cache
def _announce() -> None:
    print('eft: there is no NVIDIA GPU, so PyTorch\'s "cuda" tensors are on the CPU', file=sys.stderr)


def _moved(device: object) -> object:
    kind = device.type if isinstance(device, torch.device) else device
    if type(device) is int or (isinstance(kind, str) and kind.partition(":")[0] == "cuda"):
        _announce()
        return "cpu"
    return device


class _OnCpu(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.cuda:
            _announce()
            return args[0]
        if func is torch.Tensor.pin_memory or func is torch.Tensor.record_stream:
            return args[0]
        if kwargs and "device" in kwargs:
            kwargs = kwargs | {"device": _moved(kwargs["device"])}
        if kwargs and kwargs.get("pin_memory"):
            kwargs = kwargs | {"pin_memory": False}
        if func is torch.device:
            kind = args[0] if args else (kwargs or {}).get("type")
            if _moved(kind) is not kind:
                return func("cpu")
        elif func in _TAKE_A_DEVICE:
            at = func is torch.Tensor.to
            args = (*args[:at], *map(_moved, args[at : at + 1]), *args[at + 1 :])
        return func(*args, **kwargs or {})


class _Event:
    """Work on the CPU is done when its call returns, so an event is a reading of the clock."""

    def __init__(self, *args: object, **keywords: object) -> None:
        self._seconds = 0.0

    def record(self, stream: object = None) -> None:
        self._seconds = time.perf_counter()

    def elapsed_time(self, end: "_Event") -> float:
        return 1e3 * (end._seconds - self._seconds)

    def query(self) -> bool:
        return True

    def synchronize(self, *others: object) -> None:
        pass

    wait = synchronize


class _Stream(nullcontext[None]):
    cuda_stream = 0
    device = torch.device("cpu")

    def __init__(self, *args: object, **keywords: object) -> None:
        super().__init__()

    def record_event(self, event: _Event | None = None) -> _Event:
        event = event or _Event()
        event.record()
        return event

    def query(self) -> bool:
        return True

    def synchronize(self, *others: object) -> None:
        pass

    wait_event = wait_stream = synchronize


def _answer(value: object) -> Callable[..., object]:
    return lambda *args, **keywords: value


def _stand_ins() -> dict[str, Any]:
    info = open_device("cpu").info
    name, stream = info.name.decode(), _Stream()
    properties = SimpleNamespace(
        name=name,
        major=CAPABILITY[0],
        minor=CAPABILITY[1],
        multi_processor_count=info.multiprocessors,
        total_memory=info.memory,
        shared_memory_per_block=48 << 10,
        shared_memory_per_block_optin=CPU_SHARED_MEMORY,
        shared_memory_per_multiprocessor=CPU_SHARED_MEMORY,
        max_threads_per_multi_processor=2048,
        regs_per_multiprocessor=REGISTERS,
        warp_size=WARP_SIZE,
    )
    idle = "synchronize set_device set_stream empty_cache init reset_peak_memory_stats reset_max_memory_allocated"
    usage = "memory_allocated max_memory_allocated memory_reserved max_memory_reserved"
    return {
        **dict.fromkeys(idle.split(), _answer(None)),
        **dict.fromkeys(["current_device", *usage.split()], _answer(0)),
        **dict.fromkeys(["Stream", "stream", "device", "device_of"], _Stream),
        **dict.fromkeys(["current_stream", "default_stream"], _answer(stream)),
        **dict.fromkeys(["manual_seed", "manual_seed_all"], torch.default_generator.manual_seed),
        "Event": _Event,
        "get_device_name": _answer(name),
        "get_device_capability": _answer(CAPABILITY),
        "get_device_properties": _answer(properties),
        "is_bf16_supported": _answer(True),
        "is_current_stream_capturing": _answer(False),
        "mem_get_info": lambda device=None: (os.sysconf("SC_AVPHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), info.memory),
    }


def _is_not_torch(namespace: dict[str, object]) -> bool:
    return package_of(namespace) != "torch"


def _wants_a_gpu(namespace: dict[str, object]) -> bool:
    """Any other library that asks whether there is one has a way to do without."""
    return is_programs_own(namespace) or package_of(namespace) in kernel_packages


def _by_asker(home: object, name: str, stand_in: object, is_told: Callable[[dict[str, object]], bool]) -> property:
    """An attribute for the module `home`, which is the stand-in for the code that `is_told` accepts."""

    def get(module: object) -> object:
        is_replaced = vars(module)[name] is not real
        return stand_in if is_told(sys._getframe(1).f_globals) and not is_replaced else vars(module)[name]

    real = vars(home)[name]
    return property(get, lambda module, value: vars(module).update({name: real if value is stand_in else value}))


def _replace(home: object, stand_ins: dict[str, object], is_told: Callable[[dict[str, object]], bool]) -> None:
    attributes = {name: _by_asker(home, name, stand_in, is_told) for name, stand_in in stand_ins.items()}
    home.__class__ = type("module", (type(home),), attributes)


def _replace_torch_cuda() -> None:
    _replace(torch.cuda, _stand_ins(), _is_not_torch)
    _replace(torch.cuda, {"is_available": _answer(True), "device_count": _answer(1)}, _wants_a_gpu)
    _replace(torch, {"Generator": _GeneratorType("Generator", (), {})}, _wants_a_gpu)
    torch.Tensor.is_cuda = property(lambda tensor: tensor.is_cpu and _is_not_torch(sys._getframe(1).f_globals))


class _GeneratorType(type):
    """torch.Generator's constructor goes through no mode."""

    real = torch.Generator

    def __call__(cls, device: Any = "cpu") -> Any:
        return cls.real(_moved(device))

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, cls.real)


def _keep_mode_everywhere() -> None:
    """A mode belongs to one thread, and is off inside any call that it handles, as a backward pass is."""
    run_backward = torch.autograd._engine_run_backward

    def run_backward_on_cpu(*args: object, **keywords: object) -> object:
        with _OnCpu():
            return run_backward(*args, **keywords)

    def enter_in_new_thread(*event: object) -> None:
        sys.setprofile(None)
        _OnCpu().__enter__()

    torch.autograd._engine_run_backward = run_backward_on_cpu
    threading.setprofile(enter_in_new_thread)


def _replace_target() -> None:
    real, claimed = active.get_current_target, GPUTarget("cuda", 10 * CAPABILITY[0] + CAPABILITY[1], WARP_SIZE)
    vars(active).update(get_current_target=lambda: claimed if is_programs_own(sys._getframe(1).f_globals) else real())


def begin() -> None:
    _replace_target()
    _replace_torch_cuda()
    _keep_mode_everywhere()
    _OnCpu().__enter__()
