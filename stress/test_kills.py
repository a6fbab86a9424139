"""A short run of `make kills`."""

from stress import kills


def test_every_element_is_accounted_for_through_kills():
    assert kills.run(kills=3) > 100
