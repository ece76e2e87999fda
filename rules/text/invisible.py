"""Characters that draw nothing. A model reads them, so they can carry text that no operator sees.

The tables are written out, so that every version of Python gives the same answer.
"""

import re
from collections.abc import Callable

# Unicode's default-ignorable code points, and the other format characters that have no glyph.
_INVISIBLE = (
    r"\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164"
    r"\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb\U00013430-\U0001343f\U0001bca0-\U0001bca3\U0001d173-\U0001d17a"
    r"\U000e0000-\U000e0fff"
)
_EMOJI = r"[\u00a9\u00ae\u203c\u2049\u2122\u2139\u2194-\u2bff\u3030\u303d\u3297\u3299\U0001f000-\U0001faff]"
_IDEOGRAPH = r"[\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af]"
_MONGOLIAN = r"[\u1820-\u18aa]"
# Hebrew, Arabic, Syriac, Thaana and N'Ko.
_RIGHT_TO_LEFT = r"\u0590-\u061b\u061d-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
# Thai, Lao, Tibetan, Myanmar and Khmer.
_UNSPACED = r"\u0e00-\u109f\u1780-\u17b3\u17b6-\u17ff"
# Those, the scripts of India and Sri Lanka, and Mongolian.
_JOINING = rf"[{_RIGHT_TO_LEFT}{_UNSPACED}\u0900-\u0dff\u1820-\u18aa]"

# Where one belongs to the spelling of what is visible. None of these lets a run of them through.
_NEEDED = (
    # The flags of England, Scotland and Wales. Other tags draw no flag, and could spell anything.
    r"\U0001f3f4\U000e0067\U000e0062"
    r"(?:\U000e0065\U000e006e\U000e0067|\U000e0073\U000e0063\U000e0074|\U000e0077\U000e006c\U000e0073)"
    r"\U000e007f",
    rf"(?<={_EMOJI})(?:\ufe0f?\u200d(?={_EMOJI})|[\ufe0e\ufe0f])",
    r"(?<=[0-9#*])\ufe0f(?=\u20e3)",
    rf"(?<={_IDEOGRAPH})[\ufe00-\ufe02\U000e0100-\U000e010f]",
    rf"(?<={_MONGOLIAN})[\u180b-\u180f]",
    rf"(?<={_JOINING})[\u200c\u200d]",
    rf"(?<![{_INVISIBLE}])[\u200c\u200d](?={_JOINING})",
    rf"(?<=[{_UNSPACED}])\u200b",
    rf"(?<=[{_RIGHT_TO_LEFT}])[\u061c\u200e\u200f]",
)


def replace_invisible(text: str, replacement: Callable[[str], str]) -> str:
    """Replace each invisible character, except those that an emoji or a script needs."""
    if text.isascii() or not re.search(f"[{_INVISIBLE}]", text):  # the full pattern is slow to compile
        return text
    pattern = "|".join([*_NEEDED, f"([{_INVISIBLE}])"])
    return re.sub(pattern, lambda found: replacement(found[1]) if found[1] else found[0], text)
