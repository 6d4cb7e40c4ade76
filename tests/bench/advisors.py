"""The shipped learned advisors on unseen cases, and our DQN's speed beside stable-baselines3's."""

import time
from statistics import median

import harness
import numpy as np
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from celltune import Predictor
from celltune.advice.runtime import Graph
from celltune.bundle.folder import advisor_file
from celltune_train.advisor import training
from celltune_train.advisor.world import AdviceWorld
from celltune_train.learning.dqn import as_policy, train_dqn
from celltune_train.learning.worlds import Episodes, final_positions

SEEDS = range(21)
CHECK_EVERY_S = 0.01
GIVE_UP_S = 20


class Batched(VecEnv):
    """Our batched environment as it is, so that the peer steps it as cheaply as we do."""

    def __init__(self, world, count, seed):
        self._episodes, self._seed = Episodes(world, count), seed
        self._infos = [{}] * count
        spaces = self._episodes.single_observation_space, self._episodes.single_action_space
        super().__init__(count, *spaces)

    def reset(self):
        return self._episodes.reset(seed=self._seed)[0]

    def step_async(self, actions):
        self._actions = actions

    def step_wait(self):
        observations, rewards, ended, *_ = self._episodes.step(self._actions)
        return observations, rewards, ended, self._infos

    def get_attr(self, name, indices=None):
        return [None] * self.num_envs

    close = set_attr = env_method = env_is_wrapped = lambda *_, **__: None


class Stopwatch:
    """Training time until a policy is good enough. The checks themselves are not timed."""

    def __init__(self, unseen):
        self._unseen = unseen
        self.elapsed_s, self.reached = 0.0, False
        self._since_s = time.perf_counter()

    def goes_on(self, network):
        if (lap_s := time.perf_counter() - self._since_s) < CHECK_EVERY_S:
            return True
        self.elapsed_s += lap_s
        score = self._unseen.score(final_positions(self._unseen, as_policy(network)))
        self.reached = score.improved >= 0.99 and score.gain >= 0.9
        self._since_s = time.perf_counter()
        return not self.reached and self.elapsed_s < GIVE_UP_S

    @property
    def seconds(self):
        return self.elapsed_s if self.reached else GIVE_UP_S


def ours_s(world, unseen, seed):
    watch = Stopwatch(unseen)
    all(watch.goes_on(network) for network, _ in train_dqn(world, training.DQN, seed))
    return watch.seconds


def peer_s(world, unseen, seed, updates=2000, rate=7e-3, exploring=0.1, target_every=80, depth=1):
    """The best settings that a small search found for it. It is judged with our action masks."""
    ours = training.DQN

    class Check(BaseCallback):
        def _on_step(self):
            return watch.goes_on(model.q_net)

    watch = Stopwatch(unseen)
    model = DQN(
        "MlpPolicy",
        Batched(world, ours.environments, seed),
        learning_rate=lambda left: rate * left,
        buffer_size=ours.replay,
        learning_starts=0,
        batch_size=ours.batch,
        gamma=world.discount,
        train_freq=1,
        target_update_interval=target_every * ours.environments,
        exploration_fraction=exploring,
        exploration_final_eps=ours.least_epsilon,
        policy_kwargs={"net_arch": [ours.width] * depth, "optimizer_kwargs": {"fused": True}},
        seed=seed,
        device="cpu",
    )
    model.learn(updates * ours.environments, callback=Check(), log_interval=None)
    return watch.seconds


def measure():
    torch.set_num_threads(1)
    predictor, rng = Predictor.load(), np.random.default_rng(20_270)
    unseen = AdviceWorld(predictor, 5000, rng)
    figures = {}
    for name in training.LEARNERS:
        graph = Graph(predictor.bundle.contents[advisor_file(name)])
        score = unseen.score(final_positions(unseen, graph.run))
        figures |= {
            f"{name}_gain": score.gain,
            f"{name}_improved": score.improved,
            f"{name}_far_off": score.far_off,
        }

    world = AdviceWorld(predictor, training.TRAINING_CASES, rng)
    peer_s(world, unseen, 0, updates=10)  # both sides' first call loads parts of torch
    ours, peer = ([race(world, unseen, seed) for seed in SEEDS] for race in (ours_s, peer_s))
    return figures | {
        "dqn_speedup": median(peer) / median(ours),
        "dqn_s": median(ours),
        "peer_s": median(peer),
        "dqn_s_by_seed": dict(enumerate(ours)),
        "peer_s_by_seed": dict(enumerate(peer)),
        "give_up_s": GIVE_UP_S,
    }


if __name__ == "__main__":
    harness.main(measure, __doc__)
