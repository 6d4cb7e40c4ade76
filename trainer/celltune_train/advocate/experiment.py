"""The whole experiment, with each result beside the published one."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from joblib import delayed
from torch import nn

from celltune_train.advocate import published
from celltune_train.advocate.prediction import CLASSIFIERS, Dnn, table_4, train_dnn
from celltune_train.advocate.tables import COMBINED, FILES, Split, clean, read_table, split
from celltune_train.advocate.world import PaperWorld
from celltune_train.jobs import Progress, run_jobs
from celltune_train.learning.dqn import DqnSettings, as_policy, train_dqn
from celltune_train.learning.evolution import as_network, evolve, less_td_loss, total_return
from celltune_train.learning.worlds import final_positions

_DNN_STEPS = 2000
_DQN_UPDATES = 2000
_GENERATIONS = 300


@dataclass(frozen=True)
class ModelScore:
    """Per cent, over the splits."""

    table: str
    cleaned: bool
    objective: str
    model: str
    measure: str
    median: float
    low: float
    high: float
    published: float | None


@dataclass(frozen=True)
class PolicyScore:
    """On the first split's test rows, as the DNN predicts them."""

    table: str
    objective: str
    policy: str
    success_percent: float
    improvement_percent: float
    loss: float | None
    converged_at: int | None
    """Transitions seen by the DQN, or generations of the GA, when the loss was least."""
    reward_percentiles: list[float]
    published: dict[str, float | None]


@dataclass(frozen=True)
class Results:
    seed: int
    splits: int
    rows: dict[str, dict[str, int]]
    models: list[ModelScore]
    dnn_curves: dict[str, list[list[float]]]
    policies: list[PolicyScore]


def reproduce(
    folder: Path, seed: int, splits: int, progress: Progress, effort: float = 1
) -> Results:
    """`effort` scales the length of every training."""
    raw = {table: read_table(folder / file) for table, file in FILES.items()}
    cleaned = {table: clean(frame) for table, frame in raw.items()}
    first = {table: split(frame, seed) for table, frame in cleaned.items()}
    frames = {False: raw, True: cleaned}
    draws = list(product(FILES, frames, range(seed, seed + splits)))
    goals = [(table, objective) for table, data in first.items() for objective in data.objectives()]
    total = len(draws) + len(goals)

    predictions = run_jobs(
        [
            delayed(_predict)(split(frames[is_clean][table], draw), draw, effort)
            for table, is_clean, draw in draws
        ],
        lambda done, _: progress(done, total),
    )
    scores: defaultdict[tuple[str, bool, str, str], list[float]] = defaultdict(list)
    dnns = {}
    for (table, is_clean, draw), (found, dnn) in zip(draws, predictions, strict=True):
        if is_clean and draw == seed:
            dnns[table] = dnn
        for (model, objective), score in found.items():
            scores[table, is_clean, objective, model].append(100 * score)
    suggestions = run_jobs(
        [
            delayed(_suggest)(table, objective, first[table], dnns[table].network, seed, effort)
            for table, objective in goals
        ],
        lambda done, _: progress(len(draws) + done, total),
    )
    return Results(
        seed=seed,
        splits=splits,
        rows={table: {"read": len(raw[table]), "cleaned": len(cleaned[table])} for table in FILES},
        models=[_model_score(*key, values) for key, values in scores.items()],
        dnn_curves={table: dnn.curve.tolist() for table, dnn in dnns.items()},
        policies=[score for each in suggestions for score in each],
    )


def _predict(data: Split, seed: int, effort: float) -> tuple[dict[tuple[str, str], float], Dnn]:
    dnn = train_dnn(data, seed, round(effort * _DNN_STEPS))
    return table_4(data, seed) | {("DNN", COMBINED): dnn.test_r2}, dnn


def _model_score(
    table: str, cleaned: bool, objective: str, model: str, scores: list[float]
) -> ModelScore:
    low, median, high = np.quantile(scores, [0, 0.5, 1]).round(1).tolist()
    theirs = published.TABLE_4[model].get((table, objective))
    measure = "accuracy" if model in CLASSIFIERS else "r2"
    return ModelScore(table, cleaned, objective, model, measure, median, low, high, theirs)


def _suggest(
    table: str, objective: str, data: Split, dnn: nn.Module, seed: int, effort: float
) -> list[PolicyScore]:
    training, test = (PaperWorld(data, part, dnn, objective) for part in (data.training, data.test))
    start = test.start(np.arange(test.cases))

    def score(policy: str, positions: Any, losses: Any = None, step: int = 1) -> PolicyScore:
        rewards, key = test.rewards_at(positions), (table, objective)
        theirs = {
            "success_percent": published.SUCCESS,
            "improvement_percent": published.IMPROVEMENT,
            "loss": published.LOSSES,
            "converged_at": published.CONVERGED_AT,
        }
        return PolicyScore(
            *key,
            policy,
            success_percent=round(100 * float((rewards > test.rewards_at(start)).mean()), 1),
            improvement_percent=round(100 * float(test.improvements_at(positions).mean()), 1),
            loss=None if losses is None else float(np.min(losses)),
            converged_at=None if losses is None else step * (1 + int(np.argmin(losses))),
            reward_percentiles=np.percentile(rewards, range(101)).round(4).tolist(),
            published={name: rows.get(policy, {}).get(key) for name, rows in theirs.items()},
        )

    # Single batches are noisy, so the DQN's loss is a mean over twentieths of the training.
    settings = DqnSettings(updates=20 * max(round(effort * _DQN_UPDATES / 20), 1))
    networks, losses = zip(*train_dqn(training, settings, seed), strict=True)
    stretch = settings.updates // 20 * settings.environments
    ends = final_positions(test, as_policy(networks[-1]))
    scores = [score("dqn", ends, np.reshape(losses, (20, -1)).mean(axis=1), stretch)]
    generations = max(round(effort * _GENERATIONS), 1)
    for policy, fitness in (("ga", less_td_loss), ("ga_return", total_return)):
        history = evolve(training, fitness, seed, generations=generations, cases=256, noise=0.3)
        bests, fitnesses = zip(*history, strict=True)
        ends = final_positions(test, as_policy(as_network(bests[-1])))
        scores.append(score(policy, ends, np.negative(fitnesses) if policy == "ga" else None))
    return [*scores, score("optimum", test.optimum()), score("nothing", start)]
