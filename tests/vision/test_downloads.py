"""Downloading from a local server, and unpacking."""

import gzip
import hashlib
import io
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError, URLError

import pytest

import tinydnn
from tinydnn import hub
from tinydnn.vision.datasets.utils import (
    download_and_extract_archive,
    download_url,
    extract_archive,
)

DATA = bytes(range(256)) * 1000
MD5, SHA = hashlib.md5(DATA).hexdigest(), hashlib.sha256(DATA).hexdigest()


@pytest.fixture
def url(server):
    server.files["f"] = DATA
    return server.url + "f"


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_a_download_shows_progress_and_happens_once(server, url, tmp_path, capsys):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: download_url(url, tmp_path / "new", md5=MD5), range(3)))
    assert (tmp_path / "new/f").read_bytes() == DATA
    assert (names(tmp_path), len(server.requests)) == (["new/f"], 1)
    assert "100%" in capsys.readouterr().err
    hub.download_url_to_file(url, tmp_path / "g", progress=False)
    assert not capsys.readouterr().err


def test_a_broken_connection_is_resumed(server, url, tmp_path):
    server.cuts = [1000, 500, 0]
    with pytest.raises(URLError, match="only 1500 of 256000 bytes"):
        download_url(url, tmp_path, md5=MD5)
    assert names(tmp_path) == ["f.partial"]
    download_url(url, tmp_path, md5=MD5)
    assert [asked for _, asked in server.requests] == [None, "bytes=1000-", *["bytes=1500-"] * 2]
    assert (names(tmp_path), (tmp_path / "f").read_bytes()) == (["f"], DATA)


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("md5", [MD5, None])
@pytest.mark.parametrize("left", [DATA[:9], DATA, DATA + b"more", b"another file"], ids=len)
def test_whatever_an_interruption_left_the_file_is_right(server, url, tmp_path, ranges, md5, left):
    server.ranges = ranges
    (tmp_path / "f.partial").write_bytes(left)
    download_url(url, tmp_path, md5=md5)
    assert (names(tmp_path), (tmp_path / "f").read_bytes()) == (["f"], DATA)


def test_a_wrong_cut_or_missing_file_never_takes_the_name(server, url, tmp_path):
    with pytest.raises(RuntimeError, match=f"is {SHA}, not 0123"):
        hub.download_url_to_file(url, tmp_path / "f", "0123")
    with pytest.raises(HTTPError, match="404"):
        download_url(url + "x", tmp_path)
    assert names(tmp_path) == []
    server.cuts = [10]
    with pytest.raises(URLError, match="broke"):
        download_url(url, tmp_path)
    assert names(tmp_path) == []


def test_a_file_url_is_copied(tmp_path):
    (tmp_path / "f").write_bytes(DATA)
    hub.download_url_to_file((tmp_path / "f").as_uri(), tmp_path / "g", SHA[:8])
    assert (tmp_path / "g").read_bytes() == DATA


def test_checkpoints_are_cached_where_pytorch_keeps_them(server, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    tinydnn.save({"w": tinydnn.ones(2)}, file := io.BytesIO())
    name = f"net-{hashlib.sha256(file.getvalue()).hexdigest()[:8]}.pth"
    server.files = dict.fromkeys([name, "net-00000000.pth"], file.getvalue())
    for _ in range(2):
        state = hub.load_state_dict_from_url(f"{server.url}{name}", check_hash=True)
        assert state["w"].tolist() == [1, 1]
    assert len(server.requests) == 1
    with pytest.raises(RuntimeError, match="checksum"):
        hub.load_state_dict_from_url(f"{server.url}net-00000000.pth", check_hash=True)
    with pytest.raises(ValueError, match="no hash"):
        hub.load_state_dict_from_url(f"{server.url}net.pth", check_hash=True)
    assert names(tmp_path) == [f"hub/checkpoints/{name}"]
    monkeypatch.setattr(hub, "_chosen_dir", None)
    hub.set_dir(tmp_path / "other")
    assert hub.get_dir() == str(tmp_path / "other")


def write_archive(path, name, kind=tarfile.REGTYPE):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(name, DATA)
        return path
    with tarfile.open(path, "w:gz") as archive:
        member = tarfile.TarInfo(name)
        member.type, member.linkname = kind, "elsewhere"
        member.size = len(DATA) if kind == tarfile.REGTYPE else 0
        archive.addfile(member, io.BytesIO(DATA))
    return path


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz", "a.tgz"])
def test_archives_unpack_only_below_their_folder(server, tmp_path, name):
    server.files[name] = write_archive(tmp_path / name, "x/y").read_bytes()
    download_and_extract_archive(server.url + name, tmp_path / "out", remove_finished=True)
    assert (tmp_path / "out/x/y").read_bytes() == DATA
    for member in ("../z", "x/../../z", str(tmp_path / "z")):
        with pytest.raises(RuntimeError, match="leads out"):
            extract_archive(write_archive(tmp_path / name, member), tmp_path / "out")
    assert names(tmp_path) == [name, "out/x/y"]


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE])
def test_links_and_devices_are_refused(tmp_path, kind):
    with pytest.raises(RuntimeError, match="not a file or a folder"):
        extract_archive(write_archive(tmp_path / "a.tgz", "x", kind))


def test_a_cut_archive_leaves_no_file(tmp_path):
    (tmp_path / "f.gz").write_bytes(gzip.compress(DATA)[:-20])
    with pytest.raises(EOFError):
        extract_archive(tmp_path / "f.gz")
    assert names(tmp_path) == ["f.gz"]
