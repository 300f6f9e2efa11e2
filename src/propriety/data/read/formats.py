"""Opening a file of any kind, and naming its format from its first bytes. It needs no Polars."""

import contextlib
import importlib
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from typing import IO

from propriety._base.errors import InputError, listing
from propriety._base.files import PathLike, os_errors

PARQUET, FEATHER, SPSS, STATA = "a Parquet file", "a Feather file", "an SPSS file", "a Stata file"
ZIP, OLD_OFFICE = "a workbook or other Office file", "an Office 97 file"
_COMPRESSIONS = {"gzip": rb"\x1f\x8b", "lzma": rb"\xfd7zXZ\0", "bz2": rb"BZh\d(1AY&SY|\x17rE8P)"}
# Where a signature is plain letters, a byte that no text has must follow, as a header may start so.
_SIGNATURES = {
    PARQUET: rb"PAR1[\0-\x08\x0e-\x1f]",
    FEATHER: rb"ARROW1\0",
    SPSS: rb"\$FL[23]@",
    STATA: rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    ZIP: rb"PK\x03\x04",
    OLD_OFFICE: rb"\xd0\xcf\x11\xe0",
    "JSON": rb'(\xef\xbb\xbf)?([\[\s]*\{\s*"[^"]*"\s*:|\s*\[\s*\[)',
    "HTML": rb"(?i:(\xef\xbb\xbf)?\s*<(!doctype html|html|table)\b)",
    "XML": rb"(\xef\xbb\xbf)?\s*<\?xml ",
    "an ARFF file": rb"(?i:(%[^\n]*\n|\s)*+@relation\s)",
    "an ESRI grid": rb"(?i:ncols\s+\d+\s+nrows\s)",
    "a Git LFS pointer": rb"version https://git-lfs",
    "a PDF document": rb"%PDF-",
    "an RTF document": rb"\{\\rtf",
    "a PNG image": rb"\x89PNG",
    "a JPEG image": rb"\xff\xd8\xff",
    "a GIF image": rb"GIF8[79]a",
    "a TIFF image": rb"II[*+]\0|MM\0[*+]",
    "a BMP image": rb"BM.{4}\0{4}",
    "a WebP image": rb"RIFF.{4}WEBP",
    "an HDF5 or NetCDF file": rb"\x89HDF|CDF[\x01\x02\x05]",
    "an SQLite database": rb"SQLite format 3\0",
    "a DuckDB database": rb".{8}DUCK.\0",
    "an Access database": rb"\0\x01\0\0Standard (Jet|ACE) DB",
    "a NumPy array": rb"\x93NUMPY",
    "a Python pickle": rb"\x80[\x02\x03][a-z(}\]]|\x80[\x04\x05]\x95",
    "an R data file": rb"RD[ABX][23]\n|X\n\0\0\0[\x02\x03]",
    "a SAS data set": rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}",
    "an SPSS portable file": rb".{0,60}SPSS PORT FILE",
    "a MATLAB file": rb"MATLAB \d\.\d MAT-file",
    "an Arrow stream or Feather 1 file": rb"\xff{4}..\0\0|FEA1\0",
    "an Avro file": rb"Obj\x01",
    "an ORC file": rb"ORC[\0-\x08\x0e-\x1f]",
    "a shapefile": rb"\0\0\x27\x0a",
    "a BAM file": rb"BAM\x01",
    "a Zstandard archive": rb"\x28\xb5\x2f\xfd",
    "a 7-Zip archive": rb"7z\xbc\xaf",
    "a RAR archive": rb"Rar!\x1a",
    "a tar archive": rb".{257}ustar(\0|  \0)",
}


def first_bytes(file: IO[bytes], count: int = 4096) -> bytes:
    """The start of a file, which is then rewound."""
    head = file.read(count)
    file.seek(0)
    return head


def format_of(head: bytes) -> str | None:
    """The format that these first bytes announce, in words; None for plain text or the unknown."""
    return next((name for name, start in _SIGNATURES.items() if re.match(start, head, re.S)), None)


def refuse_format(head: bytes, wanted: str, source: str = "") -> None:
    """Refuse a file that should be plain text, if its first bytes announce another format."""
    if found := format_of(head):
        raise InputError(
            f"Cannot read {source}: " * bool(source)
            + f"it is {found}, not {wanted}. Convert it with the program that made it."
        )


@contextlib.contextmanager
def open_bytes(path: PathLike) -> Iterator[IO[bytes]]:
    """A file's bytes, or standard input's for ``-``, uncompressed and in a stream that can rewind.

    Gzip, xz, bz2 and a zip archive of one file are undone. A workbook stays as it is.
    """
    source = "standard input" if path == "-" else os.fspath(path)
    with os_errors("read", source), contextlib.ExitStack() as stack:
        file: IO[bytes] = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        if path == "-" or not file.seekable():
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, copy)
            file = copy
            file.seek(0)
        damage: list[type[Exception]] = [EOFError, zlib.error]
        try:
            if first_bytes(file, 4) == b"PK\x03\x04":
                damage.append(importlib.import_module("zipfile").BadZipFile)
                file = stack.enter_context(_only_member(file, source))
            for name, start in _COMPRESSIONS.items():
                if re.match(start, first_bytes(file, 10)):
                    library = importlib.import_module(name)
                    damage.append(getattr(library, "LZMAError", OSError))
                    file = stack.enter_context(library.open(file))
            yield file
        except tuple(damage) as error:
            reason = f"it is damaged or cut short ({error})"
            raise InputError(f"Cannot read {source}: {reason}.") from error


def _only_member(file: IO[bytes], source: str) -> IO[bytes]:
    """The one file in a zip archive, or the archive itself if it is an Office document."""
    import zipfile

    archive = zipfile.ZipFile(file)
    # macOS adds hidden files to the archives that it makes.
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.", name)]
    if {"[Content_Types].xml", "mimetype"} & set(names):
        file.seek(0)
        return file
    if len(names) != 1:
        raise InputError(
            f"Cannot read {source}: it is a zip archive of {listing(names) or 'no file'}. "
            "Unpack it and give one file."
        )
    try:
        return archive.open(names[0])
    except RuntimeError as error:  # A password, or a compression method that Python lacks.
        raise InputError(f"Cannot read {source}: unpack it first ({error}).") from error
