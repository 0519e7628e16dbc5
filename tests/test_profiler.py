"""The profiler: its rows, its sums, its trace, and what it leaves behind."""

import gzip
import json
import threading
from types import SimpleNamespace

import pytest

import tinydnn
import tinydnn.nn.functional as F
from tinydnn import _core
from tinydnn._display.timings import Averages, Kind, Span, spans_of
from tinydnn.profiler import ProfilerActivity, profile, record_function


def counts(prof):
    return {row.key: row.count for row in prof.key_averages()}


def test_rows_count_the_calls_of_forward_and_backward():
    x = tinydnn.ones(4, requires_grad=True)
    x.exp()
    with profile() as prof:
        for _ in range(3):
            x.exp().sum().backward()
    x.exp()
    assert (counts(prof)["exp"], counts(prof)["sum"], counts(prof)["mul"]) == (3, 3, 3)
    for row in prof.key_averages():
        assert 0 < row.cpu_time_min <= row.cpu_time_max <= row.cpu_time_total
        assert row.fused == ""


def test_each_implementation_of_an_op_has_a_row(backend):
    small, large = tinydnn.ones(4, 4), tinydnn.ones(256, 256)
    with profile() as prof:
        small @ small, large @ large
    kinds = {row.implementation.split(":")[0] for row in prof.key_averages() if row.key == "matmul"}
    assert kinds == ({"loop", "onednn"} if tinydnn.backends.onednn.enabled else {"loop"})


@pytest.mark.skipif(not tinydnn.backends.onednn.enabled, reason="only oneDNN packs weights")
def test_reorders_inside_an_op_are_apart_from_those_between_ops():
    x, weight = tinydnn.ones(2, 16, 8, 8), tinydnn.ones(16, 16, 3, 3)
    with profile() as prof:
        F.conv2d(x, weight).numpy()
    assert set(counts(prof)) == {"convolution", "reorder in convolution", "reorder between ops"}
    assert counts(prof)["reorder between ops"] == 1


def test_a_replay_is_a_region_around_kernels_that_name_what_they_fuse():
    x, step = tinydnn.ones(100), tinydnn.compile(lambda x: x.exp().sin(), fullgraph=True)
    for _ in range(3):
        step(x)
    with profile() as prof:
        step(x), step(x)
    replay, kernel = prof.key_averages()
    assert (replay.key, replay.count, kernel.count, kernel.fused) == ("replay", 2, 2, "exp + sin")
    assert replay.self_cpu_time_total + kernel.cpu_time_total == pytest.approx(
        replay.cpu_time_total
    )


def event(activity, name, start, end, thread=1, fused=""):
    times = {"start": start * 1000, "end": end * 1000, "thread": thread}
    kind = getattr(_core.Activity, activity)
    return SimpleNamespace(activity=kind, name=name, implementation="jit", fused=fused, **times)


def test_the_table_divides_the_wall_time():
    events = [
        event("reorder", "reorder", 1, 2, thread=3),  # its op began before the profile
        event("reorder", "reorder", 10, 15),
        event("kernel", "conv", 10, 30, fused="conv + relu"),
        event("kernel", "conv", 35, 40, fused="conv + relu"),
        event("replay", "step", 5, 45),
        event("kernel", "copy", 50, 54),
        event("kernel", "exp", 8, 18, thread=2),  # eight of its microseconds overlap the first conv
        event("kernel", "late", 99, 101),
    ]
    regions = [Span(Kind.REGION, "mine", "", "", 1, 4000, 64000)]
    rows = Averages(spans_of(events, regions, 0, 100_000), 100_000)
    assert [" ".join(line.split()) for line in rows.table().splitlines()] == [
        "op calls total min max mean share implementation fused",
        "conv 2 20.0us 5.0us 15.0us 10.0us 20.0% jit conv + relu",
        "exp 1 10.0us 10.0us 10.0us 10.0us 10.0% jit",
        "reorder in conv 1 5.0us 5.0us 5.0us 5.0us 5.0% jit",
        "reorder between ops 1 4.0us 4.0us 4.0us 4.0us 4.0% jit",
        "",
        "region calls total min max mean share",
        "mine 1 60.0us 60.0us 60.0us 60.0us 60.0%",
        "step 1 40.0us 40.0us 40.0us 40.0us 40.0% jit",
        "",
        "computation 30.0us 30.0%",
        "reorders inside ops 5.0us 5.0%",
        "reorders between ops 4.0us 4.0%",
        "overhead 69.0us 69.0%",
        "wall time 100.0us 100.0%",
    ]
    assert [(row.key, row.self_cpu_time_total) for row in rows[:2]] == [("mine", 16), ("step", 15)]


def test_pytorchs_recipe_runs():
    x = tinydnn.ones(3)
    options = {"activities": [ProfilerActivity.CPU], "record_shapes": True, "with_stack": False}
    with profile(**options) as prof, record_function("inference"):
        x.exp(), x.sin(), x.sin(), x.cos()
    assert "inference" in prof.key_averages().table(sort_by="cpu_time_total", row_limit=10)
    lines = prof.table(sort_by="count", row_limit=1).splitlines()
    assert (lines[1].split()[:2], lines[2]) == (["sin", "2"], "(2 more)")
    assert "more" not in prof.table(row_limit=-1)


@pytest.mark.parametrize("name", ["trace.json", "trace.json.gz"])
def test_a_trace_nests_ops_in_regions_and_keeps_names_as_text(tmp_path, name):
    x, label = tinydnn.ones(3), '"}]\\ </script>\n\x1b[2J naïve \udc80'
    with profile() as prof:
        record_function(label)(x.exp)()
    prof.export_chrome_trace(tmp_path / name)
    data = (tmp_path / name).read_bytes()
    region, op = json.loads(gzip.decompress(data) if name.endswith("gz") else data)["traceEvents"]
    assert (region["name"], op["name"], op["ph"], op["tid"]) == (label, "exp", "X", region["tid"])
    assert region["ts"] <= op["ts"] < op["ts"] + op["dur"] <= region["ts"] + region["dur"]
    assert op["args"]["implementation"].startswith("loop")
    assert r"</script>\n\x1b[2J naïve \udc80" in prof.table()


def test_profiles_nest_and_overlap():
    x, first, second = tinydnn.ones(3), profile(), profile()
    first.start()
    x.exp()
    with profile() as inner:
        x.sin()
        second.start()
    x.cos()
    first.stop()
    x.log()
    second.stop()
    assert set(counts(first)) == {"exp", "sin", "cos"}
    assert set(counts(inner)) == {"sin"}
    assert set(counts(second)) == {"cos", "log"}


def test_other_threads_are_seen():
    worker = threading.Thread(target=tinydnn.ones(3).exp)
    with profile() as prof:
        worker.start()
        worker.join()
    assert counts(prof) == {"exp": 1}


def test_a_failure_keeps_the_results_and_ends_the_recording():
    x = tinydnn.ones(3)
    with pytest.raises(RuntimeError, match="matmul"), profile() as prof, record_function("step"):
        x.exp() @ x[:2]
    x.sin()
    assert _core.take_events() == []
    assert counts(prof) == {"exp": 1, "step": 1}
    with prof:
        pass
    assert counts(prof) == {}
    assert "overhead" in prof.table()


def test_mistakes_are_named():
    with pytest.raises(NotImplementedError, match="lacks profile_memory"):
        profile(profile_memory=True)
    with pytest.raises(TypeError, match="'shapes'"):
        profile(shapes=False)
    with pytest.raises(RuntimeError, match="CPU only"):
        profile(activities=[ProfilerActivity.CUDA])
    with pytest.raises(TypeError, match="ProfilerActivity"):
        profile(activities=["cpu"])
    with pytest.raises(RuntimeError, match="not running"):
        profile().stop()
    with pytest.raises(TypeError, match="expected a name"), record_function(3):
        pass
    with profile() as prof:
        with pytest.raises(RuntimeError, match="running already"):
            prof.start()
        with pytest.raises(RuntimeError, match="until it has run and stopped"):
            prof.table()
    with pytest.raises(NotImplementedError, match="lacks group_by_input_shape"):
        prof.key_averages(group_by_input_shape=True)
    with pytest.raises(ValueError, match="'cuda_time_total'"):
        prof.table(sort_by="cuda_time_total")
