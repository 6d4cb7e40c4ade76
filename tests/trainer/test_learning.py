import shutil
from dataclasses import replace

import numpy as np
import pytest
from joblib import parallel_config

from celltune import Predictor
from celltune.advice import ladders
from celltune.advice.learned import LearnedAdvisor
from celltune.advice.runtime import Graph
from celltune.bundle.folder import advisor_file, default_folder
from celltune_train.advisor import training
from celltune_train.advisor.world import AdviceWorld
from celltune_train.learning.dqn import DqnSettings, as_policy, train_dqn
from celltune_train.learning.evolution import as_network, evolve, less_td_loss, total_return
from celltune_train.learning.worlds import Episodes, final_positions, greedy_steps


class Corridor:
    """Three steps, each left or right. Only the far end that the case names pays, at the last."""

    cases, inputs, actions, discount = 2, 3, 2, 0.9

    def start(self, cases):
        return np.zeros((len(cases), 2), int)

    def observe(self, cases, positions):
        return np.column_stack([2 * cases - 1, positions / 3]).astype(np.float32)

    def allowed(self, positions):
        return np.ones((len(positions), 2), bool)

    def step(self, cases, positions, actions):
        positions = positions + np.column_stack([2 * actions - 1, np.ones_like(actions)])
        rewards = (positions[:, 0] == 6 * cases - 3).astype(np.float32)
        return positions, rewards, positions[:, 1] == 3


def test_the_dqn_learns_a_delayed_reward():
    settings = DqnSettings(updates=300, width=32, environments=16, batch=64, learning_rate=0.01)
    *_, (network, _) = train_dqn(Corridor(), settings, seed=0)
    assert final_positions(Corridor(), as_policy(network))[:, 0].tolist() == [-3, 3]
    start = Corridor().observe(np.arange(2), np.zeros((2, 2)))
    assert as_policy(network)(start).max(axis=1) == pytest.approx(0.81, abs=0.1)


def test_the_ga_never_loses_its_best_and_exports_what_it_judged():
    bests, scores = zip(
        *evolve(Corridor(), total_return, 2, generations=150, cases=2, noise=1), strict=True
    )
    assert list(scores) == sorted(scores)
    assert scores[0] < scores[-1] == 1
    assert final_positions(Corridor(), as_policy(as_network(bests[-1])))[:, 0].tolist() == [-3, 3]


def test_the_td_loss_of_a_known_policy():
    always_right = np.array([[0.0, 2.0]])
    steps = list(
        greedy_steps(Corridor(), np.arange(2), lambda rows, _: always_right.repeat(len(rows), 0))
    )
    on_the_way = 2 * 0.2**2 / 2
    assert -less_td_loss(Corridor(), steps) == pytest.approx(
        [(on_the_way + 1.5) / 3, (on_the_way + 0.5) / 3]
    )


@pytest.fixture(scope="module")
def world(predictor):
    return AdviceWorld(predictor, 300, np.random.default_rng(99))


def test_the_environment_keeps_to_its_spaces_and_restarts_ended_episodes(world):
    episodes = Episodes(world, 8)
    observations, _ = episodes.reset(seed=1)
    episodes.action_space.seed(1)
    for _ in range(30):
        assert observations in episodes.observation_space
        observations, _, ended, _, info = episodes.step(episodes.action_space.sample())
        assert not observations[ended, -len(ladders.RUNGS) :].any()
        assert info["action_mask"][:, ladders.NOTHING].all()


def test_every_rung_meets_the_profile(world):
    grid = tuple(np.indices(ladders.RUNGS.tolist(), sparse=True))
    for situation in world.situations:
        plans = ladders.plans_at(situation, grid)
        assert all(met.all() for met in situation.legal(plans, situation.outcomes(plans)).values())


@pytest.mark.parametrize("name", ["dqn", "ga"])
def test_the_gateway_runs_a_policy_as_the_trainer_scores_it(predictor, world, name):
    positions = final_positions(world, Graph(predictor.bundle.contents[advisor_file(name)]).run)
    advisor = LearnedAdvisor(predictor, name)
    for situation, position in zip(world.situations, positions, strict=True):
        expected = ladders.plans_at(situation, tuple(position[:, None])).settings([0])
        assert advisor.settings(situation) == expected
    assert world.score(positions).gain > 0.85
    assert world.score(world.start(np.arange(world.cases))).improved == 0


def test_advisors_are_added_to_a_bundle_and_the_rest_is_kept(tmp_path, monkeypatch, predictor):
    for name, value in (("TRAINING_CASES", 200), ("UNSEEN_CASES", 100), ("GENERATIONS", 40)):
        monkeypatch.setattr(training, name, value)
    monkeypatch.setattr(training, "DQN", replace(training.DQN, updates=200))
    folder = shutil.copytree(default_folder(), tmp_path / "bundle")
    with parallel_config("sequential"):
        bundle = training.add_advisors(folder, 5, lambda *_: None)
    assert bundle.manifest.predictor == predictor.card
    for name, card in bundle.manifest.advisors.items():
        assert (card.seed, card.score.cases) == (5, 100)
        assert card.score.improved > 0.8
        assert LearnedAdvisor(Predictor(bundle), name).name == name
