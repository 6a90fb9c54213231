"""`gcmpc demo`: the main jobs from start to end, on data that they make themselves."""

from typing import Literal

import typer

from gcmpc.cli import output
from gcmpc.cli.options import Json, option

app = typer.Typer(name="demo")


@app.callback(invoke_without_command=True)
def demo(
    context: typer.Context,
    engine: Literal["paillier", "ot"] = option("What counts the rows.", default="paillier"),
    criterion: Literal["l2", "gini", "entropy"] = option("What scores a split.", default="l2"),
    json: Json = False,
) -> None:
    """Two processes learn who won at tic-tac-toe, each from its own part of the board."""
    if not context.invoked_subcommand:
        from gcmpc.cli.demo.tic_tac_toe import run, show

        output.emit(run(engine, criterion), show, as_json=json)


@app.command()
def boost(json: Json = False) -> None:
    """A bank sees how well it predicts defaults alone, and with a telecom's columns."""
    from gcmpc.cli.demo.boost import run, show

    output.emit(run(), show, as_json=json)
