"""Turns many kernels into machine code at once: in processes, since llvmlite admits one thread at a time."""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import astuple
from queue import SimpleQueue

import torch

from ..codegen import target as assembler
from ..codegen.target import Target

WORTH_A_PROCESS = 4  # kernels
MOST_PROCESSES = 6  # one Python cannot emit for more


def assemble_all(sources: Iterable[str], count: int, target: Target) -> list[bytes]:
    """The object files of `count` modules, each assembled while later ones are still being emitted."""
    wanted = min(count // WORTH_A_PROCESS, torch.get_num_threads(), MOST_PROCESSES)
    idle: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()

    def assemble(source: str) -> bytes:
        process = idle.get()
        assert process.stdin and process.stdout
        try:
            process.stdin.write(pickle.dumps((astuple(target), source)))
            process.stdin.flush()
            return bytes(pickle.load(process.stdout))
        except OSError, EOFError, pickle.UnpicklingError:  # it has died
            return target.assemble(source)
        finally:
            idle.put(process)

    with ExitStack() as stack:
        # In a frozen application the executable is that application, not Python.
        for _ in range(wanted if wanted > 1 and not getattr(sys, "frozen", False) else 0):
            with suppress(OSError):
                idle.put(process := _start())
                stack.callback(process.communicate)
        if idle.empty():
            return [*map(target.assemble, sources)]
        with ThreadPoolExecutor(idle.qsize()) as threads:
            return [*threads.map(assemble, sources)]


def _start() -> subprocess.Popen[bytes]:
    """The file is run as a script, since importing it from its package would import PyTorch."""
    return subprocess.Popen(
        [sys.executable, "-P", assembler.__file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )
