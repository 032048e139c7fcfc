"""The one way that kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba


def njit(**options: Any) -> Callable[[Any], Any]:
    """numba's, releasing the interpreter lock, and cached on disk wherever some folder can be written to."""

    def compile_lazily(function: Any) -> Any:
        try:
            return numba.njit(function, cache=True, nogil=True, **options)
        except RuntimeError:  # both the install and the home folder are read-only
            return numba.njit(function, nogil=True, **options)

    return compile_lazily
