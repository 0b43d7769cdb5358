"""Export to ONNX."""

import contextlib
import gc
import io
import json
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from striate.errors import StriateError
from striate.output import replacing


@contextlib.contextmanager
def _seldom_collecting() -> Iterator[None]:
    """The exporter imports and builds so much that the collector's scans would take a quarter of its time."""
    usual = gc.get_threshold()
    gc.set_threshold(usual[0] and max(usual[0], 100_000))
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@_seldom_collecting()
def write_onnx(
    module: nn.Module,
    header: Mapping[str, Any],
    path: Path,
    inputs: Mapping[str, Mapping[int, str]],
    outputs: Sequence[str],
    examples: Sequence[tuple[Tensor, ...]],
) -> None:
    """Trace a module on the first example, and write it if ONNX Runtime gives its answers on them all.

    `inputs` names each input and its axes of free size. The module returns a tuple of `outputs`.
    """
    try:
        import onnxruntime
        from onnx_ir.passes.common import ClearMetadataAndDocStringPass
    except ImportError:
        raise StriateError("Export needs more packages: pip install onnx onnxscript onnxruntime") from None

    with _quietly():
        program = torch.onnx.export(
            module.cpu().eval(),
            examples[0],
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=tuple(inputs.values()),
            verbose=False,
        )
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # the exporter notes the paths of source files
    program.model.metadata_props["striate"] = json.dumps(header)
    content = program.model_proto.SerializeToString()

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    for example in examples:
        with torch.no_grad():
            expected = module(*example)
        answers = session.run(None, dict(zip(inputs, map(Tensor.numpy, example), strict=True)))
        for got, wanted in zip(answers, expected, strict=True):
            tolerance = 1e-3 * max(1, wanted.abs().max().item()) * wanted.is_floating_point()
            if got.shape != wanted.shape or not torch.from_numpy(got).allclose(wanted, 0, tolerance):
                raise StriateError(
                    f"The ONNX graph does not give the model's answers, so {path} was not written."
                )
    with replacing(path) as partial:
        partial.write_bytes(content)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of internals that no user can act on, and buries the cause of a failure."""
    levels = {logger: logger.level for logger in map(logging.getLogger, ("torch.onnx", "onnx_ir"))}
    for logger in levels:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    except torch.onnx.OnnxExporterError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        reason = str(cause).strip().partition("\n")[0]
        raise StriateError(f"PyTorch cannot write this network as ONNX: {reason}") from error
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
