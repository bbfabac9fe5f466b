"""The app as a process: killed, asked to quit, launched twice."""

import json
from contextlib import closing

from cutaway.chats.store import Store
from cutaway.storage import paths
from killing import kill_in_mid_reply, launch


def test_kills_lose_no_message(tiny_model, open_window):
    assert max(kill_in_mid_reply(tiny_model(), f"question {delay}", delay) for delay in (0, 0.3, 1.7)) < 1
    path = open_window(wait=False).session.chat.path()
    assert (path[-2].content, path[-1].status) == ("question 1.7", "interrupted")


def test_a_second_launch_defers_to_the_first_which_quits_cleanly_in_mid_reply(tiny_model, cutaway):
    with launch(tiny_model(), "question") as first:
        while not json.loads(first.stdout.readline())[1]:
            pass
        assert cutaway() == ""
        first.terminate()
        first.stdout.read()
    assert first.returncode == 0
    with closing(Store(paths.database_file())) as store:
        [chat] = store.everything()
    assert chat.path()[1].status == "stopped"
