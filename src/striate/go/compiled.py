"""Compiling Python functions with Numba, for the types that their annotations give."""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, cast

import numba
import numpy as np

from striate.cache import cache_folder

log = logging.getLogger(__name__)


Points = Annotated[Any, numba.int64[::1]]
PointRows = Annotated[Any, numba.int64[:, ::1]]
Owners = Annotated[Any, numba.int8[::1]]  # a colour for each point
Floats = Annotated[Any, numba.float32[::1]]
Random = Annotated[np.random.Generator, numba.typeof(np.random.default_rng())]

_SCALARS = {int: numba.int64, float: numba.float64, bool: numba.boolean, None: numba.void}

# Numba notices a change to a function's own file, but not to the files of those that it calls.
_SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))
_CACHE = cache_folder() / "go" / _SOURCES.hexdigest()[:16]
if not _CACHE.exists():
    log.info("Compiling the rules of Go, which is needed only once.")


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile now, and once only: left to itself, Numba compiles anew for each width of integer."""
    *arguments, result = (
        _SCALARS[kind] if kind in _SCALARS else kind.__metadata__[0]
        for kind in function.__annotations__.values()
    )
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_CACHE)  # type: ignore[attr-defined]
    try:
        return cast(Function, numba.njit(result(*arguments), cache=True, error_model="numpy")(function))
    finally:
        numba.config.CACHE_DIR = usual  # type: ignore[attr-defined]
