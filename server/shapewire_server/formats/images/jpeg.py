"""Decodes JPEGs with libjpeg-turbo, through simplejpeg, and never lets it make pixels up."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from shapewire._base.buffers import ByteArray, Bytes
from shapewire._base.extras import import_extra
from shapewire._errors import DataLossError, InvalidArgumentError
from shapewire_server.formats.images.contract import Format, Header, Undecodable, error_of
from shapewire_server.native import _loops

INKS = 4  # The channels of CMYK.
_COLOUR_SPACES = {1: "GRAY", 3: "RGB", INKS: "CMYK"}


def channels_for(header: Header, wanted: int) -> int:
    """Returns the channels to ask libjpeg for. Like TensorFlow, we take its own grey."""
    return INKS if header.channels == INKS else 1 if wanted < 3 else 3


def decode_into(
    out: ByteArray, file: Bytes, header: Header, channels: int, *, is_accurate: bool
) -> None:
    decode = functools.partial(
        _library().decode_jpeg,
        colorspace=_COLOUR_SPACES[channels],
        fastdct=not is_accurate,
        buffer=out,
        strict=True,
    )
    try:
        decode(file)
    except ValueError:  # It refuses junk before a marker too, which real files have.
        tidy = tidied(file)
        try:
            decode(tidy)
        except ValueError as error:
            if "subsampling" in str(error):
                problem = "the JPEG has a rare subsampling of colours, which is not read"
                raise Undecodable(InvalidArgumentError(problem)) from None
            raise Undecodable(DataLossError(f"the JPEG is damaged: {error}")) from None
    if channels == INKS and not header.has_adobe_marker:  # Only Adobe's have 255 for no ink.
        np.invert(out, out)


def tidied(file: Bytes) -> bytes:
    """Returns the JPEG without its harmless oddities, if its codes suit its header."""
    fault, tidy = _loops.tidy_jpeg(file, _usual_jpeg())
    if fault != _loops.ImageFault.NONE:
        raise Undecodable(error_of(Format.JPEG, fault)) from None
    return tidy


@functools.cache
def _library() -> Any:
    return import_extra("simplejpeg", "images")


@functools.cache
def _usual_jpeg() -> bytes:
    """Returns a JPEG that has the standard Huffman tables."""
    return bytes(_library().encode_jpeg(np.zeros((1, 1, 3), np.uint8)))
