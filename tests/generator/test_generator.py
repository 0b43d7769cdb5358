import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

import striate
from striate import StriateError
from striate.data.columns import Columns
from striate.data.views import open_views, read_mask
from striate.engine import placement
from striate.models import layer_table
from striate.models.generator import PublishedGenerator
from striate.training import model_file
from striate.training.run import Run

FIXTURES = Path(__file__).parents[1] / "fixtures"
TINY = {"model": "generator", "maps": 8}


def levels(image):
    return np.asarray(image) / 255


def distance(first, second):
    return np.mean((levels(first) - levels(second)) ** 2)


def test_the_published_network_has_the_papers_layers():
    layers = layer_table("generator-paper")
    shapes = [layer.shape for layer in layers if layer.kind == "ConvTranspose2d"]
    sides = [16, 32, 64, 128] * 2
    assert shapes == [
        (maps, side, side) for maps, side in zip([256, 92, 48, 3, 128, 32, 16, 1], sides, strict=True)
    ]
    widths = [layer.shape[0] for layer in layers if layer.kind == "Linear"]
    assert widths == [512] * 6 + [1024, 1024, 256 * 64, 128 * 64]


def test_an_up_convolution_is_unpooling_then_convolving():
    layer, maps = PublishedGenerator(2, size=16, maps=8).image.up1, torch.randn(1, 8, 3, 3)
    unpooled = torch.zeros(1, 8, 6, 6)
    unpooled[..., ::2, ::2] = maps
    expected = F.conv2d(unpooled, layer.weight.transpose(0, 1).flip(2, 3), layer.bias, padding=2)
    torch.testing.assert_close(layer(maps), expected)


def test_unseen_views_are_learned_and_scored_as_they_are_drawn(trained_chairs, chair_model, chairs):
    rows = [line.split(",") for line in (chairs / "test.csv").read_text().splitlines()[1:]]
    truths = [Image.open(chairs / row[0]) for row in rows]
    drawn = [chair_model.draw(row[2], float(row[3]), elevation=float(row[4])) for row in rows]
    error = np.mean([distance(*pair) for pair in zip(drawn, truths, strict=True)])
    ignoring_angles = np.reshape([levels(truth) for truth in truths], (3, 6, -1)).var(1).mean()
    assert error < 0.8 * ignoring_angles  # the error of each chair's own mean picture
    assert chair_model.evaluate(chairs)["mse"] == pytest.approx(trained_chairs.results["mse"], rel=1e-4)
    assert (trained_chairs.results["split"], trained_chairs.results["count"]) == ("test", 18)
    assert trained_chairs.results["mask_iou"] > 0.7
    assert trained_chairs.verdict(trained_chairs.results) in Path(
        chair_model.source, "report.html"
    ).read_text("utf-8")


def test_the_report_has_pictures_unless_samples_are_declined(chair_model, train, chairs, tmp_path):
    train(chairs / "test.csv", out=tmp_path, **TINY, report="no-samples")
    full, bare = (Path(run, "report.html").read_text("utf-8") for run in (chair_model.source, tmp_path))
    assert (full.count("<img"), bare.count("<img")) == (2 * 12 + 2, 0)
    assert "holds samples of the data" in full


def test_without_masks_the_score_is_against_the_pictures_as_they_are(chair_model, chair_rows, write_views):
    rows = chair_rows[::20]
    drawn = [
        chair_model.draw(r["object"], float(r["azimuth"]), elevation=float(r["elevation"])) for r in rows
    ]
    errors = np.abs([levels(d) - levels(Image.open(r["path"])) for d, r in zip(drawn, rows, strict=True)])
    results = chair_model.evaluate(write_views(rows, without=["mask"]))
    assert results["mse"] == pytest.approx(np.mean(errors**2), rel=0.01)
    assert results["accuracy"] == pytest.approx(np.mean(errors.max(3) <= 0.1), abs=0.01)
    assert "mask_iou" not in results


def test_transformations_are_learned(chair_model):
    def middle(**amounts):
        opacity = levels(chair_model.draw("chair1", 45, transparent=True, **amounts))[..., 3]
        return (np.indices(opacity.shape) * opacity).sum((1, 2)) / opacity.sum()

    assert middle(right=0.1, up=0.1) - middle() == pytest.approx([-1.6, 1.6], abs=0.6)


def test_morphs_and_sums_mix_the_objects_codes(chair_model):
    (row,) = chair_model.morph(["chair0", "chair1"], [30], steps=4).rows
    expected = {0: "chair0", 1: "0.75*chair0 + 0.25*chair1", 4: "chair1 - chair2 + chair2"}
    assert len(row) == 5
    assert all(distance(row[step], chair_model.draw(name, 390)) < 1e-6 for step, name in expected.items())
    assert np.all(np.diff([distance(row[0], picture) for picture in row]) > 0)


def test_the_command_writes_sheets_and_animations(cli, chair_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = chair_model.source
    for arguments in (
        [],
        ["chair0 - chair1 + chair2", "--azimuth", "-20", "--azimuth", 40, "--zoom", 1.1],
        ["chair0", "--out", "new/turn.gif"],
        ["chair0", "chair1", "--morph", "--steps", 4, "--views", 2, "--out", "morph.gif"],
        ["--morph", "--transparent"],
    ):
        assert cli("generate", run, *arguments)[:2] == (0, "")
    assert Image.open("views.png").size == (12 * 16, 3 * 16)
    second = Image.open("views-2.png").crop((16, 0, 32, 16))
    assert distance(second, chair_model.draw("chair0 - chair1 + chair2", 40, zoom=1.1)) < 1e-6
    turn, morph, sheet = map(Image.open, ("new/turn.gif", "morph.gif", "morph.png"))
    assert (turn.n_frames, morph.n_frames, morph.size) == (60, 8, (32, 16))
    turn.seek(15)
    assert distance(turn.convert("RGB"), chair_model.draw("chair0", 90)) < 1e-4
    assert (sheet.size, sheet.getchannel("A").getextrema()) == ((17 * 16, 3 * 16), (0, 255))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["chair0 + sofa"], "no object 'sofa'. Its objects are: chair0, chair1, chair2"),
        (["chair0", "--morph"], "two objects"),
        (["--elevation", 80], "from 20.0 to 30.0"),
        (["--zoom", 3], "from 0.85 to 1.15"),
        (["--azimuth", "nan"], "number of degrees"),
        (["--views", 0], "at least 1"),
        (["--views", 10**9], "number of pictures"),
        (["--morph", "--steps", 10**9], "number of pictures"),
        (["--views", 2, "--azimuth", 0], "not both"),
        (["--steps", 2], "--morph"),
        (["--out", "a.txt"], ".png, .gif"),
        (["--out", "a.gif", "--transparent"], "GIF"),
        (["--out", "mine.png"], "--overwrite"),
    ],
)
def test_faulty_requests_write_nothing(cli, chair_model, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    Path("mine.png").write_text("mine")
    code, _, errors = cli("generate", chair_model.source, *arguments)
    assert code == 1
    assert message in errors
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_commands_for_other_models_say_so(cli, chair_model):
    assert "striate generate" in cli("predict", chair_model.source, "chair0")[2]
    assert "not a generator" in cli("generate", FIXTURES / "format-1.safetensors")[2]


@pytest.mark.parametrize("name", ["generator", "generator-paper"])
def test_grey_oblong_arrays_over_part_of_a_turn(train, name, tmp_path):
    images = np.random.default_rng(0).integers(0, 255, (5, 10, 40), np.uint8)
    views = np.array([(7, azimuth) for azimuth in (-40, -20, 0.5, 20, 40)])
    trained = train((images, views), name, tmp_path, maps=8, augment="crop")
    model = striate.load(tmp_path)
    assert (trained.results["split"], trained.results["count"]) == ("training", 5)
    assert (model.draw(7).mode, model.draw(7).size) == ("L", (20, 5))
    assert model.scene.azimuths(3) == [320, 360, 400]
    assert len(model.views(azimuths=3).frames()) == 4
    for look, message in (({"transparent": True}, "without masks"), ({"zoom": 1.1}, "It knows: right, up")):
        with pytest.raises(StriateError, match=message):
            model.draw(7, **look)


def test_faulty_training_is_refused_before_it_starts(train, chairs, chair_rows, write_views, bars_folder):
    sofa = write_views([chair_rows[0] | {"object": "sofa"}])
    for data, options, message in (
        (bars_folder, {}, "not a table"),
        (chairs, {"test": sofa}, "not in the training data: sofa"),
        (chairs, {"augment": "flip"}, "for a generator"),
        (chairs, {"image_size": 512}, "--image-size"),
        (chairs, {"dropout": 0.5}, "does not apply"),
        ((np.zeros((2, 8, 8)), ["a", "b"]), {}, "object, azimuth"),
    ):
        with pytest.raises(StriateError, match=message):
            train(data, **TINY, **options)


def test_one_value_is_never_left_to_batch_norm(train, chairs):
    with pytest.raises(StriateError, match="batches of two views"):
        train(chairs, "generator", batch_size=1)


def test_a_validation_table_chooses_the_epoch(train, chair_rows, write_views, tmp_path):
    write_views(chair_rows[::5], "train.csv")
    write_views(chair_rows[1::30], "val.csv")
    model = train(tmp_path, **TINY)
    assert (model.results["split"], model.results["count"]) == ("validation", 5)
    assert model.training["metrics"]["val_psnr"] == pytest.approx(model.results["psnr"])


@pytest.mark.usefixtures("every_epoch_saved")
def test_a_resumed_run_ends_as_an_unbroken_one(train, chair_rows, write_views, tmp_path, monkeypatch):
    rows, save = chair_rows[::6], Run.save
    whole = train(write_views(rows), **TINY, epochs=3)

    def save_and_stop(run, header):
        save(run, header)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Run, "save", save_and_stop)
        train(write_views(rows), out=tmp_path / "run", **TINY, epochs=3)
    for change in ({"azimuth": "1"}, {"mask": rows[1]["mask"]}):
        with pytest.raises(StriateError, match="has changed"):
            train(write_views([rows[0] | change, *rows[1:]]), out=tmp_path / "run", resume=True, epochs=3)
    resumed = train(write_views(rows), out=tmp_path / "run", resume=True, epochs=3)
    torch.testing.assert_close(resumed.network.state_dict(), whole.network.state_dict(), rtol=0, atol=0)


def test_the_engine_trains_it_as_pytorch_does(train, chair_rows, write_views, monkeypatch):
    monkeypatch.setattr(torch.nn.Dropout, "forward", lambda self, x: x)  # the two draw different masks
    torch._dynamo.reset()
    table = write_views(chair_rows[::9])
    ours, theirs = (train(table, **TINY, epochs=3, engine=engine) for engine in ("striate", "torch"))
    assert ours.training["metrics"] == pytest.approx(theirs.training["metrics"], rel=1e-3)
    lines = str(placement(ours.network, *ours.example())).splitlines()
    heavy = [line for line in lines if " conv2d " in line or " linear " in line]
    assert len(heavy) == 14
    assert all(" striate" in line for line in heavy)


def test_the_onnx_file_draws_the_same(chair_model, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    chair_model.export(tmp_path / "chairs.onnx")
    inputs = {"objects": [[1, -1, 1]], "angles": [[70, 25]], "transformations": [[0.5] + [0] * 7]}
    session = onnxruntime.InferenceSession(tmp_path / "chairs.onnx")
    images, masks = session.run(["images", "masks"], {name: np.float32(x) for name, x in inputs.items()})
    expected = chair_model.draw("chair0 - chair1 + chair2", 70, elevation=25, rotate=6)
    np.testing.assert_allclose(images[0].transpose(1, 2, 0), levels(expected), atol=0.003)
    assert masks.shape == (1, 1, 16, 16)


def test_a_stored_generator_draws_as_when_it_was_written():
    """The fixture is never regenerated: users have files like it."""
    model = striate.load(FIXTURES / "generator-1.safetensors")
    sheet = model.views(["chair0", "chair1 - chair0 + chair2"], 3, zoom=1.1, hue=40, right=0.05).image()
    np.testing.assert_allclose(levels(sheet), levels(Image.open(FIXTURES / "generator-1.png")), atol=0.005)


@pytest.mark.parametrize(
    "change",
    [{"size": 10**6}, {"size": 256}, {"aspect": 1e9}, {"objects": []}, {"background": [2]}, {"arc": 1}],
)
def test_a_header_that_does_not_fit_is_refused(tmp_path, change):
    file = shutil.copy(FIXTURES / "generator-1.safetensors", tmp_path)
    header, tensors = model_file.read_file(Path(file))
    model_file.write_file(Path(file), header | {"scene": header["scene"] | change}, tensors)
    with pytest.raises(StriateError, match="cannot be loaded"):
        striate.load(file)


def test_the_coil_example_holds_out_three_views_in_four(real_data, run_example, tmp_path, capsys):
    run_example("coil_views.py", real_data("coil-20"), tmp_path / "coil")
    assert capsys.readouterr().out.endswith("0.00749.\n")
    splits = open_views(tmp_path / "coil", Columns())
    assert set(splits["train"].angles[:, 0]) == set(range(0, 360, 20))
    assert set(splits["test"].angles[:, 0]) == set(range(0, 360, 5)) - set(range(0, 360, 20))
    assert (len(splits["train"].masks), len(splits["test"].angles)) == (360, 1080)
    assert all(0.1 < levels(read_mask(mask)).mean() < 0.95 for mask in splits["train"].masks)
