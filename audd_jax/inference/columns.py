"""Names in the table of results, for its readers too, who should not wait for JAX."""

BOX = ["face_x", "face_y", "face_width", "face_height"]


def decision_column(au: str) -> str:
    return f"{au}_c"
