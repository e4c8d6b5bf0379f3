import gzip
import io
import tarfile
from pathlib import Path

import pytest

import lnoise
from lnoise.data import archives

CONTENT = b"the bytes of a photo"


def packed(name="set/photo.jpg"):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        member = tarfile.TarInfo(name)
        member.size = len(CONTENT)
        archive.addfile(member, io.BytesIO(CONTENT))
    return buffer.getvalue()


def test_unpacking_needs_no_extraction_filter(server, monkeypatch):
    """Python before 3.11.4 has none."""
    monkeypatch.delattr(tarfile.TarFile, "extract")
    Path("served/set.tar").write_bytes(packed())
    assert (archives.unpacked(Path("root"), "set", f"{server}set.tar") / "photo.jpg").read_bytes() == CONTENT


def test_nothing_is_unpacked_outside_the_folder(server):
    Path("served/set.tar").write_bytes(packed("../../escaped.jpg"))
    with pytest.raises(lnoise.InputError, match="outside it"):
        archives.unpacked(Path("root"), "set", f"{server}set.tar")
    assert not Path("escaped.jpg").exists()


def test_a_download_with_changed_or_missing_bytes_is_refused(server, monkeypatch):
    Path("served/set.tar.gz").write_bytes(gzip.compress(packed(), compresslevel=0).replace(b"photo\0", b"other\0"))
    Path("served/set.tar").write_bytes(packed()[:1024])
    monkeypatch.setitem(archives.SIZES, f"{server}set.tar", len(packed()))
    for name in ("set.tar.gz", "set.tar"):
        with pytest.raises(lnoise.InputError, match="is damaged"):
            archives.unpacked(Path("root"), "set", server + name)
        assert not Path("root/set").exists()
