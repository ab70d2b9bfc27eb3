import pytest

from gputui.collect.logs.prefixes import split_prefix


@pytest.mark.parametrize(
    ("prefix", "rank"),
    [
        ("", None),
        (" 3: ", 3),
        ("[rank2]: ", 2),
        ("[default1]:", 1),
        ("1: [default3]:[rank11]: ", 11),
        ("[1,5]<stderr>:", 5),
        ("[1,mpirank:7,algo-1]<stdout>:", 7),
        ("\x1b[1;36m(VllmWorker rank=1 pid=4021)\x1b[0;0m ", 1),
        ("(Worker_TP3 pid=4021) ", 3),
        ("(EngineCore pid=11) ", None),
        ("(RayTrainWorker pid=88, ip=192.0.2.7) ", None),
        ("gpu-node12: [rank9]: ", 9),
        ("192.0.2.7: ", None),
    ],
)
def test_a_prefix_is_taken_off(prefix, rank):
    assert split_prefix(f"{prefix}KeyError: 'label'") == (rank, "KeyError: 'label'")


@pytest.mark.parametrize(
    "line",
    ["12:00:01 step 4", "epoch1: loss 0.5", "top1: 71.2", "error: no such file", "[12/340] Linking", "  File 'a.py'"],
)
def test_a_programs_own_words_stay(line):
    assert split_prefix(line) == (None, line)
