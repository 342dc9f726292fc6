"""Users' files as long frames. What could be read two ways is a question, never a guess.

One file goes through `opening` (cells), `table` (the header and the rows), `time_axis`, `layouts` (series and
variables) and `numbers`. `series` then puts the files on one clock and joins them.
"""

from nf_exorobust.data.files.messages import Question
from nf_exorobust.data.files.one_file import ONE_SERIES, Request
from nf_exorobust.data.files.options import Reading, Spelling
from nf_exorobust.data.files.series import Understood, read_files, read_series

__all__ = ["ONE_SERIES", "Question", "Reading", "Request", "Spelling", "Understood", "read_files", "read_series"]
