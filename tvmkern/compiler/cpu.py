"""The CPU: LLVM's object file, linked here into one position-independent image.

Kernels refer to nothing but their own constants, `memset`, `memcpy`, `memmove` and Windows' stack
probe. Resolving that much is simple enough to spare users a C toolchain, and cross-builds a
cross-linker.
"""

from __future__ import annotations

import struct
import tempfile
from pathlib import Path

import tvm
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection

from ..store.targets import Target
from .codegen import Functions, Generated, generate_with_tvm

LIBC = ("memset", "memcpy", "memmove")
"""The image starts with one 8-byte slot for each, which the loader fills."""
STACK_PROBE = "__chkstk"
"""It has the next slot. Windows grows a stack only if a large frame's pages are touched in turn."""
_WINDOWS_TRIPLE = "x86_64-pc-windows-elf"
"""Windows' calling convention and stack probes, in the object format that `_link` reads."""


def generate(functions: Functions, target: tvm.target.Target, arch: str) -> Generated:
    imports: tuple[str, ...] = LIBC
    if Target("cpu", arch).is_for_windows:
        imports += (STACK_PROBE,)
        target = tvm.target.Target({**target.export(), "mtriple": _WINDOWS_TRIPLE})
        functions = {name: each.with_attr("target", target) for name, each in functions.items()}
    built = generate_with_tvm(functions, target)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "module.o")
        built.write_to_file(str(path))
        with path.open("rb") as file:
            image, symbols = _link(ELFFile(file), imports, arm=arch == "aarch64")
    placement = {name: {"offset": symbols[name]} for name in functions}
    return Generated(bytes(image), built.inspect_source("ll"), placement)


def _link(elf: ELFFile, imports: tuple[str, ...], arm: bool) -> tuple[bytearray, dict[str, int]]:
    image, named = bytearray(8 * len(imports)), {}
    for slot, name in enumerate(imports):
        named[name] = len(image)
        distance = 8 * slot - len(image)
        if arm:  # ldr x16, slot; br x16
            image += struct.pack("<II", 0x58000010 | (distance // 4 & 0x7FFFF) << 5, 0xD61F0200)
        else:  # jmp [rip + slot]
            image += struct.pack("<2si2x", b"\xff\x25", distance - 6)

    starts = {}
    for index, section in enumerate(elf.iter_sections()):
        if section["sh_flags"] & SH_FLAGS.SHF_ALLOC:
            image += bytes(-len(image) % max(section["sh_addralign"], 64))
            starts[index] = len(image)
            image += section.data()

    symbols = list(elf.get_section_by_name(".symtab").iter_symbols())
    places = [
        starts[s["st_shndx"]] + s["st_value"] if s["st_shndx"] in starts else None for s in symbols
    ]
    named |= {s.name: place for s, place in zip(symbols, places, strict=True) if place is not None}
    for section in elf.iter_sections():
        if isinstance(section, RelocationSection) and section["sh_info"] in starts:
            for entry in section.iter_relocations():
                index = entry["r_info_sym"]
                base = places[index] or named[symbols[index].name]
                at = starts[section["sh_info"]] + entry["r_offset"]
                (word,) = struct.unpack_from("<I", image, at)
                patched = _relocate(entry["r_info_type"], word, at, base + entry["r_addend"])
                struct.pack_into("<I", image, at, patched & 0xFFFFFFFF)
    return image, named


_LOW_12_BITS = {277: 0, 278: 0, 284: 1, 285: 2, 286: 3, 299: 4}
"""R_AARCH64_ADD_ABS_LO12_NC and R_AARCH64_LDSTn_ABS_LO12_NC, with the shift of each."""


def _relocate(kind: int, word: int, at: int, to: int) -> int:
    """The 32 bits at `at`, made to refer to `to`. The image is loaded on a page boundary."""
    if kind in (2, 4, 261):  # R_X86_64_PC32, R_X86_64_PLT32, R_AARCH64_PREL32
        return to - at
    if kind in (282, 283):  # R_AARCH64_JUMP26, R_AARCH64_CALL26
        return word | ((to - at) >> 2 & 0x3FFFFFF)
    if kind == 275:  # R_AARCH64_ADR_PREL_PG_HI21
        pages = (to >> 12) - (at >> 12)
        return word | (pages & 3) << 29 | (pages >> 2 & 0x7FFFF) << 5
    if kind in _LOW_12_BITS:
        return word | (to & 0xFFF) >> _LOW_12_BITS[kind] << 10
    raise NotImplementedError(f"relocation type {kind}")
