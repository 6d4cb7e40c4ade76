"""The paper's environment: five actions on two knobs, and equation 3's rewards from the DNN."""

import numpy as np
from torch import nn

from celltune.advice.features import Features, Floats, Mask
from celltune.advice.ladders import moves
from celltune.advice.plans import Ints
from celltune_train.advocate.tables import KNOBS, Part, Split
from celltune_train.predictor.forecaster import evaluate

# Nothing; active timer up, down; packet size up, down.
_MOVES = moves(len(KNOBS))


class PaperWorld:
    """A case is a row of the table. A position is each knob's rung, and the steps left."""

    actions = len(_MOVES)
    discount = 0.9

    def __init__(self, data: Split, part: Part, dnn: nn.Module, objective: str) -> None:
        self._columns = data.objectives()[objective]
        self._scaler = data.target_scaler
        self._rises = np.array([metric == "throughput" for metric in data.metrics])
        knobs = [data.inputs.index(knob) for knob in KNOBS]
        # A knob takes the values that the training rows have.
        rungs = [np.unique(data.training.inputs[:, knob]) for knob in knobs]
        self._top = np.array([len(values) - 1 for values in rungs])
        self._horizon = max(int(self._top.sum()), 1)
        self._first = np.column_stack(
            [
                np.abs(part.inputs[:, [knob]] - values).argmin(axis=1)
                for knob, values in zip(knobs, rungs, strict=True)
            ]
        )

        self.cases = len(part.inputs)
        inputs = np.empty((self.cases, *self._top + 1, len(data.inputs)), np.float32)
        inputs[:] = part.inputs[:, None, None]
        inputs[..., knobs[0]], inputs[..., knobs[1]] = rungs[0][:, None], rungs[1]
        flat = evaluate(dnn, inputs.reshape(-1, len(data.inputs))).clip(0, 1)
        self._metrics = flat.reshape(*inputs.shape[:3], -1)
        self._states = np.concatenate([inputs, self._metrics], axis=-1, dtype=np.float32)
        self.inputs = self._states.shape[-1] + 1
        each = np.where(self._rises, self._metrics, 1 - self._metrics)
        self._rewards = each[..., self._columns].mean(axis=-1, dtype=np.float32)

    def start(self, cases: Ints) -> Ints:
        return np.column_stack([self._first[cases], np.full(len(cases), self._horizon)])

    def observe(self, cases: Ints, positions: Ints) -> Features:
        timer, size, left = positions.T
        parts = [self._states[cases, timer, size], left[:, None] / self._horizon]
        return np.hstack(parts, dtype=np.float32)

    def allowed(self, positions: Ints) -> Mask:
        return np.ones((len(positions), self.actions), bool)

    def step(self, cases: Ints, positions: Ints, actions: Ints) -> tuple[Ints, Features, Mask]:
        rungs, left = (positions[:, :-1] + _MOVES[actions]).clip(0, self._top), positions[:, -1] - 1
        return np.column_stack([rungs, left]), self._rewards[cases, *rungs.T], left == 0

    def optimum(self) -> Ints:
        """Each case's best position, which is the start unless another is strictly better."""
        start = self.start(np.arange(self.cases))
        flat = self._rewards.reshape(self.cases, -1)
        best = np.column_stack(
            [*np.unravel_index(flat.argmax(axis=1), self._top + 1), start[:, -1]]
        )
        return np.where((self.rewards_at(best) > self.rewards_at(start))[:, None], best, start)

    def rewards_at(self, positions: Ints) -> Features:
        rewards: Features = self._rewards[np.arange(self.cases), *positions[:, :-1].T]
        return rewards

    def improvements_at(self, positions: Ints) -> Floats:
        """Each case's predicted improvement on its own settings, as a share, in natural units."""
        cases = np.arange(self.cases)
        before, after = (
            self._scaler.inverse_transform(self._metrics[cases, *rungs.T])
            for rungs in (self._first, positions[:, :-1])
        )
        shares: Floats = np.where(self._rises, 1, -1) * (after / before - 1)
        improvements: Floats = shares[:, self._columns].mean(axis=1)
        return improvements
