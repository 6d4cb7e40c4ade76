"""Table 4's nine models and Table 1's DNN. Choices are made on the validation part alone."""

import warnings
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression, Perceptron
from sklearn.metrics import r2_score
from sklearn.multioutput import MultiOutputRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor
from torch import nn
from torch.nn.functional import smooth_l1_loss

from celltune.advice.features import Floats
from celltune_train.advocate.tables import COMBINED, Split
from celltune_train.networks import table_1_dnn
from celltune_train.predictor.forecaster import evaluate

CLASSIFIERS = ("Gaussian naive Bayes", "Perceptron", "Linear SVC", "Logistic regression")
_CHECKS = 40


class Dnn(NamedTuple):
    network: nn.Module
    test_r2: float
    curve: Floats
    """Rows of step, and R² on the training, validation and test parts."""


def table_4(data: Split, seed: int) -> dict[tuple[str, str], float]:
    """Test scores by model and objective: R², or for a classifier its accuracy on deciles."""
    scores = {}
    for objective, columns in data.objectives().items():
        for name, candidates in _candidates(seed, many=objective == COMBINED).items():
            if name in CLASSIFIERS and objective == COMBINED:
                continue
            parts = data.training, data.validation, data.test
            targets: list[Any] = [part.targets[:, columns].squeeze() for part in parts]
            if name in CLASSIFIERS:
                edges = np.unique(np.quantile(targets[0], np.arange(1, 10) / 10))
                targets = [np.digitize(values, edges) for values in targets]
            training, validation, test = zip((part.inputs for part in parts), targets, strict=True)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                fitted = [model.fit(*training) for model in candidates]
            validated = [model.score(*validation) for model in fitted]
            scores[name, objective] = float(fitted[int(np.argmax(validated))].score(*test))
    return scores


def _candidates(seed: int, *, many: bool) -> dict[str, list[Any]]:
    boosting = GradientBoostingRegressor(random_state=seed)
    bayes, perceptron, svc, logistic = CLASSIFIERS
    return {
        "Random forest": [RandomForestRegressor(random_state=seed)],
        "Decision tree": [
            DecisionTreeRegressor(min_samples_leaf=leaf, random_state=seed) for leaf in (1, 5, 20)
        ],
        "K-neighbours": [KNeighborsRegressor(count) for count in (1, 5, 15)],
        bayes: [GaussianNB()],
        perceptron: [Perceptron(random_state=seed)],
        svc: [LinearSVC(random_state=seed)],
        logistic: [LogisticRegression(max_iter=300)],
        "Gradient boosting": [MultiOutputRegressor(boosting) if many else boosting],
        "Linear regression": [LinearRegression()],
    }


def train_dnn(data: Split, seed: int, steps: int) -> Dnn:
    """The snapshot that does best on validation. The test curve is drawn, and chooses nothing."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    network = table_1_dnn(len(data.inputs), len(data.metrics))
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, steps, pct_start=0.1)
    inputs, targets = (torch.from_numpy(values).float() for values in data.training)
    curve: list[list[float]] = []
    snapshots = []
    for step in range(1, steps + 1):
        rows = torch.randint(len(inputs), (128,))
        optimiser.zero_grad()
        torch.autograd.backward(smooth_l1_loss(network(inputs[rows]), targets[rows]))
        optimiser.step()
        schedule.step()
        if step % max(steps // _CHECKS, 1) == 0:
            parts = data.training, data.validation, data.test
            r2 = [r2_score(y, evaluate(network, x.astype(np.float32))) for x, y in parts]
            curve.append([step, *r2])
            snapshots.append(deepcopy(network))
    best = int(np.argmax([validation_r2 for _, _, validation_r2, _ in curve]))
    return Dnn(snapshots[best], curve[best][-1], np.array(curve))
