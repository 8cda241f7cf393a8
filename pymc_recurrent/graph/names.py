"""Names of variables and dimensions that survive every sampler and file format.

nutpie splits dimensions at commas, netCDF reads a slash as a group, and zarr makes a folder of
each name, in which Windows forbids many signs.
"""

import re
import unicodedata
from hashlib import sha256

SPELLINGS = {
    " / ": " over ", "/": " over ", ":": "_x_", "|": "_by_", ",": ";", '"': "'",
    "**": "^", "*": "times", "<=": "le", ">=": "ge", "<": "lt", ">": "gt",
}  # fmt: skip
SIGNS = re.compile("|".join(map(re.escape, SPELLINGS)))
ESCAPED = re.compile(r"[\\?\x00-\x1f\x7f]|[ .]$|(?<=_)_$")
"""Signs with no other spelling, and bad endings. PyMC hides a name that ends in two underscores."""
BAD_START = re.compile(r"\W|__|(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
"""netCDF forbids the first, zarr the second, and Windows the names of its devices."""
LONGEST = 200
"""Bytes. A file's name may have 255, and PyMC adds to some."""


def portable(name: str) -> str:
    """Respell whatever could not be stored. A name that can be stays as it is."""
    name = SIGNS.sub(lambda x: SPELLINGS[x[0]], unicodedata.normalize("NFC", name))
    name = ESCAPED.sub(lambda x: "".join(f"%{byte:02X}" for byte in x[0].encode()), name)
    name = f"x{name}" if BAD_START.match(name) else name
    if len(encoded := name.encode()) > LONGEST:
        return f"{encoded[: LONGEST - 9].decode(errors='ignore')}~{sha256(encoded).hexdigest()[:8]}"
    return name
