"""Figures in plain words, for the window and the commands alike."""

from collections.abc import Sequence
from datetime import datetime

from cutaway_engine import (
    CacheSize,
    Description,
    Downloading,
    Event,
    Lesson,
    Loaded,
    Loading,
    Piece,
    Prefill,
    Stats,
    Trained,
    TrainingForecast,
    format_bytes,
)

_TELLING_SHARE = 0.05  # of a download
_STAGES = {
    "starting": "Starting the engine",
    "waiting": "Waiting for the model, which is already being quantised",
    "quantising": "Quantising the model. This happens only once",
    "loading": "Loading the weights",
    "measuring": "Measuring",
    "checking": "Checking the cache",
}
REREAD_REASONS = {
    "cold": "this chat was not in the cache",
    "edited": "an earlier message or the system prompt changed",
    "template": "the model's template rewrote earlier text",
    "restored": "earlier messages came back into the window",
    "memory": "another reply needed its memory for a while",
    "checkpoint": "this model can only go back to a checkpoint",
    "loop": "this model's cache cannot step back to where a repeat began",
    "rotation": "this model's cache cannot close a gap",
}


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def time_left(seconds: float) -> str:
    return f"about {duration(seconds)} left"


def speed(tokens_per_s: float) -> str:
    return f"{tokens_per_s:.1f}" if tokens_per_s < 9.95 else f"{tokens_per_s:.0f}"


def _download_progress(event: Downloading) -> tuple[str, float | None]:
    done = format_bytes(event.done_bytes)
    parts = [f"{done} of {format_bytes(event.total_bytes)}" if event.total_bytes else done]
    if event.bytes_per_s:
        parts.append(f"{format_bytes(event.bytes_per_s)}/s")
    # The first files are small, so their rate is mostly waiting and says nothing of the rest.
    if event.bytes_per_s and event.total_bytes and event.done_bytes >= _TELLING_SHARE * event.total_bytes:
        parts.append(time_left((event.total_bytes - event.done_bytes) / event.bytes_per_s))
    return " · ".join(parts), event.done_bytes / event.total_bytes if event.total_bytes else None


def progress_of(event: Event) -> tuple[str, float | None] | None:
    """What is going on, and how far along it is where that is known."""
    if isinstance(event, Downloading):
        return _download_progress(event)
    if isinstance(event, Loading):
        return _STAGES[event.stage], event.fraction or None
    if isinstance(event, Prefill):
        # It takes a few chunks to see how the pace slows.
        left = f" · {time_left(event.seconds_left)}" if event.done >= min(512, event.total / 3) else ""
        return f"{event.done:,} of {event.total:,} tokens{left}", event.done / event.total
    return None


def figures(stats: Stats) -> str:
    """A reply's line of figures."""
    parts = [f"{stats.ttft_s:.2f} s to first token"] if stats.ttft_s else []
    if stats.decode_tps:
        parts.append(f"{speed(stats.decode_tps)} tok/s")
    if stats.reused_tokens:
        parts.append(f"{count(stats.reused_tokens, 'token')} reused")
    if stats.reread_tokens:
        parts.append(f"{stats.reread_tokens:,} read again")
    return "  ·  ".join(parts)


def account(stats: Stats) -> list[str]:
    """What a reply reused, read and wrote, a sentence each."""
    source = " from disk" if stats.reused_from == "disk" else ""
    lines = [
        f"Reused {count(stats.reused_tokens, 'token')}{source} and read {stats.prefill_tokens:,}, "
        f"at {speed(stats.prefill_tps)} tok/s."
    ]
    if stats.reread_reason:
        lines.append(f"Read {stats.reread_tokens:,} of them again: {REREAD_REASONS[stats.reread_reason]}.")
    lines.append(f"Wrote {stats.completion_tokens:,} tokens in {stats.decode_passes + 1:,} passes.")
    if stats.rewound_tokens:
        lines.append(f"Took back {count(stats.rewound_tokens, 'more token')} that repeated earlier ones.")
    if stats.shared_passes:
        lines.append(f"Shared {stats.shared_passes:,} of those passes with other replies.")
    if stats.drafted_tokens:
        lines.append(f"Accepted {stats.accepted_tokens:,} of {stats.drafted_tokens:,} drafted tokens.")
    if stats.expert_hits is not None and stats.expert_hits < 1:
        lines.append(
            f"Found {stats.expert_hits:.0%} of the experts it needed in memory, and read the rest from disk."
        )
    if stats.evicted_tokens:
        lines.append(f"{stats.evicted_tokens:,} tokens of this chat were out of the window.")
    return lines


def bits(count: int | None) -> str:
    return f"{count}-bit" if count else "full"


def _parameters(count: int) -> str:
    if count < 1e6:
        return f"{count:,}"
    return f"{count / 1e9:.1f} billion" if count >= 1e9 else f"{count / 1e6:.3g} million"


def model_facts(about: Description, measured_tps: float | None) -> list[tuple[str, str]]:
    parameters = _parameters(about.parameters)
    if about.active_parameters < about.parameters:
        parameters += f", {_parameters(about.active_parameters)} active"
    how = "estimated cautiously" if about.left_on_disk_bytes else "estimated"
    pace = f"About {speed(about.estimated_tps)} tok/s, {how}" if about.estimated_tps else "Slow on this CPU"
    return [
        (
            "On disk" if about.downloaded else "Download",
            format_bytes(about.disk_bytes) if about.disk_bytes else "Not stated",
        ),
        ("Weights", bits(about.bits).capitalize() + (", expanded to 32 for the CPU" if about.expanded else "")),
        ("Parameters", parameters),
        ("Largest window", f"{about.context_length:,} tokens"),
        ("Speed", f"{speed(measured_tps)} tok/s, measured here" if measured_tps else pace),
        ("Licence", about.licence or "Not stated in its files"),
    ]


def verdict(about: Description, needed: int) -> str:
    memory = about.memory_bytes
    if needed > memory:
        return f"Too large by {format_bytes(needed - memory)}. Try a smaller window, cache or model."
    if not about.left_on_disk_bytes:
        return f"Fits, with {format_bytes(memory - needed)} to spare."
    return (
        f"Runs from disk, in {format_bytes(needed)} of memory. It holds {about.expert_share:.0%} of its experts, "
        "and reads the others as it needs them, which is slower."
    )


def experts_held(model: Loaded, hits: float | None = None) -> str:
    """Empty unless the model runs from disk."""
    if model.expert_share is None or model.expert_share == 1:
        return ""
    found = "" if hits is None else f", with {hits:.0%} of those needed"
    return f"Holds {model.expert_share:.0%} of experts{found}"


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def token_count(pieces: Sequence[Piece]) -> str:
    tokens = sum(len(piece.ids) for piece in pieces)
    characters = sum(len(piece.text) for piece in pieces)
    if not tokens:
        return ""
    return f"{count(tokens, 'token')} for {count(characters, 'character')}: {characters / tokens:.2f} characters a token."


def unapplied(settings: Sequence[str]) -> str:
    names = {"max_tokens": "the reply limit", "top_k": "top-k", "top_p": "top-p", "min_p": "min-p"}
    listed = ", ".join(names.get(name, name.replace("_", " ")) for name in settings)
    return f"Not applied, since the server refuses {'it' if len(settings) == 1 else 'them'}: {listed}."


def window_cost(cache: CacheSize, window: int, active_bytes: int) -> str:
    """Decode is bound by the bytes that a token reads: the active weights, and all of the window."""
    read = cache.per_token * window
    loss = read / (active_bytes + read)
    return f"A full window takes {format_bytes(cache.at(window))} of memory, and makes writing about {loss:.0%} slower."


def moment(seconds: float) -> str:
    time = datetime.fromtimestamp(seconds)
    return f"{time.day} {time:%b %Y, %H:%M}"


def lesson_forecast(lesson: Lesson, forecast: TrainingForecast) -> str:
    trained, held_out = lesson.split()
    resumed = f" It continues from step {forecast.steps_done:,}." if forecast.steps_done else ""
    return (
        f"{count(len(trained), 'example')} to learn from, and {len(held_out):,} held out to test it. "
        f"It will take about {duration(forecast.seconds)} and {format_bytes(forecast.memory_bytes)} of memory.{resumed}"
    )


def lesson_result(trained: Trained) -> str:
    if not trained.best_step:
        return (
            "The model got no better on the held-out examples, so the adapter changes nothing. Try more examples."
        )
    fall = f"from {trained.loss_before:.2f} to {trained.loss_after:.2f}"
    return f"The held-out loss fell {fall}, and was lowest at step {trained.best_step:,}."
