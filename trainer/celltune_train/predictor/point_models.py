"""The paper's DNN, and scikit-learn's forest and boosting, as predictors.

Each gives one figure for a quantity. Its mean and its range come from held-out residuals.
"""

from typing import Any

import numpy as np
import torch
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from torch import Tensor, nn

from celltune.advice.features import ECL, MODULE, OPERATOR, RAI
from celltune.bundle.manifest import Domain, Range
from celltune.radio.columns import CONNECTION_COLUMNS
from celltune.radio.settings import RAIS
from celltune_train.networks import table_1_dnn
from celltune_train.predictor.dataset import FITTED, HEADS, Dataset
from celltune_train.predictor.masking import hide_some, with_every_reading

TREES_OPERATOR = "TreeEnsembleRegressor"
_MOST_TREE_ROWS = 50_000


class Encoder(nn.Module):
    """Categories one-hot, numbers min-max scaled, and a flag for each unknown number."""

    columns: Tensor
    levels: Tensor
    low: Tensor
    span: Tensor

    def __init__(self, domain: Domain) -> None:
        super().__init__()
        sizes = {MODULE: len(domain.modules), OPERATOR: len(domain.operators), RAI: len(RAIS)}
        pairs = [(column, level) for column, size in sizes.items() for level in range(size)]
        ranges = [domain.ranges.get(key, Range(0, 1)) for key in CONNECTION_COLUMNS[ECL:RAI]]
        self.register_buffer("columns", torch.tensor([column for column, _ in pairs]))
        self.register_buffer("levels", torch.tensor([float(level) for _, level in pairs]))
        self.register_buffer("low", torch.tensor([float(each.low) for each in ranges]))
        self.register_buffer("span", torch.tensor([each.high - each.low or 1.0 for each in ranges]))
        self.width = len(pairs) + 2 * len(ranges)

    def forward(self, features: Tensor) -> Tensor:
        one_hot = features.index_select(1, self.columns) == self.levels
        # Far outside the data a network's output would overflow.
        numbers = ((features[:, ECL:RAI] - self.low) / self.span).clamp(-1, 3)
        missing = features[:, ECL:RAI].isnan()
        filled = torch.where(missing, 0.0, numbers)
        return torch.cat([one_hot.float(), filled, missing.float()], dim=1)


class Dnn(nn.Module):
    def __init__(self, domain: Domain) -> None:
        super().__init__()
        self.encoder = Encoder(domain)
        self.layers = table_1_dnn(self.encoder.width, FITTED)

    def forward(self, features: Tensor) -> Tensor:
        return _as_heads(self.layers(self.encoder(features)))


class Trees(nn.Module):
    """One ensemble for each quantity. The export puts skl2onnx's trees in their place."""

    def __init__(self, data: Dataset, seed: int, *, boosted: bool) -> None:
        super().__init__()
        self.encoder = Encoder(data.domain)
        rng = np.random.default_rng(seed)
        sample = rng.permutation(len(data))[:_MOST_TREE_ROWS]
        inputs = self.encoder(torch.from_numpy(hide_some(with_every_reading(data)[sample], rng)))
        self.ensembles: list[Any] = []
        for log_target in np.log(data.targets[sample, :FITTED]).T:
            if np.isnan(log_target).all():  # never measured: the gateway will not show it
                log_target = np.zeros_like(log_target)
            rows = ~np.isnan(log_target)
            ensemble = (
                GradientBoostingRegressor(
                    loss="huber", alpha=0.5, n_estimators=200, max_depth=4, random_state=seed
                )
                if boosted
                else RandomForestRegressor(
                    60, min_samples_leaf=10, max_leaf_nodes=300, random_state=seed
                )
            )
            self.ensembles.append(ensemble.fit(inputs.numpy()[rows], log_target[rows]))

    def forward(self, features: Tensor) -> Tensor:
        inputs = self.encoder(features)
        columns = [self._predict(place, inputs) for place in range(FITTED)]
        return _as_heads(torch.cat(columns, dim=1))

    def _predict(self, place: int, inputs: Tensor) -> Tensor:
        if torch.onnx.is_in_onnx_export():
            return torch.onnx.ops.symbolic(
                f"ai.onnx.ml::{TREES_OPERATOR}",
                [inputs],
                {"n_targets": place},  # says which ensemble, until the export replaces it
                dtype=torch.float32,
                shape=(inputs.shape[0], 1),
                version=1,
            )
        return torch.from_numpy(self.ensembles[place].predict(inputs.numpy())).float()[:, None]


def _as_heads(logarithms: Tensor) -> Tensor:
    return logarithms.exp()[:, :, None].expand(-1, -1, len(HEADS))
