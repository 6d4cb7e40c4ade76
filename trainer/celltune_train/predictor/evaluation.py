"""Any bundle, scored on any measurements."""

from dataclasses import dataclass

from celltune.advice.predictor import Predictor
from celltune.bundle.manifest import Score
from celltune.errors import InputError
from celltune_train.data.table import Measurements
from celltune_train.predictor.dataset import make_dataset
from celltune_train.predictor.scoring import breakdown, score


@dataclass(frozen=True)
class Evaluation:
    bundle: str
    runs: int
    trained_on: list[str]
    """Files that the bundle learned from, on which its scores are too good."""
    extrapolated_share: float
    scores: dict[str, Score]
    groups: dict[str, dict[str, Score]]


def evaluate_bundle(predictor: Predictor, measurements: Measurements) -> Evaluation:
    connections = measurements.of_kind("connection")
    if connections.empty:
        files = ", ".join(source.name for source in measurements.sources)
        raise InputError(f"{files}: no usable connections. Add a file that has some")
    data = make_dataset(connections, predictor.card.domain)
    forecasts = predictor.forecast(data.features)
    learned = {source.sha256 for source in predictor.card.sources}
    return Evaluation(
        bundle=predictor.bundle.id,
        runs=len(set(data.runs)),
        trained_on=[each.name for each in measurements.sources if each.sha256 in learned],
        extrapolated_share=float(predictor.coverage.gaps(data.features).any().mean()),
        scores=score(data.targets, forecasts),
        groups=breakdown(data, forecasts),
    )
