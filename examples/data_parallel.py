"""Data-parallel training. Run it with: mpiexec -n 2 python examples/data_parallel.py"""

from __future__ import annotations

import tinydnn
from tinydnn import Tensor, nn
from tinydnn import distributed as dist
from tinydnn.utils.data import DataLoader, DistributedSampler, TensorDataset


def main() -> None:
    dist.init_process_group()
    tinydnn.manual_seed(0)  # every rank makes the same data, and takes its share of it
    points = tinydnn.randn(8192, 2)
    dataset = TensorDataset(points, (points.prod(1) > 0).long())
    sampler = DistributedSampler(dataset)
    batches = DataLoader(dataset, batch_size=64, sampler=sampler)
    model = nn.parallel.DistributedDataParallel(
        nn.Sequential(nn.Linear(2, 64), nn.Hardswish(), nn.Linear(64, 2))
    )
    optimizer = tinydnn.optim.Adam(model.parameters(), lr=0.01)

    @tinydnn.compile
    def step(x: Tensor, y: Tensor) -> Tensor:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()  # which averages the ranks' gradients
        optimizer.step()
        return loss.detach()

    for epoch in range(6):
        sampler.set_epoch(epoch)
        loss = tinydnn.stack([step(x, y) for x, y in batches]).mean()
        dist.all_reduce(loss, dist.ReduceOp.AVG)
        if dist.get_rank() == 0:
            print(f"epoch {epoch + 1} on {dist.get_world_size()} ranks: loss {loss:.3f}")


if __name__ == "__main__":
    main()
