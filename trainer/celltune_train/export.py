"""From torch to one ONNX file, checked through the runtime that gateways use."""

import logging
import warnings

import numpy as np
import onnx
import torch
from torch import nn

from celltune.advice.features import Features
from celltune.advice.runtime import Graph
from celltune.errors import CelltuneError
from celltune_train.predictor.forecaster import evaluate
from celltune_train.predictor.point_models import TREES_OPERATOR, Trees

# The newest that the oldest supported onnxruntime reads.
OPSET = 18
IR_VERSION = 10
_TOLERANCE = 1e-4


def export(model: nn.Module, probes: Features, scale_floor: float = 0) -> tuple[bytes, float]:
    """The model's bytes, and its largest relative difference from torch on the probes.

    Outputs smaller than `scale_floor` are compared as if they were that large.
    """
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model.eval(),
            (torch.from_numpy(probes[:4]),),
            input_names=["input"],
            output_names=["output"],
            dynamic_shapes=({0: torch.export.Dim("rows")},),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    proto.ir_version = IR_VERSION
    for part in model.modules():
        if isinstance(part, Trees):
            _plant(part, proto.graph)
    _strip_notes(proto.graph)
    onnx.checker.check_model(proto)
    content: bytes = proto.SerializeToString()

    expected = evaluate(model, probes)
    difference = np.abs(Graph(content).run(probes) - expected)
    error = float((difference / np.maximum(np.abs(expected), scale_floor)).max())
    if not error <= _TOLERANCE:
        raise CelltuneError(
            f"the exported model differs from torch by {error:.2g}, so nothing was written. "
            "Check the measurements for wild values, and use the versions in requirements.lock"
        )
    return content, error


def _plant(trees: Trees, graph: onnx.GraphProto) -> None:
    """Fill each placeholder with its scikit-learn ensemble."""
    from skl2onnx import to_onnx

    sample = np.zeros((1, trees.encoder.width), np.float32)
    for node in graph.node:
        if node.op_type == TREES_OPERATOR:
            converted = to_onnx(trees.ensembles[node.attribute[0].i], sample, target_opset=OPSET)
            (ensemble,) = (each for each in converted.graph.node if each.op_type == TREES_OPERATOR)
            node.ClearField("attribute")
            node.attribute.extend(ensemble.attribute)


def _strip_notes(graph: onnx.GraphProto) -> None:
    """The exporter attaches stack traces, which hold the paths of the trainer's machine."""
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    graph.ClearField("value_info")
