"""Seeds, reruns, interruptions, fine-tuning and several processes."""

import errno
import os
import signal
import socket
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from accelerate import PartialState
from made_up import held_by_another_job
from openscene_roots import log_frames, write_log
from PIL import Image
from safetensors.torch import load_file, save_file

from drivemosaic.common.errors import InputError, TrainingError
from drivemosaic.drives.dataset import open_dataset
from drivemosaic.drives.openscene import dataset as scenes
from drivemosaic.training import batches
from drivemosaic.training.batches import MicroBatches
from drivemosaic.training.config import TrainingConfig, count_fine_tuning_steps
from drivemosaic.training.data.cache import Cache
from drivemosaic.training.data.clips import ClipFinder
from drivemosaic.training.data.samples import SampleBuilder
from drivemosaic.training.evaluate import score_planner
from drivemosaic.training.planner import Planner, device_for
from drivemosaic.training.presets import PRESETS
from drivemosaic.training.train import train

KILLED_AFTER_TWO_STEPS = """
import os, signal, sys
from drivemosaic.training.train import train

def kill(done, total):
    if total - done == 2:
        os.kill(os.getpid(), signal.SIGKILL)

train(*sys.argv[1:4], cache=sys.argv[4], steps=4, batch_size=8, vocabulary=60, checkpoint_seconds=0,
      on_progress=kill)
"""


def weights(planner):
    return planner.weights.read_bytes()


def interrupt(done, total):
    if total - done == 2:
        raise KeyboardInterrupt


def test_the_seed_alone_decides_the_weights(quick, clips):
    before = torch.get_rng_state(), torch.get_num_threads()
    first = quick("first")
    assert torch.equal(torch.get_rng_state(), before[0]) and torch.get_num_threads() == before[1]
    assert weights(quick("reordered", [clips[::-1], clips[["clip_id"]], clips[:0]])) == weights(first)
    assert weights(quick("other", seed=1)) != weights(first)


def test_sampled_candidates_hold_the_nearest_and_keep_their_labels(quick, root, tmp_path):
    planner, finder = quick("planner"), ClipFinder(open_dataset(root))
    vocabulary = planner.load().vocabulary
    preparer = SampleBuilder(finder.dataset, Cache(tmp_path / "cache"), planner.architecture)
    samples = preparer.samples(finder.find(None, None, (), for_training=True), vocabulary.numpy())
    configs = TrainingConfig(), TrainingConfig(recipe="navtrain", batch_size=32)
    sampled, whole = (MicroBatches(samples, vocabulary, config, 1)[0] for config in configs)
    assert sampled["candidates"].shape == (32, 24) and sampled["log_counts"].exp().sum() == pytest.approx(60)
    for row, candidates in enumerate(sampled["candidates"]):
        assert len(candidates.unique()) == 24
        assert whole["distances"][row].argmin() in candidates[sampled["log_counts"] == 0]
        assert torch.equal(sampled["distances"][row], whole["distances"][row, candidates])
        assert torch.equal(sampled["labels"][row], whole["labels"][row][:, candidates])


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_batches_from_memory_disk_and_workers_give_the_same_weights(quick, monkeypatch):
    """A batch of more than two epochs."""
    from_memory = weights(quick("memory", batch_size=90, scenes_at_once=90))
    assert weights(quick("workers", batch_size=90, scenes_at_once=90, loader_workers=1)) == from_memory
    monkeypatch.setattr(batches, "_MAX_BYTES_IN_MEMORY", 0)
    assert weights(quick("disk", batch_size=90, scenes_at_once=90)) == from_memory


def test_too_little_shared_memory_is_named(quick, monkeypatch, tmp_path):
    usage = batches.shutil.disk_usage(tmp_path)._replace(total=10_000)
    monkeypatch.setattr(batches, "_SHARED_MEMORY", tmp_path)
    monkeypatch.setattr(batches.shutil, "disk_usage", lambda path: usage)
    with pytest.raises(InputError, match=r"/dev/shm.*`loader_workers=0`"):
        quick("planner", loader_workers=2)
    assert quick("planner", loader_workers=0).steps == 4


def test_only_a_large_model_takes_the_gpu(monkeypatch):
    monkeypatch.setattr(PartialState(), "device", torch.device("cuda", 3))
    small, paper = (PRESETS[name].architecture for name in ("small", "paper"))
    devices = [str(device_for(each)) for each in (small, replace(small, inputs=("cameras",)), paper)]
    assert devices == ["cpu", "cuda:3", "cuda:3"]


def test_a_fine_tuning_inherits_the_settings_of_its_base(quick):
    settings = {"batch_size": 6, "learning_rate": 1e-5, "mixed_precision": "bf16", "scenes_at_once": 4}
    base = quick("base", **settings).folder
    tuned = quick("tuned", base=base, batch_size=None).details
    assert {name: tuned[name] for name in settings} == settings
    other = quick(
        "other", base=base, batch_size=None, recipe="navtrain", mixed_precision="no", steps=1
    ).details
    assert [other[name] for name in settings] == [160, 1e-4, "no", 4]


def test_a_finished_planner_is_not_trained_again(quick, tmp_path):
    first, calls = quick("planner"), []
    again = quick("planner", cache=tmp_path / "new", on_progress=lambda *call: calls.append(call))
    assert again == first and not calls and not (tmp_path / "new").exists()


def test_progress_only_rises_and_reaches_its_total(quick):
    calls = []
    quick("planner", imitation_only=True, on_progress=lambda *call: calls.append(call))
    shares = [done / total for done, total in calls]
    assert shares == sorted(set(shares)) and shares[-1] == 1


def test_a_killed_training_resumes_to_the_same_bits(quick, root, clips, tmp_path):
    clips.to_parquet(tmp_path / "clips.parquet")
    paths = root, tmp_path / "clips.parquet", tmp_path / "killed", tmp_path / "cache"
    assert (
        subprocess.run([sys.executable, "-c", KILLED_AFTER_TWO_STEPS, *paths]).returncode == -signal.SIGKILL
    )
    with pytest.raises(InputError, match="no finished planner"):
        Planner.read(tmp_path / "killed")
    left = []
    resumed = quick("killed", on_progress=lambda done, total: left.append(total - done))
    assert 3 not in left and 2 not in left and left[-2:] == [1, 0]
    assert weights(resumed) == weights(quick("whole"))
    assert {path.name for path in resumed.folder.glob("[!.]*")} == {"planner.json", resumed.weights.name}


def test_other_settings_neither_resume_a_checkpoint_nor_destroy_the_planner(quick):
    first = quick("planner")
    kept = weights(first)
    with pytest.raises(KeyboardInterrupt):
        quick("planner", seed=1, checkpoint_seconds=0, on_progress=interrupt)
    assert list(first.folder.glob("checkpoint-*"))
    assert Planner.read(first.folder) == first and weights(first) == kept
    assert weights(quick("planner", seed=2)) == weights(quick("fresh", seed=2))
    assert len(list(first.folder.glob("*.safetensors"))) == 1


def test_a_changed_log_is_trained_on_again(quick, root):
    before = weights(quick("planner"))
    write_log(root, log_frames(24, log_name="a", speed=3.0), "trainval")
    assert weights(quick("planner")) != before


@pytest.mark.parametrize("option", [{"learning_rate": "1e-4"}, {"steps": 2.5}, {"vocabulary": 0}])
def test_mistyped_settings_are_refused(quick, option):
    with pytest.raises(InputError, match="a number above 0"):
        quick("planner", **option)


def test_numpy_values_and_an_open_dataset_give_the_same_planner(quick, root, clips, tmp_path):
    options = {"seed": 1, "steps": 4, "batch_size": 8, "vocabulary": 60, "image_size": (64, 32)}
    plain = quick("plain", **options)
    from_numpy = {name: np.array(value)[()] for name, value in options.items()}
    other = Planner.read(train(open_dataset(root), clips, tmp_path / "numpy", **from_numpy))
    assert (other.fingerprint, weights(other)) == (plain.fingerprint, weights(plain))


@pytest.mark.parametrize("option", [{"base": object()}, {"inputs": 3}, {"seed": -1}, {"image_size": 64}])
def test_an_option_of_the_wrong_kind_is_named(quick, option):
    with pytest.raises(InputError, match=f"`{next(iter(option))}=`"):
        quick("planner", **option)


def test_a_damaged_checkpoint_is_named(quick, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        quick("planner", checkpoint_seconds=0, on_progress=interrupt)
    (checkpoint,) = (tmp_path / "planner").glob("checkpoint-*")
    tensors = {name: value.clone() for name, value in load_file(checkpoint).items()}
    save_file(tensors, checkpoint, {"step": "two"})
    with pytest.raises(InputError, match="is damaged"):
        quick("planner")


def test_one_job_at_a_time_writes_a_planner(quick, tmp_path):
    (tmp_path / "planner").mkdir()
    with held_by_another_job(tmp_path / "planner"), pytest.raises(InputError, match="Another job"):
        quick("planner")


def test_fine_tuning_starts_from_the_base_and_keeps_its_shape(quick, clips):
    base = quick("base", clips[:1], inputs="image,lanes", imitation_only=True)
    tuned = quick("tuned", base=base.folder, vocabulary=60, seed=1, learning_rate=1e-5)
    before, after = load_file(base.weights), load_file(tuned.weights)
    assert tuned.architecture == base.architecture and tuned.imitation_only
    assert torch.equal(before["vocabulary"], after["vocabulary"])
    assert 0 < max((after[name] - before[name]).abs().max() for name in before) < 1e-3


def test_the_default_length_follows_the_data_above_a_floor(quick):
    base = quick("base", batch_size=32)
    assert [count_fine_tuning_steps(base, 1_300, scenes, {}) for scenes in (40, 5_200)] == [300, 1_625]
    assert count_fine_tuning_steps(base, 1_300, 5_200, {"batch_size": 64, "cache": "any"}) == 813
    assert count_fine_tuning_steps(base, 1_300, 5_200, {"steps": 7}) == 7
    assert count_fine_tuning_steps(base, 1_260, 1_600, {"recipe": "navtrain"}) == 600
    assert [TrainingConfig().count_steps(1_300, scenes) for scenes in (40, 5_200)] == [900, 1_625]


def test_the_papers_recipes_count_its_epochs(quick):
    assert TrainingConfig(recipe="openscene").count_steps(1_000, 3_200) == 40 * 10
    added, navtrain = {0: 60, 800: 60, 1_600: 50, 2_400: 45}, TrainingConfig(recipe="navtrain")
    assert {clips: navtrain.count_steps(460 + clips, 160) for clips in added} == added
    assert quick("planner", steps=None, epochs=2, batch_size=13).steps == 2 * 39 // 13


def test_two_processes_learn_what_one_does(quick, root, clips, tmp_path):
    """An odd batch of two micro-batches a process, and a cache that both fill at once."""
    clips.to_parquet(tmp_path / "clips.parquet")
    # Left to itself, the first process would listen on every interface.
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = torch.distributed.TCPStore("127.0.0.1", port, is_master=True, master_listen_fd=listener.detach())
    group = {"MASTER_ADDR": store.host, "MASTER_PORT": str(port), "TORCHELASTIC_USE_AGENT_STORE": "True"}
    group |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    command = [sys.executable, "-m", "drivemosaic", "train", root, "--clips", tmp_path / "clips.parquet"]
    command += ["-o", tmp_path / "two", "--cache", tmp_path / "both"]
    command += ["--steps", "3", "--batch-size", "67", "--vocabulary", "60"]
    environment = os.environ | group | {"OMP_NUM_THREADS": "1", "ACCELERATE_USE_CPU": "1"}
    processes = [
        subprocess.Popen(
            command, env=environment | {"RANK": rank, "LOCAL_RANK": rank}, stdout=subprocess.PIPE
        )
        for rank in "01"
    ]
    try:
        printed = [process.communicate(timeout=300)[0].decode() for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0]
    assert ["3 steps on 39 scenes of 3 clips" in text for text in printed] == [True, False]

    one, two = quick("one", steps=3, batch_size=67, scenes_at_once=67), Planner.read(tmp_path / "two")
    assert two.details["last_loss"] == pytest.approx(one.details["last_loss"], rel=1e-4)
    alone, together = (load_file(each.weights)["embed_status.weight"] for each in (one, two))
    np.testing.assert_allclose(together, alone, atol=1e-4)


def test_mixed_precision_trains_nearly_alike_in_one_process(quick):
    full, half = quick("full").details, quick("half", mixed_precision="bf16").details
    assert half["mixed_precision"] == "bf16" and half["last_loss"] != full["last_loss"]
    assert half["last_loss"] == pytest.approx(full["last_loss"], rel=0.05)


def test_fp16_learns_and_resumes_with_its_loss_scale(quick):
    """The first steps overflow, and only lower the scale."""
    options = {"mixed_precision": "fp16", "steps": 12}
    whole, untrained = quick("whole", **options), quick("untrained", learning_rate=1e-9, **options)
    assert whole.details["last_loss"] < 0.95 * untrained.details["last_loss"]
    with pytest.raises(KeyboardInterrupt):
        quick("resumed", checkpoint_seconds=0, on_progress=interrupt, **options)
    assert weights(quick("resumed", **options)) == weights(whole)


def test_a_passing_read_error_leaves_no_scene_out(quick, monkeypatch):
    def fail_once(path):
        monkeypatch.undo()
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(Image, "open", fail_once)
    with pytest.raises(OSError, match=r"\.jpg: Input/output error"):
        quick("planner", inputs="image")
    assert quick("planner", inputs="image").details["scenes"] == 39


def test_a_passing_read_error_is_not_kept_as_a_score(quick, root, tmp_path, monkeypatch):
    def fail(path):
        raise InputError(f"Cannot read the map {path}: disk I/O error.")

    planner = quick("planner").folder
    assert score_planner(root, planner, cache=tmp_path / "cache")["valid"].all()
    monkeypatch.setattr(scenes, "read_map", fail)
    with pytest.raises(OSError, match="disk I/O error"):
        score_planner(root, planner, cache=tmp_path / "cache")


def test_a_training_that_diverges_leaves_no_planner(quick, tmp_path):
    with pytest.raises(TrainingError, match=r"The loss is .* lower learning rate"):
        quick("planner", steps=9, learning_rate=1e30)
    assert not (tmp_path / "planner").exists()
