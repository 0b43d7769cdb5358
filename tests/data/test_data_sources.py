import gzip
import hashlib
import http.server
import io
import struct
import tarfile
import threading
import unicodedata
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from striate import StriateError
from striate.data import public
from striate.data.columns import Columns
from striate.data.image_set import ImageSet
from striate.data.kinds import holds_text
from striate.data.preprocessing import Preprocessing
from striate.data.sources import open_held_out, open_splits

IMAGES = np.random.default_rng(0).integers(0, 256, (4, 32, 32, 3), np.uint8)
LABELS = np.array([1, 0, 1, 0], np.uint8)
NAMED = [("1",), ("0",), ("1",), ("0",)]


def splits(data):
    return open_splits(data, Columns())


def pixels(samples, channels=3):
    return ImageSet.decode(samples, Preprocessing(channels, 32)).store


def idx(array):
    return struct.pack(f">I{array.ndim}I", 0x800 + array.ndim, *array.shape) + array.tobytes()


def cifar_batch():
    return np.hstack([LABELS[:, None], IMAGES.transpose(0, 3, 1, 2).reshape(4, -1)]).tobytes()


def test_hidden_and_system_entries_are_neither_classes_nor_samples(write_bars, tmp_path):
    write_bars(tmp_path, (2, 2))
    image = next(tmp_path.rglob("*.png")).read_bytes()
    for name in (
        ".ipynb_checkpoints/a.png",
        "__MACOSX/down/a.png",
        "down/._2.png",
        "down/Thumbs.db",
        "down/@eaDir/a.png",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(image)
    assert splits(tmp_path)["train"].labels == [("across",)] * 2 + [("down",)] * 2


def test_what_a_phone_or_camera_saves_beside_a_picture_is_no_sample(write_bars, tmp_path):
    write_bars(tmp_path, (1, 1))
    for name in ("1.MOV", "O1.AAE", "1.png.xmp", "1.png.json", "1.NEF", "~$notes.xlsx", "alone.mov"):
        (tmp_path / "down" / name).touch()
    assert [file.name for file in splits(tmp_path)["train"].images] == ["0.png", "1.png", "alone.mov"]


def test_files_count_at_any_depth_and_a_circular_link_is_not_followed(write_bars, tmp_path):
    write_bars(tmp_path, (1, 1))
    write_bars(tmp_path / "down" / "images", (2,))
    (tmp_path / "down" / "images" / "again").symlink_to(tmp_path / "down")
    assert splits(tmp_path)["train"].labels == [("across",)] + [("down",)] * 3


def test_split_folders(write_bars, tmp_path):
    for count, name in enumerate(("Train", "valid", "test"), 1):
        write_bars(tmp_path / name, (count, count))
    assert {name: len(samples.names) for name, samples in splits(tmp_path).items()} == {
        "train": 2,
        "validation": 4,
        "test": 6,
    }
    assert len(open_held_out(tmp_path, Columns()).names) == 6


def test_stray_files_beside_class_folders_are_pointed_out(write_bars, tmp_path, caplog):
    np.save(write_bars(tmp_path, (1, 1)) / "embeddings.npy", np.zeros(2))
    (tmp_path / "labels.csv").touch()
    assert splits(tmp_path)["train"].labels == [("across",), ("down",)]
    assert "embeddings.npy" in caplog.text and "labels.csv, give it as the data" in caplog.text


@pytest.mark.parametrize("inner", ["", "images"])
def test_a_folder_of_split_tables_of_paths(write_bars, tmp_path, inner):
    files = [file.relative_to(tmp_path) for file in sorted(write_bars(tmp_path / inner, (3, 3)).glob("*/*"))]
    for name, some in (("train", files[:4]), ("test", files[4:])):
        rows = (f"{file},{'xy'[n % 2]}\n" for n, file in enumerate(some))
        (tmp_path / f"{name}.csv").write_text("file,kind\n" + "".join(rows))
    assert not holds_text(tmp_path, Columns())
    assert {name: (some.images, some.labels) for name, some in splits(tmp_path).items()} == {
        "train": ([tmp_path / file for file in files[:4]], [("x",), ("y",)] * 2),
        "test": ([tmp_path / file for file in files[4:]], [("x",), ("y",)]),
    }


@pytest.mark.parametrize("table", ["", "file,kind\n0.png,x\n1.png,y\n", "file\nacross/0.png\ndown/1.png\n"])
def test_class_folders_count_beside_a_table_that_does_not_label_them(write_bars, tmp_path, table):
    (write_bars(tmp_path, (1, 1)) / "train.csv").write_text(table)
    assert splits(tmp_path)["train"].labels == [("across",), ("down",)]


def test_a_class_may_be_called_train(write_bars, tmp_path):
    (write_bars(tmp_path, (1, 1)) / "down").rename(tmp_path / "train")
    assert splits(tmp_path)["train"].labels == [("across",), ("train",)]


def test_accents_have_one_spelling(write_bars, tmp_path):
    (write_bars(tmp_path, (1,)) / "across").rename(tmp_path / unicodedata.normalize("NFD", "café"))
    assert splits(tmp_path)["train"].labels == [("caf\xe9",)]


@pytest.mark.parametrize("packed", [False, True])
def test_idx_files(tmp_path, packed):
    for name, array in (("t10k-images-idx3-ubyte", IMAGES[..., 0]), ("t10k-labels-idx1-ubyte", LABELS)):
        (tmp_path / (name + ".gz" * packed)).write_bytes(gzip.compress(idx(array)) if packed else idx(array))
    samples = splits(tmp_path)["test"]
    assert samples.labels == NAMED and not samples.mirror_safe
    assert np.array_equal(pixels(samples, 1), IMAGES[..., :1])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("train-images-idx3-ubyte", idx(IMAGES[..., 0])[:-1]),
        ("train-images-idx3-ubyte.gz", gzip.compress(idx(IMAGES[..., 0]))[:-20]),
        ("train-images-idx3-ubyte", b"<html>"),
        ("data_batch_1.bin", cifar_batch()[:-1]),
        ("images.npy", b""),
    ],
    ids=range(5),
)
def test_a_damaged_file_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(StriateError, match=f"{name} is damaged"):
        splits(tmp_path)


def test_cifar_files(tmp_path):
    (tmp_path / "data_batch_1.bin").write_bytes(cifar_batch())
    (tmp_path / "batches.meta.txt").write_text("cat\ndog\n\n")
    samples = splits(tmp_path)["train"]
    assert samples.labels == [("dog",), ("cat",)] * 2 and samples.mirror_safe
    assert np.array_equal(pixels(samples), IMAGES)


@pytest.mark.parametrize("images", [IMAGES, IMAGES / 255, IMAGES.astype(int), IMAGES.transpose(0, 3, 1, 2)])
def test_numpy_files_in_any_layout_and_scale(tmp_path, images):
    np.savez(
        tmp_path / "set.npz",
        x_train=images,
        y_train=LABELS,
        test_images=images,
        test_labels=np.eye(2)[LABELS],
    )
    np.save(tmp_path / "images.npy", images)
    np.save(tmp_path / "labels.npy", LABELS.astype(float))
    for samples in (*splits(tmp_path / "set.npz").values(), splits(tmp_path)["train"]):
        assert samples.labels == NAMED and not samples.multi_label
        assert np.array_equal(pixels(samples), IMAGES)


def test_pickled_arrays_are_refused(tmp_path):
    np.savez(tmp_path / "set.npz", images=IMAGES, labels=LABELS.astype(object))
    with pytest.raises(StriateError, match="allow_pickle"):
        splits(tmp_path / "set.npz")


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        (IMAGES, LABELS[:3], "4 images, but labels of shape"),
        (IMAGES - 128.0, LABELS, "must lie in 0..1 or 0..255"),
        (IMAGES * np.nan, LABELS, "from nan"),
        (IMAGES.reshape(4, -1), LABELS, "shape"),
        (IMAGES, [0, 1, np.nan, 1], "none missing"),
        (IMAGES, ["a", "b", None, "a"], "none missing"),
        (IMAGES, np.array(["a", "b", np.nan, "a"], object), "none missing"),
        (IMAGES, [["a"], ["a", "b"], [], ["b"]], "rows of 0 and 1"),
        ([IMAGES[0], IMAGES[1, :9]], [0, 1], "differ in shape"),
    ],
)
def test_bad_arrays(images, labels, message):
    with pytest.raises(StriateError, match=message):
        pixels(splits((images, labels))["train"])


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Serves stand-ins for the public sets, and returns their folder and the paths asked for."""
    folder, requests = tmp_path / "served", []
    folder.mkdir()
    for name in public.DOWNLOADS["fashion-mnist"].checksums:
        (folder / name).write_bytes(gzip.compress(idx(IMAGES[..., 0] if "images" in name else LABELS)))
    with tarfile.open(folder / "cifar-10-binary.tar.gz", "w:gz") as archive:
        member = tarfile.TarInfo("cifar-10-batches-bin/data_batch_1.bin")
        member.size = len(cifar_batch())
        archive.addfile(member, io.BytesIO(cifar_batch()))

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *arguments):
            requests.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        for name, download in public.DOWNLOADS.items():
            sums = {
                file: hashlib.sha256((folder / file).read_bytes()).hexdigest() for file in download.checksums
            }
            monkeypatch.setitem(public.DOWNLOADS, name, replace(download, url=url, checksums=sums))
        monkeypatch.setenv("STRIATE_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder, requests
        server.shutdown()


def test_a_set_is_downloaded_once_and_a_damaged_copy_replaced(mirror, tmp_path):
    _, requests = mirror
    assert splits("fashion-mnist")["test"].labels[:2] == [("Trouser",), ("T-shirt/top",)]
    splits("fashion-mnist")
    assert len(requests) == 4
    next((tmp_path / "cache").rglob("*.gz")).write_bytes(b"cut short")
    assert len(splits("fashion-mnist")["train"].names) == 4 and len(requests) == 5


def test_an_archive_is_unpacked(mirror):
    assert np.array_equal(pixels(splits("cifar10")["train"]), IMAGES)


def test_a_failed_download_says_how_to_go_on(mirror):
    file = mirror[0] / "train-images-idx3-ubyte.gz"
    file.write_bytes(b"something else")
    with pytest.raises(StriateError, match="checksum is wrong"):
        splits("mnist")
    file.unlink()
    with pytest.raises(StriateError, match=r"Could not download .* 'digits'"):
        splits("mnist")
