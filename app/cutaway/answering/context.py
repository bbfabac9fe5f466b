"""What the parts of one turn share."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..backends.backend import Backend
from ..chats.tree import Chat, Node
from ..settings import ChatSettings
from ..tools.tool import Tool
from ..waiting import NEVER, Cancel
from .prompt import Prompt
from .services import Services


@dataclass(slots=True)
class Context:
    """A chat, with how it is being answered."""

    services: Services
    chat: Chat
    settings: ChatSettings
    tools: Sequence[Tool] = ()
    cancel: Cancel = NEVER

    @property
    def backend(self) -> Backend:
        return self.services.backend(self.settings)

    def prompt(self, path: Sequence[Node], reply: Node | None = None, *, resume: bool = False) -> Prompt:
        return Prompt.of(self.chat, path, self.settings, self.tools, reply=reply, resume=resume)
