"""The features of records, and the columns that they are read into."""

from shapewire._features.feature import Feature
from shapewire._features.image import Image
from shapewire._features.ragged import Column, Ragged, RaggedTensors

# Users' pickles name the classes here.
__all__ = ["Column", "Feature", "Image", "Ragged", "RaggedTensors"]
