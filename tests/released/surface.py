"""What a release offers: its commands' flags, and its public names with their parameters.

`python tests/released/surface.py` prints it for the gcmpc that is installed. A release's file is
made once, and never again.
"""

import inspect
import json
from importlib import import_module

import typer.main

import gcmpc
from gcmpc.cli.app import app

PACKAGES = "circuit sharing ot table bp bp.additive session"
OTHERS = "tree.TreeClassifier bp.additive.twin.sigmoid errors.InputError"


def flags(command, path="gcmpc"):
    found = {path: sorted(f for p in command.params for f in p.opts if f.startswith("-"))}
    for name, inner in getattr(command, "commands", {}).items():
        found |= flags(inner, f"{path} {name}")
    return found


def resolve(path):
    """Unlike `pkgutil.resolve_name`, it prefers a name to a module that is called alike."""
    found, parts = gcmpc, path.split(".")
    for at, part in enumerate(parts[1:], 2):
        exists = hasattr(found, part)
        found = getattr(found, part) if exists else import_module(".".join(parts[:at]))
    return found


def parameters(thing):
    """Each one's name, after a * if it goes by keyword only and before a = if it is optional."""
    try:
        found = inspect.signature(thing).parameters.values()
    except (TypeError, ValueError):
        return []
    return [
        "*" * (p.kind is p.KEYWORD_ONLY) + p.name + "=" * (p.default is not p.empty)
        for p in found
        if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]


def names():
    paths = [f"gcmpc.{name}" for name in (*gcmpc.__all__, *OTHERS.split())]
    for package in PACKAGES.split():
        paths += [f"gcmpc.{package}.{n}" for n in import_module(f"gcmpc.{package}").__all__]
    for path in list(paths):
        if inspect.isclass(kind := resolve(path)) and kind.__module__.startswith("gcmpc"):
            paths += [f"{path}.{member}" for member in vars(kind) if not member.startswith("_")]
    return {path: " ".join(parameters(resolve(path))) for path in sorted(paths)}


if __name__ == "__main__":
    commands = {path: " ".join(own) for path, own in flags(typer.main.get_command(app)).items()}
    print(json.dumps({"commands": commands, "names": names()}, indent=0))
