"""Every config key, at its paper's value. docs/config.md describes each."""

from dataclasses import asdict

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from audd_jax.models.architecture import BASE


def defaults() -> ConfigDict:
    config = ConfigDict()
    config.data_dir = "data"
    config.source = ""
    config.target = ""
    config.aus = ()
    config.fold = 1

    config.method = "audd"
    config.seed = 0
    config.epochs = 50
    config.steps = placeholder(int)
    config.batch_size = 36
    config.source_only_share = 0.02  # one epoch of the 50
    config.select_by = "last"
    config.degrade = placeholder(bool)
    config.estimate_thresholds = placeholder(bool)

    config.model = ConfigDict(asdict(BASE) | {"levelled": placeholder(bool)})
    config.pretrained = "vit_base_r50_s16_224.orig_in21k"
    config.init_from = ""  # a workdir, an export or a hub name; takes the place of `pretrained`

    config.audd = ConfigDict()
    config.audd.reversal = 0.25
    config.audd.drop_ratio = 0.33
    config.audd.channel_weight = 1.0
    config.audd.token_weight = 1.0
    config.audd.stop_at_chance = False

    config.audd_plus = ConfigDict({"muon_gain": 6.0})
    config.dann = ConfigDict({"weight": 0.3})
    config.mcd = ConfigDict({"weight": 1.0, "generator_steps": 1})
    config.dta = ConfigDict({"weight": 1.0, "drop_rate": 0.1, "budget": 0.02})

    config.marl = ConfigDict()
    config.marl.first_steps = 10_000  # 100 epochs of 100 task batches
    config.marl.meta = True
    config.marl.second_order = True
    config.marl.tasks = 5
    config.marl.support = 5
    config.marl.query = 15
    config.marl.inner_rate = 0.01
    config.marl.outer_rate = 0.006
    config.marl.test_every = 1000
    config.marl.test_batches = 600

    config.loss = ConfigDict({"weighted": False, "dice": 0.0, "balance": placeholder(float)})

    config.optimiser = ConfigDict()
    config.optimiser.name = "sgd"
    config.optimiser.learning_rate = 0.001
    config.optimiser.weight_decay = 5e-4
    config.optimiser.clip_norm = 0.0
    config.optimiser.schedule = "step"
    config.optimiser.ramp_share = 0.0

    config.precision = "auto"
    config.micro_batches = 1
    config.log_every = 50
    config.checkpoint_every = 1000
    config.validation_frames = 4096
    return config.lock()
