"""The paper's experiment, on made-up tables whose answers the tests know."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

from celltune_train.advocate.tables import clean, read_table, split
from celltune_train.advocate.world import PaperWorld
from support import run


def made_up(rows=200):
    rng = np.random.default_rng(0)
    timer, size = rng.choice([0, 101, 100010], rows), rng.choice([20, 128, 512], rows)
    energy = (1 + size / 512 + timer / 200_000) * rng.normal(1, 0.01, rows)
    columns = {"active_timer": timer, "psize": size, "current_max": rng.random(rows)}
    return pd.DataFrame({"energyConsumption": energy, "ms": 1000 + size + timer / 1000, **columns})


@pytest.fixture
def table(tmp_path):
    made_up().to_csv(tmp_path / "table.csv", index=False)
    return read_table(tmp_path / "table.csv")


def test_cleaning_takes_the_wild_row_and_the_one_unlike_its_configuration(table):
    unlike = table.query("psize == 20 and active_timer == 0").index[1]
    table.loc[0, "energy"], table.loc[unlike, "energy"] = 50, 1.8
    assert set(table.index) - set(clean(table).index) == {0, unlike}


def test_the_split_is_70_20_10_and_scaled_on_its_training_part(table):
    data = split(table, seed=3)
    assert [len(part.inputs) for part in (data.training, data.test, data.validation)] == [
        140,
        40,
        20,
    ]
    assert data.training.targets.min(axis=0) == pytest.approx(0)
    assert data.training.targets.max(axis=0) == pytest.approx(1)


def test_five_actions_move_two_knobs_and_equation_3_rewards_the_prediction(table):
    data = split(table, seed=0)
    dnn = torch.nn.Linear(3, 2, bias=False)  # delay follows the timer, and energy the size
    dnn.weight.data = torch.eye(2, 3)
    energy, combined = (PaperWorld(data, data.test, dnn, goal) for goal in ("energy", "combined"))
    cases, middle = np.zeros(5, int), np.tile([1, 1, 4], (5, 1))
    positions, rewards, _ = energy.step(cases, middle, np.arange(5))
    assert positions[:, :2].tolist() == [[1, 1], [2, 1], [0, 1], [1, 2], [1, 0]]
    at_128 = 1 - 108 / 492
    assert rewards == pytest.approx([at_128, at_128, at_128, 0, 1], abs=1e-6)
    assert combined.step(cases, middle, np.arange(5))[1][1] == pytest.approx(at_128 / 2)
    assert combined.rewards_at(combined.optimum()) == pytest.approx(1)


def test_the_command_sets_every_table_beside_the_papers(tmp_path):
    made_up().to_csv(tmp_path / "data_no_tx.csv", index=False)
    made_up().eval("Throughput = psize / ms").to_csv(tmp_path / "data_tx.csv", index=False)
    flags = ["--data", tmp_path, "--out", tmp_path, "--splits", 1, "--effort", 0.05, "--json"]
    results = json.loads(run("celltune-train", "reproduce", "advocate", *flags).stdout)

    models = {
        (m["model"], m["table"], m["objective"]): m for m in results["models"] if m["cleaned"]
    }
    assert len({model for model, _, _ in models}) == 10
    forest = models["Random forest", "Base", "combined"]
    assert (forest["published"], forest["median"] > 98) == (95, True)
    by_policy = pd.DataFrame(results["policies"]).pivot_table(
        "success_percent", ["table", "objective"], "policy"
    )
    assert len(by_policy) == 7
    assert (by_policy["nothing"] == 0).all()
    assert (by_policy["optimum"] == by_policy.max(axis=1)).all()
    assert by_policy["dqn"].mean() > by_policy["optimum"].mean() / 2
    page = (tmp_path / "report.html").read_text()
    assert page.count('src="data:image/png') == 3
    assert page.count("Why they differ") == 4
