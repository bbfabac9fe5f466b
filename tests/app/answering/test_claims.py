import pytest

from cutaway.answering.checking import claims


@pytest.mark.parametrize(
    ("question", "answer", "other", "agrees"),
    [
        ("Who wrote Emma?", "Emma was written by Jane Austen.", "Jane Austen is the author.", True),
        ("Who wrote Emma?", "Emma was written by Jane Austen.", "Emma was written by Charles Dickens.", False),
        ("When did it open?", "It opened in 1972.", "1972", True),
        ("When did it open?", "It opened in 1972.", "It opened in 1974.", False),
        ("How many legs has a spider?", "Eight.", "A spider has 8 legs.", True),
        ("How far is it?", "About 1,200 km.", "It is 1200 km away.", True),
        ("Is Pluto a planet?", "No, it is not.", "No.", True),
        ("Is Pluto a planet?", "No, it is not.", "Yes, it is.", False),
        ("Is it safe?", "It is safe to eat raw.", "It is not safe to eat raw.", False),
        ("法国的首都是哪里", "法国的首都是巴黎。", "法国的首都是里昂。", False),
        ("法国的首都是哪里", "法国的首都是巴黎。", "首都是巴黎", True),
    ],
)
def test_answers_agree_by_what_they_add_to_the_question(question, answer, other, agrees):
    assert claims.compare(question, answer, [other]).agreeing == agrees


@pytest.mark.parametrize(
    "refusal", ["I’m sorry, but I don't know.", "As an AI, I cannot say.", "", "Who wrote Emma?"]
)
def test_refusals_that_agree_are_no_consistent_answer(refusal):
    check = claims.compare("Who wrote Emma?", refusal, [refusal] * 6)
    assert (check.consistency, check.is_consistent, check.declines) == (0, False, True)


def test_answers_that_differ_are_grouped_and_an_invented_sentence_is_marked():
    answer = "1. Dr. Ada Byron built it [2].\n2. It cost 4,000 pounds."
    others = ["It was built by Dr. Ada Byron."] * 4 + ["Tom Hall built it.", "It was built by Tom Hall."]
    check = claims.compare("Who built it?", answer, others)
    assert [sample.group for sample in check.samples] == [0, 0, 0, 0, 1, 1]
    assert [(answer[found.start : found.end], found.doubted) for found in check.sentences if found.is_doubted] == [
        ("2. It cost 4,000 pounds.", ("4,000",))
    ]
    assert check.verdict() == "4 of 6 answers agree · 1 sentence marked"
