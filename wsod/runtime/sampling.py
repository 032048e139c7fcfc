"""An even sample of the images, for statistics that do not need them all."""

from collections.abc import Sequence


def sampled[Item](images: Sequence[Item], limit: int = 1000) -> Sequence[Item]:
    """At most `limit` of the images, evenly spread."""
    return images[:: -(-len(images) // limit)]
