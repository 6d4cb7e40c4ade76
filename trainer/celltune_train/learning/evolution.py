"""The genetic algorithm over a DQN's weights.

Eight individuals start from Xavier weights. In each generation the better half survives, and breeds
the other half by single-point crossover in each layer. Then 1% of the weights get Gaussian noise,
except the best individual's.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from celltune.advice.features import Features, Floats
from celltune.advice.plans import Ints
from celltune_train.learning.worlds import Step, World, greedy_steps
from celltune_train.networks import GA_HIDDEN, table_3_dqn

INDIVIDUALS = 8
SURVIVORS = INDIVIDUALS // 2
MUTATION_RATE = 0.01

Population = list[Features]
"""For each layer, individuals x (inputs + 1) x outputs. The last row is the bias."""
Fitness = Callable[[World, list[Step]], Floats]
"""From the steps of some episodes, each one's score. Higher is better."""


def total_return(world: World, steps: list[Step]) -> Floats:
    returns = np.zeros(len(steps[0].episodes))
    for step in steps:
        returns[step.episodes] += step.rewards
    return returns


def less_td_loss(world: World, steps: list[Step]) -> Floats:
    """The paper's fitness. It rewards consistent values, whatever their advice is worth."""
    losses, counts, best_next = np.zeros((3, len(steps[0].episodes)))
    for step in reversed(steps):
        value = step.values.max(axis=1)
        miss = np.abs(step.rewards + world.discount * best_next[step.episodes] - value)
        losses[step.episodes] += np.where(miss < 1, miss**2 / 2, miss - 0.5)
        counts[step.episodes] += 1
        best_next[step.episodes] = value
    scores: Floats = -losses / counts
    return scores


def evolve(
    world: World, fitness: Fitness, seed: int, *, generations: int, cases: int, noise: float
) -> Iterator[tuple[Population, float]]:
    """The best individual and its fitness, in each generation.

    All are judged on the same `cases`, drawn anew each time so that none can learn them by heart.
    """
    rng = np.random.default_rng(seed)
    population = [
        _xavier(rng, *shape) for shape in pairwise((world.inputs, GA_HIDDEN, world.actions))
    ]
    for _ in range(generations):
        sample = rng.choice(world.cases, min(cases, world.cases), replace=False)
        scores = _judge(world, fitness, population, sample)
        ranking = np.argsort(-scores, kind="stable")
        population = [layer[ranking] for layer in population]
        yield [layer[:1].copy() for layer in population], float(scores.max())

        parents = [rng.choice(SURVIVORS, 2, replace=False) for _ in range(SURVIVORS // 2)]
        for layer in population:
            genes = layer.reshape(INDIVIDUALS, -1)
            for child, pair in zip(range(SURVIVORS, INDIVIDUALS, 2), parents, strict=True):
                cut = rng.integers(1, genes.shape[1])
                genes[child : child + 2] = np.hstack([genes[pair, :cut], genes[pair[::-1], cut:]])
            mutable = genes[1:].reshape(-1)
            chosen = rng.choice(mutable.size, round(MUTATION_RATE * mutable.size), replace=False)
            mutable[chosen] += rng.normal(0, noise, len(chosen))


def as_network(best: Population) -> nn.Module:
    hidden, output = (torch.from_numpy(layer[0]) for layer in best)
    network = table_3_dqn(len(hidden) - 1, output.shape[1])
    weights = (hidden[:-1].T, hidden[-1], output[:-1].T, output[-1])
    network.load_state_dict(dict(zip(network.state_dict(), weights, strict=True)))
    return network


def _xavier(rng: np.random.Generator, inputs: int, outputs: int) -> Features:
    bound = np.sqrt(6 / (inputs + outputs))
    return rng.uniform(-bound, bound, (INDIVIDUALS, inputs + 1, outputs)).astype(np.float32)


def _judge(world: World, fitness: Fitness, population: Population, sample: Ints) -> Floats:
    """The whole population plays at once, individual after individual along the rows."""
    firsts = np.arange(INDIVIDUALS + 1) * len(sample)

    def values_of(episodes: Ints, observations: Features) -> Features:
        spans = pairwise(episodes.searchsorted(firsts))
        values = np.empty((len(episodes), world.actions), np.float32)
        for (start, end), hidden, output in zip(spans, *population, strict=True):
            active = np.maximum(observations[start:end] @ hidden[:-1] + hidden[-1], 0)
            values[start:end] = active @ output[:-1] + output[-1]
        return values

    steps = list(greedy_steps(world, np.tile(sample, INDIVIDUALS), values_of))
    scores: Floats = fitness(world, steps).reshape(INDIVIDUALS, -1).mean(axis=1)
    return scores
