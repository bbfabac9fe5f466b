"""What a lesson yields."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class TrainingForecast:
    """What a lesson will take, from a few trial steps."""

    memory_bytes: int
    seconds: float
    steps_done: int  # in an earlier run, from which it goes on


@dataclass(frozen=True, slots=True, kw_only=True)
class TrainingStep:
    """Losses are nats for each of the assistant's tokens. Step 0 is before any training."""

    step: int
    loss: float | None
    held_out_loss: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    """A held-out question, answered without the adapter and with it."""

    question: str
    before: str
    after: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Trained:
    """The adapter is that of the step with the lowest held-out loss."""

    loss_before: float
    loss_after: float
    best_step: int
    peak_bytes: int
    step_seconds: float  # the mean
    comparisons: tuple[Comparison, ...]
