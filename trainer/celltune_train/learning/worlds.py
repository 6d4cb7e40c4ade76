"""Worlds in which many episodes take each step together, as rows of arrays."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from celltune.advice.features import Features, Mask
from celltune.advice.plans import Ints

Policy = Callable[[Features], Features]
"""Observations to the value of each action."""


class World(Protocol):
    """A state is a case, which an episode keeps, and a position, which its actions move."""

    cases: int
    inputs: int
    actions: int
    discount: float

    def start(self, cases: Ints) -> Ints: ...

    def observe(self, cases: Ints, positions: Ints) -> Features: ...

    def allowed(self, positions: Ints) -> Mask: ...

    def step(self, cases: Ints, positions: Ints, actions: Ints) -> tuple[Ints, Features, Mask]:
        """The next positions, the rewards, and which episodes have ended."""
        ...


class Step(NamedTuple):
    episodes: Ints
    """Those still running, as places in the cases that were asked for."""
    values: Features
    actions: Ints
    rewards: Features
    positions: Ints
    """After the action."""


def greedy_steps(
    world: World, cases: Ints, values_of: Callable[[Ints, Features], Features]
) -> Iterator[Step]:
    """Play every case to its end. `values_of` is also told which episodes the rows are."""
    episodes, positions = np.arange(len(cases)), world.start(cases)
    while len(episodes):
        values = values_of(episodes, world.observe(cases[episodes], positions))
        values = np.where(world.allowed(positions), values, -np.inf)
        actions = values.argmax(axis=1)
        positions, rewards, ended = world.step(cases[episodes], positions, actions)
        yield Step(episodes, values, actions, rewards, positions)
        episodes, positions = episodes[~ended], positions[~ended]


def final_positions(world: World, policy: Policy) -> Ints:
    cases = np.arange(world.cases)
    positions = world.start(cases)
    for step in greedy_steps(world, cases, lambda _, observations: policy(observations)):
        positions[step.episodes] = step.positions
    return positions


class Episodes(VectorEnv[Features, Ints, Any]):
    """A world as a Gymnasium vector environment. `info["action_mask"]` has the allowed actions."""

    def __init__(self, world: World, num_envs: int) -> None:
        self.world = world
        self.num_envs = num_envs
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.single_observation_space = Box(-np.inf, np.inf, (world.inputs,), np.float32)
        self.single_action_space = Discrete(world.actions)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Features, dict[str, Any]]:
        super().reset(seed=seed, options=options)
        self._cases = self.np_random.integers(self.world.cases, size=self.num_envs)
        self._positions = self.world.start(self._cases)
        return self._look()

    def step(self, actions: Ints) -> tuple[Features, Features, Mask, Mask, dict[str, Any]]:
        positions, rewards, ended = self.world.step(self._cases, self._positions, actions)
        last = {"final_obs": self.world.observe(self._cases, positions), "_final_obs": ended}
        self._cases[ended] = self.np_random.integers(self.world.cases, size=ended.sum())
        positions[ended] = self.world.start(self._cases[ended])
        self._positions = positions
        observations, info = self._look()
        return observations, rewards, ended, np.zeros_like(ended), info | last

    def _look(self) -> tuple[Features, dict[str, Any]]:
        observations = self.world.observe(self._cases, self._positions)
        return observations, {"action_mask": self.world.allowed(self._positions)}
