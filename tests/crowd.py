"""Many clients on one API, some of them hanging up. The test runs it briefly, and the soak for five minutes."""

import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import islice

import anthropic
import httpx2
import openai

from cutaway.api.host import Host
from cutaway.api.server import ApiServer
from support import ENCODER

KEY = "test-key"


@contextmanager
def served(*options):
    command = [sys.executable, "-m", "cutaway", "serve", "--port", "0", *map(str, options)]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | {"CUTAWAY_API_KEY": KEY}
    ) as process:
        try:
            line = next(line for line in process.stderr if line.startswith("Serving"))
            yield line.split(" at ")[1].split(". ")[0], process
        finally:
            process.send_signal(signal.SIGTERM)
            complaints = process.stderr.read()
            assert (complaints, process.wait(20)) == ("", 0), (complaints, process.returncode)


def crowd(url, seconds, key=KEY, **options):
    """Each client's seeded reply is known from when it asked alone, so any mixing of requests shows."""
    client = openai.OpenAI(base_url=url, api_key=key, max_retries=0)

    def ask(number, **more):
        messages = [{"role": "user", "content": f"Count up from {number * 37 + 11}, with no other words."}]
        return client.chat.completions.create(
            model="any",
            messages=messages,
            extra_headers={"User-Agent": f"program {number}"},
            **{"seed": number, "max_tokens": 12} | options | more,
        )

    alone = [ask(number).choices[0].message.content for number in range(12)]
    assert len(set(alone)) > 6
    deadline = time.monotonic() + seconds

    def visit(number):
        chance, outcomes = random.Random(number), Counter()
        while time.monotonic() < deadline:
            if number >= 12:
                endless = {"stream": True, "max_tokens": 100_000, "logit_bias": {"70": 100}}
                with (
                    suppress(openai.APITimeoutError, httpx2.TimeoutException),
                    ask(number, timeout=chance.uniform(0.05, 8), **endless) as stream,
                ):
                    list(islice(stream, chance.randrange(1, 20)))
                outcomes["hung up"] += 1
                continue
            if chance.random() < 0.5:
                text = ask(number).choices[0].message.content
            else:
                text = "".join(chunk.choices[0].delta.content or "" for chunk in ask(number, stream=True))
            assert text == alone[number] or text not in alone, "This is another client's reply."
            outcomes["answered" if text == alone[number] else "differed"] += 1
        return outcomes

    with ThreadPoolExecutor(16) as pool:
        return sum(pool.map(visit, range(16)), Counter())


@contextmanager
def serving(engine, origins=()):
    """An OpenAI client of a server in this process, with Anthropic's as `anthropic`."""
    with closing(ApiServer(0, origins)) as server:
        events, notes = [], []
        host = Host(
            engine,
            lambda: engine.info.model,
            lambda: ENCODER,
            watch=lambda _, event: events.append(event),
            note=notes.append,
        )
        server.start(host)
        client = openai.OpenAI(base_url=server.url, api_key=server.key, max_retries=0)
        client.anthropic = anthropic.Anthropic(
            base_url=server.url.removesuffix("/v1"), api_key=server.key, max_retries=0
        )
        client.server, client.events, client.notes = server, events, notes
        yield client
