"""Limiting BLAS, OpenMP and torch to one thread."""

import sys
from collections.abc import Generator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from importlib import import_module

from threadpoolctl import threadpool_limits

_is_thread_limit_active = ContextVar("is_thread_limit_active", default=False)


@contextmanager
def limit_threads() -> Generator[None]:
    """Limit every loaded numerical library to one thread, and restore the thread counts on exit.

    Threads change the order of summation, which would make results depend on the number of cores. They also
    busy-wait, which makes small matrix products many times slower on a loaded machine.
    """
    import_module("scipy.linalg")  # SciPy has a separate BLAS, which can be limited only once it is loaded
    torch = sys.modules.get("torch")
    n_torch_threads = torch.get_num_threads() if torch else 0
    with threadpool_limits(1):
        if torch:
            torch.set_num_threads(1)
        token = _is_thread_limit_active.set(True)
        try:
            yield
        finally:
            _is_thread_limit_active.reset(token)
            if torch:
                torch.set_num_threads(n_torch_threads)


def reapply_thread_limit() -> AbstractContextManager[None]:
    """Extend an active `limit_threads` to the libraries imported since it was entered, or else do nothing."""
    return limit_threads() if _is_thread_limit_active.get() else nullcontext()
