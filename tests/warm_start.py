"""`python -m MODULE`, forked from a process that has already imported torch, Lightning and Enso's core.

Those imports are three quarters of a short run. The child is still a process of its own, with its own arguments,
environment, folder and signals, and the ranks and jobs that it starts are forked in the same way. So are
pytest's workers.
"""

import atexit
import inspect
import multiprocessing.connection
import os
import runpy
import subprocess
import sys
from importlib.machinery import PathFinder
from multiprocessing import forkserver, reduction, spawn
from unittest import mock

from tests.shortcuts import take_shortcuts

ColdPopen = subprocess.Popen
_SERVER = multiprocessing.get_context("forkserver")
_LIBRARIES = "lightning torch._dynamo numba matplotlib.figure pydantic hydra wandb pandas requests rich.progress flask"
_LIBRARIES += " scipy.optimize scipy.sparse.csgraph matplotlib.backends.backend_agg PIL.ImageDraw wandb.apis.public"
_LIBRARIES += " enso.training.run enso.api"  # but no model, which a process must find by its name
_SERVER.set_forkserver_preload(["tests.shortcuts", *_LIBRARIES.split(), "tests.warm_libraries", __name__])
_preparation = spawn.get_preparation_data
_PYTEST_WORKER = ["-c", "import sys;exec(eval(sys.stdin.readline()))"]


class _Descriptor(int):
    def __reduce__(self):
        return _received, (reduction.DupFd(int(self)),)


def _received(duplicate):
    return duplicate.detach()


def _run_module(server, arguments, environment, folder, streams, is_session):
    from lightning.fabric.utilities import rank_zero

    take_shortcuts()
    if is_session:
        os.setsid()
    # Its own children come from the same server. A new one would import everything again.
    forkserver._forkserver._forkserver_address, forkserver._forkserver.ensure_running = server, lambda: None
    for target, descriptor in streams.items():
        os.dup2(descriptor, target)
        os.close(descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = map(os.path.abspath, filter(None, environment.get("PYTHONPATH", "").split(os.pathsep)))
    sys.path[:0] = [] if arguments[0] == "-P" else [folder]
    if PathFinder.find_spec("enso").origin != sys.modules["enso"].__file__:  # a test's own copy
        for name in [name for name in sys.modules if name.split(".")[0] == "enso"]:
            del sys.modules[name]
    sys.argv, subprocess.Popen = arguments[1 + (arguments[0] == "-P") :], WarmPopen
    rank_zero.rank_zero_only.rank = rank_zero._get_rank() or 0  # Lightning reads it as it is imported
    multiprocessing.set_start_method(None, force=True)
    try:
        if arguments == _PYTEST_WORKER:
            sys.stdin = open(0, closefd=False)  # noqa: SIM115
            exec(arguments[1], {"__name__": "__main__"})
        else:
            runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    finally:
        atexit._run_exitfuncs()


def _without_main(name):
    return {key: value for key, value in _preparation(name).items() if not key.startswith("init_main")}


def _can_be_forked(arguments):
    program, *rest = arguments
    return program == sys.executable and (rest == _PYTEST_WORKER or rest[:1] == ["-m"] or rest[:2] == ["-P", "-m"])


class WarmPopen(ColdPopen):
    _forked = None

    def _execute_child(self, *given):
        arguments, folder, environment, pipes = given[0], given[5], given[6], given[10:16]
        arguments = [arguments] if isinstance(arguments, str) else [one for one in arguments if one not in ("-u", "-B")]
        if not _can_be_forked(arguments):
            return super()._execute_child(*given)
        streams = {own: _Descriptor(own if pipe == -1 else pipe) for own, pipe in ((1, pipes[3]), (2, pipes[5]))}
        streams |= {} if pipes[0] == -1 else {0: _Descriptor(pipes[0])}
        how = list(map(str, arguments[1:])), dict(environment or os.environ), os.path.abspath(folder or "."), streams
        how += (inspect.signature(super()._execute_child).bind(*given).arguments["start_new_session"],)
        forkserver._forkserver.ensure_running()
        self._forked = _SERVER.Process(target=_run_module, args=(forkserver._forkserver._forkserver_address, *how))
        with mock.patch.object(spawn, "get_preparation_data", _without_main):
            self._forked.start()
        multiprocessing.process._children.discard(self._forked)  # as with Popen, nobody waits for it at exit
        self.pid = self._forked.pid
        return self._close_pipe_fds(*pipes)

    def poll(self):
        if self._forked and self.returncode is None:
            with self._waitpid_lock:
                self.returncode = self._forked.exitcode
        return self.returncode if self._forked else super().poll()

    def wait(self, timeout=None):
        if not self._forked:
            return super().wait(timeout)
        if self.returncode is None and not multiprocessing.connection.wait([self._forked.sentinel], timeout):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()
