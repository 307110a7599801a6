"""What the three molhiv examples share: the data and the scoring, and the sizes of the small model.

PyG trains OGB's baseline. JAX and TensorFlow train a small GIN with edge features: each layer adds
MLP(LayerNorm(h + sum of relu(neighbour + bond))) to a node's state `h`, and a molecule's logit is a linear function of
the mean state of its atoms.
"""

import argparse

import numpy as np

import gprep

LAYERS, WIDTH = 3, 64
BATCH_SIZE, LEARNING_RATE = 32, 1e-3
# Each integer feature gets its own range of an embedding table, and a row's embeddings are added up.
ATOM_OFFSETS, ATOM_VALUES = np.arange(9, dtype=np.int32) * 128, 9 * 128
BOND_OFFSETS, BOND_VALUES = np.arange(3, dtype=np.int32) * 8, 3 * 8
EMBEDDING_SCALE = 0.1
# Nodes and edges in a padded batch: about 1.7 times the average. `pad=True` fits any batch, but wastes more.
PAD = (1408, 3072)


def parse_options(description, epochs=5):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=gprep.open, help="the path that `gprep prepare ogbg-molhiv` prints")
    parser.add_argument("--epochs", type=int, default=epochs)
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def fit(options, framework, train_step, predict, pad=False):
    """Train, and after each epoch print the best validation score so far, with that epoch's test score.

    `train_step` takes a batch of `framework` and returns the loss. `predict` returns a logit for each of its graphs.
    """
    dataset = options.dataset
    evaluator = dataset.evaluator()

    def batches(split, epoch=None):
        # Shuffling also spreads the large molecules evenly, so that less padding will do.
        return dataset.batches(BATCH_SIZE, split, shuffle=True, seed=options.seed, epoch=epoch, pad=pad)

    def score(split):
        labels, logits = [], []
        for batch in batches(split, epoch=0):
            real = batch.graph_mask if pad else slice(None)
            labels.append(batch.graph["label"][real])
            logits.append(np.asarray(predict(gprep.convert(batch, framework)))[real])
        return evaluator.eval({"y_true": np.concatenate(labels), "y_pred": np.concatenate(logits)})["rocauc"]

    best = test = -np.inf
    for epoch in range(options.epochs):
        losses = [float(train_step(gprep.convert(batch, framework))) for batch in batches("train")]
        if (valid := score("valid")) > best:
            best, test = valid, score("test")
        scores = f"valid ROC-AUC {valid:.4f}; best valid {best:.4f}, its test {test:.4f}"
        print(f"epoch {epoch}: loss {np.mean(losses):.4f}, {scores}", flush=True)
    print(f"best valid ROC-AUC {best:.4f}, test ROC-AUC {test:.4f}")
