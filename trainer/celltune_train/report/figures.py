"""The report's charts, as data URLs."""

import base64
import io

import numpy as np
from matplotlib.figure import Figure

from celltune.advice.features import ECL, ENERGY, MEAN, P50, PAYLOAD, RAI, Floats
from celltune.radio.columns import CONNECTION_COLUMNS
from celltune.radio.settings import RAIS
from celltune_train.predictor.dataset import Dataset
from celltune_train.predictor.network import Forecaster
from celltune_train.predictor.training import forecast

_MOST_POINTS = 8000


def predicted_against_measured(data: Dataset, held_out: Floats) -> str:
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    shown = slice(None, None, 1 + len(data) // _MOST_POINTS)
    measured_j, predicted_j = data.targets[shown, ENERGY], held_out[shown, ENERGY, P50]
    ends_j = measured_j.min(), measured_j.max()
    for rai, axes in enumerate(figure.subplots(1, len(RAIS), sharex=True, sharey=True)):
        rows = data.features[shown, RAI] == rai
        axes.loglog(ends_j, ends_j, color="0.6", linewidth=1)
        axes.scatter(measured_j[rows], predicted_j[rows], s=6, alpha=0.25, color=f"C{rai}", lw=0)
        axes.set(title=f"RAI: {RAIS[rai]}", xlabel="measured (J)", ylabel="predicted median (J)")
        axes.label_outer()
    return _data_url(figure)


def effect_of_knobs(data: Dataset, model: Forecaster) -> str:
    """Mean energy by payload, RAI and ECL, with everything else unknown."""
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    payloads = data.domain.ranges["payload_bytes"]
    features = np.full((32, len(CONNECTION_COLUMNS)), np.nan, dtype=np.float32)
    features[:, PAYLOAD] = np.linspace(payloads.low, payloads.high, len(features))
    for ecl, axes in enumerate(figure.subplots(1, 3, sharey=True)):
        for name in data.domain.rais:
            features[:, ECL], features[:, RAI] = ecl, RAIS.index(name)
            energy_j = forecast(model, features)[:, ENERGY, MEAN]
            axes.plot(features[:, PAYLOAD], energy_j, color=f"C{RAIS.index(name)}", label=name)
        axes.set(title=f"ECL {ecl}", xlabel="payload (bytes)", ylabel="predicted mean (J)")
        axes.label_outer()
    figure.axes[0].set_ylim(bottom=0)
    figure.axes[0].legend(title="RAI", frameon=False)
    return _data_url(figure)


def _data_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=140)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
