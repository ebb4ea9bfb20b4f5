"""Runs PTX on the sim or a GPU through eft.h, with NumPy arrays for arguments."""

import ctypes
import functools
import tempfile
from ctypes import byref, c_bool, c_char_p, c_int, c_size_t, c_uint8, c_uint32, c_void_p
from pathlib import Path

import numpy as np

import toolkit

STATUSES = "ok not_ready not_found bad_argument compile_error kernel_fault out_of_memory out_of_resources device tool"
FAULTS = "other address alignment assert trap deadlock"
DEVICE, PINNED, MANAGED = range(3)
PRINT = ctypes.CFUNCTYPE(None, c_void_p, c_size_t)


class Array(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("storage", c_void_p),
        ("storage_size", c_size_t),
        ("element", c_uint8 * 2),
        ("read_only", c_bool),
    )


class Config(ctypes.Structure):
    _fields_ = (
        ("stream", c_void_p),
        ("grid", c_uint32 * 3),
        ("block", c_uint32 * 3),
        ("shared", c_size_t),
        ("host_arrays", ctypes.POINTER(Array)),
        ("host_array_count", c_size_t),
        ("print", PRINT),
        ("cooperative", c_bool),
    )


class Info(ctypes.Structure):
    _fields_ = (("kind", c_int), ("index", c_int), ("name", c_char_p), ("target", c_char_p), ("capability", c_int))


class Failure(Exception):
    def __init__(self, status, message, fault):
        super().__init__(message)
        self.status, self.fault = status, fault


@functools.cache
def library():
    eft = ctypes.CDLL(str(toolkit.package() / "lib/libeft.so"))
    eft.eft_error_message.restype = c_char_p
    eft.eft_device_describe.restype = ctypes.POINTER(Info)
    return eft


class Device:
    def __init__(self, name):
        self.name = toolkit.need_device(name)
        self.handle = c_void_p()
        assert library().eft_device_open(name.encode(), byref(self.handle)) == 0

    def call(self, function, *arguments):
        if status := getattr(library(), f"eft_{function}")(*arguments):
            message = library().eft_error_message().decode(errors="replace")
            raise Failure(STATUSES.split()[status], message, FAULTS.split()[library().eft_device_fault(self.handle)])

    def capability(self):
        return library().eft_device_describe(self.handle).contents.capability

    def allocate(self, size, kind=DEVICE):
        pointer = c_void_p()
        self.call("allocate", self.handle, c_int(kind), c_size_t(size), byref(pointer))
        return pointer

    def free(self, pointer):
        self.call("free", self.handle, pointer)

    def copy(self, to, source, size):
        self.call("copy", self.handle, None, to, source, c_size_t(size))
        self.call("device_synchronize", self.handle)

    def load(self, text):
        return Module(self, text)


def three(sides):
    return (*np.atleast_1d(sides).tolist(), 1, 1)[:3]


class Module:
    def __init__(self, device, text):
        self.device, self.handle, self.printed = device, c_void_p(), []
        device.call("ptx_create", device.handle, text if isinstance(text, bytes) else text.encode(), byref(self.handle))

    def __del__(self):
        library().eft_ptx_destroy(self.handle)

    def entry(self, name):
        entry = c_void_p()
        self.device.call("ptx_entry", self.handle, name.encode(), byref(entry))
        return entry

    def translate(self, name):
        self.device.call("entry_describe", self.entry(name), ctypes.create_string_buffer(64))

    def variable(self, name):
        address, size = c_void_p(), c_size_t()
        self.device.call("ptx_variable", self.handle, name.encode(), byref(address), byref(size))
        return address, size.value

    def launch(self, name, grid, block, *arguments, shared=0, host_arrays=(), cooperative=False):
        """Arrays are copied to the device and back. Other arguments are NumPy or ctypes scalars, or int32."""
        device, copies, values = self.device, [], []
        for argument in arguments:
            if isinstance(argument, np.ndarray):
                values.append(device.allocate(argument.nbytes))
                copies.append((c_void_p(argument.ctypes.data), values[-1], argument.nbytes))
                device.copy(values[-1], copies[-1][0], argument.nbytes)
            elif isinstance(argument, np.generic):
                values.append(ctypes.create_string_buffer(argument.tobytes()))
            else:
                values.append(c_int(argument) if isinstance(argument, int) else argument)
        extents = [
            Array() if a is None else Array(a.ctypes.data, a.ctypes.data, a.nbytes, read_only=not a.flags.writeable)
            for a in host_arrays
        ]
        collect = PRINT(lambda text, length, printed=self.printed: printed.append(ctypes.string_at(text, length)))
        config = Config(
            None,
            three(grid),
            three(block),
            shared,
            (Array * len(extents))(*extents),
            len(extents),
            collect,
            cooperative,
        )
        pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
        device.call("entry_launch", self.entry(name), byref(config), pointers)
        for host, pointer, size in copies:
            device.copy(host, pointer, size)
            device.free(pointer)


def kernel(body, parameters="out", target="sm_80", before=""):
    """A module with the kernel `k`. Its parameters are pointers, in registers of their names. It has the registers
    %p0, %h0, %r0, %d0 and so on, of 1, 16, 32 and 64 bits; %t and %b hold tid.x and ctaid.x, and %i the index."""
    names = parameters.split()
    return f""".version 8.4
.target {target}
.address_size 64
{before}
.visible .entry k({", ".join(f".param .u64 k_{name}" for name in names)})
{{
.reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<64>, %t, %b, %i; .reg .b64 %d<32>;
{" ".join(f".reg .b64 {name}; ld.param.u64 {name}, [k_{name}];" for name in names)}
mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; mov.u32 %i, %ntid.x; mad.lo.u32 %i, %b, %i, %t;
{body}
}}
"""


@functools.cache
def compile_cuda(source, *flags):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "out.ptx")
        toolkit.output(toolkit.run("nvcc", "-ptx", "-arch=compute_80", "-lineinfo", *flags, source, "-o", path))
        return path.read_text()
