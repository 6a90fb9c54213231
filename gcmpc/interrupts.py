"""Stopping a process that is ours from top to bottom on a signal."""

import signal
from typing import NoReturn


class Interrupted(BaseException):
    """A signal asked the process to stop."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


_raised: list[BaseException] = []


def last_interrupt() -> BaseException:
    """What a signal's handler last raised, for a library that swallows it."""
    return _raised.pop() if _raised else KeyboardInterrupt()


def interrupt_with(error: BaseException) -> NoReturn:
    _raised[:] = [error]
    raise error


def raise_on_signals() -> None:
    """Let signals unwind the stack, so that peers are told and no draft of a file stays."""

    def interrupt(number: int, _frame: object) -> NoReturn:
        interrupt_with(Interrupted(number))

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, interrupt)


def forget_interrupts() -> None:
    _raised.clear()
