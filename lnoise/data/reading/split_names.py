"""Which split a name means: that of a folder, a file or a column, or a column's value."""

import re

from lnoise.data.reading.request import Request

USUAL_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
WORDS = {
    **USUAL_NAMES,
    **dict.fromkeys(("trn", "trainval"), "train"),
    **dict.fromkeys(("validate", "validating", "dev", "devel", "development", "eval", "evaluation"), "val"),
    **dict.fromkeys(("tst", "tests", "holdout", "heldout"), "test"),
}
FILLER = re.compile(r"(dataset|set|data|list|labels|images|imgs|split)$")
ASIDES = {"is", "in", "for", "use", "used", "image", "img", "sample", "flag", "mask", "only", "public", "private"}
UNUSED = "unused"


def words_of(name: str) -> list[str]:
    """In lower case, from snake_case, camelCase or prose."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def split_of(name: str, request: Request | None = None) -> str | None:
    """The user's word for it, or else what it says itself, as `training_set`, `is_valid` and `PublicTest` do."""
    if request and request.splits and name in request.splits:
        return request.splits[name]
    meant = {WORDS.get(word) for word in _telling_words(name)} - {None}
    return "train" if meant == {"train", "val"} else meant.pop() if len(meant) == 1 else None


def says_only_a_split(name: str) -> bool:
    """As `train_images` does, and `bullet_train` does not."""
    is_latin = not any(letter.isalpha() for letter in name if not letter.isascii())
    return bool(split_of(name)) and is_latin and all(word in WORDS or word in ASIDES for word in _telling_words(name))


def _telling_words(name: str) -> list[str]:
    words = words_of(re.sub(r"(?i)(hold|held)[\W_]?out", "_holdout", name))
    return [telling for word in words if (telling := FILLER.sub("", word))]
