"""`gcmpc demo`: who won at tic-tac-toe, on all the final boards that the rules allow."""

import random
from functools import partial

from gcmpc.cli import output, terminal
from gcmpc.cli.output import Result
from gcmpc.forest import drawing
from gcmpc.session import Session, run_local
from gcmpc.table import as_table
from gcmpc.tree.settings import TreeSettings
from gcmpc.tree.training import TreeTraining
from gcmpc.vertical.settings import OwnColumns
from gcmpc.vertical.use.scoring import Scoring

SQUARES = [f"{y}-{x}" for y in ("top", "middle", "bottom") for x in ("left", "middle", "right")]
_LINES = ("012", "345", "678", "036", "147", "258", "048", "246")
_A_SQUARES = 5
_KEPT_OUT = 5  # one row in this many
_LABEL = "winner"
Cells = dict[str, list[str]]


def has_won(board: str, player: str) -> bool:
    return any(all(board[int(square)] == player for square in line) for line in _LINES)


def final_boards() -> list[str]:
    """Every board on which a game ends, with x to move first. A blank square is b."""
    final: set[str] = set()
    playing = {"b" * 9}
    for player in "xoxoxoxox":
        boards = {
            board[:square] + player + board[square + 1 :]
            for board in playing
            for square in range(9)
            if board[square] == "b"
        }
        final |= {board for board in boards if has_won(board, player) or "b" not in board}
        playing = boards - final
    return sorted(final)


def run(engine: str, criterion: str) -> Result:
    parties = [partial(_play, *own, engine, criterion) for own in _tables()]
    a, b = run_local(*parties, progress=terminal.progress)
    facts = {"accuracy": b["accuracy"], "engine": engine, "criterion": criterion}
    return {**a, **facts, "parties": {"a": a, "b": b}}


def _tables() -> list[tuple[Cells, Cells]]:
    """Each party's rows to train on, and its rows to test on."""
    boards = final_boards()
    random.Random(0).shuffle(boards)  # the division of the rows is no secret
    cells = {name: [board[square] for board in boards] for square, name in enumerate(SQUARES)}
    cells[_LABEL] = ["x" if has_won(board, "x") else "not x" for board in boards]
    cut = len(boards) // _KEPT_OUT
    return [
        ({name: cells[name][cut:] for name in own}, {name: cells[name][:cut] for name in own})
        for own in (SQUARES[:_A_SQUARES], (*SQUARES[_A_SQUARES:], _LABEL))
    ]


def _play(train: Cells, test: Cells, engine: str, criterion: str, session: Session) -> Result:
    columns = OwnColumns(label=_LABEL if _LABEL in train else None)
    settings = TreeSettings(engine=engine, criterion=criterion)
    model = TreeTraining(as_table(train), columns, settings).run(session).model
    found = Scoring(model, as_table(test), full=False).run(session)
    return {
        "rows": model.rows,
        "test_rows": len(next(iter(test.values()))),
        "accuracy": found and found.accuracy,
        "columns": list(model.columns),
        "tree": drawing.as_json(model.view()),
        "view": drawing.as_text(model.view()),
        "cost": session.meter.cost().as_dict(),
    }


def show(result: Result) -> str:
    a, b = result["parties"].values()
    views = zip(a["view"].splitlines(), b["view"].splitlines(), strict=True)
    sides = output.aligned([("What party a sees", "What party b sees"), *views], left=(0, 1))
    return (
        f"The {a['rows'] + a['test_rows']} final boards of tic-tac-toe are divided between two "
        "processes, which talk over TLS.\n"
        f"Party a has {', '.join(a['columns'])}.\n"
        f"Party b has {', '.join(b['columns'])}, and whether x won.\n"
        f"They train on {a['rows']} boards, with the criterion {result['criterion']} and the "
        f"engine {result['engine']}.\n\n{sides}\n\n"
        f"Accuracy on the {b['test_rows']} boards kept out of training: {b['accuracy']:.1%}\n\n"
        f"{output.cost_table(a['cost'])}"
    )
