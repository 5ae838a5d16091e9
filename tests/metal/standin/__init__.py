"""A stand-in for the one library that needs a Mac: TVM's Metal module and device.

TVM's own runtime still allocates and copies, in host memory. Modules are read from the bytes that
a Mac would load, and g++ compiles their kernels. That checks our logic, not Apple's compiler.
"""

import ctypes
import io
import re
import struct
import subprocess
from itertools import cycle
from pathlib import Path
from tempfile import mkdtemp

from tvmkern.runtime.metal.driver import Driver

HERE = Path(__file__).parent
MAX_BUFFERS, MAX_INTEGER_BYTES, MAX_THREADGROUP_BYTES, MAX_THREADS = 31, 4096, 32 * 1024, 256
_POINTER, _INT64 = (3, 64, 1), (0, 64, 1)
_STRICT = ["-std=c++14", "-Werror=long-long", "-Werror=double-promotion", "-Werror=vla"]
_CHECKED = ["-O0", "-fsanitize=bounds,alignment"]
_SHARED = re.compile(r"^( *)threadgroup (\w+) (\w+)\[(\d+)\];", re.MULTILINE)


class StandinDriver(Driver):
    device_type, libraries = "cpu", ("libtvm_runtime.so",)
    has_failed = False
    """As in TVM's Metal stream: once set, launches are dropped and copies fail, until a reset."""

    def __init__(self, folder, options=_CHECKED):
        super().__init__()
        self.folder, self.options = folder, options
        self.scheduler = _compile(HERE / "threadgroups.cc", folder, "-O2", "-U_FORTIFY_SOURCE")
        self.dispatch = ctypes.CDLL(self.scheduler).standin_dispatch
        self.dispatch.restype = ctypes.c_char_p
        self._ffi.register_global_func("ffi.Module.load_from_bytes.cpu", parse, override=True)
        self._ffi.register_global_func("cpu.ResetGlobalState", self._reset, override=True)

    def _reset(self):
        self.has_failed = False

    def _call(self, name, *arguments):
        if self.has_failed and ("Copy" in name or "Sync" in name):
            with self._calling():
                raise RuntimeError("GPUError: Caused GPU Timeout Error")
        return super()._call(name, *arguments)

    def _copy_words(self, buffer, offset, host, up):
        assert not host.size or offset % 4 == host.size % 4 == 0
        super()._copy_words(buffer, offset, host, up)

    def function(self, module, entry):
        with self._calling():
            return self._ffi.convert(Function(self, entry, *module[entry]))


def parse(code):
    """Each entry's source and number of buffers and integers, read as TVM's runtime reads them."""
    stream = io.BytesIO(code)

    def fields(layout):
        return struct.unpack(layout, stream.read(struct.calcsize(layout)))

    def many(read):
        return [read() for _ in range(*fields("<Q"))]

    def text():
        return stream.read(*fields("<Q")).decode()

    def signature():
        key, name, types = text(), text(), many(lambda: fields("<BBH"))
        buffers, integers = types.count(_POINTER), types.count(_INT64)
        assert (key, types) == (name, [_POINTER] * buffers + [_INT64] * integers)
        assert many(text) == ["blockIdx.x", "threadIdx.x"]
        many(lambda: fields("<i"))
        return name, (buffers, integers)

    assert text() == "metal"
    signatures, sources = dict(many(signature)), dict(many(lambda: (text(), text())))
    assert not stream.read()
    return {name: (sources[name], *counts) for name, counts in signatures.items()}


def as_cpp(entry, source, buffers, integers):
    """The kernel, with assertions of Metal's limits and a function that runs one of its threads."""
    assert buffers + 1 <= MAX_BUFFERS
    assert 8 * integers <= MAX_INTEGER_BYTES
    assert re.findall(r"\[\[ buffer\((\d+)\)", source) == [str(i) for i in range(buffers + 1)]
    arrays = _SHARED.findall(source)
    assert all(indent == "  " for indent, *_ in arrays), "not at the kernel's own scope"
    shared = "".join(
        f" + (sizeof({kind}) * {count} + 15) / 16 * 16" for _, kind, _, count in arrays
    )
    arguments = "".join(f"StandinBuffer{{buffers[{i}]}}, " for i in range(buffers))
    return _SHARED.sub(r"static \g<0> standin_spoil(\3, sizeof \3);", source) + (
        f'static_assert(0{shared} <= {MAX_THREADGROUP_BYTES}, "too much threadgroup memory");\n'
        f'static_assert(sizeof({entry}_args_t) == {8 * integers}, "integers do not match");\n'
        'extern "C" void run(void** buffers, void* integers, uint group, uint member) {\n'
        f"  {entry}({arguments}*({entry}_args_t*)integers, group, member);\n}}\n"
    )


def compiler(*arguments):
    command = ["g++", *_STRICT, "-Wno-attributes", "-I", HERE, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)


def _compile(file, folder, *options):
    library = str(Path(mkdtemp(dir=folder), "library.so"))
    compiler("-shared", "-fPIC", "-pipe", "-fno-exceptions", "-o", library, file, *options)
    return library


class Function:
    """Successive launches run threads in opposite orders, so that a race changes the result."""

    def __init__(self, driver, entry, source, buffers, integers):
        file = Path(mkdtemp(dir=driver.folder), f"{entry}.cc")
        file.write_text(as_cpp(entry, source, buffers, integers))
        linked = ["-nostdlib", driver.scheduler, "-lgcc", "-lm", "-lc"]
        self._run = ctypes.CDLL(_compile(file, driver.folder, *driver.options, *linked)).run
        self._dispatch, self._buffers, self._integers = driver.dispatch, buffers, integers
        self._driver, self._backwards = driver, cycle([False, True])

    def __call__(self, *arguments):
        if self._driver.has_failed:
            return
        *arguments, groups, threads = arguments
        assert 0 < groups < 2**31
        assert 0 < threads <= MAX_THREADS
        buffers = (ctypes.c_void_p * self._buffers)(*arguments[: self._buffers])
        integers = struct.pack(f"{self._integers}q", *arguments[self._buffers :])
        backwards = next(self._backwards)
        if fault := self._dispatch(self._run, buffers, integers, groups, threads, backwards):
            raise RuntimeError(fault.decode())
