"""From torch to one ONNX file, checked through the runtime that gateways use."""

import logging
import warnings
from itertools import product

import numpy as np
import onnx
import torch

from celltune.advice.features import Features
from celltune.advice.runtime import Graph
from celltune.bundle.manifest import Domain
from celltune.errors import CelltuneError
from celltune.radio.profile import MAX_PAYLOAD_BYTES
from celltune.radio.settings import RAIS
from celltune_train.predictor.network import Forecaster
from celltune_train.predictor.training import forecast

# The newest that the oldest supported onnxruntime reads.
OPSET = 18
IR_VERSION = 10
_TOLERANCE = 1e-4


def export(model: Forecaster, domain: Domain) -> tuple[bytes, float]:
    """The model's bytes, and its largest relative difference from torch."""
    probes = _probes(domain)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model,
            (torch.from_numpy(probes[:4]),),
            input_names=["connections"],
            output_names=["forecasts"],
            dynamic_shapes=({0: torch.export.Dim("rows")},),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    proto.ir_version = IR_VERSION
    _strip_notes(proto.graph)
    onnx.checker.check_model(proto)
    content: bytes = proto.SerializeToString()
    error = float(np.abs(Graph(content).run(probes) / forecast(model, probes) - 1).max())
    if not error <= _TOLERANCE:
        raise CelltuneError(
            f"the exported model differs from torch by {error:.2g}, so nothing was written. "
            "Check the measurements for wild values, and use the versions in requirements.lock"
        )
    return content, error


def _probes(domain: Domain) -> Features:
    """Every category, with readings inside the data, beyond it and unknown."""
    grid = product(
        [*range(len(domain.modules)), np.nan],
        [*range(len(domain.operators)), np.nan],
        [0, 1, 2, np.nan],
        [-40, -105, -122, -150, np.nan],
        [-30, 5, 23, np.nan],
        [1, 300, MAX_PAYLOAD_BYTES, np.nan],
        range(len(RAIS)),
    )
    return np.array(list(grid), dtype=np.float32)


def _strip_notes(graph: onnx.GraphProto) -> None:
    """The exporter attaches stack traces, which hold the paths of the trainer's machine."""
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    graph.ClearField("value_info")
