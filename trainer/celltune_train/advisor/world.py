"""The gateway's ladders as a world to learn in, with every position costed beforehand."""

import numpy as np

from celltune.advice import ladders
from celltune.advice.exact import best_settings
from celltune.advice.features import Features, Floats, Mask
from celltune.advice.plans import Ints, Plans
from celltune.advice.predictor import Predictor
from celltune.advice.situation import Situation
from celltune.advice.timing import NEAR_TIE
from celltune.bundle.manifest import AdvisorScore
from celltune.errors import UnmetNeedError
from celltune.radio.settings import DEFAULT_SETTINGS
from celltune_train.advisor.cases import random_link, random_profile

# Training adds this much of the energy to every objective, or delay and throughput would leave
# the timers wherever they fell.
_THRIFT = 0.05
# Rewards are scaled by what a case has to gain plus this, or the large gains would drown the small.
_SMALL_GAIN = 0.3
_FULL_REWARD = 10


class AdviceWorld:
    actions = len(ladders.MOVES)
    discount = 0.9

    def __init__(self, predictor: Predictor, cases: int, rng: np.random.Generator) -> None:
        grid = tuple(np.indices(ladders.RUNGS.tolist(), sparse=True))
        self.cases = cases
        self.situations: list[Situation] = []
        self._costs, self._training_costs = np.empty((2, cases, *ladders.RUNGS), np.float32)
        self._exact_costs = np.empty(cases)
        while (case := len(self.situations)) < cases:
            link, profile = random_link(rng, predictor.card.domain), random_profile(rng)
            situation = Situation(predictor, link, profile, DEFAULT_SETTINGS)
            try:
                exact = Plans.of([best_settings({situation: 1})])
            except UnmetNeedError:
                continue
            outcomes = situation.outcomes(ladders.plans_at(situation, grid))
            self._exact_costs[case] = situation.cost(situation.outcomes(exact))[0]
            self._costs[case] = cost = situation.cost(outcomes)
            cost = cost + _THRIFT * np.log(outcomes.energy_j_per_day)
            gain = cost[*ladders.START] - cost.min()
            self._training_costs[case] = cost * _FULL_REWARD / (gain + _SMALL_GAIN)
            self.situations.append(situation)
        self._descriptions = np.array([ladders.describe(each) for each in self.situations])
        self.inputs = self._descriptions.shape[1] + len(ladders.RUNGS)

    def start(self, cases: Ints) -> Ints:
        return np.tile(ladders.START, (len(cases), 1))

    def observe(self, cases: Ints, positions: Ints) -> Features:
        return ladders.observe(self._descriptions[cases], positions)

    def allowed(self, positions: Ints) -> Mask:
        return ladders.allowed(positions)

    def step(self, cases: Ints, positions: Ints, actions: Ints) -> tuple[Ints, Features, Mask]:
        """The reward is the fall in cost. An action that is not allowed is taken as nothing."""
        actions = actions * self.allowed(positions)[np.arange(len(actions)), actions]
        moved = positions + ladders.MOVES[actions]
        rewards = self._training_costs[cases, *positions.T] - self._training_costs[cases, *moved.T]
        return moved, rewards, actions == ladders.NOTHING

    def score(self, positions: Ints) -> AdvisorScore:
        """How good a policy is that stops at these positions, one for each case."""
        learned: Floats = self._costs[np.arange(self.cases), *positions.T].astype(np.float64)
        default, exact = self._costs[:, *ladders.START], self._exact_costs
        # The one position that is best on these very cases, bent to each profile like any other.
        constant = self._costs.mean(axis=0, dtype=np.float64).min()
        improvable = exact < default - NEAR_TIE
        return AdvisorScore(
            cases=self.cases,
            improved=round(float((learned < default - 1e-4)[improvable].mean()), 4),
            gain=round(float((constant - learned.mean()) / (constant - exact.mean())), 4),
            far_off=round(float((learned > exact + np.log(2)).mean()), 4),
        )
