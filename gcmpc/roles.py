"""The two sides of a two-party job. Role a garbles, and its columns come first."""

from typing import Literal, TypeAlias

Role: TypeAlias = Literal["a", "b"]
ROLES: tuple[Role, Role] = ("a", "b")


def other(role: Role) -> Role:
    return "b" if role == "a" else "a"
