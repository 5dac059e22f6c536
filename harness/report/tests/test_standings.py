"""Joined reports say which machine is faster, by how much, and why."""

import json
from pathlib import Path

import pytest
from made_reports import GPU, OTHER_CPU, STORED, case, rated, save, untimed
from support import muonbench


def way(variant, ms, impl="builtin", device="cpu", ran=None, **fields):
    name = f"64x256/fp32/quintic/5/{variant}/frobenius/gaussian"
    name += "" if impl == "builtin" else f"/impl={impl}"
    return rated(name, ms, variant=ran or variant, impl=impl, device=device, **fields)


def joined(first, second, flags="--label a,b", devices=(GPU,)):
    save("a.json", first)
    save("b.json", second, devices=list(devices))
    return muonbench(f"report a.json b.json {flags}")


def lines_of(outcome):
    table = outcome.out[outcome.out.index("\ncase ") :].split("\n\n")[0]
    return [line.split() for line in table.splitlines()[2:]]


def test_the_lead_is_the_geometric_mean_and_the_shares_explain_it():
    slow = [rated("x", 20, 0.8, 1), rated("y", 80, 0.8, 1), rated("alone", 1e6)]
    fast = [rated(name, 10, 0.4, 8, device="cuda") for name in "xy"]
    slow[0]["ceiling"]["spread"] = 0.12
    outcome = joined(slow, fast, "--label a,b --markdown r.md")
    for text in (outcome.out, Path("r.md").read_text()):
        assert "b is 4.00 times as fast as a" in text and "from 2.00 to 8.00" in text
        assert (
            "a is nearer its ceiling" in text and "b reaches 40% of its ceiling, and a 80%" in text
        )
        assert "The ceiling of b is 8.00 times as high" in text and "Left out: 1 case" in text
        assert "a ceiling differed by up to 12%" in text
    assert lines_of(outcome)[0] == ["newton_schulz", "x", "2.00", "10.0", "40%", "20.0", "80%"]


def test_a_wrong_result_wins_nothing():
    wrong = case("y", 0.001, status="fail")
    outcome = joined([rated("x", 10), rated("y", 10)], [rated("x", 20), wrong])
    assert "a is 2.00 times as fast as b" in outcome.out and lines_of(outcome)[1][-1] == "fail"
    assert "cannot be compared" in joined([rated("x", 1)], [untimed("x", "error")]).out
    assert "cannot be compared" in joined([rated("x", 1)], [rated("y", 1)]).out


def test_a_lead_within_the_noise_of_two_runs_is_none():
    assert "about equally fast" in joined([rated("x", 10)], [rated("x", 10.2)]).out


def test_the_same_variants_meet_one_by_one_and_auto_is_named_where_it_differs():
    first = [way("standard", 10), way("auto", 5, ran="gram")]
    second = [way("standard", 30), way("auto", 20, ran="symmetric")]
    auto, standard = lines_of(joined(first, second))
    assert auto[3:] == ["auto", "4.00", "5.00", "50%", "gram", "20.0", "50%", "symmetric"]
    assert standard[3:] == ["standard", "3.00", "10.0", "50%", "30.0", "50%"]


def test_auto_is_named_where_it_differs_between_lines():
    rows = [way("auto", 5, ran="gram"), way("auto", 9, ran="symmetric")]
    rows[1]["id"] = rows[1]["id"].replace("fp32", "bf16")
    assert [line[-1] for line in lines_of(joined(rows, rows))] == ["gram", "symmetric"]


def test_different_implementations_meet_with_their_fastest_and_count_the_same_work():
    ours = [way("standard", 10), way("gram", 5, textbook_tflops=1.2)]
    theirs = [way("auto", 15, "pytorch", "torch-xpu", share=None, ceiling=2, textbook_tflops=0.4)]
    (line, _) = lines_of(joined(ours, theirs))
    assert line[3:] == ["3.00", "5.00", "120%", "gram", "15.0", "20%", "pytorch"]


def test_two_devices_of_one_report_are_compared_too():
    rows = [rated("x", 10), rated("x", 2, device="cuda")]
    outcome = muonbench("report", save("a.json", rows, devices=[OTHER_CPU, GPU]))
    assert "cuda is 5.00 times as fast as cpu" in outcome.out


def test_machines_of_one_model_are_named_by_what_differs():
    cpu = STORED["context"]["devices"][0]
    outcome = joined([case("x")], [case("x")], "--json -", [cpu | {"processors": 1}])
    names = [machine["name"] for machine in outcome.report["context"]["machines"]]
    assert names == [f"amd-epyc-{cpu['processors']}-threads", "amd-epyc-1-thread"]


def test_labels_keep_runs_of_one_machine_apart_however_often_they_are_joined():
    for name, label in (("a", "BLAS/old"), ("b", "new")):
        words = f"run --device cpu --shape 32 --max-time 0.02 --json {name}.json --label {label}"
        assert muonbench(words).code == 0
    muonbench("report a.json b.json --json ab.json")
    both = json.loads(Path("ab.json").read_text())
    assert [c["id"].split("=")[-1] for c in both["cases"]] == ["BLAS%2Fold", "new"]
    assert "label" not in both["context"]
    assert muonbench("report ab.json a.json --json -").report["cases"] == both["cases"]
    assert muonbench("report ab.json --label c").code == 2


@pytest.mark.parametrize("labels", ["a", "a,", "a,b,c", "a,\x1b[2J", "a," + "b" * 61])
def test_bad_labels_are_refused(labels):
    save("a.json", [case("x")])
    outcome = muonbench("report a.json a.json --label", labels)
    assert outcome.code == 2 and "--label" in outcome.err and "\x1b" not in outcome.err
