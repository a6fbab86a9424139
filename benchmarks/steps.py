"""Shuffled steps of RLDS episodes, with windows of frames and actions, beside TFDS."""

import itertools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import shapewire as sw
from benchmarks import photographs
from benchmarks.harness import OURS, Row, draining, race
from testkit.images import saved
from testkit.tfrecords import example

EPISODES, SHARDS, DIFFERENT, BATCH, BUFFER = 160, 8, 100, 64, 2000
DECODED_BATCHES, SIDE, HORIZON = 24, 224, 16
IMAGE, ACTION = "steps/observation/image", "steps/action"
WINDOWS = {IMAGE: [-1, 0], ACTION: range(HORIZON)}


def steps(folder, scale, rounds):
    """TFDS shuffles in a buffer of 2,000 steps, and we shuffle all of them.

    An action holds its step's number in the data set, so each result shows which steps it had.
    """
    folder = folder / "robot" / "1.0.0"
    last_steps = _write(folder, scale)
    count = len(last_steps)

    def has_right_windows(got):
        firsts = got[:, :1]
        wanted = np.minimum(firsts + np.arange(HORIZON), last_steps[firsts.astype(int)])
        return np.array_equal(got, wanted) and len(np.unique(firsts)) == len(got)

    def contenders(ours, peer, batches, frames_shape):
        def pick(batch):
            assert batch[IMAGE].shape[1:] == frames_shape
            return batch[ACTION][:, :, 0]

        def is_right(got):
            return len(got) == min(count, batches * BATCH) and has_right_windows(got)

        def first(start):
            return draining(lambda: _Some(start(), batches), pick, is_right)

        return {
            OURS: first(lambda: ours.batches(BATCH, seed=0)),
            "TFDS": first(peer.as_numpy_iterator),
        }

    with sw.connect() as client:
        data = client.dataset(folder).steps(WINDOWS)
        seconds = race(contenders(data, _with_tfds(folder, False), count, (2,)), rounds)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            peak = fresh.submit(_peak_bytes, folder).result()
        note = f"a peak of {peak / 1e6:.0f} MB in the whole process (target 300)"
        yield Row("Shuffled steps, encoded", count, "steps/s", "TFDS", 2, seconds, [note])

        decoded = data.decode({IMAGE: sw.Image((SIDE, SIDE), method="lanczos3")})
        batches, shape = DECODED_BATCHES * scale, (2, SIDE, SIDE, 3)
        seconds = race(contenders(decoded, _with_tfds(folder, True), batches, shape), rounds)
        yield Row("Shuffled steps, decoded", batches * BATCH, "steps/s", "TFDS", 2.5, seconds)


class _Some:
    """The first items of an iterator. Unlike `islice`, it keeps the iterator when they end."""

    def __init__(self, iterator, count):
        self.iterator, self.count = iterator, count

    def __iter__(self):
        return itertools.islice(self.iterator, self.count)


def _peak_bytes(folder):
    """Linux's own high-water mark, since `getrusage` would include the parent's."""
    with sw.connect() as client:
        for _ in client.dataset(folder).steps(WINDOWS).batches(BATCH, seed=0):
            pass
    with open("/proc/self/status") as status:
        return next(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))


def _with_tfds(folder, decodes):
    """As Octo and OpenVLA do it: windows by gathering, then the buffer, and only then decoding."""
    import tensorflow as tf
    import tensorflow_datasets as tfds

    def with_windows(episode):
        frames, actions = episode["steps"]["observation"]["image"], episode["steps"]["action"]
        at, last = tf.range(tf.shape(actions)[0])[:, None], tf.shape(actions)[0] - 1
        step = {}
        for name, rows in [(IMAGE, frames), (ACTION, actions)]:
            wanted = at + tf.constant(list(WINDOWS[name]))
            clamped = tf.clip_by_value(wanted, 0, last)
            step |= {name: tf.gather(rows, clamped), f"{name}_is_pad": clamped != wanted}
        return step

    def resized(encoded):
        pixels = tf.io.decode_jpeg(encoded, 3)
        pixels = tf.image.resize(pixels, (SIDE, SIDE), "lanczos3", antialias=True)
        return tf.cast(tf.clip_by_value(tf.round(pixels), 0, 255), tf.uint8)

    def decoded(step):
        return step | {IMAGE: tf.stack([resized(step[IMAGE][at]) for at in range(2)])}

    data = tfds.builder_from_directory(folder).as_dataset(
        "train",
        shuffle_files=True,
        decoders={"steps": tfds.decode.SkipDecoding()},
        read_config=tfds.ReadConfig(try_autocache=False),
    )
    data = data.map(with_windows, tf.data.AUTOTUNE).unbatch().shuffle(BUFFER)
    if decodes:
        data = data.map(decoded, tf.data.AUTOTUNE)
    return data.batch(BATCH).prefetch(tf.data.AUTOTUNE)


def _write(folder, scale):
    """Episodes of 30 to 90 steps and two cameras. Returns, for each step, its episode's last."""
    import tensorflow as tf
    import tensorflow_datasets as tfds

    frames = [saved(view, "JPEG", quality=95) for view in photographs.views(DIFFERENT, 256, 256)]
    chance = np.random.default_rng(0)
    lengths = chance.integers(30, 91, EPISODES * scale)
    stops = lengths.cumsum()
    folder.mkdir(parents=True)
    for shard, own in enumerate(np.split(np.arange(len(lengths)), SHARDS)):
        path = folder / f"robot-train.tfrecord-{shard:05}-of-{SHARDS:05}"
        with tf.io.TFRecordWriter(str(path)) as writer:
            for length, stop in zip(lengths[own], stops[own], strict=True):
                stored = {
                    name: [frames[at] for at in chance.integers(DIFFERENT, size=length)]
                    for name in (IMAGE, "steps/observation/wrist_image")
                }
                stored[ACTION] = np.arange(stop - length, stop, dtype=float).repeat(7).tolist()
                writer.write(example(**stored))
    image = tfds.features.Image(shape=(256, 256, 3), encoding_format="jpeg")
    step = {
        "observation": {"image": image, "wrist_image": image},
        "action": tfds.features.Tensor(shape=(7,), dtype=np.float32),
    }
    features = tfds.features.FeaturesDict({"steps": tfds.features.Dataset(step)})
    split = tfds.core.SplitInfo("train", [len(lengths) // SHARDS] * SHARDS, num_bytes=0)
    tfds.folder_dataset.write_metadata(
        data_dir=folder, features=features, split_infos=[split], version="1.0.0", check_data=False
    )
    return (stops - 1).repeat(lengths)
