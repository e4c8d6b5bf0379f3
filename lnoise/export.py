"""Writing a model that runs without lnoise."""

import json
import warnings
from copy import deepcopy
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path

import torch

from lnoise.errors import require
from lnoise.methods import Method
from lnoise.networks.build import eager
from lnoise.networks.frozen import self_contained
from lnoise.networks.predictor import Predictor
from lnoise.storage import files, run_folder

OUTPUTS = ["probabilities", "none_of_these"]


def export(model: Method, path: Path | str) -> None:
    """Write a `torch.export` program (.pt2) or an ONNX model (.onnx), with its class names and preprocessing inside."""
    path = Path(path)
    require(path.suffix in (".pt2", ".onnx"), f"{path} must end in .pt2 or .onnx")
    require(model.builder.is_built and model.view is not None, "only a trained model can be exported")
    assert model.view is not None
    run_folder.require_writable_file(path)
    if model.caution:
        warnings.warn(model.caution, stacklevel=2)
    network = self_contained(deepcopy(eager(model.network)))
    network.to("cpu", torch.float32).to(memory_format=torch.contiguous_format)
    predictor = Predictor(network, model.calibration).eval().requires_grad_(False)
    description = json.dumps(
        {
            "classes": model.classes,
            "input": "float32, N x 3 x H x W, RGB in [0, 1]; bilinear resize with antialiasing; no normalisation",
            **model.view.steps(),
            "outputs": OUTPUTS,
        }
    )
    example = (torch.zeros(2, 3, *model.view.size),)
    program = torch.export.export(predictor, example, dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    if path.suffix == ".pt2":
        # Example inputs would be stored as a pickle.
        program.example_inputs = None
        _free_of_device(program)
        # Through memory, since PyTorch's writer aborts the process if a write fails.
        content = BytesIO()
        torch.export.save(program, content, extra_files={"lnoise.json": description})
        files.write_bytes(path, content.getbuffer())
        return
    require(find_spec("onnxscript"), "ONNX needs the `onnx` extra: pip install '.[onnx]' in lnoise's folder")
    converted = torch.onnx.export(program, input_names=["images"], output_names=OUTPUTS, verbose=False)
    assert converted is not None
    converted.model.metadata_props["lnoise.json"] = description
    with files.atomic(path) as scratch:
        converted.save(scratch, external_data=False)


def _free_of_device(program: torch.export.ExportedProgram) -> None:
    """Tracing asserts the example's device at every cast, which would fail once the model is moved to a GPU."""
    for module in program.graph_module.modules():
        if isinstance(module, torch.fx.GraphModule):
            asserted = torch.ops.aten._assert_tensor_metadata.default
            for node in module.graph.find_nodes(op="call_function", target=asserted):
                module.graph.erase_node(node)
            module.recompile()
