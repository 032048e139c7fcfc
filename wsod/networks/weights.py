"""Find pretrained weights, in a local folder, in the cache or on the hub, and know them by their content."""

import hashlib
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wsod.errors import UserError
from wsod.runtime.progress import log

FILES = ("config.json", "model.safetensors")
DETECTOR_FILES = (
    *FILES,
    "preprocessor_config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "vocab.json",
    "merges.txt",
)
ALEXNET = "alexnet"
"""torchvision fetches it, and checks its content itself."""
CLOCK_SECONDS = 2
"""The coarsest step of a file system's clock. A younger file could change again and keep its time."""


class Pin(NamedTuple):
    revision: str
    digest: str
    """Of `FILES` at that revision."""


PINS = {
    "timm/vit_small_patch14_reg4_dinov2.lvd142m": Pin(
        "c04b5193082a8d5b0c4856c7937384a48136c5de", "6f4aadac23988e2436cefa480da25407"
    ),
    "timm/vit_base_patch14_reg4_dinov2.lvd142m": Pin(
        "3b06466a5548c52b8b98822e1390987695fcbf82", "00050989884cba0eb873087f689f64ae"
    ),
    "facebook/sam2.1-hiera-tiny": Pin("de431c4043854a71d8101e17995dfe596bf101a5", "6c4b6164d17159531fbd22624c6e2ddf"),
    "google/owlvit-base-patch32": Pin("cbc355fb364588351c5d51c7f74465e8e7ec6f72", "f2c4f2600d31d6d8dfc2efac52f2ffa4"),
}
NAMED_DIGESTS = {"6f4aadac23988e2436cefa480da25407": "vit_small_patch14_reg4_dinov2.lvd142m"}
"""Stored files know these very weights by a name."""


def backbone_folder(name: str) -> Path:
    """`name` is a local folder, a timm name or a hub repository such as `timm/resnet18.a1_in1k`."""
    return local_folder(name) or hub_folder(_repository(name))


def segmenter_folder(name: str) -> Path:
    """`name` is a local folder or a hub repository of SAM 2."""
    return local_folder(name) or hub_folder(name)


def detector_folder(name: str) -> Path:
    """`name` is a local folder or a hub repository of OWL-ViT. The folder has its preprocessor and tokenizer too."""
    # A tokenizer that transformers saved has other files than the hub's.
    return local_folder(name, (*FILES, "preprocessor_config.json")) or hub_folder(name, DETECTOR_FILES)


def local_folder(name: str, files: Sequence[str] = FILES) -> Path | None:
    """The folder that a model's `name` stands for, which must hold `files`, or None for a name on the hub."""
    if not Path(name).is_dir():
        if name.startswith(("/", ".", "~")) or Path(name).is_absolute():
            raise UserError(f"The model folder {name} does not exist.\nPut it there, or name another model.")
        return None
    if missing := [file for file in files if not Path(name, file).is_file()]:
        raise UserError(f"The model folder {name} lacks {' and '.join(missing)}.\nCopy the model's files into it.")
    return Path(name).absolute()


def hub_folder(repository: str, files: Sequence[str] = FILES) -> Path:
    """The cached folder of a Hugging Face model. The network is used only if one of `files` is not yet there."""
    if folder := _cached_folder(repository, files):
        return folder

    from huggingface_hub import hf_hub_download

    log.info("Downloading %s.", repository)
    try:
        for file in files:
            path = hf_hub_download(repository, file, revision=_revision(repository))
    except Exception as error:  # the hub client lets its HTTP library's own errors through
        raise UserError(
            f"The model {repository} is not in the cache and could not be downloaded: {_reason(error)}\n"
            f"Check the name, run `wsod download` where there is a network, "
            f"or pass a local folder with its {' and '.join(files)}."
        ) from error
    return Path(path).parent


def weights_id(name: str) -> str:
    """What stands for the content of the model `name`, however that is spelt and wherever its files are.

    A hub model that is not pinned is downloaded if it is not in the cache.
    """
    if folder := local_folder(name):
        digest = _folder_digest(folder)
    elif name == ALEXNET:
        return name
    else:
        repository = _repository(name)
        digest = PINS[repository].digest if repository in PINS else _folder_digest(hub_folder(repository))
    return NAMED_DIGESTS.get(digest, digest)


def same_weights(first: str, second: str) -> bool:
    """Whether two stored values of `weights_id` agree. Released files hold a hub model's name as it was typed."""

    def resolved(stored: str) -> str:
        with suppress(UserError):
            repository = _repository(stored)
            if repository in PINS or _cached_folder(repository):
                return weights_id(repository)
        return NAMED_DIGESTS.get(stored, stored)

    return first == second or resolved(first) == resolved(second)


def _repository(name: str) -> str:
    if "/" in name:
        return name.removeprefix("hf-hub:").removeprefix("hf_hub:")
    if (repository := f"timm/{name}") in PINS or _cached_folder(repository):
        return repository

    import timm

    with suppress(RuntimeError):  # a known architecture with an unknown tag
        if listed := getattr(timm.models.get_pretrained_cfg(name), "hf_hub_id", None):
            return listed
    raise UserError(
        f"{name!r} is neither a pretrained timm model nor a folder.\n"
        "Pass a name from timm.list_pretrained(), such as resnet18.a1_in1k, or a local folder."
    )


def _revision(repository: str) -> str | None:
    return PINS[repository].revision if repository in PINS else None


def _cached_folder(repository: str, files: Sequence[str] = FILES) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        paths = [try_to_load_from_cache(repository, file, revision=_revision(repository)) for file in files]
    except ValueError:  # no name that the hub allows
        return None
    return Path(str(paths[-1])).parent if all(isinstance(path, str) for path in paths) else None


def _reason(error: BaseException) -> str:
    """The hub client words most failures as a lost connection, and keeps the server's answer as their cause."""
    said = [" ".join(str(part).split()) or type(part).__name__ for part in (error.__cause__, error) if part]
    return " ".join(dict.fromkeys(said))


def _folder_digest(folder: Path) -> str:
    """Remembered in the hub's cache for as long as the files keep their sizes and times."""
    from huggingface_hub import cached_assets_path

    stats = [(folder / file).stat() for file in FILES]
    state = repr([folder.resolve(), [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]])
    note, hasher = None, hashlib.sha256()
    with suppress(OSError):
        note = cached_assets_path("wsod", subfolder="digests") / hashlib.sha256(state.encode()).hexdigest()[:32]
        if len(known := note.read_text(encoding="ascii")) == 32:
            return known
    for file in FILES:
        with (folder / file).open("rb") as stream:
            hashlib.file_digest(stream, lambda: hasher)
    digest = hasher.hexdigest()[:32]
    if note and time.time() - max(stat.st_mtime for stat in stats) > CLOCK_SECONDS:
        with suppress(OSError):
            note.write_text(digest, encoding="ascii")
    return digest
