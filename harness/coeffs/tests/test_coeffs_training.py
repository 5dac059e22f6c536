"""Single triples, kinds of layer, checkpoints, unfused rounding, and the figure."""

import csv
import json
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pytest
from support import (
    DATA,
    QUINTIC,
    SIMPLE,
    bf16,
    check,
    gaussian,
    muonbench,
    needs_simulated_gpu,
    newton_schulz,
    read_safetensors,
    write_safetensors,
)
from test_coeffs_matrices import found, is_sound

MOMENTUM = DATA / "momentum.safetensors"
SVG = {"": "http://www.w3.org/2000/svg"}


def with_spectrum(values, cols, seed):
    left = np.linalg.qr(gaussian(len(values), len(values), seed=seed))[0]
    right = np.linalg.qr(gaussian(cols, len(values), seed=seed + 100))[0]
    return ((left * values) @ right.T).astype(np.float32)


def polar_error(g, result):
    u, _, vt = np.linalg.svd(g.astype(np.float64), full_matrices=False)
    return np.linalg.norm(result - u @ vt) / min(g.shape) ** 0.5


@pytest.fixture
def layers():
    """Four layers of four kinds, of which q has by far the widest spectrum."""
    decades = {"q": 4, "fc1": 1, "fc2": 1.3, "v": 1.6}
    tensors = {
        f"h.{layer}.{kind}": with_spectrum(np.logspace(0, -span - layer / 9, 48), 64, seed=layer)
        for layer in range(4)
        for kind, span in decades.items()
    }
    write_safetensors("layers.st", tensors)
    return tensors


def by_kind(choice):
    return {row["kind"]: row["polar_error"] for row in choice["by_kind"]}


@pytest.mark.parametrize("words", ["--steps 5", "--steps 3", "--steps 7 --degree cubic"])
def test_a_single_triple_is_stable_at_any_step_count_and_beats_its_rival(layers, words):
    rival = "cubic" if "cubic" in words else "simple"
    fit = found(f"fit --single --input layers.st --out one.json --only --coeffs {rival} {words}")
    (row,) = json.loads(Path("one.json").read_text())
    rows = [row] * fit["fitted"]["steps"]
    ours = np.mean([polar_error(g, newton_schulz(g, rows)) for g in layers.values()])
    assert ours == pytest.approx(fit["fitted"]["polar_error"], rel=1e-3)
    assert fit["held_out"]["polar_error"] < 0.97 * fit["best_rival"]["polar_error"]
    shown = found("show one.json --steps 40")
    assert shown["warnings"] == [] and shown["margin"] >= 0.02 and shown["range"][1] <= 1.25


def test_a_ranking_can_keep_to_what_a_library_takes():
    def entrants(words):
        choices = found(f"rank --shape 16x24 --steps 5,9 {words}")["choices"]
        return {(c["coeffs"], c["steps"], c["normalize"]) for c in choices}

    # deepseekv4 repeats one triple until its ninth step.
    names = ("simple", "cubic", "classical_quintic")
    singles = {(name, steps, "frobenius") for name in names for steps in (5, 9)}
    singles.add(("deepseekv4", 5, "frobenius"))
    assert entrants("--single") == singles
    norms = "--normalize frobenius,aol,none"
    assert entrants(f"--library torch {norms}") == entrants(norms)
    assert entrants(f"--library nvidia {norms}") == entrants("--normalize frobenius")
    assert entrants(f"--library optax {norms}") == entrants("--normalize frobenius,aol")
    said = muonbench("coeffs rank --shape 8 --single --coeffs", "[(2,-1,0),(1.5,-.5,0)]").err
    assert "left out custom" in said


def test_gains_are_over_each_librarys_default_even_if_that_is_not_ranked(layers):
    ranking = found("rank --input layers.st --steps 7 --only --coeffs polar_express")
    (choice,) = ranking["choices"]
    for name, rows in (("simple", SIMPLE), ("quintic", QUINTIC)):
        usual = np.mean([polar_error(g, newton_schulz(g, rows)) for g in layers.values()])
        gain = 1 - choice["polar_error"] / usual
        assert choice[f"gain_over_{name}"] == pytest.approx(gain, rel=1e-3)
    marks = {c["coeffs"]: c["default_of"] for c in ranking["defaults"]}
    assert marks == {"simple": ["torch", "optax"], "quintic": ["nvidia"]}
    printed = muonbench("coeffs rank --input layers.st --steps 5 --library nvidia").out
    row = next(line for line in printed.splitlines() if "default of nvidia" in line)
    assert "quintic" in row and "+0.0%" in row and "vs simple" not in printed


def test_a_set_with_no_margin_between_its_steps_is_tried_at_the_samples_shape():
    def cans(shape):
        words = f"coeffs rank --shape {shape} --dtype bf16 --steps 5 --only --coeffs cans,simple"
        choices = json.loads(muonbench(f"{words} --json -").out)["choices"]
        return next(choice for choice in choices if choice["coeffs"] == "cans")

    assert "test matrices of 32x96 blow up" in cans("32x96")["reason"]
    assert cans("128x512")["warnings"] == ["no_margin"]


@pytest.fixture
def checkpoints(layers):
    """Of one model, each in two shards. Late in the run its spectra are narrower."""
    late = {name: with_spectrum(np.logspace(0, -1, 48), 64, seed=9) for name in layers}
    for folder, tensors in (("early", layers), ("late", late)):
        Path(folder).mkdir()
        for shard, names in enumerate((list(layers)[:8], list(layers)[8:])):
            write_safetensors(f"{folder}/{shard}.st", {name: tensors[name] for name in names})
    return "early/0.st,early/1.st", "late/0.st,late/1.st"


def test_checkpoints_are_side_by_side_and_shards_are_one(checkpoints):
    words = "rank --dtype bf16 --steps 5 --check 5 --only --coeffs simple --input"
    both = found(f"{words} {','.join(checkpoints)} --csv r.csv --svg f.svg")
    assert both["checkpoints"] == ["early/0.st", "late/0.st"]
    rows = list(csv.DictReader(Path("r.csv").read_text().splitlines()))
    for files, row, column in zip(checkpoints, rows, both["choices"][0]["by_checkpoint"]):
        (alone,) = found(f"{words} {files}")["choices"]
        assert float(row["polar_error"]) == column["polar_error"] == alone["polar_error"]
        assert float(row["flops"]) == both["choices"][0]["flops"] == alone["flops"]
        assert f"{row['checkpoint']}</text>" in Path("f.svg").read_text()
    assert len(rows) == 2 and rows[0]["polar_error"] != rows[1]["polar_error"]


def test_a_layer_is_held_out_of_every_checkpoint_at_once():
    tensors = {"a": with_spectrum(np.logspace(0, -3, 24), 32, seed=0), "b": gaussian(24, 32)}
    for name in ("1.st", "2.st"):
        write_safetensors(name, tensors)
    once, twice = (found(f"fit --steps 3 --input {files}") for files in ("1.st", "1.st,2.st"))
    assert twice["folds"] == 2
    for column in twice["held_out"]["by_checkpoint"]:
        assert column["polar_error"] == pytest.approx(once["held_out"]["polar_error"], rel=0.02)


def test_null_singular_values_are_mentioned_only_where_there_are_some():
    words = "coeffs fit --shape 16x24 --steps 3 --svg f.svg --input"
    printed = muonbench(f"{words} rank:4").out
    assert "75% of the sample's" in printed and ", without null singular values" in printed
    assert "null singular values" in Path("f.svg").read_text()
    assert "null" not in muonbench(f"{words} gaussian").out + Path("f.svg").read_text()


def test_errors_are_given_by_kind_of_layer(layers):
    ranking = found("rank --input layers.st --steps 5 --only --coeffs simple")
    errors = {name: polar_error(g, newton_schulz(g, SIMPLE)) for name, g in layers.items()}
    expected = {
        f"h.*.{kind}": np.mean([errors[f"h.{layer}.{kind}"] for layer in range(4)])
        for kind in ("q", "fc1", "fc2", "v")
    }
    assert by_kind(ranking["choices"][0]) == pytest.approx(expected, rel=1e-3)
    printed = muonbench("coeffs rank --input layers.st --steps 5 --only --coeffs simple").out
    worst_row = printed.split("kind of layer")[1].splitlines()[1]
    assert worst_row.split() == ["h.*.q", "4", f"{by_kind(ranking['choices'][0])['h.*.q']:.4f}"]


def test_numbered_tensors_are_of_a_kind_by_their_shapes():
    write_safetensors("n.st", {str(i): gaussian(8, 8 + 4 * (i % 2), seed=i) for i in range(4)})
    assert set(by_kind(found("rank --input n.st --steps 5")["choices"][0])) == {"8x8", "8x12"}


def test_a_fit_can_protect_the_worst_kind(layers):
    words = "fit --input layers.st --only --coeffs polar_express_gram"
    outcome = muonbench(f"coeffs {words} --json -")
    plain = json.loads(outcome.out)
    ceiling = by_kind(plain["best_rival"])["h.*.q"]
    assert by_kind(plain["fitted"])["h.*.q"] > ceiling and "--protect worst" in outcome.err
    protected = found(f"{words} --protect worst")
    assert protected["protected_kinds"] == ["h.*.q"]
    assert by_kind(protected["fitted"])["h.*.q"] <= ceiling
    assert protected["fitted"]["polar_error"] < protected["best_rival"]["polar_error"]
    assert found(f"{words} --protect *.q")["coefficients"] == protected["coefficients"]


def test_a_kind_that_could_not_be_protected_is_named(layers):
    outcome = muonbench("coeffs fit --input layers.st --degree cubic --protect worst")
    assert outcome.code == 0 and "could not protect h.*.q" in outcome.err
    assert "not protected" in outcome.out


def test_unfused_arithmetic_rounds_every_operation():
    def unfused(g, rows):
        x = bf16(g / np.linalg.norm(g))
        for a, b, c in np.float32(rows):
            gram = bf16(x @ x.T)
            x = bf16(bf16(a * x) + bf16(bf16(bf16(b * gram) + bf16(c * bf16(gram @ gram))) @ x))
        return x

    g = with_spectrum(np.logspace(0, -2, 96), 256, seed=0)
    np.save("g.npy", g)
    words = "rank --input g.npy --dtype bf16 --steps 8 --only --coeffs polar_express"
    (fused,), (ours,) = (
        found(f"{words} --arithmetic {a}")["choices"] for a in ("fused", "unfused")
    )
    expected = polar_error(g, unfused(g, found("show polar_express")["coefficients"]))
    assert ours["polar_error"] == pytest.approx(expected, rel=0.03)
    assert ours["estimated_polar_error"] == pytest.approx(expected, rel=0.15)
    assert ours["polar_error"] > 1.3 * fused["polar_error"]


def test_a_fit_for_unfused_arithmetic_does_better_in_it():
    words = f"--input {MOMENTUM} --dtype bf16 --steps 7 --only --coeffs"
    for arithmetic in ("fused", "unfused"):
        found(f"fit {words} simple --arithmetic {arithmetic} --out {arithmetic}.json")
    ranking = found(f"rank {words} fused.json,unfused.json --arithmetic unfused")
    assert [choice["coeffs"] for choice in ranking["choices"]] == ["unfused.json", "fused.json"]


def test_what_is_partly_estimated_is_marked_and_never_under_its_method_error(layers):
    words = "coeffs rank --input layers.st --dtype bf16 --check 4 --max-polar-error 0.6"
    printed = muonbench(words).out
    rows = [line.split() for line in printed.splitlines() if "ran on 4" in line]
    assert rows and all(sum(word[0] == "~" for word in row) == 2 for row in rows)
    assert "polar error (~" in printed and "partly estimated" in printed
    for choice in json.loads(muonbench(f"{words} --json -").out)["choices"]:
        assert choice["is_estimate"]
        if not choice["measured"]:
            assert choice["polar_error"] >= choice["method_error"]


def test_a_limit_says_when_it_holds_for_the_sample_alone(layers):
    words = "coeffs rank --input layers.st --max-polar-error 0.6"
    last = muonbench(f"{words} --sample 4").out.splitlines()[-1]
    assert "the worst in the sample, and the other 12 matrices" in last and "--check 16" in last
    assert muonbench(words).out.splitlines()[-1].startswith("Recommended")


def test_a_16_bit_file_gets_a_warning_with_the_share_that_is_cut():
    write_safetensors("half.st", read_safetensors(MOMENTUM), as_bf16=True)
    outcome = muonbench("coeffs rank --input half.st --steps 5 --json -")
    half, full = json.loads(outcome.out), found("rank --steps 5 --input", MOMENTUM)
    lost = sum(a["rank"] - b["rank"] for a, b in zip(full["sample"], half["sample"])) / 512
    assert lost > 0.03 and half["singular_values_cut"] == pytest.approx(lost, abs=0.01)
    assert f"warning: {100 * half['singular_values_cut']:.2g}% of the singular" in outcome.err
    assert full["singular_values_cut"] == 0


def test_a_fitted_set_past_its_steps_is_said_to_cycle():
    found("fit --only --coeffs simple --out fitted.json --input", MOMENTUM)
    words = "--coeffs fitted.json --steps 7 --shape 32x64"
    (case,) = check(words).cases
    (choice,) = found(f"rank --only {words}", code=1)["choices"]
    for message in (
        case["reason"],
        choice["reason"],
        *found("show fitted.json --steps 7")["advice"],
    ):
        assert "cycling" in message and "--extend repeat_last" in message
    assert check(f"{words} --extend repeat_last").statuses == ["pass"]


def curves_in(path):
    """Each set's line in the error panel, as lists of points."""
    groups = ET.parse(path).findall(".//g[title]", SVG)
    return {
        group.find("title", SVG).text: [
            tuple(map(float, point[1:].split(",")))
            for point in group.find("path", SVG).get("d").split()
        ]
        for group in groups
    }


def test_the_figure_draws_the_rankings_errors_on_a_log_scale(layers):
    ranking = found("rank --input layers.st --dtype bf16 --svg f.svg --html f.html")
    curves = curves_in("f.svg")
    assert {choice["coeffs"] for choice in ranking["best"]} | {"simple"} <= set(curves)
    assert "anvil" not in curves
    drawn = [c for c in ranking["choices"] if c["coeffs"] in curves and is_sound(c)]
    drawn.sort(key=lambda c: (list(curves).index(c["coeffs"]), c["steps"]))
    x, y = np.concatenate(list(curves.values())).T
    assert np.corrcoef(x, [c["steps"] for c in drawn])[0, 1] > 0.99999
    assert np.corrcoef(y, np.log([c["polar_error"] for c in drawn]))[0, 1] < -0.99999
    assert len(ET.parse("f.svg").findall(".//polygon", SVG)) == len(curves)
    page = Path("f.html").read_text()
    assert Path("f.svg").read_text() in page and "Recommended in bf16" in page


def test_a_set_has_one_colour_in_every_row_of_the_figure(layers):
    found("rank --input layers.st --dtype fp32,bf16 --svg f.svg")
    groups = ET.parse("f.svg").findall(".//g[title]", SVG)
    pairs = {
        (group.find("title", SVG).text, group.find("path", SVG).get("stroke")) for group in groups
    }
    assert len(dict(pairs)) == len(set(dict(pairs).values())) == len(pairs) < len(groups)


def test_the_figure_of_a_fit_follows_each_step(layers):
    found("fit --input layers.st --steps 4 --svg f.svg")
    assert len(curves_in("f.svg")["fitted"]) == 4 and "held_out" not in curves_in("f.svg")


@pytest.mark.parametrize(
    "words",
    [
        "--steps 0",
        "--steps 200 --only --coeffs cubic",
        "--steps 1:14 --only --coeffs polar_express",
        "--steps 4 --dtype fp32,fp16 --normalize none,aol --input rank:1",
    ],
)
def test_any_ranking_has_a_figure_whose_places_are_numbers(words):
    assert muonbench(f"coeffs rank --shape 8x12 --svg f.svg {words}").code in (0, 1)
    places = [value for part in ET.parse("f.svg").iter() for value in part.attrib.values()]
    assert curves_in("f.svg") and not any("nan" in p or "inf" in p for p in places)


@needs_simulated_gpu
def test_unfused_arithmetic_runs_on_a_gpu_too():
    words = "rank --shape 20x36 --dtype bf16 --steps 7 --only --coeffs polar_express"
    on_cpu, on_gpu = (
        found(f"{words} --arithmetic unfused --device {device}")["best"][0]["polar_error"]
        for device in ("cpu", "cuda-sim")
    )
    assert on_gpu == pytest.approx(on_cpu, rel=0.1)
    assert on_gpu > 1.3 * found(words)["best"][0]["polar_error"]


def test_names_stay_text_in_the_figure_and_what_blows_up_is_left_off():
    name = "<script>é&.json"
    Path(name).write_text("[[1.5, -0.5, 0]]")
    Path("wild.json").write_text("[[4, -4, 2]]")
    write_safetensors("t.st", {"<script>a": gaussian(8, 8), "b": gaussian(8, 8, seed=1)})
    found(f"rank --input t.st --only --coeffs {name},wild.json --svg f.svg --html f.html")
    assert list(curves_in("f.svg")) == [name] and "<script" not in Path("f.html").read_text()
    found("rank --input t.st --only --coeffs wild.json --svg f.svg", code=1)
    assert curves_in("f.svg") == {} and "No set is stable" in Path("f.svg").read_text()
