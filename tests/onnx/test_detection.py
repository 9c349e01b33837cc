"""The detection example."""

import importlib.util
import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import cv2
import detect
import numpy as np
import pytest
from frames import Feed, Frame
from support import parsed

PHOTOGRAPHS = Path(importlib.util.find_spec("skimage").origin).parent / "data"
RED, BLUE = (np.full((96, 128, 3), colour, np.uint8) for colour in [(0, 0, 255), (255, 0, 0)])


def run(*arguments):
    command = [sys.executable, detect.__file__, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture
def colours(tmp_path):
    """A detector that names a picture's colour, with a box around the middle."""
    (folder := tmp_path / "model").mkdir()
    model = parsed(
        """g (float[1, 3, H, W] pixel_values) => (float[1, 1, 3] logits, float[1, 1, 4] pred_boxes) {
            means = ReduceMean <axes = [2, 3], keepdims = 0> (pixel_values)
            scores = MatMul (means, gain)
            logits = Sub (scores, half)
            pred_boxes = Identity (box)
        }""",
        opset=17,
        gain=10 * np.eye(3, dtype=np.float32),
        half=np.float32([[[5]]]),
        box=np.full((1, 1, 4), 0.5, np.float32),
    )
    (folder / "model.onnx").write_bytes(model)
    labels = {"id2label": dict(enumerate(["red", "green", "blue"]))}
    (folder / "config.json").write_text(json.dumps(labels))
    settings = {"do_normalize": False, "size": {"height": 32, "width": 32}}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return ["--model", folder]


def test_a_folder(tmp_path, colours):
    (pictures := tmp_path / "pictures").mkdir()
    cv2.imwrite(pictures / "a.png", RED)
    cv2.imwrite(pictures / "b.png", BLUE)
    (pictures / "notes.txt").write_text("not a picture")
    result = run(pictures, "-o", tmp_path / "drawn", *colours)
    assert result.stdout == "a.png: red 0.99\nb.png: blue 0.99\n", result.stderr
    changed = (cv2.imread(tmp_path / "drawn" / "b.png") != BLUE).any(2)
    assert changed[48, 32] and changed[48, 95] and changed[71, 64] and not changed[48, 64]


def test_a_video(tmp_path, colours):
    video = cv2.VideoWriter(tmp_path / "in.avi", cv2.VideoWriter.fourcc(*"MJPG"), 30, (128, 96))
    for image in [RED, RED, BLUE] * 4:
        video.write(image)
    video.release()
    result = run(tmp_path / "in.avi", "-o", tmp_path / "out.mp4", "--every-frame", *colours)
    assert [line.split()[2] for line in result.stdout.splitlines()] == ["red", "red", "blue"] * 4
    assert "12 frames" in result.stderr and "frames/s, 0 dropped" in result.stderr
    assert cv2.VideoCapture(tmp_path / "out.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 12


def test_a_live_source_drops_stale_frames():
    ended = threading.Event()

    def frames():
        yield from (Frame(number, "", RED) for number in range(5))
        ended.set()

    feed = Feed(frames(), True, lambda image: None)
    ended.wait()
    assert (feed.take().number, feed.take(), feed.dropped) == (4, None, 4)
    feed.close()


def test_bad_sources(tmp_path, colours):
    (tmp_path / "junk.mp4").write_text("junk")
    for source, words in [("absent.png", "there is no file"), ("junk.mp4", "cannot open")]:
        result = run(tmp_path / source, *colours)
        assert (
            result.returncode == 1 and words in result.stderr and "Traceback" not in result.stderr
        )


@pytest.mark.exhaustive
def test_real_photographs(tmp_path):
    expected = {
        "astronaut.png": "person",
        "chelsea.png": "cat",
        "motorcycle_left.png": "motorcycle",
    }
    for name in expected:
        shutil.copy(PHOTOGRAPHS / name, tmp_path)
    result = run(tmp_path, "--model", "facebook/detr-resnet-50", "--size", 400)
    lines = (line.split(": ") for line in result.stdout.splitlines())
    assert {name: found.split()[0] for name, found in lines} == expected, result.stderr
