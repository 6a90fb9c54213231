"""Loading the program that the command line names. Commands import this only when they run.

A fault in a user's Python file is reported with its line, and no traceback.
"""

import inspect
import linecache
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from gcmpc.circuit import Circuit, UInt
from gcmpc.circuit.bristol import read_bristol
from gcmpc.circuit.language.builder import Program, build_for
from gcmpc.circuit.language.encoding import Array
from gcmpc.circuit.origin import ProgramError, SourceLine
from gcmpc.cli.programs import values
from gcmpc.errors import GcmpcError, InputError, check_limit, printable, quoted
from gcmpc.roles import OWNERS
from gcmpc.stored import reading

#: The elements of a list of inputs to a Bristol file. The peer may be the one to give it.
MAX_RUNS = 1 << 22
SAME_LENGTH = "Give lists of one length. A single number serves every element of the others."

_MODULE = "_gcmpc_program"
_LIBRARIES = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
_LIBRARIES.append(str(Path(__file__).parents[2]))


@dataclass
class LoadedProgram:
    circuit: Circuit  # of a Bristol file, the one for single numbers
    settings: dict[str, object]  # what the parties must have in common
    #: Of a Bristol file: the circuit in which the named inputs are lists of these lengths.
    for_lists: Callable[[Mapping[str, int]], Circuit] | None = None

    def circuit_for(self, inputs: Mapping[str, Array]) -> Circuit:
        if self.for_lists and (lengths := lengths_of(inputs)):
            return self.for_lists(lengths)
        return self.circuit


def load_python(
    path: Path, function: str | None, settings: Iterable[str] | None, parties: Sequence[str]
) -> LoadedProgram:
    texts, program = values.split_pairs("--set", settings), _function_in(path, function)
    defaults = {  # so that a value left at its default agrees with the same value given
        name: parameter.default
        for name, parameter in inspect.signature(program).parameters.items()
        if isinstance(parameter.default, int | float | str)
    }
    given = {name: _parameter(name, text, defaults.get(name)) for name, text in texts.items()}
    with running(path):
        circuit = build_for(parties, program, given)
    return LoadedProgram(circuit, {f"--set {name}": x for name, x in (defaults | given).items()})


def load_bristol(path: str, owner: Iterable[str], to: Iterable[str]) -> LoadedProgram:
    """Unless told otherwise: a owns in0, b owns in1 and the rest, and both see out0 and so on."""
    function = read_bristol(path)
    owners = {f"in{i}": "b" if i else "a" for i in range(len(function.input_bits))}
    owners = _overridden(owners, values.split_pairs("--owner", owner), "input", OWNERS)
    given = values.split_pairs("--to", [pair if "=" in pair else f"all={pair}" for pair in to])
    receivers = {f"out{i}": "both" for i in range(len(function.output_bits))}
    receivers = _overridden(receivers, given, "output", (*OWNERS, "both"))

    def for_lists(lengths: Mapping[str, int]) -> Circuit:
        if len(set(lengths.values())) > 1:
            raise InputError(f"the lists differ in length: {described(lengths)}", SAME_LENGTH)
        runs, problem = max(lengths.values(), default=0), f"{described(lengths)} elements"
        check_limit(runs, MAX_RUNS, problem, "Run the file on parts of them.")
        c = Circuit()
        operands = [
            c.input(name, UInt(bits), owner, lengths.get(name, ()))
            for (name, owner), bits in zip(owners.items(), function.input_bits, strict=True)
        ]
        results = function(*operands)
        listed = results if isinstance(results, tuple) else (results,)
        for (name, role), result in zip(receivers.items(), listed, strict=True):
            c.output(name, result, role)
        return c

    settings: dict[str, object] = {f"--owner {name}": role for name, role in owners.items()}
    settings |= {f"--to {name}": role for name, role in receivers.items()}
    return LoadedProgram(for_lists({}), settings, for_lists)


def lengths_of(inputs: Mapping[str, Array]) -> dict[str, int]:
    return {name: len(array) for name, array in inputs.items() if array.ndim}


def described(lengths: Mapping[str, int]) -> str:
    return ", ".join(f"{name} has {length:,}" for name, length in sorted(lengths.items()))


def _overridden(
    defaults: dict[str, str], changes: Mapping[str, str], kind: str, parties: Sequence[str]
) -> dict[str, str]:
    """The name `all` stands for every one."""
    for name, party in changes.items():
        if name != "all" and name not in defaults:
            hint = f"Its {kind}s are {printable(', '.join(defaults), 200)}."
            raise InputError(f"the file has no {kind} {printable(name, 40)}", hint)
        if party not in parties:
            hint = f"Write one of {', '.join(parties)}."
            raise InputError(f"{quoted(party, 40)} is no party for an {kind}", hint)
    return {name: changes.get(name, changes.get("all", party)) for name, party in defaults.items()}


def _parameter(name: str, text: str, default: object) -> Any:
    """A number, a truth value or a list where the text is one, and otherwise the text."""
    try:
        value = text if isinstance(default, str) else values.literal(text)
    except ValueError:
        value = text
    if isinstance(value, str) and not isinstance(default, str | None):
        hint = f"Give a value like its default, {default}."
        raise InputError(f"--set {printable(name)} cannot be {quoted(text, 40)}", hint)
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
        choice = f"Write {path}:FUNCTION, with one of: {', '.join(own)}."
        general = "A program is a function: def name(c: Circuit) -> None: ..."
        raise ProgramError(f"{path} {problem}", choice if own else general)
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
