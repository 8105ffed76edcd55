"""Shows a run's progress on standard error, from its directory."""

from collections import deque
from pathlib import Path
from statistics import fmean
from typing import Self

from rich.console import Console

from magnon_verl.core.evaluation.showing import spelt_out
from magnon_verl.core.runs import RunDirectory, StepMetrics, Summary, Validation

_COMPONENT = "reward/component/"


class Progress:
    """A line for each step and each validation, under a spinner if there is a terminal."""

    def __init__(self, directory: Path) -> None:
        self._run = RunDirectory(directory)
        self._console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)
        self._status = self._console.status("Checking the tasks, and loading VeRL")
        self._step: int | None = None
        self._validated: dict[str, int] = {}
        self._resumed_after = -1
        self._durations: deque[float] = deque(maxlen=20)

    def __enter__(self) -> Self:
        self._status.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._status.stop()

    def update(self) -> None:
        """Show what has happened since the last call."""
        summary = self._run.summary()
        if self._step is None:
            self._begin()
        assert self._step is not None
        self._show_validation(summary, up_to=self._step)
        if summary.steps > self._step:
            for record in self._run.metrics():
                if record.step > self._step:
                    self._step = record.step
                    self._console.print(self._line(record, summary.max_steps))
                    self._show_validation(summary, up_to=record.step)
        doing = f"Step {self._step + 1} of {summary.max_steps}"
        self._status.update(doing if summary.validation else "Starting, and validating")

    def _begin(self) -> None:
        run = self._run.info()
        self._step = run.resumed_from.step if run.resumed_from else 0
        self._resumed_after = self._step if run.resumed_from else -1
        how = f"Resuming after step {self._step}" if run.resumed_from else "Training"
        self._console.print(
            f"{how}: {run.base_model.name} on the {run.device.upper()}. Log: {self._run.log_file}"
        )

    def _show_validation(self, summary: Summary, up_to: int) -> None:
        for name, history in {"held out": summary.validation, **summary.sets}.items():
            for entry in history:
                if self._validated.get(name, self._resumed_after) < entry.step <= up_to:
                    self._validated[name] = entry.step
                    self._console.print(f"{name}, after step {entry.step}: {_figures(entry)}")

    def _line(self, record: StepMetrics, max_steps: int) -> str:
        metrics = record.metrics
        self._durations.append(metrics.get("timing_s/step", 0) + metrics.get("timing_s/testing", 0))
        parts = [
            f"step {record.step:>{len(str(max_steps))}}/{max_steps}",
            f"pass {metrics.get('reward/pass_rate', 0):4.0%}",
            f"reward {metrics.get('reward/mean', 0):.2f}",
            *(
                f"{name.removeprefix(_COMPONENT)} {value:.2f}"
                for name, value in metrics.items()
                if name.startswith(_COMPONENT) and name.count("/") == 2
            ),
        ]
        if errors := metrics.get("reward/errors"):
            parts.append(f"errors {errors:.0f}")
        minutes, seconds = divmod(round(fmean(self._durations) * (max_steps - record.step)), 60)
        return "  ".join([*parts, f"{minutes // 60}:{minutes % 60:02}:{seconds:02} left"])


def conclusion(summary: Summary) -> str:
    """The figures before and after, and where the model is."""
    lines = [f"Stopped early. {summary.stopped_early}"] if summary.stopped_early else []
    titled = {f"Pass rate on {name}": history for name, history in summary.sets.items()}
    for title, history in ({"Held-out pass rate": summary.validation} | titled).items():
        if history:
            first, last = history[0], history[-1]
            before = f"after {first.step} steps" if first.step else "before"
            lines.append(f"{title} {before}: {_figures(first)}")
            lines.append(f"{title} after {last.step} steps: {_figures(last)}")
            lines += [_by_tag(name, first, last) for name in last.by_tag if name in first.by_tag]
    return "\n".join([*lines, f"Model: {summary.model}"])


def _by_tag(name: str, first: Validation, last: Validation) -> str:
    before, after = first.by_tag[name], last.by_tag[name]
    parts = [f"{key}: {before[key]:.0%} to {after[key]:.0%}" for key in after if key in before]
    return spelt_out(f"  by {name}: {'; '.join(parts)}")


def _figures(entry: Validation) -> str:
    reasons = ", ".join(f"{reason} {count}" for reason, count in entry.reasons.items())
    k = max(entry.pass_at_k, default=0)
    at_k = f", pass@{k} {entry.pass_at_k[k]:.1%}" if k else ""
    return f"{entry.pass_rate:.1%} of {entry.tasks} tasks{at_k} ({reasons})"
