"""Recognising text on Linux, with Tesseract. It has to be told the language, so the likely ones are tried."""

import io
import os
import re
import statistics
import subprocess
from dataclasses import replace
from operator import attrgetter
from typing import TYPE_CHECKING

from ...text.languages import AUTOMATIC, LANGUAGES
from .recognised import SURE, Recognised, RecognisedLine, RecognisedWord, RecogniserError

if TYPE_CHECKING:
    from PIL.Image import Image

_ROW = re.compile(r"^(\d)(?:\t\d+){5}\t(\d+)\t(\d+)\t(\d+)\t(\d+)\t([-\d.]+)\t(.*)\n", re.MULTILINE)
_WHOLE_PAGE = "3"  # its "page segmentation modes"
_ONE_BLOCK = "6"
_HAN = ["HanS", "HanT", "Japanese"]  # they share so many characters that only reading tells them apart
_SCRIPTS_OF = {"Han": _HAN, "Japanese": _HAN, "Katakana": _HAN, "Hiragana": _HAN, "Korean": ["Hangul"]}
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff]")  # its plain text loses a space in such a line
_ANY_DIRECTION = re.compile("[\u3040-\ud7af]")  # a few lines of these can be taken for columns
_BEYOND_LATIN = re.compile("[\u0370-\u1cff\u3040-\ud7af]")
_ENOUGH_TO_GUESS = 100  # letters, from which to tell their script
_SMALL_PRINT = 20  # a line's height in pixels, as on a screen
_worth = attrgetter("worth")


def _run(*arguments: str, image: "Image | None" = None) -> subprocess.CompletedProcess[bytes]:
    """The picture is given over in memory, since it may be a private chat's."""
    data = io.BytesIO()
    if image:
        image.save(data, "PPM")
    environment = os.environ | {"OMP_THREAD_LIMIT": "1"}
    try:
        return subprocess.run(
            ["tesseract", *arguments], input=data.getvalue(), capture_output=True, env=environment
        )
    except FileNotFoundError:
        raise RecogniserError("Tesseract is not installed: run scripts/setup") from None
    except OSError as error:
        raise RecogniserError(f"Tesseract failed with “{error.strerror}”: install it again") from None


def installed() -> list[str]:
    """Its models: "deu" is a language's, and "Latin" is for all the languages of a script."""
    return _run("--list-langs").stdout.decode(errors="replace").splitlines()[1:]


def _models_by_script(models: list[str]) -> dict[str, str]:
    """Latin comes first. A script's own model is taken before those of its languages."""
    scripts: dict[str, list[str]] = {"Latin": ["eng"] if "eng" in models else []}
    for language in LANGUAGES.values():
        if language.model in models and language.model != "eng":
            scripts.setdefault(language.script, []).append(language.model)
    scripts |= {name: [model] for model in models if (name := model.removeprefix("script/"))[:1].isupper()}
    return {script: "+".join(found) for script, found in scripts.items() if found}


def _lines(output: str) -> list[RecognisedLine]:
    """Its table has the words, and only its plain text shows where Korean or Thai has a space between two."""
    text = _ROW.sub("", output).split("\ttext\n", 1)[-1]
    lines = []
    end = 0
    for level, *box, confidence, word in _ROW.findall(output):
        left, top, width, height = map(int, box)
        if level == "4":
            lines.append(RecognisedLine([], (left, top, left + width, top + height)))
        elif word := word.strip():
            start = text.find(word, end)
            is_joined = start == end and not _RIGHT_TO_LEFT.search(word + text[end - 1])
            lines[-1].words.append(RecognisedWord(word if is_joined else f" {word}", float(confidence)))
            end = end if start < 0 else start + len(word)
    return [line for line in lines if line.letters]


def _read(image: "Image", models: str, layout: str = _WHOLE_PAGE) -> Recognised:
    settings = ("tessedit_create_tsv", "tessedit_create_txt", "preserve_interword_spaces")
    options = [part for name in settings for part in ("-c", f"{name}=1")]
    done = _run("stdin", "stdout", "-l", models, "--psm", layout, *options, image=image)
    if done.returncode or any(f"loading language '{model}'".encode() in done.stderr for model in models.split("+")):
        cause = done.stderr.decode(errors="replace").strip().partition("\n")[0] or f"status {done.returncode}"
        raise RecogniserError(f"Tesseract failed with “{cause}”: install it again")
    return Recognised(_lines(done.stdout.decode(errors="replace")))


def _guess(image: "Image") -> tuple[int, str]:
    """The clockwise turn that would set it upright, and its script. Either may be wrong where there are few words."""
    done = _run("stdin", "stdout", "--psm", "0", "-c", "min_characters_to_try=10", image=image)
    found = re.search(r"Rotate: (\d+).*Script: (\w+)", done.stdout.decode(errors="replace"), re.DOTALL)
    return (int(found[1]), found[2]) if found else (0, "Latin")


def _sample(image: "Image", reading: Recognised) -> "Image":
    """The lines that are most in doubt, one under another."""
    from PIL import Image, ImageOps

    doubted = sorted(reading.lines, key=lambda line: line.letters * (line.confidence - SURE))
    doubted = doubted[:1] + [line for line in doubted[1:2] if not line.is_likely]
    strips = [image.crop(line.box) for line in doubted]
    for strip in strips:
        strip.thumbnail((2000, 64))  # in a photo, a "line" can be half of it
    strips = [ImageOps.expand(strip, 12, "white") for strip in strips]
    sample = Image.new("L", (max(strip.width for strip in strips), sum(strip.height for strip in strips)), "white")
    top = 0
    for strip in strips:
        sample.paste(strip, (0, top))
        top += strip.height
    return sample


def _model_for(sample: "Image", models: list[str]) -> str:
    """The one that is surest of it, if any is sure."""
    confidences = {"": float(SURE)}
    for model in models:
        whole = _read(sample, model, _ONE_BLOCK).whole
        confidences[model] = whole.confidence if whole.letters > 5 else 0
    return max(confidences, key=confidences.__getitem__)


def _best_view(image: "Image", turn: int, models: str) -> tuple["Image", Recognised]:
    """The picture, turned and enlarged if that helps, with its reading."""
    from PIL.Image import Resampling

    view = image.rotate(-turn, expand=True)
    reading = _read(view, models)
    if (
        turn
        and (reading.is_in_doubt or not reading.kept)
        and (unturned := _read(image, models)).worth > reading.worth
    ):
        view, reading = image, unturned
    if reading.lines and statistics.median(line.box[3] - line.box[1] for line in reading.lines) < _SMALL_PRINT:
        larger = view.resize((view.width * 2, view.height * 2), Resampling.LANCZOS)
        if max(view.size) < 5000 and (enlarged := _read(larger, models)).worth > reading.worth:
            view, reading = larger, enlarged
    if not reading.lines:  # a word or two is not taken for a page
        reading = _read(view, models, _ONE_BLOCK)
        reading = Recognised([line for line in reading.lines if line.confidence >= SURE])
    return view, reading


def _chosen_model(language: str, models: list[str], by_script: dict[str, str]) -> str:
    name, model, script = LANGUAGES[language]
    if model in models:
        return model
    if by_script.get(script, "").endswith(script):
        return by_script[script]
    raise RecogniserError(f"{name} is not installed: install tesseract-ocr-{model.replace('_', '-')}")


def _without_its_script(reading: Recognised) -> Recognised:
    """Another script's letters can pass for Latin ones, so only lines that are sure are believed."""
    lines = [
        line if line.confidence >= SURE else RecognisedLine([RecognisedWord(word.text, 0) for word in line.words])
        for line in reading.lines
    ]
    return Recognised(lines, "its script may not be installed: add Tesseract's package for its language")


def _with_english_alone(reading: Recognised) -> Recognised:
    """It drops the accents of another language, and is then unsure of many words."""
    words = [word for line in reading.kept for word in line.words if word.letters]
    if sum(word.confidence < SURE for word in words) <= len(words) // 8:
        return reading
    way_out = "only English is installed for this script, so accents may be lost: run scripts/setup"
    return replace(reading, way_out=way_out, lacks_letters=True)


def _with_another_script(view: "Image", reading: Recognised, first: str, others: list[str]) -> Recognised:
    """The script was guessed wrongly, or the page has two."""
    if not (other := _model_for(_sample(view, reading), others)):
        return reading
    return max(reading, _read(view, other), _read(view, f"{first}+{other}"), key=_worth)


def recognise(image: "Image", language: str) -> Recognised:
    image = image.convert("L")
    models = installed()
    if not (by_script := _models_by_script(models)):
        raise RecogniserError("Tesseract has no language installed: run scripts/setup")
    usual = next(iter(by_script.values()))
    turn, script = _guess(image)
    guessed = [by_script[name] for name in _SCRIPTS_OF.get(script, [script]) if name in by_script]
    is_automatic = language == AUTOMATIC
    first, *rivals = (guessed or [usual]) if is_automatic else [_chosen_model(language, models, by_script)]
    view, reading = _best_view(image, turn, first)
    if is_automatic and first != usual and reading.whole.letters < _ENOUGH_TO_GUESS:
        rivals.append(usual)
    readings = {first: reading} | {model: _read(view, model) for model in rivals}
    best, reading = max(readings.items(), key=lambda pair: pair[1].worth)
    if _ANY_DIRECTION.search(reading.text) and (rows := _read(view, best, _ONE_BLOCK)).worth > 1.1 * reading.worth:
        reading = rows
    if reading.is_in_doubt or (is_automatic and reading.kept and reading.whole.confidence < SURE):
        others = [model for model in by_script.values() if model not in readings]
        reading = _with_another_script(view, reading, best, others)
    if not is_automatic or _BEYOND_LATIN.search(reading.text):
        return reading
    if not guessed and reading.whole.confidence < SURE:
        return _without_its_script(reading)
    return _with_english_alone(reading) if best == "eng" else reading
