import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation

import striate
from striate import StriateError
from striate.data import image_set
from striate.data.columns import Columns
from striate.data.preprocessing import Preprocessing
from striate.data.transformations import TRANSFORMATIONS, at_random, moved, recoloured, requested
from striate.data.views import ViewSet, open_views, read_mask
from striate.tasks.generate.mixtures import weights_of


def read(tmp_path, text, **columns):
    (tmp_path / "views.csv").write_text(text, encoding="utf-8")
    return open_views(tmp_path / "views.csv", Columns(**columns))["train"]


@pytest.mark.parametrize(
    "text",
    [
        "path,object,azimuth,elevation\na.png,01,12.5,20\nb.png,NA,350,-5\n",
        "\ufeffMy views\n\nPitch;Yaw (deg);Style;File\n20;12,5°;01;a.png\n\n-5;-10;NA;b.png\n",
        "id,view,category,shot,object,angle,tilt\n1,0,x,a.png,01,372.5,2e1\n2,1,x,b.png,NA,350,\u22125\n",
        "path,mask,object,azimuth,elevation\na.png,,01,12.5,20\nb.png,,NA,350,-5\n",
    ],
)
def test_tables_as_people_save_them_give_the_same_views(tmp_path, text):
    views = read(tmp_path, text)
    assert views.samples.images == [tmp_path / "a.png", tmp_path / "b.png"]
    assert views.samples.labels == [("01",), ("NA",)]
    assert views.angles.tolist() == [[12.5, 20], [350, -5]]
    assert not views.masks


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,object\na.png,x\n", "holds the angles"),
        ("path,thing,angle\na.png,x,0\n", "--label"),
        ("path,object,angle\na.png,x,left\n", "line 2: 'left' is not an angle"),
        ("path,object,angle\na.png,x,nan\n", "line 2: 'nan' is not an angle"),
        ("path,object,angle\na.png,x,0\nb.png,,10\n", "line 3: 'object' is empty"),
        ("path,object,angle,mask\na.png,x,0,m.png\nb.png,x,10,\n", "line 3: 'mask' is empty"),
        ("path,object,angle,elevation\na.png,x,0,400\n", "elevations from"),
    ],
)
def test_a_faulty_table_is_explained(tmp_path, text, message):
    with pytest.raises(StriateError, match=message):
        read(tmp_path, text)


def test_columns_can_be_named_and_radians_are_noticed(tmp_path, cli):
    views = read(tmp_path, "a,b,thing,angle\na.png,b.png,x,0\nc.png,d.png,y,3.14\n", path="b", label="thing")
    assert [file.name for file in views.samples.images] == ["b.png", "d.png"]
    errors = cli(
        "train",
        tmp_path / "views.csv",
        "--model=generator",
        "--path=b",
        "--label=thing",
        "--out",
        tmp_path / "run",
    )[2]
    assert "radians" in errors
    assert "not used: a" in errors


@pytest.mark.parametrize("on_disk", [False, True])
def test_an_unreadable_picture_takes_its_angles_and_mask_with_it(
    chair_rows, write_views, monkeypatch, on_disk
):
    if on_disk:
        monkeypatch.setattr(image_set, "MEMORY_LIMIT", 0)
    rows = [chair_rows[0], chair_rows[5] | {"path": "gone.png"}, chair_rows[20], chair_rows[70]]
    views = ViewSet.of(open_views(write_views(rows), Columns())["train"], Preprocessing(3, 16))
    last = views.subset(np.array([False, False, True]))
    images, masks = last.layers(torch.tensor([0]))
    assert last.angles_of(torch.tensor([0])).tolist() == [
        [float(rows[3][key]) for key in ("azimuth", "elevation")]
    ]
    np.testing.assert_allclose(255 * images[0].permute(1, 2, 0), Image.open(rows[3]["path"]), atol=1e-4)
    np.testing.assert_allclose(255 * masks[0, 0], Image.open(rows[3]["mask"]), atol=1e-4)


def test_masks_of_every_kind_are_read_alike(tmp_path):
    shape = np.pad(np.ones((2, 3), np.uint8), 2)
    kinds = [shape > 0, shape, 255 * shape, 65535 * shape.astype(np.uint16)]
    kinds += [shape[..., None] * np.uint8(colour) for colour in ([0, 0, 128], [0, 0, 0, 255])]
    kinds.append(np.dstack([255 * shape] * 3 + [np.full_like(shape, 255)]))
    for pixels in kinds:
        Image.fromarray(pixels).save(tmp_path / "mask.png")
        np.testing.assert_array_equal(read_mask(tmp_path / "mask.png"), 255 * shape)


def test_inverted_masks_are_refused(chair_rows, write_views):
    rows = [row | {"mask": row["path"]} for row in chair_rows[:3]]  # dark chairs on white
    with pytest.raises(StriateError, match="white on the object"):
        ViewSet.of(open_views(write_views(rows), Columns())["train"], Preprocessing(3, 16))


def amounts_of(values):
    entries = TRANSFORMATIONS.items()
    return {name: round(e.unchanged + e.reach * v, 4) for (name, e), v in zip(entries, values, strict=True)}


AMOUNTS = st.lists(st.floats(-1, 1), min_size=8, max_size=8).map(amounts_of)


@settings(max_examples=25)
@given(AMOUNTS, st.sampled_from([1, 0.75, 1.5]))
def test_a_spot_moves_as_the_amounts_say(amounts, aspect):
    spot = torch.zeros(1, 1, 64, 64)
    spot[..., 18:22, 40:44] = 1  # centred 10 to the right of the middle, and 12 above it
    result = moved(spot, requested(amounts, TRANSFORMATIONS)[None], aspect)
    row, column = ndimage.center_of_mass(result[0, 0].numpy())
    place = complex(10 * aspect * amounts["stretch"], 12) * amounts["zoom"]
    place *= np.exp(1j * np.radians(amounts["rotate"]))
    expected = place.real / aspect + 64 * amounts["right"], place.imag + 64 * amounts["up"]
    assert (column - 31.5, 31.5 - row) == pytest.approx(expected, abs=0.1)


@settings(max_examples=25)
@given(AMOUNTS)
def test_colours_turn_about_the_axis_of_greys(amounts):
    colour = np.array([0.5, 0.3, 0.35])
    turned = Rotation.from_rotvec(np.full(3, amounts["hue"] / 3**0.5), degrees=True).apply(colour)
    expected = amounts["brightness"] * (colour.mean() + amounts["saturation"] * (turned - colour.mean()))
    result = recoloured(torch.tensor(colour).view(1, 3, 1, 1), requested(amounts, TRANSFORMATIONS)[None])
    np.testing.assert_allclose(result.flatten(), expected, atol=1e-5)


def test_only_the_chosen_transformations_are_drawn():
    drawn = at_random(200, ["up", "hue"], torch.Generator().manual_seed(0))
    assert [name for name, used in zip(TRANSFORMATIONS, drawn.any(0), strict=True) if used] == ["up", "hue"]


OBJECTS = ["1", "2", "a", "a-b", "b", "é (new)"]


@pytest.mark.parametrize(
    ("mixture", "weights"),
    [
        (2, {"2": 1}),
        ("a-b", {"a-b": 1}),
        ("a - b + 1", {"a": 1, "b": -1, "1": 1}),
        ("1\u22122+a-b", {"1": 1, "2": -1, "a-b": 1}),
        ("-0.5*a + 2 * 2 + a", {"a": 0.5, "2": 2}),
        ("e\u0301 (new) + b", {"é (new)": 1, "b": 1}),
        ({"a": 0.25, 1: 0.75}, {"a": 0.25, "1": 0.75}),
    ],
)
def test_sums_of_objects(mixture, weights):
    assert weights_of(mixture, OBJECTS).tolist() == [weights.get(name, 0) for name in OBJECTS]


@pytest.mark.parametrize("mixture", ["", "c", "a + c", "a b", "a +", "12", "999*a", {"a": float("nan")}, {}])
def test_faulty_sums_are_refused(mixture):
    with pytest.raises(StriateError):
        weights_of(mixture, OBJECTS)


def test_a_generator_keeps_its_columns(train, chair_rows, write_views, tmp_path):
    table = write_views([row | {"design": row["object"], "object": "any"} for row in chair_rows])
    train(table, "generator", tmp_path / "run", label="design", epochs=1, maps=8)
    model = striate.load(tmp_path / "run")
    assert model.evaluate(table) == model.evaluate(write_views(chair_rows, "plain.csv"))
