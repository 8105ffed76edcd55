"""The process that connects to Ray, or starts it. `command` runs it with a scratch folder."""

import os
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from magnon_verl.core.machinery.imports import quick_imports
from magnon_verl.core.machinery.processes import ProcessTree
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.trainer.launch.cluster_runner import ClusterRunner
from magnon_verl.core.trainer.launch.gpus import Gpu, describe_gpu
from magnon_verl.core.trainer.launch.hardware import choose_hardware
from magnon_verl.core.trainer.launch.run_spec import Outcome, RunSpec
from magnon_verl.core.trainer.launch.variables import loopback_variables, worker_variables

_GPU_WAIT_S = 300


def main(folder: Path) -> None:
    """Train as the run specification says in `folder`, and leave the outcome beside it."""
    _start_warden(folder)
    spec = RunSpec.model_validate_json((folder / "run_spec.json").read_bytes())
    try:
        if spec.dry_run:
            outcome = _dry_run(spec)
        elif spec.recipe.ray_address:
            outcome = _on_cluster(spec, spec.recipe.ray_address)
        else:
            outcome = _embedded(spec, folder)
    except Exception as error:
        outcome = Outcome.of_failure(error)
    (folder / "outcome.json").write_text(outcome.model_dump_json(), encoding="utf-8")
    # Tearing torch and Ray down takes seconds, and the command ends what is left anyway.
    os._exit(0)


def _start_warden(folder: Path) -> None:
    """Fork a process that ends this whole session when the command closes our input, or dies."""
    driver = os.getpid()
    if os.fork():
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        return
    os.setsid()
    os.read(0, 1)
    if os.getppid() == driver:
        os.kill(driver, signal.SIGKILL)
    while os.getppid() == driver:
        time.sleep(0.01)
    while ProcessTree(driver).kill_descendants():
        time.sleep(0.05)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


def _dry_run(spec: RunSpec) -> Outcome:
    listed = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    cluster = spec.recipe.cluster
    alone = cluster.nodes == 1 and not (spec.recipe.ray_address or cluster.gpus_per_node)
    hardware = choose_hardware(spec.recipe, [len(listed.split(","))] if listed and alone else None)
    os.environ.update(worker_variables(spec, hardware), HF_HUB_OFFLINE="1")
    with quick_imports():
        from magnon_verl.core.trainer.launch.session import Session

    return Outcome(config=Session(spec, hardware).config_text())


def _embedded(spec: RunSpec, folder: Path) -> Outcome:
    os.environ.update(loopback_variables())
    # VeRL leaves lock files in the temporary folder. This one is removed however the run ends.
    os.environ["TMPDIR"] = tempfile.tempdir = str(folder)
    with quick_imports():
        import torch

        hardware = choose_hardware(spec.recipe, [torch.cuda.device_count()])
        if hardware.device == "gpu":
            hardware = hardware.model_copy(update={"gpu": describe_gpu()})
        os.environ.update(worker_variables(spec, hardware))
        from magnon_verl.core.trainer.launch.embedded_ray import EmbeddedRay
        from magnon_verl.core.trainer.launch.session import Session

        ray = EmbeddedRay(spec, hardware, folder)
    session = Session(spec, hardware)
    ray.start()
    session.train()
    return Outcome()


def _on_cluster(spec: RunSpec, address: str) -> Outcome:
    import ray

    from magnon_verl.core.trainer.launch.cluster import join_cluster

    os.environ.pop("RAY_ADDRESS", None)
    join_cluster(address)
    try:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        hardware = choose_hardware(spec.recipe, [_real_gpus(node) for node in nodes])
        if hardware.device == "gpu":
            hardware = hardware.model_copy(update={"gpu": _cluster_gpu(address)})
        elif all(node.get("GPU", 0) < hardware.gpus_per_node for node in nodes):
            raise InputError(
                f"VeRL places its workers on GPU resources, even to train on a CPU, and {address} "
                f"has too few. Start one of its nodes with --num-gpus={hardware.gpus_per_node}."
            )
        runtime_env = {"env_vars": worker_variables(spec, hardware)}
        runner = ray.remote(ClusterRunner).options(num_cpus=0, runtime_env=runtime_env).remote()
        text: str = ray.get(runner.run.remote(spec.model_dump_json(), hardware.model_dump_json()))
        return Outcome.model_validate_json(text)
    finally:
        ray.shutdown()


def _real_gpus(resources: dict[str, float]) -> int:
    """Ray names the model of any GPU that it has found, and not of a logical one."""
    found = any(name.startswith("accelerator_type:") for name in resources)
    return int(resources.get("GPU", 0)) if found else 0


def _cluster_gpu(address: str) -> Gpu | None:
    """Ask one of the cluster's GPUs what it is. The node that runs the trainer may have none."""
    import ray

    asked = ray.remote(describe_gpu).options(num_cpus=0, num_gpus=1, max_calls=1).remote()
    try:
        gpu: Gpu | None = ray.get(asked, timeout=_GPU_WAIT_S)
    except ray.exceptions.GetTimeoutError:
        raise InputError(f"No GPU of {address} came free in {_GPU_WAIT_S} s.") from None
    return gpu


if __name__ == "__main__":
    main(Path(sys.argv[1]))
