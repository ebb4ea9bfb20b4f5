"""The calls of eft.h that only tuning and timing need. They are made without the interpreter's lock."""

import ctypes
from ctypes import POINTER, byref, c_bool, c_char_p, c_double, c_int, c_size_t, c_uint8, c_void_p
from functools import cache

from . import _eft

_library = ctypes.CDLL(_eft.__file__)
_library.eft_cache_folder.restype = c_char_p


class DeviceInfo(ctypes.Structure):
    _fields_ = [
        ("kind", c_int),
        ("index", c_int),
        ("name", c_char_p),
        ("target", c_char_p),
        ("capability", c_int),
        ("multiprocessors", c_int),
        ("memory", c_size_t),
        ("shared_memory", c_size_t),
    ]


_library.eft_device_describe.restype = POINTER(DeviceInfo)


class MemoryInfo(ctypes.Structure):
    _fields_ = [("kind", c_int), ("start", c_void_p), ("size", c_size_t)]


def _call(function: str, *arguments: object) -> None:
    _eft.check_status(getattr(_library, "eft_" + function)(*arguments))


def load_variant(variant: int) -> None:
    _call("variant_load", c_void_p(variant))


def cache_folder() -> str | None:
    folder: bytes | None = _library.eft_cache_folder()
    return folder.decode(errors="surrogateescape") if folder else None


def write_note(key: str, text: str) -> None:
    _call("note_write", key.encode(errors="replace"), text.encode())


def read_note(key: str) -> str | None:
    text = ctypes.create_string_buffer(1 << 16)
    status = _library.eft_note_read(key.encode(errors="replace"), text, c_size_t(len(text)))
    return None if status else text.value.decode()


class Device:
    """Addresses and streams are integers here."""

    def __init__(self, name: str | None) -> None:
        self._handle = c_void_p()
        _call("device_open", name and name.encode(), byref(self._handle))
        self.info: DeviceInfo = _library.eft_device_describe(self._handle).contents
        self.kind = ("cpu", "cuda", "sim")[self.info.kind]

    def synchronize(self) -> None:
        _call("device_synchronize", self._handle)

    def is_capturing(self, stream: int) -> bool:
        answer = c_bool()
        _call("stream_is_capturing", self._handle, c_void_p(stream), byref(answer))
        return answer.value

    def holds(self, address: int) -> bool:
        return not _library.eft_memory_describe(self._handle, c_void_p(address), byref(MemoryInfo()))

    def allocate(self, size: int) -> int:
        memory = c_void_p()
        _call("allocate", self._handle, 0, c_size_t(size), byref(memory))
        return memory.value or 0

    def free(self, memory: int) -> None:
        _call("free", self._handle, c_void_p(memory))

    def copy(self, stream: int, target: int, source: int, size: int) -> None:
        _call("copy", self._handle, c_void_p(stream), c_void_p(target), c_void_p(source), c_size_t(size))

    def zero(self, stream: int, memory: int, size: int) -> None:
        _call("fill", self._handle, c_void_p(stream), c_void_p(memory), c_uint8(0), c_size_t(size))

    def create_event(self) -> c_void_p:
        event = c_void_p()
        _call("event_create", self._handle, byref(event))
        return event

    def destroy_event(self, event: c_void_p) -> None:
        _call("event_destroy", self._handle, event)

    def record(self, event: c_void_p, stream: int) -> None:
        _call("event_record", self._handle, event, c_void_p(stream))

    def seconds_between(self, start: c_void_p, end: c_void_p) -> float:
        seconds = c_double()
        _call("event_synchronize", self._handle, end)
        _call("event_seconds", self._handle, start, end, byref(seconds))
        return seconds.value


@cache
def open_device(name: str) -> Device:
    return Device(name)
