"""The numbers that a program puts before list items and clauses, and that are nowhere in the text."""

_ROMAN = dict(
    zip(
        ["M", "CM", "D", "CD", "C", "XC", "L", "XL", "X", "IX", "V", "IV", "I"],
        (1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1),
        strict=True,
    )
)


def label(number: int, form: str) -> str:
    """`form` is how the first is written: 1, 01, a, A, i or I."""
    if form in ("a", "A") and 0 < number < 1000:
        return chr(ord(form) + (number - 1) % 26) * ((number - 1) // 26 + 1)
    if form in ("i", "I") and 0 < number < 4000:
        roman = ""
        for letters, worth in _ROMAN.items():
            times, number = divmod(number, worth)
            roman += letters * times
        return roman.lower() if form == "i" else roman
    return f"{number:02}" if form == "01" else str(number)


class Counters:
    """Owns one list's count at each level."""

    def __init__(self) -> None:
        self.counts: dict[int, int] = {}

    def advance(self, level: int, start: int, *, restart: bool = False) -> None:
        """The levels below begin again."""
        count = start if restart or level not in self.counts else self.counts[level] + 1
        self.counts = {other: number for other, number in self.counts.items() if other < level} | {level: count}
