"""The benchmark's whole steps as plain PyTorch, for any device. bench/compare.py times them."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Batch = tuple[Tensor, Tensor]


class DecoderLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project_in = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.project_out = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width),
            nn.GELU("tanh"),
            nn.Linear(4 * width, width),
        )

    def forward(self, x: Tensor) -> Tensor:
        batch, length, _ = x.shape
        parts = self.project_in(x).view(batch, length, 3, self.heads, -1)
        q, k, v = parts.permute(2, 0, 3, 1, 4).unbind()
        heads = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.project_out(heads.transpose(1, 2).reshape(x.shape))
        return torch.add(x, self.feed_forward(x))


class Decoder(nn.Module):
    def __init__(self, words: int, length: int, width: int, heads: int, layers: int) -> None:
        super().__init__()
        self.words = nn.Embedding(words, width)
        self.positions = nn.Parameter(torch.randn(length, width))
        self.body = nn.Sequential(
            *(DecoderLayer(width, heads) for _ in range(layers)),
            nn.LayerNorm(width),
            nn.Linear(width, words, bias=False),
        )

    def forward(self, text: Tensor) -> Tensor:
        embedded = self.words(text) + self.positions[: text.shape[1]]
        return torch.flatten(self.body(embedded), end_dim=1)


class WordLstm(nn.Module):
    def __init__(self, words: int, width: int) -> None:
        super().__init__()
        self.words = nn.Embedding(words, width)
        self.layers = nn.LSTM(width, width, 2, dropout=0.5)
        self.scores = nn.Linear(width, words)

    def forward(self, text: Tensor) -> Tensor:
        states, _ = self.layers(self.words(text))
        return torch.flatten(self.scores(states), end_dim=1)


class NormalisedCell(nn.Module):
    """An LSTM with layer norm on its gates, looped in Python."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gates = nn.Sequential(nn.Linear(2 * width, 4 * width), nn.LayerNorm(4 * width))
        self.scores = nn.Linear(width, 10)

    def forward(self, sequence: Tensor) -> Any:
        hidden = cell = sequence.new_zeros(sequence.shape[1:])
        for step in sequence.unbind():
            write, keep, fresh, show = self.gates(torch.cat((step, hidden), -1)).chunk(4, -1)
            cell = torch.sigmoid(keep) * cell + torch.sigmoid(write) * torch.tanh(fresh)
            hidden = torch.sigmoid(show) * torch.tanh(cell)
        return self.scores(hidden)


def perceptron() -> nn.Module:
    hidden = [layer for _ in range(2) for layer in (nn.Linear(500, 500), nn.Sigmoid())]
    return nn.Sequential(*hidden, nn.Linear(500, 10))


@dataclass(frozen=True)
class Row:
    build: Callable[[], nn.Module]
    draw: Callable[[], Batch]
    precision: torch.dtype = torch.float32  # of autocast in training, else of the whole model
    trains: bool = True


def image_row(
    name: str, count: int, side: int, layout: torch.memory_format, precision: torch.dtype
) -> Row:
    def build() -> nn.Module:
        from torchvision.models import get_model  # type: ignore[import-untyped]

        model: nn.Module = get_model(name).to(memory_format=layout)
        return model

    def draw() -> Batch:
        images = torch.randn(count, 3, side, side).to(memory_format=layout)
        return images, torch.randint(1000, [count])

    return Row(build, draw, precision, trains=count > 1)


def text_row(build: Callable[[], nn.Module], words: int, shape: tuple[int, int]) -> Row:
    def draw() -> Batch:
        return torch.randint(words, shape), torch.randint(words, shape).flatten()

    return Row(build, draw, torch.bfloat16)


def vector_row(build: Callable[[], nn.Module], *shape: int) -> Row:
    return Row(build, lambda: (torch.randn(shape), torch.randint(10, [shape[-2]])))


def rows(small: bool, layout: torch.memory_format = torch.channels_last) -> dict[str, Row]:
    def sized(full: int, reduced: int) -> int:
        return reduced if small else full

    side, words, length = sized(224, 64), sized(50304, 512), sized(1024, 64)
    gpt = (words, length, sized(768, 96), sized(12, 3), sized(12, 2))
    lexicon = sized(10000, 500)
    return {
        "resnet50_train": image_row("resnet50", sized(64, 4), side, layout, torch.bfloat16),
        "resnet50_train_fp32": image_row("resnet50", sized(16, 4), side, layout, torch.float32),
        "mobilenet_v2_train": image_row("mobilenet_v2", sized(64, 4), side, layout, torch.bfloat16),
        "gpt2_train": text_row(lambda: Decoder(*gpt), words, (8, length)),
        "lstm_train": text_row(lambda: WordLstm(lexicon, sized(650, 65)), lexicon, (35, 20)),
        "custom_cell_train": vector_row(lambda: NormalisedCell(256), sized(32, 4), 64, 256),
        "dense_train": vector_row(perceptron, sized(1000, 100), 500),
        "resnet50_infer_1": image_row("resnet50", 1, side, layout, torch.float16),
        "mobilenet_v2_infer_1": image_row("mobilenet_v2", 1, side, layout, torch.float16),
    }


def calibrated(row: Row, model: nn.Module) -> nn.Module:
    """The model, for inference. Without real batch-norm statistics its activations would vanish."""
    images = torch.cat([row.draw()[0] for _ in range(8)])
    torch.optim.swa_utils.update_bn([images], model)
    return model.eval().requires_grad_(False)


def steps(row: Row, device: torch.device, compiled: bool = False) -> Iterator[Tensor]:
    """Takes a step for each loss, or in inference each output, that it yields."""
    model = row.build()
    model = model.to(device) if row.trains else calibrated(row, model).to(device, row.precision)
    batches = [tuple(part.to(device) for part in row.draw()) for _ in range(4)]

    def forward(inputs: Tensor, labels: Tensor) -> Any:
        if not row.trains:
            return model(inputs.to(row.precision) if inputs.is_floating_point() else inputs)
        mixed = row.precision != torch.float32
        with torch.autocast(device.type, row.precision if mixed else None, enabled=mixed):
            return functional.cross_entropy(model(inputs), labels)

    run = torch.compile(forward) if compiled else forward
    fused = device.type != "vulkan"  # torchvulkan would run that on the CPU
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=fused or None)
    for batch in itertools.cycle(batches):
        with torch.set_grad_enabled(row.trains):
            result = run(*batch)
        if row.trains:
            result.backward()
            optimizer.step()
            optimizer.zero_grad()
        yield result.detach() if row.trains else result.cpu()
