"""A contender's process: `worker.py cuda|opencl|host [LIBRARY]`.

Each line of standard input is a JSON list that names a method of `Worker` and its arguments. Each result is
a line of standard output.
"""

import ctypes
import importlib
import json
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from cases import Argument, Array, Shape, three_axes


class Device(Protocol):
    def build(self, code: str, kernel: str) -> Any: ...
    def allocate(self, like: Array) -> Any: ...
    def free(self, buffer: Any) -> None: ...
    def write(self, buffer: Any, array: Array) -> None: ...
    def read(self, buffer: Any, array: Array) -> None: ...
    def launcher(self, kernel: Any, grid: Shape, block: Shape, values: list[Any]) -> Callable[[], None]:
        """A function that launches the kernel and waits for it."""


def pointers_to(values: list[Any]) -> Any:
    return (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))


class Cuda:
    """The driver API."""

    def __init__(self, library: str) -> None:
        self.library = ctypes.CDLL(library)
        context = ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)

    def call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self.library, name)(*arguments):
            raise RuntimeError(f"{name} returned {status}")

    def build(self, code: str, kernel: str) -> Any:
        module, function = ctypes.c_void_p(), ctypes.c_void_p()
        self.call("cuModuleLoadData", ctypes.byref(module), code.encode())
        self.call("cuModuleGetFunction", ctypes.byref(function), module, kernel.encode())
        return function

    def allocate(self, like: Array) -> Any:
        address = ctypes.c_uint64()
        self.call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(like.nbytes))
        return address

    def free(self, buffer: Any) -> None:
        self.call("cuMemFree_v2", buffer)

    def write(self, buffer: Any, array: Array) -> None:
        self.call("cuMemcpyHtoD_v2", buffer, array.ctypes, ctypes.c_size_t(array.nbytes))

    def read(self, buffer: Any, array: Array) -> None:
        self.call("cuMemcpyDtoH_v2", array.ctypes, buffer, ctypes.c_size_t(array.nbytes))

    def launcher(self, kernel: Any, grid: Shape, block: Shape, values: list[Any]) -> Callable[[], None]:
        # Converted once: ctypes would take longer over a call than an empty launch takes.
        numbers = [ctypes.c_uint.from_param(number) for number in (*grid, *block, 0)]
        arguments = (kernel, *numbers, None, pointers_to(values), None)
        start, wait = self.library.cuLaunchKernel, self.library.cuCtxSynchronize

        def launch() -> None:
            if status := start(*arguments) or wait():
                raise RuntimeError(f"a launch returned {status}")

        return launch

    def time_in_streams(self, count: int, launches: int) -> float:
        """The processor time of an empty launch, when all are dealt to the streams before any may run."""
        kernel = self.build(".version 8.0 .target sm_80 .address_size 64 .entry empty() { ret; }", "empty")
        self.launcher(kernel, (1, 1, 1), (1, 1, 1), [])()
        streams = [ctypes.c_void_p() for _ in range(count)]
        for stream in streams:
            self.call("cuStreamCreate", ctypes.byref(stream), 0)
        all_queued = threading.Event()
        hold = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: all_queued.wait())
        self.call("cuLaunchHostFunc", None, hold, None)
        start = time.process_time()
        for index in range(launches):
            self.call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, streams[index % count], None, None)
        all_queued.set()
        self.call("cuCtxSynchronize")
        return (time.process_time() - start) / launches


class OpenCl:
    """The one OpenCL runtime that this Python's environment holds."""

    def __init__(self) -> None:
        self.cl = importlib.import_module("pyopencl")
        (platform,) = self.cl.get_platforms()
        self.context = self.cl.Context(platform.get_devices())
        self.queue = self.cl.CommandQueue(self.context)

    def build(self, code: str, kernel: str) -> Any:
        # The bare classes leave out pyopencl's cache and its generated Python, which would count as compiling.
        program = self.cl._cl._Program(self.context, code)
        program._build(options=b"-w")
        return program, kernel

    def allocate(self, like: Array) -> Any:
        return self.cl.Buffer(self.context, self.cl.mem_flags.READ_WRITE, like.nbytes)

    def free(self, buffer: Any) -> None:
        buffer.release()

    def write(self, buffer: Any, array: Array) -> None:
        self.cl.enqueue_copy(self.queue, buffer, array)

    def read(self, buffer: Any, array: Array) -> None:
        self.cl.enqueue_copy(self.queue, array, buffer)

    def launcher(self, kernel: Any, grid: Shape, block: Shape, values: list[Any]) -> Callable[[], None]:
        function = self.cl.Kernel(*kernel)
        for index, value in enumerate(values):
            function.set_arg(index, value if isinstance(value, self.cl.Buffer) else bytes(value))
        size = tuple(blocks * threads for blocks, threads in zip(grid, block, strict=True))

        def launch() -> None:
            self.cl.enqueue_nd_range_kernel(self.queue, function, size, block).wait()

        return launch


class Host:
    """The library built from host.cpp or intrinsics.cpp. Its buffers start on cache lines."""

    def __init__(self, library: str) -> None:
        self.library = ctypes.CDLL(library)
        self.arrays: dict[int, Array] = {}

    def build(self, code: str, kernel: str) -> Any:
        return getattr(self.library, f"host_{kernel}")

    def allocate(self, like: Array) -> Any:
        raw = np.empty(like.nbytes + 64, np.uint8)
        array = raw[-raw.ctypes.data % 64 :][: like.nbytes].view(like.dtype)
        self.arrays[array.ctypes.data] = array
        return ctypes.c_uint64(array.ctypes.data)

    def free(self, buffer: Any) -> None:
        del self.arrays[buffer.value]

    def write(self, buffer: Any, array: Array) -> None:
        self.arrays[buffer.value][:] = array

    def read(self, buffer: Any, array: Array) -> None:
        array[:] = self.arrays[buffer.value]

    def launcher(self, kernel: Any, grid: Shape, block: Shape, values: list[Any]) -> Callable[[], None]:
        shapes, arguments = (ctypes.c_uint * 6)(*grid, *block), pointers_to(values)
        return lambda: kernel(shapes, arguments)


def seconds(action: Callable[[], None]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def wrong_elements(actual: Array, expected: Array) -> int:
    if np.array_equal(actual, expected):
        return 0
    if expected.dtype.kind != "f":
        return int(np.count_nonzero(actual != expected))
    # Contenders differ in where they fuse multiplications, and in their maths libraries.
    close = np.isclose(actual, expected, rtol=1e-4, atol=1e-5 * float(np.abs(expected).max()))
    return int(np.count_nonzero(~close))


def memory_status(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


class Worker:
    def __init__(self, open_device: Callable[[], Device]) -> None:
        self.resident_at_start = memory_status("VmRSS")
        self.device = open_device()
        self.values: list[Any] = []
        self.buffers: dict[int, tuple[Any, Array]] = {}
        self.launches: list[Callable[[], None]] = []

    def load(self, arguments: list[int | float | str]) -> None:
        """Replaces the arguments, and forgets the kernels. A string is the path of an array."""
        for buffer, _ in self.buffers.values():
            self.device.free(buffer)
        self.values, self.buffers, self.launches = [], {}, []
        for index, argument in enumerate(arguments):
            value: Argument = np.load(argument, mmap_mode="r") if isinstance(argument, str) else argument
            if isinstance(value, np.ndarray):
                self.buffers[index] = (self.device.allocate(value), value)
                self.values.append(self.buffers[index][0])
            else:
                self.values.append(ctypes.c_int(value) if isinstance(value, int) else ctypes.c_float(value))
        self.restore()

    def restore(self) -> None:
        for buffer, initial in self.buffers.values():
            self.device.write(buffer, initial)

    def add(self, code: str, name: str, grid: Shape, block: Shape) -> None:
        kernel = self.device.build(code, name)
        self.launches.append(self.device.launcher(kernel, three_axes(grid), three_axes(block), self.values))

    def first_launch(self, code: str, name: str, grid: Shape, block: Shape) -> float:
        """Adds a form of the kernel. Returns the time to load it, compile it and run it once."""
        start = time.perf_counter()
        self.add(code, name, grid, block)
        self.launches[-1]()
        return time.perf_counter() - start

    def heat(self, form: int, duration: float) -> None:
        end = time.perf_counter() + duration
        while time.perf_counter() < end:
            self.launches[form]()

    def time(self, form: int) -> float:
        return seconds(self.launches[form])

    def mean_time(self, count: int) -> float:
        return sum(self.time(0) for _ in range(count)) / count

    def time_in_streams(self, count: int, launches: int) -> float:
        assert isinstance(self.device, Cuda)
        return self.device.time_in_streams(count, launches)

    def outputs(self, form: int) -> Iterator[tuple[int, Array]]:
        """Runs on the initial contents, and reads each buffer."""
        self.restore()
        self.launches[form]()
        for index, (buffer, initial) in self.buffers.items():
            result = np.empty_like(initial, subok=False)
            self.device.read(buffer, result)
            yield index, result

    def save(self, name: str, grid: Shape, block: Shape, folder: str) -> None:
        """Writes what the host's version of a kernel makes of each buffer."""
        self.add("", name, grid, block)
        for index, result in self.outputs(-1):
            np.save(f"{folder}/expected{index}.npy", result)

    def wrong_share(self, form: int, folder: str) -> float:
        """The largest share of a buffer that differs from what another worker has saved."""
        return max(
            wrong_elements(result, np.load(f"{folder}/expected{index}.npy", mmap_mode="r")) / result.size
            for index, result in self.outputs(form)
        )

    def peak_growth(self) -> int:
        """How many bytes the process has grown by, at its peak, since before it opened the device."""
        return memory_status("VmHWM") - self.resident_at_start


def main() -> None:
    devices: dict[str, Callable[..., Device]] = {"cuda": Cuda, "opencl": OpenCl, "host": Host}
    worker = Worker(lambda: devices[sys.argv[1]](*sys.argv[2:]))
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(worker, method)(*arguments)), flush=True)


if __name__ == "__main__":
    main()
