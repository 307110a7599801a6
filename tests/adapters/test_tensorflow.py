import numpy as np
import tensorflow as tf

import gprep
from tests.support.graphs import random_graphs


def test_padded_batches_trace_once_and_give_the_unpadded_result(tmp_path):
    @tf.function(autograph=False)
    def pooled(batch):
        rows = batch.node["feat"][:, 0] + tf.sparse.reduce_sum(batch.node["bag"], axis=1) + 1
        sent = tf.gather(rows, batch.edge_index[0])
        return tf.math.unsorted_segment_sum(sent, tf.gather(batch.batch, batch.edge_index[1]), batch.num_graphs)

    for batch in gprep.write(random_graphs(11), tmp_path / "out").batches(4, pad=True):
        expected = [
            (graph.node["feat"][:, 0] + graph.node["bag"].toarray().sum(axis=1) + 1)[graph.edge_index[0]].sum()
            for graph in batch.unbatch()
        ]
        result = pooled(gprep.convert(batch, "tensorflow")).numpy()
        np.testing.assert_allclose(result[batch.graph_mask], expected, atol=1e-4)
    assert pooled.experimental_get_tracing_count() == 1


def test_each_kind_of_attribute_gets_its_tensor_type():
    batch = gprep.convert(gprep.collate(random_graphs(3, num_nodes=2)), "tensorflow")
    assert isinstance(batch.node["bag"], tf.SparseTensor)
    assert isinstance(batch.graph["tokens"], tf.RaggedTensor)
    assert (batch.node["name"].dtype, batch.node["year"].dtype) == (tf.string, tf.int64)


def test_batches_feed_tf_data(tmp_path):
    batches = gprep.write(random_graphs(5, kinds=["dense"]), tmp_path / "out").batches(2, pad=True)
    signature = tf.nest.map_structure(tf.TensorSpec.from_tensor, gprep.convert(batches[0], "tensorflow"))
    stream = tf.data.Dataset.from_generator(
        lambda: (gprep.convert(batch, "tensorflow") for batch in batches), output_signature=signature
    )
    for batch, expected in zip(stream.prefetch(1), batches, strict=True):
        np.testing.assert_array_equal(batch.edge_index, expected.edge_index)
        np.testing.assert_array_equal(batch.node["feat"], expected.node["feat"])
