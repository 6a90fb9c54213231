"""`gcmpc boost`: train, predict, score, stability, show and export."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from gcmpc.boost.settings import BoostSettings
from gcmpc.cli.boost.show import facts, show, size
from gcmpc.cli.driver import Seat
from gcmpc.cli.options import option_groups
from gcmpc.cli.output import Result
from gcmpc.cli.vertical.commands import (
    Export,
    MeasureStability,
    Predict,
    Score,
    Train,
    held_out_facts,
    training_text,
)
from gcmpc.cli.vertical.options import ReasonOptions, Weight, holders_text
from gcmpc.errors import InputError, printable
from gcmpc.progress import notices

if TYPE_CHECKING:
    from gcmpc.boost.model import BoostShare
    from gcmpc.session import Session
    from gcmpc.table import Table
    from gcmpc.vertical.use.prediction import Predictions

app = typer.Typer(
    name="boost",
    help="Train and use boosted trees on several parties' columns.",
    no_args_is_help=True,
)


@app.command()
@option_groups
def train(
    shared: BoostSettings,
    job: Train,
    weight: Weight = None,
    monotone: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN:up|down",
            help="The score only rises, or falls, with this party's column. May be repeated.",
        ),
    ] = None,
) -> None:
    """Train boosted trees. A party without the label learns only the sizes, and no split."""
    from gcmpc.boost.training import BoostTraining

    def parts(seat: Seat, table: "Table", label: str | None) -> dict[str, Any]:
        ways = _directions(seat, table, monotone or [])
        return {"weight": holders_text(seat, "--weight", weight, label), "monotone": ways}

    def trained(outcome: Any) -> Result:
        result = facts(outcome.model) | {"monotone": "monotone_at" in outcome.model.settings}
        return result | held_out_facts(shared, outcome)

    job.run(BoostTraining, shared, trained, lambda found: training_text(found, size(found)), parts)


@app.command()
@option_groups
def predict(job: Predict, reasons: ReasonOptions) -> None:
    """Predict each row. With an exported model and all the columns, no peer is needed."""
    from gcmpc.boost.model import MODEL_FILE
    from gcmpc.boost.open_model import OpenModel
    from gcmpc.boost.prediction import BoostPrediction

    def alone(path: Path, table: "Table") -> "Predictions":
        return OpenModel.load(path).predict(table, proba=job.proba)

    job.run(MODEL_FILE, BoostPrediction, alone, reasons)


@app.command()
@option_groups
def score(job: Score) -> None:
    """Measure the model on labelled rows. No row's score is revealed."""
    from gcmpc.boost.model import MODEL_FILE
    from gcmpc.boost.open_model import OpenModel
    from gcmpc.boost.prediction import BoostScoring

    def alone(path: Path, table: "Table") -> "Predictions":
        model = OpenModel.load(path)
        return model.predict(table, proba=bool(model.classes))

    job.run(MODEL_FILE, BoostScoring, alone)


@app.command()
@option_groups
def stability(job: MeasureStability) -> None:
    """Measure how far the score and each column have moved since the training."""
    from gcmpc.boost import prediction
    from gcmpc.boost.model import MODEL_FILE

    job.run(MODEL_FILE, prediction.BoostStability)


app.command()(show)


@app.command()
@option_groups
def export(
    job: Export,
    allow_rounding: Annotated[
        bool,
        Option("--allow-rounding", help="Export though XGBoost's 32-bit floats blur your values."),
    ] = False,
) -> None:
    """Open the whole model to both parties, as a file that XGBoost loads too."""
    from gcmpc.boost import export as opening
    from gcmpc.boost.model import MODEL_FILE

    def opened(session: "Session", model: "BoostShare") -> tuple[Result, bytes]:
        return facts(model), opening.export(session, model, allow_rounding).encode()

    job.run(MODEL_FILE, opened, lambda result: f"Opened {size(result)}.")


def _directions(seat: Seat, table: "Table", given: list[str]) -> dict[str, str]:
    """Under --local, a column with no mark is that of whoever has it."""
    directions: dict[str, str] = {}
    for text in given:
        name, _, way = text.rpartition(":")
        for own in seat.mine([name]):
            if not name or directions.setdefault(own, way.lower()) != way.lower():
                raise InputError(
                    f"--monotone cannot be '{printable(text, 60)}'",
                    "Give COLUMN:up or COLUMN:down, once for each column.",
                )
            if seat.local and own == name and name not in table:
                notices.warning(
                    f"{table.source} has no column '{printable(name, 60)}' for --monotone."
                )
                del directions[name]
    return directions
