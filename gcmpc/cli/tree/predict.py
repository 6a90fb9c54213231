"""`gcmpc tree predict`: with a peer, or alone from an exported tree."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from gcmpc.cli import output
from gcmpc.cli.driver import Job, Seat, drive
from gcmpc.cli.learning.cluster import ClusterOptions
from gcmpc.cli.learning.options import (
    Models,
    PairingOptions,
    Tables,
    note_pairing,
    shared_or_own,
)
from gcmpc.cli.options import Force, Peers, option_groups
from gcmpc.cli.output import Result
from gcmpc.cli.table.options import TableArguments
from gcmpc.cli.tree.inputs import is_exported, own_model, own_table
from gcmpc.errors import Failure, InputError, printable
from gcmpc.progress import no_progress, notices

if TYPE_CHECKING:
    from gcmpc.session import Session
    from gcmpc.table import Table
    from gcmpc.tree.prediction.predictions import Predictions


@option_groups
def predict(
    tables: Tables,
    pairing: PairingOptions,
    reading: TableArguments,
    spreading: ClusterOptions,
    peers: Peers,
    models: Models = None,
    to: Annotated[Literal["both", "a", "b"], Option(help="Who learns the predictions.")] = "both",
    proba: Annotated[
        bool, Option("--proba", help="Add each class's share of the leaf's rows. Both give it.")
    ] = False,
    out: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Write the predictions here, as CSV, .xlsx or .parquet."),
    ] = None,
    force: Force = False,
) -> None:
    """Predict each row's class. With an exported tree and all the columns, no peer is needed."""

    def checked_out(seat: Seat) -> tuple[Path | None, bool]:
        """The file to write, and whether it may be replaced."""
        from gcmpc.table import check_result

        path = shared_or_own(seat, "--out", out)
        if seat.local and len(out or ()) == 1 and seat.name != ("b" if to == "b" else "a"):
            path = None
        replace = force or (path is not None and path.suffix.lower() == ".csv")
        if path:
            check_result(path, replace=replace)
        return path, replace

    def prepare(seat: Seat) -> Job:
        from gcmpc.session.saving import save_result
        from gcmpc.table import check_result
        from gcmpc.tree.prediction.jobs import Prediction

        path, replace = checked_out(seat)
        model = own_model(seat, models)
        site = spreading.start(seat, peers.timeout)
        table = own_table(seat, tables, reading, site)
        ids = pairing.ids(seat, table)
        prediction = Prediction(model, table, ids, to, proba, site=site)
        note_pairing(seat, model.key, ids)
        if path and to not in ("both", model.role):
            notices.warning(f"Only party {to} gets the predictions, so {path} is not written.")
            path = None
        if path:
            check_result(path, replace=replace, rows=table.rows)

        def job(session: "Session") -> Result:
            result, data = _result(prediction.run(session), table, ids.columns, path)
            save_result(session, path, data, secret=False, replace=replace)
            if out and "columns" in result:  # under --local, the one file is the other party's
                del result["columns"]
            return result

        return job

    def alone(seat: Seat) -> Result:
        from gcmpc.stored import writing
        from gcmpc.tree.open_tree import OpenTree

        (path, replace), model = checked_out(seat), seat.own("--model", models)
        if not is_exported(model):
            raise InputError(
                f"{model} is not an exported tree, so predicting with it needs the peer",
                "Give --key and --peer. Or open the tree first, with `gcmpc tree export`.",
                kind=Failure.FILE,
            )
        if spreading != ClusterOptions():
            notices.warning("An exported tree predicts in this process, with no workers.")
        tree, table = OpenTree.load(model), own_table(seat, tables, reading)
        ids = pairing.ids(seat)
        result, data = _result(tree.predict(table, proba=proba), table, ids.columns, path)
        if path:
            with writing(path, secret=False, replace=replace) as file:
                file.write(data)
        return result

    if peers.given:
        drive(peers, prepare, _show)
    else:
        output.emit(alone(Seat("a", ["a"], False, None, no_progress)), _show, as_json=peers.json)


def _result(
    found: "Predictions | None", table: "Table", identifiers: tuple[str, ...], path: Path | None
) -> tuple[Result, bytes]:
    """The command's result, and the content of the file if there is one."""
    from gcmpc.table import encode_table

    result: Result = {"rows": table.rows, "unmatched": None, "out": path, "predictions": None}
    if found is None:
        return result, b""
    columns = found.columns(table, identifiers)
    result["unmatched"] = columns["prediction"].count(None)
    if path:
        return result, encode_table(path, columns)
    return result | {"predictions": columns["prediction"], "columns": columns}, b""


def _show(result: Result) -> str:
    from gcmpc.table import format_csv

    if "columns" in result:
        return format_csv(result["columns"]).removesuffix("\n")
    if not result["out"]:
        if result["predictions"] is None:
            return "Only the peer has the predictions."
        return "Has the predictions too. For a file of its own, give --out twice."
    unmatched = result["unmatched"]
    empty = f" The peer lacks {unmatched:,} of them, whose predictions are empty." * bool(unmatched)
    return f"Wrote {result['rows']:,} rows to {printable(result['out'])}.{empty}"
