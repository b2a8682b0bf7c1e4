"""What a method is told and shown of a task."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor


@dataclass(frozen=True)
class TaskSpec:
    name: str
    index: int
    """Counts distinct tasks, in the order of their first arrival."""
    classes: int
    group: str | None


@dataclass(frozen=True)
class Examples:
    """On the run's device. `y` indexes the outputs that `forward` gives for the task."""

    x: Tensor
    y: Tensor

    def __len__(self) -> int:
        return len(self.y)

    def chunks(self, size: int = 512) -> Iterator["Examples"]:
        for start in range(0, len(self), size):
            yield Examples(self.x[start : start + size], self.y[start : start + size])


@dataclass(frozen=True)
class Task(TaskSpec):
    """A task while it is being learned. It has no test data."""

    train: Examples
    validation: Examples
    revisit: bool = False
    """Whether the task has been learned before, from other examples."""
    earlier: tuple["Task", ...] = ()
    """Empty, unless the method declares `sees_old_data`."""


@dataclass(frozen=True, slots=True)
class Batch:
    x: Tensor
    y: Tensor
    task: int
    rows: Tensor
    """Where its examples are in the task's `train`."""
    progress: Tensor
    """0 at an epoch's first batch, 1 at its last."""
    lr: Tensor

    def tensors(self) -> dict[str, Tensor]:
        return {name: getattr(self, name) for name in ("x", "y", "rows", "progress", "lr")}


class Score(NamedTuple):
    loss: float
    accuracy: float
