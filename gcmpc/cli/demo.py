"""`gcmpc demo`: the main jobs from start to end, on data that they make themselves."""

import random
from functools import partial
from typing import Any, Literal

import typer

import gcmpc
from gcmpc.boost.settings import BoostSettings
from gcmpc.cli import output, terminal
from gcmpc.cli.options import Json, option
from gcmpc.cli.output import Result
from gcmpc.cli.vertical.results import metrics_table
from gcmpc.tree.settings import TreeSettings
from gcmpc.vertical.settings import OwnColumns

app = typer.Typer(name="demo")

SQUARES = [f"{y}-{x}" for y in ("top", "middle", "bottom") for x in ("left", "middle", "right")]
_LINES = ("012", "345", "678", "036", "147", "258", "048", "246")
_A_SQUARES = 5
_KEPT_OUT = 5  # one board in this many
_CUSTOMERS, _TREES = 6000, 15
Cells = dict[str, Any]


@app.callback(invoke_without_command=True)
def demo(
    context: typer.Context,
    engine: Literal["paillier", "ot"] = option("What counts the rows.", default="paillier"),
    criterion: Literal["l2", "gini", "entropy"] = option("What scores a split.", default="l2"),
    json: Json = False,
) -> None:
    """Two processes learn who won at tic-tac-toe, each from its own part of the board."""
    if not context.invoked_subcommand:
        settings = TreeSettings(engine=engine, criterion=criterion)
        parties = [partial(_train_tree, settings, *own) for own in _boards()]
        a, b = gcmpc.run_local(*parties, progress=terminal.progress)
        facts = {"accuracy": b["accuracy"], "engine": engine, "criterion": criterion}
        output.emit({**a, **facts, "parties": {"a": a, "b": b}}, _show_tree, as_json=json)


@app.command()
def boost(json: Json = False) -> None:
    """A bank sees how well it predicts defaults alone, and with a telecom's columns."""
    parties = [partial(_train_boost, own) for own in _customers(_CUSTOMERS)]
    bank, telecom = gcmpc.run_local(*parties, progress=terminal.progress)
    output.emit({**bank, "parties": {"a": bank, "b": telecom}}, _show_boost, as_json=json)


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


def _boards() -> list[tuple[Cells, Cells]]:
    """Each party's rows to train on, and its rows to test on."""
    boards = final_boards()
    random.Random(0).shuffle(boards)  # the division of the rows is no secret
    cells = {name: [board[square] for board in boards] for square, name in enumerate(SQUARES)}
    cells["winner"] = ["x" if has_won(board, "x") else "not x" for board in boards]
    cut = len(boards) // _KEPT_OUT
    return [
        ({name: cells[name][cut:] for name in own}, {name: cells[name][:cut] for name in own})
        for own in (SQUARES[:_A_SQUARES], (*SQUARES[_A_SQUARES:], "winner"))
    ]


def _train_tree(settings: TreeSettings, train: Cells, test: Cells, session: "gcmpc.Session") -> Any:
    from gcmpc.forest import drawing
    from gcmpc.table import as_table
    from gcmpc.tree.training import TreeTraining
    from gcmpc.vertical.use.scoring import Scoring

    columns = OwnColumns(label="winner" if "winner" in train else None)
    model = TreeTraining(as_table(train), columns, settings).run(session)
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


def _show_tree(result: Result) -> str:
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


def _customers(rows: int) -> tuple[Cells, Cells]:
    """The bank's table, with the label, and the telecom's, for the same people in one order."""
    import numpy as np

    random = np.random.default_rng(0)  # nothing here is secret
    age, income = random.integers(20, 75, rows), random.lognormal(10.6, 0.5, rows).round(-2)
    debt, late = random.beta(2, 5, rows).round(2), random.poisson(random.gamma(0.8, 1.2, rows))
    months = random.integers(1, 120, rows).astype(float)
    plan = random.choice(["prepaid", "monthly", "family"], rows, p=[0.3, 0.5, 0.2])
    odds = 4 * debt - 0.9 * np.log(income / 40_000) - 0.015 * age - 2.9
    odds += 0.5 * np.minimum(late, 4) * (1 + (debt > 0.4)) + (plan == "prepaid") * (months < 40)
    defaulted = random.random(rows) < 1 / (1 + np.exp(-odds))
    months[random.random(rows) < 0.05] = np.nan
    bank = {"age": age, "income": income, "debt_ratio": debt}
    telecom = {"late_bills": late, "months_as_customer": months, "plan": plan}
    return bank | {"defaulted": np.where(defaulted, "yes", "no")}, telecom


def _train_boost(cells: Cells, session: "gcmpc.Session") -> Result:
    from gcmpc.boost.training import BoostTraining
    from gcmpc.table import as_table

    settings = BoostSettings(trees=_TREES, max_depth=3, bins=16, holdout=0.3, compare_alone=True)
    columns = OwnColumns(label="defaulted" if "defaulted" in cells else None)
    model = BoostTraining(as_table(cells), columns, settings).run(session)
    return {
        "rows": model.rows,
        "trees": model.rounds,
        **model.validation,
        "importance": model.importance,
        "peer_importance": model.peer_importance,
        "cost": session.meter.cost().as_dict(),
    }


def _show_boost(result: Result) -> str:
    bank, telecom = result["parties"].values()
    shares = ", ".join(f"{name} {share:.0%}" for name, share in bank["importance"].items())
    metrics = metrics_table({"alone": bank["alone"], "with the telecom": bank["holdout"]})
    return (
        f"A bank and a telecom have {bank['rows']:,} made-up customers in common. They run as two "
        "processes, which talk over TLS.\n"
        f"The bank has {', '.join(bank['importance'])}, and who defaulted.\n"
        f"The telecom has {', '.join(telecom['importance'])}.\n"
        f"They train {bank['trees']} boosted trees. Neither sees the other's cells or splits.\n\n"
        f"What the bank sees, on {bank['holdout']['rows']:,} customers kept out of training:\n"
        f"{metrics}\n\n"
        f"Shares of the gain: {shares}, and the telecom's {bank['peer_importance']:.0%}.\n\n"
        f"{output.cost_table(bank['cost'])}"
    )
