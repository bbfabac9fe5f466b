"""The jobs that write: a reply, and reading a draft ahead of one."""

from weakref import WeakKeyDictionary

from .. import device
from ..cache.entry import CacheEntry
from ..cache.kv_cache import KVCache
from ..events import Finished
from ..jobs.job import Job
from ..jobs.steps import Steps, until_stopped
from ..models.resident import ResidentModel
from ..request import Request
from .prefill import Tally, checkpoints_for, prefill
from .reply import Reply
from .sampling import Sampler
from .speculation import Costs, Drafter, LookupDrafter, ModelDrafter

_STILL_BEING_TYPED = 4  # a draft's last word and its closing token, which the next key would change
_WORTH_SAVING = 64  # tokens read ahead
_costs: WeakKeyDictionary[ResidentModel, Costs] = WeakKeyDictionary()


def _drafter(resident: ResidentModel, entry: CacheEntry, sampler: Sampler) -> Drafter:
    costs = _costs.setdefault(resident, Costs())
    costs.relax()
    draft = resident.draft
    if resident.info.speculation.startswith("off"):
        return Drafter(costs)
    if draft is None or sampler.constraint:  # a draft model draws ahead of what a constraint has seen
        return LookupDrafter(costs, entry.window.tokens())
    if entry.draft is None:
        entry.draft = KVCache(draft.forward, draft.layout, entry.window.size)
    return ModelDrafter(costs, entry, entry.draft, sampler, min(resident.model.logit_count, draft.logit_count))


def generate(resident: ResidentModel, request: Request, job: Job[Finished]) -> Steps:
    """If it is stopped before it is admitted, it yields nothing."""
    matcher = None
    if request.is_constrained:
        from .constraints import matcher_for  # llguidance is imported only when it is needed

        matcher = matcher_for(resident.model, request)
    planner = resident.planner(request)
    yield from until_stopped(resident.pool.prepare(planner), job)
    if job.stopped:
        return
    with resident.pool.lease(planner, request.max_tokens, job) as (entry, plan):
        entry.unsaved = True
        reply = Reply(resident.model, entry, plan, request, job)
        if matcher:
            reply.constrain(matcher)
        for event in reply.events(lambda: _drafter(resident, entry, reply.sampler)):
            if request.owner == "person":
                resident.written = reply.focus
            yield event
    yield reply.finished(resident.info.weight_bytes, resident.info.speculation)


def read_ahead(resident: ResidentModel, request: Request, job: Job[None]) -> Steps:
    if device.low_power_mode():
        return
    planner = resident.planner(request)
    yield from until_stopped(resident.pool.prepare(planner), job)
    if job.stopped:
        return
    with resident.pool.lease(planner, 0, job) as (entry, plan):
        window = plan.window
        settled = min(entry.window.start, window.start) if len(entry.kv_cache) else window.start
        end = max(window.position(window.reply.message) - _STILL_BEING_TYPED, window.position(window.question))
        entry.follow(plan)
        window.start = settled  # a draft that is never sent must not cost the chat its older turns
        full_bytes = resident.model.forecast.cache.at(window.size)
        if tokens := window.tokens()[len(entry.kv_cache) : end]:
            entry.unsaved |= len(tokens) > _WORTH_SAVING
            reading = prefill(entry.kv_cache, tokens, Tally(), checkpoints_for(entry), answer=False, patient=True)
            for step in until_stopped(reading, job):
                yield step
                yield entry.use(full_bytes)
        use = entry.use(full_bytes)
    yield use
