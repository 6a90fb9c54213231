"""What the estimators of all learners do alike: fit, predict, score, save and load."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, NoReturn, Self

import msgspec
import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, clone
from sklearn.model_selection import ParameterGrid

from gcmpc.errors import InputError, bad_file, bad_label
from gcmpc.progress import notices
from gcmpc.session import Session
from gcmpc.settings import checked, taken_from
from gcmpc.stored import FilePath
from gcmpc.vertical.consent import Consent, needs_matches
from gcmpc.vertical.estimators.joint import LABEL, SIGNS, WEIGHT, JointEstimator
from gcmpc.vertical.inputs.labels import class_type_of, typed
from gcmpc.vertical.metrics.secure import Receiver
from gcmpc.vertical.model_share import Model
from gcmpc.vertical.pairing import Ids
from gcmpc.vertical.settings import LearnerSettings, label_is_truth
from gcmpc.vertical.site import Site, site_for
from gcmpc.vertical.training.binned import BinnedTraining
from gcmpc.vertical.use.prediction import Prediction, Predictions
from gcmpc.vertical.use.reasons import MAX_REASONS, Asked
from gcmpc.vertical.use.scoring import Scoring
from gcmpc.vertical.use.stability import Stability


class ToldFigure(msgspec.Struct):
    value: float | None


@dataclass(eq=False, repr=False, kw_only=True)
class LearnerEstimator(Consent, JointEstimator[Model]):
    _settings: ClassVar[type[LearnerSettings]]
    _training: ClassVar[type[BinnedTraining[Any, Any, Any]]]

    positive: object = None
    max_rows_per_id: int | None = None
    checkpoint: FilePath | None = None
    client: Any = None
    worker_address: str | None = None
    worker_listen: str | None = None
    allow_workers: str | Iterable[str] | None = None
    allow_unencrypted: bool = False
    share_score: bool = False

    def metrics(
        self,
        X: Any,
        y: Any = None,
        *,
        ids: Any = None,
        to: Receiver | None = None,
        by_position: bool = False,
        by: Any = None,
        sample_weight: Any = None,
    ) -> dict[str, Any] | None:
        """All the metrics of the command `score`. Nobody learns a row's result.

        The label's holder may give each row's segment in `by`, and its weight.
        """
        job = self._scoring_job(X, y, ids, by_position, to, by=by, weight=sample_weight)
        found = job.run(self.session)
        return found.as_dict() if found else None

    def search(
        self, grid: Any, X: Any, y: Any = None, *, scoring: str | None = None, **folding: Any
    ) -> list[tuple[dict[str, Any], float]]:
        """Cross-validate each setting in a `ParameterGrid`, take the best, and fit all the rows.

        It returns each setting with its mean. A party that gets no scores is told the best alone.
        """
        settings = list(ParameterGrid(grid))
        copies = (clone(self).set_params(**each) for each in settings)
        means = [float(c.cross_val_score(X, y, scoring=scoring, **folding).mean()) for c in copies]
        merits = np.array(means) * SIGNS.get(scoring or "", 1)
        best = self._told(None if np.isnan(merits).all() else float(np.nanargmax(merits)))
        if best not in range(len(settings)):
            raise InputError("no setting has a score in every fold", "Give another ⟦scoring⟧.")
        rest = {name: value for name, value in folding.items() if name not in ("cv", "seed")}
        self.set_params(**settings[int(best)]).fit(X, y, **rest)
        return list(zip(settings, means, strict=True))

    def save(self, path: FilePath, *, force: bool = False) -> None:
        """Write this party's model share, as the command `train` does."""
        self._training.file.save(path, self._model, replace=force)

    @classmethod
    def load(cls, session: Session, path: FilePath) -> Self:
        """A fitted estimator, from the file of `save` or of the command `train`."""
        model, names = cls._training.file.load(path), {field.name for field in fields(cls)}
        if bool(model.classes) != issubclass(cls, ClassifierMixin):
            kind = "classifier" if model.classes else "regressor"
            raise bad_file(f"{path} is no {cls.__name__}", f"Use a {kind}.")
        settings = {name: value for name, value in model.settings.items() if name in names}
        match = model.key.match if model.key and not model.key.assumed else None
        estimator = cls(session, positive=model.positive, id_match=match, **settings)
        estimator.model_ = model
        return estimator

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"a {type(self).__name__} holds a live session, so it cannot be pickled or copied. "
            "Use its save and load, or scikit-learn's clone, and leave n_jobs at 1."
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags

    def _site(self) -> Site:
        where = self.worker_address, self.worker_listen, self.allow_workers
        return site_for(self.session, self.client, *where, bool(self.allow_unencrypted))

    def _told(self, own: float | None) -> float:
        """This party's figure, which it tells the peers, or else one of theirs, or else NaN."""
        told = (each.value for each in self.session.gather(ToldFigure(own)).values())
        return next((value for value in (own, *told) if value is not None), np.nan)

    @property
    def _score_receiver(self) -> Receiver | None:
        """Two scores on rows that differ in one give that row's label away."""
        return "both" if self.share_score or self.session.is_local else None

    def _fit(self, X: Any, y: Any, ids: Any, weights: Any = None) -> Model:
        settings = taken_from(self, self._settings)
        table, columns = self._training_table(X, y, ids, weights)
        self.model_: Model = self._training(
            table,
            columns,
            settings,
            consent=taken_from(self, Consent),
            checkpoint=self.checkpoint,
            class_type="int" if label_is_truth(columns, settings) else class_type_of(y),
            site=self._site(),
            fold=self._fold(X, y, columns),
        ).run(self.session)
        return self.model_

    def _predict(
        self, data: Any, ids: Any, to: Receiver | None, by_position: bool, **wanted: Any
    ) -> Predictions | None:
        table, asked = self._paired_table(data, ids, by_position)
        if self.hide_matches and not asked.by_position:
            hint = "To reveal them, all set hide_matches=False. Or all parties give ⟦by_position⟧."
            raise needs_matches("a prediction", hint)
        job = Prediction[Model](self._model, table, asked, to, **wanted, site=self._site())
        return job.run(self.session)

    def _scoring_job(
        self, data: Any, y: Any, ids: Any, by_position: bool, to: Receiver | None, **wanted: Any
    ) -> Scoring[Any]:
        """Among what is `wanted`, `by` and `weight` have a value for each row."""
        model = self._model
        if (y is None) != (model.label is None):
            raise bad_label(
                "y is missing" if y is None else "this party had no label in training, and gives y",
                "The parties that gave a label in training give y here too.",
            )
        extra = {model.label or LABEL: y}
        for option, name in ("by", "(by)"), ("weight", WEIGHT):
            if wanted.get(option) is not None:
                extra[name], wanted[option] = wanted[option], name
        table, asked = self._paired_table(data, ids, by_position, extra)
        return Scoring(model, table, asked, to, **wanted, **self._how(asked))

    def _how(self, asked: Ids) -> dict[str, Any]:
        """Rows that are paired by position have no matches to hide."""
        own = Consent(allow_small=self.allow_small) if asked.by_position else self
        return {"consent": taken_from(own, Consent), "site": self._site()}

    def _metric(self, X: Any, y: Any, name: str) -> float:
        found = self.metrics(X, y, to=self._score_receiver)
        if found is not None and name not in found:
            notices.warning(f"A fold has no {name}.")
        return float((found or {}).get(name, np.nan))


class Explaining(LearnerEstimator[Model]):
    """For a model whose score is a sum over its columns."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, ids: Any = None) -> Self:
        """Train with the peers. Only a party that gives y may give `sample_weight`."""
        self.holdout_, self.alone_ = self._fit(X, y, ids, sample_weight).validation.values()
        return self

    def stability(
        self, X: Any, *, ids: Any = None, to: Receiver | None = None, by_position: bool = False
    ) -> dict[str, Any]:
        """The population stability index: `score`, this party's `columns`, and `peer_worst`."""
        table, asked = self._paired_table(X, ids, by_position)
        return Stability(self._model, table, asked, to, **self._how(asked)).run(self.session)

    def explain(
        self, X: Any, *, ids: Any = None, to: Receiver | None = None, by_position: bool = False
    ) -> dict[str, NDArray[np.float64]] | None:
        """Each row's `base`, `why_COLUMN` and `why_peer`, which add up to its score."""
        found = self._predict(X, ids, to, by_position, asked=Asked(explain=True))
        return found.reasons if found else None

    def reasons(
        self,
        X: Any,
        n: int = 4,
        *,
        codes: Mapping[str, str] | None = None,
        ids: Any = None,
        to: Receiver | None = None,
        by_position: bool = False,
    ) -> NDArray[np.object_] | None:
        """Each row's `n` worst codes, as (rows, n). `codes` are for this party's columns."""
        asked = Asked(reasons=checked("n", n, range(1, MAX_REASONS + 1)), codes=codes or {})
        found = self._predict(X, ids, to, by_position, asked=asked)
        return np.stack([*found.reasons.values()], axis=1) if found and found.reasons else None


@dataclass(eq=False, repr=False)
class Classifier(ClassifierMixin, LearnerEstimator[Model]):
    def predict(
        self, X: Any, *, ids: Any = None, to: Receiver | None = None, by_position: bool = False
    ) -> NDArray[Any] | None:
        """Each row's class, or None for a row that a peer lacks."""
        found = self._predict(X, ids, to, by_position)
        return None if found is None else found.labels(self._classes)

    def predict_proba(
        self, X: Any, *, ids: Any = None, to: Receiver | None = None, by_position: bool = False
    ) -> NDArray[np.float64] | None:
        """Each class's probability, in the order of `classes_`."""
        found = self._predict(X, ids, to, by_position, proba=True)
        return None if found is None else found.sorted_fractions(self._classes)

    def score(self, X: Any, y: Any = None, *, ids: Any = None, by_position: bool = False) -> float:
        """The accuracy. A party without the label gets NaN, unless all set `share_score`."""
        job = self._scoring_job(X, y, ids, by_position, self._score_receiver, full=False)
        found = job.run(self.session)
        return found.accuracy if found and found.accuracy is not None else np.nan

    @property
    def classes_(self) -> NDArray[Any]:
        """Sorted, as scikit-learn's metrics assume."""
        return np.sort(self._classes)

    @property
    def _classes(self) -> NDArray[Any]:
        """In the model's order."""
        return typed(self._model.classes, self._model.class_type)
