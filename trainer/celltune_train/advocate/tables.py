"""The paper's two tables: read as it read them, cleaned, scaled and split."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.preprocessing import MinMaxScaler

from celltune.advice.features import Floats
from celltune.errors import InputError
from celltune.tables import open_table

FILES = {"Base": "data_no_tx.csv", "Equipment": "data_tx.csv"}
COMBINED = "combined"
KNOBS = ["active_timer", "psize"]

# Their "delay" is the time spent connected.
_METRICS = {"ms": "delay", "energyconsumption": "energy", "throughput": "throughput"}
_FEWEST_ROWS = 100
_MOST_Z = 3


class Part(NamedTuple):
    inputs: Floats
    targets: Floats


@dataclass(frozen=True)
class Split:
    """70% to train, 20% to test and 10% to validate, all scaled by the training part's range."""

    inputs: list[str]
    metrics: list[str]
    target_scaler: MinMaxScaler
    training: Part
    test: Part
    validation: Part

    def objectives(self) -> dict[str, list[int]]:
        """Each single metric and their combination, as columns of the targets."""
        singles = {metric: [place] for place, metric in enumerate(self.metrics)}
        return singles | {COMBINED: list(range(len(self.metrics)))}


def read_table(path: Path) -> pd.DataFrame:
    """Every column as a number: the paper reads timer bit strings as decimals."""
    required = ("energyconsumption", "ms", *KNOBS)
    with open_table(path, required) as table:
        table.require(required)
        blocks = [
            pd.DataFrame({key: block.parse(key, table.number) for key in table.keys})
            for block in table.blocks()
        ]
    frame = pd.concat(blocks or [pd.DataFrame()], ignore_index=True).dropna()
    if len(frame) < _FEWEST_ROWS:
        raise InputError(
            f"{path}: under {_FEWEST_ROWS} complete rows. Get it with celltune-train fetch"
        )
    return frame.rename(columns=_METRICS)


def metrics_of(frame: pd.DataFrame) -> list[str]:
    return [metric for metric in _METRICS.values() if metric in frame]


def clean(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop rows with a metric beyond the box plot's whiskers, then those far from their like."""
    values = frame[metrics_of(frame)]
    low, high = values.quantile(0.25), values.quantile(0.75)
    reach = 1.5 * (high - low)
    frame = frame[((values >= low - reach) & (values <= high + reach)).all(axis=1)]
    alike = frame.groupby(KNOBS)[metrics_of(frame)]
    z = (frame[metrics_of(frame)] - alike.transform("mean")) / alike.transform("std")
    return frame[~(z.abs() > _MOST_Z).any(axis=1)]


def split(frame: pd.DataFrame, seed: int) -> Split:
    """By rows, as the paper does, so that one run's rows fall on every side."""
    metrics = metrics_of(frame)
    inputs = [column for column in frame.columns if column not in metrics]
    order = np.random.default_rng(seed).permutation(len(frame))
    parts = np.split(order, [round(0.7 * len(frame)), round(0.9 * len(frame))])
    x, y = frame[inputs].to_numpy(), frame[metrics].to_numpy()
    x_scaler, y_scaler = MinMaxScaler().fit(x[parts[0]]), MinMaxScaler().fit(y[parts[0]])
    scaled = (Part(x_scaler.transform(x[rows]), y_scaler.transform(y[rows])) for rows in parts)
    return Split(inputs, metrics, y_scaler, *scaled)
