"""The line that says what was read, before any work starts."""

from collections.abc import Iterable, Sequence


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 'es' if thing.endswith('s') else 's'}"


def some(names: Iterable[object], limit: int = 5) -> str:
    """The first few, on one line."""
    shown = [text if text.isprintable() and text else repr(text) for text in map(str, names)]
    return ", ".join(shown[:limit]) + (", ..." if len(shown) > limit else "")


def unlabelled(count: int) -> list[str]:
    return [f"{counted(count, 'image')} with no label"] if count else []


def intake_line(
    where: str, sizes: dict[str, int], classes: Sequence[str], choices: Sequence[str], set_aside: Sequence[str]
) -> str:
    """`sizes` are by split, and `choices` say how the input was understood."""
    images = counted(sum(sizes.values()), "image")
    if list(sizes) != ["train"]:
        images += f" ({', '.join(f'{size:,} {split}' for split, size in sizes.items())})"
    if classes:
        images += f" of {counted(len(classes), 'class')} ({some(classes)})"
    line = f"Read {where}: {'; '.join([images, *choices])}."
    return f"{line} Set aside: {'; '.join(set_aside)}." if set_aside else line
