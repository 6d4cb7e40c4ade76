"""The Dueling-DQN: replay, epsilon-greedy exploration and the SmoothL1 loss."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn.functional import smooth_l1_loss

from celltune.advice.features import Features
from celltune_train.learning.worlds import Episodes, Policy, World
from celltune_train.networks import DuelingDqn


@dataclass(frozen=True)
class DqnSettings:
    updates: int = 2000
    width: int = 256
    environments: int = 128
    """Each takes one step for each update."""
    batch: int = 256
    replay: int = 65_536
    learning_rate: float = 2e-3
    """Falls to nothing by the last update."""
    target_every: int = 20
    exploring_share: float = 0.2
    """Of the updates, over which epsilon falls from 1 to `least_epsilon`."""
    least_epsilon: float = 0.1


def train_dqn(world: World, settings: DqnSettings, seed: int) -> Iterator[tuple[nn.Module, float]]:
    """The network, which is the same object each time, and its loss after each update."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    network = DuelingDqn(world.inputs, world.actions, settings.width)
    target, policy = deepcopy(network), as_policy(network)
    optimiser = torch.optim.Adam(network.parameters(), settings.learning_rate, fused=True)
    episodes = Episodes(world, settings.environments)
    observations, info = episodes.reset(seed=seed)
    replay: list[np.ndarray] = []
    slots = settings.replay // settings.environments

    for update in range(settings.updates):
        done_share = update / settings.updates
        epsilon = max(1 - done_share / settings.exploring_share, settings.least_epsilon)
        explores = rng.random((settings.environments, 1)) < epsilon
        values = np.where(explores, rng.random(info["action_mask"].shape), policy(observations))
        actions = np.where(info["action_mask"], values, -np.inf).argmax(axis=1)
        before = observations
        observations, rewards, ended, _, info = episodes.step(actions)

        transitions = (before, actions, rewards, ended, observations, info["action_mask"])
        replay = replay or [np.empty((slots, *part.shape), part.dtype) for part in transitions]
        for store, part in zip(replay, transitions, strict=True):
            store[update % slots] = part
        slot = rng.integers(min(update + 1, slots), size=settings.batch)
        row = rng.integers(settings.environments, size=settings.batch)
        seen, action, reward, is_last, following, allowed = (
            torch.from_numpy(store[slot, row]) for store in replay
        )

        with torch.no_grad():
            best_next = target(following).masked_fill(~allowed, -torch.inf).amax(dim=1)
            # After an episode's last step, `following` belongs to the next one and must not count.
            wanted = reward + world.discount * best_next * ~is_last
        loss = smooth_l1_loss(network(seen).gather(1, action[:, None])[:, 0], wanted)
        optimiser.param_groups[0]["lr"] = settings.learning_rate * (1 - done_share)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        if (update + 1) % settings.target_every == 0:
            target.load_state_dict(network.state_dict())
        yield network, loss.item()


def as_policy(network: nn.Module) -> Policy:
    def values(observations: Features) -> Features:
        with torch.no_grad():
            found: Features = network(torch.from_numpy(observations)).numpy()
        return found

    return values
