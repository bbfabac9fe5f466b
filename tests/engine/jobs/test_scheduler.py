import time
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from cutaway_engine import EngineError, Eviction, Job
from cutaway_engine.jobs.scheduler import Priority, Scheduler, Task

PERSON, GUEST = Priority.PERSON, Priority.GUEST


def run(scheduler, specs, log):
    jobs = {}

    def steps(name, job, during):
        for step in range(2):
            if job.stopped:
                log.append(f"{name} stopped")
                return
            log.append(f"{name}{step}")
            for spec in during if step == 0 else ():
                submit(*spec)
            yield Eviction(tokens=step)

    def submit(name, priority, during=()):
        jobs[name] = Job()
        scheduler.submit(Task(jobs[name], steps(name, jobs[name], during), priority))

    def close():
        yield scheduler.close()

    for spec in specs:
        submit(*spec)
    scheduler.submit(Task(Job(), close(), Priority.LIBRARY))
    scheduler.run()
    return jobs


def shares(monkeypatch, specs, steps=600):
    """Each job's part of the engine's time, on a clock that only its steps move."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(
        "cutaway_engine.jobs.scheduler.time", SimpleNamespace(perf_counter=lambda: clock.now, monotonic=lambda: 0)
    )
    scheduler, taken = Scheduler(lambda: None), []

    def work(number, seconds):
        while len(taken) < steps:
            taken.append((number, seconds))
            clock.now += seconds
            yield None
        scheduler.close()

    for number, (priority, client, seconds) in enumerate(specs):
        scheduler.submit(Task(Job(), work(number, seconds), priority, client=client))
    scheduler.run()
    return [sum(cost for who, cost in taken if who == number) / clock.now for number in range(len(specs))]


@pytest.mark.parametrize(
    ("specs", "expected"),
    [
        ([(PERSON, "", 1), *[(GUEST, name, 5) for name in "abc"]], [2 / 3, 1 / 9, 1 / 9, 1 / 9]),
        ([(GUEST, "a", 1), (GUEST, "a", 1), (GUEST, "b", 4)], [1 / 4, 1 / 4, 1 / 2]),
        ([(PERSON, "", 1), (Priority.BACKGROUND, "", 1), (Priority.LIBRARY, "", 1)], [6 / 7, 1 / 7, 0]),
        ([(GUEST, "", 1), (Priority.LIBRARY, "", 1)], [3 / 4, 1 / 4]),
        ([(PERSON, "", 1), (Priority.QUICK, "", 1)], [0, 1]),
    ],
    ids=["the person first", "programs take turns", "indexing waits", "guests starve nobody", "quick steps cut in"],
)
def test_time_is_divided_by_owner_then_by_client(monkeypatch, specs, expected):
    assert shares(monkeypatch, specs) == pytest.approx(expected, abs=0.02)


def test_reading_ahead_winds_up_before_real_work_starts():
    log = []
    run(Scheduler(lambda: None), [("ahead", Priority.READ_AHEAD, [("reply", Priority.PERSON)])], log)
    assert log == ["ahead0", "ahead stopped", "reply0", "reply1"]


def test_a_failure_reaches_its_own_job_only():
    def failing():
        yield None
        raise EngineError("no")

    scheduler, job, log = Scheduler(lambda: None), Job(), []
    scheduler.submit(Task(job, failing(), Priority.PERSON))
    run(scheduler, [("reply", Priority.PERSON)], log)
    assert log == ["reply0", "reply1"]
    with pytest.raises(EngineError):
        job.result()


@pytest.mark.parametrize("fails", [False, True])
def test_every_call_of_result_gives_the_same(fails):
    def steps():
        yield Eviction(tokens=7)
        if fails:
            raise EngineError("no")

    job = Job()
    Task(job, steps(), Priority.PERSON).run_alone()
    for _ in range(3):
        with pytest.raises(EngineError) if fails else nullcontext():
            assert job.result() == Eviction(tokens=7)


def test_a_busy_queue_starves_neither_upkeep_nor_the_work_behind_guests(monkeypatch):
    monkeypatch.setattr("cutaway_engine.jobs.scheduler.UPKEEP_SECONDS", 0.01)
    done = set()

    def guest():  # never idle, until both have had their turn
        deadline = time.monotonic() + 20
        while len(done) < 2 and time.monotonic() < deadline:
            yield None
        seen.extend(done)
        scheduler.close()

    def title():
        yield done.add("title")

    seen = []
    scheduler = Scheduler(lambda: done.add("upkeep"))
    scheduler.submit(Task(Job(), guest(), Priority.GUEST))
    scheduler.submit(Task(Job(), title(), Priority.BACKGROUND))
    scheduler.run()
    assert sorted(seen) == ["title", "upkeep"]
