"""Runs a job in a fresh process, so that no memory, GPU or global state reaches the next."""

import multiprocessing
import signal
import sys
import traceback
from multiprocessing.connection import Connection

from common.config.messages import WANTS_TRACEBACK
from common.config.schema import Config
from common.errors import Stopped, UserError
from common.parallel.signals import deferring_signals, die_with_parent, raising_on_sigterm
from common.tasks.dispatch import run_task

# Nobody reads the pipe until the job has ended, so a reason must fit into its buffer.
MAX_REASON = 1000
# The parent answers Ctrl-C, and submitit's warning of a time limit, by sending SIGTERM.
LEFT_TO_PARENT = [number for number in signal.Signals if number.name in ("SIGINT", "SIGUSR2")]


def run_apart(config: Config) -> str | None:
    """Why the job failed, or None. A signal stops it as it would a single run, and is raised."""
    context = multiprocessing.get_context("spawn")
    reasons, sender = context.Pipe(duplex=False)
    process = context.Process(target=_work, args=(config, sender))

    def ask_to_stop() -> None:
        if process.pid:
            process.terminate()

    with reasons, sender, deferring_signals(ask_to_stop) as stop:
        _start_deaf(process)
        try:
            if not stop.signal_number:
                process.join()
        except KeyboardInterrupt:
            process.kill()
            raise
        finally:
            ask_to_stop()
            process.join()
        if stop.signal_number:
            raise Stopped("The sweep was stopped.", stop.signal_number)
        if reasons.poll():
            return str(reasons.recv())
    if process.exitcode == -signal.SIGKILL:
        return "It was killed by SIGKILL. The system does that when memory runs out."
    return f"It ended with status {process.exitcode}." if process.exitcode else None


def _start_deaf(process: multiprocessing.process.BaseProcess) -> None:
    """A process inherits the signals that are ignored, and so ignores them from its first line."""
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in LEFT_TO_PARENT}
    try:
        process.start()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _work(config: Config, sender: Connection) -> None:
    die_with_parent()
    try:
        with raising_on_sigterm():
            run_task(config)
        return
    except Stopped as stopped:
        reason = shown = stopped.message
    except KeyboardInterrupt:
        reason = shown = "Stopped."
    except Exception as error:
        is_users = isinstance(error, UserError)
        reason = str(error) if is_users else f"{type(error).__name__}: {error}"
        shown = f"Error: {error}" if is_users and not WANTS_TRACEBACK else traceback.format_exc()
    print(shown, file=sys.stderr)
    half = MAX_REASON // 2
    sender.send(reason if len(reason) <= MAX_REASON else f"{reason[:half]} [...] {reason[-half:]}")
    sys.exit(1)
