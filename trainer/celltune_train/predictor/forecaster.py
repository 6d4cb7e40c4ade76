"""What is exported, whatever the model inside: calibrated, ordered, and with throughput added."""

import numpy as np
import torch
from torch import Tensor, nn

from celltune.advice.features import CONNECTED, PAYLOAD, RAI, Features, Floats
from celltune.radio.settings import RAIS
from celltune_train.predictor.dataset import FITTED, HEADS


class Forecaster(nn.Module):
    """`core` takes connections to rows x FITTED x HEADS, in natural units."""

    stretch: Tensor
    unlearned: Tensor

    def __init__(self, core: nn.Module, training: Features) -> None:
        super().__init__()
        self.core = core
        self.typical_payload_bytes = float(np.median(training[:, PAYLOAD]))
        # A reading that training never had would meet untrained weights, so it counts as unknown.
        self.register_buffer("unlearned", torch.from_numpy(np.isnan(training).all(axis=0)))
        self.register_buffer("stretch", torch.ones(len(RAIS), FITTED, len(HEADS)))

    def forward(self, features: Tensor) -> Tensor:
        """Rows x QUANTITIES x STATISTICS."""
        payload = known_or(features[:, PAYLOAD : PAYLOAD + 1], self.typical_payload_bytes)
        features = torch.cat([features[:, :PAYLOAD], payload, features[:, RAI:]], dim=1)
        features = torch.where(self.unlearned, torch.nan, features)
        heads = self.core(features) * self.stretch.index_select(0, features[:, RAI].long())
        mean, p10, p50, p90, harmonic = heads.unbind(-1)
        # The least or greatest of two rising functions still rises.
        p10, p90 = torch.minimum(p10, p50), torch.maximum(p90, p50)
        fitted = torch.stack([torch.maximum(mean, p10), p10, p50, p90], dim=-1)
        # The mean of bits over time is bits over the harmonic mean of time.
        times_s = torch.stack([torch.minimum(harmonic, p90), p90, p50, p10], dim=-1)[:, CONNECTED]
        return torch.cat([fitted, (8 * payload / times_s)[:, None]], dim=1)

    def calibrate(self, factors: Floats) -> None:
        """Multiply the core's heads by these, for each RAI."""
        self.stretch.copy_(torch.from_numpy(factors))


def evaluate(model: nn.Module, features: Features) -> Floats:
    with torch.no_grad():
        parts = [model(part) for part in torch.split(torch.from_numpy(features), 8192)]
    return torch.cat(parts).double().numpy()


def known_or(values: Tensor, otherwise: float) -> Tensor:
    return torch.where(values.isnan(), otherwise, values)
