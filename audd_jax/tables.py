"""Every method, backbone and network, by the name that a config gives it.

An entry says where the definition is, and is imported on first use. A user's config file may add
the definition itself: `METHODS["mine"] = ...`.
"""

import pkgutil
from typing import Any


class Table(dict[str, Any]):
    def __getitem__(self, name: str) -> Any:
        entry = super().__getitem__(name)
        return pkgutil.resolve_name(f"audd_jax.{entry}") if isinstance(entry, str) else entry

    def is_shipped(self, name: str) -> bool:
        return isinstance(self.get(name), str)


METHODS = Table(
    source="methods.method:SOURCE",
    adversarial="methods.audd:ADVERSARIAL",
    cd_unit="methods.audd:CD_UNIT",
    td_unit="methods.audd:TD_UNIT",
    random_masks="methods.audd:RANDOM_MASKS",
    audd="methods.audd:AUDD",
    audd_plus="methods.plus.student:AUDD_PLUS",
    dann="methods.dann:DANN",
    mcd="methods.mcd:MCD",
    dta="methods.dta:DTA",
    target="methods.method:TARGET",
    marl="methods.marl.stages:MARL",
)
BACKBONES = Table(
    resnet50="models.backbones.r50_vit:BACKBONE",
    resnet50_bn="models.backbones.resnet50:BACKBONE",
    resnet18="models.backbones.resnet18:BACKBONE",
    dinov2="models.backbones.dinov2:BACKBONE",
    vit="models.backbones.vit:BACKBONE",
    vgg19="methods.marl.vgg:BACKBONE",
)
NETWORKS = Table(
    hybrid="models.hybrid:NETWORK",
    plain="methods.marl.networks:PLAIN",
    regions="methods.marl.networks:REGIONS",
    relations="methods.marl.networks:RELATIONS",
)
# The methods whose losses the tests show to be means over images. Any other is checked in the run.
MEANS_OVER_IMAGES = frozenset(
    {"source", "target", "dann", "mcd", "dta", "marl"}
    | {"adversarial", "cd_unit", "td_unit", "random_masks", "audd", "audd_plus"}
)
# The files of `configs/` that ship. What any other file there assigns is its user's choice.
CONFIGS = {
    *(
        "builtin",
        "visibility",
        "base",
        "demo",
        "small",
        "resnet50",
        "dinov2",
        "vit",
        "marl_bp4d",
        "marl_disfa",
        "marl_small",
    ),
    *("bp4d_to_disfa", "disfa_to_bp4d", "bp4d_plus_to_disfa", "disfa_to_bp4d_plus"),
    *("bp4d_to_gft", "gft_to_bp4d", "bp4d_plus_to_gft", "gft_to_bp4d_plus"),
}
