"""The recipe of the shipped model. docs/builtin.md gives the commands that rebuild it.

Every value that it reads is pinned here, so that no change of a default moves it.
"""

from ml_collections import ConfigDict

from audd_jax.settings.defaults import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.update(
        source="wild",
        target="",
        aus=(1, 2, 4, 5, 6, 12, 15, 17, 25, 26, 43),
        fold=1,
        method="source",
        seed=0,
        steps=5000,
        batch_size=32,
        select_by="last",
        degrade=True,
        vary_camera=True,
        estimate_thresholds=False,
        pretrained="resnet18.a1_in1k",
        init_from="",
        precision="float32",
        checkpoint_every=500,
    )
    config.model.update(
        trunk="resnet18",
        stem_width=64,
        stage_depths=(2, 2, 2),
        width=128,
        heads=4,
        block_depth=1,
        image_size=96,
        span=192,  # leaves out the border, which is smeared in FairFace's tight pictures
        network="hybrid",
        levelled=True,
    )
    config.loss.update(weighted=False, dice=0.0, balance=0.5, natural_rates=True)
    config.optimiser.update(
        name="muon",
        learning_rate=3e-3,
        weight_decay=0.05,
        clip_norm=1.0,
        schedule="cosine",
        ramp_share=0.03,
    )
    return config
