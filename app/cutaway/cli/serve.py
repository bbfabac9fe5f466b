"""`cutaway serve`: the API, with no window."""

import os
import signal
import sys
import threading
from contextlib import closing
from dataclasses import replace
from typing import Annotated

from typer import Option

from cutaway_engine import EngineError, Job, Prepared

from ..api.host import Host
from ..api.server import ApiServer
from ..preferences import DEFAULT_PORT, Preferences
from .options import EngineFlags, takes_engine_flags
from .progress import warn
from .transcribe import SpeechModelFlag, fetch


def _warn_if_not_renewed(renewing: Job[Prepared]) -> None:
    try:
        renewing.result()
    except EngineError as error:
        warn(f"The model's older copy stays in use, since it could not be made again: {error}")


@takes_engine_flags
def serve(
    flags: EngineFlags,
    port: Annotated[int, Option(min=0, max=65535, help="0 is any free one.")] = DEFAULT_PORT,
    allow_origin: Annotated[
        list[str] | None, Option(help="Let this web origin call, with the key. May be repeated.")
    ] = None,
    rotate: Annotated[
        bool, Option("--rotate", help="Let old turns leave a full window, as with “truncation”: “auto”.")
    ] = False,
    no_key: Annotated[
        bool, Option("--no-key", help="Programs on this machine need no key. Web pages still do.")
    ] = False,
    allow_host: Annotated[
        list[str] | None, Option(help="Accept this Host too, such as host.docker.internal. May be repeated.")
    ] = None,
    keep_caches: Annotated[
        bool, Option("--keep-caches", help="Keep the callers' caches, and so their text, on disk.")
    ] = False,
    speech_model: SpeechModelFlag = None,
) -> None:
    """Serve OpenAI's, Anthropic's and Ollama's APIs on 127.0.0.1. CUTAWAY_API_KEY sets the key."""
    preferences = Preferences.load()
    keep_caches |= preferences.api_disk_cache
    flags = replace(flags, disk_cache=flags.disk_cache or keep_caches)
    options = flags.options()
    ended = threading.Event()
    server = ApiServer(port, allow_origin or (), hosts=allow_host or (), needs_key=not no_key)
    with closing(server), flags.engine() as (engine, model):
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: ended.set())
        speech = (fetch(engine, speech_model) if speech_model else None) or preferences.speech_options()
        host = Host(
            engine,
            lambda: model.model,
            lambda: preferences.embedder,
            speech=lambda: speech,
            rotates=rotate,
            options=lambda: options,
            switches=True,
            keeps_caches=keep_caches,
        )
        server.start(host)
        key = "in CUTAWAY_API_KEY" if os.environ.get("CUTAWAY_API_KEY", "").strip() else server.key
        key = f"{key}. Any program on this machine, of any account, may call without it" if no_key else key
        print(f"Serving {model.model} at {server.url}. The key is {key}", file=sys.stderr, flush=True)
        if model.older_copy:
            threading.Thread(target=_warn_if_not_renewed, args=(engine.prepare(options),), daemon=True).start()
        while not ended.wait(0.2):
            pass
        server.close()  # before the engine, so that no request finds it gone
