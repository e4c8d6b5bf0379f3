"""What the console says of an audit."""

from pathlib import Path
from typing import Any


def in_words(summary: dict[str, Any], folder: Path) -> str:
    lines = [f"Caution: {caution}." for caution in summary["cautions"]]
    noise, mislabeled, outside = (summary[f"estimated_{kind}_rate"] for kind in ("noise", "mislabeled", "out_of_set"))
    if any(summary["reliability"].values()):
        low, high = summary["noise_rate_interval"]
        lines.append(
            f"Estimated noise rate {noise:.1%} of {summary['samples']:,} images, between {low:.1%} and {high:.1%}: "
            f"{mislabeled:.1%} mislabeled, {outside:.1%} out of set."
        )
    for split, rates in summary.get("held_out", {}).items():
        if rate := rates["estimated_noise_rate"]:
            lines.append(f"In the {split} set, {rate:.1%} look wrong. They stay; see held_out_issues.csv.")
    fates = ", ".join(f"{count:,} {fate}" for fate, count in summary["cleaned"].items())
    suspects = summary["verdicts"].get("suspect", 0)
    review = f"Review the {suspects:,} suspects in" if suspects > 1 else "See"
    return "\n".join([*lines, f"In cleaned.csv: {fates}. {review} {folder / 'report.html'}"])
