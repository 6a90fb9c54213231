"""What a job may reveal only if all parties allow it, and the floors on its rows."""

from dataclasses import dataclass
from typing import Annotated

from gcmpc.disclosure.limits import DEFAULT_EPSILON, checked_epsilon
from gcmpc.errors import InputError, past_limit
from gcmpc.progress import notices
from gcmpc.settings import Setting, Values

#: The common rows for splits that a party without the label learns, and the rows for metrics.
SPLIT_ROWS, ROWS_PER_COLUMN, METRIC_ROWS = 1000, 10, 200


@dataclass(kw_only=True, eq=False, repr=False)
class Consent:
    """All parties give the same, to a training or a scoring."""

    hide_matches: Annotated[bool, Setting("Hide which rows are common. All give it.")] = False
    epsilon: Annotated[
        float | None,
        Setting("What the noisy count of hidden matches takes from the budget: 1 by default.", "X"),
    ] = None
    exact: Annotated[bool, Setting("Allow results that show hidden matches. All give it.")] = False
    allow_small: Annotated[
        bool, Setting("Allow so few rows that the results describe single people. All give it.")
    ] = False


def checked_consent(given: Consent | None) -> Consent:
    given = given or Consent()
    epsilon = None if given.epsilon is None else float(checked_epsilon(given.epsilon))
    if epsilon and not given.hide_matches:
        raise InputError(
            "⟦epsilon⟧ needs ⟦hide_matches⟧",
            "It sets the noise in the count of hidden matches. A model has no noise.",
        )
    if epsilon and given.exact:
        notices.warning("With ⟦exact⟧ nothing has noise, so ⟦epsilon⟧ changes nothing.")
    flags = {name: bool(on) for name, on in vars(given).items() if name != "epsilon"}
    return Consent(epsilon=epsilon or DEFAULT_EPSILON, **flags)


def to_agree(consent: Consent) -> Values:
    return {name: "given" if on is True else on or None for name, on in vars(consent).items()}


def require_exact(consent: Consent, what: str) -> None:
    if consent.hide_matches and not consent.exact:
        raise InputError(
            f"{what} can show which rows are common, and ⟦hide_matches⟧ is to hide that",
            "One row can change them, so no noise covers it. To accept that, all parties give "
            "⟦exact⟧ too. The common rows are then counted exactly, and are still not listed.",
        )


def needs_matches(what: str, hint: str) -> InputError:
    return InputError(f"{what} needs to know the common rows, and ⟦hide_matches⟧ hides them", hint)


class Floors:
    """All parties know the counts, so all refuse."""

    def __init__(self, consent: Consent, is_local: bool) -> None:
        self.apply = not (is_local or consent.allow_small)

    def check_splits(self, common: int, held_out: int, columns: int) -> None:
        """`columns` are those of a party that lacks the label, or a part of it."""
        floor = max(SPLIT_ROWS, ROWS_PER_COLUMN * columns)
        job = "a training" if floor == SPLIT_ROWS else f"a training with {columns:,} columns"
        why = "With fewer, a party can read another's labels off its own splits."
        self._check(common, "common rows", job, floor, why)
        # A party can choose identifiers that are held out, and so aim at the few that are left.
        self._check(common - held_out, "rows that are not held out", job, floor // 2, why)

    def check_metrics(self, rows: int, what: str) -> None:
        why = "Metrics of fewer rows describe single people."
        self._check(rows, what, "a metric", METRIC_ROWS, why)

    def _check(self, rows: int, what: str, job: str, floor: int, why: str) -> None:
        if self.apply and rows < floor:
            raise past_limit(
                f"this job has {rows:,} {what}, and {job} needs {floor:,}",
                f"{why} To accept that, all parties give ⟦allow_small⟧.",
            )
