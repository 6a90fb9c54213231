"""`gcmpc demo`: the main job from start to end, on data that it makes itself."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from gcmpc.cli import output, terminal
from gcmpc.cli.demo.boost import boost
from gcmpc.cli.options import Json
from gcmpc.cli.output import Result

if TYPE_CHECKING:
    from gcmpc.session import Session

app = typer.Typer(name="demo")
app.command()(boost)

_A_SQUARES = 5
_KEPT_OUT = 5  # one row in this many
_LABEL = "winner"
Cells = dict[str, list[str]]


@app.callback(invoke_without_command=True)
def demo(
    context: typer.Context,
    engine: Annotated[Literal["paillier", "ot"], Option(help="What counts the rows.")] = "paillier",
    criterion: Annotated[
        Literal["l2", "gini", "entropy"], Option(help="What scores a test.")
    ] = "l2",
    json: Json = False,
) -> None:
    """Two processes learn who won at tic-tac-toe, each from its own part of the board."""
    if context.invoked_subcommand:
        return
    from gcmpc.session import run_local

    tables = _tables()
    parties = [partial(_play, *own, engine, criterion) for own in tables]
    a, b = run_local(*parties, progress=terminal.progress)
    result = {
        **a,
        "accuracy": b["accuracy"],
        "engine": engine,
        "criterion": criterion,
        "parties": {"a": a, "b": b},
    }
    output.emit(result, _show, as_json=json)


def _tables() -> list[tuple[Cells, Cells]]:
    """Each party's rows to train on, and its rows to test on."""
    import random

    from gcmpc.cli.demo.tic_tac_toe import SQUARES, final_boards, has_won

    boards = final_boards()
    random.Random(0).shuffle(boards)  # the division of the rows is no secret
    cells = {name: [board[square] for board in boards] for square, name in enumerate(SQUARES)}
    cells[_LABEL] = ["x" if has_won(board, "x") else "not x" for board in boards]
    cut = len(boards) // _KEPT_OUT
    return [
        ({name: cells[name][cut:] for name in own}, {name: cells[name][:cut] for name in own})
        for own in (SQUARES[:_A_SQUARES], (*SQUARES[_A_SQUARES:], _LABEL))
    ]


def _play(train: Cells, test: Cells, engine: str, criterion: str, session: "Session") -> Result:
    from gcmpc.forest import drawing
    from gcmpc.table import as_table
    from gcmpc.tree.prediction import TreeScoring
    from gcmpc.tree.settings import TreeSettings
    from gcmpc.tree.training import TreeTraining
    from gcmpc.vertical.settings import OwnColumns

    columns = OwnColumns(label=_LABEL if _LABEL in train else None)
    settings = TreeSettings(engine=engine, criterion=criterion)
    model = TreeTraining(as_table(train), columns, settings).run(session).model
    found = TreeScoring(model, as_table(test), full=False).run(session)
    return {
        "rows": model.rows,
        "test_rows": len(next(iter(test.values()))),
        "accuracy": found and found.accuracy,
        "columns": list(model.columns),
        "tree": drawing.as_json(model.view()),
        "view": drawing.as_text(model.view()),
        "cost": session.meter.cost().as_dict(),
    }


def _show(result: Result) -> str:
    a, b = result["parties"].values()
    views = [
        [f"What party {name} sees", *own["view"].splitlines()]
        for name, own in zip("ab", (a, b), strict=True)
    ]
    width = max(map(len, views[0])) + 4
    return "\n".join(
        [
            f"The {result['rows'] + result['test_rows']} final boards of tic-tac-toe are divided "
            "between two processes, which talk over TLS.",
            f"Party a has {', '.join(a['columns'])}.",
            f"Party b has {', '.join(b['columns'])}, and whether x won.",
            f"They train on {result['rows']} boards, with the criterion {result['criterion']} "
            f"and the engine {result['engine']}.",
            "",
            *(left.ljust(width) + right for left, right in zip(*views, strict=True)),
            "",
            f"Accuracy on the {result['test_rows']} boards kept out of training: "
            f"{result['accuracy']:.1%}",
            "",
            output.cost_table(result["cost"]),
        ]
    )
