import math
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cutaway.answering.checking.agreement import OtherAnswers
from cutaway.answering.checking.meaning import EMBEDDER, Meaning, Spelling
from cutaway.answering.checking.remarks import headline
from cutaway.chats.check import AnswerCheck, Sample, Sentence
from cutaway.chats.trace import Step, Trace


@pytest.fixture(scope="module")
def meaning(multilingual):
    def embed(texts):
        embedded = multilingual.embed(EMBEDDER, texts).result()
        return [embedded.whole(place) for place in range(len(texts))]

    return Meaning(embed)


@pytest.fixture(scope="module")
def compare(meaning):
    return lambda question, answer, others, logprob_of=None: OtherAnswers(question, answer, others, meaning).check(
        logprob_of
    )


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
        ("When did it open?", "In May 1972.", "Mayor Ann Lee opened Central Park on 4 May 1972.", True),
        ("When did it open?", "It opened in 1972.", "It opened around 1972.", True),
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
        ("When was it built?", "In the 19th century.", "In the 20th century.", False),
        ("Who was second?", "John Adams.", "Samuel Adams.", False),
        ("Where is it?", "Austria.", "Australia.", False),
        ("Did it work?", "The test failed.", "The test did not fail.", False),
        ("Why did he leave?", "He was ill.", "Because he felt sick.", True),
        ("Why did he leave?", "He was ill.", "He was bored.", False),
        ("What do vets do?", "Vets treat sick animals.", "They give medical care to pets and livestock.", True),
        ("What does she do?", "She treats heart disease in adults.", "She treats skin disease in adults.", False),
        ("¿Se oxida el oro en el aire?", "El oro no se oxida en el aire.", "No, no se oxida.", True),
        ("¿Se oxida el oro en el aire?", "El oro no se oxida en el aire.", "El oro se oxida en el aire.", False),
        ("¿Cuál es mayor, Marte o Venus?", "Venus es mayor que Marte.", "Marte es mayor que Venus.", False),
        ("Was kostet es?", "Es kostet 1.200 Euro.", "Der Preis beträgt 1200 Euro.", True),
        ("Что это?", "Это очень большой дом.", "Огромное здание.", True),
        ("他为什么迟到？", "因为路上堵车。", "由于交通拥堵。", True),
        ("متى؟", "في عام ١٩٧٢.", "1972", True),
    ],
)
def test_answers_agree_by_what_they_add_to_the_question(compare, question, answer, other, agrees):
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
        "Lo siento, no dispongo de ese dato.",
        "Non lo so.",
        "Мне это неизвестно.",
        "我不太清楚。",
    ],
)
def test_refusals_that_agree_are_no_consistent_answer(compare, refusal):
    check = compare("Who wrote Emma?", refusal, [refusal] * 6)
    assert (check.consistency, check.outcome, check.declines) == (0, "unjudged", True)


@pytest.mark.parametrize(
    "answer",
    [
        "Jane Austen. I'm not sure when.",
        "Sure! Jane Austen. I don't know when.",
        "My training data says Jane Austen.",
    ],
)
def test_an_answer_with_a_caveat_is_no_refusal(compare, answer):
    assert compare("Who wrote Emma?", answer, [answer] * 6).agreeing == 6


def test_answers_that_differ_are_grouped_and_an_invented_sentence_is_marked(compare):
    answer = "1. Dr. Ada Byron built it [2].\n2. It cost 4,000 pounds."
    others = ["It was built by Dr. Ada Byron."] * 4 + ["Tom Hall built it.", "It was built by Tom Hall."]
    check = compare("Who built it?", answer, others)
    assert [sample.group for sample in check.samples] == [1, 1, 1, 1, 2, 2]
    assert [sample.in_part for sample in check.samples] == [True] * 4 + [False] * 2
    assert [(answer[found.start : found.end], found.doubted) for found in check.sentences if found.mark] == [
        ("2. It cost 4,000 pounds.", ("4,000",))
    ]
    assert check.verdict() == "1 of 2 sentences is in doubt"


def test_a_doubted_name_is_shown_whole(compare):
    [sentence] = compare("Who built it?", "By Jean-Luc Roy and Ann Lee, in 1972.", ["In 1972."]).sentences
    assert sentence.doubted == ("Jean-Luc Roy", "Ann Lee")


def test_an_answer_that_others_contradict_is_less_consistent_than_one_that_they_leave_open(compare):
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
    compare, question, tokens, likelihood
):
    answer = "".join(text for text, _ in tokens)
    check = compare(question, answer, [answer], trace_of(*tokens).logprob_of)
    assert check.consistency == pytest.approx((1 + likelihood) / 2)


def test_a_trace_covers_only_an_answer_that_was_all_written_in_it():
    trace = trace_of(("In", 0.5), (" 1972", 0.5))
    assert trace.covers("In 1972")
    assert not trace.covers("In 1972, in May")
    assert not Trace((2, 0), trace.steps[1:]).covers("In 1972")


@pytest.mark.parametrize("question", ["¿Se oxida el oro en el aire?", "Háblame del oro.", "Does gold rust?"])
def test_a_denial_is_an_answer_and_no_refusal(compare, question):
    answer = "El oro no se oxida en el aire."
    check = compare(question, answer, [answer] * 6)
    assert (check.consistency, check.outcome, check.verdict()) == (1, "consistent", "6 of 6 answers agree")


EMAIL = "Dear Sam,\n\nI am ill today. Could we move our meeting to Friday?\n\nBest,\nAnn"


@pytest.mark.parametrize(
    ("request_", "reply"),
    [
        ("Write a short email to move a meeting.", EMAIL),
        ("Escribe un correo para cambiar la reunión.", EMAIL),
        ("Write a poem about snow.", "White on the hill,\nall the world still."),
        ("Write a function that adds two numbers.", "```python\ndef add(a, b):\n    return a + b\n```"),
        ("How can I make new friends?", "Join a club. Say yes to invitations. Be patient."),
    ],
)
def test_free_writing_is_not_scored_as_fact(compare, request_, reply):
    check = compare(request_, reply, [reply, "Dear Sam,\n\nI resign.\n\nBest,\nAnn", "Hi Sam, is Monday free?"])
    assert (check.is_writing, check.sentences, check.outcome) == (True, (), "unjudged")
    assert [sample.group for sample in check.samples] == [0, 1, 2]


def test_a_short_answer_is_not_taken_for_a_courtesy_or_for_writing(compare):
    assert compare("What is 4 in Roman numerals?", "IV", ["IV"]).is_scored
    assert compare("How many?", "Happy to help, it is 12!", ["12."]).is_scored
    assert compare("the song write me a poem", "Write Me a Poem", ["No."]).is_scored


@pytest.mark.parametrize("question", ["Who wrote the poem Ozymandias?", "Tell me about Shelley."])
def test_a_long_answer_about_writing_is_scored(compare, question):
    answer = "Shelley was a poet. He wrote Ozymandias in 1817. He drowned in 1822."
    assert compare(question, answer, [answer]).outcome == "consistent"


@pytest.mark.parametrize(
    ("answer", "is_stated"),
    [("The rent is 850 euros.", True), ("The rent is 950 euros.", False), ("Pets are allowed.", False)],
)
def test_a_passage_clears_only_what_it_states(meaning, answer, is_stated):
    comparison = OtherAnswers("What does the lease say?", answer, ["I don't know."] * 6, meaning)
    [sentence] = comparison.check().sentences
    assert comparison.is_stated_in(sentence, "Pets are not allowed. The monthly rent is 850 euros.") == is_stated


@pytest.mark.parametrize(
    ("other", "agrees"),
    [("It is safe until 1972.", True), ("It is safe until 1974.", False), ("It is not safe until 1972.", False)],
)
def test_spelling_alone_still_tells_numbers_and_a_plain_denial_and_claims_no_more(other, agrees):
    check = OtherAnswers("Tell me.", "It is safe until 1972.", [other], Spelling()).check()
    assert (check.agreeing, check.outcome) == (agrees, "unjudged" if agrees else "marked")
    assert headline(check, []).endswith("compared by spelling")


@pytest.mark.parametrize(
    ("name", "other", "doubted"),
    [
        ("Mr. Darcy", "Darcy", ()),
        ("Mr. Darcy", "Fitzwilliam Darcy", ()),
        ("Fitzwilliam Darcy", "Mr. Darcy", ()),
        ("Prof. Higgins", "Higgins", ()),
        ("Mr. Darcy", "Mr. Collins", ("Mr. Darcy",)),
        ("Mr. Darcy", "Wickham", ("Mr. Darcy",)),
        ("Mr. Bennet", "Mrs. Bennet", ("Mr. Bennet",)),
    ],
)
def test_a_title_is_part_of_its_name_and_no_fact_by_itself(name, other, doubted):
    check = OtherAnswers("Who wrote it?", f"It was {name}.", [f"It was {other}."], Spelling()).check()
    assert [sentence.doubted for sentence in check.sentences] == [doubted]
    assert check.agreeing == (not doubted)


def assert_of_one_mind(check):
    """The icon, the headline and the marks."""
    marks = [sentence.mark for sentence in check.sentences]
    verdict = check.verdict()
    is_count = "agree" in verdict
    is_minority = 2 * check.agreeing <= len(check.samples)
    warns = "in doubt" in verdict or "no passage" in verdict or (is_count and is_minority)
    assert any(marks) == warns == (check.outcome == "marked")


SAID = [
    "Ann Lee built it.",
    "Tom Hall built it.",
    "It opened in 1972.",
    "It opened in 1974.",
    "Ann Lee opened it in 1972.",
    "It is made of steel.",
    "It is not made of steel.",
    "I don't know.",
    "Sure!",
]
ANSWERS = st.lists(st.sampled_from(SAID), min_size=1, max_size=3).map(" ".join)


@settings(max_examples=60)
@given(answer=ANSWERS, others=st.lists(ANSWERS, min_size=1, max_size=3), copies=st.integers(0, 3))
def test_the_headline_the_icon_the_groups_and_the_marks_never_disagree(compare, answer, others, copies):
    check = compare("Who built the bridge?", answer, others + [answer] * copies)
    assert_of_one_mind(check)
    for sentence in check.sentences:
        assert check.agreeing <= round(sentence.support * len(check.samples))
        assert not sentence.doubted or sentence.support < 0.5
    assert all(sample.group == (-1 if check.declines else 0) for sample in check.samples[len(others) :])


SENTENCES = st.builds(
    Sentence,
    start=st.just(0),
    end=st.just(1),
    support=st.floats(0, 1),
    doubted=st.sampled_from([(), ("1972",)]),
    basis=st.sampled_from(["", "passage", "several", "none"]),
)


@given(st.lists(SENTENCES, min_size=1, max_size=3), st.lists(st.integers(-1, 1), min_size=1), st.booleans())
def test_a_stored_check_shows_one_judgement_whatever_its_groups_are(sentences, groups, is_stated):
    sentences = [replace(found, is_stated=is_stated and found.rests_on_passage) for found in sentences]
    samples = tuple(Sample("", group) for group in groups)
    assert_of_one_mind(AnswerCheck(consistency=1, samples=samples, sentences=tuple(sentences)))


@pytest.mark.parametrize(
    ("question", "answer", "other", "agrees"),
    [
        (
            "What is the capital of France?",
            "The capital of France is Paris.",
            "It is the capital of France.",
            False,
        ),
        ("Where was she born?", "In Tokyo.", "In Japan.", False),
        ("Where was she born?", "In Germany.", "In Germania.", True),
    ],
)
def test_a_related_name_is_not_the_same_name(meaning, question, answer, other, agrees):
    assert OtherAnswers(question, answer, [other], meaning).check().agreeing == agrees
