"""A detector of the DETR family (DETR, RT-DETR, D-FINE, YOLOS), from Hugging Face or a folder."""

import dataclasses
import hashlib
import json
import sys
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import numpy.typing as npt

from anydnn.ort import InferenceSession

Image = npt.NDArray[np.uint8]  # rows of blue, green and red, as OpenCV has them


@dataclasses.dataclass(frozen=True)
class Detection:
    label: str
    score: float
    box: tuple[int, int, int, int]  # left, top, right, bottom


def fetch(model: str, *patterns: str) -> Path:
    if Path(model).is_dir():
        return Path(model)
    import huggingface_hub

    return Path(huggingface_hub.snapshot_download(model, allow_patterns=list(patterns)))


def onnx_file(model: str, folder: Path) -> Path:
    """The model's own ONNX file, or else one that is exported from its weights, once."""
    for path in (folder / "model.onnx", folder / "onnx" / "model.onnx"):
        if path.exists():
            return path
    import huggingface_hub

    weights = (fetch(model, "model.safetensors") / "model.safetensors").resolve()
    stamp = hashlib.sha256(f"{weights} {weights.stat().st_mtime_ns}".encode()).hexdigest()
    path = huggingface_hub.cached_assets_path("anydnn", "detection") / f"{stamp[:32]}.onnx"
    if not path.exists():
        print(f"{model} has no ONNX file: exporting one to {path}", file=sys.stderr)
        from export import export

        export(folder, path)
    return Path(path)


class Detector:
    def __init__(self, model: str, device: str | None, float16: bool, size: int | None) -> None:
        folder = fetch(model, "*config.json", "onnx/model.onnx", "model.onnx")
        self.labels: dict[str, str] = json.loads((folder / "config.json").read_text())["id2label"]
        self.settings = json.loads((folder / "preprocessor_config.json").read_text())
        self.size = size
        self.session = InferenceSession(onnx_file(model, folder), device, float16=float16)
        self.inputs = {each.name: each.shape for each in self.session.get_inputs()}
        self.outputs = [each.name for each in self.session.get_outputs()]

    def input_size(self, height: int, width: int) -> tuple[int, int]:
        """The width and height that the network sees."""
        rows, columns = self.inputs["pixel_values"][2:]
        if isinstance(rows, int) and isinstance(columns, int):
            return columns, rows
        wanted = self.settings["size"]
        if "height" in wanted:
            return self.size or wanted["width"], self.size or wanted["height"]
        scale = min(
            (self.size or wanted["shortest_edge"]) / min(height, width),
            wanted["longest_edge"] / max(height, width),
        )
        return max(round(width * scale), 1), max(round(height * scale), 1)

    def prepare(self, image: Image) -> dict[str, npt.NDArray[Any]]:
        pixels = cv2.dnn.blobFromImage(
            image, 1 / 255, self.input_size(*image.shape[:2]), swapRB=True
        )
        if self.settings.get("do_normalize", True):
            pixels -= np.array(self.settings["image_mean"], np.float32)[:, None, None]
            pixels /= np.array(self.settings["image_std"], np.float32)[:, None, None]
        inputs = {"pixel_values": pixels}
        if "pixel_mask" in self.inputs:  # no pixel is padding
            sizes = zip(self.inputs["pixel_mask"], pixels[:, 0].shape)
            shape = [fixed if isinstance(fixed, int) else own for fixed, own in sizes]
            inputs["pixel_mask"] = np.ones(shape, np.int64)
        return inputs

    def decode(self, outputs: list[Any], image: Image, threshold: float | None) -> list[Detection]:
        """Waits for the outputs of a run."""
        self.session.device.synchronize()  # unlike numpy(), this lets other threads go on
        logits, boxes = (
            outputs[self.outputs.index(name)].numpy()[0] for name in ("logits", "pred_boxes")
        )
        if logits.shape[1] == len(self.labels):
            scores, usual = np.exp(-np.logaddexp(0, -logits)), 0.5
        else:  # classes compete, and the last one is "no object"
            scores = np.exp(logits - np.logaddexp.reduce(logits, 1, keepdims=True))[:, :-1]
            usual = 0.9
        height, width = image.shape[:2]
        found = []
        for query in np.flatnonzero(scores.max(1) >= (usual if threshold is None else threshold)):
            centre, half = boxes[query, :2], boxes[query, 2:] / 2
            corners = np.clip([centre - half, centre + half], 0, 1) * [width - 1, height - 1]
            left, top, right, bottom = map(round, corners.flat)
            label = self.labels[str(scores[query].argmax())]
            found.append(Detection(label, float(scores[query].max()), (left, top, right, bottom)))
        return sorted(found, key=lambda each: -each.score)
