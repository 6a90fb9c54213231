"""An owner splits its table into a file for each server, and a training rewrites those files."""

from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from gcmpc.bp import files
from gcmpc.bp.architecture import count_servers
from gcmpc.bp.data.labelled import LabelledRows
from gcmpc.bp.data.schema_file import format_schema
from gcmpc.bp.files import SHARE, Paths, TableShare, as_bytes, scheme_named
from gcmpc.bp.roster import MAX_SHARE_FILES, Roster, common_blueprint
from gcmpc.errors import bad_file
from gcmpc.kernel.randomness import Randomness
from gcmpc.mpc.ring import Values
from gcmpc.progress import notices
from gcmpc.session.saving import Confirm, JointFile, Stamp, save_together
from gcmpc.stored import FilePath, drafted, make_folder
from gcmpc.vertical.settings import check_size

_ADVICE = " With ⟦refresh_every 0⟧, shares are only read."


class Sharing(NamedTuple):
    sharing: str
    rows: int
    shares: list[Path]
    #: The schema's file, if the schema was taken from the table.
    schema: Path | None


def share_table(
    data: LabelledRows, out: FilePath, scheme: str, servers: int, *, force: bool = False
) -> Sharing:
    """Write `out`/server1.share and so on, and beside them a schema that the owner did not give."""
    chosen, random, rows = scheme_named(scheme), Randomness(), len(data.labels)
    paths = [files.in_folder(out, q + 1, "share") for q in range(count_servers(servers))]
    draft = Path(out, "schema.toml") if data.drafted else None
    chosen.warn()
    make_folder(out)
    schema = replace(data.schema, salt=random.seed().hex()) if draft else data.schema
    blueprint, sharing = files.Blueprint.of(chosen.name, servers, schema), random.seed().hex()
    schemas = files.split_schema(schema, servers, random)
    inputs = chosen.split_inputs(schema.scaled(data.values, chosen.name), servers, random)
    targets = chosen.split_targets(schema.targets(data.labels), servers, random)
    contents = {draft: format_schema(schema).encode()} if draft else {}
    for at, path in enumerate(paths):
        label = files.ShareLabel(blueprint, sharing, at + 1, rows)
        x, d = as_bytes(inputs[at]), as_bytes(targets[at])
        contents[path] = SHARE.encode(TableShare(label, Stamp(), schemas[at], x, d))
    drafts = [drafted(*each, secret=True, replace=force) for each in contents.items()]
    save_together(drafts, lambda: None)
    if draft:
        notices.warning(
            f"The schema {draft} comes from the data: it shows each column's mean, spread, "
            "extremes and text values. The servers do not need it. A client does, so read it "
            "before you pass it on."
        )
    return Sharing(sharing, rows, paths, draft)


class ShareStore:
    """One server's shares of every owner's table, joined in an order that all servers share."""

    def __init__(self, paths: Paths) -> None:
        found = files.expand(paths, "share")
        check_size("share files", len(found), MAX_SHARE_FILES, "Let owners join their tables.")
        self._files = [JointFile(path, SHARE, advice=_ADVICE) for path in found]
        self._files.sort(key=lambda file: file.versions[0].label.sharing)
        for file in self._files:
            # What an earlier sharing left under the same name is no version of this one.
            file.versions = [each for each in file.versions if each.label == file.versions[0].label]
        self.offers = [(file.versions[0].label, file.stamps) for file in self._files]
        self.schemas = [file.versions[0].schema for file in self._files]
        self.server = self._files[0].versions[0].label.server
        named = [(file.name, file.versions[0].label) for file in self._files]
        for (first, one), (name, other) in pairwise(named):
            if one.server != other.server:
                raise bad_file(
                    f"{first} is for server {one.server}, and {name} for server {other.server}",
                    "Give a server only the files with its own number, one from each owner.",
                )
            if one.sharing == other.sharing:
                problem = f"server {one.server}'s share is given twice: as {first} and as {name}"
                raise bad_file(problem, "Give each owner's file once.")
        common_blueprint(named, bad_file)

    def open(self, roster: Roster, *, refreshing: bool) -> tuple[Values, Values]:
        """Finish or undo a refresh that a crash cut off, and give the inputs and the targets."""
        self._stamps = [roster.stamps[label.sharing] for label, _ in self.offers]
        for file in self._files:
            file.lock(exclusive=refreshing)
            if refreshing:
                file.check_writable()
        shares = list(map(JointFile.settle, self._files, self._stamps))
        dtype = scheme_named(roster.blueprint.scheme).dtype
        x = np.frombuffer(bytearray().join(share.inputs for share in shares), dtype)
        d = np.frombuffer(bytearray().join(share.targets for share in shares), dtype)
        return x.reshape(roster.rows, -1), d.reshape(roster.rows, -1)

    def rewrite(self, inputs: Values, targets: Values, run: str, confirm: Confirm) -> None:
        self._stamps = [Stamp(stamp.count + 1, run) for stamp in self._stamps]
        labels = [label for label, _ in self.offers]
        cuts = np.cumsum([label.rows for label in labels])[:-1]
        x, d = (map(as_bytes, np.split(table, cuts)) for table in (inputs, targets))
        shares = map(TableShare, labels, self._stamps, self.schemas, x, d)
        save_together(map(JointFile.drafted, self._files, shares), confirm)

    def close(self) -> None:
        for file in self._files:
            file.release()


def hand_out(shares: Paths) -> tuple[int, dict[int, list[Path]]]:
    """Q, and the files of each server that has some. Server 0 comes first, with none."""
    servers, own = 0, dict[int, list[Path]]({0: []})
    for path in files.expand(shares, "share"):
        label = SHARE.load(path).label
        servers = max(servers, label.blueprint.servers)
        own.setdefault(label.server, []).append(path)
    if not servers:
        raise bad_file("no share is given", "Give every server's files, or their folders.")
    return servers, dict(sorted(own.items()))
