"""The training loop: mlx-lm's LoRA layers on the quantised model, and a loss on the assistant's tokens alone."""

import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from statistics import fmean
from typing import Any

import mlx.core as mx
import mlx.nn as nn
from mlx.optimizers import Adam
from mlx.utils import tree_flatten, tree_map, tree_map_with_path
from mlx_lm.generate import generate_step
from mlx_lm.tuner.utils import linear_to_lora_layers

from .. import device
from ..errors import EngineError, ModelTooLargeError, TooLongError
from ..lesson import Lesson
from ..models import load, quantize
from ..models.forward import weight_bytes
from ..models.mlx_lm_compat import hooks, loading, patches
from ..text.prompt import Template
from ..text.reader import ReplyReader
from ..training_events import Comparison, Trained, TrainingForecast, TrainingStep
from ..units import format_bytes
from .batches import Encoded, ExampleEncoder, in_batches, learnt_in, size_of
from .checkpoints import BEST, Checkpoints
from .trials import FIRST_LENGTH, longest_fitting

LAYERS = 16  # the last ones. These and the next are mlx-lm's defaults
LORA = {"rank": 8, "scale": 20.0, "dropout": 0.0}
LEARNING_RATE = 1e-4
_EVALUATIONS = 20  # in a lesson, at most
_LEAST_STEPS_BETWEEN = 10
_COMPARED_TOKENS = 80

Batch = Sequence[Encoded]


class Trainer:
    """Owns the model, its adapter's weights and their optimiser."""

    def __init__(self, lesson: Lesson, folder: Path) -> None:
        self._lesson = lesson
        self._checkpoints = Checkpoints(lesson)
        self._vocabulary = load.read_vocabulary(folder)
        self._template = Template(self._vocabulary, loading.chat_template(self._vocabulary.tokenizer))
        encoder = ExampleEncoder(self._template, self._vocabulary)
        self._trained, self._held_out = (in_batches(list(map(encoder.encode, part))) for part in lesson.split())
        self._module, config = load.open_weights(folder)
        self._refuse_longer_than(load.trained_length(config), "the model can take")
        self._add_adapter()
        self._last_rows = patches.install_last_rows(self._module)
        self._optimiser = Adam(LEARNING_RATE)
        self._longest_whole: dict[int, int] = {}  # by its rows, the longest batch that the forecast found to fit
        state, self._record = self._checkpoints.latest()
        if state:
            self._restore(state)

    def _add_adapter(self) -> None:
        module = self._module
        if device.prefers_f32():
            quantize.expand(module)  # a CPU has no fast product with packed weights that can be differentiated
        if (size := weight_bytes(module)) > (memory := device.detect_device().memory_bytes):
            raise ModelTooLargeError(
                f"Training needs more than {format_bytes(size)}, and this machine can give {format_bytes(memory)}. "
                "Choose a smaller model."
            )
        mx.random.seed(0)
        module.freeze()
        linear_to_lora_layers(module, LAYERS, LORA)
        list(quantize.materialise(module))
        mx.clear_cache()

    def _restore(self, state: dict[str, mx.array]) -> None:
        def stored(part: str, shaped_like: Any) -> Any:
            return tree_map_with_path(lambda name, _: state[f"{part}.{name}"], shaped_like)

        self._module.update(stored("weights", self._module.trainable_parameters()))
        self._optimiser.init(self._module.trainable_parameters())
        self._optimiser.state.update(stored("optimiser", self._optimiser.state))

    def _refuse_longer_than(self, tokens: int, limit: str) -> None:
        long = [entry for batch in self._trained + self._held_out for entry in batch if len(entry.ids) > tokens]
        if long:
            named = ", ".join(f"{entry.example.label} ({len(entry.ids):,})" for entry in long[:5])
            more = f" and {len(long) - 5:,} more" if long[5:] else ""
            raise TooLongError(
                f"Examples of {tokens:,} tokens are the longest that {limit}. Shorten or leave out {named}{more}."
            )

    def _losses(self, batch: Batch) -> mx.array:
        """One for each of the assistant's tokens. Only their logits are computed, since those are most of the memory."""
        length = len(batch[-1].ids)
        inputs = mx.array([(entry.ids + [0] * length)[: length - 1] for entry in batch])
        places = tuple(row * (length - 1) + place - 1 for row, entry in enumerate(batch) for place in entry.learnt)
        targets = mx.array([entry.ids[place] for entry in batch for place in entry.learnt])
        if self._last_rows is None:
            logits = self._module(inputs).flatten(0, 1)[mx.array(places)]
        else:
            self._last_rows.pick(places)
            logits = self._module(inputs)[0]  # [learnt, vocabulary]
            self._last_rows.pick(())
        losses: mx.array = nn.losses.cross_entropy(logits.astype(mx.float32), targets)
        return losses

    def _parts(self, batch: Batch) -> list[Batch]:
        """A batch that does not fit in memory goes an example at a time."""
        fits = len(batch[-1].ids) <= self._longest_whole.get(len(batch), math.inf)
        return [batch] if fits else [[entry] for entry in batch]

    def _gradients(self, parts: Sequence[Batch]) -> tuple[mx.array, Any]:
        """The mean loss of a batch and its gradients, which are the same however it is divided."""
        self._module.train()
        learnt = sum(map(learnt_in, parts))
        share_of = nn.value_and_grad(self._module, lambda part: self._losses(part).sum() / learnt)
        total: Any = None
        for part in parts:
            with hooks.fused_recurrence():
                share = share_of(part)
            total = share if total is None else tree_map(mx.add, total, share)
            mx.eval(total)
        return total[0], total[1]

    def _held_out_loss(self) -> float:
        self._module.eval()
        total = sum(float(self._losses(part).sum()) for batch in self._held_out for part in self._parts(batch))
        return total / sum(map(learnt_in, self._held_out))

    def _batch_at(self, step: int) -> Batch:
        """Each pass over the examples has its own order, which a resumed lesson finds again."""
        epoch, place = divmod(step - 1, len(self._trained))
        return random.Random(epoch).sample(self._trained, len(self._trained))[place]

    def _steps_left(self) -> range:
        return range(len(self._record.losses) + 1, self._lesson.steps + 1)

    def _is_evaluated(self, step: int) -> bool:
        steps = self._lesson.steps
        return step == steps or step % max(steps // _EVALUATIONS, _LEAST_STEPS_BETWEEN) == 0

    # Forecasting

    def _trial_peak(self, batches: Sequence[Batch], length: int) -> int:
        """The memory of a step as large as any of these batches, which have as many rows each, cut to `length`."""
        rows = len(batches[0])
        longest = max((batch[-1] for batch in batches), key=lambda entry: len(entry.ids))
        learnt = math.ceil(max(map(learnt_in, batches)) / rows)
        row = replace(longest, ids=longest.ids[:length], learnt=list(range(1, length))[-learnt:])
        mx.reset_peak_memory()
        self._gradients([[row] * rows])
        return mx.get_peak_memory()

    def _fit_in_memory(self) -> int:
        """Refuse examples that do not fit, and note the batches that must be divided. Gives the peak of a step."""
        batches: list[Batch] = [*self._trained, *self._held_out]
        copies = 1 if self._record.losses else 3  # a sum of gradients, and the optimiser's two if they are to come
        reserved = copies * sum(array.nbytes for array in self._weights().values())
        resting = mx.get_active_memory()
        memory = device.detect_device().memory_bytes
        spare = memory - resting - reserved
        costs: list[int] = []

        def fitting(alike: Sequence[Batch]) -> int:
            def cost(length: int) -> int:
                costs.append(self._trial_peak(alike, length) - resting)
                return costs[-1]

            return longest_fitting(cost, max(len(batch[-1].ids) for batch in alike), spare)

        if spare <= 0 or not (longest := fitting([[entry] for batch in batches for entry in batch])):
            raise ModelTooLargeError(
                f"Training on even {FIRST_LENGTH} tokens needs more than the {format_bytes(memory)} "
                "that this machine can give. Choose a smaller model."
            )
        self._refuse_longer_than(longest, "this machine's memory can train on")
        for rows in sorted({len(batch) for batch in batches} - {1}):
            can_start = rows * costs[0] <= spare
            self._longest_whole[rows] = (
                fitting([batch for batch in batches if len(batch) == rows]) if can_start else 0
            )
        return resting + reserved + max(cost for cost in costs if cost <= spare)

    def forecast(self) -> TrainingForecast:
        peak = self._fit_in_memory()
        usual = sorted(self._trained, key=size_of)[len(self._trained) // 2]
        started = time.perf_counter()
        self._gradients(self._parts(usual))
        training = (time.perf_counter() - started) / size_of(usual)
        self._module.eval()
        started = time.perf_counter()
        for part in self._parts(usual):
            mx.eval(self._losses(part))
        evaluation = (time.perf_counter() - started) / size_of(usual) * sum(map(size_of, self._held_out))
        steps = self._steps_left()
        evaluations = sum(map(self._is_evaluated, steps)) + (not self._record.held_out)
        return TrainingForecast(
            memory_bytes=peak,
            seconds=training * sum(size_of(self._batch_at(step)) for step in steps) + evaluations * evaluation,
            steps_done=len(self._record.losses),
        )

    # Training

    def _weights(self) -> dict[str, mx.array]:
        return dict(tree_flatten(self._module.trainable_parameters()))

    def _save(self) -> None:
        state = {"weights": self._module.trainable_parameters(), "optimiser": self._optimiser.state}
        self._checkpoints.save_latest(dict(tree_flatten(state)), self._record)

    def _evaluate(self) -> float:
        step = len(self._record.losses)
        self._record.held_out.append((step, loss := self._held_out_loss()))
        if self._record.best[0] == step:
            self._checkpoints.save_best(self._weights())
        if step:
            self._save()
        return loss

    def _step(self, batch: Batch) -> float:
        loss, gradients = self._gradients(self._parts(batch))
        self._optimiser.update(self._module, gradients)
        mx.eval(loss, self._module.trainable_parameters(), self._optimiser.state)
        if not math.isfinite(float(loss)):
            raise EngineError(
                "The loss is no longer a number, so training has stopped. The best adapter so far is kept."
            )
        return float(loss)

    def _history(self) -> Iterator[TrainingStep]:
        held_out = dict(self._record.held_out)
        for step, loss in enumerate([None, *self._record.losses]):
            yield TrainingStep(step=step, loss=loss, held_out_loss=held_out.get(step))

    def train(self, stopped: Callable[[], bool]) -> Iterator[TrainingStep | Trained]:
        settings = {
            "fine_tune_type": "lora",
            "num_layers": min(LAYERS, len(self._module.layers)),
            "lora_parameters": LORA,
        }
        self._checkpoints.begin(settings, sum(array.nbytes for array in self._weights().values()))
        mx.reset_peak_memory()
        if not self._record.held_out:
            self._evaluate()
        yield from self._history()
        times: list[float] = []
        for step in self._steps_left():
            if stopped():
                if times:
                    self._save()
                return
            started = time.perf_counter()
            self._record.losses.append(loss := self._step(self._batch_at(step)))
            times.append(time.perf_counter() - started)
            yield TrainingStep(
                step=step, loss=loss, held_out_loss=self._evaluate() if self._is_evaluated(step) else None
            )
        yield Trained(
            loss_before=self._record.held_out[0][1],
            loss_after=self._record.best[1],
            best_step=self._record.best[0],
            peak_bytes=mx.get_peak_memory(),
            step_seconds=fmean(times or [0]),
            comparisons=self._compare(stopped),
        )

    # Comparing

    def _question(self, entry: Encoded) -> str:
        request = entry.example.request
        return self._vocabulary.decode(entry.ids[: entry.prompt]) if request.raw else request.messages[-2].content

    def _answer(self, entry: Encoded) -> str:
        prompt = entry.ids[: entry.prompt]
        reader = ReplyReader(self._vocabulary, self._template, entry.example.request, prompt[-8:], False)
        tokens = (token for token, _ in generate_step(mx.array(prompt), self._module, max_tokens=_COMPARED_TOKENS))
        written = takewhile(lambda token: token not in self._vocabulary.end_tokens, tokens)
        return "".join(reader.add(token)[1] for token in written) + reader.sorter.finish()[1]

    def _compare(self, stopped: Callable[[], bool]) -> tuple[Comparison, ...]:
        asked = [entry for batch in self._held_out for entry in batch][: self._lesson.compared]
        self._module.eval().load_weights(str(self._checkpoints.folder / BEST), strict=False)
        afters = [self._answer(entry) for entry in asked if not stopped()]
        self._module.update(tree_map(mx.zeros_like, self._module.trainable_parameters()))
        return tuple(
            Comparison(question=self._question(entry), before=self._answer(entry), after=after)
            for entry, after in zip(asked, afters, strict=False)
            if not stopped()
        )
