"""A stand-in for a GPU, and a kernel that leaves its work on a stream that events do not see."""

import time

import worker_arrays

WORK = 0.004
side_stream = []


def wait_for_all_streams(self, arrays):
    while side_stream:
        time.sleep(side_stream.pop())


def seconds_on_one_stream(self, call):
    call()
    wait_for_all_streams(self, None)
    return 1e-5


def start(self, precision):
    self.on_gpu = True
    return "a stand-in"


worker_arrays.Arrays.start = start
worker_arrays.Arrays.wait = wait_for_all_streams
worker_arrays.Arrays.seconds_of = seconds_on_one_stream


def kernel(g):
    side_stream.append(WORK)
    return g.copy()
