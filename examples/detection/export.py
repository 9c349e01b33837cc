"""Makes an ONNX file of a Transformers detector. Only this needs torch, transformers and onnx."""

import warnings
from pathlib import Path
from typing import Any

import torch
import transformers


class Outputs(torch.nn.Module):
    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixel_values: torch.Tensor) -> Any:
        result = self.network(pixel_values=pixel_values)
        return result.logits, result.pred_boxes


def export(folder: Path, path: Path) -> None:
    network = transformers.AutoModelForObjectDetection.from_pretrained(
        folder, attn_implementation="eager"
    )
    draft = path.with_suffix(".draft")
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            Outputs(network).eval(),
            (torch.zeros(1, 3, 320, 352),),
            draft,
            input_names=["pixel_values"],
            output_names=["logits", "pred_boxes"],
            dynamic_axes={"pixel_values": {2: "height", 3: "width"}},
            opset_version=17,
            dynamo=False,
        )
    draft.rename(path)
