"""MIG slices in the live view, from the stand-in driver and the demo."""

from tests.commands import expect, live

RIGHT = "\x1b[C"


def test_each_slice_has_a_graph_and_a_page(node):
    with live("-n", "0.2", env=node("sliced").env, size=(80, 24)) as terminal:
        expect(terminal, "0:0 3g.40gb", "⣿⣿⣿", "  98%", "  96%")
        terminal.send("\t\r")
        expect(terminal, "It is split into MIG slices")
        terminal.send(RIGHT)
        expect(terminal, "GPU 0:0", "Limited by FP32 arithmetic: 67% in use", "tensor 0%, DRAM 13%, FP32 67%, FP64 0%")
        graphs = [line for line in terminal.text().splitlines() if "peak" in line]
        assert [word for word in ("SMs", "tensor", "DRAM", "FP32", "FP64") if word in "".join(graphs)] == [
            "SMs",
            "DRAM",
            "FP32",
        ]
        terminal.send(RIGHT)
        expect(terminal, "GPU 0:1", "Limited by memory bandwidth: 73% in use", "would not fit in memory")
