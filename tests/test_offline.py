import subprocess
import sys


def test_a_child_process_cannot_leave_loopback(connection_log):
    # Raising the audit event alone exercises the guard without opening a socket.
    code = "import sys; sys.audit('socket.getaddrinfo', 'outside.invalid', 443, 0, 0, 0)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "loopback only" in done.stderr
    assert "outside.invalid" in connection_log.read_text()
    connection_log.write_text("")
