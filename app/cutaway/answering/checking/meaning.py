"""What words and sentences mean, in any language that a multilingual embedding model knows.

A kind of sentence is learnt from examples, as a direction among the model's vectors. So no wording is looked for.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import ClassVar, Literal

import numpy as np

from cutaway_resources import read_json

from ...preferences import DEFAULT_EMBEDDER

# Whichever model is chosen for search: the thresholds here hold for this one, and another may know only English.
EMBEDDER = DEFAULT_EMBEDDER

Embed = Callable[[Sequence[str]], Sequence[np.ndarray]]
Role = Literal["statement", "refusal", "courtesy"]

KNOWN = 0.3  # the least weight of a text whose vector is trusted
_RIDGE = 0.3
_MARGIN = 0.1  # by which a sentence must be more like a refusal or a courtesy than a statement
_NUMERALS = [str(number) for number in (*range(1, 21), *range(30, 101, 10))]
_SAME_NUMBER = 0.72
_ANCHORS = ["", "yes", "no", "not", "or", "and", *_NUMERALS]  # what other words are measured against


class Spelling:
    """What is left without an embedding model. Words are alike only if they are spelt alike."""

    is_blind = True

    def learn(self, texts: Iterable[str]) -> None:
        """Read these at one go, which is quicker than as each is asked about."""

    def role(self, sentence: str) -> Role:
        return "statement"

    def asks_for_writing(self, request: str) -> float:
        """Above 0 for a request that has no one right answer: an email, a story, code or advice."""
        return -1.0

    def denial(self, sentence: str) -> float:
        """About 1 for a sentence that says no, and 0 for another."""
        return 0.0

    def likeness(self, one: str, other: str) -> float:
        """1 for the same meaning, and about 0 for unrelated ones."""
        return float(one == other)

    def weight(self, word: str) -> float:
        """From 1 for a word that says much, down to 0.1 for one that only joins others."""
        return 1.0 if len(word) > 3 or not word.isascii() else 0.3

    def numeral(self, word: str) -> str:
        """The digits of a number that is spelt out, or else nothing."""
        return ""

    def may_deny(self, word: str) -> bool:
        return len(word) <= 5

    def is_yes_or_no(self, word: str) -> bool:
        return False

    def is_or(self, word: str) -> bool:
        return False


class Meaning(Spelling):
    """The same questions, put to the embedding model. It keeps each text's vector, so make one for each check."""

    is_blind = False
    _examples: ClassVar[dict[str, np.ndarray]] = {}  # their vectors are the same for every check

    def __init__(self, embed: Embed) -> None:
        self._embed = embed
        self._vectors = dict(self._examples)
        self._distinct: dict[str, np.ndarray] = {}
        self._weights: dict[str, float] = {}
        examples = read_json("check_examples.json")
        statements, denials = map(list, zip(*examples["statements_and_denials"], strict=True))
        plain = examples["sentences"]["statement"] + statements
        self.learn(_ANCHORS)
        self._requests = self._fit(examples["requests"])
        self._roles = self._fit(examples["sentences"] | {"statement": plain + denials})
        self._denials = self._fit({"statement": plain, "denial": denials})
        self._examples.update(self._vectors)

    def learn(self, texts: Iterable[str]) -> None:
        if new := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            self._vectors.update(zip(new, self._embed(new), strict=True))

    def _vector(self, text: str) -> np.ndarray:
        self.learn([text])
        return self._vectors[text]

    def _features(self, text: str) -> np.ndarray:
        return np.append(self._vector(text), 1)

    def _fit(self, kinds: Mapping[str, Sequence[str]]) -> dict[str, np.ndarray]:
        """Ridge regression: for each kind, the direction along which its examples score 1 and all others 0."""
        texts = [text for examples in kinds.values() for text in examples]
        self.learn(texts)
        features = np.array([self._features(text) for text in texts])
        wanted = np.repeat(np.eye(len(kinds)), [len(examples) for examples in kinds.values()], axis=0)
        mix = np.linalg.solve(features @ features.T + _RIDGE * np.eye(len(texts)), wanted)
        return dict(zip(kinds, mix.T @ features, strict=True))

    def _direction(self, text: str) -> np.ndarray:
        """Less what it shares with the empty text. Words that the model hardly knows all lie near that."""
        if text not in self._distinct:
            vector = self._vector(text)
            empty = self._vector("")
            rest = vector - (vector @ empty) * empty
            self._distinct[text] = rest / max(float(np.linalg.norm(rest)), 1e-3)
        return self._distinct[text]

    def role(self, sentence: str) -> Role:
        if self.weight(sentence) < KNOWN:  # a bare symbol or a rare name, whose vector says nothing
            return "statement"
        scores = {kind: direction @ self._features(sentence) for kind, direction in self._roles.items()}
        if max(scores["refusal"], scores["courtesy"]) < scores["statement"] + _MARGIN:
            return "statement"
        return "refusal" if scores["refusal"] > scores["courtesy"] else "courtesy"

    def asks_for_writing(self, request: str) -> float:
        return float((self._requests["writing"] - self._requests["fact"]) @ self._features(request))

    def denial(self, sentence: str) -> float:
        return float(np.clip(self._denials["denial"] @ self._features(sentence), 0, 1))

    def likeness(self, one: str, other: str) -> float:
        return float(self._direction(one) @ self._direction(other))

    def weight(self, word: str) -> float:
        if word not in self._weights:  # it is asked for each pair of words
            self._weights[word] = float(np.clip((0.85 - self._vector(word) @ self._vector("")) / 0.3, 0.1, 1))
        return self._weights[word]

    def numeral(self, word: str) -> str:
        likeness, nearest = max((self.likeness(word, numeral), numeral) for numeral in _NUMERALS)
        return nearest if likeness >= _SAME_NUMBER else ""

    def may_deny(self, word: str) -> bool:
        return max(self.likeness(word, "not"), self.likeness(word, "no")) >= 0.6

    def is_yes_or_no(self, word: str) -> bool:
        return max(self.likeness(word, "yes"), self.likeness(word, "no")) >= 0.7

    def is_or(self, word: str) -> bool:
        return self.likeness(word, "or") >= max(0.62, self.likeness(word, "and") + 0.15)
