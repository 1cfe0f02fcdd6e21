"""Where arrays live, and everything that exists only to make them fast."""

from minirain.backend.devices import *
