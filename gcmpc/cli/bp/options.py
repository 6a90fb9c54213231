"""The options of the `gcmpc bp` commands."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument

from gcmpc.bp.parameters import NetworkParameters
from gcmpc.cli.options import Force, Json, Peers, TableArguments, Texts, flag, option
from gcmpc.cli.vertical.options import KeyOptions, PairingOptions
from gcmpc.settings import Setting

SchemaFile = Annotated[Path | None, Setting("The schema that the owners agreed on.", "FILE")]
Clip = Annotated[
    bool, Setting("Move numbers into the schema's range, and count text that it lacks as missing.")
]
NoDealer = Annotated[bool, Setting("Two servers work alone, with no server 0. It is slower.")]
ExpectedScheme = Annotated[
    Literal["additive", "paper"] | None,
    Setting("Refuse servers of any other scheme. A client must give paper to ask under it."),
]
Ignore = Annotated[Texts, Setting("Leave this column out. May be repeated.", "COLUMN")]
Categorical = Annotated[Texts, Setting("Read this column as text. May be repeated.", "COLUMN")]


@dataclass(frozen=True, kw_only=True)
class OwnerOptions:
    """For a command on one owner's table, which needs no peer."""

    table: Annotated[Path, Argument(metavar="TABLE", help="A CSV, Excel or Parquet file.")]
    label: str | None = option("The column of classes.", "COLUMN")
    ignore: Ignore = None
    categorical: Categorical = None
    reading: TableArguments
    json: Json = False


@dataclass(frozen=True, kw_only=True)
class NetworkTrainOptions:
    files: Annotated[
        list[Path] | None,
        Argument(
            metavar="SHARE|TABLE",
            help="This server's file of each owner, and none at server 0. Or this party's table.",
        ),
    ] = None
    model: list[Path] | None = option(
        "Where this party's model goes. With --local and shares, a folder.", "FILE"
    )
    checkpoint: list[Path] | None = option("Keep the progress here, and go on from it.", "DIR")
    label: Texts = option("A table's classes. With --local, a:COLUMN or b:COLUMN.", "COLUMN")
    ignore: Ignore = None
    categorical: Categorical = None
    scheme: ExpectedScheme = None
    no_dealer: NoDealer = False
    allow_small: bool = flag("Measure the error on fewer than 200 rows. All give it.")
    force: Force = False
    peers: Peers
    training: NetworkParameters
    matching: KeyOptions
    reading: TableArguments


@dataclass(frozen=True, kw_only=True)
class AnswerOptions:
    """For a command that gives predictions."""

    out: Path | None = option("Write the answers here, not to the screen.", "FILE")
    proba: bool = flag("Add each class's probability. The other parties give it too.")
    force: Force = False
    peers: Peers
    reading: TableArguments


@dataclass(frozen=True, kw_only=True)
class NetworkPredictOptions(AnswerOptions):
    table: Annotated[
        list[Path] | None,
        Argument(metavar="TABLE", help="The client's rows, or an owner's. A server gives none."),
    ] = None
    model: list[Path] | None = option(
        "This party's model share. With --local, all of them or their folder. "
        "Without peers, a file from `bp reveal`.",
        "FILE",
    )
    schema: SchemaFile = None
    clip: Clip = False
    scheme: ExpectedScheme = None
    no_dealer: NoDealer = False
    allow_client_dealer: bool = flag(
        "Answer without server 0, though the client and any one server could then read the "
        "weights. Every server gives it."
    )
    pairing: PairingOptions


@dataclass(frozen=True, kw_only=True)
class InferOptions(AnswerOptions):
    table: Annotated[
        Path | None,
        Argument(metavar="TABLE", help="The client's rows, with the model's inputs as columns."),
    ] = None
    model: Path | None = option("The owner's model. --local takes both.", "FILE.onnx")
    identifier: Texts = option("Copy this to the result. It is no input.", "COLUMN", name="--id")
    ignore: Ignore = None
    regression: bool = flag("The owner's several outputs are values, not classes' scores.")
