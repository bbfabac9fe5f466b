# One spec for both systems: Cutaway.app on a Mac, a folder on Linux. Run it through scripts/bundle.
import os
import re
import subprocess
import sys
from importlib import metadata, util
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, collect_dynamic_libs, collect_submodules, copy_metadata

from cutaway.cli.launcher import info_plist
from cutaway.ui.widgets.icon import icns

MAC = sys.platform == "darwin"
ROOT = Path(SPECPATH).parent
MLX = Path(util.find_spec("mlx").submodule_search_locations[0])


def modules_in(package, *parts):
    """By file name, so that none has to be imported here."""
    folder = Path(util.find_spec(package).submodule_search_locations[0], *parts)
    return [".".join([package, *parts, file.stem]) for file in folder.glob("*.py") if file.stem not in ("__init__", "__main__")]


# mlx-lm imports architectures, templates and parsers by name, and MLX's extension imports its helpers.
hidden = [name for part in ("models", "chat_templates", "tool_parsers") for name in modules_in("mlx_lm", part)]
hidden += modules_in("mlx") + collect_submodules("cutaway_engine")
hidden += modules_in("dateparser", "data", "date_translation_data")  # one for each language, imported by name
hidden += collect_submodules("av") + ["_cffi_backend"]  # compiled modules import these
datas = [
    *collect_data_files("cutaway_resources"),
    *collect_data_files("cutaway_engine"),
    *collect_data_files("chardet"),
    *collect_data_files("dateparser"),
    *collect_data_files("ziamath"),
    *collect_data_files("ziafont"),
    *collect_data_files("latex2mathml"),
    *(entry for name in ("cutaway", "mlx", "mlx-lm", "mcp", "llguidance", "PySide6-Essentials", "merman", "resvg-py", "keyring") for entry in copy_metadata(name)),
]
binaries = [(str(library), "mlx/lib") for pattern in ("*.dylib", "*.so") for library in (MLX / "lib").glob(pattern)]
binaries += collect_dynamic_libs("merman")  # loaded through ctypes, from beside its module
if MAC:
    datas.append((str(MLX / "lib/mlx.metallib"), "mlx/lib"))
    hidden += collect_submodules("quickmachotkey")
else:
    known = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True, check=True).stdout
    binaries.append((re.search(r"libopenblas\.so\.0 .*=> (.+)", known)[1], "."))
    datas.append((str(MLX / "include"), "mlx/include"))  # for the kernels that MLX compiles on a CPU
    datas.append((str(ROOT / "engine/cutaway_engine/device/kernels"), "cutaway_engine/device/kernels"))

analysis = Analysis(
    [str(ROOT / "packaging/entry.py")],
    pathex=[str(ROOT / source) for source in ("app", "engine", "resources")],
    binaries=binaries,
    datas=datas,
    hiddenimports=hidden,
    excludes=[
        *("tkinter", "pytest", "_pytest", "hypothesis", "mypy", "setuptools", "kernels", "hf_xet"),
        *("onnxruntime", "openai", "openpyxl"),  # the tests', which transformers would bring in
        *(f"PySide6.Qt{name}" for name in ("Qml", "Quick", "OpenGL", "OpenGLWidgets", "Test", "Sql", "DataVisualization")),
    ],
)

# Qt's translations, the platforms of embedded devices, and plug-ins that draw in GTK or Qt Quick.
UNUSED = re.compile(
    r"Qt/translations|Qt6?(Qml|Quick|Pdf|VirtualKeyboard|EglFS|EglFs)|libgtk|libgdk|libqgtk3"
    r"|plugins/(egldeviceintegrations|generic|tls|networkinformation|platforms/libq(eglfs|linuxfb|minimal|vkkhr|vnc))"
)
# Of transformers, only tokenizers and configs are used.
PYTORCH_MODELS = re.compile(r"transformers[./]models[./](?!auto)\w+[./](model|modular|image_|video_|feature_|processing|convert_)")
analysis.pure[:] = [entry for entry in analysis.pure if not PYTORCH_MODELS.match(entry[0])]
analysis.datas = [entry for entry in analysis.datas if not PYTORCH_MODELS.match(entry[0])]
analysis.binaries = [entry for entry in analysis.binaries if not UNUSED.search(entry[0])]
analysis.datas = [entry for entry in analysis.datas if not UNUSED.search(entry[0])]
if MAC:  # MLX looks for its kernels beside the path it was loaded by, which may be the link at the top
    analysis.datas.append(("mlx.metallib", "mlx/lib/mlx.metallib", "SYMLINK"))

executable = EXE(
    PYZ(analysis.pure),
    analysis.scripts,
    exclude_binaries=True,
    name="Cutaway" if MAC else "cutaway",
    console=not MAC,
    # With no identity, PyInstaller signs ad hoc. With one, it also turns on the hardened runtime.
    codesign_identity=os.environ.get("CUTAWAY_SIGN_IDENTITY") or None,
    entitlements_file=str(ROOT / "packaging/entitlements.plist") if MAC else None,
)
folder = COLLECT(executable, analysis.binaries, analysis.datas, name="cutaway")
if MAC:
    icon = Path(workpath, "Cutaway.icns")
    icon.write_bytes(icns())
    BUNDLE(
        folder,
        name="Cutaway.app",
        icon=str(icon),
        bundle_identifier="app.cutaway",
        version=metadata.version("cutaway"),
        info_plist=info_plist(),
    )
