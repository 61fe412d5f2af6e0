"""What a stored crop is. Kept apart from the aligner so that readers need no OpenCV."""

import numpy as np

CROP_SIZE = 256
MESH_POINTS = 468
NO_LANDMARKS = np.full((MESH_POINTS, 2), np.nan, np.float32)  # of a crop that was given aligned

# Datasets and checkpoints record one of these. A change that moves crops needs a new name.
ALIGNMENT = "mesh-1"
AS_GIVEN = "as-given"
