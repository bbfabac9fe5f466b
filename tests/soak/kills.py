"""Run by scripts/soak."""

import random
from contextlib import closing

from cutaway.chats.store import Store
from cutaway.storage import paths
from killing import kill_in_mid_reply


def test_fifty_kills_at_random_moments_lose_no_message(tiny_model):
    chance = random.Random(0)
    questions = [f"question {number}" for number in range(50)]
    losses = [kill_in_mid_reply(tiny_model(), text, max(chance.uniform(-0.2, 2), 0)) for text in questions]
    print(f"\nMost of a reply lost: {max(losses):.2f} s")
    assert max(losses) < 1
    with closing(Store(paths.database_file())) as store:
        assert sorted(node.content for chat in store.everything() for node in chat.path()[::2]) == sorted(questions)
        assert store.damage() == []
