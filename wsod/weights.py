"""Find pretrained weights: in a local folder, in the cache, and only then on the hub."""

import hashlib
from pathlib import Path

from wsod.errors import UserError

FILES = ("config.json", "model.safetensors")


def local_folder(name: str) -> Path | None:
    """The folder that a model's name stands for, or None for a name on the hub."""
    if not Path(name).is_dir():
        if name.startswith(("/", ".", "~")):
            raise UserError(f"The model folder {name} does not exist.\nPut it there, or name another model.")
        return None
    if missing := [file for file in FILES if not Path(name, file).is_file()]:
        raise UserError(f"The model folder {name} lacks {' and '.join(missing)}.\nCopy the model's files into it.")
    return Path(name).absolute()


def weights_id(name: str) -> str:
    """A hub model is known by its name, and a local one by its files, wherever they are."""
    if (folder := local_folder(name)) is None:
        return name
    hasher = hashlib.sha256()
    for file in FILES:
        with (folder / file).open("rb") as stream:
            hashlib.file_digest(stream, lambda: hasher)
    return hasher.hexdigest()[:32]


def hub_folder(repository: str) -> Path:
    """The cached folder of a Hugging Face model. The network is used only if a file is not yet there."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        for file in FILES:
            cached = try_to_load_from_cache(repository, file)
            path = cached if isinstance(cached, str) else hf_hub_download(repository, file)
    except Exception as error:  # the hub client lets its HTTP library's own errors through
        raise UserError(
            f"The model {repository} is not in the cache and could not be downloaded ({type(error).__name__}).\n"
            f"Check the name and the network, or pass a local folder with its {' and '.join(FILES)}."
        ) from error
    return Path(path).parent
