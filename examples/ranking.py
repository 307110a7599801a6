"""Ranking metrics for the link examples: where each held-out link comes among its own negatives."""

import torch


@torch.no_grad()
def ranks(loader, scorers, edge_type=None):
    """For each of `scorers`, which give a score for every pair of a batch: each link's rank, from 1.

    Ties are broken at random, so a score that is the same for a link and all its negatives comes out at chance.
    """
    found = {name: [] for name in scorers}
    for batch in loader:
        count = len((batch if edge_type is None else batch[edge_type]).input_id)
        for name, score in scorers.items():
            scores = score(batch)
            links, negatives = scores[:count, None], scores[count:].view(count, -1)
            better, tied = (negatives > links).sum(1), (negatives == links).sum(1)
            found[name].append(1 + better + (torch.rand(count) * (tied + 1)).floor())
    return {name: torch.cat(each) for name, each in found.items()}


def report(found, negatives):
    """Print a row for each score, below what a random order would get."""
    print(f"{'Score':<24}{'MRR':>8}{'Hits@10':>9}{'NDCG@10':>9}")
    for name, each in ({"Chance": torch.arange(1.0, negatives + 2)} | found).items():
        mrr, hits, ndcg = (
            values.mean() for values in (1 / each, (each <= 10).float(), (each <= 10) / (each + 1).log2())
        )
        print(f"{name:<24}{mrr:>8.3f}{hits:>9.3f}{ndcg:>9.3f}")
