"""Loading the program that the command line names. Commands import this only when they run.

A fault in a user's Python file is reported with its line, and no traceback.
"""

import inspect
import linecache
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

from gcmpc.circuit.language.builder import Program, build_for
from gcmpc.circuit.origin import ProgramError, SourceLine
from gcmpc.cli.programs import values
from gcmpc.cli.programs.loaded import BristolProgram, LoadedProgram
from gcmpc.cli.programs.options import ProgramArguments
from gcmpc.errors import GcmpcError, InputError, printable
from gcmpc.roles import ROLES
from gcmpc.stored import reading

#: Enough for the widest type.
MAX_DIGITS = 400_000
_MODULE = "_gcmpc_program"
_LIBRARIES = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
_LIBRARIES.append(str(Path(__file__).parents[2]))


def load(arguments: ProgramArguments, parties: Sequence[str] = ROLES) -> LoadedProgram:
    sys.set_int_max_str_digits(MAX_DIGITS)
    texts = values.split_pairs("--set", arguments.settings)
    python = re.fullmatch(r"(.*\.py)(?:::?([^/]*))?", arguments.program, re.IGNORECASE)
    if not python:
        if texts:
            raise InputError("a Bristol file has no parameters", "Leave out --set.")
        receivers = [pair if "=" in pair else f"all={pair}" for pair in arguments.to or ()]
        owners = values.split_pairs("--owner", arguments.owner)
        return BristolProgram(arguments.program, owners, values.split_pairs("--to", receivers))
    if arguments.owner or arguments.to:
        hint = "A Python program says owner= in c.input, and to= in c.output."
        raise InputError("--owner and --to are for Bristol files", hint)
    program = _function_in(path := Path(python[1]), python[2])
    defaults = {  # so that a value left at its default agrees with the same value given
        name: parameter.default
        for name, parameter in inspect.signature(program).parameters.items()
        if isinstance(parameter.default, int | float | str)
    }
    given = {name: _parameter(name, text, defaults.get(name)) for name, text in texts.items()}
    with running(path):
        circuit = build_for(parties, program, given)
    return LoadedProgram(circuit, {f"--set {name}": x for name, x in (defaults | given).items()})


def _parameter(name: str, text: str, default: object) -> Any:
    """A number, a truth value or a list where the text is one, and otherwise the text."""
    try:
        value = text if isinstance(default, str) else values.literal(text)
    except ValueError:
        value = text
    if isinstance(value, str) and not isinstance(default, str | None):
        hint = f"Give a value like its default, {default}."
        raise InputError(f"--set {printable(name)} cannot be '{printable(text, 40)}'", hint)
    return float(value) if isinstance(default, float) and type(value) is int else value


def _function_in(path: Path, function: str | None) -> Program:
    """Without a name: the function that is named as the file is, or the file's only one."""
    with reading(path) as file:
        source = file.read()
    module = sys.modules[_MODULE] = ModuleType(_MODULE)
    module.__file__ = str(path)
    sys.path.append(str(path.resolve().parent))  # so that it can import the files beside it
    with running(path):
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))

    own = [
        name
        for name, item in vars(module).items()
        if inspect.isfunction(item) and item.__module__ == _MODULE and not name.startswith("_")
    ]
    name = function or (own[0] if len(own) == 1 else path.stem)
    program: Program | None = vars(module).get(name)
    if not callable(program):
        problem = f"has no function {printable(name)}" if function else "does not say what to run"
        raise ProgramError(
            f"{path} {problem}",
            f"Write {path}:FUNCTION, with one of: {', '.join(own)}."
            if own
            else "A program is a function: def name(c: Circuit) -> None: ...",
        )
    return program


@contextmanager
def running(path: Path) -> Iterator[None]:
    """What the user's code prints goes to standard error, which leaves the result alone."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except ProgramError:
        raise
    except SyntaxError as error:
        at = SourceLine(error.filename or str(path), error.lineno or 1)
        raise _at(at, f"{type(error).__name__}: {error.msg}") from None
    except GcmpcError as error:
        raise _at(_users_line(error, path), error.message, error.hint) from None
    except (Exception, SystemExit) as error:
        if isinstance(error.__cause__, ProgramError):  # NumPy hides it behind its own
            raise error.__cause__ from None
        raise _at(_users_line(error, path), f"{type(error).__name__}: {error}") from None


def _users_line(error: BaseException, path: Path) -> SourceLine:
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        file = frame.f_code.co_filename
        in_library = file.startswith("<") or any(map(Path(file).is_relative_to, _LIBRARIES))
        if Path(file) == path or not in_library:
            return SourceLine(file, line)
    return SourceLine(str(path), 1)


def _at(at: SourceLine, problem: str, hint: str = "") -> ProgramError:
    try:
        text = linecache.getline(*at).strip()
    except SyntaxError:  # the file's encoding is the fault
        text = ""
    shown = f"The line is: {printable(text, 200)}" if text else ""
    return ProgramError(f"{at}: {printable(problem, 500)}", hint or shown)
