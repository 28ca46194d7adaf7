"""Deferring SIGTERM and SIGINT, so that the training loop can save between two iterations."""

import signal
from collections.abc import Callable
from contextlib import suppress
from typing import Self


class _Interrupted(BaseException):
    """Not an `Exception`, so that no error handler in the interrupted code catches it."""


class StopSignals:
    """A context manager that collects the signals in `pending`."""

    def __init__(self) -> None:
        self.pending: list[int] = []
        self._is_interruptible = False

    def __enter__(self) -> Self:
        numbers = signal.SIGTERM, signal.SIGINT
        self._previous_handlers = {
            number: signal.signal(number, self._handle_signal) for number in numbers
        }
        return self

    def __exit__(self, *exception_info: object) -> None:
        for number, handler in self._previous_handlers.items():
            signal.signal(number, handler)

    def _handle_signal(self, signal_number: int, frame: object) -> None:
        self.pending.append(signal_number)
        if self._is_interruptible:
            self._is_interruptible = False
            raise _Interrupted

    def call_until_signal(self, function: Callable[[], None]) -> None:
        """Call `function`, and abort it as soon as a signal is pending."""
        with suppress(_Interrupted):
            try:
                self._is_interruptible = True
                if not self.pending:
                    function()
            finally:
                self._is_interruptible = False
