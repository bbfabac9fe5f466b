"""Twenty questions that need the calculator or a document, through the window's own turn.

Usage: .venv/bin/python scripts/bench/tools.py [MODEL]
"""

import os
import sys
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from cutaway.answering.services import Services
from cutaway.answering.turn import Turn
from cutaway.chats.store import Store
from cutaway.chats.tree import Chat, Node
from cutaway.documents import indexing
from cutaway.preferences import Preferences
from cutaway.settings import ChatSettings
from cutaway.storage import paths
from cutaway_engine import Engine, ModelOptions, Sampling

MODEL = sys.argv[1] if sys.argv[1:] else "HuggingFaceTB/SmolLM2-1.7B-Instruct"
FILES = {
    "lease.txt": "The rent is 1,140 euros, due on the 3rd of each month. The notice period is nine weeks.",
    "boiler.txt": "The boiler is a Vesta K40. Error F28 means that the gas valve is closed.",
    "club.txt": "The rowing club meets on Thursdays at Mill Quay. The locker code is 7391.",
    "trip.txt": "The ferry to Sandholm leaves at 06:45. The booking reference is QX52.",
}
SUMS = {
    "What is 4817 times 263?": "1266871",
    "What is 17.5% of 2340?": "409.5",
    "Divide 98532 by 12.": "8211",
    "What is 2 to the power of 31?": "2147483648",
    "What is the square root of 190969?": "437",
    "Add 38475, 9281 and 77654.": "125410",
    "I buy 37 chairs at 129 euros each. What do I pay?": "4773",
    "What is 1000003 minus 47219?": "952784",
    "A 640 euro bike is reduced by 15%. What does it cost now?": "544",
    "How many seconds are there in 19 days?": "1641600",
    "What is (314 + 159) * 26?": "12298",
    "Share 7452 euros equally among 23 people. How much does each get?": "324",
}
FACTS = {
    "How much is my rent?": "1140",
    "How long is the notice period of my lease?": "nine",
    "Which model is my boiler?": "k40",
    "What does error F28 on the boiler mean?": "gas valve",
    "What is the locker code at the rowing club?": "7391",
    "Where does the rowing club meet?": "mill quay",
    "When does the ferry to Sandholm leave?": "6:45",
    "What is my ferry booking reference?": "qx52",
}


def answer(services, question, collections):
    settings = ChatSettings(sampling=Sampling(temperature=0), max_tokens=80, tools=True, collections=collections)
    chat = Chat(settings=settings)
    reply = chat.add(Node("assistant", parent=chat.add(Node("user", question)).id))
    with closing(Store(None)) as store:
        turn = Turn(services, store, chat, reply, MODEL, settings, adjust=lambda asked: replace(asked, chat=None))
        try:
            list(turn.events())
        except Exception as error:
            print(f"  {error}")
    return chat.path()


os.environ["CUTAWAY_MODELS"] = str(paths.models_dir())
with tempfile.TemporaryDirectory() as home, Engine(paths.models_dir()) as engine:
    os.environ["CUTAWAY_HOME"] = home
    engine.load(ModelOptions(model=MODEL)).result()
    with closing(Services(engine, Preferences())) as services:
        for name, text in FILES.items():
            Path(home, name).write_text(text)
        list(indexing.refresh(services.documents.add_roots("Notes", [Path(home, name) for name in FILES])))
        for kind, questions, collections in (("sums", SUMS, ()), ("facts", FACTS, ("Notes",))):
            right = 0
            for question, expected in questions.items():
                path = answer(services, question, collections)
                right += (is_right := expected in path[-1].content.replace(",", "").lower())
                calls = [(node.call.arguments, node.content[:40]) for node in path if node.call]
                print(is_right, question, calls, repr(path[-1].content[:120]), flush=True)
            print(f"{kind}: {right} of {len(questions)} end right")
