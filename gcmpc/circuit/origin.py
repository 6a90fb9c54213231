"""The line of the user's program that is running, for errors and for gate counts."""

import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gcmpc.errors import Failure, InputError

_HERE = Path(__file__).parent
_LIBRARIES = _HERE, _HERE.with_name("crypto.py"), Path(np.__file__).parent


class SourceLine(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"


def origin() -> SourceLine:
    """The innermost caller outside this package, `gcmpc.crypto` and NumPy."""
    frame = sys._getframe(1)
    while _is_library(file := frame.f_code.co_filename) and (caller := frame.f_back):
        frame = caller
    return _origin(file, frame.f_lineno)


_is_library = cache(lambda file: any(map(Path(file).is_relative_to, _LIBRARIES)))
_origin = cache(SourceLine)


class ProgramError(InputError):
    """A program asks for something that a circuit cannot do."""

    default_kind = Failure.PROGRAM


class SecretUseError(ProgramError, TypeError):
    """Python asked for the value of a secret."""


def mistake(problem: str, hint: str = "", kind: Failure = Failure.PROGRAM) -> ProgramError:
    return ProgramError(f"{origin()}: {problem}", hint, kind=kind)


def misuse(problem: str, hint: str) -> SecretUseError:
    return SecretUseError(f"{origin()}: {problem}", hint)
