"""Turns what a run directory records into assets and lineage."""

import hashlib
import json
import logging
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from urllib.parse import quote

from magnon_verl.core.hooks import Checkpoint, RunDirectory, RunEnd, RunInfo
from magnon_verl.mouseion.registry.hashing import Content, hash_file, hash_folder
from magnon_verl.mouseion.registry.store import (
    Asset,
    AssetKind,
    Attributes,
    Graph,
    Node,
    State,
    Store,
)

log = logging.getLogger(__name__)

_URL_CREDENTIALS = re.compile(r'(?<=://)[^/@\s"]+@')


@dataclass
class _Attempt:
    run: RunInfo
    saved: list[Checkpoint] = field(default_factory=list)
    end: RunEnd | None = None


def register(path: Path, store: Store) -> list[Asset]:
    """Register all of a run so far. Repeating it is safe, and hashes only what is new."""
    directory = RunDirectory(path)
    graph = _Registration(directory, store).graph
    store.save(graph)
    return list(graph.assets.values())


class _Registration:
    """Hashing takes long, so the whole graph is built before the store is locked."""

    def __init__(self, directory: RunDirectory, store: Store) -> None:
        self.graph = Graph()
        self._directory, self._store = directory, store
        self._run_id = directory.info().run_id
        self._known = {asset.id: asset for asset in store.assets(self._run_id)}
        self._inputs: dict[object, str] = {}
        self._history_end = 0
        self._attempts: list[_Attempt] = []
        self._deleted: set[tuple[int, int]] = set()
        for event in directory.events():
            if event.run:
                self._attempts.append(_Attempt(event.run))
            elif event.end and self._attempts:
                self._attempts[-1].end = event.end
            elif event.checkpoint and event.kind == "checkpoint_deleted":
                self._deleted.add((event.checkpoint.attempt, event.checkpoint.step))
            elif event.checkpoint and self._attempts:
                self._attempts[-1].saved.append(event.checkpoint)
        try:
            owner = directory.run_file.owner()
        except KeyError:
            owner = f"uid-{directory.run_file.stat().st_uid}"
        self._user = self._node(f"user/{_safe(owner)}", "agent", type="Person", label=owner)
        for attempt in self._attempts:
            self._add_attempt(attempt)

    def _add_attempt(self, attempt: _Attempt) -> None:
        run, end = attempt.run, attempt.end
        activity = self._add_activity(attempt)
        weights = self._add_base_model(run)
        inputs = [weights, *self._add_data(run)]
        if resumed := run.resumed_from:
            weights = self._id(resumed.attempt, f"checkpoint-{resumed.step}")
            if weights not in self.graph.nodes:
                self._add_checkpoint(resumed)
            inputs.append(weights)
        self.graph.edges += [(activity, "usage", id) for id in inputs]
        step = resumed.step if resumed else 0
        for checkpoint in attempt.saved:
            id, step = self._add_checkpoint(checkpoint), checkpoint.step
            origins = [weights, *([self._add_history(run, step)] if step else [])]
            self.graph.edges += [(id, "generation", activity)]
            self.graph.edges += [(id, "derivation", origin) for origin in origins]
            weights = id
        if end and end.steps > step:
            self._add_history(run, end.steps)
        if end and end.status == "succeeded" and (model := self._add_model(attempt, end)):
            self.graph.edges += [(model, "generation", activity), (model, "derivation", weights)]

    def _add_activity(self, attempt: _Attempt) -> str:
        run, end = attempt.run, attempt.end
        unended = "unfinished" if attempt is self._attempts[-1] else "killed"
        activity = self._node(
            self._id(run.attempt),
            "activity",
            label=f"{run.recipe_name}, attempt {run.attempt}",
            status=end.status if end else unended,
            device=run.device,
            started=run.started.isoformat(),
            **({"ended": end.ended.isoformat()} if end else {}),
        )
        settings = _URL_CREDENTIALS.sub("", json.dumps(run.recipe, sort_keys=True))
        recipe = self._node(
            f"recipe/{_safe(run.recipe_name)}/{_digest(settings)}",
            "entity",
            type="Plan",
            label=f"recipe {run.recipe_name}",
            settings=settings,
        )
        self.graph.edges += [(activity, "plan", recipe), (recipe, "attribution", self._user)]
        agents = [self._user]
        programs = {f"reward {name}": versions for name, versions in run.rewards.items()}
        for label, versions in {"trainer": run.packages, **programs}.items():
            listed = [f"{name} {version}" for name, version in sorted(versions.items())]
            id = f"{_safe(label.replace(' ', '-'))}/{_digest(repr(listed))}"
            agents.append(
                self._node(id, "agent", type="SoftwareAgent", label=label, version=listed)
            )
        self.graph.edges += [(activity, "association", agent) for agent in agents]
        return activity

    def _add_base_model(self, run: RunInfo) -> str:
        model = run.base_model
        id = self._inputs.setdefault(
            (model.name, model.revision), self._id(run.attempt, "base-model")
        )
        if id in self.graph.nodes:
            return id
        facts = {"label": model.name, **({"revision": model.revision} if model.revision else {})}
        asset = self._asset(id, "base_model", run.attempt, None, model.path, "present", facts)
        publisher = self._user
        if model.revision and "/" in model.name:
            name = model.name.partition("/")[0]
            publisher = self._node(f"hub/{_safe(name)}", "agent", type="Organization", label=name)
        self.graph.edges.append((id, "attribution", publisher))
        if id not in self._known and (origin := self._origin_of(asset)):
            self.graph.edges.append((id, "derivation", origin.id))
        return id

    def _origin_of(self, base_model: Asset) -> Asset | None:
        """The weights of another run that this one starts from, known by their files' hashes."""
        own = _weights_files(base_model)
        for asset in reversed(self._store.assets() if own else []):
            trained = asset.kind in ("checkpoint", "model") and asset.run_id != self._run_id
            if trained and own <= _weights_files(asset):
                return asset
        return None

    def _add_data(self, run: RunInfo) -> list[str]:
        ids = []
        for data in run.data:
            fresh = self._id(run.attempt, f"{data.split}-data")
            ids.append(id := self._inputs.setdefault((data.split, data.sha256), fresh))
            if id == fresh:
                path = self._directory.data_folder / data.path.name
                source = _URL_CREDENTIALS.sub("", data.source)
                facts: Attributes = {
                    "label": f"{data.split}-data",
                    "source": source,
                    "rows": data.rows,
                }
                measure = partial(_recorded, data.sha256, path)
                self._asset(id, "dataset", run.attempt, None, path, "present", facts, measure)
                self.graph.edges.append((id, "attribution", self._user))
        return ids

    def _add_checkpoint(self, checkpoint: Checkpoint) -> str:
        attempt, step = checkpoint.attempt, checkpoint.step
        id = self._id(attempt, f"checkpoint-{step}")
        path = self._directory.checkpoints_folder / checkpoint.path.name
        gone = (attempt, step) in self._deleted or self._abandoned(attempt, step)

        def measure() -> Content | None:
            content = hash_folder(path)
            # Retention may have begun on the folder of a live run meanwhile.
            kept = {(kept.attempt, kept.step) for kept in self._directory.checkpoints()}
            return content if (attempt, step) in kept else None

        facts = {"label": f"checkpoint {step}", "saved": checkpoint.saved.isoformat()}
        state: State = "deleted" if gone else "present"
        return self._asset(id, "checkpoint", attempt, step, path, state, facts, measure).id

    def _add_history(self, run: RunInfo, step: int) -> str:
        """`rewards.jsonl` up to a step. That part of it stays as it is while the file grows."""
        id, path = self._id(run.attempt, f"rewards-{step}"), self._directory.rewards_file

        def measure() -> Content:
            with path.open("rb") as lines:
                lines.seek(self._history_end)
                while (line := lines.readline()).endswith(b"\n") and _step_of(line) <= step:
                    self._history_end += len(line)
            return hash_file(path, self._history_end)

        state: State = "set_aside" if self._abandoned(run.attempt, step) else "present"
        facts = {"label": f"rewards to step {step}"}
        asset = self._asset(id, "reward_history", run.attempt, step, path, state, facts, measure)
        if state == "present" and asset.content:
            self._history_end = asset.content.size
        self.graph.edges.append((id, "generation", self._id(run.attempt)))
        return id

    def _add_model(self, attempt: _Attempt, end: RunEnd) -> str | None:
        """The final Hugging Face folder, unless it is part of a checkpoint."""
        id, latest = self._id(attempt.run.attempt, "model"), attempt is self._attempts[-1]
        path = self._directory.summary().model if latest else None
        if path and path.is_relative_to(attempt.run.directory):
            path = self._directory.path / path.relative_to(attempt.run.directory)
        if not path and id in self._known:
            path = self._known[id].path
        if not path or path.is_relative_to(self._directory.checkpoints_folder):
            return None
        state: State = "present" if latest else "set_aside"
        facts = {"label": f"model at step {end.steps}"}
        return self._asset(id, "model", attempt.run.attempt, end.steps, path, state, facts).id

    def _abandoned(self, attempt: int, step: int) -> bool:
        """Whether a later attempt went back to before this step."""
        return any(
            later.run.attempt > attempt
            and (later.run.resumed_from is None or later.run.resumed_from.step < step)
            for later in self._attempts
        )

    def _asset(
        self,
        id: str,
        kind: AssetKind,
        attempt: int,
        step: int | None,
        path: Path,
        state: State,
        facts: Attributes,
        measure: Callable[[], Content | None] | None = None,
    ) -> Asset:
        content = self._known[id].content if id in self._known else None
        if content is None and state == "present":
            try:
                content = measure() if measure else hash_folder(path)
            except OSError as error:
                log.warning("The asset %s is registered without a hash: %s", id, error)
        directory = self._directory.path
        asset = Asset(id, kind, self._run_id, directory, attempt, step, path, state, content)
        self.graph.nodes[id], self.graph.assets[id] = Node("entity", facts), asset
        return asset

    def _node(self, id: str, element: str, **attributes: str | list[str]) -> str:
        self.graph.nodes[id] = Node(element, attributes)
        return id

    def _id(self, attempt: int, *name: str) -> str:
        return "/".join([_safe(self._run_id), f"attempt-{attempt}", *name])


def _recorded(sha256: str, path: Path) -> Content:
    """The run's own hash of its data is the truth, whatever has happened to the file since."""
    return Content(sha256, path.stat().st_size if path.is_file() else 0)


def _weights_files(asset: Asset) -> set[str]:
    hashes = asset.content.files if asset.content else {}
    return {sha256 for name, sha256 in hashes.items() if name.endswith((".safetensors", ".bin"))}


def _step_of(line: bytes) -> int:
    try:
        return int(json.loads(line)["step"])
    except (ValueError, KeyError, TypeError):
        return 0


def _safe(name: str) -> str:
    return quote(name, safe="")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
