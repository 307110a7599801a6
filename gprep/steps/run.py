"""Running one step on a dataset."""

from gprep.storage.dataset import Dataset, PathLike
from gprep.storage.pipeline import open_input, produce
from gprep.storage.stage import Options, Transform


def run_step(dataset: Dataset | PathLike, step: Transform, options: Options) -> Dataset:
    return produce(open_input(dataset, options.get("root")), [step], options)
