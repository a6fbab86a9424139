"""A data set's images: as declared, in any shape, with random crops, and with damage skipped."""

import asyncio
import itertools
import pickle
import shutil

import numpy as np
import pytest

import shapewire as sw
from testkit.datasets_on_disk import NUMBER, numbers
from testkit.images import picture, png, saved
from testkit.reference_crops import reference_crop
from testkit.support import SAMPLES
from testkit.tensorflow_images import RECORDED
from testkit.tfds_folders import write_tfds
from testkit.tfrecords import example, tfrecord

ONE_IMAGE = NUMBER | {"image": sw.Feature("string[]")}
# Each pixel says where it is, so a result shows which crop was taken.
GRID = np.dstack([*np.mgrid[:120, :160], np.zeros((120, 160))]).astype(np.uint8)
RANDOM = sw.Image((240, 320), fit="random_crop", flip=True, method="nearest")


def dataset_of(client, folder, files, features=ONE_IMAGE):
    records = [example(n=[n], image=own, other=own) for n, own in enumerate(files)]
    folder.write("shard", tfrecord(records))
    return client.dataset(folder.source, features)


def crop_of(pixels):
    """Returns the top, the left, the height, the width, and whether it was flipped."""
    (top, one_side, _), (bottom, other_side, _) = pixels[0, 0].tolist(), pixels[-1, -1].tolist()
    width = abs(one_side - other_side) + 1
    return top, min(one_side, other_side), bottom - top + 1, width, one_side > other_side


def crops(batches):
    return {n: crop_of(image) for b in batches for n, image in zip(b["n"], b["image"], strict=True)}


def test_a_folders_images_are_those_of_tfds(client, folder):
    shutil.copytree(SAMPLES / "tfds/pictures/1.0.0", folder.path, dirs_exist_ok=True)
    data = client.dataset(folder.source)
    assert data.images == {
        "depth": sw.Image((5, 6), channels=1, dtype="f32"),
        "flow": sw.Image((5, 6), channels=3, dtype="u16"),
        "grey": sw.Image(channels=3, dtype="u8"),
        "mask": sw.Image((5, 6), channels=1, dtype="u8"),
        "photo": sw.Image(channels=3, dtype="u8"),
        "steps/camera": sw.Image((8, 8), channels=3, dtype="u8"),
        "video": sw.Image((4, 6), channels=3, dtype="u8"),
    }
    decoded = data.decode()
    with np.load(RECORDED / "pictures.npz") as recorded:
        for at, name in itertools.product(range(3), data.images):
            np.testing.assert_array_equal(decoded[at][name], recorded[f"{at}/{name}"], strict=True)
    (batch,) = decoded.batches(3)
    assert (batch["flow"].shape, batch["video"].values.shape) == ((3, 5, 6, 3), (6, 4, 6, 3))
    assert isinstance(data[0]["photo"], bytes)
    smaller = data.decode({"flow": sw.Image((2, 2)), "mask": sw.Image()}).take([0])
    assert (smaller["flow"].dtype, smaller["mask"].shape) == (np.uint16, (1, 5, 6, 1))
    with pytest.raises(sw.InvalidArgumentError, match="'depth': its folder declares floats"):
        data.decode({"depth": sw.Image(dtype="u8")})


def declaring(client, folder, files, dtype, *sizes):
    image = {"image": {"shape": {"dimensions": sizes}, "dtype": dtype}}
    root = {"featuresDict": {"features": {"a": image}}}
    return client.dataset(write_tfds(folder, root, [example(a=[file]) for file in files]))


def test_16_bits_that_are_declared_as_8_are_narrowed_only_if_asked(client, folder):
    files = [png(np.full((1, 1, 1), 7, np.uint8)), png(np.full((1, 1, 1), 0x1234, np.uint16))]
    data = declaring(client, folder, files, "uint8", 1, 1, 1)
    assert data.decode()[0]["a"].tolist() == [[[7]]]
    with pytest.raises(sw.InvalidArgumentError, match=r"record 1 .*16 bits a sample; give dtype"):
        data.decode()[1]
    kept = [data.decode({"a": sw.Image(dtype=dtype)})[1]["a"].item() for dtype in ("u8", "u16")]
    assert kept == [0x12, 0x1234]


def test_no_resize_makes_up_a_class(local, tmp_path):
    features, classes = {"mask": sw.Image((1, 2), channels=1)}, {"mask": list("abcde")}
    with sw.write_dataset(tmp_path, features, label_names=classes) as out:
        out.write({"mask": np.array([[0, 4]], np.uint8)})
    data = local.dataset(tmp_path)
    for image in [sw.Image((1, 4)), sw.Image((1, 2), fit="center_crop", scale=0.5)]:
        with pytest.raises(sw.InvalidArgumentError, match=r"'mask': .*give method='nearest'"):
            data.decode({"mask": image})
    assert data.decode(data.images)[0]["mask"].ravel().tolist() == [0, 4]
    wider = data.decode({"mask": sw.Image((1, 4), method="nearest")})
    assert wider[0]["mask"].ravel().tolist() == [0, 0, 4, 4]


def test_a_float_image_keeps_every_bit(client, folder):
    depth = np.array([[[np.nan], [-0.0], [np.inf]], [[1e-40], [2.5], [-7]]], "<f4")
    data = declaring(client, folder, [png(depth.view(np.uint8))], "float32", 2, 3, 1)
    assert data.decode()[0]["a"].tobytes() == depth.tobytes()
    doubled = data.decode({"a": sw.Image((4, 6), method="nearest")})
    assert doubled[0]["a"][::2, ::2].tobytes() == depth.tobytes()


def test_an_infinite_depth_spreads_only_where_it_has_weight(client, folder):
    depth = np.ones((7, 7, 1), "<f4")
    depth[3, 3] = np.inf
    data = declaring(client, folder, [png(depth.view(np.uint8))], "float32", 7, 7, 1)
    wanted = np.ones((5, 5, 1))
    wanted[2, 2] = np.inf  # Only the area from 2.8 to 4.2 touches that pixel.
    got = data.decode({"a": sw.Image((5, 5), method="area")})[0]["a"]
    np.testing.assert_allclose(got, wanted, 1e-6)


def test_a_jpeg_whose_size_is_damaged_is_skipped(client, folder):
    good = saved(picture(16, 16), "JPEG")
    taller = good.replace(b"\x08\0\x10\0\x10", b"\x08\1\x10\0\x10", 1)
    data = declaring(client, folder, [good, taller], "uint8", 16, 16, 3).decode()
    (batch,) = data.batches(2, skip_damaged=True, on_skip=print)
    assert batch["a"].shape == (1, 16, 16, 3)


def test_what_a_folder_declares_is_not_forced_on_an_image(client, folder):
    def declared(*sizes):
        return {"image": {"shape": {"dimensions": sizes}, "dtype": "uint8"}}

    root = {"featuresDict": {"features": {"a": declared(4, 4, 3), "b": declared(-1, -1, -1)}}}
    file = png(picture(4, 5))
    data = client.dataset(write_tfds(folder, root, [example(a=[file], b=[file])]))
    with pytest.raises(sw.InvalidArgumentError, match=r"is 4x5, but is declared as 4x4; to resize"):
        data.decode({"a": sw.Image()})[0]
    assert data.decode({"a": data.images["a"]})[0]["a"].shape == (4, 4, 3)
    with pytest.raises(sw.InvalidArgumentError, match="'b': its folder declares no number of"):
        data.decode()


@pytest.mark.parametrize(("shape", "sizes"), [("[4]", (4,)), ("[?]", (4,)), ("[?,2]", (2, 2))])
@pytest.mark.parametrize("size", [None, (3, 5)])
def test_strings_of_any_shape_are_decoded(client, folder, shape, sizes, size):
    frames = np.stack([picture(3, 5, seed) for seed in range(12)]).reshape(3, 4, 3, 5, 3)
    files = [list(map(png, own)) for own in frames]
    data = dataset_of(client, folder, files, {"image": sw.Feature(f"string{shape}")})
    column = data.decode({"image": sw.Image(size)}).take([2, 0])["image"]
    got = np.stack(column.rows()) if isinstance(column, sw.Ragged) else column
    assert np.array_equal(got, frames[[2, 0]].reshape(2, *sizes, 3, 5, 3))


def test_frames_of_unlike_sizes_are_lists(client, folder):
    small, large = picture(2, 3), picture(4, 1)
    files = [[png(small), png(large)], [png(large)]]
    data = dataset_of(client, folder, files, {"image": sw.Feature("string[?]")})
    unlike, alike = data.decode({"image": sw.Image()}).take([0, 1])["image"].rows()
    assert unlike.tolist() == [small.tolist(), large.tolist()]
    assert np.array_equal(alike, large[None])


def test_draws_depend_on_the_seed_the_epoch_and_the_item_alone(client, folder):
    data = dataset_of(client, folder, [[png(GRID)]] * 12).decode({"image": RANDOM})
    whole = crops(data.batches(4, seed=1))
    assert len(set(whole.values())) == 12
    shares = [data.batches(2, seed=1, shard=(s, 2), part=(p, 2)) for s in (0, 1) for p in (0, 1)]
    assert crops(itertools.chain(*shares)) == whole
    batches = data.batches(5, seed=1)
    first = next(batches)
    assert crops([first, *data.batches(5, seed=1, state=batches.state())]) == whole
    for other in [data.batches(4, seed=2), data.batches(4, seed=1, epochs=range(1, 2))]:
        assert not crops(other).items() & whole.items()


def test_draws_stay_the_same_in_every_release(client, folder):
    data = dataset_of(client, folder, [[png(GRID)]] * 3).decode({"image": RANDOM})
    wanted = {n: reference_crop(7, 2, "image", n, 120, 160) for n in range(3)}
    assert crops(data.batches(3, seed=7, epochs=range(2, 3))) == wanted


def test_frames_share_a_draw_and_features_do_not(local, folder):
    features = dict.fromkeys(["image", "other"], sw.Feature("string[?]"))
    data = dataset_of(local, folder, [[png(GRID)] * 3], features)
    (batch,) = data.decode(dict.fromkeys(features, RANDOM)).batches(1, seed=0)
    own, others = (set(map(crop_of, batch[name].values)) for name in features)
    assert (len(own), len(others), len(own | others)) == (1, 1, 2)


def test_random_crops_cover_the_stated_ranges(local, folder):
    image = sw.Image((120, 160), fit="random_crop", scale=(0.1, 0.5), flip=True, method="nearest")
    data = dataset_of(local, folder, [[png(GRID)]] * 300).decode({"image": image})
    top, left, height, width, flips = np.array([*crops(data.batches(50, seed=0)).values()]).T
    areas, aspects = height * width / (120 * 160), np.log(width / height) / np.log(4 / 3)
    assert np.quantile(areas, [0, 0.5, 1]) == pytest.approx([0.1, 0.3, 0.5], abs=0.03)
    assert np.quantile(aspects, [0, 0.5, 1]) == pytest.approx([-1, 0, 1], abs=0.15)
    assert (top.min(), left.min(), (top + height).max(), (left + width).max()) == (0, 0, 120, 160)
    assert 120 < flips.sum() < 180


def test_a_flip_mirrors_the_whole_result(local, folder):
    data = dataset_of(local, folder, [[png(picture(9, 4))]] * 8)
    options = {"size": (6, 7), "fit": "pad", "method": "bicubic"}
    plain = data.decode({"image": sw.Image(**options)})[0]["image"]
    (batch,) = data.decode({"image": sw.Image(**options, flip=True)}).batches(8, seed=0)
    assert {each.tobytes() for each in batch["image"]} == {
        plain.tobytes(),
        plain[:, ::-1].tobytes(),
    }


def test_nothing_is_random_without_a_seed(client, folder):
    data = dataset_of(client, folder, [[png(GRID)]]).decode({"image": sw.Image(flip=True)})
    for call in [
        lambda: data.batches(1),
        lambda: data[0],
        lambda: client.decode_images([], RANDOM),
    ]:
        with pytest.raises(sw.InvalidArgumentError, match="random crops and flips need a seed"):
            call()


def test_a_mistake_in_decode_shows_at_once(local, folder):
    data = dataset_of(local, folder, [[png(GRID)]])
    for images, words in [
        (None, "no feature is declared as an image"),
        ({"imag": sw.Image()}, "there is no feature 'imag'; it has 'n', 'image'"),
        ({"n": sw.Image()}, r"'n': only strings can be decoded as images, but it is s64\[\]"),
        ({"image": (4, 4)}, "wanted a dict of Images"),
    ]:
        with pytest.raises(sw.InvalidArgumentError, match=words):
            data.decode(images)


def test_a_decoding_data_set_pickles_and_has_an_asyncio_face(server, folder):
    folder.write("shard", tfrecord([example(n=[0], image=[png(GRID)])]))

    async def read():
        async with sw.aio.connect(server.address) as client:
            data = await client.dataset(folder.source, ONE_IMAGE)
            decoded = await data.decode({"image": sw.Image()})[0]
            return decoded["image"], await client.decode_images(png(GRID), sw.Image((120, 160)))

    with sw.connect(server.address) as client:
        data = client.dataset(folder.source, ONE_IMAGE).decode({"image": sw.Image()})
        images = [pickle.loads(pickle.dumps(data))[0]["image"], *asyncio.run(read())]
    assert all(np.array_equal(image, GRID) for image in images)


BAD = {3: png(GRID)[:-40], 4: b"", 5: b"GIF89a", 9: b"\xff\xd8\xff"}


def with_bad_images(client, folder):
    files = [[BAD.get(n, png(picture(2, 2)))] for n in range(10)]
    return dataset_of(client, folder, files).decode({"image": sw.Image((2, 2))})


def test_a_bad_image_is_named_and_can_then_be_skipped(client, folder):
    data, reports = with_bad_images(client, folder), []
    batches = data.batches(3)
    assert numbers([next(batches)]) == [0, 1, 2]
    words = r"shard', record 3 at offset \d+: feature 'image': the PNG is cut .*; skip_damaged"
    for _ in range(2):
        with pytest.raises(sw.DataLossError, match=words):
            next(batches)
    rest = list(data.batches(3, state=batches.state(), skip_damaged=True, on_skip=reports.append))
    assert [batch["n"].tolist() for batch in rest] == [[], [6, 7, 8], []]
    assert rest[0]["image"].shape == (0, 2, 2, 3)
    assert all(f"record {n} at" in str(report) for n, report in zip(BAD, reports, strict=True))


@pytest.mark.parametrize("seed", [None, 3])
def test_ranks_keep_in_step_when_records_are_skipped(client, folder, seed):
    data = with_bad_images(client, folder)
    with pytest.warns(sw.DataWarning, match="skipped the record") as warnings:
        ranks = [list(data.batches(2, seed, 2, (n, 3), skip_damaged=True)) for n in range(3)]
    assert (list(map(len, ranks)), len(warnings)) == ([4, 4, 4], 8)
    assert sorted(numbers(itertools.chain(*ranks))) == sorted([0, 1, 2, 6, 7, 8] * 2)


def test_a_wrong_checksum_is_skipped_too(client, folder):
    records = [tfrecord([example(n=[n])]) for n in range(5)]
    records[1] = records[1][:-1] + bytes([records[1][-1] ^ 1])
    folder.write("shard", b"".join(records))
    batches = client.dataset(folder.source, NUMBER).batches(2, skip_damaged=True, on_skip=print)
    assert [batch["n"].tolist() for batch in batches] == [[0], [2, 3], [4]]


def test_a_batch_that_ends_with_a_skip_comes_before_the_next_ones_error(client, folder):
    files = [[png(GRID)], [b""], [png(GRID.astype(np.uint16))], [png(GRID)]]
    data, reports = dataset_of(client, folder, files).decode({"image": sw.Image()}), []
    batches = data.batches(2, skip_damaged=True, on_skip=reports.append)
    assert numbers([next(batches)]) == [0]
    with pytest.raises(sw.InvalidArgumentError, match="16 bits"):
        next(batches)
    assert len(reports) == 1


def test_a_skip_is_reported_before_its_batch_is_given(client, folder):
    data, reports = dataset_of(client, folder, [[png(GRID)], [b""], [png(GRID)]]), []
    batches = data.decode({"image": sw.Image()}).batches(
        2, skip_damaged=True, on_skip=reports.append
    )
    assert (numbers([next(batches)]), len(reports)) == ([0], 1)


def test_a_wrong_setting_is_not_skipped_as_damage(client, folder):
    data = dataset_of(client, folder, [[png(GRID.astype(np.uint16))]]).decode({"image": sw.Image()})
    with pytest.raises(sw.InvalidArgumentError, match="16 bits"):
        next(data.batches(1, skip_damaged=True))
