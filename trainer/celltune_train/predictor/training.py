"""Fitting the network to one set of connections."""

import numpy as np
import pandas as pd
import torch
from sklearn.impute import KNNImputer
from torch import Tensor

from celltune.advice.features import ECL, PAYLOAD, TX_POWER, Features, Floats
from celltune_train.predictor.dataset import Dataset
from celltune_train.predictor.network import FITTED, Forecaster, Network

STEPS = 600
_BATCH_ROWS = 512
_LEARNING_RATE = 0.05
_PENALTY_WEIGHT = 3e-3
_QUANTILES = torch.tensor([0.1, 0.5, 0.9])
_QUANTILE_WEIGHTS = torch.tensor([1.0, 2.0, 1.0])
_MEAN_WEIGHT = 0.15

# How often training hides the module, operator, ECL, RSRP and TX power, and all readings at once.
_HIDE_EACH = torch.tensor([0.05, 0.05, 0.1, 0.35, 0.1])
_HIDE_READINGS = 0.12

_READINGS = slice(ECL, TX_POWER + 1)
# One coverage level weighs as much as 20 dB when looking for similar runs.
_READING_SCALES = np.array([0.5, 10.0, 10.0])


def train(data: Dataset, seed: int, steps: int = STEPS) -> Forecaster:
    # Sums split across threads round differently, and a seed must give the same bundle.
    torch.set_num_threads(1)
    generator = torch.Generator().manual_seed(seed)
    features = torch.from_numpy(_with_every_reading(data))
    log_targets = torch.from_numpy(np.log(data.targets[:, :FITTED])).float()

    network = Network(data.domain)
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _LEARNING_RATE, steps, pct_start=0.1)
    for _ in range(steps):
        rows = torch.randint(len(data), (_BATCH_ROWS,), generator=generator)
        heads = network(_hide_some(features[rows], generator))
        loss = _loss(heads.log(), log_targets[rows]) + _PENALTY_WEIGHT * network.penalty()
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
    return Forecaster(network, float(np.median(data.features[:, PAYLOAD]))).eval()


def forecast(model: Forecaster, features: Features) -> Floats:
    with torch.no_grad():
        parts = [model(part) for part in torch.split(torch.from_numpy(features), 8192)]
    return torch.cat(parts).double().numpy()


def _loss(log_heads: Tensor, log_targets: Tensor) -> Tensor:
    measured = ~log_targets.isnan()
    error = log_targets.nan_to_num()[..., None] - log_heads
    of_mean, of_quantiles, of_harmonic = error[..., 0], error[..., 1:4], error[..., 4]
    pinball = torch.maximum(_QUANTILES * of_quantiles, (_QUANTILES - 1) * of_quantiles)
    # The gamma deviance is least at the mean. Applied to reciprocals, at the harmonic mean.
    deviance = (of_mean.exp() - of_mean) + ((-of_harmonic).exp() + of_harmonic)
    per_target = (_QUANTILE_WEIGHTS * pinball).sum(-1) + _MEAN_WEIGHT * deviance
    return (per_target * measured).sum(1).mean()


def _with_every_reading(data: Dataset) -> Features:
    """Fill the gaps from the same run, or else from similar runs.

    Which readings a run lacks says which run it is, and nothing about a user's link. Training
    fills them all and hides others at random, so that a missing reading only ever means unknown.
    """
    readings = pd.DataFrame(data.features[:, _READINGS] / _READING_SCALES)
    typical = readings.groupby(data.runs).median()
    some = typical.dropna(how="all").dropna(how="all", axis=1)
    if not some.empty:
        typical.loc[some.index, some.columns] = KNNImputer(n_neighbors=3).fit_transform(some)
    filling = typical.fillna(typical.median()).loc[data.runs].to_numpy() * _READING_SCALES
    features = data.features.copy()
    np.copyto(features[:, _READINGS], filling, where=np.isnan(features[:, _READINGS]))
    return features


def _hide_some(features: Tensor, generator: torch.Generator) -> Tensor:
    hidden = torch.zeros_like(features, dtype=torch.bool)
    hidden[:, :PAYLOAD] = torch.rand(len(features), PAYLOAD, generator=generator) < _HIDE_EACH
    hidden[:, _READINGS] |= torch.rand(len(features), 1, generator=generator) < _HIDE_READINGS
    return features.masked_fill(hidden, torch.nan)
