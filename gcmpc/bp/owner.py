"""An owner splits its table into one file for each server."""

from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gcmpc.bp import files
from gcmpc.bp.architecture import count_servers
from gcmpc.bp.data.labelled import LabelledRows
from gcmpc.bp.data.schema_file import format_schema
from gcmpc.bp.schemes import scheme_named
from gcmpc.kernel.randomness import Randomness
from gcmpc.progress import notices
from gcmpc.session.saving import Stamp, save_together
from gcmpc.stored import FilePath, check_writable, drafted, make_folder


class Sharing(NamedTuple):
    sharing: str
    rows: int
    shares: list[Path]
    #: The schema's file, if the schema was taken from the table.
    schema: Path | None


def share(
    data: LabelledRows, out: FilePath, scheme: str, servers: int, *, force: bool = False
) -> Sharing:
    """Write `out`/server1.share and so on, and beside them a schema that the owner did not give."""
    chosen, random, rows = scheme_named(scheme), Randomness(), len(data.labels)
    paths = [files.in_folder(out, q + 1, "share") for q in range(count_servers(servers))]
    draft = Path(out, "schema.toml") if data.drafted else None
    chosen.warn()
    make_folder(out)
    for path in filter(None, [*paths, draft]):
        check_writable(path, replace=force)
    schema = replace(data.schema, salt=random.seed().hex()) if draft else data.schema
    blueprint, sharing = files.Blueprint.of(chosen.name, servers, schema), random.seed().hex()
    schemas = files.split_schema(schema, servers, random)
    inputs = chosen.split_inputs(schema.scaled(data.values, chosen.name), servers, random)
    targets = chosen.split_targets(schema.targets(data.labels), servers, random)
    contents = {draft: format_schema(schema).encode()} if draft else {}
    for at, path in enumerate(paths):
        label = files.ShareLabel(blueprint, sharing, at + 1, rows)
        x, d = files.as_bytes(inputs[at]), files.as_bytes(targets[at])
        contents[path] = files.SHARE.encode(files.TableShare(label, Stamp(), schemas[at], x, d))
    drafts = [drafted(*each, secret=True, replace=force) for each in contents.items()]
    save_together(drafts, lambda: None)
    if draft:
        notices.warning(
            f"The schema {draft} comes from the data: it shows each column's mean, spread, "
            "extremes and text values. The servers do not need it. A client does, so read it "
            "before you pass it on."
        )
    return Sharing(sharing, rows, paths, draft)
