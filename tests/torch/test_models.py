"""Whole models train as they do on the CPU, with no fallback."""

import copy
from dataclasses import dataclass

import pytest
import torch
import torch_workloads
from support import DEVICE, moved
from torch import nn
from torch.nn import functional

STEPS = 20


@dataclass
class Run:
    gradient: torch.Tensor  # of the first step, all parameters in a row
    losses: torch.Tensor


def train(model, batches, device, rate, precision=torch.float32, steps=STEPS):
    model, batches = copy.deepcopy(model).to(device), moved(batches, device)
    optimizer = torch.optim.AdamW(model.parameters(), rate, fused=True)
    mixed, losses = precision != torch.float32, []
    for step in range(steps):
        inputs, labels = batches[step % len(batches)]
        with torch.autocast(device, precision if mixed else None, enabled=mixed):
            output = model(inputs)
            loss = functional.cross_entropy(getattr(output, "logits", output), labels)
        loss.backward()
        if step == 0:
            gradient = torch.cat([p.grad.flatten() for p in model.parameters()]).cpu()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.detach().float())
    return Run(gradient, torch.stack(losses).cpu())


def without_randomness(model):
    """The two devices draw different numbers."""
    for module in model.modules():
        for name in ("p", "dropout"):
            if isinstance(getattr(module, name, None), float):
                setattr(module, name, 0.0)
    return model


def distance(actual, expected):
    return ((actual - expected).double().norm() / expected.double().norm()).item()


def drift(losses, expected):
    """The largest gap, as a share of the first loss."""
    return ((losses - expected).abs().max() / expected[0]).item()


def assert_trains_alike(model, draw, tolerances, precision=torch.float32, rate=1e-4):
    """The reference is the CPU in float32. `tolerances` bounds the gradient's distance and the drift."""
    model, batches = without_randomness(model), [draw(), draw()]
    expected = train(model, batches, "cpu", rate)
    actual = train(model, batches, DEVICE, rate, precision)
    frozen = train(model, batches, DEVICE, 0.0, precision, steps=2).losses.repeat(STEPS // 2)
    errors = distance(actual.gradient, expected.gradient), drift(actual.losses, expected.losses)
    print(
        f"gradient {errors[0]:.1e}, drift {errors[1]:.1e}, frozen {drift(frozen, expected.losses):.1e}"
    )
    assert errors[0] <= tolerances[0] and errors[1] <= tolerances[1]
    assert drift(frozen, expected.losses) > 2 * tolerances[1]


def calmed(model):
    """Deep batch-normalised networks start out chaotic: at these batch sizes the CPU's own bfloat16
    gradient is unrelated to its float32 one. Shifts keep most units in their linear range."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            nn.init.constant_(module.weight, 0.5)
            nn.init.constant_(module.bias, 1.0)
    return model


# Bounds on the first gradient's distance, and on the drift of the losses.
FLOAT32 = (1e-3, 1e-3)
BFLOAT16 = (1e-2, 1e-3)
DEEP_BFLOAT16 = (0.1, 1e-2)

ROWS = torch_workloads.rows(small=True)
TOLERANCES = {
    "resnet50_train": DEEP_BFLOAT16,
    "mobilenet_v2_train": DEEP_BFLOAT16,
    "gpt2_train": BFLOAT16,
    "lstm_train": BFLOAT16,
}


def rows(training):
    return [
        pytest.param(name, marks=[pytest.mark.large] if "net" in name else [])
        for name, row in ROWS.items()
        if row.trains == training
    ]


@pytest.mark.parametrize("name", rows(training=True))
def test_training_rows(name):
    row = ROWS[name]
    rate = 3e-3 if name == "lstm_train" else 1e-4
    assert_trains_alike(
        calmed(row.build()), row.draw, TOLERANCES.get(name, FLOAT32), row.precision, rate
    )


@pytest.mark.parametrize("name", rows(training=False))
def test_inference_rows(name):
    row = ROWS[name]
    model = torch_workloads.calibrated(row, calmed(row.build()))
    image, other = row.draw()[0], row.draw()[0]
    expected, unrelated = model(image), model(other)
    actual = model.to(DEVICE, row.precision)(image.to(DEVICE, row.precision)).cpu()
    print(f"{distance(actual, expected):.1e} {distance(unrelated, expected):.1e}")
    assert distance(actual, expected) <= 1e-2 < distance(unrelated, expected) / 2


def images():
    return torch.randn(4, 3, 64, 64), torch.randint(10, [4])


def small_vit(**options):
    from torchvision.models import VisionTransformer

    model = VisionTransformer(64, 16, 2, 2, 32, 64, **options)
    nn.init.normal_(model.heads.head.weight, std=0.1)  # its zeros would hide every other gradient
    return model


def small_convnext(**options):
    from torchvision.models.convnext import CNBlockConfig, ConvNeXt

    stages = [CNBlockConfig(16, 32, 1), CNBlockConfig(32, None, 2)]
    return ConvNeXt(stages, layer_scale=0.5, **options)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("resnet18", marks=pytest.mark.large),
        pytest.param("mobilenet_v3_small", marks=pytest.mark.large),
        pytest.param("efficientnet_b0", marks=pytest.mark.large),
        small_convnext,
        small_vit,
        pytest.param("convnext_tiny", marks=[pytest.mark.large, pytest.mark.exhaustive]),
    ],
)
def test_torchvision(name):
    from torchvision.models import get_model

    model = get_model(name, num_classes=10) if isinstance(name, str) else name(num_classes=10)
    assert_trains_alike(calmed(model), images, FLOAT32)


class UNet(nn.Module):
    def __init__(self):
        super().__init__()

        def block(before, after):
            return nn.Sequential(
                nn.Conv2d(before, after, 3, padding=1), nn.GroupNorm(4, after), nn.SiLU()
            )

        self.down = nn.ModuleList([block(3, 8), block(8, 16), block(16, 32)])
        self.grow = nn.ModuleList(
            [nn.Upsample(scale_factor=2, mode="bilinear"), nn.ConvTranspose2d(16, 8, 2, 2)]
        )
        self.up = nn.ModuleList([block(48, 16), block(16, 8)])
        self.classes = nn.Conv2d(8, 3, 1)

    def forward(self, x):
        skips = []
        for block in self.down:
            skips.append(block(functional.max_pool2d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for grow, block in zip(self.grow, self.up, strict=True):
            x = block(torch.cat([grow(x), skips.pop()], 1))
        return self.classes(x)


def test_unet():
    def draw():
        image = torch.randn(2, 3, 16, 16)
        return image, image.argmax(1)

    assert_trains_alike(UNet(), draw, FLOAT32, rate=1e-3)


class Masked(nn.Module):
    """Scores each word of a text whose zeros are padding."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, words):
        return self.model(words, attention_mask=(words != 0).long()).logits.transpose(1, 2)


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_hugging_face(family, attention):
    import transformers

    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(family, vocab_size=99, intermediate_size=64, **sizes)
    kind = (
        transformers.AutoModelForMaskedLM if family == "bert" else transformers.AutoModelForCausalLM
    )
    model = kind.from_config(config, attn_implementation=attention).train()

    def draw():
        words = torch.randint(1, 99, (3, 12))
        words[0, 7:] = 0
        return words, words.flip(1)

    assert_trains_alike(Masked(model), draw, FLOAT32, rate=1e-3)
