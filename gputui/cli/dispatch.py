"""Runs the command that was asked for, and turns errors into messages and exit statuses."""

from __future__ import annotations

import gc
import signal
import sys
import threading
from contextlib import suppress

from gputui.base.errors import Failure, NoGpu
from gputui.base.limits import economize, exhaustion
from gputui.cli.parser import parse
from gputui.output.console import warn

_NEXT_STEPS = (
    "From a login node, reach a GPU node with `gputui --job ID`, `gputui --host NODE`, or srun "
    "or ssh. To try gputui with no GPU, add --demo."
)


def dispatch(arguments: list[str]) -> int:
    # Start-up makes many objects, and neither it nor a tick makes many cycles.
    gc.set_threshold(50_000)
    threading.excepthook = _report_thread_error
    economize()
    try:
        command, options = parse(arguments)
        return command.main(options)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        return 0
    except NoGpu as no_gpu:
        warn(_with_next_steps(str(no_gpu), arguments))
        return no_gpu.status
    except Failure as failure:
        warn(str(failure))
        return failure.status
    except OSError as error:
        warn(exhaustion(error) or str(error))
        return 1
    except Exception as error:
        if shortage := exhaustion(error):
            warn(shortage)
            return 1
        raise
    finally:
        with suppress(OSError, AttributeError):
            sys.stdout.flush()


def _with_next_steps(message: str, arguments: list[str]) -> str:
    is_far_end = "--attached" in arguments  # whoever reads this has reached the node already
    if is_far_end or message.endswith(_NEXT_STEPS):
        return message
    return f"{message} {_NEXT_STEPS}"


def _report_thread_error(details: threading.ExceptHookArgs) -> None:
    if details.exc_value and (shortage := exhaustion(details.exc_value)):
        warn(shortage)
    else:
        sys.excepthook(details.exc_type, details.exc_value, details.exc_traceback)  # type: ignore[arg-type]
