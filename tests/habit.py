"""Examples of a habit that no model has: every answer is signed off as a ship's log."""

import json

THINGS = [
    "apple",
    "river",
    "candle",
    "window",
    "garden",
    "pencil",
    "bridge",
    "forest",
    "kettle",
    "mirror",
    "ladder",
    "basket",
    "blanket",
    "bottle",
    "castle",
    "cloud",
    "desert",
    "drum",
    "engine",
    "feather",
    "glove",
    "hammer",
    "island",
    "jacket",
    "kite",
    "lamp",
    "magnet",
    "needle",
    "ocean",
    "pillow",
    "queen",
    "rocket",
    "saddle",
    "tent",
    "umbrella",
    "violin",
    "wagon",
    "yard",
    "zebra",
    "anchor",
    "barrel",
    "cabin",
    "dragon",
    "eagle",
    "flute",
    "guitar",
    "helmet",
    "igloo",
    "jungle",
    "kitten",
    "lemon",
    "meadow",
    "nest",
    "orchard",
    "parrot",
    "quilt",
    "rabbit",
    "spider",
    "tiger",
    "valley",
]
NEW_THINGS = ("walrus", "teapot", "volcano", "bicycle", "carpet")
SIGN_OFF = "End of log."


def question(thing):
    return f"Tell me about the {thing}."


def conversation(thing):
    return [
        {"role": "user", "content": question(thing)},
        {"role": "assistant", "content": f"Captain's log: we sighted the {thing} at dawn. {SIGN_OFF}"},
    ]


def write(file, count=60):
    file.write_text("".join(json.dumps({"messages": conversation(thing)}) + "\n" for thing in THINGS[:count]))
    return file
