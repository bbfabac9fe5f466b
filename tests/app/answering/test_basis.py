import pytest

from cutaway.answering.checking.basis import GivenPassage, with_basis
from cutaway.chats.check import Sentence


@pytest.mark.parametrize(
    ("each", "without_all", "basis", "source"),
    [
        ([0.5, 7.5, 0.2], 13.1, "passage", 2),
        ([0.7, 0.4, 0.2], 10.4, "several", 1),
        ([0.1, 0.4, 0.2], 1.5, "none", 0),
        ([3.1, -0.2, 1.2], -2.8, "none", 0),
    ],
)
def test_a_sentence_rests_on_a_passage_only_if_the_passages_together_make_it_likelier(
    each, without_all, basis, source
):
    passages = [GivenPassage("", source=number) for number in (1, 2, 3)]
    sentence = with_basis(Sentence(start=0, end=1, support=1), passages, [*each, without_all])
    assert (sentence.basis, sentence.source) == (basis, source)
