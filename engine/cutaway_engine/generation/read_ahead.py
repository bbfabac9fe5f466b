"""The jobs that read ahead of a reply: a chat with the draft that is being typed, or a head that chats will share."""

from dataclasses import replace
from typing import Any

from .. import device
from ..cache.entry import CacheEntry
from ..events import HeadRead
from ..jobs.job import Job
from ..jobs.steps import Steps, until_stopped
from ..models.resident import ResidentModel
from ..request import Request
from .prefill import Tally, checkpoints_for, prefill

_STILL_BEING_TYPED = 4  # a draft's last word and its closing token, which the next key would change
_WORTH_SAVING = 64  # tokens read ahead


def _read(resident: ResidentModel, entry: CacheEntry, tokens: list[int], job: Job[Any]) -> Steps:
    reading = prefill(
        entry.kv_cache,
        tokens,
        Tally(),
        checkpoints_for(entry),
        answer=False,
        gives_way=lambda: True,
        is_stopped=lambda: job.stopped,
    )
    for step in until_stopped(reading, job):
        yield step
        yield resident.use_of(entry)


def read_ahead(resident: ResidentModel, request: Request, job: Job[None]) -> Steps:
    if device.low_power_mode():
        return
    planner = resident.planner(request)
    with resident.admission.lease(request, job) as lease:
        plan = yield from until_stopped(resident.admission.admit(lease, planner, 0), job)
        if plan is None:
            return
        entry = lease.entry
        window = plan.window
        settled = min(entry.window.start, window.start) if len(entry.kv_cache) else window.start
        end = max(window.position(window.reply.message) - _STILL_BEING_TYPED, window.position(window.question))
        if vision := resident.model.forward.vision:
            end = vision.chunk_end(window.tokens(), end)
        entry.follow(plan)
        window.start = settled  # a draft that is never sent must not cost the chat its older turns
        if tokens := window.tokens()[len(entry.kv_cache) : end]:
            entry.unsaved |= len(tokens) > _WORTH_SAVING
            yield from _read(resident, entry, tokens, job)
        use = resident.use_of(entry)
    yield use


def read_head(resident: ResidentModel, request: Request, job: Job[HeadRead]) -> Steps:
    """If it is stopped, it yields no `HeadRead`, and the next one goes on from there."""
    cache = resident.prefix_cache
    planner = resident.planner(request)
    with resident.admission.lease(request, job) as lease:
        plan = yield from until_stopped(resident.admission.admit(lease, planner, 0), job)
        if plan is None:
            return
        entry = lease.entry
        entry.is_head = True
        end = plan.window.position(plan.window.question)
        entry.follow(replace(plan, keep=min(plan.keep, end)))
        if tokens := plan.window.tokens()[len(entry.kv_cache) : end]:
            entry.unsaved = True
            yield from _read(resident, entry, tokens, job)
    if entry in cache.warm and not job.stopped:  # it may have been forgotten meanwhile
        yield HeadRead(tokens=end, on_disk=cache.save_now(entry))
