"""Whole models, against the CPU provider. With the fallback off, each must be one partition."""

import warnings

import networks
import numpy as np
import pytest
import torch
from support import compare, normal


def check(path, *feeds, tolerance=1e-4, **options):
    session = compare(path, *feeds, tolerance=tolerance, **options)
    assert {node.partition for node in session.report} == {0}


@pytest.mark.parametrize(
    ("name", "side"),
    [
        *((name, 64) for name in networks.NETWORKS),
        pytest.param("resnet50", 224, marks=pytest.mark.exhaustive),
        pytest.param("mobilenet_v2", 224, marks=pytest.mark.exhaustive),
        pytest.param("detector", 640, marks=pytest.mark.exhaustive),
    ],
)
def test_convolutional_networks(name, side, tmp_path):
    networks.export(name, side, path := tmp_path / "model.onnx")
    check(path, *({"image": normal(1, 3, side, side)} for _ in range(2)))
    check(path, {"image": normal(1, 3, side, side)}, float16=True, tolerance=2e-2)


def test_a_stacked_bidirectional_lstm(tmp_path):
    torch.manual_seed(0)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            torch.nn.LSTM(16, 32, 2, bidirectional=True),
            (torch.zeros(5, 1, 16),),
            path := tmp_path / "model.onnx",
            input_names=["x"],
            dynamic_axes={"x": [0, 1]},
            dynamo=False,
        )
    check(path, {"x": normal(20, 3, 16)}, {"x": normal(7, 1, 16)})
    check(path, {"x": normal(7, 1, 16)}, float16=True, tolerance=1e-2)


def test_minilm():
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    name = "Xenova/all-MiniLM-L6-v2"
    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    tokenizer.enable_padding()

    def inputs(*sentences):
        rows = tokenizer.encode_batch(list(sentences))
        fields = {
            "input_ids": "ids",
            "attention_mask": "attention_mask",
            "token_type_ids": "type_ids",
        }
        return {
            key: np.int64([getattr(row, field) for row in rows]) for key, field in fields.items()
        }

    feeds = [inputs("A cat sits on the mat.", "Rain."), inputs("Any GPU will do.")]
    check(hf_hub_download(name, "onnx/model.onnx"), *feeds)
    check(hf_hub_download(name, "onnx/model.onnx"), feeds[0], float16=True, tolerance=1e-2)


@pytest.mark.exhaustive
def test_detr():
    from detector import fetch, onnx_file

    name = "facebook/detr-resnet-50"
    feeds = ({"pixel_values": normal(1, 3, *size)} for size in [(224, 300), (161, 130)])
    check(onnx_file(name, fetch(name, "*config.json")), *feeds)


@pytest.mark.exhaustive
def test_the_layers_of_the_default_detector(tmp_path):
    import transformers
    from export import export

    torch.manual_seed(0)
    backbone = transformers.RTDetrResNetConfig(
        layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], out_indices=[2, 3, 4]
    )
    config = transformers.RTDetrV2Config(
        backbone_config=backbone,
        encoder_in_channels=[128, 256, 512],
        hidden_expansion=0.5,
        decoder_layers=3,
        num_labels=80,
        initializer_range=0.03,
    )
    transformers.RTDetrV2ForObjectDetection(config).save_pretrained(tmp_path)
    export(tmp_path, path := tmp_path / "model.onnx")
    check(path, {"pixel_values": np.random.default_rng(0).random((1, 3, 256, 256), np.float32)})
