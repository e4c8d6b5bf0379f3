"""From finished runs to a table beside the published figures."""

import re
from pathlib import Path

import pandas as pd

from lnoise.errors import require
from lnoise.storage import files
from lnoise.sweeps.plan import Plan, Run

LATEX_ESCAPES = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}


def curve(run: Run, metric: str) -> pd.Series:
    """A metric by epoch of the final stage, in percent. Papers give two networks the mean of their own accuracies."""
    rows = pd.read_csv(run.folder / "metrics.csv")
    rows = rows[rows["stage"] == rows["stage"].max()].set_index("epoch")
    members = metric.replace("accuracy", "member_accuracy")
    return 100 * rows[members if members in rows else metric].dropna()


def results(plan: Plan) -> pd.DataFrame:
    """A line for each cell that has a finished run."""
    table = plan.table
    lines = []
    for (row, column, _), run in plan.runs().items():
        if run.is_finished:
            summary = run.summary
            score = curve(run, table.metric).tail(run.last_epochs).mean()
            further = {name: summary.get(name) for name in ("train_seconds", *table.further)}
            further |= {"hardware": summary["hardware"], "failed": run.has_failed}
            lines.append({"row": row, "column": column, "score": score, **further})
    require(lines, f"{plan.out} holds no finished run of {table.name} with these seeds, scale and options")
    cells = pd.DataFrame(lines).groupby(["row", "column"], sort=False)
    ours = cells["score"].agg(seeds="size", mean="mean", deviation="std").join(cells["failed"].any())
    ours = ours.join(cells[["train_seconds", *table.further]].mean()).join(cells["hardware"].first()).reset_index()
    published = pd.read_csv(table.home / "published.csv", dtype={"column": str})
    ours = ours.merge(published, how="left", on=["row", "column"])
    return ours.assign(difference=ours["mean"] - ours["published"], scale=str(plan.scale or "full length"))


def grid(lines: pd.DataFrame) -> list[list[str]]:
    """The header and rows. A cell is mean ± deviation (published figure, difference)."""
    texts = [
        f"{line.mean:.2f}"
        + (f" ± {line.deviation:.2f}" if line.seeds > 1 else "")
        + ("" if pd.isna(line.published) else f" ({line.published:.2f}, {line.difference:+.2f})")
        + (", failed" if line.failed else "")
        for line in lines.itertuples()
    ]
    wide = lines.assign(text=texts).pivot_table("text", "row", "column", aggfunc="first", sort=False).fillna("")
    wide = wide.T if len(wide) == 1 else wide
    return [["", *wide.columns], *([name, *cells] for name, cells in wide.iterrows())]


def caption(plan: Plan, lines: pd.DataFrame) -> str:
    last = next(iter(plan.runs().values())).last_epochs
    scored = f"mean of the last {last} epochs" if last > 1 else "final model"
    seeds = " to ".join(map(str, sorted({lines["seeds"].min(), lines["seeds"].max()})))
    return (
        f"{plan.table.title}. Test accuracy in percent, {scored}"
        + ("; in brackets the published figure and the difference" if lines["published"].notna().any() else "")
        + f". Scale: {lines['scale'].iloc[0]}. Seeds: {seeds}. Hardware: {'; '.join(lines['hardware'].unique())}."
        + (f" Options: {' '.join(shown)}." if (shown := [o for o in plan.options if "data.root" not in o]) else "")
    )


def markdown(rows: list[list[str]], text: str) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    return "\n".join([text, "", lines[0], "|---" * len(rows[0]) + "|", *lines[1:], ""])


def latex(rows: list[list[str]], text: str) -> str:
    def plain(cell: str) -> str:
        return re.sub(r"[\\~^±&%$#_{}]", lambda match: LATEX_ESCAPES.get(match[0], "\\" + match[0]), cell)

    header, *body = (" & ".join(map(plain, row)) + r" \\" for row in rows)
    top = [r"\begin{table}", rf"\caption{{{plain(text)}}}", rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"]
    return "\n".join([*top, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}", r"\end{table}", ""])


def write_tables(plan: Plan, lines: pd.DataFrame, stem: Path) -> str:
    """Returns the Markdown."""
    rows = grid(lines)
    text = caption(plan, lines)
    files.write_text(stem.with_suffix(".md"), markdown(rows, text))
    files.write_text(stem.with_suffix(".tex"), latex(rows, text))
    files.write_csv(stem.with_suffix(".csv"), lines)
    return markdown(rows, text)
