"""Names for the array types. Arrays that reach a kernel are C-contiguous and writable."""

import numpy as np
from numpy.typing import NDArray

Singles = NDArray[np.float32]
Doubles = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]

MAX_NUMBER = 1e18
"""The square of anything larger would overflow single precision, so it counts as missing."""
