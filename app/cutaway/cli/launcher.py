"""A double-click launcher for the copy of Cutaway that is running."""

import plistlib
import re
import shutil
import site
import subprocess
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import platformdirs
import psutil

import cutaway_resources

from ..errors import AppError

BUNDLE_ID = "app.cutaway.launcher"
# Finder gives no arguments, and Python with none runs its standard input.
_CUSTOMISE = """import os
os.dup2(os.open(os.path.join(os.path.dirname(__file__), "start.py"), os.O_RDONLY), 0)
"""
_START = """import site, sys
sys.executable = {executable!r}
sys.prefix = sys.exec_prefix = {prefix!r}
for folder in {packages!r}:
    site.addsitedir(folder)
sys.argv = ["cutaway"]
from cutaway.cli import main
main()
"""


def _command() -> list[str]:
    return [sys.executable] if getattr(sys, "frozen", False) else [sys.executable, "-P", "-m", "cutaway"]


def _oldest_macos() -> str:
    """MLX has a wheel for each macOS, which does not run on earlier ones."""
    with suppress(metadata.PackageNotFoundError):
        if tag := re.search(r"macosx_(\d+)_(\d+)", metadata.distribution("mlx-metal").read_text("WHEEL") or ""):
            return f"{tag[1]}.{tag[2]}"
    return "14.0"


def info_plist() -> dict[str, object]:
    """What the launcher and the self-contained bundle both tell macOS."""
    places = ("DesktopFolder", "DocumentsFolder", "DownloadsFolder", "NetworkVolumes", "RemovableVolumes")
    return {
        "CFBundleName": "Cutaway",
        "CFBundlePackageType": "APPL",
        "CFBundleShortVersionString": metadata.version("cutaway"),
        "LSApplicationCategoryType": "public.app-category.productivity",
        "LSMinimumSystemVersion": _oldest_macos(),
        "LSArchitecturePriority": ["arm64"],  # a universal Python must not start under Rosetta
        "LSRequiresNativeExecution": True,
        "CFBundleDocumentTypes": [
            {
                "CFBundleTypeName": "Attachment",
                "CFBundleTypeRole": "Viewer",
                "LSHandlerRank": "None",  # the Dock icon takes drops, but a double click never opens Cutaway
                "LSItemContentTypes": ["public.data", "public.folder"],
            }
        ],
        "NSHighResolutionCapable": True,
        "NSPrincipalClass": "NSApplication",
        "NSMicrophoneUsageDescription": "Cutaway turns your dictation into text on this Mac, and keeps no sound.",
        "NSLocalNetworkUsageDescription": "Cutaway reaches the model, search and tool servers that you have set up.",
        **{f"NS{place}UsageDescription": "Cutaway reads the files and models that you choose." for place in places},
    }


def _write_interpreter(contents: Path) -> None:
    """A copy of Python that starts Cutaway. macOS asks for folder and network access only for a real executable."""
    executable = contents / "MacOS" / "Cutaway"
    resources = contents / "Resources"
    executable.unlink(missing_ok=True)
    shutil.copy(psutil.Process().exe(), executable)  # in a framework build, sys.executable only starts this one
    for library in Path(sys.base_prefix, "lib").glob("libpython*.dylib"):  # some builds look for it in ../lib
        (contents / "lib").mkdir(exist_ok=True)
        shutil.copyfile(library, contents / "lib" / library.name)
    standard = [path for path in sys.path if Path(path).is_relative_to(sys.base_prefix) and "-packages" not in path]
    executable.with_name("Cutaway._pth").write_text("\n".join(["../Resources", *standard, "import site", ""]))
    (resources / "sitecustomize.py").write_text(_CUSTOMISE)
    facts = {"executable": sys.executable, "prefix": sys.prefix, "packages": site.getsitepackages()}
    (resources / "start.py").write_text(_START.format(**facts))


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
    _write_interpreter(plist.parent)
    if sys.platform == "darwin":  # the copy's own signature names another app
        signing = subprocess.run(
            ["/usr/bin/codesign", "--force", "--deep", "--sign", "-", bundle], capture_output=True
        )
        if signing.returncode:
            raise AppError(
                f"{bundle} could not be signed: {signing.stderr.decode().strip()}. Use scripts/bundle instead."
            )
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
    if on_mac and getattr(sys, "frozen", False):
        raise AppError("This copy is an app already. Drag it to Applications.")
    print(
        write_mac_app(Path.home() / "Applications")
        if on_mac
        else write_desktop_entry(platformdirs.user_data_path())
    )
