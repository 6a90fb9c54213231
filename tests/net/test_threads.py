import subprocess
import sys

SCRIPT = """
import atexit, socket, threading
atexit.register(lambda: print(threading.active_count()))  # runs after gcmpc's own
from gcmpc.net.channel import Channel
ends = [Channel(end, "peer") for end in socket.socketpair()]
print(threading.active_count())
"""


def test_no_watching_thread_is_left_to_race_with_openssls_clean_up():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, check=True)
    assert done.stdout.split() == [b"3", b"1"]
