"""A server's share files during a training, which rewrites them."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from gcmpc.bp.architecture import MAX_SHARE_FILES
from gcmpc.bp.files import SHARE, TableShare, as_bytes, bad_file, expand
from gcmpc.bp.roster import Roster, ShareOffer, common_blueprint, own_fault
from gcmpc.bp.schemes import scheme_named
from gcmpc.mpc.ring import Values
from gcmpc.session.saving import JointFile, Stamp, save_together
from gcmpc.stored import FilePath
from gcmpc.vertical.settings import check_size

_ADVICE = " With ⟦refresh_every 0⟧, shares are only read."


class ShareStore:
    """One server's shares of every owner's table, joined in an order that all servers share."""

    def __init__(self, paths: Sequence[FilePath] | FilePath) -> None:
        files = expand(paths, "share")
        check_size("share files", len(files), MAX_SHARE_FILES, "Let owners join their tables.")
        self._files = sorted(
            (JointFile(path, SHARE, advice=_ADVICE) for path in files),
            key=lambda f: f.versions[0].label.sharing,
        )
        self._labels = [file.versions[0].label for file in self._files]
        for file, label in zip(self._files, self._labels, strict=True):
            # What an earlier sharing left under the same name is no version of this one.
            file.versions = [version for version in file.versions if version.label == label]
        self.schemas = [file.versions[0].schema for file in self._files]
        self.server = self._labels[0].server
        self._stamps: list[Stamp] = []
        self._check_own()

    def _check_own(self) -> None:
        named = [(file.name, label) for file, label in zip(self._files, self._labels, strict=True)]
        seen: dict[str, str] = {}
        for name, label in named:
            if label.server != self.server:
                raise bad_file(
                    f"{named[0][0]} is for server {self.server}, "
                    f"and {name} for server {label.server}",
                    "Give a server only the files with its own number, one from each owner.",
                )
            if first := seen.get(label.sharing):
                problem = f"server {label.server}'s share is given twice: as {first} and as {name}"
                raise bad_file(problem, "Give each owner's file once.")
            seen[label.sharing] = name
        with own_fault():
            common_blueprint((name, label.blueprint) for name, label in named)

    def offers(self) -> list[ShareOffer]:
        return [*map(ShareOffer, self._labels, (file.stamps for file in self._files))]

    def open(self, roster: Roster, *, refreshing: bool) -> tuple[Values, Values]:
        """Finish or undo a refresh that a crash cut off, and give the inputs and the targets."""
        self._stamps = [roster.stamps[label.sharing] for label in self._labels]
        for file in self._files:
            file.lock(exclusive=refreshing)
            if refreshing:
                file.check_writable()
        shares = [file.settle(s) for file, s in zip(self._files, self._stamps, strict=True)]

        def joined(parts: list[memoryview]) -> Values:
            dtype = scheme_named(roster.blueprint.scheme).dtype
            return np.frombuffer(bytearray().join(parts), dtype).reshape(roster.rows, -1)

        return joined([s.inputs for s in shares]), joined([s.targets for s in shares])

    def rewrite(
        self, inputs: Values, targets: Values, run: str, confirm: Callable[[], None]
    ) -> None:
        self._stamps = [Stamp(stamp.count + 1, run) for stamp in self._stamps]
        cuts = np.cumsum([label.rows for label in self._labels])[:-1]
        parts = self._stamps, self.schemas, np.split(inputs, cuts), np.split(targets, cuts)
        shares = (
            TableShare(label, stamp, schema, as_bytes(x), as_bytes(d))
            for label, stamp, schema, x, d in zip(self._labels, *parts, strict=True)
        )
        save_together(map(JointFile.drafted, self._files, shares), confirm)

    def close(self) -> None:
        for file in self._files:
            file.release()


def hand_out(shares: Sequence[FilePath] | FilePath) -> tuple[int, dict[int, list[Path]]]:
    """Q, and the files of each server that has some. Server 0 comes first, with none."""
    servers, files = 0, dict[int, list[Path]]({0: []})
    for path in expand(shares, "share"):
        label = SHARE.load(path).label
        servers = max(servers, label.blueprint.servers)
        files.setdefault(label.server, []).append(path)
    if not servers:
        raise bad_file("no share is given", "Give every server's files, or their folders.")
    return servers, dict(sorted(files.items()))
