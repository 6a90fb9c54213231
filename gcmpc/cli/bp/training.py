"""`gcmpc bp train`: which party gets which files, and its job."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from gcmpc.bp.files import in_folder, starts_with
from gcmpc.bp.options import Options
from gcmpc.bp.roster import check_no_dealer, server_name
from gcmpc.bp.store import hand_out
from gcmpc.bp.training import Trainer
from gcmpc.bp.vertical.training import VerticalTraining
from gcmpc.cli.bp.options import NetworkTrainOptions, refuse_unused
from gcmpc.cli.bp.results import emit_local, show_training
from gcmpc.cli.driver import Job, drive, play_locally
from gcmpc.cli.options import Seat
from gcmpc.cli.vertical.commands import Train
from gcmpc.cli.vertical.inputs import ClusterOptions
from gcmpc.cli.vertical.options import ColumnOptions
from gcmpc.errors import InputError
from gcmpc.stored import make_folder
from gcmpc.vertical.consent import Consent


def train(given: NetworkTrainOptions) -> None:
    files, key, options = given.files or [], asdict(given.matching), Options.given(given.training)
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
        ).run(VerticalTraining, options, lambda done: to_builtins(done[0]), show_training)
        return
    refuse_unused("training on shares", id=key.pop("identifier"), **key, **columns)
    if given.peers.local:
        _train_locally(given)
        return

    def prepare(seat: Seat) -> Job:
        model = seat.own("--model", given.model) if files or given.model else None
        return _server(given, files, model, seat.own_if_given("--checkpoint", given.checkpoint))

    drive(given.peers, prepare, show_training, local_names=())


def _is_table(path: Path) -> bool:
    if path.is_dir():
        return not any(path.glob("*.share")) and any(path.rglob("*.parquet"))
    if not path.exists() or (not path.stat().st_size and path.is_file()):
        return path.suffix not in ("", ".share")
    return not starts_with(path, "gcmpc ") and path.suffix != ".share"


def _server(
    given: NetworkTrainOptions, shares: list[Path], model: Path | None, checkpoint: Path | None
) -> Job:
    flags = {name: getattr(given, name) for name in ("scheme", "force", "no_dealer", "allow_small")}
    trainer = Trainer(shares, model, Options.given(given.training), checkpoint=checkpoint, **flags)
    return lambda session: {**to_builtins(trainer.run(session)[0]), "model": model}


def _train_locally(given: NetworkTrainOptions) -> None:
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
        server = list(files)[seat.index]
        return _server(given, files[server], model_of[server], checkpoint_of[server])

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
    emit_local(given.peers, {**results[server_name(1)], "models": written}, results, show_training)


def _one_each(option: str, values: Sequence[Path | None], servers: int) -> list[Path | None]:
    if len(values) not in (1, servers, servers + 1):
        raise InputError(
            f"{option} is given {len(values)} times" if values else f"{option} is missing",
            f"Under --local, give one folder for all, or one for each of servers 0 to {servers} "
            "in order. Server 0's may be left out.",
        )
    return [*values] * (servers + 1) if len(values) == 1 else [None, *values][-servers - 1 :]
