import multiprocessing
import warnings

import pytest


def in_a_child(function):
    """What `function` returns in a forked process. One that hangs fails the test."""
    if "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("needs fork")
    context = multiprocessing.get_context("fork")
    answers, writer = context.Pipe()
    child = context.Process(target=lambda: writer.send(function()))
    with warnings.catch_warnings(action="ignore"):  # Python and JAX both warn of forking among threads.
        child.start()
    try:
        assert answers.poll(60), "the child hangs"
        return answers.recv()
    finally:
        child.kill()
        child.join()
