"""`gcmpc bp train`: which party gets which files, and its job."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from gcmpc.bp.files import in_folder, starts_with
from gcmpc.bp.options import Options
from gcmpc.bp.roster import check_no_dealer, server_name
from gcmpc.bp.share_files import hand_out
from gcmpc.bp.training import Trainer
from gcmpc.bp.vertical import VerticalTraining
from gcmpc.cli.bp.options import NetworkTrainOptions, emit_local, refuse_unused
from gcmpc.cli.driver import Job, drive, play_locally
from gcmpc.cli.options import Seat
from gcmpc.cli.output import Result
from gcmpc.cli.vertical.commands import Train
from gcmpc.cli.vertical.inputs import ClusterOptions
from gcmpc.cli.vertical.options import ColumnOptions
from gcmpc.errors import InputError, plural, printable
from gcmpc.settings import taken_from
from gcmpc.stored import make_folder
from gcmpc.vertical.consent import Consent


def train(given: NetworkTrainOptions) -> None:
    files, key = given.files or [], asdict(given.matching)
    options = taken_from(given.training, Options)
    columns: Any = {"label": given.label, "ignore": given.ignore, "categorical": given.categorical}
    if any(map(_is_table, files)):
        paper = given.scheme == "paper"
        refuse_unused("training on tables", checkpoint=given.checkpoint, scheme=paper)
        Train(
            tables=files,
            peers=given.peers,
            spreading=ClusterOptions(),
            reading=given.reading,
            models=given.model,
            force=given.force,
            consent=Consent(allow_small=given.allow_small),
            columns=ColumnOptions(**key, **columns),
        ).run(VerticalTraining, options, lambda done: to_builtins(done[0]), _show)
        return
    refuse_unused("training on shares", id=key.pop("identifier"), **key, **columns)
    flags = {name: getattr(given, name) for name in ("scheme", "force", "no_dealer", "allow_small")}

    def server(shares: list[Path], model: Path | None, checkpoint: Path | None) -> Job:
        trainer = Trainer(shares, model, options, checkpoint=checkpoint, **flags)
        return lambda session: {**to_builtins(trainer.run(session)[0]), "model": model}

    def prepare(seat: Seat) -> Job:
        model = seat.own("--model", given.model) if files or given.model else None
        return server(files, model, seat.own_if_given("--checkpoint", given.checkpoint))

    if given.peers.local:
        _train_locally(given, server)
    else:
        drive(given.peers, prepare, _show, local_names=())


def _is_table(path: Path) -> bool:
    if path.is_dir():
        return not any(path.glob("*.share")) and any(path.rglob("*.parquet"))
    if not path.exists() or (not path.stat().st_size and path.is_file()):
        return path.suffix not in ("", ".share")
    return not starts_with(path, "gcmpc ") and path.suffix != ".share"


def _train_locally(given: NetworkTrainOptions, server: Callable[..., Job]) -> None:
    (servers, files), models = hand_out(given.files or []), given.model or []
    if given.no_dealer:
        del files[0]
        check_no_dealer("additive", servers)
    if len({path.resolve() for path in models}) < len(models):
        raise InputError("two servers have the same --model", "Give each a file of its own.")
    folder = models[0] if len(models) == 1 else None
    models = [in_folder(folder, q, "model") for q in range(servers + 1)] if folder else models
    model_of = _one_each("--model", models, servers)
    checkpoint_of = _one_each("--checkpoint", given.checkpoint or [None], servers)

    def prepare(seat: Seat) -> Job:
        q = list(files)[seat.index]
        return server(files[q], model_of[q], checkpoint_of[q])

    new = folder if folder and not folder.is_dir() else None
    if new:
        make_folder(new)
    try:
        results = play_locally(given.peers, prepare, [*map(server_name, files)])
    finally:
        if new:
            with suppress(OSError):
                new.rmdir()  # which works only if nothing came into it
    written = [result["model"] for result in results.values() if result["model"]]
    emit_local(given.peers, {**results[server_name(1)], "models": written}, results, _show)


def _one_each(option: str, values: Sequence[Path | None], servers: int) -> list[Path | None]:
    if len(values) not in (1, servers, servers + 1):
        raise InputError(
            f"{option} is given {len(values)} times" if values else f"{option} is missing",
            f"Under --local, give one folder for all, or one for each of servers 0 to {servers} "
            "in order. Server 0's may be left out.",
        )
    return [*values] * (servers + 1) if len(values) == 1 else [None, *values][-servers - 1 :]


def _show(result: Result) -> str:
    ending = {True: " It converged.", False: " It did NOT converge.", None: ""}[result["converged"]]
    owners, epochs = plural(result["owners"], "owner"), plural(result["epochs"], "epoch")
    text = "Trained on {rows:,} rows of {0} under {scheme}: {steps:,} steps, {1}.{2}"
    lines = [text.format(owners, epochs, ending, **result)]
    if held := result["holdout"]:
        lines.append("{accuracy:.1%} of the {rows:,} held-out rows get their class.".format(**held))
    written = filter(None, result.get("models", [result["model"]]))
    return "\n".join([*lines, *(f"Wrote {printable(path)}" for path in written)])
