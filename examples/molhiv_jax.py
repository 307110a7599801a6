"""Train a small GIN on ogbg-molhiv with JAX. Batches are padded, so each function compiles once.

Usage: python examples/molhiv_jax.py "$(gprep prepare ogbg-molhiv)"
"""

import itertools

import jax
import jax.numpy as jnp
import molhiv
from jax.example_libraries import optimizers
from molhiv import WIDTH


def initial_params(seed):
    keys = (jax.random.fold_in(jax.random.key(seed), index) for index in itertools.count())

    def table(values):
        return jax.random.normal(next(keys), (values, WIDTH)) * molhiv.EMBEDDING_SCALE

    def linear(width):
        return jax.nn.initializers.glorot_uniform()(next(keys), (WIDTH, width)), jnp.zeros(width)

    return {
        "atoms": table(molhiv.ATOM_VALUES),
        "bonds": table(molhiv.BOND_VALUES),
        "layers": [((jnp.ones(WIDTH), jnp.zeros(WIDTH)), linear(WIDTH), linear(WIDTH)) for _ in range(molhiv.LAYERS)],
        "head": linear(1),
    }


@jax.jit
def gin(params, batch):
    def dense(layer, x):
        return x @ layer[0] + layer[1]

    h = params["atoms"][batch.node["feat"] + molhiv.ATOM_OFFSETS].sum(axis=1)
    bonds = params["bonds"][batch.edge["feat"] + molhiv.BOND_OFFSETS].sum(axis=1)
    sources, destinations = batch.edge_index
    for (scale, shift), first, second in params["layers"]:
        messages = jax.ops.segment_sum(jax.nn.relu(h[sources] + bonds), destinations, batch.num_nodes)
        h += dense(second, jax.nn.relu(dense(first, jax.nn.standardize(h + messages) * scale + shift)))
    sizes = jnp.maximum(jnp.diff(batch.ptr), 1)[:, None]
    return dense(params["head"], jax.ops.segment_sum(h, batch.batch, batch.num_graphs) / sizes)


def loss_of(params, batch):
    logits = gin(params, batch)
    return jnp.mean(jax.nn.softplus(logits) - logits * batch.graph["label"], where=batch.graph_mask[:, None])


def main():
    options = molhiv.parse_options(__doc__)
    start, update, params_of = optimizers.adam(molhiv.LEARNING_RATE)
    state, steps = start(initial_params(options.seed)), itertools.count()

    @jax.jit
    def advance(step, state, batch):
        loss, gradients = jax.value_and_grad(loss_of)(params_of(state), batch)
        return loss, update(step, gradients, state)

    def train_step(batch):
        nonlocal state
        loss, state = advance(next(steps), state, batch)
        return loss

    molhiv.fit(options, "jax", train_step, lambda batch: gin(params_of(state), batch), pad=molhiv.PAD)


if __name__ == "__main__":
    main()
