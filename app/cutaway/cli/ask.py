import sys
from dataclasses import asdict, replace
from typing import Annotated

from typer import Argument, Option

from cutaway_engine import Message, Request, Token

from .. import textfile, wording
from ..errors import AppError
from ..settings import ChatSettings, parse_bias
from .options import EngineFlags, takes_engine_flags
from .progress import with_progress


@takes_engine_flags
def ask(
    flags: EngineFlags,
    prompt: Annotated[str, Argument(help="Piped input is added to it.")] = "",
    system: Annotated[str, Option(help="A system prompt.")] = "",
    max_tokens: int = 4096,
    temperature: Annotated[float | None, Option(help="0 is greedy. Default: 0.7.")] = None,
    top_k: Annotated[int | None, Option(help="0 is off. Default: 40.")] = None,
    top_p: Annotated[float | None, Option(help="1 is off. Default: 0.9.")] = None,
    min_p: Annotated[float | None, Option(help="0 is off. Default: 0.05.")] = None,
    repetition_penalty: float | None = None,
    presence_penalty: float | None = None,
    frequency_penalty: float | None = None,
    logit_bias: Annotated[str, Option(help="Token ids and their biases, such as 42:-100,7:2.")] = "",
    seed: int | None = None,
    stop: Annotated[list[str] | None, Option(help="End at this text. May be repeated.")] = None,
    think: Annotated[bool, Option(help="For models with a thinking switch.")] = True,
    stats: Annotated[bool, Option("--stats", help="Print the reply's figures on stderr.")] = False,
) -> None:
    """Stream one reply. Reasoning goes to stderr."""
    piped = "" if sys.stdin is None or sys.stdin.isatty() else textfile.read(sys.stdin.buffer, "The piped input")
    text = "\n\n".join(part for part in (prompt, piped.rstrip("\n")) if part.strip())
    if not text:
        raise AppError('There is nothing to ask. Give a prompt, as in: cutaway ask "Why is the sky blue?"')
    given = {
        "temperature": temperature,
        "top_k": top_k,
        "top_p": top_p,
        "min_p": min_p,
        "repetition_penalty": repetition_penalty,
        "presence_penalty": presence_penalty,
        "frequency_penalty": frequency_penalty,
        "logit_bias": parse_bias(logit_bias),
        "seed": seed,
    }
    settings = ChatSettings(system_prompt=system)
    sampling = replace(settings.sampling, **{name: value for name, value in given.items() if value is not None})  # type: ignore[arg-type]
    messages = [Message("system", settings.system_message())] if system.strip() else []
    request = Request(
        messages=(*messages, Message("user", text)),
        sampling=sampling,
        max_tokens=max_tokens,
        stop=tuple(stop or ()),
        thinking=think,
    )
    with flags.engine() as (engine, model):
        if not model.has_template:
            print("This is a base model, with no chat template: it completes your text.", file=sys.stderr)
        job = engine.generate(request)
        for event in with_progress(job):
            if isinstance(event, Token):
                print(event.reasoning, end="", file=sys.stderr, flush=True)
                print(event.text, end="", flush=True)
        print(flush=True)
        if job.result().reason == "length":
            print(f"The reply reached its limit of {max_tokens:,} tokens; --max-tokens raises it.", file=sys.stderr)
        if stats:
            figures = asdict(job.result().stats)
            print(wording.figures(figures), *wording.account(figures), sep="\n", file=sys.stderr)
