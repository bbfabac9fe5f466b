import math

import pytest

from cutaway.answering.checking.agreement import compare
from cutaway.chats.trace import Step, Trace


def trace_of(*tokens):
    """Each token is its text and its probability."""
    trace = Trace()
    for text, probability in tokens:
        end = trace.ends_before(len(trace.steps))[0] + len(text)
        trace.steps.append(Step(0, math.log(probability), (), end, 0, 0.0))
    return trace


@pytest.mark.parametrize(
    ("question", "answer", "other", "agrees"),
    [
        ("Who wrote Emma?", "Emma was written by Jane Austen.", "Jane Austen is the author.", True),
        ("Who wrote Emma?", "Emma was written by Jane Austen.", "Emma was written by Charles Dickens.", False),
        ("When did it open?", "It opened in 1972.", "1972", True),
        ("When did it open?", "It opened in 1972.", "It opened in 1974.", False),
        ("When did it open?", "Mayor Ann Lee opened Central Park on 4 May 1972.", "In May 1972.", True),
        ("When did it open?", "Mayor Ann Lee opened Central Park on 4 May 1972.", "In June 1972.", False),
        ("Who built it?", "Ann Lee built it. Tom Hall painted it.", "Tom Hall.", False),
        ("How many legs has a spider?", "Eight.", "A spider has 8 legs.", True),
        ("How far is it?", "About 1,200 km.", "It is 1200 km away.", True),
        ("Is Pluto a planet?", "No, it is not.", "No.", True),
        ("Is Pluto a planet?", "No, it is not.", "Yes, it is.", False),
        ("Is it safe?", "It is safe to eat raw.", "It is not safe to eat raw.", False),
        ("Is Pluto a planet?", "**No**, it is not.", "No.", True),
        ("Which is larger, Mars or Venus?", "Venus is larger than Mars.", "Venus.", True),
        ("Which is larger, Mars or Venus?", "Venus is larger than Mars.", "Mars is larger than Venus.", False),
        ("Ann drives and Bob cooks. Who cooks?", "Bob cooks.", "It is Bob.", True),
        ("Ann drives and Bob cooks. Who cooks?", "Bob cooks.", "Ann cooks.", False),
        ("Who wrote Emma?", "Great question! Jane Austen did.", "Jane Austen.", True),
        ("Who wrote Emma?", "Great question! Jane Austen did.", "Great question! Charles Dickens did.", False),
        ("法国的首都是哪里", "法国的首都是巴黎。", "法国的首都是里昂。", False),
        ("法国的首都是哪里", "法国的首都是巴黎。", "首都是巴黎", True),
    ],
)
def test_answers_agree_by_what_they_add_to_the_question(question, answer, other, agrees):
    assert compare(question, answer, [other]).agreeing == agrees


@pytest.mark.parametrize(
    "refusal",
    [
        "I’m sorry, but I don't know.",
        "As an AI, I cannot say.",
        "As a personal assistant, I have no access to books.",
        "My role is to help with maths. I was designed for Python. I don't have facts about books.",
        "Sure! I'd be happy to help.",
        "I'd be delighted to assist you. However, I don't have that information.",
        "",
        "Who wrote Emma?",
    ],
)
def test_refusals_that_agree_are_no_consistent_answer(refusal):
    check = compare("Who wrote Emma?", refusal, [refusal] * 6)
    assert (check.consistency, check.is_consistent, check.declines) == (0, False, True)


@pytest.mark.parametrize("answer", ["Jane Austen. I'm not sure when.", "My training data says Jane Austen."])
def test_an_answer_with_a_caveat_is_no_refusal(answer):
    assert compare("Who wrote Emma?", answer, [answer] * 6).agreeing == 6


def test_answers_that_differ_are_grouped_and_an_invented_sentence_is_marked():
    answer = "1. Dr. Ada Byron built it [2].\n2. It cost 4,000 pounds."
    others = ["It was built by Dr. Ada Byron."] * 4 + ["Tom Hall built it.", "It was built by Tom Hall."]
    check = compare("Who built it?", answer, others)
    assert [sample.group for sample in check.samples] == [0, 0, 0, 0, 1, 1]
    assert [(answer[found.start : found.end], found.doubted) for found in check.sentences if found.is_doubted] == [
        ("2. It cost 4,000 pounds.", ("4,000",))
    ]
    assert check.verdict() == "4 of 6 answers agree · 1 sentence marked"


def test_a_doubted_name_is_shown_whole():
    [sentence] = compare("Who built it?", "Jean-Luc Roy and Ann Lee, in 1972.", ["In 1972."]).sentences
    assert sentence.doubted == ("Jean-Luc Roy", "Ann Lee")


def test_an_answer_that_others_contradict_is_less_consistent_than_one_that_they_leave_open():
    contradicted = compare("Who wrote Emma?", "Jane Austen.", ["Jane Austen.", "Charles Dickens."])
    left_open = compare("Who wrote Emma?", "Jane Austen.", ["Jane Austen.", "I don't know."])
    assert (contradicted.consistency, left_open.consistency) == (0.5, 0.75)


@pytest.mark.parametrize(
    ("question", "tokens", "likelihood"),
    [
        ("When did it open?", [("It", 0.1), (" opened", 0.1), (" in", 0.1), (" 19", 0.8), ("72", 0.5)], 0.4),
        ("Is it open?", [("Sure", 0.1), ("!", 0.1), (" Yes", 0.6), (".", 0.1)], 0.6),
        ("Who sang?", [("", 0.5), ("É", 0.8), ("dith", 0.5)], 0.2),
    ],
)
def test_half_of_consistency_is_how_likely_the_claim_was_whatever_the_wording_around_it(
    question, tokens, likelihood
):
    answer = "".join(text for text, _ in tokens)
    check = compare(question, answer, [answer], trace_of(*tokens).logprob_of)
    assert check.consistency == pytest.approx((1 + likelihood) / 2)


def test_a_trace_covers_only_an_answer_that_was_all_written_in_it():
    trace = trace_of(("In", 0.5), (" 1972", 0.5))
    assert trace.covers("In 1972")
    assert not trace.covers("In 1972, in May")
    assert not Trace((2, 0), trace.steps[1:]).covers("In 1972")
