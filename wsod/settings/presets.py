"""The settings of a whole run."""

from dataclasses import dataclass, field, replace
from typing import Any

from wsod.settings.features import FeatureSettings
from wsod.settings.masks import MaskSettings
from wsod.settings.prior import PriorSettings
from wsod.settings.proposals import Engine, Mode, ProposalSettings
from wsod.settings.refine import RefineSettings
from wsod.settings.training import TrainSettings


@dataclass(frozen=True)
class RunSettings:
    proposals: ProposalSettings = field(default_factory=ProposalSettings)
    features: FeatureSettings = field(default_factory=lambda: FeatureSettings(flip=True))
    train: TrainSettings = field(default_factory=TrainSettings)
    masks: MaskSettings | None = field(default_factory=MaskSettings)
    refine: RefineSettings | None = field(default_factory=RefineSettings)
    head_features: tuple[FeatureSettings, ...] = ()
    """If any, the head learns on these in place of `features`, and detects on the first."""
    prior: PriorSettings | None = field(default_factory=PriorSettings)
    """The box prior. It is used only together with `masks`."""
    choose_size: bool = True
    choose_tile: bool = True
    """Whether the run may enlarge the head's input, and cut it into tiles, where the objects are small."""

    @property
    def detected_features(self) -> FeatureSettings:
        """Those that the head detects on, unless the run chooses another scale."""
        return (self.head_features or (self.features,))[0]

    @property
    def uses_prior(self) -> bool:
        return bool(self.prior and self.masks and self.refine)

    def varied(
        self,
        *,
        no_masks: bool = False,
        no_refine: bool = False,
        no_box_prior: bool = False,
        box_prior: str | None = None,
        tile: int | None = None,
        mode: Mode | None = None,
        engine: Engine | None = None,
        max_boxes: int | None = None,
        backbone: str | None = None,
        size: int | None = None,
        l2: float | None = None,
        segmenter: str | None = None,
        epochs: int | None = None,
        seed: int | None = None,
    ) -> RunSettings:
        """With the options of `wsod run`. The head's own features take the backbone too, and grow with the size."""
        features = _with(self.features, backbone=backbone, size=size, tile=tile)
        return RunSettings(
            _with(self.proposals, mode=mode, engine=engine, max_boxes=max_boxes),
            features,
            _with(self.train, l2=l2),
            None if no_masks else _with(self.masks, segmenter=segmenter),
            None if no_refine else _with(self.refine, epochs=epochs, seed=seed),
            tuple(
                _with(scale, backbone=backbone, size=scale.size * features.size // self.features.size, tile=tile)
                for scale in self.head_features
            ),
            None if no_box_prior else _with(self.prior, detector=box_prior, tile=tile),
            self.choose_size and size is None,
            self.choose_tile and tile is None,
        )


def _with[Settings: Any](settings: Settings, **changes: Any) -> Settings:
    return settings and replace(settings, **{name: value for name, value in changes.items() if value is not None})


LARGER_BACKBONE = "vit_base_patch14_reg4_dinov2.lvd142m"

DEFAULT_PRESET = "default"
PRESETS = {
    "fast": RunSettings(features=FeatureSettings(size=336), masks=MaskSettings(size=256)),
    "default": RunSettings(),
    # The larger backbone gives the better head, but the smaller one's class maps take in less context.
    "best": RunSettings(
        refine=RefineSettings(width=128), head_features=(FeatureSettings(LARGER_BACKBONE, 518, attention=False),)
    ),
}
