import re

import pytest

from cutaway_engine.text.repeats import Given, RepeatFinder, opens_plain_word

OPENING = "The keeper woke early and climbed the stairs to see whether the storm had passed. "
ROUND = "He looked out at the grey water for a long time. He knew that nobody would come to the island that day. "
CHORUS = "Rain on the window, rain on the door\nRain on the river, rain on the shore\nLet it come down all night long\nThis is my only song\n\n"
LONG_CHORUS = (
    "And we will all go down to the harbour when the evening tide is high,\n"
    "And we will watch the little boats that never learn to say goodbye.\n\n"
)
VERSES = [
    "I left my coat at the station\nMy shoes were full of sand\n\n",
    "Now summer is a rumour\nAnd clouds have bought the land\n\n",
]


def kept(text, prompt="Write."):
    """The text before the first repeat that is found, or None."""
    finder = RepeatFinder(Given(lambda: prompt, prompt))
    pieces = re.findall(r" ?[a-zA-Z]+| ?[^\sa-zA-Z]|\s", text)
    for place, piece in enumerate(pieces):
        if repeat := finder.add(place, piece):
            return "".join(pieces[: repeat.start]).strip()
    return None


LOOPS = {
    "exact": (OPENING + ROUND, ROUND * 4),
    "small changes": (
        OPENING + ROUND,
        "".join(
            ROUND.replace("day", word).replace("He looked", "She looked") for word in ("night", "week", "year")
        ),
    ),
    "a list that starts over": (
        "1. Be kind to the people that you meet.\n2. Walk outside for an hour each morning.\n",
        "".join(
            f"{2 * n + 1}. Be kind to the people that you meet.\n{2 * n + 2}. Walk outside for an hour each morning.\n"
            for n in (1, 2, 3)
        ),
    ),
    "a stanza for ever": (VERSES[0] + CHORUS, CHORUS * 5),
    "no spaces": (
        "他每天早上都去海边散步。他觉得那里的风景非常美丽。",
        "他每天早上都去海边散步。他觉得那里的风景非常美丽。" * 4,
    ),
    "the same year each time": (
        "In 1901 the keeper left the island and went to live with his sister. ",
        "".join(
            f"In 1901 the keeper left the island and went to live with his {kin}. "
            for kin in ("aunt", "son", "wife")
        ),
    ),
    "a section for ever": ("## One\nHello.\n## Two\n- " + OPENING + "\n", ("## Two\n- " + OPENING + "\n") * 6),
    "after code": ("```\nx = 1\n```\n" + ROUND, ROUND * 4),
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_is_found_where_it_begins(name):
    before, loop = LOOPS[name]
    assert kept(before + loop) == before.strip()


def test_a_loop_with_no_full_stop_is_found():
    assert kept(OPENING + "and then he ran, " * 40).startswith(OPENING.strip())


MEANT = {
    "code": "```python\n" + "print the same long line of words once more\n" * 20 + "```\n",
    "bare code": "int main() {\n" + '    printf("the same long line of words once more");\n' * 20 + "}\n",
    "a table": "| Name | Note |\n|---|---|\n"
    + "| Not known yet. Ask again | There is no note for this one. |\n" * 20,
    "sums": "".join(f"{a} x {b} = {a * b}\n" for a in range(1, 9) for b in range(1, 9)),
    "counting": "".join(f"The square of the number {n} is equal to {n * n}. " for n in range(30)),
    "like items": "".join(
        f"- On this day we all have the same lunch: {food}\n"
        for food in ["soup", "rice", "fish", "eggs", "beans", "pasta", "bread", "stew"]
    ),
    "a refrain": VERSES[0] + CHORUS + VERSES[1] + CHORUS + CHORUS,
    "a refrain of long lines": (VERSES[0] + LONG_CHORUS + VERSES[1] + LONG_CHORUS),
    "like sections": "".join(
        f"Day {day}:\n- Porridge with a little honey and some cinnamon on the top\n"
        "- Grilled chicken with a salad, roasted vegetables and a slice of brown bread\n- Baked fish and rice\n\n"
        for day in range(1, 8)
    ),
    "zeros": "0, " * 300,
    "a summary": OPENING + ROUND + "Then the boat arrived after all, with bread and letters from home. " + OPENING,
}


@pytest.mark.parametrize("name", MEANT)
def test_what_is_meant_to_repeat_is_left_alone(name):
    assert kept(MEANT[name]) is None


@pytest.mark.parametrize(
    ("prompt", "text"), [(f"Copy this. {ROUND}", ROUND * 6), ("Say hello forever", "hello " * 200)]
)
def test_a_copy_of_the_prompt_is_left_alone(prompt, text):
    assert kept(text) is not None
    assert kept(text, prompt) is None


@pytest.mark.parametrize(
    ("question", "asks"),
    [("Say it 20 times.", True), ("What is 12 times 13?", False), ("Tell of old times", False)],
)
def test_a_question_can_ask_for_repeats(question, asks):
    assert Given(str, question).asks_for_repeats == asks


def test_a_long_question_with_the_same_words_excuses_no_loop():
    assert kept(ROUND * 4, " ".join(sorted(ROUND.split()))) == ROUND.strip()


def test_only_the_start_of_a_plain_word_may_be_barred():
    pieces = [" sea", " море", "海", " Paris", "ing", "ость", " 19", " ", ","]
    assert list(filter(opens_plain_word, pieces)) == pieces[:3]
