"""The `cutaway` command. Results go to stdout; progress and failures go to stderr."""

import io
import os
import sys
from importlib import metadata
from typing import Annotated

import typer

from ..errors import explain
from ..preferences import Preferences
from ..storage import logs, network_log, users
from . import (
    ask,
    bench,
    chats,
    check,
    decide,
    docs,
    doctor,
    evaluate,
    launcher,
    lock,
    models,
    quick,
    recall,
    run,
    score,
    serve,
    tokens,
    train,
    transcribe,
)
from .options import EngineFlags, takes_engine_flags
from .progress import warn

_WORK_WHILE_LOCKED = ("lock", "quick", "doctor", "install-launcher")

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(ask.ask)
app.command()(run.run)
app.command()(serve.serve)
app.command()(transcribe.transcribe)
app.command()(quick.quick)
app.command()(check.check)
app.command()(train.train)
app.command()(decide.decide)
app.command("eval")(evaluate.evaluate)
app.command()(score.score)
app.command()(tokens.tokens)
app.command()(bench.bench)
app.add_typer(models.app, name="models")
chats.app.command(context_settings={"ignore_unknown_options": True})(recall.recall)
app.add_typer(chats.app, name="chats")
app.add_typer(docs.app, name="docs")
app.add_typer(lock.app, name="lock")
app.command()(doctor.doctor)
app.command()(launcher.install_launcher)


@app.callback(invoke_without_command=True)
@takes_engine_flags
def window(
    context: typer.Context,
    flags: EngineFlags,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """A private chat app that shows its engine at work. With no command, opens the window."""
    if version:
        print(metadata.version("cutaway"))
        raise typer.Exit
    if context.invoked_subcommand is None:
        from ..ui.app import run_window

        raise typer.Exit(run_window(flags.options, chosen=flags.model is not None))
    if flags != EngineFlags():
        raise typer.BadParameter(
            f"Put the options at the end. “cutaway {context.invoked_subcommand} --help” lists those that it takes."
        )
    if context.invoked_subcommand in _WORK_WHILE_LOCKED or "--help" in sys.argv:
        return
    lock.unlock()
    lock.finish_if_unfinished()
    context.with_resource(users.among_users())
    if problem := Preferences.load().problem:
        warn(problem)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # replies are in any script, whatever the locale says
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    logs.start()
    network_log.start(lambda: Preferences.load().offline)
    try:
        app(prog_name="cutaway")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except Exception as error:
        sys.exit(f"cutaway: {explain(error)}")
