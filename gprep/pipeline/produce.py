"""Running stages one after another, and publishing the last one's result or reusing an earlier run's."""

import shutil
import uuid
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import structs

from gprep.dataset.dataset import Dataset, snapshot_of
from gprep.engine.engine import Engine, Resources
from gprep.engine.release import releasing
from gprep.errors import DataError, GprepError, GprepWarning, UsageError, unknown
from gprep.format.categories import store_names
from gprep.format.draft import Draft
from gprep.format.integrity import check_sizes, damaged_files
from gprep.format.manifest import FEATURES, File, Manifest, Step
from gprep.format.manifest_io import MANIFEST, digest_of, write_manifest
from gprep.format.snapshot import PathLike, Snapshot
from gprep.pipeline.indexing import with_all_indexes, with_kept_indexes
from gprep.pipeline.opening import open_input
from gprep.pipeline.pull import local_copy
from gprep.pipeline.push import send
from gprep.pipeline.root import Origin, Root
from gprep.pipeline.sharding import forecast_for, resharded
from gprep.pipeline.stage import Options, Source, Stage, Transform
from gprep.pipeline.target import Target, check_apart, check_replaceable, output_folder
from gprep.pipeline.workspace import flushing, publish, remove, workspace
from gprep.progress import log
from gprep.spelling import spelt, warn
from gprep.storage.push import destination
from gprep.storage.urls import is_url


def engine_for(options: Resources, kind: type = Options) -> Engine:
    if stray := options.keys() - kind.__annotations__.keys():
        raise unknown("option", stray.pop(), kind.__annotations__)
    return Engine(options.get("threads"), options.get("memory"), options.get("scheduler"))


@releasing()
def produce(start: PathLike | Source, steps: Sequence[Transform], options: Options, keep: bool = False) -> Dataset:
    """Run `steps` on a dataset, or on what a source makes. Only the last result is published.

    With `keep`, `gprep clean` never takes it for an intermediate result.
    """
    if is_url(out := options.get("out")):
        remote = destination(str(out))
        built = produce(start, steps, options | {"out": None}, keep)
        send(snapshot_of(built), remote, options.get("force", False), options.get("memory"))
        return built
    copy = partial(local_copy, root=options.get("root"))
    first = start.with_paths(copy) if isinstance(start, Source) else open_input(start, options.get("root"))
    steps = [step.with_paths(copy) for step in steps]
    pipeline = _Pipeline(first, resharded(first, steps), options)
    result = pipeline.target.reuse()
    if result is None and isinstance(first, Source) and pipeline.needs_source():
        pipeline = _Pipeline(first.obtain(), resharded(first, steps), options)
        result = pipeline.target.reuse()
    try:
        result = result or pipeline.build()
    except Exception as error:
        # A warning often explains the error, as when a column that a later step needs was left out.
        for message in pipeline.warnings:
            try:
                warn(message)
            except GprepWarning:  # Warnings have been made errors, and one must not take the place of this.
                error.add_note(spelt(message))
        raise
    pipeline.root.set_latest(result.path)
    if keep and not pipeline.elsewhere:
        pipeline.root.keep(result.path)
    if isinstance(first, Source) and first.named:
        pipeline.root.set_origin(result.manifest, Origin.of(pipeline.keys[0], first.paths()))
        if not steps:
            pipeline.root.set_fetched(result.name, result.path)
    for message in _warnings_of(result, len(pipeline.stages)):
        warn(message)
    return Dataset(result)


class _Pipeline:
    """Each stage has a key, which covers all that its result depends on."""

    def __init__(self, start: Snapshot | Source, steps: Sequence[Transform], options: Options) -> None:
        self.engine, self.root = engine_for(options), Root(options.get("root"))
        self.input = start if isinstance(start, Snapshot) else None
        self.repeatable = True
        if isinstance(start, Snapshot):
            self.name, self.stages, key = start.name, list[Stage](steps), start.manifest.checksum
        else:
            self.name, self.stages = start.dataset_name(), [start, *steps]
            key = digest_of([self.name, self._or_unique(start.identity())])
        self.keys = []
        for stage in self.stages:
            inputs = self._or_unique(stage.inputs()) if isinstance(stage, Transform) else []
            key = digest_of([key, stage.name, stage.version, stage.params(), *inputs])
            self.keys.append(key)
        self.forecast = forecast_for(self.stages)
        self.trusted: set[File] = set()
        self.warnings: list[str] = []
        """Those of the stages so far, for a run that fails."""
        out = options.get("out")
        self.elsewhere = out is not None
        self.folder = self._in_root(-1) if out is None else output_folder(out)
        self.force = options.get("force", False)

    @property
    def target(self) -> Target[Snapshot]:
        return Target(self.folder, partial(self._finished, self.folder, -1), self._check_target, self.force)

    def needs_source(self) -> bool:
        """Whether no published result can be started from. Bad usage is found first, as a download may follow."""
        self._check_target()
        return self.force or all(self._finished(self._in_root(i), i) is None for i in range(len(self.stages) - 1))

    def build(self) -> Snapshot:
        self.target.fill(self._run_all)
        return Snapshot(self.folder)

    def _or_unique(self, identity: Any) -> Any:
        """Input that cannot be recognised again gets a key that no other run has."""
        if identity is not None:
            return identity
        self.repeatable = False
        return [uuid.uuid4().hex]

    def _finished(self, folder: Path, stage: int) -> Snapshot | None:
        """The dataset in `folder`, if it is the result of that stage and has all its files."""
        with suppress(DataError):
            snapshot = Snapshot(folder)
            if snapshot.manifest.key == self.keys[stage]:
                check_sizes(snapshot)
                return snapshot
        return None

    def _run_all(self, work: Path) -> Path:
        with self.engine:
            done, snapshot = (0, self.input) if self.force else self._resume(work)
            if snapshot is not None and done:
                self.warnings += _warnings_of(snapshot, done)
            for stage in range(done, len(self.stages)):
                try:
                    previous, snapshot = snapshot, self._run(stage, snapshot, work)
                except UsageError:
                    self._keep(snapshot, stage - 1, work)
                    raise
                if previous is not None and previous.path.parent == work:
                    remove(previous.path)
        assert snapshot is not None
        return snapshot.path

    def _keep(self, snapshot: Snapshot | None, stage: int, work: Path) -> None:
        """Publish what is finished, so that a run with a corrected argument can start from it."""
        if snapshot is not None and snapshot.path.parent == work and self.repeatable:
            with suppress(GprepError), workspace(self._in_root(stage)):
                publish(snapshot.path, self._in_root(stage))

    def _in_root(self, stage: int) -> Path:
        return self.root.result(self.name, self.stages[stage].name, self.keys[stage])

    def _check_target(self) -> None:
        if not self.elsewhere:
            return
        if self.input is not None:
            check_apart(self.folder, self.input.path)
        check_replaceable(self.folder)

    def _resume(self, work: Path) -> tuple[int, Snapshot | None]:
        """How many stages an earlier run has finished, and their result."""
        for stage in reversed(range(len(self.stages))):
            # What was left in the workspace was never synced, so a crash of the machine may have damaged it.
            left = self._finished(work / self.keys[stage], stage)
            if left is not None and not any(damaged_files(left, self.engine)):
                log.info("Continuing after %s", self.stages[stage].name)
                return stage + 1, left
            published = self._finished(self._in_root(stage), stage) if stage + 1 < len(self.stages) else None
            if published is not None:
                log.info("Starting from %s", published.path)
                self.input = published
                return stage + 1, published
        return 0, self.input

    def _run(self, index: int, snapshot: Snapshot | None, work: Path) -> Snapshot:
        stage, folder = self.stages[index], work / self.keys[index]
        draft = Draft(work / "draft", work / "scratch", self.forecast)
        self.engine.scratch = draft.scratch
        try:
            for path in (draft.folder, draft.scratch):
                remove(path)
                path.mkdir()
            # What an earlier stage writes in shards is likely to be published as it is.
            with flushing(draft.folder, "**/*.npy" if index + 1 == len(self.stages) else "shard-*/**/*.npy"):
                manifest = self._make(stage, snapshot, draft, work)
                if index + 1 == len(self.stages):
                    manifest = with_all_indexes(manifest, draft, self.engine)
            steps = (*(snapshot.manifest.steps if snapshot is not None else ()), _record(stage, draft))
            inputs = () if self.input is None else (*self.input.manifest.made_from, self.input.manifest.checksum)
            history = {"name": self.name, "key": self.keys[index], "steps": steps, "made_from": inputs}
            _seal(draft.folder, structs.replace(manifest, **history))
            remove(folder)
            draft.folder.rename(folder)
        finally:
            self.engine.close_generators()  # Their tasks may still be using the folders.
            self.warnings += draft.warnings
            remove(draft.folder)
            remove(draft.scratch)
        return Snapshot(folder)

    def _make(self, stage: Stage, snapshot: Snapshot | None, draft: Draft, work: Path) -> Manifest:
        if isinstance(stage, Source):
            manifest = store_names(stage.create(draft, self.engine), draft.folder)
            self.trusted.update(manifest.all_files())
            return manifest
        assert isinstance(stage, Transform) and snapshot is not None
        check_sizes(snapshot)
        for feature in sorted(snapshot.manifest.features.keys() - FEATURES.keys()):
            draft.warnings.append(f"The result lacks the feature {feature!r}, which only a later gprep can carry over.")
        inherited = [column.names for column in snapshot.manifest.columns() if column.names]
        manifest = structs.replace(stage.apply(snapshot, draft, self.engine), obsolete=())
        manifest = store_names(manifest, draft.folder, inherited)
        manifest = with_kept_indexes(manifest, snapshot.manifest.indexes, draft)
        kept = {file for file in manifest.all_files() if not (draft.folder / file.path).exists()}
        # A kept file keeps its digest, but a rewritten one gets a new digest, which would hide any damage.
        doubtful = [file for file in snapshot.manifest.all_files() if file not in kept and file not in self.trusted]
        if error := next(damaged_files(snapshot, self.engine, doubtful), None):
            raise error
        self.trusted.update(set(manifest.all_files()) - kept)
        in_root = snapshot.path.is_relative_to(self.root.path) or snapshot.path.parent == self.folder.parent
        link = snapshot.path.parent == work or (in_root and not self.elsewhere)
        for file in kept:
            _take_over(snapshot.path / file.path, draft.folder / file.path, link)
        return manifest


def _warnings_of(snapshot: Snapshot, stages: int) -> list[str]:
    """What the last so many stages that made a dataset warned of."""
    return [message for step in snapshot.manifest.steps[-stages:] for message in step.warnings]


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
