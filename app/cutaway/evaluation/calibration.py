"""Making a decision's probabilities mean what they say, and measuring whether they do."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .decisions import log_total

FEWEST_CASES = 10
_BINS = 10
_FOLDS = 5
_PULL = 0.1  # towards no change, so that a few cases that are all right cannot give certainty
Logs = Sequence[Sequence[float]]


@dataclass(frozen=True, slots=True)
class Calibration:
    """A scale for the model's confidence, and an offset for its leaning to each choice."""

    scale: float
    offsets: Sequence[float]

    def apply(self, logs: Sequence[float]) -> list[float]:
        scores = [self.scale * value + offset for value, offset in zip(logs, self.offsets, strict=True)]
        whole = log_total(scores)
        return [math.exp(score - whole) for score in scores]

    @classmethod
    def fit(cls, logs: Logs, labels: Sequence[int]) -> Self:
        """Newton's method on the log loss, which is convex."""
        values = np.array(logs)
        right = np.eye(values.shape[1])[list(labels)]
        start = np.eye(values.shape[1] + 1)[0]

        def state(weights: np.ndarray) -> tuple[float, np.ndarray]:
            scores = weights[0] * values + weights[1:]
            scores -= np.logaddexp.reduce(scores, axis=1, keepdims=True)
            return -(scores * right).sum() + _PULL / 2 * ((weights - start) ** 2).sum(), np.exp(scores)

        weights = start
        for _ in range(100):
            loss, shares = state(weights)
            centred = values - (shares * values).sum(axis=1, keepdims=True)
            slope = np.append(((shares - right) * values).sum(), (shares - right).sum(axis=0)) + _PULL * (
                weights - start
            )
            curve = _PULL * np.eye(len(weights))
            curve[0, 0] += (shares * centred**2).sum()
            curve[0, 1:] = curve[1:, 0] = (shares * centred).sum(axis=0)
            curve[1:, 1:] += np.diag(shares.sum(axis=0)) - shares.T @ shares
            step = np.linalg.solve(curve, slope)
            while state(weights - step)[0] > loss + 1e-9:
                step /= 2
            weights = weights - step
            if abs(step).max() < 1e-8:
                break
        return cls(float(weights[0]), weights[1:].tolist())


def held_out(logs: Logs, labels: Sequence[int]) -> list[list[float]]:
    """Each case's probabilities, from a calibration that was fitted without it."""
    folds = np.random.default_rng(0).permutation(len(labels)) % _FOLDS
    fits = [
        Calibration.fit(np.array(logs)[folds != fold].tolist(), np.array(labels)[folds != fold].tolist())
        for fold in range(_FOLDS)
    ]
    return [fits[fold].apply(row) for row, fold in zip(logs, folds, strict=True)]


def calibration_error(confidences: Sequence[float], correct: Sequence[bool]) -> float:
    """The gap between confidence and accuracy, averaged over ten equal bins of confidence (ECE)."""
    gaps = [0.0] * _BINS
    for confidence, right in zip(confidences, correct, strict=True):
        gaps[min(int(confidence * _BINS), _BINS - 1)] += confidence - right
    return sum(map(abs, gaps)) / len(correct)


def quality(probabilities: Logs, labels: Sequence[int]) -> tuple[float, float]:
    """Accuracy and calibration error."""
    correct = [row.index(max(row)) == label for row, label in zip(probabilities, labels, strict=True)]
    return sum(correct) / len(correct), calibration_error([max(row) for row in probabilities], correct)


def interval(passed: int, total: int) -> tuple[float, float]:
    """Wilson's, at 95 %, which holds for few cases and at 0 or 100 %."""
    z = 1.96
    centre = passed + z * z / 2
    spread = z * math.sqrt(passed * (total - passed) / total + z * z / 4)
    return max((centre - spread) / (total + z * z), 0.0), min((centre + spread) / (total + z * z), 1.0)
