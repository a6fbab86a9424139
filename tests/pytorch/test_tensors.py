"""`to_torch`, and `save` of PyTorch's tensors."""

import ml_dtypes
import numpy as np
import pytest

import shapewire as sw
from testkit.optional import optional_module

torch = optional_module("torch", "see `make pytorch`")
safetensors_torch = optional_module("safetensors.torch", "see `make pytorch`")
to_torch = optional_module("shapewire.torch", "see `make pytorch`").to_torch

TYPES = ["bfloat16", "float8_e4m3fn", "float16", "float32", "int64", "uint16", "bool", "complex64"]


def described(tensors):
    return {name: (t.dtype, t.shape, t.tolist()) for name, t in tensors.items()}


def test_a_state_dict_keeps_its_types_both_ways(local, tmp_path):
    tensors = {name: torch.arange(6).reshape(2, 3).to(getattr(torch, name)).T for name in TYPES}
    tensors |= torch.nn.BatchNorm1d(2).bfloat16().state_dict(keep_vars=True)
    tensors |= {"empty": torch.ones(0, 2), "conjugate": torch.tensor([1j]).conj()}
    tensors["strided"] = torch.arange(4.0)[1::4]
    sw.save(path := tmp_path / "state.safetensors", tensors)
    assert described(safetensors_torch.load_file(path)) == described(tensors)
    with local.open(path) as opened:
        assert described(to_torch(opened)) == described(tensors)


def test_a_literal_shares_its_memory_or_heeds_its_layout():
    array = np.array([[1, 2, 3], [4, 5, 6]], ml_dtypes.bfloat16)
    plain, other = sw.Literal.from_numpy(array), sw.Literal.from_numpy(array, "bf16[2,3]{0,1}")
    first, second = to_torch(sw.Literal.from_tuple([plain, other]))
    assert first.tolist() == second.tolist() == [[1, 2, 3], [4, 5, 6]]
    first[0, 0] = 9
    assert plain.to_numpy()[0, 0] == 9


@pytest.mark.filterwarnings("error")
def test_arrays_that_torch_cannot_share_are_copied():
    arrays = {"fixed": np.frombuffer(b"\1\2", "u1"), "swapped": np.array([1, 2], ">i4")}
    arrays["backwards"] = np.array([2, 1])[::-1]
    assert [tensor.tolist() for tensor in to_torch(arrays).values()] == [[1, 2]] * 3


def test_what_the_other_side_cannot_hold_is_named(tmp_path):
    with pytest.raises(sw.InvalidArgumentError, match="'w': PyTorch has no type int4"):
        to_torch({"w": np.zeros(2, ml_dtypes.int4)})
    for tensor, cause in [
        (torch.ones(2, device="meta"), "meta"),
        (torch.eye(2).to_sparse(), "sparse"),
    ]:
        with pytest.raises(sw.InvalidArgumentError, match=f"'w': .*{cause}"):
            sw.save(tmp_path / "out.safetensors", {"w": tensor})
