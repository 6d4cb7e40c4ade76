"""The paper's own figures."""

_COLUMNS = [
    *(("Base", objective) for objective in ("delay", "energy", "combined")),
    *(("Equipment", objective) for objective in ("delay", "energy", "throughput", "combined")),
]


def _row(*values: float | None) -> dict[tuple[str, str], float | None]:
    return dict(zip(_COLUMNS, values, strict=True))


# Per cent.
TABLE_4 = {
    "Random forest": _row(100, 100, 95, 100, 100, 100, 83),
    "Decision tree": _row(100, 100, 95, 100, 100, 100, 83),
    "K-neighbours": _row(100, 100, 95, 100, 100, 100, 71),
    "Gaussian naive Bayes": _row(99.87, 99.2, None, 100, 100, 100, None),
    "Perceptron": _row(99.98, 99.98, None, 100, 100, 99.7, None),
    "Linear SVC": _row(99.98, 99.98, None, 100, 100, 99.77, None),
    "Logistic regression": _row(99.98, 99.98, None, 99.7, 99.7, 99.7, None),
    "Gradient boosting": _row(0, 0, 96, 0, 0, 0, 81),
    "Linear regression": _row(0, 0, 84, 0, 0, 0, 50),
    "DNN": _row(None, None, 99.8, None, None, None, 95),
}

# SmoothL1 loss, and the iteration or generation at which it converged.
LOSSES = {
    "dqn": _row(7.36e-11, 2.01e-10, 1.33e-10, 1.09e-9, 9.23e-10, 2.54e-10, 2.91e-10),
    "ga": _row(7.44e-7, 2.93e-5, 7.86e-7, 3.24e-5, 1.47e-5, 2.12e-5, 3.22e-5),
}
CONVERGED_AT = {
    "dqn": _row(1e6, 1e6, 1e6, 4e5, 4e5, 4e5, 4e5),
    "ga": _row(30, 86, 10, 27, 3, 25, 7),
}

# Table 7, per cent.
SUCCESS = {
    "dqn": _row(93.7, 96.2, 92.6, 56.1, 57.5, 39.4, 43.6),
    "ga": _row(94.7, 95.2, 97.7, 47.2, 76.6, 64.4, 33.1),
}
IMPROVEMENT = {
    "dqn": _row(13.02, 7.9, 19.1, 6.8, 7.7, 28.6, 13.9),
    "ga": _row(12.0, 9.0, 11.4, 10.5, 6.7, 3.1, 19.1),
}
