"""Keep text as text in a CSV file, which spreadsheets read as if it were typed."""

import re
from functools import lru_cache

# A spreadsheet knows the months of its own language, and takes any start of one from three letters on.
_MONTHS = """
    january february march april may june july august september october november december
    januar februar märz mrz mai juni juli oktober dezember janvier février mars avril juin juillet août septembre
    octobre novembre décembre enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre
    gennaio febbraio aprile maggio giugno luglio settembre ottobre dicembre janeiro fevereiro março maio junho julho
    setembro outubro novembro dezembro maart mrt mei января февраля марта апреля мая май июня июль июля июнь августа
    сентября октября ноября декабря
""".split()  # noqa: SIM905
_MARKS = {
    "a",
    "p",
    "am",
    "pm",
    "e",
    "t",
    "z",
    "年",
    "月",
    "日",
    "년",
    "월",
    "일",
    "時",
    "时",
    "分",
}  # of times and numbers
_SPECIAL = re.compile(r"\s*[=+\-@].*|[\t\r].*|#[\w/]+[!?]?|\s*(true|false|wahr|falsch|vrai|faux)\s*", re.DOTALL | re.I)


@lru_cache(maxsize=4096)
def as_text(value: str) -> str:
    """With a leading apostrophe if it could be taken for a formula, an error, a truth value, a number or a date."""
    words = re.findall(r"[^\W\d_]+", value.casefold())
    numeric = any(map(str.isdigit, value)) and all(
        word in _MARKS or (len(word) >= 3 and any(month.startswith(word) for month in _MONTHS)) for word in words
    )
    return f"'{value}" if numeric or _SPECIAL.fullmatch(value) else value
