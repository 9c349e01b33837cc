"""Trains a Gluon network on Fashion-MNIST. With a checkpoint, it goes on from there."""

import argparse
import gzip
from pathlib import Path
from typing import Any

import numpy as np
from mxnet import gluon
from mxnet.gluon import nn

from anydnn.mxnet import Model, Trainer

BATCH = 100


def read(folder: Path, part: str) -> tuple[Any, Any]:
    def contents(name: str, header: int) -> Any:
        data = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(data, np.uint8, offset=header).astype(np.float32)

    images = (contents("images-idx3", 16) - 73) / 90
    return images.reshape(-1, BATCH, 1, 28, 28), contents("labels-idx1", 8).reshape(-1, BATCH)


def make_network() -> Any:
    network = nn.HybridSequential()
    for channels in (8, 16):
        network.add(nn.Conv2D(channels, 5), nn.MaxPool2D(2), nn.BatchNorm(), nn.Activation("relu"))
    network.add(nn.Dense(128, "relu"), nn.Dense(10))
    network.initialize("xavier")
    return network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data set")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--checkpoint", metavar="PREFIX")
    parser.add_argument("--device")
    options = parser.parse_args()
    prefix, device = options.checkpoint, options.device
    images, labels = read(options.data, "train")

    resumes = prefix and Path(f"{prefix}.states").exists()
    if resumes:
        model = Model.load(f"{prefix}-symbol.json", f"{prefix}-0000.params", device=device)
    else:
        model = Model.from_block(make_network(), images[0], device=device)
    trainer = Trainer(model, gluon.loss.SoftmaxCrossEntropyLoss(), "sgd", {"momentum": 0.9})
    print(f"training on {model.device}")
    if resumes:
        trainer.load_states(f"{prefix}.states")
        print(f"resumed after {trainer.steps} steps")

    for epoch in range(trainer.steps // len(images), options.epochs):
        trainer.set_learning_rate(0.03 / (1 + 2 * epoch))
        for batch in np.random.permutation(len(images)):
            loss = trainer.step(images[batch], labels[batch])
        print(f"{trainer.steps} steps, loss {loss:.3f}")
        if prefix:
            model.export(prefix)
            trainer.save_states(f"{prefix}.states")

    images, labels = read(options.data, "t10k")
    predictions = [model(batch).argmax(1).numpy() for batch in images]
    print(f"test accuracy {np.mean(predictions == labels):.4f}")


if __name__ == "__main__":
    main()
