"""Trains a small classifier on a TFDS folder of images and labels. It needs only torch.

python examples/train_classifier.py examples/data/shapes
python examples/train_classifier.py shapes --server 127.0.0.1:50051
"""

import argparse

import torch
from torch import nn

import shapewire as sw
from shapewire.torch import Batches

SIZE = (24, 24)
TRAINING = sw.Image(SIZE, channels=3, fit="random_crop", scale=(0.7, 1), flip=True)
EVALUATION = sw.Image(SIZE, channels=3, fit="center_crop", scale=0.875)


def network(classes):
    def block(inputs, outputs):
        return [nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU()]

    return nn.Sequential(*block(3, 16), *block(16, 32), nn.Flatten(), nn.LazyLinear(classes))


def pixels_of(batch):
    return batch["image"].permute(0, 3, 1, 2) / 255


def train(training, test, epochs):
    model = network(len(training.label_names["label"]))
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    # shapewire's own threads, or a server's, do the decoding. So no DataLoader is needed.
    batches = Batches(training.decode({"image": TRAINING}), batch_size=16, seed=0)
    for epoch in range(epochs):
        for batch in batches:
            loss = nn.functional.cross_entropy(model(pixels_of(batch)), batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: loss {loss.item():.4f}")
    model.eval()
    right = sum(
        (model(pixels_of(batch)).argmax(1) == batch["label"]).sum().item()
        for batch in Batches(test.decode({"image": EVALUATION}), batch_size=64)
    )
    print(f"accuracy: {right / len(test):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="with --server, one under its --data-root")
    parser.add_argument("--server", metavar="ADDRESS")
    parser.add_argument("--epochs", type=int, default=5)
    options = parser.parse_args()
    torch.manual_seed(0)
    source = sw.ServerFile(options.folder) if options.server else options.folder
    with sw.connect(options.server) as client:
        splits = (client.dataset(source, ["image", "label"], split) for split in ("train", "test"))
        train(*splits, options.epochs)
