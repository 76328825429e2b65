"""Under nbmake, draw every state of every explorer, so that an error in any of them fails."""

import os

from robust_bps_lib.explore.explorer import PRECOMPUTE

os.environ[PRECOMPUTE] = "1"
