"""The Configuration Advocate paper's three networks."""

from itertools import pairwise

from torch import Tensor, nn

GA_HIDDEN = 64


def table_1_dnn(inputs: int, outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for width, next_width in pairwise((inputs, 64, 128, 256, 512)):
        layers += [nn.Linear(width, next_width), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(512, outputs))


class DuelingDqn(nn.Module):
    """Table 2, with the usual single value."""

    def __init__(self, inputs: int, actions: int, width: int = 256) -> None:
        super().__init__()
        self.feature = nn.Sequential(nn.Linear(inputs, width), nn.ReLU())
        self.advantage = _two_layers(width, width, actions)
        self.value = _two_layers(width, width, 1)

    def forward(self, observations: Tensor) -> Tensor:
        hidden = self.feature(observations)
        advantage = self.advantage(hidden)
        values: Tensor = self.value(hidden) + advantage - advantage.mean(dim=1, keepdim=True)
        return values


def table_3_dqn(inputs: int, actions: int) -> nn.Sequential:
    return _two_layers(inputs, GA_HIDDEN, actions)


def _two_layers(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
