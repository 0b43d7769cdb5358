"""Public sets, by name."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from striate.cache import cache_folder
from striate.data.array_files import read_array_folder
from striate.data.arrays import from_arrays, with_class_names
from striate.data.samples import Splits
from striate.errors import StriateError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Download:
    url: str
    checksums: dict[str, str]  # by file name, as the set's makers publish them
    classes: tuple[str, ...] = ()
    mirror_safe: bool = False


DOWNLOADS = {
    "mnist": Download(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        {
            "train-images-idx3-ubyte.gz": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "train-labels-idx1-ubyte.gz": "md5:d53e105ee54ea40749a09fcbcd1e9432",
            "t10k-images-idx3-ubyte.gz": "md5:9fb629c4189551a2d022fa330f9573f3",
            "t10k-labels-idx1-ubyte.gz": "md5:ec29112dd5afa0611ce80d1b7f02629c",
        },
    ),
    "fashion-mnist": Download(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        {
            "train-images-idx3-ubyte.gz": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "train-labels-idx1-ubyte.gz": "md5:25c81989df183df01b3e8a0aad5dffbe",
            "t10k-images-idx3-ubyte.gz": "md5:bef4ecab320f06d8554ea6380940ec79",
            "t10k-labels-idx1-ubyte.gz": "md5:bb300cfdad3c16e7a12a480ee83cd310",
        },
        (
            "T-shirt/top",
            "Trouser",
            "Pullover",
            "Dress",
            "Coat",
            "Sandal",
            "Shirt",
            "Sneaker",
            "Bag",
            "Ankle boot",
        ),
        mirror_safe=True,
    ),
    "cifar10": Download(
        "https://www.cs.toronto.edu/~kriz/",
        {"cifar-10-binary.tar.gz": "sha256:c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"},
        mirror_safe=True,
    ),
}
PUBLIC_SETS = ("digits", *DOWNLOADS)


def read_public_set(name: str) -> Splits:
    if name == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        return {"train": from_arrays(np.round(digits.images * (255 / 16)), digits.target, name)}
    download = DOWNLOADS[name]
    files = _fetch(name, download)
    return {
        split: replace(with_class_names(samples, download.classes), mirror_safe=download.mirror_safe)
        for split, samples in read_array_folder(files[0].parent, files).items()
    }


def _fetch(name: str, download: Download) -> list[Path]:
    """Return the set's files, downloading those that are missing or fail their checksum."""
    import pooch

    pooch.get_logger().setLevel(logging.ERROR)
    folder = cache_folder() / "data" / name
    files: list[str] = []
    for file, checksum in download.checksums.items():
        url, archive = download.url + file, file.endswith(".tar.gz")
        if not (folder / file).exists():
            log.info("Downloading %s", url)
        try:
            fetched = pooch.retrieve(
                url, checksum, file, folder, processor=pooch.Untar() if archive else None
            )
        except (OSError, ValueError) as error:
            cause = "its checksum is wrong" if type(error) is ValueError else type(error).__name__
            raise StriateError(
                f"Could not download {url} ({cause}). Try again, put the file in {folder} yourself, "
                "or use the set 'digits', which needs no network."
            ) from None
        files += fetched if archive else [fetched]
    return sorted(map(Path, files))
