"""Times work on a device, for the autotuner and for `testing`."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from ctypes import c_void_p
from time import perf_counter

from ._library import Device

# A few times any GPU's L2 cache. Clearing it also keeps the GPU busy for longer than a launch takes the host, so the
# kernel is already queued when its first event is reached.
FLUSH_BYTES = 256 << 20

Work = Callable[[], object]


def nothing() -> None:
    pass


class Stopwatch(ExitStack):
    """On a GPU it uses events on `stream`, and starts each run with a cold L2 cache. Elsewhere it reads the clock."""

    def __init__(self, device: Device, stream: int) -> None:
        super().__init__()
        self._device, self._stream = device, stream
        self._events: list[c_void_p] = []
        self._flush = 0
        if device.kind == "cuda":
            with suppress(MemoryError):  # times with a warm cache are better than none
                self._flush = device.allocate(FLUSH_BYTES)
                self.callback(device.free, self._flush)

    def _event(self, index: int) -> c_void_p:
        if index == len(self._events):
            self._events.append(self._device.create_event())
            self.callback(self._device.destroy_event, self._events[index])
        return self._events[index]

    def seconds(self, runs: Iterable[tuple[Work, Work, Work]]) -> list[float]:
        """Each run is (before, work, after), of which only the middle is timed."""
        return self._seconds_on_gpu(runs) if self._device.kind == "cuda" else self._seconds_on_host(runs)

    def _seconds_on_host(self, runs: Iterable[tuple[Work, Work, Work]]) -> list[float]:
        times = []
        for before, work, after in runs:
            before()
            start = perf_counter()
            work()
            times.append(perf_counter() - start)
            after()
        return times

    def _seconds_on_gpu(self, runs: Iterable[tuple[Work, Work, Work]]) -> list[float]:
        device, stream, pairs = self._device, self._stream, []
        for index, (before, work, after) in enumerate(runs):
            start, end = self._event(2 * index), self._event(2 * index + 1)
            before()
            if self._flush:
                device.zero(stream, self._flush, FLUSH_BYTES)
            device.record(start, stream)
            work()
            device.record(end, stream)
            after()
            pairs.append((start, end))
        return [device.seconds_between(start, end) for start, end in pairs]
