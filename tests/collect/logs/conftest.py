from tests.collect.proc.conftest import brisk_surveys, no_real_controller, scontrol, spawn

__all__ = ["brisk_surveys", "no_real_controller", "scontrol", "spawn"]
