"""`gcmpc scorecard`: train, predict, score, stability, show and export."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from gcmpc.cli.driver import Seat
from gcmpc.cli.options import option_groups
from gcmpc.cli.output import Result
from gcmpc.cli.scorecard.show import columns_table, facts, show
from gcmpc.cli.vertical.commands import (
    Export,
    MeasureStability,
    Predict,
    Score,
    Train,
    held_out_facts,
    training_text,
)
from gcmpc.cli.vertical.options import ReasonCodes, ReasonOptions, Weight, holders_text, own_codes
from gcmpc.scorecard.settings import ScorecardSettings

if TYPE_CHECKING:
    from gcmpc.scorecard.model import ScorecardShare
    from gcmpc.session import Session
    from gcmpc.table import Table
    from gcmpc.vertical.use.prediction import Predictions

app = typer.Typer(
    name="scorecard",
    help="Train and use a scorecard on two parties' columns.",
    no_args_is_help=True,
)


@app.command()
@option_groups
def train(
    shared: ScorecardSettings,
    job: Train,
    weight: Weight = None,
    reason_code: ReasonCodes = None,
) -> None:
    """Train a scorecard. Only the label's holder learns the columns' statistics."""
    from gcmpc.scorecard.training import ScorecardTraining

    def parts(seat: Seat, table: "Table", label: str | None) -> dict[str, Any]:
        codes = own_codes(seat, reason_code, table.names)
        return {"weight": holders_text(seat, "--weight", weight, label), "codes": codes}

    def trained(outcome: Any) -> Result:
        return facts(outcome.model) | held_out_facts(shared, outcome)

    def text(result: Result) -> str:
        return training_text(result, "a scorecard", result["columns"] and columns_table(result))

    job.run(ScorecardTraining, shared, trained, text, parts)


@app.command()
@option_groups
def predict(job: Predict, reasons: ReasonOptions) -> None:
    """Predict each row. With an exported card and all the columns, no peer is needed."""
    from gcmpc.scorecard.card import Card
    from gcmpc.scorecard.model import MODEL_FILE
    from gcmpc.scorecard.prediction import ScorecardPrediction

    def alone(path: Path, table: "Table") -> "Predictions":
        return Card.load(path).predict(table, proba=job.proba)

    job.run(MODEL_FILE, ScorecardPrediction, alone, reasons)


@app.command()
@option_groups
def score(job: Score) -> None:
    """Measure the scorecard on labelled rows. No row's points are revealed."""
    from gcmpc.scorecard.card import Card
    from gcmpc.scorecard.model import MODEL_FILE
    from gcmpc.scorecard.prediction import ScorecardScoring

    job.run(
        MODEL_FILE, ScorecardScoring, lambda path, table: Card.load(path).predict(table, proba=True)
    )


@app.command()
@option_groups
def stability(job: MeasureStability) -> None:
    """Measure how far the score and each column have moved since the training."""
    from gcmpc.scorecard import prediction
    from gcmpc.scorecard.model import MODEL_FILE

    job.run(MODEL_FILE, prediction.ScorecardStability)


app.command()(show)


@app.command()
@option_groups
def export(job: Export) -> None:
    """Open the whole card to both parties, as JSON, or as a table: .csv, .xlsx or .parquet."""
    from gcmpc.scorecard import card as opening
    from gcmpc.scorecard.model import MODEL_FILE

    def opened(session: "Session", model: "ScorecardShare") -> tuple[Result, Any]:
        card = opening.export(session, model)
        return {"kept": len(card.columns)}, card.encode

    job.run(MODEL_FILE, opened, "Opened a card of {kept:,} columns.".format_map)
