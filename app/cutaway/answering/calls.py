"""Running the tools that a reply calls. Each result becomes a message of the chat."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing

from cutaway_engine import EngineError, ToolCall

from ..chats.reply_info import ReplyInfo
from ..chats.tree import Node
from ..documents.citations import Source, as_data
from ..errors import AppError
from ..tools.tool import Arguments, Headway, Report, SignInError, Tool, ToolResult, resolve
from . import grounding
from .approvals import Approval, Approvals
from .budget import Budget
from .changes import Changed
from .context import Context
from .saving import Saver

_LEAST_TOKENS = 48  # of a result


class Calls:
    """Asks the person where a tool wants that, runs it, and fits its result to the window."""

    def __init__(self, context: Context, saver: Saver, approvals: Approvals) -> None:
        self._context = context
        self._saver = saver
        self._approvals = approvals

    def _approve(self, node: Node, tool: Tool, arguments: Arguments) -> Iterator[Changed]:
        is_always_allowed = tool.permission and tool.permission in self._context.services.preferences.allowed_tools
        if tool.question is None or is_always_allowed:
            return
        if not (yield from self._approvals.ask(Approval(node, tool.question(arguments), tool.permission))):
            raise AppError("The user did not allow this call.")

    def _fit(self, node: Node, result: str | list[Source], calls_left: int) -> str:
        """The exchange in progress cannot rotate out, so a result takes a share of the room that is left."""
        context = self._context
        path = context.chat.path(node.id)
        budget = Budget.beside(context.backend, context.prompt(path).request, context.cancel)
        if node.pictures and isinstance(result, str) and budget.free < _LEAST_TOKENS:
            node.pictures = ()
            return self._fit(node, f"[Its pictures do not fit the window.]\n{result}", calls_left)
        most = max(budget.free // (calls_left + 1), _LEAST_TOKENS)
        if isinstance(result, str):
            text = budget.shorten(result, most)
            return (
                result if text == result else f"{text}\n[Cut to fit: {len(text):,} of {len(result):,} characters.]"
            )
        if not (sources := grounding.arranged(budget.fill(result, most), path)):
            return "There is no room for the results." if result else "Nothing was found."
        node.info |= ReplyInfo(sources=tuple(sources))
        return as_data(sources)

    def _pass_on(self, report: Report, node: Node) -> Iterator[Changed]:
        if isinstance(report, Headway):
            share = "" if report.fraction is None else f"{report.fraction:.0%}"
            yield Changed(
                ", ".join(filter(None, ["Running a tool", share, " ".join(report.text.split())[:80]])),
                report.fraction,
            )
            return
        text = f"The MCP server “{report.server}” asks: {report.text[:500]}"
        try:
            yield from self._approvals.ask(Approval(node, text, asked=report, answered=report.answered))
        finally:
            report.reply(None)
        yield Changed("Running a tool")

    def _follow(self, steps: Generator[Report, None, ToolResult], node: Node) -> Generator[Changed, None, str]:
        with closing(steps):
            try:
                while True:
                    yield from self._pass_on(next(steps), node)
            except StopIteration as end:
                result: ToolResult = end.value
            except SignInError as error:
                yield Changed(warning=str(error), sign_in=error.server)
                raise
        node.pictures = result.pictures
        return result.text or "The result is a picture." * bool(result.pictures)

    def _run(self, call: ToolCall, node: Node, calls_left: int) -> Generator[Changed, None, str]:
        tool, arguments = resolve(call, self._context.tools)
        yield from self._approve(node, tool, arguments)
        self._context.cancel.check()
        yield Changed("Running a tool")
        outcome = tool.run(arguments, self._context.cancel)
        result = outcome if isinstance(outcome, str | list) else (yield from self._follow(outcome, node))
        return self._fit(node, result, calls_left)

    def answer(self, calls: Sequence[ToolCall], reply: Node, refusal: str = "") -> Generator[Changed, None, Node]:
        """Returns the last result. With a `refusal`, no tool runs, and the model is told that."""
        node = reply
        for done, call in enumerate(calls):
            node = self._saver.add(Node("tool", parent=node.id, status="writing", info=ReplyInfo(call=call)))
            try:
                if refusal:
                    raise AppError(refusal)
                node.content = yield from self._run(call, node, len(calls) - done)
                node.status = "done"
            except (AppError, EngineError) as error:
                node.content = f"Error: {str(error)[:1000]}"
                node.status = "failed"
            finally:
                if node.status == "writing":
                    node.content = "The call was stopped."
                    node.status = "stopped"
                self._saver.save(node)
        return node
