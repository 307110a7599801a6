"""Train a small GIN on ogbg-molhiv with TensorFlow. Batches are padded, so no batch is traced anew.

Usage: python examples/molhiv_tensorflow.py "$(gprep prepare ogbg-molhiv)"
"""

import keras
import molhiv
import tensorflow as tf
from molhiv import WIDTH


def table(values):
    return tf.Variable(tf.random.normal((values, WIDTH), stddev=molhiv.EMBEDDING_SCALE))


def mlp():
    norm = keras.layers.LayerNormalization(epsilon=1e-5)
    return keras.Sequential([keras.Input((WIDTH,)), norm, keras.layers.Dense(WIDTH, "relu"), keras.layers.Dense(WIDTH)])


class Gin:
    def __init__(self):
        self.atoms, self.bonds = table(molhiv.ATOM_VALUES), table(molhiv.BOND_VALUES)
        self.layers = [mlp() for _ in range(molhiv.LAYERS)]
        self.head = keras.Sequential([keras.Input((WIDTH,)), keras.layers.Dense(1)])
        self.weights = [self.atoms, self.bonds, *(w for part in (*self.layers, self.head) for w in part.weights)]

    @tf.function
    def __call__(self, batch):
        h = tf.reduce_sum(tf.gather(self.atoms, batch.node["feat"] + molhiv.ATOM_OFFSETS), axis=1)
        bonds = tf.reduce_sum(tf.gather(self.bonds, batch.edge["feat"] + molhiv.BOND_OFFSETS), axis=1)
        sources, destinations = tf.unstack(batch.edge_index)
        for layer in self.layers:
            messages = tf.nn.relu(tf.gather(h, sources) + bonds)
            h += layer(h + tf.math.unsorted_segment_sum(messages, destinations, batch.num_nodes))
        return self.head(tf.math.unsorted_segment_mean(h, batch.batch, batch.num_graphs))


def main():
    options = molhiv.parse_options(__doc__)
    keras.utils.set_random_seed(options.seed)
    model = Gin()
    optimizer = keras.optimizers.Adam(molhiv.LEARNING_RATE)

    @tf.function
    def train_step(batch):
        with tf.GradientTape() as tape:
            losses = tf.nn.sigmoid_cross_entropy_with_logits(tf.cast(batch.graph["label"], tf.float32), model(batch))
            loss = tf.reduce_mean(losses[batch.graph_mask])
        optimizer.apply(tape.gradient(loss, model.weights), model.weights)
        return loss

    molhiv.fit(options, "tensorflow", train_step, model, pad=molhiv.PAD)


if __name__ == "__main__":
    main()
