"""A double-click launcher for the copy of Cutaway that is running."""

import plistlib
import re
import shlex
import sys
from importlib import metadata
from pathlib import Path

import platformdirs

import cutaway_resources

from ..errors import AppError

BUNDLE_ID = "app.cutaway.launcher"


def _command() -> list[str]:
    return [sys.executable] if getattr(sys, "frozen", False) else [sys.executable, "-P", "-m", "cutaway"]


def info_plist() -> dict[str, object]:
    """What the launcher and the self-contained bundle both tell macOS."""
    return {
        "CFBundleName": "Cutaway",
        "CFBundlePackageType": "APPL",
        "CFBundleShortVersionString": metadata.version("cutaway"),
        "LSApplicationCategoryType": "public.app-category.productivity",
        "LSMinimumSystemVersion": "14.0",
        # A script has no architecture of its own, and would otherwise start under Rosetta.
        "LSArchitecturePriority": ["arm64"],
        "LSRequiresNativeExecution": True,
        "NSHighResolutionCapable": True,
        "NSPrincipalClass": "NSApplication",
    }


def write_mac_app(applications: Path) -> Path:
    from ..ui.widgets.icon import icns

    bundle = applications / "Cutaway.app"
    plist = bundle / "Contents" / "Info.plist"
    if bundle.exists() and not (plist.exists() and BUNDLE_ID.encode() in plist.read_bytes()):
        raise AppError(f"{bundle} is another app, and was left alone. Move it away and try again.")
    for folder in ("MacOS", "Resources"):
        (plist.parent / folder).mkdir(parents=True, exist_ok=True)
    facts = info_plist() | {
        "CFBundleIdentifier": BUNDLE_ID,
        "CFBundleExecutable": "Cutaway",
        "CFBundleIconFile": "Cutaway",
    }
    plist.write_bytes(plistlib.dumps(facts))
    (plist.parent / "Resources" / "Cutaway.icns").write_bytes(icns())
    script = plist.parent / "MacOS" / "Cutaway"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(_command())} "$@"\n')
    script.chmod(0o755)
    return bundle


def write_desktop_entry(data: Path) -> Path:
    icon = data / "icons/hicolor/scalable/apps/cutaway.svg"
    entry = data / "applications/cutaway.desktop"
    for file in (icon, entry):
        file.parent.mkdir(parents=True, exist_ok=True)
    icon.write_text(cutaway_resources.read_text("icon.svg"))
    # The specification quotes an argument, and then escapes the whole value again.
    python = re.sub(r'(["`$\\])', r"\\\1", sys.executable).replace("\\", "\\\\").replace("%", "%%")
    command = " ".join([f'"{python}"', *_command()[1:]])
    entry.write_text(
        "[Desktop Entry]\nType=Application\nName=Cutaway\nComment=A private chat app that shows its engine at work\n"
        f"Exec={command}\nIcon={icon}\nTerminal=false\nCategories=Utility;\nStartupWMClass=Cutaway\n"
    )
    entry.chmod(0o755)
    return entry


def install_launcher() -> None:
    """Make Cutaway a double-click app."""
    on_mac = sys.platform == "darwin"
    print(
        write_mac_app(Path.home() / "Applications")
        if on_mac
        else write_desktop_entry(platformdirs.user_data_path())
    )
