from dataclasses import replace

import pytest

from cutaway.answering import evidence
from cutaway.chats.check import AnswerCheck, Sentence
from cutaway.documents.citations import Source
from cutaway.documents.tables.result import QueryResult
from driving import chat_of

LEASE = (
    "The tenant shall keep the flat clean. The tenant shall not keep a dog in the flat.",
    "The rent is due monthly. The deposit is £1,250.00, and is returned within 30 days. Keys are not copied.",
    "The boiler is serviced by the landlord each October. The deposit is not for repairs.",
)


def sources(*texts):
    return [
        Source(path="/lease.txt", location="line 1", text=text, part=number, parts=9, number=number)
        for number, text in enumerate(texts, start=1)
    ]


def summary(quotations, first):
    found = quotations[first]
    return found.source.number, found.reason, [found.text[start:end] for start, end in found.closest]


def opened(*arguments):
    return summary(*evidence.quotations(*arguments))


@pytest.mark.parametrize(
    ("texts", "answer", "number", "marked"),
    [
        (LEASE, "It is 1250 pounds.", 2, ["The deposit is £1,250.00, and is returned within 30 days."]),
        (LEASE, "Landlords service boilers.", 3, ["The boiler is serviced by the landlord each October."]),
        (("租金每月五日支付。", "不得养狗。押金为三千元。"), "押金是三千元。", 2, ["押金为三千元。"]),
        (
            ("Аренда платится ежемесячно.", "Залог вернут в марте."),
            "Залог вернётся в марте",
            2,
            ["Залог вернут в марте."],
        ),
        (("Ann | 12\nBob | 40", "Cy | 17\nDee | 93\nEd | 8"), "Dee scored 93.", 2, ["Dee | 93"]),
    ],
)
def test_an_uncited_answer_opens_at_its_closest_sentence(texts, answer, number, marked):
    assert opened(sources(*texts), answer) == (number, evidence.CLOSEST, marked)


def test_a_rare_word_outweighs_common_ones():
    given = sources(*["Tenant must tell landlord."] * 5, "Asbestos survey.")
    assert opened(given, "Tenant, landlord: asbestos survey")[0] == 6


def test_the_question_breaks_a_tie():
    given = sources("Garage. The fee is 40 pounds.", "Cellar. The fee is 40 pounds.")
    assert [opened(given, "It is 40 pounds.", f"And the {room}?")[0] for room in ("garage", "cellar")] == [1, 2]


def test_it_says_when_none_is_close():
    given = sources(*LEASE)
    assert opened(given, "The capital of France is Paris, and it is not small.")[1:] == (evidence.NONE_CLOSE, [])
    assert opened(given, "Yes.", "Is the boiler serviced?")[:2] == (3, evidence.CLOSEST_TO_QUESTION)
    assert opened(sources("", "…"), "?!") == (1, evidence.NONE_CLOSE, [])


def test_a_check_comes_before_a_citation_and_that_before_likeness():
    given = sources(*LEASE)
    answer = "The deposit is £1,250 [1]."
    assert opened(given, answer) == (1, evidence.CITED, [])
    assert opened(given, "The deposit is £1,250 [1, 2].")[:2] == (2, evidence.CITED)
    for basis, expected in (("passage", (3, evidence.CHECKED)), ("several", (1, evidence.CITED))):
        sentence = Sentence(start=0, end=5, support=1, basis=basis, source=3)
        assert (
            opened(given, answer, "", AnswerCheck(consistency=1, samples=(), sentences=(sentence,)))[:2] == expected
        )


@pytest.mark.parametrize(("asked_at", "error", "number"), [(2, "", 2), (0, "", 1), (2, "No such column", 1)])
def test_only_this_questions_good_result_comes_first(asked_at, error, number):
    passage, result = sources("The total weight was large.", "sum = 7")
    result = replace(result, table="sales", result=QueryResult(sql="SELECT 7", error=error))
    chat = chat_of("Sum?", "7.", "Weight?", "The total weight was large.")
    question = chat.path()[asked_at]
    question.info = question.info.model_copy(update={"sources": (passage, result)})
    assert summary(*evidence.behind(chat, chat.path()[-1], [passage, result]))[0] == number
