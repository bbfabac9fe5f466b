"""The one loop that writes every reply: schedule a batch, run one pass, read once, retire what has ended."""

from collections.abc import Iterator
from contextlib import contextmanager

import mlx.core as mx

from ..cache.admission import Admission, wait_until
from ..cache.kv_cache import feed_together
from ..jobs.steps import Steps, until_stopped
from .sampling import Draft, Draw, enqueue
from .sequence import Sequence, Status

MOST_ROWS = 16  # a wider pass gains little, and keeps Stop and the person waiting


@contextmanager
def _contained(sequence: Sequence) -> Iterator[None]:
    """An error ends this sequence, and no other in its batch."""
    try:
        yield
    except Exception as error:
        sequence.fail(error)


class Loop:
    """Owns the sequences that are being written. Each job steps it in its own turns, and others ride along."""

    def __init__(self) -> None:
        self._sequences: list[Sequence] = []  # the one that has waited longest for a pass first

    def run(self, admission: Admission, own: list[Sequence]) -> Steps:
        """The steps of one job, until its sequences have ended or it is stopped."""
        job = own[0].job
        self._sequences += own
        try:
            while not job.stopped and (going := _going(own)):
                for sequence in going:
                    sequence.prepare()
                if reader := next(
                    (one for one in going if one.status is Status.PREFILL and one.lease.nbytes), None
                ):
                    yield from reader.catch_up()
                elif leader := next(
                    (one for one in going if one.status is Status.DECODE and one.lease.nbytes), None
                ):
                    yield from self._step(admission, leader)
                    yield None  # here, where no batch keeps the caches of those that have ended in memory
                else:
                    yield from until_stopped(wait_until(lambda: _can_go_on(own)), job)
            if error := next((sequence.error for sequence in own if sequence.error), None):
                raise error
        finally:
            self._retire(own)

    def _step(self, admission: Admission, leader: Sequence) -> Steps:
        batch = self._schedule(leader)
        speculates = batch == [leader] and not leader.job.paused
        leader.drafter.start_clock()
        draft = (yield from leader.propose()) if speculates and leader.draw is None else []
        if speculates and (leader.job.stopped or not leader.lease.nbytes):
            return
        try:
            if len(draft):
                _verify(leader, draft)
            else:
                wants_draft = speculates and leader.drafter.is_promising()
                # A pass that is left running is paid for by whoever steps next, and that must not be the person.
                _decode(
                    batch, runs_ahead=not (wants_draft or admission.gives_way(leader.lease)), is_alone=speculates
                )
        except Exception as error:
            _recover(admission, batch, error)
        self._retire([sequence for sequence in self._sequences if sequence.status is Status.FINISHED])

    def _schedule(self, leader: Sequence) -> list[Sequence]:
        """The leader, and those who ride with it: the sequences of its owner, and of the owners before it."""
        batch = [leader]
        for rider in sorted(self._sequences, key=_owner_rank):
            may_ride = rider.can_ride and leader.shares_passes and _owner_rank(rider) <= _owner_rank(leader)
            if may_ride and rider is not leader and len(batch) < MOST_ROWS:
                with _contained(rider):
                    rider.prepare()
                batch += [rider] if rider.status is Status.DECODE else []
        batch = [sequence for sequence in batch if sequence.lease.nbytes]  # a rider may have preempted another
        self._sequences.sort(key=lambda sequence: sequence in batch)
        return batch

    def _retire(self, ended: list[Sequence]) -> None:
        for sequence in ended:
            if sequence in self._sequences:
                self._sequences.remove(sequence)
                sequence.retire()
                if sequence.error or all(other.job is not sequence.job for other in self._sequences):
                    sequence.job._is_ending = True


def _going(own: list[Sequence]) -> list[Sequence]:
    """One sample's error ends its whole request."""
    if any(sequence.error for sequence in own):
        return []
    return [sequence for sequence in own if sequence.status is not Status.FINISHED]


def _can_go_on(own: list[Sequence]) -> bool:
    going = _going(own)
    return not going or any(sequence.has_memory() for sequence in going)


def _owner_rank(sequence: Sequence) -> int:
    return sequence.lease.rank.owner


def _run_pass(batch: list[Sequence]) -> None:
    """Enqueue one pass, and each sequence's draw from it. Nothing waits for the device."""
    inputs = [sequence.next_input() for sequence in batch]
    rows = feed_together([sequence.kv_cache for sequence in batch], inputs)
    for sequence, token, logits in zip(batch, inputs, rows, strict=True):
        is_unread = sequence.draw is not None
        sequence.draw = None
        if not is_unread:
            sequence.kv_cache.fill_in(sequence.reply.written[-1:])
        with _contained(sequence):
            sequence.draw_from(logits, token if is_unread else None)
    enqueue([sequence.draw for sequence in batch if sequence.draw])


def _count_pass(batch: list[Sequence]) -> None:
    """A request's samples have one tally, and its first tokens come from prefill."""
    tallies = {sequence.tally for sequence in batch if sequence.reply.has_begun}
    for tally in tallies:
        tally.passes += 1
        tally.shared_passes += len(tallies) > 1


def _decode(batch: list[Sequence], *, runs_ahead: bool, is_alone: bool) -> None:
    """Read a token of each sequence. To keep the device busy, first enqueue the pass after it, where all can."""
    for sequence in batch:
        if sequence.draw and not sequence.is_current(sequence.draw):
            with _contained(sequence):
                sequence.draw_from(sequence.draw.logits)
    if batch and not any(sequence.draw for sequence in batch):
        _run_pass(batch)
    batch = [sequence for sequence in batch if not sequence.error]
    drawn: list[tuple[Sequence, Draw]] = [(sequence, sequence.draw) for sequence in batch if sequence.draw]
    enqueue([draw for _, draw in drawn])
    runs_ahead = runs_ahead and bool(batch) and all(sequence.can_run_ahead() for sequence in batch)
    if runs_ahead:
        _run_pass(batch)
    _count_pass([sequence for sequence, _ in drawn])
    for sequence, draw in drawn:
        [choice] = draw.read()
        if runs_ahead:
            sequence.kv_cache.fill_in([choice.id])
        else:
            sequence.draw = None
        sequence.drafter.time_pass(0, 0, is_alone=is_alone)
        with _contained(sequence):
            sequence.accept(choice)


def _verify(sequence: Sequence, draft: Draft) -> None:
    """One pass over the last token and a draft, which stands as long as it equals the model's own draws."""
    kv_cache = sequence.kv_cache
    tally = sequence.tally
    last = sequence.reply.written[-1]
    logits = kv_cache.feed_draft(mx.concatenate([sequence.next_input(), mx.array(draft, mx.uint32)]))
    sequence.draw_from(logits, draft=draft)  # logits: [1 + drafted, vocabulary]
    draw, sequence.draw = sequence.draw, None
    assert draw is not None
    choices = draw.read()  # those accepted, and one more
    kv_cache.fill_in([last, *(choice.id for choice in choices[:-1])])
    tally.passes += 1
    tally.drafted += len(draft)
    sequence.drafter.time_pass(len(draft), len(choices) - 1, is_alone=True)
    for choice in choices:
        if sequence.reply.is_over or sequence.job._is_resting or not sequence.is_current(draw):
            break
        tally.accepted += choice is not choices[-1]
        length = len(sequence.reply.written)
        sequence.accept(choice)
        if len(sequence.reply.written) <= length:  # it was rewound
            break
    if not sequence.reply.is_over:
        kv_cache.settle(sequence.entry.window.used - 1)


def _recover(admission: Admission, batch: list[Sequence], error: Exception) -> None:
    """A pass that fails leaves its caches out of step. Each is read again and runs alone, so only the culprit fails."""
    for sequence in batch:
        sequence.draw = None
        sequence.shares_passes = False
        if len(batch) == 1:
            sequence.fail(error)
        else:
            admission.preempt(sequence.lease)
