"""`gcmpc boost`: train, predict, score, show and export."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from gcmpc.boost.settings import Parameters, Private, Settings
from gcmpc.cli.boost.show import facts, show, size
from gcmpc.cli.driver import Job, Seat, drive
from gcmpc.cli.learning.cluster import ClusterOptions
from gcmpc.cli.learning.inputs import own_table
from gcmpc.cli.learning.options import (
    ColumnOptions,
    HideMatches,
    Models,
    PairingOptions,
    Tables,
    note_pairing,
    own_text,
    shared_or_own,
)
from gcmpc.cli.learning.using import Out, Plot, Usage, export_model, metrics_table
from gcmpc.cli.options import Force, Peers, option_groups
from gcmpc.cli.output import Result
from gcmpc.cli.table.options import TableArguments
from gcmpc.errors import InputError, printable
from gcmpc.progress import notices
from gcmpc.settings import taken_from

if TYPE_CHECKING:
    from gcmpc.boost.model import Model
    from gcmpc.learning.predictions import Predictions
    from gcmpc.session import Session
    from gcmpc.table import Table

app = typer.Typer(
    name="boost", help="Train and use boosted trees on two parties' columns.", no_args_is_help=True
)

To = Annotated[
    Literal["both", "a", "b"] | None,
    Option(help="Who learns the results. By default, whoever has a label."),
]


@app.command()
@option_groups
def train(
    tables: Tables,
    columns: ColumnOptions,
    shared: Parameters,
    reading: TableArguments,
    spreading: ClusterOptions,
    peers: Peers,
    models: Models = None,
    weight: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="How much each row counts. The label's holder gives it."),
    ] = None,
    monotone: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN:up|down",
            help="The score only rises, or falls, with this party's column. May be repeated.",
        ),
    ] = None,
    hide_matches: HideMatches = False,
    checkpoint: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="Keep each finished tree here, and go on from it."),
    ] = None,
    force: Force = False,
) -> None:
    """Train boosted trees. Each party learns who owns each node, and the tests on its columns."""

    def prepare(seat: Seat) -> Job:
        from gcmpc.boost.training import Training
        from gcmpc.stored import check_writable

        settings, path = taken_from(shared, Settings), seat.own("--model", models)
        check_writable(path, replace=force)
        site = spreading.start(seat, peers.timeout)
        table = own_table(seat, tables, reading, site)
        own = columns.columns(seat, table, settings)
        weights = own_text(seat, "--weight", weight)
        if seat.local and weight == [weights] and own.label is None:
            weights = None  # it has no mark, so it is for the party that has the label
        private = Private(weights, _directions(seat, table, monotone or []))
        folder = shared_or_own(seat, "--checkpoint", checkpoint)
        training = Training(
            table, own, settings, private, hide_matches=hide_matches, checkpoint=folder, site=site
        )
        note_pairing(seat, own.key)

        def job(session: "Session") -> Result:
            outcome = training.run(session, path, replace=force)
            result = {**facts(outcome.model), "own_rows": table.rows, "model": path}
            if settings.holdout is not None:
                result["holdout"] = outcome.holdout and outcome.holdout.as_dict()
            if settings.compare_alone:
                result["alone"] = outcome.alone and outcome.alone.as_dict()
            return result

        return job

    drive(peers, prepare, _show_training)


@app.command()
@option_groups
def predict(
    tables: Tables,
    pairing: PairingOptions,
    reading: TableArguments,
    spreading: ClusterOptions,
    peers: Peers,
    models: Models = None,
    to: To = None,
    proba: Annotated[
        bool, Option("--proba", help="Add each class's probability. Both give it.")
    ] = False,
    explain: Annotated[
        bool, Option("--explain", help="Add what each column did to the score. Both give it.")
    ] = False,
    out: Out = None,
    force: Force = False,
) -> None:
    """Predict each row. With an exported model and all the columns, no peer is needed."""
    from gcmpc.boost.model import MODEL_FILE
    from gcmpc.boost.open_model import OpenModel
    from gcmpc.boost.prediction import Prediction

    def alone(path: Path, table: "Table") -> "Predictions":
        if explain:
            raise InputError(
                "--explain needs the inner nodes' values, which an exported model lacks",
                "Predict with the peer, from the two halves.",
            )
        return OpenModel.load(path).predict(table, proba=proba)

    Usage(tables, models, pairing, reading, spreading, peers).predict(
        MODEL_FILE,
        lambda model, table, ids, site: Prediction(
            model, table, ids, to, proba, explain, site=site
        ),
        alone,
        out,
        force,
    )


@app.command()
@option_groups
def score(
    tables: Tables,
    pairing: PairingOptions,
    reading: TableArguments,
    spreading: ClusterOptions,
    peers: Peers,
    models: Models = None,
    to: To = None,
    plot: Plot = None,
    hide_matches: HideMatches = False,
) -> None:
    """Measure the model on labelled rows. No row's score is revealed."""
    from gcmpc.boost.model import MODEL_FILE
    from gcmpc.boost.prediction import Scoring

    Usage(tables, models, pairing, reading, spreading, peers, hide_matches).score(
        MODEL_FILE,
        lambda model, table, ids, site: Scoring(model, table, ids, to, curve=bool(plot), site=site),
        plot,
    )


app.command()(show)


@app.command()
@option_groups
def export(
    peers: Peers,
    out: Annotated[list[Path], Option(metavar="FILE.json", help="Where to write the model.")],
    models: Models = None,
    force: Force = False,
) -> None:
    """Open the whole model to both parties, as a file that XGBoost loads too."""
    from gcmpc.boost import export as opening
    from gcmpc.boost.model import MODEL_FILE

    def opened(session: "Session", model: "Model") -> tuple[Result, bytes]:
        return facts(model), opening.export(session, model).encode()

    export_model(peers, models, MODEL_FILE, opened, out, force, lambda r: f"Opened {size(r)}.")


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


def _show_training(result: Result) -> str:
    held = result.get("holdout")
    rows = f"{result['rows']:,} rows" + (f", less {held['rows']:,} held out" if held else "")
    text = (
        f"Trained {size(result)} on {rows}. This party's half is in {printable(result['model'])}."
    )
    if not held:
        return text
    columns = (
        {"together": held, "alone": result["alone"]} if "alone" in result else {"held out": held}
    )
    return f"{text}\n{metrics_table(columns)}"
