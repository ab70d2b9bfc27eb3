"""nvidia-smi's CSV after a spreadsheet or pandas has saved it again."""

import pytest

from tests.commands import json_of

ROWS = [
    ["timestamp", " index", " utilization.gpu [%]", " memory.used [MiB]"],
    ["2026/01/31 03:00:00.000", " 0", " 40 %", " 1000 MiB"],
    ["2026/01/31 03:00:05.000", " 0", " 40 %", " 2048 MiB"],
]
FORMS = {
    "semicolons": lambda number, row: ";".join(row),
    "tabs": lambda number, row: "\t".join(row),
    "quoted": lambda number, row: ",".join(f'"{cell}"' for cell in row),
    "trailing comma": lambda number, row: ",".join(row) + ",",
    "row numbers": lambda number, row: ",".join([str(number or ""), *row]),
    "capitals": lambda number, row: ",".join(row).replace("memory.used [MiB]", "MEMORY.USED [MIB]"),
}


@pytest.mark.parametrize("form", FORMS)
def test_it_gives_the_same_figures(form, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("".join(FORMS[form](number, row) + "\n" for number, row in enumerate(ROWS)))
    (gpu,) = json_of("report", log)["gpus"]
    assert (gpu["utilization_mean_percent"], gpu["memory_peak_bytes"]) == (40, 2**31)


def test_rows_may_begin_with_the_space_that_cut_leaves(tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("".join(",".join(row[1:]) + "\n" for row in ROWS[1:]))
    (gpu,) = json_of("report", log, "-n", "5", "--query-gpu", "index,utilization.gpu,memory.used")["gpus"]
    assert (gpu["utilization_mean_percent"], gpu["memory_peak_bytes"]) == (40, 2**31)
