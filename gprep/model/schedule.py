"""Which graphs, seeds or links each rank sees at each step of an epoch."""

from dataclasses import dataclass

import numpy as np

from gprep.model.indexing import ceil_div, whole_number


@dataclass(frozen=True)
class Batching:
    """How an epoch's inputs are ordered, shared among the ranks and cut into batches."""

    batch_size: int
    shuffle: bool
    seed: int
    rank: int
    world_size: int
    drop_last: bool

    @classmethod
    def checked(
        cls, batch_size: int, *, shuffle: bool, seed: int, rank: int, world_size: int, drop_last: bool
    ) -> "Batching":
        """From a user's arguments."""
        batch_size, seed = whole_number("batch_size", batch_size, 1), whole_number("seed", seed, 0)
        world_size = whole_number("world_size", world_size, 1)
        return cls(batch_size, shuffle, seed, whole_number("rank", rank, 0, world_size - 1), world_size, drop_last)

    def order(self, ids: np.ndarray, epoch: int) -> np.ndarray:
        return np.random.default_rng([self.seed, epoch]).permutation(ids) if self.shuffle else ids

    def steps(self, count: int) -> int:
        """How many steps every rank takes over `count` inputs."""
        per_step = self.batch_size * self.world_size
        return count // per_step if self.drop_last else ceil_div(count, per_step)

    def assign(self, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """This rank's share of `order`, and the offsets of its batches in that share.

        Inputs go to the ranks in turn. A rank that would run out a step early keeps one input back for its last step;
        only if it has none to spare does it repeat one. With `drop_last`, every batch is full.
        """
        steps = self.steps(len(order))
        share = order[self.rank :: self.world_size][: steps * self.batch_size]
        if len(share) < steps:
            share = np.append(share, order[(self.rank + len(share) * self.world_size) % len(order)])
        offsets = np.minimum(np.arange(steps + 1) * self.batch_size, len(share))
        if steps and offsets[-2] == offsets[-1]:
            offsets[-2] -= 1
        return share, offsets
