"""A tree for people: as text, and as a picture."""

import html
from collections.abc import Iterator
from pathlib import Path

from gcmpc.errors import Failure, InputError, printable
from gcmpc.learning import nodes
from gcmpc.learning.nodes import Branch, Leaf, Node
from gcmpc.stored import FilePath, writing

PICTURE_FORMATS = ("svg", "png", "pdf")
MAX_PICTURE_NODES = 4000

_LONGEST_TEXT = 60
_FILL = {"a": "#cfe3f7", "b": "#fde3c4"}


def as_text(tree: Node) -> str:
    return "\n".join(_lines(tree, "", ""))


def _lines(node: Node, first: str, rest: str) -> Iterator[str]:
    if isinstance(node, Leaf):
        yield first + _leaf_caption(node)
        return
    yield f"{first}[{node.owner}] {_test_caption(node)}"
    yield from _lines(node.yes, rest + "├─ yes: ", rest + "│  ")
    yield from _lines(node.no, rest + "└─ no:  ", rest + "   ")


def _leaf_caption(leaf: Leaf) -> str:
    if leaf.name is None:
        return "leaf" if leaf.value is None else f"{leaf.value:+.6g}"
    share = f" ({max(leaf.fractions):.0%})" if leaf.fractions else ""
    return f"class {printable(leaf.name, _LONGEST_TEXT)}{share}"


def _test_caption(branch: Branch) -> str:
    if (rule := branch.rule) is None:
        return "(hidden)"
    value = (rule.value or '""') if isinstance(rule.value, str) else rule.reading.show(rule.value)
    test = f"{printable(rule.column, _LONGEST_TEXT)} {rule.op} {printable(value, _LONGEST_TEXT)}"
    return test + " or missing" * branch.gaps_pass


def draw(tree: Node, path: FilePath, *, replace: bool) -> None:
    """Write a picture, of the format that the file's name ends in."""
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in PICTURE_FORMATS:
        raise InputError(
            f"cannot tell which kind of picture {path} should be",
            f"End its name with one of {', '.join(f'.{kind}' for kind in PICTURE_FORMATS)}.",
        )
    if nodes.size(tree) > MAX_PICTURE_NODES:
        raise InputError(
            f"the tree has {nodes.size(tree):,} nodes, and a picture holds {MAX_PICTURE_NODES:,}",
            "Show it as text, without ⟦out⟧.",
            kind=Failure.LIMIT,
        )
    try:
        from pygraphviz import AGraph
    except ImportError:
        raise InputError(
            "drawing a tree needs pygraphviz", "Install it: pip install 'gcmpc[plot]'"
        ) from None
    picture = AGraph(string=_dot(tree)).draw(format=kind, prog="dot")
    with writing(path, secret=False, replace=replace) as file:
        file.write(picture)


def _dot(tree: Node) -> str:
    font = 'fontname="Helvetica", fontsize=11'
    lines = [
        "digraph tree { ordering=out; nodesep=0.15; ranksep=0.3;",
        f'node [shape=box, style="rounded,filled", color="#555555", {font}];',
        f'edge [color="#555555", arrowsize=0.6, {font}];',
    ]
    number = {id(node): index for index, node in enumerate(nodes.walk(tree))}
    for node in nodes.walk(tree):
        lines.append(f"{number[id(node)]} [{_attributes(node)}];")
        if isinstance(node, Branch):
            for answer, child in (("yes", node.yes), ("no", node.no)):
                lines.append(f'{number[id(node)]} -> {number[id(child)]} [label=" {answer}"];')
    return "\n".join([*lines, "}"])


def _attributes(node: Node) -> str:
    if isinstance(node, Leaf):
        fill = "#eeeeee" if node.name is None else "#d9f0d3"
        return f'label=<{_escaped(_leaf_caption(node))}>, fillcolor="{fill}", height=0.3, width=0.4'
    caption = f'<FONT POINT-SIZE="9">party {node.owner}</FONT><BR/>{_escaped(_test_caption(node))}'
    style = ', style="rounded,filled,dashed"' if node.rule is None else ""
    return f'label=<{caption}>, fillcolor="{_FILL[node.owner]}"{style}'


def _escaped(text: str) -> str:
    """Graphviz reads markup in a label, and then its own escapes such as \\N."""
    return html.escape(text).replace("\\", "\\\\")
