"""Users' text made safe to show."""

import re

# C0 and C1 controls, line and paragraph separators, marks that reorder text, and surrogates, which cannot be encoded.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object, keep: str = "") -> str:
    r"""`text` with its control characters spelled out, as `\x1b` or `\n`, except those in `keep`."""
    return _CONTROL.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], str(text))
