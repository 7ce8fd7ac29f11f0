"""The front-camera images of an OpenScene log."""

from .dataset import OpenScene

front_images = OpenScene.front_images
