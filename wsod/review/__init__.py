"""The local page on which a person puts boxes right, and the choice of what it asks."""
