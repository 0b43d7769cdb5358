"""Machine code, kept for the process and on disk."""

import contextlib
import functools
import gc
import hashlib
import os
import tempfile
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm
import platformdirs
from llvmlite import ir

from ..codegen.target import Target
from .assembly import assemble_all

type Emit = Callable[[str, Target], ir.Module]  # builds a function under a given name

CHECKSUM = hashlib.sha256().digest_size
MOST_FILES = 10_000  # of some 8 kB each

_lock = threading.Lock()
_addresses: dict[tuple[Target, Hashable], int] = {}


def folder() -> Path:
    return Path(os.environ.get("STRIATE_CACHE") or platformdirs.user_cache_dir("striate")) / "kernels"


@functools.cache
def engine_version() -> str:
    """Changes with any line of the engine, and with LLVM."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest() + llvmlite.__version__


@functools.cache
def _linker(target: Target) -> llvm.ExecutionEngine:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.machine())


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def _read(name: str) -> bytes | None:
    """The stored object if it is whole: linking a damaged one would crash the process."""
    with contextlib.suppress(OSError):
        stored = (folder() / name).read_bytes()
        if stored[:CHECKSUM] == _checksum(name, stored[CHECKSUM:]):
            return stored[CHECKSUM:]
    return None


def _write(name: str, code: bytes) -> None:
    with contextlib.suppress(OSError):  # without a cache, the next process compiles again
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder()) as aside:
            Path(aside, name).write_bytes(_checksum(name, code) + code)
            Path(aside, name).replace(folder() / name)


@functools.cache
def _make_room(kernels: Path) -> None:
    """Once in a process that compiles. The older half goes, and with it the kernels of earlier versions."""
    with contextlib.suppress(OSError):
        if len(files := list(kernels.glob("striate_*"))) > MOST_FILES:
            for file in sorted(files, key=lambda it: it.stat().st_mtime)[: -MOST_FILES // 2]:
                file.unlink()


def _compile(emitters: Mapping[str, Emit], target: Target) -> list[bytes]:
    """Collects each IR once it is dead. While it grew, it would set off scans of PyTorch's whole heap."""
    collecting = gc.isenabled()

    def sources() -> Iterator[str]:
        for name, emit in emitters.items():
            yield str(emit(name, target))
            if collecting:
                gc.collect(0)

    gc.disable()
    try:
        return assemble_all(sources(), len(emitters), target)
    finally:
        if collecting:
            gc.enable()


def function_addresses(emitters: Mapping[Hashable, Emit], target: Target) -> dict[Hashable, int]:
    """The address of the function that each key identifies."""
    with _lock:
        keys = {
            "striate_" + hashlib.sha256(repr((engine_version(), target, key)).encode()).hexdigest()[:32]: key
            for key in emitters
            if (target, key) not in _addresses
        }
        objects = {name: code for name in keys if (code := _read(name))}
        missing = {name: emitters[key] for name, key in keys.items() if name not in objects}
        if missing:
            _make_room(folder())
        for name, code in zip(missing, _compile(missing, target), strict=True):
            _write(name, code)
            objects[name] = code
        linker = _linker(target)
        for name, code in objects.items():
            linker.add_object_file(llvm.ObjectFileRef.from_data(code))
            linker.finalize_object()
            _addresses[target, keys[name]] = linker.get_function_address(name)
        return {key: _addresses[target, key] for key in emitters}
