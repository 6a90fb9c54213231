"""The one declaration of a setting: a dataclass field, annotated with a `Setting`.

The command line makes a flag of each such field, and an estimator inherits it as a parameter. So
a module that declares settings imports nothing heavy.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any, TypeAlias, TypeVar

from gcmpc.errors import InputError, printable, quoted

Group = TypeVar("Group")
Values: TypeAlias = dict[str, bool | int | float | str | None]

#: The sizes of a Paillier key.
KEY_BITS = range(2048, 8193, 16)


@dataclass(frozen=True)
class Setting:
    help: str
    metavar: str | None = None
    #: Whole numbers, or names. With None, the group checks the value itself.
    allowed: range | tuple[str, ...] | None = None


def declared(group: Any) -> Iterator[tuple[str, Setting]]:
    for field in fields(group):
        for note in getattr(field.type, "__metadata__", ()):
            if isinstance(note, Setting):
                yield field.name, note


def values_of(group: Any) -> Values:
    return {name: getattr(group, name) for name, _ in declared(group)}


def taken_from(source: object, group: type[Group]) -> Group:
    """A group with the values of an estimator, or of the command line."""
    return group(**{name: getattr(source, name) for name, _ in declared(group)})


def named(values: Values) -> dict[str, object]:
    """For `Session.agree`, so that a difference is spelled as the user gave it."""
    return {f"⟦{name}⟧": value for name, value in values.items()}


def check_all(group: object) -> None:
    for name, setting in declared(group):
        if setting.allowed is not None:
            setattr(group, name, checked(name, getattr(group, name), setting.allowed))


def checked(name: str, value: Any, allowed: range | tuple[str, ...]) -> Any:
    if isinstance(allowed, tuple):
        if value in allowed:
            return value
        shown, hint = quoted(value, 40), f"Give one of {', '.join(allowed)}."
    elif isinstance(value, Integral) and int(value) in allowed:
        return int(value)  # a grid search gives NumPy's integers
    else:
        kind = "a whole number" if allowed.step == 1 else f"a multiple of {allowed.step}"
        shown, hint = printable(value, 40), f"Give {kind} from {allowed[0]:,} to {allowed[-1]:,}."
    raise InputError(f"⟦{name}⟧ cannot be {shown}", hint)
