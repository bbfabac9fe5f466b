"""Mermaid's text as an SVG, in the app's colours."""

import json
import re
from collections.abc import Callable, Mapping
from datetime import date

import merman

from . import fonts

_Kind = merman.MermanTextMeasurementResultKind
_KINDS = {
    number: _Kind[kind.upper().replace("-", "_")] for number, _, kind, _ in merman.TEXT_MEASUREMENT_OPERATIONS
}
_BREAK = re.compile(r"<br\s*/?>|\n", re.IGNORECASE)
_WORD = re.compile(r"\s*(?:[\u2e80-\ud7af]|[^\s\u2e80-\ud7af]+)")
_OWN_COLOURS = re.compile(r"\bfill\s*:\s*(?!none|transparent)|^\s*(rect|box)\s+(rgb|#)", re.MULTILINE)
_LINE_HEIGHT = 1.1
# Mermaid's names for colours, under ours.
_COLOURS = {
    "code": "background edgeLabelBackground relationLabelBackground altSectionBkgColor",
    "bubble": "primaryColor mainBkg actorBkg labelBoxBkgColor taskBkgColor",
    "card": "tertiaryColor clusterBkg rowOdd",
    "sidebar": "rowEven sectionBkgColor sectionBkgColor2",
    "selected": "secondaryColor activationBkgColor activeTaskBkgColor",
    "accent": "primaryBorderColor nodeBorder actorBorder taskBorderColor",
    "track": "clusterBorder gridColor doneTaskBkgColor",
    "dim": "lineColor actorLineColor",
    "tint_light": "noteBkgColor",
    "tint_strong": "critBkgColor",
    "pinned": "noteBorderColor",
    "text": "textColor primaryTextColor secondaryTextColor tertiaryTextColor noteTextColor titleColor "
    "taskTextColor taskTextDarkColor taskTextOutsideColor pieSectionTextColor",
}
_SERIES = ("selection", "tint_medium", "other_chats", "tint_strong", "track", "tint_light", "bubble")


def _wrapped(line: str, most: float | None, width_of: Callable[[str], float]) -> list[str]:
    if not most or width_of(line) <= most:
        return [line]
    lines = [""]
    for word in _WORD.findall(line):
        if lines[-1] and width_of(lines[-1] + word) > most:
            lines.append(word.lstrip())
        else:
            lines[-1] += word
    return lines


class _Measurer(merman.MermanTextMeasurer):  # type: ignore[misc]
    """Labels fit their boxes only if they are measured with the fonts that draw them."""

    def measure(self, request: merman.MermanTextMeasureRequest) -> merman.MermanTextMeasureResult | None:
        if request.operation.name.endswith(("HEIGHT", "OFFSET")):
            return None  # merman's own answers do

        def width_of(text: str) -> float:
            return fonts.width_of(text, request.font_size, request.font_weight or "normal")

        typed = _BREAK.split(request.text)
        lines = [part for line in typed for part in _wrapped(line, request.max_width, width_of)]
        kind = _KINDS[request.operation.value]
        width = max(map(width_of, lines))
        is_html = request.wrap_mode == merman.MermanTextWrapMode.HTML_LIKE
        return merman.MermanTextMeasureResult(
            result_kind=kind,
            width=width,
            height=len(lines) * request.font_size * (1.5 if is_html else _LINE_HEIGHT),
            length=width,
            line_count=len(lines),
            bbox_left=width / 2,
            bbox_right=width / 2,
            # With this in any other kind, merman drops the answer without a word.
            raw_width=max(map(width_of, typed)) if kind == _Kind.WRAPPED_WITH_RAW_WIDTH else None,
        )


def has_own_colours(source: str) -> bool:
    """Models choose them for a light page, where a dark theme's text could not be read."""
    return bool(_OWN_COLOURS.search(source))


def _variables(colours: Mapping[str, str]) -> dict[str, object]:
    values: dict[str, object] = {name: colours[ours] for ours, names in _COLOURS.items() for name in names.split()}
    for number in range(12):
        shade = colours[_SERIES[number % len(_SERIES)]]
        values |= dict.fromkeys((f"pie{number + 1}", f"cScale{number}", f"git{number}", f"fillType{number}"), shade)
        values |= dict.fromkeys((f"cScaleLabel{number}", f"gitBranchLabel{number}"), colours["text"])
    plots = ",".join(colours[name] for name in ("accent", "pinned", "cache", "recalled"))
    return values | {
        "darkMode": colours["text"] > colours["code"],
        "fontFamily": fonts.SANS,
        "useGradient": False,
        "dropShadow": "none",
        "pieOpacity": "1",
        "pieStrokeColor": colours["code"],
        "pieOuterStrokeColor": colours["code"],
        "xyChart": {"backgroundColor": colours["code"], "plotColorPalette": plots},
    }


def to_svg(source: str, colours: Mapping[str, str]) -> str:
    """Raises ValueError with a reason."""
    config = {
        "securityLevel": "strict",
        "theme": "base",
        "look": "classic",
        "themeVariables": _variables(colours),
        "fontFamily": fonts.SANS,
        "htmlLabels": True,
        "themeCSS": f".labelBkg, .edgeLabel {{ background-color: {colours['code']}; }} .edgeLabel rect {{ opacity: 1; }}",
        "flowchart": {"wrappingWidth": 220},
    }
    options = {
        "svg": {"pipeline": "resvg-safe"},
        "fixed_today": date.today().isoformat(),
        # A diagram's own directives cannot change what is named in "secure".
        "site_config": config | {"secure": [*config, "secure", "altFontFamily"]},
    }
    services = merman.MermanEngineServices().with_text_measurer(_Measurer())
    try:
        drawn = str(merman.MermanEngine(json.dumps(options), services).render_svg(source, None))
    except merman.MermanError as error:
        message = str(getattr(error, "message", ""))
        if getattr(error, "resource", None):
            raise ValueError("it is too large") from None
        if feature := getattr(error, "capability_id", None):
            raise ValueError(f"Cutaway cannot draw {feature} in a diagram") from None
        if message.lower().startswith("no mermaid diagram"):
            raise ValueError("its first line names no kind of diagram") from None
        detail = re.sub(r"^Diagram parse error \([^)]*\): ", "", message)
        raise ValueError(f"Mermaid says “{detail[:120]}”") from None
    # Each label has a frame as wide as its letters' advance, which their ink may pass.
    return drawn.replace('style="overflow:hidden', 'style="overflow:visible')
