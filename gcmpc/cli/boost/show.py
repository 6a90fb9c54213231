"""`gcmpc boost show`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from gcmpc.cli import output
from gcmpc.cli.options import Force, Json
from gcmpc.cli.output import Result
from gcmpc.cli.vertical.inputs import is_exported
from gcmpc.errors import InputError, printable
from gcmpc.settings import checked

if TYPE_CHECKING:
    from gcmpc.boost.model import BoostShare
    from gcmpc.boost.open_model import OpenModel

_OPEN_MORE = (
    "Together, the parties can open the whole model with `gcmpc boost export`, or train with "
    "--open-splits, which shows each its own splits and their importance."
)


def show(
    model: Annotated[Path, Argument(metavar="FILE", help="A party's model, or an exported one.")],
    tree: Annotated[
        int | None, Option(metavar="N", help="Show this tree, counted from 0 as in XGBoost.")
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Draw the tree as .svg, .png or .pdf, or report as .html."),
    ] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Show what this party may see of a model: its columns' importance, or one tree."""
    from gcmpc.boost.model import MODEL_FILE, BoostShare
    from gcmpc.boost.open_model import OpenModel
    from gcmpc.forest import drawing

    found = OpenModel.load(model) if is_exported(model) else MODEL_FILE.load(model)
    result, lines = facts(found), []
    if out and out.suffix.lower() == ".html":
        if not isinstance(found, BoostShare):
            raise InputError("a report needs a model share", "Give the file from the training.")
        _report(found, out, force)
        output.emit(result | {"out": out}, lambda _: f"Wrote {printable(out)}.", as_json=json)
        return
    whose = f"Party {result['role']}'s share" if result["role"] else "An open model"
    names = ", ".join(printable(name, 60) for name in found.classes)
    lines.append(f"{whose} of {size(result)}. {f'Classes: {names}.' if names else 'Regression.'}")
    if isinstance(found, BoostShare):
        result |= {"importance": found.importance, "peer_importance": found.peer_importance}
        result["partner_importance"] = found.partner_importance
        result |= {"knows_splits": not found.is_blind, "audit": found.audit}
        if found.is_blind and (tree is not None or out):
            raise InputError("this party knows no split of this model, nor whose it is", _OPEN_MORE)
    if tree is not None or out or not isinstance(found, BoostShare):
        index = checked("tree", tree or 0, range(len(found.trees)))
        view, outputs = found.view(index), len(found.base)
        result["tree"] = drawing.as_json(view)
        if out:
            drawing.draw(view, out, replace=force)
        name = printable(found.classes[index % outputs], 60) if outputs > 1 else None
        lines.append(f"Tree {index}{'' if name is None else f', for the class {name}'}:")
        lines.append(f"Wrote {printable(out)}." if out else drawing.as_text(view))
    else:
        lines += _seen(found)
        lines += found.audit.lines() if found.audit else []
    output.emit(result, lambda _: "\n".join(lines), as_json=json)


def _report(model: "BoostShare", path: Path, force: bool) -> None:
    from gcmpc.vertical import report

    gains = [*model.importance.items(), ("(all of the peer's)", model.peer_importance)]
    columns = [{"column": name, "share of the gain": x} for name, x in gains if x is not None]
    blind = " ".join(f"Party {role} learned no split and no importance." for role in model.blind)
    others = "The other" if blind else "Each"
    sees = f"{others} party learned its own splits and importance, and which nodes are its peer's."
    learned = f"The leaves stayed shared. {blind} {sees * (len(model.blind) < 2)}"
    report.write(path, model, learned, columns, replace=force)


def _seen(model: "BoostShare") -> list[str]:
    sees = "no split, nor whose it is" if model.is_blind else "its own splits, with --tree"
    lines = [f"This party sees {sees}."]
    if model.peer_importance is None:
        return [f"{lines[0]} It sees no importance.", _OPEN_MORE, ""]
    if model.blind:
        lines += ["The peer sees no split and no importance.", _OPEN_MORE]
    ranked = sorted(model.importance.items(), key=lambda item: -(item[1] or 0))
    rows = [[printable(name, 60), f"{share:.1%}"] for name, share in ranked]
    if len(partners := model.partner_importance) > 1:
        rows += [[f"(all of party {role}'s)", f"{share:.1%}"] for role, share in partners.items()]
    else:
        rows.append(["(all of the peer's)", f"{model.peer_importance:.1%}"])
    return [*lines, "", output.aligned([["column", "gain"], *rows]), ""]


def facts(model: "BoostShare | OpenModel") -> Result:
    outputs = len(model.base)
    return {
        "rows": getattr(model, "rows", None),
        "trees": len(model.trees) // outputs,
        "depth": len(model.trees[0].places).bit_length(),
        "objective": "softmax" if outputs > 1 else "logistic" if model.classes else "squared",
        "classes": model.classes,
        "role": getattr(model, "role", None),
    }


def size(result: Result) -> str:
    each = " for each class" * (result["objective"] == "softmax")
    return f"{result['trees']:,} tree{'s' * (result['trees'] > 1)} of depth {result['depth']}{each}"
