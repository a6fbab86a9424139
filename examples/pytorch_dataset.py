"""TFRecord files as a PyTorch IterableDataset, with each record going to one worker.

python examples/pytorch_dataset.py 'examples/data/*.tfrecord'
"""

import sys

import ml_dtypes
import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

import shapewire as sw


class Examples(IterableDataset):
    def __init__(self, client, files, features, batch_size):
        self.client, self.files, self.features, self.batch_size = (
            client,
            files,
            features,
            batch_size,
        )

    def __iter__(self):
        worker = get_worker_info()
        shard = (worker.id, worker.num_workers) if worker else None
        for batch in self.client.read_examples(
            self.files, self.features, self.batch_size, shard=shard
        ):
            yield {name: to_torch(array) for name, array in batch.items()}


def to_torch(array):
    if array.dtype == ml_dtypes.bfloat16:  # PyTorch has the type, but cannot take it from NumPy.
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


if __name__ == "__main__":
    features = {"id": sw.Feature("s64[]"), "embedding": sw.Feature("bf16[4]", "tensor_proto")}
    with sw.connect() as client:
        dataset = Examples(client, sys.argv[1], features, batch_size=4)
        # gRPC does not survive fork reliably. Spawned workers share this client's server.
        loader = DataLoader(
            dataset, batch_size=None, num_workers=2, multiprocessing_context="spawn"
        )
        for batch in loader:
            print(batch["id"].tolist(), batch["embedding"].dtype, batch["embedding"][:, 0].tolist())
