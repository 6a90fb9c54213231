"""A tree for people and their programs: as text, as JSON, and as a picture."""

import html
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec

from gcmpc.errors import InputError, past_limit, printable
from gcmpc.forest.splits import Split
from gcmpc.forest.trees import ROOT, Leaf, View
from gcmpc.roles import Role
from gcmpc.stored import FilePath, check_writable, writing
from gcmpc.table import Reading

MAX_PICTURE_NODES = 4000

_LONGEST_TEXT = 60
_FILL = {"a": "#cfe3f7", "b": "#fde3c4", "c": "#d5efd0", "d": "#ead9f2", "e": "#f9f3c2"}


def as_json(tree: View, node: int = ROOT) -> dict[str, Any]:
    if leaf := tree.values.get(node):
        if leaf.value is not None:
            return {"leaf": leaf.value}
        return {"class": leaf.name} | ({"proba": list(leaf.fractions)} if leaf.fractions else {})
    split = tree.splits[node]
    found: dict[str, Any] = {"owner": _owner(split), "column": None, "op": None, "value": None}
    if isinstance(split, Split):
        reading = split.reading.of_values()
        value = split.value if isinstance(split.value, str) else reading.portable(split.value)
        found |= {"column": split.column, "op": split.op, "value": value}
        rules = reading != Reading(reading.kind) and msgspec.to_builtins(reading)
        more = {"exact": split.exact, "reading": rules, "gaps_pass": split.missing_passes}
        found |= {name: value for name, value in more.items() if value}
    return found | {"yes": as_json(tree, 2 * node), "no": as_json(tree, 2 * node + 1)}


def as_text(tree: View) -> str:
    def lines(node: int, first: str, rest: str) -> Iterator[str]:
        if node in tree.values:
            yield first + _leaf_caption(tree.values[node])
            return
        yield f"{first}[{_owner(tree.splits[node])}] {_split_caption(tree.splits[node])}"
        yield from lines(2 * node, rest + "├─ yes: ", rest + "│  ")
        yield from lines(2 * node + 1, rest + "└─ no:  ", rest + "   ")

    return "\n".join(lines(ROOT, "", ""))


def _owner(split: Split | Role) -> Role:
    return split.owner if isinstance(split, Split) else split


def _leaf_caption(leaf: Leaf) -> str:
    if leaf.name is None:
        return "leaf" if leaf.value is None else f"{leaf.value:+.6g}"
    share = f" ({max(leaf.fractions):.0%})" if leaf.fractions else ""
    return f"class {printable(leaf.name, _LONGEST_TEXT)}{share}"


def _split_caption(split: Split | Role) -> str:
    if not isinstance(split, Split):
        return "(hidden)"
    value = split.value if isinstance(split.value, str) else split.reading.show(split.value)
    column, value = (printable(text, _LONGEST_TEXT) for text in (split.column, value or '""'))
    return f"{column} {split.op} {value}" + " or missing" * split.missing_passes


def check_picture(what: str, library: str, path: FilePath, *, replace: bool) -> str:
    """Refuse a picture that could not be written, and give its format."""
    if (kind := Path(path).suffix.lower()[1:]) not in ("svg", "png", "pdf"):
        hint = "End its name with one of .svg, .png, .pdf."
        raise InputError(f"cannot tell which kind of picture {path} should be", hint)
    try:
        import_module(library)
    except ImportError:
        hint = "Install it: pip install 'gcmpc[plot]'"
        raise InputError(f"{what} needs {library}", hint) from None
    check_writable(path, replace=replace)
    return kind


def draw(tree: View, path: FilePath, *, replace: bool) -> None:
    if tree.size > MAX_PICTURE_NODES:
        raise past_limit(
            f"the tree has {tree.size:,} nodes, and a picture holds {MAX_PICTURE_NODES:,}",
            "Show it as text, without ⟦out⟧.",
        )
    kind = check_picture("drawing a tree", "pygraphviz", path, replace=replace)
    from pygraphviz import AGraph

    picture = AGraph(string="\n".join(_dot(tree))).draw(format=kind, prog="dot")
    with writing(path, secret=False, replace=replace) as file:
        file.write(picture)


def _dot(tree: View) -> Iterator[str]:
    font = 'fontname="Helvetica", fontsize=11'
    yield "digraph tree { ordering=out; nodesep=0.15; ranksep=0.3;"
    yield f'node [shape=box, style="rounded,filled", color="#555555", {font}];'
    yield f'edge [color="#555555", arrowsize=0.6, {font}];'
    for node, split in sorted(tree.splits.items()):
        owner, caption = _owner(split), _escaped(_split_caption(split))
        fill = _FILL.get(owner, "#e4e4e4")
        label = f'<FONT POINT-SIZE="9">party {owner}</FONT><BR/>{caption}'
        style = "" if isinstance(split, Split) else ', style="rounded,filled,dashed"'
        yield f'{node} [label=<{label}>, fillcolor="{fill}"{style}];'
        yield f'{node} -> {2 * node} [label=" yes"]; {node} -> {2 * node + 1} [label=" no"];'
    for node, leaf in tree.values.items():
        label, fill = _escaped(_leaf_caption(leaf)), "#eeeeee" if leaf.name is None else "#d9f0d3"
        yield f'{node} [label=<{label}>, fillcolor="{fill}", height=0.3, width=0.4];'
    yield "}"


def _escaped(text: str) -> str:
    """Graphviz reads markup in a label, and then its own escapes such as \\N."""
    return html.escape(text).replace("\\", "\\\\")
