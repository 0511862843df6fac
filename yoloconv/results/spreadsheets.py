"""Keep text as text in a CSV file, which spreadsheets read as if it were typed."""

import calendar
import re
from functools import lru_cache

_MARK = re.compile("[ap]m?|[etz年月日년월일時时分]")  # of times and numbers
_SPECIAL = re.compile(r"\s*[=+\-@].*|[\t\r].*|#[\w/]+[!?]?|\s*(true|false|wahr|falsch|vrai|faux)\s*", re.DOTALL | re.I)


@lru_cache(maxsize=4096)
def as_text(value: str) -> str:
    """With a leading apostrophe if it could be taken for a formula, an error, a truth value, a number or a date."""
    numeric = any(map(str.isdigit, value)) and all(map(_goes_with_digits, re.findall(r"[^\W\d_]+", value.casefold())))
    return f"'{value}" if numeric or _SPECIAL.fullmatch(value) else value


def _goes_with_digits(word: str) -> bool:
    is_month = len(word) >= 3 and any(month.casefold().startswith(word) for month in calendar.month_name)
    return is_month or bool(_MARK.fullmatch(word))
