"""Tensors that gloo may still hold after their collective has returned.

Its thread takes the GIL to let go of a tensor. If Python has begun to exit by then, it ends that thread in the middle
of a C++ destructor, and the process aborts with "terminate called without an active exception". So the exit waits.
"""

import atexit
import os
import sys
import time

import torch

# Something else, such as a profiler, may hold a tensor for good.
_EXIT_SECONDS = 10


class _Loan:
    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor.detach()  # The same memory, in an object that only the borrower will refer to.
        self._unlent = self._references()

    def is_open(self) -> bool:
        return self._references() != self._unlent

    def _references(self) -> tuple[int, int]:
        """Those of C++ and of Python. The borrower drops the first, and then waits for the GIL to drop the second."""
        return self.tensor._use_count(), sys.getrefcount(self.tensor)  # type: ignore[attr-defined]


_loans: set[_Loan] = set()


def lend(tensor: torch.Tensor) -> torch.Tensor:
    """`tensor`, to pass straight to a collective. Keep no reference to the result."""
    if not tensor.is_cpu:
        return tensor
    loan = _Loan(tensor)
    lent = loan.tensor
    _loans.add(loan)
    return lent


def forget_returned() -> None:
    _loans.difference_update([loan for loan in list(_loans) if not loan.is_open()])


def _wait_for_all() -> None:
    deadline = time.monotonic() + _EXIT_SECONDS
    while any(loan.is_open() for loan in list(_loans)) and time.monotonic() < deadline:
        time.sleep(0.001)


atexit.register(_wait_for_all)
os.register_at_fork(after_in_child=_loans.clear)  # A child has none of the threads that would return them.
