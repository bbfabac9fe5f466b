"""The job that answers a request: admit it, read its prompt, give its sequences to the loop, and sum up."""

import secrets
from collections.abc import Callable, Generator
from dataclasses import replace
from functools import partial

import mlx.core as mx

from ..cache.admission import Lease, wait_until
from ..cache.entry import CacheEntry
from ..cache.planner import Plan, digest
from ..events import Event, Eviction, Finished, Stats
from ..jobs.job import Job
from ..jobs.scheduler import Priority, Task
from ..jobs.steps import Step, Steps, until_stopped
from ..models.load import Model
from ..models.resident import ResidentModel
from ..request import Message, Request
from .drafters import drafter_for
from .loop import Loop
from .prefill import CLOSING_TOKENS, Tally
from .reply import Reply
from .sequence import Sequence, read_window, while_held
from .speculation import Costs, Drafter


def _follow(entry: CacheEntry, plan: Plan, tally: Tally) -> Stats:
    """Keep what the plan can use of the entry, and say what that saves."""
    reason = entry.follow(plan)
    window = entry.window
    missing = window.position(window.question) - len(entry.kv_cache)
    if not window.is_beginning and missing > CLOSING_TOKENS:
        tally.reread_tokens = missing
        tally.reread_reason = reason
    return Stats(
        prompt_tokens=window.total,
        reused_tokens=len(entry.kv_cache),
        reused_from=entry.source if len(entry.kv_cache) else None,
    )


def _read_prompt(resident: ResidentModel, lease: Lease, tally: Tally) -> Generator[Step, None, mx.array]:
    """It begins again if it is preempted."""
    admission = resident.admission
    needed = admission.bytes_for(lease.entry.window, 1)
    while True:
        yield from wait_until(lambda: admission.can_reserve(lease, needed))
        admission.reserve(lease, needed)
        if (logits := (yield from while_held(lease, read_window(resident, lease, tally)))) is not None:
            return logits


def _count_expert_hits(model: Model) -> Callable[[], float | None]:
    """A function for the share of experts that were found in memory from now on. A dense model has none."""
    if experts := model.forward.experts:
        return partial(experts.hits_since, experts.asked, experts.found)
    return lambda: model.expert_share


def _figures(resident: ResidentModel, lease: Lease, tally: Tally, stats: Stats) -> Stats:
    entry = lease.entry
    model = resident.info
    return replace(
        stats,
        prefill_tokens=tally.prefill_tokens,
        prefill_tps=tally.prefill_tokens / tally.prefill_seconds if tally.prefill_tokens else 0.0,
        decode_passes=tally.passes,
        shared_passes=tally.shared_passes,
        cache_tokens=len(entry.kv_cache),
        cache_bytes=entry.kv_cache.nbytes,
        evicted_tokens=entry.window.total - entry.window.used,
        weight_bytes=model.weight_bytes,
        drafted_tokens=tally.drafted,
        accepted_tokens=tally.accepted,
        reread_tokens=tally.reread_tokens,
        reread_reason=tally.reread_reason,
        rotation=model.rotation,
        speculation=model.speculation,
    )


def generate(
    resident: ResidentModel, loop: Loop, request: Request, job: Job[Finished], *, speculate: bool = True
) -> Steps:
    """If it is stopped before it is admitted, it yields no `Finished`."""
    admission = resident.admission
    matcher = None
    if request.is_constrained:
        from .constraints import matcher_for  # llguidance is imported only when it is needed

        matcher = matcher_for(resident.model, request)
    planner = resident.planner(request)
    with admission.lease(request, job, preemptible=True) as lease:
        plan = yield from until_stopped(admission.admit(lease, planner, request.max_tokens), job)
        if plan is None:
            return
        entry = lease.entry
        entry.unsaved = True
        tally = Tally()
        expert_hits = _count_expert_hits(resident.model)
        stats = _follow(entry, plan, tally)
        seed = secrets.randbelow(2**31)
        replies = [
            Reply(resident.model, entry.window, request, seed, sample, matcher) for sample in range(request.n)
        ]
        if dropped := plan.keep - plan.reusable:
            yield Eviction(tokens=dropped)

        logits = yield from until_stopped(_read_prompt(resident, lease, tally), job)
        if logits is not None:
            sequences = []
            for reply in replies:
                own = lease if request.n == 1 else admission.fork(lease)
                drafts = speculate and request.n == 1
                make_drafter = (
                    partial(drafter_for, resident, entry, reply.sampler) if drafts else partial(Drafter, Costs())
                )
                sequences.append(Sequence(resident, own, request, reply, make_drafter, tally))
                sequences[-1].draw_from(logits[None])
            yield from loop.run(admission, sequences)

        if request.n == 1:
            before = request.messages[-1].content if request.resume else ""
            answer = Message("assistant", before + replies[0].text, tool_calls=replies[0].calls)
            entry.window.digests.append(digest(entry.window.digests[-1], answer))
        stats = replace(_figures(resident, lease, tally, stats), expert_hits=expert_hits())
        use = resident.use_of(entry)
    job._publish(use)
    first, *others = (reply.finished(stats) for reply in replies)
    yield replace(first, others=tuple(others))


def generate_now(resident: ResidentModel, request: Request, *, speculate: bool = True) -> list[Event]:
    """A whole reply's events, from a loop of its own and with nothing warm. It is for measuring the engine."""
    resident.prefix_cache.warm.clear()
    job: Job[Finished] = Job()
    Task(job, generate(resident, Loop(), request, job, speculate=speculate), Priority.PERSON).run_alone()
    return list(job)
