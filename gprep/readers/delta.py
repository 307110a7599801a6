"""Delta tables, whose log says which rows of their Parquet files are current."""

import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from gprep.errors import DataError
from gprep.optional import require
from gprep.readers.inputs import Input
from gprep.readers.listing import printable


def current_rows(folder: str, scratch: Path) -> Input:
    """The table's latest version, copied to one Parquet file in `scratch`, so that every pass reads the same rows."""
    deltalake, name = require("deltalake", "delta"), printable(folder)
    with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as copy:
        try:
            query = deltalake.QueryBuilder()
            # With several partitions, the order of the rows changes from run to run.
            query.execute("SET datafusion.execution.target_partitions = 1").read_all()
            query.register("source", deltalake.DeltaTable(Path(folder).resolve()))
            batches = pa.RecordBatchReader.from_stream(query.execute("SELECT * FROM source"))
            with batches, pq.ParquetWriter(copy, batches.schema) as writer:
                for batch in batches:
                    writer.write_batch(batch)
        except (deltalake.exceptions.DeltaError, pa.ArrowException, FileNotFoundError) as error:
            raise DataError(f"The Delta table {name} cannot be read: {str(error).strip().rstrip('.')}.") from error
    file = Input(copy.name, scratch)
    file.name = name
    return file
