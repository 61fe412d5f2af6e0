"""PyTorch's train step and inference, timed."""

from functools import partial

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.timing import SITE_PAIRS, Figures, peak_resident_gb, time_rounds
from tests.reference.torch_audd import TorchAudd
from tests.reference.torch_marl import TorchRegions, random_tasks

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def measure(task: str, config: dict, batch: int, seconds: float, dtype: str, mode: str) -> Figures:
    """`mode` is "eager" or one of `torch.compile`'s."""
    torch.backends.cudnn.benchmark = True
    torch._dynamo.config.recompile_limit = 64  # regions share code but differ in shape
    model, images, labels = _build(config, batch * (2 if task == "train" else 1), DEVICE)
    autocast = partial(torch.autocast, DEVICE, torch.bfloat16, enabled=dtype == "bfloat16")
    if task == "train":
        if mode != "eager":
            model.compile_regions(mode)
        optimiser, clip = _optimiser(model, config["optimiser"]), config["optimiser"]["clip_norm"]

        def step(sites: tuple[int, int]) -> None:
            torch.compiler.cudagraph_mark_step_begin()
            with autocast():
                loss = model.loss(images, labels[:batch], *sites)
            loss.backward()
            if clip:
                torch.nn.utils.clip_grad_norm_(model.parameters(), clip)
            optimiser.step()
            optimiser.zero_grad()

        calls = [partial(step, sites) for sites in SITE_PAIRS]
    else:
        torch._inductor.config.freezing = True
        predict = model.eval() if mode == "eager" else torch.compile(model.eval(), mode=mode)

        def infer() -> None:
            with torch.no_grad(), autocast():
                predict(images).sigmoid()

        calls = [infer] * 3
    return _time(calls, len(images), seconds)


def meta_step(config: dict, seconds: float, vectorised: bool) -> Figures:
    torch.backends.cudnn.benchmark = True
    model = TorchRegions(config["model"], len(config["aus"]))
    model = model.to(DEVICE, memory_format=torch.channels_last)
    tasks = tuple(tensor.to(DEVICE) for tensor in random_tasks(config))
    optimiser = _optimiser(model, config["optimiser"])

    def step() -> None:
        model.backward(tasks, config, vectorised)
        optimiser.step()
        optimiser.zero_grad()

    return _time([step], tasks[0].shape[:2].numel(), seconds)


def _time(calls: list, images: int, seconds: float) -> Figures:
    on_gpu = DEVICE == "cuda"
    figures = time_rounds(calls, torch.cuda.synchronize if on_gpu else int, images, seconds)
    peak = torch.cuda.max_memory_allocated() / 1e9 if on_gpu else peak_resident_gb()
    return figures | {"peak_gb": peak}


def count_flops(config: dict) -> Figures:
    """Per image, in products and convolutions; training is averaged over the sites."""
    model, images, labels = _build(config, 2, "meta")
    with FlopCounterMode(display=False) as inference:
        model(images)
    with FlopCounterMode(display=False) as training:
        for site in range(3):
            model.loss(images, labels[:1], site, site).backward()
    return {"infer": inference.get_total_flops() / 2, "train": training.get_total_flops() / 6}


def _build(config: dict, count: int, device: str) -> tuple[TorchAudd, torch.Tensor, torch.Tensor]:
    size, aus = config["model"]["image_size"], len(config["aus"])
    with torch.device(device):
        model = TorchAudd(config["model"], config["audd"], aus)
        images, labels = torch.randn(count, 3, size, size), torch.randint(2, (count, aus))
    layout = torch.channels_last
    return model.to(memory_format=layout), images.contiguous(memory_format=layout), labels


def _optimiser(model: torch.nn.Module, settings: dict) -> torch.optim.Optimizer:
    common = {"lr": settings["learning_rate"], "weight_decay": settings["weight_decay"]}
    if settings["name"] == "adamw":
        return torch.optim.AdamW(model.parameters(), fused=True, **common)
    optimiser = torch.optim.SGD(
        model.parameters(), momentum=0.9, nesterov=True, fused=True, **common
    )
    # The fused kernel wants momentum for all its parameters or none, and units join step by step.
    for parameter in model.parameters():
        optimiser.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimiser
