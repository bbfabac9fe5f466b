"""Kill the real app in mid-reply, and compare what it showed with what it kept.

As a script, this is the app itself: it sends one message, and prints the reply as the window gets it.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace

from cutaway.chats.store import Store
from cutaway.storage import paths


def launch(model, question):
    environment = os.environ | {"QT_QPA_PLATFORM": "offscreen"}
    return subprocess.Popen(
        [sys.executable, __file__, str(model), question], stdout=subprocess.PIPE, text=True, env=environment
    )


def kill_in_mid_reply(model, question, delay):
    """Kills it `delay` seconds into the text, or for 0 before there is any.

    Returns how many seconds of the reply were lost."""
    with launch(model, question) as app:
        shown = [json.loads(app.stdout.readline())]
        while delay and (not shown[-1][1] or shown[-1][0] - next(at for at, text in shown if text) < delay):
            shown.append(json.loads(app.stdout.readline()))
        app.kill()
        killed_at = time.time()
    with closing(Store(paths.database_file())) as store:
        *_, asked, reply = store.load(store.summaries(1)[0].id).path()
    assert (asked.content, reply.status) == (question, "writing")
    assert all(reply.content.startswith(text) or text.startswith(reply.content) for _, text in shown)
    return max([0, *(killed_at - at for at, text in shown if len(text) > len(reply.content))])


def be_the_app(model, question):
    from PySide6.QtCore import QTimer

    from cutaway.ui import app, keeper
    from cutaway_engine import ModelOptions, Sampling

    class Driven(keeper.MainWindow):
        def showEvent(self, event):
            session = self.session
            letters = Sampling(logit_bias=dict.fromkeys(range(64, 90), 100.0))
            session.open_chat.set_settings(
                replace(session.chat.settings, sampling=letters, max_tokens=10**6, window=256)
            )
            session.open_chat.set_draft(question)
            QTimer.singleShot(0, session.outbox.send)
            session.turns.streamed.connect(
                lambda: print(json.dumps([time.time(), session.turn.reply.content]), flush=True)
            )

    keeper.MainWindow = Driven
    sys.exit(app.run_window(lambda: ModelOptions(model=model), chosen=True))


if __name__ == "__main__":
    be_the_app(*sys.argv[1:])
