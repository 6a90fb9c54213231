"""`gcmpc demo boost`: what a partner's columns are worth to a bank, on made-up customers."""

from functools import partial
from typing import Any

import numpy as np

from gcmpc.boost.settings import BoostSettings
from gcmpc.boost.training import BoostTraining
from gcmpc.cli import output, terminal
from gcmpc.cli.output import Result
from gcmpc.cli.vertical.results import metrics_table
from gcmpc.session import Session, run_local
from gcmpc.table import as_table
from gcmpc.vertical.settings import OwnColumns

_CUSTOMERS, _TREES = 6000, 15
_LABEL = "defaulted"
Cells = dict[str, Any]


def run() -> Result:
    parties = (partial(_play, own) for own in customers(_CUSTOMERS))
    bank, telecom = run_local(*parties, progress=terminal.progress)
    return {**bank, "parties": {"a": bank, "b": telecom}}


def customers(rows: int) -> tuple[Cells, Cells]:
    """The bank's table, with the label, and the telecom's, for the same people in one order."""
    random = np.random.default_rng(0)  # nothing here is secret
    age, income = random.integers(20, 75, rows), random.lognormal(10.6, 0.5, rows).round(-2)
    debt, late = random.beta(2, 5, rows).round(2), random.poisson(random.gamma(0.8, 1.2, rows))
    months = random.integers(1, 120, rows).astype(float)
    plan = random.choice(["prepaid", "monthly", "family"], rows, p=[0.3, 0.5, 0.2])
    odds = 4 * debt - 0.9 * np.log(income / 40_000) - 0.015 * age - 2.9
    odds += 0.5 * np.minimum(late, 4) * (1 + (debt > 0.4)) + (plan == "prepaid") * (months < 40)
    defaulted = random.random(rows) < 1 / (1 + np.exp(-odds))
    months[random.random(rows) < 0.05] = np.nan
    bank = {"age": age, "income": income, "debt_ratio": debt}
    telecom = {"late_bills": late, "months_as_customer": months, "plan": plan}
    return bank | {_LABEL: np.where(defaulted, "yes", "no")}, telecom


def _play(cells: Cells, session: Session) -> Result:
    settings = BoostSettings(trees=_TREES, max_depth=3, bins=16, holdout=0.3, compare_alone=True)
    columns = OwnColumns(label=_LABEL if _LABEL in cells else None)
    outcome = BoostTraining(as_table(cells), columns, settings).run(session)
    return {
        "rows": outcome.model.rows,
        "trees": outcome.model.rounds,
        "holdout": outcome.holdout and outcome.holdout.as_dict(),
        "alone": outcome.alone and outcome.alone.as_dict(),
        "importance": outcome.model.importance,
        "peer_importance": outcome.model.peer_importance,
        "cost": session.meter.cost().as_dict(),
    }


def show(result: Result) -> str:
    bank, telecom = result["parties"].values()
    shares = ", ".join(f"{name} {share:.0%}" for name, share in bank["importance"].items())
    metrics = metrics_table({"alone": bank["alone"], "with the telecom": bank["holdout"]})
    return (
        f"A bank and a telecom have {bank['rows']:,} made-up customers in common. They run as two "
        "processes, which talk over TLS.\n"
        f"The bank has {', '.join(bank['importance'])}, and who defaulted.\n"
        f"The telecom has {', '.join(telecom['importance'])}.\n"
        f"They train {bank['trees']} boosted trees. Neither sees the other's cells or splits.\n\n"
        f"What the bank sees, on {bank['holdout']['rows']:,} customers kept out of training:\n"
        f"{metrics}\n\n"
        f"Shares of the gain: {shares}, and the telecom's {bank['peer_importance']:.0%}.\n\n"
        f"{output.cost_table(bank['cost'])}"
    )
