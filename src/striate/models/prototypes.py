"""The fixed targets of LeNet-5's output layer: a 7 x 12 picture of ±1 for each class."""

import random

import torch
from torch import Tensor

FEATURES = 7 * 12

_DIGITS = """
..###.. ...##.. .#####. ####### ....... ####### ...###. ####### .#####. .#####.
.##.##. ..###.. ##...## .....## ##..... ##..... ..##... ##...## ##...## ##...##
##...## .####.. #....## ....##. ##..... ##..... .##.... .....## ##...## ##...##
##...## ...##.. .....## ...##.. ##..##. ##..... ##..... ....##. ##...## ##...##
##...## ...##.. ....##. ..####. ##..##. ######. ##..... ....##. .##.##. ##..###
##...## ...##.. ...##.. .....## ##..##. .....## ######. ...##.. ..###.. .######
##...## ...##.. ..##... .....## ##..##. .....## ###..## ...##.. .##.##. .....##
##...## ...##.. .##.... .....## ####### .....## ##...## ..##... ##...## .....##
##...## ...##.. ##..... .....## ####### .....## ##...## ..##... ##...## ....##.
##...## ...##.. ##..... ##...## ....##. .....## ##...## ..##... ##...## ...##..
.##.##. ...##.. ####### ##...## ....##. ##..##. ##...## ..##... ##...## ..##...
..###.. .###### ####### .#####. ....##. .####.. .#####. ..##... .#####. .##....
"""


def prototypes(classes: int) -> Tensor:
    """(classes, 84). The first ten are pictures of the digits, and any more are fixed random codes."""
    rows = [line.split() for line in _DIGITS.split("\n") if line]
    codes = [[pixel == "#" for pixel in "".join(picture)] for picture in zip(*rows, strict=True)]
    generator = random.Random(0)
    codes += [[generator.random() < 0.5 for _ in range(FEATURES)] for _ in range(classes - len(codes))]
    return torch.tensor(codes[:classes], device="cpu") * 2.0 - 1.0
