"""The network, its losses and its choice, against GTRS's description, and the `paper` preset end to end."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from openscene_roots import log_frames, straight_plan, straight_road, write_log
from safetensors.torch import load_file

from drivemosaic.common.errors import InputError
from drivemosaic.drives.clips import clips as list_clips
from drivemosaic.training.data import inputs
from drivemosaic.training.data.samples import RULES
from drivemosaic.training.evaluate import score_planner
from drivemosaic.training.model.hydra import HydraMDP, PlannerOutput, choose, entropy, training_loss
from drivemosaic.training.model.spatial import QUERY_POSES, SpatialAttention, arrange_poses
from drivemosaic.training.model.vovnet import VoVNet
from drivemosaic.training.planner import Planner
from drivemosaic.training.presets import PRESETS
from drivemosaic.training.train import train
from drivemosaic.training.vocabulary import cluster_futures


def test_the_backbone_has_the_published_size_and_names():
    with torch.device("meta"):
        backbone = VoVNet()
        assert backbone(torch.empty(1, 3, 512, 2048)).shape == (1, 1024, 16, 64)
    assert round(sum(each.numel() for each in backbone.parameters()) / 1e6, 1) == 69.5
    assert {
        "stem.stem_1/conv.weight",
        "stage3.OSA3_2.layers.0.OSA3_2_0/norm.bias",
        "stage3.OSA3_2.concat.OSA3_2_concat/conv.weight",
        "stage3.OSA3_2.ese.fc.weight",
    } <= set(backbone.state_dict())


def test_the_paper_preset_has_consistent_shapes_at_full_size():
    paper = PRESETS["paper"]
    with torch.device("meta"):
        model = HydraMDP(paper.architecture, torch.empty(paper.vocabulary_size, 40, 3))
        output = model({"cameras": torch.empty(2, 512, 2048, 3), "status": torch.empty(2, 8)})
    assert [tuple(each.shape) for each in output] == [(2, 16_384), (2, 7, 16_384), (2, 256)]


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_one_step_of_the_paper_preset_from_dd3d_weights(tmp_path):
    root, frames = tmp_path / "drives", log_frames(12)
    frames[3]["cams"] |= dict.fromkeys(("CAM_L0", "CAM_R0"), frames[3]["cams"]["CAM_F0"])
    straight_road().write(root)
    write_log(root, frames, "trainval", images=[3])
    given = {f"img_backbone.{name}": value for name, value in VoVNet().state_dict().items()}
    given["img_backbone.stem.stem_1/norm.running_mean"] += 0.5
    torch.save({"state_dict": given | {"head.weight": torch.ones(1)}}, tmp_path / "dd3d.pth")

    reduced = {"image_size": (128, 32), "vocabulary": 16, "batch_size": 1, "steps": 1}
    options = {"preset": "paper", "backbone_weights": tmp_path / "dd3d.pth"} | reduced
    planner = Planner.read(train(root, list_clips(root), tmp_path / "planner", **options))
    trained = load_file(planner.weights)
    change = {
        name: (trained[name.replace("img_", "encoders.cameras.")] - value).abs().max().item()
        for name, value in given.items()
    }
    # Adam's first step moves a weight by the learning rate.
    assert change["img_backbone.stem.stem_1/conv.weight"] == pytest.approx(1e-4, rel=0.01)
    assert not any(moved for name, moved in change.items() if "running" in name)
    (row,) = score_planner(root, planner.folder).itertuples()
    assert row.valid and len(row.features) == 256


def test_an_untrained_backbone_is_warned_of(quick, root, caplog, monkeypatch):
    frames = log_frames(24, log_name="a")
    frames[3]["cams"] |= dict.fromkeys(("CAM_L0", "CAM_R0"), frames[3]["cams"]["CAM_F0"])
    write_log(root, frames, "trainval")
    monkeypatch.setattr("drivemosaic.training.model.layers.VoVNet", lambda: torch.nn.Conv2d(3, 1024, 32, 32))
    quick("planner", inputs="cameras", image_size=(64, 32), steps=1, batch_size=1)
    assert "backbone starts untrained" in caplog.text and "Left out 38 scenes of 39" in caplog.text


def test_backbone_files_run_no_code_and_must_match(tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    with torch.device("meta"):
        backbone = VoVNet()
    (tmp_path / "code.pth").write_bytes(pickle.dumps(Touch(), protocol=2))
    with pytest.raises(InputError, match="more than tensors"):
        backbone.load_dd3d(tmp_path / "code.pth")
    assert not (tmp_path / "ran").exists()
    torch.save({"conv1.weight": torch.ones(1)}, tmp_path / "other.pth")
    with pytest.raises(InputError, match="not a VoVNetV2-99"):
        backbone.load_dd3d(tmp_path / "other.pth")


@pytest.mark.parametrize("seen", [("boxes", "lanes"), ()])
def test_a_compact_model_scores_sampled_candidates_as_it_does_all(seen):
    torch.manual_seed(0)
    model = HydraMDP(replace(PRESETS["small"].architecture, inputs=seen), torch.randn(20, 40, 3))
    scenes = {"boxes": torch.rand(2, *inputs.BOXES_SHAPE), "lanes": torch.rand(2, *inputs.LANES_SHAPE)}
    scenes["status"], sampled = torch.randn(2, 8), torch.tensor([[3, 7], [19, 0]])
    whole, part = model(scenes), model(scenes | {"candidates": sampled})
    torch.testing.assert_close(part.imitation, whole.imitation.gather(1, sampled))


@pytest.mark.parametrize("count", [None, 1, 19])
def test_spatial_attention_and_its_gradients_follow_the_formula(count):
    torch.manual_seed(0)
    attention, vocabulary, rows = SpatialAttention(8), 2 * torch.randn(70, 40, 3), 2 * torch.randn(3, 9, 5)
    rows[..., 0] = torch.arange(9) < torch.tensor([[9], [4], [0]])
    rows[0, 0, 1] = 150.0
    tokens, sampled = torch.randn(3, 9, 8, requires_grad=True), count and torch.randint(70, (3, count))

    poses = (vocabulary[sampled] if count else vocabulary[None])[:, :, QUERY_POSES, None]
    places = rows[:, None, None, :, 1:3] + torch.arange(1, 5)[:, None, None] * rows[:, None, None, :, 3:5]
    turned = torch.view_as_complex(places - poses[..., :2]) * torch.exp(-1j * poses[..., 2])
    offsets = torch.view_as_real(turned)  # scene, candidate, head, row, ahead and left
    kernel = (-0.5 * (offsets / attention.log_bandwidth.exp()[:, None]).square().sum(-1)).exp()
    kernel = (kernel * rows[:, None, None, :, 0])[..., None]
    values = attention.value(tokens).view(3, 1, 9, 4, 4).transpose(2, 3)
    parts = torch.cat([kernel, kernel * offsets / torch.tensor([5, 1]), kernel * values], dim=-1)
    expected = attention.out((parts.sum(3) / (kernel.sum(3) + 0.02)).flatten(2))

    found = attention(arrange_poses(vocabulary, sampled), rows, tokens)
    torch.testing.assert_close(found, expected, atol=2e-5, rtol=1e-4)
    leaves, direction = [tokens, *attention.parameters()], torch.randn_like(found)
    gradients = (torch.autograd.grad(each, leaves, direction) for each in (found, expected))
    torch.testing.assert_close(*gradients, atol=2e-4, rtol=1e-4)


def test_the_loss_is_imitation_plus_weighted_rules():
    batch, logits = {"distances": torch.tensor([[0.0, 0.5]])}, torch.tensor([[0.75, 0.25]]).log()
    near = 1 / (1 + math.exp(-1))
    imitation = -near * math.log(0.75) - (1 - near) * math.log(0.25)
    sure = torch.full((1, len(RULES), 2), 50.0)
    assert training_loss(PlannerOutput(logits, sure, None), batch) == pytest.approx(imitation)
    weights = {
        "no_at": 3,
        "drivable": 3,
        "time_to": 4,
        "ego_progress": 2,
        "driving": 1,
        "lane": 2,
        "traffic": 3,
    }
    batch["labels"] = torch.full((1, 2, 2), 255, dtype=torch.uint8)
    for start, weight in weights.items():
        unsure = sure * torch.tensor([not rule.startswith(start) for rule in RULES])[:, None]
        loss = training_loss(PlannerOutput(logits, unsure, None), batch)
        assert loss == pytest.approx(imitation + weight * math.log(2))


def test_the_choice_follows_the_published_formula():
    torch.manual_seed(0)
    output = PlannerOutput(5 * torch.randn(200, 50), 3 * torch.randn(200, len(RULES), 50), None)
    rule = dict(zip(RULES, output.rules.sigmoid().unbind(1), strict=True))
    mixed = 7 * rule["time_to_collision_within_bound"] + 7 * rule["ego_progress"] + 3 * rule["lane_keeping"]
    score = (
        output.imitation.softmax(1) ** 0.03
        * (rule["traffic_light_compliance"] * rule["no_at_fault_collisions"]) ** 0.1
        * rule["drivable_area_compliance"] ** 0.9
        * rule["driving_direction_compliance"] ** 0.2
        * mixed**6
    )
    assert torch.equal(choose(output, imitation_only=False), score.argmax(1))
    assert torch.equal(choose(output, imitation_only=True), output.imitation.argmax(1))
    assert entropy(PlannerOutput(torch.zeros(1, 50), None, None)) == pytest.approx(math.log(50))


def test_a_vocabulary_turns_both_ways_and_points_where_it_goes():
    turned = np.outer([0.1, 0.2, 0.3], np.arange(1, 9) / 2)
    left_turns = np.stack([20 * np.sin(turned), 20 * (1 - np.cos(turned)), turned], axis=-1)
    vocabulary = cluster_futures(left_turns, 30)
    assert (
        vocabulary.shape == (30, 40, 3) and vocabulary[:, -1, 2].min() < -1 < 1 < vocabulary[:, -1, 2].max()
    )
    dx, dy, _ = np.diff(vocabulary, axis=1).transpose(2, 0, 1)
    np.testing.assert_allclose(
        np.arctan2(dy, dx), (vocabulary[:, 1:, 2] + vocabulary[:, :-1, 2]) / 2, atol=0.06
    )


def test_too_few_futures_give_a_smaller_vocabulary(caplog):
    vocabulary = cluster_futures(np.array([straight_plan(10)] * 50), 512)
    assert "only 4 distinct" in caplog.text
    np.testing.assert_allclose(vocabulary[2], straight_plan(10, poses=40), atol=1e-4)
