"""The only import of onnxruntime."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Official builds report to Microsoft unless this is set before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime  # noqa: TID251
from numpy.typing import NDArray

from celltune.errors import InputError


class Graph:
    """An ONNX model with one input and one output."""

    def __init__(self, model: bytes) -> None:
        options = onnxruntime.SessionOptions()
        # The default, a spinning thread for each core, is waste on models this small.
        options.intra_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 4  # failures are raised; logging would say them twice
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self._input = self._session.get_inputs()[0].name

    def run(self, rows: NDArray[np.float32]) -> NDArray[np.float32]:
        output: NDArray[np.float32] = self._session.run(None, {self._input: rows})[0]
        return output


@contextmanager
def explained(path: Path, remedy: str) -> Iterator[None]:
    """Around loading and trying a model."""
    try:
        yield
    except Exception as error:  # onnxruntime's errors share no base class
        raise InputError(f"{path} cannot be run: {error}. {remedy}") from error
