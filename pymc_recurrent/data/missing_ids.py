"""Work out whose rows a table holds, where it has no column of ids."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymc_recurrent.data.cells import comparable, find_header, is_blank, look_of, to_pandas
from pymc_recurrent.data.problems import DataError, show

ID_HEADER = re.compile(
    r"(.*[ _.-])?(id|ids|key|serial|subj|subjid|usubjid|ptnum|mrn)"
    r"|(subject|patient|person|participant|customer|client|user|unit|machine|engine|system|asset"
    r"|device|vehicle|animal|item|case|pat|pt|p|cust|record)[ _.-]?(id|no|nr|num|number)?"
)


def lacks_ids(frame: pd.DataFrame, subject: Any) -> bool:
    """Tell whether a table has no ids by the default name, or by any other that is usual."""
    if subject != "id" or find_header(frame, subject) is not None:
        return False
    return not any(ID_HEADER.fullmatch(look_of(header)) for header in frame)


def with_own_ids(df: Any) -> tuple[pd.DataFrame, str]:
    """Make each row a subject, labelled by a pandas index if that can. Name the new column too."""
    frame = to_pandas(df)
    index = df.index if isinstance(df, pd.DataFrame) else frame.index
    is_usable = index.nlevels == 1 and index.is_unique and not index.hasnans
    ids = pd.Series(index if is_usable else frame.index, dtype=object)
    empty = np.all([is_blank(frame[name]) for name in frame], axis=0)
    name = "subject" if "id" in frame else "id"
    return frame.assign(**{name: ids.mask(empty)}), name


def refuse_unnamed_ids(
    frame: pd.DataFrame, used: Sequence[Any], start: Any, stop: Any, is_open: np.ndarray
) -> None:
    """Refuse to take each row for a subject, if a column joins the rows into longer records.

    Rows are (start, stop], and for a log both are its times. Only one that `is_open` can have
    another after it.
    """
    if not is_open.any():
        return
    for name in frame.columns.difference([find_header(frame, x) for x in used], sort=False):
        code = comparable(frame[name])
        order = np.lexsort((~is_open, stop, code))
        joined = code[order][1:] == code[order][:-1]
        follows = is_open[order][:-1] & (stop[order][:-1] <= start[order][1:])
        if follows[joined].all() and 2 * joined.sum() > is_open.sum():
            raise DataError(
                f"The table has no column 'id', and {show(name)} may hold the ids. If so, pass "
                f"subject={show(name)}. If each row is a subject, number them: "
                "df.assign(id=range(len(df)))."
            )
