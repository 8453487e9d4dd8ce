"""File name handling, and translation of file errors. Imports no large library."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dropkit.core.errors import InputError

type PathLike = str | os.PathLike[str]
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".tab")
MATRIX_SUFFIXES = (".h5ad", ".h5", ".hdf5", ".mtx", ".loom", ".zarr", ".zip", *TABLE_SUFFIXES)
_GENERIC = re.compile(
    r"outs|count|multi|per_sample_outs|Solo\.out|Gene(Full\w*)?|Velocyto|raw|filtered|counts_(un)?filtered|cells_x_genes.*|"
    r"DGE(_(un)?filtered)?|all-sample|af_quant|alevin|quants_mat|UniqueAndMult-\w+|GRCh38|hg19|mm10"
)
_TAIL = r"((sample_)?(raw|filtered)_(feature|gene)_bc_)?matri(x|ces(_h5)?)|Solo\.out"
_NOT_ON_WINDOWS = re.compile(r'(?i)[:*?"<>|]|[. ]$|^(CON|PRN|AUX|NUL|COM\d|LPT\d)(\.|$)')
_COMPRESSION = r"(\.(gz|bz2|xz))?$"


def get_format_suffix(path: Path) -> str:
    """Return the lower-case suffix of `path`, ignoring any compression suffix."""
    return Path(re.sub(_COMPRESSION, "", path.name.lower())).suffix


def get_sample_name(path: PathLike) -> str:
    """Return the file name without format suffixes. Other dots are kept, so `day.1` and `day.2` stay distinct."""
    name = Path(os.path.abspath(path)).name
    return re.sub(r"(?i)(\.counts)?\.(h5ad|h5|hdf5|mtx|loom|zarr|zip|csv|tsv|txt|tab)" + _COMPRESSION, "", name) or name


def get_distinctive_name(path: PathLike) -> str:
    """Return the innermost component of `path` that is not a pipeline's fixed name."""
    absolute_path = Path(os.path.abspath(path))
    names = (
        re.sub(rf"[._-]?({_TAIL})$", "", get_sample_name(part)) for part in (absolute_path, *absolute_path.parents)
    )
    return next((name for name in names if name and not _GENERIC.fullmatch(name)), get_sample_name(absolute_path))


def validate_name(name: str) -> str:
    """Return the output file prefix `name`, rejecting one that would escape the output directory."""
    if re.search(r"[/\\\0]", name):
        raise InputError(f"The name {name!r} has a slash in it. Use -o for the directory, and a plain name.")
    if sys.platform == "win32" and _NOT_ON_WINDOWS.search(name):
        raise InputError(f'Windows cannot name a file {name!r}. Use a name without : * ? " < > | or a final dot.')
    return name


def require_path(path: PathLike) -> Path:
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if path.is_file() and path.stat().st_size == 0:
        raise InputError(f"{path} is empty (0 bytes). Copy or download it again.")
    return path


def ensure_writable_directory(directory: PathLike) -> Path:
    """Create `directory`, and verify that it is writable."""
    directory = Path(directory).expanduser()
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise InputError(f"Cannot write in {directory}: {error.strerror}. Choose another output directory.") from None
    return directory


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Translate any exception raised while reading `path` into an `InputError` that names the file."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8 (in Excel: 'CSV UTF-8').") from None
    except PermissionError:
        raise InputError(f"You do not have permission to read {path}. Ask its owner for access.") from None
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"Cannot read {path}: it is truncated, damaged or not what its name says ({cause}). Copy or make it again."
        ) from error


def list_files(path: Path) -> list[Path]:
    """Return the file `path`, or all files under the directory `path`. A missing path has none."""
    return sorted(filter(os.path.isfile, path.rglob("*") if os.path.isdir(path) else [path]))
