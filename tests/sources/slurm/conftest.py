import shutil

import pytest


@pytest.fixture
def wrapped(cluster, tmp_path):
    """Gives a PATH on which a program first runs a script, which may exit."""

    def wrap(**scripts):
        for name, script in scripts.items():
            real = shutil.which(name, path=cluster.env["PATH"])
            (tmp_path / name).write_text(f'#!/bin/sh\n{script}\nexec {real} "$@"\n')
            (tmp_path / name).chmod(0o755)
        return f"{tmp_path}:{cluster.env['PATH']}"

    return wrap
