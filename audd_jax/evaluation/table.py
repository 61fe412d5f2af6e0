"""One evaluation as the paper's table: F1 per AU, and the mean."""

import pandas as pd

from audd_jax.evaluation.evaluate import Result


def format_result(result: Result) -> str:
    rows = {result["method"]: "f1", "always present": "always_present_f1"}
    table = pd.DataFrame(
        [result[metric] | {"mean": result[f"mean_{metric}"]} for metric in rows.values()],
        index=list(rows),
        dtype=float,
    )
    part = "" if result["stored_split"] == result["split"] else f" ({result['stored_split']})"
    lines = [
        f"F1 (%) on {result['dataset']} {result['split']}{part}: {result['frames']:,} frames of "
        f"{result['subjects']} subjects, at step {result['step']:,} of {result['steps']:,}",
        table.to_string(float_format="%.1f", na_rep="-", col_space=6),
        f"{result['unscored_frames']:,} labelled frames could not be scored "
        "(no face, unreadable or missing).",
    ]
    if result["selected_by"] != "last":
        lines.append("The checkpoint was chosen with the target's validation labels.")
    if result["collapse"]:
        lines.append(f"WARNING: {result['collapse']}")
    return "\n".join(lines)
