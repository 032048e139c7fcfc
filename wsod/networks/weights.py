"""Find pretrained weights: in a local folder, in the cache, and only then on the hub."""

import hashlib
from pathlib import Path

from wsod.errors import UserError
from wsod.runtime.progress import log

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


def backbone_folder(name: str) -> Path:
    """`name` is a local folder, a timm name or a hub repository such as `timm/resnet18.a1_in1k`."""
    if folder := local_folder(name):
        return folder
    if "/" in name:
        return hub_folder(name.removeprefix("hf-hub:"))
    if folder := _cached_folder(f"timm/{name}"):
        return folder

    import timm

    try:
        repository = getattr(timm.models.get_pretrained_cfg(name), "hf_hub_id", None)
    except RuntimeError:  # a known architecture with an unknown tag
        repository = None
    if not repository:
        raise UserError(
            f"{name!r} is neither a pretrained timm model nor a folder.\n"
            "Pass a name from timm.list_pretrained(), such as resnet18.a1_in1k, or a local folder."
        )
    return hub_folder(repository)


def segmenter_folder(name: str) -> Path:
    return local_folder(name) or hub_folder(name)


def _cached_folder(repository: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        paths = [try_to_load_from_cache(repository, file) for file in FILES]
    except ValueError:  # no name that the hub allows
        return None
    return Path(str(paths[-1])).parent if all(isinstance(path, str) for path in paths) else None


def hub_folder(repository: str) -> Path:
    """The cached folder of a Hugging Face model. The network is used only if a file is not yet there."""
    if folder := _cached_folder(repository):
        return folder

    from huggingface_hub import hf_hub_download

    log.info("Downloading %s.", repository)
    try:
        for file in FILES:
            path = hf_hub_download(repository, file)
    except Exception as error:  # the hub client lets its HTTP library's own errors through
        raise UserError(
            f"The model {repository} is not in the cache and could not be downloaded ({type(error).__name__}).\n"
            f"Check the name, run `wsod download` where there is a network, "
            f"or pass a local folder with its {' and '.join(FILES)}."
        ) from error
    return Path(path).parent
