"""What a stored crop is. Kept apart from the aligner so that readers need no OpenCV."""

CROP_SIZE = 256
MESH_POINTS = 468

# Datasets and checkpoints record one of these. A change that moves crops needs a new name.
ALIGNMENT = "mesh-1"
AS_GIVEN = "as-given"
