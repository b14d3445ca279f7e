import signal


def hear_ctrl_c():
    """A test run that was started in the background passes on its deafness."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
