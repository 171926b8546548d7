import gzip
import json
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

import trainkit
from tests.samples.image_classification import write
from trainkit.data.columns import image as images
from trainkit.data.readers.images import pixels_of, shape_of
from trainkit.errors import InputError
from trainkit.models.image.fast_cnn import FastCnn, WhiteningConvolution
from trainkit.models.image.networks import ImageCnn, ResNet
from trainkit.tasks.image_classification.task import ImageClassification

NOISE = np.random.default_rng(0).integers(0, 256, (12, 6, 8), np.uint8)


def save(name, image=None, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    (image or Image.fromarray(NOISE[0])).save(name, **options)
    return Path(name)


def idx(name, array):
    data = bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + array.tobytes()
    Path(name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return Path(name)


def fitted(train, *splits, **options):
    task = ImageClassification(Path(train), *splits, **options)
    task.fit()
    return task


@pytest.fixture
def digits():
    idx("a-labels-idx1-ubyte", np.arange(12, dtype=np.uint8) % 3)
    return idx("a-images-idx3-ubyte.gz", NOISE)


def test_classes_map_by_name_and_clutter_adds_nothing(capfd):
    for name in ["ant/1.png", "bee/deep/1.JPG", "cat/1.bmp", ".cache/1.png", "cat/._1.png", "__MACOSX/1.png", "1.png"]:
        save(f"train/{name}")
    Path("train/docs").mkdir()
    Path("train/docs/notes.txt").touch()
    Path("train/ant/loop").symlink_to(Path("train").absolute())
    task = fitted("train", save("dev/cat/1.png").parent.parent)
    assert task.labels.names == ["ant", "bee", "cat"]
    assert (task.dataset("train").targets, task.dataset("dev").targets) == ([0, 1, 2], [2])
    notes = capfd.readouterr().err
    assert "notes.txt: left out 1 file" in notes
    assert "1.png: left out 1 image outside" in notes


@pytest.mark.parametrize(
    ("name", "image", "value"),
    [
        ("bit.png", Image.new("1", (9, 5), 1), 255),
        ("palette.gif", Image.new("RGB", (3, 3), (51,) * 3).convert("P"), 51),
        ("clear.png", Image.new("RGBA", (40, 9), (0, 0, 0, 0)), 255),
        ("half.png", Image.new("LA", (4, 4), (0, 155)), 100),
        ("print.tif", Image.new("CMYK", (4, 4), (155, 155, 155, 0)), 100),
        ("deep.png", Image.new("I;16", (4, 4), 25700), 100),
        ("float.tif", Image.new("F", (4, 4), 0.2), 51),
        ("large.jpg", Image.new("RGB", (300, 200), (100,) * 3), 100),
    ],
)
@pytest.mark.parametrize("shape", [(1, 4, 6), (3, 6, 4)])
def test_every_mode_and_size_comes_to_one_shape(name, image, value, shape):
    assert np.array_equal(pixels_of(save(name, image), shape), np.full(shape, value))


@pytest.mark.parametrize("name", ["turned.png", "turned.tif"])
def test_exif_rotation_is_applied(name):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    path = save(name, Image.fromarray(np.rot90(NOISE[0])), exif=exif)
    assert shape_of(path) == (1, 6, 8)
    assert np.array_equal(pixels_of(path, (1, 6, 8))[0], NOISE[0])


def test_the_shape_follows_train_unless_it_is_given():
    for name, mode, size in [("a/1.png", "L", (256, 64)), ("a/2.png", "L", (10, 10)), ("b/1.png", "RGB", (300, 90))]:
        save(f"train/{name}", Image.new(mode, size))
    assert fitted("train").encoder.shape == (3, 32, 128)
    assert fitted("train", image_size=20).dataset("train")[0][0].shape == (3, 20, 20)


@pytest.mark.parametrize("kept", [0, 60])
def test_a_broken_image_is_named_before_training_even_beyond_the_cache(kept, monkeypatch):
    monkeypatch.setattr(images, "MAX_KEPT_BYTES", 0)
    save("train/a/1.png")
    broken = save("train/b/1.png")
    broken.write_bytes(broken.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"b/1\.png cannot be read as an image"):
        fitted("train")


def test_small_images_are_decoded_once_and_photos_at_each_use(tmp_path, monkeypatch, cache):
    folder, decoded = write(tmp_path)["dev"], []
    monkeypatch.setattr(images, "MAX_KEPT_BYTES", 0)
    cold, photos = (fitted(folder, crop=0, image_size=size).dataset("train") for size in (None, 200))
    assert (len(cold.images.kept), len(photos.images.kept)) == (20, 0)
    monkeypatch.setattr(images, "pixels_of", lambda *given: decoded.append(given) or pixels_of(*given))
    warm = fitted(folder, crop=0).dataset("train")
    assert all(torch.equal(cold[index][0], warm[index][0]) for index in range(20))
    assert not decoded
    first = cold.images.sources[0]
    Image.new("RGB", Image.open(first).size, "white").save(first)
    assert (fitted(folder, crop=0).dataset("train").images[0] == 255).all()


@pytest.mark.parametrize(("side", "message"), [(9000, "unpacks to more than 256 MiB"), (14000, "exceeds limit of")])
def test_an_image_that_would_fill_memory_is_refused(side, message):
    save("train/a/1.png")
    save("train/b/1.png")
    Path("train/b/2.pbm").write_bytes(b"P4 %d %d " % (side, side))
    with pytest.raises(InputError, match=rf"b/2\.pbm: .*{message}.*; scale it down"):
        fitted("train")


def test_images_beyond_the_cache_are_the_same(tmp_path, monkeypatch):
    folder = write(tmp_path)["dev"]
    whole = fitted(folder, crop=0).dataset("train")
    monkeypatch.setattr(images, "MAX_KEPT_BYTES", 1000)
    bounded = fitted(folder, crop=0).dataset("train")
    assert len(bounded.images.kept) == 2
    assert all(torch.equal(whole[index][0], bounded[index][0]) for index in range(20))


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["train/a/1.png", "test/a/1.png"], "holds splits and not classes"),
        (["1.png"], "no class folders"),
        ([".hidden/1.png"], "has no images"),
        (["a/1.png"], "two or more"),
    ],
)
def test_folders_that_are_laid_out_otherwise(names, message):
    for name in names:
        save(f"data/{name}")
    with pytest.raises(InputError, match=message):
        fitted("data")


def test_idx_labels_are_found_by_name_or_by_the_option(digits):
    task = fitted(digits, label_map={"0": "zero"}, skip_labels=["2"])
    assert (task.labels.names, task.dataset("train").targets) == (["1", "zero"], [1, 0] * 4)
    assert np.array_equal(task.dataset("train").images[2][0], NOISE[3])
    other = idx("pictures.bin", NOISE)
    with pytest.raises(InputError, match=r"data.label_files: \{pictures.bin: FILE\}"):
        fitted(other)
    assert fitted(other, label_files={"pictures.bin": Path("a-labels-idx1-ubyte")}).num_samples == 12


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:-1], "ends before its header"),
        (lambda data: data + b"\0", "longer than its header"),
        (lambda data: b"a,b\n1,2\n", "no IDX file"),
        (lambda data: data[:7] + b"\5" + data[8:], "not one label for each of the 5 images"),
        (lambda data: Path("a-labels-idx1-ubyte").read_bytes(), "holds labels"),
    ],
)
def test_damaged_idx_files(digits, change, message):
    path = Path(digits.stem)
    path.write_bytes(change(gzip.decompress(digits.read_bytes())))
    with pytest.raises(InputError, match=message):
        fitted(path)


def test_only_train_is_shifted_and_it_is_mirrored_only_on_request(digits):
    def views(split, **options):
        torch.manual_seed(0)
        batch = fitted(digits, digits, **options).dataset(split).__getitems__([0] * 100)
        return {image.numpy().tobytes(): image for image, _ in batch}.values()

    (plain,) = views("dev", flip=True, crop=0.2)
    assert {torch.equal(view, plain.flip(2)) for view in views("train", flip=True, crop=0)} == {True, False}
    shifted, padded = views("train", crop=0.15), torch.nn.functional.pad(plain, (1, 1, 1, 1), "replicate")
    windows = [padded[:, top : top + 6, left : left + 8] for top in range(3) for left in range(3)]
    assert len(shifted) == 9
    assert all(any(torch.equal(view, window) for window in windows) for view in shifted)


def test_alternating_flips_show_each_image_both_ways_in_any_two_epochs(digits):
    task = fitted(digits, digits, flip="alternate", crop=0)
    train, indices, mirrored = task.dataset("train"), list(range(len(NOISE))), []
    plain = [image for image, _ in task.dataset("dev").__getitems__(indices)]
    for epoch in range(3):
        train.set_epoch(epoch)
        pairs = list(zip((image for image, _ in train.__getitems__(indices)), plain, strict=True))
        mirrored.append([torch.equal(seen, image.flip(2)) for seen, image in pairs])
        assert [not torch.equal(*pair) for pair in pairs] == mirrored[-1]
    assert mirrored[0] == mirrored[2] == [not it for it in mirrored[1]]
    assert sum(mirrored[0][::2]) == sum(mirrored[0][1::2]) == len(NOISE) // 4


@pytest.mark.parametrize("mirror", [True, False])
def test_with_mirror_fast_cnn_predicts_the_same_for_a_mirror_image(mirror):
    torch.manual_seed(0)
    model, images = FastCnn((3, 9, 12), 4, width=4, hidden=8, mirror=mirror).eval(), torch.randn(5, 3, 9, 12)
    assert torch.allclose(model(images), model(images.flip(3)), atol=1e-5) == mirror


def test_whitening_decorrelates_the_pixels_of_a_smooth_patch():
    layer, places = WhiteningConvolution(1, 9), torch.cartesian_prod(torch.arange(3.0), torch.arange(3.0))
    layer.load_state_dict({"weight": torch.eye(9).view(9, 1, 3, 3), "bias": torch.zeros(9)}, strict=False)
    roots = torch.linalg.cholesky(0.85 ** torch.cdist(places, places, p=1))
    seen = layer(roots.T.reshape(9, 1, 3, 3))[:, :, 1, 1]
    assert (seen.T @ seen - torch.eye(9)).abs().max() < 0.25


def test_a_fingerprint_follows_content_and_not_place(tmp_path):
    folder = write(tmp_path)["dev"]
    before, moved = fitted(folder).fingerprint("train"), shutil.move(folder, "moved")
    assert fitted(moved).fingerprint("train") == before
    save("moved/down/0.png")
    assert fitted(moved).fingerprint("train") != before


def test_predictions_agree_for_a_folder_a_file_idx_and_python(tmp_path):
    data = write(tmp_path) | {"dev": 0.2}
    Path("run.yaml").write_text(json.dumps({"data": data, "trainer": {"epochs": 4, "out": "run"}}))
    assert trainkit.train("run.yaml")["test"]["metrics"]["accuracy"] == 1
    trained = trainkit.load("run")
    assert len(list(trained.predict_file(split="dev"))) == 12
    shutil.rmtree("train")
    results = list(trained.predict_file("test"))
    assert [result["prediction"] for result in results] == ["across"] * 10 + ["down"] * 10
    assert list(trained.predict_file(results[-1]["image"])) == results[-1:]
    arrays = np.stack([Image.open(result["image"]) for result in results])
    for others in (
        trained.predict_file(idx("new.gz", arrays)),
        trained.predict({"image": array} for array in arrays),
        trained.predict({"image": Image.fromarray(array)} for array in arrays),
    ):
        assert [other["prediction"] for other in others] == [result["prediction"] for result in results]
    with pytest.raises(InputError, match="give a path"):
        trained.predict([{"picture": "1.png"}])


@pytest.mark.parametrize("model", [ImageCnn, ResNet])
@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 5, 70), (3, 100, 100)])
def test_models_take_any_shape_and_keep_samples_apart(model, shape):
    torch.manual_seed(0)
    network, batch = model(shape, 3, width=8), torch.randn(3, *shape)
    for module in network.modules():
        module.train(not isinstance(module, torch.nn.Dropout))
    torch.testing.assert_close(
        network(batch), torch.cat([network(batch[:2]), network(batch[1:])[1:]]), atol=1e-3, rtol=0
    )


def test_a_folder_around_the_class_folders_is_pointed_out():
    for name in ("cat", "dog"):
        save(f"unpacked/pets/{name}/1.png")
    for call in (fitted, fitted("unpacked/pets").read):
        with pytest.raises(InputError, match=r"\(cat, dog\) are one level down; name unpacked.pets"):
            call(Path("unpacked"))


def test_init_overlooks_an_archivers_folder(cli):
    for number, pixels in enumerate(NOISE):
        save(f"pets/{'ab'[number % 2]}/{number}.png", Image.fromarray(pixels))
    save("pets/__MACOSX/a/._1.png")
    assert "image_classification" in cli("init", "pets").out
