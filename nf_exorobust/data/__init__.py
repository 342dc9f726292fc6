"""Named data sets, the synthetic demo market and users' files."""

from nf_exorobust.data.dataset import Dataset
from nf_exorobust.data.files import read_series
from nf_exorobust.data.holes import fill_holes
from nf_exorobust.data.named import EPF_MARKETS, load_dataset
from nf_exorobust.data.synthetic import synthetic_market

__all__ = ["EPF_MARKETS", "Dataset", "fill_holes", "load_dataset", "read_series", "synthetic_market"]
