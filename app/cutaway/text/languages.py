"""The languages that can be chosen for scans and for speech."""

from typing import NamedTuple

AUTOMATIC = "auto"


class Language(NamedTuple):
    """With Tesseract's names for its model and its script."""

    name: str
    model: str
    script: str = "Latin"


# By BCP 47 tag, which is how Vision's names for them begin.
LANGUAGES = {
    "ar": Language("Arabic", "ara", "Arabic"),
    "zh-Hans": Language("Chinese, Simplified", "chi_sim", "HanS"),
    "zh-Hant": Language("Chinese, Traditional", "chi_tra", "HanT"),
    "cs": Language("Czech", "ces"),
    "nl": Language("Dutch", "nld"),
    "en": Language("English", "eng"),
    "fr": Language("French", "fra"),
    "de": Language("German", "deu"),
    "el": Language("Greek", "ell", "Greek"),
    "he": Language("Hebrew", "heb", "Hebrew"),
    "hi": Language("Hindi", "hin", "Devanagari"),
    "it": Language("Italian", "ita"),
    "ja": Language("Japanese", "jpn", "Japanese"),
    "ko": Language("Korean", "kor", "Hangul"),
    "pl": Language("Polish", "pol"),
    "pt": Language("Portuguese", "por"),
    "ru": Language("Russian", "rus", "Cyrillic"),
    "es": Language("Spanish", "spa"),
    "sv": Language("Swedish", "swe"),
    "th": Language("Thai", "tha", "Thai"),
    "tr": Language("Turkish", "tur"),
    "uk": Language("Ukrainian", "ukr", "Cyrillic"),
    "vi": Language("Vietnamese", "vie"),
}
CHOICES = {AUTOMATIC: "Automatic"} | {tag: language.name for tag, language in LANGUAGES.items()}
