"""Image files, folders and arrays as people have them. Pillow says which pixels each file holds."""

import io
import json
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image, ImageOps

from support import (
    each_step,
    etude,
    floats,
    outcome,
    predict,
    refused,
    train,
    weights,
    write_config,
    write_table,
)

TINY = {"type": "stacked_cnn", "conv_layers": [{"out_channels": 4}], "num_fc_layers": 0}
MASKS = {"type": "unet", "stack_depth": 1, "out_channels": 2}


def photo(seed, height=24, width=32):
    """Smooth, and unlike any mirror image of itself."""
    coarse = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), dtype="u1")
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def save(picture, path, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, **options)
    return path


def class_folders(root, names=("cat", "dog"), each=6):
    for label, name in enumerate(names):
        for number in range(each):
            save(photo(100 * label + number), f"{root}/{name}/{number}.{'png' if number % 2 else 'jpg'}")
    return root


def classifier(trainer=None, **keys):
    image = {"type": "image", "encoder": TINY} | keys
    trainer = {"epochs": 1, "batch_size": 4} | (trainer or {})
    return ["-c", write_config({"image": image}, {"label": "category"}, layers=(), trainer=trainer)]


def segmenter(**preprocessing):
    image, mask = {"type": "image", "encoder": MASKS}, {"type": "image", "preprocessing": preprocessing}
    return ["-c", write_config({"image": image}, {"mask": mask}, layers=(), trainer={"epochs": 1})]


def train_probe(**preprocessing):
    """A model whose predictions tell images apart."""
    np.savez("probe.npz", image=[np.asarray(photo(seed)) for seed in range(12)], y=np.eye(12))
    image = {"type": "image", "encoder": TINY, "preprocessing": preprocessing}
    trainer = {"epochs": 1, "learning_rate": 1e-6}
    train("probe.npz", "-c", write_config({"image": image}, {"y": "vector"}, layers=(), trainer=trainer))


def seen_in(data):
    return np.array(
        [floats(cell.strip("[]").replace(",", " ").split()) for cell in predict("run", data)["y_predictions"]]
    )


def assert_read_as(expected, tolerance):
    """`expected` maps paths to pictures. The tolerance is a share of how far apart other photos are."""
    np.save("expected.npy", [np.asarray(picture.convert("RGB")) for picture in expected.values()])
    got, wanted = seen_in(write_table("paths.csv", {"image": list(expected)})), seen_in("expected.npy")
    errors = np.abs(got - wanted).max(axis=1) / np.ptp(seen_in("probe.npz"), axis=0).mean()
    assert {path: error for path, error in zip(expected, errors, strict=True) if error > tolerance} == {}


def png(samples, colour_type, interlaced=False):
    """What Pillow does not write: 16-bit colour, and Adam7."""
    passes = [
        (0, 0, 8, 8),
        (0, 4, 8, 8),
        (4, 0, 8, 4),
        (0, 2, 4, 4),
        (2, 0, 4, 2),
        (0, 1, 2, 2),
        (1, 0, 2, 1),
    ]
    parts = [samples[y::down, x::across] for y, x, down, across in passes] if interlaced else [samples]
    header = struct.pack(
        ">IIBBBBB", *samples.shape[1::-1], 8 * samples.itemsize, colour_type, 0, 0, interlaced
    )
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for part in parts for row in part))
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in (b"IHDR" + header, b"IDAT" + rows, b"IEND")
    )


def test_every_kind_of_jpeg_and_png_gives_its_pixels():
    train_probe()
    rgb, grey = photo(20), photo(21).convert("L")
    paths = [
        *(save(rgb, f"sampled{kind}.jpg", subsampling=kind) for kind in (0, 1, 2)),
        save(rgb, "progressive.jpg", progressive=True),
        save(rgb, "rgb.jpg", keep_rgb=True),
        save(rgb.convert("CMYK"), "cmyk.jpg"),
        save(grey, "grey.JPEG"),
        save(rgb, "png inside é.jpg", format="PNG"),
        *(save(rgb.quantize(colours), f"palette{colours}.png") for colours in (4, 200)),
        *(save(grey.convert(mode), f"{mode}.png") for mode in ("1", "L")),
    ]
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x112], exif.endian = orientation, "<>"[orientation % 2]
        paths.append(save(photo(22, 32, 24) if orientation > 4 else rgb, f"exif{orientation}.jpg", exif=exif))
    expected = {path: ImageOps.exif_transpose(Image.open(path)) for path in paths}
    Path("trailer.jpg").write_bytes(Path("rgb.jpg").read_bytes() + b"a phone's video")
    expected["trailer.jpg"] = Image.open("rgb.jpg")
    for mode in ("RGBA", "LA"):
        clear = rgb.convert(mode)
        clear.putalpha(grey)
        expected[save(clear, f"{mode}.png")] = Image.alpha_composite(
            Image.new("RGBA", rgb.size, "white"), clear.convert("RGBA")
        )
    Path("deep.png").write_bytes(png((np.asarray(rgb, "u2") * 256 + 128).astype(">u2"), 2))
    Path("interlaced.png").write_bytes(png(np.asarray(rgb), 2, interlaced=True))
    assert_read_as(expected | {"deep.png": rgb, "interlaced.png": rgb}, 0.02)


def test_resizing_is_pillows_antialiased_bilinear():
    train_probe()
    noise = np.random.default_rng(0).integers(0, 256, (150, 150, 3), dtype="u1")
    sizes = [(150, 150), (25, 100), (7, 9), (24, 33), (1, 1)]
    paths = [save(Image.fromarray(noise[:height, :width]), f"{height}.png") for height, width in sizes]
    paths += [save(photo(side, side, side + 70), f"{side}.jpg") for side in (100, 400)]  # decoded smaller
    assert_read_as(
        {path: Image.open(path).resize((32, 24), Image.Resampling.BILINEAR) for path in paths}, 0.04
    )


def test_cropping_padding_and_standardizing():
    train_probe(resize_method="crop_or_pad", standardize_image="imagenet1k")
    tall = photo(0, 100, 20)
    assert_read_as({save(tall, "tall.png"): tall.crop((-6, 38, 26, 62))}, 0)


def test_arrays_may_hold_floats_and_have_their_channels_first():
    train_probe()
    pixels = np.load("probe.npz")["image"]
    np.save("planes.npy", pixels.transpose(0, 3, 1, 2).astype("f4"))
    assert seen_in("planes.npy") == pytest.approx(seen_in("probe.npz"))
    np.save("unit.npy", pixels / 255)
    assert "end at 1, but the model's run to 255" in etude("predict", "run", "unit.npy", status=2).stderr


def test_sixteen_bits_keep_what_eight_would_lose():
    for number in range(6):
        for label in range(2):
            save(Image.fromarray(np.full((8, 8), 1000 + 20 * label, "u2")), f"scans/{label}/{number}.png")
    train("scans", *classifier())
    assert len(set(predict("run", "scans")["label_probabilities_1"])) == 2


def test_a_folder_per_class_needs_only_a_target():
    class_folders("pets/train", ("10", "2", "NA", "train"))
    class_folders("pets/val", ("10", "2"), each=2)
    save(photo(0), "pets/train/2/.ipynb_checkpoints/0.png")
    for junk in ("train/2/._0.jpg", "train/2/Thumbs.db", "LICENSE.txt"):
        Path("pets", junk).write_text("junk")
    config = yaml.safe_load(etude("init", "pets", "--target", "label").stdout)
    assert [
        (item["name"], item["type"]) for item in config["input_features"] + config["output_features"]
    ] == [
        ("image", "image"),
        ("label", "category"),
    ]
    assert train("pets", *classifier())["rows"] == {"training": 24, "validation": 4, "test": 0}
    train("pets/train/", "--validation", "pets/val", *classifier(), "-o", "apart")
    assert weights() == weights("apart")
    loose = predict("run", "pets/val/2", "--keep", "image")
    assert loose["image"] == ["0.jpg", "1.png"]
    assert loose["label_probabilities_NA"] == predict("run", "pets/val")["label_probabilities_NA"][:2]
    named = predict("run", "pets/val/2/0.jpg", "pets/val/2/*.png", "--keep", "image")
    assert named == loose | {"image": ["pets/val/2/0.jpg", "pets/val/2/1.png"]}


def test_folders_without_val_lend_validation_rows_and_keep_their_test_images_out():
    class_folders("pets/train", each=20)
    class_folders("pets/test", each=2)
    assert train("pets", *classifier())["rows"] == {"training": 36, "validation": 4, "test": 4}
    rows = train("pets", "--validation", class_folders("more", each=3), *classifier(), "-o", "apart")["rows"]
    assert rows == {"training": 40, "validation": 6, "test": 4}
    assert (
        "name its training folder"
        in etude("train", "pets", *classifier(), "--k-fold", 2, "-o", "folds", status=2).stderr
    )
    mixed = etude("init", "pets", "--target", "label", "--set", "preprocessing.split.type=random").stdout
    assert [item["name"] for item in yaml.safe_load(mixed)["input_features"]] == ["image"]


def test_a_model_trains_on_with_the_split_of_its_new_folders():
    class_folders("parts/train")
    class_folders("parts/val", each=2)
    train("parts", *classifier())
    once = ["--set", "trainer.epochs=1"]
    assert train(class_folders("whole", each=7), "--from", "run", *once, "-o", "second")["rows"]["test"] == 3
    rows = train("parts", "--from", "second", *once, "-o", "third")["rows"]
    assert rows == {"training": 12, "validation": 4, "test": 0}


@pytest.mark.large
def test_photographs_are_mirrored_unasked_only_where_that_cannot_falsify_the_target():
    paths = [save(photo(row, 8, 70), f"{row}.png") for row in range(8)]
    table = write_table("data.csv", {"image": paths, "angle": np.arange(8) / 7, "label": list("abab" * 2)})
    for target, augmented in (("label", True), ("angle", False)):
        train(table, "--target", target, "--set", "trainer.train_steps=1", "-o", target)
        image = yaml.safe_load(Path(target, "config.yaml").read_text())["input_features"][0]
        assert bool(image["augmentation"]) == augmented


def test_tied_images_take_one_shape():
    table = {
        "left": [save(photo(row, 10, 12).convert("L"), f"left/{row}.png") for row in range(12)],
        "right": [save(photo(row, 14, 11), f"right/{row}.png") for row in range(12)],
        "same": ["yes", "no"] * 6,
    }
    inputs = {"right": {"type": "image", "tied": "left"}, "left": {"type": "image", "encoder": TINY}}
    train(write_table("pairs.csv", table), "-c", write_config(inputs, {"same": "binary"}))
    images = [
        item["image"] for item in json.loads(Path("run/model/model.json").read_text())["features"]["inputs"]
    ]
    assert [(image["height"], image["width"], image["pixels"]["channels"]) for image in images] == [
        (10, 12, 3)
    ] * 2


@pytest.mark.parametrize(
    ("x", "y", "types"),
    [
        (np.full((9, 16, 16), 0.5), np.arange(9) / 2, ["image", "number"]),
        (np.full((9, 16, 9), 0.5), np.arange(9) / 2, ["timeseries", "number"]),
        (np.zeros((9, 8, 12, 3), "u1"), np.ones((9, 8, 12), "i8"), ["image", "image"]),
        (np.zeros((9, 8, 12, 3), "u1"), np.full((9, 8, 12), 0.5), ["image", "vector"]),
    ],
)
def test_arrays_of_floats_and_wide_integers_are_told_by_their_shape(x, y, types):
    np.savez("data.npz", x=x, y=y)
    config = yaml.safe_load(etude("init", "data.npz", "--target", "y").stdout)
    assert [item["type"] for item in config["input_features"] + config["output_features"]] == types


def test_a_model_of_unit_floats_refuses_those_up_to_255():
    pixels = np.array([np.asarray(photo(seed)) for seed in range(12)], "f4")
    np.savez("unit.npz", image=pixels / 255, label=np.arange(12) % 2)
    train("unit.npz", *classifier())
    np.save("bright.npy", pixels)
    assert "end at 255, but the model's run to 1" in etude("predict", "run", "bright.npy", status=2).stderr


def test_paths_are_relative_to_their_table_and_bfill_takes_the_next_image():
    train(class_folders("set/pets"), *classifier(preprocessing={"missing_value_strategy": "bfill"}))
    absolute = Path("set/pets/dog/0.jpg").resolve()
    names = ["pets/dog/0.jpg", absolute, "set/pets/dog/0.jpg", r"pets\dog\0.jpg", "", "pets/cat/1.png"]
    got = predict("run", write_table("set/paths.csv", {"image": names, "id": range(6)}))[
        "label_probabilities_cat"
    ]
    assert got == [got[0]] * 4 + [got[5]] * 2
    assert got[0] != got[5]


@pytest.mark.parametrize(
    ("keys", "size"),
    [
        ({}, (24, 32, 3)),
        ({"height": 12, "num_channels": 1}, (12, 16, 1)),
        ({"infer_image_max_width": 9}, (24, 9, 3)),
    ],
)
def test_sizes_are_inferred(keys, size):
    train(class_folders("pets"), *classifier(preprocessing=keys))
    image = json.loads(Path("run/model/model.json").read_text())["features"]["inputs"][0]["image"]
    assert (image["height"], image["width"], image["pixels"]["channels"]) == size


def as_gif(_):
    file = io.BytesIO()
    photo(0).save(file, "GIF")
    return file.getvalue()


@pytest.mark.parametrize("in_memory", [True, False])
def test_a_damaged_image_is_named_before_training(in_memory):
    class_folders("pets")
    task = classifier(preprocessing={"in_memory": in_memory, "infer_image_sample_size": 1})
    for name, damage, cause in [
        ("4.jpg", lambda data: data[:-40], "Premature end of JPEG file"),
        ("3.png", lambda data: data[:-40], "cut short"),
        ("4.jpg", lambda _: b"", "the file is empty"),
        ("4.jpg", as_gif, "the file is a GIF image; Etude reads JPEG and PNG"),
    ]:
        path = Path("pets/dog", name)
        whole = path.read_bytes()
        path.write_bytes(damage(whole))
        message = refused("train", "pets", *task)
        assert f"pets/dog/{name}: " in message
        assert cause in message
        assert not Path("run/config.yaml").exists()
        path.write_bytes(whole)


def test_other_mistakes_are_named():
    task = [class_folders("pets"), *classifier(preprocessing={"in_memory": False})]
    table = write_table(
        "paths.csv", {"image": ["pets/cat/0.jpg"] * 11 + ["gone.jpg"], "label": list("ab") * 6}
    )
    assert "paths.csv:13: column 'image': gone.jpg: cannot open" in refused("train", table, *task[1:])
    shutil.copy("pets/cat/0.jpg", "photo")
    assert "this is a JPEG image; give it the extension .jpg" in refused("train", "photo", *task[1:])
    for setting, cause in [
        ("image.augmentation=[{type: random_blur, kernel_size: 4}]", "expected an odd number"),
        ("image.augmentation=[{type: random_contrast, min: 3}]", "it is above max"),
        ("image.augmentation=[{type: auto_augmentation}]", "not supported"),
        ("image.preprocessing.num_channels=7", "cannot be turned into 7 channels"),
        ("trainer.bucketing_field=image", "is named 'image'"),
    ]:
        assert cause in refused("train", *task, "--set", setting)
    whole = Path("pets/dog/3.png").read_bytes()
    Path("pets/dog/3.png").write_bytes(whole[:100] + bytes(8) + whole[108:])
    assert "pets/dog/3.png: the PNG image cannot be read" in refused("train", *task, "-o", "later")
    Path("pets/dog/3.png").write_bytes(whole)
    huge = bytearray(Path("pets/dog/0.jpg").read_bytes())
    struct.pack_into(">HH", huge, huge.index(b"\xff\xc0") + 5, 60000, 60000)
    Path("pets/dog/0.jpg").write_bytes(huge)
    assert "60000 wide and 60000 high, which is more than the limit" in refused("train", *task)


def test_an_augmented_run_resumes_exactly_and_notices_changed_files():
    kinds = ("resized_crop", "horizontal_flip", "rotate", "blur", "brightness", "contrast")
    changes = [{"type": f"random_{kind}"} for kind in kinds]
    trainer = {"schedule_epochs": 3, "shards": 2, "threads": 1, "steps_per_checkpoint": 2}
    task = [class_folders("pets", each=10), *classifier(trainer, augmentation=changes)]
    steps = ["--set", "trainer.train_steps=11"]
    train(*task, *steps, "-o", "unbroken", "--threads", 2)
    train(*task, "--set", "trainer.train_steps=6", "--threads", 1)
    shutil.copytree("pets", "copy", copy_function=shutil.copyfile)
    train("copy", *task[1:], *steps, "--resume")
    assert outcome() == outcome("unbroken")
    train(*task, *steps, "-o", "streamed", "--set", "image.preprocessing.in_memory=false")
    train(*task, *steps, "-o", "plain", "--set", "image.augmentation=false")
    assert weights() == weights("streamed") != weights("plain")
    file = bytearray(Path("copy/cat/0.jpg").read_bytes())
    file[file.index(b"\xff\xdb") + 5] += 1  # another brightness, at the same size
    Path("copy/cat/0.jpg").write_bytes(file)
    assert "image files have changed" in etude("train", "copy", *task[1:], "--resume", status=2).stderr


def regions(number):
    return ((np.arange(12)[:, None] // 5 + np.arange(16) // 9 + number) % 3).astype("u1")


def pairs(images, masks, draw=Image.fromarray, ending="", count=10):
    for number in range(count):
        save(photo(number, 12, 16), f"{images}/{number}.jpg")
        save(draw(regions(number)), f"{masks}/{number}{ending}.png")


def with_palette(indices, colours):
    picture = Image.fromarray(indices)
    picture.putpalette(colours.tobytes())
    return picture


def test_masks_give_the_same_classes_in_any_form_and_are_predicted_in_it():
    colours = np.array([[0, 0, 0], [0, 0, 128], [128, 64, 0]], "u1")
    forms = {
        "grey": (Image.fromarray, [0, 1, 2]),
        "shades": (lambda ids: Image.fromarray(np.array([0, 128, 255], "u1")[ids]), [0, 128, 255]),
        "deep": (lambda ids: Image.fromarray(ids.astype("u2") * 1000), [0, 1000, 2000]),
        "palette": (lambda ids: with_palette(ids, colours), [0, 1, 2]),
        "colour": (lambda ids: Image.fromarray(colours[ids]), colours),
        "own_palettes": (
            lambda ids: with_palette((ids + 3 - ids[0, 0]) % 3, np.roll(colours, -int(ids[0, 0]), 0)),
            colours,
        ),
    }
    save(photo(0, 30, 21), "new/large.png")
    for form, (draw, marks) in forms.items():
        pairs(f"{form}/images", f"{form}/masks", draw)
        train(form, *segmenter(), "--overwrite")
        written = np.asarray(Image.open(predict("run", "new")["mask_predictions"][0]))
        if form == "grey":
            first_weights, classes = weights(), written
        assert weights() == first_weights, form
        assert written.shape[:2] == (30, 21)
        assert np.array_equal(written, np.array(marks)[classes]), form


def test_images_and_masks_are_paired_in_the_usual_layouts():
    layouts = {
        "camvid": ("{}", "{}annot", ""),
        "labels": ("{}", "{}_labels", "_L"),
        "inner": ("{}/images", "{}/masks", "_mask"),
        "outer": ("images/{}", "annotations/{}", ""),
    }
    for root, (images, masks, ending) in layouts.items():
        for split, count in (("train", 4), ("val", 2)):
            pairs(
                f"{root}/{images.format(split)}", f"{root}/{masks.format(split)}", ending=ending, count=count
            )
        assert train(root, *segmenter(), "-o", f"{root}.run")["rows"] == {
            "training": 4,
            "validation": 2,
            "test": 0,
        }
    train("camvid/train", "--validation", "camvid/val", *segmenter(), "-o", "apart.run")
    assert len({weights(f"{root}.run") for root in [*layouts, "apart"]}) == 1
    Path("camvid/trainannot/2.png").unlink()
    assert (
        "left out 1 of 4 training rows that have no target" in etude("train", "camvid", *segmenter()).stderr
    )


def test_images_without_masks_are_left_out_wherever_they_lie():
    pairs("voc/train/JPEGImages", "voc/train/SegmentationClass")
    Path("voc/train/SegmentationClass/0.png").unlink()
    Path("voc/train/Annotations").mkdir()
    Path("voc/train/Annotations/0.xml").write_text("<annotation/>")
    save(photo(0), "voc/test/images/0.jpg")
    rows = train("voc", *segmenter())["rows"]
    assert (rows["training"] + rows["validation"], rows["test"]) == (9, 0)
    assert "label" not in etude("init", "voc", "--target", "mask").stderr
    pairs("odd/images", "odd/masks", ending="_truth")
    message = etude("init", "odd", "--target", "mask", status=2).stderr
    assert "no image has a mask; for images/0.jpg, expected masks/0.png" in message


def test_a_mask_that_would_not_lie_over_its_image_gets_a_warning():
    pairs("turned/images", "turned/masks", lambda ids: Image.fromarray(ids.T))
    assert (
        "mask of 16 x 12 will not lie over its image of 12 x 16"
        in etude("train", "turned", *segmenter()).stderr
    )
    pairs("set/images", "set/masks")
    cropped = segmenter(resize_method="crop_or_pad", height=6)
    assert "takes another part of each" in etude("train", "set", *cropped, "--overwrite").stderr
    assert "warning" not in etude("train", "set", *segmenter(height=6), "--overwrite").stderr


def test_a_sample_of_blank_masks_does_not_hide_the_other_shade():
    pairs("set/train", "set/trainannot", lambda ids: Image.fromarray(ids * 0), count=20)
    pairs("set/val", "set/valannot", lambda ids: Image.fromarray(ids * 0), count=1)
    save(Image.fromarray((regions(0) == 1).astype("u1") * 255), "set/trainannot/0.png")
    train("set", *segmenter(num_classes=2, infer_image_sample_size=1))
    mask = json.loads(Path("run/model/model.json").read_text())["features"]["outputs"][0]["image"]["pixels"]
    assert (mask["classes"], mask["ignored"]) == ([0, 255], [])


def test_ignored_and_unknown_mask_pixels():
    def trained_with(void, **keys):
        pairs(
            "set/train",
            "set/trainannot",
            lambda ids: Image.fromarray(np.where(ids == 2, void, ids).astype("u1")),
        )
        train("set/train", *segmenter(**keys), "-o", "ignoring", "--overwrite")
        return weights("ignoring")

    assert (
        trained_with(255)
        == trained_with(255, num_classes=2)
        == trained_with(2, ignore_class=2)
        != trained_with(2)
    )
    assert "the masks have 3 classes, up to 2" in refused("train", "set/train", *segmenter(num_classes=2))
    assert "expected a pixel's number" in refused("train", "set/train", *segmenter(ignore_class="sky"))
    pairs("set/val", "set/valannot", lambda ids: Image.fromarray(ids + 1))
    assert "valannot/0.png: the mask holds 3, which is none" in refused("train", "set", *segmenter())
    train("set", *segmenter(num_classes=4), "-o", "wider")
    save(Image.fromarray(regions(0)), "set/trainannot/0.png", format="JPEG")
    assert "JPEG blurs the classes" in refused("train", "set", *segmenter())


def test_bucketing_gives_batches_of_similar_length():
    lengths = np.tile([1, 20], 32)
    table = write_table("data.csv", {"x": ["a " * length for length in lengths], "y": (lengths > 1) * 100})
    target = {"type": "number", "preprocessing": {"normalization": None}}
    trainer = {"epochs": 1, "batch_size": 8, "learning_rate": 1e-9, "bucketing_field": "x"}
    encoder = {"type": "embed", "embedding_size": 2, "reduce_output": "mean"}
    config = write_config({"x": {"type": "sequence", "encoder": encoder}}, {"y": target}, trainer=trainer)
    task = [table, "--validation", table, "-c", config]
    train(*task, "-o", "resumed", "--set", "trainer.train_steps=3")
    train(*task, "-o", "resumed", "--resume")
    train(*task)
    assert each_step("combined/step_loss") == each_step("combined/step_loss", "resumed")
    kinds = np.round(np.array(each_step("combined/step_loss")) / 100**2, 1).tolist()
    assert sorted(kinds) == [0] * 4 + [1] * 4
    assert kinds != sorted(kinds)


def test_a_plan_gives_the_shape_of_what_the_loss_keeps_alive():
    pixels = np.random.default_rng(0).integers(256, size=(8, 16, 16, 3), dtype="u1")
    np.savez("data.npz", image=pixels, mask=pixels[..., 0] // 16)
    alive = json.loads(etude("plan", "data.npz", *segmenter(), "--json").stdout)["peak"]["alive"]
    (gradient,) = (value for value in alive if value["op"] == "pixel_loss")
    assert gradient["shape"][1:] == [16, 16, 16]


def test_a_row_without_its_image_borrows_no_other():
    paths = [save(photo(number), f"{number}.png") for number in range(12)]
    write_table("data.csv", {"image": [*paths, "NA", paths[0]], "y": [0, 1] * 7})
    config = write_config(
        {"image": {"type": "image", "encoder": TINY}}, {"y": "binary"}, trainer={"epochs": 1}
    )
    assert sum(train("data.csv", "-c", config)["rows"].values()) == 13
    write_table("new.csv", {"image": ["NA", paths[0], save(Image.new("RGB", (32, 24)), "black.png")]})
    assert "1 of 3 rows have no 'image'" in etude("predict", "run", "new.csv").stderr
    absent, following, black = predict("run", "new.csv")["y_probability"]
    assert absent == black != following
