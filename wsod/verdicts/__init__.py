"""Whether each class's boxes can be trusted, as far as that can be told without true boxes."""
