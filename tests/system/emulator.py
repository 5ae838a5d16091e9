"""A device that runs aarch64 modules under qemu, each launch as a tiny static program.

The program is one segment: a page of headers and start-up code, the device's memory, and the
module's image. It calls the entry, and writes the memory to standard output.
"""

import struct
import subprocess
from types import SimpleNamespace

from tvmkern.language import dtypes
from tvmkern.runtime.backend import Backend
from tvmkern.store.module import Pointer
from tvmkern.store.targets import Target

_BASE, _PAGE = 0x400000, 0x10000
_MEMORY = _BASE + _PAGE
_HEADERS = 128
_RET, _SVC = 0xD65F03C0, 0xD4000001

# cbz x2, end; sub x2, x2, 1; strb w1, [x0, x2]; b start
_MEMSET = [0xB4000082, 0xD1000442, 0x38226801, 0x17FFFFFD, _RET]
# cbz x2, end; sub x2, x2, 1; ldrb w3, [x1, x2]; strb w3, [x0, x2]; b start
_COPY_DOWN = [0xB40000A2, 0xD1000442, 0x38626823, 0x38226803, 0x17FFFFFC, _RET]
# mov x4, 0; cmp x4, x2; b.eq end; ldrb w3, [x1, x4]; strb w3, [x0, x4]; add x4, x4, 1; b cmp
_COPY_UP = [
    0xD2800004,
    0xEB02009F,
    0x540000A0,
    0x38646823,
    0x38246803,
    0x91000484,
    0x17FFFFFB,
    _RET,
]
# cmp x0, x1; b.hi down
_MEMMOVE = [0xEB01001F, 0x54000008 | len(_COPY_UP) + 1 << 5, *_COPY_UP, *_COPY_DOWN]


def _set(**registers):
    """movz, then a movk for each further 16 bits."""
    return [
        (0xF2800000 if part else 0xD2800000)
        | part << 21
        | (value >> 16 * part & 0xFFFF) << 5
        | int(name[1:])
        for name, value in registers.items()
        for part in range(4)
    ]


def _program(memory, image, entry, arguments, tasks):
    image_at = _MEMORY + -(-len(memory) // _PAGE) * _PAGE
    code = [
        *_MEMSET,
        *_MEMMOVE,
        *_set(x0=arguments, x1=0, x2=tasks, x3=0, x4=image_at + entry),
        0xD63F0080,  # blr x4
        *_set(x0=1, x1=_MEMORY, x2=len(memory), x8=64),  # write
        _SVC,
        *_set(x0=0, x8=93),  # exit
        _SVC,
    ]
    memset = _BASE + _HEADERS
    memmove = memset + 4 * len(_MEMSET)
    start, size = memmove + 4 * len(_MEMMOVE), image_at + len(image) - _BASE
    headers = struct.pack(
        "<16sHHIQQQIHHH6x", b"\x7fELF\2\1\1", 2, 183, 1, start, 64, 0, 0, 64, 56, 1
    )
    headers += struct.pack("<II6Q8x", 1, 7, 0, _BASE, _BASE, size, size, _PAGE)
    first_page = (headers + struct.pack(f"<{len(code)}I", *code)).ljust(_PAGE, b"\0")
    slots = struct.pack("<3Q", memset, memmove, memmove)
    return first_page + memory.ljust(image_at - _MEMORY, b"\0") + slots + image[len(slots) :]


class Emulator(Backend):
    """Its memory is not the host's, so it takes the place of a kind of GPU."""

    kind, index, name, units, dtypes = "metal", 0, "qemu-aarch64", 1, dtypes.ALL
    targets = (Target("cpu", "aarch64"),)

    def __init__(self, qemu, folder):
        self._qemu, self._file, self._memory = qemu, folder / "launch", bytearray()

    def allocate(self, nbytes, stream):
        address = _MEMORY + len(self._memory)
        self._memory += bytes(nbytes + -nbytes % 256)
        return SimpleNamespace(address=address, stream=0)

    def _at(self, address, nbytes):
        return slice(address - _MEMORY, address - _MEMORY + nbytes)

    def upload(self, address, host, stream):
        self._memory[self._at(address, len(host))] = bytes(host)

    def download(self, host, address, stream):
        host[:] = self._memory[self._at(address, len(host))]

    def synchronize(self):
        """Launches finish before they return."""

    def bind(self, launches, watch):
        def run(addresses, stream):
            scratch, flag = (self.allocate(n, 0).address for n in (launches.scratch_bytes, 4))
            for launch in launches.launches:
                self._launch(launches.module, launch, [*addresses, scratch, flag])
            return watch and any(self._memory[self._at(flag, 4)])

        return run

    def _launch(self, module, launch, addresses):
        words = [
            addresses[a.slot] + a.offset if isinstance(a, Pointer) else a for a in launch.arguments
        ]
        arguments = self.allocate(8 * len(words), 0).address
        self.upload(arguments, struct.pack(f"<{len(words)}q", *words), 0)
        entry = module.entries[launch.entry]["offset"]
        self._file.write_bytes(_program(self._memory, module.code, entry, arguments, launch.tasks))
        self._file.chmod(0o700)
        done = subprocess.run([self._qemu, self._file], stdout=subprocess.PIPE, check=True)
        self._memory = bytearray(done.stdout)
