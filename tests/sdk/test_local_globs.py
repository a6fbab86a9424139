import pytest

from shapewire._wire.file_lists import matching_paths


@pytest.mark.parametrize("pattern", ["**", "*/*"])
@pytest.mark.parametrize(
    "names",
    [
        pytest.param(["a/*", "a/shard"], id="file"),
        pytest.param(["*/shard", "a/shard"], id="folder"),
    ],
)
def test_a_name_that_is_a_star_hides_no_other(tmp_path, pattern, names):
    paths = [tmp_path / name for name in names]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    assert matching_paths(f"{tmp_path}/{pattern}") == list(map(str, paths))
