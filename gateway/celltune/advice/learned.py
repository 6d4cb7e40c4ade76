"""Advisors that run a learned policy from the bundle."""

from dataclasses import replace

import numpy as np

from celltune.advice import ladders
from celltune.advice.plans import Plans
from celltune.advice.predictor import Predictor
from celltune.advice.runtime import Graph, explained
from celltune.advice.situation import Situation
from celltune.advice.timing import NEAR_TIE
from celltune.bundle.folder import PREDICTOR, advisor_file
from celltune.errors import InputError
from celltune.radio.link import Link
from celltune.radio.profile import Profile
from celltune.radio.settings import DEFAULT_SETTINGS, Settings


class LearnedAdvisor:
    def __init__(self, predictor: Predictor, name: str) -> None:
        self.name = name
        bundle, file = predictor.bundle, advisor_file(name)
        remedy = f"Run celltune-train advisors {bundle.folder}, or use the exact advisor"
        card = bundle.manifest.advisors.get(name)
        if card is None or file not in bundle.contents:
            raise InputError(f"{bundle.folder} has no {name} advisor. {remedy}")
        if card.predictor_sha256 != bundle.manifest.files[PREDICTOR]:
            raise InputError(f"{bundle.folder / file} was trained on another predictor. {remedy}")
        with explained(bundle.folder / file, remedy):
            self._graph = Graph(bundle.contents[file])
            self.settings(Situation(predictor, Link(), Profile(), DEFAULT_SETTINGS))

    def settings(self, situation: Situation) -> Settings | None:
        """Where the policy stops, or None if that breaks the profile or is a step back."""
        description, position = ladders.describe(situation)[None], ladders.START[None]
        while True:  # no step can be taken back, so the ladders run out
            values = self._graph.run(ladders.observe(description, position))
            action = np.where(ladders.allowed(position), np.nan_to_num(values), -np.inf).argmax()
            if action == ladders.NOTHING:
                break
            position = position + ladders.MOVES[action]
        plans = ladders.plans_at(situation, tuple(position.T))
        proposed = plans.settings([0])
        pair = Plans.of(
            [proposed, replace(situation.current, poll_interval_s=proposed.poll_interval_s)]
        )
        outcomes = situation.outcomes(pair)
        is_legal, was_legal = np.all(list(situation.legal(pair, outcomes).values()), axis=0)
        cost, old_cost = situation.cost(outcomes)
        return proposed if is_legal and not (was_legal and cost > old_cost + NEAR_TIE) else None
