"""Making a missing reading mean unknown, and nothing else.

Which readings a run lacks says which run it is, and nothing about a user's link. So training fills
every gap, and then hides readings at random.
"""

import numpy as np
import pandas as pd
from sklearn.impute import KNNImputer

from celltune.advice.features import ECL, PAYLOAD, TX_POWER, Features
from celltune_train.predictor.dataset import Dataset

# How often the module, operator, ECL, RSRP and TX power are hidden, and all readings at once.
_HIDE_EACH = np.array([0.05, 0.05, 0.07, 0.25, 0.07])
_HIDE_READINGS = 0.12

_READINGS = slice(ECL, TX_POWER + 1)
# One coverage level weighs as much as 20 dB when looking for similar runs.
_READING_SCALES = np.array([0.5, 10.0, 10.0])


def with_every_reading(data: Dataset) -> Features:
    """Fill the gaps from the same run, or else from similar runs."""
    readings = pd.DataFrame(data.features[:, _READINGS] / _READING_SCALES)
    typical = readings.groupby(data.runs).median()
    some = typical.dropna(how="all").dropna(how="all", axis=1)
    if not some.empty:
        typical.loc[some.index, some.columns] = KNNImputer(n_neighbors=3).fit_transform(some)
    filling = typical.fillna(typical.median()).loc[data.runs].to_numpy() * _READING_SCALES
    features = data.features.copy()
    np.copyto(features[:, _READINGS], filling, where=np.isnan(features[:, _READINGS]))
    return features


def hide_some(features: Features, rng: np.random.Generator) -> Features:
    hidden = np.zeros(features.shape, bool)
    hidden[:, :PAYLOAD] = rng.random((len(features), PAYLOAD)) < _HIDE_EACH
    hidden[:, _READINGS] |= rng.random((len(features), 1)) < _HIDE_READINGS
    return np.where(hidden, np.float32(np.nan), features)
