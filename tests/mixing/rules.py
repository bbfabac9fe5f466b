"""What must hold after every step."""

import json
import tempfile
import time
from contextlib import closing, nullcontext, suppress
from pathlib import Path, PurePath

from cutaway.chats.store import Store
from cutaway.documents import citations
from cutaway.errors import StorageError
from cutaway.storage import paths
from cutaway.storage.lock import vault
from cutaway_engine import RequestError
from locked import decrypted, readable_in


def _marks_in(world, text):
    return {mark for mark in world.knows.marks if mark in text}


def _attached(world, chat):
    with suppress(StorageError) if world.is_full else nullcontext():  # opening an index takes a little room
        if index := world.session.services.attachments(chat):
            return [file.name for file in index.files()]
    return []


def _held_by(world, chat):
    """The marks that a person can still find in a chat, but for its title."""
    texts = [chat.draft, *(node.content for node in chat.nodes.values())]
    texts += [source.text for node in chat.nodes.values() for source in node.info.sources]
    return _marks_in(world, " ".join(texts)) | {world.knows.files[name] for name in _attached(world, chat)}


def _of_project(world, project):
    with suppress(StorageError) if world.is_full else nullcontext():
        if index := world.session.services.project_files(project):
            return [file.name for file in index.files()]
    return []


def _held_by_projects(world):
    projects = world.session.projects.all()
    files = {world.knows.files[name] for project in projects for name in _of_project(world, project)}
    return files | _marks_in(world, " ".join(project.instructions for project in projects))


def claims_are_in_the_prompt(world):
    chat = world.chat
    rows = world.window.transcript.rows
    for reply in chat.path():
        if not (seen := world.knows.prompts.get(reply.created)) or reply.info.edited:
            continue
        line = citations.coverage(rows.given(reply), reply.info.unseen)
        for source in rows.given(reply):
            assert source.text in seen, f"“{line}” is said of a prompt that lacks it"
        for name in set(reply.info.unseen) & world.knows.files.keys():
            assert f"{world.knows.files[name]}." not in seen, f"“{line}” is said of a prompt that has it"
        for found in reply.info.recalled:
            assert found.text in seen, "a message is said to be recalled, and is not in the prompt"


def a_new_reply_says_all_it_had(world):
    chat = world.chat
    *earlier, reply = chat.path()
    assert reply.info.edited or reply.info.model == chat.settings.model, "another model than the chat's answered"
    if not (seen := world.knows.prompts.get(reply.created)):
        return
    claimed = {source.name for source in chat.given(reply)}
    there = {name for name, mark in world.knows.files.items() if f"{mark}." in seen}
    assert claimed <= there, "the reply claims a file that is not in its prompt"
    assert there <= claimed, "the reply does not say that it was given a file"
    attached = _attached(world, chat)
    shared = _of_project(world, chat.project)
    asked = next(node for node in reversed(earlier) if node.asks)
    sent = {PurePath(path).name for path in asked.info.attachments}
    assert set(reply.info.unseen) == {*attached, *shared, *sent} - claimed
    assert set(shared) <= claimed and chat.project.instructions in seen, "a chat lacked what its project gives"
    for project in world.session.projects.all():
        assert project == chat.project or project.instructions not in seen, (
            "a chat had another project's instructions"
        )
    if (
        len(attached) <= 2
        and not chat.project
        and earlier[-1].role == "user"
        and not any(node.pinned for node in earlier)
    ):
        assert set(attached) <= claimed, "a file that fits was not given"
    for node in earlier[world.window.transcript.rows.remembered_from :]:
        assert node.content in seen, "the model is said to remember a message that it was not given"
    gone = {mark for mark in world.knows.marks if f"{mark}." in seen or f"{mark}!" in seen}
    gone -= set().union(*(_held_by(world, world.session.chats.get(other)) for other in world.listed_chats()))
    gone -= _held_by_projects(world)
    assert world.knows.undoable or not gone, "the model was given text that was deleted"


def _as_stored(chat):
    nodes = {
        node.id: (
            node.parent,
            node.role,
            node.content,
            node.status,
            node.pinned,
            json.loads(json.dumps(node.info.to_json())),
        )
        for node in chat.nodes.values()
    }
    return chat.title, chat.project, chat.titled_from, chat.leaf, nodes


def shown_is_stored(world):
    chat = world.chat
    assert world.window.transcript.rows.nodes == chat.path()
    is_being_written = chat.id in world.answering  # such a reply is saved only now and then
    if world.is_full or chat.private or not chat.nodes or is_being_written:
        return
    with closing(Store(paths.database_file())) as store:
        assert _as_stored(store.load(chat.id)) == _as_stored(chat)


def deleted_stays_deleted(world):
    knows = world.knows
    listed = world.listed_chats()
    assert knows.deleted_chats.isdisjoint(listed), "a deleted chat came back"
    for chat in map(world.session.chats.get, listed):
        held = _held_by(world, chat) | _marks_in(world, chat.title)
        assert not {(chat.id, mark) for mark in held} & knows.deleted_from, "deleted text is back in its chat"
        texts = [node.content for node in chat.nodes.values() if _marks_in(world, node.content)]
        assert len(texts) == len(set(texts)), "a message is doubled"


def erased_text_is_in_no_file(world):
    session = world.session
    if world.is_full:
        is_pending = any(deletion.kind != "chat" for deletion in session.chats.saved.ledger.pending())
        assert not is_pending or "not erased" in world.window.storage_banner.text.text()
        return
    chats = [session.chats.get(chat) for chat in world.listed_chats()]
    chats += [chat for group in world.knows.undoable for chat in group]
    held = set().union(*(_held_by(world, chat) for chat in chats if not chat.private))
    erased = set(world.knows.marks) - held - _held_by_projects(world)
    assert held.isdisjoint(world.knows.private)
    for file in paths.data_dir().rglob("*"):
        try:
            data = decrypted(file) if file.is_file() and file.suffix != ".safetensors" else b""
        except FileNotFoundError:  # a cache is being replaced
            continue
        found = [mark for mark in erased if mark.encode() in data]
        assert not found, f"{found} was erased, and is in {file}"


def nothing_is_readable_under_a_lock(world):
    if vault.state() != "off":
        assert not readable_in([paths.data_dir(), Path(tempfile.gettempdir())], world.knows.marks)


def each_chat_has_its_own_reply(world):
    window = world.window
    assert {turn.chat.id: turn.reply for turn in world.session.turns.all} == world.answering, (
        "another chat's reply was stopped"
    )
    assert window.sidebar.rows.states == dict.fromkeys(world.answering, "Paused"), "the sidebar marks other chats"
    is_answering = world.chat.id in world.answering
    assert (window.composer.button.accessibleName() == "Stop") == is_answering, "Stop is that of another chat"
    assert ("Paused" in window.panel.state.text()) == is_answering, "the status is that of another chat"


def traces_fit_their_text(world):
    for node in world.chat.path():
        if node.trace and node.status != "writing":
            assert node.trace.ends_before(len(node.trace.steps)) == (len(node.content), len(node.reasoning))


def _untrue_gauge(world):
    """By the engine's own account."""
    session = world.session
    panel = world.window.panel
    holders = session.engine.memory().result().holders
    names = [world.chat.id, *[world.chat.project.id] * (not world.chat.nodes)]
    own = sum(holder.nbytes for holder in holders if holder.owner == "person" and holder.chat in names)
    others = sum(holder.nbytes for holder in holders if holder.owner == "person") - own
    if (session.memory.shares["This chat"], session.memory.shares["Other chats"]) != (own, others):
        return "Memory"
    path = world.chat.path()
    if reply := world.answering.get(world.chat.id):
        return (
            "" if panel.speed.figures[0] == f"{reply.trace.steps[0].at_s:.2f}" and panel.cache.amount else "Speed"
        )
    stats = next((node.info.stats for node in reversed(path) if node.info.stats), None)
    if panel.speed.figures[0] != (f"{stats.ttft_s:.2f}" if stats and stats.ttft_s else "–"):
        return "Speed"
    if session.open_chat.loaded is None:
        return "Cache" if session.gauges.readings.cache else ""
    prompt = session.open_chat.prompt([*path, session.open_chat.draft()])
    with suppress(RequestError):  # the pins leave no room for a question
        use = session.engine.cache_use(prompt.request).result()
        if panel.cache.amount != f"{use.pinned + sum(use.turns):,}":
            return "Cache"
        if world.window.transcript.rows.remembered_from != prompt.in_window(use.first_kept).first:
            return "transcript's"
    return ""


def gauges_are_the_shown_chats(world):
    """They ask the engine in the background, so they get a while to settle."""
    deadline = time.monotonic() + 20
    while gauge := _untrue_gauge(world):
        assert time.monotonic() < deadline, f"the {gauge} gauge is not that of the shown chat"
        world.qtbot.wait(15)


AFTER_EVERY_STEP = (
    claims_are_in_the_prompt,
    shown_is_stored,
    traces_fit_their_text,
    deleted_stays_deleted,
    erased_text_is_in_no_file,
    nothing_is_readable_under_a_lock,
    each_chat_has_its_own_reply,
    gauges_are_the_shown_chats,
)
