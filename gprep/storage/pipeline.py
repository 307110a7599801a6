"""Running stages one after another, and publishing the last one's result or reusing an earlier run's."""

import os
import shutil
import uuid
import warnings
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from msgspec import structs

from gprep.engine.engine import Engine, Resources
from gprep.errors import DamagedError, DataError, GprepError, GprepWarning, UsageError, unknown
from gprep.progress import log
from gprep.storage.dataset import Dataset, PathLike
from gprep.storage.draft import Draft
from gprep.storage.integrity import check_sizes, damaged_files, foreign_files
from gprep.storage.manifest import File, Manifest, Step
from gprep.storage.manifest_io import MANIFEST, digest_of, write_manifest
from gprep.storage.root import Root
from gprep.storage.stage import Options, Source, Stage, Transform
from gprep.storage.workspace import flushing, publish, remove, workspace


def open_input(dataset: Dataset | PathLike, root: PathLike | None = None) -> Dataset:
    """The dataset itself, the one at a path, or the one fetched under a name."""
    return dataset if isinstance(dataset, Dataset) else Dataset(Root(root).locate(dataset))


def output_folder(out: PathLike) -> Path:
    """Publishing replaces the folder, which would leave a shell that is inside it nowhere."""
    folder = Path(out).expanduser().resolve()
    if Path.cwd().is_relative_to(folder):
        raise UsageError(f"The output {os.fspath(out)!r} is the current folder, or is above it. Name a new folder.")
    return folder


def engine_for(options: Resources, kind: type = Options) -> Engine:
    if stray := options.keys() - kind.__annotations__.keys():
        raise unknown("option", stray.pop(), kind.__annotations__)
    return Engine(options.get("threads"), options.get("memory"), options.get("scheduler"))


def produce(start: Dataset | Source, transforms: Sequence[Transform], options: Options) -> Dataset:
    """Run `start`, if it is a source, and then `transforms`. Only the last result is published."""
    pipeline = _Pipeline(start, transforms, options)
    dataset = None if pipeline.force else pipeline.finished(pipeline.target, -1)
    if dataset is not None:
        log.info("Reusing %s", dataset.path)
    elif isinstance(start, Source) and pipeline.needs_source() and (obtained := start.obtain()) is not start:
        return produce(obtained, transforms, options)
    else:
        dataset = pipeline.build()
    if isinstance(start, Source) and start.named and not transforms:
        pipeline.root.set_fetched(dataset.name, dataset.path)
    for step in dataset._manifest.steps[-len(pipeline.stages) :]:
        for message in step.warnings:
            warnings.warn(message, GprepWarning, stacklevel=3)
    return dataset


class _Pipeline:
    def __init__(self, start: Dataset | Source, transforms: Sequence[Transform], options: Options) -> None:
        self.engine = engine_for(options)
        self.root, self.force = Root(options.get("root")), options.get("force", False)
        self.input = start if isinstance(start, Dataset) else None
        self.repeatable = True
        if isinstance(start, Dataset):
            self.name, self.stages, key = start.name, list[Stage](transforms), start._manifest.checksum
        else:
            self.name, self.stages = start.dataset_name(), [start, *transforms]
            identity = start.identity()
            self.repeatable = identity is not None
            key = digest_of([self.name, uuid.uuid4().hex if identity is None else identity])
        self.keys = [key := digest_of([key, stage.name, stage.version, stage.params()]) for stage in self.stages]
        self.trusted: set[File] = set()
        out = options.get("out")
        self.elsewhere = out is not None
        self.target = self._in_root(-1) if out is None else output_folder(out)

    def finished(self, folder: Path, stage: int) -> Dataset | None:
        """The dataset in `folder`, if it is the result of that stage and has all its files."""
        with suppress(DataError):
            dataset = Dataset(folder)
            if dataset._manifest.key == self.keys[stage]:
                check_sizes(dataset)
                return dataset
        return None

    def needs_source(self) -> bool:
        """Whether no published result can be started from. Bad usage is found first, as a download may follow."""
        self._check_target()
        return self.force or all(self.finished(self._in_root(i), i) is None for i in range(len(self.stages) - 1))

    def build(self) -> Dataset:
        self._check_target()
        with workspace(self.target) as work, self.engine:
            if not self.force and (dataset := self.finished(self.target, -1)) is not None:
                log.info("Reusing %s", dataset.path)
                return dataset
            done, dataset = (0, self.input) if self.force else self._resume(work)
            for stage in range(done, len(self.stages)):
                try:
                    previous, dataset = dataset, self._run(stage, dataset, work)
                except UsageError:
                    self._keep(dataset, stage - 1, work)
                    raise
                if previous is not None and previous.path.parent == work:
                    remove(previous.path)
            assert dataset is not None
            self._check_target()
            publish(dataset.path, self.target)
        return Dataset(self.target)

    def _keep(self, dataset: Dataset | None, stage: int, work: Path) -> None:
        """Publish what is finished, so that a run with a corrected argument can start from it."""
        if dataset is not None and dataset.path.parent == work and self.repeatable:
            with suppress(GprepError), workspace(self._in_root(stage)):
                publish(dataset.path, self._in_root(stage))

    def _in_root(self, stage: int) -> Path:
        return self.root.result(self.name, self.stages[stage].name, self.keys[stage])

    def _check_target(self) -> None:
        """A folder that the user chose may be replaced only if it is empty or holds a dataset and nothing else."""
        target = self.target
        source = None if self.input is None else self.input.path
        if source and self.elsewhere and (source.is_relative_to(target) or target.is_relative_to(source)):
            raise UsageError(f"The output {target} overlaps the input. Datasets never change; choose another folder.")
        if self.elsewhere and (foreign := foreign_files(target)):
            raise UsageError(f"{target} is in the way: gprep did not write {foreign[0]}. Choose a new or empty folder.")

    def _resume(self, work: Path) -> tuple[int, Dataset | None]:
        """How many stages an earlier run has finished, and their result."""
        for stage in reversed(range(len(self.stages))):
            # What was left in the workspace was never synced, so a crash of the machine may have damaged it.
            left = self.finished(work / self.keys[stage], stage)
            if left is not None and not any(damaged_files(left, self.engine)):
                log.info("Continuing after %s", self.stages[stage].name)
                return stage + 1, left
            published = self.finished(self._in_root(stage), stage) if stage + 1 < len(self.stages) else None
            if published is not None:
                log.info("Starting from %s", published.path)
                self.input = published
                return stage + 1, published
        return 0, self.input

    def _run(self, index: int, dataset: Dataset | None, work: Path) -> Dataset:
        stage, folder = self.stages[index], work / self.keys[index]
        draft = Draft(work / "draft", work / "scratch")
        self.engine.scratch = draft.scratch
        try:
            for path in (draft.folder, draft.scratch):
                remove(path)
                path.mkdir()
            with flushing(draft.folder) if index + 1 == len(self.stages) else nullcontext():
                manifest = self._make(stage, dataset, draft, work)
            steps = (*(dataset._manifest.steps if dataset is not None else ()), _record(stage, draft))
            inputs = () if self.input is None else (*self.input._manifest.made_from, self.input._manifest.checksum)
            history = {"name": self.name, "key": self.keys[index], "steps": steps, "made_from": inputs}
            _seal(draft.folder, structs.replace(manifest, **history))
            remove(folder)
            draft.folder.rename(folder)
        finally:
            remove(draft.folder)
            remove(draft.scratch)
        return Dataset(folder)

    def _make(self, stage: Stage, dataset: Dataset | None, draft: Draft, work: Path) -> Manifest:
        if isinstance(stage, Source):
            manifest = stage.create(draft, self.engine)
            self.trusted.update(manifest.all_files())
            return manifest
        assert isinstance(stage, Transform) and dataset is not None
        check_sizes(dataset)
        manifest = stage.apply(dataset, draft, self.engine)
        kept = {file for file in manifest.all_files() if not (draft.folder / file.path).exists()}
        # A kept file keeps its digest, but a rewritten one gets a new digest, which would hide any damage.
        doubtful = [file for file in dataset._manifest.all_files() if file not in kept and file not in self.trusted]
        for problem in damaged_files(dataset, self.engine, doubtful):
            raise DamagedError(problem)
        self.trusted.update(set(manifest.all_files()) - kept)
        in_root = dataset.path.is_relative_to(self.root.path) or dataset.path.parent == self.target.parent
        link = dataset.path.parent == work or (in_root and not self.elsewhere)
        for file in kept:
            _take_over(dataset.path / file.path, draft.folder / file.path, link)
        return manifest


def _record(stage: Stage, draft: Draft) -> Step:
    params, notes = stage.params(), tuple(draft.warnings)
    return Step(name=stage.name, version=stage.version, params=params, report=draft.report, warnings=notes)


def _seal(folder: Path, manifest: Manifest) -> None:
    """Write the manifest, make its files read-only, and remove those that a stage needed only on the way."""
    write_manifest(folder, manifest)
    listed = {folder / MANIFEST, *(folder / file.path for file in manifest.all_files())}
    for path in sorted(folder.rglob("*"), reverse=True):
        if path in listed:
            if (mode := path.stat().st_mode) & 0o222:
                path.chmod(mode & 0o555)
        elif path.is_file() or not any(path.iterdir()):
            remove(path)


def _take_over(source: Path, target: Path, link: bool) -> None:
    """Hard-link a file that nobody is likely to change, where the file system allows; otherwise copy it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if link and not source.stat().st_mode & 0o222:
        with suppress(OSError):
            target.hardlink_to(source)
            return
    shutil.copyfile(source, target)
