"""The page that sets our run of the Configuration Advocate beside the paper."""

import numpy as np
from matplotlib.figure import Figure

from celltune_train.advocate import published
from celltune_train.advocate.experiment import Results
from celltune_train.advocate.prediction import CLASSIFIERS
from celltune_train.advocate.tables import COMBINED
from celltune_train.report.page import data_url, render

POLICIES = {
    "dqn": "Dueling-DQN",
    "ga": "GA on the TD loss",
    "ga_return": "GA on the return",
    "optimum": "Exact optimum",
    "nothing": "Do nothing",
}


def render_advocate(results: Results) -> str:
    return render(
        "advocate.html",
        results=results,
        columns=list(dict.fromkeys((each.table, each.objective) for each in results.policies)),
        models={
            (each.model, each.cleaned, each.table, each.objective): each for each in results.models
        },
        model_names=list(dict.fromkeys(each.model for each in results.models)),
        classifiers=CLASSIFIERS,
        policies={(each.policy, each.table, each.objective): each for each in results.policies},
        policy_names=POLICIES,
        figure_3=_learning_curves(results),
        figure_4=_reward_distributions(results, "dqn"),
        figure_5=_reward_distributions(results, "ga"),
    )


def _learning_curves(results: Results) -> str:
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    for (table, curve), axes in zip(results.dnn_curves.items(), figure.subplots(1, 2), strict=True):
        steps, training, _, test = np.array(curve).T
        axes.plot(steps, 100 * training, label="training")
        axes.plot(steps, 100 * test, label="test")
        theirs = published.TABLE_4["DNN"][table, COMBINED] or 0
        axes.axhline(theirs, color="0.4", linestyle="--", linewidth=1, label="published test")
        axes.set(title=table, xlabel="step", ylabel="R² (%)", ylim=(0, 103))
    figure.axes[0].legend(frameon=False)
    return data_url(figure)


def _reward_distributions(results: Results, policy: str) -> str:
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    colours = {"delay": "C0", "energy": "C1", "throughput": "C2", COMBINED: "C3"}
    for table, axes in zip(results.rows, figure.subplots(1, 2), strict=True):
        for each in results.policies:
            if each.table == table and each.policy in (policy, "nothing"):
                is_ours = each.policy == policy
                axes.plot(
                    each.reward_percentiles,
                    np.linspace(0, 1, len(each.reward_percentiles)),
                    "-" if is_ours else ":",
                    color=colours[each.objective],
                    label=each.objective if is_ours else None,
                )
        axes.set(title=table, xlabel="reward", ylabel="share of test rows", xlim=(-0.02, 1.02))
        axes.legend(frameon=False)
    return data_url(figure)
